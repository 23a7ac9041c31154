"""Find which of a recogniser's columns count as which of a text's characters, once for each pair."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from jointinf.automata.language import Language
from jointinf.runtime.arrays import Ints

_BLANK = re.compile(r"(?i)|blank|[<\[](?:blank|blk|pad|ctc|eps)[>\]]")
_SPECIAL = re.compile(r"<[^<>]+>|\[[^\[\]]+\]")

_recent: list[tuple[Any, Any, "Vocabulary"]] = []
"""Copies of the labels seen last, with their blank. Comparing a list with its copy is far quicker than hashing it."""


class Columns(NamedTuple):
    """Which columns add up into the blank and into each character."""

    order: Ints
    """The first column of each, then the second of those that have one, and so on."""
    spares: list[tuple[Ints | slice, slice]]
    """For each round after the first: who has a column in it, and where those stand in `order`."""
    missing: list[int]
    """Who has no column at all."""


class Vocabulary:
    """The label of each column, and which is the blank."""

    def __init__(self, labels: tuple[str, ...], blank: int) -> None:
        self.labels, self.blank = labels, blank

    def __reduce__(self) -> tuple[Any, ...]:
        return vocabulary, (self.labels, self.blank)


def vocabulary(labels: Any, blank: Any) -> Vocabulary:
    """The vocabulary of a string, a sequence, a dict from label to column, or a dict from column to label."""
    if isinstance(labels, set | frozenset):
        raise TypeError("labels must be in column order: pass a list, not a set.")
    key: Any = labels
    if type(labels) is np.ndarray and labels.dtype.kind == "U":
        key = labels.shape, labels.tobytes()
    elif not isinstance(labels, str | list | tuple | dict):
        key = labels = dict(labels) if isinstance(labels, Mapping) else list(labels)
    for seen, seen_blank, found in _recent:
        if seen_blank == blank and (seen is key or seen == key):
            return found
    names = _in_order(labels)
    found = Vocabulary(names, _blank_column(names, blank))
    _recent[:] = [(key.copy() if isinstance(key, list | dict) else key, blank, found), *_recent[:7]]
    return found


def _in_order(labels: Any) -> tuple[str, ...]:
    if isinstance(labels, dict):
        flipped = all(isinstance(label, str) for label in labels.values())
        by_column = {int(k): v for k, v in labels.items()} if flipped else {v: k for k, v in labels.items()}
        if absent := [column for column in range(len(labels)) if column not in by_column]:
            raise ValueError(
                f"labels must name each column from 0 on once, but it has no label for column {absent[0]}."
            )
        labels = [by_column[column] for column in range(len(labels))]
    for column, label in enumerate(labels):
        if not isinstance(label, str):
            raise TypeError(f"labels must be strings, but column {column} has {label!r}. Name the blank ''.")
    return tuple(map(str, labels))


def _blank_column(labels: tuple[str, ...], blank: Any) -> int:
    if isinstance(blank, str) and blank in labels:
        return labels.index(blank)
    if not isinstance(blank, int | np.integer) or not -len(labels) <= blank < len(labels):
        raise ValueError(f"blank must be the number or the label of one of the {len(labels):,} columns, not {blank!r}.")
    return int(blank) % len(labels)


@lru_cache(maxsize=256)
def printed_labels(words: Vocabulary, language: Language) -> list[str]:
    """What each column prints: "" for one that counts as the blank."""
    # wav2vec2 writes a space as a bar, and SentencePiece as a low block.
    bar = "|" if " " not in words.labels and any(map(_SPECIAL.fullmatch, words.labels)) else None
    spoken = []
    for label in words.labels:
        if label not in language.counts_as and label not in language.named:
            label = " " if label == bar else label.replace("\u2581", " ")
        spoken.append(language.counts_as.get(label, label))
    spoken[words.blank] = ""
    return spoken


@lru_cache(maxsize=256)
def columns(words: Vocabulary, language: Language) -> Columns:
    """How to add up the columns for a text."""
    _check_blank(words, language)
    owners: dict[str, list[int]] = {character: [] for character in ["", *language.characters]}
    for column, label in enumerate(printed_labels(words, language)):
        if len(label) > 1 and not _SPECIAL.fullmatch(label):
            label = language.normalised(label)
            if label and language.could_hold(label):
                raise ValueError(
                    f"The label {words.labels[column]!r} of column {column} has several characters, and could spell "
                    "part of the text. Frames takes a model that emits one character at a time. If the label stands "
                    f"for one, say so: aliases={{{words.labels[column]!r}: {label[0]!r}}}."
                )
        if label in owners:
            owners[label].append(column)
    groups = list(owners.values())
    order = [group[0] if group else 0 for group in groups]
    spares: list[tuple[Ints | slice, slice]] = []
    having = list(range(len(groups)))
    while having := [owner for owner in having if len(groups[owner]) > len(spares) + 1]:
        places = slice(len(order), len(order) + len(having))
        order += [groups[owner][len(spares) + 1] for owner in having]
        adjacent = having[-1] - having[0] < len(having)
        spares.append((slice(having[0], having[-1] + 1) if adjacent else np.array(having), places))
    return Columns(np.array(order), spares, [owner for owner, group in enumerate(groups) if not group])


def _check_blank(words: Vocabulary, language: Language) -> None:
    label = words.labels[words.blank]
    if len(label) != 1:
        return
    said = f"The blank is taken to be column {words.blank}, but its label is {label!r}"
    for column, other in enumerate(words.labels):
        if _BLANK.fullmatch(other):
            raise ValueError(f"{said}, and column {column} is {other!r}. Pass blank={column}.")
    if label.isalnum() and language.normalised(label) in language.columns:
        raise ValueError(f"{said}, which the text uses. Name the blank's column '' in labels, and give it as blank=.")
