"""The `table` route: a model that is one long table, such as a lexicon, is scored row by row."""

import math
from functools import lru_cache
from typing import Any, Self

import numpy as np

from jointinf.circuit.layers import distinct
from jointinf.circuit.steps import matrix
from jointinf.engines.sweep import Sweep, is_ban, unbanned
from jointinf.model.form import Rules, Table
from jointinf.model.objective import Batch, pinned
from jointinf.runtime.arrays import Bools, Floats, Ints

LONG = 2000
"""Shorter tables make small circuits. For longer ones, building the circuit takes as long as a thousand items."""


class Lexicon(Sweep):
    """Each row's cost is a product of the costs with a matrix that marks the row's slots."""

    @classmethod
    def of(cls, rules: Rules) -> Self | None:
        """The route, if the rules are one long table over all variables, and bans on single values."""
        tables = [c for c in rules.constraints if not is_ban(c)]
        if len(tables) != 1 or not isinstance(table := tables[0], Table) or len(table.rows) < LONG:
            return None
        return cls(rules, table) if len(table.scope) == len(rules.lower) == rules.n_user else None

    def __init__(self, rules: Rules, table: Table) -> None:
        from scipy.sparse import csr_array

        rows = matrix(table.rows, rules.n_user)[:, np.argsort(table.scope)]
        self._rows = rows = rows[unbanned(rules)[rows + rules.starts[:-1]].all(1)]
        self._known = set(map(tuple, rows.tolist()))
        slots, firsts = (rows + rules.starts[:-1]).ravel(), np.arange(len(rows) + 1) * rules.n_user
        self._matrix = csr_array((np.ones(rows.size), slots, firsts), shape=(len(rows), rules.n_slots))
        self._readings = lru_cache(maxsize=16)(self._grouped)
        super().__init__(rules, "table", 4 * rows.size, weighs=True)

    def cheapest(self, costs: Floats) -> tuple[Ints, Bools]:
        rules = self.rules
        offsets, found = np.zeros((len(costs), rules.n_user), dtype=np.int64), np.zeros(len(costs), dtype=bool)
        for item, row in enumerate(costs if len(self._rows) else ()):
            free = np.flatnonzero(row == 0)
            if len(free) == rules.n_user and (rules.owners[free] == np.arange(rules.n_user)).all():
                offsets[item] = free - rules.starts[:-1]
                found[item] = tuple(offsets[item].tolist()) in self._known
            if not found[item]:
                totals = self._matrix @ row
                offsets[item], found[item] = self._rows[totals.argmin()], totals.min() < math.inf
        return offsets, found

    def weigh(self, batch: Batch, marginals: bool) -> tuple[Floats, Floats]:
        totals, shares = np.zeros(len(batch)), np.zeros((len(batch), self.rules.n_slots * marginals))
        costs = pinned(self.rules, batch.costs, batch.given)
        for item, fixed in enumerate(batch.fixed(self.rules)):
            readings = self._readings(fixed.tobytes())
            logs = -(readings @ costs[item])
            totals[item] = np.logaddexp.reduce(logs)
            if marginals and totals[item] > -math.inf:
                shares[item] = np.exp(logs - totals[item]) @ readings
        return totals, shares

    def _grouped(self, fixed: bytes) -> Any:
        """The matrix with one row for each assignment of some variables."""
        readings, places = distinct(self._rows[:, np.frombuffer(fixed, dtype=bool)])
        one_each = np.zeros(len(readings), dtype=np.int64)
        one_each[places] = np.arange(len(places))
        return self._matrix[one_each]
