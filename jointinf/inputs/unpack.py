"""Get the numbers out of whatever holds them, in the order that their labels call for."""

from collections.abc import Container, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from cpmpy.expressions.core import Expression
from numpy.typing import NDArray

from jointinf.inputs import tables
from jointinf.inputs.names import Target, arranged
from jointinf.inputs.tables import Header, Labelled
from jointinf.runtime.arrays import Bools, as_array, is_binary, is_plain, stack
from jointinf.runtime.indexes import alignment
from jointinf.scores import Scores


class Unpacked(NamedTuple):
    """An array, masked where its source is, and the names of its columns if it has any."""

    numbers: NDArray[Any]
    names: list[Any] | None


class UnevenRows(ValueError):
    """Nested data is no array. The caller knows what to advise."""


class Unpacker:
    """Unpacks the arguments of one call, and keeps those that label the same axis in step."""

    __slots__ = ("_dims", "_ids", "_known")

    def __init__(self, known: Container[str] = ()) -> None:
        """`known` holds the names of all the model's variables."""
        self._known = known
        self._ids: dict[Hashable, Sequence[Any]] = {}
        self._dims: list[Any] = []

    def unpack(self, data: Any, target: Target, path: tuple[int, ...] = ()) -> Unpacked:
        """The data with the axes (items, the variables' axes, columns). `path` is its place in nested lists."""
        if type(data) is Unpacked:
            return data
        found = self.table(data, target, path)
        if not isinstance(found, Labelled):
            return Unpacked(found, None)
        table, shape = tables.unnested(arranged(found, target, self._known)), target.shape
        if not (target.scores or target.batched) and table.numbers.shape == (*shape, 1):
            # A frame with one column, or with one row under the variables' names, lists one value for each.
            table = table.split(len(shape), [], [])
        items = target.batched and len(table.axes) > len(shape)
        # A table has two axes at most, so it may list an array of variables in one.
        flat = len(shape) != 1 and not target.batched and len(table.axes) == 1 + target.scores
        flat = flat and len(table.numbers) == len(target.members) and table.numbers.shape != shape
        whose = path, *[member.name for member in target.members]
        roles: list[Hashable] = ["items"] * items + [(whose, axis) for axis in range(1 if flat else len(shape))]
        last = table.axes[-1] if table.axes else None
        named = type(last) is list or (isinstance(last, Header) and len(table.axes) > len(roles))
        for axis, role in enumerate(roles[: len(table.axes) - named]):
            if (labels := table.axes[axis]) is not None:
                if role != "items" and role not in self._ids:
                    _check_not_shuffled(labels, target)
                table = _in_step(table, axis, self._ids.setdefault(role, labels))
        numbers = table.numbers.reshape(shape + table.numbers.shape[1:]) if flat else table.numbers
        return Unpacked(numbers, last if named and isinstance(last, list) else None)

    def flags(self, data: Any, target: Target, complaint: str) -> Bools:
        """Booleans, or zeros and ones. What is masked is off."""
        try:
            flags = np.ma.filled(self.unpack(data, target).numbers, False)
        except UnevenRows:
            raise ValueError(f"{complaint} Its rows differ in length.") from None
        if not is_binary(flags, "fiuO"):
            raise ValueError(complaint)
        return flags.astype(bool, copy=False)

    def table(self, data: Any, target: Target, path: tuple[int, ...] = ()) -> Labelled | NDArray[Any]:
        """The data as it stands, with its labels; a plain array if it has none."""
        if isinstance(data, np.ndarray | np.void):
            return tables.from_records(data) if data.dtype.names else as_array(data)
        if isinstance(data, list | tuple):
            if hasattr(data, "_asdict"):
                return self._from_dict(data._asdict(), target, Header)
            return _plain_array(data) if is_plain(data) else self._from_list(data, target, path)
        if tables.is_xarray(data):
            return tables.from_xarray(data, self._dims)
        if isinstance(data, Mapping) and data:
            names = {member.name for member in target.members}.difference(target.classes or ())
            if any(isinstance(key, Expression) or key in names for key in data):
                raise ValueError(
                    "A dict keyed by variables must be the whole argument, and its keys the variables themselves, "
                    "as in {x: Scores(logits=row)}. In a batch each of its rows has a leading item axis."
                )
            return self._from_dict(data, target, list)
        if isinstance(data, pd.DataFrame | pd.Series):
            return tables.from_pandas(data)
        if isinstance(data, Scores):
            raise TypeError("Scores cannot lie inside a list or other Scores. Stack the numbers, and wrap them once.")
        if tables.is_columnar(data):
            found = tables.from_columnar(data)
            return found if isinstance(found, Labelled) else self.table(found, target, path)
        return as_array(data)

    def _from_dict(self, data: Mapping[Any, Any], target: Target, header: type[list[Any]]) -> Labelled:
        """Each entry is a column."""
        if all(type(entry) is float for entry in data.values()):
            return Labelled(np.array(list(data.values())), [header(data)])
        parts = [self.table(entry, target, ()) for entry in data.values()]
        columns = [part if isinstance(part, Labelled) else Labelled(part, [None] * part.ndim) for part in parts]
        _check_even([column.numbers for column in columns])
        axes = []
        for axis, labels in enumerate(zip(*[column.axes for column in columns], strict=True)):
            axes.append(first := next((own for own in labels if own is not None), None))
            columns = [_in_step(column, axis, first) for column in columns]
        return Labelled(stack([column.numbers for column in columns], -1), [*axes, header(data)])

    def _from_list(self, data: Sequence[Any], target: Target, path: tuple[int, ...]) -> Labelled:
        """Each entry is an item, or else is about one slice of the variables."""
        members, shape = target.members, target.shape
        targets = [target._replace(batched=False)] * len(data)
        if sliced := not target.batched and shape[:1] == (len(data),):
            size = len(members) // len(data)
            targets = [target._replace(members=members[at * size :][:size], shape=shape[1:]) for at in range(len(data))]
        parts = [self.unpack(part, targets[at], (*path, at)) for at, part in enumerate(data)]
        if target.scores and all(type(part.names) is list for part in parts):
            parts = _on_all_keys(parts, target.absent)
        _check_even([part.numbers for part in parts])
        numbers, names = _stacked(parts)
        axes: list[Sequence[Any] | None] = [None] * numbers.ndim
        if sliced and len(shape) == 1 and all(isinstance(part, pd.Series) and part.name is not None for part in data):
            axes[0] = Header(part.name for part in data)
        return Labelled(numbers, axes if names is None else [*axes[:-1], names])


