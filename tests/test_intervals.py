"""The search over intervals, for full rows of scores over wide variables."""

import time

import cpmpy as cp
import numpy as np
import pytest

import jointinf as ji

N = 1100


@pytest.fixture(autouse=True)
def alone(only):
    only("intervals")


def rows(kind, peaks, n=N):
    if kind == "bell":
        probs = np.exp(-0.5 * ((np.arange(n) - np.array(peaks)[:, None]) / (n / 50)) ** 2) + 1e-30
        return probs / probs.sum(1, keepdims=True)
    probs = np.random.default_rng(0).dirichlet(np.ones(n), len(peaks))
    if kind == "sharp":
        probs *= 0.05
        probs[np.arange(len(peaks)), peaks] += 0.95
    return probs


def ranked(operation, probs, low=0):
    """The log-likelihoods of all solutions of operation(x, y) == z, best first."""
    x, y = np.indices((N, N)).reshape(2, -1)
    inside = ((z := operation(x + low, y + low) - low) >= 0) & (z < N)
    with np.errstate(divide="ignore"):
        logs = np.log(probs)
    return np.sort(logs[0, x[inside]] + logs[1, y[inside]] + logs[2, z[inside]])[::-1]


@pytest.mark.parametrize("kind", ["sharp", "flat", "bell"])
@pytest.mark.parametrize("low", [0, -20])
@pytest.mark.parametrize("operation", [lambda x, y: x + y, lambda x, y: x * y], ids=["sum", "product"])
def test_readings_come_in_the_order_of_brute_force(operation, low, kind):
    v, probs = cp.intvar(low, low + N - 1, shape=3, name="v"), rows(kind, [27, 40, 130])
    results = ji.compile(cp.Model(operation(v[0], v[1]) == v[2]), v).k_best(probs, 4)
    assert results[0].backend == "intervals"
    assert [result.log_likelihood for result in results] == pytest.approx(ranked(operation, probs, low)[:4])


def test_facts_top_k_and_unique_hold():
    v, probs = cp.intvar(0, N - 1, shape=3, name="v"), rows("sharp", [27, 40, 130])
    problem = ji.compile(cp.Model(v[0] + v[1] == v[2]), v)
    kept = np.where(probs >= np.sort(probs)[:, -60, None], probs, 0)
    assert problem.k_best(probs, 3, top_k=60)[2].log_likelihood == pytest.approx(ranked(np.add, kept)[2])
    assert problem.solve(probs, top_k=1).reason == "top_k"
    assert problem.solve(probs, given={v[0]: 500}).value(v)[0] == 500
    assert problem.solve((v[1:], probs[1:]), unique=True).value(v).tolist() == [90, 40, 130]
    # Only a total of zero leaves the terms no choice.
    assert problem.solve({v[2]: probs[2]}, unique=True).value(v).tolist() == [0, 0, 0]


def test_the_time_limit_leaves_an_answer_with_its_gap():
    v, probs = cp.intvar(0, 99_999, shape=3, name="v"), rows("bell", [30_000, 20_000, 60_000], 100_000)
    problem, start = ji.compile(cp.Model(v[0] + v[1] == v[2]), v), time.process_time()
    result = problem.solve(probs, time_limit=0.05)
    assert time.process_time() - start < 0.35
    best = np.log(probs[[0, 1, 2], [33_333, 23_333, 56_666]]).sum()
    assert result.status == "feasible"
    assert result.log_likelihood + result.stats.gap >= best - 1e-9


def test_another_search_goes_on_where_bounds_show_nothing(only):
    only("intervals", "cpsat")
    v = cp.intvar(0, N - 1, shape=3, name="v")
    result = ji.solve(cp.Model(2 * v[0] + 2 * v[1] == 2 * v[2] + 1), rows("flat", [0, 0, 0]))
    assert result.status == "infeasible"
