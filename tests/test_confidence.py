"""Bounds on the best reading's posterior: they enclose brute force however early the search stops, and they close."""

import itertools
import math
import signal

import cpmpy as cp
import numpy as np
import pytest
from cpmpy.expressions.utils import flatlist
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

import jointinf as ji
from conftest import examples
from jointinf.circuit.budget import Budget
from jointinf.engines import confidence, diagram
from jointinf.search.bounds import boxes, formula, kernels
from models import noisy_boards, pigeons, random_case, random_row, rivals, sudoku
from test_factors import random_factors, readings

NO_CIRCUIT = {(confidence, "PRECISE"): -1}
WAYS = {
    "as planned": {},
    "no circuit for a pattern with gaps": {(diagram, "PER_ITEM"): Budget(0, 0)},
    "boxes": NO_CIRCUIT,
    "boxes whose readings go to the SAT solver": {**NO_CIRCUIT, (formula, "PATIENCE"): -(10**9)},
    "ranked readings": {**NO_CIRCUIT, (formula, "CLAUSES"): -(10**9)},
}


def bounds(problem, probs, way, effort=None, **options):
    """The bounds in one of `WAYS`; with `effort`, after about that many of the shortest steps."""
    settings = dict(WAYS[way])
    if effort is not None:
        settings |= {(confidence, "WORK"): 300 * effort, (confidence, "READINGS"): effort, (boxes, "SHORTEST"): 2}
    with pytest.MonkeyPatch.context() as patch:
        for (module, name), value in settings.items():
            patch.setattr(module, name, value)
        return problem.confidence(probs, **{"tolerance": 0, **options})


def assert_encloses(found, posterior, width=1.0):
    assert 0 <= found.lower <= found.upper <= 1
    assert found.lower <= posterior * (1 + 1e-11)
    assert found.upper >= posterior * (1 - 1e-11)
    assert found.upper - found.lower <= width


def check_a_random_model(rng, way, backend):
    case = random_case(rng)
    variables, factors = case.variables, random_factors(rng, case) if rng.random() < 0.4 else []
    compiled = variables[: rng.choice([case.scorable, rng.randint(1, case.scorable)])]
    problem = ji.compile(case.model + [v >= v.lb for v in variables], compiled, factors=factors, backend=backend)
    rows = {at: random_row(rng, v) for at, v in enumerate(compiled) if rng.random() < 0.85}
    facts = {at: x for at, x in enumerate(rng.choice(case.solutions or [()])) if rng.random() < 0.1}
    top_k, unique = rng.choice([None, None, None, 2]), rng.random() < 0.3
    kept = {
        at: np.where(np.argsort(np.argsort(-row, kind="stable")) < (top_k or 99), row, 0) for at, row in rows.items()
    }
    scores = [entry[0] for entry in readings(case, factors, kept, facts, unique)]
    probs = {variables[at]: ji.Scores(row, observed=True) for at, row in rows.items()}
    options = {"given": {variables[at]: x for at, x in facts.items()}, "unique": unique, "top_k": top_k}
    for effort in 0, rng.randint(1, 3), rng.randint(4, 12), None:
        found = bounds(problem, probs, way, effort, **options)
        assert bool(found.best) == bool(scores)
        posterior = math.exp(found.best.score - logsumexp(scores)) if scores else 0.0
        assert_encloses(found, posterior, 1e-9 if effort is None and len(scores) < confidence.READINGS else 1.0)


@pytest.mark.parametrize("way", WAYS)
def test_the_bounds_enclose_brute_force_at_any_effort_and_then_close(way):
    @examples("auto", 40)
    @given(st.randoms(use_true_random=True))
    def check(rng):
        check_a_random_model(rng, way, "auto")

    check()


def test_the_bounds_enclose_brute_force_on_any_backend(backend):
    @examples(backend, 5)
    @given(st.randoms(use_true_random=True))
    def check(rng):
        check_a_random_model(rng, rng.choice(list(WAYS)), backend)

    check()


def entities(n, types=3):
    """Each ordered pair has relation 0, which is none, or one of two that need given types."""
    pairs = list(itertools.permutations(range(n), 2))
    labels = cp.intvar(0, types - 1, shape=n + len(pairs), name="label")
    needs = {1: (0, 1), 2: (2, 2)}
    rules = [
        (link == r).implies((labels[a] == head) & (labels[b] == tail))
        for link, (a, b) in zip(labels[n:], pairs, strict=True)
        for r, (head, tail) in needs.items()
    ]
    return cp.Model(rules), labels, pairs, needs


