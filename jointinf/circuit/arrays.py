"""Lay a circuit out as plain index arrays.

Evaluating it fills a table with a column for each item. Row 0 is the empty product, then come a row for each
slot and a row for each node. A second such table below the first holds the *outside* values: for each slot and node,
the total over everything that a solution needs beside it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointinf.circuit.layers import NO_VARIABLE, Layer, Step
from jointinf.model.form import Rules
from jointinf.runtime.arrays import Ints

FIRST_SLOT = 1


@dataclass(frozen=True)
class Circuit:
    """A *pass* computes `out[heads] += a[lefts] * b[rights]`, in any semiring, over the edges of one layer.

    A *programme* has a row for each pass: the number of edges; where their heads, lefts and rights start in
    `indices`; the first rows of `out`, `a` and `b` in the table; and the number of rows in `out`.
    """

    indices: NDArray[np.uint32]
    """For each distinct step: its three rows of edges, and then the first edge of each node."""
    passes: Ints
    """The inside pass of each layer, parents first."""
    links: Ints
    """For each layer: its variable, the layers to its left and right, and how many rows its left side has."""
    n_slots: int
    n_rows: int

    @classmethod
    def of(cls, rules: Rules, layers: list[Layer]) -> "Circuit":
        """All the variables of the layers must have slots in `rules`."""
        steps: dict[Step, int] = {}
        kinds = [steps.setdefault(layer.step, len(steps)) for layer in layers]
        parts = [np.concatenate([step.edges.ravel(), step.firsts()], dtype=np.int32) for step in steps]
        facts = [(step.size, step.width, len(part)) for step, part in zip(steps, parts, strict=True)]
        sizes, widths, lengths = np.array(facts).T
        sizes, widths, starts = sizes[kinds], widths[kinds], (lengths.cumsum() - lengths)[kinds]
        variables, lefts, rights = np.array([layer[1:] for layer in layers]).T
        tops = FIRST_SLOT + rules.n_slots + widths.cumsum()
        # END is -1, so it picks the last entry: row 0, of which there is one.
        rows, counts = np.append(tops - widths, 0), np.append(widths, 1)
        sums = variables != NO_VARIABLE
        left_rows = np.where(sums, FIRST_SLOT + rules.starts[variables], rows[lefts])
        left_counts = np.where(sums, rules.starts[variables + 1] - rules.starts[variables], counts[lefts])
        passes = [sizes, starts, starts + sizes, starts + 2 * sizes, rows[:-1], left_rows, rows[rights], widths]
        links = np.column_stack([variables, lefts, rights, left_counts])
        indices = np.concatenate(parts).view(np.uint32)
        return cls(indices, np.column_stack(passes), links, rules.n_slots, int(tops[-1]))

    @cached_property
    def n_edges(self) -> int:
        return int(self.passes[:, 0].sum())

    @cached_property
    def root(self) -> int:
        return FIRST_SLOT + self.n_slots

    @cached_property
    def inside(self) -> Ints:
        """The programme that gives each node the total over its assignments."""
        return self.passes[::-1].copy()

    @cached_property
    def both_ways(self) -> Ints:
        """`inside`, and then the outside values: the same edges again, read from the head to either side."""
        to_left, to_right = self.passes[:, [0, 2, 1, 3, 5, 4, 6, 7]], self.passes[:, [0, 3, 1, 2, 6, 4, 5, 7]]
        to_left[:, 7], to_right[:, 7] = self.links[:, 3], self.passes[self.links[:, 2], 7]
        both: Any = np.stack([to_left, to_right], axis=1).reshape(-1, 8)
        both = both[both[:, 4] > 0]
        both[:, 4:6] += self.n_rows
        return np.concatenate([self.inside, both])
