"""Take the logits and their columns' names out of a container, and put calibrated logits in one of its kind."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jointinf.inputs.names import Target, positions
from jointinf.inputs.unpack import UnevenRows, Unpacker
from jointinf.runtime.arrays import Floats


class Logits(NamedTuple):
    """Logits that are not checked yet, and the labels along each axis that has any."""

    numbers: NDArray[Any]
    axes: Sequence[Sequence[Any] | None] = ()

    @property
    def names(self) -> list[str] | None:
        """The labels of the columns, as text."""
        return None if not self.axes or self.axes[-1] is None else [str(name) for name in self.axes[-1]]

    def order(self, fitted: list[str] | None) -> list[int] | None:
        """Which column holds each of the classes that a scaler was fitted on; None if they go by position."""
        if fitted is None or (names := self.names) == fitted:
            return None
        found = positions(fitted, names or ())
        known = [at for at in found if at is not None]
        if len(set(known)) == len(fitted) == len(names or ()):
            return known
        if _is_numbering(fitted):
            return None
        if names and not _is_numbering(names) and any(at not in (None, place) for place, at in enumerate(found)):
            raise ValueError(
                f"The scaler was fitted on the columns {fitted!r:.200}, but these are {names!r:.200}. "
                "Give them the names that it knows, or pass an array in the order of those."
            )
        if not known and any(axis and set(map(str, axis)) == set(fitted) for axis in self.axes[:-1]):
            raise ValueError("The scaler's classes label another axis of the logits. Transpose them to the last.")
        return None


def unpacked(logits: Any) -> Logits:
    """The contents of any container that `solve` reads."""
    try:
        found = Unpacker().table(logits, Target((), (), batched=True, scores=True))
    except UnevenRows:
        raise ValueError("The logits differ in length. Join the items' rows, as with np.concatenate.") from None
    return Logits(found) if isinstance(found, np.ndarray) else Logits(found.numbers, found.axes)


def _is_numbering(names: list[str]) -> bool:
    return names == [str(number) for number in range(len(names))]


def like(logits: Any, numbers: Floats, names: Sequence[Any] | None) -> Any:
    """The numbers with the labels of `logits`. Scores reads names as the values, so they must survive."""
    if isinstance(logits, pd.DataFrame | pd.Series):
        return type(logits)(numbers, *logits.axes)
    if hasattr(logits, "coords") and not hasattr(logits, "data_vars"):
        return logits.copy(data=numbers)
    if (frame := _frame(logits)) is not None:
        import narwhals

        columns = dict(zip(frame.columns, np.ascontiguousarray(numbers.T), strict=True))
        return narwhals.from_dict(columns, backend=frame.implementation).to_native()
    return numbers if names is None else _in_pandas(numbers, names)


def _in_pandas(numbers: Floats, names: Sequence[Any]) -> Any:
    if numbers.ndim > 2:
        return [_in_pandas(part, names) for part in numbers]
    return pd.DataFrame(numbers, columns=names) if numbers.ndim == 2 else pd.Series(numbers, names)


def _frame(data: Any) -> Any:
    """A table of a library such as polars or pyarrow; None for anything else."""
    if not hasattr(type(data), "columns"):
        return None
    import narwhals

    frame = narwhals.from_native(data, pass_through=True)
    return frame if isinstance(frame, narwhals.DataFrame) else None
