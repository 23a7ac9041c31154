"""A model that is compiled once and solved for many items."""

import os
import time
from functools import partial
from typing import Any, NamedTuple, Unpack

import cpmpy as cp
import numpy as np

from jointinf.backend import Backend
from jointinf.engines import Goal
from jointinf.engines.pipeline import Pipeline
from jointinf.factors import Factor, listed_factors
from jointinf.frames import Frames
from jointinf.inputs.choices import lists_candidates
from jointinf.inputs.costs import Evidence
from jointinf.inputs.request import Options, Parsed, Reader, whole_number
from jointinf.model.members import flatten
from jointinf.model.variants import Variant, Variants
from jointinf.results.confidence import Confidence, Confidences
from jointinf.results.explanation import Explanation
from jointinf.results.posterior import Posterior, Posteriors
from jointinf.results.result import Context, Result
from jointinf.results.results import Results
from jointinf.runtime.batch import chunks, on_chunks
from jointinf.runtime.registry import resolve
from jointinf.text import Text


def compile(model: Any, variables: Any = None, *, factors: Any = None, backend: str | Backend = "auto") -> "Problem":
    """Prepare a model for many items. Later changes to the model do not reach the problem.

    Args:
        model: A `cpmpy.Model` with no objective; or a `Text`, which then needs no `variables`.
        variables: The variables and texts that items will score: one, an array, or nested lists.
        factors: A list of `Factor` and `Soft` objects, whose weights add to each reading's score.
        backend: A name from `available_backends()`, or an adapter instance.
    """
    start = time.perf_counter()
    adapter = resolve(backend)
    if isinstance(model, Text):
        model, variables = cp.Model(), model if variables is None else variables
    refuse_misplaced_text(model)
    if variables is None:
        raise TypeError("compile needs the variables that items will score: compile(model, variables).")
    members, shape = flatten(variables)
    return Problem(Variants(model, members, listed_factors(factors)), shape, adapter, time.perf_counter() - start)


def refuse_misplaced_text(model: Any) -> None:
    """Raise a `TypeError` with advice if the first argument is a common mistake for a single `Text`."""
    if isinstance(model, Frames):
        raise TypeError("The text comes first, and then its frames: solve(text, frames).")
    if callable(model) and getattr(model, "__module__", "").startswith("jointinf.fields"):
        raise TypeError(f"{model.__name__} makes a text, so call it: fields.{model.__name__}().")
    if isinstance(model, list | tuple) and any(isinstance(member, Text) for member in model):
        raise TypeError(
            "Only a single text stands in for a model. With no rules between them, texts take an empty one: "
            "solve(cp.Model(), {text: scores, ...}) or compile(cp.Model(), texts)."
        )


class _Compiled(NamedTuple):
    """One flat form of a model, with what reads its arguments, solves it, and words its results."""

    reader: Reader
    pipeline: Pipeline
    context: Context


