"""Check digits as automata over a text's characters, which a search can follow one character at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import cpmpy as cp
import numpy as np

from jointinf.automata.regex import MAX_CELLS, Dfa
from jointinf.errors import TooLargeError
from jointinf.runtime.arrays import Bools, Ints

Registers: TypeAlias = Sequence[Any]
"""Integer arrays that broadcast together. One entry of each makes a state."""

PAD = 0
"""The code of a place past the end of a text."""


class Check(ABC):
    """A machine of a few small registers that start at 0. Subclasses are frozen dataclasses."""

    @property
    @abstractmethod
    def sizes(self) -> tuple[int, ...]:
        """How many values each register takes."""

    @property
    @abstractmethod
    def one_in(self) -> int:
        """Of so many strings with the right layout, one passes."""

    @abstractmethod
    def step(self, characters: str, registers: Registers) -> Registers:
        """The registers, given as columns, after each of the characters. A negative one fails for good."""

    @abstractmethod
    def passes(self, registers: Registers) -> Bools:
        """Whether a string may end so."""

    def constraint(self, codes: list[Any], characters: str) -> Any:
        """The check on CPMpy variables that hold a padded string's code points."""
        return regular(codes, automaton(self, characters), characters)


@lru_cache(maxsize=64)
def automaton(check: Check, characters: str) -> Dfa:
    """A check's table of moves."""
    moves, registers = explore(check.sizes, lambda registers: check.step(characters, registers), MAX_CELLS)
    return Dfa(moves.astype(np.int32), check.passes(registers))


def explore(sizes: Sequence[int], step: Callable[[Registers], Registers], most: int) -> tuple[Ints, Registers]:
    """The moves between the states that can be reached, and each state's registers.

    Raises:
        TooLargeError: Past `most` states times characters.
    """
    number, fresh, layers = {-1: -1, 0: 0}, [0], []
    while fresh:
        after = np.broadcast_arrays(*step(np.unravel_index(np.array(fresh)[:, None], sizes)))
        keys = np.where(np.min(after, axis=0) < 0, -1, np.ravel_multi_index(after, tuple(sizes), mode="clip"))
        distinct, places = np.unique(keys, return_inverse=True)
        fresh = [key for key in distinct.tolist() if key not in number]
        number.update(zip(fresh, range(len(number) - 1, len(number) - 1 + len(fresh)), strict=True))
        if len(number) * keys.shape[1] > most:
            raise TooLargeError(f"An automaton needs more than {most:,} states times characters.")
        layers.append(np.array([number[key] for key in distinct.tolist()], dtype=np.int64)[places])
    return np.concatenate(layers), np.unravel_index(list(number)[1:], sizes)


def regular(codes: list[Any], machine: Dfa, characters: str, *, gaps: bool = False) -> Any:
    """The constraint that an automaton accepts a padded string. With `gaps`, padding may stand anywhere."""
    at, column = np.nonzero(machine.moves >= 0)
    points = [ord(characters[c]) for c in column]
    moves = list(zip(at.tolist(), points, machine.moves[at, column].tolist(), strict=True))
    ends, ended = np.flatnonzero(machine.accepting).tolist(), len(machine.moves)
    if gaps:
        return cp.Regular(codes, moves + [(state, PAD, state) for state in range(ended)], 0, ends)
    return cp.Regular(codes, moves + [(state, PAD, ended) for state in [*ends, ended]], 0, [*ends, ended])
