"""Tours, given as the successor of each stop."""

import cpmpy as cp
import numpy as np


def successors(order):
    return np.roll(order, -1)[np.argsort(order)]


def salesman(rng):
    """A tour of 20 cities in the plane, within a bound on its length."""
    cities = 20
    points = rng.uniform(0, 100, size=(cities, 2))
    distance = np.linalg.norm(points[:, None] - points, axis=-1).round().astype(int)

    def nearest_neighbour(first):
        order = [first]
        while len(order) < cities:
            order.append(min((c for c in range(cities) if c not in order), key=lambda c: distance[order[-1], c]))
        return successors(order)

    truths = rng.permutation(np.unique([nearest_neighbour(city) for city in range(cities)], axis=0))[:8]
    bound = int(distance[np.arange(cities), truths].sum(1).max())

    def build():
        following = cp.intvar(0, cities - 1, shape=cities, name="next")
        length = cp.sum(cp.cpm_array(row)[to] for row, to in zip(distance, following, strict=True))
        return cp.Model(cp.Circuit(following), length <= bound), following

    return build, truths


def knights_tour(rng):
    """A closed knight's tour of a chessboard."""
    n = 8
    rows, columns = np.divmod(np.arange(n * n), n)
    moves = [np.flatnonzero(abs((rows - r) * (columns - c)) == 2).tolist() for r, c in np.ndindex(n, n)]

    def build():
        jump = cp.intvar(0, n * n - 1, shape=n * n, name="jump")
        return cp.Model(cp.Circuit(jump), [cp.InDomain(to, ok) for to, ok in zip(jump, moves, strict=True)]), jump

    # Warnsdorff's rule with random ties, until there are eight tours that close.
    tours = []
    while len(tours) < 8:
        order = [int(rng.integers(n * n))]
        while free := [square for square in moves[order[-1]] if square not in order]:
            order.append(min(free, key=lambda square: len(set(moves[square]) - set(order)) + rng.random()))
        if len(order) == n * n and order[0] in moves[order[-1]]:
            tours.append(successors(order))
    return build, np.unique(tours, axis=0)
