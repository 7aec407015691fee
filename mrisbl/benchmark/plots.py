"""One picture with a panel for each of a suite's charts."""

import math
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mrisbl.benchmark.results import Chart, Results, Table, column_label

PANELS_ACROSS = 3
PANEL_INCHES = (4.8, 3.6)


def save_plot(results: Results, path: Path) -> None:
    panels = [(table, chart) for table in results.tables for chart in table.charts]
    across = min(len(panels), PANELS_ACROSS) or 1
    down = math.ceil(len(panels) / across) or 1
    figure = Figure((PANEL_INCHES[0] * across, PANEL_INCHES[1] * down), layout="constrained")
    for index, (table, chart) in enumerate(panels, 1):
        _draw(figure.add_subplot(down, across, index), table, chart)
    figure.savefig(path, format="png")


def _draw(axes: Axes, table: Table, chart: Chart) -> None:
    lines: dict[str, dict[Any, Any]] = {}
    for row in table.rows:
        if row.get(chart.x) is not None and row.get(chart.y) is not None:
            name = str(row[chart.series]) if chart.series else ""
            lines.setdefault(name, {})[row[chart.x]] = row[chart.y]
    places = list(dict.fromkeys(x for points in lines.values() for x in points))
    if any(isinstance(x, str) for x in places):
        width = 0.8 / len(lines)
        for index, (name, points) in enumerate(lines.items()):
            starts = [places.index(x) - 0.4 + index * width for x in points]
            axes.bar(starts, list(points.values()), width, align="edge", label=_plain(name))
        axes.set_xticks(range(len(places)), map(_plain, places), rotation=20, ha="right")
    else:
        for name, points in lines.items():
            axes.plot(list(points), list(points.values()), "o-", label=_plain(name))
        axes.set(xlabel=column_label(chart.x), xscale="log" if chart.log_x else "linear")
    axes.set(ylabel=column_label(chart.y), yscale="log" if chart.log_y else "linear")
    axes.set_title(_plain(table.title), fontsize="medium", wrap=True)
    axes.grid(alpha=0.3)
    if chart.series and lines:
        axes.legend(title=column_label(chart.series), fontsize="small")


def _plain(text: object) -> str:
    """Matplotlib reads mathematics between dollar signs, which a file's name may hold."""
    return str(text).replace("$", r"\$")
