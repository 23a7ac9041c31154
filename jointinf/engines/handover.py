"""The searches of `auto`: one of ours within a budget, and then CP-SAT."""

from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from typing import Self

import numpy as np

from jointinf.backend import TOLERANCE, Found, Item, Solver
from jointinf.circuit.relax import Relaxation
from jointinf.deadline import Deadline, GaveUp, TimeUp
from jointinf.errors import TooLargeError
from jointinf.model.completion import essential
from jointinf.model.form import Rules, Table
from jointinf.optimiser import Optimiser
from jointinf.runtime.arrays import Ints
from jointinf.runtime.lazy import Lazy
from jointinf.sat.cnf import likely_size
from jointinf.search import guided
from jointinf.search.bestfirst import BestFirst
from jointinf_cpsat import CpSat

CONFLICTS = 2000
"""Conflicts in one SAT call before CP-SAT takes over: about its own time on a small model."""


class Effort:
    """Estimates CP-SAT's microseconds from the model's size. Best-first search gets as many, and no more.

    The coefficients are fitted to the models of benchmarks/wide.py.
    """

    def __init__(self, rules: Rules) -> None:
        scopes = [rules.constraints[position].scope for position in essential(rules)]
        self._sizes = np.array(rules.sizes[: rules.n_scorable])
        self._slots = rules.n_slots
        # CP-SAT reasons on the bounds of a variable with more than 32 values, so that costs it no more.
        self.size = rules.n_slots + sum(min(rules.sizes[v], 32) for scope in scopes for v in scope)
        self.size += sum(len(c.rows) * len(c.scope) for c in rules.constraints if isinstance(c, Table) and c.scope[2:])
        self._density = min(1.0, sum(map(len, scopes)) / max(1, len(scopes)) / 8)

    def __call__(self, item: Item) -> float:
        """Values without a cost leave a dense linear relaxation degenerate, and its time grows as their square."""
        free = self._density * (self._slots - int(self._sizes.take(item.observed).sum()))
        return 500 + 0.15 * self.size + min(3e6, 0.04 * free**2)


def general_solver(rules: Rules) -> tuple[str, Solver]:
    """The name and the solver for a model with no structure that a circuit can use."""
    if not CpSat.takes(rules):
        return BestFirst.name, BestFirst().compile(rules)
    effort = Effort(rules)
    # A CNF far larger than the model comes from arithmetic, which CP-SAT does better without one.
    if likely_size(rules) <= (clauses := 50_000 + 10 * effort.size):
        with suppress(TooLargeError):
            quick = BestFirst.limited(rules, clauses, effort, CONFLICTS)
            return BestFirst.name, Handover(quick, Lazy(lambda: CpSat().compile(rules)))
    return CpSat.name, CpSat().compile(rules)


def guided_solver(rules: Rules, relaxation: Relaxation) -> tuple[str, Solver]:
    """The same, for a model whose relaxation has a small circuit."""
    if not CpSat.takes(rules):
        return general_solver(rules)
    return guided.NAME, Handover(guided.Guided(rules, relaxation), Lazy(lambda: CpSat().compile(rules)))


class Handover:
    """Continues the quick solver's stream of readings on the robust one, once the quick one gives up."""

    def __init__(self, quick: Solver, robust: Lazy[Optimiser]) -> None:
        self._quick, self._robust = quick, robust

    def fresh(self) -> Self:
        quick = self._quick.fresh()
        return self if quick is self._quick else type(self)(quick, self._robust)

    def _fallback(self, deadline: Deadline) -> Optimiser:
        with deadline.paused():
            return self._robust.get()

    def readings(self, item: Item, deadline: Deadline) -> Generator[Found, None, None]:
        seen = []
        try:
            with closing(self._quick.readings(item, deadline)) as readings:
                for found in readings:
                    yield found
                    seen.append(found.values)
        except GaveUp:
            pass
        else:
            return
        try:
            for found in self._fallback(deadline).readings(item, deadline, seen):
                yield found if found.proved or seen else self._improved(found, item, deadline)
                seen.append(found.values)
        except TimeUp:
            if seen:
                raise
            # With no time left, the quick solver goes straight for any good solution.
            yield from self._quick.readings(item, deadline)

    def _improved(self, found: Found, item: Item, deadline: Deadline) -> Found:
        """When time is up, the quick solver's good solution may be better than the robust one's."""
        with suppress(TimeUp, GaveUp), closing(self._quick.readings(item, deadline)) as readings:
            other, rules = next(readings, found), self._robust.get().rules
            gain = float(item.costs[rules.slots(found.values)].sum() - item.costs[rules.slots(other.values)].sum())
            if gain > 0:
                return other._replace(gap=max(TOLERANCE, found.gap - gain), proved=False)
        return found

    def second(self, values: Ints, same: Sequence[int], differ: Sequence[int], deadline: Deadline) -> Ints | None:
        try:
            return self._quick.second(values, same, differ, deadline)
        except GaveUp:
            return self._fallback(deadline).second(values, same, differ, deadline)