def entities_total(logs, n, pairs, needs):
    """Given the types, each relation is free to be none or the one that fits."""
    types = np.array(list(itertools.product(range(logs.shape[1]), repeat=n)))
    totals = logs[np.arange(n), types].sum(1)
    for row, (a, b) in zip(np.exp(logs[n:]), pairs, strict=True):
        totals += np.log(row[0] + sum(row[r] * (types[:, [a, b]] == need).all(1) for r, need in needs.items()))
    return logsumexp(totals)


def permanent(matrix):
    """By dynamic programming over the sets of columns that the first rows take."""
    sets, sums = np.arange(2 ** len(matrix)), np.zeros(2 ** len(matrix))
    sums[0] = 1
    for row in matrix:
        sums = sum(weight * (sets >> column & 1) * sums[sets ^ 1 << column] for column, weight in enumerate(row))
    return sums[-1]


def matching(n):
    picks = cp.intvar(0, n - 1, shape=n, name="pick")
    return cp.Model(cp.AllDifferent(picks)), picks


def noisy_matching(n, margin, seed=0):
    return softmax(margin * (margin * np.eye(n) + np.random.default_rng(seed).normal(size=(n, n))), 1)


def small_sudokus():
    grid = np.array([*itertools.permutations(range(4))])
    grids = grid[np.array(list(itertools.product(range(24), repeat=4)))]
    blocks = grids.reshape(-1, 2, 2, 2, 2).swapaxes(2, 3).reshape(-1, 4, 4)
    return grids[((2**grids).sum(1) == 15).all(1) & ((2**blocks).sum(2) == 15).all(1)]


@pytest.mark.parametrize("unique", [False, True])
@pytest.mark.parametrize("way", list(WAYS)[:4])
def test_a_reading_of_a_small_sudoku_counts_once_however_many_completions_it_has(way, unique):
    problem, grids, rng = ji.compile(*sudoku(2)), small_sudokus(), np.random.default_rng(0)
    for _ in range(6):
        probs, observed = softmax(2 * rng.normal(size=(4, 4, 4)), 2), rng.permutation(16).reshape(4, 4) < 6
        seen, counts = np.unique(grids[:, observed], axis=0, return_counts=True)
        weights = probs[observed][np.arange(6), seen].prod(1)[counts <= (1 if unique else 288)]
        posterior = weights.max() / weights.sum() if len(weights) else 0
        for effort in 1, 5, 25, 125, None:
            found = bounds(problem, ji.Scores(probs, observed=observed), way, effort, unique=unique)
            assert_encloses(found, posterior, 1e-9 if effort is None else 1.0)
            assert found.lower == found.upper or way != "as planned" or unique


@pytest.mark.parametrize("margin", [1.0, 2.2, 3.0])
def test_a_16_by_16_matching_encloses_its_permanent(margin):
    problem, probs = ji.compile(*matching(16)), noisy_matching(16, margin)
    found = problem.confidence(probs)
    posterior = math.exp(found.best.score) / permanent(probs)
    assert_encloses(found, posterior, 0.01 if margin > 2 else 0.1)
    for effort in 3, 30, 300, 3000:
        assert_encloses(bounds(problem, probs, "boxes", effort), posterior)


def test_related_entities_close_though_their_readings_are_too_many_to_list():
    model, labels, pairs, needs = entities(8)
    logits = np.random.default_rng(0).normal(size=(len(labels), 3))
    logits[8:, 0] += 3
    logs = logits - logsumexp(logits, 1, keepdims=True)
    found = bounds(ji.compile(model, labels), ji.Scores(logits=logits), "boxes")
    assert_encloses(found, math.exp(found.best.score - entities_total(logs, 8, pairs, needs)), 1e-9)


def test_a_value_that_propagation_cannot_rule_out_is_not_counted():
    hub, leaves = cp.boolvar(name="hub"), cp.intvar(0, 2, shape=10, name="leaf")
    model = cp.Model([(leaf == 1).implies(hub) for leaf in leaves])
    a, b = cp.boolvar(shape=2, name="hidden")
    model += [(leaves[0] != 2) | x | y for x in (a, ~a) for y in (b, ~b)]
    probs = [(hub, [0.5, 0.5]), (leaves, np.tile([0.5, 0.3, 0.2], (10, 1)))]
    # Without the hub each leaf is 0 or 2, and with it anything; but the first is never 2.
    assert_encloses(bounds(ji.compile(model, [hub, *leaves]), probs, "boxes"), 0.5**10 / (0.5 * 0.7**9 + 0.8), 1e-9)


