"""Models with one large global constraint, at two sizes: the first call, later items, and a short time limit."""

import itertools
import time

import cpmpy as cp
import numpy as np
import sudoku
from harness import isolated, short, target
from wide import calibrated, grid

import jointinf as ji

ITEMS = 3
SHORT_LIMIT, LONG_LIMIT = 0.5, 20.0


def runs(rng, n):
    tags = cp.intvar(0, 9, shape=n, name="tag")
    starts = [(tags[0] == f) + cp.sum([(b == f) & (a != f) for a, b in itertools.pairwise(tags)]) for f in range(10)]
    return cp.Model([count <= 1 for count in starts]), tags, np.sort(rng.integers(10, size=n))


def lexicon(rng, n):
    letters, words = cp.intvar(0, 25, shape=8, name="letter"), rng.integers(26, size=(n, 8))
    return cp.Model(cp.Table(letters, words), letters[0] != letters[1]), letters, words[words[:, 0] != words[:, 1]][0]


def tour(rng, n):
    following, order = cp.intvar(0, n - 1, shape=n, name="next"), rng.permutation(n)
    return cp.Model(cp.Circuit(following)), following, np.roll(order, -1)[order.argsort()]


def schedule(rng, n):
    """Three machines, each of which runs its tasks back to back."""
    durations = rng.integers(1, 6, size=n)
    truth = np.zeros(n, dtype=int)
    for machine in range(3):
        truth[machine::3] = durations[machine::3].cumsum() - durations[machine::3]
    starts = cp.intvar(0, int(truth.max()) + 5, shape=n, name="start")
    return cp.Model(cp.Cumulative(starts, durations.tolist(), starts + durations, [1] * n, 3)), starts, truth


def knapsack(rng, n):
    taken, weights, truth = cp.boolvar(shape=n, name="taken"), rng.integers(1, 1001, size=n), rng.integers(2, size=n)
    return cp.Model(cp.sum(weights * taken) <= int(weights @ truth)), taken, truth


def pairing(rng, n):
    partner, order, truth = cp.intvar(0, n - 1, shape=n, name="partner"), rng.permutation(n), np.zeros(n, dtype=int)
    truth[order] = order.reshape(-1, 2)[:, ::-1].ravel()
    return cp.Model([partner[partner[i]] == i for i in range(n)]), partner, truth


def tracks(rng, n):
    match = cp.intvar(0, n, shape=n, name="match")
    return cp.Model(cp.AllDifferentExcept0(match)), match, (rng.permutation(n) + 1) * (rng.random(n) < 0.9)


def wide_sum(rng, n):
    terms, (x, y) = cp.intvar(0, n - 1, shape=3, name="term"), rng.integers(n // 2, size=2)
    return cp.Model(terms[0] + terms[1] == terms[2]), terms, np.array([x, y, x + y])


MODELS = {
    "ten fields, each one run, as counts of starts": (runs, 30, 300),
    "a Table of 8 letters, and `x[0] != x[1]`": (lexicon, 50_000, 500_000),
    "`Circuit`": (tour, 100, 1000),
    "`Cumulative`": (schedule, 50, 500),
    "a knapsack with weights to 1,000": (knapsack, 50, 500),
    "`x[x[i]] == i`": (pairing, 100, 300),
    "`AllDifferentExcept0`": (tracks, 300, 2000),
    "`x + y == z`, with full rows": (wide_sum, 10_000, 100_000),
}


def sharp(rng, truth, size):
    """One value in twenty is misread, and at least one. The true value is then the runner-up."""
    logits, places = rng.normal(size=(len(truth), size)), np.arange(len(truth))
    logits[places, truth] = 8 + np.log(size)
    misread = rng.permutation(places)[: max(1, len(truth) // 20)]
    logits[misread, (truth[misread] + rng.integers(1, size, size=len(misread))) % size] = 9 + np.log(size)
    return logits


def measure(make, n, limit, pipe):
    rng = np.random.default_rng(0)
    model, variables, truth = make(rng, n)
    items = [ji.Scores(logits=sharp(rng, truth, variables[0].ub + 1)) for _ in range(ITEMS)]
    moments, proved = [time.perf_counter()], []
    problem = ji.compile(model, variables)
    moments.append(time.perf_counter())
    for item in items:
        proved.append(problem.solve(item, time_limit=limit).status == "optimal")
        moments.append(time.perf_counter())
    pipe.send((np.diff(moments), all(proved)))


def runners_up(backend, pipe):
    rng, problem = np.random.default_rng(0), ji.compile(*sudoku.build(), backend=backend)
    logits = calibrated(rng, np.array([grid(rng, 3) - 1] * ITEMS), 9, 0.7)
    start = time.perf_counter()
    for item in logits:
        problem.k_best(ji.Scores(logits=item, observed=rng.random((9, 9)) < 0.45), 10, time_limit=LONG_LIMIT)
    pipe.send((time.perf_counter() - start) / ITEMS)


def cliffs(data):
    print("\n| model | size | compile, s | first item | later items | past a limit of 0.5 s |\n" + "| --- " * 6 + "|")
    overruns = []
    for name, (make, *sizes) in MODELS.items():
        for n in sizes:
            seconds, proved = isolated(measure, make, n, LONG_LIMIT)
            overruns.append(max(0, isolated(measure, make, n, SHORT_LIMIT)[0][1:].max() - SHORT_LIMIT))
            cells = map(short, (seconds[0], seconds[1], seconds[2:].mean(), overruns[-1]))
            print("|", " | ".join([name if proved else f"{name} (not proved)", f"{n:,}", *cells]), "|", flush=True)
    target("the worst overrun of a time limit", max(overruns), 0.3, " s", at_most=True)
    auto, named = (isolated(runners_up, backend) for backend in ("auto", "bestfirst"))
    print(f"k_best(10) on flat sudokus: {short(auto)} s, and on bestfirst {short(named)} s")
    target("k_best against bestfirst", auto / named, 2, at_most=True)
    return {}
