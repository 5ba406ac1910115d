"""Charts as SVG. Every run writes them, and importing matplotlib would cost more than the whole page."""

from __future__ import annotations

import math
from functools import cache
from typing import NamedTuple

from jinja2 import Environment
from markupsafe import Markup, escape

from nlg_optverify.report.content.blocks import COLOURS, Bars, Chart, Curves, curve_colour
from nlg_optverify.report.templating import environment

WIDTH = 460
ROW_HEIGHT = 22
LEGEND_COLUMNS = 4
DASHES = ("none", "7 3", "2 3", "7 3 2 3")


class Axis(NamedTuple):
    """Maps the range of its ticks to pixels."""

    ticks: list[float]
    start: float
    end: float

    def at(self, value: float) -> float:
        fraction = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + fraction * (self.end - self.start), 1)


def round_ticks(low: float, high: float, least_step: float) -> list[float]:
    """Up to about six round values that span the range."""
    rough = max((high - low) / 5, least_step)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * (1 - 1e-9))
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    return [round(index * step, 10) for index in range(first, last + 1)]


@cache
def markup_environment() -> Environment:
    made = environment(escape)
    made.filters["tick"] = "{:,g}".format
    return made


def draw(chart: Chart) -> Markup:
    top = 10 + 18 * math.ceil(len(chart.series) / LEGEND_COLUMNS)
    layout = _bars(chart, top) if isinstance(chart, Bars) else _curves(chart, top)
    template = markup_environment().get_template("chart.svg")
    return Markup(template.render(chart=chart, width=WIDTH, top=top, legend_columns=LEGEND_COLUMNS, **layout))


def _bars(chart: Bars, top: int) -> dict[str, object]:
    stacks = list(zip(*chart.series.values()))
    x = Axis(round_ticks(0, max(map(sum, stacks)), 1), 112, WIDTH - 56)
    rows = []
    for stack in stacks:
        edges = [x.at(sum(stack[:count])) for count in range(len(stack) + 1)]
        spans = zip(chart.series, stack, edges, edges[1:])
        # A rare verdict stays visible: it is at least a pixel wide, and drawn over its neighbour.
        segments = [(kind, left, round(max(right - left, 1), 1)) for kind, value, left, right in spans if value]
        rows.append((segments[::-1], edges[-1]))
    return {
        "x": x,
        "rows": rows,
        "row_height": ROW_HEIGHT,
        "bottom": top + ROW_HEIGHT * len(rows),
        "colours": COLOURS,
        "titles": (chart.value_title, chart.label_title),
    }


def _curves(chart: Curves, top: int) -> dict[str, object]:
    xs, ys = zip(*(point for points in chart.series.values() for point in points))
    bottom = top + 190
    return {
        "x": Axis(round_ticks(min(xs), max(xs), 0.1), 60, WIDTH - 16),
        "y": Axis(round_ticks(min(ys), max(ys), 0.1), bottom, top + 8),
        "bottom": bottom,
        "colours": {name: curve_colour(index) for index, name in enumerate(chart.series)},
        "dashes": {name: DASHES[index % len(DASHES)] for index, name in enumerate(chart.series)},
        "titles": (chart.x_title, chart.y_title),
    }
