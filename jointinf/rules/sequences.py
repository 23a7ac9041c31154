"""Rules over sequences of labels: BIO order and regular expressions."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import cpmpy as cp
import numpy as np

from jointinf.labels import Labels
from jointinf.rules.operands import expressions, row
from jointinf.rules.regex import dfa
from jointinf.rules.syntax import Regex


def bio(tags: Any, labels: Labels | Iterable[str]) -> Any:
    """An I tag follows only a B or I tag of the same type.

    Args:
        tags: One variable for each token.
        labels: The name of each value: "O", "B-PER", "I-PER" and so on, or plain "O", "B", "I".
    """
    moves = _bio_moves(Labels(labels))
    rule = cp.Regular(expressions(row(tags, "bio"), "bio"), moves, 0, sorted({to for _, _, to in moves}))
    rule.set_description("BIO order: an I tag continues an entity of its type")
    return rule


@lru_cache(maxsize=16)
def _bio_moves(labels: Labels) -> list[tuple[int, int, int]]:
    """State 0 is outside any entity that can continue; each other state is inside one type."""
    parsed = []
    for name in labels:
        if (match := re.fullmatch(r"(?is)O|([BI])(?:[-_](.+))?", name.strip())) is None:
            raise ValueError(f"The label {name!r} is not 'O', 'B-<type>' or 'I-<type>'.")
        parsed.append(((match[1] or "O").upper(), match[2]))
    state = {kind: i for i, kind in enumerate(dict.fromkeys(k for prefix, k in parsed if prefix == "I"), 1)}
    moves = []
    for value, (prefix, kind) in enumerate(parsed):
        if prefix == "I" and ("B", kind) not in parsed:
            raise ValueError(f"The label {labels.names[value]!r} has no B label, so it could never occur.")
        to = 0 if prefix == "O" else state.get(kind, 0)
        moves += [(at, value, to) for at in ([to] if prefix == "I" else range(len(state) + 1))]
    return moves


def pattern(chars: Any, regex: Regex, labels: Labels | Iterable[str]) -> Any:
    """The labels of some variables, joined, match a whole regular expression.

    Args:
        chars: One variable for each position.
        regex: In Python's syntax, without back-references, look-around or word boundaries.
        labels: The text of each value: usually one character, but any string will do, and "" is a blank.
    """
    members = expressions(row(chars, "pattern"), "pattern")
    table, accepting = dfa(regex, Labels(labels).names, len(members), any_longer=True)
    at, value = np.nonzero(table >= 0)
    moves = list(zip(at.tolist(), value.tolist(), table[at, value].tolist(), strict=True))
    rule = cp.Regular(members, moves, 0, np.flatnonzero(accepting).tolist()) if moves else cp.BoolVal(False)
    rule.set_description(f"the pattern {getattr(regex, 'pattern', regex)}")
    return rule
