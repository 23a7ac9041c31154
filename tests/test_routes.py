"""What `auto` makes of a model's structure: diagrams, matchings and independent parts."""

import itertools

import cpmpy as cp
import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import brute
import jointinf as ji
from jointinf.rules import number
from models import noisy_boards, rivals, sudoku

digits = cp.intvar(0, 9, shape=12, name="digit")
total = cp.intvar(0, 2_500, name="total")
amounts = cp.intvar(0, 999, shape=3, name="amount")
states = cp.intvar(0, 9, shape=13, name="state")
WEIGHTS = np.arange(12) * 7 % 11
SCRAMBLE = cp.cpm_array(np.add.outer(np.arange(10) * 3, np.arange(10) ** 3) % 10)
lines = digits.reshape(4, 3)

DIAGRAMS = {
    "modulus": [cp.sum(WEIGHTS * digits) % 11 == 0],
    "negative weights": [(cp.sum(WEIGHTS[1:] * digits[1:]) - 40 * digits[0]) % 11 == 0],
    "check digit": [(10 - cp.sum(WEIGHTS[:11] * digits[:11]) % 10) % 10 == digits[11]],
    "digit sums": [cp.sum([(2 * d) // 10 + (2 * d) % 10 for d in digits]) % 10 == 3],
    "beyond 64 bits": [number([*digits, 1, 3, 1, 4, 0, 0, 0, 0, 0, 0, 0, 0]) % 97 == 1],
    "inequality": [cp.sum(WEIGHTS * digits) <= 150],
    "printed total": [sum(map(number, lines[:3])) == number(lines[3])],
    "quantity times price": [digits[0] * number(digits[1:4]) + number(digits[4:8]) == number(digits[8:])],
    "tax": [(number(digits[:6]) * 119 + 50) // 100 == number(digits[6:])],
    "hidden total": [sum(map(number, lines)) == total, total >= 2_000],
    "named amounts": [[amounts[i] == number(lines[i]) for i in range(3)], cp.sum(amounts) == number(lines[3])],
    "explicit states": [states[0] == 0, states[12] == 0]
    + [states[i + 1] == SCRAMBLE[states[i], digits[i]] for i in range(12)],
    "implications": [(b > 6).implies((a == 2) | (a == b)) for a, b in itertools.pairwise(digits)],
    "small globals": [cp.NoOverlap(line, [2, 3, 1]) for line in lines] + [cp.sum(digits) % 4 == 0],
    "mixed": [ji.rules.luhn(digits), ji.rules.pattern(digits, "[45].*0[^0]", "0123456789"), digits[2] < digits[7]],
}


@pytest.mark.parametrize("name", DIAGRAMS)
def test_plain_cpmpy_reaches_the_diagram_and_agrees_with_cpsat(name):
    model = cp.Model(DIAGRAMS[name])
    probs = np.random.default_rng(0).dirichlet(np.full(10, 0.3), size=(10, 12))
    results = ji.compile(model, digits).solve_batch(probs)
    assert {result.backend for result in results} == {"diagram"}
    expected = ji.compile(model, digits, backend="cpsat").solve_batch(probs[:3]).log_likelihood
    assert results.log_likelihood[:3] == pytest.approx(expected, abs=1e-6)
    assert ji.solve(model, (digits, probs[0])).backend == "diagram"


def test_a_total_given_for_each_item_stays_on_the_diagram():
    wide = cp.intvar(0, 10**9, name="wide")
    problem = ji.compile(cp.Model(sum(map(number, lines)) == wide), digits)
    probs = np.random.default_rng(0).dirichlet(np.ones(10), size=(3, 12))
    results = problem.solve_batch(probs, given={wide: [1234, 7, 3997]}, unique=True)
    assert [(result.backend, result.reason) for result in results] == [("diagram", None)] * 2 + [("diagram", "given")]
    assert results.value(sum(map(number, lines)), fill=-1).tolist() == [1234, 7, -1]


@pytest.mark.parametrize(("rows", "columns"), [(30, 30), (5, 40), (140, 140)])
def test_one_all_different_is_a_matching(rows, columns):
    picks = cp.intvar(3, columns + 2, shape=rows, name="pick")
    probs = np.random.default_rng(0).dirichlet(np.ones(columns), size=rows)
    banned = probs[0].argmax()
    costs = -np.log(probs)
    costs[0, banned] = np.inf
    result = ji.solve(cp.Model(cp.AllDifferent(picks), picks[0] != banned + 3), probs)
    assert result.backend == "assignment"
    assert result.log_likelihood == pytest.approx(-costs[linear_sum_assignment(costs)].sum())


def test_a_matching_with_too_few_values_is_infeasible():
    picks = cp.intvar(0, 2, shape=4, name="pick")
    result = ji.solve(cp.Model(cp.AllDifferent(picks)), np.tile([0.5, 0.3, 0.2], (4, 1)))
    assert (result.backend, result.status, result.reason) == ("assignment", "infeasible", "rules")


@pytest.mark.parametrize("time_limit", [None, 60])
def test_independent_parts_are_solved_apart_even_for_unique(time_limit):
    """Taken together, the 200 rejections here would need 2**200 rounds."""
    seen, hidden = cp.boolvar(shape=200, name="seen"), cp.boolvar(shape=200, name="hidden")
    model, cells = sudoku()
    model += seen.implies(hidden)
    logits, filled = noisy_boards(1)
    probs = [(seen, np.full(200, 0.3)), (cells, ji.Scores(logits=logits[0], observed=filled[0]))]
    result = ji.solve(model, probs, unique=True, time_limit=time_limit)
    alone = ji.solve(sudoku()[0], probs[1], unique=True)
    assert result.log_likelihood == pytest.approx(alone.log_likelihood + 200 * np.log(0.3))
    assert result.backend == "bestfirst+diagram"
    assert {"seen[7]": 0} in result.stats.rejected


def test_a_hard_part_does_not_use_up_the_time_of_the_others():
    model, picks, probs = rivals()
    flags = cp.boolvar(shape=2, name="flag")
    result = ji.solve(model + (flags[0] != flags[1]), [(picks, probs), (flags, [0.8, 0.7])], time_limit=1)
    assert result.status == "feasible"
    assert result.value(flags).tolist() == [True, False]


def test_k_best_covers_a_variable_that_the_one_automaton_leaves_out():
    tags, apart = cp.intvar(0, 2, shape=2, name="tag"), cp.boolvar(name="apart")
    problem = ji.compile(cp.Model(ji.rules.bio(tags, "OBI")), [*tags, apart])
    results = problem.k_best([(tags, [[0.6, 0.3, 0.1]] * 2), (apart, 0.9)], 99)
    assert len({tuple(result.value([*tags, apart])) for result in results}) == len(results) == 10


def test_automata_that_read_in_different_orders_share_a_diagram():
    alphabet, text = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ", "29NWBK60161331926319"
    chars = cp.intvar(0, 35, shape=20, name="char")
    probs = np.random.default_rng(0).dirichlet(np.ones(36), 20) * 0.9 + 0.1 * np.eye(36)[[int(c, 36) for c in text]]
    rule = ji.rules.iban("GB", chars)
    result = ji.solve(cp.Model(rule, ji.rules.pattern(chars, r"\d\d[A-Z]{4}\d{14}", alphabet)), probs)
    assert result.backend == "diagram"
    by_bounds = ji.solve(cp.Model(rule, chars[2:6] >= 10, chars[6:] <= 9), probs)
    assert result.log_likelihood == pytest.approx(by_bounds.log_likelihood)


def test_a_lexicon_is_scored_row_by_row():
    rng = np.random.default_rng(0)
    chars, words = cp.intvar(1, 26, shape=6, name="char"), np.unique(rng.integers(1, 27, size=(5000, 6)), axis=0)
    probs = rng.dirichlet(np.ones(26), size=6)
    problem = ji.compile(cp.Model(cp.Table(chars[::-1], words[:, ::-1]), chars[0] > 3), chars)
    words = words[words[:, 0] > 3]
    likelihoods = probs[np.arange(6), words - 1].prod(1)
    results = problem.k_best(probs, 3)
    assert results[0].backend == "table"
    assert [result.value(chars).tolist() for result in results] == words[np.argsort(-likelihoods)[:3]].tolist()
    expected = np.bincount(words[:, 2] - 1, likelihoods) / likelihoods.sum()
    assert problem.posterior_batch([probs])[0].marginals(chars[2]) == pytest.approx(expected)


@pytest.mark.parametrize("exempt", [[0], [0, 2]])
def test_a_matching_may_leave_rows_unmatched(exempt):
    rng, tracks = np.random.default_rng(0), [cp.intvar(0, 6 - i % 2, name=f"track{i}") for i in range(4)]
    rules = [cp.AllDifferentExceptN(tracks, exempt), tracks[0] != 0]
    problem, found = ji.compile(cp.Model(rules), tracks), brute.solutions(rules, tracks)
    for _ in range(5):
        rows = {at: rng.dirichlet(np.linspace(0.2, 2, track.ub + 1)) for at, track in enumerate(tracks)}
        results = problem.k_best(dict(zip(tracks, rows.values(), strict=True)), 20)
        expected = [score for score, _ in brute.ranking(found, tracks, rows).values()]
        assert (results[0].backend, [r.log_likelihood for r in results]) == ("assignment", pytest.approx(expected[:20]))


def test_a_count_over_only_some_variables_is_no_matching():
    tracks = cp.intvar(0, 3, shape=3, name="track")
    model = cp.Model([cp.Count(tracks, value) <= 1 for value in (1, 2)], cp.Count(tracks[:2], 3) <= 1)
    assert ji.solve(model, [[0.1, 0, 0, 0.9], [0.2, 0, 0, 0.8], [0.3, 0, 0, 0.7]]).value(tracks).tolist() == [3, 0, 3]


def test_a_large_matching_keeps_its_time_limit():
    picks, places = cp.intvar(0, 1199, shape=1200, name="pick"), np.arange(1200) / 100
    result = ji.solve(cp.Model(cp.AllDifferent(picks)), ji.Scores(logits=-np.outer(places, places)), time_limit=0.01)
    assert (result.backend, result.reason) == ("assignment", "time_limit")
