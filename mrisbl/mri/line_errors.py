"""Cartesian lines that disagree, by motion or between shots: detect, mend, and check again."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from mrisbl.linalg.arrays import TINY, namespace, phase_factor, to_host
from mrisbl.mri.autofocus import Jumps
from mrisbl.mri.line_model import DX, DY, GAIN, PHASE, LineErrors, newton_steps
from mrisbl.mri.line_screen import SLOW_COSINES, Screen, Suspect
from mrisbl.mri.sampling import STRAY_GAPS
from mrisbl.scan import UNIFORM_PHASE_STD, Measurement, Reconstruction

if TYPE_CHECKING:
    from mrisbl.mri.solve import Solved

Solve = Callable[[Measurement], "Solved"]

SMALLEST_GRID = 48
LARGE_PHASE = 0.05  # radians, between shots: several times what sound scanners show
ROUNDS = 7
# A round's change of the image, in error bars: to stop at, and to give up at after the last round.
SETTLED, UNSETTLED = 0.15, 1.0
MOTION_STIFFNESS = 0.15  # the prior gives way to doubled edges, but not to ghosts in the air
LONGEST_STRIDE = 4.0  # in Newton steps

MOVED = "the object seems to have moved during the scan, in a way that one shift cannot undo"
UNSTEADY = "the lines of k-space disagree, probably from motion, flow or an unsteady scanner"


@dataclass(frozen=True)
class Findings:
    """As in `Diagnostics`."""

    corrections: dict[str, str] = field(default_factory=dict)
    checks: dict[str, float] = field(default_factory=dict)
    failure: str | None = None
    # By contrast: errors as large as those that may remain after mending, and independent.
    doubts: dict[int, list[LineErrors]] = field(default_factory=dict)

    def widened(self, result: Reconstruction) -> Reconstruction:
        """With the doubts in its error bars and draws."""
        if not self.doubts or result.draws is None:
            return result
        assert result.magnitude_std is not None and result.phase_std is not None
        along, across = np.zeros((2, *result.mean.shape), np.float32)
        draws, rng = result.draws.copy(), np.random.default_rng(0)
        for c, doubts in self.doubts.items():
            for doubt in doubts:
                effect = doubt.effect_on(result.mean[c])
                turned = effect * phase_factor(result.mean[c]).conj()
                along[c] += turned.real**2
                across[c] += turned.imag**2
                draws[:, c] += rng.choice([-1, 1], (len(draws), 1, 1)) * effect
        phase_variance = result.phase_std**2 + across / (abs(result.mean) ** 2 + across + TINY)
        return replace(
            result,
            variance=result.variance + along + across,
            magnitude_std=np.sqrt(result.magnitude_std**2 + along),
            phase_std=np.sqrt(phase_variance).clip(max=UNIFORM_PHASE_STD),
            draws=draws,
        )


def with_line_errors_mended(solved: "Solved", solve: Solve) -> tuple["Solved", Findings]:
    """A scan without such errors comes back as it is, and so does one that cannot be mended."""
    screens = _screens(solved)
    alarms = {c: screen for c, screen in screens.items() if screen.is_alarming}
    suspects = {c: found for c, screen in alarms.items() if (found := screen.suspect())}
    certain = {c for c, screen in alarms.items() if screen.is_certain}
    if suspects:
        mended, suspects, has_settled = _mended(solved.measurement, suspects, solve)
        after = _screens(mended)
        certain |= {c for c, its in suspects.items() if _has_large_phases(its)}
        if has_settled and all(
            (c in certain or after[c].is_sharper_than(screen)) and not after[c].is_alarming
            for c, screen in alarms.items()
        ):
            doubts = {c: suspect.doubts for c, suspect in suspects.items()}
            corrections = _corrections(suspects, len(solved.measurement.kspace))
            return mended, Findings(corrections, _figures(after), doubts=doubts)
    causes = (MOVED if alarms[c].has_moved else UNSTEADY for c in sorted(certain))
    return solved, Findings(checks=_figures(screens), failure=next(causes, None))


def _has_large_phases(suspect: Suspect) -> bool:
    return suspect.n_shots > 0 and suspect.errors.terms[:, PHASE].std() > LARGE_PHASE


def _screens(solved: "Solved") -> dict[int, Screen]:
    """Of each contrast that was measured in lines."""
    measurement, likelihood = solved.measurement, solved.likelihood
    grid = likelihood.operator.grid
    if measurement.trajectory is not None or len(grid) != 2 or min(grid) < SMALLEST_GRID:
        return {}
    lined = [c for c, mask in enumerate(measurement.mask) if _has_lines(mask)]
    if not lined:
        return {}
    xp, predicted = namespace(solved.fit.mean), likelihood.operator.forward(solved.fit.mean)
    products = to_host(xp.sum(xp.conj(predicted) * (likelihood.data - predicted), axis=1))
    images, screens = _images(solved), {}
    for c in lined:
        mask, placed = measurement.mask[c], np.zeros(grid, products.dtype)
        ky, kx = likelihood.operator.samplings[c].frequencies
        placed[ky + grid[0] // 2, kx + grid[1] // 2] = products[c, : len(ky)]
        screens[c] = Screen(measurement.kspace[c], mask, images[c], Jumps(placed, mask.any(1)))
    return screens


def _images(solved: "Solved") -> np.ndarray:
    """(contrast, y, x), of the first set of maps."""
    mean = to_host(solved.fit.mean)
    return mean.reshape(len(mean), -1, *mean.shape[-2:])[:, 0]


def _has_lines(mask: np.ndarray) -> bool:
    n_lines = mask.any(1).sum()
    return n_lines > SLOW_COSINES and n_lines * mask.any(0).sum() <= mask.sum() * (1 + STRAY_GAPS)


def _figures(screens: dict[int, Screen]) -> dict[str, float]:
    if not screens:
        return {}
    return {
        "line_disagreement": max(screen.disagreement for screen in screens.values()),
        "line_jitter": max(screen.jitter for screen in screens.values()),
        "motion": max(screen.motion for screen in screens.values()),
    }


def _mended(
    measurement: Measurement, suspects: dict[int, Suspect], solve: Solve
) -> tuple["Solved", dict[int, Suspect], bool]:
    """Also tells whether the fit has settled.

    Each round calibrates anew, since the maps come from lines that had the errors too.
    """
    errors = {c: suspect.errors for c, suspect in suspects.items()}
    kinds = {suspect.kind for suspect in suspects.values()}
    are_few, stiffness = "line_errors" not in kinds, MOTION_STIFFNESS if kinds == {"motion"} else 1
    last: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    for remaining in reversed(range(ROUNDS)):
        kspace = measurement.kspace.copy()
        for c, its in errors.items():
            kspace[c] = its.removed_from(kspace[c])
        solved = solve(replace(measurement, kspace=kspace))
        strides = steps = newton_steps(errors, solved.fit, stiffness)
        if last and are_few:
            strides = {c: _secant(step, *last[c]) for c, step in steps.items()}
        effects = [errors[c].at(strides[c]).effect_on(_images(solved)[c]) for c in errors]
        change = np.linalg.norm(effects) / math.sqrt(solved.fit.spread.total())
        if not remaining or (last and change < SETTLED):
            break
        last = {c: (steps[c], strides[c]) for c in errors}
        errors = {c: its.at(its.parameters + strides[c]) for c, its in errors.items()}
    fitted = {c: suspect._replace(errors=errors[c]) for c, suspect in suspects.items()}
    return solved, fitted, bool(change < UNSETTLED)


def _secant(step: np.ndarray, last_step: np.ndarray, last_stride: np.ndarray) -> np.ndarray:
    """Newton's steps fall short by a steady factor, as the prior follows the image."""
    rate = (last_step - step) * last_stride / (last_stride**2 + TINY)
    return step / np.clip(rate, 1 / LONGEST_STRIDE, 2)


