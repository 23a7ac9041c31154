"""Match scores to their variables: check shapes, and cut them into blocks with one domain each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from jointinf.inputs.columns import Header, column_values, unpack
from jointinf.inputs.forms import Pair
from jointinf.model.catalogue import Catalogue
from jointinf.runtime.arrays import Bools, Ints
from jointinf.scores import Scores


class Domain(NamedTuple):
    """The variables of a layout that have the same bounds."""

    places: Ints | None
    """Their positions in the layout; None if they are all of it."""
    numbers: Ints
    low: int
    size: int


class Layout:
    """Some scorable variables in the caller's arrangement."""

    def __init__(self, catalogue: Catalogue, members: list[Any], shape: tuple[int, ...]) -> None:
        self.members, self.shape = members, shape
        self.numbers = catalogue.numbers(members)
        numbers = np.array(self.numbers, dtype=np.int64)
        self.boolean = bool(catalogue.boolean.take(numbers).all())
        places = defaultdict(list)
        for place, member in enumerate(members):
            places[member.lb, member.ub].append(place)
        whole = len(places) == 1
        self.domains = [
            Domain(None if whole else np.array(at), numbers if whole else numbers[at], low, high - low + 1)
            for (low, high), at in places.items()
        ]


@dataclass(slots=True)
class Block:
    """Unread scores for variables of one domain, with a leading item axis."""

    domain: Domain
    data: NDArray[Any]
    """Of shape (items, ..., columns): the axes in between hold all of the layout's variables."""
    observed: Bools | None
    """Of shape (items, the layout's variables)."""
    values: Sequence[int] | None
    logits: bool
    boolean: bool
    """Whether the one column is P(true)."""
    floor: float

    def part(self, items: slice) -> Self:
        observed = None if self.observed is None else self.observed[items]
        return replace(self, data=self.data[items], observed=observed)


def stacked(found: list[Pair]) -> list[Pair]:
    """Join the plain rows of single variables into arrays, since each pair has a fixed cost."""
    if len(found) < 2:
        return found
    kept, groups = [], defaultdict(list)
    for pair in found:
        if pair.shape or isinstance(pair.data, Scores):
            kept.append(pair)
            continue
        row, names = unpack(pair.data, pair.members)
        if type(row) is np.ndarray and (names is None or type(pair.data) is dict):
            groups[row.shape, pair.members[0].is_bool(), tuple(names or ())].append((pair, row))
        else:
            kept.append(pair)
    for (_, _, labels), group in groups.items():
        members, rows = [pair.members[0] for pair, _ in group], np.array([row for _, row in group])
        data = _Rows(rows, list(labels) or None)
        kept.append(Pair(members, (len(members),), data) if len(group) > 1 else group[0][0])
    return kept


class _Rows(NamedTuple):
    """The rows of single variables; the first axis runs over the variables, also in a batch."""

    numbers: NDArray[Any]
    names: list[Any] | None


def blocks(layout: Layout, scores: Any, batched: bool) -> list[Block]:
    """Check that scores fit their variables, without reading them."""
    if not layout.members:
        return []
    raw, logits, values, observed, floor = scores, False, None, None, 0.0
    if isinstance(scores, Scores):
        logits = scores.probs is None
        raw, values, observed = scores.logits if logits else scores.probs, scores.values, scores.observed
        floor = scores.floor
    if isinstance(raw, _Rows):
        data, names = (
            raw.numbers.swapaxes(0, 1) if batched and raw.numbers.ndim > 1 else raw.numbers,
            raw.names,
        )
    else:
        data, names = unpack(raw, layout.members)
    if isinstance(data, np.ma.MaskedArray):
        data = np.ma.filled(data.astype(np.float64), np.nan)
    if data.dtype.kind not in "fiub":
        data = _floats(data, layout)
    shape, first = layout.shape, layout.members[0]
    item = data.shape[1:] if batched else data.shape
    plain = values is None and (names is None or isinstance(names, Header))
    if layout.boolean and plain and data.ndim >= batched and item in (shape, (*shape, 1)):
        data, boolean, columns = data[..., None] if item == shape else data, True, None
    elif item and (item[:-1] == shape or (item[:-1] == (len(layout.members),) and hasattr(raw, "columns"))):
        boolean, columns = False, column_values(values, names, first.name, first)
        _check_columns(layout, item[-1], columns)
    else:
        raise _misfit(layout, data.shape, batched)
    data = data if batched else data[None]
    mask = None if observed is None else _mask(observed, layout, len(data), batched)
    return [Block(domain, data, mask, columns, logits, boolean, floor) for domain in layout.domains]


def _floats(data: NDArray[Any], layout: Layout) -> NDArray[Any]:
    try:
        if data.dtype != object:
            raise TypeError(f"they have the type {data.dtype}")
        return data.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"The scores of {layout.members[0].name} are not all real numbers: {error}.") from None


def _check_columns(layout: Layout, width: int, columns: Sequence[int] | None) -> None:
    if columns is not None and (len(columns) != width or not width):
        raise ValueError(f"values names {len(columns)} columns, but the row of {layout.members[0].name} has {width}.")
    for domain in layout.domains if columns is None else ():
        if domain.size != width:
            variable = layout.members[0 if domain.places is None else domain.places[0]]
            raise ValueError(
                f"{variable.name} has {domain.size} values ({variable.lb}..{variable.ub}) but its row has "
                f"{width} columns. Name the columns' values: Scores(..., values=range({width}))."
            )


def _misfit(layout: Layout, found: tuple[int, ...], batched: bool) -> ValueError:
    expected = ", ".join(["items"] * batched + [str(axis) for axis in layout.shape] + ["columns"])
    several = not batched and found[1 : 1 + len(layout.shape)] == layout.shape and len(found) > 1
    advice = "For several items use solve_batch." if several else "Use the pair form: (variables, scores)."
    return ValueError(
        f"{layout.members[0].name} is among variables of shape {layout.shape}, so their scores need the shape "
        f"({expected}), but they have {found}. {advice}"
    )


def _mask(observed: Any, layout: Layout, items: int, batched: bool) -> Bools:
    mask = np.ma.filled(unpack(observed, layout.members)[0], False)
    if mask.dtype != bool:
        if mask.dtype.kind not in "fiu" or not np.isin(mask, (0, 1)).all():
            raise ValueError("observed must hold Booleans, one for each variable, such as `board > 0`.")
        mask = mask != 0
    if mask.shape == layout.shape:
        row = mask.reshape(1, -1)
        return np.broadcast_to(row, (items, row.size)) if batched else row
    if batched and mask.shape == (items, *layout.shape):
        return mask.reshape(items, len(layout.members))
    wanted = (items, *layout.shape) if batched else layout.shape
    raise ValueError(f"observed has the shape {mask.shape}, but these variables need {wanted}.")
