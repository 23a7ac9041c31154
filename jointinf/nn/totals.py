"""Each item's log partition function and its gradient, which is the marginals of the slots."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from jointinf.errors import TooLargeError
from jointinf.inputs.weights import read_weights
from jointinf.model.objective import Batch
from jointinf.nn.groups import SubBatch, Work
from jointinf.nn.readings import weigh_best
from jointinf.nn.rows import Rows
from jointinf.nn.wiring import FactorWire
from jointinf.runtime.arrays import Floats, Ints, as_array
from jointinf.runtime.room import Room

_costs = Room()


class Totals(NamedTuple):
    values: Floats
    slopes: list[Floats | None]
    """For each head and each table in training: a row for each item, with the derivatives of its value.

    A row covers the item's own part of the tensor, or all of it if the items share it. None stands for zeros.
    """

    def gradients(self, upstream: Floats, shapes: Sequence[Sequence[int]]) -> list[Floats]:
        """The chain rule."""
        if self.values.min(initial=0) == -math.inf:
            upstream = np.where(self.values > -math.inf, upstream, 0)
        found = []
        for slopes, shape in zip(self.slopes, shapes, strict=True):
            if slopes is None:
                found.append(np.zeros(shape))
            elif slopes.size == math.prod(shape):
                found.append((upstream[:, None] * slopes).reshape(shape))
            else:
                found.append(np.einsum("i,ij->j", upstream, slopes).reshape(shape))
        return found


class _Table:
    """A factor's weights as costs from their peak, and for each item the shares of their entries."""

    def __init__(self, factor_wire: FactorWire, work: Work, copies: int, training: bool) -> None:
        weights = factor_wire.factor.weights
        if factor_wire.key is not None:
            raw = work.weights[factor_wire.key]
            weights = read_weights(factor_wire.factor, as_array(raw) if hasattr(raw, "detach") else raw, work.n_items)
        assert weights is not None
        # An item with a table of its own has its own peak, so that another's large weights do not round its own away.
        peaks = weights.max(tuple(range(-min(len(factor_wire.shape), weights.ndim), 0)), keepdims=True)
        peaks[peaks == -math.inf] = 0
        self.peaks, self.costs = peaks.ravel(), peaks - weights
        self._shape = weights.shape
        size = math.prod(weights.shape[-len(factor_wire.shape) :])
        self.shares = np.zeros((copies, work.n_items, size)) if training else None

    def gather(self, factor_wire: FactorWire, shares: Floats, items: slice) -> None:
        """Add up the shares of all the slots that have one entry of the table."""
        assert self.shares is not None
        axes = _shared_axes(len(factor_wire.shape), self._shape)
        summed = np.add.reduce(shares[:, :, factor_wire.slots].reshape(*shares.shape[:2], *factor_wire.shape), axes)
        self.shares[:, items] += summed.reshape(*shares.shape[:2], -1)


