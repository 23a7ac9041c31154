"""The loops over a circuit's arrays: a sweep in any semiring, its way in and out, and the descent to a solution."""

import math
import sys
from typing import Any

import numpy as np

from jointinf.runtime.kernels import Kernel, fold, lanes

MIN_PLUS, SUM_PRODUCT, LOG_SUM = range(3)
"""The semirings: least costs, probabilities, and log-probabilities."""

TINY = 1e-140
"""No product of two probabilities above this underflows. An item that has a smaller one is swept in logarithms."""

STEEP = -math.log(TINY)

NEARLY_NOTHING = sys.float_info.min
"""Sums start from this, so that they can divide. It is lost beside TINY squared, and survives where a program has told
the processor to flush denormal numbers to zero."""

_FLOOR = 708.0
"""Beyond this cost exp(-cost) is no normal number, and `decay` gives 0."""

_SIXTEENTHS = np.append(np.exp(-np.arange(0, _FLOOR, 1 / 16)), 0)


@Kernel
def decay(costs: Any, masses: Any) -> None:
    """exp(-cost) for a row of costs that are never negative, to within 2 units in the last place.

    A short series becomes vector instructions, which a call of `exp` does not. A table has the rest.
    """
    for at in lanes(0, len(costs)):
        cost = np.minimum(costs[at], _FLOOR)
        x = np.trunc(cost * 16) / 16 - cost
        series = 1 / 24 + x * (1 / 120 + x * (1 / 720 + x * (1 / 5040 + x * (1 / 40320))))
        masses[at] = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * series)))
    for at in lanes(0, len(costs)):
        masses[at] *= _SIXTEENTHS[np.uint32(np.fmin(np.abs(costs[at]), _FLOOR) * 16)]


@Kernel
def load(costs: Any, leaves: Any, scales: Any) -> None:
    """Transpose each item's costs into its column. A cost past `STEEP` flags the item, by a last scale of 0."""
    for slot in lanes(0, len(leaves)):
        for item in range(len(costs)):
            leaves[slot, item] = cost = costs[item, slot]
            if np.any((cost > STEEP) & (cost < math.inf)):
                scales[-1, item] = 0


@Kernel
def unload(masses: Any, outside: Any, owners: Any, sums: Any, shares: Any) -> None:
    """The marginals: each slot's inside value times its outside value, normalised.

    Every path has one value of each variable, so its slots' shares add up to 1, whatever their scale.
    """
    for slot in lanes(0, len(owners)):
        for item in range(len(shares)):
            masses[slot, item] *= outside[slot, item]
            fold(np.add, sums, owners[slot], item, masses[slot, item])
    for slot in lanes(0, len(owners)):
        for item in range(len(shares)):
            shares[item, slot] = masses[slot, item] / sums[owners[slot], item]


@Kernel
def sweep(semiring: int, programme: Any, indices: Any, table: Any, width: int | None, scales: Any) -> None:
    """Run a programme on each column of a table. A `width` of None compiles to a loop for one column alone.

    Probabilities would underflow along a chain, so each pass divides its rows by their sum, which it adds to its row
    of `scales`. The last row of `scales` falls to the least positive number that any pass leaves.
    """
    items = 1 if width is None else table.shape[1]
    for at in range(len(programme)):
        size, head, left, right, out_row, a_row, b_row, n_out = programme[at]
        heads, lefts, rights = indices[head:], indices[left:], indices[right:]
        out, a, b = table[out_row:], table[a_row:], table[b_row:]
        for edge in lanes(0, size):
            node, i, j = heads[edge], lefts[edge], rights[edge]
            # The choice stays outside the innermost loops, so that they become vector instructions.
            if semiring == MIN_PLUS:
                for item in range(items):
                    fold(np.minimum, out, node, item, a[i, item] + b[j, item])
            elif semiring == SUM_PRODUCT:
                for item in range(items):
                    fold(np.add, out, node, item, a[i, item] * b[j, item])
            else:
                for item in range(items):
                    fold(np.logaddexp, out, node, item, a[i, item] + b[j, item])
        if semiring == SUM_PRODUCT:
            for node in lanes(0, n_out):
                for item in range(items):
                    fold(np.add, scales, at, item, out[node, item])
            for node in lanes(0, n_out):
                for item in range(items):
                    out[node, item] /= scales[at, item]
                    fold(np.minimum, scales, len(programme), item, out[node, item] + (out[node, item] == 0))


@Kernel
def descend(
    passes: Any, links: Any, indices: Any, table: Any, items: Any, costs: Any, offsets: Any, found: Any
) -> None:
    """Viterbi backtrace: for some items, follow from the root the first edge that costs what its node does.

    `table` has a column of least costs for each of `items`. If it is empty, all nodes count as free: a quick try
    at a solution of cost 0.
    """
    nodes = np.zeros(len(passes) + 1, dtype=np.int64)
    for column in range(len(items)):
        item = items[column]
        found[item] = len(table) == 0 or table[passes[0, 4], column] < math.inf
        for at in range(len(passes) if found[item] else 0):
            size, _, left, right, out_row, a_row, b_row, _ = passes[at]
            variable, first = links[at, 0], right + size + nodes[at]
            wanted = table[out_row + nodes[at], column] if len(table) else 0.0
            for edge in range(int(indices[first]), int(indices[first + 1])):
                i, j = indices[left + edge], indices[right + edge]
                if len(table):
                    cost = table[a_row + i, column] + table[b_row + j, column]
                else:
                    cost = costs[item, a_row - 1 + i] if variable >= 0 else 0.0
                if cost == wanted:
                    nodes[links[at, 1]], nodes[links[at, 2]] = i, j
                    if variable >= 0:
                        offsets[item, variable] = i
                    break
            else:
                found[item] = False
                break
