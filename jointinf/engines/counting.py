"""Exact totals from a circuit, for those items whose pattern of observed variables has one."""

import math
from collections.abc import Callable
from contextlib import suppress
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

Weigher = Callable[[Batch], Floats]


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
        self._weigher = lru_cache(maxsize=64)(self._for_pattern)

    def totals(self, batch: Batch, goal: Goal) -> Floats:
        """For each item, the log of the sum of exp(-cost) over its accepted readings; NaN if no circuit gives it."""
        if self._digits is not None:
            batch, goal = self._digits.batch(batch), self._digits.goal(goal)
        targets = b"" if goal.unique is None else goal.unique.tobytes()
        patterns: dict[bytes, list[int]] = {}
        for item, fixed in enumerate(batch.fixed(self._rules)):
            patterns.setdefault(fixed.tobytes(), []).append(item)
        totals = np.full(len(batch), math.nan)
        for pattern, items in patterns.items():
            if (weigh := self._weigher(pattern, targets)) is not None:
                totals[items] = weigh(batch if len(patterns) == 1 else batch.part(np.array(items)))
        return totals

    def _for_pattern(self, fixed: bytes, targets: bytes) -> Weigher | None:
        rules, kept = self._rules, {variable for variable, flag in enumerate(fixed) if flag}
        loose = undetermined(rules, kept)
        # A circuit counts the readings that `unique` rejects too.
        if any(flag and variable in loose for variable, flag in enumerate(targets)):
            return None
        if (lexicon := self._lexicon) is not None:
            return lambda batch: lexicon.weigh(batch, False)[0]
        evaluator = None if loose else self._whole
        with suppress(OverBudget):
            budget = WEIGHING if all(fixed[: self._n_scorable]) else PER_ITEM
            if loose and (layers := projected(rules, self._layers, kept, budget)):
                evaluator = Evaluator(rules, layers)
        if evaluator is None:
            return None
        return lambda batch: evaluator.weigh(pinned(rules, batch.costs, batch.given), False)[0]
