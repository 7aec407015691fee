"""Filter banks whose coefficients are weighted by a Kronecker product at each pixel.

At a pixel the coefficients form a (channel, band) matrix u. Its weighted form is C u Bᵀ, where
C and B come from the coarse fields `channels` and `bands`.
"""

from mrisbl.linalg import fields
from mrisbl.linalg.arrays import Array, namespace
from mrisbl.linalg.dispatch import accelerated
from mrisbl.linalg.stencil import Stencil


@accelerated
def weighted_adjoint(u: Array, stencil: Stencil, channels: Array, bands: Array) -> Array:
    """Weight the coefficients u and return to the image, (channel, *grid)."""
    channels, bands = (fields.enlarge(a, stencil.input_shape) for a in (channels, bands))
    return stencil.adjoint(fields.multiply(channels, _swap(fields.multiply(bands, _swap(u)))))


@accelerated
def weighted_normal(x: Array, stencil: Stencil, channels: Array, bands: Array) -> Array:
    """Filter the image x, (channel, *grid), weight its coefficients and return."""
    return weighted_adjoint(stencil.forward(x), stencil, channels, bands)


@accelerated
def weighted_moments(
    images: Array, stencil: Stencil, channels: Array, bands: Array
) -> tuple[Array, Array]:
    """The coarse fields u B uᵀ and uᵀ C u, summed over `images`, (image, channel, *grid)."""
    grid = stencil.input_shape
    channels, bands = (fields.enlarge(a, grid) for a in (channels, bands))
    coefficients = namespace(images).unstack(stencil.forward(images))

    def moment(matrices: list[Array], weights: Array, size: int) -> Array:
        terms = (fields.outer(u, _swap(fields.multiply(weights, _swap(u))), size) for u in matrices)
        return fields.coarsen(sum(terms), len(grid))

    return (
        moment(list(coefficients), bands, channels.shape[1]),
        moment([_swap(u) for u in coefficients], channels, bands.shape[1]),
    )


def _swap(u: Array) -> Array:
    return namespace(u).moveaxis(u, 0, 1)
