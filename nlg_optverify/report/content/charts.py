"""A summary's figures as charts. Each stands beside a table of the same numbers."""

from __future__ import annotations

from nlg_optverify.attribution.summary import Summary
from nlg_optverify.report.content.blocks import Bars, Curves
from nlg_optverify.report.content.tables import LENGTH_TITLE, MARGIN_TITLE, length_table, margin_table, standings_in


def length_chart(summary: Summary) -> Bars:
    buckets, rows = summary.by_length, length_table(summary).rows
    series = {
        kind: [100 * bucket.counts.get(kind, 0) / max(sum(bucket.counts.values()), 1) for bucket in buckets]
        for kind in standings_in(buckets)
    }
    caption = "Verdicts by the length of the reference. Beside each bar is its number of sentences."
    labels, totals = [row[0] for row in rows], [row[-1] for row in rows]
    return Bars("lengths", caption, LENGTH_TITLE, "% of sentences", labels, series, totals)


def margin_chart(summary: Summary) -> Bars:
    buckets, rows = summary.by_margin, margin_table(summary).rows
    series = {kind: [float(bucket.counts.get(kind, 0)) for bucket in buckets] for kind in standings_in(buckets)}
    caption = "Errors by margin, the reference's score minus the output's. Above 0 the reference scores higher."
    labels, totals = [row[0] for row in rows], [row[-1] for row in rows]
    return Bars("margins", caption, MARGIN_TITLE, "errors", labels, series, totals)


def grid_chart(summary: Summary) -> Curves:
    """BLEU against the length penalty, or against the beam size where the grid has one length penalty."""
    search = summary.settings.search
    by_lenpen = len({cell.lenpen for cell in summary.grid}) > 1
    series: dict[str, list[tuple[float, float]]] = {}
    for cell in summary.grid:
        name, x = (f"beam {cell.beam}", cell.lenpen) if by_lenpen else (f"lenpen {cell.lenpen:g}", cell.beam)
        series.setdefault(name, []).append((x, cell.bleu))
        if (cell.beam, cell.lenpen) == (search.beam, search.lenpen):
            own = (x, cell.bleu)
    x_title = "length penalty" if by_lenpen else "beam size"
    caption = f"BLEU against the {x_title}. The ring marks this run's setting. The BLEU axis spans only the data."
    return Curves("grid", caption, x_title, "BLEU", series, own)
