"""Work out which value each column of scores stands for, from `values`, pandas labels or dict keys."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from cpmpy.expressions.core import Expression
from numpy.typing import NDArray

from jointinf.labels import Labels
from jointinf.runtime.arrays import as_array
from jointinf.scores import Scores


class Header(list[Any]):
    """Column labels that came from pandas, where they may be mere numbering."""


def unpack(data: Any, members: Sequence[Any]) -> tuple[NDArray[Any], list[Any] | None]:
    """The numbers in `data`, masked where it is, and its own names for the last axis if it has any."""
    if type(data) is np.ndarray or isinstance(data, np.ma.MaskedArray):
        return data, None
    if isinstance(data, Mapping) and data:
        names = {member.name for member in members}
        if any(isinstance(key, Expression) or key in names for key in data):
            raise ValueError(
                "A dict keyed by variables must be the whole argument, as in {x: Scores(logits=row)}. "
                "In a batch each of its rows has a leading item axis."
            )
        return np.stack([as_array(column) for column in data.values()], axis=-1), list(data)
    if isinstance(data, pd.DataFrame | pd.Series):
        return _unpack_pandas(data, members)
    if isinstance(data, list | tuple) and data:
        if isinstance(data[0], Scores):
            raise TypeError("Pass one Scores with a leading item axis, or give a list of them to solve_ragged.")
        if isinstance(data[0], Mapping | pd.DataFrame | pd.Series):
            return _stack([unpack(part, members) for part in data])
        if _holds_masks(data):
            return np.ma.stack([unpack(part, members)[0] for part in data]), None
    try:
        return as_array(data), None
    except ValueError as error:
        raise ValueError(
            "The rows of one array differ in length. Pass a list of "
            "(variables, scores) pairs for different domains, or use solve_ragged for different lengths."
        ) from error


def _holds_masks(nested: Sequence[Any]) -> bool:
    kinds = set(map(type, nested))
    if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds):
        return True
    return kinds <= {list, tuple} and any(map(_holds_masks, nested))


def _unpack_pandas(frame: Any, members: Sequence[Any]) -> tuple[NDArray[Any], list[Any] | None]:
    """An axis that is labelled with the variables' names is matched to them by name."""
    names = [member.name for member in members]
    by_name = [len(axis) == len(names) and set(axis) == set(names) for axis in frame.axes]
    for axis in np.flatnonzero(by_name).tolist():
        frame = frame.reindex(names, axis=axis)
    last = frame.axes[-1]
    default = isinstance(last, pd.RangeIndex) and last.start == 0 and last.step == 1
    numbers = frame.to_numpy()
    if numbers.dtype == object:
        numbers = frame.to_numpy(na_value=np.nan)
    return numbers, None if default or by_name[-1] else Header(last)


def _stack(parts: list[tuple[NDArray[Any], list[Any] | None]]) -> tuple[NDArray[Any], list[Any] | None]:
    """Stack rows or frames whose columns may each be in their own order."""
    if all(own == parts[0][1] for _, own in parts):
        return np.stack([numbers for numbers, _ in parts]), parts[0][1]
    labelled = [(numbers, own or Header(range(numbers.shape[-1]))) for numbers, own in parts]
    names = labelled[0][1]
    if any(len(own) != len(names) or set(own) != set(names) for _, own in labelled):
        raise ValueError(f"Every row or frame in a list must have the same columns; the first has {names}.")
    return np.stack([numbers[..., [own.index(name) for name in names]] for numbers, own in labelled]), names


def column_values(values: Any, names: list[Any] | None, whose: str, variable: Any) -> Sequence[int] | None:
    """The value of each column, or None if column j is `lb + j`."""
    if isinstance(values, Labels):
        if names is None or not any(str(name) in values for name in names):
            return range(len(values)) if names is None else _integers(names, whose)
        if strangers := [name for name in names if str(name) not in values]:
            raise ValueError(f"The column {strangers[0]!r} is not one of {values!r}.")
        return tuple([values[str(name)] for name in names])
    if values is None:
        if isinstance(names, Header):
            _check_not_numbering(variable, _integers(names, whose))
        return None if names is None else _integers(names, whose)
    stated = values if isinstance(values, range) else _integers(as_array(list(values)).tolist(), whose)
    own = [_integer(name) for name in names or ()]
    if not own or None in own or own == list(stated):
        return stated
    if set(own) == set(range(len(stated))) != set(stated):
        return tuple([stated[position or 0] for position in own])
    if sorted(own) != sorted(stated):  # type: ignore[type-var]
        raise ValueError(f"The columns are called {names}, but values= says {list(stated)}. Drop one of the two.")
    return _integers(own, whose)


def _check_not_numbering(variable: Any, columns: Sequence[int]) -> None:
    size = variable.ub - variable.lb + 1
    if variable.lb != 0 and len(columns) == size and set(columns) == set(range(size)):
        raise ValueError(
            f"The columns for {variable.name} ({variable.lb}..{variable.ub}) are called 0..{size - 1}, which may "
            "be values or saved column numbers. Say which: Scores(..., values=range(...))."
        )


def _integers(names: Sequence[Any], whose: str) -> tuple[int, ...]:
    numbers = []
    for name in names:
        if (number := _integer(name)) is None:
            raise ValueError(
                f"The column {name!r} in the scores of {whose} does not name an integer value. "
                "Drop it if it holds no scores, or name the classes: Scores(..., values=Labels([...]))."
            )
        numbers.append(number)
    return tuple(numbers)


def _integer(name: Any) -> int | None:
    if isinstance(name, int | np.integer | np.bool_):
        return int(name)
    try:
        number = float({"false": 0, "true": 1}.get(str(name).strip().lower(), name))
    except (TypeError, ValueError):
        return None
    return int(number) if number.is_integer() else None
