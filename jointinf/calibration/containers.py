"""Read the names of the logits' columns, and put calibrated logits back in the container that they came in."""

from typing import Any

import numpy as np
import pandas as pd

from jointinf.runtime.arrays import Floats


def column_names(logits: Any) -> list[str] | None:
    """The labels along the last axis, as text, if it has any."""
    if isinstance(logits, pd.DataFrame | pd.Series):
        names = logits.axes[-1]
    elif hasattr(logits, "coords"):
        names = logits.indexes.get(logits.dims[-1])
    else:
        names = getattr(_frame(logits), "columns", None)
    return None if names is None else [str(name) for name in names]


def like(logits: Any, numbers: Floats) -> Any:
    """The numbers with the labels of `logits`. Scores reads names as the values, so they must survive."""
    if isinstance(logits, pd.DataFrame | pd.Series):
        return type(logits)(numbers, *logits.axes)
    if hasattr(logits, "coords"):
        return logits.copy(data=numbers)
    if (frame := _frame(logits)) is not None:
        import narwhals

        columns = dict(zip(frame.columns, np.ascontiguousarray(numbers.T), strict=True))
        return narwhals.from_dict(columns, backend=frame.implementation).to_native()
    return numbers


def _frame(data: Any) -> Any:
    """A table of a library such as polars or pyarrow; None for anything else."""
    if not hasattr(data, "columns"):
        return None
    import narwhals

    frame = narwhals.from_native(data, pass_through=True)
    return frame if isinstance(frame, narwhals.DataFrame) else None
