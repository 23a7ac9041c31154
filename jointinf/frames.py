"""The output of a CTC recogniser, with what its columns mean."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointinf.errors import TooLargeError
from jointinf.inputs.vocabulary import Vocabulary, vocabulary
from jointinf.runtime.arrays import as_array

MAX_FRAMES = 5_000
"""Most frames of one line."""


class Frames:
    """What an OCR or speech model trained with CTC emits for a line: frames by classes.

    Columns that count as the same character of a `Text` add up, and those that it cannot use are impossible.

    Args:
        probs: Probabilities, used as they are. A batch has a leading item axis.
        logits: Instead of `probs`: logits or log-probabilities. They pass through a log-softmax over all columns.
        labels: The label of every column, the blank's included: a sequence, or a tokenizer's vocabulary dict.
        blank: The blank's column, or its label. -1 is the last.
        lengths: How many of each item's frames count. The rest are padding, and are never read.

    Example:
        >>> frames = Frames([[0.1, 0.8, 0.1], [0.7, 0.2, 0.1]], labels=["", "0", "1"])
    """

    __slots__ = ("data", "is_logits", "lengths", "vocabulary")

    def __init__(
        self,
        probs: Any = None,
        *,
        logits: Any = None,
        labels: Iterable[str] | Mapping[str, int] | Mapping[int, str],
        blank: int | str = 0,
        lengths: Any = None,
    ) -> None:
        if (probs is None) == (logits is None):
            raise ValueError("Frames takes exactly one of probs and logits.")
        self.vocabulary: Vocabulary = vocabulary(labels, blank)
        self.is_logits: bool = probs is None
        data, width = as_array(logits if probs is None else probs), len(self.vocabulary.labels)
        if isinstance(data, np.ma.MaskedArray):
            raise ValueError("Frames does not read masks. Say how many frames of each item count with lengths=.")
        if data.shape == (0,):
            data = data.reshape(0, width)
        if data.ndim not in (2, 3) or data.shape[-1] != width or data.dtype.kind not in "fiub":
            raise ValueError(_misfit(data, width))
        self.lengths: list[int] | None = None if lengths is None else _lengths(lengths, data.shape)
        if data.ndim == 2 and self.lengths is not None:
            data, self.lengths = data[: self.lengths[0]], None
        self.data: NDArray[Any] = data
        if (longest := max(self.lengths or [data.shape[-2]])) > MAX_FRAMES:
            raise TooLargeError(f"A line may have {MAX_FRAMES:,} frames, not {longest:,}. Cut it where it is silent.")

    @property
    def items(self) -> int | None:
        """The length of the item axis, or None if there is none."""
        return len(self.data) if self.data.ndim == 3 else None

    def split(self) -> list["Frames"]:
        """Each item's own frames, without their padding."""
        if self.items is None:
            return [self]
        parts = []
        for item, data in enumerate(self.data):
            part = object.__new__(Frames)
            part.vocabulary, part.is_logits, part.lengths = self.vocabulary, self.is_logits, None
            part.data = data if self.lengths is None else data[: self.lengths[item]]
            parts.append(part)
        return parts

    def __repr__(self) -> str:
        kind = "logits" if self.is_logits else "probs"
        return f"Frames({kind} of shape {self.data.shape}, blank={self.vocabulary.blank})"


def _misfit(data: NDArray[Any], width: int) -> str:
    if data.dtype.kind not in "fiub":
        return f"Frames takes an array of numbers, not of {data.dtype}."
    if data.ndim not in (2, 3):
        return f"Frames takes frames by classes, or items by frames by classes, not the shape {data.shape}."
    said, spare = f"There are {width:,} labels, but the frames have the shape {data.shape}.", data.shape[-1] - width
    if data.shape[-2] == width:
        said += " The classes must run along the last axis: if they do not, transpose the frames."
    if spare == 1:
        return f"{said} labels names the blank too: ['', *characters], or [*characters, ''] with blank=-1."
    if spare == 2:
        return f"{said} labels names every column; PaddleOCR's are ['', *characters, ' ']."
    return said if data.shape[-2] == width else f"{said} labels must name every column, the blank's included."


def _lengths(lengths: Any, shape: tuple[int, ...]) -> list[int]:
    given, items = as_array(lengths).reshape(-1), shape[0] if len(shape) == 3 else 1
    if len(given) != items:
        advice = " Items come first: swap the axes of frames by items by classes." * (len(given) == shape[1])
        raise ValueError(f"There are {len(given):,} lengths, but the shape {shape} holds {items:,} items.{advice}")
    if (wrong := ~((given >= 0) & (given <= shape[-2]) & (given % 1 == 0))).any():
        item = int(wrong.argmax())
        raise ValueError(f"lengths counts frames, from 0 to {shape[-2]:,}, but item {item} has {given[item]}.")
    return [int(length) for length in given]
