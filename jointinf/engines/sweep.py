"""The base of the engines that solve a whole batch in one sweep: `diagram` and `assignment`."""

import heapq
import math
import time
from abc import abstractmethod
from collections.abc import Generator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from jointinf.backend import Found, Item
from jointinf.deadline import Deadline, TimeUp
from jointinf.engines import Engine, Goal, Outcomes, Traits
from jointinf.engines.search import Search
from jointinf.model.form import Clause, Constraint, Rules, offsets
from jointinf.model.objective import Batch, Given, pinned
from jointinf.results.verdict import Answers, Reason, Status, Verdict
from jointinf.runtime.arrays import Bools, Floats, Ints

SWEEP_CELLS = 2**28
"""A chunk covers at most this many edges over all its items, about 0.1 s, so that Ctrl-C is soon noticed."""


def chunk_size(edges: int) -> int:
    """How many items to sweep at once."""
    return max(1, min(8192, SWEEP_CELLS // max(1, edges)))


def is_ban(constraint: Constraint) -> bool:
    """Whether a constraint only forbids some values of one variable."""
    return isinstance(constraint, Clause) and len(constraint.literals) == 1


def unbanned(rules: Rules) -> Bools:
    """For each slot, whether no ban rules it out."""
    allowed = np.ones(rules.n_slots, dtype=bool)
    for clause in rules.constraints:
        if isinstance(clause, Clause) and is_ban(clause):
            ((variable, mask),) = clause.literals
            allowed[rules.row(variable)][offsets(mask ^ (1 << rules.sizes[variable]) - 1)] = False
    return allowed


class _Region(NamedTuple):
    """The solutions that use some slots and avoid others, and the slots of the best reading among them."""

    required: tuple[int, ...]
    avoided: tuple[int, ...]
    best: Ints


class Sweep(Engine):
    """All the user's variables must be scorable, so that a fact is a matter of costs.

    It is also a `Solver`, so that `unique` and k-best run the common loop on top of it.
    """

    def __init__(self, rules: Rules, name: str, edges: int, weighs: bool) -> None:
        most = chunk_size(edges)
        self.rules, self.traits = rules, Traits(name, most, most, weighs)
        self._search = Search(rules, name, self)
        self._verdicts = Verdict(Status.INFEASIBLE, name, Reason.RULES), Verdict(Status.OPTIMAL, name)

    @abstractmethod
    def cheapest(self, costs: Floats, deadline: Deadline | None = None) -> tuple[Ints, Bools]:
        """For each row of costs, its cheapest solution, counted from the lower bounds; and whether it has one.

        A sweep is not cut short, but raises `TimeUp` if it cannot start in time.
        """

    def detours(self, costs: Floats, chosen: Ints, deadline: Deadline) -> Floats:
        """Upper bounds on the min-marginals: for each slot, the cost of some solution that uses it.

        The bound is exact for some slot of the cheapest solution that leaves one of the `chosen` slots, which is all
        that k-best needs.
        """
        rules, least = self.rules, np.full(self.rules.n_slots, math.inf)
        for slot in chosen.tolist():
            deadline.check()
            without = costs[None].copy()
            without[0, slot] = math.inf
            solutions, found = self.cheapest(without, deadline)
            if found[0]:
                slots = solutions[0] + rules.starts[:-1]
                least[slots] = np.minimum(least[slots], sum(costs[slots].tolist()))
        return least

    def answer(self, batch: Batch, goal: Goal) -> Answers:
        start = time.perf_counter()
        deadline = None if goal.time_limit is None else Deadline(goal.time_limit * len(batch))
        try:
            values, found = self.cheapest(pinned(self.rules, batch.costs, batch.given), deadline)
            values += self.rules.lowest
            verdicts = [self._verdicts[solved] for solved in found.tolist()]
            doubtful = [] if goal.unique is None else self._not_unique(batch, values, found, goal.unique, deadline)
        except TimeUp:
            values, doubtful = self.rules.lowest[None].repeat(len(batch), 0), []
            verdicts = [Verdict(Status.UNKNOWN, self.traits.name, Reason.TIME_LIMIT)] * len(batch)
        answers = Answers(values, verdicts, [(time.perf_counter() - start) / len(batch)] * len(batch))
        for item in doubtful:
            again = self._search.answer(batch.part(slice(item, item + 1)), goal)
            values[item], verdicts[item] = again.values[0], again.verdicts[0]
            answers.seconds[item] += again.seconds[0]
        return answers

    def outcomes(self, batch: Batch, goal: Goal) -> Outcomes:
        return self._search.outcomes(batch, goal)

    def _not_unique(
        self, batch: Batch, values: Ints, found: Bools, targets: Bools, deadline: Deadline | None
    ) -> list[int]:
        same = batch.fixed(self.rules)
        differ = targets & ~same
        items = np.flatnonzero(differ.any(1) & found)
        if len(items):
            others = self._others(values[items], same[items], differ[items], deadline)
            items = items[((others != values[items]) & differ[items]).any(1)]
        return list(items.tolist())

    def _others(self, values: Ints, same: Bools, differ: Bools, deadline: Deadline | None) -> Ints:
        """For each solution, one that agrees on `same` and on as little of `differ` as it can."""
        rules, costs = self.rules, np.zeros((len(values), self.rules.n_slots))
        np.put_along_axis(costs, rules.slots(values), differ, 1)
        costs = pinned(rules, costs, Given(np.arange(rules.n_user), values, same))
        return self.cheapest(costs, deadline)[0] + rules.lowest

    def second(self, values: Ints, same: Sequence[int], differ: Sequence[int], deadline: Deadline) -> Ints | None:
        everyone = np.arange(len(values))[None]
        other: Ints = self._others(values[None], np.isin(everyone, same), np.isin(everyone, differ), deadline)[0]
        return other if (other != values)[list(differ)].any() else None

    def readings(self, item: Item, deadline: Deadline) -> Generator[Found, None, None]:
        """Best max-marginal first (Yanover and Weiss): a few sweeps for each reading, however many variables.

        A region's second reading uses the slot with the least min-marginal, and that slot splits the region in two.
        """
        rules, name, tick = self.rules, self.traits.name, count()
        base = pinned(rules, item.costs[None], Given.of(item.given))
        outside_reading = ~np.isin(rules.owners, item.observed)
        heap: list[tuple[float, int, int, _Region]] = []

        def within(required: tuple[int, ...], avoided: tuple[int, ...]) -> Floats:
            costs = base.copy()
            for slot in required:
                costs[0, rules.row(rules.owners[slot])], costs[0, slot] = math.inf, base[0, slot]
            costs[0, list(avoided)] = math.inf
            return costs

        def push(region: _Region) -> None:
            deadline.check()
            least = self.detours(within(*region[:2])[0], region.best, deadline)
            least[outside_reading] = least[region.best] = math.inf
            if least.min(initial=math.inf) < math.inf:
                heapq.heappush(heap, (least.min(), next(tick), int(least.argmin()), region))

        required: tuple[int, ...] = ()
        avoided: tuple[int, ...] = ()
        rest = None
        while (swept := self.cheapest(within(required, avoided), deadline))[1][0]:
            yield Found(solution := swept[0][0] + rules.lowest, name)
            push(_Region(required, avoided, rules.slots(solution)[item.observed]))
            if rest is not None:
                push(rest)
            if not heap:
                return
            _, _, slot, region = heapq.heappop(heap)
            required, avoided = (*region.required, slot), region.avoided
            rest = region._replace(avoided=(*avoided, slot))
