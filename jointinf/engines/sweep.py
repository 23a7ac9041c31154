"""The engine for the routes that solve a whole batch in one sweep: `diagram`, `assignment` and `table`."""

import heapq
import math
import time
from collections.abc import Generator, Sequence
from itertools import count
from typing import Protocol, Self

import numpy as np

from jointinf.backend import Found, Item
from jointinf.deadline import Deadline
from jointinf.engines import Outcomes
from jointinf.engines.search import SearchEngine
from jointinf.inputs.costs import Batch
from jointinf.inputs.request import Goal
from jointinf.model.form import Rules
from jointinf.passes.digits import Digits
from jointinf.results.verdict import Answers, Reason, Status, Verdict
from jointinf.runtime.arrays import Bools, Floats, Ints

SWEEP_CELLS = 2**24
"""One sweep covers at most this many edges over all its items, so that a deadline is soon noticed."""


class Route(Protocol):
    """Works on the rules of a `Digits`, with values counted from each variable's lower bound."""

    name: str
    edges: int

    def accepts(self, offsets: Ints) -> Bools:
        """Whether each row is a solution."""

    def cheapest(self, costs: Floats) -> tuple[Ints, Bools]:
        """The cheapest solution for each row of costs, and whether there is one."""


def widened(digits: Digits, costs: Floats) -> Floats:
    """A copy of some costs, with room for the slots of all the user's variables."""
    wide = np.zeros((len(costs), digits.rules.n_slots))
    wide[:, : costs.shape[1]] = costs
    return wide


def slots_of(digits: Digits, variables: Ints, values: Ints, where: Bools) -> tuple[Ints, Ints]:
    """The items and slots that spell `values[item, j]` for `variables[j]`, wherever `where` says."""
    spelled, offsets, columns = digits.offsets(variables, values)
    items, places = where[:, columns].nonzero()
    return items, digits.rules.starts[spelled[places]] + offsets[items, places]


def pin(rules: Rules, costs: Floats, items: Ints, slots: Ints) -> None:
    """Forbid, in place, all other values of the variables of some slots."""
    pinned = np.zeros((len(costs), rules.n_scorable), dtype=bool)
    pinned[items, rules.owners[slots]] = True
    kept = costs[items, slots]
    costs[pinned[:, rules.owners]] = math.inf
    costs[items, slots] = kept