class Problem:
    """A snapshot of a model, made by `compile`. It can be pickled, and shared between threads.

    `probs` is scores for the compiled variables, `{variable: row}`, a pair `(variables, scores)` or a list
    of pairs. The keywords are those of `Options`.
    """

    def __init__(self, model: Variants, shape: tuple[int, ...] | None, backend: Backend | None, spent: float) -> None:
        """With no `shape`, the compiled variables are all that have slots. `spent` is the seconds of flattening."""
        self._model, self._settings = model, (shape, backend, spent)
        self._variants: dict[Variant, _Compiled] = {}
        self._usual = usual = self._compiled(Variant())
        self._varies = bool(model.wide or model.texts)
        self._reader, self._pipeline = usual.reader, usual.pipeline

    def _compiled(self, variant: Variant) -> _Compiled:
        if variant not in self._variants:
            start, model, (shape, backend, spent) = time.perf_counter(), self._model, self._settings
            flat = model.snapshot(variant)
            slotted = flat.catalogue.variables[: flat.rules.n_scorable]
            members = model.members
            if shape is None:
                members = list({member.name: member for member in [*members, *slotted]}.values())
            reader = Reader(flat, (len(members),) if shape is None else shape, members)
            pipeline = Pipeline(flat.rules, flat.places, backend)
            if len(members) == len(slotted) and not model.wide:
                # Plan now. Not so with texts or wide variables: items with choices never use this engine.
                pipeline.engine  # noqa: B018
            own = () if flat is model.usual else model.members
            context = Context(flat.catalogue, spent + time.perf_counter() - start, flat.factors, own)
            self._variants[variant] = _Compiled(reader, pipeline, context)
        return self._variants[variant]

    def _variant(self, probs: Any, given: Any) -> Variant:
        """The flat form that suits a call."""
        model, found = self._model, self._reader.pairs(probs)
        wide = [pair for pair in found if any(getattr(member, "name", None) in model.wide for member in pair.members)]
        found = found if given is None else found + self._reader.facts(given)
        said = [member.name for pair in found for member in pair.members if isinstance(member, Text)]
        return Variant(bool(wide) and all(lists_candidates(pair.data) for pair in wide), model.texts.difference(said))

    def __reduce__(self) -> tuple[Any, ...]:
        return Problem, (self._model, *self._settings)

    def __repr__(self) -> str:
        rules, n_factors = self._pipeline.rules, len(self.factors)
        parts = f"{len(rules.texts) - n_factors} constraints" + f", {n_factors} factors" * bool(n_factors)
        pipeline, catalogue = self._pipeline, self._usual.context.catalogue
        backend = (
            pipeline.engine.traits.name if "engine" in vars(pipeline) else getattr(pipeline.backend, "name", "auto")
        )
        total = len(catalogue.plain) + len(catalogue.texts)
        return f"Problem({len(self._reader.members)} of {total} variables scored, {parts}, backend={backend})"

    def describe(self) -> str:
        """A few plain lines on which route each part of the model takes, and what keeps it off a faster one."""
        model, pipeline = self._model, self._pipeline
        if model.texts and pipeline.choosing.bare and len(model.texts) == 1:
            return "Route: strings, a search through the text's frames or listed strings."
        tied = "options, a search over the likeliest of each, and then cpsat"
        tied = tied if pipeline.backend is None else pipeline.backend.name
        if model.texts:
            return f"Route for texts under rules: {tied}."
        lines = [f"Route for items that list candidates: {tied}. For full rows:"] if model.wide else []
        return "\n".join(lines + pipeline.engine.describe())

    @property
    def variables(self) -> Any:
        """The variables that the problem was compiled for, in their shape: a CPMpy array, or a single one."""
        whole = self._reader
        if not whole.shape:
            return whole.members[0]
        array = np.array(whole.members, dtype=object).reshape(whole.shape)
        return array if self._model.texts else cp.cpm_array(array)

    @property
    def factors(self) -> tuple[Factor, ...]:
        """The factors and soft rules that the problem was compiled with."""
        return self._usual.context.factors

    def _read(self, probs: Any, options: Options, batched: bool) -> tuple[_Compiled, Evidence, Goal, Context]:
        compiled, start = self._usual, time.perf_counter()
        if self._varies and type(probs) is not Frames:
            # An iterator can be read only once.
            probs = list(probs) if isinstance(probs, zip) else probs
            if isinstance(options.get("given"), zip):
                options["given"] = list(options["given"])
            compiled = self._compiled(self._variant(probs, options.get("given")))
        evidence, goal = compiled.reader.read(probs, options, batched)
        context = compiled.context
        if type(probs) is Parsed:
            context = Context(context.catalogue, context.compile_time, probs.factors, probs.scored)
            start = probs.start
        if batched:
            goal = goal._replace(items=len(evidence))
        elif goal.time_limit is not None:
            if not evidence.choices:
                # Planning comes off the time limit too.
                compiled.pipeline.engine  # noqa: B018
            goal = goal.after(time.perf_counter() - start)
        return compiled, evidence, goal, context.labelled(evidence)

    def solve(self, probs: Any, **options: Unpack[Options]) -> Result:
        """The most likely assignment that obeys the rules."""
        compiled, evidence, goal, context = self._read(probs, options, False)
        return Result(context, compiled.pipeline.answer(evidence, goal))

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
        compiled, evidence, goal, context = self._read(probs, options, True)
        task = partial(Pipeline.answer_afresh, goal=goal)
        return Results(context, on_chunks(task, compiled.pipeline, evidence, n_jobs, progress))

    def k_best(self, probs: Any, k: int, **options: Unpack[Options]) -> list[Result]:
        """The k most likely readings that obey the rules, best first, or all if there are fewer.

        If a limit cuts the search short, the list ends with a result that has no answer and says so.
        """
        k = whole_number("k", k, 0)
        compiled, evidence, goal, context = self._read(probs, options, False)
        return [Result(context, record) for record in compiled.pipeline.k_best(evidence, goal, k)]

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
        compiled, evidence, _, context = self._read(probs, options, batched)
        pipeline, rules = compiled.pipeline, compiled.pipeline.rules
        compiled.reader.require_choices(evidence)
        if evidence.choices and len(evidence):
            from jointinf.engines.masses import weighed

            record, sums, slots, listed = weighed(pipeline, evidence)
            return Posteriors(rules, context.catalogue, Results(context, [record]), sums, slots.copy, listed)
        records, batches, totals = [], [], [np.zeros(0)]
        for part in chunks(evidence, pipeline, None if evidence.choices else pipeline.counter):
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

        Otherwise a search narrows them to `tolerance`, or until a default work budget ends. A `time_limit` takes that
        budget's place.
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
        compiled, evidence, goal, context = self._read(probs, options, batched)
        task = bounded
        if evidence.choices:
            from jointinf.engines.masses import bounded as task
        found = on_chunks(partial(task, goal=goal, tolerance=tolerance), compiled.pipeline, evidence, n_jobs, progress)
        lower, upper = (np.concatenate([[], *[part[side] for part in found]]) for side in (1, 2))
        return Confidences(Results(context, [part[0] for part in found]), lower, upper)

    def explain(self, probs: Any, **options: Unpack[Options]) -> Explanation:
        """Solve, and say why each correction was needed or why there is no answer.

        `time_limit` holds for the solving and the explaining together.
        """
        from jointinf.sat.conflicts import explain

        compiled, evidence, goal, context = self._read(probs, options, False)
        return explain(compiled.pipeline, evidence, goal, context)

    def export(self, path: str | os.PathLike[str], probs: Any, **options: Unpack[Options]) -> None:
        """Write one item as a `.wcnf` or `.mzn` file. It takes `given` and `top_k`; no file can say `unique`."""
        from jointinf.formats.export import export

        compiled, evidence, goal, context = self._read(probs, options, False)
        export(path, compiled.pipeline, evidence, goal, context)


def inner_parts(problem: Problem) -> tuple[Reader, Pipeline]:
    """For jointinf's own modules: what checks a problem's arguments, and what solves it."""
    compiled = problem._compiled(Variant(spelt=problem._model.texts))
    return compiled.reader, compiled.pipeline


def built(problem: Any) -> Problem:
    """What a user's `build` function returned, checked."""
    if not isinstance(problem, Problem):
        raise TypeError(f"build must return a Problem, from compile(), not {type(problem).__name__}.")
    return problem
