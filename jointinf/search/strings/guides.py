"""Guides: automata that accept a superset of a language. Their backward tables are the heuristic of the A* search."""

import math
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointinf.automata.checks import Registers, explore
from jointinf.automata.language import Language
from jointinf.automata.regex import Dfa
from jointinf.deadline import Deadline, TimeUp
from jointinf.errors import TooLargeError
from jointinf.runtime.arrays import Bools, Floats, Ints
from jointinf.runtime.lazy import Lazy

FINER_CELLS = (40_000, 400_000)
"""Most states times characters of each guide that takes in some of the checks."""

WIDE = 1_000
"""From so many edges on, it pays to tabulate only the branches that the first characters make likely."""


OPENING, OUTLINE = 2, 5
"""How many characters name a branch, and for how many the other branches are told from just any string."""


class Guide(NamedTuple):
    """An automaton whose matches carry log weights, no smaller than those that the language gives them."""

    moves: NDArray[np.int32]
    final: Floats
    """The log weight of ending in each state."""
    exact: bool
    """Whether the weights are the language's own."""
    edges: int
    spans: Ints
    arrays: tuple[Any, ...]
    """The same as `kernels.search` reads it: edges listed by state, and what `_guide` adds."""


@lru_cache(maxsize=64)
def plain(language: Language) -> Guide:
    """The pattern alone."""
    moves, accepting = language.pattern
    return _guide(
        moves, np.where(accepting, 0.0, -math.inf), np.arange(len(moves)), -language.penalty, not language.checks
    )


def finer(language: Language, deadline: Deadline) -> list[Guide]:
    """Guides of growing size, each with as many of the checks as fit. None if they are not built by the deadline."""
    try:
        return _lazily(language).by(deadline) if language.checks else []
    except TimeUp:
        return []


@lru_cache(maxsize=64)
def _lazily(language: Language) -> Lazy[list[Guide]]:
    return Lazy(lambda: _finer(language))


def _finer(language: Language) -> list[Guide]:
    guides: list[Guide] = []
    taken: list[Dfa] = []
    for most in FINER_CELLS:
        guide = None
        for machine in sorted(language.machines, key=lambda machine: len(machine.moves))[len(taken) :]:
            try:
                guide = _product(language, [*taken, machine], most)
            except TooLargeError:
                break
            taken.append(machine)
        guides += [guide] if guide else []
    return guides


@lru_cache(maxsize=256)
def split(language: Language, opening: str) -> tuple[Guide, Guide]:
    """The matches of the pattern that start so, and a small guide that allows all the others."""
    pattern, columns = language.pattern, np.arange(len(language.characters))
    wanted = np.array([*[language.columns[character] for character in opening], -1])

    def step(registers: Registers) -> Registers:
        state, place = registers
        fits = (place == len(opening)) | (wanted[place] == columns)
        return np.where(fits, pattern.moves[state[:, 0]], -1), np.minimum(place + 1, len(opening))

    moves, (states, places) = explore((len(pattern.moves), len(wanted)), step, sys.maxsize)
    final = np.where(pattern.accepting[states] & (places == len(opening)), 0.0, -math.inf)
    branch = _guide(moves.astype(np.int32), final, np.arange(len(moves)), 0.0, not language.checks)
    return branch, _others(pattern, wanted[:-1].tolist())


def _others(pattern: Dfa, opening: list[int]) -> Guide:
    """A state for each place on the opening; then one for each place off it, of which the last allows anything."""
    on, reached = len(opening), np.array([0])
    moves, state = np.full((on + OUTLINE, pattern.moves.shape[1]), -1, np.int32), 0
    for place, column in enumerate(opening):
        moves[place, pattern.moves[state] >= 0] = on + place
        moves[place, column], state = place + 1 if place + 1 < on else -1, pattern.moves[state, column]
    for place in range(on, len(moves) - 1):
        reached = np.setdiff1d(pattern.moves[reached], [-1])
        moves[place, (pattern.moves[reached] >= 0).any(0)] = place + 1
    moves[-1] = len(moves) - 1
    return _guide(moves, np.zeros(len(moves)), np.arange(len(moves)), 0.0, False)


def _product(language: Language, checks: Sequence[Dfa], most: int) -> Guide:
    machines = [language.pattern, *checks]

    def step(registers: Registers) -> Registers:
        return [machine.moves[states[:, 0]] for machine, states in zip(machines, registers, strict=True)]

    moves, registers = explore([len(machine.moves) for machine in machines], step, most)
    matches, *passes = (machine.accepting[states] for machine, states in zip(machines, registers, strict=True))
    final = np.where(matches, np.where(np.all(passes, axis=0), 0.0, -language.penalty), -math.inf)
    twins = np.arange(len(moves))
    if language.penalty < math.inf:
        # A string that has failed a check goes on in a copy of the pattern, whose every end pays.
        copy = np.where(language.pattern.moves < 0, -1, language.pattern.moves + len(moves))
        twins = np.concatenate([registers[0], np.arange(len(copy))]) + len(moves)
        moves = np.concatenate([np.where(moves < 0, copy[registers[0]], moves), copy])
        final = np.concatenate([final, np.where(language.pattern.accepting, -language.penalty, -math.inf)])
    return _guide(moves.astype(np.int32), final, twins, 0.0, len(checks) == len(language.checks))


def _guide(moves: NDArray[np.int32], final: Floats, twins: Any, owed: float, exact: bool) -> Guide:
    """A prefix that has failed a check moves to its state's twin, and `owed` is added to its bound."""
    # One more state allows every string. It stands in for those that are not tabulated yet.
    whole = np.concatenate([moves, np.full((1, moves.shape[1]), len(moves))])
    states, columns = np.nonzero(whole >= 0)
    targets = whole[states, columns]
    starts = np.searchsorted(states, np.arange(len(whole) + 1))
    # For each edge, the end of the run of edges that join the same two states.
    breaks = np.flatnonzero(np.diff(states, append=-1) | np.diff(targets, append=-1)) + 1
    runs = breaks[np.searchsorted(breaks, np.arange(len(states)), side="right")]
    forks = np.zeros(len(whole), dtype=bool)
    if len(states) > WIDE:
        for state in {0, *moves[0].tolist()} - {-1}:
            forks[state] = len(set(moves[state].tolist()) - {-1}) > 2
    ends = np.append(final, 0.0)
    widths = np.ones(len(whole), dtype=np.int64)
    np.maximum.at(widths, np.concatenate([states, targets]), np.tile(columns + 2, 2))
    # A twin may be entered at any time.
    entered = np.isin(np.arange(len(whole)), [0, len(moves), *twins[twins != np.arange(len(twins))]])
    spans = np.stack([_distances(entered, states, targets), _distances(ends > -math.inf, targets, states), widths], 1)
    indices = (array.astype(np.uint32) for array in (starts, columns + 1, targets, runs, twins))
    return Guide(np.ascontiguousarray(moves), final, exact, len(states), spans, (*indices, spans, ends, forks, owed))


def _distances(origins: Bools, sources: Ints, targets: Ints) -> Ints:
    """The fewest edges from an origin to each state. Where there is no way, a number that is too small."""
    distances, reached, layer = np.zeros(len(origins), dtype=np.int64), origins.copy(), origins
    sources, targets = np.divmod(np.unique(sources.astype(np.int64) * len(origins) + targets), len(origins))
    while layer.any():
        distances += ~reached
        layer = np.bincount(targets[layer[sources]], minlength=len(origins)).astype(bool) & ~reached
        reached |= layer
    return distances
