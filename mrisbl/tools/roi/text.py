"""Regions' names from a text file, and their figures as CSV."""

import csv
import io
import re
from pathlib import Path

from mrisbl.errors import DataError
from mrisbl.formats.containers.text import as_number, split_table
from mrisbl.formats.files import read_text, reading
from mrisbl.tools.roi.measure import Row

ENTRY = re.compile(r"(\d{1,10})(?:\.0+)?[\s,;|]+(.*)", re.DOTALL)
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
        for line, row in split_table(read_text(path)).items():
            cells = list(filter(None, row))
            if entry := ENTRY.fullmatch(", ".join(cells)):
                label, name = int(entry[1]), entry[2]
                if colours := COLOUR_TABLE.fullmatch(name):
                    name = colours[1] or colours[2] or ""
                elif as_number(cells[0]) is not None:  # a cell of its own; later ones are ignored
                    name = cells[1]
                if name.isdigit() and len(cells) > 2:
                    raise DataError(f"line {line} starts with two numbers; keep only the label")
                if names.setdefault(label, name) != name:
                    raise DataError(f"line {line} names label {label} again; keep one name")
            elif names and as_number(cells[0]) is None:
                raise DataError(f"line {line} is not a label and its name, such as 3,liver")
        if not names:
            raise DataError("holds no names; give a label and its name on each line, as 3,liver")
    return names


def as_csv(rows: list[Row]) -> str:
    """An apostrophe goes before a name that a spreadsheet would not keep as text."""
    text = io.StringIO()
    text.write(",".join(rows[0]) + "\n")
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(
        [f"'{v}" if isinstance(v, str) and NOT_TEXT.fullmatch(v) else v for v in row.values()]
        for row in rows
    )
    return text.getvalue()
