"""Turn a solver that minimises integer weights once into a stream of exact readings."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from jointinf.backend import TOLERANCE, Found, Item
from jointinf.deadline import Deadline, GaveUp, TimeUp
from jointinf.engines.referee import Referee
from jointinf.model.form import Rules
from jointinf.runtime.arrays import Bools, Floats, Ints
from jointinf.search.race import Race, Turns, alone

Nogood: TypeAlias = dict[int, int]
"""Values of variables that must not all hold together."""

Outcome: TypeAlias = tuple[Ints, bool] | tuple[Ints, bool, float]
"""The user's variables' values; whether they are proved optimal; and optionally, a proved lower bound on the sum."""

FIRST_CAP = 1000.0
"""The first pass counts no cost above this; the smallest positive float costs 745."""


class Query(NamedTuple):
    """Find a solution of the rules with the least sum of weights."""

    weights: Ints
    """For each slot, what choosing it adds. Never negative, and maybe all zero."""
    forbidden: Bools
    """For each slot, whether it is ruled out."""
    given: dict[int, int]
    nogoods: Sequence[Nogood]


class Optimiser(ABC):
    """A `Solver` made from `minimise`. Threads share it, so `minimise` must keep no state.

    Every answer is checked against the rules and the query, and a wrong one raises `BackendError`.
    """

    capacity = 2**53
    """The largest sum of weights that the solver handles exactly."""

    def __init__(self, rules: Rules, name: str) -> None:
        self.rules = rules
        self.name = name
        self._referee = Referee(rules, name)

    @abstractmethod
    def minimise(self, query: Query, deadline: Deadline) -> Outcome | None:
        """The best solution found, or None if there is none.

        Raise `TimeUp` if the deadline comes with neither.
        """

    def _checked(self, query: Query, deadline: Deadline) -> tuple[Ints, bool, float] | None:
        if (answer := self.minimise(query, deadline)) is None:
            return None
        values = self._referee.checked(answer[0], query.forbidden, query.given, query.nogoods)
        return values, answer[1], answer[2] if len(answer) == 3 else 0.0

    def fresh(self) -> Self:
        return self

    def second(self, values: Ints, same: Sequence[int], differ: Sequence[int], deadline: Deadline) -> Ints | None:
        deadline.check()
        weights = np.zeros(self.rules.n_slots, dtype=np.int64)
        query = Query(weights, weights > 0, _part(values, same), [_part(values, differ)])
        answer = self._checked(query, deadline)
        return None if answer is None else answer[0]

    def readings(self, item: Item, deadline: Deadline) -> Generator[Found, None, None]:
        return alone(self, Race(self.rules, item, deadline))

    def turns(self, race: Race) -> Turns:
        """Optimise again after forbidding each reading. Each turn starts anew, from the best solution known."""
        observed = race.item.observed.tolist()
        while all(nogoods := [_part(values, observed) for values in race.seen]):
            try:
                if (found := self._cheapest(race, nogoods)) is None:
                    return
            except GaveUp:
                race.deadline.check()
                found = None
            yield found

    def _cheapest(self, race: Race, nogoods: list[Nogood]) -> Found | None:
        """Solve with costs capped and rounded down, so that each pass proves a lower bound.

        A solution's true cost rules out every dearer value, which frees the integers for a finer pass.
        """
        rules, costs, deadline = self.rules, race.item.costs, race.deadline
        cap, last_scale = FIRST_CAP if race.best is None else race.upper, 0.0
        while race.best is None or race.upper - race.lower > TOLERANCE:
            forbidden = ~np.isfinite(costs) | (costs > race.upper * (1 + 1e-12))
            weights, scale = integer_weights(rules, np.where(forbidden, 0.0, costs), cap, self.capacity)
            if race.best is not None and scale < 1.5 * last_scale:
                return Found(race.best.values, self.name, True, race.upper - race.lower)
            deadline.check()
            if (answer := self._checked(Query(weights, forbidden, race.item.given, nogoods), deadline)) is None:
                return None
            values, proved, bound = answer
            slots = rules.slots(values)
            race.offer(values, self.name)
            race.bound((int(weights[slots].sum()) if proved else bound) / scale)
            if not proved:
                raise TimeUp if deadline.effort == math.inf else GaveUp
            cap, last_scale = race.upper, 0.0 if costs[slots].max(initial=0) > cap else scale
        return Found(race.best.values, self.name)


def integer_weights(rules: Rules, costs: Floats, cap: float, capacity: int) -> tuple[Ints, float]:
    """Finite costs, capped, scaled and rounded down so that any sum fits `capacity`; and the scale."""
    costs = np.minimum(costs, cap)
    if not costs.any():
        return costs.astype(np.int64), 1 / TOLERANCE
    dearest = np.maximum.reduceat(costs, rules.starts[:-1])
    fitting = 0.999 * capacity / len(dearest) / max(1e-30, float((dearest / len(dearest)).sum()))
    scale = min(2 * int(np.count_nonzero(dearest)) / TOLERANCE, fitting)
    return (costs * scale).astype(np.int64), scale


def _part(values: Ints, variables: Sequence[int]) -> dict[int, int]:
    return dict(zip(variables, values.take(variables).tolist(), strict=True)) if variables else {}
