"""String classes and the integers that stand for them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import cpmpy as cp
import numpy as np
import pandas as pd

from jointinf.runtime.arrays import as_array

_MARK = "jointinf_labels"
"""The attribute in which a variable keeps its labels, so that they go wherever it is copied or pickled."""


class Labels:
    """Numbers the classes of a classifier from 0, in the order given.

    Args:
        names: The names in column order, or a dict from column number to name, such as Hugging Face's `id2label`.

    Example:
        >>> labels = Labels(["O", "B-PER", "I-PER"])
        >>> labels["B-PER"], labels.decode([0, 2]).tolist()
        (1, ['O', 'I-PER'])
    """

    def __init__(self, names: Iterable[str] | Mapping[Any, str]) -> None:
        if isinstance(names, set | frozenset):
            raise TypeError("Labels needs the names in column order: pass a list, not a set.")
        if isinstance(names, Mapping):
            names = _by_number(names)
        self.names: tuple[str, ...] = tuple(str(name) for name in in_column_order(names, "Labels"))
        self._numbers = {name: number for number, name in enumerate(self.names)}
        self._hash = hash(self.names)
        if not self.names:
            raise ValueError("Labels needs at least one name.")
        if len(self._numbers) < len(self.names):
            raise ValueError(f"The label {Counter(self.names).most_common(1)[0][0]!r} is listed twice.")

    def __getitem__(self, name: str) -> int:
        if name not in self._numbers:
            raise KeyError(f"{name!r} is not one of {self!r}")
        return self._numbers[name]

    def __contains__(self, name: object) -> bool:
        return name in self._numbers

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Labels) and self.names == other.names

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        # Strings hash differently in each process.
        return type(self), (self.names,)

    def __repr__(self) -> str:
        return f"Labels({list(self.names)!r})"

    def variables(self, shape: int | tuple[int, ...], name: str | None = None) -> Any:
        """A CPMpy array of variables over these labels; an array also when `shape` is 1."""
        axes = tuple(int(axis) for axis in np.atleast_1d(shape))
        variables = cp.intvar(0, len(self) - 1, shape=axes, name=name)
        for variable in variables.flat:
            setattr(variable, _MARK, self)
        return variables

    def decode(self, numbers: Any) -> Any:
        """The name of a number, or an array of names of the same shape as `numbers`, masked where it is."""
        array = as_array(numbers)
        if isinstance(array, np.ma.MaskedArray):
            return np.ma.array(self.decode(array.filled(0)), mask=array.mask.copy())
        outside = array[(array < 0) | (array >= len(self)) | (array % 1 != 0)]
        if outside.size:
            raise ValueError(f"{outside.flat[0]} is not the number of a label (0..{len(self) - 1}).")
        names = np.array(self.names)[array.astype(np.int64)]
        return names if array.ndim else str(names)


def labels_of(variable: Any) -> Labels | None:
    """The labels whose `variables` made this one variable; None for anything else."""
    return getattr(variable, _MARK, None)


def spoken(labels: Labels | None, value: int) -> str | int:
    """A value's label, or the value itself where it has none."""
    return labels.names[value] if labels is not None and 0 <= value < len(labels) else value


def in_column_order(entries: Any, what: str) -> list[Any]:
    """One entry for each column, as plain Python objects. An index or a mask that says otherwise is refused."""
    if isinstance(entries, pd.Series):
        index, numbers = entries.index.tolist(), list(range(len(entries)))
        if index != numbers and set(index) == set(numbers):
            raise ValueError(
                f"{what} got a Series whose index may be the column numbers, in another order. "
                "Pass series.sort_index() if it is, and otherwise series.tolist()."
            )
    if hasattr(entries, "__array__"):
        entries = as_array(entries).tolist()
    listed = [as_array(entry).tolist() if hasattr(entry, "shape") else entry for entry in entries]
    listed = [entry.decode(errors="backslashreplace") if isinstance(entry, bytes) else entry for entry in listed]
    if any(isinstance(entry, list) or pd.isna(entry) is True for entry in listed):
        raise ValueError(f"{what} needs a flat list with an entry for each column, and none missing or masked.")
    return listed


def _by_number(id2label: Mapping[Any, Any]) -> list[str]:
    """The names in a dict whose keys are column numbers, which JSON turns into strings."""
    names = {str(number): name for number, name in id2label.items() if isinstance(name, str)}
    if missing := [number for number in range(len(id2label)) if str(number) not in names]:
        raise ValueError(
            f"A dict for Labels must give a name to each column number from 0 to {len(id2label) - 1}, as id2label "
            f"does, but this one has none for {missing[0]}. Pass id2label, not label2id, or a list in column order."
        )
    return [names[str(number)] for number in range(len(names))]


RULED = "jointinf_ruled"
"""The attribute in which a rule keeps the labels that it was given, with its variables that have none."""


def misplaced(one: Labels, other: Labels) -> str | None:
    """A name that stands for different values in the two. Other names are a choice, such as "" for "<pad>"."""
    return next((name for value, name in enumerate(one) if name in other and other[name] != value), None)
