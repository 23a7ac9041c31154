"""The arrays that the results of some items read from."""

import math
from typing import NamedTuple, Self

import numpy as np

from jointinf.inputs.costs import Priced
from jointinf.model.form import Rules
from jointinf.results.verdict import Answers
from jointinf.runtime.arrays import Floats, Ints


class Changes(NamedTuple):
    """One entry for each variable that left its likeliest value, ordered by item."""

    items: Ints
    variables: Ints
    predicted: Ints
    predicted_prob: Floats
    prob: Floats
    rank: Ints


class Record:
    """Answers with their log-likelihoods. Corrections are worked out on first use, or by `compact`."""

    __slots__ = ("_changes", "log_likelihood", "seconds", "values", "verdicts")

    def __init__(self, rules: Rules, priced: Priced, answers: Answers) -> None:
        self.values, self.verdicts, self.seconds = answers.values, answers.verdicts, answers.seconds
        costs = priced.batch.costs
        slots = self.values[:, : rules.n_scorable] + rules.shifts
        paid = costs.take(slots) if len(costs) == 1 else np.take_along_axis(costs, slots, 1)
        for item, verdict in enumerate(self.verdicts):
            if verdict.reason is not None:
                paid[item] = math.inf
        self.log_likelihood: Floats = np.add.reduce(priced.peaks - paid, 1)
        self._changes: Changes | _Pending = _Pending(rules.starts, rules.shifts, priced, slots, paid)

    @property
    def changes(self) -> Changes:
        changes = self._changes
        if isinstance(changes, _Pending):
            self._changes = changes = changes.worked_out()
        return changes

    def compact(self) -> Self:
        """Let go of the costs, which would otherwise make a batch's results as large as its scores."""
        self._changes = self.changes
        return self


class _Pending(NamedTuple):
    starts: Ints
    shifts: Ints
    priced: Priced
    slots: Ints
    paid: Floats

    def worked_out(self) -> Changes:
        batch = self.priced.batch
        items, variables = ((self.paid > 0) & (self.paid < math.inf)).nonzero()
        paid, peaks = self.paid[items, variables], self.priced.peaks[items, variables]
        # All the slots of the changed variables, end to end; `entry` says whose each one is.
        starts, sizes = self.starts[variables], np.diff(self.starts)[variables]
        entry = np.arange(len(items)).repeat(sizes)
        slots = np.arange(len(entry)) + (starts - (sizes.cumsum() - sizes))[entry]
        costs, chosen = batch.costs[items[entry], slots], self.slots[items, variables]
        ahead = (costs < paid[entry]) | ((costs == paid[entry]) & (slots < chosen[entry]))
        ranks = np.bincount(entry[ahead], minlength=len(items))
        predicted = batch.best[items, variables] - self.shifts[variables]
        return Changes(items, variables, predicted, np.exp(peaks), np.exp(peaks - paid), ranks)
