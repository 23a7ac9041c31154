"""The general route of `auto`: best-first search within a budget, then CP-SAT."""

from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Self

import numpy as np

from jointinf.backend import Found, Item, Solver
from jointinf.deadline import Deadline, GaveUp, TimeUp
from jointinf.errors import TooLargeError
from jointinf.model.form import Rules, Table
from jointinf.optimiser import Optimiser
from jointinf.runtime.arrays import Ints
from jointinf.runtime.lazy import Lazy
from jointinf.runtime.registry import adapter

CONFLICTS = 2000
"""Conflicts in one SAT call before CP-SAT takes over."""


class Budget:
    """Estimates CP-SAT's time from the model's size, in the units of best-first effort, which gets no more."""

    def __init__(self, rules: Rules) -> None:
        scopes = [constraint.scope for constraint in rules.constraints]
        self._sizes = np.array(rules.sizes[: rules.n_scorable])
        self._slots = rules.n_slots
        self.size = rules.n_slots + sum(min(rules.sizes[v], 32) for scope in scopes for v in scope)
        self.size += sum(len(c.rows) * len(c.scope) for c in rules.constraints if isinstance(c, Table) and c.scope[2:])
        self._density = min(1.0, sum(map(len, scopes)) / max(1, len(scopes)) / 8)

    def effort(self, item: Item) -> float:
        """Values without a cost leave a dense linear relaxation degenerate, and its time grows as their square."""
        free = self._density * (self._slots - int(self._sizes.take(item.observed).sum()))
        return 500 + 0.15 * self.size + min(3e6, 0.04 * free**2)


def general_solver(rules: Rules) -> tuple[str, Solver]:
    """The name and the solver for a model with no structure that a sweep can use."""
    bestfirst, cpsat = adapter("bestfirst")(), adapter("cpsat")()
    if not cpsat.takes(rules):
        return bestfirst.name, bestfirst.compile(rules)
    budget = Budget(rules)
    try:
        # A CNF far larger than the model comes from arithmetic, which CP-SAT does better without one.
        quick = bestfirst.limited(rules, 50_000 + 10 * budget.size, budget.effort, CONFLICTS)
    except TooLargeError:
        return cpsat.name, cpsat.compile(rules)
    return bestfirst.name, Handover(quick, Lazy(lambda: cpsat.compile(rules)))


class Handover:
    """Continues the quick solver's stream of readings on the robust one, once the quick one gives up."""

    def __init__(self, quick: Solver, robust: Lazy[Optimiser]) -> None:
        self._quick, self._robust = quick, robust

    def fresh(self) -> Self:
        return type(self)(self._quick.fresh(), self._robust)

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
                yield found
                seen.append(found.values)
        except TimeUp:
            if seen:
                raise
            # With no time left, the quick solver goes straight for any good solution.
            yield from self._quick.readings(item, deadline)

    def second(self, values: Ints, same: Sequence[int], differ: Sequence[int], deadline: Deadline) -> Ints | None:
        try:
            return self._quick.second(values, same, differ, deadline)
        except GaveUp:
            return self._fallback(deadline).second(values, same, differ, deadline)
