"""Turn the array-likes that users hold into NumPy arrays."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]


def as_array(data: Any) -> NDArray[Any]:
    """View lists, pandas objects and torch tensors as a NumPy array, copying only where needed."""
    if type(data) is np.ndarray:
        return data
    if hasattr(data, "detach"):
        tensor = data.detach().cpu()
        # NumPy has no bfloat16, and float32 holds every narrower float exactly.
        narrow = tensor.is_floating_point() and tensor.element_size() < 4
        return np.asarray(tensor.float() if narrow else tensor)
    if isinstance(data, list | tuple) and data and _holds_tensors(data):
        return np.asarray([as_array(part) for part in data])
    return np.asarray(data)


def _holds_tensors(data: Any) -> bool:
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return hasattr(data, "detach")
