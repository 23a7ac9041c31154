"""Turn the array-likes that users hold into NumPy arrays."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]

_SCALARS = frozenset({float, int, bool, str, np.float64, np.float32, np.int64, np.bool_})


def as_array(data: Any) -> NDArray[Any]:
    """View lists, pandas objects and torch tensors as a NumPy array, copying only where needed.

    Where the data masks anything, the result is a masked array, which the caller must honour or refuse.
    """
    if type(data) is np.ndarray:
        return data
    if isinstance(data, np.ma.MaskedArray):
        return data if np.ma.is_masked(data) else np.asarray(data)
    if isinstance(data, list | tuple) and not is_plain(data):
        return stack([as_array(part) for part in data])
    if not hasattr(data, "detach"):
        return np.asarray(data)
    if hasattr(data, "get_mask"):
        # In torch's masked tensors True marks what counts; in NumPy's, what does not.
        return as_array(np.ma.array(as_array(data.get_data()), mask=~as_array(data.get_mask())))
    tensor = data.detach().cpu()
    # NumPy has no bfloat16, and float32 holds every narrower float exactly.
    narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return np.asarray(tensor.float() if narrow else tensor)


def is_plain(nested: Sequence[Any]) -> bool:
    """Whether nested lists hold only what `np.asarray` reads in full: no mask, name or tensor."""
    kinds = set(map(type, nested))
    if kinds <= _SCALARS:
        return True
    if kinds == {np.ndarray}:
        return all(part.dtype.names is None for part in nested)
    return kinds <= {list, tuple} and all(map(is_plain, nested))


def is_binary(array: NDArray[Any], kinds: str = "fiu") -> bool:
    """Whether an array holds Booleans, or only zeros and ones of some kinds of dtype."""
    return array.dtype == bool or (array.dtype.kind in kinds and bool(((array == 0) | (array == 1)).all()))


def stack(parts: Sequence[NDArray[Any]], axis: int = 0) -> NDArray[Any]:
    """As `np.stack`, but masks stay, and numbers beside text stay numbers."""
    if len({part.dtype.kind == "U" for part in parts}) > 1:
        parts = [part.astype(object) for part in parts]
    masked = any(isinstance(part, np.ma.MaskedArray) for part in parts)
    return np.ma.stack(parts, axis) if masked else np.stack(parts, axis)


def spread(firsts: NDArray[Any], groups: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The members of some groups, end to end, given each group's first: their positions in `groups`, and numbers."""
    starts = firsts.take(groups)
    counts = firsts.take(groups + 1) - starts
    owners = np.arange(len(groups)).repeat(counts)
    return owners, np.arange(len(owners)) + (starts - counts.cumsum() + counts).take(owners)
