"""The `table` route: a model whose solutions are rows of one long table, such as a lexicon, is scored row by row."""

import math
import time
from bisect import bisect_left
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, Self

import numpy as np

from jointinf.backend import Found, Item
from jointinf.circuit.layers import distinct
from jointinf.circuit.steps import matrix
from jointinf.deadline import Deadline, TimeUp
from jointinf.engines import Engine, Goal, Outcomes, Traits
from jointinf.engines.search import Search
from jointinf.engines.sweep import chunk_size
from jointinf.model.completion import Completion
from jointinf.model.form import Rules, Table
from jointinf.model.objective import Batch, Given, pinned
from jointinf.results.verdict import Answers
from jointinf.runtime.arrays import Floats, Ints
from jointinf.search.sieve import Stage, sift, stages

NAME = "table"

LONG = 2000
"""Shorter tables make small circuits. For longer ones, building the circuit takes as long as a thousand items."""

MOST_DERIVED = 64
"""The most variables that get a column beside the table's own."""

FEW, BLOCK = 16, 2**15
"""So few rows are quicker to test one by one; and no more are tested together, so that a deadline loses little."""

AHEAD = 16
"""When an item's cheapest row breaks a rule, it also tests rows ahead, for this multiple of its scoring time. So a
batch soon scores only the rows that a selective rule leaves."""

BROKEN, UNTESTED, SOUND = -1, 0, 1


