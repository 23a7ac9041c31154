"""The `bestfirst` backend: conflict-directed best-first search over readings, on one SAT solver."""

import math
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import ClassVar, Self

from jointinf.backend import TOLERANCE, Found, Item
from jointinf.deadline import Deadline, GaveUp, TimeUp
from jointinf.model.form import Rules
from jointinf.runtime.arrays import Ints
from jointinf.runtime.limits import MAX_CLAUSES
from jointinf.sat.cnf import Cnf
from jointinf.sat.oracle import Oracle
from jointinf.search.bestfirst.clashes import Clashes
from jointinf.search.bestfirst.levels import Levels
from jointinf.search.bestfirst.walk import Walk

__all__ = ["BestFirst"]

LAST_DIVE = 0.02
"""Seconds past the deadline in which to look for an answer that is not proved best."""


@dataclass(frozen=True)
class BestFirst:
    """Fastest when the classifier is mostly right. Its effort grows quickly with the corrections needed."""

    name: ClassVar[str] = "bestfirst"

    def compile(self, rules: Rules) -> "CoreSearch":
        return self.limited(rules, MAX_CLAUSES, lambda _: math.inf, -1)

    @staticmethod
    def limited(rules: Rules, clauses: int, effort: Callable[[Item], float], conflicts: int) -> "CoreSearch":
        """A search that raises `GaveUp` past `effort` for a reading or `conflicts` for a SAT call."""
        return CoreSearch(Cnf(rules, clauses), Clashes(rules), effort, conflicts)


class CoreSearch:
    """The solver behind `BestFirst`."""

    def __init__(self, cnf: Cnf, clashes: Clashes, effort: Callable[[Item], float], conflicts: int) -> None:
        self.cnf = cnf
        self._clashes = clashes
        self._effort = effort
        self._conflicts = conflicts
        self._oracle: Oracle | None = None

    def fresh(self) -> Self:
        return type(self)(self.cnf, self._clashes, self._effort, self._conflicts)

    def _ready(self, deadline: Deadline, renew: bool) -> Oracle:
        if self._oracle is None or (renew and self._oracle.worn):
            with deadline.paused():
                self._oracle = Oracle(self.cnf, self._conflicts)
        return self._oracle

    def readings(self, item: Item, deadline: Deadline) -> Generator[Found, None, None]:
        cnf, clashes, oracle = self.cnf, self._clashes, self._ready(deadline, renew=True)
        facts = [x for fact in item.given.items() for x in cnf.assume(*fact)]
        first, clashing = None, clashes.among(item.best)
        # Most items need no correction, and for those one quick SAT call is all.
        if not clashing and oracle.attempt(facts + cnf.slots.take(item.best).tolist()):
            yield Found(first := oracle.values(), BestFirst.name)
        # Each clash takes a step of its own, and each step looks at all the clashes that are left.
        if 1.5 * len(clashing) ** 2 > (allowed := self._effort(item)) and deadline.remaining():
            raise GaveUp
        with closing(Levels(oracle, clashes, item, clashing)) as levels:
            walk = Walk(oracle, levels, item, facts, deadline, allowed)
            started = first is not None
            try:
                for values in walk.readings(first):
                    started = True
                    yield Found(values, BestFirst.name)
            except TimeUp:
                if not started and (fallback := walk.dive(Deadline(LAST_DIVE))) is not None:
                    gap = float(item.costs[cnf.rules.slots(fallback)].sum()) - walk.bound
                    yield Found(fallback, BestFirst.name, False, max(TOLERANCE, gap))
                raise

    def second(self, values: Ints, same: Sequence[int], differ: Sequence[int], deadline: Deadline) -> Ints | None:
        return self._ready(deadline, renew=False).other(values, self.cnf.spell(values, same), differ, deadline)
