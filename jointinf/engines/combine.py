"""List a model's readings in order, from the ordered readings of its independent parts."""

import heapq
from contextlib import ExitStack
from itertools import count
from typing import NamedTuple

import numpy as np

from jointinf.deadline import Deadline
from jointinf.engines import Engine, Goal, Outcomes
from jointinf.model.objective import Batch
from jointinf.results.verdict import Reason, Status, Verdict, joint
from jointinf.runtime.arrays import Ints


class _Entry(NamedTuple):
    cost: float
    values: Ints
    verdict: Verdict


class _CutShort(Exception):
    """A limit ended a part's stream, so the order of the readings to come is not known."""


class Stream:
    """One part's readings, fetched as they are needed."""

    def __init__(self, engine: Engine, batch: Batch, goal: Goal, numbers: Ints, deadline: Deadline) -> None:
        self.numbers, self._rules, self._batch = numbers, engine.rules, batch
        self.entries: list[_Entry] = []
        self.end: Verdict | None = None

        def start() -> Outcomes:
            yield from engine.outcomes(batch, goal._replace(time_limit=goal.time_limit and deadline.remaining()))

        self.outcomes = start()

    def has(self, rank: int) -> bool:
        while len(self.entries) <= rank and self.end is None:
            values, verdict = next(self.outcomes)
            verdict = verdict.renumbered(self.numbers)
            if values is None:
                self.end = verdict
            else:
                cost = sum(self._batch.paid(self._rules, values[None])[0].tolist())
                self.entries.append(_Entry(cost, values, verdict))
        if len(self.entries) <= rank and self.end is not None and self.end.status is Status.UNKNOWN:
            raise _CutShort(self.end)
        return rank < len(self.entries)

    def extra(self, rank: int) -> float:
        return self.entries[rank].cost - self.entries[0].cost


def combined(streams: list[Stream], n_user: int) -> Outcomes:
    """Every choice of one reading for each part, cheapest first."""
    with ExitStack() as stack:
        for stream in streams:
            stack.callback(stream.outcomes.close)
        try:
            if all(stream.has(0) for stream in streams):
                yield from _choices(streams, n_user)
            last = Verdict(Status.INFEASIBLE, "", Reason.RULES)
        except _CutShort as stop:
            last = stop.args[0]
        yield None, last


def _choices(streams: list[Stream], n_user: int) -> Outcomes:
    """K-best over a product, by a heap. A choice lists (part, rank) for the parts that left their best reading.

    Each choice is pushed by exactly one parent that costs no more, so none comes twice.
    """
    best = np.zeros(n_user, dtype=np.int64)
    for stream in streams:
        best[stream.numbers] = stream.entries[0].values
    verdict = joint([stream.entries[0].verdict for stream in streams])
    yield best, verdict

    movable = sorted([stream for stream in streams if stream.has(1)], key=lambda stream: stream.extra(1))
    heap: list[tuple[float, int, list[tuple[int, int]]]] = []
    tick = count()

    def push(choice: list[tuple[int, int]]) -> None:
        part, rank = choice[-1]
        if part < len(movable) and movable[part].has(rank):
            heapq.heappush(heap, (sum(movable[p].extra(r) for p, r in choice), next(tick), choice))

    push([(0, 1)])
    while heap:
        choice, values = heapq.heappop(heap)[2], best.copy()
        for part, rank in choice:
            values[movable[part].numbers] = movable[part].entries[rank].values
        yield values, joint([verdict, *[movable[p].entries[r].verdict._replace(rejected=()) for p, r in choice]])
        *kept, (part, rank) = choice
        push([*kept, (part, rank + 1)])
        push([*choice, (part + 1, 1)])
        if rank == 1:
            push([*kept, (part + 1, 1)])
