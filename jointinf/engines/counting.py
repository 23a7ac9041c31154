"""Weighted model counting on a circuit, for items that differ in their *pattern*: which variables are fixed."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from jointinf.engines import Goal
from jointinf.engines.diagram import WEIGHING, Diagram
from jointinf.engines.lexicon import Lexicon
from jointinf.errors import TooLargeError
from jointinf.model.form import Rules
from jointinf.model.natives import decomposed
from jointinf.model.objective import Batch
from jointinf.passes.digits import in_digits
from jointinf.runtime.arrays import Floats

ROUNDING = 1e-11
"""Two totals that differ by fewer nats are the same."""


class CountBounds:
    """For a connected model that has a solution. Raises `OverBudget` if it has no circuit.

    Whether an item is counted depends on the model and its own pattern alone, never on earlier items.
    """

    def __init__(self, rules: Rules) -> None:
        self._digits = in_digits(rules)
        self._rules = decomposed(rules if self._digits is None else self._digits.rules)
        self._sweep = Lexicon.of(self._rules) or Diagram(self._rules, WEIGHING, rules.n_scorable)

    def totals(self, batch: Batch, goal: Goal) -> tuple[Floats, Floats]:
        """For each item, bounds on the log of the sum of exp(-cost) over its accepted readings.

        They are equal if its pattern has a circuit, and `unique` rejects no reading of any weight.
        """
        if self._digits is not None:
            batch, goal = self._digits.batch(batch), self._digits.goal(goal)
        low = high = once = self._exact(batch)
        if goal.unique is not None and (goal.unique & ~batch.fixed(self._rules)).any():
            # With the targets observed too, an accepted reading still counts once, and any other at least twice.
            excess = self._exact(replace(batch, observed=batch.observed | goal.unique)) - once
            with np.errstate(all="ignore"):
                low = np.where(excess < ROUNDING, once, once + np.log(2 - np.exp(excess + ROUNDING)))
        if (missing := np.isnan(once)).any():
            high = once.copy()
            # Counting every completion counts every reading.
            part = batch.part(missing.nonzero()[0])
            high[missing] = self._exact(replace(part, observed=np.ones_like(part.observed)))
        return np.fmax(low, -math.inf), np.fmin(high, math.inf)

    def _exact(self, batch: Batch) -> Floats:
        """The totals over readings that have a completion; NaN where the pattern has no circuit."""
        patterns: dict[bytes, list[int]] = {}
        for item, fixed in enumerate(batch.fixed(self._rules)):
            patterns.setdefault(fixed.tobytes(), []).append(item)
        totals = np.full(len(batch), math.nan)
        for items in patterns.values():
            alike = batch if len(patterns) == 1 else batch.part(np.array(items))
            with suppress(TooLargeError):
                totals[items] = self._sweep.weigh(alike, False)[0]
        return totals
