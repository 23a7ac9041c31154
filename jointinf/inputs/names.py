"""Tell which labels name variables or classes, and put the labelled axes of a table where they belong."""

import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from cpmpy.expressions.core import Expression

from jointinf.inputs.tables import Header, Labelled
from jointinf.labels import Labels

_INDEXED = re.compile(r".+\[\d+(, ?\d+)*\]")
_WORD = re.compile(r"[^\W\d_]+|\d+")


class Target(NamedTuple):
    """The variables that some data is about."""

    members: Sequence[Any]
    shape: tuple[int, ...]
    batched: bool
    scores: bool = False
    """Whether the data may have a last axis of columns."""
    classes: Labels | None = None
    """What those columns may be called."""
    absent: float = 0.0
    """The score of a value that a dict does not list."""


def positions(labels: Iterable[Any], names: Sequence[str]) -> list[int | None]:
    """Where each label stands among `names`. Case and spaces are overlooked where that leaves no doubt."""
    texts, exact = [str(label) for label in labels], {name: at for at, name in enumerate(names)}
    found = [exact.get(text) for text in texts]
    if None not in found:
        return found
    keys, spellings = [_folded(name) for name in names], Counter(map(_folded, set(texts)))
    loose = {key: at for at, key in enumerate(keys) if key and spellings[key] == 1}
    for key, count in Counter(keys).items():
        if count > 1:
            loose.pop(key, None)
    return [loose.get(_folded(text)) if at is None else at for text, at in zip(texts, found, strict=True)]


def _folded(name: str) -> str:
    return "".join(unicodedata.normalize("NFC", name).split()).casefold()


def arranged(table: Labelled, target: Target, known: Container[str]) -> Labelled:
    """The table in the order (items, the variables' axes, columns), as far as its labels tell.

    Args:
        table: The data.
        target: What it is about.
        known: The names of all the model's variables.
    """
    names = [member.name for member in target.members]
    table = _classes_last(_index_from_column(table, names), target.classes)
    for axis, labels in enumerate(table.axes):
        if not isinstance(labels, Header) or not labels or _are_columns(table, axis, target):
            continue
        if len(labels) == len(names) and (respelt := _respelt(labels, names)):
            table = table.split(axis, [len(labels)], [respelt])
        elif isinstance(labels[0], tuple):
            if (found := _from_levels(table, axis, target, names)) is None:
                continue
            table, axis = found
        elif not _mention(labels, names) and ((target.batched and not axis) or not _look_like_names(labels, known)):
            continue
        table = table.take(axis, _order(table.axes[axis] or (), names))
        to = int(target.batched and len(table.axes) > 1)
        table = table.move(axis, to).split(to, target.shape, [None] * len(target.shape))
        return _classes_last(table, target.classes)
    return table


def _mention(labels: Sequence[Any], names: Sequence[str]) -> bool:
    """Whether any label is a variable, or the name of one of ours."""
    kinds = set(map(type, labels))
    if any(issubclass(kind, Expression) for kind in kinds):
        return True
    return any(issubclass(kind, str) for kind in kinds) and not {*map(_folded, names)}.isdisjoint(
        _folded(label) for label in labels if isinstance(label, str)
    )


def _respelt(labels: Sequence[Any], names: Sequence[str]) -> Header | None:
    """The names, where the labels are all of them with other punctuation, as x_1 is x[1]."""
    if not all(isinstance(label, str) for label in labels):
        return None
    known = {tuple(_WORD.findall(name.casefold())): name for name in names}
    words = [tuple(_WORD.findall(label.casefold())) for label in labels]
    return Header(known[key] for key in words) if len(known) == len(names) and set(words) == known.keys() else None


def _look_like_names(labels: Sequence[Any], known: Container[str]) -> bool:
    return all(isinstance(label, str) and (label in known or _INDEXED.fullmatch(label)) for label in labels)


def _are_columns(table: Labelled, axis: int, target: Target) -> bool:
    """Whether an axis names values, even if some variable has the same name as one of them."""
    if not target.scores or axis != len(table.axes) - 1 or all(member.is_bool() for member in target.members):
        return False
    classes = target.classes or ()
    return all(isinstance(label, str) and (label in classes or label.isdigit()) for label in table.axes[axis] or ())


