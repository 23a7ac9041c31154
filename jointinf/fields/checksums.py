"""The arithmetic of the ready texts' check digits."""

from dataclasses import dataclass
from string import ascii_uppercase, digits
from typing import Any

import numpy as np

from jointinf.automata.checks import Check, Registers, automaton, regular
from jointinf.runtime.arrays import Bools, Ints

BASE_36 = digits + ascii_uppercase


def _values(characters: str, order: str = BASE_36, period: int = 100) -> Ints:
    """Each character's place in `order`, counted from 0 in each period. One that is not there is 0."""
    return np.array([max(order.find(character), 0) % period for character in characters])


@dataclass(frozen=True)
class WeightedSum(Check):
    """One character shows the remainder of a weighted sum of the others."""

    weights: tuple[int, ...]
    """For each place from the first, up to the last that counts."""
    at: int
    """The check character's place."""
    modulus: int = 10
    order: str = BASE_36
    period: int = 100
    """`order` and `period` give the characters' values."""
    shown: str = digits
    """The character for each remainder. Only a check character that comes last may stand for two."""
    waiver: str = ""
    """In the check character's place, this one switches the check off."""

    @property
    def sizes(self) -> tuple[int, ...]:
        return self._end + 1, self.modulus

    @property
    def one_in(self) -> int:
        return len(set(self.shown))

    @property
    def _end(self) -> int:
        return max(len(self.weights), self.at + 1)

    def step(self, characters: str, registers: Registers) -> Registers:
        place, total = registers
        weights = np.array(self.weights + (0,) * (self._end + 1 - len(self.weights)))
        added = total + weights[place] * _values(characters, self.order, self.period)
        each = np.array(list(characters))
        fits = (np.array(list(self.shown))[total] == each) | (each == self.waiver)
        total = (
            np.where(place == self.at, np.where(fits, 0, total - _values(characters, self.shown)), added) % self.modulus
        )
        wrong = ((place == self._end - 1) & (total != 0)) | (
            (place == self.at) & ~fits & ~np.isin(each, list(self.shown))
        )
        return np.minimum(place + 1, self._end), np.where(wrong, -1, total)

    def passes(self, registers: Registers) -> Bools:
        return np.asarray(registers[0] == self._end)


@dataclass(frozen=True)
class Luhn(Check):
    """The registers hold the sum if the last digit so far is the check digit, and the sum if it is doubled."""

    sizes = 10, 10
    one_in = 10

    def step(self, characters: str, registers: Registers) -> Registers:
        (plain, doubled), digit = registers, _values(characters)
        return (doubled + digit) % 10, (plain + 2 * digit + digit // 5) % 10

    def passes(self, registers: Registers) -> Bools:
        return np.asarray(registers[0] == 0)


@dataclass(frozen=True)
class Isbn(Check):
    """The registers hold the length, ISBN-13's sum, and ISBN-10's."""

    sizes = 14, 10, 11
    one_in = 10

    def step(self, characters: str, registers: Registers) -> Registers:
        (place, long, short), digit = registers, _values(characters, digits + "X")
        short = np.where(place < 10, short + (place + 1) * digit, 0) % 11
        return np.where(place < 13, place + 1, -1), (long + (1 + place % 2 * 2) * digit) % 10, short

    def passes(self, registers: Registers) -> Bools:
        place, long, short = registers
        return np.asarray(((place == 10) & (short == 0)) | ((place == 13) & (long == 0)))


@dataclass(frozen=True)
class Mod97(Check):
    """ISO 7064: the number leaves 1 when divided by 97. A letter counts as two digits."""

    sizes = (97,)
    one_in = 97

    def step(self, characters: str, registers: Registers) -> Registers:
        return (_appended(registers[0], _values(characters)),)

    def passes(self, registers: Registers) -> Bools:
        return np.asarray(registers[0] == 1)


@dataclass(frozen=True)
class Iban(Check):
    """`Mod97` with the first four characters moved to the end, and check digits from 02 to 98.

    The registers hold how many of those four were read, their remainder, and that of the rest. Until the rest
    begins, its register keeps the first check digit.
    """

    sizes = 5, 97, 97
    one_in = 100

    def step(self, characters: str, registers: Registers) -> Registers:
        (place, head, rest), value = registers, _values(characters)
        number = 10 * rest + value
        wrong = ((place < 2) & (value < 10)) | (np.isin(place, (2, 3)) & (value >= 10))
        wrong |= (place == 3) & ((number < 2) | (number > 98))
        rest = np.select([place == 2, place == 4], [value, _appended(rest, value)], 0)
        return np.where(wrong, -1, np.minimum(place + 1, 4)), np.where(place < 4, _appended(head, value), head), rest

    def passes(self, registers: Registers) -> Bools:
        place, head, rest = registers
        return np.asarray((place == 4) & ((rest * 10**6 + head) % 97 == 1))

    def constraint(self, codes: list[Any], characters: str) -> Any:
        # Read in this order it takes 97 states, not 97 times 97.
        remainder = regular(codes[4:] + codes[:4], automaton(Mod97(), characters), characters, gaps=True)
        number = 10 * (codes[2] - ord("0")) + codes[3] - ord("0")
        return remainder & (number >= 2) & (number <= 98)


def _appended(remainder: Ints, value: Ints) -> Ints:
    return np.asarray((remainder * np.where(value < 10, 10, 100) + value) % 97)
