"""Scheduling problems."""

import itertools

import cpmpy as cp
import numpy as np


def meetings(rng):
    """CSPLib 46: time the meetings so that everyone can attend theirs and travel between them."""
    count, slots = 22, 18
    truth, length = rng.integers(slots, size=count), rng.integers(1, 3, size=count)
    sites = rng.integers(2, size=(count, 2))
    travel = np.abs(sites[:, None] - sites).sum(2)
    diaries = []
    for _ in range(12):
        diary = []
        for a in rng.permutation(count).tolist():
            if all(
                max(truth[a] - truth[b] - length[b], truth[b] - truth[a] - length[a]) >= travel[a, b] for b in diary
            ):
                diary.append(a)
        diaries.append(sorted(diary[:5]))
    pairs = sorted({pair for diary in diaries for pair in itertools.combinations(diary, 2)})

    def build():
        start = cp.intvar(0, slots - 1, shape=count, name="start")
        end = start + length
        model = cp.Model([cp.NoOverlap(start[diary], length[diary], end[diary]) for diary in diaries])
        for a, b in pairs:
            if travel[a, b]:
                model += (end[a] + travel[a, b] <= start[b]) | (end[b] + travel[a, b] <= start[a])
        return model, start

    return build, truth[None]


def curriculum(rng):
    """CSPLib 30: put courses in periods, after their prerequisites, with a balanced load in each period."""
    courses, periods = 46, 8
    truth, credit = rng.permutation(np.arange(courses) % periods), rng.integers(1, 6, size=courses)
    loads = np.bincount(truth, credit).astype(int)
    ordered = np.argwhere(np.isin(truth - truth[:, None], (1, 2)))
    prerequisites = rng.choice(ordered, 36, replace=False).tolist()

    def build():
        period = cp.intvar(0, periods - 1, shape=courses, name="period")
        load = cp.intvar(0, int(credit.sum()), shape=periods, name="load")
        model = cp.Model([period[a] < period[b] for a, b in prerequisites])
        for p in range(periods):
            model += load[p] == cp.sum((period == p) * credit)
            model += [cp.Count(period, p) >= 5, cp.Count(period, p) <= 7]
        model += cp.max(load) - cp.min(load) <= int(np.ptp(loads))
        return model, period

    return build, truth[None]


def rehearsal(rng):
    """CSPLib 39: order the pieces so that the players, who stay from their first to their last, wait little."""
    pieces, players = 15, 5
    truth, length = rng.permutation(pieces), rng.integers(1, 6, size=pieces)
    plays, waiting = np.zeros((players, pieces), int), 0
    for row in plays:
        first = rng.integers(pieces - 7)
        stay = truth[first : first + 8]
        row[stay] = [1, *(rng.random(6) < 0.7), 1]
        waiting += int(length[stay] @ (1 - row[stay]))

    def build():
        order = cp.intvar(0, pieces - 1, shape=pieces, name="piece")
        slot = cp.intvar(0, pieces - 1, shape=pieces, name="slot")
        waits = []
        for row in plays:
            arrives, leaves = cp.min(slot[row == 1]), cp.max(slot[row == 1])
            waits += [length[p] * ((arrives < slot[p]) & (slot[p] < leaves)) for p in np.flatnonzero(row == 0)]
        return cp.Model(cp.Inverse(order, slot), cp.sum(waits) <= waiting + 5), order

    return build, np.array([truth, truth[::-1]])


def lot_sizing(rng):
    """CSPLib 58: make one item a period or none (0), meeting due dates within a budget for stock and changeovers."""
    periods, items = 30, 4
    truth = np.repeat(rng.permutation(np.arange(periods) % (items + 1)), rng.integers(1, 4, size=periods))[:periods]
    due = np.zeros((items + 1, periods), int)
    np.add.at(due, (truth, np.minimum(np.arange(periods) + rng.integers(4, size=periods), periods - 1)), 1)
    change = rng.integers(2, 10, size=(items + 1, items + 1)) * (1 - np.eye(items + 1, dtype=int))
    stocked = sum(np.cumsum((truth == i) - due[i]).sum() for i in range(1, items + 1))
    budget = int(1.1 * (stocked + sum(change[a, b] for a, b in itertools.pairwise(truth[truth > 0]))))

    def build():
        make = cp.intvar(0, items, shape=periods, name="make")
        setup = cp.intvar(1, items, shape=periods, name="setup")
        stock = cp.intvar(0, periods, shape=(items, periods), name="stock")
        model = cp.Model(stock[:, -1] == 0)
        for t in range(periods):
            model += (make[t] != 0).implies(setup[t] == make[t])
            if t:
                model += (make[t] == 0).implies(setup[t] == setup[t - 1])
            for i, held in enumerate(stock, 1):
                model += held[t] == (held[t - 1] if t else 0) + (make[t] == i) - due[i, t]
        changeovers = [cp.Element(change.ravel(), a * (items + 1) + b) for a, b in itertools.pairwise(setup)]
        model += cp.sum(stock) + cp.sum(changeovers) <= budget
        return model, make

    return build, truth[None]
