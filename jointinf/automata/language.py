"""The strings that a text allows, and how a recogniser's labels count toward them."""

import math
import re
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from jointinf.automata.checks import Check, Registers, automaton, explore
from jointinf.automata.regex import MAX_CELLS, Dfa, dfa, lengths, named_characters
from jointinf.automata.syntax import Regex
from jointinf.errors import TooLargeError

MAX_ALPHABET = 20_000
"""Most distinct characters of a text."""

MAX_LENGTH = 1_000
"""Largest `max_length` of a text."""


class Definition(NamedTuple):
    """All that decides a language."""

    pattern: Regex
    max_length: int | None
    alphabet: str
    ignore: frozenset[str]
    aliases: tuple[tuple[str, str], ...]
    checks: tuple[Check, ...]
    misprint: float


class Language:
    """A pattern's automaton over the characters that it can use, and the checks beside it."""

    def __init__(self, definition: Definition) -> None:
        pattern, limit, alphabet, ignore, aliases, self.checks, misprint = definition
        self.named = named = named_characters(pattern)
        self.counts_as = dict.fromkeys(ignore - named, "")
        """What each label that is ignored or aliased stands for: a character, or "" for the blank."""
        self.counts_as |= {label: self.counts_as.get(to, to) for label, to in aliases}
        offered = sorted((set(alphabet) - (self.counts_as.keys() - set(self.counts_as.values())) | named) - {"\0"})
        if len(offered) > MAX_ALPHABET:
            raise TooLargeError(f"A text may have {MAX_ALPHABET:,} distinct characters, not {len(offered):,}.")
        self.least, self.most = lengths(pattern)
        machine = dfa(pattern, tuple(offered), limit)
        if limit is not None and (self.most is None or self.most > limit):
            machine, self.most = _shortened(machine, limit), limit
        if not machine.accepting.any():
            length = "" if limit is None else f" within max_length={limit}"
            raise ValueError(f"No string over the alphabet matches {pattern!r}{length}.")
        used = np.flatnonzero((machine.moves >= 0).any(0))
        self.characters = "".join([offered[column] for column in used])
        self.pattern = Dfa(machine.moves[:, used], machine.accepting)
        self.columns = {character: column for column, character in enumerate(self.characters)}
        self.codes = np.array([0, *map(ord, self.characters)], dtype=np.uint32)
        """The code point of each column of added-up frames. The blank comes first."""
        # Strings that pass share 1 - misprint evenly, and the many more that fail share the rest.
        failing = math.prod(check.one_in for check in self.checks) - 1
        self.penalty = math.log((1 - misprint) * failing / misprint) if misprint and failing else math.inf
        """The nats that a string pays for failing the checks."""

    @cached_property
    def machines(self) -> list[Dfa]:
        return [automaton(check, self.characters) for check in self.checks]

    @cached_property
    def check_tables(self) -> tuple[Any, ...]:
        """The checks' automata in one table, as the kernels read it. State 0 has failed for good."""
        firsts = np.cumsum([1] + [len(machine.moves) for machine in self.machines])
        steps = np.zeros((firsts[-1], len(self.codes)), dtype=np.uint32)
        for first, (moves, _) in zip(firsts, self.machines, strict=False):
            steps[first : first + len(moves), 1:] = np.where(moves < 0, 0, moves + first)
        passes = np.concatenate([np.zeros(1, dtype=bool), *(machine.accepting for machine in self.machines)])
        return steps, passes, firsts[:-1].astype(np.uint32), self.codes, self.penalty

    @cached_property
    def _replaced(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, sorted(self.counts_as, key=len, reverse=True))) or "(?!)")

    def normalised(self, printed: str) -> str:
        """A string without what is ignored, and with its aliases replaced."""
        return self._replaced.sub(lambda match: self.counts_as[match[0]], printed)

    def matches(self, string: str) -> bool:
        """Whether a normalised string fits the pattern, whatever the checks say."""
        return self._accepts(self.pattern, string)

    def passes(self, string: str) -> bool:
        """Whether a string that fits the pattern passes the built-in checks."""
        return all(self._accepts(machine, string) for machine in self.machines)

    def price(self, string: str) -> float:
        """The nats that a normalised string pays: 0, `penalty` if it fails a check, or infinity off the pattern."""
        if not self.matches(string):
            return math.inf
        return 0.0 if self.passes(string) else self.penalty

    def could_hold(self, part: str) -> bool:
        """Whether a normalised string occurs within some match of the pattern."""
        if not all(character in self.columns for character in part):
            return False
        states = np.arange(len(self.pattern.moves))
        for character in part:
            states = self.pattern.moves[states, self.columns[character]]
            states = states[states >= 0]
        return bool(len(states))

    def _accepts(self, machine: Dfa, string: str) -> bool:
        state = 0
        for character in string:
            if character not in self.columns or (state := machine.moves.item(state, self.columns[character])) < 0:
                return False
        return bool(machine.accepting[state])


@lru_cache(maxsize=64)
def language(definition: Definition) -> Language:
    """Texts that differ only in name share their tables."""
    return Language(definition)


def _shortened(machine: Dfa, limit: int) -> Dfa:
    """The automaton of the matches of at most so many characters."""

    def step(registers: Registers) -> Registers:
        state, length = registers
        return machine.moves[state[:, 0]], np.where(length < limit, length + 1, -1)

    moves, (states, _) = explore((len(machine.moves), limit + 1), step, MAX_CELLS)
    return Dfa(moves.astype(np.int32), machine.accepting[states])
