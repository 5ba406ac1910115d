"""Charts as vector PDF, sized for one column of a two-column paper."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from nlg_optverify.report.content.blocks import COLOURS, Bars, Chart, Curves, curve_colour

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WIDTH_INCHES = 3.3
MARKERS = "os^Dv<>P"


def save_figure(chart: Chart, path: Path) -> None:
    import matplotlib.style
    from matplotlib.figure import Figure

    # Type 42 fonts, since publishers reject Type 3. The user's own style could ask for TeX or for bitmaps.
    with matplotlib.style.context(["default", {"pdf.fonttype": 42, "font.size": 7.5}]):
        height = max(1.5, 0.8 + 0.16 * len(chart.labels)) if isinstance(chart, Bars) else 2.1
        figure = Figure(figsize=(WIDTH_INCHES, height), layout="constrained")
        axes = figure.subplots()
        if isinstance(chart, Bars):
            _bars(axes, chart)
        else:
            _curves(axes, chart)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncol=3, frameon=False, columnspacing=1, borderpad=0)
        figure.savefig(path, metadata={"CreationDate": None})


def _bars(axes: Axes, chart: Bars) -> None:
    ends = [0.0] * len(chart.labels)
    for kind, values in chart.series.items():
        axes.barh(chart.labels, values, left=ends, color=COLOURS[kind], label=kind, height=0.75)
        ends = [end + value for end, value in zip(ends, values)]
    for row, (end, total) in enumerate(zip(ends, chart.totals)):
        axes.annotate(total, (end, row), xytext=(3, 0), textcoords="offset points", va="center")
    axes.invert_yaxis()
    axes.locator_params(axis="x", integer=True, nbins=5, steps=[1, 2, 5, 10])
    axes.set(xlim=(0, 1.15 * max(ends)), xlabel=chart.value_title, ylabel=chart.label_title)


def _curves(axes: Axes, chart: Curves) -> None:
    for index, (name, points) in enumerate(chart.series.items()):
        marker = MARKERS[index % len(MARKERS)]
        axes.plot(*zip(*points), label=name, color=curve_colour(index), marker=marker, markersize=3, linewidth=1)
    axes.plot(*chart.ringed, marker="o", markersize=8, fillstyle="none", color="black", linestyle="none")
    axes.ticklabel_format(useOffset=False)
    axes.margins(0.08)
    axes.set(xlabel=chart.x_title, ylabel=chart.y_title)
