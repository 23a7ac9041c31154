"""Restate the global constraints whose CPMpy decomposition is slow, or differs from their own `value()`."""

from collections.abc import Callable
from itertools import combinations, pairwise
from typing import Any

import cpmpy as cp
from cpmpy.expressions.core import Expression
from cpmpy.expressions.utils import get_bounds


def _inverse(expr: Any) -> list[Any]:
    parts = []
    for one, other in (expr.args, expr.args[::-1]):
        parts += [*[a >= 0 for a in one], *[a < len(one) for a in one], cp.AllDifferent(list(one))]
        parts += [cp.any([a != j, b == i]) for i, a in enumerate(one) for j, b in enumerate(other)]
    return parts


def _cardinalities(expr: Any) -> list[Any]:
    """CPMpy's counts a repeated value twice."""
    variables, values, counts = expr.args
    parts = [cp.Count(variables, value) == count for value, count in zip(values, counts, strict=True)]
    return parts + [cp.any([x == value for value in values]) for x in variables if expr.closed]


def _if_then_else(expr: Any) -> list[Any]:
    """CPMpy's turns the condition round, which is no negation where it is undefined."""
    condition, if_true, if_false = expr.args
    return [cp.any([_not(condition), if_true]), cp.any([condition, if_false])]


def _no_overlap_optional(expr: Any) -> list[Any]:
    """CPMpy's lets a present task last less than no time."""
    durations, present = expr.args[1], expr.args[-1]
    return [*expr.decompose()[0], *[cp.any([_not(p), d >= 0]) for p, d in zip(present, durations, strict=True)]]


def _cumulative_optional(expr: Any) -> list[Any]:
    """`value()` checks the capacity from the first start to the last end, of absent tasks too, and only there."""
    starts, durations, *ends, _, capacity, present = expr.args
    parts: list[Any] = expr.decompose()[0]
    if get_bounds(capacity)[0] >= 0:
        return parts
    ends = ends[0] if ends else [start + duration for start, duration in zip(starts, durations, strict=True)]
    no_time = cp.all([*map(_not, present), cp.max(ends) < cp.min(starts)])
    return [cp.any([no_time, part]) for part in [capacity >= 0, *parts]]


def _not(condition: Any) -> Any:
    return ~condition if isinstance(condition, Expression) else not condition


DECOMPOSITIONS: dict[str, Callable[[Any], list[Any]]] = {
    "alldifferent": lambda expr: [a != b for a, b in combinations(expr.args, 2)],
    "allequal": lambda expr: [len(expr.args) > 0, *[a == b for a, b in pairwise(expr.args)]],
    "cumulative_optional": _cumulative_optional,
    "gcc": _cardinalities,
    "inverse": _inverse,
    "ite": _if_then_else,
    "no_overlap_optional": _no_overlap_optional,
}
"""By a global's name: CPMpy constraints that together say the same."""
