"""Encode rules as CNF, with cardinality constraints kept whole for solvers that take them."""

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING, Self

import numpy as np

from jointinf.circuit.budget import Budget, OverBudget
from jointinf.circuit.steps import steps
from jointinf.model import natives
from jointinf.model.form import AllDifferent, Linear, Native, Product, Rules, Terms, offsets
from jointinf.optimiser import Query
from jointinf.runtime.arrays import Ints
from jointinf.runtime.limits import MAX_CLAUSES
from jointinf.sat import adders
from jointinf.sat.adders import Number
from jointinf.sat.encoder import BY_VALUE, Decoder, Encoder
from jointinf.sat.private import MODULO_TOTALIZER, SEQUENTIAL, encode_at_most

if TYPE_CHECKING:
    from jointinf.sat.postponed import Postponed

DIAGRAM_EDGES = 30_000
"""A sum whose diagram is larger than this is encoded with adders, which propagate far less."""

LONG = 1024
"""A SAT solver rescans a clause as its literals fall, which is quadratic; longer ones are cut into parts."""

PAIRWISE = 4
"""At most one of this many literals, or fewer, is said by binary clauses."""

_SOLVING = "Narrow the domains. If it is arithmetic that fits 64 bits, backend='cpsat' takes it without clauses."
_EXPLAINING = "explain needs clauses on every backend. Narrow the domains, or see the `reason` that solve gives."


