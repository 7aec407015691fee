import numpy as np
import pytest

from mrisbl.inference.lanczos import inverse_factor


def variances(matrix, steps):
    like, rng = np.zeros(len(matrix), matrix.dtype), np.random.default_rng(1)
    factor = inverse_factor(lambda x: x @ matrix.T, like, steps, rng)
    assert factor.dtype == matrix.dtype
    return np.sum(abs(factor) ** 2, axis=0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
@pytest.mark.parametrize("rank", [0, 3, 20])
def test_variances_rise_to_the_exact_ones(rng, dtype, rank):
    """Low ranks and complex matrices repeat eigenvalues, which ends the plain recurrence."""
    parts = 2 if np.dtype(dtype).kind == "c" else 1
    rows = rng.standard_normal((rank, 20, parts)) @ [1, 1j][:parts]
    matrix = (rows.conj().T @ rows + np.eye(20)).astype(dtype)
    exact = parts * np.linalg.inv(matrix).diagonal().real
    rising = np.array([variances(matrix, steps) for steps in (1, 4, 10, 19, 20 * parts)])
    assert np.all(np.diff(rising, axis=0) >= 0)
    assert rising[-2].sum() < 0.999 * exact.sum()
    np.testing.assert_allclose(rising[-1], exact, rtol=5000 * np.finfo(dtype).eps)


def test_steps_stop_at_the_dimension(rng):
    assert inverse_factor(lambda x: 2 * x, np.zeros((2, 3)), 50, rng).shape == (6, 2, 3)
