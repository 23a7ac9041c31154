"""What each kind of flat constraint means, exactly, in Python's integers."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias, assert_never

from jointinf.model.form import (
    AllDifferent,
    Automaton,
    Clause,
    Constraint,
    Linear,
    Literal,
    Native,
    Product,
    Table,
)

Values: TypeAlias = Sequence[int] | Mapping[int, int]
"""Values by variable number. They must be Python integers, as NumPy's overflow."""


def holds(constraint: Constraint, values: Values, lower: Sequence[int]) -> bool:
    """Whether a constraint holds, given a value within its bounds for each variable of its scope."""
    match constraint:
        case Clause():
            return _any_true(constraint.literals, values, lower)
        case Linear():
            total = 0
            for v, weight in constraint.terms:
                total += weight[values[v] - lower[v]] if isinstance(weight, tuple) else weight * values[v]
            return constraint.accepts(total) or _any_true(constraint.unless, values, lower)
        case AllDifferent():
            return len({values[v] for v in constraint.scope}) == len(constraint.scope)
        case Product():
            left, right, result = constraint.scope
            return values[left] * values[right] == values[result]
        case Table():
            *start, last = [values[v] - lower[v] for v in constraint.scope]
            return last in constraint.endings.get(tuple(start), ())
        case Automaton():
            state, moves = 0, constraint.moves
            for v in constraint.scope:
                state = moves.get((state, values[v]), -1)
            return state in constraint.accepting
        case Native():
            return _native(constraint, [values[v] for v in constraint.scope])
        case _:
            assert_never(constraint)


def _any_true(literals: Sequence[Literal], values: Values, lower: Sequence[int]) -> bool:
    for v, mask in literals:  # noqa: SIM110 (a generator takes three times as long)
        if mask >> values[v] - lower[v] & 1:
            return True
    return False


def _native(native: Native, arguments: list[int]) -> bool:
    match native.kind:
        case "circuit":
            return _is_tour(arguments)
        case "cumulative":
            n = len(arguments) // 3
            return _peak(arguments[:n], arguments[n : 2 * n], arguments[2 * n : -1]) <= arguments[-1]
        case "inverse":
            n = len(arguments) // 2
            return all(0 <= to < n and arguments[n + to] == at for at, to in enumerate(arguments[:n]))
        case "distinct":
            taken = [value for value in arguments if value not in native.exempt]
            return len(set(taken)) == len(taken)
        case _:
            assert_never(native.kind)


def _is_tour(successors: list[int]) -> bool:
    node, unvisited = 0, set(range(len(successors)))
    while node in unvisited:
        unvisited.remove(node)
        node = successors[node]
    return node == 0 and not unvisited


def _peak(starts: list[int], durations: list[int], demands: list[int]) -> int:
    """The highest load. At one moment the ends sort first, so a task of no length never adds to it."""
    changes = list(zip(starts, demands, strict=True))
    changes += [(start + length, -demand) for (start, demand), length in zip(changes, durations, strict=True)]
    load = peak = 0
    for _, change in sorted(changes):
        load += change
        peak = max(peak, load)
    return peak
