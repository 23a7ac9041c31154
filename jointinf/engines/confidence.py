"""Bound the posterior of each item's best reading: the product, over the model's independent parts, of their own."""

import heapq
import math
import time
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import islice
from weakref import WeakKeyDictionary

import numpy as np

from jointinf.backend import Backend
from jointinf.circuit.budget import OverBudget
from jointinf.deadline import Deadline, TimeUp
from jointinf.engines import Goal
from jointinf.engines.counting import CountBounds
from jointinf.engines.pipeline import Pipeline
from jointinf.engines.plan import plan
from jointinf.engines.reasons import find_reasons
from jointinf.errors import TooLargeError
from jointinf.inputs.costs import Evidence
from jointinf.model.objective import Batch
from jointinf.passes.components import Family, families
from jointinf.results.record import Record
from jointinf.results.verdict import Status
from jointinf.runtime.arrays import Floats, Ints
from jointinf.runtime.background import by, graced
from jointinf.runtime.lazy import Lazy
from jointinf.search.bounds import HUGE, Narrowing, Total
from jointinf.search.bounds.boxes import Boxes
from jointinf.search.bounds.formula import Encoding
from jointinf.search.bounds.ranked import loosest, ranked

WORK = 100_000_000
"""The default budget for one part of one item: about 0.2 s."""

READINGS = 50
"""The default budget where readings come one by one from the backend."""

PRECISE = 1e5
"""If the best reading costs more nats than this, rounding in the circuit's total would swamp its posterior."""


def bounded(pipeline: Pipeline, chunk: Evidence, goal: Goal, tolerance: float) -> tuple[Record, Floats, Floats]:
    """For one chunk of items: the best readings, and a lower and an upper bound on each one's posterior."""
    (scores, batch), goal = pipeline.price(chunk), pipeline.lowered_goal(goal)
    engine = pipeline.engine.fresh() if goal.items else pipeline.engine
    # The answers hold the factors' index variables, which a record leaves out.
    find_reasons(engine, batch, answers := engine.answer(batch, goal), goal)
    record, lower, upper = pipeline.record(chunk, scores, answers).compact(), np.zeros(len(chunk)), np.zeros(len(chunk))
    if not len(solved := np.flatnonzero([verdict.solved for verdict in answers.verdicts])):
        return record, lower, upper
    if (parts := _PARTS.get(pipeline)) is None:
        parts = _PARTS.setdefault(pipeline, [_Part(family, pipeline.backend) for family in families(pipeline.lowered)])
    batch, values = batch.part(solved), answers.values[solved]
    # Exact totals are taken for all items together, so they share what time the items have left.
    left = None if goal.time_limit is None else sum(max(0.0, goal.time_limit - answers.seconds[at]) for at in solved)
    start, together = time.perf_counter(), graced(Deadline(left))
    counted = [_Totals(part, batch, values, goal, together) for part in parts]
    each = (time.perf_counter() - start) / len(solved)
    exact = np.exp(-sum(own.low.sum(1, where=~own.open) for own in counted))
    lower[solved] = upper[solved] = exact
    for at in np.flatnonzero(sum(own.open.sum(1) for own in counted)).tolist():
        item = solved[at]
        deadline = Deadline(None if goal.time_limit is None else goal.time_limit - answers.seconds[item] - each)
        with ExitStack() as stack:
            searches = [stack.enter_context(closing(one)) for own in counted for one in own.searches(at, deadline)]
            lower[item], upper[item] = _narrowed(searches, exact[at], tolerance)
    return record, lower, upper


def _narrowed(searches: list[Narrowing], exact: float, tolerance: float) -> tuple[float, float]:
    """Bounds on `exact` times the searches' posteriors. The search with the widest bounds takes the next step."""
    totals = [next(search) for search in searches]
    waiting = sorted((total.low - total.high, at) for at, total in enumerate(totals))
    with suppress(TimeUp):
        while waiting:
            # What the searches that have ended leave open is no reason for the others to go on.
            upper = exact * math.exp(-sum(total.low for total in totals))
            if -upper * math.expm1(min(0.0, sum(width for width, _ in waiting))) <= tolerance:
                break
            at = heapq.heappop(waiting)[1]
            if (total := next(searches[at], None)) is not None:
                totals[at] = total
                heapq.heappush(waiting, (total.low - total.high, at))
    low, high = map(sum, zip(*totals, strict=True))
    return exact * math.exp(-max(low, high)), exact * math.exp(-low)


