"""Regions' names from a text file, and their figures as CSV."""

import csv
import io
import re
from pathlib import Path

from mrisbl.errors import DataError
from mrisbl.formats.files import read_text, reading
from mrisbl.tools.roi.measure import Row

ENTRY = re.compile(r'[\s,;|]*"?(\d{1,10})(?:\.0+)?"? *([\t,;|]| )(.*)')
# What follows the number in the colour tables of ITK-SNAP, and of FreeSurfer or 3D Slicer.
COLOUR_TABLE = re.compile(r'(?:[\d.]+\s+){6}"(.*)"|(\S+)(?:\s+\d+){4}')
MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# A spreadsheet would make a formula, a number, a date or a truth value of these.
NOT_TEXT = re.compile(
    rf"\s*[=+\-@'#].*|true|false|(?=.*\d)[\d\W]*(e|[ap]m|({MONTH})[a-z]*)?[\d\W]*", re.I | re.S
)


def read_names(path: Path) -> dict[int, str]:
    """Each line holds a label and its name. Titles and a header may come first."""
    names: dict[int, str] = {}
    with reading(path):
        for number, line in enumerate(read_text(path).splitlines(), 1):
            if entry := ENTRY.fullmatch(line):
                label, (name, *others) = int(entry[1]), _cells(entry[2], entry[3]) or [""]
                if name.isdigit() and others:
                    raise DataError(f"line {number} starts with two numbers; keep only the label")
                if names.setdefault(label, name) != name:
                    raise DataError(f"line {number} names label {label} again; keep one name")
            elif names and re.match(r"[^#]*\w", line):
                raise DataError(f"line {number} is not a label and its name, such as 3,liver")
        if not names:
            raise DataError("holds no names; give a label and its name on each line, as 3,liver")
    return names


def _cells(delimiter: str, rest: str) -> list[str]:
    if colours := COLOUR_TABLE.fullmatch(rest.strip()):
        return [colours[1] or colours[2] or ""]
    reader = csv.reader([rest], delimiter=delimiter.replace(" ", "\t"), skipinitialspace=True)
    return [cell.strip() for cell in next(reader) if cell.strip()]


def as_csv(rows: list[Row]) -> str:
    """An apostrophe goes before a name that a spreadsheet would not keep as text."""
    text = io.StringIO()
    text.write(",".join(rows[0]) + "\n")
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(
        [f"'{v}" if isinstance(v, str) and NOT_TEXT.fullmatch(v) else v for v in row.values()]
        for row in rows
    )
    return text.getvalue()
