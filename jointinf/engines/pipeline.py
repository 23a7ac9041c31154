"""The one way from checked scores to records, which every call takes: price, lower the factors, solve, and return."""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property

from jointinf.backend import Backend
from jointinf.engines import Engine, Goal
from jointinf.engines.reasons import find_reasons
from jointinf.inputs.costs import Evidence
from jointinf.model.form import Rules
from jointinf.model.objective import Batch
from jointinf.passes.factors import Factors
from jointinf.results.record import Record
from jointinf.results.verdict import Answers, Status
from jointinf.runtime.arrays import Floats


class Pipeline:
    """A flat model with its passes and engines.

    Attributes:
        rules: The model in the numbers that scores and results use.
        lowered: The model that the engines get, in which the factors' index variables have slots too.
    """

    def __init__(self, rules: Rules, places: Sequence[Sequence[int]], backend: Backend | None) -> None:
        """`places` has each factor's index variables. A `backend` of None is `auto`."""
        # Like a backend, the engines are loaded on first use, which keeps `import jointinf` quick.
        from jointinf.engines.plan import plan

        self.rules, self.backend, self.places = rules, backend, places
        self.factors = Factors(rules, places) if places else None
        self.lowered = rules if self.factors is None else self.factors.rules
        self.engine = plan(self.lowered, backend)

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
        scores, batch = self.price(evidence)
        engine, goal = engine or self.engine, self._lowered(goal)
        return self._record(engine, evidence, scores, batch, engine.answer(batch, goal), goal)

    def answer_afresh(self, chunk: Evidence, goal: Goal) -> Record:
        """Answer one chunk of a batch, in the same way wherever it runs."""
        return self.answer(chunk, goal, self.engine.fresh()).compact()

    def k_best(self, evidence: Evidence, goal: Goal, k: int) -> list[Record]:
        """The accepted readings of one item in order; and if a limit cuts them short, last a record that says so."""
        (scores, batch), goal = self.price(evidence), self._lowered(goal)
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

    def _lowered(self, goal: Goal) -> Goal:
        if self.factors is None or goal.unique is None:
            return goal
        return goal._replace(unique=self.factors.targets(goal.unique))

    def _record(
        self, engine: Engine, evidence: Evidence, scores: Batch, batch: Batch, answers: Answers, goal: Goal
    ) -> Record:
        find_reasons(engine, batch, answers, goal)
        if (factors := self.factors) is None:
            return Record(self.rules, scores, answers)
        own = Answers(factors.values(answers.values), list(map(factors.verdict, answers.verdicts)), answers.seconds)
        return Record(self.rules, scores, own, *factors.chosen(answers.values, evidence.tables))
