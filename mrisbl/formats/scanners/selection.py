"""Decide what each readout is for: which contrast it images, or whether it calibrates."""

import numpy as np

from mrisbl.errors import DataError, UsageError
from mrisbl.formats.scanners.readouts import group_numbers, groups, occurrences, unsupported

COUNTERS = ("repetition", "frame", "slice", "set", "echo", "partition", "line")


def settle_roles(table: np.ndarray, mode: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """Drop readouts of other coils, and let embedded calibration lines be image data."""
    if not table["image"].any():
        raise DataError("holds no imaging readouts; a noise scan goes to --noise-scan")
    table = table.copy()
    same_coils = table["coils"] == np.bincount(table["coils"][table["image"]]).argmax()
    for role in ("image", "calibration", "noise"):
        table[role] &= same_coils
    image, calibration, noise = table["image"], table["calibration"], table["noise"]
    tally = {
        "imaging": image & ~calibration,
        "imaging and calibration": image & calibration,
        "calibration": calibration & ~image,
        "noise": noise,
        "of other coils, left out": ~same_coils,
        "navigator or other, left out": same_coils & ~(image | calibration | noise),
    }
    note = "readouts: " + "; ".join(f"{n.sum()} {use}" for use, n in tally.items() if n.any())
    if mode == "interleaved":
        calibration |= image
    elif mode == "embedded" or not tally["calibration"].any():
        places = group_numbers([table[name] for name in COUNTERS])
        pictures = group_numbers([table[name] for name in COUNTERS[:-2]])
        image |= calibration & ~np.isin(places, places[image]) & np.isin(pictures, pictures[image])
        calibration[:] = False
    return table, (note,)


def number_contrasts(table: np.ndarray, repeats: str | None) -> tuple[np.ndarray, tuple[str, ...]]:
    """The contrast of each imaging row in `table`: every set and echo is one."""
    earlier = occurrences(group_numbers([table[name] for name in (*COUNTERS, "average")]))
    notes = [f"the contrasts follow the {n} counter" for n in ("set", "echo") if np.ptp(table[n])]
    if repeats is None and np.count_nonzero(earlier == 1) > 0.9 * np.count_nonzero(earlier == 0):
        raise UsageError(
            f"its lines are repeated with identical counters ({np.count_nonzero(earlier)} "
            "duplicates); say what they are with --repeats contrasts or --repeats averages"
        )
    if earlier.any():
        use = repeats or "averages"
        notes.append(f"{np.count_nonzero(earlier)} duplicate readouts are taken as {use}")
    contrasts = group_numbers([table["set"], table["echo"], earlier * (repeats == "contrasts")])
    if np.ptp(table["average"]):
        notes.append("averages are weighted by their count")
    if table["reversed"].any():
        pictures = [contrasts, *(table[name] for name in (*COUNTERS[:3], "average"))]
        if any(np.ptp(table["reversed"][g] * 1) for g in groups(np.arange(len(table)), pictures)):
            raise DataError(unsupported("EPI (alternating readout)"))
        notes.append(f"{table['reversed'].sum()} reversed readouts are flipped")
    return contrasts, tuple(notes)


def calibration_rows(table: np.ndarray, rows: np.ndarray, unit: np.void, pool: bool) -> np.ndarray:
    """Of one slice's calibration `rows`, those that serve the imaging row `unit`."""
    for name in ("set", "echo") if pool else ("repetition", "frame", "set", "echo"):
        values = table[name][rows]
        is_own = name in ("repetition", "frame") and unit[name] in values
        rows = rows[values == (unit[name] if is_own else values.min())]
    return rows
