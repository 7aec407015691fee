"""A suite's results on disk: JSON with what is needed to repeat them, and a plot."""

import importlib.metadata
import math
import os
import platform
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import psutil
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter

from mrisbl import __version__
from mrisbl.benchmark.results import Chart, Results, Table, column_label
from mrisbl.formats.files import atomic_write
from mrisbl.report.pictures import picture, printable

LIBRARIES = ("numpy", "scipy", "numba")
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")
PANELS_ACROSS = 3
PANEL_PIXELS = (480, 360)


def result_paths(folder: Path, suite: str) -> tuple[Path, Path]:
    return folder / f"{suite}.json", folder / f"{suite}.png"


def save_results(
    folder: Path, suite: str, options: dict[str, Any], results: Results, overwrite: bool
) -> dict[str, Any]:
    """Write the JSON and the plot, and return what the JSON holds."""
    versions = {"mrisbl": __version__, "python": platform.python_version()}
    record = {
        "suite": suite,
        "options": options,
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions | {name: package_version(name) for name in LIBRARIES} | results.peers,
        "hardware": _hardware(),
        "headlines": results.headlines,
        "tables": {table.title: table.rows for table in results.tables},
    }
    record = msgspec.to_builtins(record, enc_hook=_builtin)
    json_path, plot_path = result_paths(folder, suite)
    with atomic_write(json_path, overwrite) as text, atomic_write(plot_path, overwrite) as plot:
        text.write_bytes(msgspec.json.format(msgspec.json.encode(record)) + b"\n")
        _save_plot(results, plot)
    return record


def package_version(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


def _hardware() -> dict[str, Any]:
    return {
        "system": platform.platform(),
        "processor": _processor(),
        "cores": os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9, 1),
        "load": psutil.getloadavg()[0],
        "thread_limits": {name: os.environ.get(name) for name in THREAD_VARIABLES},
    }


def _processor() -> str:
    description = Path("/proc/cpuinfo")
    lines = description.read_text().splitlines() if description.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def _builtin(value: Any) -> Any:
    """NumPy's scalars, and paths, which are left out because they can name patients."""
    return "a file" if isinstance(value, Path) else value.item()


def _save_plot(results: Results, path: Path) -> None:
    panels = [(table, chart) for table in results.tables for chart in table.charts]
    across = min(len(panels), PANELS_ACROSS) or 1
    down = math.ceil(len(panels) / across) or 1
    size = PANEL_PIXELS[0] * across, PANEL_PIXELS[1] * down
    with picture(path, *size, layout="constrained") as figure:
        for index, (table, chart) in enumerate(panels, 1):
            _draw(figure.add_subplot(down, across, index), table, chart)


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
            axes.bar(starts, list(points.values()), width, align="edge", label=printable(name))
        axes.set_xticks(
            range(len(places)),
            map(printable, places),
            rotation=30,
            ha="right",
            rotation_mode="anchor",
        )
    else:
        for name, points in lines.items():
            axes.plot(list(points), list(points.values()), "o-", label=printable(name))
        axes.set(xlabel=column_label(chart.x), xscale="log" if chart.log_x else "linear")
    axes.set(ylabel=column_label(chart.y), yscale="log" if chart.log_y else "linear")
    for axis in (axes.xaxis, axes.yaxis):
        if axis.get_scale() == "log":  # its usual labels are written as mathematics
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(LogFormatter())
    axes.set_title(printable(table.title), fontsize="medium", wrap=True)
    axes.grid(alpha=0.3)
    if chart.series and lines:
        axes.legend(title=column_label(chart.series), fontsize="small")
