"""The `branching` route: compiled branch and bound with clause learning, for when Numba has been earned."""

import math
from collections.abc import Generator, Sequence
from functools import cache
from typing import Any, Self

import numpy as np

from jointinf.backend import Found
from jointinf.deadline import Deadline, GaveUp
from jointinf.model.form import Rules
from jointinf.runtime.arrays import Floats, Ints
from jointinf.sat.cnf import LONG
from jointinf.sat.postponed import Postponed
from jointinf.search.branching import kernels
from jointinf.search.branching.formula import Counts, packed
from jointinf.search.branching.kernels import FINISHED, FULL, PROVED, SOLVED, STAGE, WORK, State, search
from jointinf.search.race import Race, Turns

NAME = "branching"

STEPS = 400
"""The kernel's steps in a unit of effort."""

CALL = 30
"""The effort of one call, beyond its steps."""

SLICE = 10_000_000
"""Steps between two looks at the clock and for a Ctrl-C."""

STORE = 2**22
"""Room for learnt clauses. None is ever deleted: an item that needs more is better left to CP-SAT."""

DEAREST = 1e100
"""Sums of larger costs could overflow."""

_NONE = np.zeros(0, np.int64)


class Branching:
    """A `Racer`. It keeps nothing from one item to the next, but its scratch space serves one search at a time."""

    def __init__(self, counts: Counts) -> None:
        self._counts, self._idle = counts, list[State]()

    @classmethod
    def of(cls, postponed: Postponed) -> Self:
        return cls(Counts.without(postponed))

    @staticmethod
    def ready(deadline: Deadline, cached_only: bool) -> bool | None:
        """As `Kernel.ready`. The kernel is far too slow to interpret."""
        return search.ready(deadline, *_example(), cached_only=cached_only)

    def turns(self, race: Race) -> Turns:
        counts, item = self._counts, race.item
        if item.costs.max(initial=0) > DEAREST and item.costs[item.costs < math.inf].max() > DEAREST:
            raise GaveUp
        facts = [[x] for fact in item.given.items() for x in counts.assume(*fact)]
        while True:
            nogoods = [[-x for x in counts.spell(values, item.observed.tolist())] for values in race.seen]
            values = yield from self._cheapest(item.costs, item.observed, facts, nogoods, race.deadline, race)
            if values is None:
                return
            yield Found(values, NAME)

    def second(self, values: Ints, same: Sequence[int], differ: Sequence[int], deadline: Deadline) -> Ints | None:
        counts = self._counts
        facts, other = [[x] for x in counts.spell(values, same)], [-x for x in counts.spell(values, differ)]
        free, no_rows = np.zeros(counts.rules.n_slots), np.zeros(0, np.int64)
        try:
            next(self._cheapest(free, no_rows, facts, [other], deadline, None))
        except StopIteration as end:
            found: Ints | None = end.value
            return found
        raise GaveUp

    def _cheapest(
        self,
        costs: Floats,
        rows: Ints,
        facts: list[list[int]],
        nogoods: list[list[int]],
        deadline: Deadline,
        race: Race | None,
    ) -> Generator[None, None, Ints | None]:
        """The best solution under some more clauses. One with a subtour adds a fact, and the search starts again."""
        counts, run = self._counts, search.compiled()
        try:
            state = self._idle.pop()
        except IndexError:
            state = _state(counts)
        tally, costs = state.counts, np.ascontiguousarray(costs)
        try:
            while True:
                clauses, done, tally[STAGE] = packed(facts + nogoods) if facts or nogoods else _NONE, 0, kernels.NEW
                if len(clauses) > STORE // 4:
                    raise GaveUp
                while True:
                    quota = done + int(min(SLICE, STEPS * max(deadline.effort, CALL)))
                    stage = run(counts.formula, state, costs, rows, clauses, quota)
                    deadline.effort -= CALL + (tally.item(WORK) - done) / STEPS
                    done, values = tally.item(WORK), counts.from_truths(state.best > 0) if tally[SOLVED] else None
                    cuts = [] if values is None else counts.cuts(values)
                    if stage == FINISHED and not cuts:
                        return values
                    if race is not None:
                        race.bound(state.numbers.item(PROVED))
                        if values is not None and not cuts:
                            race.offer(values, NAME)
                    if stage == FULL:
                        raise GaveUp
                    deadline.check()
                    if deadline.effort <= 0:
                        yield None
                    if cuts:
                        facts += cuts
                        break
        finally:
            self._idle.append(state)


@cache
def _example() -> tuple[Any, ...]:
    """Arguments of the kinds that the kernel gets."""
    counts = Counts(Rules((0,), (2,), (True,), 1, 1, (), (), (), ()))
    return counts.formula, _state(counts), np.zeros(0), _NONE, _NONE, 0


def _state(counts: Counts) -> State:
    formula, n, rows = counts.formula, counts.top, counts.rules.n_scorable
    longest = max(n + rows + 1, int(np.diff(formula.starts).max(initial=0)), 2 * LONG)
    return State(
        truth=np.zeros(2 * n, np.int8),
        slack=formula.rooms.copy(),
        trail=np.zeros(n, np.int32),
        levels=np.zeros((n + rows + 1, 2), np.int32),
        about=np.zeros((n, kernels.ROW + 1), np.int32),
        activity=np.zeros(n),
        active=np.zeros(n, np.int32),
        store=np.empty(STORE + 4 * n + 2 * len(formula.clauses), np.int32),
        watches=np.zeros(2 * n, np.int32),
        causes=np.zeros(longest, np.int64),
        found=np.zeros(longest, np.int64),
        blame=np.zeros(n, np.int64),
        paid=np.zeros(rows),
        regret=np.zeros(rows),
        order=np.zeros(rows, np.int64),
        best=np.zeros(counts.width, np.int8),
        counts=np.zeros(kernels.N_COUNTS, np.int64),
        numbers=np.zeros(kernels.N_NUMBERS),
    )
