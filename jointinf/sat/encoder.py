"""The encoding with one literal for each value, which the CNF and CP-SAT's model share."""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from itertools import accumulate, product
from typing import assert_never

import numpy as np

from jointinf.circuit.budget import Budget, OverBudget
from jointinf.circuit.layers import Step
from jointinf.circuit.steps import steps
from jointinf.errors import TooLargeError
from jointinf.model.form import (
    AllDifferent,
    Automaton,
    Clause,
    Constraint,
    Linear,
    Literal,
    Native,
    Product,
    Rules,
    Table,
    offsets,
)
from jointinf.runtime.arrays import Bools, Ints
from jointinf.runtime.limits import MAX_CLAUSES

PAIRS = 4096
"""A sum of two variables with at most this many cases is encoded case by case."""

BY_VALUE = "distinct", "inverse"
"""The kinds of `Native` that every encoding takes whole."""

RUN = 6
"""More neighbouring values than this are said by their two ends."""


class Decoder:
    """Reads the user's variables from a solver's. Each is a base plus a weighted sum of some of those."""

    def __init__(self, sums: Sequence[Sequence[tuple[int, int]]], bases: Ints) -> None:
        """`sums` has each variable's (position, weight) pairs."""
        self._positions = np.array([position for terms in sums for position, _ in terms], dtype=np.intp)
        self._weights = np.array([weight for terms in sums for _, weight in terms], dtype=np.int64)
        self._firsts, self._bases = np.cumsum([0, *map(len, sums)])[:-1], bases

    def __call__(self, solution: Ints | Bools) -> Ints:
        values: Ints = np.add.reduceat(solution.take(self._positions) * self._weights, self._firsts)
        return values + self._bases