class SweepEngine:
    """Also a `Solver`, so that `unique` and k-best run the common loop on top of the route."""

    def __init__(self, digits: Digits, route: Route) -> None:
        self.rules, self.name = digits.original, route.name
        self._digits, self._route = digits, route
        self._rows = max(1, SWEEP_CELLS // max(route.edges, digits.rules.n_slots))
        most = max(1, min(8192, 16 * self._rows, SWEEP_CELLS // 4 // digits.rules.n_slots))
        self.chunk = most, most
        self._search = SearchEngine(self.rules, self.name, self)
        self._verdicts = (
            Verdict(Status.INFEASIBLE, self.name, Reason.RULES),
            Verdict(Status.OPTIMAL, self.name),
        )

    def fresh(self) -> Self:
        return self

    def answer(self, batch: Batch, goal: Goal) -> Answers:
        start = time.perf_counter()
        values, found = self._best(batch)
        verdicts = [self._verdicts[solved] for solved in found.tolist()]
        doubtful = () if goal.unique is None else self._not_unique(batch, values, found, goal.unique)
        answers = Answers(values, verdicts, [(time.perf_counter() - start) / len(batch)] * len(batch))
        for item in doubtful:
            again = self._search.answer(batch.part(slice(item, item + 1)), goal)
            values[item], verdicts[item] = again.values[0], again.verdicts[0]
            answers.seconds[item] += again.seconds[0]
        return answers

    def outcomes(self, batch: Batch, goal: Goal) -> Outcomes:
        return self._search.outcomes(batch, goal)

    def _best(self, batch: Batch) -> tuple[Ints, Bools]:
        """Try each variable's likeliest value, and sweep only the items for which that breaks a rule."""
        digits, rules, costs = self._digits, self._digits.rules, batch.costs
        offsets = batch.best - self.rules.starts[:-1]
        if batch.given is None and rules is self.rules:
            found = self._route.accepts(offsets)
        else:
            costs, guess = widened(digits, costs), np.zeros((len(batch), rules.n_scorable), dtype=np.int64)
            guess[:, : offsets.shape[1]], offsets, possible = offsets, guess, np.ones(len(batch), dtype=bool)
            if batch.given is not None:
                items, slots = slots_of(digits, *batch.given)
                pin(rules, costs, items, slots)
                offsets[items, rules.owners[slots]] = slots - rules.starts[rules.owners[slots]]
                possible[items[costs[items, slots] == math.inf]] = False
            found = self._route.accepts(offsets) & possible
        hard = (~found).nonzero()[0]
        if len(hard) == len(batch):
            offsets, found = self._route.cheapest(costs)
        elif len(hard):
            offsets[hard], found[hard] = self._route.cheapest(costs[hard])
        return digits.values(offsets), found

    def _not_unique(self, batch: Batch, values: Ints, found: Bools, targets: Bools) -> list[int]:
        same = np.zeros(values.shape, dtype=bool)
        same[:, : self.rules.n_scorable] = batch.observed
        if batch.given is not None:
            same[:, batch.given.variables] |= batch.given.known
        differ = targets & ~same
        items = np.flatnonzero(differ.any(1) & found)
        if len(items):
            others = self._others(values[items], same[items], differ[items])
            items = items[((others != values[items]) & differ[items]).any(1)]
        return list(items.tolist())

    def _others(self, values: Ints, same: Bools, differ: Bools) -> Ints:
        """For each solution, one that agrees on `same` and on as little of `differ` as it can."""
        digits, everyone = self._digits, np.arange(self.rules.n_user)
        costs = np.zeros((len(values), digits.rules.n_slots))
        costs[slots_of(digits, everyone, values, differ)] = 1.0
        pin(digits.rules, costs, *slots_of(digits, everyone, values, same))
        return digits.values(self._route.cheapest(costs)[0])

    def second(self, values: Ints, same: Sequence[int], differ: Sequence[int], deadline: Deadline) -> Ints | None:
        everyone = np.arange(len(values))[None]
        other: Ints = self._others(values[None], np.isin(everyone, same), np.isin(everyone, differ))[0]
        return other if (other != values)[list(differ)].any() else None

    def readings(self, item: Item, deadline: Deadline) -> Generator[Found, None, None]:
        """Lawler's partition: after a reading, branch j keeps its first j variables and changes the next."""
        digits, rules, observed = self._digits, self._digits.rules, item.observed
        base = widened(digits, item.costs[None])
        variables, values = np.array(list(item.given.items()), dtype=np.int64).reshape(-1, 2).T
        pin(rules, base, *slots_of(digits, variables, values[None], np.ones((1, len(values)), dtype=bool)))
        rank = np.full(rules.n_scorable, len(observed))
        rank[observed] = np.arange(len(observed))
        ranks, tick = rank[rules.owners], count()
        heap: list[tuple[float, int, Ints, int, list[int]]] = []

        def push(costs: Floats, branches: Sequence[int], banned: list[list[int]]) -> None:
            offsets, found = self._route.cheapest(costs)
            totals = np.einsum("ij->i", base[0, offsets + rules.starts[:-1]])
            for row in np.flatnonzero(found).tolist():
                heapq.heappush(heap, (totals[row], next(tick), offsets[row], branches[row], banned[row]))

        push(base, [0], [[]])
        while heap:
            _, _, offsets, first, banned = heapq.heappop(heap)
            yield Found(digits.values(offsets[None])[0], self.name)
            chosen = (offsets + rules.starts[:-1])[observed]
            unchosen = np.ones(rules.n_slots, dtype=bool)
            unchosen[chosen] = False
            for start in range(first, len(observed), self._rows):
                deadline.check()
                branches = np.arange(start, min(len(observed), start + self._rows))
                costs = np.where(unchosen & (ranks < branches[:, None]), math.inf, base)
                costs[:, banned] = costs[branches - start, chosen[branches]] = math.inf
                push(costs, branches.tolist(), [(banned if j == first else []) + [chosen[j]] for j in branches])
