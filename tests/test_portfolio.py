"""How `auto` shares an item among its searches, what it buys and when, and what it says of that."""

import itertools
import os
import subprocess
import sys
import time
from pathlib import Path

import cpmpy as cp
import numpy as np
import pytest

import jointinf as ji
from jointinf.engines.auto.ledger import Ledger
from jointinf.engines.auto.odds import Odds, Prior, end_of, rung_of
from jointinf.engines.auto.routes import Route
from jointinf.engines.plan import plan
from models import market_split, noisy_boards, rivals, sudoku


def tour(rng):
    following, distance = cp.intvar(0, 8, shape=9, name="next"), rng.integers(1, 100, size=(9, 9))
    length = cp.sum([cp.cpm_array(row)[to] for row, to in zip(distance, following, strict=True)])
    return cp.Model(cp.Circuit(following), length <= 330), following


def project(rng):
    starts, durations = cp.intvar(-2, 14, shape=9, name="start"), rng.integers(0, 6, size=9)
    rule = cp.Cumulative(starts, durations.tolist(), starts + durations, rng.integers(0, 4, size=9).tolist(), 4)
    return cp.Model(rule, starts[0] + 3 <= starts[1], starts[2] != starts[3] + 1), starts


def job_shop(rng):
    starts, durations = cp.intvar(0, 15, shape=(3, 3), name="start"), rng.integers(2, 6, size=(3, 3))
    machines = [cp.NoOverlap(starts[:, m], durations[:, m].tolist()) for m in range(3)]
    return cp.Model(machines, starts[:, :-1] + durations[:, :-1] <= starts[:, 1:]), starts


