"""recon.json: what was run, and how it went. File names are left out, as they can name patients."""

import platform
import sys
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import msgspec
import numpy as np

from mrisbl.formats.result import FORMAT_VERSION
from mrisbl.mri.settings import Settings
from mrisbl.scan import Diagnostics, Scan

LIBRARIES = ("mrisbl", "numpy", "scipy", "numba", "h5py")


def unit_record(
    position: Mapping[str, Any], sampled: float, diagnostics: Diagnostics
) -> dict[str, Any]:
    return {**position, "sampled_fraction": sampled, **asdict(diagnostics)}


def run_record(
    scan: Scan,
    settings: Settings | dict[str, Any],
    checksums: list[str],
    units: list[dict[str, Any]],
) -> dict[str, Any]:
    chosen = msgspec.to_builtins(settings)
    noisy = [unit for unit in units if unit["noise_std"]]
    versions = {name: sys.modules[name].__version__ for name in LIBRARIES if name in sys.modules}
    return {
        "format_version": FORMAT_VERSION,
        "versions": {"python": platform.python_version(), **versions},
        "settings": chosen,
        "seed": chosen["seed"],
        "input": {
            "format": scan.format,
            "sizes": dict(scan.sizes),
            "sha256": checksums,
            "notes": scan.notes,
        },
        "acceleration": len(units) / max(sum(unit["sampled_fraction"] for unit in units), 1e-12),
        "noise_std": np.median([u["noise_std"] for u in noisy], axis=0).tolist() if noisy else [],
        "noise_source": noisy[0]["noise_source"] if noisy else "none",
        "converged": all(unit["converged"] for unit in units),
        **{name: _median(noisy, name) for name in ("self_check", "widening", "sampling_error")},
        "units": units,
    }


def _median(units: list[dict[str, Any]], name: str) -> float | None:
    values = [unit[name] for unit in units if unit.get(name) is not None]
    return float(np.median(values)) if values else None
