"""Gradient delays and shot gains, from the centre of k-space, where all spokes or interleaves meet.

Each coil's k-space is a smooth function f, as the object has a finite width: a Gaussian process
whose correlation is a sinc. Shot s measures

    y(k) = exp(a_s + i φ_s) · f(k + D v_s) + noise,

where v_s is its step from one sample to the next and the symmetric matrix D holds the three delays.
With f integrated out, Gauss-Newton steps find D, a and φ, and MacKay's rule
the prior variances of a and φ. No coil maps are needed.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy.linalg

# Positions are in cycles for each width of a box that holds the object, so that f has Nyquist's
# spacing at 1.
RADIUS = 3.0  # of the samples that are fitted
WIDEST = 2.2  # fields of view
NOISE_SHARES = np.logspace(-7, 1, 33)  # noise variance over the signal's
VIRTUAL_COILS = 6
FEWEST_SHOTS, SHOTS_AT_ONCE = 6, 128
LONGEST_DELAY = 6  # samples
STEPS, SETTLED = 20, 1e-3
FIRST_VARIANCES = (1.0, 0.01, 0.01)  # of the priors on a delay in samples, on a and on φ
# A term is applied if its log Bayes factor exceeds both a number of nats and a number for each
# sample. The second is about how many times the remaining misfit the term removes. It keeps a term
# from standing in for faults of another kind, as a gain would for a change of contrast.
CLEAR_EVIDENCE, EVIDENCE_PER_SAMPLE = 20.0, 1.0
LARGEST_MISFIT = 0.4  # of a fit that is trusted
# The centre speaks for a whole shot only if it holds this share of the highest power.
ECHO_SHARE = 0.25
# Gains that scatter more than this, as after an inversion, belong to no single image.
LARGEST_SCATTER = 0.5
# Shots contradict their trajectory if it explains them little better than a shuffled one does,
# and the misfit is neither small nor noise.
SHUFFLED_SHARE, LEAST_MISFIT, NOISE_MARGIN = 0.6, 0.05, 3.0


@dataclass(frozen=True)
class ShotErrors:
    """What is wrong with one contrast's shots. None stands for no clear evidence."""

    delays: np.ndarray | None = None  # (y, x, cross term), in samples
    shifts: np.ndarray | None = None  # (shot, 2): what they add to (y, x), in cycles per pixel
    gains: np.ndarray | None = None  # (shot,) complex, by which to divide the samples
    misfit: float | None = None  # of the centre with all terms fitted, as a share of its norm
    contradictory: bool = False

    def corrections(self) -> dict[str, str]:
        """As `Diagnostics.corrections` holds them."""
        texts = {}
        if self.delays is not None:
            y, x, cross = self.delays
            texts["gradient_delays"] = (
                f"corrected gradient delays of {x:z.2f} samples along x, {y:z.2f} along y "
                f"and {cross:z.2f} between them"
            )
        if self.gains is not None:
            gains = self.gains[self.gains != 1]
            texts["shot_gains"] = (
                f"corrected shots that differ by {abs(gains).std():.1%} in gain "
                f"and {np.angle(gains).std():.2f} rad in phase"
            )
        return texts


def shot_errors(path: np.ndarray, kspace: np.ndarray, size: int) -> ShotErrors:
    """For (coil, shot, sample) along (shot, sample, axis) in cycles per pixel, on `size` pixels.

    Of a volume, only a plane through the centre is judged, as a stack of stars has one. Its
    delays serve all planes.
    """
    taken = np.any(kspace, axis=0)
    in_plane = taken & np.all(abs(path[..., :-2]) * size < 1e-3, axis=-1)
    path = path[..., -2:].astype(float)
    spacing = _central_spacing(path * size, in_plane)
    # A scanner samples its readouts finely enough for all that it receives.
    width = size * np.clip(1 / spacing, 1, WIDEST)
    central = in_plane & (np.linalg.norm(path, axis=-1) * width <= RADIUS)
    shots = np.flatnonzero(central.sum(1) > 1)
    if len(shots) < FEWEST_SHOTS:
        return ShotErrors()
    moves = _delay_moves(path, taken, size)
    samples = _virtual_coils(kspace[:, shots])

    def centre(group: np.ndarray) -> _Centre:
        rows = shots[group]
        return _Centre(path[rows] * width, samples[group], moves[:, rows] * width)

    order = np.random.default_rng(0).permutation(len(shots))
    groups = np.array_split(order, math.ceil(len(shots) / SHOTS_AT_ONCE))
    first = centre(groups[0])
    fit = first.best_fit()
    if first.contradicts(fit):
        return ShotErrors(misfit=fit.misfit, contradictory=True)
    gains, power = None, np.linalg.norm(samples, axis=-1) ** 2
    has_echo = power[central[shots]].max() >= ECHO_SHARE * power.max()
    if fit.clear[1:].any() and has_echo and len(shots) == taken.any(1).sum():
        gains = np.ones(len(path), complex)
        for group in groups:
            its_fit = fit if group is groups[0] else centre(group).fit(fit.delays)
            gains[shots[group]] = its_fit.gains(fit.clear[1:])
    delays = fit.delays if fit.clear[0] else None
    shifts = None if delays is None else np.tensordot(delays, moves, 1)
    return ShotErrors(delays, shifts, gains, fit.misfit)


