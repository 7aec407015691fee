"""Write the result of a run whose units were all stored, by shards or otherwise."""

import itertools
import time
from pathlib import Path
from typing import Any

from mrisbl.errors import DataError, UsageError
from mrisbl.run.store.finish import Take, finish
from mrisbl.run.store.folder import Folder
from mrisbl.run.store.manifest import Manifest
from mrisbl.run.units import Unit, share_of, unit_name

NAMED = 12


def merge_parts(path: Path) -> dict[str, Any]:
    """Returns the record. A finished folder stays as it is, so a merge can be repeated."""
    started, folder = time.perf_counter(), Folder(path)
    run = folder.manifest()
    if run is None:
        if "units" not in (record := folder.record()):
            raise UsageError(f"{path}: holds no run; give the folder that the shards wrote to")
        return record
    parts, units = folder.parts(run), run.units
    if missing := set(units) - parts.stored(units):
        if folder.has_result_of(run):
            return folder.record()
        raise _incomplete(path, run, missing, "missing")

    def supply(take: Take) -> None:
        unusable = set()
        for unit in units:
            if solved := parts.load(unit):
                take(solved)
            else:
                unusable.add(unit)
        if unusable:
            raise _incomplete(path, run, unusable, "damaged or from another run")

    return finish(folder, run, supply, started)


def _incomplete(path: Path, run: Manifest, lacking: set[Unit], fault: str) -> DataError:
    scan, units = run.layout.scan(), run.units
    names = []
    for unit in itertools.islice(filter(lacking.__contains__, units), NAMED):
        planes = f"x {unit.slab.kept[0]}-{unit.slab.kept[-1]}" if unit.slab else ""
        names.append(" ".join(filter(None, [unit_name(scan, unit.index), planes])) or "the image")
    listing = "; ".join(names + ["..."] * (len(lacking) > NAMED))
    shards = [
        n for n in range(run.shards) if lacking.intersection(share_of(units, (n, run.shards)))
    ]
    fix = "run `mrisbl recon` again with --resume"
    if run.shards > 1:
        fix = (
            f"run shard{'s' * (len(shards) > 1)} {','.join(map(str, shards))} of {run.shards} again"
        )
    return DataError(f"{path}: {len(lacking)} of {len(units)} units {fault} ({listing}); {fix}")
