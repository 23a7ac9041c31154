"""Account numbers and product codes."""

import re
from collections.abc import Iterable
from functools import cache
from itertools import product
from string import ascii_uppercase

from jointinf.fields.checksums import Iban, Isbn, Luhn, WeightedSum
from jointinf.fields.field import Field
from jointinf.text import Text

_KINDS = {"n": r"\d", "a": "[A-Z]", "c": "[A-Z0-9]"}


def iban(countries: Iterable[str] | str | None = None, *, name: str = "iban", misprint: float = 0.0) -> Text:
    """An international bank account number: its country's length and layout, and the modulo-97 check.

    Args:
        countries: One or more codes, such as "DE". By default every country in SWIFT's IBAN registry.
        name: What results and errors call it.
        misprint: The chance that the printed text itself fails its check. Such a string is then allowed, at those odds.
    """
    layouts = _layouts()
    codes = layouts if countries is None else [countries] if isinstance(countries, str) else list(countries)
    if not codes:
        raise ValueError("iban needs at least one country. For all of them, leave countries out.")
    for code in codes:
        if not isinstance(code, str) or code.upper() not in layouts:
            raise ValueError(f"{code!r} is not a country of the IBAN registry, which has {', '.join(layouts)}.")
    pattern = "|".join(rf"{code}\d\d{layouts[code]}" for code in sorted(set(map(str.upper, codes))))
    return Field(pattern, name, Iban(), misprint=misprint)


@cache
def _layouts() -> dict[str, str]:
    """For each country, the pattern of what follows the check digits."""
    from stdnum import numdb

    registry, layouts = numdb.get("iban"), {}
    for code in map("".join, product(ascii_uppercase, repeat=2)):
        if layout := registry.info(code)[0][1].get("bban"):
            layouts[code] = re.sub(r"(\d+)!([nac])", lambda part: f"{_KINDS[part[2]]}{{{part[1]}}}", layout)
    return layouts


def card_number(
    *, lengths: Iterable[int] | int = range(12, 20), name: str = "card_number", misprint: float = 0.0
) -> Text:
    """A payment card's number, with the Luhn check. Spaces and hyphens may be printed.

    Args:
        lengths: How many digits it may have.
        name: What results and errors call it.
        misprint: As in `iban`.
    """
    counts = sorted(set(lengths)) if isinstance(lengths, Iterable) else [lengths]
    if not counts or not all(count in range(8, 20) for count in counts):
        raise ValueError(f"A card number has 8 to 19 digits, not {lengths!r}.")
    return Field("|".join(rf"\d{{{int(count)}}}" for count in counts), name, Luhn(), misprint=misprint, ignore=" -")


def ean13(*, name: str = "ean13", misprint: float = 0.0) -> Text:
    """The 13 digits under a barcode. The arguments are as in `iban`."""
    return Field(r"\d{13}", name, WeightedSum((-1, -3) * 6, at=12), misprint=misprint)


def isbn(*, name: str = "isbn", misprint: float = 0.0) -> Text:
    """An ISBN of 13 or 10 characters. Spaces and hyphens may be printed. The arguments are as in `iban`."""
    return Field(r"97[89]\d{10}|\d{9}[\dX]", name, Isbn(), misprint=misprint, ignore=" -")


def vin(*, check_digit: bool = True, name: str = "vin", misprint: float = 0.0) -> Text:
    """A vehicle identification number: 17 characters, none of them I, O or Q.

    Args:
        check_digit: Whether the ninth character is a check digit. North America and China require one. Elsewhere
            many makers use none, and their numbers would be "corrected": pass False.
        name: What results and errors call it.
        misprint: As in `iban`.
    """
    character = "[A-HJ-NPR-Z0-9]"
    if not check_digit:
        return Field(f"{character}{{17}}", name)
    weights = 8, 7, 6, 5, 4, 3, 2, 10, 0, 9, 8, 7, 6, 5, 4, 3, 2
    check = WeightedSum(weights, 8, 11, "0123456789.ABCDEFGH..JKLMN.P.R..STUVWXYZ", period=10, shown="0123456789X")
    return Field(rf"{character}{{8}}[\dX]{character}{{8}}", name, check, misprint=misprint)


def container(*, name: str = "container", misprint: float = 0.0) -> Text:
    """A freight container's ISO 6346 code, such as CSQU3054383. The arguments are as in `iban`."""
    weights = tuple(2**place for place in range(10))
    check = WeightedSum(weights, 10, 11, "0123456789A.BCDEFGHIJK.LMNOPQRSTU.VWXYZ", shown="01234567890")
    return Field(r"[A-Z]{3}[UJZR]\d{7}", name, check, misprint=misprint, ignore=" -")
