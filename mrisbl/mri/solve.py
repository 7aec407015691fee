"""One joint problem, from its samples to its images: repair, calibrate, infer, check."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import msgspec
import numpy as np

from mrisbl.inference.engine import Fit
from mrisbl.linalg.arrays import to_host
from mrisbl.linalg.devices import device_array
from mrisbl.mri import checks, repairs
from mrisbl.mri.calibration import Noise, Problem, calibrate
from mrisbl.mri.cross_validation import CrossValidation, cross_validated_fit
from mrisbl.mri.likelihood import CoilLikelihood
from mrisbl.mri.line_errors import Findings, with_line_errors_mended
from mrisbl.mri.models import METHODS
from mrisbl.mri.models.model import Model
from mrisbl.mri.real import with_real_images
from mrisbl.mri.settings import Settings
from mrisbl.mri.uncertainty import posterior_images, sampling_error
from mrisbl.scan import Diagnostics, Measurement, Progress, Reconstruction

TYPICAL_ITERATIONS = 8
BRIEF_STEPS = 4


@dataclass(frozen=True)
class Solved:
    """A measurement with its posterior, in the solver's units."""

    measurement: Measurement
    problem: Problem
    model: Model
    fit: Fit
    validation: CrossValidation

    @property
    def likelihood(self) -> CoilLikelihood:
        """With the noise that was learned."""
        return cast(CoilLikelihood, self.fit.posterior.likelihood)


def solve_jointly(
    measurement: Measurement,
    settings: Settings,
    rng: np.random.Generator,
    noise: Noise | None,
    progress: Progress,
) -> Reconstruction:
    """Every contrast must have samples."""
    repaired = repairs.repaired(measurement, may_move_echo=not settings.real)
    if has_zipper := checks.has_zipper(repaired.measurement):
        # The unit is lost, and converging on the interference would take minutes.
        settings = msgspec.structs.replace(settings, cg_steps=settings.cg_steps or BRIEF_STEPS)

    solve = partial(infer, settings=settings, rng=rng, noise=noise, report=_reporter(progress))
    solved, lines = solve(repaired.measurement, most_sets=settings.map_sets), Findings()
    if METHODS[settings.model].mends_lines and not has_zipper:
        solved, lines = with_line_errors_mended(solved, partial(solve, most_sets=settings.map_sets))

    residual = checks.Residual(solved.likelihood, solved.fit.mean)
    if noise and noise.exact:
        checks.refuse_too_little_noise(residual)
    figures, failure = checks.judge(
        solved.measurement, residual, solved.fit, solved.validation, settings
    )
    failure = checks.CHECKS["interference"].cause if has_zipper else failure or lines.failure

    has_maps, widening = measurement.maps is not None, solved.validation.widening
    images = posterior_images(solved.problem, solved.model, solved.fit, widening, rng, has_maps)
    diagnostics = replace(
        _diagnostics(solved, residual, noise),
        checks=figures | lines.checks,
        corrections=repaired.corrections | lines.corrections | _noise_corrections(solved),
    )
    arrays = {name: to_host(values) for name, values in images.items()}
    result = repaired.restored(Reconstruction(**arrays, diagnostics=diagnostics))
    return result.failed(failure) if failure else lines.widened(result)


def infer(
    measurement: Measurement,
    most_sets: int,
    settings: Settings,
    rng: np.random.Generator,
    noise: Noise | None,
    report: Callable[[Fit], None],
) -> Solved:
    """Calibrate, with at most so many sets of coil maps, and run EM."""
    method = METHODS[settings.model]
    most_sets = min(most_sets, method.most_sets)
    problem = calibrate(measurement, noise, most_sets, device_array(settings.device))
    if settings.real:
        problem = with_real_images(problem, measurement.maps is not None)

    def build(likelihood: CoilLikelihood) -> Model:
        return method.build(likelihood, settings, rng)

    if settings.self_check and method.cross_validates:
        return Solved(
            measurement, problem, *cross_validated_fit(problem.likelihood, build, rng, report)
        )
    model = build(problem.likelihood)
    return Solved(measurement, problem, model, model.fit(report), CrossValidation())


def _reporter(progress: Progress) -> Callable[[Fit], None]:
    """Progress never goes back, though a mended scan is solved again."""
    done = 0

    def report(fit: Fit) -> None:
        nonlocal done
        done += 1
        progress(done / max(TYPICAL_ITERATIONS + 1, done + 1))

    return report


def _noise_corrections(solved: Solved) -> dict[str, str]:
    found = {}
    if solved.problem.is_filtered:
        found["filter"] = "k-space is filtered, so the noise level of its centre serves for all"
    if solved.likelihood.has_sample_weights:
        found["sample_noise"] = "gave less weight to the samples that the model fits badly"
    return found


def _diagnostics(solved: Solved, residual: checks.Residual, noise: Noise | None) -> Diagnostics:
    problem, model, fit, likelihood = solved.problem, solved.model, solved.fit, solved.likelihood
    n_coils, ndim = likelihood.data.shape[1], len(likelihood.operator.grid)
    if noise:
        thermal = np.diagonal(noise.covariance, 0, 1, 2).real.mean(1)
        used = thermal * to_host(likelihood.noise_variance) / likelihood.least_variance
    else:
        gain = np.mean(abs(likelihood.colouring) ** 2) * n_coils
        thermal = used = to_host(likelihood.noise_variance) * gain * problem.scales**2
    return Diagnostics(
        noise_std=np.sqrt(used).tolist(),
        thermal_noise_std=np.sqrt(thermal).tolist(),
        model_error=residual.model_error,
        noise_source=noise.source if noise else "estimated",
        changes=fit.changes,
        converged=fit.converged,
        cg_residual=fit.cg_residual,
        coils_used=n_coils,
        calibration_miss=problem.calibration_miss,
        map_sets=problem.maps.shape[0],
        self_check=solved.validation.ratio,
        widening=solved.validation.widening,
        sampling_error=sampling_error(model.draws, ndim, bool(model.guide))
        if model.draws
        else None,
    )
