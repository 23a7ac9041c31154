"""Find the scores among a network's outputs, and lay them out with the batch first and the classes last."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointinf.classifier.ports import FLOAT_TYPES

Classes = tuple[int | str, ...]

NOISE = 0.01
"""How far an output may change with its place in a batch, which allows for half precision."""


def pick_output(nodes: list[Any], name: str | None) -> str:
    """Find the scores by type: scikit-learn puts the predicted label first."""
    types = [*FLOAT_TYPES, *[f"seq({tensor})" for tensor in FLOAT_TYPES]]
    usable: list[str] = [n.name for n in nodes if n.type in types or n.type.startswith("seq(map(")]
    if name in usable or (name is None and len(usable) == 1):
        return name or usable[0]
    found = {node.name: node.type for node in nodes}
    advice = f"Pass one of {usable} as output_name." if usable else "Export it with its scores."
    raise ValueError(f"Cannot tell which output holds the scores; the network's are {found}. {advice}")


def as_tensor(emitted: Any, impossible: float) -> tuple[NDArray[Any], Classes | None]:
    """One array from a tensor, a dict for each input, or a tensor for each target; and the dicts' keys."""
    if not isinstance(emitted, list):
        return emitted, None
    if isinstance(emitted[0], dict):
        classes = tuple(emitted[0])
        return np.array([[row[label] for label in classes] for row in emitted]), classes
    # Targets may differ in their number of classes.
    stacked = np.full((len(emitted), *np.max([part.shape for part in emitted], axis=0)), impossible)
    for at, part in enumerate(emitted):
        stacked[at, ..., : part.shape[-1]] = part
    return stacked, None


def batch_axes(emitted: NDArray[Any], size: int, rolled: Callable[[], NDArray[Any]]) -> list[int]:
    """The axes that may be the batch, the likeliest first. Several give this output about the same reading.

    Sizes can agree by chance, and declared shapes are often missing. So in doubt the network runs again, by
    `rolled`, with each input one place further on, and the axis along which the output moves is the batch.
    """
    axes = [axis for axis, length in enumerate(emitted.shape) if length == size]
    if axes in ([], [0]) or size == 1:
        return axes
    before, after = (np.nan_to_num(part.astype(np.float64)).clip(-1e4, 1e4) for part in (emitted, rolled()))
    gaps = {axis: (np.abs(np.roll(before, 1, axis) - after) / (1 + np.abs(after))).max() for axis in axes}
    following = sorted([axis for axis in axes if gaps[axis] < NOISE], key=lambda axis: round(gaps[axis], 5))
    # If it follows none, as with dropout left on, only the convention is left.
    return following or [axis for axis in axes if axis == 0]


def without_spare_axes(rows: NDArray[Any]) -> NDArray[Any]:
    """Drop the 1 by 1 image that pooling leaves, and the class axis of a lone column, which Scores takes so."""
    if rows.ndim >= 4 and rows.shape[-2:] == (1, 1):
        rows = rows[..., 0, 0]
    elif rows.ndim == 4 and rows.shape[1:3] == (1, 1):
        rows = rows[:, 0, 0]
    return rows[..., 0] if rows.ndim > 1 and rows.shape[-1] == 1 else rows
