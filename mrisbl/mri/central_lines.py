"""Errors of the central lines, from those lines alone: without coil maps or an image.

Small patches of multi-coil k-space span few directions, and an error of one line adds more. So
the errors are those whose removal leaves the patches' covariance with the least determinant.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mrisbl.mri.line_model import cosines
from mrisbl.mri.virtual_coils import gram

KERNEL = (5, 3)
MOST_LINES, FEWEST_LINES, SAMPLES, MOST_COILS = 32, 10, 64, 6
HALF_CENTRES = (-12, 12)  # the samples whose phase each half of the readout shows, roughly
USUAL_PHASE = 0.2  # radians: a prior, which settles what the patches leave open
LONGEST_STEP = 0.5  # radians
SMOOTH_GAINS = 0.4  # share of the cosines over the lines
RIDGE = 1e-5  # of the patches' mean energy; single precision resolves no less


@dataclass(frozen=True)
class CentralLines:
    """Each half of the readout has a phase of its own, so that a shift along x shows too."""

    rows: np.ndarray  # of k-space
    columns: slice
    block: np.ndarray  # (virtual coil, row, column)
    whole: np.ndarray  # the positions of patches without gaps

    @classmethod
    def of(cls, kspace: np.ndarray, mask: np.ndarray) -> Self | None:
        """From (coil, y, x) k-space. None with one coil, or with too few adjacent lines."""
        width = mask.shape[1]
        columns = slice(max((width - SAMPLES) // 2, 0), (width + SAMPLES) // 2)
        rows = _adjacent(mask[:, columns].mean(1) > 0.5)
        if len(rows) < FEWEST_LINES or len(kspace) == 1 or width < SAMPLES // 4:
            return None
        block = kspace[:, rows, columns]
        powers, coils = np.linalg.eigh(gram(block))
        whole = np.asarray(sliding_window_view(mask[rows, columns], KERNEL).all((2, 3)))
        if not (powers[-1] > 0 and whole.any()):
            return None
        block = np.tensordot(coils[:, -MOST_COILS:].conj().T / np.sqrt(powers[-1]), block, 1)
        return cls(rows, columns, block.astype(np.complex64), whole)

    def without(self, phases: np.ndarray) -> Self:
        """The phases are those of all (y, x) k-space."""
        undo = np.exp(-1j * phases[self.rows, self.columns]).astype(np.complex64)
        return replace(self, block=self.block * undo)

    @cached_property
    def grams(self) -> np.ndarray:
        """(half, position along y, line, rest, line, rest): products of the patches."""
        windows = sliding_window_view(self.block, KERNEL, (1, 2)).transpose(1, 2, 3, 0, 4)
        patches = windows.reshape(*self.whole.shape, -1) * self.whole[..., None]
        grams = np.stack([half.mT @ half.conj() for half in np.array_split(patches, 2, axis=1)])
        return grams.reshape(2, len(patches), *(KERNEL[0], patches.shape[-1] // KERNEL[0]) * 2)

    def volume(self, phases: np.ndarray | None = None) -> float:
        """The log determinant for each dimension, once the (half, line) phases are removed.

        It is a likelihood of the lines as measured, so merely to shrink them gains nothing.
        """
        phases = np.zeros((2, len(self.rows))) if phases is None else phases
        covariance = self._covariance(self._pairs(phases))
        logs = np.linalg.slogdet(covariance)[1] - 2 * np.sum(phases.imag @ self._shares)
        return float(logs) / len(covariance)

    def phases(self, steps: int, with_gains: bool) -> np.ndarray:
        """(half, line), by Newton's method. A phase linear in ky is a shift, and is left out.

        So are gains that vary slowly, which the object's own spectrum can mimic.
        """
        n_lines = len(self.rows)
        independent = len(self._windows) * SAMPLES / np.prod(KERNEL)  # patches overlap
        ridge = 1 / (2 * independent * USUAL_PHASE**2)
        rough = cosines(n_lines)[:, round(SMOOTH_GAINS * n_lines) :]
        phases = np.zeros((2, n_lines), complex)
        for _ in range(steps):
            form = self._form(phases)
            sums = form.sum(2)
            values, vectors = np.linalg.eigh(form.real - sums.real[..., None] * np.eye(n_lines))
            descent = vectors.mT @ (sums.imag + ridge * phases.real)[..., None]
            step = (vectors @ (descent / (abs(values[..., None]) + ridge)))[..., 0]
            if with_gains:
                curvature = rough.T @ form.real.sum(0) @ rough
                slopes = (sums.real - self._shares).sum(0) @ rough
                step = step + 1j * rough @ np.linalg.solve(curvature, slopes)
            phases -= step / max(abs(step).max() / LONGEST_STEP, 1)
        return phases - np.polyval(np.polyfit(self.rows, phases.real.mean(0), 1), self.rows)

    def _form(self, phases: np.ndarray) -> np.ndarray:
        """(half, line, line): for a fixed covariance, the cost is quadratic in the factors."""
        pairs = self._pairs(phases)
        precision = np.linalg.inv(self._covariance(pairs)).conj().astype(np.complex64)
        precision = precision.reshape(self.grams.shape[2:])
        terms = pairs * np.einsum("hpaibj,aibj->hpab", self.grams, precision, optimize=True)
        form = np.zeros((2, len(self.rows), len(self.rows)), complex)
        for first in range(terms.shape[1]):
            lines = slice(first, first + KERNEL[0])
            form[:, lines, lines] += terms[:, first]
        return form

    @property
    def _shares(self) -> np.ndarray:
        """How many of a patch's dimensions each half of a line fills, on average."""
        windows = self._windows
        return np.bincount(windows.ravel()) * self.grams.shape[-1] / (2 * len(windows))

    @property
    def _windows(self) -> np.ndarray:
        return sliding_window_view(np.arange(len(self.rows)), KERNEL[0])

    def _pairs(self, phases: np.ndarray) -> np.ndarray:
        undo = np.exp(-1j * phases).astype(np.complex64)[:, self._windows]
        return undo[..., :, None] * undo[..., None, :].conj()

    def _covariance(self, pairs: np.ndarray) -> np.ndarray:
        size = KERNEL[0] * self.grams.shape[-1]
        total = np.einsum("hpaibj,hpab->aibj", self.grams, pairs, optimize=True)
        covariance = total.reshape(size, size).astype(complex)
        return covariance + RIDGE * covariance.trace() / size * np.eye(size)


def _adjacent(measured: np.ndarray) -> np.ndarray:
    """The measured rows that reach the centre without a gap."""
    centre, runs = len(measured) // 2, np.cumsum(~measured)
    rows = np.flatnonzero(measured & (runs == runs[centre]))
    return rows[(rows >= centre - MOST_LINES // 2) & (rows < centre + MOST_LINES // 2)]
