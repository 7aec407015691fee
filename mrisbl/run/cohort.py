"""A table of scans, as people type it or spreadsheets save it, as one job for each row."""

import difflib
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mrisbl.errors import DataError, concerning
from mrisbl.formats.containers.text import as_number, check_decimal_marks, split_table
from mrisbl.formats.files import read_text, reading
from mrisbl.formats.limits import MAX_TABLE_BYTES
from mrisbl.formats.options import ReadOptions
from mrisbl.mri.settings import Settings
from mrisbl.run.request import Job, default_output, parse_noise
from mrisbl.run.units import parse_slices

INPUT = re.compile(r"inputs?_?\d*")
FILE_COLUMNS = ("mask", "maps", "noise_scan", "trajectory", "imaginary", "phase")
COLUMNS = ("output", "noise", "slices", *FILE_COLUMNS)
OPTIONS = {*vars(ReadOptions()), *Settings.__struct_fields__, "config", "preset"} - {*COLUMNS}


def read_cohort(table: Path, template: Job) -> list[Job]:
    """A row overrides `template`. Its paths count from the table's folder."""
    jobs, owners = [], dict[str, int]()
    with reading(table):
        for line, cells in _rows(table):
            with concerning(f"line {line}"):
                jobs.append(job := _job(cells, table.parent, template))
                if (other := owners.setdefault(os.path.realpath(job.output), line)) != line:
                    raise DataError(f"has the output of line {other}; give each scan its own")
        if not jobs:
            raise DataError("lists no scan; add a row for each below the header")
    return jobs


def _job(cells: list[tuple[str, str]], base: Path, template: Job) -> Job:
    def place(path: str | Path) -> Path:
        return base / Path(path).expanduser()

    inputs = [place(cell) for name, cell in cells if INPUT.fullmatch(name)]
    if not inputs:
        raise DataError("names no input; fill it in, or remove the row")
    row = dict(cells)
    files: dict = {name: place(row[name]) for name in FILE_COLUMNS if name in row}
    noise = template.noise
    if "noise" in row:
        if (level := as_number(row["noise"])) is not None:
            check_decimal_marks({row["noise"]: "the noise column"})
        noise = parse_noise(row["noise"] if level is None else str(level))
        noise = place(noise) if isinstance(noise, Path) else noise
    return replace(
        template,
        inputs=inputs,
        output=place(row.get("output", default_output(inputs[0]))),
        read_options=replace(template.read_options, **files),
        noise=noise,
        slices=parse_slices(row["slices"]) if "slices" in row else template.slices,
    )


def _rows(table: Path) -> Iterator[tuple[int, list[tuple[str, str]]]]:
    """Each line's number, and its filled cells with their columns' names."""
    rows = iter(split_table(read_text(table, MAX_TABLE_BYTES)).items())
    headers = (_as_names(cells) for _, cells in rows)  # titles may come first
    names = next((names for names in headers if any(map(INPUT.fullmatch, names))), None)
    if names is None:
        raise DataError("has no column called input; start with the line input,mask,output")
    _check_names(names)
    for line, cells in rows:
        if any(cells[len(names) :]):
            raise DataError(
                f"line {line} has more cells than the header; quote names that hold a separator"
            )
        if _as_names(cells) != names:
            yield line, [(name, cell) for name, cell in zip(names, cells, strict=False) if cell]


def _check_names(names: list[str]) -> None:
    """Other columns are the user's own. But a mask that a typo hides gives a believable image."""
    for name in names:
        if name in COLUMNS and names.count(name) > 1:
            raise DataError(f"has {names.count(name)} columns called {name}; keep one")
        if name in OPTIONS:
            raise DataError(f"{name} cannot be a column; give it as an option, or rename it")
        if name not in COLUMNS and not INPUT.fullmatch(name):
            known = ("input", *COLUMNS)
            meant = difflib.get_close_matches(name, known, 1, 0.7)
            meant += [column for column in known if column in name.split("_")]
            if meant:
                raise DataError(f"has a column {name}; call it {meant[0]}, or something less alike")


def _as_names(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.strip().casefold()) for cell in cells]
