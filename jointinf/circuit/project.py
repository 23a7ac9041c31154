"""A circuit in which each assignment of some variables has one path, however many completions it has."""

from collections.abc import Collection
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from jointinf.circuit.budget import Budget, Meter, OverBudget
from jointinf.circuit.build import build
from jointinf.circuit.layers import END, NO_VARIABLE, Layer, Step, distinct, reduced
from jointinf.model.form import Constraint, Linear, Rules, Table
from jointinf.runtime.arrays import spread

LISTABLE = 10_000
"""A wider variable in a remainder is taken for undetermined, without going through its values."""

MEMBERS_PER_EDGE = 4
"""Handling this many members of sets of nodes costs as much as making one edge."""


def undetermined(rules: Rules, kept: Collection[int]) -> set[int]:
    """The variables that may, for all that can be seen quickly, differ between completions of the kept ones."""
    unknown = {v for v, size in enumerate(rules.sizes) if size > 1} - set(kept)
    uses: dict[int, list[int]] = {variable: [] for variable in unknown}
    inputs: dict[int, set[int]] = {}
    for position, (constraint, source) in enumerate(zip(rules.constraints, rules.sources, strict=True) if uses else ()):
        for variable in unknown.intersection(constraint.scope):
            uses[variable].append(position)
            if 0 <= variable < source.defines:
                inputs.setdefault(source.defines, set()).add(variable)
    waiting = dict.fromkeys([position for positions in uses.values() for position in positions])
    while waiting:
        constraint, helper = rules.constraints[at := waiting.popitem()[0]], rules.sources[at].defines
        free = unknown.intersection(constraint.scope)
        if helper in unknown and unknown.isdisjoint(inputs.get(helper, ())):
            free = {helper}
            waiting[at] = None
        elif not free or not _determines(rules, constraint, free):
            continue
        unknown -= free
        waiting.update([(position, None) for variable in free for position in uses[variable]])
    return unknown


def _determines(rules: Rules, constraint: Constraint, free: set[int]) -> bool:
    """Whether a constraint leaves some variables at most one way to go, once its others are set."""
    if isinstance(constraint, Table) and len(free) == 1:
        at = constraint.scope.index(min(free))
        return len({row[:at] + row[at + 1 :] for row in constraint.rows}) == len(constraint.rows)
    if not isinstance(constraint, Linear) or constraint.unless or constraint.negated:
        return False
    if constraint.modulus and len(free) > 1:
        return False
    # As with digits, each variable's least change must outweigh all that the smaller ones can make up.
    reach = constraint.high - constraint.low
    for gap, span in sorted(_changes(rules, constraint, *term) for term in constraint.terms if term[0] in free):
        if gap <= reach:
            return False
        reach += span
    return True


def _changes(rules: Rules, linear: Linear, variable: int, weight: Any) -> tuple[int, int]:
    """The least and the greatest difference between what two of a variable's values add to a sum."""
    if isinstance(weight, int) and not linear.modulus:
        return abs(weight), abs(weight) * (rules.sizes[variable] - 1)
    if not rules.listed[variable] and rules.sizes[variable] > LISTABLE:
        return 0, 0
    adds = sorted(x % linear.modulus if linear.modulus else x for x in rules.amounts(variable, weight))
    return min(b - a for a, b in pairwise(adds)), adds[-1] - adds[0]


def projected(rules: Rules, layers: list[Layer], kept: Collection[int], budget: Budget) -> list[Layer] | None:
    """The subset construction on the circuit of the rules. Raises `OverBudget`.

    It runs down a chain, as on an automaton. A sum over a product is no product, so on a tree it must run upwards.
    Either way may need exponentially more nodes than the other, so the other is tried next.
    """
    is_chain = all(layer.left == END for layer in layers)
    with suppress(OverBudget):
        return reduced((_downwards if is_chain else _upwards)(_hiding(layers, kept), budget), rules.n_user)
    line = layers if is_chain else build(rules, budget, as_chain=True) or []
    return reduced((_upwards if is_chain else _downwards)(_hiding(line, kept), budget), rules.n_user)


def _hiding(layers: list[Layer], kept: Collection[int]) -> list[Layer]:
    return [layer if layer.variable in kept else layer._replace(variable=NO_VARIABLE) for layer in layers]


class _Sets(NamedTuple):
    """Numbered sets of nodes, as a pair of entries for each member."""

    total: int
    sets: Any
    nodes: Any


_JUST_ONE = _Sets(1, np.zeros(1, dtype=np.int32), np.zeros(1, dtype=np.int32))


def _downwards(layers: list[Layer], budget: Budget) -> list[Layer]:
    """A new node is the set of old ones that the kept values so far can reach."""
    meter, above, result = Meter(budget), _JUST_ONE, []
    for layer in layers:
        members, taken = _limited(layer.step.firsts(), above.nodes, budget)
        _, values, rights = layer.step.edges.take(taken, 1)
        edges, below = _grouped(above.sets.take(members), values * (layer.variable != NO_VARIABLE), rights)
        result.append(layer._replace(step=meter.charge(Step.of(above.total, *edges), len(taken) // MEMBERS_PER_EDGE)))
        above = below
    return result


def _upwards(layers: list[Layer], budget: Budget) -> list[Layer]:
    """A new node is the set of old ones that the kept values below it can satisfy."""
    meter, found, result = Meter(budget), {END: _JUST_ONE}, []
    for at, layer in reversed(list(enumerate(layers))):
        rows = layer.step.edges.copy()
        rows[1] *= layer.variable != NO_VARIABLE or layer.left != END
        for side, below in (1, layer.left), (2, layer.right):
            if below != END:
                _, sets, nodes = found.pop(below)
                order = nodes.argsort(kind="stable")
                firsts = nodes.take(order).searchsorted(np.arange(layers[below].step.width + 1))
                edges, members = _limited(firsts, rows[side], budget)
                rows = rows.take(edges, 1)
                rows[side] = sets.take(order.take(members))
        (lefts, rights, heads), found[at] = _grouped(rows[1], rows[2], rows[0])
        step = Step.of(found[at].total, *distinct(np.column_stack([heads, lefts, rights]))[0].T)
        result.append(layer._replace(step=meter.charge(step, rows.shape[1] // MEMBERS_PER_EDGE)))
    return result[::-1]


def _limited(firsts: Any, nodes: Any, budget: Budget) -> tuple[Any, Any]:
    if np.diff(firsts).take(nodes).sum() > MEMBERS_PER_EDGE * budget.layer:
        raise OverBudget
    return spread(firsts, nodes)


def _grouped(firsts: Any, seconds: Any, nodes: Any) -> tuple[tuple[Any, Any, list[int]], _Sets]:
    """Each distinct pair, with the number of the set of nodes that go with it; and those sets."""
    rows = distinct(np.column_stack([firsts, seconds, nodes]).astype(np.int32))[0]
    starts = np.flatnonzero(np.diff(rows[:, :2], axis=0, prepend=-1).any(1))
    text, known = rows[:, 2].tobytes(), dict[bytes, int]()
    numbers = [known.setdefault(text[a:b], len(known)) for a, b in pairwise([*(4 * starts).tolist(), len(text)])]
    sets = np.arange(len(known)).repeat([len(members) // 4 for members in known])
    return (rows[starts, 0], rows[starts, 1], numbers), _Sets(
        len(known), sets, np.frombuffer(b"".join(known), np.int32)
    )
