"""The outcome for one item."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

from jointinf.backend import TOLERANCE
from jointinf.errors import NoSolutionError
from jointinf.factors import Factor, Soft
from jointinf.inputs.blocks import with_labels
from jointinf.inputs.costs import Evidence
from jointinf.labels import Labels, labels_of, spoken
from jointinf.model.catalogue import Catalogue
from jointinf.model.menus import Pick
from jointinf.results.record import Record
from jointinf.results.values import read, string
from jointinf.results.verdict import MESSAGES, Reason, Status
from jointinf.text import Text

SHOWN = 10
"""How many corrections a result prints."""


class _Change(NamedTuple):
    variable: Any
    predicted: Any
    value: Any
    predicted_prob: float
    prob: float
    rank: int


class Correction(_Change):
    """A variable that left its likeliest value: `(variable, predicted, value, predicted_prob, prob, rank)`.

    `predicted` and `value` are numbers. `rank` counts from 0, so it is at least 1.

    For a `Text` they are strings, and `predicted` is what the recogniser reads without the rules. `rank` counts among
    the strings that the text's own rules allow, so it may be 0; with `Frames`, `predicted_prob` is NaN.
    """

    _labels: Labels | None = None

    @property
    def predicted_label(self) -> str | int:
        """The label of `predicted`, or that number where it has none."""
        return spoken(self._labels, self.predicted)

    @property
    def label(self) -> str | int:
        """The label of `value`, or that number where it has none."""
        return spoken(self._labels, self.value)

    def __str__(self) -> str:
        if isinstance(self.variable, Text):
            return f"{self.variable.name}: {self.predicted!r} -> {self.value!r}"
        before = f"{self.predicted_label!r} (p={self.predicted_prob:.3g})"
        return f"{self.variable.name}: {before} -> {self.label!r} (p={self.prob:.3g})"

    def __repr__(self) -> str:
        names = {} if self._labels is None else {"predicted": "predicted_label", "value": "label"}
        fields = {names.get(name, name): value for name, value in self._spoken().items()}
        return f"Correction({', '.join(f'{name}={value!r}' for name, value in fields.items())})"

    def _spoken(self) -> dict[str, Any]:
        return self._asdict() | {"predicted": self.predicted_label, "value": self.label}


@dataclass(frozen=True)
class Stats:
    """The work behind a result."""

    compile_time: float
    """Seconds that the problem took to compile, once for all its items."""
    solve_time: float
    """Seconds of search; an equal share where items were solved together."""
    tolerance: float
    """No reading is likelier by more than this many nats. Infinite unless the status is `optimal`."""
    rejected: tuple[dict[str, int], ...]
    """The readings that `unique` turned down, in order, by variable name."""
    open_variables: tuple[Any, ...]
    """Variables in which two completions of the first rejected reading differ."""
    gap: float = 0.0
    """How many nats better than a `feasible` answer the optimum could be; 0 if `optimal`, and infinite with none."""


class Context(NamedTuple):
    """What the results of one call share."""

    catalogue: Catalogue
    compile_time: float
    factors: tuple[Factor, ...]
    scored: Sequence[Any] = ()
    """The caller's own variable objects, where a cached catalogue may hold equal copies."""

    def labelled(self, evidence: Evidence) -> "Context":
        """The context with the labels that a call's scores bring."""
        catalogue = with_labels(self.catalogue, evidence.blocks)
        return self if catalogue is self.catalogue else self._replace(catalogue=catalogue)

    def variables(self, numbers: Sequence[int]) -> list[Any]:
        own = {variable.name: variable for variable in self.scored}
        return [own.get(v.name, v) for v in map(self.catalogue.variables.__getitem__, numbers)]

    def subject(self, name: str) -> Any:
        """The text or variable of that name."""
        known = self.catalogue.texts.get(name) or self.catalogue.by_name[name]
        return next((own for own in self.scored if own.name == name), known)


