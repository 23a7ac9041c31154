"""The `assignment` route: a model in which no value may be taken twice is a matching of variables to values."""

import math
from functools import partial
from typing import Self

import numpy as np

from jointinf.deadline import Deadline, holding_ctrl_c
from jointinf.engines.sweep import Sweep, is_ban, unbanned
from jointinf.model.form import AllDifferent, Constraint, Linear, Native, Rules
from jointinf.runtime.arrays import Bools, Floats, Ints
from jointinf.runtime.background import GRACE, by

SPARSEST = 20
"""The matrix is dense, so it may have at most this many cells for each slot."""

QUICK = 100_000
"""SciPy cannot be stopped. With more cells it may take long enough that a time limit needs a thread."""


class Assignment(Sweep):
    """SciPy's `linear_sum_assignment` on a matrix with a row for each variable and a column for each single value.

    Where any number of variables may share some values, such as 0 for "unmatched", each row has a column of its own
    for the cheapest of those.
    """

    @classmethod
    def of(cls, rules: Rules) -> Self | None:
        """The matching, if the rules say only that certain values are taken at most once, and ban single values."""
        n = len(rules.lower)
        if n != rules.n_user or n * (max(rules.upper) - min(rules.lower)) > SPARSEST * sum(rules.sizes):
            return None
        others = [c for c in rules.constraints if not is_ban(c)]
        if all(isinstance(c, AllDifferent) for c in others):
            # Pairwise inequalities between all variables say the same as one constraint.
            pairs = {frozenset(c.scope) for c in others if len(c.scope) == 2}
            whole = any(len(c.scope) == n for c in others) or (n > 2 and len(pairs) == n * (n - 1) // 2)
            return cls(rules, list(range(min(rules.lower), max(rules.upper) + 1))) if whole else None
        if len(others) == 1 and isinstance(only := others[0], Native):
            if only.kind != "distinct" or len(only.scope) < n:
                return None
            singles = [value for value in range(min(rules.lower), max(rules.upper) + 1) if value not in only.exempt]
            return cls(rules, singles) if singles else None
        singles = []
        for constraint in others if len(others) > 2 else ():
            if (value := _taken_once(rules, constraint)) is None:
                return None
            singles.append(value)
        return cls(rules, sorted(set(singles))) if singles else None

    def __init__(self, rules: Rules, singles: list[int]) -> None:
        with holding_ctrl_c():
            from scipy.optimize import linear_sum_assignment

        self._match, self._singles = linear_sum_assignment, np.array(singles)
        values, allowed = rules.values(np.arange(rules.n_slots)), unbanned(rules)
        single = np.isin(values, singles)
        self._slots, self._shared = np.flatnonzero(allowed & single), allowed & ~single
        self._shape = rules.n_user, len(singles) + rules.n_user * bool(self._shared.any())
        self._cells = rules.owners[self._slots] * self._shape[1] + self._singles.searchsorted(values[self._slots])
        super().__init__(rules, "assignment", 100 * math.prod(self._shape), weighs=False)

    def cheapest(self, costs: Floats, deadline: Deadline | None = None) -> tuple[Ints, Bools]:
        rules, (n, width), k = self.rules, self._shape, len(self._singles)
        offsets, found = np.zeros((len(costs), n), dtype=np.int64), np.zeros(len(costs), dtype=bool)
        for item, row in enumerate(costs if n <= width else ()):
            matrix = row
            if len(self._cells) < n * width:
                matrix = np.full(n * width, math.inf)
                matrix[self._cells] = row[self._slots]
            if width > k:
                matrix[k :: width + 1], unmatched = self._cheapest_shared(row)
            try:
                match = partial(self._match, matrix.reshape(self._shape))
                columns = (by(deadline.later(GRACE), match) if deadline and n * width > QUICK else match())[1]
            except ValueError:  # The costs are checked, so this says that no matching is finite.
                continue
            values = self._singles.take(columns, mode="clip")
            offsets[item] = (np.where(columns < k, values, unmatched) if width > k else values) - rules.lowest
            found[item] = True
        return offsets, found

    def _cheapest_shared(self, costs: Floats) -> tuple[Floats, Ints]:
        """For each variable, the cost of its cheapest shared value, and that value."""
        rules, shared = self.rules, np.where(self._shared, costs, math.inf)
        least = np.minimum.reduceat(shared, rules.starts[:-1])
        cheapest = np.flatnonzero(shared == least.take(rules.owners))
        return least, rules.values(cheapest[cheapest.searchsorted(rules.starts[:-1])])


def _taken_once(rules: Rules, count: Constraint) -> int | None:
    """The value, if a constraint says that at most one of all the variables takes it."""
    if not isinstance(count, Linear) or count.unless or count.negated or count.modulus:
        return None
    values, least = set(), 0
    for variable, weight in count.terms:
        amounts = rules.amounts(variable, weight)
        least += (low := min(amounts))
        if low + 1 not in amounts or amounts.count(low) != len(amounts) - 1:
            return None
        values.add(rules.lower[variable] + amounts.index(low + 1))
    if len(values) != 1 or count.low > least or count.high != least + 1:
        return None
    value = values.pop()
    takers = sum(low <= value <= high for low, high in zip(rules.lower, rules.upper, strict=True))
    return value if takers == len(count.terms) else None
