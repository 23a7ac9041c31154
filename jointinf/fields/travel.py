"""The machine-readable zone of passports and identity cards, after ICAO Doc 9303."""

from collections.abc import Iterable
from itertools import cycle

from jointinf.fields.checksums import WeightedSum
from jointinf.fields.field import Field
from jointinf.text import Text

_ANY = "[A-Z0-9<]"
_STATE = "[A-Z][A-Z<]{2}"
# What is unknown of a date of birth is filled with "<", or by some states with zeros.
_BIRTH = r"(?:\d\d|<<)(?:0\d|1[0-2]|<<)(?:[0-2]\d|3[01]|<<)\d"
_EXPIRY = r"\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])\d"
_DATES = f"{_BIRTH}[MFX<]{_EXPIRY}"
# On a card, a number of over nine characters goes on in the optional data, and "<" stands for its check digit.
_CARD_NUMBER = rf"{_ANY}{{9}}[\d<]"


def _digit(*spans: range) -> WeightedSum:
    """The check digit that follows some spans."""
    weight = dict(zip((place for span in spans for place in span), cycle((7, 3, 1))))
    end = spans[-1].stop
    return WeightedSum(tuple(weight.get(place, 0) for place in range(end)), end, waiver="<")


def _second_line(end: int) -> Iterable[WeightedSum]:
    """The checks that the second lines of TD2 and TD3 share. The composite one comes at `end`."""
    return (
        _digit(range(9)),
        _digit(range(13, 19)),
        _digit(range(21, 27)),
        _digit(range(10), range(13, 20), range(21, end)),
    )


def mrz(size: str = "TD3", line: int = 2, *, name: str = "mrz", misprint: float = 0.0) -> Text:
    """One line of a travel document's machine-readable zone. By default the second line of a passport.

    It checks every check digit that the line alone decides. TD1's last one covers two lines, so it is not checked.

    Args:
        size: "TD3" for passports (2 lines of 44), "TD2" (2 of 36), or "TD1" for identity cards (3 of 30).
        line: Which line, counted from 1.
        name: What results and errors call it.
        misprint: As in `iban`.
    """
    lines: dict[tuple[str, int], tuple[str, Iterable[WeightedSum]]] = {
        ("TD1", 1): (f"[ACI][A-Z0-9<]{_STATE}{_CARD_NUMBER}{_ANY}{{15}}", [_digit(range(5, 14))]),
        ("TD1", 2): (rf"{_DATES}{_STATE}{_ANY}{{11}}\d", [_digit(range(6)), _digit(range(8, 14))]),
        ("TD1", 3): ("[A-Z<]{30}", []),
        ("TD2", 1): (f"[ACI][A-Z0-9<]{_STATE}[A-Z<]{{31}}", []),
        ("TD2", 2): (rf"{_CARD_NUMBER}{_STATE}{_DATES}{_ANY}{{7}}\d", _second_line(35)),
        ("TD3", 1): (f"P[A-Z<]{_STATE}[A-Z<]{{39}}", []),
        ("TD3", 2): (
            rf"{_ANY}{{9}}\d{_STATE}{_DATES}(?:{_ANY}{{14}}\d|<{{15}})\d",
            [*_second_line(43), _digit(range(28, 42))],
        ),
    }
    if (key := (str(size).upper(), line)) not in lines:
        raise ValueError(
            f"mrz takes lines 1 to 3 of 'TD1', and 1 and 2 of 'TD2' and 'TD3', not line {line!r} of {size!r}."
        )
    pattern, checks = lines[key]
    return Field(pattern, name, *checks, misprint=misprint)
