"""Share each cost out among several chains, so that the sum of their optima bounds the joint optimum closely.

This is Lagrangian decomposition, improved by min-marginal averaging: at one variable after another, the shares move
until all chains agree on how much each value costs.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from jointinf.circuit.layers import Layer
from jointinf.deadline import Deadline
from jointinf.model.form import Rules
from jointinf.runtime.arrays import Floats, Ints
from jointinf.runtime.kernels import Kernel, fold, lanes


class Sharing:
    """Chains along one order, the first with a layer for every variable. A *cell* is one chain's share of one slot.

    Attributes:
        firsts: For each depth and chain, the first node of its next layer; past its last layer, its end.
    """

    def __init__(self, rules: Rules, chains: Sequence[list[Layer]]) -> None:
        place = {layer.variable: depth for depth, layer in enumerate(chains[0])}
        self.firsts = np.zeros((len(place) + 1, len(chains)), dtype=np.int64)
        edges: list[list[Any]] = [[] for _ in place]
        self._n_nodes = 0
        for index, chain in enumerate(chains):
            for step, variable, *_ in chain:
                self.firsts[place[variable] + 1 :, index] += step.width
                first, cell = self._n_nodes, len(edges[place[variable]]) * rules.sizes[variable]
                edges[place[variable]].append(step.edges + np.array([[first], [cell], [first + step.width]]))
                self._n_nodes += step.width
            self._n_nodes += 1
        self.firsts[:, 1:] += (self.firsts[-1, :-1] + 1).cumsum()
        self._edges = np.concatenate([part for parts in edges for part in parts], axis=1)
        sizes, counts = np.array([rules.sizes[variable] for variable in place]), np.array(list(map(len, edges)))
        n_edges = np.array([sum(part.shape[1] for part in parts) for parts in edges])
        cells = (sizes * counts).cumsum() - sizes * counts
        self._layers = np.column_stack([n_edges.cumsum() - n_edges, n_edges.cumsum(), cells, sizes, counts])
        self._n_cells, depths = int(sizes @ counts), np.array([place[v] for v in range(rules.n_user)])[rules.owners]
        offsets = np.arange(rules.n_slots) - rules.starts[rules.owners]
        self._first_cells, self._last_cells = (offsets + (cells + k * sizes)[depths] for k in (0, counts - 1))

    def start(self, costs: Floats, last: Ints) -> Floats:
        """Shares that give the slots in `last` to the last chain that has them, and all others to the first."""
        shares, cells = np.zeros((self._n_cells, 1)), self._first_cells.copy()
        cells[last] = self._last_cells[last]
        shares[cells, 0] = costs
        return shares

    def of_first(self, shares: Floats) -> Floats:
        """The first chain's share of each slot."""
        own: Floats = shares.take(self._first_cells)
        return own

    def improve(self, shares: Floats, rounds: int, deadline: Deadline) -> Floats:
        """Move the shares in place, down the chains and back for each round. Returns each node's least cost to go."""
        run = _average.for_work((1 + 2 * rounds) * (6e-5 * len(self._layers) + 4e-8 * self._edges.shape[1]), deadline)
        ahead, behind = np.zeros((2, self._n_nodes, 1))
        for turn in range(1 + 2 * rounds):
            own, other = (behind, ahead) if turn % 2 else (ahead, behind)
            own[:] = math.inf
            own[self.firsts[0 if turn % 2 else -1]] = 0
            order, sides = (slice(None), (0, 2)) if turn % 2 else (slice(None, None, -1), (2, 0))
            known, found = (self._edges[side] for side in sides)
            run(self._layers[order].copy(), known, self._edges[1], found, own, other, shares, turn > 0)
        return np.ravel(ahead)


@Kernel
def _average(layers: Any, known: Any, cells: Any, found: Any, own: Any, other: Any, shares: Any, moving: bool) -> None:
    """One pass. Each edge carries the least cost in `own` from its `known` node to its `found` one.

    `other` has the least costs from the opposite direction, with which each layer's shares first move, if `moving`.
    """
    for at in range(len(layers)):
        start, stop, first, size, count = layers[at]
        share = shares[first : first + size * count]
        if moving and count > 1:
            around = np.full((size * count, 1), math.inf)
            for edge in lanes(start, stop):
                fold(np.minimum, around, cells[edge], 0, own[known[edge], 0] + other[found[edge], 0])
            mean = (around + share).reshape(count, size).sum(0) / count
            # A value that one chain rules out is ruled out in all: the minimum keeps that from becoming NaN.
            share[:] = (mean - np.minimum(around, 1e308).reshape(count, size)).reshape(size * count, 1)
        for edge in lanes(start, stop):
            fold(np.minimum, own, found[edge], 0, own[known[edge], 0] + share[cells[edge], 0])
