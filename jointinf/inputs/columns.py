"""Work out which value each column of scores stands for, from `values`, the columns' names and the labels."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jointinf.inputs.names import positions
from jointinf.inputs.tables import Header
from jointinf.labels import Labels, in_column_order

_UNNAMED = re.compile(r"(?:column_|field_|f)(\d+)")
"""What polars, pyarrow and NumPy call a column that was given no name."""

_DROPPED = -1
"""No label has this number."""


def listed_values(values: Any, names: list[Any] | None) -> Labels | Sequence[Any] | None:
    """`Scores.values` in column order, and hashable."""
    if values is None or isinstance(values, Labels | range):
        return values
    if isinstance(values, pd.Series) and names and any(isinstance(key, str) for key in values.index):
        values = values.to_dict()
    if isinstance(values, Mapping):
        keys, entries = [str(key) for key in values], list(values.values())
        if all(isinstance(entry, str) for entry in entries) and all(map(str.isdigit, keys)):
            return Labels(values)
        wanted = names or range(len(keys))
        if None in (found := positions(wanted, keys)):
            raise ValueError(f"values has no entry for the column {wanted[found.index(None)]!r}.")
        return tuple([entries[at or 0] for at in found])
    return tuple(in_column_order(values, "values"))


def column_values(values: Any, names: list[Any] | None, variable: Any, labels: Labels | None) -> Sequence[int] | None:
    """The value of each column, or None if column j is `lb + j`.

    Args:
        values: From `listed_values`.
        names: The columns' own names.
        variable: A variable that they score.
        labels: That variable's labels.
    """
    if isinstance(names, Header):
        names = _tidied(names, values if isinstance(values, Labels) else labels)
    if isinstance(values, Labels):
        numbers = range(len(values)) if names is None else _by_label(names, values, True)
        if labels is None:
            _check_digits_in_place(variable, values)
        if labels is None or labels == values:
            return numbers
        translated = _translated(values.names, labels, variable)
        return tuple([translated[number] for number in numbers])
    if values is None:
        if names is not None and labels is not None:
            return _by_label(names, labels, False)
        if isinstance(names, Header):
            _check_not_numbering(variable, _integers(names, variable))
        return None if names is None else _integers(names, variable)
    if labels is not None and all(isinstance(value, str) for value in values):
        if len(set(values)) == len(values):
            return column_values(Labels(values), names, variable, labels)
        values = _translated(values, labels, variable)
    stated = values if isinstance(values, range) else _integers(values, variable)
    return stated if names is None else _reconciled(stated, names, labels)


def _tidied(names: Header, labels: Labels | None) -> Header | None:
    """The names less what says nothing: levels that all columns share, and a library's own numbering."""
    if names and all(isinstance(name, tuple) for name in names):
        levels = [level for level in zip(*names, strict=False) if len(set(level)) > 1]
        named = [level for level in levels if labels and None not in positions(level, labels.names)]
        names = Header((named or levels)[0]) if named or len(levels) == 1 else names
    numbers = [int(match[1]) for name in names if (match := _UNNAMED.fullmatch(str(name)))]
    # Some readers count from 0 and others from 1.
    places = [number - min(1, *numbers) for number in numbers]
    if sorted(places) != list(range(len(names))) or any(name in (labels or ()) for name in names):
        return names
    return None if places == sorted(places) else Header(places)


def _by_label(names: list[Any], labels: Labels, stated: bool) -> Sequence[int]:
    """Columns that are called by their labels, or by the labels' numbers. `stated` labels came with the scores."""
    found, numbers = positions(names, labels.names), [_integer(name) for name in names]
    numbered = all(number is not None and 0 <= number < len(labels) for number in numbers)
    if None in found:
        if not numbered or (stated and set(found) != {None}):
            raise ValueError(
                f"The column {names[found.index(None)]!r} is not one of {labels!r:.200}. "
                "Rename it, or drop it if it holds no scores of theirs."
            )
        found = numbers
    elif numbered and found != numbers and not stated and not all(isinstance(name, str) for name in names):
        if isinstance(names, Header):
            raise ValueError(
                f"The columns {names} may be labels or the labels' numbers. Say which: Scores(..., values=labels) "
                f"or Scores(..., values={numbers})."
            )
        found = numbers
    return tuple([number or 0 for number in found])


def _translated(names: Sequence[str], labels: Labels, variable: Any) -> Sequence[int]:
    """The numbers that a variable has for a classifier's labels. Either side may have more, but not both."""
    found = positions(names, labels.names)
    if None in found and (missing := set(range(len(labels))).difference(found)):
        raise ValueError(
            f"values has the label {names[found.index(None)]!r}, which {variable.name} lacks, and lacks its label "
            f"{labels.names[min(missing)]!r}. Spell the labels alike, or give each column's number in values."
        )
    return tuple([_DROPPED if number is None else number for number in found])


def _reconciled(stated: Sequence[int], names: list[Any], labels: Labels | None) -> Sequence[int]:
    """The values of columns that have both names and `values`."""
    own = [_integer(name) for name in names]
    if None in own:
        found = [] if labels is None else positions(names, labels.names)
        if all(number in (None, value) for number, value in zip(found, stated, strict=False)):
            return stated
    elif own == list(stated):
        return stated
    elif set(own) == set(range(len(stated))) != set(stated):
        return tuple([stated[position or 0] for position in own])
    elif sorted(own) == sorted(stated):  # type: ignore[type-var]
        return tuple([value or 0 for value in own])
    raise ValueError(f"The columns are called {names}, but values= says {list(stated)}. Drop the one that is wrong.")


def _check_digits_in_place(variable: Any, values: Labels) -> None:
    """The rules over a plain variable may compute with its value, which is a label's position and not its digit."""
    for number, name in enumerate(values):
        if name.isdecimal() and int(name) != number and variable.lb <= int(name) <= variable.ub:
            raise ValueError(
                f"values has the label {name!r} in column {number}, so for {variable.name} it may be the value {name} "
                f"or {number}. If the rules compute with it, as luhn and sums do, list each column's integer, and one "
                "outside the domain for a spare column: Scores(..., values=[...]). If it is only a name, make the "
                "variables with labels.variables(n)."
            )


def _check_not_numbering(variable: Any, columns: Sequence[int]) -> None:
    size = variable.ub - variable.lb + 1
    if variable.lb != 0 and len(columns) == size and set(columns) == set(range(size)):
        raise ValueError(
            f"The columns for {variable.name} ({variable.lb}..{variable.ub}) are called 0..{size - 1}, which may "
            f"be values or saved column numbers. Say which: Scores(..., values=range({size})) for values, or "
            f"Scores(..., values=range({variable.lb}, {variable.ub + 1})) for column numbers."
        )


def _integers(names: Sequence[Any], variable: Any) -> tuple[int, ...]:
    numbers = []
    for name in names:
        if (number := _integer(name)) is None:
            raise ValueError(
                f"The column {name!r} in the scores of {variable.name} does not name an integer value. Drop it if it "
                "holds no scores. Otherwise give each column's integer, Scores(..., values=[...]), or list the "
                "classes in the order of their values: Scores(..., values=Labels([...]))."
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
