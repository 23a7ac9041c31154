"""The engine that hands items to a solver, one at a time."""

import time
from typing import Self

from jointinf.backend import Solver
from jointinf.engines import Engine, Goal, Outcomes, Traits
from jointinf.engines.unique import accepted
from jointinf.model.form import Rules
from jointinf.model.objective import Batch
from jointinf.results.verdict import Answers


class Search(Engine):
    """Keeps idle solvers, so that each thread gets its own and a warm one is used again."""

    def __init__(self, rules: Rules, name: str, solver: Solver) -> None:
        self.rules, self._model = rules, solver
        self._idle = [solver.fresh()]
        # A solver with a state of its own takes as long to make as some dozens of items take to solve.
        self.traits = Traits(name, 1, 64) if self._idle[0] is solver else Traits(name, 32, 512)

    def fresh(self) -> Self:
        return type(self)(self.rules, self.traits.name, self._model)

    def _borrow(self, batch: Batch, goal: Goal) -> Solver:
        try:
            return self._idle.pop()
        except IndexError:
            return self._model.fresh()

    def answer(self, batch: Batch, goal: Goal) -> Answers:
        answers = Answers(self.rules.lowest[None].repeat(len(batch), 0), [], [])
        solver = self._borrow(batch, goal)
        for index in range(len(batch)):
            start = time.perf_counter()
            outcomes = accepted(solver, self.rules, self.traits.name, batch.item(index), goal)
            values, verdict = next(outcomes)
            outcomes.close()
            if values is not None:
                answers.values[index] = values
            answers.verdicts.append(verdict)
            answers.seconds.append(time.perf_counter() - start)
        # A solver that an exception cut short may be in any state, so it is not put back.
        self._idle.append(solver)
        return answers

    def outcomes(self, batch: Batch, goal: Goal) -> Outcomes:
        solver = self._borrow(batch, goal)
        try:
            yield from accepted(solver, self.rules, self.traits.name, batch.item(0), goal)
        except GeneratorExit:
            self._idle.append(solver)
