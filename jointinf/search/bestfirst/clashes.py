"""Pairs of values that one constraint forbids. They are the smallest cores, and need no SAT call."""

import threading
from collections.abc import Iterable

import numpy as np

from jointinf.model.form import AllDifferent, Clause, Constraint, Linear, Rules, Table, offsets
from jointinf.model.holds import holds
from jointinf.runtime.arrays import Ints

LARGEST = 128
"""Constraints with more variables, or more values for one, are left to the SAT solver."""

KEPT = 96
"""The most clashes that are kept for one slot. The SAT solver finds any others."""


class Clashes:
    """For each slot, slots that cannot hold with it; worked out on first use. Threads can share it."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._shifts: list[int] = rules.shifts.tolist()
        self._uses: list[list[Constraint]] = [[] for _ in range(rules.n_scorable)]
        for constraint in rules.constraints:
            scope = constraint.scope
            pair = len(scope) == 2 and isinstance(constraint, Clause | Linear | Table)
            if pair or (isinstance(constraint, AllDifferent) and len(scope) <= LARGEST):
                scored = [v for v in scope if v < rules.n_scorable and rules.sizes[v] <= LARGEST]
                for variable in scored if not pair or len(scored) == 2 else ():
                    self._uses[variable].append(constraint)
        # Each slot is stored plus one, so that 0 is padding and rows that are never used take no memory.
        self._table = np.zeros((rules.n_slots, KEPT), dtype=np.int32)
        self._width = 0
        self._lists: dict[int, list[int]] = {}
        self._lock = threading.Lock()
        self._missing = np.ones(rules.n_slots, dtype=bool)

    def among(self, slots: Ints) -> list[tuple[int, int]]:
        """The pairs of positions in `slots` that clash."""
        for slot in slots[self._missing.take(slots)].tolist():
            self.of(slot)
        places = np.zeros(len(self._table) + 1, dtype=np.int32)
        places[1:][slots] = np.arange(1, len(slots) + 1)
        hits = places.take(self._table[slots, : self._width])
        if not np.count_nonzero(hits):
            return []
        rows, columns = hits.nonzero()
        pairs = zip(rows.tolist(), hits[rows, columns].tolist(), strict=True)
        return [(one, other - 1) for one, other in pairs if other <= one]

    def of(self, slot: int) -> list[int]:
        """The slots that clash with one."""
        if slot not in self._lists:
            found = sorted(set(self._work_out(slot)))[:KEPT]
            with self._lock:
                self._table[slot, : len(found)] = [other + 1 for other in found]
                self._width = max(self._width, len(found))
                self._lists[slot], self._missing[slot] = found, False
        return self._lists[slot]

    def _work_out(self, slot: int) -> list[int]:
        rules, variable = self._rules, int(self._rules.owners[slot])
        value = slot - self._shifts[variable]
        found: list[int] = []
        for constraint in self._uses[variable]:
            others = [v for v in constraint.scope if v != variable and v < rules.n_scorable]
            if isinstance(constraint, AllDifferent):
                found += [value + self._shifts[v] for v in others if rules.lower[v] <= value <= rules.upper[v]]
                continue
            start, offset = self._shifts[others[0]] + rules.lower[others[0]], value - rules.lower[variable]
            found += [start + k for k in _barred(rules, constraint, variable, offset, others[0])]
        return found


def _barred(rules: Rules, constraint: Constraint, variable: int, offset: int, other: int) -> Iterable[int]:
    """The values of `other` that a constraint on two variables forbids with one value of `variable`."""
    candidates = range(rules.sizes[other])
    if isinstance(constraint, Clause):
        masks = dict(constraint.literals)
        return () if masks[variable] >> offset & 1 else offsets(masks[other] ^ (1 << len(candidates)) - 1)
    if isinstance(constraint, Linear) and not constraint.unless:
        # Pairs of this kind come in thousands, and reading the amounts once is ten times faster than `holds`.
        own, theirs = (rules.amounts(v, dict(constraint.terms)[v]) for v in (variable, other))
        return [k for k in candidates if not constraint.accepts(own[offset] + theirs[k])]
    lower, value = rules.lower, rules.lower[variable] + offset
    return [k for k in candidates if not holds(constraint, {variable: value, other: lower[other] + k}, lower)]
