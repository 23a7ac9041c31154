"""Puzzles."""

import itertools

import cpmpy as cp
import numpy as np


def langford(rng):
    """CSPLib 24: arrange two of each number so that k others stand between the two copies of k."""
    n = 12

    def build():
        number = cp.intvar(1, n, shape=2 * n, name="number")
        position = cp.intvar(0, 2 * n - 1, shape=(n, 2), name="position")
        model = cp.Model(cp.AllDifferent(position))
        for k, (first, second) in enumerate(position, 1):
            model += [second == first + k + 1, number[first] == k, number[second] == k]
        return model, number

    model, number = build()
    model.solve(solver="ortools", num_workers=1, random_seed=int(rng.integers(1000)))
    truth = number.value().astype(int)
    return build, np.array([truth, truth[::-1]])


def black_hole(rng):
    """CSPLib 81: play a short pack from the tops of fans of three, each one rank above or below the last."""
    ranks, suits = 7, 4
    cards = ranks * suits
    while True:
        walk = np.cumsum(np.r_[0, rng.choice((1, -1), cards - 1, p=(0.8, 0.2))]) % ranks
        if (np.bincount(walk, minlength=ranks) == suits).all():
            break
    truth = np.argsort(np.argsort(walk, stable=True))
    fans = truth[np.sort(1 + rng.permutation(cards - 1).reshape(-1, 3))].tolist()
    rank = np.arange(cards) // suits
    neighbours = np.argwhere(np.isin((rank[:, None] - rank) % ranks, (1, ranks - 1))).tolist()

    def build():
        card = cp.intvar(0, cards - 1, shape=cards, name="card")
        turn = cp.intvar(0, cards - 1, shape=cards, name="turn")
        model = cp.Model(card[0] == 0, cp.Inverse(card, turn), [cp.IncreasingStrict(turn[fan]) for fan in fans])
        model += [cp.Table([a, b], neighbours) for a, b in itertools.pairwise(card)]
        return model, card

    return build, truth[None]


def battleships(rng):
    """CSPLib 14: place a fleet so that no ships touch, given the number of filled cells in each row and column."""
    side, fleet = 9, {4: 1, 3: 2, 2: 3, 1: 4}
    berths = {
        length: [
            (slice(r, r + h), slice(c, c + w))
            for h, w in sorted({(1, length), (length, 1)})
            for r in range(side - h + 1)
            for c in range(side - w + 1)
        ]
        for length in fleet
    }

    def around(berth):
        return tuple(slice(max(span.start - 1, 0), span.stop + 1) for span in berth)

    truth = np.zeros((side, side), int)
    for length, count in fleet.items():
        for _ in range(count):
            free = [berth for berth in berths[length] if not truth[around(berth)].any()]
            truth[free[rng.integers(len(free))]] = 1
    # A line is water and runs of at most four cells; the state is the length of the current run.
    runs = [(run, 0, 0) for run in range(5)] + [(run, 1, run + 1) for run in range(4)]

    def build():
        filled = cp.boolvar(shape=(side, side), name="filled")
        model = cp.Model()
        for line, total in zip([*filled, *filled.T], [*truth.sum(1), *truth.sum(0)], strict=True):
            model += [cp.sum(line) == total, cp.Regular(line, runs, 0, list(range(5)))]
        model += [~(filled[:-1, :-1] & filled[1:, 1:]), ~(filled[:-1, 1:] & filled[1:, :-1])]
        for length, count in fleet.items():
            ships = [cp.all(filled[berth]) & (cp.sum(filled[around(berth)]) == length) for berth in berths[length]]
            model += cp.sum(ships) == count
        return model, filled

    return build, truth[None]


def graceful(rng):
    """CSPLib 53: give nodes different labels so that the differences along the edges all differ too."""
    nodes, count = 12, 14
    while True:
        truth = rng.permutation(np.r_[0, count, 1 + rng.permutation(count - 1)[: nodes - 2]])
        choices = [np.argwhere(truth[:, None] - truth == d) for d in range(1, count + 1)]
        if all(len(pairs) for pairs in choices):
            edges = np.array([rng.choice(pairs) for pairs in choices])
            if len(np.unique(edges)) == nodes:
                break
    edges = rng.permutation(np.sort(edges)).tolist()

    def build():
        label = cp.intvar(0, count, shape=nodes, name="label")
        return cp.Model(cp.AllDifferent(label), cp.AllDifferent([abs(label[a] - label[b]) for a, b in edges])), label

    return build, np.array([truth, count - truth])
