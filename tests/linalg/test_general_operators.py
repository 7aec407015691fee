import numpy as np
import pytest
import scipy.signal
import scipy.sparse
from scipy.sparse.linalg import LinearOperator

from mrisbl.errors import MrisblError
from mrisbl.linalg.matrices import Matrix, PerTask, column_energies
from mrisbl.linalg.transforms import Convolution, Dct, Fourier, Undersampling

RNG = np.random.default_rng(0)


def noise(*shape):
    return RNG.standard_normal(shape) + 1j * RNG.standard_normal(shape)


MATRIX, MASK = noise(5, 7), RNG.random((6, 7)) < 0.5
COSINES = np.cos(np.pi * np.outer(np.arange(7), np.arange(7) + 0.5) / 7)
COSINES /= np.linalg.norm(COSINES, axis=1, keepdims=True)
WAVES = np.exp(-2j * np.pi * np.outer(np.arange(7) - 3, np.arange(7) - 3) / 7) / np.sqrt(7)
# Written for vectors only: on a column, the product would broadcast to a square.
GAINS = noise(7)
BY_HAND = LinearOperator((7, 7), lambda x: GAINS * x, lambda y: GAINS.conj() * y, dtype=complex)


def convolution(kernel, mode):
    return Convolution((6, 7), kernel, mode), lambda x: scipy.signal.convolve(x, kernel, mode)


CASES = {
    "dense": (Matrix(MATRIX), MATRIX.dot),
    "sparse": (Matrix(scipy.sparse.coo_matrix(MATRIX)), MATRIX.dot),
    "scipy": (Matrix(BY_HAND), lambda x: GAINS * x),
    "dct": (Dct((7,)), COSINES.dot),
    "fourier": (Fourier((7,)), WAVES.dot),
    "mask": (Undersampling(MASK), lambda x: x[MASK]),
    "product": (Matrix(MATRIX) @ Dct((7,)), (MATRIX @ COSINES).dot),
    **{mode: convolution(noise(4, 3).real, mode) for mode in ("full", "same", "valid")},
    "complex kernel": convolution(noise(2, 5), "same"),
    "long kernel": convolution(noise(9, 12).real, "same"),
}


@pytest.mark.parametrize("part", [np.real, np.asarray])
@pytest.mark.parametrize("name", CASES)
def test_operator_matches_its_definition_and_its_adjoint(name, part):
    operator, definition = CASES[name]
    x, y = part(noise(2, 3, *operator.input_shape)), part(noise(2, 3, *operator.output_shape))
    image = operator.forward(x)
    assert image.shape == y.shape
    assert np.allclose(image[1, 2], definition(x[1, 2]))
    assert np.isclose(np.vdot(y, image), np.vdot(operator.adjoint(y), x))
    assert np.allclose(operator.normal(x), operator.adjoint(image))


def test_tasks_of_different_sizes_are_padded():
    operator = PerTask([Matrix(MATRIX), Dct((7,))])
    x, y = noise(3, 2, 7), noise(3, 2, 7)
    assert np.allclose(operator.forward(x)[1], [[*MATRIX @ x[1, 0], 0, 0], COSINES @ x[1, 1]])
    assert np.isclose(np.vdot(y, operator.forward(x)), np.vdot(operator.adjoint(y), x))


def test_column_energies(rng):
    operator = PerTask([Matrix(MATRIX), Matrix(scipy.sparse.csc_array(MATRIX)), Dct((7,))])
    norms = np.linalg.norm(MATRIX, axis=0) ** 2
    assert np.allclose(column_energies(operator, noise(3, 7), rng), [norms, norms, np.ones(7)])


@pytest.mark.parametrize(
    "build",
    [
        lambda: Undersampling([0, 1, 1]),
        lambda: Convolution((6, 7), [1, 2]),
        lambda: Convolution((2,), [1, 2, 3], "valid"),
        lambda: Matrix([1, 2]),
        lambda: Matrix([[np.nan]]),
        lambda: PerTask([Dct((3,)), Dct((4,))]),
    ],
)
def test_ambiguous_operators_are_refused(build):
    with pytest.raises(MrisblError):
        build()
