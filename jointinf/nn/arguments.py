"""Find the tensors among a call's logits, labels and weights."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from jointinf.inputs.forms import Pair, pairs
from jointinf.runtime.arrays import Bools, as_array, is_binary
from jointinf.scores import Scores

IGNORED = -100
"""The label of a place that is summed out, as in torch's `cross_entropy`."""


class Head(NamedTuple):
    """One tensor of logits, and what the caller said of it."""

    tensor: Tensor
    numbers: NDArray[Any]
    pair: Pair | None
    """Its variables; None for all that the problem was compiled for."""
    values: Any = None
    observed: Any = None
    labels: NDArray[Any] | None = None


def heads_of(logits: Any) -> list[Head]:
    found = None if isinstance(logits, Tensor) else pairs(logits, "logits")
    return [_head(pair.data, pair) for pair in found] if found else [_head(logits, None)]


def _head(data: Any, pair: Pair | None) -> Head:
    values = observed = None
    if isinstance(data, Scores):
        if data.probs is not None or data.floor:
            raise ValueError("Training takes Scores(logits=...) with no floor. Pass the outputs before the softmax.")
        data, values, observed = data.logits, data.values, data.observed
    if not (isinstance(data, Tensor) and data.is_floating_point() and data.ndim):
        what = f"{data.dtype} of shape {tuple(data.shape)}" if isinstance(data, Tensor) else type(data).__name__
        raise TypeError(
            f"logits must be a floating-point torch tensor with a leading item axis, or a list of (variables, tensor) "
            f"pairs, not {what}. For items of different lengths, pad them and pass mask=."
        )
    return Head(data, numbers_of(data), pair, values, observed)


def numbers_of(tensor: Tensor) -> NDArray[Any]:
    """NumPy has no bfloat16, and Numba no float16."""
    return (tensor if tensor.element_size() >= 4 else tensor.float()).numpy(force=True)


def labelled(heads: list[Head], labels: Any) -> list[Head]:
    """The heads, each with its labels."""
    if heads[0].pair is None or (len(heads) == 1 and hasattr(labels, "shape")):
        parts = [labels]
    elif (found := pairs(labels, "labels")) is not None:
        parts = [pair.data for pair in found]
        if [_names(pair) for pair in found] != [_names(head.pair) for head in heads if head.pair]:
            raise ValueError(f"labels must list the same variables as logits, in order. {IGNORED} is a missing label.")
    elif not isinstance(parts := labels, list | tuple) or len(parts) != len(heads):
        raise ValueError(f"logits has {len(heads)} pairs, so labels must be a list with a tensor for each.")
    arrays = [as_array(part) for part in parts]
    for array in arrays:
        if array.dtype.kind not in "iubf" or isinstance(array, np.ma.MaskedArray):
            raise TypeError(f"labels must be column numbers, with {IGNORED} where there is none, not {array!r:.80}.")
    return [head._replace(labels=array) for head, array in zip(heads, arrays, strict=True)]


def _names(pair: Pair) -> list[str]:
    return [member.name for member in pair.members]


def place_mask(data: Any, what: str, shape: tuple[int, ...]) -> Bools:
    """Booleans for each item and place of a padded batch."""
    array = as_array(data)
    if not is_binary(array):
        raise ValueError(f"{what} must hold Booleans, or zeros and ones: true for the places that count.")
    if array.shape != shape:
        raise ValueError(f"{what} has the shape {array.shape}, but these logits need (items, places): {shape}.")
    return np.asarray(array, dtype=bool)


def tensors_among(weights: Any) -> dict[Any, Tensor]:
    """The tables that a gradient can reach."""
    tensors = {}
    for key, table in weights.items() if isinstance(weights, Mapping) else ():
        if isinstance(table, Tensor) and table.requires_grad:
            tensors[key] = table
        elif _holds_learnt(table):
            raise TypeError(
                f"The weights for {key!r} are a list of tensors. Join them with torch.stack, to train them."
            )
    return tensors


def _holds_learnt(table: Any) -> bool:
    if isinstance(table, list | tuple | dict):
        return any(map(_holds_learnt, table.values() if isinstance(table, dict) else table))
    return isinstance(table, Tensor) and table.requires_grad