class Cnf(Encoder):
    """The finished encoding is read-only, and shared by all solvers of a model.

    With `switches`, the user's constraint i holds only while the literal `switches[i]` is true. `advice` ends
    the error for an encoding of more than `limit` clauses.
    """

    postponed: "Postponed | None" = None
    """What the encoding leaves out. Each solution must then be checked by `cuts`."""

    def __init__(self, rules: Rules, limit: int = MAX_CLAUSES, switches: bool = False, advice: str = "") -> None:
        super().__init__(rules := natives.decomposed(rules, keep=BY_VALUE), limit)
        self.advice = advice or (_EXPLAINING if switches else _SOLVING)
        self.top = 0
        self.clauses: list[list[int]] = []
        self.at_most: list[tuple[list[int], int]] = []
        self._numbers: dict[int, Number] = {}
        self._sums: dict[tuple[Terms, int], Number] = {}

        places = [self._places(variable) for variable in range(rules.n_user)]
        self.width = max([place[-1][0] for place in places], default=0)
        self.from_truths = Decoder([[(x - 1, worth) for x, worth in place] for place in places], rules.lowest)
        """The values of the user's variables, from the first `width` Boolean variables."""
        self._layout = struct.Struct(f"{self.width}i")
        self.slots = self.slot_literals()

        self.switches = [self.new() for _ in rules.texts] if switches else []
        for position, source in enumerate(rules.sources):
            self.post_at(position, [-self.switches[source.origin]] if switches and source.defines < 0 else [])
        # A solver reports only the variables up to the highest that it has seen.
        self.clauses.append([self.new()])

    @classmethod
    def without(cls, postponed: "Postponed") -> Self:
        cnf = cls(postponed.rules)
        cnf.postponed = postponed or None
        return cnf

    def _places(self, variable: int) -> list[tuple[int, int]]:
        """The Boolean variables that hold a user's variable, and what each adds to its lower bound."""
        if not self.rules.listed[variable]:
            return self.number(variable).times(1)
        return [(x, offset) for offset, x in enumerate(self.values(variable)) if x > 0]

    def decode(self, model: Sequence[int]) -> Ints:
        """The values of the user's variables in a SAT solver's model."""
        # struct converts a list of ints four times faster than np.array.
        signs = np.frombuffer(self._layout.pack(*model[: self.width]), np.int32)
        return self.from_truths(signs > 0)

    def cuts(self, values: Ints) -> list[list[int]]:
        """Clauses that the whole rules imply, and that a solution breaks; none if it obeys those rules."""
        clauses: list[list[int]] = []
        for cut in self.postponed.cuts(values) if self.postponed else ():
            clauses.append([])
            for variable, mask in cut:
                literals = self._values[variable]
                others = offsets(mask ^ (1 << len(literals)) - 1) if mask & mask - 1 else None
                clauses[-1] += [-literals[mask.bit_length() - 1]] if others is None else [literals[k] for k in others]
        return clauses

    def assume(self, variable: int, value: int) -> list[int]:
        """Literals that are all true exactly when a user's variable has a value of its domain."""
        if self.rules.listed[variable]:
            return [self._values[variable][value - self.rules.lower[variable]]]
        return adders.within(self, self._numbers[variable], value, value)

    def spell(self, values: Ints, variables: Sequence[int]) -> list[int]:
        """Literals that are all true exactly when some variables are as in a solution."""
        if max(variables, default=0) < self.rules.n_scorable:
            return list(map(self.slots.take(self.rules.slots(values)).tolist().__getitem__, variables))
        plain = values.tolist()
        return [x for variable in variables for x in self.assume(variable, plain[variable])]

    def restrictions(self, query: Query) -> list[list[int]]:
        """A query's forbidden values, facts and nogoods as clauses."""
        clauses = [[-x] for x in self.slots[query.forbidden].tolist()]
        clauses += [[x] for fact in query.given.items() for x in self.assume(*fact)]
        return clauses + [[-x for fact in nogood.items() for x in self.assume(*fact)] for nogood in query.nogoods]

    def plain(self) -> tuple[list[list[int]], int]:
        """The whole encoding as clauses alone, and its highest variable."""
        clauses, top = list(self.clauses), self.top
        for literals, bound in self.at_most:
            more, top = _at_most(literals, bound, top)
            clauses += more
        return clauses, top

    def new(self, count: int = 1) -> int:
        self.top += count
        return self.top - count + 1

    def clause(self, literals: list[int]) -> None:
        self.spend(1)
        if len(literals) > LONG:
            parts = _parts(literals)
            literals = [self.new() for _ in parts]
            self.clauses += [[-gate, *part] for gate, part in zip(literals, parts, strict=True)]
        self.clauses.append(literals)

    def count(self, literals: list[int], low: int, high: int, unless: list[int]) -> None:
        for side, bound in (literals, high), ([-x for x in literals], len(literals) - low):
            if bound >= len(side):
                continue
            if unless or bound <= 0 or bound == len(side) - 1 or (bound == 1 and len(side) <= PAIRWISE):
                self.spend(len(side) * min(bound, len(side) - bound, 16) if bound > 1 else 0)
                clauses, self.top = _at_most(side, bound, self.top)
                for clause in clauses:
                    self.clause(clause + unless)
            elif bound == 1 and len(side) > LONG:
                for part in (parts := _parts(side)):
                    self.count(part, 0, 1, [])
                self.count([self.either(part) for part in parts], 0, 1, [])
            else:
                self.spend(len(side))
                self.at_most.append((side, bound))

    def number(self, variable: int) -> Number:
        """A variable in binary."""
        if variable not in self._numbers:
            low, high = self.rules.lower[variable], self.rules.upper[variable]
            listed = self.rules.listed[variable]
            self._numbers[variable] = (
                self._looked_up(variable, range(low, high + 1)) if listed else adders.unknown(self, low, high)
            )
        return self._numbers[variable]

    def _looked_up(self, variable: int, table: Sequence[int]) -> Number:
        base, cases = min(table), list(zip(self.values(variable), table, strict=True))
        places = range((max(table) - base).bit_length())
        return Number(base, [self.either([x for x, n in cases if n - base >> place & 1]) for place in places])

    def linear(self, linear: Linear, unless: list[int]) -> None:
        rules = self.rules
        if all(rules.listed[variable] for variable, _ in linear.terms):
            # Small weights first: what a column of digits passes on is only its carry.
            terms = sorted(linear.terms, key=lambda term: abs(term[1]) if isinstance(term[1], int) else 0)
            order = [variable for variable, _ in terms]
            diagram = []
            with suppress(OverBudget):
                diagram = steps(replace(linear, unless=()), order, rules, Budget(DIAGRAM_EDGES, DIAGRAM_EDGES))
            if diagram and sum(step.size for step in diagram) <= DIAGRAM_EDGES:
                self.paths(order, diagram, unless)
                return
        inside = adders.within(self, self._sum(linear.terms, linear.modulus), linear.low, linear.high)
        for clause in [[-x for x in inside]] if linear.negated else [[x] for x in inside]:
            self.clause(clause + unless)

    def _sum(self, terms: Terms, modulus: int) -> Number:
        if (terms, modulus) not in self._sums:
            parts = [
                (self.number(v), weight) if isinstance(weight, int) else (self._looked_up(v, weight), 1)
                for v, weight in terms
            ]
            base = sum(number.base * factor for number, factor in parts)
            total = adders.add(self, base, [x for number, factor in parts for x in number.times(factor)])
            self._sums[terms, modulus] = adders.remainder(self, total, modulus) if modulus else total
        return self._sums[terms, modulus]

    def arithmetic(self, constraint: Product | AllDifferent | Native, unless: list[int]) -> None:
        if isinstance(constraint, AllDifferent):
            self.spend(len(constraint.scope) ** 2)
            for a, b in combinations(constraint.scope, 2):
                self.linear(Linear(((a, 1), (b, -1)), 0, 0, negated=True), unless)
        elif isinstance(constraint, Product):
            left, right, result = map(self.number, constraint.scope)
            terms = left.times(right.base) + right.times(left.base) + result.times(-1)
            terms += [(-self.either([-x, -y]), u * w) for x, u in left.times(1) for y, w in right.times(1)]
            difference = adders.add(self, left.base * right.base - result.base, terms)
            for literal in adders.within(self, difference, 0, 0):
                self.clause([literal, *unless])


def numbered(literals: Sequence[int] | Ints) -> Ints:
    """Literals as kernels number them: 2v for the variable v, counted from 0, and 2v + 1 for its negation."""
    signed = np.asarray(literals, dtype=np.int64)
    return 2 * (abs(signed) - 1) + (signed < 0)


def _parts(literals: list[int]) -> list[list[int]]:
    size = math.isqrt(len(literals))
    return [literals[start : start + size] for start in range(0, len(literals), size)]


def _at_most(literals: list[int], bound: int, top: int) -> tuple[list[list[int]], int]:
    """Clauses for at most `bound` true literals, with helpers above `top`; and the new top."""
    if bound <= 0 or bound == len(literals) - 1 or (bound == 1 and len(literals) <= 16):
        groups: Iterator[Sequence[int]] = combinations(literals, max(0, bound + 1))
        return [[-x for x in group] for group in groups], top
    small = min(bound, len(literals) - bound) <= 16
    return encode_at_most(literals, bound, top, SEQUENTIAL if small else MODULO_TOTALIZER)
