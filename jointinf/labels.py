"""String classes and the integers that stand for them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import cpmpy as cp
import numpy as np

from jointinf.runtime.arrays import as_array


class Labels:
    """Numbers the classes of a classifier from 0, in the order given.

    Example:
        >>> labels = Labels(["O", "B-PER", "I-PER"])
        >>> labels["B-PER"], labels.decode([0, 2]).tolist()
        (1, ['O', 'I-PER'])
    """

    def __init__(self, names: Iterable[str]) -> None:
        if isinstance(names, set | frozenset | dict):
            raise TypeError("Labels needs the names in column order: pass a list, not a set or a dict.")
        self.names: tuple[str, ...] = tuple(str(name) for name in names)
        self._numbers = {name: number for number, name in enumerate(self.names)}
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
        return hash(self.names)

    def __repr__(self) -> str:
        return f"Labels({list(self.names)!r})"

    def variables(self, shape: int | tuple[int, ...], name: str | None = None) -> Any:
        """A CPMpy array of variables over these labels; an array also when `shape` is 1."""
        axes = tuple(int(axis) for axis in np.atleast_1d(shape))
        return cp.intvar(0, len(self) - 1, shape=axes, name=name)

    def decode(self, numbers: Any) -> Any:
        """The name of a number, or an array of names of the same shape as `numbers`."""
        array = as_array(numbers)
        outside = array[(array < 0) | (array >= len(self)) | (array % 1 != 0)]
        if outside.size:
            raise ValueError(f"{outside.flat[0]} is not the number of a label (0..{len(self) - 1}).")
        names = np.array(self.names)[array.astype(np.int64)]
        return names if array.ndim else str(names)
