"""A model that is compiled once and solved for many items."""

import math
import os
import time
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Unpack

import cpmpy as cp
import numpy as np

from jointinf.backend import Backend
from jointinf.engines import Goal
from jointinf.engines.pipeline import Pipeline
from jointinf.factors import Factor, listed_factors
from jointinf.inputs.costs import Evidence
from jointinf.inputs.request import Options, Parsed, Reader, whole_number
from jointinf.model.catalogue import flatten
from jointinf.model.snapshot import Snapshot, snapshot
from jointinf.results.confidence import Confidence, Confidences
from jointinf.results.explanation import Explanation
from jointinf.results.posterior import Posterior, Posteriors
from jointinf.results.result import Context, Result
from jointinf.results.results import Results
from jointinf.runtime.batch import chunks, on_chunks
from jointinf.runtime.registry import resolve

# What only some calls need is imported on first use, which keeps `import jointinf` quick.
if TYPE_CHECKING:
    from jointinf.sat.cnf import Cnf


def compile(model: Any, variables: Any, *, factors: Any = None, backend: str | Backend = "auto") -> "Problem":
    """Prepare a model for many items. Later changes to the model do not reach the problem.

    Args:
        model: A `cpmpy.Model` with no objective.
        variables: The variables that items will score: one, an array, or nested lists.
        factors: A list of `Factor` and `Soft` objects, whose weights add to each reading's score.
        backend: A name from `available_backends()`, or an adapter instance.
    """
    start = time.perf_counter()
    adapter = resolve(backend)
    members, shape = flatten(variables)
    return Problem(snapshot(model, members, listed_factors(factors)), shape, adapter, time.perf_counter() - start)