class Lexicon(Engine):
    """Each row's cost is a product of the costs with a matrix that marks the row's slots.

    Rows meet the other rules only when their turn comes, and the verdicts are kept. A verdict depends on the row alone,
    so threads need no lock, and no answer depends on earlier items. It is its own `Solver`.
    """

    @classmethod
    def of(cls, rules: Rules) -> Self | None:
        """The route, if there is a long table, and the row of one table determines all the user's variables."""
        tables = {
            position: c
            for position, c in enumerate(rules.constraints)
            if isinstance(c, Table) and rules.sources[position].defines < 0 and max(c.scope) < rules.n_user
        }
        if rules.n_scorable < rules.n_user or all(len(table.rows) < LONG for table in tables.values()):
            return None
        position = min(tables, key=lambda at: (-len(tables[at].scope), len(tables[at].rows)))
        table, others = tables[position], rules.only([at for at in range(len(rules.constraints)) if at != position])
        missing, deriving = set(range(rules.n_user)).difference(table.scope), []
        if len(missing) > MOST_DERIVED:
            return None
        for stage in stages(others, table.scope) if missing else ():
            deriving += [stage] * bool(stage.finds)
            missing.difference_update(stage.finds)
            if not missing:
                break
        return None if missing else cls(rules, table, others, deriving)

    def __init__(self, rules: Rules, table: Table, others: Rules, deriving: Sequence[Stage]) -> None:
        """`others` is the rules without the table, and `deriving` works out the user's variables that it lacks."""
        from scipy.sparse import csr_array

        n, self._table = len(table.rows), table
        columns = dict(zip(table.scope, matrix(table.rows, len(table.scope)).T, strict=True))
        kept = sift(deriving, columns, n, Deadline())
        self._rows = rows = np.zeros((n, rules.n_user), dtype=np.int64, order="F")
        for variable in range(rules.n_user) if len(kept) else ():
            rows[kept, variable] = columns[variable]
        self._stages = list(stages(others, range(rules.n_user)))
        self._verdicts = np.full(n, BROKEN, dtype=np.int8)
        self._verdicts[kept] = UNTESTED if self._stages else SOUND
        self._completion = Completion(others)
        for other in others.constraints:
            if isinstance(other, Table):
                other.endings  # noqa: B018 (a long table's index cannot be built within a time limit)
        slots, firsts = np.add(rows, rules.starts[:-1], order="C").ravel(), np.arange(n + 1) * rules.n_user
        self._matrix = csr_array((np.ones(rows.size), slots, firsts), shape=(n, rules.n_slots))
        self._stock = np.arange(n), self._matrix
        """The rows that are still scored, and their part of the matrix. Broken ones go once they are half of it."""
        self._groups, self._one_each = lru_cache(maxsize=16)(self._grouped), lru_cache(maxsize=16)(self._examples)
        most = chunk_size(4 * rows.size)
        self.rules, self.traits = rules, Traits(NAME, most, most, weighs=True)
        self._search = Search(rules, NAME, self)

    def answer(self, batch: Batch, goal: Goal) -> Answers:
        return self._search.answer(batch, goal)

    def outcomes(self, batch: Batch, goal: Goal) -> Outcomes:
        return self._search.outcomes(batch, goal)

    def readings(self, item: Item, deadline: Deadline) -> Generator[Found, None, None]:
        rules = self.rules
        costs = pinned(rules, item.costs[None], Given.of(item.given))[0] if item.given else item.costs
        first = self._first_choice(item, costs)
        if first is None:
            first = self._cheapest(costs, deadline)
        if first is None:
            return
        yield Found(self._rows[first] + rules.lowest, NAME)
        groups = self._groups(tuple(item.observed.tolist()))
        unseen = np.ones(len(groups), dtype=bool)
        unseen[groups[first]] = False
        for row in self._sound((rows[unseen[groups[rows]]] for rows in self._ranked(costs)), deadline):
            if unseen[groups[row]]:
                unseen[groups[row]] = False
                yield Found(self._rows[row] + rules.lowest, NAME)

    def second(self, values: Ints, same: Sequence[int], differ: Sequence[int], deadline: Deadline) -> Ints | None:
        own, agrees = values - self.rules.lowest, self._verdicts != BROKEN
        for variable in same[:2]:
            agrees &= self._rows[:, variable] == own[variable]
        rows = np.flatnonzero(agrees)
        changed = self._rows[rows] != own
        rows = rows[changed[:, list(differ)].any(1) & ~changed[:, list(same)].any(1)]
        other = next(self._sound(_blocks(rows), deadline), None)
        return None if other is None else self._rows[other] + self.rules.lowest

    def weigh(self, batch: Batch, marginals: bool) -> tuple[Floats, Floats]:
        totals, shares = np.zeros(len(batch)), np.zeros((len(batch), self.rules.n_slots * marginals))
        costs = pinned(self.rules, batch.costs, batch.given)
        for item, fixed in enumerate(batch.fixed(self.rules)):
            readings = self._one_each(tuple(np.flatnonzero(fixed).tolist()))
            logs = -(readings @ costs[item])
            totals[item] = np.logaddexp.reduce(logs)
            if marginals and totals[item] > -math.inf:
                shares[item] = np.exp(logs - totals[item]) @ readings
        return totals, shares

    def _first_choice(self, item: Item, costs: Floats) -> int | None:
        """The row that spells each variable's likeliest value, if it is a solution. The table's rows are sorted."""
        starts, table = self.rules.starts, self._table
        best = dict(zip(item.observed.tolist(), (item.best - starts.take(item.observed)).tolist(), strict=True))
        row = bisect_left(table.rows, tuple([best.get(variable, 0) for variable in table.scope]))
        if row == len(table.rows) or costs.take(self._rows[row] + starts[:-1]).any():
            return None
        return row if self._is_sound(row) else None

    def _cheapest(self, costs: Floats, deadline: Deadline) -> int | None:
        start, blocks = time.perf_counter(), self._ranked(costs)
        top = next(blocks, None)
        scoring = time.perf_counter() - start
        if top is None or self._is_sound(top.item()):
            return None if top is None else int(top.item())
        row = next(self._sound(blocks, deadline), None)
        with suppress(TimeUp):
            self._test_all(Deadline(min(AHEAD * scoring, deadline.remaining() / 2)))
        return row

    def _ranked(self, costs: Floats) -> Iterator[Ints]:
        """The rows of finite cost that may be solutions, cheapest first: one, then blocks. Ties keep their order."""
        numbers, marks = self._stock
        possible = (self._verdicts.take(numbers) if len(numbers) < len(self._rows) else self._verdicts) != BROKEN
        if 2 * (left := np.count_nonzero(possible)) < len(numbers):
            self._stock = numbers, marks = numbers[possible], marks[possible]
        totals = marks @ costs
        if left < len(numbers):
            totals = np.where(possible, totals, math.inf)
        # Most items end among the first rows, so the others are sorted only on demand.
        for count in 1, 256, len(totals):
            if not len(totals) or totals[least := totals.argmin()] == math.inf:
                return
            if count == 1:
                picked = np.array([least])
            else:
                most = np.partition(totals, count)[count] if count < len(totals) else math.inf
                picked = np.flatnonzero(totals <= most if most < math.inf else totals < most)
                picked = picked[totals[picked].argsort(kind="stable")]
            yield from _blocks(numbers[picked])
            totals[picked] = math.inf

    def _sound(self, blocks: Iterable[Ints], deadline: Deadline) -> Iterator[int]:
        """Those of some rows that obey all the rules, in the same order."""
        for rows in blocks:
            if len(rows) > FEW:
                self._test(rows, deadline)
                rows = rows[self._verdicts[rows] == SOUND]
            for row in rows.tolist():
                if self._is_sound(row):
                    yield row
                else:
                    deadline.check()

    def _is_sound(self, row: int) -> bool:
        if self._verdicts[row] == UNTESTED:
            broken = self._completion.broken((self._rows[row] + self.rules.lowest).tolist())
            self._verdicts[row] = BROKEN if broken else SOUND
        return bool(self._verdicts[row] == SOUND)

    def _test(self, rows: Ints, deadline: Deadline) -> None:
        rows = rows[self._verdicts[rows] == UNTESTED]
        verdicts = np.full(len(rows), BROKEN)
        columns = {variable: column.take(rows) for variable, column in enumerate(self._rows.T)}
        verdicts[sift(self._stages, columns, len(rows), deadline)] = SOUND
        self._verdicts[rows] = verdicts

    def _test_all(self, deadline: Deadline) -> None:
        for rows in _blocks(np.flatnonzero(self._verdicts == UNTESTED), FEW**2):
            self._test(rows, deadline)

    def _grouped(self, variables: tuple[int, ...]) -> Ints:
        """For each row, a number that it shares with the rows that agree on some variables."""
        if set(variables).issuperset(self._table.scope):
            return np.arange(len(self._rows))
        return distinct(self._rows[:, list(variables)])[1]

    def _examples(self, variables: tuple[int, ...]) -> Any:
        """The matrix with one solution for each assignment of some variables."""
        self._test_all(Deadline())
        sound = np.flatnonzero(self._verdicts == SOUND)
        return self._matrix[sound[np.unique(self._groups(variables)[sound], return_index=True)[1]]]


def _blocks(rows: Ints, size: int = FEW) -> Iterator[Ints]:
    """Ever longer runs, so that no more than a few times the needed rows are tested."""
    while len(rows):
        yield rows[:size]
        rows, size = rows[size:], min(4 * size, BLOCK)