def packing(rng):
    bins, weights = cp.intvar(0, 3, shape=16, name="bin"), rng.integers(10, 400, size=16)
    loads = [cp.sum(weights * (bins == b)) for b in range(4)]
    return cp.Model([load <= weights.sum() // 4 + 40 for load in loads], loads[0] - loads[1] >= 15), bins


def ruler(_):
    marks = cp.intvar(0, 20, shape=5, name="mark")
    return cp.Model(
        cp.IncreasingStrict(marks), cp.AllDifferent([b - a for a, b in itertools.combinations(marks, 2)])
    ), marks


def hidden_total(rng):
    parts, total = cp.intvar(0, 9, shape=4, name="part"), cp.intvar(-700, 900, name="total")
    weighted = cp.sum(np.array([47, -31, 22, -13]) * parts)
    return cp.Model(weighted == 3 * total, total != 7 * parts[0], total >= 2 * parts[1] + 20), parts


def inverse(_):
    one, other = cp.intvar(-1, 7, shape=7, name="one"), cp.intvar(0, 6, shape=7, name="other")
    return cp.Model(cp.Inverse(one, other), other[0] < other[1], cp.AllDifferentExcept0(one[:2] // 3)), one


def logits_for(variables, rng, n, scale=2.0):
    low, high = variables.flat[0].get_bounds()
    return scale * rng.normal(size=(n, *variables.shape, high - low + 1))


@pytest.mark.parametrize("make", [tour, project, job_shop, packing, ruler, hidden_total, inverse])
def test_our_own_searches_agree_with_cpmpy(make, only):
    rng = np.random.default_rng(0)
    model, variables = make(rng)
    logits, flat, low = logits_for(variables, rng, 3), variables.ravel(), variables.flat[0].lb
    expected = []
    for item in logits.reshape(3, len(flat), -1):
        gain = cp.sum(
            [cp.cpm_array(np.rint(1e6 * row).astype(int))[v - low] for row, v in zip(item, flat, strict=True)]
        )
        assert cp.Model(model.constraints, maximize=gain).solve("ortools", num_workers=1, catch_sigint_signal=False)
        expected.append((item[np.arange(len(flat)), flat.value() - low] - np.logaddexp.reduce(item, 1)).sum())
    for route in "branching", "bestfirst":
        only(route)
        results = ji.compile(model, variables).solve_batch(ji.Scores(logits=logits))
        assert {result.backend for result in results} == {route}
        assert results.log_likelihood == pytest.approx(expected, abs=1e-4)


def test_the_compiled_search_agrees_with_cpsat_on_flat_sudokus(only):
    (model, cells), (logits, filled) = sudoku(), noisy_boards(30, noise=2.2)
    scores = ji.Scores(logits=logits, observed=filled)
    expected = ji.compile(model, cells, backend="cpsat").solve_batch(scores)
    only("branching")
    results = ji.compile(model, cells).solve_batch(scores)
    assert results.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-6)
    assert sum(len(result.corrections) for result in results) > 100


def test_a_stream_of_readings_goes_on_from_one_search_to_another(only, monkeypatch):
    (model, cells), (logits, filled) = sudoku(), noisy_boards(1, noise=1.0)
    scores, turns = ji.Scores(logits=logits[0], observed=filled[0]), itertools.count()
    expected = ji.compile(model, cells, backend="bestfirst").k_best(scores, 10)
    only("bestfirst", "cpsat", "branching", "rc2")
    monkeypatch.setattr(Odds, "next_turn", lambda odds, *_: (next(turns) % len(odds.priors), 30))
    monkeypatch.setattr("jointinf.engines.auto.odds.REPLAN", 1)
    monkeypatch.setattr(Route, "streams", False)
    results = ji.compile(model, cells).k_best(scores, 10)
    assert {result.backend for result in results} == {"bestfirst", "cpsat", "branching", "rc2"}
    assert [r.log_likelihood for r in results] == pytest.approx([r.log_likelihood for r in expected])


def test_best_first_catches_up_on_later_readings_whatever_the_odds(only, monkeypatch):
    (model, cells), (logits, filled) = sudoku(), noisy_boards(1, noise=1.0)
    only("bestfirst", "cpsat")
    monkeypatch.setattr(Odds, "next_turn", lambda *_: (1, 30))
    results = ji.compile(model, cells).k_best(ji.Scores(logits=logits[0], observed=filled[0]), 10)
    assert results[0].backend == "cpsat"
    assert [result.backend for result in results].count("bestfirst") > 5


def effort_on(odds, needs):
    """Play one item, on which each search needs some effort."""
    spent, total = {}, 0.0
    while True:
        at, last = odds.next_turn(dict.fromkeys(range(len(needs)), 0.0), {k: rung_of(x) for k, x in spent.items()}, {})
        before, spent[at] = spent.get(at, 0) * odds.priors[at].resumes, min(needs[at], end_of(last))
        total += spent[at] - before
        if spent[at] == needs[at]:
            odds.note({k: rung_of(x) for k, x in spent.items()}, at, False)
            return total


@pytest.mark.parametrize("winner", range(3))
def test_the_odds_lose_a_small_factor_at_first_and_then_learn_the_winner(winner):
    odds = Odds([Prior(200, True, 0.4, 0.15), Prior(5_000, False, 0.55, 0.45), Prior(20_000, False, 0.3, 0.3)])
    for best in winner, (winner + 1) % 3:
        needs = [100_000 if at == best else 1e12 for at in range(3)]
        efforts = [effort_on(odds, needs) / 100_000 for _ in range(300)]
        assert efforts[0] < 25
        assert np.mean(efforts[-50:]) < 1.25


def permutation_matrix():
    cells = cp.boolvar(shape=(10, 10), name="cell")
    return ji.compile(cp.Model([cp.sum(line) == 1 for line in [*cells, *cells.T]]), cells)


def test_a_large_circuit_is_built_only_once_the_items_have_earned_it():
    probs, problem = np.random.default_rng(0).beta(0.3, 2, size=(3000, 10, 10)), permutation_matrix()
    first = problem.solve(probs[0])
    assert first.backend != "diagram"
    assert "takes the diagram route once" in problem.describe()
    batch = problem.solve_batch(probs)
    assert {result.backend for result in batch} == {"diagram"}
    assert batch.log_likelihood[0] == pytest.approx(first.log_likelihood)
    # Neither the description nor the batch has earned anything for single calls.
    routes = [problem.solve(item).backend for item in probs[:600]]
    assert routes[0] != "diagram" == routes[-1]
    assert problem.describe().startswith("Route: diagram")


def test_k_best_goes_on_in_order_on_a_circuit_that_it_earns_midway():
    probs = np.random.default_rng(0).beta(0.3, 2, size=(10, 10))
    problem = permutation_matrix()
    results, again = problem.k_best(probs, 1500), problem.k_best(probs, 1500)
    assert results[0].backend != "diagram" == results[-1].backend == again[0].backend
    assert [r.log_likelihood for r in results] == pytest.approx([r.log_likelihood for r in again])


def test_ties_are_broken_alike_whatever_the_process_has_done_and_on_any_worker(monkeypatch):
    model, cells = sudoku()
    probs = np.random.default_rng(0).choice([0.05, 0.6], p=[0.9, 0.1], size=(70, 9, 9, 9))
    scores = ji.Scores(probs / probs.sum(-1, keepdims=True), observed=np.arange(81).reshape(9, 9) % 7 == 0)

    def run(spent, n_jobs):
        monkeypatch.setattr(Ledger, "_spent_by_all", spent)
        problem = ji.compile(model, cells)
        results = [problem.solve(ji.Scores(logits=np.log(item))) for item in probs[:2].clip(0.3)]
        results += problem.solve_batch(scores, n_jobs=n_jobs)
        return [(result.backend, result.value(cells).tolist()) for result in results]

    assert run(0, 1) == run(1e12, 2)


def test_an_item_with_one_answer_profits_from_what_other_problems_have_earned(monkeypatch):
    (model, cells), (logits, _) = sudoku(), noisy_boards(1, noise=0.8)
    found = []
    for spent in 0, 1e12:
        monkeypatch.setattr(Ledger, "_spent_by_all", spent)
        found.append(ji.compile(model, cells).solve(ji.Scores(logits=logits[0])))
    assert [result.backend for result in found] == ["bestfirst", "branching"]
    assert (found[0].value(cells) == found[1].value(cells)).all()


@pytest.mark.parametrize("name", ["auto", "bestfirst", "cpsat", "rc2"])
def test_the_time_limit_counts_the_loading_of_a_solver(name):
    following = cp.intvar(0, 119 if name in ("bestfirst", "rc2") else 599, shape=600, name="next")
    following = following[: following[0].ub + 1]
    rule = cp.AllDifferent(following) if name in ("bestfirst", "rc2") else cp.Circuit(following)
    problem = ji.compile(cp.Model(rule, following[0] < following[1]), following, backend=name)
    scores, start = ji.Scores(logits=logits_for(following, np.random.default_rng(0), 1)[0]), time.perf_counter()
    result = problem.solve(scores, time_limit=0.05)
    assert time.perf_counter() - start < 1
    assert result.status in ("unknown", "feasible")


def test_what_was_being_built_when_time_ran_out_serves_a_later_call():
    following = cp.intvar(0, 299, shape=300, name="next")
    problem, logits = ji.compile(cp.Model(cp.Circuit(following)), following), 9 * np.roll(np.eye(300), 1, 1)
    results = (problem.solve(ji.Scores(logits=logits), time_limit=0.02) for _ in range(300))
    assert next(filter(None, results)).value(following).tolist() == [*range(1, 300), 0]


def test_one_call_counts_its_compiling_towards_the_time_limit(monkeypatch):
    model, picks = market_split()
    monkeypatch.setattr("jointinf.engines.plan.plan", lambda *arguments: (time.sleep(1.5), plan(*arguments))[1])
    start = time.perf_counter()
    assert ji.solve(model, (picks, np.linspace(0.1, 0.9, len(picks))), time_limit=2).reason == "time_limit"
    assert 1.9 < time.perf_counter() - start < 3


def test_the_best_answer_and_bound_of_all_the_searches_come_back_when_time_is_up():
    model, picks, probs = rivals(150)
    result = ji.solve(model, probs, time_limit=1)
    assert result.status == "feasible"
    assert result.value(picks).sum() > 20
    # The scores alone bound the gain by all picks, and the linear relaxation by half of them.
    assert result.stats.gap < np.log(probs / (1 - probs)).sum() / 2


def test_describe_names_each_part_s_route_and_the_constraint_in_the_way():
    picks, digits = cp.intvar(0, 19, shape=20, name="pick"), cp.intvar(0, 9, shape=(3, 4), name="digit")
    model = cp.Model(cp.AllDifferent(picks), picks[0] < picks[1], [cp.sum(row) % 10 == 0 for row in digits])
    problem = ji.compile(model, [*picks, *digits.flat])
    lines = problem.describe().splitlines()
    assert lines[:2] == ["The model has 4 independent parts.", "The part with pick[0], pick[1] and 18 more:"]
    assert lines[2].startswith("  Route: a search by bestfirst, cpsat, rc2")
    assert lines[3].startswith("  Not the diagram route: its circuit is too large, because of `alldifferent(pick[0],")
    assert lines[4] == "  Not the assignment route, because of `(pick[0]) < (pick[1])`."
    assert lines[5] == "The part with digit[0,0], digit[0,1] and 2 more, and 2 like it:"
    assert lines[6].startswith("  Route: diagram")
    result = problem.solve((picks, np.roll(np.eye(20), 1, 1) * 0.8 + 0.01))
    assert f"Readings found in single calls: 1 by {result.backend.replace('+diagram', '')}." in problem.describe()


def test_describe_covers_backends_texts_and_candidates():
    flags, total, cash = cp.boolvar(shape=2, name="flag"), ji.fields.amount(name="total"), cp.intvar(0, 9999, name="c")
    assert ji.compile(cp.Model(flags[0] != flags[1]), flags, backend="rc2").describe() == "Route: rc2."
    assert ji.compile(total).describe().startswith("Route: strings")
    assert "options" in ji.compile(cp.Model(total.number() <= cash), [total, cash]).describe()
    assert "candidates: options" in ji.compile(cp.Model(cash % 5 == 0), cash).describe()


def test_rows_that_repeat_make_an_item_owe_nothing_to_other_problems(monkeypatch):
    (model, cells), (logits, _) = sudoku(), noisy_boards(1, noise=0.8)
    logits[0, 4, 4] = logits[0, 0, 0]
    monkeypatch.setattr(Ledger, "_spent_by_all", 1e12)
    assert ji.compile(model, cells).solve(ji.Scores(logits=logits[0])).backend != "branching"


def test_the_compiled_search_stops_in_the_middle_of_a_long_look_ahead(only):
    only("branching")
    picks, rng = cp.intvar(0, 399, shape=400, name="pick"), np.random.default_rng(0)
    problem = ji.compile(cp.Model(cp.AllDifferent(picks), picks[0] < picks[1]), picks)
    assert problem.solve(ji.Scores(logits=9 * np.eye(400))).backend == "branching"
    scores, start = ji.Scores(logits=rng.normal(size=(400, 400))), time.process_time()
    assert problem.solve(scores, time_limit=0.1).status != "optimal"
    assert time.process_time() - start < 0.6


def test_a_model_too_large_for_every_search_gets_its_largest_circuit_at_once(monkeypatch):
    monkeypatch.setattr("jointinf.engines.auto.routes.MAX_CLAUSES", 10)
    assert permutation_matrix().describe().startswith("Route: diagram")


def test_describe_leaves_out_a_solver_that_cannot_take_the_model():
    picks = cp.intvar(0, 19, shape=20, name="pick")
    problem = ji.compile(cp.Model(cp.AllDifferent(picks), 2**61 * picks[0] + picks[1] >= 2**60 * picks[2]), picks)
    assert problem.describe().startswith("Route: a search by bestfirst")
    assert "cpsat" not in problem.describe()


def test_a_short_job_without_ties_does_not_wait_for_numba_to_compile(tmp_path):
    code = """
import jointinf as ji
from jointinf.engines.auto.ledger import Ledger
from jointinf.engines.auto.routes import Route
from jointinf.engines.plan import plan
from models import noisy_boards, sudoku
problem, scores = ji.compile(*sudoku()), ji.Scores(logits=noisy_boards(100, noise=2)[0])
results = problem.solve_batch(scores)
print(results.solved.all(), "branching" in {result.backend for result in results}, Ledger._uncached)
"""
    settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parent, env=settings, text=True)
    assert output.split() == ["True", "False", "True"]
