"""Walk CPMpy expressions without recursion, to find their variables and their deeply nested parts."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from cpmpy.expressions.core import Expression

from jointinf.errors import TooLargeError
from jointinf.model.private import Negation, Variable, negated
from jointinf.runtime.limits import MAX_DEPTH

SAFE_DEPTH = 24
"""The translator recurses this far at most; deeper parts are translated from the bottom up."""

_CONSTANT_TAIL = ("regular", "short_table")
"""Globals whose arguments after the first hold no variable, and may be long."""
_PLAIN = {int, np.int64}


def leaves(nested: Iterable[Any]) -> Iterator[Any]:
    """The members of nested lists and object arrays. Arrays of numbers stay whole."""
    for member in nested:
        if isinstance(member, Expression):
            yield member
        elif isinstance(member, list | tuple):
            yield from leaves(member)
        elif isinstance(member, np.ndarray) and member.dtype == object:
            yield from leaves(member.flat)
        else:
            yield member


def children(expr: Any) -> list[Any]:
    """The expressions directly inside an expression."""
    found = []
    for arg in expr.args[:1] if expr.name in _CONSTANT_TAIL else expr.args:
        if isinstance(arg, Expression):
            found.append(arg)
        elif type(arg) is int:
            continue
        elif isinstance(arg, list | tuple) or (isinstance(arg, np.ndarray) and arg.dtype == object):
            members = arg.ravel().tolist() if isinstance(arg, np.ndarray) else arg
            kinds = set(map(type, members))
            if all(issubclass(kind, Expression) for kind in kinds):
                found += members
            elif not kinds <= _PLAIN:
                found += [leaf for leaf in leaves(members) if isinstance(leaf, Expression)]
    return found


def all_integers(array: Any) -> bool:
    """Whether a list or array holds nothing but integers. A look-up table may be long, and used at every place."""
    if isinstance(array, np.ndarray):
        return array.dtype.kind in "iub" or set(map(type, array.ravel().tolist())) <= _PLAIN
    return set(map(type, array)) <= _PLAIN


class Scanner:
    """Collects variables by name, in the order in which they first appear."""

    def __init__(self) -> None:
        self.variables: dict[str, Any] = {}
        self._heights: dict[int, int] = {}

    def scan(self, root: Any) -> list[Any]:
        """Note the variables of a constraint, and return its deep parts, innermost first."""
        heights, deep = self._heights, list[Any]()
        # The expressions around the one in hand: each with its children still to see, and their height so far.
        outer: list[tuple[Any, Iterator[Any], int]] = []
        expr, inner, height = None, iter([root] if isinstance(root, Expression) else []), 0
        while True:
            for part in inner:
                if (known := heights.get(id(part))) is not None:
                    height = known if known > height else height
                elif isinstance(part, Variable):
                    heights[id(part)] = 0
                    variable = negated(part) if isinstance(part, Negation) else part
                    if (other := self.variables.setdefault(variable.name, variable)) is not variable:
                        raise name_clash(variable, other)
                else:
                    outer.append((expr, inner, height))
                    expr, inner, height = part, iter(children(part)), 0
                    break
            else:
                if not outer:
                    return deep
                heights[id(expr)] = own = height + 1
                if own > MAX_DEPTH:
                    raise TooLargeError(
                        f"is nested more than {MAX_DEPTH:,} deep, which no backend takes. "
                        "Use cp.sum, cp.any or cp.all on a list, or name parts with variables."
                    )
                if own > SAFE_DEPTH:
                    deep.append(expr)
                expr, inner, height = outer.pop()
                height = own if own > height else height


def name_clash(one: Any, other: Any) -> ValueError:
    """The error for two variables with one name, which CPMpy would silently treat as one."""
    if (text := getattr(one, "text", None)) is not None:
        return text_clash(text.name)
    return ValueError(
        f"Two different variables are both called {one.name!r} ({other.lb}..{other.ub} and "
        f"{one.lb}..{one.ub}). Give each its own name, or use one variable object for both."
    )


def text_clash(name: str) -> ValueError:
    """The error for two texts with one name, whose variables would merge."""
    return ValueError(
        f"Two different texts are both called {name!r}. Give each its own name=, or use one object for both."
    )
