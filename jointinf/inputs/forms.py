"""Bring the forms of `probs` and `given` to one: a list of (variables, their data)."""

from collections.abc import ItemsView, Mapping
from typing import Any, NamedTuple

import numpy as np
from cpmpy.expressions.core import Expression

from jointinf.inputs.tables import is_xarray
from jointinf.model.members import flatten
from jointinf.text import Text


class Pair(NamedTuple):
    """Some variables in row-major order, their shape, and what the caller said of them."""

    members: list[Any]
    shape: tuple[int, ...]
    data: Any
    keyed: bool = False
    """Whether the variables were a key in a dict."""


def pairs(argument: Any, what: str) -> list[Pair] | None:
    """The pairs in a dict, a pair or a list of pairs. None for data that names no variables."""
    if isinstance(argument, Mapping) and not is_xarray(argument):
        if argument and not any(map(_starts_with_variable, argument)):
            raise TypeError(
                f"The keys of {what} must be CPMpy variables, not {next(iter(argument))!r}. "
                "Key it by the variables themselves, or pair it with the variables that it is about: (x, data)."
            )
        return [Pair(*flatten(key), data, True) for key, data in argument.items()]
    if isinstance(argument, zip | ItemsView):
        argument = list(argument)
    if not isinstance(argument, list | tuple):
        return None
    if _is_pair(argument):
        return [Pair(*flatten(argument[0]), argument[1])]
    if all(map(_is_pair, argument)):
        return [Pair(*flatten(variables), data) for variables, data in argument]
    if any(map(_starts_with_variable, argument)):
        raise TypeError(
            f"{what} mixes variables and data. A pair has exactly two parts, (variables, array), "
            "and several pairs go in a list: [(x, row), (y, row)]."
        )
    return None


def _is_pair(argument: Any) -> bool:
    return (
        isinstance(argument, list | tuple)
        and len(argument) == 2
        and (_starts_with_variable(argument[0]) or _selects_nothing(argument[0]))
        and not _starts_with_variable(argument[1])
    )


def _selects_nothing(variables: Any) -> bool:
    return isinstance(variables, list | np.ndarray) and not len(variables)


def _starts_with_variable(nested: Any) -> bool:
    while isinstance(nested, list | tuple) and nested:
        nested = nested[0]
    if isinstance(nested, np.ndarray):
        return nested.dtype == object and nested.size > 0 and isinstance(nested.flat[0], Expression | Text)
    return isinstance(nested, Expression | Text)
