"""The solver of `auto`: several searches take turns on an item, and share what they find.

Work is counted and not timed, so the same calls always give the same results.
"""

import math
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Generic, Self, TypeAlias, TypeVar

from jointinf.backend import TOLERANCE, Found, Item
from jointinf.deadline import Deadline, GaveUp, TimeUp
from jointinf.engines.auto.ledger import NUMBA, Ledger
from jointinf.engines.auto.odds import Odds, end_of, rung_of
from jointinf.engines.auto.routes import Routes
from jointinf.runtime.arrays import Ints
from jointinf.search.race import Race, Racer

T = TypeVar("T")

Run: TypeAlias = Generator[tuple[T] | None, None, None]
"""One search's part in a contest: each answer in a tuple, and None at the end of a turn."""


class Portfolio:
    """A `Solver`.

    Attributes:
        wins: How many readings each route has found.
    """

    def __init__(self, routes: Routes, review: Callable[[float, Deadline], None]) -> None:
        """`review` is as for `Ledger`."""
        self._routes, self._review, self.ledger = routes, review, Ledger(routes, review)
        self._odds: dict[tuple[str, bool], Odds] = {}
        self.wins = Counter[str]()

    def fresh(self) -> Self:
        return type(self)(self._routes, self._review)

    def _odds_on(self, question: str, compiled: bool) -> Odds:
        """The first reading, later ones and second completions each favour other searches."""
        if (question, compiled) not in self._odds:
            self._odds[question, compiled] = Odds([route.prior_for(question, compiled) for route in self._routes.all])
        return self._odds[question, compiled]

    def readings(self, item: Item, deadline: Deadline) -> Generator[Found, None, None]:
        race = Race(self._routes.rules, item, deadline)
        contest = _Contest(self.ledger, partial(_readings, race), deadline, item)
        self.ledger.items += 1
        try:
            while found := contest.winner(
                partial(self._odds_on, "later" if race.seen else "first"), partial(_met, race)
            ):
                self.wins[found.backend] += 1
                yield found
                race.move_past(found.values)
                contest.streams = {at: 1 + len(race.seen) for at, own in enumerate(self._routes.all) if own.streams}
        except TimeUp:
            for found in filter(None, () if race.seen else contest.hurry()):
                race.offer(found.values, found.backend)
                race.bound(race.cost(found.values))
            yield from race.unproved()
            raise
        finally:
            contest.close()

    def second(self, values: Ints, same: Sequence[int], differ: Sequence[int], deadline: Deadline) -> Ints | None:
        def asked(racer: Racer) -> Run[Ints | None]:
            while True:
                try:
                    yield (racer.second(values, same, differ, deadline),)
                except GaveUp:
                    if deadline.effort > 0:
                        raise
                    yield None

        spared = [at for at, route in enumerate(self._routes.all) if not route.completes]
        with closing(_Contest(self.ledger, asked, deadline, None, spared)) as contest:
            return contest.winner(partial(self._odds_on, "second"), lambda: None)


def _readings(race: Race, racer: Racer) -> Run[Found | None]:
    """A racer's readings, without those that another has found; and None for an answer when there are no more."""
    with closing(racer.turns(race)) as turns:
        for found in turns:
            if found is None or race.is_new(found.values):
                yield None if found is None else (found,)
    yield (None,)


def _met(race: Race) -> tuple[Found] | None:
    """One search's solution, if another's bound has reached it."""
    return (race.best,) if race.best is not None and race.upper - race.lower <= TOLERANCE / 2 else None


class _Contest(Generic[T]):
    """The routes' runs on one question."""

    def __init__(
        self,
        ledger: Ledger,
        start: Callable[[Racer], Run[T]],
        deadline: Deadline,
        item: Item | None,
        spared: Sequence[int] = (),
    ) -> None:
        self._ledger, self._start, self._deadline, self._item, self._spared = ledger, start, deadline, item, spared
        self._runs: dict[int, Run[T]] = {}
        self._out: set[int] = set()
        self._totals = Counter[int]()
        self.streams: dict[int, int] = {}
        """After the first answer, the routes whose work on one serves all that follow, with about how many follow."""

    def close(self) -> None:
        self._deadline.effort = math.inf
        for run in self._runs.values():
            run.close()

    def winner(self, odds_on: Callable[[bool], Odds], settled: Callable[[], tuple[T] | None]) -> T:
        """The next answer: a run's, or one that is `settled` between two turns. The odds learn from it."""
        ledger, deadline, spent = self._ledger, self._deadline, dict[int, float]()
        while True:
            ledger.review(deadline)
            odds = odds_on(compiled := ledger.may_compile(self._item))
            at, last = self._choose(odds, compiled, spent)
            if not self._started(at):
                self._out.add(at)
                continue
            prior = odds.priors[at]
            before = spent.get(at, 0.0) if prior.resumes else prior.floor
            deadline.effort = allowed = max(1.0, end_of(last) - before)
            try:
                answer = next(self._runs[at])
            except GaveUp:
                answer = None
                self._out.add(at)
            used, only = allowed - deadline.effort, not spent
            ledger.spend(effort := used if prior.resumes else used + prior.floor)
            self._totals[at] += int(effort)
            spent[at] = before + used if answer else max(before + used, end_of(last))
            if answer := answer or settled():
                odds.note({route: rung_of(own) for route, own in spent.items()}, at, only)
                return answer[0]
            deadline.check()

    def _started(self, at: int) -> bool:
        """Whether a route has a run, or can be given one."""
        if at not in self._runs and (racer := self._ledger.racer(at, self._deadline, self._item)) is not None:
            self._runs[at] = self._start(racer)
        return at in self._runs

    def _choose(self, odds: Odds, compiled: bool, spent: dict[int, float]) -> tuple[int, int]:
        """Who has the next turn, and to which rung."""
        if (opening := not (spent or self._out or self.streams)) and odds.opening:
            return odds.opening
        tolls = self._ledger.tolls(compiled)
        if not (tolls := {at: toll for at, toll in tolls.items() if at not in self._out and at not in self._spared}):
            raise self._ledger.refusal(self._deadline)
        restarting = sum([total for at, total in self._totals.items() if at not in self.streams])
        for at in sorted(tolls.keys() & self.streams):
            # Such a route loses until it has caught up, so the odds would starve it. It gets at least an equal share.
            if (owed := restarting - self._totals[at]) > tolls[at] + odds.priors[at].floor:
                return at, rung_of(spent.get(at, 0) + owed / 2)
        at, last = odds.next_turn(tolls, {at: rung_of(effort) for at, effort in spent.items()}, self.streams)
        if not compiled and spent.get(at, odds.priors[at].floor) < NUMBA:
            last = min(last, rung_of(2 * NUMBA))  # By then the compiled search is earned, and should have its turn.
        odds.opening = (at, last) if opening else odds.opening
        return at, last

    def hurry(self) -> list[T]:
        """When time is up, each search that can hurry is run once more. Some may even have an answer."""
        answers: list[T] = []
        for at in self._ledger.hurrying():
            self._deadline.effort = math.inf
            with suppress(TimeUp, GaveUp):
                answer = next(self._runs[at], None) if self._started(at) else None
                answers += answer or ()
        return answers
