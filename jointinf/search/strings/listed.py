"""The strings of an n-best list that a text allows."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from jointinf.deadline import Deadline
from jointinf.runtime.arrays import as_array
from jointinf.search.strings.stream import WORK, ScoredString, StringStream

if TYPE_CHECKING:
    from jointinf.text import Text


class NBest(StringStream):
    """Strings that are equal once normalised add up. One that is not listed is impossible."""

    def __init__(self, text: "Text", row: Mapping[Any, Any], where: str) -> None:
        self._name = text.name
        self._probs: dict[str, float] = {}
        for printed, given in row.items():
            if not isinstance(printed, str):
                raise TypeError(f"The scores of {where} must have strings as keys, not {printed!r}.")
            prob: Any = given if isinstance(given, Real) or as_array(given).ndim else as_array(given).item()
            if not (isinstance(prob, Real) and 0 <= float(prob) <= 1):
                raise ValueError(
                    f"The score of {printed!r} in {where} is {given!r}, not a probability in 0..1. "
                    "Divide a percentage by 100, and take exp of a log-probability."
                )
            string = text.language.normalised(printed)
            self._probs[string] = self._probs.get(string, 0.0) + float(prob)
        self.found, self.bound = allowed(text, self._probs), -math.inf

    def extend(self, count: int, deadline: Deadline, work: float = WORK) -> bool:
        return True

    def guess(self, deadline: Deadline, work: float = WORK) -> None:
        return None

    def total(
        self, best: ScoredString, tolerance: float, deadline: Deadline, work: float = WORK
    ) -> tuple[float, float]:
        whole = float(np.logaddexp.reduce([candidate.score for candidate in self.found]))
        return whole, whole

    def likelihood(self, string: str) -> float:
        return math.log(prob) if (prob := self._probs.get(string)) else -math.inf

    def greedy(self) -> str:
        return max(self._probs, key=self._probs.__getitem__, default="")

    def why_empty(self) -> str:
        if not self._probs:
            return f"{self._name} has an empty list of strings."
        return (
            f"The rules of {self._name} allow none of the {len(self._probs):,} strings that are listed, such as "
            f"{self.greedy()!r}, with a probability above zero. List more of them, or pass the recogniser's Frames."
        )


def allowed(text: "Text", probs: Mapping[str, float]) -> list[ScoredString]:
    """Those of some normalised strings that are possible, by falling score."""
    found = [
        ScoredString(string, math.log(prob), price)
        for string, prob in probs.items()
        if prob and (price := text.language.price(string)) < math.inf and (text.check is None or text.check(string))
    ]
    return sorted(found, key=lambda candidate: -candidate.score)
