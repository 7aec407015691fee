"""A table of scans, as people type it or spreadsheets save it, as one job for each row."""

import csv
import difflib
import io
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mrisbl.errors import DataError, concerning
from mrisbl.formats.delimited import MAX_TABLE_BYTES
from mrisbl.formats.files import COMMENT, read_text, reading
from mrisbl.formats.options import ReadOptions
from mrisbl.mri.settings import Settings
from mrisbl.run.request import Job, default_output, parse_noise
from mrisbl.run.units import parse_slices

DELIMITERS = "\t;|,"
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
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text := row["noise"]):
            raise DataError(f"the noise {text} can be read two ways; write it with a decimal point")
        noise = parse_noise(re.sub(r"^(\d+),(?=[\deE+-]+$)", r"\1.", text))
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
    lines = io.StringIO(read_text(table, MAX_TABLE_BYTES), None).readlines()
    start, delimiter, names = _header(lines)
    _check_names(names)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        line, cells = start + reader.line_num, [cell.strip() for cell in row]
        if not any(cells) or _is_comment(lines[line - 1]) or _as_names(cells) == names:
            continue
        if any(cells[len(names) :]):
            raise DataError(
                f"line {line} has more cells than the header; quote names that hold {delimiter!r}"
            )
        yield line, [(name, cell) for name, cell in zip(names, cells, strict=False) if cell]


def _header(lines: list[str]) -> tuple[int, str, list[str]]:
    """The first line that names an input column also shows the delimiter."""
    for number, line in enumerate(lines[:100], 1):
        delimiter = max(DELIMITERS, key=line.count)
        names = _as_names(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
        if not _is_comment(line) and any(map(INPUT.fullmatch, names)):
            return number, delimiter, names
    raise DataError("has no column called input; start with the line input,mask,output")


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


def _is_comment(line: str) -> bool:
    return bool(COMMENT.match(line.lstrip()))