class Encoder(ABC):
    """Literals are numbered from 1 and negated by their sign. `unless` lists literals that excuse a rule."""

    advice = ""
    """What to try when the encoding is too large."""

    def __init__(self, rules: Rules, limit: int = MAX_CLAUSES) -> None:
        self.rules = rules
        self.limit = limit
        self._room = limit
        self._values: dict[int, list[int]] = {}
        self._ladders: dict[int, list[int]] = {}
        self._gates: dict[tuple[int, ...], int] = {}

    @abstractmethod
    def new(self, count: int = 1) -> int:
        """The first of `count` new Boolean variables in a row."""

    @abstractmethod
    def clause(self, literals: list[int]) -> None: ...

    @abstractmethod
    def count(self, literals: list[int], low: int, high: int, unless: list[int]) -> None:
        """Between `low` and `high` of some literals, all of different variables, are true."""

    @abstractmethod
    def linear(self, linear: Linear, unless: list[int]) -> None:
        """A sum that is no count; `unless` stands in for the constraint's own."""

    @abstractmethod
    def arithmetic(self, constraint: Product | AllDifferent | Native, unless: list[int]) -> None:
        """A constraint that cannot be encoded value by value."""

    def by_value(self, variable: int) -> bool:
        """Whether a literal for each of the variable's values is the better way to reason about it."""
        return self.rules.listed[variable]

    def spend(self, clauses: int) -> None:
        self._room -= clauses
        if self._room < 0:
            raise OverBudget

    def values(self, variable: int) -> list[int]:
        """A literal for each value of a listed variable."""
        if variable not in self._values:
            size = self.rules.sizes[variable]
            first = self.new(1 if size == 2 else size)
            self._values[variable] = [-first, first] if size == 2 else list(range(first, first + size))
            if size != 2:
                self._room += 2 * size
                self.count(self._values[variable], 1, 1, [])
        return self._values[variable]

    def slot_literals(self) -> Ints:
        return np.array([x for v in range(self.rules.n_scorable) for x in self.values(v)], dtype=np.int64)

    def either(self, literals: Sequence[int]) -> int:
        """A literal that is true exactly when one of some literals is."""
        if len(literals) == 1:
            return literals[0]
        if (key := tuple(literals)) not in self._gates:
            self._gates[key] = gate = self.new()
            self.clause([-gate, *literals])
            for literal in literals:
                self.clause([gate, -literal])
        return self._gates[key]

    def ladder(self, variable: int) -> list[int]:
        """The order encoding: literal k is true exactly when the variable is past its value number k."""
        if variable not in self._ladders:
            values = self.values(variable)
            first = self.new(len(values) - 3)
            self._ladders[variable] = past = [-values[0], *range(first, first + len(values) - 3), values[-1]]
            for value, before, after in zip(values[1:], past, past[1:], strict=False):
                for clause in [before, -after], [before, -value], [-after, -value], [value, -before, after]:
                    self.clause(clause)
        return self._ladders[variable]

    def disjuncts(self, literal: Literal) -> list[int]:
        """Literals of which one is true exactly when the variable's value is in the mask."""
        variable, mask = literal
        values = self.values(variable)
        if mask.bit_count() == len(values) - 1:
            return [-values[(mask ^ (1 << len(values)) - 1).bit_length() - 1]]
        chosen = [values[offset] for offset in offsets(mask)]
        return chosen if len(chosen) <= 16 else [self.either(chosen)]

    def post_at(self, position: int, unless: list[int]) -> None:
        """Encode one of the rules' constraints."""
        try:
            self._post(self.rules.constraints[position], unless)
        except OverBudget:
            raise TooLargeError(
                f"{self.rules.blame(position)} takes the encoding past {self.limit:,} clauses. {self.advice}"
            ) from None

    def _post(self, constraint: Constraint, unless: list[int]) -> None:
        match constraint:
            case Clause():
                self.clause([x for literal in constraint.literals for x in self.disjuncts(literal)] + unless)
            case Linear():
                excuses = [x for literal in constraint.unless for x in self.disjuncts(literal)] + unless
                if not self._as_count(constraint, excuses) and not self._as_pairs(constraint, excuses):
                    self.linear(constraint, excuses)
            case Table() if len(constraint.scope) == 2:
                if unless or not self._as_partition(constraint):
                    self._pairs(constraint.scope, self._partners(constraint.scope, constraint.rows), unless)
            case Table() | Automaton():
                diagram = steps(constraint, constraint.scope, self.rules, Budget(self.limit, self.limit))
                self.paths(constraint.scope, diagram, unless)
            case AllDifferent() if all(map(self.by_value, constraint.scope)):
                self._all_different(constraint.scope, unless)
            case Native(kind="distinct"):
                self._all_different(constraint.scope, unless, constraint.exempt)
            case Native(kind="inverse"):
                self._inverse(constraint.scope, unless)
            case AllDifferent() | Product() | Native():
                self.arithmetic(constraint, unless)
            case _:
                assert_never(constraint)

    def _as_partition(self, table: Table) -> bool:
        """Encode a table whose second variable settles the first, as a factor's index does its arguments.

        Each value of the first then holds exactly when one of its partners does: a linear equation.
        """
        first, second = table.scope
        if len({j for _, j in table.rows}) != len(table.rows) or len(table.rows) != self.rules.sizes[second]:
            return False
        if self.rules.sizes[second] == 2:  # Both its values would be literals of one Boolean.
            return False
        partners, literals = [[-x] for x in self.values(first)], self.values(second)
        for i, j in table.rows:
            partners[i].append(literals[j])
        for group in partners:
            self.count(group, 1, 1, [])
        return True

    def _all_different(self, scope: Sequence[int], unless: list[int], exempt: Container[int] | None = None) -> None:
        takers = defaultdict(list)
        for variable in scope:
            for value, literal in enumerate(self.values(variable), self.rules.lower[variable]):
                takers[value].append(literal)
        if exempt is None and len(takers) < len(scope):
            self.clause(list(unless))
        # In a permutation every value is taken, and saying so doubles what propagation sees.
        for value, literals in takers.items():
            if exempt is None or value not in exempt:
                self.count(literals, int(exempt is None and len(takers) == len(scope)), 1, unless)

    def _inverse(self, scope: Sequence[int], unless: list[int]) -> None:
        n, lower = len(scope) // 2, self.rules.lower
        for one, other in (scope[:n], scope[n:]), (scope[n:], scope[:n]):
            self._all_different(one, unless)
            for i, variable in enumerate(one):
                for j, literal in enumerate(self.values(variable), lower[variable]):
                    partners = self.values(other[j]) if 0 <= j < n and i >= lower[other[j]] else []
                    at = i - lower[other[j]] if partners else 0
                    self.clause([-literal, *partners[at : at + 1], *unless])

    def _as_count(self, linear: Linear, unless: list[int]) -> bool:
        """Encode a sum whose terms each add 0 or one same amount, beyond their least."""
        rules = self.rules
        if linear.negated or linear.modulus or not all(rules.listed[v] for v, _ in linear.terms):
            return False
        if any(isinstance(weight, int) and rules.sizes[v] > 2 for v, weight in linear.terms):
            return False
        tables = [rules.amounts(*term) for term in linear.terms]
        rises = {amount - min(table) for table in map(set, tables) for amount in table} - {0}
        if len(rises) != 1:
            return False
        literals = []
        for (variable, _), table in zip(linear.terms, tables, strict=True):
            least = min(table)
            if mask := sum([1 << offset for offset, amount in enumerate(table) if amount != least]):
                literals.append(self.either(self.disjuncts((variable, mask))))
        base, rise = sum(map(min, tables)), rises.pop()
        self.count(literals, -((base - linear.low) // rise), (linear.high - base) // rise, unless)
        return True

    def _as_pairs(self, linear: Linear, unless: list[int]) -> bool:
        rules, scope = self.rules, [variable for variable, _ in linear.terms]
        if len(scope) != 2 or not all(map(self.by_value, scope)):
            return False
        if rules.sizes[scope[0]] * rules.sizes[scope[1]] > PAIRS:
            return False
        first, second = (rules.amounts(*term) for term in linear.terms)
        if linear.modulus:
            cases = product(enumerate(first), enumerate(second))
            partners = self._partners(scope, [(i, j) for (i, a), (j, b) in cases if linear.accepts(a + b)])
        else:
            partners = [_fitting(linear, first, second), _fitting(linear, second, first)]
        self._pairs(scope, partners, unless)
        return True

    def _partners(self, scope: Sequence[int], allowed: Iterable[Sequence[int]]) -> list[list[int]]:
        """For each of two variables and each of its values, a mask of the other's values that go with it."""
        partners = [[0] * self.rules.sizes[variable] for variable in scope]
        for i, j in allowed:
            partners[0][i] |= 1 << j
            partners[1][j] |= 1 << i
        return partners

    def _pairs(self, scope: Sequence[int], partners: list[list[int]], unless: list[int]) -> None:
        """Each value of either variable needs a partner in the other."""
        for variable, other, masks in zip(scope, reversed(scope), partners, strict=True):
            for literal, mask in zip(self.values(variable), masks, strict=True):
                for clause in self._within(other, mask):
                    self.clause([-literal, *clause, *unless])

    def _within(self, variable: int, mask: int) -> list[list[int]]:
        """Clauses that hold exactly when the variable's value is in the mask."""
        size, n = self.rules.sizes[variable], mask.bit_count()
        if n == size:
            return []
        for inside, run in ((True, mask), (False, mask ^ (1 << size) - 1)) if RUN < n < size - 1 else ():
            first, last = (run & -run).bit_length() - 1, run.bit_length() - 1
            if last - first + 1 == run.bit_count():
                past = self.ladder(variable)
                ends = past[first - 1 : first] + [-x for x in past[last : last + 1]]
                return [[x] for x in ends] if inside else [[-x for x in ends]]
        return [self.disjuncts((variable, mask))]

    def paths(self, order: Sequence[int], diagram: Sequence[Step], unless: list[int]) -> None:
        """The variables follow a path of a diagram. With a literal for each edge, propagation is complete."""
        arrivals: dict[int, list[int]] = {0: []}
        for depth, (variable, step) in enumerate(zip(order, diagram, strict=True)):
            values = self.values(variable)
            reach, arrivals = arrivals, defaultdict(list)
            users: list[list[int]] = [[] for _ in values]
            nodes: list[dict[int, int]] = [defaultdict(int) for _ in range(step.width)]
            for node, offset, to in step.edges.T.tolist():
                nodes[node][to] |= 1 << offset
            for node, masks in enumerate(nodes):
                incoming = reach[node]
                first = self.new(len(masks))
                edges = list(range(first, first + len(masks)))
                self.clause([-self.either(incoming), *edges] if depth else edges + unless)
                for edge, (to, mask) in zip(edges, masks.items(), strict=True):
                    arrivals[to].append(edge)
                    if depth:
                        self.clause([-edge, self.either(incoming)])
                    if mask.bit_count() < len(values):
                        self.clause([-edge, *self.disjuncts((variable, mask))])
                    for offset in offsets(mask):
                        users[offset].append(edge)
            for literal, edges in zip(values, users, strict=True):
                self.clause([-literal, *edges, *unless])


def _fitting(linear: Linear, own: Sequence[int], theirs: Sequence[int]) -> list[int]:
    """For each amount of one term of a sum of two, a mask of the other's amounts with which the sum passes."""
    order = sorted(range(len(theirs)), key=theirs.__getitem__)
    rising, below = sorted(theirs), list(accumulate([1 << offset for offset in order], initial=0))
    flip, low, high = below[-1] * linear.negated, linear.low, linear.high
    return [below[bisect_right(rising, high - x)] ^ below[bisect_left(rising, low - x)] ^ flip for x in own]