def _central_spacing(path: np.ndarray, taken: np.ndarray) -> float:
    central = taken & (np.linalg.norm(path, axis=-1) <= RADIUS)
    steps = np.linalg.norm(np.diff(path, axis=1), axis=-1)[central[:, 1:] & central[:, :-1]]
    return float(np.median(steps[steps > 0])) if steps.any() else 1.0


def _delay_moves(path: np.ndarray, taken: np.ndarray, size: int) -> np.ndarray:
    """(delay, shot, axis): how each delay of one sample moves a shot. Zero but for full spokes."""
    shots = np.arange(len(path))
    first, last = taken.argmax(1), taken.shape[1] - 1 - taken[:, ::-1].argmax(1)
    start, end = path[shots, first], path[shots, last]
    steps = (end - start) / np.maximum(last - first, 1)[:, None]
    line = start[:, None] + (np.arange(path.shape[1]) - first[:, None])[..., None] * steps[:, None]
    is_straight = np.all(abs(path - line)[taken] * size < 0.05)
    crosses_centre = np.all((start * end).sum(1)[taken.any(1)] < 0)
    y, x = steps.T * (is_straight and crosses_centre)
    return np.array([[y, 0 * x], [0 * y, x], [x, y]]).swapaxes(1, 2)


def _virtual_coils(kspace: np.ndarray) -> np.ndarray:
    """(shot, sample, coil): the strongest principal components."""
    samples = np.moveaxis(kspace, 0, -1).astype(complex)
    flat = samples.reshape(-1, len(kspace))
    return samples @ np.linalg.eigh(flat.conj().T @ flat)[1][:, -VIRTUAL_COILS:]


@dataclass(frozen=True)
class _Fit:
    delays: np.ndarray
    log_gains: np.ndarray  # (2, shot): a and φ
    clear: np.ndarray  # whether the evidence asks for the delays, for a and for φ
    misfit: float
    noise: float  # the misfit in the units of the samples
    freedom: float  # that the terms took, in nats for each sample

    def beats(self, other: "_Fit") -> bool:
        """Other delays fit other samples, so the misfit must be less in both of its measures."""
        ratio = max(self.misfit / other.misfit, self.noise / other.noise)
        return 2 * math.log(ratio) + self.freedom < other.freedom

    def gains(self, wanted: np.ndarray) -> np.ndarray:
        gains = np.exp([1, 1j] * wanted @ self.log_gains)
        return gains / abs(gains).mean()


