"""The objective: a cost for each slot, for many items at once, with each item's hard facts."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from jointinf.backend import Item
from jointinf.model.form import Rules
from jointinf.runtime.arrays import Bools, Floats, Ints


class Given(NamedTuple):
    """`values[item, j]` is the value of `variables[j]` wherever `known` says so."""

    variables: Ints
    values: Ints
    known: Bools

    @classmethod
    def of(cls, facts: dict[int, int]) -> Self | None:
        """One item's facts."""
        values = np.array([list(facts.values())])
        return cls(np.array(list(facts)), values, np.ones(values.shape, dtype=bool)) if facts else None

    def part(self, items: slice | Ints) -> Self:
        return type(self)(self.variables, self.values[items], self.known[items])

    def facts(self, item: int) -> dict[int, int]:
        known = self.known[item]
        return dict(zip(self.variables[known].tolist(), self.values[item][known].tolist(), strict=True))


@dataclass(slots=True)
class Batch:
    """What engines search. Each array has a leading item axis.

    A variable's row of costs may come from the user's scores or from a factor: engines cannot tell.
    """

    costs: Floats
    """For each slot, as in `Item`."""
    observed: Bools
    """For each scorable variable, whether it is part of the reading."""
    best: Ints
    """For each scorable variable, its first slot of cost 0."""
    peaks: Floats
    """For each scorable variable, the log-weight of its best value, from which its costs count; -inf if it has none."""
    given: Given | None = None
    zeros: Bools | None = None
    """With `top_k`, the slots that would be forbidden without it."""

    @classmethod
    def free(cls, rules: Rules, n: int, given: Given | None = None) -> Self:
        """Items in which nothing is observed."""
        shape = n, rules.n_scorable
        best = rules.starts[None, :-1].repeat(n, 0)
        return cls(np.zeros((n, rules.n_slots)), np.zeros(shape, dtype=bool), best, np.zeros(shape), given)

    def __len__(self) -> int:
        return len(self.costs)

    def item(self, index: int) -> Item:
        observed = self.observed[index].nonzero()[0]
        given = {} if self.given is None else self.given.facts(index)
        return Item(self.costs[index], observed, self.best[index].take(observed), given)

    def part(self, items: slice | Ints) -> Self:
        given = None if self.given is None else self.given.part(items)
        zeros = None if self.zeros is None else self.zeros[items]
        return type(self)(self.costs[items], self.observed[items], self.best[items], self.peaks[items], given, zeros)

    def paid(self, rules: Rules, values: Ints) -> Floats:
        """For each item and scorable variable, the cost of its value in a solution."""
        slots = rules.slots(values)
        return self.costs.take(slots if len(slots) == 1 else slots + rules.n_slots * np.arange(len(slots))[:, None])

    def fixed(self, rules: Rules) -> Bools:
        """For each item and each of the user's variables, whether it is observed or given."""
        fixed = np.zeros((len(self), rules.n_user), dtype=bool)
        fixed[:, : rules.n_scorable] = self.observed
        if self.given is not None:
            fixed[:, self.given.variables] |= self.given.known
        return fixed


def pinned(rules: Rules, costs: Floats, given: Given | None) -> Floats:
    """Costs that forbid all other values of the given variables, which must be scorable."""
    if given is None:
        return costs
    wanted = np.full((len(costs), rules.n_scorable), -1)
    wanted[:, given.variables] = np.where(given.known, given.values + rules.shifts[given.variables], -1)
    wanted = wanted.take(rules.owners, 1)
    return np.where((wanted < 0) | (wanted == np.arange(rules.n_slots)), costs, math.inf)
