"""One unit of work: which of its contrasts are solved together, and how they are rejoined."""

from dataclasses import replace

import numpy as np

from mrisbl.linalg.devices import own_stream
from mrisbl.mri.calibration import Noise
from mrisbl.mri.settings import Settings
from mrisbl.mri.solve import solve_jointly
from mrisbl.mri.zero_filled import zero_filled
from mrisbl.scan import UNIFORM_PHASE_STD, Diagnostics, Measurement, Progress, Reconstruction


def reconstruct_unit(
    measurement: Measurement,
    settings: Settings,
    rng: np.random.Generator,
    noise: Noise | None = None,
    progress: Progress = lambda fraction: None,
) -> Reconstruction:
    if settings.method == "zero-filled":
        return Reconstruction(zero_filled(measurement))
    if measurement.trajectory is None:
        with own_stream(settings.device):
            return _by_contrasts(measurement, settings, rng, noise, progress)
    from mrisbl.mri.noncartesian import reconstruct_noncartesian

    return reconstruct_noncartesian(
        measurement, lambda ready: _by_contrasts(ready, settings, rng, noise, progress)
    )


def _by_contrasts(
    measurement: Measurement,
    settings: Settings,
    rng: np.random.Generator,
    noise: Noise | None,
    progress: Progress,
) -> Reconstruction:
    measured = [c for c, counts in enumerate(measurement.counts) if counts.any()]
    if len(measured) == len(measurement.counts) and not settings.independent:
        return solve_jointly(measurement, settings, rng, noise, progress)
    groups = [[c] for c in measured] if settings.independent or not measured else [measured]
    parts = []
    for number, group in enumerate(groups):
        part = replace(
            measurement, kspace=measurement.kspace[group], counts=measurement.counts[group]
        )
        if measurement.trajectory is not None:
            part = replace(part, trajectory=measurement.trajectory[group])
        its_noise = noise and replace(noise, covariance=noise.covariance[group])

        def share(fraction: float, number: int = number) -> None:
            progress((number + fraction) / len(groups))

        parts.append(solve_jointly(part, settings, rng, its_noise, share))
    return _joined(parts, measured, measurement, settings)


def _joined(
    parts: list[Reconstruction], contrasts: list[int], measurement: Measurement, settings: Settings
) -> Reconstruction:
    """Of a contrast without samples nothing is known: its mean is 0 and its variance infinite."""

    def images(name: str, unknown: complex, dtype: type = np.float32) -> np.ndarray:
        known = [getattr(part, name) for part in parts]
        batch = known[0].shape[: -measurement.counts.ndim] if parts else ()
        values: np.ndarray = np.full((*batch, *measurement.counts.shape), unknown, dtype)
        for contrast, image in zip(contrasts, _each_contrast(known, len(batch)), strict=True):
            np.moveaxis(values, len(batch), 0)[contrast] = image
        return values

    result = Reconstruction(images("mean", 0, np.complex64))
    if settings.has_posterior:
        result = replace(
            result,
            variance=images("variance", np.inf),
            magnitude_std=images("magnitude_std", np.inf),
            phase_std=images("phase_std", UNIFORM_PHASE_STD),
        )
    if not parts:
        return result
    if settings.has_posterior:
        result = replace(result, draws=images("draws", 0, np.complex64))
    if any(part.sets is not None for part in parts):
        result = replace(result, sets=_joined_sets(parts, contrasts, result.mean))
    diagnostics = _joined_diagnostics(
        [part.diagnostics for part in parts], contrasts, len(measurement.counts)
    )
    result = replace(result, maps=parts[0].maps, diagnostics=diagnostics)
    return result.failed(diagnostics.failure) if diagnostics.failure else result


def _joined_diagnostics(parts: list[Diagnostics], contrasts: list[int], count: int) -> Diagnostics:
    """Those of the slowest part, with the worst figures and all the findings of the others."""

    def for_each_contrast(levels: list[list[float]]) -> list[float]:
        joined = np.zeros(count)
        joined[contrasts] = np.concatenate(levels)
        return joined.tolist()

    names = {name: None for part in parts for name in part.checks}
    return replace(
        max(parts, key=lambda part: (not part.converged, len(part.changes))),
        failure=next((part.failure for part in parts if part.failure), None),
        checks={name: max(part.checks.get(name, 0) for part in parts) for name in names},
        corrections={name: text for part in parts for name, text in part.corrections.items()},
        noise_std=for_each_contrast([part.noise_std for part in parts]),
        thermal_noise_std=for_each_contrast([part.thermal_noise_std for part in parts]),
        model_error=max(part.model_error for part in parts),
    )


def _joined_sets(parts: list[Reconstruction], contrasts: list[int], mean: np.ndarray) -> np.ndarray:
    """Where one set of maps was enough, the mean is its image."""
    sets = np.stack([mean, np.zeros_like(mean)], axis=1)
    found = [
        one for part in parts for one in (part.mean[:, None] if part.sets is None else part.sets)
    ]
    for contrast, images in zip(contrasts, found, strict=True):
        sets[contrast, : len(images)] = images
    return sets


def _each_contrast(arrays: list[np.ndarray], axis: int) -> list[np.ndarray]:
    return [image for array in arrays for image in np.unstack(array, axis=axis)]
