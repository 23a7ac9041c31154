"""The search for a model that serves one item alone: ours within a budget, and then CP-SAT."""

from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from itertools import islice
from typing import Self

from jointinf.backend import Found, Item, Solver
from jointinf.deadline import Deadline, GaveUp, TimeUp
from jointinf.model.form import Rules
from jointinf.runtime.arrays import Ints
from jointinf.runtime.lazy import Lazy
from jointinf.search.race import Race
from jointinf_cpsat import CpSat


class Handover:
    """Continues the quick solver's stream of readings on the robust one, once the quick one gives up."""

    def __init__(self, quick: Solver, rules: Rules) -> None:
        """`quick` must keep no state."""
        self._quick, self._rules, self._robust = quick, rules, Lazy(lambda: CpSat().compile(rules))

    def fresh(self) -> Self:
        return self

    def readings(self, item: Item, deadline: Deadline) -> Generator[Found, None, None]:
        race = Race(self._rules, item, deadline)
        with suppress(GaveUp), closing(self._quick.readings(item, deadline)) as readings:
            for found in readings:
                yield found
                race.move_past(found.values)
            return
        with suppress(TimeUp), closing(self._robust.by(deadline).turns(race)) as turns:
            for found in filter(None, turns):
                yield found
                race.move_past(found.values)
            return
        # With no time left, the quick solver goes straight for any good solution.
        with suppress(TimeUp, GaveUp), closing(self._quick.readings(item, deadline)) as readings:
            for values, name, _, gap in islice(readings, 0 if race.seen else 1):
                race.offer(values, name)
                race.bound(race.cost(values) - gap)
        yield from race.unproved()
        raise TimeUp

    def second(self, values: Ints, same: Sequence[int], differ: Sequence[int], deadline: Deadline) -> Ints | None:
        try:
            return self._quick.second(values, same, differ, deadline)
        except GaveUp:
            return self._robust.by(deadline).second(values, same, differ, deadline)