class _Part:
    """Three ways to bound the partition function of parts of one shape. Each is built, or found too large, once.

    In order of preference: a circuit counts exactly, a CNF allows the search over boxes, and any engine lists the k
    best.
    """

    def __init__(self, family: Family, backend: Backend | None) -> None:
        self.family = family
        self.counter, self.encoding = Lazy(self._counter), Lazy(self._encoding)
        self.engine = Lazy(lambda: plan(family.rules, backend))

    def _counter(self) -> CountBounds | None:
        with suppress(TooLargeError, OverBudget):
            return CountBounds(self.family.rules)
        return None

    def _encoding(self) -> Encoding | None:
        with suppress(TooLargeError, OverBudget):
            return Encoding(self.family.rules)
        return None


_PARTS: WeakKeyDictionary[Pipeline, list[_Part]] = WeakKeyDictionary()


class _Totals:
    """One family's log partition functions, for items that have answers.

    Attributes:
        low, high: For each item and part, the `Total` that is known without a search.
        open: Where those two differ.
    """

    def __init__(self, part: _Part, batch: Batch, values: Ints, goal: Goal, deadline: Deadline) -> None:
        family, copies = part.family, len(part.family.variables)
        self._part, self._batch, self._goal = part, family.batch(batch), goal
        self._values = values[:, family.variables].reshape(-1, family.rules.n_user)
        # A part in which nothing is observed has one reading.
        low, high = np.zeros(len(self._batch)), np.where(self._batch.observed.any(1), math.inf, 0.0)
        paid = self._batch.paid(family.rules, self._values).clip(max=HUGE).sum(1)
        rows = np.flatnonzero((high > 0) & (paid <= PRECISE))
        if len(rows):
            with suppress(TimeUp):
                for own, totals in by(deadline, partial(self._counted, rows, deadline)):
                    low[own], high[own] = np.maximum(0, np.add(totals, paid[own]))
        self.low, self.high = low.reshape(len(batch), copies), high.reshape(len(batch), copies)
        self.open = self.low < self.high

    def _counted(self, rows: Ints, deadline: Deadline) -> list[tuple[Ints, tuple[Floats, Floats]]]:
        """The circuit's totals, for each group of rows that share a goal."""
        if (counter := self._part.counter.get()) is None:
            return []
        deadline.check()
        copies, kinds = len(self._part.family.variables), dict[bytes, list[int]]()
        for copy in range(1 if self._goal.unique is None else copies):
            unique = self._goal_of(copy).unique
            kinds.setdefault(b"" if unique is None else unique.tobytes(), []).append(copy)
        groups = [(rows[np.isin(rows % copies, alike)] if len(kinds) > 1 else rows, alike) for alike in kinds.values()]
        return [
            (own, counter.totals(self._batch.part(own), self._goal_of(alike[0]))) for own, alike in groups if len(own)
        ]

    def _goal_of(self, copy: int) -> Goal:
        unique = self._goal.unique
        return self._goal._replace(unique=None if unique is None else unique[self._part.family.variables[copy]])

    def searches(self, item: int, deadline: Deadline) -> list[Narrowing]:
        """One for each of an item's parts that has no exact total."""
        return [self._narrowing(item, copy, deadline) for copy in self.open[item].nonzero()[0].tolist()]

    def _narrowing(self, item: int, copy: int, deadline: Deadline) -> Narrowing:
        low, high = self.low.item(item, copy), self.high.item(item, copy)
        row = item * self.open.shape[1] + copy
        high = min(high, loosest(self._part.family.rules, self._batch.item(row), self._values[row]))
        yield Total(low, high)
        with closing(self._search(row, self._goal_of(copy), deadline)) as search:
            for total in search:
                yield Total(max(low, total.low), min(high, total.high))

    def _search(self, row: int, goal: Goal, deadline: Deadline) -> Narrowing:
        rules, item, best = self._part.family.rules, self._batch.item(row), self._values[row]
        if (encoding := self._part.encoding.by(deadline)) is None:
            with closing(self._readings(row, goal, deadline)) as readings:
                yield from ranked(rules, item, best, islice(readings, READINGS if goal.time_limit is None else None))
            return
        targets = np.zeros(rules.n_user, dtype=bool) if goal.unique is None else goal.unique.copy()
        targets[item.observed] = False
        budget = WORK if goal.time_limit is None else math.inf
        yield from Boxes(encoding, item, best, targets, deadline).narrowing(budget)

    def _readings(self, row: int, goal: Goal, deadline: Deadline) -> Generator[tuple[Ints | None, float], None, None]:
        """What `ranked` takes."""
        engine = self._part.engine.by(deadline).fresh()
        deadline.check()
        goal = goal._replace(time_limit=goal.time_limit and deadline.remaining())
        with closing(engine.outcomes(self._batch.part(slice(row, row + 1)), goal)) as outcomes:
            for values, verdict in outcomes:
                if verdict.status is not Status.UNKNOWN:
                    yield values, verdict.gap
