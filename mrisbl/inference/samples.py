"""A covariance that is never formed."""

from dataclasses import dataclass

from mrisbl.linalg.arrays import Array, inner, namespace, squared_magnitude
from mrisbl.linalg.operator import Operator


@dataclass(frozen=True)
class PosteriorSamples:
    """The covariance is about the mean over the first axis of `vectors · partnersᵀ`.

    Without partners the vectors stand on both sides, as posterior draws do.
    """

    vectors: Array  # (count, task, ...)
    partners: Array | None = None

    def variance(self, operator: Operator) -> Array:
        """E|operator(x − mean)|² of each element. With partners it can come out negative."""
        xp = namespace(self.vectors)
        left = operator.forward(self.vectors)
        if self.partners is None:
            return xp.mean(squared_magnitude(left), axis=0)
        return xp.mean(xp.real(xp.conj(left) * operator.forward(self.partners)), axis=0)

    def total(self) -> float:
        """E‖x − mean‖²."""
        partners = self.vectors if self.partners is None else self.partners
        return float(namespace(partners).mean(inner(self.vectors, partners)))
