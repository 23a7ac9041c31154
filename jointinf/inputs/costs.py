"""Check scores and turn them into costs, for many items at once. This is the only such conversion."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from jointinf.inputs.blocks import Block
from jointinf.model.form import Rules
from jointinf.model.objective import Batch, Given
from jointinf.runtime.arrays import Bools, Floats, Ints

if TYPE_CHECKING:
    from jointinf.inputs.choices import Choice

MAX_ROW_SUM = 1.01
"""A row of probabilities may sum to this much, which allows for half precision and rounded output."""

# The ufuncs' own methods skip a Python wrapper, which shows when one small item takes 100 microseconds.
_least, _most, _total = np.minimum.reduce, np.maximum.reduce, np.add.reduce


@dataclass(slots=True)
class Evidence:
    """The scores and facts of some items. Their shapes are checked; their numbers are not read yet."""

    blocks: list[Block]
    given: Given | None
    top_k: int | None
    refuse_uniform: bool
    items: Sequence[int] | None
    """What errors call each item; None for a single one."""
    tables: Sequence[Floats] = ()
    """Each factor's checked weights, of shape (items, places, combinations); an axis that all share has size 1."""
    choices: Sequence["Choice"] = ()
    """The scores that have no slots: those of texts, and the candidates of wide variables."""
    whole: bool = True
    """Whether these are all the items of a call."""

    def __len__(self) -> int:
        return 1 if self.items is None else len(self.items)

    def part(self, items: slice) -> Self:
        return replace(
            self,
            whole=False,
            blocks=[block.part(items) for block in self.blocks],
            given=None if self.given is None else self.given.part(items),
            items=None if self.items is None else self.items[items],
            tables=[table if len(table) == 1 else table[items] for table in self.tables],
            choices=[choice.part(items) for choice in self.choices],
        )

    def check(self, rules: Rules) -> None:
        """Raise on the first bad row."""
        for block in self.blocks:
            self._read(rules, block)

    def require_rows(self, rules: Rules, observed: Bools) -> None:
        """Raise unless every compiled variable is part of each item's reading."""
        if not observed.all():
            item, variable = np.argwhere(~observed)[0].tolist()
            where = "" if self.items is None else f" in item {self.items[item]}"
            raise ValueError(
                f"{rules.names[variable]}{where} has no scores, but a posterior needs a row for every compiled "
                "variable. If it is padding or a sub-word piece, remove it: posterior_ragged(build, scores, "
                "mask=...), with the mask off there. Only a real place that was not read takes a uniform row, "
                "observed, and the confidence then covers its value too."
            )

    def price(self, rules: Rules) -> Batch:
        """Check and convert the scores."""
        batch = Batch.free(rules, len(self), self.given)
        zeros = batch.zeros = None if self.top_k is None else np.zeros(batch.costs.shape, dtype=bool)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            for block in self.blocks:
                rows, summary, items, variables = self._read(rules, block)
                logs = _over_domain(_logarithms(rows, summary, block), block)
                likeliest = logs.argmax(1)
                peak = logs[np.arange(len(logs)), likeliest]
                rows = peak[:, None] - logs
                if _least(peak, initial=0) == -math.inf:
                    rows[peak == -math.inf] = 0
                starts = rules.starts.take(variables)
                if zeros is not None:
                    _windows(zeros, block.domain.size)[items, starts] = rows == math.inf
                    np.put_along_axis(rows, (-logs).argsort(1, kind="stable")[:, self.top_k :], math.inf, 1)
                _windows(batch.costs, block.domain.size)[items, starts] = rows
                at = items * rules.n_scorable + variables
                batch.peaks.put(at, peak)
                batch.observed.put(at, True)
                batch.best.put(at, starts + likeliest)
        return batch

    def logarithms(self, rules: Rules, block: Block) -> Iterator[tuple[int, int, list[float]]]:
        """Each observed row of a block, checked: its item, its variable, and each column's log-probability."""
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            rows, summary, items, variables = self._read(rules, block)
            return zip(items.tolist(), variables.tolist(), _logarithms(rows, summary, block).tolist(), strict=True)

    def _read(self, rules: Rules, block: Block) -> tuple[Floats, Floats, Ints, Ints]:
        """The observed rows, checked; each one's greatest logit or sum; and their items and variables."""
        domain, width, mask = block.domain, block.data.shape[-1], block.observed
        data = block.data.reshape(len(block.data), -1, width)
        if domain.places is not None:
            data, mask = data[:, domain.places], None if mask is None else mask[:, domain.places]
        if mask is None:
            items, places = np.divmod(np.arange(len(data) * data.shape[1]), data.shape[1])
            rows = data.astype(np.float64, order="C").reshape(-1, width)
        else:
            items, places = mask.nonzero()
            rows = data[mask].astype(np.float64, copy=False)
        variables = domain.numbers.take(places)
        summary, sound = _screen(rows, block)
        if not sound or (self.refuse_uniform and mask is None and _uniform(rows, block).any()):
            row, complaint = _complaint(rows, block, sound)
            where = "" if self.items is None else f" in item {self.items[items[row]]}"
            raise ValueError(f"The row of {rules.names[variables[row]]}{where} {complaint}")
        return rows, summary, items, variables


