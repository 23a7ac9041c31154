"""Packing problems."""

import itertools

import cpmpy as cp
import numpy as np


def perfect_square(rng):
    """CSPLib 9: tile a square with given smaller squares, here eleven in a side of 13, so some sizes repeat."""
    side = 13
    sizes = np.array([7, 6, 6, 4, 3, 3, 2, 2, 2, 1, 1])

    def build():
        corner = cp.intvar(0, side - 1, shape=(2, len(sizes)), name="corner")
        x, y = corner
        model = cp.Model(x + sizes <= side, y + sizes <= side)
        model += [cp.Cumulative(start, sizes, start + sizes, sizes, side) for start in corner]
        for a, b in itertools.combinations(range(len(sizes)), 2):
            model += cp.any([s[i] + sizes[i] <= s[j] for s in (x, y) for i, j in ((a, b), (b, a))])
        return model, corner

    model, corner = build()
    model.solve(solver="ortools", num_workers=1, random_seed=int(rng.integers(1000)))
    xs, ys = ([start, side - sizes - start] for start in corner.value().astype(int))
    return build, np.array([pair for x in xs for y in ys for pair in ((x, y), (y, x))])


def slabs(rng):
    """CSPLib 38: put orders on slabs of a few sizes, with at most two colours on a slab and little steel wasted."""
    orders, count, colours, sizes = 24, 7, 10, np.array([0, 12, 18, 25, 32])
    truth = rng.permutation(np.arange(orders) % count)
    weight = rng.integers(2, 9, size=orders)
    colour = rng.integers(colours, size=(count, 2))[truth, rng.integers(2, size=orders)]
    waste = np.array([sizes[sizes >= load].min() - load for load in range(sizes[-1] + 1)])
    limit = int(waste[np.bincount(truth, weight).astype(int)].sum())

    def build():
        slab = cp.intvar(0, count - 1, shape=orders, name="slab")
        load = cp.intvar(0, int(sizes[-1]), shape=count, name="load")
        model = cp.Model(cp.sum([cp.Element(waste, each) for each in load]) <= limit)
        for s in range(count):
            model += load[s] == cp.sum((slab == s) * weight)
            model += cp.sum([cp.any(slab[colour == c] == s) for c in np.unique(colour)]) <= 2
        return model, slab

    return build, np.array([rng.permutation(count)[truth] for _ in range(8)])


def vessel(rng):
    """CSPLib 8: lay containers on a deck, either way round, keeping dangerous classes apart."""
    side, count, gap = 12, 9, 2
    boxes = [np.array([[0, 0], [side, side]])]
    while len(boxes) < count + 2:
        boxes.sort(key=lambda box: box[1].prod())
        first, second = boxes[-1], boxes[-1].copy()
        axis = first[1].argmax()
        cut = rng.integers(2, first[1, axis] - 1)
        first[1, axis] = cut
        second[:, axis] += [cut, -cut]
        boxes.append(second)
    low, size = rng.permutation(boxes)[:count].transpose(1, 0, 2)
    clear = (low[:, None] - low - size).max(2)
    distant = np.maximum(clear, clear.T) >= gap
    first = np.arange(count) < 2
    second = distant[first].all(0)
    apart = gap * (np.outer(first, second) | np.outer(second, first))

    def build():
        corner = cp.intvar(0, side - 1, shape=(count, 2), name="corner")
        extent = cp.intvar(1, side, shape=(count, 2), name="extent")
        end = corner + extent
        model = cp.Model(end <= side)
        model += [cp.Table(extent[i], [size[i].tolist(), size[i, ::-1].tolist()]) for i in range(count)]
        for a, b in itertools.combinations(range(count), 2):
            model += cp.any([end[i, k] + apart[a, b] <= corner[j, k] for k in (0, 1) for i, j in ((a, b), (b, a))])
        return model, corner

    images = [np.where(flip, side - size - low, low) for flip in itertools.product((False, True), repeat=2)]
    return build, np.array(images + [image[:, ::-1] for image in images])


def tanks(rng):
    """CSPLib 51: give each tank of a ship a cargo or none (0), with room for all and no unsafe neighbours."""
    shape, cargoes = (16, 3), 12
    truth = rng.permutation(np.arange(np.prod(shape)) % (cargoes + 1)).reshape(shape)
    capacity = 10 * rng.integers(30, 100, size=shape)
    volume = (0.9 * np.bincount(truth.ravel(), capacity.ravel())).astype(int)
    place = np.arange(truth.size).reshape(shape)
    walls = np.r_[np.c_[place[:, :-1].ravel(), place[:, 1:].ravel()], np.c_[place[:-1].ravel(), place[1:].ravel()]]
    safe = np.eye(cargoes + 1, dtype=bool) | (rng.random((cargoes + 1, cargoes + 1)) < 0.2)
    safe[0] = safe[*truth.ravel()[walls].T] = True
    pairs = np.argwhere(safe | safe.T).tolist()
    banned = [(t, c) for t, c in rng.integers((0, 1), (truth.size, cargoes + 1), size=(60, 2)) if truth.flat[t] != c]

    def build():
        cargo = cp.intvar(0, cargoes, shape=shape, name="cargo")
        tank = cargo.ravel()
        model = cp.Model([cp.Table(tank[wall], pairs) for wall in walls], [tank[t] != c for t, c in banned])
        model += [cp.sum((cargo == c) * capacity) >= volume[c] for c in range(1, cargoes + 1)]
        return model, cargo

    return build, truth[None]
