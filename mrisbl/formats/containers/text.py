"""Text as people type it or spreadsheets save it: tables of cells, and lists of numbers."""

import csv
import io
import math
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.containers.stored import Stored, in_memory
from mrisbl.formats.files import read_text
from mrisbl.formats.limits import MAX_AXIS, MAX_TEXT_BYTES, check_limit

DELIMITERS = "\t;|,"  # earlier ones win, as a comma may stand inside a number or a name
SAMPLE_LINES = 50
COMMENT = re.compile(r"#(?!N/A|[A-Z/0]{1,8}[!?]).*")  # but not a spreadsheet's error, like #REF!
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
TRUTH = {"true": "1", "false": "0"}
WORD = re.compile(r"""[^\s,;|"'\[\]()]+""")
RANGE = re.compile(r"(\d{1,9})[-–](\d{1,9})")
NO_HEADING = {*TRUTH, "nan", "inf", "na", "n/a"}


def split_table(text: str, delimiters: str = DELIMITERS) -> dict[int, list[str]]:
    """The cells of each line, by its number from 1, without comments and empty rows."""
    lines = [line.strip(" \n") for line in io.StringIO(text, None)]
    lines = ["" if COMMENT.match(line) else line for line in lines]
    sample = list(filter(None, lines))[:SAMPLE_LINES]
    counts = {mark: sum(mark in line for line in sample) for mark in delimiters}
    in_most_lines = (mark for mark in delimiters if 2 * counts[mark] > len(sample))
    delimiter = next(in_most_lines, max(counts, key=counts.__getitem__))
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return {line: row for line, row in rows if any(row)}


def as_number(cell: str) -> float | None:
    """With a decimal point or a decimal comma; None unless it is finite."""
    try:
        number = float(TRUTH.get(cell.lower(), cell).replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def check_decimal_marks(places: Mapping[str, str]) -> None:
    """Refuse numbers in which a mark may set off thousands. `places` says where each stands."""
    commas = [cell for cell in places if "," in cell]
    if commas and (all(map(THOUSANDS.fullmatch, commas)) or any("." in cell for cell in places)):
        raise DataError(
            f"{places[commas[0]]} holds {commas[0]}, which can be read two ways; write numbers "
            "with a decimal point, and nothing between thousands"
        )


def list_arrays(path: Path) -> dict[str, Stored]:
    """The numbers in a file, as a table if its rows are equally long."""
    rows: list[list[float]] = []
    total, heading = 0, 0
    for line, cells in split_table(read_text(path, errors="replace"), DELIMITERS + " ").items():
        words = WORD.findall(COMMENT.sub("", " ".join(cells)))
        if not rows and words and all(map(_is_heading, words)):
            heading = line
        elif words:
            rows.append([])
            for word in words:
                rows[-1] += _numbers(word, line)
                check_limit("numbers", total + len(rows[-1]), MAX_TEXT_BYTES)
            total += len(rows[-1])
    is_table = len(rows) > 1 and len({len(row) for row in rows}) == 1 and len(rows[0]) > 1
    if heading and (not rows or (len(rows) > 1 and max(map(len, rows)) > 1)):
        raise DataError(
            f"line {heading} is a heading, but no single row or column of numbers follows; "
            "keep only the numbers that are meant"
        )
    values = np.array(rows if is_table else [value for row in rows for value in row])
    return {"text": in_memory(path, "text", values)}


def _is_heading(word: str) -> bool:
    return not re.search(r"[\d#]", word) and word.lower() not in NO_HEADING


def _numbers(word: str, line: int) -> list[float]:
    if match := RANGE.fullmatch(word):
        first, last = map(int, match.groups())
        if first <= last < MAX_AXIS:
            return list(range(first, last + 1))
    try:
        return [float(TRUTH.get(word.lower(), word))]
    except ValueError:
        raise DataError(
            f"line {line} has text that is neither a number nor a range such as 5-9; "
            "remove it, or start the line with #"
        ) from None
