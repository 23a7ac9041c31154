"""What every source of a text's strings offers: the strings in order, the best one, and bounds on its posterior."""

import math
from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

from jointinf.deadline import Deadline
from jointinf.runtime.logspace import posterior_bounds

WORK = 20_000_000
"""The default budget for one more string, or for bounds. A unit is one character on one frame: about 2 nanoseconds."""


class ScoredString(NamedTuple):
    """A string that the rules allow."""

    string: str
    log_likelihood: float
    penalty: float
    """What it pays, in nats, for failing a check that a misprint may fail. 0 if it passes."""

    @property
    def score(self) -> float:
        return self.log_likelihood - self.penalty


class BestString(NamedTuple):
    """The end of a search for the best string."""

    status: Literal["optimal", "feasible", "infeasible", "unknown"]
    candidate: ScoredString | None = None
    gap: float = 0.0
    """If it is only feasible: the best string scores at most so many nats more."""


class StringStream(ABC):
    """A text's distinct strings, by falling score, found as they are asked for."""

    found: list[ScoredString]
    """The best strings so far, in order, with none left out."""

    bound: float
    """No string outside `found` scores more. It is -inf once there is none."""

    @abstractmethod
    def extend(self, count: int, deadline: Deadline, work: float = WORK) -> bool:
        """Search until `found` holds at least `count` strings, or all that there are.

        Returns:
            False if the deadline passed first, or `work` was spent on one string. Another call goes on from there.
        """

    @abstractmethod
    def guess(self, deadline: Deadline, work: float = WORK) -> ScoredString | None:
        """A good string outside `found`, by a search that proves nothing. It is brief past the deadline."""

    @abstractmethod
    def total(
        self, best: ScoredString, tolerance: float, deadline: Deadline, work: float = WORK
    ) -> tuple[float, float]:
        """Lower and upper bounds on the log of the sum of exp(score) over all strings.

        Args:
            best: Some string of the stream; the best one is the quickest.
            tolerance: Stop when the bounds on that string's posterior are this close.
            deadline: When to stop anyway.
            work: After how much work to stop anyway.
        """

    @abstractmethod
    def likelihood(self, string: str) -> float:
        """The log-likelihood of a normalised string that matches the pattern."""

    @abstractmethod
    def greedy(self) -> str:
        """What the recogniser reads without the rules."""

    @abstractmethod
    def why_empty(self) -> str:
        """For a stream that has proved to hold no string: why, and what to do."""

    def best(self, deadline: Deadline, work: float = WORK) -> BestString:
        """The best string, or the best that can be had."""
        guess = None if self.extend(1, deadline, work) else self.guess(deadline, work)
        if self.found:
            return BestString("optimal", self.found[0])
        if guess is None:
            return BestString("infeasible" if self.bound == -math.inf else "unknown")
        gap = self.bound - guess.score
        return BestString("feasible", guess, gap) if gap > 0 else BestString("optimal", guess)

    def posterior(
        self, best: ScoredString, tolerance: float, deadline: Deadline, work: float = WORK
    ) -> tuple[float, float]:
        """Proved lower and upper bounds on a string's posterior among those that the rules allow."""
        return posterior_bounds(best.score, *self.total(best, tolerance, deadline, work))