def test_a_sudoku_agrees_with_its_likeliest_readings():
    problem, (logits, observed) = ji.compile(*sudoku()), noisy_boards(4, noise=1.0)
    found = problem.confidence_batch(ji.Scores(logits=2 * logits, observed=observed), tolerance=1e-3)
    for item in range(4):
        listed = problem.k_best(ji.Scores(logits=2 * logits[item], observed=observed[item]), 2)
        assert found.lower[item] <= softmax([result.score for result in listed])[0]
        assert 0 <= found.upper[item] - found.lower[item] <= 1e-3


def test_a_hard_part_does_not_spoil_the_exact_ones():
    (model, picks), flags = matching(16), cp.boolvar(shape=(200, 2), name="flag")
    probs, problem = noisy_matching(16, 2.5), ji.compile(model + [a | b for a, b in flags], [*picks, *flags.flat])
    found = problem.confidence([(picks, probs), (flags, np.tile([0.01, 0.99], (200, 2, 1)))], tolerance=1e-3)
    assert_encloses(found, math.exp(found.best.score) / permanent(probs) / (1 - 0.01**2) ** 200, 1e-3)


def test_hard_parts_share_the_tolerance():
    picks = cp.intvar(0, 15, shape=(3, 16), name="pick")
    probs = np.array([noisy_matching(16, 3.0, seed) for seed in range(3)])
    found = ji.compile(cp.Model([cp.AllDifferent(row) for row in picks]), picks).confidence(probs, tolerance=1e-3)
    assert_encloses(found, math.exp(found.best.score) / math.prod(map(permanent, probs)), 1e-3)


def test_unique_leaves_the_bounds_equal_where_it_rejects_nothing():
    digits = cp.intvar(0, 9, shape=20, name="digit")
    problem = ji.compile(cp.Model(ji.rules.iban("DE", digits)), digits)
    scores = ji.Scores(logits=5 * np.random.default_rng(0).normal(size=(20, 10)), observed=np.arange(20) != 7)
    found, plain = problem.confidence(scores, unique=True), problem.confidence(scores)
    assert found.lower == found.upper == plain.lower == plain.upper


@pytest.mark.parametrize("margin", [3.2, 4.0])
def test_a_long_chain_of_boxes_encloses_what_its_circuit_gives(margin):
    tags, rng = cp.intvar(0, 3, shape=300, name="tag"), np.random.default_rng(0)
    problem = ji.compile(cp.Model(tags[:-1] != tags[1:]), tags)
    scores = ji.Scores(logits=margin * (margin * np.eye(4)[np.arange(300) % 2] + rng.normal(size=(300, 4))))
    posterior = problem.posterior(scores).confidence
    for effort in 10, 100, 1000, 10_000:
        assert_encloses(bounds(problem, scores, "boxes", effort), posterior)
    assert_encloses(bounds(problem, scores, "boxes", tolerance=0.01), posterior, 0.01 if margin == 4 else 0.5)


def test_a_model_with_no_circuit_and_too_many_clauses_takes_readings_from_the_backend(monkeypatch):
    monkeypatch.setattr(formula, "CLAUSES", 10)
    probs = noisy_matching(16, 4.0)
    found = ji.compile(*matching(16)).confidence(probs)
    assert_encloses(found, math.exp(found.best.score) / permanent(probs), 0.01)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("cost", [800.0, 1e6, 1e17, 1e300])
def test_huge_costs_leave_the_bounds_true(way, cost):
    problem = ji.compile(*matching(3))
    # Two variables want the first value at any price, and the third shares the others evenly: four readings tie.
    found = bounds(problem, ji.Scores(logits=[[0, -cost, -cost], [0, -cost, -cost], [-cost, 0, 0]]), way)
    assert_encloses(found, 0.25, 1e-7 if cost < 1e7 else 1.0)
    found = bounds(problem, ji.Scores(logits=[[0, 0, -cost], [0, 0, -cost], [-cost, -cost, 0]]), way)
    assert_encloses(found, 0.5, 1e-9 if way != "ranked readings" else 1e-5)


