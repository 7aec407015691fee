"""From a run's stored units to the files of its result."""

import time
from collections.abc import Collection
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mrisbl.errors import DataError, OccupiedError
from mrisbl.formats.exports import NIFTI_IMAGES, export
from mrisbl.formats.result import FORMAT_VERSION, RESULT_NAME, result_writer
from mrisbl.linalg.arrays import central
from mrisbl.report.summary import draw_summary
from mrisbl.run.manifest import Manifest
from mrisbl.run.record import Record, failures, run_record
from mrisbl.run.solve import Solved
from mrisbl.run.store import RECORD_NAME, Store, signatures
from mrisbl.run.units import Unit, middle_unit, share_of, unit_name, unit_place, unit_position
from mrisbl.scan import Scan

PICTURE_NAME = "report.png"
EXPORTED = {"cfl": ("mean.cfl", "mean.hdr"), "fastmri": ("fastmri",), "dicom": ("dicom",)}
LIBRARIES = ("matplotlib.figure", "matplotlib.backends.backend_agg", "nibabel")
NAMED = 12  # units, in a message


def output_names(exports: Collection[str]) -> list[str]:
    names = [RESULT_NAME, RECORD_NAME, PICTURE_NAME, *(f"{name}.nii.gz" for name in NIFTI_IMAGES)]
    return names + [name for kind in exports for name in EXPORTED[kind]]


def load_writers() -> None:
    """They take as long to load as several slices to solve, so this is done beside the workers."""
    for name in LIBRARIES:
        import_module(name)


def write(store: Store, started: float, **facts: Any) -> Record:
    """Write and publish every file. Returns the record, which has `facts`."""
    folder, run = store.folder, store.run
    scan, identity = run.layout.scan(), run.identity
    checksums = [sums[0] for role, sums in identity.files.items() if role.startswith("input")]
    try:
        with folder.writing(), store.staged() as staging:
            units, shown = _assemble(store, scan, staging / RESULT_NAME)
            record = run_record(scan, identity.settings, checksums, units)
            kinds = ["nifti", *identity.options.get("export", ())]
            export(staging / RESULT_NAME, staging, kinds, run.stem)
            _draw(staging / PICTURE_NAME, scan, shown, record)
            names = sorted([RECORD_NAME, *(path.name for path in staging.iterdir())])
            record |= facts | {
                "files": names,
                "folders": list(signatures(staging, names).values()),
                "fingerprint": run.fingerprint,
                "identity": msgspec.to_builtins(identity),
                "seconds": round(time.perf_counter() - started, 3),
            }
            (staging / RECORD_NAME).write_bytes(msgspec.json.format(msgspec.json.encode(record)))
    except OccupiedError:
        if not folder.has_result_of(run):
            raise
        return folder.record()
    return record


def incomplete(store: Store, lacking: set[Unit], fault: str) -> DataError:
    run, scan, units = store.run, store.run.layout.scan(), store.run.units
    names = [unit_name(unit_place(scan, unit)) or "the image" for unit in units if unit in lacking]
    listing = "; ".join(names[:NAMED] + ["..."] * (len(names) > NAMED))
    count = f"{len(lacking)} of {len(units)} units"
    return DataError(f"{store.folder.path}: {count} {fault} ({listing}); {_remedy(run, lacking)}")


def _remedy(run: Manifest, lacking: set[Unit]) -> str:
    if run.shards == 1:
        return "run `mrisbl recon` again with --resume"
    if run.format_version != FORMAT_VERSION:
        return f"an earlier model solved the others, so run all {run.shards} shards again"
    units, count = run.units, run.shards
    shards = [str(n) for n in range(count) if lacking.intersection(share_of(units, (n, count)))]
    return f"run shard{'s' * (len(shards) > 1)} {','.join(shards)} of {count} again"


def _assemble(store: Store, scan: Scan, path: Path) -> tuple[list[Record], Solved]:
    """Write recon.h5. Returns each unit's record, and the unit that the picture shows."""
    run, records, unusable = store.run, [], set()
    slab_width = len(run.slabs[0].kept) if run.slabs else None
    checked, middle = run.format_version > 1, middle_unit(run.indices, run.slabs)
    with result_writer(path, scan, run.indices, slab_width, checked) as assembly:
        for unit in run.units:
            if not (solved := store.load(unit)):
                unusable.add(unit)
                continue
            solved.add_to(assembly)
            records.append(solved.record)
            if unit == middle:
                shown = solved
        if unusable:
            raise incomplete(store, unusable, "damaged or from another run")
    return records, shown


def _draw(path: Path, scan: Scan, shown: Solved, record: Record) -> None:
    """Of a slab, the middle (z, y) plane is shown."""
    if shown.picture is not None:
        path.write_bytes(shown.picture.tobytes())
        return
    assert shown.zero_filled is not None and shown.sampling is not None
    result, names = shown.result, [unit_name(unit_position(scan, shown.unit.index))]
    kept = plane = central(scan.grid, scan.image_shape)
    if slab := shown.unit.slab:
        plane, kept = kept[:-1], (*kept[:-1], slab.kept.index(slab.middle))
        names.append(f"plane x = {slab.middle}")
    std, title = result.magnitude_std, ", ".join(filter(None, names))
    std = std[kept] if std is not None and np.isfinite(std).all() else None
    draw_summary(
        path,
        zero_filled=shown.zero_filled[plane],
        reconstruction=replace(result, mean=result.mean[kept], magnitude_std=std),
        mask=shown.sampling,
        title=f"mrisbl recon: {title}" if title else "mrisbl recon",
        verdict=record["verdict"],
        failure=next(iter(failures(record["units"])), None),
    )
