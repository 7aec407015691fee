"""Filter banks whose coefficients are weighted by a Kronecker product at each pixel.

At a pixel the coefficients of complex images form a real (channel, band) matrix u. Its weighted
form is C u Bᵀ, where C and B come from the coarse fields `channels` and `bands`.
"""

from mrisbl.linalg import fields
from mrisbl.linalg.arrays import Array, namespace
from mrisbl.linalg.channels import from_channels, to_channels
from mrisbl.linalg.dispatch import accelerated
from mrisbl.linalg.stencil import Stencil


@accelerated
def weighted_adjoint(u: Array, stencil: Stencil, channels: Array, bands: Array) -> Array:
    """Weight the complex coefficients u, (image, band, *grid), and return to the images."""
    channels, bands = (fields.enlarge(a, stencil.input_shape) for a in (channels, bands))
    weighted = fields.multiply(channels, _swap(fields.multiply(bands, _swap(to_channels(u)))))
    return from_channels(stencil.adjoint(weighted))


@accelerated
def weighted_normal(x: Array, stencil: Stencil, channels: Array, bands: Array) -> Array:
    """Filter the images x, weight their coefficients and return."""
    return weighted_adjoint(stencil.forward(x), stencil, channels, bands)


@accelerated
def weighted_moments(
    images: Array, stencil: Stencil, channels: Array, bands: Array
) -> tuple[Array, Array]:
    """The coarse fields u B uᵀ and uᵀ C u, summed over the first axis of `images`."""
    grid = stencil.input_shape
    channels, bands = (fields.enlarge(a, grid) for a in (channels, bands))
    coefficients = [stencil.forward(to_channels(x)) for x in namespace(images).unstack(images)]

    def moment(matrices: list[Array], weights: Array, size: int) -> Array:
        terms = (fields.outer(u, _swap(fields.multiply(weights, _swap(u))), size) for u in matrices)
        return fields.coarsen(sum(terms), len(grid))

    return (
        moment(coefficients, bands, channels.shape[1]),
        moment([_swap(u) for u in coefficients], channels, bands.shape[1]),
    )


def _swap(u: Array) -> Array:
    return namespace(u).moveaxis(u, 0, 1)
