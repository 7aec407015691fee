"""Simulated scans of known images, and how well the error bars of their results hold."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse

from mrisbl.benchmark.cases import Case, reconstruct, simulated_case
from mrisbl.benchmark.results import Row
from mrisbl.errors import DataError
from mrisbl.mri.settings import Settings
from mrisbl.mri.virtual_coils import phase_reference
from mrisbl.report import metrics
from mrisbl.scan import Reconstruction
from mrisbl.simulate.coils import coil_maps
from mrisbl.tools.roi.measure import region_sums

REGIONS, SMALLEST, LARGEST = 200, 5, 500
# The difference in brightness that counts as much as a step of one pixel, as a region grows.
LIKENESS = {"round_percent": math.inf, "anatomical_percent": 0.01}
LESIONS, LESION_RADIUS, LESION_CONTRAST = 8, 2, 0.5
SHIFT = 2


@dataclass(frozen=True)
class Trial:
    coils: int
    pattern: str
    acceleration: float
    noise: float  # as a share of the brightest tissue

    def __str__(self) -> str:
        coils = f"{self.coils} coil{'s' * (self.coils > 1)}"
        return f"{coils}, {self.pattern} {self.acceleration:g}×, noise {100 * self.noise:g}%"

    def case(self, truth: np.ndarray) -> Case:
        """The noise and the masks are the same for all images of one shape."""
        maps, std = coil_maps(self.coils, truth.shape[1:]), self.noise * _brightest(truth)
        full = simulated_case(truth, maps, abs(truth), std)
        return full.undersampled(self.pattern, self.acceleration)

    def reconstruct(self, truth: np.ndarray, settings: Settings) -> Reconstruction:
        return reconstruct(self.case(truth), settings)


def region_coverage(truth: np.ndarray, result: Reconstruction) -> Row:
    assert result.draws is not None and result.magnitude_std is not None
    row: Row = {}
    for kind, likeness in LIKENESS.items():
        members, held = _random_regions(abs(truth), likeness), []
        images = zip(truth, result.mean, result.magnitude_std, strict=True)
        for contrast, (image, mean, std) in enumerate(images):
            sums = region_sums(members, mean, std, result.draws[:, contrast])
            found, actual = sums.estimates(), members @ abs(image).ravel() / sums.pixels
            held.append((found.low <= actual) & (actual <= found.high))
        row[kind] = 100 * float(np.mean(held))
    return row


def pixel_coverage(truth: np.ndarray, trial: Trial) -> Row:
    """At the defaults. The result's phase is that of the principal coil, so the truth's is too."""
    case, inside = trial.case(truth), metrics.object_mask(abs(truth))
    result = reconstruct(case, Settings())
    assert not (result.variance is None or result.magnitude_std is None or result.phase_std is None)
    mixture = phase_reference(case.measurement.kspace)
    seen = np.tensordot(mixture.conj(), coil_maps(trial.coils, truth.shape[1:]), 1)
    truth = truth * np.exp(1j * np.angle(seen))

    def covered(error: np.ndarray, std: np.ndarray) -> float:
        return 100 * metrics.coverage(metrics.z_scores(error, std)[:, inside], 0.95)

    # The disc that holds 95% of a circular Gaussian.
    in_disc = abs(result.mean - truth) ** 2 < -math.log(0.05) * result.variance
    return {
        "magnitude_percent": covered(abs(result.mean) - abs(truth), result.magnitude_std),
        "complex_percent": 100 * float(in_disc[:, inside].mean()),
        "phase_percent": covered(np.angle(result.mean * truth.conj()), result.phase_std),
    }


def invention(truth: np.ndarray, trial: Trial) -> Row:
    """Lesions in the first contrast alone, each as a share of the tissue that it lies in."""
    spots, marked, shifted = _lesions(abs(truth)), truth.copy(), truth.copy()
    marked[0] *= 1 + LESION_CONTRAST * spots
    before, after = (abs(trial.reconstruct(x, Settings()).mean) for x in (truth, marked))
    shares = (after - before)[:, spots].sum(1) / (LESION_CONTRAST * abs(truth)[:, spots].sum(1))

    shifted[0] = np.roll(truth[0], SHIFT, axis=0)
    inside = metrics.object_mask(abs(shifted))

    def squared_error(settings: Settings) -> float:
        pairs = zip(abs(trial.reconstruct(shifted, settings).mean), abs(shifted), strict=True)
        return sum(metrics.nrmse(found, image, inside) ** 2 for found, image in pairs)

    gain = squared_error(Settings(independent=True)) / squared_error(Settings())
    return {
        "lesion_height_percent": 100 * float(shares[0]),
        "lesion_leak_percent": 100 * float(abs(shares[1:]).max()),
        "gain_when_shifted_db": 10 * math.log10(gain),
    }


def _brightest(images: np.ndarray) -> float:
    return float(np.percentile(abs(images), 99))


def _random_regions(magnitude: np.ndarray, likeness: float) -> sparse.csr_array:
    """Each is the object's pixels that are nearest to a random one, in place and brightness."""
    rng, inside = np.random.default_rng(0), metrics.object_mask(magnitude)
    smooth = ndimage.gaussian_filter(magnitude, 0.7, axes=(1, 2))
    levels = np.array([image[inside] / (_brightest(image) or image.max()) for image in smooth])
    points, pixels = np.vstack([np.nonzero(inside), levels / likeness]).T, np.flatnonzero(inside)
    members = sparse.lil_array((REGIONS, inside.size))
    for region, size in enumerate(np.geomspace(SMALLEST, LARGEST, REGIONS)):
        distances = np.square(points - rng.choice(points)).sum(1)
        members[region, pixels[np.argsort(distances, kind="stable")[: round(size)]]] = 1
    return members.tocsr()


def _lesions(magnitude: np.ndarray) -> np.ndarray:
    """Discs far apart, in tissue that is bright in every contrast."""
    rng, clear = np.random.default_rng(0), 4 * LESION_RADIUS
    bright = np.all([image > 0.2 * _brightest(image) for image in magnitude], axis=0)
    free = ndimage.binary_erosion(bright, iterations=2 * LESION_RADIUS)
    if not free.any():
        raise DataError("no tissue is bright in every contrast; give images of one slice")
    spots, positions = np.zeros_like(free), np.moveaxis(np.indices(free.shape), 0, -1)
    for _ in range(LESIONS):
        if free.any():
            distances = np.linalg.norm(positions - rng.choice(np.argwhere(free)), axis=-1)
            spots |= distances <= LESION_RADIUS
            free &= distances > 2 * clear
    return spots
