"""Evaluate a circuit on rows of costs: the best solution (MAP), the total (weighted model counting) and marginals."""

import math
from collections.abc import Iterator

import numpy as np

from jointinf.circuit.arrays import FIRST_SLOT, Circuit
from jointinf.circuit.kernels import (
    LOG_SUM,
    MIN_PLUS,
    NEARLY_NOTHING,
    SUM_PRODUCT,
    TINY,
    decay,
    descend,
    load,
    sweep,
    unload,
)
from jointinf.circuit.layers import Layer
from jointinf.deadline import Deadline
from jointinf.model.form import Rules
from jointinf.runtime.arrays import Bools, Floats, Ints
from jointinf.runtime.kernels import PATIENCE
from jointinf.runtime.room import Room

BLOCK = 64
"""Items are swept in blocks this wide: enough for vector instructions, few enough for the processor's cache."""

BLOCK_CELLS = 2**22
"""A block of a large circuit is narrower, so that its table has at most this many entries."""

_ZERO_AND_ONE = {MIN_PLUS: (math.inf, 0.0), SUM_PRODUCT: (0.0, 1.0), LOG_SUM: (-math.inf, 0.0)}
_NOTHING = np.zeros((0, 0))
_tables, _leaves = Room(), Room()


class Evaluator:
    """Takes costs, never negative, for each item and slot of `rules`. Threads can share it.

    A `deadline` bounds the wait for a kernel, and a method raises `TimeUp` if that was in vain.
    """

    def __init__(self, rules: Rules, layers: list[Layer]) -> None:
        self.rules, self.circuit = rules, Circuit.of(rules, layers)
        self._block = max(1, min(BLOCK, BLOCK_CELLS // self.circuit.n_rows))
        self._slots = slice(FIRST_SLOT, self.circuit.root)
        # Seconds for one item in the interpreter, which decide when a kernel is compiled.
        self._sweep_time = 8e-6 * len(layers) + 1.5e-8 * self.circuit.n_edges
        self._copy_time = 2e-5 + 1e-8 * rules.n_slots
        self._descent_time = 2e-6 * len(layers) + 3e-7 * rules.n_slots

    def cheapest(self, costs: Floats, deadline: Deadline | None = None) -> tuple[Ints, Bools]:
        """Each item's cheapest solution, counted from the lower bounds, and whether it has one."""
        circuit, n = self.circuit, len(costs)
        offsets, found = np.zeros((n, self.rules.n_scorable), dtype=np.int64), np.zeros(n, dtype=bool)
        arrays = circuit.passes, circuit.links, circuit.indices
        run = descend.for_work(n * self._descent_time, deadline)
        # Where the likeliest values obey the rules, as they mostly do, no sweep is needed.
        run(*arrays, _NOTHING, np.arange(n), costs, offsets, found)
        for items in self._blocks((~found).nonzero()[0]):
            run(*arrays, self._swept(MIN_PLUS, costs.take(items, 0), False, deadline), items, costs, offsets, found)
        return offsets, found

    def least_costs(self, costs: Floats, deadline: Deadline | None = None) -> Floats:
        """For one item: the table of `Circuit`, with the least cost to go from each node."""
        return self._swept(MIN_PLUS, costs[None], False, deadline).flatten()

    def min_marginals(self, costs: Floats, deadline: Deadline | None = None) -> Floats:
        """For one item: the cost of the cheapest solution that uses each slot."""
        return costs + self._swept(MIN_PLUS, costs[None], True, deadline)[self.circuit.n_rows :][self._slots, 0]

    def weigh(self, costs: Floats, marginals: bool, deadline: Deadline | None = None) -> tuple[Floats, Floats]:
        """The log of each item's sum of exp(-cost) over all paths; and if asked, each slot's share of that sum."""
        n, root, costs = len(costs), self.circuit.root, np.ascontiguousarray(costs)
        totals, least, shares = np.empty(n), np.empty(n), np.empty(costs.shape if marginals else (n, 0))
        self._expect(n)
        for start in range(0, n, self._block):
            items = slice(start, start + self._block)
            totals[items], least[items] = self._weigh_block(costs[items], shares[items], deadline)
        if np.minimum.reduce(least, initial=1) < TINY:
            for unsafe in self._blocks((least < TINY).nonzero()[0]):
                table = self._swept(LOG_SUM, -costs.take(unsafe, 0), marginals, deadline)
                totals[unsafe] = table[root]
                if marginals:
                    logs = table[self._slots] + table[self.circuit.n_rows :][self._slots]
                    peaks = np.maximum.reduceat(logs, self.rules.starts[:-1]).clip(min=-1e308)
                    masses, own = np.exp(logs - peaks.take(self.rules.owners, 0)), np.empty(logs.shape[::-1])
                    self._share_out(masses, np.ones(logs.shape), own, deadline)
                    shares[unsafe] = own
        return totals, shares

    def _weigh_block(self, costs: Floats, shares: Floats, deadline: Deadline | None) -> tuple[Floats, Floats]:
        """Sweep in probabilities. Returns each item's total, and the least positive number that it met."""
        circuit, n, outside = self.circuit, len(costs), shares.size > 0
        table = self._table(SUM_PRODUCT, n, outside)
        leaves, scales = table[self._slots], np.empty((len(circuit.both_ways if outside else circuit.inside) + 1, n))
        scales.fill(NEARLY_NOTHING)
        scales[-1] = 1
        load.for_work(n * self._copy_time, deadline)(costs, turned := _leaves.table(*leaves.shape), scales)
        decay.for_work(self._copy_time + 2e-8 * leaves.size, deadline)(turned.reshape(-1), leaves.reshape(-1))
        self._sweep(SUM_PRODUCT, table, scales, deadline)
        if outside:
            self._share_out(leaves, table[circuit.n_rows :][self._slots], shares, deadline)
        # The root is one node, so its own scale leaves it at 1, or at 0 if there is no solution.
        totals = np.add.reduce(np.log(scales[: len(circuit.inside)]), 0)
        totals[table[circuit.root] == 0] = -math.inf
        return totals, scales[-1]

    def _share_out(self, inside: Floats, outside: Floats, shares: Floats, deadline: Deadline | None) -> None:
        sums = np.empty((self.rules.n_scorable, len(shares)))
        sums.fill(NEARLY_NOTHING)
        unload.for_work(len(shares) * self._copy_time, deadline)(inside, outside, self.rules.owners, sums, shares)

    def _expect(self, n: int) -> None:
        """A large batch would use up the kernel's patience anyway, so it need not start in the interpreter."""
        if n > self._block and n * self._sweep_time > PATIENCE:
            sweep.compiled()

    def _blocks(self, items: Ints) -> Iterator[Ints]:
        self._expect(len(items))
        for start in range(0, len(items), self._block):
            yield items[start : start + self._block]

    def _swept(self, semiring: int, leaves: Floats, outside: bool, deadline: Deadline | None) -> Floats:
        """The table for a block of items, in a semiring that needs no scaling."""
        table = self._table(semiring, len(leaves), outside)
        table[self._slots] = leaves.T
        self._sweep(semiring, table, _NOTHING, deadline)
        return table

    def _table(self, semiring: int, n: int, outside: bool) -> Floats:
        """A table that lacks only its slots."""
        circuit, (zero, one) = self.circuit, _ZERO_AND_ONE[semiring]
        table = _tables.table((1 + outside) * circuit.n_rows, n)
        table[0], table[circuit.root :] = one, zero
        if outside:
            table[circuit.n_rows + circuit.root] = one
        return table

    def _sweep(self, semiring: int, table: Floats, scales: Floats, deadline: Deadline | None) -> None:
        circuit, n, outside = self.circuit, table.shape[1], len(table) > self.circuit.n_rows
        run = sweep.for_work(n * self._sweep_time * (1 + 2 * outside), deadline)
        programme = circuit.both_ways if outside else circuit.inside
        run(semiring, programme, circuit.indices, table, None if n == 1 else n, scales)
