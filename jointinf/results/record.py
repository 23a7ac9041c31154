"""The arrays that the results of some items read from."""

import math
from typing import NamedTuple, Self

import numpy as np

from jointinf.model.form import Rules
from jointinf.model.objective import Batch
from jointinf.results.verdict import Answers
from jointinf.runtime.arrays import Bools, Floats, Ints, spread


class Changes(NamedTuple):
    """One entry for each variable that left its likeliest value, ordered by item."""

    items: Ints
    variables: Ints
    predicted: Ints
    predicted_prob: Floats
    prob: Floats
    rank: Ints


class Record:
    """Answers with their scores. Corrections are worked out on first use, or by `compact`.

    Attributes:
        falses: For each item and factor, whether it takes its first entry somewhere: for a `Soft`, that it is broken.
    """

    __slots__ = ("_changes", "falses", "log_likelihood", "score", "seconds", "values", "verdicts")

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
