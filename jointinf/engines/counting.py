"""What a model's circuit says of the total weight of each item's readings, whatever is observed."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np

from jointinf.circuit.budget import Budget, OverBudget
from jointinf.circuit.build import build
from jointinf.circuit.evaluate import Evaluator
from jointinf.circuit.project import projected, undetermined
from jointinf.engines import Goal
from jointinf.engines.diagram import WEIGHING
from jointinf.engines.lexicon import Lexicon
from jointinf.model.form import Rules
from jointinf.model.objective import Batch, pinned
from jointinf.passes.digits import in_digits
from jointinf.runtime.arrays import Floats

PER_ITEM = Budget(layer=20_000, total=60_000, steady=2_000)
"""For a pattern that leaves out scored variables. Each item may have its own, so it gets some tens of milliseconds."""

ROUNDING = 1e-11
"""Two totals that differ by fewer nats are the same."""


class Counter:
    """For a connected model that has a solution. Raises `OverBudget` if it has no circuit.

    Whether an item is counted depends on the model and its own pattern alone, never on earlier items.
    """

    def __init__(self, rules: Rules) -> None:
        self._n_scorable, self._digits = rules.n_scorable, in_digits(rules)
        self._rules = rules if self._digits is None else self._digits.rules
        self._lexicon = Lexicon.of(self._rules)
        self._layers = [] if self._lexicon else build(self._rules, WEIGHING) or []
        self._whole = Evaluator(self._rules, self._layers) if self._layers else None
        self._evaluator = lru_cache(maxsize=64)(self._projection)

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
            high[missing] = self._total(self._whole, batch.part(missing.nonzero()[0]))
        return np.fmax(low, -math.inf), np.fmin(high, math.inf)

    def _exact(self, batch: Batch) -> Floats:
        """The totals over readings that have a completion; NaN where the pattern has no circuit."""
        if self._lexicon is not None:
            return self._lexicon.weigh(batch, False)[0]
        patterns: dict[bytes, list[int]] = {}
        for item, fixed in enumerate(batch.fixed(self._rules)):
            patterns.setdefault(fixed.tobytes(), []).append(item)
        totals = np.empty(len(batch))
        for pattern, items in patterns.items():
            alike = batch if len(patterns) == 1 else batch.part(np.array(items))
            totals[items] = self._total(self._evaluator(pattern), alike)
        return totals

    def _total(self, evaluator: Evaluator | None, batch: Batch) -> Floats:
        if evaluator is None:
            return np.full(len(batch), math.nan)
        return evaluator.weigh(pinned(self._rules, batch.costs, batch.given), False)[0]

    def _projection(self, fixed: bytes) -> Evaluator | None:
        rules, kept = self._rules, {variable for variable, flag in enumerate(fixed) if flag}
        if not undetermined(rules, kept):
            return self._whole
        with suppress(OverBudget):
            layers = projected(rules, self._layers, kept, WEIGHING if all(fixed[: self._n_scorable]) else PER_ITEM)
            return Evaluator(rules, layers) if layers else None
        return None
