"""What a suite finds, and how it reads as text."""

from dataclasses import dataclass, field

Cell = str | int | float | None  # None where there is no figure
Row = dict[str, Cell]  # keys name the columns, with their units: "error_percent", "seconds"
ERROR, COVERAGE = "error_percent", "in_95_percent_interval"


@dataclass(frozen=True)
class Chart:
    """Column `y` against `x`, with a line for each value of `series`. Text in `x` gives bars."""

    x: str
    y: str
    series: str | None = None
    log_x: bool = False
    log_y: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[Row]
    charts: list[Chart] = field(default_factory=list)


@dataclass(frozen=True)
class Results:
    """`headlines` are the suite's few lines in the overview: {"CoFEM error, %": 3.4}."""

    headlines: Row
    tables: list[Table]
    peers: dict[str, str | None] = field(default_factory=dict)  # versions; None if missing


def format_rows(rows: list[Row]) -> str:
    """Aligned columns, numbers to the right."""
    columns = []
    for key in dict.fromkeys(key for row in rows for key in row):
        cells = [row.get(key) for row in rows]
        texts = [column_label(key), *map(_format_cell, cells)]
        align = str.rjust if any(isinstance(cell, int | float) for cell in cells) else str.ljust
        columns.append([align(text, max(map(len, texts))) for text in texts])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def column_label(key: str) -> str:
    units = {"percent": "%", "mb": "MB", "gb": "GB", "db": "dB", "cpu": "CPU", "cg": "CG"}
    return " ".join(units.get(word, word) for word in key.split("_"))


def _format_cell(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:.0f}" if abs(cell) >= 100 else f"{cell:#.3g}"
    return "-" if cell is None else str(cell)
