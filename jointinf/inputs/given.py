"""Check the hard facts of each item."""

from typing import Any

import numpy as np

from jointinf.inputs.forms import Pair
from jointinf.inputs.names import Target
from jointinf.inputs.tables import Header
from jointinf.inputs.unpack import UnevenRows, Unpacker
from jointinf.labels import Labels
from jointinf.model.catalogue import Catalogue
from jointinf.model.form import Rules
from jointinf.model.objective import Given
from jointinf.runtime.arrays import Bools, Ints

_SOME = "If it stands for a value that is not known, mask it: np.ma.array(values, mask=unknown)."


def read_given(catalogue: Catalogue, found: list[Pair], items: int | None, unpacker: Unpacker) -> Given | None:
    """The facts for a batch of `items`, or for a single item if that is None."""
    parts = [_columns(catalogue, pair, items, unpacker) for pair in found if pair.members]
    if not parts:
        return None
    numbers = [number for part in parts for number in part[0]]
    values, known = (np.concatenate([part[i] for part in parts], axis=1) for i in (1, 2))
    if len(set(numbers)) == len(numbers):
        return Given(np.array(numbers), values, known)
    variables, places = np.unique(numbers, return_inverse=True)
    merged = Given(variables, *(np.zeros((len(values), len(variables)), dtype=t) for t in (np.int64, bool)))
    for column, place in enumerate(places):
        if (known[:, column] & merged.known[:, place] & (values[:, column] != merged.values[:, place])).any():
            raise ValueError(f"given has two different values for {catalogue.variables[numbers[column]].name}.")
        np.copyto(merged.values[:, place], values[:, column], where=known[:, column])
        merged.known[:, place] |= known[:, column]
    return merged


def plain_given(rules: Rules, variable: int, values: Ints) -> Given | None:
    """The fast path for one variable with an integer for each item. None leaves a bad value to `read_given`."""
    if values.min() < rules.lower[variable] or values.max() > rules.upper[variable]:
        return None
    return Given(np.array([variable]), values[:, None], np.ones((len(values), 1), dtype=bool))


def _columns(catalogue: Catalogue, pair: Pair, items: int | None, unpacker: Unpacker) -> tuple[list[int], Ints, Bools]:
    """The variables' numbers, and their values and which of those are known, with a row for each item."""
    members, numbers = pair.members, catalogue.numbers(pair.members)
    try:
        data, names = unpacker.unpack(pair.data, Target(members, pair.shape, items is not None))
    except UnevenRows:
        raise ValueError(
            f"The rows of given for {members[0].name} differ in length. Each needs all its values."
        ) from None
    if names is not None and not isinstance(names, Header):
        raise TypeError(f"given for {members[0].name} must be values, not a dict.")
    array = np.ma.getdata(data) if isinstance(data, np.ma.MaskedArray) else data
    if array.shape != pair.shape and (items is None or array.shape != (items, *pair.shape)):
        wanted = pair.shape if items is None else (items, *pair.shape)
        raise ValueError(f"given for {members[0].name} has the shape {array.shape}, but needs {wanted}.")
    values = array.reshape(-1, len(members))
    masked = isinstance(data, np.ma.MaskedArray)
    known = ~np.ma.getmaskarray(data).reshape(values.shape) if masked else np.ones(values.shape, dtype=bool)
    lower, upper = np.array([(member.lb, member.ub) for member in members]).T
    if values.dtype.kind not in "iub":
        if values.dtype.kind != "f":
            values = values.astype(object)
            for place, number in enumerate(numbers):
                _number_labels(values[:, place], known[:, place], members[place], catalogue.labels[number], items)
        whole = np.vectorize(_is_whole, otypes=[bool])(values)
        _refuse(known & ~whole, values, members, items, "which is not an integer")
        values = np.where(known, values, 0)
    _refuse(known & ((values < lower) | (values > upper)), values, members, items, "outside its domain")
    values = np.where(known, values.astype(np.int64), lower)
    repeats = 1 if array.shape != pair.shape or items is None else items
    return (numbers, values, known) if repeats == 1 else (numbers, values.repeat(repeats, 0), known.repeat(repeats, 0))


def _number_labels(values: Any, known: Bools, variable: Any, labels: Labels | None, items: int | None) -> None:
    """Replace the labels among one variable's values by their numbers."""
    for item in np.flatnonzero(known).tolist():
        if not isinstance(label := values[item], str):
            continue
        if labels is None or label not in labels:
            where = "" if items is None else f" in item {item}"
            why = (
                "but it has no labels. Pass an integer, or make the variable with Labels([...]).variables"
                if labels is None
                else f"which is not one of {labels!r:.200}"
            )
            raise ValueError(f"given{where} sets {variable.name} to {str(label)!r}, {why}.")
        values[item] = labels[label]


def _is_whole(value: Any) -> bool:
    return isinstance(value, int | np.integer | np.bool_) or (
        isinstance(value, float | np.floating) and value.is_integer()
    )


def _refuse(bad: Bools, values: Any, members: list[Any], items: int | None, why: str) -> None:
    if bad.any():
        item, place = np.argwhere(bad)[0]
        variable, where = members[place], "" if items is None else f" in item {item}"
        raise ValueError(
            f"given{where} sets {variable.name} ({variable.lb}..{variable.ub}) to "
            f"{values[item].tolist()[place]!r}, {why}. {_SOME}"
        )
