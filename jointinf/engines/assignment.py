"""The `assignment` route: a model that is one AllDifferent is a matching of variables to values."""

import math
from typing import Self

import numpy as np

from jointinf.engines.sweep import Sweep, is_ban, unbanned
from jointinf.model.form import AllDifferent, Rules
from jointinf.runtime.arrays import Bools, Floats, Ints

SPARSEST = 20
"""The matrix is dense, so it may have at most this many cells for each slot."""


class Assignment(Sweep):
    """SciPy's `linear_sum_assignment` on a matrix with a row for each variable and a column for each value."""

    @classmethod
    def of(cls, rules: Rules) -> Self | None:
        """The matching, if the rules are one AllDifferent over all variables and bans on single values."""
        others = [c for c in rules.constraints if not is_ban(c)]
        n = len(rules.lower)
        if n != rules.n_user or not all(isinstance(c, AllDifferent) for c in others):
            return None
        # Pairwise inequalities between all variables say the same as one constraint.
        pairs = {frozenset(c.scope) for c in others if len(c.scope) == 2}
        if not any(len(c.scope) == n for c in others) and (n < 3 or len(pairs) < n * (n - 1) // 2):
            return None
        return cls(rules) if n * (max(rules.upper) - min(rules.lower)) <= SPARSEST * sum(rules.sizes) else None

    def __init__(self, rules: Rules) -> None:
        from scipy.optimize import linear_sum_assignment

        self._match = linear_sum_assignment
        self._first = np.array(rules.lower) - min(rules.lower)
        self._shape = len(rules.lower), max(rules.upper) - min(rules.lower) + 1
        self._slots = np.flatnonzero(unbanned(rules))
        owners = rules.owners[self._slots]
        self._cells = owners * self._shape[1] + rules.values(self._slots) - min(rules.lower)
        super().__init__(rules, "assignment", 100 * math.prod(self._shape), weighs=False)

    def cheapest(self, costs: Floats) -> tuple[Ints, Bools]:
        offsets = np.zeros((len(costs), self._shape[0]), dtype=np.int64)
        found = np.zeros(len(costs), dtype=bool)
        for item, row in enumerate(costs if self._shape[0] <= self._shape[1] else ()):
            matrix = row
            if len(self._cells) < math.prod(self._shape):
                matrix = np.full(math.prod(self._shape), math.inf)
                matrix[self._cells] = row[self._slots]
            try:
                offsets[item] = self._match(matrix.reshape(self._shape))[1] - self._first
            except ValueError:  # The costs are checked, so this says that no matching is finite.
                continue
            found[item] = True
        return offsets, found
