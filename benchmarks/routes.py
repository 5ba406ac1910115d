"""Whole processes side by side: fairseq's two-run route, the plugin with either decoder, and `run`."""

from __future__ import annotations

from pathlib import Path
from statistics import mean

from harness import Timing, Workload, arguments, nbest_lists, print_table

import nlg_optverify


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--search", default="--beam 5", help="decoding flags for every route")
    parser.add_argument(
        "--fairseq", default="--batch-size 64 --post-process sentencepiece", help="for fairseq-generate"
    )
    parser.add_argument("--data", type=Path, help="a data-bin of the same text, for a model without SentencePiece")
    args = parser.parse_args()
    work = Workload(args)
    work.data = args.data
    flags = (args.search, args.fairseq)
    routes = {
        "`fairseq-generate`": lambda: work.generate(*flags),
        "`--score-reference`": lambda: work.generate(*flags, "--score-reference"),
        "`--optverify`": lambda: work.plugin(*flags),
        "`--optverify --optverify-decoder fast`": lambda: work.plugin(*flags, "--optverify-decoder fast"),
        "`nlg-optverify run`": lambda: work.run(args.search),
    }
    timings: dict[str, list[Timing]] = {name: [] for name in routes}
    for _ in range(args.repeats):
        for name, route in routes.items():
            timings[name].append(route())
    seconds = [mean(timing.seconds for timing in own) for own in timings.values()]
    memory = [max(timing.megabytes for timing in own) for own in timings.values()]
    print_table(
        ["route", "seconds", "over plain", "faster than two runs", "peak MB", "over plain"],
        (
            (name, own, own / seconds[0], sum(seconds[:2]) / own, round(peak), peak / memory[0])
            for name, own, peak in zip(routes, seconds, memory)
        ),
    )
    stock, _, _, fast, _ = (nbest_lists(own[-1].stdout) for own in timings.values())
    differing = [line for line in stock if [text for _, text in stock[line]] != [text for _, text in fast[line]]]
    print(f"\nThe fast decoder prints other hypotheses for {len(differing)} of {len(stock)} sentences: {differing}")
    plugin, run = (nlg_optverify.load(work.folder / name).records for name in ("plugin", "run"))
    print(f"`run` and the plugin give {sum(a.verdict != b.verdict for a, b in zip(plugin, run))} different verdicts.")


if __name__ == "__main__":
    main()
