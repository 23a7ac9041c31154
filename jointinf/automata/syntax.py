"""Parse a regular expression as Python does. The only use of `re._parser`; tests/test_regex.py guards it."""

import re
from dataclasses import dataclass
from re import _parser  # type: ignore[attr-defined]
from typing import Any, TypeAlias

Regex: TypeAlias = str | re.Pattern[str]


@dataclass(frozen=True)
class Character:
    """One character that the class `source` matches. `spelt` holds the ranges of codes that it names."""

    source: str
    flags: int = 0
    spelt: tuple[range, ...] = ()


@dataclass(frozen=True, eq=False)
class Concatenation:
    """Each part in turn."""

    parts: tuple["Node", ...]


@dataclass(frozen=True, eq=False)
class Alternation:
    """Any one of the parts."""

    parts: tuple["Node", ...]


@dataclass(frozen=True)
class Repeat:
    """The body, from `least` to `most` times."""

    body: "Node"
    least: int
    most: int | None


@dataclass(frozen=True, eq=False)
class Ahead:
    """Reads nothing. Whether the rest of the text starts with a match of the body must equal `wanted`."""

    body: "Node"
    wanted: bool


@dataclass(frozen=True, eq=False)
class Behind:
    """Reads nothing. Whether there is a character before, and the body matches it, must equal `wanted`."""

    body: Character
    wanted: bool


Node: TypeAlias = Character | Concatenation | Alternation | Repeat | Ahead | Behind

ANY = Character(".", re.DOTALL)

_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w", "NOT_DIGIT": r"\D", "NOT_SPACE": r"\S", "NOT_WORD": r"\W"}
_UNSUPPORTED = {
    "ASSERT": "look-behind",
    "ASSERT_NOT": "look-behind",
    "AT": r"\B",
    "ATOMIC_GROUP": "an atomic group",
    "GROUPREF": "a back-reference",
    "GROUPREF_EXISTS": "a conditional group",
    "POSSESSIVE_REPEAT": "a possessive repeat",
}


def parse(regex: Regex) -> Node:
    """The tree of a regular expression."""
    source, flags = (regex.pattern, regex.flags) if isinstance(regex, re.Pattern) else (regex, 0)
    if not isinstance(source, str):
        raise TypeError(f"A regular expression must be a str, or compiled from one, not {regex!r}.")
    try:
        parsed = _parser.parse(source, flags)
        return _chain(parsed, parsed.state.flags)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{source!r} is not a regular expression: {error}.") from None
    except NotImplementedError as error:
        raise ValueError(
            f"The pattern {source!r} has {error}, which jointinf does not support. "
            r"Write it with characters, classes, groups, |, repeats, look-ahead, ^, $ and \b."
        ) from None


def _chain(items: Any, flags: int) -> Node:
    return Concatenation(tuple([_node(kind.name, argument, flags) for kind, argument in items]))


def _node(kind: str, argument: Any, flags: int) -> Node:
    match kind, argument:
        case "ANY", _:
            return Character(".", flags & re.DOTALL)
        case "LITERAL", code:
            return _class([(kind, code)], flags)
        case "NOT_LITERAL", code:
            return _class([("NEGATE", None), ("LITERAL", code)], flags)
        case "IN", members:
            return _class([(member.name, value) for member, value in members], flags)
        case "BRANCH", (_, options):
            return Alternation(tuple([_chain(option, flags) for option in options]))
        case "FAILURE", _:
            return Alternation(())
        case "SUBPATTERN", (_, on, off, body):
            return _chain(body, ((flags & ~re.ASCII if on & re.UNICODE else flags) | on) & ~off)
        case "MAX_REPEAT" | "MIN_REPEAT", (least, most, body):
            return Repeat(_chain(body, flags), least, None if most == _parser.MAXREPEAT else most)
        case "ASSERT" | "ASSERT_NOT", (1, body):
            return Ahead(_chain(body, flags), kind == "ASSERT")
        case "AT", place if place.name != "AT_NON_BOUNDARY":
            return _anchor(place.name, flags)
    raise NotImplementedError(_UNSUPPORTED.get(kind, kind))


def _class(members: list[tuple[str, Any]], flags: int) -> Character:
    """Write a class out again, so that `re` itself decides on case and categories."""
    source, spelt = "", []
    for kind, value in members:
        if kind in ("LITERAL", "RANGE"):
            ends = value if kind == "RANGE" else (value,)
            source += "-".join(rf"\U{code:08x}" for code in ends)
            spelt.append(range(ends[0], ends[-1] + 1))
        else:
            source += "^" if kind == "NEGATE" else _CATEGORIES[value.name.removeprefix("CATEGORY_")]
    return Character(f"[{source}]", flags & (re.IGNORECASE | re.ASCII), () if source[0] == "^" else tuple(spelt))


def _anchor(place: str, flags: int) -> Node:
    if place == "AT_BOUNDARY":
        word = Character(r"\w", flags & re.ASCII)
        return Alternation(
            tuple([Concatenation((Behind(word, ends), Ahead(word, not ends))) for ends in (False, True)])
        )
    # Without DOTALL, a dot is anything but the end of a line.
    blocker = Character(".") if flags & re.MULTILINE and not place.endswith("STRING") else ANY
    if place.startswith("AT_BEGINNING"):
        return Behind(blocker, False)
    if place == "AT_END" and blocker is ANY:
        # $ holds before a last newline too.
        return Ahead(Alternation((Character("."), Concatenation((ANY, ANY)))), False)
    return Ahead(blocker, False)
