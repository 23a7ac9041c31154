"""Turn a regular expression into a deterministic automaton over labels, with the meaning of `re.fullmatch`."""

import re
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointinf.automata.derivatives import Matcher, State, span, walk
from jointinf.automata.syntax import Character, Regex, parse
from jointinf.errors import TooLargeError

MAX_STATES = 20_000
"""Most states of a pattern's automaton."""

MAX_CELLS = 50_000_000
"""Most states times labels."""

MAX_WORK = 3_000_000
"""Most steps spent on one automaton. Ambiguous repeats can make each of a few states very large."""

MINIMISING_WORK = 2_000_000
"""Most cells that minimising may read."""


class Dfa(NamedTuple):
    """A deterministic automaton that starts in state 0. Its arrays are shared, so they are read-only."""

    moves: NDArray[np.int32]
    """States by labels: the next state, or -1 where no match can follow."""
    accepting: NDArray[np.bool_]


@lru_cache(maxsize=16)
def dfa(regex: Regex, labels: tuple[str, ...], length: int | None, *, any_longer: bool = False) -> Dfa:
    """The automaton of the sequences of labels that, joined, match a whole regular expression.

    Every state but the start leads to a match.

    Args:
        regex: The expression.
        labels: The text of each label, of any length.
        length: The most labels that will be read, or None. A longer match may be rejected.
        any_longer: Whether a longer sequence may also be accepted without matching, which saves states.

    Raises:
        TooLargeError: Past `MAX_STATES`.
    """
    moves, accepting, group = _explore(regex, labels, length, any_longer)
    moves, accepting = _minimised(*_trimmed(moves, accepting))
    if len(moves) * len(labels) > MAX_CELLS:
        raise _too_large(regex, f"{len(moves):,} states for each of {len(labels):,} labels, past {MAX_CELLS:,} in all")
    machine = Dfa(moves.take(group, axis=1), accepting)
    machine.moves.flags.writeable = machine.accepting.flags.writeable = False
    return machine


def lengths(regex: Regex) -> tuple[int, int | None]:
    """The least and most characters of a match; None if there is no most. Look-aheads may narrow them further."""
    return span(parse(regex))


def named_characters(regex: Regex) -> set[str]:
    """The characters in a pattern's literals and non-negated classes, in both cases where it ignores case."""
    named: set[str] = set()
    for node in set(walk(parse(regex), into_refusals=False)):
        if isinstance(node, Character):
            spelt = "".join(chr(code) for codes in node.spelt for code in codes)
            other_case = "".join(c for c in map(str.swapcase, spelt) if len(c) == 1) * bool(node.flags & re.IGNORECASE)
            named.update(spelt, re.findall(node.source, other_case, node.flags))
    return named


def _too_large(regex: Regex, what: str) -> TooLargeError:
    return TooLargeError(
        f"The pattern {getattr(regex, 'pattern', regex)!r} needs {what}. "
        "Shorten its counted repeats, above all those that follow an open one, as in '.*1.{20}'."
    )


def _explore(
    regex: Regex, labels: tuple[str, ...], length: int | None, any_longer: bool
) -> tuple[NDArray[np.int32], NDArray[np.bool_], list[int]]:
    """The moves by groups of labels that behave alike, the accepting states, and each label's group."""
    work = 0

    def spend(amount: int) -> None:
        nonlocal work
        if (work := work + amount) > MAX_WORK:
            raise _too_large(regex, f"more than {MAX_WORK:,} steps to build")

    widest = max(map(len, labels), default=0)
    horizon = length * widest if any_longer and length is not None else None
    matcher = Matcher(parse(regex), "".join(dict.fromkeys("".join(labels))), horizon, spend)
    words: dict[tuple[int, ...], int] = {}
    group = [words.setdefault(tuple([matcher.kind[c] for c in label]), len(words)) for label in labels]

    # Breadth first, so that a state is expanded where it has the most labels left.
    number, reached, rows = {matcher.start: 0}, [(matcher.start, 0)], []
    for state, depth in reached:
        spend(len(words) // 4)
        room = None if length is None else (length - depth - 1) * widest
        row = np.full(len(words), -1, dtype=np.int32)
        for word, column in words.items():
            if (to := _after(matcher, state, word, room)) is not None:
                if to not in number:
                    number[to] = len(reached)
                    reached.append((to, depth + 1))
                row[column] = number[to]
        rows.append(row)
        if len(reached) > MAX_STATES:
            raise _too_large(regex, f"more than {MAX_STATES:,} states")
    return np.array(rows), np.array([matcher.accepts(state) for state in number]), group


def _after(matcher: Matcher, state: State, word: tuple[int, ...], room: int | None) -> State | None:
    """The state after a label, without the threads that cannot end within `room` more characters."""
    for kind in word:
        if (moved := matcher.moves(state).get(kind)) is None:
            return None
        state = moved
    if room is None or not word:
        return state
    threads = frozenset([thread for thread in state[0] if (thread.todo.need if thread.todo else 0) <= room])
    return (threads, state[1]) if threads else None


def _trimmed(moves: NDArray[np.int32], accepting: NDArray[np.bool_]) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
    """Only the states that lead to a match; the start alone if there are none."""
    sources = defaultdict(list)
    for state, row in enumerate(moves.tolist()):
        for to in set(row):
            sources[to].append(state)
    live, stack = accepting.copy(), np.flatnonzero(accepting).tolist()
    while stack:
        found = [state for state in sources[stack.pop()] if not live[state]]
        live[found] = True
        stack += found
    number = np.append(np.where(live, np.cumsum(live) - 1, -1), -1).astype(np.int32)
    live[0] = True
    return number[moves[live]], accepting[live]


def _minimised(moves: NDArray[np.int32], accepting: NDArray[np.bool_]) -> tuple[NDArray[np.int32], NDArray[np.bool_]]:
    """Merge the states that accept the same (Moore's algorithm), unless that takes too many rounds."""
    # The last entry is the block of the dead state, -1.
    block, count = np.append(accepting, -1).astype(np.int32), 0
    for _ in range(MINIMISING_WORK // (moves.size + 20 * len(moves))):
        rows = np.column_stack([block[:-1], block[moves]])
        numbers: dict[bytes, int] = {}
        keys = rows.view(f"V{rows[0].nbytes}").ravel().tolist()
        block[:-1] = [numbers.setdefault(key, len(numbers)) for key in keys]
        if len(numbers) == count:
            first = np.unique(block[:-1], return_index=True)[1]
            return block[moves[first]], accepting[first]
        count = len(numbers)
    return moves, accepting
