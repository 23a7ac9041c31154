"""Global constraints that the flat form keeps whole, and their decompositions."""

import itertools
import random

import cpmpy as cp
import numpy as np
import pytest
from cpmpy.transformations.get_variables import get_variables
from scipy.optimize import linear_sum_assignment

import brute
import jointinf as ji
from jointinf.model import natives
from jointinf.model.completion import Box, Completion
from jointinf.model.form import Native
from jointinf.model.snapshot import snapshot


def small_global(rng):
    def some(n, low, high, fixed):
        lows = [rng.randint(low, high) for _ in range(n)]
        return [x if rng.random() < fixed else cp.intvar(x, min(high, x + rng.randint(0, 3))) for x in lows]

    kind, fixed = rng.randrange(6), rng.choice([0.6, 1])
    starts = [cp.intvar(low, low + rng.randint(1, 3)) for low in rng.choices([-1, 0, 1], k=3)]
    if kind == 0:
        return cp.NoOverlap(starts, some(3, 0, 3, fixed))
    if kind == 1:
        return cp.Circuit([*starts, cp.intvar(0, 3)])
    if kind == 2:
        return cp.Inverse(starts, [cp.intvar(0, 2), cp.intvar(1, 3), rng.choice([starts[0], 1, starts[1] - 1])])
    if kind == 3:
        return cp.AllDifferentExceptN([*starts, rng.choice([*starts, cp.intvar(0, 2)])], rng.sample(range(4), 2))
    return cp.Cumulative(starts, some(3, 0, 3, fixed), demand=some(3, 0, 2, fixed), capacity=some(1, 1, 3, fixed)[0])


@pytest.mark.parametrize("listed", [128, 2])
@pytest.mark.parametrize("by_starts", [False, True])
def test_a_global_has_the_same_solutions_whole_and_decomposed(listed, by_starts, monkeypatch):
    monkeypatch.setattr("jointinf.model.builder.LISTED_SIZE", listed)
    if by_starts:
        monkeypatch.setattr(natives._Schedule, "_at_moments", natives._Schedule._at_starts)
    for seed in range(120):
        constraint = small_global(random.Random(seed))
        variables = get_variables(constraint)
        everything = list(itertools.product(*[range(v.lb, v.ub + 1) for v in variables]))
        if len(everything) > 600:
            continue
        whole = snapshot(cp.Model(constraint), []).rules
        simple = natives.decomposed(whole)
        assert list(whole.names) == [v.name for v in variables]
        assert any(isinstance(c, Native) for c in whole.constraints)
        assert natives.decomposed(simple) is simple
        expected = brute.solutions(constraint, variables)
        for check in map(Completion, (whole, simple)):
            assert [x for x in everything if not check.broken(x)] == expected, constraint
        for solution in expected:
            box = Box(Completion(whole))
            assert not box.propagate()
            for variable, value in enumerate(solution):
                assert box.low[variable] <= value <= box.high[variable] and not box.assign(variable, value, value)


def large(name, n):
    x, y = cp.intvar(0, n - 1, shape=n, name="x"), cp.intvar(0, n - 1, shape=n, name="y")
    return x, {
        "circuit": lambda: cp.Circuit(x),
        "inverse": lambda: cp.Inverse(x, y),
        "distinct": lambda: cp.AllDifferentExcept0(x),
        "no_overlap": lambda: cp.NoOverlap(x, [1] * n),
        "cumulative": lambda: cp.Cumulative(x, [2] * n, demand=[1] * n, capacity=3),
    }[name]()


@pytest.mark.parametrize("name", ["circuit", "inverse", "distinct", "no_overlap", "cumulative"])
def test_a_global_stays_one_constraint_whose_decomposition_can_be_sized_and_abandoned(name):
    assert len(snapshot(cp.Model(large(name, 1000)[1]), []).rules.constraints) == 1
    x, constraint = large(name, 30)
    rules, checks = snapshot(cp.Model(x[0] < x[1], constraint), list(x)).rules, []
    simple = natives.decomposed(rules, lambda: checks.append(1))
    assert len(checks) >= 29
    assert 0.2 < sum(len(c.scope) for c in simple.constraints) / natives.parts(rules) < 5
    assert [source.origin for source in simple.sources] == [0] + [1] * (len(simple.sources) - 1)
    assert natives.decomposed(rules, keep=["circuit", "inverse", "distinct", "cumulative"]) is rules


def test_a_decomposition_that_is_too_large_is_refused_by_name():
    x, tour = large("circuit", 600)
    with pytest.raises(ji.TooLargeError, match=r"`circuit\(.*too many simple"):
        ji.compile(cp.Model(tour), x[:3], backend="bestfirst")


def test_a_large_matching_with_unmatched_rows_is_an_assignment():
    x, constraint = large("distinct", 300)
    probs = np.random.default_rng(0).dirichlet(np.ones(300), 300)
    costs = -np.log(np.hstack([probs[:, 1:], probs[:, :1].repeat(300, 1)]))
    result = ji.solve(cp.Model(constraint), (x, probs))
    assert result.backend == "assignment"
    assert result.score == pytest.approx(-costs[linear_sum_assignment(costs)].sum())
