"""The interface for a batch. An engine solves it, or rewrites it by a pass and hands it to other engines."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from typing import NamedTuple, Self

from jointinf.model.form import Rules
from jointinf.model.objective import Batch
from jointinf.results.verdict import Answers, Verdict
from jointinf.runtime.arrays import Bools, Floats, Ints

Outcomes = Generator[tuple[Ints | None, Verdict], None, None]
"""Accepted readings, best first, and last the verdict on why there are no more."""

MOMENT = 0.1
"""Seconds that a search still gets when reading the arguments has used up its time limit."""


class Goal(NamedTuple):
    """What an engine is to find, and its limits."""

    unique: Bools | None = None
    """Which of the user's variables a reading must determine."""
    time_limit: float | None = None
    max_rounds: int = 10_000
    items: int = 0
    """For a chunk, how many items its whole batch has."""

    def after(self, seconds: float) -> "Goal":
        """The goal for a call that has used up some of its time. A moment is always left, to find some answer."""
        if self.time_limit is None:
            return self
        return self._replace(time_limit=max(self.time_limit - seconds, min(self.time_limit, MOMENT)))


class Traits(NamedTuple):
    """What an engine is, and what it can do."""

    name: str
    fewest: int
    """The fewest items that are worth a fresh engine."""
    most: int
    """The most items that it should get at once."""
    weighs: bool = False
    """Whether it has `weigh`."""


class Engine(ABC):
    """A compiled model that threads can share."""

    rules: Rules
    traits: Traits

    @abstractmethod
    def answer(self, batch: Batch, goal: Goal) -> Answers:
        """The best accepted reading of each item."""

    @abstractmethod
    def outcomes(self, batch: Batch, goal: Goal) -> Outcomes:
        """The accepted readings of a batch's first item."""

    def weigh(self, batch: Batch, marginals: bool) -> tuple[Floats, Floats]:
        """For each item, the log of the sum of exp(-cost) over its readings that have a completion.

        With `marginals`, also each observed slot's share of that sum; otherwise that array has no columns.
        """
        raise TypeError(f"The {self.traits.name} engine cannot count readings.")

    def describe(self) -> list[str]:
        """Plain lines on how it solves."""
        return [f"Route: {self.traits.name}."]

    def fresh(self) -> Self:
        """An engine whose choice among ties owes nothing to earlier items."""
        return self
