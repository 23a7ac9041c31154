"""A* over intervals of values, for a few variables that have a score for each of very many values.

A solver needs a Boolean for each of those values. Here a row is only ever asked for its least cost within some bounds.
"""

import math
from collections.abc import Sequence
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

import numpy as np

from jointinf.backend import Found, Item
from jointinf.deadline import Deadline, GaveUp, TimeUp
from jointinf.model.completion import Box, Broken, Completion
from jointinf.model.form import Linear, Product, Rules
from jointinf.model.variants import WIDE
from jointinf.passes.choices import Lister, Listing
from jointinf.runtime.arrays import Ints
from jointinf.search.options import DIVE, OptionSearch, Shared
from jointinf.search.race import Race, Turns

NAME = "intervals"

MOST_SCORED = 32
"""The bound ignores how variables interact, so with more of them it is too weak."""

MOST_STEPS = 400_000
"""With no more, its heap stays within some 200 MB."""

EFFORT = 20
"""The effort of one step on a small model."""

SECOND_STEPS = 2_000
"""The budget for a second completion."""


class _Node(NamedTuple):
    """The readings within some bounds."""

    bound: float
    order: int
    """Among equal bounds the latest node comes first, which runs straight down."""
    cost: float
    low: list[int]
    high: list[int]


class _Timed(Box):
    """A box that gives up after so many steps, and past the deadline has just a few."""

    def __init__(self, completion: Completion, effort: int, deadline: Deadline) -> None:
        super().__init__(completion)
        self._steps, self._effort, self._deadline, self.late = MOST_STEPS // effort, EFFORT * effort, deadline, False

    def assign(self, variable: int, low: int, high: int) -> Broken | None:
        if not (self.late or self._deadline.remaining()):
            self.late, self._steps = True, DIVE
        self._steps -= 1
        self._deadline.effort -= self._effort
        if self._steps < 0:
            raise TimeUp if self.late else GaveUp
        return super().assign(variable, low, high)


def suits(rules: Rules) -> bool:
    """Whether few variables are scored, and one of them is wide."""
    if rules.n_scorable > MOST_SCORED:
        return False
    return max([rules.sizes[v] for v in range(rules.n_scorable) if v not in rules.indices], default=0) > WIDE


class Intervals:
    """The search as a `Racer`."""

    def __init__(self, rules: Rules) -> None:
        self._rules, self._shared = rules, Shared(rules)
        self._options = OptionSearch(self._shared, Listing(Lister(rules), ()), SECOND_STEPS)
        self._multiplies = any(isinstance(constraint, Product) for constraint in rules.constraints)
        # A step copies all bounds, and may go through the weights that are listed value by value.
        weights = [w for c in rules.constraints if isinstance(c, Linear) for _, w in c.terms if isinstance(w, tuple)]
        self._effort = max(1, (len(rules.lower) + len(rules.constraints)) // 6 + sum(map(len, weights)) // 1000)

    def second(self, values: Ints, same: Sequence[int], differ: Sequence[int], deadline: Deadline) -> Ints | None:
        return self._options.second(values, same, differ, deadline)

    def turns(self, race: Race) -> Turns:
        """Past the deadline it goes straight for any solution."""
        if self._shared.root is None:
            return
        item, deadline = race.item, race.deadline
        box, observed = _Timed(self._shared.completion, self._effort, deadline), item.observed.tolist()
        cheapest, order = _Cheapest(self._rules, item), count(0, -1)
        heap: list[_Node] = []
        floor: float | None = None

        def push(low: list[int], high: list[int]) -> None:
            if (cost := sum([cheapest[v, low[v], high[v]][0] for v in observed])) < math.inf:
                # Rounding in the sums must not break a tie.
                heappush(heap, _Node(round(cost, 9) if floor is None else 0.0, next(order), cost, low, high))

        low, high = box.start(*self._shared.root)
        if all(low[v] <= value <= high[v] and not box.assign(v, value, value) for v, value in item.given.items()):
            push(low, high)
        while heap:
            if floor is None:
                race.bound(heap[0].cost - 1e-8)
                if deadline.effort < 0:
                    yield None
                floor = heap[0].cost if box.late else None
            _, _, _, low, high = heappop(heap)
            v = self._widest(observed, low, high)
            if v is not None and low[v] < high[v]:
                for first, last in _parts(low[v], cheapest[v, low[v], high[v]][1], high[v]):
                    bounds = box.start(low, high)
                    if not box.assign(v, first, last):
                        push(*bounds)
                continue
            low, _ = box.start(low, high)
            if not box.settle(self._shared.needed):
                values = np.array(low[: self._rules.n_user], dtype=np.int64)
                if floor is None:
                    yield Found(values, NAME)
                else:
                    race.offer(values, NAME)
                    raise TimeUp

    def _widest(self, variables: list[int], low: list[int], high: list[int]) -> int | None:
        """What is known of a sum depends on its terms' widths; of a product, on their widths relative to their size."""
        if self._multiplies:
            return max(variables, key=lambda v: (high[v] - low[v]) / max(1, low[v], -high[v]), default=None)
        return max(variables, key=lambda v: high[v] - low[v], default=None)


class _Cheapest(dict[tuple[int, int, int], tuple[float, int]]):
    """For a variable and its bounds, the least cost within them and the lowest value that has it."""

    def __init__(self, rules: Rules, item: Item) -> None:
        self._costs, self._shifts = item.costs, rules.shifts.tolist()

    def __missing__(self, key: tuple[int, int, int]) -> tuple[float, int]:
        variable, low, high = key
        costs = self._costs[low + self._shifts[variable] : high + self._shifts[variable] + 1]
        at = int(costs.argmin())
        self[key] = found = costs.item(at), low + at
        return found


def _parts(low: int, best: int, high: int) -> list[tuple[int, int]]:
    """Split an interval, with its best value last and alone.

    On a slope that value lies at an end, so what remains is halved, or it would shrink by one value at a time.
    """
    if low < best < high:
        return [(best + 1, high), (low, best - 1), (best, best)]
    first, last = (low + 1, high) if best == low else (low, high - 1)
    middle = (first + last) // 2
    return [*[(middle + 1, last)] * (middle < last), (first, middle), (best, best)]
