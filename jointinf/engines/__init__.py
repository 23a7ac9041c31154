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


class Goal(NamedTuple):
    """What an engine is to find, and the effort that it may spend."""

    unique: Bools | None = None
    """Which of the user's variables a reading must determine."""
    time_limit: float | None = None
    max_rounds: int = 10_000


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

    def fresh(self) -> Self:
        """An engine whose choice among ties owes nothing to earlier items."""
        return self
