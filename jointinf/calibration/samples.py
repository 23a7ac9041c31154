"""Check the logits and labels that calibration is given."""

import inspect
import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jointinf.calibration.containers import unpacked
from jointinf.runtime.arrays import Bools, Floats, Ints, as_array
from jointinf.runtime.indexes import require_one_order


class CalibrationWarning(UserWarning):
    """The data allow a result, but probably not the one that was meant."""


def warn(message: str) -> None:
    """Warn, pointing at the first caller outside this package."""
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, CalibrationWarning, stacklevel=level)


def checked_logits(array: NDArray[Any], min_axes: int = 1, unread: Bools | bool = False) -> tuple[Floats, Bools]:
    """Float64 logits of shape (..., K) in which every row allows some class, and the rows that are left out.

    Those are the masked rows and the `unread` ones. They come back as zeros.
    """
    if array.ndim < min_axes or array.shape[-1] < 2:
        raise ValueError(
            "Logits need a row for each sample and a column for each of two or more classes, not shape "
            f"{array.shape}. For a single log-odds column z, pass np.column_stack([np.zeros(len(z)), z])."
        )
    absent = np.zeros(array.shape[:-1], dtype=np.bool_) | unread
    if np.ma.is_masked(array):
        absent |= np.ma.getmaskarray(array).all(-1)
        if (partly := np.ma.getmaskarray(array).any(-1) & ~absent).any():
            raise ValueError(
                f"Row {np.argwhere(partly)[0].tolist()} of the logits is masked in part. Mask a whole row to leave it "
                "out, or pass logits.filled(-np.inf) if the masked classes are impossible."
            )
    z = (np.where(absent[..., None], 0, array) if absent.any() else array).astype(np.float64, copy=False)
    if not np.isfinite(z).all():
        # The maximum is NaN if any entry is, +inf if any entry is, and -inf if all are.
        broken = ~np.isfinite(z.max(-1))
        if broken.any():
            where = np.argwhere(broken)[0].tolist()
            raise ValueError(
                f"Row {where} of the logits holds NaN or +inf, or nothing but -inf. Mask or drop such rows."
            )
    if z.size and z.min() >= 0 and np.allclose(z.sum(-1)[~absent], 1, atol=0.01) and not np.isin(z, (0, 1)).all():
        warn("These logits look like probabilities: every row sums to 1. If they are, pass np.log(probs).")
    return z, absent


def checked_samples(logits: Any, labels: Any) -> tuple[Floats, Ints, list[str] | None]:
    """Logits of shape (n, K), the column of each row's true class, and the columns' names.

    Masked samples are left out.
    """
    dims = getattr(logits, "dims", None)
    if isinstance(dims, tuple) and set(getattr(labels, "dims", [None])) == set(dims[:-1]):
        labels = labels.transpose(*dims[:-1])
    table, y = unpacked(logits), as_array(labels)
    array = table.numbers
    fits = y.shape == array.shape[:-1]
    z, absent = checked_logits(array, 2, fits and np.ma.getmaskarray(y))
    if not fits:
        raise ValueError(
            f"Logits of shape {z.shape} need labels of shape {z.shape[:-1]}, not {y.shape}. The logits' last "
            "axis is the classes, and a label is a column number (for one-hot labels, pass "
            "labels.argmax(-1))."
        )
    require_one_order({"logits": logits, "labels": labels})
    kept = np.flatnonzero(~absent)
    if len(kept) == 0:
        raise ValueError("There are no samples, or all are masked. Pass those of a held-out validation set.")
    z, y = z.reshape(-1, z.shape[-1]), np.asarray(y).ravel()[kept]
    columns = _columns(y, z.shape[1], table.names)
    if columns.min() < 0:
        i = columns.argmin()
        raise ValueError(
            f"Sample {kept[i]} has the label {y.tolist()[i]!r}, but a label is the number of its class's column, "
            f"0 to {z.shape[1] - 1}, or that column's name. Renumber the labels, and mask padding and missing ones, "
            "as in np.ma.masked_equal(labels, -100)."
        )
    return (z[kept] if absent.any() else z), columns, table.names


def _columns(labels: NDArray[Any], count: int, names: list[str] | None) -> Ints:
    """Each label's column, or -1: by name where the columns have the labels for names, else by number."""
    codes, distinct = pd.factorize(labels.astype(np.float64) if labels.dtype == np.float16 else labels)
    numbers = {number: number for number in range(count)}
    by_number = [numbers.get(label, -1) for label in distinct.tolist()]
    named = {name: number for number, name in enumerate(names or ())}
    texts = [str(int(x)) if isinstance(x, float) and x.is_integer() else str(x) for x in distinct.tolist()]
    by_name = [named.get(text, -1) for text in texts]
    if by_name != by_number and min(by_name + by_number) >= 0:
        raise ValueError(
            f"The logits' columns are named {names}, so the labels could be their names or their positions. "
            "Pass logits.to_numpy(), with each label the position of its column."
        )
    # factorize gives a missing label the code -1.
    columns: Ints = np.array([*min(by_number, by_name, key=lambda found: found.count(-1)), -1])[codes]
    return columns
