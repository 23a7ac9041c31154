"""Leave large constraints out of an encoding, and add a clause only when a solution breaks one (lazy cuts)."""

from dataclasses import replace
from itertools import accumulate

import numpy as np

from jointinf.model import natives
from jointinf.model.form import AllDifferent, Clause, Constraint, Linear, Literal, Native, Rules
from jointinf.runtime.arrays import Ints
from jointinf.sat.size import clauses_of

LARGE_SUM = 1_500
"""The clauses past which a sum is postponed."""

LARGE_SCHEDULE = 50
"""The simple constraints past which a schedule is."""


class Postponed:
    """Circuits; and with `large`, large sums and schedules too. All their unknowns must be scorable.

    Attributes:
        rules: What is left of the rules. A circuit leaves a permutation.
    """

    def __init__(self, rules: Rules, large: bool) -> None:
        self._tours: list[Native] = []
        self._schedules: list[Native] = []
        self._sums: list[Linear] = []
        self._whole = rules
        left = [
            (c, source)
            for one, source in zip(rules.constraints, rules.sources, strict=True)
            for c in self._left(one, large)
        ]
        self.rules = replace(rules, constraints=tuple([c for c, _ in left]), sources=tuple([s for _, s in left]))
        terms = [term for linear in self._sums for term in linear.terms]
        self._variables = np.array([variable for variable, _ in terms], dtype=np.intp)
        self._amounts = np.array([amount for term in terms for amount in rules.amounts(*term)], dtype=np.int64)
        starts = np.cumsum([0, *[rules.sizes[variable] for variable, _ in terms]])
        self._shifts = starts[:-1] - rules.lowest[self._variables]
        self._firsts = list(accumulate([len(linear.terms) for linear in self._sums], initial=0))[:-1]

    def __bool__(self) -> bool:
        return bool(self._tours or self._schedules or self._sums)

    def _left(self, constraint: Constraint, large: bool) -> list[Constraint]:
        rules = self._whole
        if isinstance(constraint, Linear) and large and len(constraint.terms) > 2:
            plain = not (constraint.unless or constraint.negated or constraint.modulus)
            large = plain and max(constraint.scope) < rules.n_scorable and clauses_of(rules, constraint) > LARGE_SUM
            if large and sum(max(map(abs, rules.span((term,)))) for term in constraint.terms) < 2**62:
                self._sums.append(constraint)
                return []
        elif isinstance(constraint, Native):
            scope, n = constraint.scope, len(constraint.scope)
            if constraint.kind == "circuit" and n > 1 and max(scope) < rules.n_scorable:
                self._tours.append(constraint)
                bans = [self._run(v, 0, n - 1) & ~self._run(v, node, node) for node, v in enumerate(scope)]
                return [AllDifferent(scope), *[Clause(((v, mask),)) for v, mask in zip(scope, bans, strict=True)]]
            if constraint.kind == "cumulative" and large and max(starts := scope[: n // 3]) < rules.n_scorable:
                fixed = all(rules.sizes[v] == 1 for v in scope[n // 3 :]) and len(set(starts)) == len(starts)
                if fixed and natives.parts(replace(rules, constraints=(constraint,))) > LARGE_SCHEDULE:
                    self._schedules.append(constraint)
                    return []
        return [constraint]

    def _run(self, variable: int, first: int, last: int) -> int:
        """The mask of a variable's values from `first` to `last`."""
        low, high = self._whole.lower[variable], self._whole.upper[variable]
        return (1 << max(0, min(last, high) - low + 1)) - 1 >> max(0, first - low) << max(0, first - low)

    def cuts(self, values: Ints) -> list[list[Literal]]:
        """For what a solution of `rules` breaks: sets of literals that hold in it, and cannot all hold."""
        cuts = [cut for tour in self._tours for cut in self._subtours(tour, values)]
        cuts += [cut for schedule in self._schedules for cut in self._overloads(schedule, values)]
        if self._sums:
            totals = np.add.reduceat(self._amounts.take(values.take(self._variables) + self._shifts), self._firsts)
            broken = [pair for pair in zip(self._sums, totals.tolist(), strict=True) if not pair[0].accepts(pair[1])]
            cuts += [self._cover(linear, total, values.tolist()) for linear, total in broken]
        return cuts

    def _subtours(self, tour: Native, values: Ints) -> list[list[Literal]]:
        scope, lower, cycles = tour.scope, self._whole.lower, []
        following = dict(enumerate(values.take(scope).tolist()))
        while following:
            node, cycle = next(iter(following)), []
            while node in following:
                variable, node = scope[node], following.pop(node)
                cycle.append((variable, 1 << node - lower[variable]))
            cycles.append(cycle)
        return cycles if len(cycles) > 1 else []

    def _overloads(self, schedule: Native, values: Ints) -> list[list[Literal]]:
        """At each start that overloads the resource, the fewest running tasks that do."""
        scope, lower, n = schedule.scope, self._whole.lower, len(schedule.scope) // 3
        starts, capacity = values.take(scope[:n]).tolist(), lower[scope[-1]]
        tasks = sorted(
            zip(
                starts, [lower[v] for v in scope[2 * n : -1]], [lower[v] for v in scope[n : 2 * n]], scope, strict=False
            )
        )
        running: list[tuple[int, int, int, int]] = []
        cuts = []
        for task in tasks:
            moment = task[0]
            running = [other for other in (*running, task) if other[0] + other[2] > moment]
            if sum([other[1] for other in running]) > capacity:
                cut, room = [], capacity
                for _, demand, length, variable in sorted(running, key=lambda other: -other[1]):
                    if room >= 0:
                        cut.append((variable, self._run(variable, moment - length + 1, moment)))
                    room -= demand
                cuts.append(cut)
                running.pop()
        return cuts

    def _cover(self, linear: Linear, total: int, values: list[int]) -> list[Literal]:
        """The terms that put a sum out of range, each at its amount or beyond, without those that it has no need of."""
        rules, sign = self._whole, 1 if total > linear.high else -1
        spare, terms = max(total - linear.high, linear.low - total) - 1, []
        for variable, weight in linear.terms:
            amounts = [sign * amount for amount in rules.amounts(variable, weight)]
            own = amounts[values[variable] - rules.lower[variable]]
            terms.append((own - min(amounts), variable, own, amounts))
        cut = []
        for share, variable, own, amounts in sorted(terms):
            if share <= spare:
                spare -= share
            else:
                cut.append((variable, sum([1 << offset for offset, amount in enumerate(amounts) if amount >= own])))
        return cut
