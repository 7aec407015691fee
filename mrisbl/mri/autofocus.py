"""A sudden move in mid-scan: where it happened, and how far the object went.

A shift is a phase ramp on the later lines. The coils hardly notice it, since the image takes it
in as doubled edges. It shows as detail that is less sparse than it could be, and as a jump of
the residual's phase between two lines.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy import ndimage

from mrisbl.linalg.arrays import TINY
from mrisbl.linalg.fft import fft, ifft

WIDEST = 96  # samples of the readout that are used
REACH, SPACING, SHORTEST = 10.0, 0.25, 0.4  # of the shifts that are tried, in pixels
SHIFTS = np.arange(-REACH, REACH + SPACING, SPACING, dtype=np.float32)
NEIGHBOURHOOD = (5, 15)  # lines and samples whose residuals are alike in size


class Move(NamedTuple):
    line: int  # the first that moved, counted from the centre
    dy: float  # pixels
    dx: float
    back: float = math.inf  # the first line that is in the old place again

    def covers(self, lines: np.ndarray) -> np.ndarray:
        return (lines >= self.line) & (lines < self.back)

    def by(self, shift: np.ndarray) -> "Move":
        return self._replace(dy=float(shift[0]), dx=float(shift[1]))


class Focus:
    """The detail of one complex image, and how sparse it becomes if a move is undone."""

    def __init__(self, image: np.ndarray) -> None:
        ky, kx = (scipy.fft.fftfreq(n).astype(np.float32) for n in image.shape)
        kept = np.sort(np.argsort(abs(kx), kind="stable")[:WIDEST])
        self.ky, self.kx, self.lines = ky[:, None], kx[kept], np.rint(ky * len(ky))[:, None]
        gradient = np.hypot(np.sin(np.pi * self.ky), np.sin(np.pi * self.kx))
        detail = fft(fft(image, [1]).take(kept, axis=1), [0], overwrite=True) * gradient
        self.detail = detail / np.sqrt(np.mean(abs(detail) ** 2) + np.float32(TINY))
        self.cost = _cost(self.detail)
        self.waves = [_waves(np.outer(k, SHIFTS)) for k in (ky, self.kx)]

    def gain(self, move: Move) -> float:
        """Of the log evidence for each pixel."""
        turns = _waves(self.ky * move.dy) * _waves(self.kx * move.dx)
        return self.cost - _cost(
            np.where(move.covers(self.lines), self.detail * turns, self.detail)
        )

    def best_near(self, move: Move) -> Move:
        """Of the same lines."""
        simplex = np.array([move.dy, move.dx]) + SPACING * np.eye(3, 2)
        best = scipy.optimize.minimize(
            lambda shift: -self.gain(move.by(shift)),
            simplex[-1],
            method="Nelder-Mead",
            options={"initial_simplex": simplex, "xatol": SPACING / 10},
        )
        return move.by(best.x)

    def likely_moves(self, count: int, line: int, back: float = math.inf) -> list[Move]:
        """The shifts that best fit these lines to the others, by a prior from the central part.

        With the prior fixed, the cost is a correlation, and all shifts are tried at once.
        """
        move, has_centre = Move(line, 0, 0, back), line <= 0 < back
        outer = self.detail * (move.covers(self.lines) != has_centre)
        still, moved = ifft(self.detail - outer, (0, 1)), ifft(outer, (0, 1))
        variance, pseudo = _moments(still)
        determinant = variance**2 - abs(pseudo) ** 2
        pull = fft((variance * still - pseudo * still.conj()) / determinant, (0, 1))
        weights = fft(variance / determinant, (0, 1))
        spectrum = 2 * pull.conj() * outer + weights.conj() * fft(abs(moved) ** 2, (0, 1))
        costs = (self.waves[0].T @ spectrum @ self.waves[1]).real
        is_dip = costs == ndimage.minimum_filter(costs, 3)
        dips = np.argwhere(is_dip & (np.hypot(SHIFTS[:, None], SHIFTS) > SHORTEST))
        best = SHIFTS[dips[np.argsort(costs[*dips.T])[:count]]]
        return [move.by(-shift if has_centre else shift) for shift in best]


def _waves(turns: np.ndarray) -> np.ndarray:
    return np.exp(2j * np.pi * turns).astype(np.complex64)


def _moments(detail: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Local means of |d|² and of d², which knows the phase.

    The floor is the mean energy. With a lower one, the regions that the solver has smoothed
    would vote for leaving everything as it is.
    """

    def pooled(values: np.ndarray) -> np.ndarray:
        values = values + np.roll(values, 1, 0)
        values += np.roll(values, 1, 1)
        return values * 0.25

    return pooled(abs(detail) ** 2) + 1, pooled(detail * detail)


def _cost(spectrum: np.ndarray) -> float:
    variance, pseudo = _moments(ifft(spectrum, (0, 1)))
    return float(np.log(variance**2 - abs(pseudo) ** 2).mean()) / 2


class Jumps:
    """How the residual changes from each measured line to the next, in standard deviations."""

    def __init__(self, products: np.ndarray, measured: np.ndarray) -> None:
        """`products` is (y, x): conj(prediction) · residual, summed over the coils."""
        self.shape, rows = products.shape, np.flatnonzero(measured)
        lines, products = rows - len(measured) // 2, products[rows]
        self.lines, self.previous = lines[1:], lines[:-1]
        sizes = ndimage.uniform_filter(abs(products).astype(float) ** 2, NEIGHBOURHOOD)[1:]
        weights = 1 / np.sqrt(abs(sizes) + TINY)
        both = products.real[1:] + products.real[:-1]
        self.turned = np.diff(products.imag, axis=0) * weights
        self.shrunk = (both - ndimage.uniform_filter1d(both, 7, axis=0)) * weights / 2

    def of_phase(self) -> np.ndarray:
        """One for each of `lines`."""
        return self.turned.sum(1) / (np.linalg.norm(self.turned, axis=1) + TINY)

    def left_by_shots(self, n_shots: int) -> float:
        """The share of the jumps' variance that a phase for each interleaved shot leaves."""
        shots, jumps = np.eye(n_shots), self.of_phase()
        design = shots[self.lines % n_shots] - shots[self.previous % n_shots]
        left = jumps - design @ np.linalg.lstsq(design, jumps)[0]
        return float(left @ left / (jumps @ jumps + TINY) * len(jumps) / (len(jumps) - n_shots + 1))

    def of_any_move(self) -> np.ndarray:
        spectra = abs(scipy.fft.rfft(self.turned, 2 * self.shape[1]))[:, : int(2 * REACH) + 1]
        spectra[:, 1:] *= np.sqrt(2)  # a wave has half the energy of a constant
        return spectra.max(1) / (np.linalg.norm(self.turned, axis=1) + TINY)

    def of_shift(self, dy: float, dx: float) -> np.ndarray:
        height, width = self.shape
        kx = (np.arange(width) - width // 2) / width
        between = (self.lines + self.previous) / 2
        phases = -2 * np.pi * (between[:, None] * dy / height + kx * dx)
        terms = np.sin(phases) * self.turned + (1 - np.cos(phases)) * self.shrunk
        return terms.sum(1) / (np.linalg.norm(terms, axis=1) + TINY)