@dataclass(frozen=True)
class _Centre:
    """Some shots that pass through the centre."""

    path: np.ndarray  # (shot, sample, axis)
    samples: np.ndarray  # (shot, sample, coil)
    moves: np.ndarray  # (delay, shot, axis)

    def best_fit(self) -> _Fit:
        """Gauss-Newton finds only delays nearby, so it also starts where the echoes peak."""
        fit, steps = self.fit(np.zeros(3)), self.moves[0] + self.moves[1]
        if not steps.any():
            return fit
        positions = np.einsum("sna,sa->sn", self.path, steps) / (steps**2).sum(1)[:, None]
        power = (abs(self.samples) ** 2).sum(-1) * (abs(positions) <= LONGEST_DELAY)
        peak = -np.average(positions, weights=power**2)
        if abs(peak - fit.delays[:2].mean()) < 0.25:
            return fit
        other = self.fit(np.array([peak, peak, 0]))
        return other if other.beats(fit) else fit

    def fit(self, delays: np.ndarray) -> _Fit:
        count = len(self.path)
        # What all shots share is part of f, so a and φ have a mean of zero.
        contrasts = scipy.linalg.helmert(count).T
        to_terms = scipy.linalg.block_diag(np.eye(3), contrasts, contrasts)
        sizes = [3, count - 1, count - 1]
        terms = np.repeat(range(3), sizes)
        values, variances = np.pad(delays, (0, 2 * count - 2)), np.array(FIRST_VARIANCES)
        determined: np.ndarray = np.zeros(3)
        for _ in range(STEPS):
            delays, log_gains = _split(to_terms @ values)
            smooth, shots = self._smoothed(delays, np.exp([1, 1j] @ log_gains))
            # What the terms have fitted is missing from the residual.
            left = max(1 - determined.sum() / 2 / smooth.redundancy, 0.01)
            curvature, slope = _gauss_newton(smooth, shots, self.moves, left)
            curvature, slope = to_terms.T @ curvature @ to_terms, slope @ to_terms
            covariance = np.linalg.inv(curvature + np.diag(1 / variances[terms]))
            previous, values = values, covariance @ (slope + curvature @ values)
            if abs(values - previous).max() < SETTLED:
                break
            determined = np.bincount(terms, 1 - np.diag(covariance) / variances[terms])
            variances[1:] = (np.bincount(terms, values**2) / determined.clip(1e-3))[1:].clip(1e-10)
        evidence = [
            _log_bayes_factor(values[own], covariance[np.ix_(own, own)], variance)
            for own, variance in zip(terms == np.arange(3)[:, None], variances, strict=True)
        ]
        size, noise = smooth.samples.size, math.sqrt(smooth.noise_variance)
        # Few spare samples show the noise level poorly, which limits what they can prove.
        spare = left * smooth.redundancy
        needed = max(spare * math.expm1(CLEAR_EVIDENCE / max(spare, 1)), EVIDENCE_PER_SAMPLE * size)
        clear = np.greater(evidence, needed) & (smooth.misfit < LARGEST_MISFIT)
        freedom = -np.linalg.slogdet(covariance / variances[terms])[1] / 2
        return _Fit(*_split(to_terms @ values), clear, smooth.misfit, noise, freedom / size)

    def contradicts(self, fit: _Fit) -> bool:
        if abs(fit.gains(fit.clear[1:])).std() > LARGEST_SCATTER:
            return True
        # Away from the centre the signal is weak, so the power there bounds the noise's.
        radii, power = np.linalg.norm(self.path, axis=-1), (abs(self.samples) ** 2).mean(-1)
        most_noise = math.sqrt(np.median(power[(power > 0) & (radii <= radii.max() / 2)]))
        if fit.misfit < LEAST_MISFIT or fit.noise < NOISE_MARGIN * most_noise:
            return False
        order = np.random.default_rng(0).permutation(len(self.path))
        shuffled = _Centre(self.path, self.samples[order], self.moves)
        baseline, _ = shuffled._smoothed(np.zeros(3), np.ones(len(order)))
        return fit.misfit > SHUFFLED_SHARE * baseline.misfit

    def _smoothed(self, delays: np.ndarray, gains: np.ndarray) -> tuple["_Smooth", np.ndarray]:
        """f for the central samples once they are corrected, and the shot of each."""
        path = self.path + np.tensordot(delays, self.moves, 1)[:, None]
        central = (np.linalg.norm(path, axis=-1) <= RADIUS) & self.samples.any(-1)
        shots = np.nonzero(central)[0]
        samples = self.samples[central] / gains[shots, None]
        return _Smooth(path[central], samples), shots


