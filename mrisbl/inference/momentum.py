"""Starting each solve further along the way that the last ones went."""

from mrisbl.inference.posterior import Estimate
from mrisbl.linalg.arrays import Array

FRESH_EVERY = 16  # solves, after which the rounding errors of a carried product are dropped


class Momentum:
    """Gives the next start for each solution, which must have come from its last start."""

    def __init__(self, share: float) -> None:
        self.share, self.count = share, 0
        self.earlier: Estimate | None = None
        self.lead: Array = 0.0  # EᴴE times the way from the earlier solution to the last start

    def __call__(self, solution: Estimate) -> Estimate:
        earlier, self.earlier, self.count = self.earlier, solution, self.count + 1
        value, operator, normal = solution.value, solution.operator, solution.normal
        if earlier and self.share:
            step = value - earlier.value
            value = value + self.share * step
            if operator:
                # The difference of two carried products would have the rounding errors of
                # both, and momentum would build them up until clean scans diverge.
                is_known = earlier.operator is operator
                moved = self.lead + solution.moved if is_known else operator.normal(step)
                self.lead = self.share * moved
                normal = normal + self.lead
        return Estimate(value, operator, normal if self.count % FRESH_EVERY else None)