def _order(labels: Sequence[Any], names: Sequence[str]) -> list[int]:
    """For each variable, the place of its label."""
    found = positions(labels, names)
    counts = Counter(found)
    if not names:
        raise ValueError(
            f"The row {str(labels[0])!r} is named like a variable, but in padded items a place has no variable until "
            "the mask is applied. Put the rows in order, and drop their labels."
        )
    if None in counts:
        fault = f"has the label {str(labels[found.index(None)])!r}, which is not one of them"
    elif len(counts) < len(found):
        fault = f"has the label {names[counts.most_common(1)[0][0] or 0]!r} twice"
    elif len(found) < len(names):
        fault = f"has no label {next(name for at, name in enumerate(names) if at not in counts)!r}"
    else:
        return sorted(range(len(found)), key=lambda at: found[at] or 0)
    listed = ", ".join(names[:3]) + ", ..." * (len(names) > 3)
    raise ValueError(
        f"The data for the variables [{listed}] is labelled by variable, but {fault}. Pair it with exactly the "
        "variables that it names, or drop the labels if they mean something else."
    )


def _index_from_column(table: Labelled, names: Sequence[str]) -> Labelled:
    """A column that holds the variables' names labels the rows, since only pandas has an index."""
    numbers, axes = table
    if numbers.ndim != 2 or numbers.dtype != object or axes[1] is None or _mention(axes[1], names):
        return table
    for at in range(numbers.shape[1]):
        if _mention(column := numbers[:, at].tolist(), names):
            rest = table.take(1, [other for other in range(numbers.shape[1]) if other != at])
            return Labelled(rest.numbers, [Header(column), rest.axes[1]])
    return table


def _classes_last(table: Labelled, classes: Labels | None) -> Labelled:
    """An axis that lists exactly the classes holds the columns, wherever it stands."""
    if classes is None or not table.axes or _mention(table.axes[-1] or (), classes.names):
        return table
    for axis, labels in enumerate(table.axes[:-1]):
        if labels is None or len(labels) != len(classes) or not _mention(labels, classes.names):
            continue
        if set(positions(labels, classes.names)) == set(range(len(classes))):
            return table.move(axis, len(table.axes) - 1)
    return table


def _from_levels(table: Labelled, axis: int, target: Target, names: Sequence[str]) -> tuple[Labelled, int] | None:
    """Give the variables that a MultiIndex names an axis of their own, and say which. None if it names none."""
    labels = table.axes[axis] or ()
    levels = list(zip(*labels, strict=False))
    at = next((at for at, level in enumerate(levels) if _mention(level, names)), None)
    if at is None:
        spelt = _spelt_names(labels, target)
        return (table.split(axis, [len(labels)], [spelt]), axis) if _mention(spelt, names) else None
    own = Header(map(str, levels[at]))
    # In a batch, other levels that never change along the first axis name its only item.
    only_item = target.batched and not axis and len({label[:at] + label[at + 1 :] for label in labels}) == 1
    if len(set(own)) == len(own) and not only_item:
        return table.split(axis, [len(own)], [own]), axis
    # The levels before and after the names are two more axes, such as items and columns.
    parts = [[label[:at] for label in labels]] * (at > 0) + [own]
    parts += [[label[at + 1 :] for label in labels]] * (at + 1 < len(levels))
    numbering = [{key: number for number, key in enumerate(dict.fromkeys(part))} for part in parts]
    sizes = [len(numbers) for numbers in numbering]
    codes = [[numbers[key] for key in part] for part, numbers in zip(parts, numbering, strict=True)]
    cells = np.ravel_multi_index(tuple(codes), sizes)
    if not len(set(cells.tolist())) == len(cells) == np.prod(sizes):
        raise ValueError(
            f"The MultiIndex that names {own[0]} must list each variable exactly once for each combination of its "
            "other levels. For items of different lengths, give solve_ragged a list with a table for each."
        )
    axes = [Header(key[0] if type(key) is tuple and len(key) == 1 else key for key in keys) for keys in numbering]
    return table.take(axis, np.argsort(cells).tolist()).split(axis, sizes, axes), axis + (at > 0)


def _spelt_names(labels: Sequence[tuple[Any, ...]], target: Target) -> Header:
    """The names that tuples spell: ("x", 2) is x[2], and those that number a whole grid are its places."""
    grid = list(np.ndindex(target.shape))
    for first in 0, 1:
        places = {tuple(i + first for i in place): m.name for place, m in zip(grid, target.members, strict=False)}
        if set(labels) == places.keys():
            return Header(places[label] for label in labels)
    return Header(f"{label[0]}[{','.join(map(str, label[1:]))}]" for label in labels)
