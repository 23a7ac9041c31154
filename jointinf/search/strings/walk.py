"""Run the A* kernel in short turns: its memory and its pace."""

import math
from typing import Any

import numpy as np

from jointinf.automata.language import Language
from jointinf.deadline import Deadline
from jointinf.errors import TooLargeError
from jointinf.runtime.arrays import Floats, Ints
from jointinf.search.strings import kernels
from jointinf.search.strings.guides import Guide
from jointinf.search.strings.kernels import FOUND, FRESH, FULL, HEAP, NEED, NODES, STOP, TRUSTED, WORK
from jointinf.search.strings.stream import ScoredString

MAX_TABLE_WORK = 200_000_000
"""Most frames times moves of a pattern's automaton."""

MAX_TABLE = 10_000_000
"""Most frames times states of a pattern's automaton."""

MAX_TREE = 32_000_000
"""Most numbers that one search keeps of its prefixes. Past that it stops, as at the end of its budget."""

INTERPRETED_TURN = 8_000
"""The work of one turn in the interpreter."""

SECONDS_INTERPRETED = 1e-6
"""The time of one unit of work in the interpreter."""

LOG_COST = 6
"""How much dearer a step is on logarithms."""


class PrefixWalk:
    """One search under one guide. It takes several lines only to find each one's first string."""

    def __init__(
        self, language: Language, guide: Guide, frames: Floats, logs: bool, offsets: Ints | None = None
    ) -> None:
        self.language, self.guide, self.frames, self.logs = language, guide, frames, logs
        self.offsets = np.array([0, len(frames)]) if offsets is None else offsets
        self.longest = len(frames) if offsets is None else int(np.diff(offsets).max())
        states = len(guide.moves) + 1
        if guide.edges * self.longest > MAX_TABLE_WORK or states * self.longest > MAX_TABLE:
            raise TooLargeError(
                f"{self.longest:,} frames are too many for a pattern of {states:,} states and {guide.edges:,} moves. "
                "Cut the line, narrow the alphabet, or leave long repeats open, as in '.+'."
            )
        table = np.empty((states, self.longest + 1, 3))
        self.tables = table, np.zeros(states, np.bool_), np.empty(states, np.uint32), np.empty((3, guide.edges))
        self.restart(0.0)

    def restart(self, haste: float) -> None:
        """Forget the prefixes, and keep the tables."""
        self.haste, self.counts = haste, np.zeros((len(self.offsets) - 1, STOP + 1), np.int64)
        self.tree = self._tree(256 if len(self.counts) == 1 else 2048)
        self.count: list[int] = [0] * (STOP + 1)
        """The first line's counters."""
        self.full = False
        """Whether the prefixes have taken all the memory that they may."""

    @property
    def bound(self) -> float:
        """No string that is still to come scores more."""
        if self.count[STOP] == FRESH:
            return math.inf
        top: float = self.tree[2].item(0) if self.count[HEAP] else -math.inf
        return top if self.logs else max(top, TRUSTED)

    def turn(self, wanted: int, work: int, deadline: Deadline) -> tuple[list[ScoredString], int]:
        """Up to so many more strings of a lone line, and the work that the prefixes took. May raise `TimeUp`."""
        if self.count[STOP] == FULL and not self._grow():
            self.full = True
            return [], 0
        strings, scores = self.run(wanted, work, self.count[NEED], deadline)
        self.count = self.counts[0].tolist()
        found = self.count[FOUND]
        return candidates(strings[0, :found], scores[0, :found]), self.count[WORK] * (LOG_COST if self.logs else 1)

    def run(self, wanted: int, work: int, tabling: int, deadline: Deadline) -> tuple[Any, Floats]:
        """Each line's new strings as code points, and their log-likelihoods and penalties.

        In the interpreter, each line does no more than so much `tabling` and a short turn.
        """
        length = max(1, min(self.longest, self.language.most or self.longest))
        strings, scores = (
            np.zeros((len(self.counts), wanted, length), np.uint32),
            np.empty((len(self.counts), wanted, 2)),
        )
        checks, memory, results = self.language.check_tables, (self.tables, self.tree), (self.counts, strings, scores)
        arguments = self.frames, self.offsets, self.logs, self.guide.arrays, checks, memory, results
        pace = math.ceil(work / LOG_COST) if self.logs else work, MAX_TABLE_WORK, self.haste
        brief = min(work, INTERPRETED_TURN), tabling, self.haste
        kernels.search.turn((INTERPRETED_TURN + tabling) * SECONDS_INTERPRETED, deadline, arguments, pace, brief)
        return strings, scores

    def _tree(self, nodes: int) -> tuple[Any, ...]:
        entries = nodes * min(len(self.language.codes), 32) + len(self.language.codes)
        records = np.empty((nodes, kernels.CHECKS + len(self.language.checks)), np.int64)
        masses = np.empty((nodes, self.longest + 3))
        return records, masses, np.empty(entries), np.empty(entries, np.int64), np.empty(self.longest + 1)

    def _grow(self) -> bool:
        nodes = min(4 * len(self.tree[0]), MAX_TREE // (self.longest + 3 + 2 * min(len(self.language.codes), 32)))
        if nodes <= len(self.tree[0]):
            return False
        old, self.tree = self.tree, self._tree(nodes)
        for source, target, used in zip(old, self.tree, (NODES, NODES, HEAP, HEAP), strict=False):
            target[: self.count[used]] = source[: self.count[used]]
        return True


def candidates(strings: Any, scores: Floats) -> list[ScoredString]:
    """What the kernel wrote, as objects."""
    spelt = strings.view(f"U{strings.shape[1]}").tolist()
    return [ScoredString(string, *score) for (string,), score in zip(spelt, scores.tolist(), strict=True)]