class Result:
    """The most likely assignment for one item, or why there is none. `bool(result)` says which."""

    __slots__ = ("_context", "_record", "_row")

    def __init__(self, context: Context, record: Record, row: int = 0) -> None:
        self._context, self._record, self._row = context, record, row

    def __bool__(self) -> bool:
        return self._record.verdicts[self._row].solved

    @property
    def status(self) -> Status:
        """`optimal`, `feasible`, `infeasible` or `unknown`."""
        return self._record.verdicts[self._row].status

    @property
    def reason(self) -> Reason | None:
        """What ruled out an answer; None if there is one."""
        return self._record.verdicts[self._row].reason

    @property
    def message(self) -> str | None:
        """Why there is no answer, and what to do; None if there is one."""
        return None if self.reason is None else self._record.verdicts[self._row].message or MESSAGES[self.reason]

    @property
    def backend(self) -> str:
        """What solved it: a backend, or a route of `auto` such as `diagram`; several are joined by "+"."""
        return self._record.verdicts[self._row].backend

    @property
    def log_likelihood(self) -> float:
        """The natural log of the reading's probability; -inf with no answer."""
        return float(self._record.log_likelihood[self._row]) if self else -math.inf

    @property
    def score(self) -> float:
        """What the answer maximises: `log_likelihood` plus the factors' weights, less the penalties paid."""
        return float(self._record.score[self._row]) if self else -math.inf

    @property
    def broken(self) -> list[Soft | Text]:
        """The soft rules that the answer breaks, and the texts that it takes for misprints: they fail their check."""
        falses, texts = self._record.falses, [self._context.subject(pick.name) for pick in self._picks if pick.penalty]
        if falses is None or not self:
            return texts
        return [one for one in compress(self._context.factors, falses[self._row]) if isinstance(one, Soft)] + texts

    @property
    def _picks(self) -> Sequence[Pick]:
        return self._record.picks[self._row] if self._record.picks else ()

    def value(self, x: Any) -> Any:
        """The value of a variable or expression (an int or bool), of a text (a string), or of an array of them.

        Raises:
            NoSolutionError: If there is no answer.
        """
        if not self:
            raise NoSolutionError(f"There is no answer ({self.status}). {self.message}")
        catalogue, record, row = self._context.catalogue, self._record, slice(self._row, self._row + 1)
        if isinstance(x, Text):
            return string(catalogue, x, record.values[self._row], self._picks)
        values = read(catalogue, record.values[row], record.picks[row], x)
        return values[0] if values.ndim > 1 else values.tolist()[0]

    @property
    def corrections(self) -> list[Correction]:
        """A `Correction` for each observed variable that took a value less likely than its likeliest."""
        changes = self._record.changes
        mine = slice(*changes.items.searchsorted([self._row, self._row + 1]))
        numbers, *columns = [column[mine].tolist() for column in changes[1:]]
        values = self._record.values[self._row].tolist()
        found = []
        for variable, number, predicted, *rest in zip(self._context.variables(numbers), numbers, *columns, strict=True):
            kind = bool if variable.is_bool() else int
            found.append(correction := Correction(variable, kind(predicted), kind(values[number]), *rest))
            correction._labels = self._context.catalogue.labels[number]
        for name, value, log, _, predicted, before, rank in self._picks:
            if predicted is not None:
                subject = self._context.subject(name)
                found.append(correction := Correction(subject, predicted, value, before, math.exp(log), rank))
                correction._labels = None if isinstance(subject, Text) else labels_of(subject)
        return found

    @property
    def stats(self) -> Stats:
        """Times, the proved tolerance, and what `unique` rejected."""
        verdict, variables = self._record.verdicts[self._row], self._context.catalogue.variables
        rejected = tuple(
            {variables[v].name: x for v, x in zip(one.variables.tolist(), one.values.tolist(), strict=True)}
            for one in verdict.rejected
        )
        left_open = self._context.variables(verdict.rejected[0].open.tolist() if verdict.rejected else [])
        # A float sum is only so precise, which shows once the optimum costs millions of nats.
        rounding = max(abs(self.log_likelihood), abs(self.score)) * 2**-46
        tolerance = max(TOLERANCE, verdict.gap, rounding) if self.status is Status.OPTIMAL else math.inf
        seconds = self._record.seconds[self._row]
        gap = verdict.gap if self.status is Status.FEASIBLE else 0.0 if self else math.inf
        return Stats(self._context.compile_time, seconds, tolerance, rejected, tuple(left_open), gap)

    def to_dict(self) -> dict[str, Any]:
        """The result as strict JSON takes it: variables by name, values by label, and None for infinity."""
        catalogue, stats = self._context.catalogue, self.stats
        numbers = {variable.name: number for number, variable in enumerate(catalogue.variables)}

        def said(values: Iterable[tuple[str, int]]) -> dict[str, str | int]:
            return {name: catalogue.spoken(numbers[name], value) for name, value in values}

        values = None
        if self:
            solution = self._record.values[self._row].tolist()
            values = {name: self.value(text) for name, text in catalogue.texts.items()}
            values |= said([(catalogue.variables[number].name, solution[number]) for number in catalogue.plain])
        return {
            "status": str(self.status),
            "reason": self.reason and str(self.reason),
            "message": self.message,
            "backend": self.backend,
            "log_likelihood": _finite(self.log_likelihood),
            "score": _finite(self.score),
            "broken": [one.name if isinstance(one, Text) else one.name or str(one.scope) for one in self.broken],
            "values": values,
            "corrections": [
                one._spoken() | {"variable": one.variable.name, "predicted_prob": _finite(one.predicted_prob)}
                for one in self.corrections
            ],
            "stats": {
                "compile_time": float(stats.compile_time),
                "solve_time": float(stats.solve_time),
                "tolerance": _finite(stats.tolerance),
                "gap": _finite(stats.gap),
                "rejected": [said(reading.items()) for reading in stats.rejected],
                "open_variables": [variable.name for variable in stats.open_variables],
            },
        }

    def __repr__(self) -> str:
        if not self:
            return f"Result({self.status}, reason={self.reason}, backend={self.backend}): {self.message}"
        corrections = self.corrections
        gap = f"gap={self.stats.gap:.3g}, " if self.status is Status.FEASIBLE else ""
        score = f"score={self.score:.6g}, " if self._context.factors or self.broken else ""
        head = (
            f"Result({self.status}, {gap}{score}log_likelihood={self.log_likelihood:.6g}, "
            f"corrections={len(corrections)}, backend={self.backend})"
        )
        lines = [*map(str, corrections[:SHOWN]), *[f"broken: {soft!r}" for soft in self.broken[:SHOWN]]]
        more = len(corrections) + len(self.broken) - len(lines)
        return "\n  ".join([head, *lines, *[f"and {more} more"] * bool(more)])


def _finite(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None
