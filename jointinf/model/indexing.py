"""Tie each place of a factor to one variable, whose slots can then carry its weights."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from jointinf.model.builder import Builder, Sum, of
from jointinf.model.expressions import Translator
from jointinf.model.form import Table


def index_variables(
    into: Translator, arguments: Sequence[list[Any]], lows: Sequence[list[int]], sizes: Sequence[int], n_scorable: int
) -> list[int]:
    """For each place, a variable whose offset numbers the combination of its arguments' values, the last fastest.

    It is a new helper, except that a prior on scorable variables can use those.
    """
    out, values = into.out, [into.values(argument) for argument in arguments]
    if any(guard is not True for argument in values for value in argument for guard in value.guards):
        raise TypeError(
            "has an argument that can be undefined, as by a division by zero or an index out of range. Narrow the "
            "domains, or weigh a variable that a constraint makes equal to it."
        )
    if len(values) == 1:
        own = [value.terms[0][0] for value in values[0] if value.terms and value[:2] == of(value.terms[0][0])[:2]]
        if len(set(own)) == len(values[0]) and all(v < n_scorable and out.size(v) == sizes[0] for v in own):
            return own
    indices = []
    for place in range(len(values[0])):
        inputs = [_listed(out, argument[place], low[place]) for argument, low in zip(values, lows, strict=True)]
        indices.append(index := out.new(0, math.prod(sizes) - 1, listed=True))
        out.defining(index, partial(_tie, out, inputs, tuple(sizes)))
    return indices


def _tie(out: Builder, inputs: Sequence[tuple[int, tuple[int, ...]]], sizes: tuple[int, ...], index: int) -> None:
    for axis, (variable, offsets) in enumerate(inputs):
        out.add(Table((variable, index), _rows(offsets, sizes, axis)))


def _listed(out: Builder, value: Sum, low: int) -> tuple[int, tuple[int, ...]]:
    """A listed variable that settles an expression, and the expression's offset from `low` for each of its values."""
    if len(value.terms) != 1 or not out.listed[value.terms[0][0]]:
        plain = value
        helper = out.define(("listed", plain), *out.bounds(plain), lambda h: out.post(out.equal(plain, of(h))), True)
        value = of(helper)
    ((variable, weight),) = value.terms
    return variable, tuple([value.constant + amount - low for amount in out.amounts(variable, weight)])


@lru_cache(maxsize=32)
def _rows(offsets: tuple[int, ...], sizes: tuple[int, ...], axis: int) -> tuple[tuple[int, ...], ...]:
    """Each value of a variable, with each combination in which one argument has that value's offset."""
    combinations = np.moveaxis(np.arange(math.prod(sizes)).reshape(sizes), axis, 0).reshape(sizes[axis], -1).tolist()
    return tuple([(k, index) for k, at in enumerate(offsets) if 0 <= at < sizes[axis] for index in combinations[at]])
