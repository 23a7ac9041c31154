"""Check a recogniser's frames, and add up their columns into the blank and a text's characters."""

import math
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointinf.automata.language import Language
from jointinf.frames import Frames
from jointinf.inputs.costs import MAX_ROW_SUM
from jointinf.inputs.vocabulary import columns, printed_labels
from jointinf.runtime.arrays import Floats

NARROW = 1_000
"""Up to so many columns, a softmax is taken in double precision whatever the logits' own."""

_least, _most = np.minimum.reduce, np.maximum.reduce


def alone(frames: Frames, where: str) -> Frames:
    """The frames of one line. A model's output for one image may keep its item axis."""
    if frames.data.ndim == 2:
        return frames
    if frames.items != 1:
        raise ValueError(
            f"The frames of {where} hold {frames.items} items. Use a batch call, or pass one item's frames."
        )
    return frames.split()[0]


def added(frames: Frames, data: NDArray[Any], language: Language, where: str, logs: bool = False) -> Floats:
    """The probability, or its log, of the blank and each character. `data` has rows like those of `frames`."""
    order, spares, missing = columns(frames.vocabulary, language)
    if data.dtype.kind != "f" or data.itemsize < 4:
        data = data.astype(np.float32 if data.shape[1] > NARROW else np.float64)
    # Columns by frames, so that adding up runs along whole rows.
    used = data.T[order].astype(np.float64, copy=False)
    if frames.is_logits:
        used -= _normalisers(data, where).T
        used = used if logs else np.exp(used, out=used)
    else:
        sums = np.einsum("ij->i", data)
        # NaN fails every comparison.
        if len(data) and not (_least(sums) > 0 and _most(sums) <= MAX_ROW_SUM and _least(used, None) >= 0):
            raise _complaint(data, False, where)
        if logs:
            used = np.log(used, out=np.full_like(used, -math.inf), where=used > 0)
    total = used[: len(language.codes)]
    for owners, places in spares:
        total[owners] = (np.logaddexp if logs else np.add)(total[owners], used[places])
    if missing:
        total[missing] = -math.inf if logs else 0.0
    return np.ascontiguousarray(total.T)


def greedy(frames: Frames, language: Language) -> str:
    """The likeliest label of each frame, with repeats merged, blanks dropped and aliases replaced."""
    printed = printed_labels(frames.vocabulary, language)
    return "".join([label for label, _ in groupby([printed[column] for column in frames.data.argmax(1).tolist()])])


def _normalisers(logits: NDArray[Any], where: str) -> Floats:
    """The log of each frame's sum of exponentials, as a column."""
    top = _most(logits, 1, keepdims=True)
    if len(logits) and (not _most(np.abs(top), None) < math.inf or _are_probabilities(logits)):
        raise _complaint(logits, True, where)
    shifted = np.subtract(logits, top, dtype=np.float64 if logits.shape[1] <= NARROW else None)
    return np.asarray(np.log(np.add.reduce(np.exp(shifted, out=shifted), 1, keepdims=True), dtype=np.float64) + top)


def _are_probabilities(data: NDArray[Any]) -> bool:
    return bool(0 <= data[0, 0] <= 1 and data.min() >= 0 and np.abs(data.sum(1) - 1).max() <= MAX_ROW_SUM - 1)


def _complaint(data: NDArray[Any], logits: bool, where: str) -> ValueError:
    padding = "If it is padding, say how many frames count with lengths=."
    faults = [
        (np.isnan(data).any(1), f"holds NaN. {padding}"),
        ((data == math.inf).any(1), "holds an infinite score."),
        ((data == (-math.inf if logits else 0)).all(1), f"gives every label probability zero. {padding}"),
    ]
    if not logits:
        advice = "For logits or log-probabilities use Frames(logits=...)"
        faults.append(((data < 0).any(1), f"has a negative probability. {advice}."))
        over = np.einsum("ij->i", data) > MAX_ROW_SUM
        faults.append((over, f"sums to more than 1. {advice}; and check that the classes run along the last axis."))
    if not any(bad.any() for bad, _ in faults):
        return ValueError(f"The logits of {where} are probabilities: each frame sums to 1. Pass them as Frames(probs).")
    frame, why = min([(int(bad.argmax()), why) for bad, why in faults if bad.any()], key=lambda fault: fault[0])
    return ValueError(f"Frame {frame} of {where} {why}")
