"""Puzzles on boards and series."""

import itertools

import cpmpy as cp
import numpy as np


def queens(rng):
    """The column of the queen in each row of a 24 by 24 board (CSPLib 054)."""
    n = 24
    rows = np.arange(n)

    def build():
        queen = cp.intvar(0, n - 1, shape=n, name="queen")
        return cp.Model(cp.AllDifferent(queen), cp.AllDifferent(queen + rows), cp.AllDifferent(queen - rows)), queen

    def clashes(columns):
        return 2 * n - len(set(columns + rows)) - len(set(columns - rows))

    # Random swaps that add no clash, from new starts until there are eight solutions.
    truths = []
    while len(truths) < 8:
        columns = rng.permutation(n)
        left = clashes(columns)
        for a, b in rng.integers(n, size=(3000, 2)):
            swapped = columns.copy()
            swapped[a], swapped[b] = columns[b], columns[a]
            if (after := clashes(swapped)) <= left:
                columns, left = swapped, after
            if not left:
                truths.append(columns)
                break
    return build, np.array(truths)


def magic_square(rng):
    """A magic square of order 5 (CSPLib 019)."""
    n = 5
    total = n * (n * n + 1) // 2

    def build():
        cell = cp.intvar(1, n * n, shape=(n, n), name="cell")
        lines = [*cell, *cell.T, cell.diagonal(), np.fliplr(cell).diagonal()]
        return cp.Model(cp.AllDifferent(cell), [cp.sum(line) == total for line in lines]), cell

    # Two orthogonal diagonal Latin squares are the two digits in base n, however each is relabelled.
    rows, columns = np.indices((n, n))
    high, low = (rows + 2 * columns) % n, (2 * rows + columns) % n
    return build, np.unique([n * rng.permutation(n)[high] + rng.permutation(n)[low] + 1 for _ in range(8)], axis=0)


def nonogram(rng):
    """A 12 by 12 picture with given runs of filled cells in each row and column (CSPLib 012)."""
    picture = (rng.random((12, 12)) < 0.5).astype(int)

    def automaton(line):
        """State i has read the first i cells of the runs written with single gaps, and may stay put in a gap."""
        pattern = [0]
        for filled, run in itertools.groupby(line):
            if filled:
                pattern += [1] * len(list(run)) + [0]
        transitions = [(f"s{i}", value, f"s{i + 1}") for i, value in enumerate(pattern[1:])]
        transitions += [(f"s{i}", 0, f"s{i}") for i, value in enumerate(pattern) if not value]
        return transitions, "s0", [f"s{i}" for i in range(len(pattern))][-2:]

    clues = [automaton(line) for line in (*picture, *picture.T)]

    def build():
        cell = cp.boolvar(shape=picture.shape, name="cell")
        return cp.Model([cp.Regular(line, *clue) for line, clue in zip((*cell, *cell.T), clues, strict=True)]), cell

    return build, picture[None]


def all_interval(rng):
    """An order of 15 pitches in which the intervals between neighbours all differ (CSPLib 007)."""
    n = 15

    def build():
        pitch = cp.intvar(0, n - 1, shape=n, name="pitch")
        interval = cp.intvar(1, n - 1, shape=n - 1, name="interval")
        model = cp.Model(cp.AllDifferent(pitch), cp.AllDifferent(interval))
        model += [interval[i] == abs(pitch[i + 1] - pitch[i]) for i in range(n - 1)]
        return model, pitch

    # The zigzag, its rotation at the interval that equals the gap between its ends, and their reflections.
    zigzag = np.array([n - 1 - i // 2 if i % 2 else i // 2 for i in range(n)])
    series = np.array([zigzag, np.roll(zigzag, zigzag[-1] - n)])
    series = np.concatenate([series, series[:, ::-1]])
    return build, rng.permutation(np.concatenate([series, n - 1 - series]))
