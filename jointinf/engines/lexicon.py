"""The `table` route: a model that is one long table, such as a lexicon, is scored row by row."""

import math
from typing import Self

import numpy as np

from jointinf.engines.bans import is_ban, unbanned
from jointinf.model.form import Rules, Table
from jointinf.runtime.arrays import Bools, Floats, Ints

LONG = 2000
"""Shorter tables make small diagrams."""


class Lexicon:
    """Each row's cost is a product of the costs with a matrix that marks the row's slots."""

    name = "table"

    @classmethod
    def of(cls, rules: Rules) -> Self | None:
        """The route, if the rules are one long table over all variables, and bans on single values."""
        tables = [c for c in rules.constraints if not is_ban(c)]
        if len(tables) != 1 or not isinstance(table := tables[0], Table) or len(table.rows) < LONG:
            return None
        return cls(rules, table) if len(table.scope) == len(rules.lower) == rules.n_user else None

    def __init__(self, rules: Rules, table: Table) -> None:
        from scipy.sparse import csr_array

        rows = np.array(table.rows)[:, np.argsort(table.scope)]
        self._rows = rows = rows[unbanned(rules)[rows + rules.starts[:-1]].all(1)]
        self._known = set(map(tuple, rows.tolist()))
        slots, firsts = (rows + rules.starts[:-1]).ravel(), np.arange(len(rows) + 1) * rules.n_user
        self._matrix = csr_array((np.ones(rows.size), slots, firsts), shape=(len(rows), rules.n_slots))
        self.edges = max(1, rows.size)

    def accepts(self, offsets: Ints) -> Bools:
        return np.array([tuple(row) in self._known for row in offsets.tolist()])

    def cheapest(self, costs: Floats) -> tuple[Ints, Bools]:
        offsets, found = np.zeros((len(costs), self._rows.shape[1]), dtype=np.int64), np.zeros(len(costs), dtype=bool)
        for item, row in enumerate(costs if len(self._rows) else ()):
            totals = self._matrix @ row
            offsets[item], found[item] = self._rows[totals.argmin()], totals.min() < math.inf
        return offsets, found

    def log_evidence(self, costs: Floats) -> Floats:
        return np.array([np.logaddexp.reduce(-(self._matrix @ row)) for row in costs])

    def marginals(self, costs: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            pairs = zip(costs, self.log_evidence(costs), strict=True)
            return np.array([np.exp(-(self._matrix @ row) - total) @ self._matrix for row, total in pairs])
