"""Fit the user's data to the inputs that a network declares."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointinf.runtime.arrays import Bools, as_array

FLOAT_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64", "tensor(float16)": "float16"}
INPUT_TYPES = {
    **FLOAT_TYPES,
    **{f"tensor({sign}int{bits})": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "tensor(bool)": "bool",
    "tensor(string)": "object",
}


@dataclass(frozen=True)
class Input:
    """One input as the network declares it. None stands for a free size."""

    name: str
    dtype: np.dtype[Any]
    batch: int | None
    item: tuple[int | None, ...]

    @classmethod
    def declared_by(cls, node: Any) -> "Input":
        if node.type not in INPUT_TYPES or not node.shape:
            raise ValueError(
                f"The network's input {node.name!r} is a {node.type} of shape {node.shape}. Export it with "
                "inputs that are tensors of numbers or strings, whose first axis is the batch."
            )
        batch, *item = (size if isinstance(size, int) and size > 0 else None for size in node.shape)
        return cls(node.name, np.dtype(INPUT_TYPES[node.type]), batch, tuple(item))

    def blank(self, item: tuple[int | None, ...]) -> NDArray[Any]:
        shape = (1, *(size or 1 for size in item))
        return np.full(shape, "" if self.dtype == object else 0, self.dtype)

    def with_item_axes(self, data: Any, observed: Bools | None) -> NDArray[Any]:
        """Reshape to leading axes and then the declared ones, putting back omitted axes of size 1."""
        array = as_array(data)
        layouts = []
        for kept in self.item, tuple(size for size in self.item if size != 1):
            split = array.ndim - len(kept)
            tail = array.shape[split:]
            if split >= 0 and all(size in (None, actual) for size, actual in zip(kept, tail, strict=True)):
                free = (actual for size, actual in zip(kept, tail, strict=True) if size is None)
                layouts.append((array.shape[:split], tuple(size or next(free) for size in self.item)))
        if not layouts:
            raise ValueError(
                f"The network's input {self.name!r} takes items of shape {self.item}, after any leading "
                f"axes, but the array has shape {array.shape}. Transpose axes that are in another order, such as "
                "channels, as reshaping would scramble them. Axes of size 1 may be left out."
            )
        # (1, 28, 28) could be one (1, 28, 28) item, but a batch must not lose its axis when it shrinks to 1.
        wanted = None if observed is None else observed.shape
        leading, item = min(layouts, key=lambda layout: (layout[0] != wanted, not layout[0]))
        return array.reshape(leading + item)

    def cast(self, items: NDArray[Any], ran: Bools) -> NDArray[Any]:
        """Convert to the declared type, keeping every value."""
        if np.ma.is_masked(items):
            refuse(
                np.ma.getmaskarray(items), ran, "it has masked entries. Fill them in, or turn it off with observed=."
            )
        items = np.asarray(items)
        if self.dtype == object:
            return items.astype(str).astype(object)
        try:
            with np.errstate(invalid="ignore", over="ignore"):
                cast = items.astype(self.dtype, copy=False)
        except (TypeError, ValueError) as error:
            raise ValueError(f"The network's input {self.name!r} takes numbers: {error}") from error
        if self.dtype.kind != "f":
            refuse(
                cast != items,
                ran,
                f"{self.name!r} takes {self.dtype}, which cannot hold its values. Pass whole numbers in that "
                "type's range, such as pixels from 0 to 255.",
            )
        elif sum(size != 1 for size in self.item) > 1:
            # In a table's row NaN is a missing value. In an image, ReLU and pooling could hide it.
            refuse(
                ~np.isfinite(cast),
                ran,
                f"it holds NaN, or a number too large for {self.dtype}. Mend it, or turn it off with observed=.",
            )
            if items.dtype == np.uint8 and items.max() > 1:
                warnings.warn(
                    f"The network's input {self.name!r} takes floats and gets uint8 pixels from 0 to 255, "
                    "unscaled. Scale them as in training, such as images / 255, or cast them if 0 to 255 is "
                    "right.",
                    stacklevel=5,
                )
        return cast


def by_name(inputs: Any, ports: list[Input]) -> dict[str, Any]:
    """Each input's data, from a dict or a table that may hold more, or from one array for a lone input."""
    names = [port.name for port in ports]
    keys = _keys(inputs)
    # skl2onnx names an input after its column, with underscores for what cannot be in a name.
    found = {name: [name] if name in keys else [key for key in keys if _bare(key) == _bare(name)] for name in names}
    missing = [name for name in names if len(found[name]) != 1]
    lone = len(ports) == 1 and not isinstance(inputs, Mapping)
    if lone and (missing or any(size and size > 1 for size in ports[0].item)):
        return {names[0]: inputs}
    if missing:
        raise ValueError(
            f"The network's inputs are {names}, and nothing is passed for {missing}. "
            "Pass a dict with an array for each of them, or a table with a column for each."
        )
    return {name: inputs[key] for name, (key,) in found.items()}


def _keys(inputs: Any) -> list[Any]:
    if isinstance(inputs, np.ndarray):
        return list(inputs.dtype.names or ())
    # pyarrow's `columns` are the data themselves.
    return list(
        inputs if isinstance(inputs, Mapping) else getattr(inputs, "column_names", getattr(inputs, "columns", ()))
    )


def _bare(name: Any) -> str:
    return re.sub(r"\W", "_", str(name)).lstrip("_")


def refuse(bad: NDArray[Any], ran: Bools, problem: str) -> None:
    """Raise for the first input with a bad entry, naming its place among the caller's leading axes."""
    if bad.any():
        where = np.argwhere(ran)[np.argwhere(bad)[0, 0]].tolist()
        raise ValueError(f"Input {where}: {problem}" if where else f"The input: {problem}")
