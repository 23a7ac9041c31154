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


def leaves(nested: Iterable[Any]) -> Iterator[Any]:
    """The members of nested lists and object arrays. Arrays of numbers stay whole."""
    for member in nested:
        if isinstance(member, list | tuple):
            yield from leaves(member)
        elif isinstance(member, np.ndarray) and member.dtype == object:
            yield from leaves(member.flat)
        else:
            yield member


def children(expr: Any) -> list[Any]:
    """The expressions directly inside an expression."""
    args = expr.args[:1] if expr.name in _CONSTANT_TAIL else expr.args
    found = []
    for arg in args:
        if isinstance(arg, Expression):
            found.append(arg)
        elif isinstance(arg, list | tuple) or (isinstance(arg, np.ndarray) and arg.dtype == object):
            found += [] if is_plain(arg) else [leaf for leaf in leaves([arg]) if isinstance(leaf, Expression)]
    return found


def is_plain(array: Any) -> bool:
    """Whether a list or array holds nothing but integers. A look-up table may be long, and used at every place."""
    if isinstance(array, np.ndarray):
        return array.dtype.kind in "iub" or set(map(type, array.ravel().tolist())) <= {int, np.int64}
    return set(map(type, array)) <= {int, np.int64}


class Scanner:
    """Collects variables by name, in the order in which they first appear."""

    def __init__(self) -> None:
        self.variables: dict[str, Any] = {}
        self._heights: dict[int, int] = {}

    def scan(self, root: Any) -> list[Any]:
        """Note the variables of a constraint, and return its deep parts, innermost first."""
        heights, deep = self._heights, []
        stack: list[tuple[Any, list[Any] | None]] = [(root, None)] if isinstance(root, Expression) else []
        while stack:
            expr, inner = stack.pop()
            if inner is not None:
                heights[id(expr)] = height = 1 + max([heights[id(part)] for part in inner], default=0)
                if height > MAX_DEPTH:
                    raise TooLargeError(
                        f"is nested more than {MAX_DEPTH:,} deep, which no backend takes. "
                        "Use cp.sum, cp.any or cp.all on a list, or name parts with variables."
                    )
                if height > SAFE_DEPTH:
                    deep.append(expr)
            elif id(expr) in heights:
                continue
            elif isinstance(expr, Variable):
                heights[id(expr)] = 0
                variable = negated(expr) if isinstance(expr, Negation) else expr
                if (other := self.variables.setdefault(variable.name, variable)) is not variable:
                    raise name_clash(variable, other)
            else:
                inner = children(expr)
                stack.append((expr, inner))
                stack += [(part, None) for part in reversed(inner)]
        return deep


def name_clash(one: Any, other: Any) -> ValueError:
    """The error for two variables with one name, which CPMpy would silently treat as one."""
    if (text := getattr(one, "text", None)) is not None:
        return ValueError(f"Two different texts are both called {text.name!r}. Give each its own name=.")
    return ValueError(
        f"Two different variables are both called {one.name!r} ({other.lb}..{other.ub} and "
        f"{one.lb}..{one.ub}). Give each its own name, or use one variable object for both."
    )
