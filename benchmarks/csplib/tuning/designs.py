"""Combinatorial designs."""

import itertools

import cpmpy as cp
import numpy as np


def block_design(rng):
    """The incidence matrix of a balanced incomplete block design (7, 7, 3, 3, 1) (CSPLib 028)."""
    fano = np.array([np.roll([1, 1, 0, 1, 0, 0, 0], shift) for shift in range(7)])

    def build():
        member = cp.boolvar(shape=(7, 7), name="member")
        model = cp.Model([cp.sum(row) == 3 for row in member], [cp.sum(block) == 3 for block in member.T])
        model += [cp.sum(a * b) == 1 for a, b in itertools.combinations(member, 2)]
        return model, member

    return build, np.array([fano[np.ix_(rng.permutation(7), rng.permutation(7))] for _ in range(8)])


def schur(rng):
    """Balls 1 to 30 in four boxes, with no x, y and x + y all in one box (CSPLib 015)."""
    balls, boxes = 30, 4
    triples = [(x - 1, y - 1, x + y - 1) for x in range(1, balls) for y in range(x, balls - x + 1)]

    def build():
        box = cp.intvar(0, boxes - 1, shape=balls, name="box")
        return cp.Model([(box[x] != box[z]) | (box[y] != box[z]) for x, y, z in triples]), box

    # Schur's construction: a sum-free partition of n balls gives one of 3n + 1 with one more box.
    partition = []
    for new in range(boxes):
        partition = [*partition, *[new] * (len(partition) + 1), *partition]
    names = rng.permutation(list(itertools.permutations(range(boxes))))[:8]
    return build, names[:, partition[:balls]]


def golomb(rng):
    """Nine marks on a ruler of length at most 55, with all differences distinct (CSPLib 006)."""
    marks, length = 9, 55

    def build():
        mark = cp.intvar(0, length, shape=marks, name="mark")
        differences = [b - a for a, b in itertools.combinations(mark, 2)]
        return cp.Model(mark[0] == 0, cp.IncreasingStrict(mark), cp.AllDifferent(differences)), mark

    # The shortest ruler of nine marks, the shortest of ten without one of its marks, and their mirror images.
    ten = np.array([0, 1, 6, 10, 23, 26, 34, 41, 53, 55])
    rulers = np.array([[0, 1, 5, 12, 25, 27, 35, 41, 44], ten[:-1], ten[1:] - ten[1], np.delete(ten, 4)])
    return build, rng.permutation(np.concatenate([rulers, rulers[:, -1:] - rulers[:, ::-1]]))


def quasigroup(rng):
    """A Latin square of order 10 with about 30% of its cells given (CSPLib 067)."""
    n = 10
    square = rng.permutation(n)[np.add.outer(rng.permutation(n), rng.permutation(n)) % n]
    given = rng.random((n, n)) < 0.3

    def build():
        cell = cp.intvar(0, n - 1, shape=(n, n), name="cell")
        model = cp.Model([cp.AllDifferent(line) for line in (*cell, *cell.T)])
        model += cell[given] == square[given]
        return model, cell

    return build, square[None]
