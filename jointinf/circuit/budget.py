"""How large a circuit may grow while it is built."""

from collections.abc import Sequence
from typing import NamedTuple

from jointinf.circuit.layers import Step

HOPELESS_BITS = 40
"""The estimate of a layer's width is an upper bound, often a loose one. Past this it is never worth a try."""


class OverBudget(Exception):
    """A circuit or an encoding grew past the size that was allowed.

    Attributes:
        culprits: The positions of the flat constraints that made it large, the worst first.
    """

    def __init__(self, culprits: Sequence[int] = ()) -> None:
        super().__init__()
        self.culprits = culprits


class Budget(NamedTuple):
    """Limits in edges. A chain whose layers stop growing, and repeat or stay within `steady`, fits at any length."""

    layer: int
    """For one layer."""
    total: int
    """For the sum over the layers that count: new ones that are the largest so far, or larger than `steady`."""
    steady: int = 0
    bits: float = HOPELESS_BITS
    """An order is tried only if the log2 of its estimated width is at most this."""
    orders: int = 9
    """How many orders to rate."""


class Meter:
    """What is left of a budget."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._room, self._largest = budget, budget.total, 0
        self._seen: dict[Step, Step] = {}

    def charge(self, step: Step, effort: int) -> Step:
        """Count a layer that took `effort` edges to make, and return the one copy of it that is kept."""
        if (known := self._seen.get(step)) is not None:
            return known
        if effort > self._largest or effort > self._budget.steady:
            self._room -= effort
            self._largest = max(effort, self._largest)
        if self._room < 0:
            raise OverBudget
        self._seen[step] = step
        return step
