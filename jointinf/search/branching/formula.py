"""A model as weighted counts (pseudo-Boolean constraints), in which a sum is no larger than its terms' domains."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain

import numpy as np

from jointinf.model.form import Linear, Rules
from jointinf.runtime.arrays import Ints
from jointinf.sat.cnf import Cnf, numbered
from jointinf.search.branching.kernels import Formula

LARGEST = 2**60
"""A sum with larger weights is left to adders."""


def packed(clauses: list[list[int]]) -> Ints:
    """Clauses as the kernel takes them."""
    sizes = np.fromiter(map(len, clauses), np.int64, len(clauses))
    return np.insert(numbered(list(chain(*clauses))), sizes.cumsum() - sizes, sizes)


class Counts(Cnf):
    """Its `formula` has the arrays that the kernel reads."""

    def __init__(self, rules: Rules) -> None:
        self._counts: list[tuple[list[int], list[int], int]] = []
        super().__init__(rules)
        # A clause of two is a count with room for one of its negations.
        pairs = [clause for clause in self.clauses if len(clause) == 2]
        groups = [*pairs, *[literals for literals, _, _ in self._counts]]
        sizes = np.fromiter(map(len, groups), np.int64, len(groups))
        starts, plain = np.concatenate([[0], sizes.cumsum()]), 2 * len(pairs)
        members, weights = numbered(np.fromiter(chain(*groups), np.int64, starts[-1])), np.ones(starts[-1], np.int64)
        members[:plain] ^= 1
        weights[plain:] = list(chain(*[own for _, own, _ in self._counts]))
        rooms = np.array([1] * len(pairs) + [room for _, _, room in self._counts], np.int64)
        owners, by_literal = np.arange(len(groups), dtype=np.int32).repeat(sizes), members.argsort(kind="stable")
        use_starts = np.concatenate([[0], np.bincount(members, minlength=2 * self.top).cumsum()])
        too_heavy = np.unique(members[weights > rooms[owners]])
        clauses = packed([clause for clause in self.clauses if len(clause) != 2])
        self.formula = Formula(
            *(starts, members.astype(np.int32), weights, rooms, weights[starts[:-1]]),
            *(use_starts, owners[by_literal], weights[by_literal]),
            clauses=np.append(clauses, np.column_stack([np.ones_like(too_heavy), too_heavy ^ 1])),
            row_starts=rules.starts,
            slots=numbered(self.slots),
        )
        self.clauses, self._counts = [], []

    def count(self, literals: list[int], low: int, high: int, unless: list[int]) -> None:
        for side, room in (literals, high), ([-x for x in literals], len(literals) - low):
            if room == len(side) - 1:
                self.clause([-x for x in side] + unless)
            elif unless or room < 0:
                self._at_most([(x, 1) for x in side], room, unless)
            elif room < len(side):
                self.spend(len(side) // 4)
                self._counts.append((side, [1] * len(side), room))

    def linear(self, linear: Linear, unless: list[int]) -> None:
        """A listed variable adds its value's excess over its least, or for the lower bound, its shortfall."""
        rules, (least, most) = self.rules, self.rules.span(linear.terms)
        if linear.modulus or (most - least) * max(rules.sizes[v] for v, _ in linear.terms) > LARGEST:
            super().linear(linear, unless)
            return
        bottom, top = least, most
        excess: list[tuple[int, int]] = []
        shortfall: list[tuple[int, int]] = []
        for variable, weight in linear.terms:
            low, high = rules.span(((variable, weight),))
            if rules.listed[variable]:
                cases = list(zip(self.values(variable), rules.amounts(variable, weight), strict=True))
                excess += [(x, amount - low) for x, amount in cases if amount > low]
                shortfall += [(x, high - amount) for x, amount in cases if amount < high]
            else:
                assert isinstance(weight, int)
                bits = self.number(variable).times(abs(weight))
                # The bits can spell more than the domain holds, so the other side counts from the largest number.
                rising, falling, spare = bits, [(-x, w) for x, w in bits], sum(w for _, w in bits) - (high - low)
                excess += rising if weight > 0 else falling
                shortfall += falling if weight > 0 else rising
                least, most = (least, most + spare) if weight > 0 else (least - spare, most)
        if linear.negated:
            below = self.new()
            self._at_most(excess, linear.low - 1 - least, [-below, *unless])
            self._at_most(shortfall, most - linear.high - 1, [below, *unless])
        else:
            if linear.high < top:
                self._at_most(excess, linear.high - least, unless)
            if linear.low > bottom:
                self._at_most(shortfall, most - linear.low, unless)

    def _at_most(self, terms: Iterable[tuple[int, int]], room: int, unless: list[int]) -> None:
        """While it is not excused, a count is weighed down until it has only its room left."""
        weights = Counter[int]()
        for literal, weight in terms:
            weights[literal] += weight
        if room < 0:
            self.clause(list(unless))
        elif (spare := weights.total() - room) > 0:
            if unless:
                weights[-self.either(unless)] += spare
                room += spare
            self.spend(len(weights) // 2)
            literals, amounts = zip(*weights.most_common(), strict=True)
            self._counts.append((list(literals), list(amounts), room))
