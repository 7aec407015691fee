"""How far the run in an output folder has come."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from mrisbl.errors import MrisblError, machine_faults
from mrisbl.formats.files import reading
from mrisbl.formats.result import RESULT_NAME, Verdict
from mrisbl.run.record import failures
from mrisbl.run.store import FAILURE_NAMES, RECORD_NAME, Folder, Store


@dataclass(frozen=True)
class Status:
    path: str
    state: Literal["finished", "partial", "failed", "not started"]
    units_done: int = 0
    units: int | None = None
    noise_std: list[float] = field(default_factory=list)
    converged: bool | None = None
    self_check: float | None = None  # as in recon.json: a ratio of variances
    cause: str = ""  # why there is no result, or why its first failed unit failed
    verdict: Verdict | None = None  # of a finished result


def folder_status(path: Path) -> Status:
    try:
        with machine_faults("ask again"), reading(path):
            return _status(Folder(path))
    except MrisblError as error:
        return Status(str(path), "failed", cause=str(error))


def _status(folder: Folder) -> Status:
    name, run, record = str(folder.path), folder.manifest(), folder.record()
    if record and (run is None or folder.has_result_of(run)):
        if not (folder.path / RESULT_NAME).exists():
            return Status(name, "failed", cause=f"{RESULT_NAME} is gone")
        count = len(record["units"])
        figures = (record[key] for key in ("noise_std", "converged", "self_check"))
        status = Status(name, "finished", count, count, *figures)
        cause = next(iter(failures(record["units"])), "")
        status = replace(status, cause=cause, verdict=record["verdict"])
    elif run:
        status = Status(name, "partial", len(Store(folder, run).present()), len(run.units))
    elif (folder.path / RECORD_NAME).exists():
        return Status(name, "failed", cause=f"{RECORD_NAME} is damaged")
    else:
        status = Status(name, "not started")
    if failure := min(folder.path.glob(FAILURE_NAMES), default=None):
        return replace(status, state="failed", cause=failure.read_text("utf-8", "replace").strip())
    return status
