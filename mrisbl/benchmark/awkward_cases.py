"""Simulated scans that need more than one set of maps, a calibration block or a few contrasts."""

from dataclasses import replace

import numpy as np

from mrisbl.benchmark.cases import Case, Size, simulated_case
from mrisbl.linalg.arrays import central
from mrisbl.simulate.coils import coil_maps
from mrisbl.simulate.phantom import TISSUES, axis_positions, phantom, smooth_field, tissue_layers

OVERHANG = 0.2  # of the field of view, at each end
ECHO_SPACING = 8  # milliseconds
OFF_RESONANCE = 0.02  # radians for each millisecond, typically


def folded_case(size: Size) -> Case:
    """The phantom overhangs both ends of y. The reference is the coils' root sum of squares."""
    n, extra = size.matrix, round(OVERHANG * size.matrix)
    tall = (n + 2 * extra, n)
    seen = phantom(tall) * coil_maps(size.coils, tall)
    folded = np.zeros((size.coils, n, n), np.complex64)
    np.add.at(folded.swapaxes(0, 1), (np.arange(tall[0]) - extra) % n, seen.swapaxes(0, 1))
    reference = np.linalg.norm(folded, axis=0)[None]
    return simulated_case(np.ones_like(reference), folded, reference)


def echo_case(size: Size) -> Case:
    """Each tissue decays at its own rate, and a smooth field turns the phase from echo to echo."""
    grid = (size.matrix, size.matrix)
    axes = [np.zeros(1, np.float32), *axis_positions(grid)]
    times = ECHO_SPACING * np.arange(1, size.contrasts + 1)[:, None, None]
    images = np.zeros((size.contrasts, *grid))
    for tissue, fraction in tissue_layers(axes):
        density, _, t2 = TISSUES[tissue]
        images += fraction * (density * np.exp(-times / t2) - images)
    texture, field = (smooth_field(axes, detail, seed=detail) for detail in (40, 1))
    truth = images * (1 + 0.025 * texture) * np.exp(1j * OFF_RESONANCE * times * field)
    return simulated_case(truth, coil_maps(size.coils, grid), abs(truth))


def regular(full: Case, step: int, central_lines: int) -> Case:
    """Every `step`th line along y, and a block in the centre."""
    whole = full.measurement
    n_lines = whole.counts.shape[-2]
    lines = (np.arange(n_lines) - n_lines // 2) % step == 0
    lines[central(lines.shape, (min(central_lines, n_lines),))] = True
    mask = np.broadcast_to(lines[:, None], whole.counts.shape)
    return replace(full, measurement=whole.masked(mask))
