"""The one way from checked scores to records, which every call takes: price, lower the factors, solve, and return."""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING

from jointinf.backend import Backend
from jointinf.engines import Engine, Goal
from jointinf.engines.reasons import find_reasons
from jointinf.inputs.costs import Evidence
from jointinf.model.form import Rules
from jointinf.model.menus import Menu
from jointinf.model.objective import Batch, Given
from jointinf.passes.factors import Factors
from jointinf.results.record import Record
from jointinf.results.verdict import Answers, Status
from jointinf.runtime.arrays import Floats

if TYPE_CHECKING:
    from jointinf.engines.choosing import Choosing


class Pipeline:
    """A flat model with its passes and engines.

    Attributes:
        rules: The model in the numbers that scores and results use.
        lowered: The model that the engines get, in which the factors' index variables have slots too.
        numbers: For each of the user's variables in `rules`, its number in `lowered`.
    """

    def __init__(self, rules: Rules, places: Sequence[Sequence[int]], backend: Backend | None) -> None:
        """`places` has each factor's index variables. A `backend` of None is `auto`."""
        self.rules, self.backend, self.places = rules, backend, places
        self.factors = Factors(rules, places) if places else None
        self.lowered = rules if self.factors is None else self.factors.rules
        self.numbers: Sequence[int] = range(rules.n_user) if self.factors is None else self.factors.numbers.tolist()

    @cached_property
    def engine(self) -> Engine:
        """What solves items that have no choices."""
        # Like a backend, the engines are loaded on first use, which keeps `import jointinf` quick.
        from jointinf.engines.plan import plan

        return plan(self.lowered, self.backend)

    @cached_property
    def choosing(self) -> "Choosing":
        """What solves items that have choices: their options differ, so each gets a model of its own."""
        from jointinf.engines.choosing import Choosing

        return Choosing(self)

    @cached_property
    def counter(self) -> Engine:
        """An engine that has `weigh`. Raises `TooLargeError` if there is none."""
        from jointinf.engines.plan import plan

        return self.engine if self.engine.traits.weighs else plan(self.lowered, weighing=True)

    def price(self, evidence: Evidence) -> tuple[Batch, Batch]:
        """The costs of the scores alone, over `rules`; and with the factors' weights, over `lowered`."""
        scores = evidence.price(self.rules)
        return scores, scores if self.factors is None else self.factors.batch(scores, evidence.tables)

    def answer(self, evidence: Evidence, goal: Goal, engine: Engine | None = None) -> Record:
        """The best accepted reading of each item."""
        if evidence.choices:
            return self.choosing.answer(evidence, goal)
        scores, batch = self.price(evidence)
        engine, goal = engine or self.engine, self.lowered_goal(goal)
        return self._record(engine, evidence, scores, batch, engine.answer(batch, goal), goal)

    def with_menus(self, evidence: Evidence, goal: Goal) -> tuple[Record, list[Menu]]:
        """The answer to one item, and its menus as far as the search has listed them."""
        return self.choosing.solved(evidence, goal) if evidence.choices else (self.answer(evidence, goal), [])

    def answer_afresh(self, chunk: Evidence, goal: Goal) -> Record:
        """Answer one chunk of a batch, in the same way wherever it runs."""
        record = self.answer(chunk, goal, None if chunk.choices else self.engine.fresh())
        return record if chunk.whole else record.compact()

    def k_best(self, evidence: Evidence, goal: Goal, k: int) -> list[Record]:
        """The accepted readings of one item in order; and if a limit cuts them short, last a record that says so."""
        if evidence.choices:
            return self.choosing.k_best(evidence, goal, k)
        (scores, batch), goal = self.price(evidence), self.lowered_goal(goal)
        records: list[Record] = []
        with closing(self.engine.outcomes(batch, goal)) as outcomes:
            while len(records) < k and batch.peaks.min(initial=0) > -math.inf:
                start = time.perf_counter()
                values, verdict = next(outcomes)
                if verdict.status is Status.INFEASIBLE:
                    break
                found = self.lowered.lowest if values is None else values
                answers = Answers(found[None], [verdict], [time.perf_counter() - start])
                records.append(self._record(self.engine, evidence, scores, batch, answers, goal))
                if values is None:
                    break
        return records

    def weigh(self, evidence: Evidence) -> tuple[Record, Batch, Floats]:
        """Each item's best reading, the costs that `counter` takes, and the log of its sum of exp(score)."""
        (scores, batch), counter, goal = self.price(evidence), self.counter, Goal()
        totals = counter.weigh(batch, False)[0] + batch.peaks.sum(1)
        return self._record(counter, evidence, scores, batch, counter.answer(batch, goal), goal), batch, totals

    def lowered_goal(self, goal: Goal) -> Goal:
        """A goal in terms of `lowered`."""
        if self.factors is None or goal.unique is None:
            return goal
        return goal._replace(unique=self.factors.targets(goal.unique))

    def lowered_given(self, given: Given | None) -> Given | None:
        """Facts in terms of `lowered`."""
        return given if self.factors is None else self.factors.given(given)

    def _record(
        self, engine: Engine, evidence: Evidence, scores: Batch, batch: Batch, answers: Answers, goal: Goal
    ) -> Record:
        find_reasons(engine, batch, answers, goal)
        return self.record(evidence, scores, answers)

    def record(self, evidence: Evidence, scores: Batch, answers: Answers) -> Record:
        """Answers to `lowered`, in the user's terms."""
        if (factors := self.factors) is None:
            return Record(self.rules, scores, answers)
        own = Answers(factors.values(answers.values), list(map(factors.verdict, answers.verdicts)), answers.seconds)
        return Record(self.rules, scores, own, *factors.chosen(answers.values, evidence.tables))
