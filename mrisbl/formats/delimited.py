"""A table of numbers and categories, as people type it or spreadsheets save it."""

import csv
import io
import math
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from unicodedata import normalize

import numpy as np

from mrisbl.errors import DataError, UsageError
from mrisbl.formats.files import read_text

MAX_TABLE_BYTES = 1 << 27
DELIMITERS = "\t;|, "  # earlier ones win, as a comma or a space may stand inside a number
SAMPLE_LINES = 50
# A decimal point or a decimal comma, with the other mark or a space between thousands.
NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)([1-9]\d{{0,2}}([{other}\s'’]\d{{3}})+|\d*)([{mark}]\d*)?"
        r"([eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
PLAIN = {
    mark: str.maketrans(mark, ".", other + " \t\xa0\u202f\u2009'’") for mark, other in (".,", ",.")
}
TRUTH = {"true": "1", "false": "0"}


@dataclass(frozen=True)
class Cells:
    names: list[str]  # of the columns; their numbers from 1 where there is no header
    rows: dict[int, list[str]]  # by line number
    delimiter: str

    def find(self, name: str) -> int:
        matches = [i for i, own in enumerate(self.names) if own.casefold() == name.casefold()]
        if len(matches) != 1:
            raise UsageError(f"has {len(matches)} columns called '{name}'; check the header")
        return matches[0]

    def categories(self, column: int) -> np.ndarray:
        """Numbers if all cells are, else text without regard to case."""
        for line, row in self.rows.items():
            if not row[column]:
                raise DataError(f"{self._place(line, column)} is empty; fill it in")
        words = [normalize("NFC", row[column].casefold()) for row in self.rows.values()]
        return self.numbers([column])[:, 0] if all(map(_is_number, words)) else np.array(words)

    def numbers(self, columns: list[int]) -> np.ndarray:
        """One decimal mark holds for all these columns."""
        words = [row[column] for row in self.rows.values() for column in columns]
        distinct = list(dict.fromkeys(words))
        (points, bad_point), (commas, bad_comma) = (_parse(distinct, mark) for mark in ".,")

        def place(word: str) -> str:
            row, column = divmod(words.index(word), len(columns))
            return self._place(list(self.rows)[row], columns[column])

        if bad_point is not None and bad_comma is not None:
            bad = bad_point if len(points) >= len(commas) else bad_comma
            fault = f"holds '{bad[:20]}', which is no number like the others" if bad else "is empty"
            raise DataError(f"{place(bad)} {fault}; correct it, or remove the row or column")
        if bad_point is None and bad_comma is None and points != commas:
            word = next(word for word in distinct if points[word] != commas[word])
            if self.delimiter != "," or "," in word:
                raise DataError(
                    f"{place(word)} holds {word}, which may be {points[word]:g} or "
                    f"{commas[word]:g}; save the table with commas between cells and plain numbers"
                )
        values = points if bad_point is None else commas
        return np.array([values[word] for word in words]).reshape(len(self.rows), len(columns))

    def _place(self, line: int, column: int) -> str:
        return f"line {line}, column {self.names[column]}"


def read_cells(path: Path) -> Cells:
    """Leave out titles, comments, empty rows and columns, and a first column of row names."""
    text = read_text(path, MAX_TABLE_BYTES, "replace")
    lines = io.StringIO(text.replace("−", "-"), None).readlines()
    delimiter = _delimiter(lines)
    rows = _split(lines, delimiter)
    # A title or a note fills one cell. Between the rows, such a line may be a damaged row.
    full = [line for line, row in rows.items() if sum(map(bool, row)) > 1]
    if len(full) < 2:
        raise DataError("holds no table; give a row for each case, with its label last")
    rows = {
        line: row
        for line, row in rows.items()
        if full[0] <= line <= full[-1] or any(map(_is_number, row))
    }
    used = sorted({index for row in rows.values() for index, cell in enumerate(row) if cell})
    width = Counter(map(len, rows.values())).most_common(1)[0][0]
    for line, row in rows.items():
        if len(row) < min(width, used[-1] + 1) or any(row[width:]):
            raise DataError(f"line {line} has {len(row)} cells where most have {width}; correct it")
    rows = {line: [row[index] for index in used] for line, row in rows.items()}
    return _with_names(rows, delimiter)


def _with_names(rows: dict[int, list[str]], delimiter: str) -> Cells:
    first = next(iter(rows.values()))
    numbered = [str(number) for number in range(len(first) + 1)]
    body = {line: row for line, row in rows.items() if row != first}
    # A header is mostly words, or ends in a word that is no label, or counts as pandas does.
    wordy = 2 * sum(map(_is_number, first[:-1])) < sum(map(bool, first[:-1]))
    labels = {row[-1].casefold() for row in body.values()}
    names_labels = not _is_number(first[-1] or "0") and first[-1].casefold() not in labels
    if not (wordy or names_labels or (len(first) > 2 and first == numbered[:-1])):
        return Cells(numbered[1:], rows, delimiter)
    start = 0 if first[0] else 1
    names = [name or numbered[index + 1] for index, name in enumerate(first)]
    return Cells(names[start:], {line: row[start:] for line, row in body.items()}, delimiter)


def _delimiter(lines: list[str]) -> str:
    """The first that splits most lines."""
    sample = [line for line in lines if line.strip() and not line.startswith("#")][:SAMPLE_LINES]
    counts = {mark: sum(mark in line.strip(" ") for line in sample) for mark in DELIMITERS}
    return next((mark for mark, count in counts.items() if 2 * count > len(sample)), ",")


def _split(lines: list[str], delimiter: str) -> dict[int, list[str]]:
    trimmed = (line.strip(" \n") + "\n" for line in lines)
    reader = csv.reader(trimmed, delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
    return {line: row for line, row in rows if any(row) and not _is_comment(row)}


def _is_comment(row: list[str]) -> bool:
    """A row of data may start with a spreadsheet's error, such as #N/A."""
    return row[0].startswith("#") and not any(map(_is_number, row))


def _is_number(word: str) -> bool:
    return any(_number(word, mark) is not None for mark in NUMBERS)


def _number(word: str, mark: str) -> float | None:
    word = TRUTH.get(word.lower(), word)
    value = float(word.translate(PLAIN[mark])) if NUMBERS[mark].fullmatch(word) else math.nan
    return value if math.isfinite(value) else None


def _parse(words: list[str], mark: str) -> tuple[dict[str, float], str | None]:
    """The values up to the first word that is no number, and that word."""
    values: dict[str, float] = {}
    for word in words:
        if (value := _number(word, mark)) is None:
            return values, word
        values[word] = value
    return values, None
