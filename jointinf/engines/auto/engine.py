"""The engine of `auto` for a part with no small circuit: it searches, until the work would pay for a larger one."""

import time
from collections import Counter
from contextlib import closing, suppress
from typing import Self

from jointinf.deadline import Deadline
from jointinf.engines import Engine, Goal, Outcomes
from jointinf.engines.auto.attempts import Attempts
from jointinf.engines.auto.portfolio import Portfolio
from jointinf.engines.auto.routes import BRANCHING, Routes
from jointinf.engines.search import Search
from jointinf.model.objective import Batch
from jointinf.results.verdict import Answers
from jointinf.search import guided


class _Outgrown(Exception):
    """There is a circuit now."""


class Auto(Search):
    """What it has built is shared with its `fresh` copies. They still earn it anew, so as to owe nothing to others."""

    def __init__(self, routes: Routes, attempts: Attempts) -> None:
        self._routes, self._attempts, self._tried = routes, attempts, 1
        self._sweep: Engine | None = None
        super().__init__(routes.rules, "auto", Portfolio(routes, self._review))

    def fresh(self) -> Self:
        return type(self)(self._routes, self._attempts)

    def describe(self) -> list[str]:
        if self._sweep is not None:
            return self._sweep.describe()
        names = [name for name in self._routes.names() if name != guided.NAME or self._attempts.relaxation.get()]
        lines = [f"Route: a search by {', '.join(names)}, in turns; and by {BRANCHING} once it is worth loading Numba."]
        if wins := sum([solver.wins for solver in self._idle if isinstance(solver, Portfolio)], Counter[str]()):
            lines.append(
                f"Readings found in single calls: {', '.join(f'{n:,} by {name}' for name, n in wins.most_common())}."
            )
        return lines + self._attempts.describe()

    def _review(self, effort: float, deadline: Deadline) -> None:
        prices = self._attempts.prices
        while self._sweep is None and (level := self._tried) < len(prices) and effort >= prices[level]:
            # Another thread may find one meanwhile.
            self._sweep, self._tried = self._attempts.at(level, deadline) or self._sweep, level + 1
        if self._sweep is not None:
            raise _Outgrown

    def _borrow(self, batch: Batch, goal: Goal) -> Portfolio:
        solver = super()._borrow(batch, goal)
        assert isinstance(solver, Portfolio)
        solver.ledger.expected, solver.ledger.in_batch = max(len(batch), goal.items), goal.items > 0
        return solver

    def answer(self, batch: Batch, goal: Goal) -> Answers:
        start = time.perf_counter()
        try:
            return (self._sweep.answer if self._sweep else super().answer)(batch, goal)
        except _Outgrown:
            return self.answer(batch, goal.after(time.perf_counter() - start) if len(batch) == 1 else goal)

    def outcomes(self, batch: Batch, goal: Goal) -> Outcomes:
        start, observed, seen = time.perf_counter(), batch.observed[0].nonzero()[0], set[bytes]()
        if self._sweep is None:
            with suppress(_Outgrown), closing(super().outcomes(batch, goal)) as outcomes:
                for values, verdict in outcomes:
                    if values is not None:
                        seen.add(values[observed].tobytes())
                    yield values, verdict
                return
            goal = goal.after(time.perf_counter() - start)
        assert self._sweep is not None
        with closing(self._sweep.outcomes(batch, goal)) as outcomes:
            for values, verdict in outcomes:
                if values is None or values[observed].tobytes() not in seen:
                    yield values, verdict
