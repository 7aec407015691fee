"""From a run's units to the files of its result."""

import time
from collections.abc import Callable, Collection
from typing import Any

import msgspec

from mrisbl.formats.exports import NIFTI_IMAGES, export
from mrisbl.formats.result import RESULT_NAME, result_writer
from mrisbl.run.failures import OccupiedError
from mrisbl.run.plan import Solved
from mrisbl.run.record import run_record
from mrisbl.run.store.folder import RECORD_NAME, Folder
from mrisbl.run.store.manifest import Manifest
from mrisbl.run.units import Unit

Take = Callable[[Solved], None]

PICTURE_NAME = "report.png"
EXPORTED = {"cfl": ("mean.cfl", "mean.hdr"), "fastmri": ("fastmri",), "dicom": ("dicom",)}


def output_names(exports: Collection[str]) -> list[str]:
    names = [RESULT_NAME, RECORD_NAME, PICTURE_NAME, *(f"{name}.nii.gz" for name in NIFTI_IMAGES)]
    return names + [name for kind in exports for name in EXPORTED[kind]]


def finish(
    folder: Folder, run: Manifest, supply: Callable[[Take], None], started: float, **facts: Any
) -> dict[str, Any]:
    """`supply` hands over every unit, from any thread. Returns the record, which has `facts`."""
    scan, identity = run.layout.scan(), run.identity
    slab_width = len(run.slabs[0].kept) if run.slabs else None
    records: dict[Unit, dict[str, Any]] = {}
    try:
        with folder.writing(), folder.staged(run) as staging:
            with result_writer(staging / RESULT_NAME, scan, run.indices, slab_width) as writer:

                def take(solved: Solved) -> None:
                    solved.add_to(writer)
                    records[solved.unit] = solved.record
                    if solved.picture:
                        (staging / PICTURE_NAME).write_bytes(solved.picture)

                supply(take)
            kinds = ["nifti", *identity.options.get("export", ())]
            export(staging / RESULT_NAME, staging, kinds, run.stem)
            checksums = [
                sums[0] for role, sums in identity.files.items() if role.startswith("input")
            ]
            record = run_record(scan, identity.settings, checksums, [records[u] for u in run.units])
            record |= facts | {
                "files": sorted([RECORD_NAME, *(path.name for path in staging.iterdir())]),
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
