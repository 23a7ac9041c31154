"""Bounds propagation: what one flat constraint says about variables that are known only by their bounds.

It never removes a solution, but it may keep values that are in none: only `holds` accepts.
"""

import math
from collections.abc import Container, Sequence
from itertools import permutations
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
    Terms,
)

Narrowed: TypeAlias = Sequence[tuple[int, int, int]] | None
"""(variable, low, high): bounds that every solution keeps. None if there is no solution."""


def narrow(constraint: Constraint, low: Sequence[int], high: Sequence[int], lower: Sequence[int]) -> Narrowed:
    """What follows if each variable lies in `low..high`. `lower` is the model's own lower bounds."""
    match constraint:
        case Clause():
            return _one_of(_possible(constraint.literals, low, high, lower))
        case Linear():
            return _linear(constraint, low, high, lower)
        case AllDifferent():
            return _apart(constraint.scope, (), low, high)
        case Product():
            a, b, result = constraint.scope
            corners = [x * y for x in (low[a], high[a]) for y in (low[b], high[b])]
            factors = [(v, low[other]) for v, other in ((a, b), (b, a)) if low[other] == high[other] != 0]
            narrowed = [_divided(v, factor, low[result], high[result]) for v, factor in factors]
            return [(result, min(corners), max(corners)), *narrowed]
        case Table():
            *start, last = constraint.scope
            if any(low[v] < high[v] for v in start):
                return ()
            endings = constraint.endings.get(tuple([low[v] - lower[v] for v in start]))
            return [(last, lower[last] + min(endings), lower[last] + max(endings))] if endings else None
        case Automaton():
            return ()
        case Native():
            return _native(constraint, low, high)
        case _:
            assert_never(constraint)


def _apart(scope: Sequence[int], exempt: Container[int], low: Sequence[int], high: Sequence[int]) -> Narrowed:
    taken = [low[v] for v in scope if low[v] == high[v] and low[v] not in exempt]
    return () if len(set(taken)) == len(taken) else None


def _native(native: Native, low: Sequence[int], high: Sequence[int]) -> Narrowed:
    if native.kind != "inverse":
        return () if native.kind == "cumulative" else _apart(native.scope, native.exempt, low, high)
    n = len(native.scope) // 2
    narrowed = [(v, 0, n - 1) for v in native.scope]
    for one, other in permutations([native.scope[:n], native.scope[n:]]):
        narrowed += [(other[low[v]], at, at) for at, v in enumerate(one) if 0 <= low[v] == high[v] < n]
    return narrowed


def _possible(
    literals: Sequence[Literal], low: Sequence[int], high: Sequence[int], lower: Sequence[int]
) -> list[tuple[int, int, int]]:
    """For each literal that can still be true, the bounds that it would set."""
    return [
        (v, low[v] + (bits & -bits).bit_length() - 1, low[v] + bits.bit_length() - 1)
        for v, mask in literals
        if (bits := mask >> low[v] - lower[v] & (2 << high[v] - low[v]) - 1)
    ]


def _one_of(options: list[tuple[int, int, int]]) -> Narrowed:
    return () if len(options) > 1 else options or None


def _linear(linear: Linear, low: Sequence[int], high: Sequence[int], lower: Sequence[int]) -> Narrowed:
    least = most = 0
    for v, weight in linear.terms:
        if isinstance(weight, tuple):
            amounts = weight[low[v] - lower[v] : high[v] - lower[v] + 1]
            least, most = least + min(amounts), most + max(amounts)
        elif weight > 0:
            least, most = least + weight * low[v], most + weight * high[v]
        else:
            least, most = least + weight * high[v], most + weight * low[v]
    excuses = _possible(linear.unless, low, high, lower)
    if not _can_pass(linear, least, most):
        return _one_of(excuses)
    if excuses or linear.negated or least == most:
        return ()
    unknown = tuple([term for term in linear.terms if low[term[0]] < high[term[0]]])
    if linear.modulus:
        return _congruent(linear, unknown, least, low, high)
    narrowed = []
    for v, weight in unknown:
        if weight and isinstance(weight, int):
            smallest, largest = sorted((weight * low[v], weight * high[v]))
            narrowed.append(_divided(v, weight, linear.low - most + largest, linear.high - least + smallest))
    return narrowed


def _can_pass(linear: Linear, least: int, most: int) -> bool:
    if least == most:
        return linear.accepts(least)
    if linear.modulus:
        return True
    if linear.negated:
        return least < linear.low or most > linear.high
    return least <= linear.high and most >= linear.low


def _congruent(linear: Linear, unknown: Terms, least: int, low: Sequence[int], high: Sequence[int]) -> Narrowed:
    """With one unknown, its first and last values that give the remainder."""
    (v, weight), *others = unknown
    if others or isinstance(weight, tuple):
        return ()
    wanted = linear.low - least + min(weight * low[v], weight * high[v])
    common = math.gcd(weight, linear.modulus)
    if wanted % common:
        return None
    period = linear.modulus // common
    root = wanted // common * pow(weight // common, -1, period)
    return [(v, low[v] + (root - low[v]) % period, high[v] - (high[v] - root) % period)]


def _divided(variable: int, factor: int, least: int, most: int) -> tuple[int, int, int]:
    """The bounds of a variable whose multiple lies in least..most."""
    if factor < 0:
        factor, least, most = -factor, -most, -least
    return variable, -(-least // factor), most // factor
