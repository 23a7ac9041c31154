"""Evaluate a diagram in NumPy, for one item or across a batch: best paths, evidence and marginals.

Inside, arrays have the items on the last axis, and a single item has no such axis at all.
"""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from jointinf.circuit.build import Layers
from jointinf.circuit.steps import DEAD, Step
from jointinf.model.form import Rules
from jointinf.runtime.arrays import Bools, Floats, Ints

BLOCK_CELLS = 2**21
"""Items are evaluated in blocks of about this many states in all, which bounds the memory."""

SAFE_NATS = 600
"""If the rules are at most this unlikely to hold, plain probabilities lose nothing to underflow."""


class Semiring(NamedTuple):
    """How to join the edges along a path (`times`), and the paths out of a state (`total`)."""

    zero: float
    one: float
    times: np.ufunc
    total: Callable[..., Any]


def _soft_minimum(costs: Floats, axis: int, out: Floats) -> None:
    least = np.minimum(costs.min(axis), np.finfo(np.float64).max)
    np.subtract(least, np.log(np.exp(least - costs).sum(axis)), out=out)


CHEAPEST = Semiring(math.inf, 0.0, np.add, np.minimum.reduce)
PROBABILITY = Semiring(0.0, 1.0, np.multiply, np.add.reduce)
LOGARITHM = Semiring(math.inf, 0.0, np.add, _soft_minimum)


class Layer(NamedTuple):
    """The edges out of one layer's states: `targets[k, state]`, where DEAD picks the spare last state."""

    variable: int
    targets: Ints
    labels: Ints | None
    """The value of each edge, where states have few; None if edge k is simply value k."""
    walk: Ints
    """`walk[state, value]`, with a last row for DEAD."""
    slots: slice
    states: slice
    following: slice


@lru_cache(maxsize=128)
def _arrays(step: Step) -> tuple[Ints, Ints | None, Ints]:
    walk = np.array([*step, [DEAD] * len(step[0])], dtype=np.int64)
    table = walk[:-1]
    degree = int((table != DEAD).sum(1).max())
    if 3 * degree > table.shape[1] or table.size < 256:
        return np.ascontiguousarray(table.T), None, walk
    labels = (table == DEAD).argsort(1, kind="stable")[:, :degree]
    return np.take_along_axis(table, labels, 1).T.copy(), labels.T.copy(), walk


