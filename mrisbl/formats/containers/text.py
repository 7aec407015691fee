"""A list of numbers as people type it or spreadsheets save it."""

import re
from pathlib import Path

import numpy as np

from mrisbl.errors import DataError
from mrisbl.formats.containers.stored import Stored, in_memory
from mrisbl.formats.files import COMMENT, read_text
from mrisbl.formats.limits import MAX_AXIS, MAX_TEXT_BYTES, check_limit

SEPARATORS = re.compile(r"""[\s,;|"'\[\]()]+""")
NO_HEADING = {"true", "false", "nan", "inf", "na", "n/a"}
RANGE = re.compile(r"(\d{1,9})[-–](\d{1,9})")


def list_arrays(path: Path) -> dict[str, Stored]:
    """A single row or column may have a heading."""
    rows: list[list[float]] = []
    total, heading = 0, 0
    for number, line in enumerate(read_text(path, errors="replace").splitlines(), 1):
        row: list[float] = []
        words = list(filter(None, SEPARATORS.split(COMMENT.sub("", line))))
        if not rows and words and all(map(_is_heading, words)):
            heading = number
            continue
        for word in words:
            row += _numbers(word, number)
            check_limit("numbers", total + len(row), MAX_TEXT_BYTES)
        total += len(row)
        if row:
            rows.append(row)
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
        return [float({"true": "1", "false": "0"}.get(word.lower(), word))]
    except ValueError:
        raise DataError(
            f"line {line} has text that is neither a number nor a range such as 5-9; "
            "remove it, or start the line with #"
        ) from None
