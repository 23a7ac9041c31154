"""A model that is compiled once and solved for many items."""

import math
import os
import time
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING, Any, Unpack

import cpmpy as cp
import numpy as np

from jointinf.backend import Backend
from jointinf.engines.choose import engine_for
from jointinf.engines.diagnose import answer, conclude
from jointinf.inputs.request import Goal, Options, Reader, whole_number
from jointinf.model.catalogue import Catalogue, flatten
from jointinf.model.form import Rules
from jointinf.model.snapshot import snapshot
from jointinf.results.explanation import Explanation
from jointinf.results.posterior import Posterior, Posteriors
from jointinf.results.result import Context, Result
from jointinf.results.results import Results
from jointinf.results.verdict import Answers
from jointinf.runtime.batch import chunks, solve_chunks
from jointinf.runtime.registry import resolve

# What only some calls need is imported on first use, which keeps `import jointinf` quick.
if TYPE_CHECKING:
    from jointinf.engines.weigh import Weigher
    from jointinf.sat.cnf import Cnf


def compile(model: Any, variables: Any, *, backend: str | Backend = "auto") -> "Problem":
    """Prepare a model for many items. Later changes to the model do not reach the problem.

    Args:
        model: A `cpmpy.Model` with no objective.
        variables: The variables that items will score: one, an array, or nested lists.
        backend: A name from `available_backends()`, or an adapter instance.
    """
    start = time.perf_counter()
    adapter = resolve(backend)
    members, shape = flatten(variables)
    return Problem(*snapshot(model, members), shape, adapter, time.perf_counter() - start)


