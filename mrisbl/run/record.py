"""recon.json: what was run, and how it went. File names are left out, as they can name patients."""

import platform
from dataclasses import fields
from importlib.metadata import version
from typing import Any

import msgspec
import numpy as np

from mrisbl import __version__
from mrisbl.formats.result import FORMAT_VERSION, Verdict
from mrisbl.mri.settings import Settings
from mrisbl.run.units import unit_name
from mrisbl.scan import Diagnostics, Scan

LIBRARIES = ("numpy", "scipy", "numba", "h5py")
MEDIANS = ("model_error", "self_check", "widening", "sampling_error")
UNCHECKED = {"verdict": "unknown", "failure": None}  # a unit of format 1

Record = dict[str, Any]


def unit_record(diagnostics: Diagnostics) -> Record:
    figures = msgspec.to_builtins(diagnostics, enc_hook=lambda scalar: scalar.item())
    return {"verdict": "failed" if diagnostics.failure else "passed", **figures}


def unit_diagnostics(record: Record) -> Diagnostics:
    """The reverse of `unit_record`."""
    return Diagnostics(**{f.name: record[f.name] for f in fields(Diagnostics) if f.name in record})


def run_record(
    scan: Scan, settings: Settings | Record, checksums: list[str], units: list[Record]
) -> Record:
    chosen = msgspec.to_builtins(settings)
    noisy = [unit for unit in units if unit["noise_std"]]
    versions = {"mrisbl": __version__} | {name: version(name) for name in LIBRARIES}
    return {
        "format_version": FORMAT_VERSION,
        "verdict": worst_verdict(units),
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
        **{name: _median(noisy, name) or [] for name in ("noise_std", "thermal_noise_std")},
        "noise_source": noisy[0]["noise_source"] if noisy else "none",
        "converged": all(unit["converged"] for unit in units),
        **{name: _median(noisy, name) for name in MEDIANS},
        "corrections": sorted({name for unit in units for name in unit.get("corrections", ())}),
        "units": units,
    }


def worst_verdict(units: list[Record]) -> Verdict:
    verdicts = {unit["verdict"] for unit in units}
    return "failed" if "failed" in verdicts else "unknown" if "unknown" in verdicts else "passed"


def failures(units: list[Record]) -> list[str]:
    """One sentence for each unit that failed its checks: its name, then the likely cause."""
    failed = [unit for unit in units if unit["failure"]]
    return [f"{unit_name(unit) or 'the image'}: {unit['failure']}" for unit in failed]


def _median(units: list[Record], name: str) -> float | list[float] | None:
    values = [unit[name] for unit in units if unit.get(name) is not None]
    return np.median(values, axis=0).tolist() if values else None
