"""Quick tests of whether Cartesian lines disagree, and a first guess at how."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from scipy import ndimage

from mrisbl.linalg.arrays import TINY
from mrisbl.mri.autofocus import Focus, Jumps, Move
from mrisbl.mri.central_lines import HALF_CENTRES, SMOOTH_GAINS, CentralLines
from mrisbl.mri.line_model import DX, DY, GAIN, PHASE, LineErrors, cosines, unit_phases

# Sound real scans stay under 0.02 in the first, and at about 0 in the second.
CENTRAL_LIMIT, FOCUS_LIMIT = 0.04, 0.0015
CLEAR_FOCUS = 0.008
# Of the median jump, which noise puts at 0.67. The second is for jumps that repeat with shots.
JITTER_LIMIT, PERIODIC_LIMIT = 1.8, 1.0
AMPLE_COILS = 4  # with fewer, the object itself can pass for errors
CUTS, OUTERMOST = (-0.12, 0.12), 0.4  # lines where a move is sought, as shares of the grid
CLEAR_JUMP = 5.0  # standard deviations
SPREADS = {PHASE: 3.0, GAIN: 1.0, DY: 10.0, DX: 10.0}
# Of the fitted terms. Real objects are not quite in focus at rest, which no amount of data cures.
PRECISIONS = np.array([0.015, 0.015, 0.08, 0.03])
JUMPLESS_LINES = 4
CENTRAL_STEPS, CENTRAL_ROUNDS = 32, 5
MOST_SHOTS, UNEXPLAINED = 8, 0.2
LEFT_JUMPS, AS_GOOD = 0.4, 1.25  # the fewest shots win that fit nearly as well as any
# Variance of the change from line to line over that of the errors: 2 if they are independent.
ROUGH = 1.1
# Of independent errors, the slowest cosines look like the object, and cannot be fitted.
SLOW_COSINES = 8
CAUTION = 1.3  # their size is estimated from few lines, and few cosines carry most of the error
LEFT_SHARE, LEFT_DRAWS = 0.3, 8  # of the outer lines' other errors


class Suspect(NamedTuple):
    kind: Literal["motion", "shot_errors", "line_errors"]
    errors: LineErrors
    doubts: list[LineErrors]  # independent, and as large as what a fit will leave
    n_shots: int = 0


class Screen:
    """Of one contrast: (coil, y, x) k-space, and the image and residual of a first fit."""

    def __init__(
        self, kspace: np.ndarray, mask: np.ndarray, image: np.ndarray, jumps: Jumps
    ) -> None:
        self.mask, self.jumps, self.focus = mask, jumps, Focus(image)
        self.n_coils = len(kspace)
        self.centre = centre = CentralLines.of(kspace, mask)
        self.phase_evidence = self.gain_evidence = 0.0
        if centre:
            trust = min(self.n_coils / AMPLE_COILS, 1)
            found, volume = centre.phases(1, with_gains=trust == 1), centre.volume()
            self.phase_evidence = trust * (volume - centre.volume(found.real))
            self.gain_evidence = volume - centre.volume(1j * found.imag)
        # Where the central lines cannot be asked, as with one coil, only the residual is left.
        self.jitter = 0.0 if centre else float(np.median(abs(jumps.of_phase())))
        self.n_shots = _period(jumps) if self.jitter > PERIODIC_LIMIT else 0
        self.inner = abs(jumps.lines) < OUTERMOST * len(mask)
        gains = [(self.focus.gain(move), move) for move in self._likely_moves()]
        self.motion, self.move = max([(0.0, Move(0, 0, 0)), *gains])

    def _likely_moves(self) -> Iterator[Move]:
        for cut in CUTS:
            yield from self.focus.likely_moves(1, round(cut * len(self.mask)))
        sizes = self.jumps.of_any_move() * self.inner
        is_peak = (sizes > CLEAR_JUMP) & (sizes == ndimage.maximum_filter1d(sizes, 3))
        lines = self.jumps.lines[is_peak][np.argsort(-sizes[is_peak])].tolist()
        if lines:
            yield from self.focus.likely_moves(2, lines[0])
        if len(lines) > 1:
            yield from self.focus.likely_moves(2, *sorted(lines[:2]))

    @property
    def disagreement(self) -> float:
        return max(self.phase_evidence, self.gain_evidence)

    @property
    def has_moved(self) -> bool:
        return self.motion > FOCUS_LIMIT

    @property
    def is_alarming(self) -> bool:
        has_jumps = self.jitter > JITTER_LIMIT or self.n_shots > 0
        return has_jumps or self.has_moved or self.disagreement > CENTRAL_LIMIT

    @property
    def is_certain(self) -> bool:
        """A weaker alarm counts only if mending then bears it out."""
        # Several coils resolve jitter that is too small to matter.
        is_rough = self.n_coils == 1 and self.jitter > JITTER_LIMIT
        return is_rough or self.phase_evidence > CENTRAL_LIMIT or self.motion > CLEAR_FOCUS

    def is_sharper_than(self, other: "Screen") -> bool:
        return other.focus.cost - self.focus.cost > FOCUS_LIMIT

    def suspect(self) -> Suspect | None:
        """The simplest errors that explain the alarm, if any do."""
        if self.centre and self.disagreement > CENTRAL_LIMIT:
            central = _CentralFit(self.centre, self.mask, self.gain_evidence > CENTRAL_LIMIT / 2)
            if found := central.shots() or (not self.has_moved and central.independent_lines()):
                return found
        if self.n_shots:
            errors = _shots(len(self.mask), self.n_shots, [PHASE])
            return Suspect("shot_errors", errors, _doubts(errors), self.n_shots)
        if self.motion <= 0:
            return None
        has_returned = self.move.back < math.inf
        move = self.focus.best_near(self.move) if has_returned else self._located()
        errors = self._errors_of(move)
        dy, dx = _doubts(errors)
        # Near the centre a shift along y makes no jump, and only the focus tells its size.
        looseness = 1 + 1 / (1 + (move.line / JUMPLESS_LINES) ** 2)
        return Suspect("motion", errors, [dy.at(looseness * dy.parameters), dx])

    def _errors_of(self, move: Move) -> LineErrors:
        """The lowest lines stay in place, or the central ones if they were measured first."""
        moved, shift = (
            move.covers(np.arange(len(self.mask)) - len(self.mask) // 2),
            [move.dy, move.dx],
        )
        if move.line <= 0 < move.back < math.inf:
            moved, shift = ~moved, [-move.dy, -move.dx]
        errors = LineErrors.shared(moved[None], {term: SPREADS[term] for term in (DY, DX)})
        return errors.at(np.array(shift))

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
        best = min(central[1:], key=volume)
        margin = 0 if line in central else CENTRAL_LIMIT / 4
        return move._replace(line=best) if volume(best) < volume(line) - margin else move


def _period(jumps: Jumps) -> int:
    """How many interleaved shots explain the jumps; 0 if none do."""
    left = {n: jumps.left_by_shots(n) for n in range(2, MOST_SHOTS + 1)}
    enough = min(AS_GOOD * min(left.values()), LEFT_JUMPS)
    return next((n for n in left if left[n] < enough), 0)


def _shots(height: int, n_shots: int, terms: list[int]) -> LineErrors:
    """The shot with the centre line is the reference."""
    members = (np.arange(height) - height // 2) % n_shots == np.arange(1, n_shots)[:, None]
    return LineErrors.shared(members, {term: SPREADS[term] for term in terms})


def _doubts(errors: LineErrors) -> list[LineErrors]:
    return [errors.at(one) for one in np.diag(PRECISIONS @ errors.basis.any(0))]


class _CentralFit:
    """Carries what the central lines show over to all lines."""

    def __init__(self, centre: CentralLines, mask: np.ndarray, with_gains: bool) -> None:
        self.centre, self.mask, self.with_gains = centre, mask, with_gains
        self.phases = centre.phases(CENTRAL_STEPS, with_gains)
        self.terms = [PHASE, GAIN] if with_gains else [PHASE]
        lines = centre.rows - len(mask) // 2
        self.units = unit_phases(lines, np.array(HALF_CENTRES)[:, None], mask.shape)
        self.unseen = np.kron(np.eye(2), np.vander(lines, 2))  # a line through each half

    def _fitted(self, basis: np.ndarray, phases: np.ndarray) -> tuple[np.ndarray, float]:
        """The parameters, and the variance that they leave."""
        seen = np.einsum("hlt,ltp->hlp", self.units, basis[self.centre.rows])
        design = np.hstack([seen.reshape(phases.size, -1), self.unseen, 1j * self.unseen])
        design, target = (np.concatenate([a.real, a.imag]) for a in (design, phases.ravel()))
        found = np.linalg.lstsq(design, target)[0]
        return found[: basis.shape[-1]], float(np.mean((target - design @ found) ** 2))

    def shots(self) -> Suspect | None:
        """The interleaved shots with the best BIC, if they explain nearly all."""
        n_lines = len(self.centre.rows)

        def criterion(shots: tuple[LineErrors, int]) -> float:
            left = self._fitted(shots[0].basis, self.phases)[1]
            return n_lines * math.log(left + TINY) + len(shots[0].parameters) * math.log(n_lines)

        errors, n_shots = min(self._interleavings(), key=criterion)
        parameters, left = self._fitted(errors.basis, self.phases)
        total = self._fitted(errors.basis[..., :0], self.phases)[1]
        if left / (1 - len(parameters) / n_lines) > UNEXPLAINED * total:
            return None
        for _ in range(CENTRAL_ROUNDS):
            rest = self.centre.without(errors.at(parameters).phases(self.mask.shape[1]))
            phases = rest.phases(CENTRAL_STEPS // 4, self.with_gains)
            parameters = parameters + self._fitted(errors.basis, phases)[0]
        return Suspect("shot_errors", errors.at(parameters), _doubts(errors), n_shots)

    def _interleavings(self) -> Iterator[tuple[LineErrors, int]]:
        """Each parameter needs two central lines."""
        for n_shots in range(2, MOST_SHOTS + 1):
            for terms in (self.terms, [*self.terms, DY, DX]):
                if 2 * (n_shots - 1) * len(terms) < len(self.centre.rows):
                    yield _shots(len(self.mask), n_shots, terms), n_shots

    def independent_lines(self) -> Suspect | None:
        """An error for each line, unless they drift slowly or the readout's halves differ."""
        found, (left, right) = self.phases.mean(0), self.phases
        if np.var(np.diff(found)) < ROUGH * np.var(found):
            return None
        if np.var(np.diff(right - left)) > UNEXPLAINED * np.var(np.diff(found)):
            return None
        measured = np.flatnonzero(self.mask.any(1))
        is_central = np.isin(measured, self.centre.rows)
        # Among the central lines, all is known but a straight line.
        slow, straight = cosines(len(measured))[:, :SLOW_COSINES], np.vander(self.centre.rows, 2)
        slow[is_central] = straight @ np.linalg.lstsq(straight, slow[is_central])[0]
        slow, fast = np.split(np.linalg.svd(slow).U, [SLOW_COSINES], axis=1)

        def on_all_lines(columns: np.ndarray, spreads: dict[int, float]) -> LineErrors:
            members = [np.interp(np.arange(len(self.mask)), measured, one) for one in columns.T]
            return LineErrors.shared(np.array(members), spreads)

        parts = {PHASE: found.real, GAIN: -found.imag}
        spreads = {term: max(parts[term].std(), PRECISIONS[term]) for term in self.terms}
        start = fast[is_central].T @ np.transpose([parts[term] for term in self.terms])
        share = np.where(is_central, PRECISIONS[PHASE] / max(spreads.values()), LEFT_SHARE)
        signs = np.random.default_rng(0).choice([-1, 1], (len(measured), LEFT_DRAWS))
        unknown = np.hstack([CAUTION * slow, share[:, None] * signs / LEFT_DRAWS**0.5])
        left_over = [on_all_lines(unknown, spreads)]
        if self.with_gains:
            smooth = cosines(len(found))[:, : round(SMOOTH_GAINS * len(found))]
            placed = np.eye(len(measured))[:, is_central] @ smooth
            left_over.append(on_all_lines(CAUTION * placed, {GAIN: spreads[GAIN]}))
        doubts = [rest.at(one) for rest in left_over for one in np.diag(rest.spreads)]
        return Suspect("line_errors", on_all_lines(fast, spreads).at(start.ravel()), doubts)
