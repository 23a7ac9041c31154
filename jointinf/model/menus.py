"""One item's choice among listed options, each of which sets some variables: candidates, or a text's strings."""

import math
from typing import Any, NamedTuple

import numpy as np

from jointinf.deadline import Deadline


class Pick(NamedTuple):
    """What an answer took from a menu."""

    name: str
    value: int | str
    log_likelihood: float
    penalty: float = 0.0
    predicted: int | str | None = None
    """The recogniser's own first choice, if the answer corrects it."""
    predicted_prob: float = math.nan
    rank: int = 0


class Menu:
    """A variable's candidates. The option after the last listed one is the *rest*: anything else.

    Attributes:
        variables: The numbers of the variables that an option sets.
        keys: What the user calls each option, by falling score.
        rows: Each option's values of `variables`.
        rest: The score of each value that is not listed; -inf if those are impossible.
        open: Whether `rest` is only a bound, on options that `widen` has yet to list. It then sets no variable.
        top_k: How many options an answer may take, if not all.
        given: The string that the caller gave, if any; `text_allows` says whether the text's own rules allow it.
    """

    open = is_text = False
    top_k: int | None = None
    given: str | None = None
    text_allows = True

    def __init__(self, name: str, variable: int, values: list[int], scores: list[float], rest: float) -> None:
        self.name, self.scores, self.rest = name, scores, rest
        self.variables: tuple[int, ...] = (variable,)
        self.keys: list[int] | list[str] = values
        self.rows: list[tuple[int, ...]] = list(zip(values))

    @property
    def floored(self) -> bool:
        """Whether a `floor` on the scores makes each unlisted value of the one variable a reading of its own."""
        return self.rest > -math.inf and not self.open

    def row(self, key: Any) -> tuple[int, ...]:
        """The values that an option gives `variables`."""
        return (int(key),)

    def why_empty(self) -> str:
        """For a menu without any option: why, if there is more to say than that all are zero."""
        return ""

    def start(self, deadline: Deadline) -> None:
        """List the first options, if that is yet to be done."""

    def total(self, tolerance: float, deadline: Deadline) -> tuple[float, float]:
        """Bounds on the log of the sum of exp(score) over the options of a menu without a floor."""
        total = float(np.logaddexp.reduce(self.scores[: self.top_k]))
        return total, total

    def widen(self, deadline: Deadline) -> bool:
        """List more options. False if a limit allows none."""
        return False

    def add(self, row: tuple[int, ...]) -> None:
        """List, out of turn, an option of the rest that gives `variables` these values, if one is easy to find."""

    def rest_mass(self, tolerance: float, deadline: Deadline) -> float:
        """For an open menu, an upper bound on the log of the sum of exp(score) over the options not listed."""
        return self.rest

    def pick(self, option: int, row: tuple[int, ...]) -> Pick:
        """An answer's option, with the values that it gives `variables`."""
        score = self.scores[option] if option < len(self.scores) else self.rest
        if not self.scores or score >= self.scores[0]:
            return Pick(self.name, row[0], score)
        return Pick(self.name, row[0], score, 0.0, self.keys[0], math.exp(self.scores[0]), option)
