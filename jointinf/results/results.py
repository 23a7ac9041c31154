"""The outcomes for a batch."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, compress
from typing import Any, overload

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jointinf.errors import NoSolutionError
from jointinf.results.record import Record
from jointinf.results.result import Context, Result
from jointinf.results.values import read
from jointinf.results.verdict import Verdict
from jointinf.runtime.arrays import Bools, Floats, Ints


class Results(Sequence[Result]):
    """A `Result` for each item, in order, and the same facts as arrays."""

    def __init__(self, context: Context, records: list[Record]) -> None:
        self._context, self._records = context, records
        self._starts = [0, *accumulate(len(record.verdicts) for record in records)]

    def __len__(self) -> int:
        return self._starts[-1]

    @overload
    def __getitem__(self, index: int) -> Result: ...
    @overload
    def __getitem__(self, index: slice | NDArray[Any]) -> list[Result]: ...
    def __getitem__(self, index: int | slice | NDArray[Any]) -> Result | list[Result]:
        if isinstance(index, slice | np.ndarray):
            return [self[item] for item in np.arange(len(self))[index].tolist()]
        item = range(len(self))[index]
        chunk = bisect_right(self._starts, item) - 1
        return Result(self._context, self._records[chunk], item - self._starts[chunk])

    def __iter__(self) -> Iterator[Result]:
        context = self._context
        return (Result(context, record, row) for record in self._records for row in range(len(record.verdicts)))

    def _verdicts(self) -> list[Verdict]:
        return [verdict for record in self._records for verdict in record.verdicts]

    @property
    def status(self) -> NDArray[np.str_]:
        """Each item's status, as strings."""
        return np.array([verdict.status for verdict in self._verdicts()], dtype=str)

    @property
    def solved(self) -> Bools:
        """Whether each item has an answer."""
        return np.array([verdict.reason is None for verdict in self._verdicts()], dtype=bool)

    @property
    def log_likelihood(self) -> Floats:
        """Each item's log-likelihood; -inf with no answer."""
        return self._joined([record.log_likelihood for record in self._records])

    @property
    def score(self) -> Floats:
        """Each item's log-likelihood plus its factors' weights; -inf with no answer."""
        return self._joined([record.score for record in self._records])

    @property
    def broken(self) -> Bools:
        """Whether each item's answer breaks a soft rule, or takes a text for a misprint. Its `Result` says which."""
        return np.array([bool(result.broken) for result in self], dtype=bool)

    def _joined(self, parts: list[Floats]) -> Floats:
        return np.where(self.solved, np.concatenate([[], *parts]), -math.inf)

    def value(self, x: Any, fill: Any = None) -> NDArray[Any]:
        """The values of a variable, an expression, a text or an array of them, with a leading item axis.

        Args:
            x: What to read.
            fill: What to put for an item with no answer. The array's type widens to hold it.

        Raises:
            NoSolutionError: If an item has no answer and there is no `fill`.
        """
        catalogue, solved = self._context.catalogue, self.solved
        if fill is None and not solved.all():
            first = int(solved.argmin())
            raise NoSolutionError(
                f"{(~solved).sum()} of {len(self)} items have no answer; pass fill= to mark them. "
                f"The first is item {first}: {self[first].message}"
            )
        nothing = np.zeros((0, len(catalogue.variables)), dtype=np.int64)
        parts = []
        for record, start in zip(self._records, self._starts, strict=False):
            kept = solved[start : start + len(record.values)]
            parts.append(read(catalogue, record.values[kept], list(compress(record.picks, kept)), x))
        found: NDArray[Any] = np.concatenate(parts or [read(catalogue, nothing, (), x)])
        if fill is None:
            return found
        values = np.full((len(self), *found.shape[1:]), fill, np.result_type(found, np.asarray(fill)))
        values[solved] = found
        return values

    def to_frame(self) -> Any:
        """A pandas DataFrame with a row for each item: how it ended, and then a column for each text and variable.

        Those columns hold labels where the variable has them, and are missing for an item with no answer. A
        variable that is called like an earlier column gets a trailing underscore.
        """
        verdicts = self._verdicts()
        corrections = [np.bincount(r.changes.items, minlength=len(r.verdicts)) for r in self._records]
        for counts, record in zip(corrections, self._records, strict=True):
            for item, picks in enumerate(record.picks):
                counts[item] += sum(pick.predicted is not None for pick in picks)
        catalogue, missing = self._context.catalogue, ~self.solved
        columns: dict[str, Any] = {
            "status": self.status,
            "solved": self.solved,
            "log_likelihood": self.log_likelihood,
            **({"score": self.score} if self._context.factors or catalogue.texts else {}),
            "corrections": np.concatenate([np.zeros(0, dtype=int), *corrections]),
            "rejected": [len(verdict.rejected) for verdict in verdicts],
            "reason": [verdict.reason and str(verdict.reason) for verdict in verdicts],
            "backend": [verdict.backend for verdict in verdicts],
            "solve_time": [seconds for record in self._records for seconds in record.seconds],
        }
        nothing = np.zeros((0, count := len(catalogue.variables)), dtype=np.int64)
        values = np.concatenate([nothing, *[record.values[:, :count] for record in self._records]])
        own = {name: np.where(missing, np.array(None), self.value(text, "")) for name, text in catalogue.texts.items()}
        own |= {catalogue.variables[n].name: self._answers(n, values[:, n], missing) for n in catalogue.plain}
        for first, column in own.items():
            name = first
            while name in columns or (name != first and name in own):
                name += "_"
            columns[name] = column
        return pd.DataFrame(columns).rename_axis("item")

    def _answers(self, number: int, values: Ints, missing: Bools) -> Any:
        """One variable's values as a column."""
        catalogue = self._context.catalogue
        if catalogue.labels[number] is not None:
            distinct, places = np.unique(values, return_inverse=True)
            labels = np.array([catalogue.spoken(number, value) for value in distinct.tolist()], dtype=object)
            return np.where(missing, np.array(None), labels[places])
        if catalogue.boolean[number]:
            return pd.arrays.BooleanArray(values.astype(bool), missing.copy())
        return pd.arrays.IntegerArray(values, missing.copy())

    def __repr__(self) -> str:
        counts = Counter(verdict.status for verdict in self._verdicts())
        return f"Results({len(self)} items{''.join(f', {n} {status}' for status, n in counts.most_common())})"