class Problem:
    """A snapshot of a model, made by `compile`. It can be pickled, and shared between threads.

    `probs` is scores for the compiled variables, `{variable: row}`, a pair `(variables, scores)` or a list
    of pairs. The keywords are those of `Options`.
    """

    def __init__(self, model: Snapshot, shape: tuple[int, ...], backend: Backend | None, spent: float) -> None:
        start = time.perf_counter()
        self._parts = model, shape, backend, spent
        self._reader = Reader(model, shape)
        self._pipeline = Pipeline(model.rules, model.places, backend)
        self._context = Context(model.catalogue, spent + time.perf_counter() - start, model.factors)

    def __reduce__(self) -> tuple[Any, ...]:
        return Problem, self._parts

    def __repr__(self) -> str:
        rules, n_factors = self._pipeline.rules, len(self.factors)
        parts = f"{len(rules.texts) - n_factors} constraints" + f", {n_factors} factors" * bool(n_factors)
        backend = self._pipeline.engine.traits.name
        return f"Problem({rules.n_scorable} of {rules.n_user} variables scored, {parts}, backend={backend})"

    @property
    def variables(self) -> Any:
        """The variables that the problem was compiled for, in their shape: a CPMpy array, or a single one."""
        whole = self._reader.whole
        if not whole.shape:
            return whole.members[0]
        return cp.cpm_array(np.array(whole.members, dtype=object).reshape(whole.shape))

    @property
    def factors(self) -> tuple[Factor, ...]:
        """The factors and soft rules that the problem was compiled with."""
        return self._context.factors

    def _read(self, probs: Any, options: Options, batched: bool) -> tuple[Evidence, Goal, Context]:
        evidence, goal = self._reader.read(probs, options, batched)
        context = self._context
        if type(probs) is Parsed:
            context = Context(context.catalogue, context.compile_time, probs.factors, probs.scored)
        return evidence, goal, context.speaking(evidence)

    def solve(self, probs: Any, **options: Unpack[Options]) -> Result:
        """The most likely assignment that obeys the rules."""
        evidence, goal, context = self._read(probs, options, False)
        return Result(context, self._pipeline.answer(evidence, goal))

    def solve_batch(
        self, probs: Any, *, n_jobs: int | None = 1, progress: bool | None = None, **options: Unpack[Options]
    ) -> Results:
        """Solve many items. Scores, `observed`, `weights` and the values of `given` have a leading item axis.

        Args:
            probs: The scores of all items.
            n_jobs: How many joblib workers to use; -1 is all. The results do not depend on it.
            progress: Whether to show a bar; by default only for long work in a terminal or notebook.
            **options: As for `solve`; `time_limit` is for each item.
        """
        evidence, goal, context = self._read(probs, options, True)
        task = partial(Pipeline.answer_afresh, goal=goal)
        return Results(context, on_chunks(task, self._pipeline, evidence, n_jobs, progress))

    def k_best(self, probs: Any, k: int, **options: Unpack[Options]) -> list[Result]:
        """The k most likely readings that obey the rules, best first, or all if there are fewer.

        If a limit cuts the search short, the list ends with a result that has no answer and says so.
        """
        k = whole_number("k", k, 0)
        evidence, goal, context = self._read(probs, options, False)
        return [Result(context, record) for record in self._pipeline.k_best(evidence, goal, k)]

    def posterior(self, probs: Any, *, given: Any = None, weights: Any = None) -> Posterior:
        """The exact distribution over readings. Every compiled variable needs a row, uniform if it was not read.

        Raises:
            TooLargeError: If the model has no small circuit.
        """
        return self._posteriors(probs, {"given": given, "weights": weights}, False)[0]

    def posterior_batch(self, probs: Any, *, given: Any = None, weights: Any = None) -> Posteriors:
        """As `posterior`, with a leading item axis on the arguments and on each member of the result."""
        return self._posteriors(probs, {"given": given, "weights": weights}, True)

    def _posteriors(self, probs: Any, options: Options, batched: bool) -> Posteriors:
        evidence, _, context = self._read(probs, options, batched)
        pipeline, rules = self._pipeline, self._pipeline.rules
        records, batches, totals = [], [], [np.zeros(0)]
        for part in chunks(evidence, pipeline, pipeline.counter):
            record, batch, total = pipeline.weigh(part)
            part.require_rows(rules, batch.observed)
            records.append(record)
            batches.append(batch)
            totals.append(total)

        def shares() -> Any:
            found = [pipeline.counter.weigh(batch, True)[1][:, : rules.n_slots] for batch in batches]
            return found[0] if len(found) == 1 else np.concatenate([np.zeros((0, rules.n_slots)), *found])

        return Posteriors(rules, context.catalogue, Results(context, records), np.concatenate(totals), shares)

    def confidence(self, probs: Any, *, tolerance: float = 0.01, **options: Unpack[Options]) -> Confidence:
        """The best reading, with proved bounds on its posterior. They are equal where a circuit fits.

        Otherwise a search narrows them to `tolerance`, or until `time_limit` or a default work budget ends.
        """
        return self._confidences(probs, tolerance, options, False, 1, False)[0]

    def confidence_batch(
        self,
        probs: Any,
        *,
        tolerance: float = 0.01,
        n_jobs: int | None = 1,
        progress: bool | None = None,
        **options: Unpack[Options],
    ) -> Confidences:
        """As `confidence`, with a leading item axis on the arguments and on each member of the result."""
        return self._confidences(probs, tolerance, options, True, n_jobs, progress)

    def _confidences(
        self, probs: Any, tolerance: float, options: Options, batched: bool, n_jobs: int | None, progress: bool | None
    ) -> Confidences:
        from jointinf.engines.confidence import bounded

        if isinstance(tolerance, bool) or not (isinstance(tolerance, int | float | np.number) and 0 <= tolerance <= 1):
            raise ValueError(f"tolerance is a difference of probabilities, so it must lie in 0..1, not {tolerance!r}.")
        evidence, goal, context = self._read(probs, options, batched)
        found = on_chunks(partial(bounded, goal=goal, tolerance=tolerance), self._pipeline, evidence, n_jobs, progress)
        lower, upper = (np.concatenate([[], *[part[side] for part in found]]) for side in (1, 2))
        return Confidences(Results(context, [part[0] for part in found]), lower, upper)

    @cached_property
    def _switched(self) -> "Cnf":
        from jointinf.sat.cnf import Cnf

        return Cnf(self._pipeline.lowered, switches=True)

    def explain(self, probs: Any, **options: Unpack[Options]) -> Explanation:
        """Solve, and say why each correction was needed or why there is no answer.

        `time_limit` holds for the solving, and once more for the explaining.
        """
        from jointinf.sat.conflicts import Explainer

        evidence, goal, context = self._read(probs, options, False)
        record = self._pipeline.answer(evidence, goal)
        explainer = Explainer(self._switched, self._pipeline, evidence, context, goal.time_limit)
        return explainer.explain(Result(context, record), record.values[0])

    def export(self, path: str | os.PathLike[str], probs: Any, **options: Unpack[Options]) -> None:
        """Write one item as a `.wcnf` or `.mzn` file. It takes `given` and `top_k`; no file can say `unique`."""
        from jointinf.formats.export import export

        evidence, goal, context = self._read(probs, options, False)
        if goal.unique is not None:
            raise ValueError("Neither WCNF nor MiniZinc can express unique, which needs a loop around the solver.")
        pipeline = self._pipeline
        batch = pipeline.price(evidence)[1]

        def some_cost() -> float:
            result = Result(context, pipeline.answer(evidence, Goal(time_limit=goal.time_limit or 5.0)))
            return float(batch.peaks.sum()) - result.score if result else math.inf

        shown = range(pipeline.rules.n_user) if pipeline.factors is None else pipeline.factors.numbers.tolist()
        export(path, pipeline.lowered, batch, shown, some_cost)


def inner_parts(problem: Problem) -> tuple[Reader, Pipeline]:
    """For jointinf's own modules: what checks a problem's arguments, and what solves it."""
    return problem._reader, problem._pipeline
