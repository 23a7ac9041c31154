"""Pair the rows of two arguments by their ids, or refuse them where the ids leave a doubt."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd


def alignment(first: Sequence[Any], own: Sequence[Any], who: str = "Two arguments") -> list[int] | None:
    """The order that puts the rows labelled `own` in step with `first`; None if they pair by position.

    A `range` is a default numbering. Unrelated ids go by position.
    """
    if own is first or len(own) != len(first):
        return None
    mine, theirs = ([str(label) for label in labels] for labels in (own, first))
    if mine == theirs or set(mine).isdisjoint(theirs):
        return None
    same, default = set(mine) == set(theirs), isinstance(own, range) or isinstance(first, range)
    if default and not same:
        return None
    # A default numbering may be the ids before the others were shuffled, or a fresh count after it.
    if default or not same or len(set(mine)) < len(mine):
        raise _out_of_step(first, own, who)
    places = {label: at for at, label in enumerate(mine)}
    return [places[label] for label in theirs]


def require_one_order(arguments: Mapping[str, Any]) -> None:
    """Raise unless the named pandas or xarray objects can be paired by position."""
    seen: list[tuple[str, int, pd.Index]] = []
    for name, data in arguments.items():
        for axis, index in _indexes(data):
            differing = [(earlier, other) for earlier, at, other in seen if at == axis and not other.equals(index)]
            for earlier, other in differing:
                pair = _ids(other), _ids(index), f"{earlier} and {name}"
                if alignment(*pair) is not None:
                    raise _out_of_step(*pair)
            seen.append((name, axis, index))


def _out_of_step(first: Sequence[Any], own: Sequence[Any], who: str) -> ValueError:
    at = next(at for at in range(len(own)) if str(own[at]) != str(first[at]))
    return ValueError(
        f"{who} label their rows differently: at position {at} they have {first[at]!r} and {own[at]!r}. "
        "Put them in one order, as with .loc, or pass .to_numpy() to pair them by position."
    )


def _indexes(data: Any) -> list[tuple[int, pd.Index]]:
    if isinstance(data, pd.DataFrame | pd.Series):
        return [(0, data.index)]
    labelled = getattr(data, "indexes", {})
    return [(axis, labelled[dim]) for axis, dim in enumerate(getattr(data, "dims", ())) if dim in labelled]


def _ids(index: pd.Index) -> Sequence[Any]:
    return range(len(index)) if index.equals(pd.RangeIndex(len(index))) else list(index.tolist())
