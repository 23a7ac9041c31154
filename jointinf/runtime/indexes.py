"""Refuse arguments that are paired by position although their row labels say otherwise."""

from collections.abc import Mapping
from typing import Any

import pandas as pd


def require_one_order(arguments: Mapping[str, Any]) -> None:
    """Raise if two of the named pandas or xarray objects, of one length, label their rows differently."""
    first: dict[Any, tuple[str, pd.Index]] = {}
    for name, data in arguments.items():
        for axis, index in _indexes(data):
            other_name, other = first.setdefault((axis, len(index)), (name, index))
            if index.equals(other):
                continue
            # Beside ids of another set, a fresh count can only mean positions. Beside its own, it may be either.
            if (_is_count(index) or _is_count(other)) and set(index) != set(other):
                first[axis, len(index)] = (other_name, other) if _is_count(index) else (name, index)
                continue
            at = next((at for at, (a, b) in enumerate(zip(index, other, strict=True)) if a != b), 0)
            raise ValueError(
                f"{other_name} and {name} label their rows differently: at position {at} they have {other[at]!r} and "
                f"{index[at]!r}. Put them in one order, as with .loc, or pass .to_numpy() to pair them by position."
            )


def _indexes(data: Any) -> list[tuple[int, pd.Index]]:
    if isinstance(data, pd.DataFrame | pd.Series):
        return [(0, data.index)]
    labelled = getattr(data, "indexes", {})
    return [(axis, labelled[dim]) for axis, dim in enumerate(getattr(data, "dims", ())) if dim in labelled]


def _is_count(index: pd.Index) -> bool:
    return bool(index.equals(pd.RangeIndex(len(index))))
