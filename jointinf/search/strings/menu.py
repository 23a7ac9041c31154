"""A text's likeliest strings as a menu, which grows on demand."""

import math
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from jointinf.deadline import Deadline
from jointinf.model.menus import Menu, Pick
from jointinf.model.spelling import number_of
from jointinf.runtime.logspace import log_rest
from jointinf.search.strings.decoder import TURNS
from jointinf.search.strings.entry import strings
from jointinf.search.strings.listed import NBest, allowed
from jointinf.search.strings.stream import WORK, ScoredString, StringStream
from jointinf.text import Text

FIRST, GROWTH = 8, 4
"""How many strings a text that is tied to others starts with, and by what factor its list grows."""

MOST, MOST_TIMED = 2048, 131_072
"""The most strings of one text: by default, and under a `time_limit`."""


def budget(time_limit: float | None) -> float:
    """The work for one more string. A time limit takes the place of the default."""
    return WORK if time_limit is None else math.inf


def picked(text: Text, candidate: ScoredString, greedy: str, scores: Any, rank: int = 0) -> Pick:
    """A string as a result tells it. `greedy` is what the recogniser reads without the rules."""
    if greedy == candidate.string:
        return Pick(text.name, *candidate)
    prob = math.exp(NBest(text, scores, "").likelihood(greedy)) if isinstance(scores, Mapping) else math.nan
    return Pick(text.name, *candidate, greedy, prob, rank)


class Strings(Menu):
    """The strings that a stream has found so far. `parts` names the text's variables in the model."""

    is_text = True

    def __init__(
        self, text: Text, scores: Any, given: str | None, parts: Mapping[str, int], item: int | None, top_k: int | None
    ) -> None:
        self.name, self.text, self.top_k, self._scores = text.name, text, top_k, scores
        self.variables, self._parts = tuple(parts.values()), list(parts)
        self._source = None if scores is None else strings(text, scores, item)
        self.stream: StringStream = self._source if given is None and self._source else self._only(given or "")
        self.given, self._wanted = given, 0
        self._candidates: Sequence[ScoredString] = []
        self.keys, self.scores, self.rows, self.rest, self.open = [], [], [], math.inf, True

    def _only(self, string: str) -> StringStream:
        """The stream of a given string: that one, if the rules and the scores allow it."""
        stream = NBest(self.text, {string: 1.0}, self.name)
        # An answer need not read as itself in print: "1234.50" is what "1.234,50" counts as.
        stream.found = stream.found or allowed(self.text, {string: 1.0})
        self.text_allows = bool(stream.found)
        if self._source is not None and stream.found:
            found = self._scored(stream.found[0])
            stream.found = [found] * (found.score > -math.inf)
        return stream

    def why_empty(self) -> str:
        if self.given is None:
            return self.stream.why_empty()
        if self.text_allows:
            return f"{self.name} is given as {self.given!r}, to which its scores give probability zero."
        return f"{self.name} is given as {self.given!r}, which its own rules do not allow."

    def start(self, deadline: Deadline) -> None:
        if not self._wanted:
            self.widen(deadline)

    def total(self, tolerance: float, deadline: Deadline) -> tuple[float, float]:
        if not self.open:
            return super().total(tolerance, deadline)
        lower, upper = self.stream.total(self._candidates[0], tolerance, deadline)
        return lower if self.top_k is None else super().total(tolerance, deadline)[0], upper

    def widen(self, deadline: Deadline) -> bool:
        stream, timed, had = self.stream, deadline.remaining() < math.inf, len(self._candidates)
        if not self.open or self._wanted >= (MOST_TIMED if timed else MOST):
            return False
        work = math.inf if timed else WORK
        needed = self._wanted * GROWTH or self.top_k or 1
        self._wanted = max(needed, FIRST if self.variables else 1)
        guess = None
        if stream.extend(needed, deadline, work):
            stream.extend(self._wanted, deadline, TURNS[0])
        else:
            self._wanted, guess = MOST_TIMED, None if stream.found else stream.guess(deadline, work)
        self._list([*stream.found, *([guess] if guess and not stream.found else [])])
        self.rest = min([stream.bound, *[one.score for one in stream.found[-1:]]])
        self.open = self.rest > -math.inf and (self.top_k is None or len(stream.found) < self.top_k)
        return len(self._candidates) > had or not self.open

    def add(self, row: tuple[int, ...]) -> None:
        if self.open and self.top_k is None and self._parts == [f"{self.name}.number"]:
            unlisted = [one for one in islice(self.text.spelling.strings(row[0]), FIRST) if one not in self.keys]
            new = [self._scored(one) for one in allowed(self.text, dict.fromkeys(unlisted, 1.0))]
            # Those that are listed keep their places, by which the readings given so far are known.
            self._list([*self._candidates, *[one for one in new if one.score > -math.inf]])

    def _scored(self, one: ScoredString) -> ScoredString:
        assert self._source is not None
        return one._replace(log_likelihood=self._source.likelihood(one.string))

    def _list(self, found: Sequence[ScoredString]) -> None:
        self._candidates = found
        self.keys, self.scores = [one.string for one in found], [one.score for one in found]
        self.rows = [self.row(one.string) for one in found]

    @property
    def floored(self) -> bool:
        return False

    def row(self, key: Any) -> tuple[int, ...]:
        if self._parts == [f"{self.name}.number"]:
            return (number_of(key),)
        values = self.text.spelling.values(key, self._parts)
        return tuple([values[part] for part in self._parts])

    def rest_mass(self, tolerance: float, deadline: Deadline) -> float:
        if not self.scores:
            return 0.0
        whole = self.stream.total(self._candidates[0], tolerance, deadline)[1]
        return log_rest(whole, np.logaddexp.reduce(self.scores), 1e-13)

    def pick(self, option: int, row: tuple[int, ...]) -> Pick:
        candidate = self._candidates[option]
        greedy = candidate.string if self._source is None else self._source.greedy()
        return picked(self.text, candidate, greedy, self._scores, option)