class Problem:
    """A snapshot of a model, made by `compile`. It can be pickled, and shared between threads.

    `probs` is scores for the compiled variables, `{variable: row}`, a pair `(variables, scores)` or a list
    of pairs. The keywords are those of `Options`.
    """

    def __init__(
        self,
        rules: Rules,
        catalogue: Catalogue,
        shape: tuple[int, ...],
        backend: Backend | None,
        spent: float,
    ) -> None:
        start = time.perf_counter()
        self._parts = rules, catalogue, shape, backend, spent
        self._rules, self._backend = rules, backend
        self._reader = Reader(rules, catalogue, shape)
        self._engine = engine_for(rules, backend)
        self._context = Context(catalogue, spent + time.perf_counter() - start)

    def __reduce__(self) -> tuple[Any, ...]:
        return Problem, self._parts

    def __repr__(self) -> str:
        rules = self._rules
        return (
            f"Problem({rules.n_scorable} of {rules.n_user} variables scored, "
            f"{len(rules.texts)} constraints, backend={self._engine.name})"
        )

    @property
    def variables(self) -> Any:
        """The variables that the problem was compiled for, in their shape: a CPMpy array, or a single one."""
        whole = self._reader.whole
        if not whole.shape:
            return whole.members[0]
        return cp.cpm_array(np.array(whole.members, dtype=object).reshape(whole.shape))

    def solve(self, probs: Any, **options: Unpack[Options]) -> Result:
        """The most likely assignment that obeys the rules."""
        return self._solve(probs, options, self._context)

    def _solve(self, probs: Any, options: Options, context: Context) -> Result:
        evidence, goal = self._reader.read(probs, options, False)
        return Result(context.speaking(evidence), answer(self._engine, evidence.price(self._rules), goal))

    def solve_batch(
        self, probs: Any, *, n_jobs: int | None = 1, progress: bool | None = None, **options: Unpack[Options]
    ) -> Results:
        """Solve many items. Scores, `observed` and the values of `given` have a leading item axis.

        Args:
            probs: The scores of all items.
            n_jobs: How many joblib workers to use; -1 is all. The results do not depend on it.
            progress: Whether to show a bar; by default only for long work in a terminal or notebook.
            **options: As for `solve`; `time_limit` is for each item.
        """
        return self._solve_batch(probs, options, n_jobs, progress, None)

    def _solve_batch(
        self,
        probs: Any,
        options: Options,
        n_jobs: int | None,
        progress: bool | None,
        items: Sequence[int] | None,
    ) -> Results:
        if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
            raise ValueError(f"n_jobs must be a number of workers, or -1 for all cores, not {n_jobs!r}.")
        evidence, goal = self._reader.read(probs, options, True, items)
        records = solve_chunks(self._engine, self._backend, evidence, goal, n_jobs, progress)
        return Results(self._context.speaking(evidence), records)

    def k_best(self, probs: Any, k: int, **options: Unpack[Options]) -> list[Result]:
        """The k most likely readings that obey the rules, best first, or all if there are fewer.

        If a limit cuts the search short, the list ends with a result that has no answer and says so.
        """
        k = whole_number("k", k, 0)
        evidence, goal = self._reader.read(probs, options, False)
        priced = evidence.price(self._rules)
        context = self._context.speaking(evidence)
        results: list[Result] = []
        lower = self._rules.lowest[None]
        with closing(self._engine.outcomes(priced.batch, goal)) as outcomes:
            while len(results) < k and (not results or results[-1]):
                start = time.perf_counter()
                values, verdict = next(outcomes)
                if verdict.status == "infeasible" or priced.peaks.min(initial=0) == -np.inf:
                    break
                answers = Answers(lower if values is None else values[None], [verdict], [time.perf_counter() - start])
                results.append(Result(context, conclude(self._engine, priced, answers, goal)))
        return results

    def posterior(self, probs: Any, *, given: Any = None) -> Posterior:
        """The exact distribution over readings. Every compiled variable needs a row, uniform if it was not read.

        Raises:
            TooLargeError: If the model has no small decision diagram.
        """
        return self._posteriors(probs, given, False)[0]

    def posterior_batch(self, probs: Any, *, given: Any = None) -> Posteriors:
        """As `posterior`, with a leading item axis on the arguments and on each member of the result."""
        return self._posteriors(probs, given, True)

    @cached_property
    def _weigher(self) -> "Weigher":
        from jointinf.engines.weigh import Weigher

        return Weigher(self._rules)

    def _posteriors(self, probs: Any, given: Any, batched: bool, items: Sequence[int] | None = None) -> Posteriors:
        rules = self._rules
        evidence, goal = self._reader.read(probs, {"given": given}, batched, items)
        weigher = self._weigher
        batches, records, totals = [], [], [np.zeros(0)]
        for part in chunks(evidence, weigher.engine):
            priced = part.price(rules)
            if not priced.batch.observed.all():
                item, variable = np.argwhere(~priced.batch.observed)[0].tolist()
                where = "" if part.items is None else f" in item {part.items[item]}"
                raise ValueError(
                    f"{rules.names[variable]}{where} has no scores, but a posterior needs a row for every compiled "
                    "variable. If it is padding or a sub-word piece, remove it: posterior_ragged(build, scores, "
                    "mask=...), with the mask off there. Only a real place that was not read takes a uniform row, "
                    "observed, and the confidence then covers its value too."
                )
            batches.append(priced.batch)
            records.append(answer(weigher.engine, priced, goal))
            totals.append(weigher.log_total(priced.batch) + priced.peaks.sum(1))

        def shares() -> Any:
            return np.concatenate([np.zeros((0, rules.n_slots)), *map(weigher.marginals, batches)])

        best = Results(self._context.speaking(evidence), records)
        return Posteriors(rules, self._context.catalogue, best, np.concatenate(totals), shares)

    @cached_property
    def _switched(self) -> "Cnf":
        from jointinf.sat.cnf import Cnf

        return Cnf(self._rules, switches=True)

    def explain(self, probs: Any, **options: Unpack[Options]) -> Explanation:
        """Solve, and say why each correction was needed or why there is no answer.

        `time_limit` holds for the solving, and once more for the explaining.
        """
        from jointinf.sat.conflicts import Explainer

        evidence, goal = self._reader.read(probs, options, False)
        priced = evidence.price(self._rules)
        record = answer(self._engine, priced, goal)
        context = self._context.speaking(evidence)
        explainer = Explainer(self._switched, priced, goal.time_limit, context.catalogue.labels)
        return explainer.explain(Result(context, record), record.values[0])

    def export(self, path: str | os.PathLike[str], probs: Any, **options: Unpack[Options]) -> None:
        """Write one item as a `.wcnf` or `.mzn` file. It takes `given` and `top_k`; no file can say `unique`."""
        from jointinf.formats.export import export

        evidence, goal = self._reader.read(probs, options, False)
        if goal.unique is not None:
            raise ValueError("Neither WCNF nor MiniZinc can express unique, which needs a loop around the solver.")
        priced = evidence.price(self._rules)

        def some_cost() -> float:
            result = Result(self._context, answer(self._engine, priced, Goal(time_limit=goal.time_limit or 5.0)))
            return float(priced.peaks.sum()) - result.log_likelihood if result else math.inf

        export(path, self._rules, priced, some_cost)
