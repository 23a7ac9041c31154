"""`auto` against CPMpy by hand and the named backends, on models that are written from CSPLib's statements.

The estimates behind `auto` were fitted to the models of `tuning`. Nothing was fitted to those of `held_out`.
"""

import time
from typing import NamedTuple

import numpy as np
import ours
import peers
import sudoku
from harness import Job, isolated, short, target
from wide import calibrated

import jointinf as ji

from .held_out import MODELS as HELD_OUT
from .tuning import MODELS as TUNING

ITEMS = 12
GOALS = {"sharp": (0.95, 150), "flat": (0.7, 15)}
"""How often the simulated classifier is right, and the ratio to reach."""

TIME_LIMIT, NAMED_LIMIT = 10.0, 1.0
ENOUGH = 3.0
"""Seconds after which a contender gets no more items, once it has had four."""


class Timings(NamedTuple):
    """For each item, the first with compiling: milliseconds, and its optimal cost or NaN."""

    ms: np.ndarray
    costs: np.ndarray


def jobs(models):
    for name, make in models.items():
        rng = np.random.default_rng(0)
        build, truths = make(rng)
        low, high = build()[1].flat[0].get_bounds()
        truths = np.asarray(truths, dtype=int)[np.arange(ITEMS) % len(truths)]
        for kind, (accuracy, _) in GOALS.items():
            yield Job(f"{name}, {kind}", build, calibrated(rng, truths - low, high - low + 1, accuracy))


def timed(job, contender):
    """Each item is solved once, as in use, so whatever `auto` builds on the way is on the clock."""
    built, ms, costs = job.build(), [], []
    job, start = Job(job.name, lambda: built, job.logits), time.perf_counter()
    solve = contender.start(job)
    while len(ms) < ITEMS and (len(ms) < 4 or sum(ms) < 1e3 * ENOUGH):
        answer = solve(len(ms))
        ms.append(1e3 * (time.perf_counter() - start))
        values = contender.read(answer, built[1])
        costs.append(np.nan if values is None else job.cost_of(len(costs), values))
        start = time.perf_counter()
    return Timings(np.array(ms), np.array(costs))


def in_a_new_process(job, contender):
    return isolated(lambda pipe: pipe.send(timed(job, contender)))


def in_a_long_run(all_jobs, pipe):
    """One process takes all the jobs, after enough sudokus to have loaded Numba."""
    problem, rng = ji.compile(*sudoku.build()), np.random.default_rng(0)
    board = (np.add.outer(np.arange(9) * 3 + np.arange(9) // 3, np.arange(9)) % 9)[None]
    problem.solve_batch(ji.Scores(logits=calibrated(rng, board.repeat(500, 0), 9, 0.8)), progress=False)
    pipe.send([timed(job, ours.single(ITEMS, time_limit=TIME_LIMIT)) for job in all_jobs])


def later(timings, beside, statistic):
    """Over the items after the first that both had."""
    return statistic(timings.ms[1 : len(beside.ms)])


def compare(title, models):
    all_jobs, rows = list(jobs(models)), []
    print(f"\n{title}: first call, median and mean ms; a star if some item reached its time limit")
    print("| model | CPMpy by hand | auto | auto in a long run | best named backend: mean |\n" + "| --- " * 5 + "|")
    for job, warm in zip(all_jobs, isolated(in_a_long_run, all_jobs), strict=True):
        hand = in_a_new_process(job, peers.cpmpy_by_hand(ITEMS, num_workers=1, time_limit=TIME_LIMIT))
        auto = in_a_new_process(job, ours.single(ITEMS, time_limit=TIME_LIMIT))
        named = {
            name: in_a_new_process(job, ours.single(ITEMS, name, time_limit=NAMED_LIMIT))
            for name in ("bestfirst", "cpsat", "rc2")
        }
        for other in warm, hand, *named.values():
            if any(abs(a - b) > 1e-3 for a, b in zip(auto.costs, other.costs, strict=False)):
                raise AssertionError(f"The optima differ on {job.name}")
        # A backend that gave up on an item, or ran out of time for the last ones, is no rival.
        whole = {name: one for name, one in named.items() if np.isfinite(one.costs).sum() >= len(auto.ms)}
        best = min(whole, key=lambda name: later(whole[name], auto, np.mean), default=None)
        rival = later(whole[best], auto, np.mean) if best else np.inf
        cells = [
            ", ".join(map(short, (one.ms[0], np.median(one.ms[1:]), one.ms[1:].mean())))
            + "*" * bool(np.isnan(one.costs).any())
            for one in (hand, auto, warm)
        ]
        print("|", " | ".join([job.name, *cells, f"{short(rival)} ({best})" if best else "none"]), "|", flush=True)
        rows.append((job.name, hand, auto, warm, rival))
    for column, where in (2, "a new process"), (3, "a long run"):
        judge(where, [(row[0], row[1], row[column], row[4]) for row in rows])
    return {}


def judge(where, rows):
    print(f"In {where}:")
    for statistic in np.median, np.mean:
        ratios = {name: later(hand, auto, statistic) / later(auto, hand, statistic) for name, hand, auto, _ in rows}
        for kind, (_, goal) in GOALS.items():
            own = [ratio for name, ratio in ratios.items() if name.endswith(kind)]
            target(f"{statistic.__name__} item, median over the models, {kind}", np.median(own), goal)
        target(f"{statistic.__name__} item, worst model ({min(ratios, key=ratios.get)})", min(ratios.values()), 1)
    behind = [name for name, _, auto, rival in rows if auto.ms[1:].mean() > 2 * rival + 1]
    target(f"models past twice the best backend plus 1 ms {behind}", len(behind), 0, "", at_most=True)
    target("first call, median over the models", np.median([hand.ms[0] / auto.ms[0] for _, hand, auto, _ in rows]), 1.5)
    slow = [name for name, hand, auto, _ in rows if auto.ms[0] > 2 * hand.ms[0] + 50]
    target(f"first calls past twice by hand plus 50 ms {slow}", len(slow), 0, "", at_most=True)


def tuned(data):
    return compare("Models that guided the tuning", TUNING)


def unseen(data):
    return compare("Models that were held out", HELD_OUT)
