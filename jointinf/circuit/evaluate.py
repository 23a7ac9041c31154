"""Evaluate a circuit on rows of costs: the best solution (MAP), the total (weighted model counting) and marginals."""

import math
from collections.abc import Iterator

import numpy as np

from jointinf.circuit.arrays import FIRST_SLOT, Circuit
from jointinf.circuit.kernels import LOG_SUM, MIN_PLUS, SUM_PRODUCT, descend, sweep
from jointinf.circuit.layers import Layer
from jointinf.model.form import Rules
from jointinf.runtime.arrays import Bools, Floats, Ints
from jointinf.runtime.kernels import PATIENCE

BLOCK = 64
"""Items are swept in blocks this wide: enough for vector instructions, few enough for the processor's cache."""

BLOCK_CELLS = 2**22
"""A block of a large circuit is narrower, so that its table has at most this many entries."""

TINY = 1e-150
"""No product of two probabilities above this underflows. An item that has a smaller one is swept in logarithms."""

_ZERO_AND_ONE = {MIN_PLUS: (math.inf, 0.0), SUM_PRODUCT: (0.0, 1.0), LOG_SUM: (-math.inf, 0.0)}
_NOTHING = np.zeros((0, 0))


class Evaluator:
    """Takes costs, never negative, for each item and slot of `rules`. Threads can share it."""

    def __init__(self, rules: Rules, layers: list[Layer]) -> None:
        self.rules, self.circuit = rules, Circuit.of(rules, layers)
        self._block = max(1, min(BLOCK, BLOCK_CELLS // self.circuit.n_rows))
        self._slots = slice(FIRST_SLOT, self.circuit.root)
        # Seconds for one item in the interpreter, which decide when a kernel is compiled.
        self._sweep_time = 8e-6 * len(layers) + 1.5e-8 * self.circuit.n_edges
        self._descent_time = 2e-6 * len(layers) + 3e-7 * rules.n_slots

    def cheapest(self, costs: Floats) -> tuple[Ints, Bools]:
        """Each item's cheapest solution, counted from the lower bounds, and whether it has one."""
        circuit, n = self.circuit, len(costs)
        offsets, found = np.zeros((n, self.rules.n_scorable), dtype=np.int64), np.zeros(n, dtype=bool)
        arrays, run = (circuit.passes, circuit.links, circuit.indices), descend.for_work(n * self._descent_time)
        # Where the likeliest values obey the rules, as they mostly do, no sweep is needed.
        run(*arrays, _NOTHING, np.arange(n), costs, offsets, found)
        for items in self._blocks((~found).nonzero()[0]):
            run(*arrays, self._swept(MIN_PLUS, costs.take(items, 0), False)[0], items, costs, offsets, found)
        return offsets, found

    def least_costs(self, costs: Floats) -> Floats:
        """For one item: the table of `Circuit`, with the least cost to go from each node."""
        return self._swept(MIN_PLUS, costs[None], False)[0].reshape(-1)

    def min_marginals(self, costs: Floats) -> Floats:
        """For one item: the cost of the cheapest solution that uses each slot."""
        return costs + self._swept(MIN_PLUS, costs[None], True)[0][self.circuit.n_rows :][self._slots, 0]

    def weigh(self, costs: Floats, marginals: bool) -> tuple[Floats, Floats]:
        """The log of each item's sum of exp(-cost) over all paths; and if asked, each slot's share of that sum."""
        n, root = len(costs), self.circuit.root
        totals, shares, unsafe = np.zeros(n), np.zeros(costs.shape if marginals else (n, 0)), np.zeros(n, dtype=bool)
        with np.errstate(all="ignore"):
            if np.maximum.reduce(costs, None, initial=0) > -math.log(TINY):
                unsafe |= ((costs > -math.log(TINY)) & (costs < math.inf)).any(1)
            for items in self._blocks((~unsafe).nonzero()[0]):
                table, scales = self._swept(SUM_PRODUCT, np.exp(-costs.take(items, 0)), marginals)
                totals[items] = np.log(table[root]) + np.log(scales[: len(self.circuit.inside)]).sum(0)
                unsafe[items] = scales[-1] < TINY
                if marginals:
                    shares[items] = self._normalised(table[self._slots] * table[self.circuit.n_rows :][self._slots])
            for items in self._blocks(unsafe.nonzero()[0]):
                table = self._swept(LOG_SUM, -costs.take(items, 0), marginals)[0]
                totals[items] = table[root]
                if marginals:
                    logs = table[self._slots] + table[self.circuit.n_rows :][self._slots]
                    peaks = np.maximum.reduceat(logs, self.rules.starts[:-1]).clip(min=-1e308)
                    shares[items] = self._normalised(np.exp(logs - peaks.take(self.rules.owners, 0)))
        return totals, shares

    def _normalised(self, masses: Floats) -> Floats:
        """Every path has one value of each variable, so its slots' shares add up to 1, whatever their scale."""
        sums = np.add.reduceat(masses, self.rules.starts[:-1]) + 5e-324
        masses /= sums.take(self.rules.owners, 0)
        return masses.T

    def _blocks(self, items: Ints) -> Iterator[Ints]:
        # A large batch would use up the kernel's patience anyway, so it need not start in the interpreter.
        if len(items) > self._block and len(items) * self._sweep_time > PATIENCE:
            sweep.compiled()
        for start in range(0, len(items), self._block):
            yield items[start : start + self._block]

    def _swept(self, semiring: int, leaves: Floats, outside: bool) -> tuple[Floats, Floats]:
        """The table for a block of items, and the scales that `sweep` took out of it."""
        circuit, n, (zero, one) = self.circuit, len(leaves), _ZERO_AND_ONE[semiring]
        programme, table = (
            circuit.both_ways if outside else circuit.inside,
            np.empty(((1 + outside) * circuit.n_rows, n)),
        )
        table[0], table[self._slots], table[circuit.root :] = one, leaves.T, zero
        if outside:
            table[circuit.n_rows + circuit.root] = one
        scales = _NOTHING
        if semiring == SUM_PRODUCT:
            scales = np.full((len(programme) + 1, n), 5e-324)
            scales[-1] = 1
        run = sweep.for_work(n * self._sweep_time * (1 + 2 * outside))
        run(semiring, programme, circuit.indices, table, None if n == 1 else n, scales)
        return table, scales