def test_a_best_that_is_only_feasible_gets_bounds_on_its_own_posterior():
    model, picks, probs = rivals()
    found = ji.compile(model, picks).confidence(np.c_[1 - probs, probs], time_limit=0.2)
    assert found.best.status == "feasible"
    # Leaving out any of its picks is a reading too.
    chosen = probs[found.best.value(picks).astype(bool)]
    assert 0 < found.lower <= chosen.prod()
    assert found.lower <= found.upper


def test_a_reading_that_no_solver_can_decide_counts_only_against_the_lower_bound():
    (model, _), flag = pigeons(11), cp.boolvar(name="flag")
    problem = ji.compile(cp.Model([flag.implies(cp.all(flatlist(model.constraints)))]), flag)
    found = bounds(problem, [0.8, 0.2], "boxes")
    assert (found.lower, found.upper) == pytest.approx((0.8, 1))


def test_ctrl_c_stops_the_search_and_leaves_the_problem_usable(monkeypatch):
    problem, probs, take = ji.compile(*matching(16)), noisy_matching(16, 3.0), boxes.Boxes._pass
    before = problem.confidence(probs)

    def pressed(search, threshold, quota):
        if quota > boxes.SHORTEST:
            signal.raise_signal(signal.SIGINT)
        return take(search, threshold, quota)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(boxes.Boxes, "_pass", pressed)
        problem.confidence(probs, tolerance=0, time_limit=60)
    after = problem.confidence(probs)
    assert (after.lower, after.upper) == (before.lower, before.upper)


def test_a_time_limit_takes_the_place_of_the_work_budget(monkeypatch):
    problem, probs = ji.compile(*matching(16)), noisy_matching(16, 2.5)
    monkeypatch.setattr(confidence, "WORK", 0)
    hurried, patient = problem.confidence(probs), problem.confidence(probs, time_limit=60)
    assert hurried.upper - hurried.lower > 0.01 >= patient.upper - patient.lower
    assert_encloses(problem.confidence(probs, time_limit=1e-9), math.exp(patient.best.score) / permanent(probs))


def test_items_without_an_answer_get_zeros_beside_the_others():
    probs = np.array([noisy_matching(16, 3.0)] * 3)
    probs[1] = np.eye(16)[0]
    found = ji.compile(*matching(16)).confidence_batch(probs)
    assert (found.lower[1], found.upper[1], found.best[1].status) == (0, 0, "infeasible")
    assert_encloses(found[2], math.exp(found.best[2].score) / permanent(probs[2]), 0.01)


def test_bounds_owe_nothing_to_other_items_or_to_workers():
    problem, (logits, observed) = ji.compile(*sudoku()), noisy_boards(40, noise=1.0)
    scores = ji.Scores(logits=2 * logits, observed=observed)
    here, there = (problem.confidence_batch(scores, n_jobs=n_jobs, tolerance=0.1) for n_jobs in (1, 2))
    alone = problem.confidence(ji.Scores(logits=2 * logits[-1], observed=observed[-1]), tolerance=0.1)
    assert (here.lower.tolist(), here.upper.tolist()) == (there.lower.tolist(), there.upper.tolist())
    assert (alone.lower, alone.upper) == pytest.approx((here.lower[-1], here.upper[-1]), rel=1e-12)
    assert here.lower.min() < here.upper.min()


def test_the_kernels_give_the_same_bounds_interpreted_and_compiled(monkeypatch):
    problem, probs, found = ji.compile(*matching(16)), noisy_matching(16, 2.5), []
    for compiled in False, True:
        for kernel in kernels.explore, kernels.begin:
            run = kernel.compiled() if compiled else kernel.plain
            monkeypatch.setattr(kernel, "for_work", lambda *_, run=run: run)
        found.append(bounds(problem, probs, "boxes", 300))
    assert (found[0].lower, found[0].upper) == (found[1].lower, found[1].upper)


def test_a_circuit_that_does_not_fit_is_tried_once(monkeypatch):
    problem, tries, build = ji.compile(*matching(16)), [], diagram.build
    monkeypatch.setattr(diagram, "build", lambda *arguments: tries.append(1) or build(*arguments))
    for seed in range(3):
        problem.confidence_batch(np.array([noisy_matching(16, 3.5, seed)] * 2))
    assert len(tries) == 1
