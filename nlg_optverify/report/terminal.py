"""The summary that a run prints. Its first lines answer the question."""

from __future__ import annotations

import shlex
import textwrap
from typing import TYPE_CHECKING

from nlg_optverify.attribution.advice import advice, answer, caveats
from nlg_optverify.attribution.metrics import METRIC_LABELS
from nlg_optverify.attribution.phrasing import counted, deeper_name, percent, share_interval, tally
from nlg_optverify.attribution.summary import Summary
from nlg_optverify.report.escaping import printable

if TYPE_CHECKING:
    from nlg_optverify.report.stored import Report

WIDTH = 110


def format_summary(summary: Summary) -> str:
    sections = [
        [wrapped(line) for line in answer(summary)],
        _verdicts(summary),
        _metrics(summary),
        _deeper(summary),
        _grid(summary),
        [wrapped(line, "Advice: ") for line in advice(summary)],
        [wrapped(line, "Warning: ") for line in caveats(summary)],
        _provenance(summary),
    ]
    return "\n\n".join("\n".join(section) for section in sections if section)


def format_ending(report: Report) -> str:
    """What a command prints last: the summary, and where the files are."""
    settings, directory = report.settings, printable(str(report.directory))
    if settings.shards > 1:
        return (
            f"Shard {settings.shard} of {settings.shards} is done, with {counted(len(report.records), 'record')}. "
            f"When all are, run: nlg-optverify merge {shlex.quote(directory)}"
        )
    return f"{report}\nReport: {directory}"


def wrapped(text: str, label: str = "") -> str:
    indent = "  " if label else ""
    return textwrap.fill(label + printable(text), WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def aligned(rows: list[list[str]]) -> list[str]:
    """A table with its first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  ".join(["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows]


def _verdicts(summary: Summary) -> list[str]:
    rows = [["verdict", "sentences", "of errors", "95% interval"]]
    rows += [[kind, f"{s.count:,}", percent(s.share), share_interval(s)] for kind, s in summary.shares.items()]
    others = {"accepted": summary.accepted} if summary.accepted else {}
    others.update(correct=summary.counts["correct"], skipped=summary.counts["skipped"])
    rows += [[kind, f"{count:,}", "", ""] for kind, count in others.items()]
    details = {"Skipped: ": summary.skip_reasons, "Errors flagged: ": summary.flags, "Reference lost: ": summary.losses}
    return aligned(rows) + [wrapped(tally(counts), label) for label, counts in details.items() if counts]


def _metrics(summary: Summary) -> list[str]:
    lines = []
    for name, metric in summary.metrics.items():
        details = "".join(f", {key.replace('_', ' ')} {value:.2f}" for key, value in metric.details.items())
        lines.append(f"{METRIC_LABELS[name]} {metric.score:.2f}{details}  {metric.signature}")
    skipped, kind = summary.counts["skipped"], summary.settings.references
    scope = f"Over {counted(summary.scored, 'line')} ({skipped:,} skipped), against the {kind} references."
    oracle = "" if summary.oracle_bleu is None else f" The n-best oracle has BLEU {summary.oracle_bleu:.2f}."
    return [*lines, scope + oracle] if lines else []


def _deeper(summary: Summary) -> list[str]:
    deeper = summary.deeper
    if deeper is None:
        return []
    errors, statuses = deeper.search_errors, tally(deeper.statuses)
    lines = [
        f"{deeper_name(summary.settings).capitalize()} on {counted(deeper.sentences, 'sentence')}: {statuses}.",
        f"True search-error rate: at least {percent(errors.share)} (95% interval {share_interval(errors)}), "
        f"at most {percent(deeper.search_errors_at_most)}.",
        f"BLEU of the best outputs found: {deeper.bleu_after:.2f}, from {deeper.bleu_before:.2f}; "
        f"length ratio {deeper.length_ratio_after:.2f}.",
    ]
    if deeper.empty.total:
        which = "proved best output" if deeper.optima else "better output"
        lines.append(
            f"Of {counted(deeper.empty.total, which)}, {percent(deeper.empty.share)} are empty "
            f"and {percent(deeper.degenerate.share)} degenerate."
        )
    if deeper.median_proved_length is not None:
        lines.append(
            f"{counted(deeper.sentences - deeper.optima, 'sentence')} lack a full proof (easy ones finish first); "
            f"the median proof there holds to {counted(deeper.median_proved_length, 'token')}."
        )
    lines.append(f"At fault: {tally(deeper.faults).replace('_', ' ')}.")
    return [lines[0], *(wrapped(line, "  ") for line in lines[1:])]


def _grid(summary: Summary) -> list[str]:
    grid = summary.grid
    if not grid:
        return []
    if not summary.settings.beams:
        lenpens, scores = [f"{cell.lenpen:g}" for cell in grid], [f"{cell.bleu:.2f}" for cell in grid]
        return aligned([["lenpen", *lenpens], ["BLEU", *scores]])
    rows = [["beam", "lenpen", "BLEU", "length ratio", "mean score", "search", "constraint", "model"]]
    for cell in grid:
        figures = [f"{cell.lenpen:g}", f"{cell.bleu:.2f}", f"{cell.length_ratio:.2f}", f"{cell.mean_score:.3f}"]
        rows.append([str(cell.beam), *figures, *(percent(share.share) for share in cell.shares.values())])
    return aligned(rows)


def _provenance(summary: Summary) -> list[str]:
    check = summary.self_check
    gap = "" if check.largest_gap is None else f", largest gap {check.largest_gap:.1e}"
    return [
        f"Decoder: {summary.settings.decoder}. Self-check passed on {counted(check.outputs, 'output')}{gap}. "
        "Scores are in base 2.",
        f"Signature: {printable(summary.signature)}",
    ]
