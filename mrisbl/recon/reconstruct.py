"""One unit of work, from its samples to its images."""

import importlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mrisbl.errors import DataError
from mrisbl.inference.engine import Fit
from mrisbl.linalg.arrays import leading, squared_magnitude
from mrisbl.recon.calibration import Noise, Problem, calibrate
from mrisbl.recon.error_maps import UNIFORM_PHASE_STD, combine_sets, error_maps
from mrisbl.recon.final_draws import final_draws
from mrisbl.recon.models import Model
from mrisbl.recon.real import with_real_images
from mrisbl.recon.self_check import Verdict, checked_fit
from mrisbl.recon.settings import Settings
from mrisbl.recon.zero_filled import zero_filled
from mrisbl.scan import Diagnostics, Measurement, Reconstruction

Progress = Callable[[float], None]

TYPICAL_ITERATIONS = 8
# Variances are squares, and must fit in single precision.
SCALE_RANGE = (1e-15, 1e18)


def reconstruct_unit(
    measurement: Measurement,
    settings: Settings,
    rng: np.random.Generator,
    noise: Noise | None = None,
    progress: Progress = lambda fraction: None,
) -> Reconstruction:
    if settings.method == "zero-filled":
        return Reconstruction(zero_filled(measurement))
    measured = [c for c, counts in enumerate(measurement.counts) if counts.any()]
    if len(measured) == len(measurement.counts) and not settings.independent:
        return _reconstruct_jointly(measurement, settings, rng, noise, progress)
    groups = [[c] for c in measured] if settings.independent or not measured else [measured]
    parts = []
    for number, group in enumerate(groups):
        part = replace(
            measurement, kspace=measurement.kspace[group], counts=measurement.counts[group]
        )
        its_noise = noise and replace(noise, covariance=noise.covariance[group])

        def share(fraction: float, number: int = number) -> None:
            progress((number + fraction) / len(groups))

        parts.append(_reconstruct_jointly(part, settings, rng, its_noise, share))
    return _joined(parts, measured, measurement, settings)


def _reconstruct_jointly(
    measurement: Measurement,
    settings: Settings,
    rng: np.random.Generator,
    noise: Noise | None,
    progress: Progress,
) -> Reconstruction:
    problem = calibrate(measurement, noise, settings.map_sets if settings.model == "pooled" else 1)
    if not all(SCALE_RANGE[0] < scale < SCALE_RANGE[1] for scale in problem.scales):
        raise DataError("the data are too large or small for single precision; rescale them")
    if settings.real:
        problem = with_real_images(problem, measurement.maps is not None)
    module = importlib.import_module(f"mrisbl.recon.models.{settings.model}")
    build = partial(module.build, settings=settings, rng=rng)

    def report(fit: Fit) -> None:
        progress(len(fit.changes) / max(TYPICAL_ITERATIONS + 1, len(fit.changes) + 1))

    if settings.self_check and settings.model == "pooled":
        model, fit, verdict = checked_fit(problem.likelihood, build, rng, report)
    else:
        model = build(problem.likelihood)
        fit, verdict = model.fit(report), Verdict()
    draws = np.zeros_like(fit.mean)[None]
    if model.draws:
        draws = final_draws(model, fit, verdict.widening, rng)
    scales = leading(problem.scales.astype(np.float32), measurement.counts)
    mean, sets = fit.mean.astype(np.complex64, copy=False), None
    if len(problem.maps) > 1:
        # Where a map has faded out, its image is only the prior's guess.
        sets = mean * np.linalg.norm(problem.maps, axis=1) * scales[:, None]
        mean, draws = combine_sets(mean, draws, problem.maps)
    elif measurement.maps is not None:
        unseen = mean * ~measurement.maps.any(0)
        mean, draws = mean - unseen, draws + unseen
    diagnostics = _diagnostics(problem, model, fit, noise)
    diagnostics = replace(diagnostics, self_check=verdict.ratio, widening=verdict.widening)
    result = Reconstruction(mean * scales, maps=problem.maps[0], sets=sets, diagnostics=diagnostics)
    if not model.draws:
        return result
    guide = model.guide(fit.posterior) if model.guide else None
    variance, magnitude_std, phase_std = error_maps(mean, draws, guide)
    return replace(
        result,
        variance=variance * scales**2,
        magnitude_std=magnitude_std * scales,
        phase_std=phase_std,
    )


def _diagnostics(problem: Problem, model: Model, fit: Fit, noise: Noise | None) -> Diagnostics:
    likelihood = fit.posterior.likelihood
    if noise:
        variances = np.diagonal(noise.covariance, 0, 1, 2).real.mean(1)
    else:
        gain = squared_magnitude(likelihood.colouring).mean()  # type: ignore[attr-defined]
        variances = likelihood.noise_variance * gain * likelihood.data.shape[1] * problem.scales**2
    return Diagnostics(
        noise_std=np.sqrt(variances).tolist(),
        noise_source=noise.source if noise else "estimated",
        changes=fit.changes,
        converged=fit.converged or model.schedule.iterations == 1,
        coils_used=likelihood.data.shape[1],
        map_sets=len(problem.maps),
    )


def _joined(
    parts: list[Reconstruction], contrasts: list[int], measurement: Measurement, settings: Settings
) -> Reconstruction:
    """Of a contrast without samples nothing is known: its mean is 0 and its variance infinite."""

    def images(name: str, unknown: complex, dtype: type = np.float32) -> np.ndarray:
        values: np.ndarray = np.full(measurement.counts.shape, unknown, dtype)
        if parts:
            values[contrasts] = np.concatenate([getattr(part, name) for part in parts])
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
    all_parts = [part.diagnostics for part in parts]
    noise_std = np.zeros(len(measurement.counts))
    noise_std[contrasts] = np.concatenate([part.noise_std for part in all_parts])
    slowest = max(all_parts, key=lambda part: (not part.converged, len(part.changes)))
    return replace(
        result, maps=parts[0].maps, diagnostics=replace(slowest, noise_std=noise_std.tolist())
    )
