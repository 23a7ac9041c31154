"""`auto` against the named backends, on models of other kinds, with sharp and with flat scores."""

import functools
import itertools

import cpmpy as cp
import numpy as np
import ours
import sudoku
from harness import Job, load_kernels, race, target

TIME_LIMIT = 3.0
ITEMS = 4
ACCURACY = {"sharp": 0.97, "flat": 0.6}
"""How often the simulated classifier is right. Its logits are calibrated."""


def grid(rng, box):
    n = box * box
    rows, columns = np.indices((n, n))
    lines = [np.concatenate([box * b + rng.permutation(box) for b in rng.permutation(box)]) for _ in range(2)]
    return rng.permutation(n)[(box * rows + rows // box + columns) % n][np.ix_(*lines)] + 1


def large_sudoku(rng, box, share):
    truth = grid(rng, box)
    return lambda: sudoku.build(box), truth, rng.random(truth.shape) < share


def killer(rng):
    truth, order = grid(rng, 3), np.arange(81).reshape(9, 9)
    order[1::2] = order[1::2, ::-1]
    cuts = np.cumsum(rng.integers(2, 5, size=40))
    cages = np.split(order.ravel(), cuts[cuts < 80])

    def build():
        model, cells = sudoku.build()
        return model + [cp.sum(cells.ravel()[cage]) == truth.ravel()[cage].sum() for cage in cages], cells

    return build, truth, rng.random((9, 9)) < 0.5


def colouring(rng):
    truth = rng.integers(4, size=200)
    edges = [(a, b) for a, b in rng.integers(200, size=(800, 2)).tolist() if truth[a] != truth[b]]

    def build():
        colours = cp.intvar(0, 3, shape=200, name="colour")
        return cp.Model([colours[a] != colours[b] for a, b in edges]), colours

    return build, truth, None


def roster(rng):
    """Twelve people over four weeks: off, early, late or night."""
    truth = np.array([np.roll(np.tile([1, 1, 2, 2, 3, 0, 0], 4), person) for person in range(12)])

    def build():
        shifts = cp.intvar(0, 3, shape=truth.shape, name="shift")
        days = zip(shifts.T, truth.T, strict=True)
        model = cp.Model([cp.Count(day, s) == int((true == s).sum()) for day, true in days for s in (1, 2, 3)])
        for row in shifts:
            model += [cp.Count(row, 0) >= 8, cp.Count(row, 3) <= 5]
            model += [(a == 3).implies(b != 1) for a, b in itertools.pairwise(row)]
        return model, shifts

    return build, truth, None


def relations(rng):
    """Fifteen entities of five types; each pair has one of five relations, of which four need given types."""
    types, pairs = rng.integers(5, size=15), list(itertools.permutations(range(15), 2))
    needs = {1: (0, 1), 2: (0, 2), 3: (1, 2), 4: (3, 3)}
    fits = [[r for r, wanted in needs.items() if wanted == (types[a], types[b])] or [0] for a, b in pairs]

    def build():
        labels = cp.intvar(0, 4, shape=15 + len(pairs), name="label")
        links = zip(labels[15:], pairs, strict=True)
        rules = [
            (link == r).implies((labels[a] == head) & (labels[b] == tail))
            for link, (a, b) in links
            for r, (head, tail) in needs.items()
        ]
        return cp.Model(rules), labels

    return build, np.array([*types, *[fit[0] for fit in fits]]), None


def groups(rng):
    truth = np.array([rng.permutation(6)[:4] for _ in range(1000)])

    def build():
        values = cp.intvar(0, 5, shape=truth.shape, name="value")
        sums = [cp.sum(row) == int(total) for row, total in zip(values, truth.sum(1), strict=True)]
        return cp.Model([cp.AllDifferent(row) for row in values], sums), values

    return build, truth, None


def tables(rng):
    """A 50 by 50 grid in which each pair of neighbours has its own table of allowed pairs."""
    truth, place = rng.integers(5, size=2500), np.arange(2500).reshape(50, 50)
    edges = np.r_[np.c_[place[:, :-1].ravel(), place[:, 1:].ravel()], np.c_[place[:-1].ravel(), place[1:].ravel()]]
    allowed = rng.random((len(edges), 5, 5)) < 0.6
    allowed[np.arange(len(edges)), *truth[edges].T] = True

    def build():
        labels = cp.intvar(0, 4, shape=2500, name="label")
        return cp.Model(
            [cp.Table(labels[edge], np.argwhere(ok)) for edge, ok in zip(edges, allowed, strict=True)]
        ), labels

    return build, truth, None


def chain(rng):
    """BIO order as plain implications, over 3,000 tokens."""
    truth = np.concatenate([[[0], [0, 0], [1, 2], [3, 4, 4], [1]][i] for i in rng.integers(5, size=3000)])[:3000]

    def build():
        tags = cp.intvar(0, 4, shape=3000, name="tag")
        steps = itertools.pairwise(tags)
        return cp.Model([(b == i).implies((a == i) | (a == i - 1)) for a, b in steps for i in (2, 4)]), tags

    return build, truth, None


MODELS = {
    "16 by 16 sudoku": lambda rng: large_sudoku(rng, 4, 0.55),
    "25 by 25 sudoku": lambda rng: large_sudoku(rng, 5, 0.65),
    "killer sudoku": killer,
    "graph colouring": colouring,
    "roster with counts": roster,
    "entities and relations": relations,
    "1,000 small groups": groups,
    "2,500 variables in tables": tables,
    "3,000-token chain": chain,
}


@functools.cache
def margin_for(size, accuracy):
    noise = np.random.default_rng(0).normal(size=(20_000, size))
    return np.quantile(noise[:, 1:].max(1) - noise[:, 0], accuracy)


def simulated(rng, truth, size, accuracy):
    return calibrated(rng, np.array([truth] * ITEMS), size, accuracy)


def calibrated(rng, truths, size, accuracy):
    """Logits for each of some items' true columns."""
    margin = margin_for(size, accuracy)
    return margin * (margin * np.eye(size)[truths] + rng.normal(size=(*truths.shape, size)))


def jobs():
    for name, make in MODELS.items():
        rng = np.random.default_rng(0)
        build, truth, observed = make(rng)
        low, high = build()[1].flat[0].get_bounds()
        for kind, accuracy in ACCURACY.items():
            logits = simulated(rng, truth - low, high - low + 1, accuracy)
            mask = None if observed is None else np.broadcast_to(observed, logits.shape[:-1])
            yield Job(f"{name}, {kind} scores", build, logits, mask, options={"time_limit": TIME_LIMIT})


def wide(data):
    load_kernels()
    for job in jobs():
        table = race(job, [ours.single(ITEMS, backend) for backend in ("auto", "bestfirst", "cpsat", "rc2")])
        auto = table.pop("auto")
        target(
            "auto against the best named backend", auto.mean / min(f.mean for f in table.values()), 1.5, at_most=True
        )
        finished = np.any([~np.isnan(figures.costs) for figures in table.values()], axis=0)
        target("items that only others finish", (finished & np.isnan(auto.costs)).sum(), 0, "", at_most=True)
    return {}
