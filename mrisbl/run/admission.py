"""Whether a job starts a run in its folder, joins one, has nothing to do, or is refused."""

import os
from collections.abc import Callable, Collection

import msgspec

from mrisbl.errors import DataError, OccupiedError
from mrisbl.formats.result import FORMAT_VERSION, RESULT_NAME
from mrisbl.run.manifest import Identity, Manifest, input_files
from mrisbl.run.request import Job
from mrisbl.run.store import PARTIAL_NAME, RECORD_NAME, Folder, Store
from mrisbl.run.write import output_names


def admit(
    job: Job, folder: Folder, wanted: Manifest, note: Callable[[str], None]
) -> tuple[Manifest | None, bool]:
    """The run to work on, or None if it is finished; and whether this job began it."""
    held, record = _holder(job, folder), folder.record()
    allowed = job.overwrite  # to replace the files of an earlier result
    if job.continues and "identity" in record and (held is None or folder.has_result_of(held)):
        if _is_same(job, wanted.identity.changes(msgspec.convert(record["identity"], Identity))):
            folder.tidy()
            return None, False
    elif job.continues and held and _is_same(job, wanted.changes(held)):
        if held.format_version == FORMAT_VERSION or _is_complete(Store(folder, held)):
            _spare_inputs(job, folder, [*output_names(job.exports), *held.replaces])
            return held, False
        note("the stored units come from an earlier model without checks; solving them again")
        allowed = allowed or bool(held.replaces)
    elif held and not job.overwrite:
        raise OccupiedError(
            f"{folder.path}: holds an unfinished run; "
            "add --resume to continue it, or --overwrite to start again"
        )
    there = [name for name in output_names(job.exports) if os.path.lexists(folder.path / name)]
    # An old error map must not stay beside a new mean that has none.
    earlier = sorted({*there, *record.get("files", ()), *(held.replaces if held else ())})
    _spare_inputs(job, folder, earlier)
    folder.check_own_folders(earlier)
    if there and not allowed:
        raise OccupiedError(
            f"{folder.path / there[0]}: already exists; add --overwrite to replace it"
        )
    wanted = msgspec.structs.replace(wanted, replaces=earlier)
    if held and folder.manifest() == held:
        folder.release()
    if not folder.claim(wanted):
        if not folder.manifest():
            folder.release()  # its run.json is gone, and without that the rest is of no use
        return admit(job, folder, wanted, note)
    if not there and all((folder.path / name).exists() for name in (RESULT_NAME, RECORD_NAME)):
        folder.release()  # another run finished meanwhile
        return admit(job, folder, wanted, note)
    return wanted, True


def _holder(job: Job, folder: Folder) -> Manifest | None:
    _spare_inputs(job, folder, [PARTIAL_NAME])
    try:
        return folder.manifest()
    except DataError as error:
        if not job.overwrite:
            raise OccupiedError(f"{error}, or add --overwrite to start again") from error
    folder.release()
    return None


def _is_same(job: Job, changes: list[str]) -> bool:
    """Another run gives way only to --overwrite."""
    if changes and not job.overwrite:
        raise OccupiedError(
            f"{job.output}: holds a run that differs in {', '.join(changes)}; "
            "give what it was started with, or add --overwrite to start again"
        )
    return not changes


def _is_complete(store: Store) -> bool:
    return all(map(store.load, store.run.units))


def _spare_inputs(job: Job, folder: Folder, names: Collection[str]) -> None:
    """Refuse if a file that is read is one of `names`, or lies in one, under any spelling."""
    replaced = [folder.path / name for name in names if (folder.path / name).exists()]
    for file in input_files(job):
        places = (file, *file.resolve().parents)
        if any(path.samefile(place) for path in replaced for place in places):
            raise OccupiedError(
                f"{file}: is an input, and the result would replace it; choose another output"
            )
