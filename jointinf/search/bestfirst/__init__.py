"""The `bestfirst` backend: conflict-directed best-first search over readings, on one SAT solver."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self

from jointinf.backend import Found, Item
from jointinf.deadline import Deadline, TimeUp
from jointinf.model.form import Rules
from jointinf.runtime.arrays import Ints
from jointinf.runtime.background import GRACE
from jointinf.runtime.lazy import Lazy
from jointinf.sat.cnf import Cnf
from jointinf.sat.encoder import BY_VALUE
from jointinf.sat.oracle import Oracle
from jointinf.search.bestfirst.clashes import Clashes
from jointinf.search.bestfirst.levels import Levels
from jointinf.search.bestfirst.walk import Walk
from jointinf.search.race import Race, Turns, alone

__all__ = ["BestFirst"]

LAST_DIVE = 0.05
"""Seconds past the deadline in which to look for an answer that is not proved best."""


@dataclass(frozen=True)
class BestFirst:
    """Fastest when the classifier is mostly right. Its effort grows quickly with the corrections needed."""

    name: ClassVar[str] = "bestfirst"
    natives: ClassVar[tuple[str, ...]] = BY_VALUE

    def compile(self, rules: Rules) -> "CoreSearch":
        return CoreSearch(Cnf(rules), Clashes(rules))


class CoreSearch:
    """The solver behind `BestFirst`, and a `Racer`."""

    def __init__(self, cnf: Cnf, clashes: Clashes) -> None:
        self.cnf, self._clashes = cnf, clashes
        self._oracle, self._used = Lazy(partial(Oracle, cnf)), False

    def fresh(self) -> Self:
        return type(self)(self.cnf, self._clashes)

    def readings(self, item: Item, deadline: Deadline) -> Generator[Found, None, None]:
        return alone(self, Race(self.cnf.rules, item, deadline))

    def turns(self, race: Race) -> Turns:
        cnf, item, deadline = self.cnf, race.item, race.deadline
        if self._used and deadline.remaining() and self._oracle.get().worn:
            self._oracle, self._used = Lazy(partial(Oracle, cnf)), False
        oracle, self._used = self._oracle.by(deadline.later(GRACE)), True
        facts = [x for fact in item.given.items() for x in cnf.assume(*fact)]
        first, clashing = None, self._clashes.among(item.best)
        deadline.effort -= 40 + cnf.top // 10
        # Most items need no correction, and for those one quick SAT call is all.
        if not clashing and oracle.attempt(facts + cnf.slots.take(item.best).tolist()):
            yield Found(first := oracle.values(), BestFirst.name)
        # Each clash takes a step of its own, and each step looks at all the clashes that are left.
        least = len(clashing) ** 2
        while deadline.effort < least and deadline.remaining():
            least, deadline.effort = least - max(0, int(deadline.effort)), 0
            yield None
        with closing(Levels(oracle, self._clashes, item, clashing)) as levels:
            walk = Walk(oracle, levels, item, facts, deadline)
            try:
                for values in walk.readings(first):
                    race.bound(walk.bound)
                    yield None if values is None else Found(values, BestFirst.name)
            except TimeUp:
                race.bound(walk.bound)
                if not race.seen and (fallback := walk.dive(Deadline(LAST_DIVE))) is not None:
                    race.offer(fallback, BestFirst.name)
                raise

    def second(self, values: Ints, same: Sequence[int], differ: Sequence[int], deadline: Deadline) -> Ints | None:
        return self._oracle.by(deadline).other(values, self.cnf.spell(values, same), differ, deadline)
