"""Dates that the calendar has."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby

from jointinf.fields.field import Field
from jointinf.text import Text

_MONTHS = "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER".split()  # noqa: SIM905
_CLOCK = {"H": range(24), "I": range(1, 13), "M": range(60), "S": range(60)}
_PARTS = {"d": "day", "m": "month", "b": "month", "B": "month", "y": "year", "Y": "year"}
_DIRECTIVE = re.compile(r"%(-?)(.?)|(.)", re.DOTALL)


def date(format: str, *, years: Iterable[int] | None = None, name: str = "date") -> Text:
    """A date that exists, so no 31 April, and 29 February only in a leap year. `strptime` reads its value.

    Args:
        format: As for `strftime`: %d, %m, %y, %Y, English months as %b and %B, and a time as %H, %I, %M, %S and %p.
            With a hyphen, as in %-d, the leading zero may be left out.
        years: The years allowed, such as `range(2000, 2031)`. By default 1000 to 9999.
        name: What results and errors call it.
    """
    if isinstance(years, tuple) and len(years) == 2 and abs(years[1] - years[0]) > 1:
        raise ValueError(
            f"years lists every year allowed. Write range({years[0]}, {years[1] + 1}), or a list of the two."
        )
    allowed = tuple(range(1000, 10_000) if years is None else years)
    if not allowed or not all(year in range(1000, 10_000) for year in allowed):
        raise ValueError(f"years must be one or more years of four digits, such as range(2000, 2031), not {years!r}.")
    return Field(_pattern(format, allowed), name)


@lru_cache(maxsize=16)
def _pattern(format: str, years: tuple[int, ...]) -> str:
    tokens = _DIRECTIVE.findall(format)
    parts = [_PARTS[code] for _, code, _ in tokens if code in _PARTS]
    if not any(code for _, code, _ in tokens) or len(parts) > len(set(parts)):
        raise ValueError(
            f"format must show the day, month and year at most once each, as '%d/%m/%Y' does, not {format!r}."
        )
    leap = [year for year in years if year % 4 == 0 and (year % 100 or year % 400 == 0)]
    # Within each of these, every day goes with every month and every year.
    blocks: list[tuple[Iterable[int], Iterable[int], Iterable[int]]] = [
        (range(1, 29), range(1, 13), years),
        ((29, 30), (1, *range(3, 13)), years),
        ((31,), (1, 3, 5, 7, 8, 10, 12), years),
        ((29,), (2,), leap),
    ]
    return "|".join("".join(_token(token, *block) for token in tokens) for block in blocks if block[2])


def _token(token: tuple[str, str, str], days: Iterable[int], months: Iterable[int], years: Iterable[int]) -> str:
    bare, code, literal = token
    if literal or code == "%":
        return re.escape((literal or code).upper())
    numbers = {"d": days, "m": months, "y": {year % 100 for year in years}, "Y": years, **_CLOCK}
    if code in numbers:
        return _one_of([f"{number:0{width}}" for number in numbers[code] for width in ((1, 2) if bare else (2,))])
    if code in ("b", "B"):
        return _one_of([_MONTHS[month - 1][: 3 if code == "b" else None] for month in months])
    if code == "p":
        return "[AP]M"
    raise ValueError(f"date does not know %{bare}{code}. It takes %d, %m, %y, %Y, %b, %B, %H, %I, %M, %S and %p.")


def _one_of(words: list[str]) -> str:
    """A short pattern for a set of words: first characters that may be followed by the same share a class."""
    firsts: dict[str, str] = {}
    for first, group in groupby(sorted(set(words) - {""}), key=lambda word: word[0]):
        rest = _one_of([word[1:] for word in group])
        firsts[rest] = firsts.get(rest, "") + first
    choice = "|".join(f"[{first}]{rest}" for rest, first in firsts.items())
    return f"(?:{choice}){'?' * ('' in words)}" if choice else ""