def _plain_array(nested: Sequence[Any]) -> NDArray[Any]:
    try:
        array = np.asarray(nested)
    except ValueError as error:
        raise UnevenRows from error
    # Beside text, NumPy would turn numbers into text.
    return np.array(nested, dtype=object) if array.dtype.kind == "U" else array


def _check_even(parts: list[NDArray[Any]]) -> None:
    if len({part.shape for part in parts}) > 1:
        raise UnevenRows


def _on_all_keys(parts: list[Unpacked], absent: float) -> list[Unpacked]:
    """Rows that came as dicts, each with the keys of all. One that a dict lacks has the score `absent`."""
    keys = {key: None for part in parts for key in part.names or ()}
    places, filled = {key: place for place, key in enumerate(keys)}, []
    for numbers, names in parts:
        if len(names or ()) < len(keys) and type(numbers) is np.ndarray and numbers.dtype.kind in "fiub":
            row = np.full((*numbers.shape[:-1], len(keys)), absent)
            row[..., [places[name] for name in names or ()]] = numbers
            numbers, names = row, list(keys)
        filled.append(Unpacked(numbers, names))
    return filled


def _stacked(parts: list[Unpacked]) -> Unpacked:
    """Stack rows or frames whose columns may each be in their own order."""
    if all(own == parts[0].names for _, own in parts):
        return Unpacked(stack([numbers for numbers, _ in parts]), parts[0].names)
    labelled = [(numbers, own or Header(range(numbers.shape[-1]))) for numbers, own in parts]
    names = labelled[0][1]
    if any(set(own) != set(names) or len(set(own)) < len(own) for _, own in labelled):
        raise ValueError(f"Every row or frame in a list must have the same columns; the first has {names}.")
    return Unpacked(stack([numbers[..., [own.index(name) for name in names]] for numbers, own in labelled]), names)


def _in_step(table: Labelled, axis: int, first: Sequence[Any] | None) -> Labelled:
    """Follow the order of an earlier argument that has the same ids. Unrelated ids go by position."""
    own = table.axes[axis]
    order = None if own is None or first is None else alignment(first, own)
    return table if order is None else table.take(axis, order)


def _check_not_shuffled(labels: Sequence[Any], target: Target) -> None:
    """Refuse the variables' own positions in another order: they may be stale, or say whose each row is."""
    if not target.members or any(type(label) is not int for label in labels):
        return
    if (ordered := sorted(labels)) != list(labels) and ordered in ([*range(len(labels))], [*range(1, len(labels) + 1)]):
        raise ValueError(
            f"The rows for {target.members[0].name} and the others beside it are numbered {list(labels)!r:.60}, which "
            "may be the variables' positions in another order. Pass .sort_index() if they are, and otherwise "
            ".reset_index(drop=True)."
        )
