"""The order of tags that mark entities: BIO and its relatives."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from jointinf.labels import Labels
from jointinf.rules.operands import Moves, keeping_labels, labelled_row, regular


class Scheme(NamedTuple):
    """What a tag's prefix says about its neighbours of the same type."""

    prefixes: str
    follow: str
    """These come only straight after one of `lead`."""
    lead: str
    strict: bool
    """Whether, in turn, one of `follow` must come straight after each of `lead`."""
    says: str


_CLOSED = "an entity is one tag, or is begun and ended in one type"
_SCHEMES = {
    "BIO": Scheme("BI", "I", "BI", False, "an I tag continues an entity of its type"),
    "IOB1": Scheme("BI", "B", "BI", False, "a B tag parts two entities of its type"),
    "BIOES": Scheme("BIES", "IE", "BI", True, _CLOSED),
    "BILOU": Scheme("BILU", "IL", "BI", True, _CLOSED),
    "BMES": Scheme("BMES", "ME", "BM", True, _CLOSED),
}
_OTHER_NAMES = {"IOB2": "BIO", "IOBES": "BIOES", "BILUO": "BILOU", "BIOUL": "BILOU", "BMEOS": "BMES", "BMESO": "BMES"}

_TAG = re.compile(r"(?is)([BIESLUM])(?:[-_](.+))?|(.+)[-_]([BIESLUM])")
_SPECIAL = re.compile(
    r"(?i)\[.*\]|<.*>|@@.*@@|-100|[-_]*(X|PAD|PADDING|UNK|CLS|SEP|MASK|BOS|EOS|START|STOP|END|IGN|IGNORE|)[-_]*"
)
_OUTSIDE = re.compile(r"(?i)\s*([-_]*|[\[<](O|OUT|OUTSIDE|OTHER|NONE)[\]>])\s*")
"""Special in form, but some data sets call the tokens outside any entity so."""
_RENAME = "Rename it: 'O' is outside any entity, and a name in brackets never occurs in an answer."


def bio(tags: Any, labels: Labels | Iterable[str] | Mapping[Any, str], scheme: str = "BIO") -> Any:
    """The tags spell whole entities. Special labels, such as "[PAD]", "<unk>" and "X", never occur.

    Args:
        tags: One variable for each token.
        labels: The name of each value: "O", "B-PER", "I-PER" and so on, or plain "O", "B", "I".
            It may be a dict from value to name, such as `id2label`.
        scheme: "BIO", "IOB1", "BIOES", "BILOU" or "BMES".
    """
    name = _OTHER_NAMES.get(str(scheme).upper(), str(scheme).upper())
    if name not in _SCHEMES:
        raise ValueError(f"scheme must be one of {', '.join(_SCHEMES)}, not {scheme!r}.")
    labels = Labels(labels)
    moves, accepting = _automaton(labels, name)
    members = labelled_row(tags, labels, "bio")
    return keeping_labels(regular(members, moves, accepting, f"{name} order: {_SCHEMES[name].says}"), members, labels)


@lru_cache(maxsize=16)
def _automaton(labels: Labels, name: str) -> tuple[Moves, list[int]]:
    """In state 0 nothing may follow on; each other state comes after a leading tag of one type."""
    scheme, tags = _SCHEMES[name], _tags(labels, name)
    kinds = dict.fromkeys(kind for prefix, kind in tags.values() if prefix in scheme.follow)
    state = {kind: number for number, kind in enumerate(kinds, 1)}
    free = [0] if scheme.strict else list(range(len(state) + 1))
    moves = []
    for value, (prefix, kind) in tags.items():
        to = state.get(kind, 0) if prefix in scheme.lead else 0
        moves += [(at, value, to) for at in ([state[kind]] if prefix in scheme.follow else free)]
    return moves, free


def _tags(labels: Labels, name: str) -> dict[int, tuple[str, str | None]]:
    """The prefix and type of each value that is not special."""
    scheme = _SCHEMES[name]
    tags = {value: _split(label) for value, label in enumerate(labels) if not _SPECIAL.fullmatch(label.strip())}
    if not tags:
        raise ValueError(f"{labels!r} has only special labels, which never occur. bio needs 'O', 'B-<type>' and so on.")
    present = set(tags.values())
    if ("O", None) not in present and (outside := next(filter(_OUTSIDE.fullmatch, labels), None)) is not None:
        raise ValueError(
            f"There is no label 'O', so {outside!r} may mean outside any entity, or padding. In the labels for bio, "
            "call it 'O' if it is outside, or '[PAD]' if it must never occur."
        )
    used = {prefix for prefix, _ in present} - {"O"}
    fitting = [key for key, known in _SCHEMES.items() if used <= set(known.prefixes)]
    for value, (prefix, _) in tags.items():
        if prefix not in "O" + scheme.prefixes:
            advice = f"Pass scheme={fitting[0]!r}." if fitting else _RENAME
            raise ValueError(
                f"The label {labels.names[value]!r} is not {', '.join(repr(f'{p}-<type>') for p in scheme.prefixes)} "
                f"or 'O', as in {name}, nor special, as '[PAD]' is. {advice}"
            )
    if lacking := _lacking(tags, scheme):
        whole = " or ".join(key for key in fitting if not _lacking(tags, _SCHEMES[key]))
        advice = f", and scheme=: these labels fit {whole}" if whole else ""
        raise ValueError(
            f"The label {labels.names[lacking[0]]!r} has no {lacking[1]} label of its type, so in {name} it could "
            f"never occur. Check its spelling{advice}."
        )
    return tags


def _lacking(tags: dict[int, tuple[str, str | None]], scheme: Scheme) -> tuple[int, str] | None:
    """A value whose entity cannot be opened or closed, and the prefix that its type lacks."""
    present, needs = set(tags.values()), sorted(set(scheme.lead) ^ set(scheme.follow))
    for value, (prefix, kind) in tags.items():
        for needed in needs if prefix in scheme.follow + scheme.lead * scheme.strict else ():
            if (needed, kind) not in present:
                return value, needed
    return None


def _split(label: str) -> tuple[str, str | None]:
    """A tag's prefix, which may also stand last, and its type. The prefix of any other label is "?"."""
    if (match := _TAG.fullmatch(label.strip())) is None:
        return "O" if label.strip().upper() == "O" else "?", None
    return (match[1] or match[4]).upper(), match[2] or match[3]