class Diagram:
    """Takes costs over the slots of `rules`, and answers with offsets for its scorable variables."""

    name = "diagram"

    def __init__(self, rules: Rules, layers: Layers) -> None:
        self.rules = rules
        self.empty = not all(layers.steps)
        self._rows = [] if self.empty else list(zip(*layers, strict=True))
        self._layers: list[Layer] = []
        starts, top = rules.starts.tolist(), 0
        widths = [len(step) for _, step in self._rows[1:]] + [1]
        for (variable, step), width in zip(self._rows, widths, strict=False):
            states, top = slice(top, top + len(step)), top + len(step) + 1
            slots = slice(starts[variable], starts[variable + 1])
            self._layers.append(Layer(variable, *_arrays(step), slots, states, slice(top, top + width + 1)))
        self._n_states = top + 2
        self.edges = sum(layer.targets.size for layer in self._layers)
        widest = max([layer.targets.size for layer in self._layers], default=1)
        self._block = max(1, min(BLOCK_CELLS // self._n_states, max(16, 2**17 // widest)))

    def accepts(self, offsets: Ints) -> Bools:
        """Whether each row of offsets is a solution."""
        if len(offsets) > 8:
            states = np.zeros(len(offsets), dtype=np.int64)
            columns = offsets.T.copy()
            for layer in self._layers:
                states = layer.walk[states, columns[layer.variable]]
            return np.asarray((states != DEAD) & (not self.empty))
        return np.array([self._follows(row) for row in offsets.tolist()])

    def _follows(self, offsets: list[int]) -> bool:
        state = 0
        for variable, step in self._rows:
            if (state := step[state][offsets[variable]]) == DEAD:
                return False
        return not self.empty

    def _blocks(self, costs: Floats) -> Iterator[tuple[Any, Floats]]:
        """The rows of each block, and their costs with the items last."""
        if len(costs) <= 2:
            yield from enumerate(costs)
            return
        for start in range(0, len(costs), self._block):
            rows = slice(start, start + self._block)
            yield rows, costs[rows].T.copy()

    def _backward(self, weights: Floats, semiring: Semiring) -> Floats:
        """For each state, the total over its paths to the end."""
        zero, one, times, total = semiring
        totals = np.full((self._n_states, *weights.shape[1:]), zero)
        totals[-2] = one
        for _, targets, labels, _, slots, states, following in reversed(self._layers):
            paths = totals[following].take(targets, 0)
            times(paths, weights[slots, None] if labels is None else weights[slots].take(labels, 0), out=paths)
            total(paths, 0, out=totals[states])
        return totals

    def cheapest(self, costs: Floats) -> tuple[Ints, Bools]:
        """The cheapest solution for each row of costs, and whether there is one."""
        offsets = np.zeros((len(costs), self.rules.n_scorable), dtype=np.int64)
        found = np.zeros(len(costs), dtype=bool)
        with np.errstate(over="ignore"):
            for rows, weights in () if self.empty else self._blocks(costs):
                totals = self._backward(weights, CHEAPEST)
                found[rows] = totals[0] < math.inf
                if weights.ndim > 1:
                    offsets[rows] = self._trace(weights, totals).T
                elif found[rows]:
                    offsets[rows] = self._trace_one(weights, totals)
        return offsets, found

    def _trace(self, weights: Floats, totals: Floats) -> Ints:
        items = np.arange(weights.shape[1])
        chosen = np.zeros((self.rules.n_scorable, len(items)), dtype=np.int64)
        state = np.zeros(len(items), dtype=np.int64)
        for variable, targets, labels, _, slots, _, following in self._layers:
            to = targets.take(state, 1)
            steps = weights[slots] if labels is None else weights[slots][labels.take(state, 1), items]
            edge = (totals[following][to, items] + steps).argmin(0)
            chosen[variable] = edge if labels is None else labels[edge, state]
            state = to[edge, items]
        return chosen

    def _trace_one(self, weights: Floats, totals: Floats) -> list[int]:
        """As `_trace`, on Python floats: a NumPy call for each layer would take several times longer."""
        chosen, state = [0] * self.rules.n_scorable, 0
        costs, total = weights.tolist(), totals.item
        for (variable, step), layer in zip(self._rows, self._layers, strict=True):
            wanted, base, row = total(layer.states.start + state), layer.following.start, step[state]
            for offset, cost in enumerate(costs[layer.slots]):
                if cost <= wanted and row[offset] != DEAD and total(base + row[offset]) + cost == wanted:
                    break
            chosen[variable], state = offset, row[offset]
        return chosen

    def log_evidence(self, costs: Floats) -> Floats:
        """For each row of costs, the log of the sum of exp(-cost) over all solutions."""
        evidence = np.full(len(costs), -math.inf)
        if self.empty:
            return evidence
        with np.errstate(all="ignore"):
            for rows, weights in self._blocks(costs):
                chances = np.exp(-weights)
                everything = np.log(np.add.reduceat(chances, self.rules.starts[:-1])).sum(0)
                total = np.log(self._backward(chances, PROBABILITY)[0])
                evidence[rows] = np.where(np.abs(total - everything) < SAFE_NATS, total, np.nan)
            unsafe = np.flatnonzero(np.isnan(evidence))
            for rows, weights in self._blocks(costs[unsafe]):
                evidence[unsafe[rows]] = -self._backward(weights, LOGARITHM)[0]
        return evidence

    def marginals(self, costs: Floats) -> Floats:
        """For each row of costs and each slot, the share of the solutions' likelihood that uses the slot."""
        shares = np.zeros(costs.shape)
        with np.errstate(all="ignore"):
            for start in () if self.empty else range(0, len(costs), self._block):
                rows = slice(start, start + self._block)
                shares[rows] = self._flow(costs[rows].T.copy()).T
        return shares

    def _flow(self, weights: Floats) -> Floats:
        """Send a unit of probability down from the root, splitting it as the totals below dictate."""
        totals = self._backward(weights, LOGARITHM)
        n = weights.shape[1]
        shares, mass = np.zeros(weights.shape), np.ones((1, n))
        for _, targets, labels, _, slots, states, following in self._layers:
            paths = totals[following].take(targets, 0)
            paths += weights[slots, None] if labels is None else weights[slots].take(labels, 0)
            flow = np.exp(np.minimum(totals[states], np.finfo(np.float64).max) - paths) * mass
            shares[slots] = flow.sum(1) if labels is None else _gather(flow, labels, slots.stop - slots.start)
            mass = _gather(flow, np.maximum(targets, 0), following.stop - following.start - 1)
        return shares


def _gather(flow: Floats, bins: Ints, size: int) -> Floats:
    """Add up `flow[k, state, item]` by `bins[k, state]`."""
    n = flow.shape[-1]
    cells = bins[..., None] * n + np.arange(n)
    return np.bincount(cells.ravel(), flow.ravel(), size * n).astype(np.float64).reshape(size, n)
