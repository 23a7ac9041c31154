"""What the searches that take turns on one item know together."""

import math
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Protocol

from jointinf.backend import TOLERANCE, Found, Item
from jointinf.deadline import Deadline, TimeUp
from jointinf.model.form import Rules
from jointinf.runtime.arrays import Ints


class Race:
    """The search for an item's next reading.

    Attributes:
        seen: The solutions of the readings so far.
        best: The cheapest solution known with a reading that is new, and who found it. It costs `upper`.
        lower: No new reading costs less.
    """

    def __init__(self, rules: Rules, item: Item, deadline: Deadline) -> None:
        self._rules, self.item, self.deadline = rules, item, deadline
        self.seen: list[Ints] = []
        self.best: Found | None = None
        self.lower, self.upper = 0.0, math.inf
        self._readings: set[bytes] = set()

    def is_new(self, values: Ints) -> bool:
        return not self.seen or values.take(self.item.observed).tobytes() not in self._readings

    def cost(self, values: Ints) -> float:
        return float(sum(self.item.costs.take(self._rules.slots(values)).tolist()))

    def offer(self, values: Ints, backend: str) -> None:
        """A solution that is not proved best."""
        cost = self.cost(values)
        if (cost < self.upper or self.best is None) and self.is_new(values):
            self.best, self.upper = Found(values, backend), cost

    def bound(self, lower: float) -> None:
        self.lower = max(self.lower, lower)

    def unproved(self) -> list[Found]:
        """What there is to show when time is up."""
        gap = max(TOLERANCE, self.upper - self.lower)
        return [] if self.best is None else [self.best._replace(proved=False, gap=gap)]

    def move_past(self, values: Ints) -> None:
        self.seen.append(values)
        self._readings.add(values.take(self.item.observed).tobytes())
        self.best, self.upper = None, math.inf


Turns = Generator[Found | None, None, None]
"""Proved readings, cheapest first, which may repeat those that are seen; and None whenever the effort is used up."""


class Racer(Protocol):
    """A search that takes its work off `deadline.effort`. Its methods raise `TimeUp` as a `Solver`'s do."""

    def turns(self, race: Race) -> Turns:
        """At `TimeUp` it leaves what it knows in the race. It raises `GaveUp` to drop out of the item."""

    def second(self, values: Ints, same: Sequence[int], differ: Sequence[int], deadline: Deadline) -> Ints | None:
        """As for a `Solver`, but it raises `GaveUp` when the effort is used up."""


def alone(racer: Racer, race: Race) -> Generator[Found, None, None]:
    """The readings of a racer that has no rivals, and so no limit on its effort."""
    try:
        with closing(racer.turns(race)) as turns:
            for found in filter(None, turns):
                yield found
                race.move_past(found.values)
    except TimeUp:
        yield from race.unproved()
        raise
