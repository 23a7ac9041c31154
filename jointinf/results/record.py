"""The arrays that the results of some items read from."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from jointinf.model.form import Rules
from jointinf.model.menus import Pick
from jointinf.model.objective import Batch
from jointinf.results.verdict import Answers, Verdict
from jointinf.runtime.arrays import Bools, Floats, Ints, spread


class Changes(NamedTuple):
    """One entry for each variable that left its likeliest value, ordered by item."""

    items: Ints
    variables: Ints
    predicted: Ints
    predicted_prob: Floats
    prob: Floats
    rank: Ints


_UNCHANGED = Changes(*[np.zeros(0, dtype=np.int64)] * 6)  # type: ignore[arg-type]


class Record:
    """Answers with their scores. Corrections are worked out on first use, or by `compact`.

    Attributes:
        falses: For each item and factor, whether it takes its first entry somewhere: for a `Soft`, that it is broken.
        picks: For each item, what it took from its menus; empty if the items have none.
    """

    __slots__ = ("_changes", "falses", "log_likelihood", "picks", "score", "seconds", "values", "verdicts")

    def __init__(
        self, rules: Rules, scores: Batch, answers: Answers, weights: Floats | None = None, falses: Bools | None = None
    ) -> None:
        self.values, self.verdicts, self.seconds = answers.values, answers.verdicts, answers.seconds
        paid = scores.paid(rules, self.values)
        for item, verdict in enumerate(self.verdicts):
            if verdict.reason is not None:
                paid[item] = math.inf
        self.log_likelihood: Floats = np.add.reduce(scores.peaks - paid, 1)
        self.score, self.falses = self.log_likelihood if weights is None else self.log_likelihood + weights, falses
        self._changes: Changes | tuple[Rules, Batch, Floats] = rules, scores, paid
        self.picks: Sequence[Sequence[Pick]] = ()

    @classmethod
    def without_variables(cls, verdicts: list[Verdict], seconds: list[float]) -> Self:
        """Answers to a model that has only texts. `add` gives them their strings."""
        record = cls.__new__(cls)
        record.values, record.verdicts, record.seconds = np.empty((len(verdicts), 0), np.int64), verdicts, seconds
        record.log_likelihood = record.score = np.zeros(len(verdicts))
        record.falses, record._changes = None, _UNCHANGED
        return record

    def add(self, picks: Sequence[Sequence[Pick]]) -> Self:
        """Count in what each item took from its menus."""
        self.picks = picks
        self.log_likelihood = self.log_likelihood + [sum([pick.log_likelihood for pick in own]) for own in picks]
        self.score = self.score + [sum([pick.log_likelihood - pick.penalty for pick in own]) for own in picks]
        return self

    @property
    def changes(self) -> Changes:
        if not isinstance(changes := self._changes, Changes):
            self._changes = changes = _changes(*changes, self.values)
        return changes

    def compact(self) -> Self:
        """Let go of the costs, which would otherwise make a batch's results as large as its scores."""
        self._changes = self.changes
        return self

    def __getstate__(self) -> object:
        self.compact()
        return super().__getstate__()


def _changes(rules: Rules, scores: Batch, paid: Floats, values: Ints) -> Changes:
    items, variables = ((paid > 0) & (paid < math.inf)).nonzero()
    paid, peaks, chosen = paid[items, variables], scores.peaks[items, variables], rules.slots(values)[items, variables]
    entry, slots = spread(rules.starts, variables)
    costs = scores.costs[items[entry], slots]
    ahead = (costs < paid[entry]) | ((costs == paid[entry]) & (slots < chosen[entry]))
    ranks = np.bincount(entry[ahead], minlength=len(items))
    predicted = rules.values(scores.best[items, variables])
    return Changes(items, variables, predicted, np.exp(peaks), np.exp(peaks - paid), ranks)
