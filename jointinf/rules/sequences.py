"""Rules over sequences of labels: regular expressions and unbroken runs."""

from collections.abc import Iterable, Mapping
from typing import Any

import cpmpy as cp
import numpy as np
from cpmpy.expressions.utils import get_bounds

from jointinf.automata.regex import dfa
from jointinf.automata.syntax import Regex
from jointinf.labels import Labels, labels_of
from jointinf.rules.operands import expressions, keeping_labels, labelled_row, regular, row

LISTED_MOVES = 60_000
"""An automaton with more moves than this reads groups of values that behave alike, not the values themselves."""


def pattern(chars: Any, regex: Regex, labels: Labels | Iterable[str] | Mapping[Any, str]) -> Any:
    """The labels of some variables, joined, match a whole regular expression.

    The label "" is a place that holds nothing. It is not CTC's blank, for repeats are not merged: the places
    4, 4, "", 7 spell "447". For the frames of an OCR or speech model, use `Text` and `Frames`.

    Args:
        chars: One variable for each position.
        regex: In Python's syntax, or compiled, without back-references or look-behind.
        labels: The text of each value, from 0: usually one character, but any string will do.

    Raises:
        TooLargeError: If the automaton for this many positions has more than 20,000 states.
    """
    labels = Labels(labels)
    members = places = labelled_row(chars, labels, "pattern")
    table, accepting = dfa(regex, labels.names, len(members), any_longer=True)
    if np.count_nonzero(table >= 0) > LISTED_MOVES:
        groups: dict[bytes, int] = {}
        group = np.array([groups.setdefault(column.tobytes(), len(groups)) for column in table.T])
        table = table[:, np.unique(group, return_index=True)[1]]
        members = [cp.Element(group, member) for member in members]
    at, value = np.nonzero(table >= 0)
    moves = list(zip(at.tolist(), value.tolist(), table[at, value].tolist(), strict=True))
    says = f"the pattern {getattr(regex, 'pattern', regex)}"
    return keeping_labels(regular(members, moves, np.flatnonzero(accepting).tolist(), says), places, labels)


def contiguous(tags: Any, value: int | str) -> Any:
    """The places that have a value form one unbroken run, or there are none.

    Args:
        tags: One variable for each place.
        value: A number, or a label if `Labels.variables` made the variables.
    """
    members = expressions(row(tags, "contiguous"), "contiguous")
    number = _number_of(value, members)
    lows, highs = get_bounds(members)
    values = range(min(lows), max(highs) + 1)
    if number not in values:
        raise ValueError(f"contiguous was given the value {number}, but the variables take {min(lows)}..{max(highs)}.")
    if 3 * len(values) > LISTED_MOVES:
        members, number, values = [member == number for member in members], 1, range(2)
    # The states are before the run, in it, and after it.
    moves = [(0, number, 1), (1, number, 1)]
    moves += [(at, other, to) for other in values if other != number for at, to in ((0, 0), (1, 2), (2, 2))]
    return regular(members, moves, [0, 1, 2], f"the places with {value!r} are one unbroken run")


def _number_of(value: Any, members: list[Any]) -> int:
    if isinstance(value, int | np.integer | np.bool_):
        return int(value)
    if not isinstance(value, str):
        raise TypeError(f"contiguous takes one number or label as its value, not {value!r}.")
    known = [labels for labels in set(map(labels_of, members)) if labels is not None]
    if len(known) != 1:
        raise ValueError(
            f"contiguous takes the label {value!r} only for variables that one `Labels` made. Pass its number."
        )
    if value not in known[0]:
        raise ValueError(f"contiguous was given {value!r}, which is not one of {known[0]!r:.200}.")
    return known[0][value]
