"""Whether a job starts a run in its folder, joins one, has nothing to do, or is refused."""

import os

import msgspec

from mrisbl.errors import DataError
from mrisbl.formats.result import RESULT_NAME
from mrisbl.run.failures import OccupiedError
from mrisbl.run.request import Job
from mrisbl.run.store.finish import output_names
from mrisbl.run.store.folder import RECORD_NAME, Folder
from mrisbl.run.store.identity import Identity
from mrisbl.run.store.manifest import Manifest


def admit(job: Job, folder: Folder, wanted: Manifest) -> tuple[Manifest | None, bool]:
    """The run to work on, or None if it is finished; and whether this job began it."""
    held = _holder(job, folder)
    if job.continues:
        record = folder.record()
        if "identity" in record and (held is None or folder.has_result_of(held)):
            changes = wanted.identity.changes(msgspec.convert(record["identity"], Identity))
            if not changes:
                folder.tidy()
                return None, False
            _refuse_changes(job, changes)
        elif held and not (changes := _changes(wanted, held)):
            return held, False
        elif held:
            _refuse_changes(job, changes)
    elif held and not job.overwrite:
        raise OccupiedError(
            f"{folder.path}: holds an unfinished run; "
            "add --resume to continue it, or --overwrite to start again"
        )
    names = output_names(job.exports)
    there = [name for name in names if os.path.lexists(folder.path / name)]
    if there and not job.overwrite:
        raise OccupiedError(
            f"{folder.path / there[0]}: already exists; add --overwrite to replace it"
        )
    # An old error map must not stay beside a new mean that has none.
    earlier = {*there, *folder.record().get("files", ()), *(held.replaces if held else ())}
    stem = job.inputs[0].stem if "fastmri" in job.exports else ""
    wanted = msgspec.structs.replace(wanted, replaces=sorted(earlier), stem=stem)
    if held and folder.manifest() == held:
        folder.release()
    if not folder.claim(wanted):
        if not folder.manifest():
            folder.release()  # its run.json is gone, and without that the rest is of no use
        return admit(job, folder, wanted)
    if not there and all((folder.path / name).exists() for name in (RESULT_NAME, RECORD_NAME)):
        folder.release()  # another run finished meanwhile
        return admit(job, folder, wanted)
    return wanted, True


def _holder(job: Job, folder: Folder) -> Manifest | None:
    try:
        return folder.manifest()
    except DataError as error:
        if not job.overwrite:
            raise OccupiedError(f"{error}, or add --overwrite to start again") from error
    folder.release()
    return None


def _changes(wanted: Manifest, held: Manifest) -> list[str]:
    same_grid = (wanted.layout.sizes, wanted.layout.crop) == (held.layout.sizes, held.layout.crop)
    return wanted.identity.changes(held.identity) or ["the input's axes"] * (not same_grid)


def _refuse_changes(job: Job, changes: list[str]) -> None:
    if not job.overwrite:
        raise OccupiedError(
            f"{job.output}: holds a run that differs in {', '.join(changes)}; "
            "give what it was started with, or add --overwrite to start again"
        )