def _split(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return values[:3], values[3:].reshape(2, -1)


def _log_bayes_factor(mean: np.ndarray, covariance: np.ndarray, prior_variance: float) -> float:
    """Of a term against its absence: its prior density at zero over its posterior's."""
    volume = np.linalg.slogdet(covariance / prior_variance)[1]
    return float(mean @ np.linalg.solve(covariance, mean) + volume) / 2


class _Smooth:
    """The posterior of f, for (sample, axis) points and (sample, coil) samples.

    The coils share the levels of signal and noise, which maximise the marginal likelihood.
    """

    def __init__(self, points: np.ndarray, samples: np.ndarray) -> None:
        self.points, self.samples = points, samples
        features = _features(points)
        strengths, turn = np.linalg.eigh(features.T @ features)
        features = features @ turn
        projections, energy = features.T @ samples, np.linalg.norm(samples) ** 2
        totals = strengths.clip(0) + NOISE_SHARES[:, None]
        variances = (energy - (1 / totals) @ (abs(projections) ** 2).sum(1)) / samples.size
        volumes = np.log(totals / NOISE_SHARES[:, None]).sum(1)
        best = np.argmin(len(samples) * np.log(variances) + volumes)
        self.noise_variance = variances[best]
        self.misfit = math.sqrt(self.noise_variance * samples.size / energy)
        self.weights = turn @ (projections / totals[best, :, None])
        self.hat_root = features / np.sqrt(totals[best])  # H = R Rᵀ takes the samples to f
        self.redundancy = samples.size - samples.shape[1] * (self.hat_root**2).sum()
        self.values = self.at(points)

    def at(self, points: np.ndarray) -> np.ndarray:
        return _features(points) @ self.weights


def _gauss_newton(
    smooth: _Smooth, shots: np.ndarray, moves: np.ndarray, share: float
) -> tuple[np.ndarray, np.ndarray]:
    """The curvature Jᴴ (I − H) J and the slope of the log likelihood, in (D, a, φ).

    The residual shows only a `share` of the noise variance.
    """
    f, root, count = smooth.values, smooth.hat_root, moves.shape[1]
    members = (shots == np.arange(count)[:, None]).astype(float)
    gradient = [(smooth.at(smooth.points + 1e-5 * axis) - f) / 1e-5 for axis in np.eye(2)]
    by_delay = np.einsum("dna,anc->dnc", moves[:, shots], gradient)

    def correlated(x: np.ndarray) -> np.ndarray:
        """Jᴴ x for (sample, coil) x, with a complex gain's column being its shot's part of f."""
        return np.append((by_delay.conj() * x).sum((1, 2)), members @ (f.conj() * x).sum(1))

    gram = np.diag(correlated(f))
    gram[:, :3] = np.stack([correlated(x) for x in by_delay], 1)
    gram[:3] = gram[:, :3].conj().T
    by_gain = [root[shots == shot].T @ f[shots == shot] for shot in range(count)]
    absorbed = np.concatenate([root.T @ by_delay, by_gain]).reshape(3 + count, -1)
    gram -= absorbed.conj() @ absorbed.T
    # φ moves the samples as a does, turned by i.
    columns = np.r_[: 3 + count, 3 : 3 + count]
    turns = np.repeat([1, 1j], [3 + count, count])
    curvature = turns.conj()[:, None] * gram[np.ix_(columns, columns)] * turns
    slope = (turns.conj() * correlated(smooth.samples - f)[columns]).real / smooth.noise_variance
    # Without the normaliser's share, magnitudes would grow to make f small.
    slope[3 : 3 + count] -= f.shape[1] * members @ (root**2).sum(1)
    return 2 * share * curvature.real / smooth.noise_variance, 2 * share * slope


def _features(points: np.ndarray) -> np.ndarray:
    """(sample, feature), such that products of rows give the sinc correlation near the centre."""
    nodes, functions, along_y, along_x = _eigenfunctions()
    y, x = np.sinc(points.T[..., None] - nodes) @ functions
    return y[:, along_y] * x[:, along_x]


@cache
def _eigenfunctions() -> tuple[np.ndarray, ...]:
    """Of the sinc along one axis, by Nyström's method, and which pairs of them matter."""
    nodes = np.arange(-RADIUS, RADIUS + 0.1, 0.25)
    strengths, vectors = np.linalg.eigh(np.sinc(nodes[:, None] - nodes))
    kept = strengths > NOISE_SHARES[0] * strengths[-1]
    strengths, vectors = strengths[kept], vectors[:, kept]
    pairs = np.nonzero(np.outer(strengths, strengths) > NOISE_SHARES[0] * strengths[-1] ** 2)
    return nodes, vectors / np.sqrt(strengths), *pairs
