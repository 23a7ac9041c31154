"""The structure of a circuit, and its reduction.

A circuit is a tree of layers, listed parents first. A *node* of a layer stands for a set of assignments to the
variables in and below it. In a variable's layer a node is a sum: each edge takes one value and goes on to a node of
the layer below. In a product layer a node has one edge, which joins a node of each of two layers that share no
variable. A circuit without product layers is a chain: a multi-valued decision diagram (MDD).
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int32]

DEAD = -1
"""In place of a node: no solution goes this way."""

END = -1
"""In place of a layer: nothing is left to assign. It has the one node 0."""

NO_VARIABLE = -1


class Step(NamedTuple):
    """The edges of one layer. They are held as bytes, so that layers that repeat are equal, hashable and shared."""

    width: int
    """The number of nodes."""
    data: bytes

    @classmethod
    def of(cls, width: int, heads: Any, lefts: Any, rights: Any) -> Self:
        return cls(width, np.array([heads, lefts, rights], dtype=np.int32).tobytes())

    @property
    def edges(self) -> Indices:
        """Three rows, sorted by the first two: each edge's node, its value (or left node), and its right node."""
        return np.frombuffer(self.data, np.int32).reshape(3, -1)

    @property
    def size(self) -> int:
        return len(self.data) // 12

    def firsts(self) -> NDArray[np.intp]:
        """The first edge of each node, and then the number of edges."""
        return np.searchsorted(self.edges[0], np.arange(self.width + 1))


class Layer(NamedTuple):
    """A step, and what its edges refer to. With `left` at END and no variable, it is a plain choice of nodes."""

    step: Step
    variable: int
    left: int
    right: int


def chain(variables: Sequence[int], steps: Sequence[Step]) -> list[Layer]:
    """The layers of a decision diagram."""
    below = [*range(1, len(steps)), END]
    return [Layer(step, variable, END, right) for step, variable, right in zip(steps, variables, below, strict=True)]


ONE_NODE = np.zeros(1, dtype=np.int32).tobytes()


def reduced(layers: Sequence[Layer], n_kept: int) -> list[Layer] | None:
    """Drop dead ends, merge equal nodes, and forget the values of the variables from `n_kept` on.

    None if there is no solution. The root is node 0 of the first layer.
    """
    # For each old layer: the new one that stands for it, counted from the bottom, and the new node for each old one.
    moved, classes = [END] * (len(layers) + 1), [ONE_NODE] * (len(layers) + 1)
    built: list[Layer] = []
    for at in reversed(range(len(layers))):
        step, variable, left, right = layers[at]
        kept = 0 <= variable < n_kept
        lefts = None if kept else classes[left] if left != END else b""
        step, classes[at] = merged(step, lefts, classes[right])
        if not step.width:
            return None
        sides = moved[left], moved[right]
        if not kept and step.size == step.width and END in sides and (at or _is_root(built, max(sides))):
            # With nothing to choose and nothing to join, each node is the one that it leads to.
            moved[at], classes[at] = max(sides), _through(step, classes[at], 1 if sides[1] == END else 2)
        else:
            moved[at] = len(built)
            built.append(Layer(step, variable if kept else NO_VARIABLE, *sides))
    flipped = [*reversed(range(len(built))), END]
    return [Layer(step, variable, flipped[left], flipped[right]) for step, variable, left, right in reversed(built)]


def _is_root(built: list[Layer], at: int) -> bool:
    return at != END and built[at].step.width == 1


@lru_cache(maxsize=64)
def merged(step: Step, left_classes: bytes | None, right_classes: bytes) -> tuple[Step, bytes]:
    """One layer reduced, and the new node for each old one, given the same of the layers below.

    For `left_classes`, None keeps the edges' values and b"" forgets them.
    """
    heads, lefts, rights = step.edges
    rights = np.frombuffer(right_classes, np.int32).take(rights)
    if left_classes is not None:
        lefts = np.frombuffer(left_classes, np.int32).take(lefts) if left_classes else np.zeros_like(lefts)
    edges = np.array([heads, lefts, rights]).T[(lefts != DEAD) & (rights != DEAD)]
    if left_classes is not None:
        edges = distinct(edges)[0]
    text = edges[:, 1:].tobytes()
    bounds = 8 * edges[:, 0].searchsorted(np.arange(step.width + 1))
    nodes = {b"": DEAD}
    classes = [nodes.setdefault(text[start:stop], len(nodes) - 1) for start, stop in pairwise(bounds.tolist())]
    sides = np.frombuffer(b"".join(nodes), np.int32).reshape(-1, 2).T
    heads = np.arange(DEAD, len(nodes) - 1).repeat([len(node) // 8 for node in nodes])
    return Step.of(len(nodes) - 1, heads, *sides), np.array(classes, dtype=np.int32).tobytes()


@lru_cache(maxsize=64)
def _through(step: Step, classes: bytes, side: int) -> bytes:
    return np.append(step.edges[side], np.int32(DEAD)).take(np.frombuffer(classes, np.int32)).tobytes()


def distinct(rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The distinct rows of non-negative integers in sorted order, and the position among them of each row."""
    keys = _keys(rows)
    order = keys.argsort()
    new = np.ones(len(rows), dtype=bool)
    new[1:] = np.diff(keys.take(order)) != 0
    places = np.empty(len(rows), dtype=np.intp)
    places[order] = new.cumsum() - 1
    return rows.take(order[new], 0), places


def _keys(rows: NDArray[Any]) -> NDArray[np.int64]:
    """An integer for each row, which sorts as the rows do: many times faster than comparing rows."""
    bits = max(1, int(rows.max(initial=0)).bit_length())
    if bits * rows.shape[1] > 63:
        columns = max(2, 63 // bits)
        parts = [distinct(rows[:, start : start + columns])[1] for start in range(0, rows.shape[1], columns)]
        return _keys(np.array(parts).T)
    keys: NDArray[np.int64] = rows @ (1 << bits * np.arange(rows.shape[1] - 1, -1, -1, dtype=np.int64))
    return keys