@lru_cache(maxsize=64)
def _shared_axes(n_axes: int, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The axes of a factor along which a table of some shape is repeated, counted after the copies and items."""
    return tuple([axis for axis, size in enumerate(((1,) * n_axes + shape)[-n_axes:], 2) if size == 1])


def totals(work: Work, learnt: list[Any], k: int | None, training: bool) -> Totals:
    """The forward pass, and if `training` the derivatives. `learnt` lists the keys of the tables that need them.

    With labels each item is weighed in two *copies*, free and clamped to its labels, and its value is their difference.
    """
    n, copies = work.n_items, 1 if work.heads[0].labels is None else 2
    if not work.sub_batches:
        return Totals(np.zeros(n), [None] * (len(work.heads) + len(learnt)))
    wires = work.sub_batches[-1].wiring.wires
    heads = [Rows(head, wire.boolean, work.complain) for head, wire in zip(work.heads, wires, strict=True)]
    tables: dict[Any, _Table] = {}
    logs, item, firsts = np.zeros((copies, n)), 0, [0] * len(heads)
    for sub in work.sub_batches:
        wiring, items = sub.wiring, slice(item, item + sub.n_items)
        shape = copies, sub.n_items, -1
        flat = _costs.table(copies * sub.n_items, wiring.pipeline.lowered.n_slots)
        costs = flat.reshape(shape)
        if wiring.gaps:
            flat.fill(0)
        observed, parts = wiring.observed.repeat(copies * sub.n_items, 0), []
        for at, (rows, wire) in enumerate(zip(heads, wiring.wires, strict=True)):
            parts.append(part := slice(firsts[at], firsts[at] + sub.n_items * wire.n_rows))
            firsts[at] = part.stop
            costs[:, :, wire.slots] = rows.costs[:, part].reshape(shape)[:, :, wire.columns]
            if wire.missing is not None:
                costs[:, :, wire.missing] = math.inf
            if rows.observed is not None:
                observed.reshape(shape)[:, :, wire.variables] = rows.observed[part].reshape(shape[1:])
            if copies == 1:
                logs[0, items] -= np.add.reduce(np.log(rows.sums[part]).reshape(shape[1:]), 1)
        if any(rows.observed is not None for rows in heads):
            _free(sub, flat, observed)
        for factor_wire in wiring.factor_wires:
            if (name := factor_wire.factor if factor_wire.key is None else factor_wire.key) not in tables:
                tables[name] = _Table(factor_wire, work, copies, training and name in learnt)
            _add(costs, factor_wire, tables[name].costs)
            if copies == 1:
                logs[0, items] += tables[name].peaks * factor_wire.n_places
        found, shares = _weigh(sub, flat, observed, k, training)
        logs[:, items] += found.reshape(shape[:2])
        if training:
            shares = shares.reshape(shape)
            for rows, wire, part in zip(heads, wiring.wires, parts, strict=True):
                rows.shares[:, part].reshape(shape)[:, :, wire.columns] = shares[:, :, wire.slots]
            for factor_wire in wiring.factor_wires:
                if factor_wire.key in learnt:
                    tables[factor_wire.key].gather(factor_wire, shares, items)
        item = items.stop
    values = logs[0] if copies == 1 else np.minimum(logs[1] - np.where(logs[1] > -math.inf, logs[0], 0), 0)
    if work.order is not None:
        values = _spread(values, work.order, n)
    if not training:
        return Totals(values, [])
    slopes: list[Floats | None] = [_by_item(rows.slopes(), work) for rows in heads]
    for key in learnt:
        own = tables[key].shares if key in tables else None
        own = own if own is None else own[0] if copies == 1 else own[1] - own[0]
        slopes.append(own if own is None or work.order is None else _spread(own, work.order, n))
    return Totals(values, slopes)


def _spread(packed: Floats, positions: Ints, n: int) -> Floats:
    """The inverse of taking some rows; the others are zero."""
    rows = np.zeros((n, *packed.shape[1:]))
    rows[positions] = packed[: len(positions)]
    return rows


def _by_item(slopes: Floats, work: Work) -> Floats:
    if work.kept is not None:
        slopes = _spread(slopes.reshape(len(work.kept), -1), work.kept, math.prod(work.heads[0].tensor.shape[:2]))
    return slopes.reshape(work.n_items, -1)


def _free(sub: SubBatch, costs: Floats, observed: Any) -> None:
    """A variable that is not observed may take any value; and with a prior, it is still part of the reading."""
    pipeline = sub.wiring.pipeline
    costs[~observed.take(pipeline.lowered.owners, 1)] = 0
    for places in () if pipeline.factors is None else pipeline.factors.places:
        observed[:, places] = True


def _add(costs: Floats, factor_wire: FactorWire, table: Floats) -> None:
    own = costs[:, :, factor_wire.slots].reshape(*costs.shape[:2], *factor_wire.shape)
    if isinstance(factor_wire.slots, slice):
        own[...] = table
    else:
        # A prior shares its slots with the logits.
        costs[:, :, factor_wire.slots] = (own + table).reshape(*costs.shape[:2], -1)


def _weigh(sub: SubBatch, costs: Floats, observed: Any, k: int | None, training: bool) -> tuple[Floats, Floats]:
    pipeline, copies = sub.wiring.pipeline, len(costs) // sub.n_items
    if (given := pipeline.lowered_given(sub.given)) is not None and copies > 1:
        given = given.part(np.tile(np.arange(sub.n_items), copies))
    # Weighing reads neither the best slots nor the peaks.
    blank: Any = np.zeros(observed.shape, dtype=np.int64)
    batch = Batch(costs, observed, blank, blank, given)
    if k is not None:
        return weigh_best(pipeline.engine, batch, k, copies)
    try:
        return pipeline.counter.weigh(batch, training)
    except TooLargeError as error:
        raise TooLargeError(f"{error} For training, pass k=, which sums over the k best readings.") from None
