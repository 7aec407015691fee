"""One joint problem, from its samples to its images."""

from functools import partial
from typing import cast

import numpy as np

from mrisbl.errors import DataError
from mrisbl.inference.engine import Fit
from mrisbl.linalg.arrays import (
    Array,
    inner,
    leading,
    lengths,
    namespace,
    squared_magnitude,
    to_device,
    to_host,
)
from mrisbl.linalg.devices import device_array
from mrisbl.mri.calibration import Noise, Problem, calibrate
from mrisbl.mri.cross_validation import Verdict, checked_fit
from mrisbl.mri.likelihood import CoilLikelihood
from mrisbl.mri.models import METHODS
from mrisbl.mri.models.model import Model
from mrisbl.mri.real import with_real_images
from mrisbl.mri.settings import Settings
from mrisbl.mri.uncertainty import (
    combine_sets,
    error_maps,
    final_draws,
    map_variance,
    sampling_error,
)
from mrisbl.scan import Diagnostics, Measurement, Progress, Reconstruction

TYPICAL_ITERATIONS = 8
# Errors of the coil maps raise the misfit above the noise, but not this many times.
LARGEST_MISFIT = 5.0


def solve_jointly(
    measurement: Measurement,
    settings: Settings,
    rng: np.random.Generator,
    noise: Noise | None,
    progress: Progress,
) -> Reconstruction:
    """Every contrast must have samples."""
    method = METHODS[settings.model]
    most_sets = min(settings.map_sets, method.most_sets)
    problem = calibrate(measurement, noise, most_sets, device_array(settings.device))
    if settings.real:
        problem = with_real_images(problem, measurement.maps is not None)
    build = partial(method.build, settings=settings, rng=rng)

    def report(fit: Fit) -> None:
        progress(len(fit.changes) / max(TYPICAL_ITERATIONS + 1, len(fit.changes) + 1))

    if settings.self_check and method.cross_validates:
        model, fit, verdict = checked_fit(problem.likelihood, build, rng, report)
    else:
        model = build(problem.likelihood)
        fit, verdict = model.fit(report), Verdict()
    if noise and noise.exact:
        _check_given_noise(fit)
    images = _images(problem, model, fit, verdict, rng, maps_given=measurement.maps is not None)
    return Reconstruction(
        **{name: to_host(values) for name, values in images.items()},
        diagnostics=_diagnostics(problem, model, fit, verdict, noise),
    )


def _check_given_noise(fit: Fit) -> None:
    """A level in the wrong units would give a noisy image with tiny error bars."""
    likelihood = cast(CoilLikelihood, fit.posterior.likelihood)
    residual = likelihood.data - likelihood.operator.forward(fit.mean)
    ratios = to_host(inner(residual, residual) / likelihood.noise_variance)
    if (misfit := float(np.sqrt(ratios / likelihood.sample_counts).max())) > LARGEST_MISFIT:
        raise DataError(
            f"the data scatter {misfit:.0f} times as much as --noise says; check its units, "
            "or leave it out to have it learned"
        )


def _images(
    problem: Problem,
    model: Model,
    fit: Fit,
    verdict: Verdict,
    rng: np.random.Generator,
    maps_given: bool,
) -> dict[str, Array]:
    """The fields of a Reconstruction."""
    xp, maps = namespace(fit.mean), problem.maps[0, ...]
    mean, images = xp.astype(fit.mean, xp.complex64, copy=False), {"maps": maps}
    draws = xp.zeros_like(mean)[None, ...]
    if model.draws:
        draws = final_draws(model, fit, verdict.widening, rng)
    if model.correction:
        draws = model.correction(draws, cast(CoilLikelihood, fit.posterior.likelihood).operator)
    scales = leading(to_device(problem.scales.astype(np.float32), maps), maps)
    if problem.maps.shape[0] > 1:
        # Where a map has faded out, its image is only the prior's guess.
        images["sets"] = mean * lengths(problem.maps, 1) * scales[:, None, ...]
        mean, draws = combine_sets(mean, draws, problem.maps)
    elif maps_given:
        unseen = xp.where(xp.any(maps != 0, axis=0), xp.zeros_like(mean), mean)
        mean, draws = mean - unseen, draws + unseen
    images["mean"] = mean * scales
    if not model.draws:
        return images
    guide = model.guide(fit.posterior) if model.guide else None
    extra = map_variance(problem, fit, mean)
    variance, magnitude_std, phase_std = error_maps(mean, draws, guide, extra)
    return images | {
        "variance": variance * scales**2,
        "magnitude_std": magnitude_std * scales,
        "phase_std": phase_std,
        "draws": draws * scales,
    }


def _diagnostics(
    problem: Problem, model: Model, fit: Fit, verdict: Verdict, noise: Noise | None
) -> Diagnostics:
    likelihood = cast(CoilLikelihood, fit.posterior.likelihood)
    n_coils, ndim = likelihood.data.shape[1], len(likelihood.operator.grid)
    if noise:
        variances = np.diagonal(noise.covariance, 0, 1, 2).real.mean(1)
    else:
        gain = squared_magnitude(likelihood.colouring).mean() * n_coils
        variances = to_host(likelihood.noise_variance) * gain * problem.scales**2
    return Diagnostics(
        noise_std=np.sqrt(variances).tolist(),
        noise_source=noise.source if noise else "estimated",
        changes=fit.changes,
        converged=fit.converged,
        cg_residual=fit.cg_residual,
        coils_used=n_coils,
        calibration_miss=problem.calibration_miss,
        map_sets=problem.maps.shape[0],
        self_check=verdict.ratio,
        widening=verdict.widening,
        sampling_error=sampling_error(model.draws, ndim, bool(model.guide))
        if model.draws
        else None,
    )
