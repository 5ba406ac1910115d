"""A summary's figures that read better as sentences."""

from __future__ import annotations

import os
from pathlib import PurePath

from nlg_optverify.attribution.deeper import DeeperSummary
from nlg_optverify.attribution.metrics import LOWER_IS_BETTER, METRIC_LABELS
from nlg_optverify.attribution.phrasing import counted, deeper_name, percent, share_interval, tally
from nlg_optverify.attribution.settings import Settings
from nlg_optverify.attribution.summary import Summary


def deeper_statements(deeper: DeeperSummary, settings: Settings) -> list[str]:
    errors = deeper.search_errors
    lines = [
        f"{deeper_name(settings).capitalize()} on {counted(deeper.sentences, 'sentence')}: {tally(deeper.statuses)}.",
        f"True search-error rate among them: at least {percent(errors.share)} (95% interval {share_interval(errors)}), "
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
            f"A full proof is lacking for {counted(deeper.sentences - deeper.optima, 'sentence')} (easy ones finish "
            f"first); the median proof there holds to {counted(deeper.median_proved_length, 'token')}."
        )
    return lines


def self_check_statement(summary: Summary) -> str:
    check = summary.self_check
    if check.largest_gap is None:
        return "The self-check saw no output."
    return f"Self-check passed on {counted(check.outputs, 'output')}, largest gap {check.largest_gap:.1e}."


def acceptance_statement(summary: Summary) -> str:
    rule = summary.settings.acceptance
    ways = []
    if rule.metric is not None:
        bound = "at most" if rule.metric in LOWER_IS_BETTER else "at least"
        ways.append(f"its sentence-level {METRIC_LABELS[rule.metric]} is {bound} {rule.threshold:g}")
    if rule.errors is not None:
        ways.append("it is not on a given list of errors")
    if not ways:
        return "Every output that differs from the references counts as an error, although it may be a fine one."
    return f"An output is accepted, and is no error, if {' or '.join(ways)}. That holds for {summary.accepted:,}."


def system_name(settings: Settings) -> str:
    """The model and its search, without the folders of the machine that ran it."""
    paths = map(PurePath, settings.model.split(os.pathsep))
    model = " + ".join("/".join(path.parts[-2:]) if path.suffix == ".pt" else path.name for path in paths)
    search = settings.search
    beam = "outputs of another decoder" if settings.hypotheses else f"beam {search.beam}"
    lenpen = "unnormalized" if search.unnormalized else f"length penalty {search.lenpen:g}"
    return ", ".join(filter(None, (model, beam, lenpen)))


def data_name(settings: Settings) -> str:
    pair = (settings.source_lang, settings.target_lang)
    languages = f", {pair[0]} to {pair[1]}" if all(pair) else ""
    return f"{settings.subset}{languages}, {counted(settings.lines, 'line')}"
