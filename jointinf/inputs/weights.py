"""Check the tables of factors."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from cpmpy.expressions.core import Expression

from jointinf.inputs.columns import column_values
from jointinf.inputs.names import Target
from jointinf.inputs.scopes import Scope
from jointinf.inputs.tables import Header, Labelled
from jointinf.inputs.unpack import UnevenRows, Unpacker
from jointinf.labels import labels_of
from jointinf.runtime.arrays import Floats


class Weighted(Protocol):
    """What this module needs of a `Factor`."""

    scope: Scope
    name: str | None
    weights: Floats | None


def chosen_weights(factors: Sequence[Weighted], given: Any) -> list[Any]:
    """For each factor, what a call's `weights=` has for it, or None."""
    if given is None:
        return [None] * len(factors)
    if not isinstance(given, Mapping):
        raise TypeError("weights must be a dict from each factor, or its name, to its table: weights={pairs: table}.")
    known = {key for factor in factors for key in (factor, factor.name) if key is not None}
    for key in given.keys() - known:
        listed = f"Its factors are {list(factors)!r:.200}." if factors else "It has none."
        raise ValueError(
            f"weights has a table for {key!r:.120}, which is not a factor of this problem. {listed} List it in "
            "factors=. Where each length has a factor of its own, give them one name=, and use that as the key."
        )
    return [given.get(factor, given.get(factor.name)) for factor in factors]


def tables_for(factors: Sequence[Weighted], given: Any, items: int | None) -> list[Floats]:
    """Each factor's table for a call, of shape (items, places, combinations); an axis that all share has size 1."""
    tables = []
    for factor, raw in zip(factors, chosen_weights(factors, given), strict=True):
        table, scope = factor.weights if raw is None else read_weights(factor, raw, items), factor.scope
        if table is None:
            key = "factor" if factor.name is None else repr(factor.name)
            raise ValueError(f"{factor!r} has no weights of its own, so each call needs weights={{{key}: table}}.")
        if not len(scope):
            tables.append(np.zeros((1, 0, 0)))
            continue
        table = table.reshape((1,) * (1 + len(scope.shape) + len(scope.sizes) - table.ndim) + table.shape)
        places = table.shape[1 : 1 + len(scope.shape)]
        shape = len(table), *(places if math.prod(places) == 1 else scope.shape), *scope.sizes
        table = table if table.shape == shape else np.broadcast_to(table, shape)
        tables.append(table.reshape(len(table), math.prod(shape[1 : 1 + len(places)]), math.prod(scope.sizes)))
    return tables


def read_weights(factor: Weighted, raw: Any, items: int | None) -> Floats:
    """Weights as an array that broadcasts to the factor's shape, in a batch of `items` unless that is None."""
    scope, table = factor.scope, raw if type(raw) is np.ndarray else _in_order(factor, raw)
    if table.dtype.kind not in "fiu" or np.ma.is_masked(table):
        raise TypeError(
            f"The weights of {factor!r} must all be real numbers, none masked, but have the type {table.dtype}. "
            "They are natural logs: for a table of what is allowed, pass np.where(allowed, 0, -np.inf)."
        )
    table = table.astype(np.float64, copy=False)
    wanted = (*([] if items is None else [items]), *scope.shape, *scope.sizes)
    fits = all(own in (1, size) for own, size in zip(table.shape[::-1], wanted[::-1], strict=False))
    if not table.ndim:
        raise ValueError(
            f"The weights of {factor!r} are one number, which would add the same to every reading. Give one for each "
            "value: for a soft rule, [-penalty, 0]."
        )
    if len(scope) and not (fits and table.ndim <= len(wanted)):
        axes = "an axis for the items, then " * (items is not None) + "those of its places, then " * bool(scope.shape)
        raise ValueError(
            f"The weights of {factor!r} have the shape {table.shape}, but must broadcast to {wanted}: {axes}one axis "
            "for the values of each argument. A tuple lists several arguments, and a list or an array is one."
        )
    if not np.maximum.reduce(table, None, initial=0) < math.inf:
        at = tuple(np.argwhere(~(table < math.inf))[0].tolist())
        raise ValueError(f"The weights of {factor!r} hold {table[at]} at {at}. Each must be finite, or -inf to forbid.")
    return table