def _corrections(suspects: dict[int, Suspect], n_contrasts: int) -> dict[str, str]:
    sentences: dict[str, list[str]] = {}
    for contrast, suspect in suspects.items():
        where = f" in contrast {contrast}" if n_contrasts > 1 else ""
        sentences.setdefault(suspect.kind, []).append(_sentence(suspect) + where)
    return {kind: "; ".join(parts) for kind, parts in sentences.items()}


def _sentence(suspect: Suspect) -> str:
    terms, has = suspect.errors.terms, np.asarray(suspect.errors.basis.any(2))
    centre = len(terms) // 2
    if suspect.kind == "motion":
        ends = np.flatnonzero(np.diff(has[:, DY], prepend=False, append=False)) - centre
        spans = " and ".join(f"{first} to {stop - 1}" for first, stop in ends.reshape(-1, 2))
        shift = _listed(suspect.errors.parameters)
        return f"undid a shift of {shift} pixels along (y, x) on lines {spans}"
    if suspect.kind == "line_errors":
        gains = f" and gains of about {terms[:, GAIN].std():.0%}" if has[:, GAIN].any() else ""
        return f"removed phases of about {terms[:, PHASE].std():.2f} rad{gains} from single lines"
    shots = terms[centre : centre + suspect.n_shots] - terms[centre]
    parts = {
        PHASE: f"phases of {_listed(shots[:, PHASE])} rad",
        GAIN: f"gains of {_listed(np.exp(shots[:, GAIN]))}",
        DY: f"shifts of {_listed(shots[:, DY])} pixels along y",
        DX: f"{_listed(shots[:, DX])} along x",
    }
    found = " and ".join(text for term, text in parts.items() if has[:, term].any())
    return f"removed {found} from {suspect.n_shots} interleaved shots"


def _listed(values: np.ndarray) -> str:
    return f"({', '.join(f'{value:z.2f}' for value in values)})"
