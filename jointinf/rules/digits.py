"""Rules over digits: numbers and check digits."""

import re
import string
import unicodedata
from typing import Any

import cpmpy as cp
from cpmpy.expressions.utils import get_bounds

from jointinf.labels import labels_of
from jointinf.rules.operands import expressions, row

_CHARACTERS = string.digits + string.ascii_uppercase
_WORDS = ("ZERO", "ONE", "TWO", "THREE", "FOUR", "FIVE", "SIX", "SEVEN", "EIGHT", "NINE")
_NUMBERED = re.compile(r"(?:\w+[ _])?(\d)(?:\.0| - \w+)?")
"""As in "3", "3.0", Hugging Face's "LABEL_3" and torchvision's "3 - three"."""
_DOUBLED = [0, 2, 4, 6, 8, 1, 3, 5, 7, 9]


def number(digits: Any) -> Any:
    """The number that some decimal digits spell, the most significant first.

    It is undefined where one of them is outside 0..9, which makes the nearest condition around it false.
    """
    members = row(digits, "number")
    # A guard adds 0 or is undefined. So the sum stays linear in the digits, and can be split into columns.
    guards = [cp.Element([0] * 10, member) for member in members if _within([member], 9, "number")]
    return cp.sum([10**place * digit for place, digit in enumerate(reversed(members))] + guards)


def luhn(digits: Any) -> Any:
    """The Luhn check of card numbers and IMEIs. The last digit is the check digit."""
    members = row(digits, "luhn")
    in_range = _within(members, 9, "luhn")
    terms = [
        digit if place % 2 == 0 else _DOUBLED[digit] if isinstance(digit, int) else cp.Element(_DOUBLED, digit)
        for place, digit in enumerate(reversed(members))
    ]
    return cp.all([*in_range, cp.sum(terms) % 10 == 0])


def iban(country: str, digits: Any) -> Any:
    """The modulo-97 check of an IBAN, whose check digits are 02 to 98. It knows no country's length or layout.

    Args:
        country: The two letters that the IBAN starts with, such as "DE".
        digits: All that follows them, as printed: two check digits, then the account. The account may
            hold letters, as 10 for A up to 35 for Z.
    """
    if not (isinstance(country, str) and len(country) == 2 and country.isascii() and country.isalpha()):
        raise ValueError(f"country must be two letters, such as 'DE', not {country!r}.")
    members = row(digits, "iban")
    if len(members) < 3:
        raise ValueError("iban takes two check digits and then the account, so at least 3 characters.")
    check, account = members[:2], members[2:]
    in_range = _within(check, 9, "iban") + _within(account, 35, "iban")
    # 00, 01 and 99 leave the same remainders as 97, 98 and 02, but are never issued.
    in_range += [cp.any([check[0] != 0, check[1] > 1]), cp.any([check[0] != 9, check[1] != 9])]
    code = int(country[0], 36) * 100 + int(country[1], 36)
    if any(low < 10 <= high for low, high in map(get_bounds, account)):
        return cp.all([*in_range, _iban_automaton(code, check, account)])
    # Weights are reduced as they grow: the number itself overflows 64 bits.
    weight, terms = 10**6 % 97, [code * 100 % 97, 10 * check[0], check[1]]
    for character in reversed(account):
        terms.append(weight * character)
        weight = weight * (100 if get_bounds(character)[0] >= 10 else 10) % 97
    return cp.all([*in_range, cp.sum(terms) % 97 == 1])


def _iban_automaton(code: int, check: list[Any], account: list[Any]) -> Any:
    """A letter counts as two digits, so a weight depends on all that follows; the remainder so far does not."""
    moves = [(r, x, (r * (10 if x < 10 else 100) + x) % 97) for r in range(97) for x in range(36)]
    # The symbols from 36 up stand for the country code followed by the first check digit.
    moves += [(r, 36 + x, (r * 10**5 + code * 10 + x) % 97) for r in range(97) for x in range(10)]
    return cp.Regular(expressions([*account, check[0] + 36, check[1]], "iban"), moves, 0, [1])


def _within(members: list[Any], most: int, rule: str) -> list[Any]:
    """Constraints that keep to 0..most the members whose domains do not."""
    limits = []
    for member in members:
        _check_labels(member, most, rule)
        low, high = get_bounds(member)
        if high < 0 or low > most:
            raise ValueError(f"{rule} needs a value in 0..{most} where it has {member}.")
        limits += [member >= 0] * (low < 0) + [member <= most] * (high > most)
    return limits


def _check_labels(member: Any, most: int, rule: str) -> None:
    """Refuse a variable whose labels say that its values mean something else. Spare letters are just ruled out."""
    for value, name in enumerate(labels_of(member) or ()):
        if not (_character(name) == _CHARACTERS[value] if value <= most else len(name) == 1 and name.isalpha()):
            reads = f"as {_CHARACTERS[value]!r}" if value <= most else "as no character"
            raise ValueError(
                f"{rule} reads the value {value} {reads}, but {member} has the label {name!r} for it. Use variables of "
                f"Labels({_CHARACTERS[: most + 1]!r}), and name the scores' columns with Scores(..., values=). "
                "If the scores are CTC frames, with a blank, use Text and Frames."
            )


def _character(label: str) -> str:
    """The ASCII digit that a label names, in any script or in English; else the label in upper case."""
    name = label.strip().upper()
    if match := _NUMBERED.fullmatch(name):
        name = match[1]
    if name in _WORDS:
        return str(_WORDS.index(name))
    return f"{unicodedata.numeric(name):g}" if len(name) == 1 and name.isnumeric() else name
