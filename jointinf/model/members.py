"""Take the members out of an array or nested lists of variables."""

from typing import Any

import numpy as np
from cpmpy.expressions.core import Expression


def flatten(variables: Any) -> tuple[list[Any], tuple[int, ...]]:
    """The members and the shape of a variable, a text, an array or nested lists. Uneven lists are one row."""
    if isinstance(variables, Expression):
        return [variables], ()
    if isinstance(variables, list | tuple) and not all(isinstance(part, Expression) for part in variables):
        parts = [flatten(part) for part in variables]
        members, shapes = [member for part, _ in parts for member in part], {shape for _, shape in parts}
        return members, (len(parts), *shapes.pop()) if len(shapes) == 1 else (len(members),)
    if isinstance(variables, np.ma.MaskedArray) and np.ma.is_masked(variables):
        raise TypeError("An array of variables cannot be masked. Select the ones that you mean: variables[keep].")
    array = np.asarray(variables, dtype=object)
    return array.ravel().tolist(), array.shape
