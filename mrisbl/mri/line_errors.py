"""Cartesian lines that disagree, by motion or between shots: detect, mend, and check again."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mrisbl.linalg.arrays import TINY, namespace, phase_factor, to_host
from mrisbl.mri.autofocus import Focus, Jumps, Move
from mrisbl.mri.central_lines import HALF_CENTRES, CentralLines
from mrisbl.mri.line_model import DX, DY, PHASE, LineErrors, newton_steps, unit_phases
from mrisbl.scan import UNIFORM_PHASE_STD, Measurement, Reconstruction

if TYPE_CHECKING:
    from mrisbl.mri.solve import Solved

Solve = Callable[[Measurement, int], "Solved"]  # with at most so many sets of coil maps

# Sound real scans stay under 0.02 in the first (0.035 with two coils), and under 0 in the second.
CENTRAL_LIMIT, FOCUS_LIMIT = 0.04, 0.0015
CLEAR_FOCUS = 0.008
SMALLEST_GRID = 48
CUTS, OUTERMOST = (-0.12, 0.0, 0.12), 0.4  # lines where a move is sought, as shares of the grid
CLEAR_JUMP = 5.0  # standard deviations
SPREADS = {PHASE: 3.0, DY: 10.0, DX: 10.0}
# Of the fitted terms. Real objects are not quite in focus at rest, which no amount of data cures.
PRECISION = (0.01, 0.08, 0.03)
CENTRAL_STEPS, CENTRAL_ROUNDS = 24, 5
MOST_SHOTS, UNEXPLAINED = 8, 0.2
ROUNDS, SETTLED, LONGEST_STRIDE = 7, 0.15, 4.0

MOVED = "the object seems to have moved during the scan, by more than one shift can undo"
UNSTEADY = "the phase changes from line to line, probably from motion, flow or an unsteady scanner"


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


class Suspect(NamedTuple):
    errors: LineErrors
    n_shots: int = 0  # 0 for a sudden move


def with_line_errors_mended(
    solved: "Solved", solve: Solve, most_sets: int
) -> tuple["Solved", Findings]:
    """A scan without such errors comes back as it is."""
    screens = _screens(solved)
    checks = _figures(screens)
    alarms = {c: screen for c, screen in screens.items() if screen.cause}
    if not alarms:
        return solved, Findings(checks=checks)
    suspects = {c: found for c, screen in alarms.items() if (found := screen.suspect())}
    if len(suspects) == len(alarms):
        mended, suspects = _mended(solved.measurement, suspects, solve, most_sets)
        after = _screens(mended)
        is_better = all(after[c].improves_on(screen) for c, screen in alarms.items())
        if is_better and not any(screen.cause for screen in after.values()):
            doubts = {c: _doubts(suspect.errors) for c, suspect in suspects.items()}
            return mended, Findings(
                _described(suspects, len(screens)), _figures(after), None, doubts
            )
    causes = (screen.cause for screen in alarms.values() if screen.is_clear)
    return solved, Findings(checks=checks, failure=next(causes, None))


class Screen:
    """The quick tests of one contrast."""

    def __init__(
        self, kspace: np.ndarray, mask: np.ndarray, image: np.ndarray, jumps: Jumps
    ) -> None:
        self.mask, self.jumps, self.focus = mask, jumps, Focus(image)
        self.centre, self.disagreement = CentralLines.of(kspace, mask), 0.0
        if self.centre:
            self.disagreement = self.centre.volume() - self.centre.volume(self.centre.phases(1))
        self.inner = abs(jumps.lines) < OUTERMOST * len(mask)
        moves = [m for cut in CUTS for m in self.focus.likely_moves(round(cut * len(mask)), 1)]
        if (sizes := jumps.of_any_move() * self.inner).max() > CLEAR_JUMP:
            moves += self.focus.likely_moves(int(jumps.lines[sizes.argmax()]), 2)
        self.gain, self.move = max(
            [(0.0, Move(0, 0, 0)), *((self.focus.gain(m), m) for m in moves)]
        )

    @property
    def cause(self) -> str | None:
        if self.gain > FOCUS_LIMIT:
            return MOVED
        return UNSTEADY if self.disagreement > CENTRAL_LIMIT else None

    @property
    def is_clear(self) -> bool:
        return self.gain > CLEAR_FOCUS or self.disagreement > CENTRAL_LIMIT

    def improves_on(self, before: "Screen") -> bool:
        is_sharper = before.focus.cost - self.focus.cost > FOCUS_LIMIT
        return is_sharper or before.disagreement > CENTRAL_LIMIT

    def suspect(self) -> Suspect | None:
        """The errors of few parameters that explain the alarm, roughly."""
        centre = self.centre if self.disagreement > CENTRAL_LIMIT else None
        if centre and (shots := _shots(centre, self.mask.shape)):
            return shots
        return Suspect(self._errors_of(self._located())) if self.gain > 0 else None

    def _errors_of(self, move: Move) -> LineErrors:
        later = np.arange(len(self.mask)) - len(self.mask) // 2 >= move.line
        errors = LineErrors.shared(later[None], {term: SPREADS[term] for term in (DY, DX)})
        return errors.at(np.array([move.dy, move.dx]))

    def _located(self) -> Move:
        """Focus tells the first line that moved only roughly; the coils tell it exactly."""
        lines, move = self.jumps.lines[self.inner].tolist(), self.move
        gains = np.array([self.focus.gain(move._replace(line=line)) for line in lines])
        sizes = self.jumps.of_shift(move.dy, move.dx)[self.inner] * (gains > gains.max() / 3)
        line = lines[sizes.argmax() if sizes.max() > CLEAR_JUMP else gains.argmax()]
        move = self.focus.best_near(move._replace(line=line))
        if not (centre := self.centre):
            return move

        def volume(line: int) -> float:
            errors = self._errors_of(move._replace(line=line))
            return centre.without(errors.phases(self.mask.shape[1])).volume()

        central = (centre.rows - len(self.mask) // 2).tolist()
        if line in central or self.disagreement > CENTRAL_LIMIT:
            move = move._replace(line=min([line, *central[1:]], key=volume))
        return move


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
    return n_lines > 8 and mask.sum() > 0.95 * n_lines * mask.any(0).sum()


def _figures(screens: dict[int, Screen]) -> dict[str, float]:
    if not screens:
        return {}
    return {
        "line_disagreement": max(screen.disagreement for screen in screens.values()),
        "motion": max(screen.gain for screen in screens.values()),
    }


def _shots(centre: CentralLines, grid: tuple[int, ...]) -> Suspect | None:
    """The interleaved shots that explain the central lines' phases with the best BIC, if any do."""
    phases, n_lines = centre.phases(CENTRAL_STEPS), len(centre.rows)
    lines = centre.rows - grid[0] // 2
    units = unit_phases(lines, np.array(HALF_CENTRES)[:, None], grid)
    unseen = np.kron(np.eye(2), np.vander(lines, 2))  # a constant and a slope in each half

    def fitted(basis: np.ndarray, phases: np.ndarray) -> tuple[np.ndarray, float]:
        seen = np.einsum("hlt,ltp->hlp", units, basis[centre.rows]).reshape(phases.size, -1)
        design = np.hstack([seen, unseen])
        found = np.linalg.lstsq(design, phases.ravel())[0]
        return found[: seen.shape[1]], float(np.mean((phases.ravel() - design @ found) ** 2))

    def criterion(suspect: Suspect) -> float:
        left, size = fitted(suspect.errors.basis, phases)[1], len(suspect.errors.parameters)
        return n_lines * math.log(left + TINY) + size * math.log(n_lines)

    errors, n_shots = min(_interleavings(grid[0], n_lines), key=criterion)
    parameters, left = fitted(errors.basis, phases)
    total = fitted(errors.basis[..., :0], phases)[1]
    if left / (1 - len(parameters) / n_lines) > UNEXPLAINED * total:
        return None
    for _ in range(CENTRAL_ROUNDS):
        rest = centre.without(errors.at(parameters).phases(grid[1])).phases(CENTRAL_STEPS // 4)
        parameters = parameters + fitted(errors.basis, rest)[0]
    return Suspect(errors.at(parameters), n_shots)


def _interleavings(height: int, n_central: int) -> Iterator[Suspect]:
    """The shot with the centre line is the reference. Each parameter needs two central lines."""
    for n_shots in range(2, MOST_SHOTS + 1):
        members = (np.arange(height) - height // 2) % n_shots == np.arange(1, n_shots)[:, None]
        for spreads in ({PHASE: SPREADS[PHASE]}, SPREADS):
            if 2 * len(members) * len(spreads) < n_central:
                yield Suspect(LineErrors.shared(members, spreads), n_shots)


def _mended(
    measurement: Measurement, suspects: dict[int, Suspect], solve: Solve, most_sets: int
) -> tuple["Solved", dict[int, Suspect]]:
    """Each round calibrates anew, since the maps come from lines that had the errors too."""
    errors = {c: suspect.errors for c, suspect in suspects.items()}
    last: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    for remaining in reversed(range(ROUNDS)):
        kspace = measurement.kspace.copy()
        for c, its in errors.items():
            kspace[c] = its.removed_from(kspace[c])
        solved = solve(replace(measurement, kspace=kspace), most_sets)
        steps = newton_steps(errors, solved.fit)
        strides = {c: _secant(step, *last[c]) if last else step for c, step in steps.items()}
        images = _images(solved)
        moved = sum(
            np.linalg.norm(errors[c].at(strides[c]).effect_on(images[c])) ** 2 for c in errors
        )
        if not remaining or (last and moved < SETTLED**2 * solved.fit.spread.total()):
            break
        last = {c: (steps[c], strides[c]) for c in errors}
        errors = {c: its.at(its.parameters + strides[c]) for c, its in errors.items()}
    return solved, {c: suspect._replace(errors=errors[c]) for c, suspect in suspects.items()}


def _secant(step: np.ndarray, last_step: np.ndarray, last_stride: np.ndarray) -> np.ndarray:
    """Newton's steps fall short by a steady factor, as the prior follows the image."""
    rate = (last_step - step) * last_stride / (last_stride**2 + 1e-30)
    return step / np.clip(rate, 1 / LONGEST_STRIDE, 2)


def _doubts(errors: LineErrors) -> list[LineErrors]:
    sizes = np.array(PRECISION) @ errors.basis.any(0)
    return [errors.at(one) for one in np.diag(sizes)]


def _described(suspects: dict[int, Suspect], n_contrasts: int) -> dict[str, str]:
    sentences: dict[str, list[str]] = {}
    for contrast, (errors, n_shots) in suspects.items():
        terms, centre = errors.terms, len(errors.terms) // 2
        if n_shots:
            phases, dy, dx = (terms[centre : centre + n_shots] - terms[centre]).T
            name, text = "shot_errors", f"removed phases of {_listed(phases)} rad"
            if dy.any():
                text += f" and shifts of {_listed(dy)} pixels along y and {_listed(dx)} along x"
            text += f" from {n_shots} interleaved shots"
        else:
            first = int(errors.basis.any((1, 2)).argmax()) - centre
            name, shift = "motion", _listed(terms[-1, [DY, DX]])
            text = f"undid a shift of {shift} pixels along (y, x) from line {first} onwards"
        where = f" in contrast {contrast}" if n_contrasts > 1 else ""
        sentences.setdefault(name, []).append(text + where)
    return {name: "; ".join(parts) for name, parts in sentences.items()}


def _listed(values: np.ndarray) -> str:
    return f"({', '.join(f'{value:z.2f}' for value in values)})"
