"""A suite's results on disk, with what is needed to repeat them."""

import importlib.metadata
import os
import platform
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from mrisbl import __version__
from mrisbl.benchmark.plots import save_plot
from mrisbl.benchmark.results import Results
from mrisbl.formats.files import atomic_write

LIBRARIES = ("numpy", "scipy", "numba")
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")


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
        "hardware": hardware(),
        "headlines": results.headlines,
        "tables": {table.title: table.rows for table in results.tables},
    }
    record = msgspec.to_builtins(record, enc_hook=_builtin)
    json_path, plot_path = result_paths(folder, suite)
    with atomic_write(json_path, overwrite) as text, atomic_write(plot_path, overwrite) as plot:
        text.write_bytes(msgspec.json.format(msgspec.json.encode(record)) + b"\n")
        save_plot(results, plot)
    return record


def package_version(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


def hardware() -> dict[str, Any]:
    return {
        "system": platform.platform(),
        "processor": _processor(),
        "cores": os.cpu_count(),
        "memory_gb": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9, 1),
        "load": os.getloadavg()[0],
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
