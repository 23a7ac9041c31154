"""Combinatorial designs."""

import itertools

import cpmpy as cp
import numpy as np


def golfers(rng):
    """CSPLib 10: put golfers in groups each week so that no two play together twice."""
    groups, size, weeks = 5, 3, 3
    players = groups * size
    seat, first = np.divmod(np.arange(players), groups)
    plan = np.array([(first + week * seat) % groups for week in range(weeks)])

    def build():
        group = cp.intvar(0, groups - 1, shape=(weeks, players), name="group")
        model = cp.Model([cp.GlobalCardinalityCount(week, list(range(groups)), [size] * groups) for week in group])
        model += [cp.sum(group[:, a] == group[:, b]) <= 1 for a, b in itertools.combinations(range(players), 2)]
        return model, group

    shuffled = [plan[:, rng.permutation(players)] for _ in range(8)]
    return build, np.array([[rng.permutation(groups)[week] for week in each] for each in shuffled])


def covering_array(rng):
    """CSPLib 45: binary tests in which any three parameters take all eight combinations of values."""
    tests, parameters = 12, 5
    residues = np.isin(np.arange(11), np.arange(11) ** 2 % 11)
    paley = np.array([np.zeros(11), *[np.roll(residues, shift) for shift in range(11)]], int)

    def build():
        value = cp.boolvar(shape=(tests, parameters), name="value")
        model = cp.Model()
        for a, b, c in itertools.combinations(value.T, 3):
            for i, j, k in itertools.product((0, 1), repeat=3):
                model += cp.any((a if i else ~a) & (b if j else ~b) & (c if k else ~c))
        return model, value

    arrays = [rng.permutation(paley)[:, rng.permutation(11)[:parameters]] for _ in range(8)]
    return build, np.array(arrays) ^ rng.integers(2, size=(8, 1, parameters))


def costas(rng):
    """CSPLib 76: a permutation in which the vectors between pairs of marks all differ."""
    prime, root = 13, 2
    n = prime - 1
    welch = np.array([pow(root, i, prime) for i in range(n)])

    def build():
        row = cp.intvar(1, n, shape=n, name="row")
        return cp.Model(cp.AllDifferent(row), [cp.AllDifferent(row[d:] - row[:-d]) for d in range(1, n - 1)]), row

    return build, np.array([np.roll(welch, shift) for shift in rng.permutation(n)[:8]])
