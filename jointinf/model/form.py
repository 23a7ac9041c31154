"""The flat form of a model: numbered variables and seven kinds of constraint. Backends see only this."""

import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from jointinf.runtime.arrays import Ints

Literal: TypeAlias = tuple[int, int]
"""(variable, mask): true when the bit of the variable's value, counted from its lower bound, is set."""

Weight: TypeAlias = int | tuple[int, ...]
"""A coefficient, or what each of the variable's values adds to the sum."""

Terms: TypeAlias = tuple[tuple[int, Weight], ...]


@dataclass(frozen=True, slots=True)
class Clause:
    """At least one literal is true."""

    literals: tuple[Literal, ...]

    @property
    def scope(self) -> tuple[int, ...]:
        return tuple([variable for variable, _ in self.literals])

    def renamed(self, new: Mapping[int, int]) -> Self:
        return type(self)(tuple([(new[variable], mask) for variable, mask in self.literals]))


@dataclass(frozen=True, slots=True)
class Linear:
    """The sum of the terms lies in low..high (outside, if `negated`), unless one of some literals is true.

    With a `modulus`, the sum's non-negative remainder is tested instead, and low equals high.
    """

    terms: Terms
    low: int
    high: int
    negated: bool = False
    modulus: int = 0
    unless: tuple[Literal, ...] = ()

    @property
    def scope(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys([variable for variable, _ in self.terms + self.unless]))

    def renamed(self, new: Mapping[int, int]) -> Self:
        terms = tuple([(new[variable], weight) for variable, weight in self.terms])
        unless = tuple([(new[variable], mask) for variable, mask in self.unless])
        return type(self)(terms, self.low, self.high, self.negated, self.modulus, unless)

    def accepts(self, total: int) -> bool:
        """Whether a sum passes the test."""
        return (self.low <= (total % self.modulus if self.modulus else total) <= self.high) != self.negated


@dataclass(frozen=True, slots=True)
class _Scoped:
    scope: tuple[int, ...]

    def renamed(self, new: Mapping[int, int]) -> Self:
        return replace(self, scope=tuple([new[variable] for variable in self.scope]))


@dataclass(frozen=True, slots=True)
class AllDifferent(_Scoped):
    """No two variables are equal."""


@dataclass(frozen=True, slots=True)
class Product(_Scoped):
    """The first variable times the second is the third."""


@dataclass(frozen=True)
class Table(_Scoped):
    """The variables equal one of the rows, which count each value from its variable's lower bound."""

    rows: tuple[tuple[int, ...], ...]

    @cached_property
    def endings(self) -> dict[tuple[int, ...], list[int]]:
        """For each row without its last entry, the entries that complete it."""
        endings: dict[tuple[int, ...], list[int]] = {}
        for row in self.rows:
            endings.setdefault(row[:-1], []).append(row[-1])
        return endings


@dataclass(frozen=True)
class Automaton(_Scoped):
    """The variables spell a word that leads from state 0 to an accepting state."""

    transitions: tuple[tuple[int, int, int], ...]
    """(state, value, next state), at most one for each state and value."""
    accepting: frozenset[int]

    @cached_property
    def moves(self) -> dict[tuple[int, int], int]:
        """The next state for a state and a value."""
        return {(state, value): to for state, value, to in self.transitions}


@dataclass(frozen=True, slots=True)
class Native(_Scoped):
    """A global constraint that is kept whole. `natives.decomposed` says the same in the other kinds.

    A "circuit" lists successors. A "cumulative" lists starts, durations, demands, then the capacity; only starts can
    be negative. An "inverse" lists a permutation of 0..n-1 and then its inverse. In a "distinct", no two variables
    share a value that is not `exempt`. Only a "cumulative" may list a variable twice.
    """

    kind: typing.Literal["circuit", "cumulative", "inverse", "distinct"]
    exempt: frozenset[int] = frozenset()


Constraint: TypeAlias = Clause | Linear | AllDifferent | Product | Table | Automaton | Native


class Source(NamedTuple):
    """Where a flat constraint came from."""

    origin: int
    """The position of the user's constraint."""
    defines: int = -1
    """The helper that it defines, if any. Definitions rule out no value of any other variable."""


