"""The `table` route: a long table, filtered by any other rules."""

import time

import cpmpy as cp
import numpy as np
import pytest

import brute
import jointinf as ji

x = cp.intvar(-2, 9, shape=5, name="x")
total, check = cp.intvar(0, 30_000, name="total"), cp.intvar(0, 6, name="check")
WORDS = np.unique(np.random.default_rng(0).integers(-2, 10, size=(2600, 5)), axis=0)
WEIGHTS = np.array([1, 13, 170, 2100, -7])

RULES = {
    "apart": [x[0] != x[1]],
    "sum": [cp.sum(x) == 20],
    "range": [cp.sum(WEIGHTS * x) >= 9000, cp.sum(WEIGHTS * x) < 12_000],
    "one row": [cp.sum(WEIGHTS * x) == int(WORDS[77] @ WEIGHTS)],
    "check digit": [cp.sum(np.arange(1, 5) * (x[:4] + 2)) % 11 == x[4]],
    "quotient": [cp.sum(WEIGHTS * x) // 7 % 5 == 2],
    "near 64 bits": [2**58 * x[0] + 3**37 * x[1] + x[2] > 2**60 + 3**37],
    "second table": [cp.Table(x[::-1], np.concatenate([WORDS[::9, ::-1], WORDS]))],
    "short table": [cp.Table(x[1:3], [[1, 2], [3, 3], [-2, 9]])],
    "stop words": [cp.NegativeTable(x[:2], WORDS[:1500:20, :2].tolist())],
    "all different": [cp.AllDifferent(x)],
    "extremes": [cp.max(x) - cp.min(x) <= 5],
    "conditions": [(x[0] + x[1] > 9).implies(cp.Count(x, 3) == 2), (x[2] < 0) | (x[3] * x[4] > 40)],
    "native": [cp.AllDifferentExcept0(x), cp.Cumulative(x[:3], [3] * 3, x[:3] + 3, [1] * 3, 1)],
    "lookup": [x[x[0]] == x[1]],
}


def solutions(rules, variables=x, rows=WORDS):
    return [found for row in rows.tolist() for found in brute.solutions(rules, variables, [[value] for value in row])]


def agree(problem, found, variables, rows, k=12, given=None, unique=None):
    """Compare k_best with brute force. `rows` and `given` are keyed by position."""
    expected = brute.ranking(found, variables, rows, given, unique=unique and range(len(variables)))
    facts = given and {variables[at]: value for at, value in given.items()}
    results = problem.k_best({variables[at]: row for at, row in rows.items()}, k, given=facts, unique=unique)
    assert [r.log_likelihood for r in results] == pytest.approx([score for score, _ in expected.values()][:k])
    for result in results:
        values = tuple(result.value(variables).tolist())
        assert result.backend == "table"
        assert values in expected[tuple(values[at] for at in rows)][1]


@pytest.mark.parametrize("name", RULES)
def test_a_filtered_table_agrees_with_brute_force(name):
    rng, found = np.random.default_rng(1), solutions(RULES[name])
    problem = ji.compile(cp.Model(cp.Table(x, WORDS), RULES[name]), x)
    probs = 0.4 * rng.dirichlet(np.ones(12), size=(6, 5)) + 0.6 * np.eye(12)[WORDS[rng.integers(2000, size=6)] + 2]
    likelihoods = probs[:, np.arange(5), np.array(found) + 2].prod(2)
    results = problem.solve_batch(probs)
    assert [tuple(r.value(x).tolist()) for r in results] == [found[best] for best in likelihoods.argmax(1)]
    agree(problem, found, x, dict(enumerate(probs[0])))
    agree(problem, found, x, {1: probs[1, 1], 3: probs[1, 3]}, k=200)
    agree(problem, found, x, dict(enumerate(probs[2, :3])), unique=True)
    agree(problem, found, x, dict(enumerate(probs[3, :2])), given={4: found[0][4]}, unique=True)
    # A new problem has tested no row one by one.
    posterior = ji.compile(cp.Model(cp.Table(x, WORDS), RULES[name]), x).posterior(probs[0])
    expected = np.bincount(np.array(found)[:, 2] + 2, likelihoods[0], 12) / likelihoods[0].sum()
    assert posterior.marginals(x[2]) == pytest.approx(expected)


def test_a_row_may_determine_variables_outside_the_table():
    rules, variables = [total == cp.sum(WEIGHTS * x), check == cp.sum(x + 2) % 7, check != 3], [*x, total, check]
    rows = np.column_stack([WORDS, WORDS @ WEIGHTS, (WORDS + 2).sum(1) % 7])
    found = solutions(rules, variables, rows[rows[:, 5] >= 0])
    rng = np.random.default_rng(2)
    problem, probs = ji.compile(cp.Model(cp.Table(x, WORDS), rules), [*x, check]), rng.dirichlet(np.ones(12), size=5)
    agree(problem, found, variables, dict(enumerate(probs)))
    agree(problem, found, variables, {0: probs[0], 6: rng.dirichlet(np.ones(7))}, k=100)
    agree(problem, found, variables, dict(enumerate(probs)), given={5: found[9][5]})


def test_a_variable_that_the_row_leaves_open_keeps_all_its_values():
    rules = [total >= cp.sum(x), total <= cp.sum(x) + 1]
    problem, row = ji.compile(cp.Model(cp.Table(x, WORDS), rules), x), WORDS[-1]
    for value in row.sum(), row.sum() + 1:
        assert problem.solve(np.eye(12)[row + 2], given={total: value}).value(total) == value


def test_a_factor_adds_to_each_row():
    rng = np.random.default_rng(3)
    weights, probs = rng.normal(size=(12, 12)), rng.dirichlet(np.ones(12), size=5)
    problem = ji.compile(cp.Model(cp.Table(x, WORDS), x[0] != x[1]), x, factors=[ji.Factor((x[1], x[2]), weights)])
    words = WORDS[WORDS[:, 0] != WORDS[:, 1]] + 2
    scores = np.log(probs[np.arange(5), words]).sum(1) + weights[words[:, 1], words[:, 2]]
    results = problem.k_best(probs, 5)
    assert (results[0].backend, [r.score for r in results]) == ("table", pytest.approx(np.sort(scores)[:-6:-1]))


def test_rules_that_leave_no_row_are_to_blame():
    problem, probs = ji.compile(cp.Model(cp.Table(x, WORDS), cp.sum(2 * x) == 21), x), np.full((5, 12), 1 / 12)
    for result in problem.solve_batch([probs] * 3):
        assert (result.status, result.reason, result.backend) == ("infeasible", "rules", "table")


def test_ties_do_not_depend_on_earlier_items():
    model, probs = cp.Model(cp.Table(x, WORDS), cp.sum(x) == 31), np.full((5, 12), 1 / 12)
    used = ji.compile(model, x)
    used.posterior(probs)
    first, second = ([r.value(x).tolist() for r in one.k_best(probs, 9)] for one in (ji.compile(model, x), used))
    assert first == second


def test_the_time_limit_holds_while_rows_are_tested():
    chars = cp.intvar(0, 25, shape=8, name="char")
    words = np.random.default_rng(0).integers(26, size=(60_000, 8))
    problem = ji.compile(cp.Model(cp.Table(chars, words), cp.max(chars) - cp.min(chars) < 2), chars)
    start = time.process_time()
    result = problem.solve(np.full((8, 26), 1 / 26), time_limit=0.1)
    assert time.process_time() - start < 0.4
    assert (result.status, result.reason) == ("unknown", "time_limit")
