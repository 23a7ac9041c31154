"""A text's CPMpy variables: the constraints that tie them together, and their values for a string."""

from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import cpmpy as cp
import numpy as np

from jointinf.automata.checks import PAD, regular
from jointinf.automata.language import MAX_LENGTH
from jointinf.errors import TooLargeError

if TYPE_CHECKING:
    from jointinf.text import Text

MAX_DIGITS = 18
"""Most digits of `Text.number()`: more do not fit a solver's integers."""

MAX_PREFIXES = 1_000
"""How far the search for the strings of one number goes."""

_ZERO, _NINE, _MINUS = map(ord, "09-")


class Spelling:
    """Each variable is made when it is first asked for, and knows its text."""

    def __init__(self, text: "Text") -> None:
        self.text = text

    @cached_property
    def chars(self) -> Any:
        top = int(self.text.language.codes[-1])
        return cp.cpm_array([self._variable(PAD, top, f"chars[{i}]") for i in range(self._longest())])

    @cached_property
    def length(self) -> Any:
        return self._variable(self.text.language.least, self._longest(), "length")

    @cached_property
    def number(self) -> Any:
        if (digits := self._digits()[-1]) > MAX_DIGITS:
            raise TooLargeError(
                f"{self.text.name} may have {digits} digits, but number() holds {MAX_DIGITS}. "
                "Bound the pattern or max_length, or state the rule on chars."
            )
        if not digits:
            raise ValueError(f"{self.text.name} has no number(): its pattern allows no digits.")
        most = 10**digits - 1
        return self._variable(-most if "-" in self.text.language.columns else 0, most, "number")

    def names(self) -> tuple[str, ...]:
        """What the variables are called, whether or not they have been made: a copy of the text may have made them."""
        return _names(self.text.name, min(self.text.max_length or 1, MAX_LENGTH))

    def values(self, string: str, names: Iterable[str]) -> dict[str, int]:
        """The values that a normalised string gives the variables of these names."""
        values = {}
        for name in names:
            if name.endswith("]"):
                place = int(name[name.rindex("[") + 1 : -1])
                values[name] = ord(string[place]) if place < len(string) else PAD
            else:
                values[name] = len(string) if name.endswith("length") else number_of(string)
        return values

    def shortest(self, string: str) -> str:
        """The same number without the zeros, signs and separators that the text can do without."""
        number = number_of(string)
        for size in 2, 1:
            for start in range(len(string) - size + 1):
                shorter = string[:start] + string[start + size :]
                if number_of(shorter) == number and self.text.language.price(shorter) == 0:
                    return self.shortest(shorter)
        return string

    def strings(self, number: int) -> Iterator[str]:
        """Some matches of the pattern that have this number, shortest first."""
        language, digits = self.text.language, str(abs(number)).lstrip("0")
        queue = [("", 0, 0)]
        for string, state, used in queue:
            if language.pattern.accepting[state] and number_of(string) == number:
                yield string
            for character, to in zip(language.characters, language.pattern.moves[state].tolist(), strict=True):
                skipped = not "0" <= character <= "9" or (character == "0" and not used)
                if to >= 0 and len(queue) < MAX_PREFIXES and (skipped or digits.startswith(character, used)):
                    queue.append((string + character, to, used + (not skipped)))

    def constraints(self) -> list[Any]:
        """That the variables spell one string, which matches the pattern and passes the built-in checks."""
        language, chars = self.text.language, list(self.chars)
        matches = regular(chars, language.pattern, language.characters)
        matches.set_description(f"{self.text.name} matches its pattern")
        checks = [check.constraint(chars, language.characters) for check in language.checks]
        for check in checks:
            check.set_description(f"{self.text.name} passes its check")
        ties = [(self.length > place) == (char != PAD) for place, char in enumerate(chars)]
        return [matches, *checks, *ties, *(self._horner(chars) if "number" in vars(self) else [])]

    def _horner(self, chars: list[Any]) -> list[Any]:
        """The number so far, after each place."""
        rules, before = [], 0
        for place, (char, digits) in enumerate(zip(chars, self._digits(), strict=True)):
            after = self._variable(0, 10**digits - 1, f"number_to[{place}]")
            digit = (char >= _ZERO) & (char <= _NINE)
            rules += [digit.implies(after == 10 * before + char - _ZERO), (~digit).implies(after == before)]
            before = after
        if not self.number.lb:
            return [*rules, self.number == before]
        last = [(char == _MINUS) & (following == PAD) for char, following in pairwise(chars)]
        negative = cp.any([chars[0] == _MINUS, *last, chars[-1] == _MINUS])
        return [*rules, negative.implies(self.number == -before), (~negative).implies(self.number == before)]

    def _digits(self) -> list[int]:
        """The most digits among the first character, the first two, and so on."""
        language = self.text.language
        at, column = np.nonzero(language.pattern.moves >= 0)
        to, is_digit = language.pattern.moves[at, column], np.isin(language.codes[1:], range(_ZERO, _NINE + 1))[column]
        most, counts = np.where(np.arange(len(language.pattern.moves)), -np.inf, 0), [0]
        for _ in range(self._longest()):
            np.maximum.at(most, to, most[at] + is_digit)
            counts.append(int(most.max()))
        return counts[1:]

    def _longest(self) -> int:
        longest = self.text.max_length
        if longest is None or longest > MAX_LENGTH:
            raise ValueError(
                f"The pattern of {self.text.name} allows strings of more than {MAX_LENGTH:,} characters. "
                "To use the text in constraints, give it a max_length."
            )
        return max(longest, 1)

    def _variable(self, low: int, high: int, part: str) -> Any:
        # CPMpy refuses names that start like its own, as "IVA" does, unless they are set afterwards.
        variable = cp.intvar(low, high, name=part)
        variable.name, variable.text = f"{self.text.name}.{part}", self.text
        return variable


@lru_cache(maxsize=256)
def _names(name: str, length: int) -> tuple[str, ...]:
    return *[f"{name}.chars[{i}]" for i in range(length)], f"{name}.length", f"{name}.number"


def owner(variable: Any) -> "Text | None":
    """The text that a CPMpy variable belongs to."""
    return getattr(variable, "text", None)


def number_of(string: str) -> int:
    """The value of `Text.number()`."""
    size = int("0" + "".join([character for character in string if "0" <= character <= "9"]))
    return -size if string.startswith("-") or string.endswith("-") else size


def string_of(codes: Iterable[int]) -> str:
    """The string that the values of `Text.chars` spell."""
    return "".join([chr(code) for code in codes if code != PAD])
