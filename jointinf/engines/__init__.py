"""Engines answer a batch: by a backend's search, by a sweep over the whole batch, or part by part."""

from collections.abc import Generator
from typing import Protocol

from jointinf.inputs.costs import Batch
from jointinf.inputs.request import Goal
from jointinf.model.form import Rules
from jointinf.results.verdict import Answers, Verdict
from jointinf.runtime.arrays import Ints

Outcomes = Generator[tuple[Ints | None, Verdict], None, None]
"""Accepted readings, best first, and last the verdict on why there are no more."""


class Engine(Protocol):
    """A compiled model that threads can share."""

    rules: Rules
    name: str
    chunk: tuple[int, int]
    """The fewest items that are worth a fresh engine, and the most that it should get at once."""

    def answer(self, batch: Batch, goal: Goal) -> Answers:
        """The best accepted reading of each item."""

    def outcomes(self, batch: Batch, goal: Goal) -> Outcomes:
        """The accepted readings of a batch's first item."""

    def fresh(self) -> "Engine":
        """An engine whose choice among ties owes nothing to earlier items."""
