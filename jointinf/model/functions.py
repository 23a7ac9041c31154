"""Integer functions in flat form: products, quotients, extremes and look-ups."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

from jointinf.model.builder import LISTED_SIZE, Builder, Sum, Truth, of
from jointinf.model.form import Product, Table

TABULATED_ROWS = 2048
"""A function of several variables with at most this many cases becomes a table."""

SMALL_FACTOR = 16
"""A product with a factor of at most this many values, such as a quantity, becomes a choice among sums."""


def tabulate(out: Builder, function: Callable[..., int | None], args: Sequence[Sum]) -> Sum | None:
    """A function of a few listed variables as a look-up; None if it has too many cases.

    `function` returns None where it is undefined.
    """
    scope = list(dict.fromkeys(variable for arg in args for variable, _ in arg.terms))
    if len(scope) > 3 or not all(out.listed[variable] for variable in scope):
        return None
    if len(scope) > 1 and math.prod(map(out.size, scope)) > TABULATED_ROWS:
        return None
    sizes = tuple(map(out.size, scope))
    inputs = tuple([(a.constant, *[(scope.index(v), out.amounts(v, weight)) for v, weight in a.terms]) for a in args])
    rows, results, defined = _cases(function, inputs, sizes)
    if not scope:
        return Sum(results[0], (), (bool(defined),))
    picker = scope[0]
    if len(scope) > 1:
        key = "table", tuple(scope), rows
        picker = out.define(key, 0, len(results) - 1, lambda h: out.add(Table((*scope, h), rows)), listed=True)
    return out.lookup(picker, results)._replace(guards=(out.literal(picker, defined),))


@lru_cache(maxsize=64)
def _cases(
    function: Callable[..., int | None], inputs: tuple[tuple[Any, ...], ...], sizes: tuple[int, ...]
) -> tuple[tuple[tuple[int, ...], ...], tuple[int, ...], int]:
    """For several variables, rows of their offsets and a result's code; the results; and a mask of those defined.

    For one variable its offset is the code. Each input is a constant, then (position, amounts) for each variable.
    """
    rows = list(product(*map(range, sizes)))
    columns = [[constant + sum([table[row[i]] for i, table in terms]) for row in rows] for constant, *terms in inputs]
    results, coded = list(map(function, *columns)), []
    if len(sizes) > 1:
        distinct = sorted(set(results), key=lambda result: (result is None, result))
        codes = {result: code for code, result in enumerate(distinct)}
        results, coded = distinct, [(*row, codes[result]) for row, result in zip(rows, results, strict=True)]
    defined = int("".join(["01"[result is not None] for result in reversed(results)]), 2)
    filler = next((result for result in results if result is not None), 0)
    return tuple(coded), tuple([filler if result is None else result for result in results]), defined


@dataclass(frozen=True)
class Entry:
    """The function that looks an index up in a table of integers. Equal tables make equal functions."""

    table: tuple[int, ...]

    def __call__(self, index: int) -> int | None:
        return int(self.table[index]) if 0 <= index < len(self.table) else None


def select(out: Builder, cases: Sequence[tuple[Truth, Sum]]) -> Sum:
    """The value of the one case whose condition holds."""
    cases = [case for case in cases if case[0] is not False]
    if len(cases) == 1:
        return cases[0][1]

    def post(helper: int) -> None:
        for condition, value in cases:
            out.post(out.equal(value, of(helper)), [out.negation(condition)])

    lows, highs = zip(*[out.bounds(value) for _, value in cases], strict=True)
    return of(out.define(("select", tuple(cases)), min(lows), max(highs), post))


def maximum(out: Builder, args: Sequence[Sum]) -> Sum:
    def post(helper: int) -> None:
        gaps = [out.minus(of(helper), arg) for arg in args]
        for gap in gaps:
            out.post(out.test(gap, 0, None))
        out.post(False, [out.truth(out.test(gap, None, 0)) for gap in gaps])

    lows, highs = zip(*map(out.bounds, args), strict=True)
    return of(out.define(("max", tuple(args)), max(lows), max(highs), post))


def minimum(out: Builder, args: Sequence[Sum]) -> Sum:
    return _negative(out, maximum(out, [_negative(out, arg) for arg in args]))


def absolute(out: Builder, value: Sum) -> Sum:
    low, high = out.bounds(value)
    if low >= 0 or high <= 0:
        return value if low >= 0 else _negative(out, value)
    below = _is_negative(out, value)

    def post(helper: int) -> None:
        out.post(out.equal(value, of(helper)), [below])
        out.post(out.equal(_negative(out, value), of(helper)), [out.negation(below)])

    return of(out.define(("abs", value), 0, max(-low, high), post))


def multiply(out: Builder, left: Sum, right: Sum) -> Sum:
    factor, other = sorted((left, right), key=lambda value: len(_values(out, value)))
    if len(values := _values(out, factor)) <= SMALL_FACTOR:
        return select(out, [(out.truth(out.test(factor, x, x)), out.combine([(x, other)])) for x in values])
    a, b = out.distinct([left, right])
    corners = [x * y for x in out.bounds(left) for y in out.bounds(right)]
    return of(out.define(("mul", a, b), min(corners), max(corners), lambda h: out.add(Product((a, b, h)))))


def power(out: Builder, base: Sum, exponent: int) -> Sum:
    result = Sum(1)
    for _ in range(exponent):
        result = multiply(out, result, base)
    return result


def divide(out: Builder, top: Sum, bottom: Sum, remainder: bool) -> Sum:
    """Division that rounds towards zero, or its remainder, which has the sign of `top`."""
    zero = out.truth(out.test(bottom, 0, 0))
    size, divisor = absolute(out, top), out.combine([(1, absolute(out, bottom)), (1, out.indicator(zero))])
    result = _divide_magnitudes(out, size, divisor, remainder)
    flips = [_is_negative(out, top), False if remainder else _is_negative(out, bottom)]
    flipped = out.truth(out.test(out.combine([(1, out.indicator(flip)) for flip in flips]), 1, 1))
    signed = select(out, [(flipped, _negative(out, result)), (out.negation(flipped), result)])
    return signed._replace(guards=(out.negation(zero),))


def _divide_magnitudes(out: Builder, top: Sum, bottom: Sum, remainder: bool) -> Sum:
    most, largest = out.bounds(top)[1], out.bounds(bottom)[1]
    if remainder and not bottom.terms:
        key = "mod", top, largest
        return of(out.define(key, 0, largest - 1, lambda h: out.post(out.divides(largest, out.minus(top, of(h))))))

    def rest(quotient: int) -> Sum:
        return out.minus(top, multiply(out, bottom, of(quotient)))

    def post(quotient: int) -> None:
        out.post(out.test(rest(quotient), 0, largest - 1))
        if bottom.terms:
            out.post(out.test(out.minus(rest(quotient), bottom), None, -1))

    quotient = out.define(("div", top, bottom), 0, most // max(1, out.bounds(bottom)[0]), post)
    return rest(quotient) if remainder else of(quotient)


def element(out: Builder, entries: Sequence[Sum], index: Sum) -> Sum:
    """`entries[index]`, undefined outside the list."""
    inside = out.truth(out.test(index, 0, len(entries) - 1))
    if inside is not True or len(index.terms) != 1 or not out.listed[index.terms[0][0]]:
        loose = index

        def post(helper: int) -> None:
            out.post(out.equal(loose, of(helper)), [out.negation(inside)])
            out.post(out.test(of(helper), 0, 0), [inside])

        index = of(out.define(("index", index, len(entries)), 0, len(entries) - 1, post, listed=True))
    if any(entry.terms for entry in entries):
        value = select(out, [(out.truth(out.test(index, i, i)), entry) for i, entry in enumerate(entries)])
    else:
        ((variable, weight),) = index.terms
        picked = [entries[index.constant + amount].constant for amount in out.amounts(variable, weight)]
        value = out.lookup(variable, tuple(picked))
    return value._replace(guards=(inside,))


def count_distinct(out: Builder, values: Sequence[Sum], ignored: int | None) -> Sum:
    """How many different values occur: counted by value if they are few, else by first occurrence."""
    lows, highs = zip(*map(out.bounds, values), strict=True)
    if max(highs) - min(lows) < max(LISTED_SIZE, len(values)):
        candidates = [x for x in range(min(lows), max(highs) + 1) if x != ignored]
        counted = [out.either([out.truth(out.test(value, x, x)) for value in values]) for x in candidates]
    else:
        known = [] if ignored is None else [Sum(ignored)]
        counted = [
            out.negation(out.either([out.truth(out.equal(value, other)) for other in [*known, *values[:i]]]))
            for i, value in enumerate(values)
        ]
    return out.combine([(1, out.indicator(truth)) for truth in counted])


def _values(out: Builder, value: Sum) -> range:
    """The first values that an expression may take: one more than a small factor has, at most."""
    low, high = out.bounds(value)
    return range(low, min(high, low + SMALL_FACTOR) + 1)


def _negative(out: Builder, value: Sum) -> Sum:
    return out.combine([(-1, value)])


def _is_negative(out: Builder, value: Sum) -> Truth:
    return out.truth(out.test(value, None, -1))
