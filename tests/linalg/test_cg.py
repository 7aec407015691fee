import numpy as np
import pytest

from mrisbl.linalg.cg import Limits, conjugate_gradients


@pytest.fixture
def problem(rng):
    a = rng.standard_normal((30, 40)) + 1j * rng.standard_normal((30, 40))
    a *= np.logspace(0, 2, 30)[:, None]
    return a @ a.conj().T, rng.standard_normal((3, 30)) + 0j


def solve(matrix, rhs, limits, **options):
    return conjugate_gradients(lambda x: x @ matrix.T, rhs, limits, **options)


def test_solves_each_system_and_a_preconditioner_saves_steps(problem):
    matrix, rhs = problem
    limits = Limits(500, 1e-10)
    plain = solve(matrix, rhs, limits)
    helped = solve(matrix, rhs, limits, precondition=lambda r: r / matrix.diagonal())
    for solution in (plain, helped):
        assert solution.converged.all()
        np.testing.assert_allclose(solution.value, np.linalg.solve(matrix, rhs.T).T, atol=1e-9)
    assert helped.steps < plain.steps / 2


def test_reports_on_each_right_hand_side(problem):
    matrix, rhs = problem
    rhs[0], rhs[1] = np.linalg.eigh(matrix)[1][:, -1], 0
    solution = solve(matrix, rhs, Limits(3, 1e-8))
    assert solution.converged.tolist() == [True, True, False]
    true = np.linalg.norm(rhs[2] - matrix @ solution.value[2]) / np.linalg.norm(rhs[2])
    assert solution.residuals[2] == pytest.approx(true)
    np.testing.assert_allclose(solve(matrix, rhs[2:], Limits(3)).value[0], solution.value[2])


def test_a_solved_start_takes_no_step(problem):
    matrix, rhs = problem
    start = np.linalg.solve(matrix, rhs.T).T
    assert solve(matrix, rhs, Limits(50, 1e-8), start=start).steps == 0


def test_many_steps_in_single_precision_stay_finite(rng):
    rhs = rng.standard_normal((2, 50), np.float32)
    solution = conjugate_gradients(lambda x: 3 * x, rhs, Limits(200))
    np.testing.assert_allclose(solution.value, rhs / 3, rtol=1e-5)


@pytest.mark.parametrize("offset", [0, 1e4])
def test_a_bright_unknown_does_not_end_the_solve_of_the_others(offset, rng):
    precision = np.geomspace(1, 100, 200)
    truth = rng.standard_normal((1, 200)) + offset * (np.arange(200) == 0)
    found = conjugate_gradients(lambda x: precision * x, precision * truth, Limits(500, 0, 1e-5))
    assert found.converged.all() and found.steps < 100
    assert np.mean(precision * (found.value - truth) ** 2) < 1e-3
