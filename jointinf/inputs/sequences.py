"""Sort items of different lengths into batches, leaving out the places that a mask turns off."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointinf.inputs.advice import ONE_WIDTH
from jointinf.inputs.blocks import NOT_FLAGS
from jointinf.inputs.columns import listed_values
from jointinf.inputs.forms import pairs
from jointinf.inputs.names import Target
from jointinf.inputs.unpack import UnevenRows, Unpacked, Unpacker
from jointinf.labels import Labels, labels_of
from jointinf.model.members import flatten
from jointinf.runtime.arrays import Bools, stack
from jointinf.scores import Scores, raw_of

_NOT_A_MASK = "mask must hold Booleans, or zeros and ones, with a row for each item: true for the places to keep."

_PLACES = Target([], (0,), False)
"""One axis of places whose variables are not known until the mask is applied."""


class Group(NamedTuple):
    """Items that can be solved as one batch."""

    length: int
    width: int
    indices: list[int]
    scores: Scores
    first: Scores
    """The first item alone."""


class _Item(NamedTuple):
    numbers: NDArray[Any]
    names: list[Any] | None
    observed: Bools | None
    source: Scores


def grouped(items: Any, mask: Any, variables: Callable[[int], Any]) -> list[Group]:
    """The items in groups. `variables` gives the scored variables for a length."""
    layout = cache(lambda length: flatten(variables(length)))
    if isinstance(items, dict) and mask is None:
        raise TypeError("items must be a list with the scores of each item, not a dict. Pass list(items.values()).")
    if isinstance(items, Scores | Mapping) or _is_one_array(items):
        found = _from_array(items, mask)
    else:
        found = _from_list(list(iter(items)), mask, layout)
    kinds = defaultdict(list)
    for index, item in enumerate(found):
        numbers, names, observed, source = item
        columns = type(names), tuple(names or ()), listed_values(source.values, names)
        kind = numbers.shape, columns, source.probs is None, source.floor, None if observed is None else observed.shape
        kinds[kind].append((index, item))
    return [_group(members, layout) for members in kinds.values()]


def _is_one_array(data: Any) -> bool:
    """A nested tensor is a list of items, and has no shape to ask for."""
    return not getattr(data, "is_nested", False) and len(getattr(data, "shape", ())) > 1


def _group(members: list[tuple[int, _Item]], layout: Callable[[int], Any]) -> Group:
    first, indices = members[0][1], [index for index, _ in members]
    length, source = len(first.numbers), first.source
    numbers = stack([item.numbers for _, item in members])
    flags = [item.observed for _, item in members if item.observed is not None]
    observed = np.stack(flags) if flags else None
    if length == 1 and not layout(length)[1]:
        # For a length of 1 CPMpy makes a bare variable, not an array.
        numbers, observed = numbers[:, 0], None if observed is None else observed.reshape(len(numbers))

    def scores(at: int | slice) -> Scores:
        data = Unpacked(numbers[at], first.names)
        probs, logits = (None, data) if source.probs is None else (data, None)
        on = None if observed is None else observed[at]
        return Scores(probs, logits=logits, values=source.values, observed=on, floor=source.floor)

    return Group(length, first.numbers.shape[-1], indices, scores(slice(None)), scores(0))


def _from_array(items: Any, mask: Any) -> Iterator[_Item]:
    """The items of one array, which all have the same places."""
    target, unpacker = _PLACES._replace(batched=True), Unpacker()
    numbers, names, observed, source = _read(_as_scores(items), target, unpacker, "items")
    if numbers.ndim < 2:
        raise ValueError(f"items has the shape {numbers.shape}, but needs (items, places, columns).")
    if observed is not None and observed.shape == numbers.shape[1:2]:
        observed = np.broadcast_to(observed, numbers.shape[:2])
    if observed is not None and observed.shape[:2] != numbers.shape[:2]:
        raise ValueError(f"observed has the shape {observed.shape}, but these items need {numbers.shape[:2]}.")
    kept = np.ones(numbers.shape[:2], dtype=bool) if mask is None else unpacker.flags(mask, target, _NOT_A_MASK)
    if kept.shape != numbers.shape[:2]:
        raise ValueError(
            f"mask has the shape {kept.shape} and items {numbers.shape}, but they need (items, places) and "
            "(items, places, columns), also for a single item."
        )
    for index, keep in enumerate(kept):
        yield _Item(numbers[index][keep], names, None if observed is None else observed[index][keep], source)


def _from_list(items: list[Any], mask: Any, layout: Callable[[int], Any]) -> Iterator[_Item]:
    if mask is not None:
        whole = _is_one_array(mask)
        mask = Unpacker().flags(mask, _PLACES._replace(batched=True), _NOT_A_MASK) if whole else mask
        if not isinstance(mask, Iterable) or len(mask := list(mask)) != len(items):
            raise ValueError(f"mask must have a row for each of the {len(items)} items.")
    for index, entry in enumerate(items):
        source = _as_scores(entry)
        raw = raw_of(source)
        if type(raw) is np.ndarray and raw.ndim and not raw.dtype.names and mask is None and source.observed is None:
            yield _Item(raw, None, None, source)
            continue
        if not isinstance(raw, Sized) or getattr(raw, "shape", None) == () or _names_variables(raw):
            raise ValueError(f"Item {index} must be an array of scores, with a row for each place. {ONE_WIDTH}")
        unpacker, target = Unpacker(), _PLACES
        # Rows may be named after the variables, if the item says how many there are.
        if mask is None and not isinstance(raw, Mapping):
            members, shape = layout(len(raw))
            target = Target(members, shape or (1,), False)
        item = _read(source, target, unpacker, f"item {index}")
        if mask is not None:
            keep = unpacker.flags(mask[index], target, _NOT_A_MASK)
            observed = item.observed
            for what, flags in ("mask", keep), ("observed", keep if observed is None else observed):
                if flags.shape[:1] != item.numbers.shape[:1] or keep.ndim != 1:
                    raise ValueError(f"Item {index} has {len(raw)} places, but its {what} the shape {flags.shape}.")
            item = item._replace(numbers=item.numbers[keep], observed=None if observed is None else observed[keep])
        yield item


def _names_variables(raw: Any) -> bool:
    if isinstance(raw, Mapping):
        return not all(isinstance(key, str | int | np.integer) for key in raw)
    return isinstance(raw, list | tuple) and bool(pairs(raw, "An item"))


def _as_scores(data: Any) -> Scores:
    return data if isinstance(data, Scores) else Scores(data)


def _read(source: Scores, target: Target, unpacker: Unpacker, what: str) -> _Item:
    classes = source.values if isinstance(source.values, Labels) else labels_of(next(iter(target.members), None))
    try:
        numbers, names = unpacker.unpack(raw_of(source), target._replace(scores=True, classes=classes))
    except UnevenRows:
        listed = " For items of different lengths, pass a list with one Scores for each." * target.batched
        raise ValueError(f"The rows of {what} differ in length. {ONE_WIDTH}{listed}") from None
    observed = None if source.observed is None else unpacker.flags(source.observed, target, NOT_FLAGS)
    return _Item(numbers, names, observed, source)
