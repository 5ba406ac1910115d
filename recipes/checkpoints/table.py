"""One row for each checkpoint's report, in the terminal and as a LaTeX table."""

import sys
from pathlib import Path

from tabulate import tabulate

import nlg_optverify

latex, *directories = map(Path, sys.argv[1:])
rows = []
for directory in directories:
    summary = nlg_optverify.load(directory).summary
    rows.append(
        {
            "checkpoint": directory.name,
            "BLEU": summary.metrics["bleu"].score,
            **{verdict: summary.counts[verdict] for verdict in ("correct", "search", "constraint", "model")},
            "beaten by a deeper search, %": summary.deeper and 100 * (summary.deeper.beaten.share or 0),
        }
    )
print(tabulate(rows, "keys", floatfmt=".1f"))
latex.write_text(tabulate(rows, "keys", "latex_booktabs", floatfmt=".1f") + "\n", encoding="utf-8")
