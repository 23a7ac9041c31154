"""A model's clauses as the arrays that the kernels read."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from jointinf.model.form import Rules
from jointinf.runtime.arrays import Bools, Ints
from jointinf.sat.cnf import Cnf, numbered
from jointinf.search.bounds.kernels import Formula, Hidden, State

CLAUSES = 1_000_000
"""A larger encoding takes seconds to make, and the work budget would cover only a few dozen of its boxes."""

PATIENCE = 200_000
"""The work, beyond some passes over the formula, after which the kernel's DPLL leaves a reading to the SAT solver."""


def signed(literals: Ints) -> list[int]:
    """The inverse of `numbered`."""
    return list(((literals // 2 + 1) * (1 - 2 * (literals % 2))).tolist())


def _indexed(sizes: Sequence[int], members: Ints, n_members: int) -> Formula:
    uses = np.arange(len(sizes)).repeat(np.array(sizes, dtype=np.int64))[members.argsort(kind="stable")]
    use_starts = np.concatenate([[0], np.bincount(members, minlength=n_members).cumsum()])
    return Formula(np.cumsum([0, *sizes]), members, use_starts, uses)


class Encoding:
    """Read-only, and shared by all items. Raises `TooLargeError` past `CLAUSES`.

    Attributes:
        units: Literals that hold in every solution, and that no assumption would set off.
        scopes: The flat constraints' variables, in the shape of a formula.
        degrees: For each variable, the size of its constraints.
    """

    def __init__(self, rules: Rules) -> None:
        self.cnf = cnf = Cnf(rules, CLAUSES)
        self.rules = rules = cnf.rules
        groups = [*cnf.clauses, *[literals for literals, _ in cnf.at_most]]
        sizes, members = list(map(len, groups)), numbered(list(chain(*groups)))
        members[: sum(sizes[: len(cnf.clauses)])] ^= 1
        self.formula, self.slots = _indexed(sizes, members, 2 * cnf.top), numbered(cnf.slots)
        self._room = np.array([len(clause) - 1 for clause in cnf.clauses] + [bound for _, bound in cnf.at_most])
        self.units = members[(self._room == 0).repeat(sizes)] ^ 1

        scopes = [constraint.scope for constraint in rules.constraints]
        sizes = list(map(len, scopes))
        self.scopes = _indexed(sizes, np.array(list(chain(*scopes)), dtype=np.int64), len(rules.lower))
        self.degrees = np.bincount(self.scopes.members, np.repeat(np.array(sizes), sizes), len(rules.lower))

        spellings = [cnf.values(v) if rules.listed[v] else cnf.number(v).bits for v in range(rules.n_user)]
        self._owners = np.full(cnf.top, rules.n_user)
        self._owners[numbered(list(chain(*spellings))) // 2] = np.arange(rules.n_user).repeat(list(map(len, spellings)))
        # Trying a value says more than ruling it out, and a helper is mostly false.
        self._order = 2 * np.arange(cnf.top) + (self._owners == rules.n_user)

    def state(self) -> State:
        """An empty assignment. Its trail has room for a reading after its end."""
        trail = np.zeros(self.cnf.top + self.rules.n_scorable, dtype=np.int64)
        return State(np.zeros(2 * self.cnf.top, dtype=np.int8), self._room.copy(), trail, np.zeros(3, dtype=np.int64))

    def hidden(self, targets: Bools) -> Hidden:
        """How to search for completions, if some of the user's variables must be the same in all of them."""
        first = np.append(targets, False)[self._owners]
        order = np.concatenate([self._order[first], self._order[~first]])
        return Hidden(order, int(first.sum()), PATIENCE + 50 * len(self.formula.members))