def _screen(rows: Floats, block: Block) -> tuple[Floats, bool]:
    """Each row's greatest logit or sum, and whether all rows are sound. NaN fails every comparison."""
    if block.logits:
        top = _most(rows, 1)
        return top, bool(_most(top if block.boolean else np.abs(top), initial=0) < math.inf)
    sums = rows[:, 0] if block.boolean else np.einsum("ij->i", rows)
    in_range = _least(rows, None, initial=0) >= 0 and _most(sums, initial=0) <= MAX_ROW_SUM
    return sums, bool(in_range and (block.boolean or _least(sums, initial=1) > 0))


def _uniform(rows: Floats, block: Block) -> Bools:
    if block.boolean:
        return np.equal(rows[:, 0], 0.0 if block.logits else 0.5)
    return np.asarray((rows == rows[:, :1]).all(1) & (rows.shape[1] > 1))


def _complaint(rows: Floats, block: Block, sound: bool) -> tuple[int, str]:
    """The first row that is refused, and why."""
    skip = (
        "If the place exists but was not read, turn it off with Scores(..., observed=...). "
        "If it is padding, remove it with the mask of solve_ragged, posterior_ragged or jointinf.nn."
    )
    if sound:
        return int(_uniform(rows, block).argmax()), (
            "is exactly uniform, like padding for an empty place. As an observed row it would switch "
            "the uniqueness check off. Say which rows count: Scores(..., observed=mask)."
        )
    faults = [
        (np.isnan(rows).any(1), f"holds NaN, or a missing or masked score. {skip}"),
        ((rows == math.inf).any(1), "holds an infinite score."),
    ]
    if not block.logits:
        faults.append(((rows < 0).any(1), "has a negative probability. For logits use Scores(logits=...)."))
        advice = (
            "Scale counts or percentages to sum to 1. Only for logits use Scores(logits=...); "
            "and check that the values run along the last axis."
        )
        faults.append((np.einsum("ij->i", rows) > MAX_ROW_SUM, f"sums to more than 1. {advice}"))
    if not block.boolean:
        nothing = (rows == (-math.inf if block.logits else 0)).all(1)
        faults.append((nothing, f"gives every value probability zero. {skip}"))
    return min([(int(bad.argmax()), why) for bad, why in faults if bad.any()], key=lambda fault: fault[0])


def _logarithms(rows: Floats, summary: Floats, block: Block) -> Floats:
    """Log-probabilities for each column. `rows` is ours to overwrite."""
    if block.boolean:
        if block.logits:
            return np.asarray(-np.logaddexp(0, np.concatenate([rows, -rows], axis=1)))
        return np.concatenate([np.log1p(-np.minimum(rows, 1)), np.log(rows)], axis=1)
    if not block.logits:
        return np.log(rows, out=rows)
    rows -= summary[:, None]
    rows -= np.log(_total(np.exp(rows), 1, keepdims=True))
    return rows


def _over_domain(logs: Floats, block: Block) -> Floats:
    """Log-probabilities for each value of the domain."""
    domain = block.domain
    values = range(2) if block.boolean else block.values
    if values is not None:
        first, *repeats = _picks(values, domain.low, domain.size)
        columns = logs
        if not isinstance(first, slice):
            columns = np.concatenate([logs, np.full((len(logs), 1), -math.inf)], axis=1)
        logs = columns[:, first]
        for picks in repeats:
            logs = np.logaddexp(logs, columns[:, picks])
    return np.maximum(logs, math.log(block.floor)) if block.floor else logs


@lru_cache(maxsize=256)
def _picks(values: Sequence[int], low: int, size: int) -> list[Any]:
    """For each value of a domain its first column, then its second, and so on; -1 where it has no more."""
    owners: list[list[int]] = [[] for _ in range(size)]
    for column, value in enumerate(values):
        if 0 <= value - low < size:
            owners[value - low].append(column)
    start = owners[0][0] if owners[0] else 0
    if owners == [[column] for column in range(start, start + size)]:
        return [slice(start, start + size)]
    depth = max(1, *map(len, owners))
    return [np.array([own[i] if i < len(own) else -1 for own in owners]) for i in range(depth)]


def _windows(array: Any, width: int) -> Any:
    """A view in which `[item, slot]` is the `width` entries from that slot on."""
    shape = len(array), array.shape[1] - width + 1, width
    return np.ndarray(shape, array.dtype, array, 0, (*array.strides, array.itemsize))
