"""Check the logits and labels that calibration is given."""

import inspect
import warnings
from typing import Any

import numpy as np

from jointinf.runtime.arrays import Floats, Ints, as_array


class CalibrationWarning(UserWarning):
    """The data allow a result, but probably not the one that was meant."""


def warn(message: str) -> None:
    """Warn, pointing at the first caller outside this package."""
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, CalibrationWarning, stacklevel=level)


def checked_logits(logits: Any, min_axes: int = 1) -> Floats:
    """Return float64 logits of shape (..., K) in which every row allows some class."""
    z = as_array(logits).astype(np.float64, copy=False)
    if z.ndim < min_axes or z.shape[-1] < 2:
        raise ValueError(
            "Logits need a row for each sample and a column for each of two or more classes, not shape "
            f"{z.shape}. For a single log-odds column z, pass np.column_stack([np.zeros(len(z)), z])."
        )
    if not np.isfinite(z).all():
        # The maximum is NaN if any entry is, +inf if any entry is, and -inf if all are.
        broken = ~np.isfinite(z.max(-1))
        if broken.any():
            where = np.argwhere(broken)[0].tolist()
            raise ValueError(f"Row {where} of the logits holds NaN or +inf, or nothing but -inf. Leave such rows out.")
    return z


def checked_samples(logits: Any, labels: Any) -> tuple[Floats, Ints]:
    """Return logits of shape (n, K) and, for each row, the column of its true class."""
    z, y = checked_logits(logits, min_axes=2), as_array(labels)
    if y.shape != z.shape[:-1]:
        raise ValueError(
            f"Logits of shape {z.shape} need labels of shape {z.shape[:-1]}, not {y.shape}. The logits' last "
            "axis is the classes, and a label is a column number (for one-hot labels, pass "
            "labels.argmax(-1))."
        )
    if y.size == 0:
        raise ValueError("There are no samples. Pass the logits and labels of a held-out validation set.")
    z, y = z.reshape(-1, z.shape[-1]), y.ravel()
    known = np.isin(y, np.arange(z.shape[1]))
    if not known.all():
        i = known.argmin()
        raise ValueError(
            f"Sample {i} has the label {y.tolist()[i]!r}, but a label is the number of its class's column, "
            f"0 to {z.shape[1] - 1}. Renumber the labels, and leave out padding."
        )
    if z.min() >= 0 and np.allclose(z.sum(1), 1, atol=0.01) and not np.isin(z, (0, 1)).all():
        warn("These logits look like probabilities: every row sums to 1. If they are, pass np.log(probs).")
    return z, y.astype(np.int64)