def _in_order(factor: Weighted, raw: Any) -> Any:
    """The numbers in any container, with the axes that name an argument's values put in the order of those."""
    scope = factor.scope
    if isinstance(raw, dict) and raw and all(isinstance(key, Expression) for key in raw):
        raise TypeError(f"The weights of {factor!r} are keyed by variables. Pass an array, or make a Factor for each.")
    try:
        found = Unpacker().table(raw, Target([], (), False))
    except UnevenRows:
        raise ValueError(f"The rows of the weights of {factor!r} differ in length.") from None
    if isinstance(found, Labelled):
        # A dict comes out with its keys last, as columns, but in weights[a][b] they are the first argument's.
        first = max(0, len(found.axes) - len(scope.sizes))
        for depth in range(min(_dict_depth(raw), len(scope.sizes))):
            found = found.move(len(found.axes) - 1, first + depth)
        if scope.shape and len(found.axes) > len(scope.sizes):
            found = _by_place(factor, found)
    if not isinstance(found, Labelled) or not len(scope) or len(found.axes) < len(scope.sizes):
        return found.numbers if isinstance(found, Labelled) else found
    moved, positional = False, False
    for axis, (members, size) in enumerate(zip(scope.arguments, scope.sizes, strict=True), -len(scope.sizes)):
        if not isinstance(names := found.axes[axis], list):
            positional = True
            continue
        if (order := _order(factor, names, members, size)) != list(range(size)):
            found, moved = found.take(axis, order), True
    if moved and positional:
        raise ValueError(
            f"One axis of the weights of {factor!r} is labelled, in another order than the values, and another has no "
            "labels, so its order is unclear. Label both, or pass a plain array in the order of the values."
        )
    return found.numbers


def _dict_depth(raw: Any) -> int:
    return 1 + _dict_depth(next(iter(raw.values()))) if isinstance(raw, dict) and raw else 0


def _by_place(factor: Weighted, table: Labelled) -> Labelled:
    """Rows that are called after the variables of an argument belong to those variables' places."""
    scope, axis = factor.scope, -1 - len(factor.scope.sizes)
    rows = [str(label) for label in table.axes[axis] or ()]
    for argument in scope.arguments:
        if set(names := [getattr(member, "name", "") for member in argument]).isdisjoint(rows):
            continue
        if sorted(names) == sorted(rows) and len(set(names)) == len(names):
            places = {row: at for at, row in enumerate(rows)}
            table = table.take(axis, [places[name] for name in names])
            return table.split(len(table.axes) + axis, scope.shape, [None] * len(scope.shape))
    if any(getattr(member, "name", None) in rows for argument in scope.arguments for member in argument):
        raise ValueError(
            f"The rows of the weights of {factor!r} are labelled by variable, but not by exactly those of one "
            "argument. Label one row for each place, or pass a plain array."
        )
    return table


def _order(factor: Weighted, names: list[Any], members: list[Any], size: int) -> list[int]:
    """For each value of an argument, the position of its label."""
    first, kinds = members[0], {(labels_of(member), member.get_bounds()) for member in members}
    labels, (low, _) = kinds.pop()
    try:
        # A name that is a value of an expression is matched as it would be for a variable.
        values = column_values(None, names if hasattr(first, "lb") else list(names), first, labels)
    except ValueError:
        values = ()
    values = range(low, low + len(names)) if values is None else values
    if kinds or sorted(values) != list(range(low, low + size)):
        raise ValueError(
            f"An axis of the weights of {factor!r} is labelled {Header(names)!r:.120}, which are not the values or "
            f"labels of `{first}`, each once. Make the variables with Labels.variables, or pass a plain array."
        )
    return sorted(range(size), key=values.__getitem__)