@dataclass(frozen=True)
class Rules:
    """A model in flat form.

    Variables are numbered: first the scorable ones, then the user's others, then helpers. A *slot* numbers
    one value of one scorable variable. Literals, tables, automata and per-value weights use only
    *listed* variables, whose domains are small enough to go through value by value.
    """

    lower: tuple[int, ...]
    upper: tuple[int, ...]
    listed: tuple[bool, ...]
    n_scorable: int
    n_user: int
    constraints: tuple[Constraint, ...]
    sources: tuple[Source, ...] = field(compare=False)
    names: Sequence[str] = field(compare=False, repr=False)
    """The user's variable names, for messages."""
    texts: Sequence[str] = field(compare=False, repr=False)
    """The user's constraints as text, for messages."""

    @cached_property
    def sizes(self) -> list[int]:
        """The size of each variable's domain."""
        return [high - low + 1 for low, high in zip(self.lower, self.upper, strict=True)]

    @cached_property
    def starts(self) -> Ints:
        """The first slot of each scorable variable, and then the number of slots."""
        return np.cumsum([0, *self.sizes[: self.n_scorable]], dtype=np.int64)

    @cached_property
    def n_slots(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def lowest(self) -> Ints:
        """The lower bound of each of the user's variables."""
        return np.array(self.lower[: self.n_user], dtype=np.int64)

    @cached_property
    def shifts(self) -> Ints:
        """What to add to a scorable variable's value to get its slot."""
        return self.starts[:-1] - self.lowest[: self.n_scorable]

    @cached_property
    def owners(self) -> Ints:
        """The variable of each slot."""
        return np.repeat(np.arange(self.n_scorable), self.sizes[: self.n_scorable])

    @cached_property
    def indices(self) -> frozenset[int]:
        """The index variables of factors: the only scorable variables that have a definition."""
        return frozenset([source.defines for source in self.sources if 0 <= source.defines < self.n_scorable])

    def row(self, variable: int) -> slice:
        """The slots of a scorable variable."""
        return slice(self.starts.item(variable), self.starts.item(variable + 1))

    def slots(self, values: Ints) -> Ints:
        """The slots that solutions take. Their last axis runs over the user's variables."""
        return values[..., : self.n_scorable] + self.shifts

    def values(self, slots: Ints) -> Ints:
        """The value that each slot stands for."""
        return slots - self.shifts.take(self.owners.take(slots))

    def span(self, terms: Terms) -> tuple[int, int]:
        """The least and greatest sum of some terms."""
        return span(terms, self.lower, self.upper)

    def amounts(self, variable: int, weight: Weight) -> Sequence[int]:
        """What each value of a variable adds to a sum."""
        return amounts(weight, self.lower[variable], self.upper[variable])

    def only(self, positions: Sequence[int]) -> Self:
        """The same variables, under just some of the constraints."""
        constraints = tuple([self.constraints[position] for position in positions])
        return replace(self, constraints=constraints, sources=tuple([self.sources[position] for position in positions]))

    def blame(self, position: int) -> str:
        """Name the user's constraint behind the flat constraint at `position`."""
        return f"The constraint `{self.texts[self.sources[position].origin]}`"


def span(terms: Terms, lower: Sequence[int], upper: Sequence[int]) -> tuple[int, int]:
    """The least and greatest sum of some terms."""
    low = high = 0
    for variable, weight in terms:
        if isinstance(weight, tuple):
            low, high = low + min(weight), high + max(weight)
        elif weight > 0:
            low, high = low + weight * lower[variable], high + weight * upper[variable]
        else:
            low, high = low + weight * upper[variable], high + weight * lower[variable]
    return low, high


def amounts(weight: Weight, low: int, high: int) -> Sequence[int]:
    """What each value in low..high adds to a sum."""
    if isinstance(weight, tuple):
        return weight
    return range(weight * low, weight * (high + 1), weight) if weight else (0,) * (high - low + 1)


def offsets(mask: int) -> list[int]:
    """The positions of the bits that are set."""
    if mask & (mask - 1) == 0:
        return [mask.bit_length() - 1] if mask else []
    return [position for position, bit in enumerate(reversed(bin(mask))) if bit == "1"]
