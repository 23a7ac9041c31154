"""Factors and soft rules: brute force on every backend and in every call, a textbook CRF, and bad input."""

import functools
import itertools
import json
import math
import pickle
import re

import cpmpy as cp
import numpy as np
import pandas as pd
import pytest
import torch
from cpmpy.expressions.utils import argval
from hypothesis import given
from hypothesis import strategies as st
from pysat.examples.rc2 import RC2
from pysat.formula import WCNF
from scipy.special import logsumexp

import jointinf as ji
from conftest import examples
from models import Maker, random_case, random_row, rivals


def random_factors(rng, case):
    """Factors on variables and expressions, arrays of them, and soft rules, with ties and forbidden entries."""
    small = case.variables[: case.scorable]
    maker = Maker(rng, [v for v in small if not v.is_bool()], [v for v in small if v.is_bool()])
    factors = []
    for _ in range(rng.randint(1, 3)):
        a, b, c = rng.choices(small, k=3)
        if rng.random() < 0.35:
            factors.append(ji.Soft(maker.boolean(rng.randint(1, 2)), rng.choice([0.0, 0.5, 2.0, -1.0, math.inf])))
            continue
        scope = rng.choice([a, [a, a], (a, b), (a, b, c), (a + b, c > 0), ([a == 1, b != c], c), 2 * a - 1])
        shape = ji.Factor(scope).scope.shape * rng.randrange(2) + ji.Factor(scope).scope.sizes
        entries = [rng.choice([rng.gauss(0, 2), rng.gauss(0, 2), 0, 1, 1, -math.inf]) for _ in range(math.prod(shape))]
        factors.append(ji.Factor(scope, np.reshape(entries, shape)))
    return factors


def readings(case, factors, rows, facts=None, unique=False):
    """{reading: (score, log-likelihood, broken, completions)}, best first, by trying every solution."""
    found = {}
    for values in case.solutions:
        if any(values[at] != x for at, x in (facts or {}).items()):
            continue
        for variable, value in zip(case.variables, values, strict=True):
            variable._value = bool(value) if variable.is_bool() else value
        chances = [row[values[at] - case.variables[at].lb] for at, row in rows.items()]
        score = likelihood = sum(math.log(p) if p else -math.inf for p in chances)
        reading, broken = [values[at] for at in rows], []
        for factor in factors:
            weights = np.broadcast_to(factor.weights, factor.scope.shape + factor.scope.sizes)
            for place, own in zip(
                np.ndindex(factor.scope.shape), zip(*factor.scope.arguments, strict=True), strict=True
            ):
                offsets = [
                    int(argval(x)) - (0 if isinstance(x, bool) or x.is_bool() else x.get_bounds()[0]) for x in own
                ]
                score, reading = score + weights[(*place, *offsets)], reading + offsets
            broken += [factor] * (isinstance(factor, ji.Soft) and not offsets[0])
        if score > -math.inf:
            found.setdefault(tuple(reading), (score, likelihood, broken, []))[3].append(values)
    for variable in case.variables:
        variable.clear()
    return sorted([entry for entry in found.values() if not unique or len(entry[3]) == 1], key=lambda e: -e[0])


def assert_among(result, case, ranked, score):
    values = tuple(int(x) for x in result.value(case.variables))
    (entry,) = [entry for entry in ranked if values in entry[3]]
    assert (result.score, result.log_likelihood) == pytest.approx(entry[:2], abs=1e-9)
    assert result.score == pytest.approx(score, abs=result.stats.tolerance)
    assert (result.status, result.broken, result.stats.gap) == ("optimal", entry[2], 0)
    return id(entry)


def test_the_best_readings_match_brute_force(any_backend):
    @examples(any_backend, 60)
    @given(st.randoms(use_true_random=True))
    def check(rng):
        case = random_case(rng)
        variables, factors = case.variables, random_factors(rng, case)
        compiled = variables[: rng.randint(1, case.scorable)]
        model = case.model + [v >= v.lb for v in variables]
        problem = ji.compile(model, compiled, factors=factors, backend=any_backend)
        rows = {at: random_row(rng, v) for at, v in enumerate(compiled) if rng.random() < 0.8}
        facts = {at: x for at, x in enumerate(rng.choice(case.solutions or [()])) if rng.random() < 0.15}
        ranked = readings(case, factors, rows, facts, unique := rng.random() < 0.3)
        probs = {variables[at]: ji.Scores(row, observed=True) for at, row in rows.items()}
        options = {"given": {variables[at]: x for at, x in facts.items()}, "unique": unique}
        results = problem.k_best(probs, 4, **options)
        assert len({assert_among(r, case, ranked, e[0]) for r, e in zip(results, ranked[:4], strict=True)}) == len(
            results
        )
        result = ji.solve(model, probs, factors=factors, backend=any_backend, **options)
        assert bool(result) == bool(ranked)
        if ranked:
            assert_among(result, case, ranked, ranked[0][0])
            assert {c.variable.name for c in result.corrections} <= {variables[at].name for at in rows}
        assert set(itertools.chain(*result.stats.rejected)) <= {v.name for v in variables}

    check()


@examples("auto", 80)
@given(st.randoms(use_true_random=True))
def test_the_posterior_weighs_readings_by_their_scores(rng):
    case = random_case(rng)
    factors, scored = random_factors(rng, case), case.variables[: rng.randint(1, case.scorable)]
    rows = {at: random_row(rng, v) for at, v in enumerate(scored)}
    if case.scorable < len(case.variables):
        return
    problem = ji.compile(case.model + [v >= v.lb for v in case.variables], scored, factors=factors)
    posterior, ranked = problem.posterior(dict(zip(scored, rows.values(), strict=True))), readings(case, factors, rows)
    scores = np.array([entry[0] for entry in ranked])
    assert posterior.log_evidence == pytest.approx(logsumexp(scores) if ranked else -math.inf)
    if ranked:
        shares = np.exp(scores - logsumexp(scores))
        expected = np.bincount([entry[3][0][0] - scored[0].lb for entry in ranked], shares, len(rows[0]))
        assert (posterior.confidence, posterior.marginals(scored[0])) == (
            pytest.approx(shares[0]),
            pytest.approx(expected),
        )


def viterbi(probs, transitions):
    """`transitions` has a table for each pair of neighbours."""
    best = np.log(probs[0])
    for row, table in zip(np.log(probs[1:]), transitions, strict=False):
        best = (best[:, None] + table).max(0) + row
    return best.max()


@functools.cache
def chain(length):
    tags = cp.intvar(0, 3, shape=(length,), name="tag")
    return ji.compile(cp.Model(), tags, factors=[ji.Factor((tags[:-1], tags[1:]), name="transitions")])


@pytest.mark.parametrize("shape", [(4,), (4, 4), (5, 4, 4), (7, 1, 4, 4), (7, 5, 4, 4), (7, 5, 1, 4)])
def test_a_batch_takes_tables_for_each_item_and_place(shape):
    rng, problem = np.random.default_rng(0), pickle.loads(pickle.dumps(chain(6)))
    probs, tables = rng.dirichlet(np.ones(4), size=(7, 6)), 2 * rng.normal(size=shape)
    results = problem.solve_batch(probs, weights={chain(6).factors[0]: tables})
    expected = list(map(viterbi, probs, np.broadcast_to(tables, (7, 5, 4, 4))))
    assert results.score == pytest.approx(expected)
    assert results.to_frame()["score"].tolist() == pytest.approx(expected)


def test_workers_get_their_own_items_tables():
    rng, tags = np.random.default_rng(0), cp.intvar(0, 3, shape=3, name="tag")
    problem = ji.compile(cp.Model(), tags, factors=[pairs := ji.Factor((tags[:-1], tags[1:]))], backend="rc2")
    probs, tables = rng.dirichlet(np.ones(4), size=(20, 3)), rng.normal(size=(20, 2, 4, 4))
    results = problem.solve_batch(probs, weights={pairs: tables}, n_jobs=2)
    assert results.score == pytest.approx(list(map(viterbi, probs, tables)))


def test_ragged_items_share_a_table_by_its_name():
    rng = np.random.default_rng(0)
    items, table = [rng.dirichlet(np.ones(4), size=n) for n in (3, 1, 5, 3, 2)], rng.normal(size=(4, 4))
    expected = [viterbi(item, itertools.repeat(table)) for item in items]
    assert [r.score for r in ji.solve_ragged(chain, items, weights={"transitions": table})] == pytest.approx(expected)
    posteriors = ji.posterior_ragged(chain, items, weights={"transitions": table})
    assert [p.best.score for p in posteriors] == pytest.approx(expected)
    assert posteriors[4].log_evidence == pytest.approx(np.log(items[4][0] @ np.exp(table) @ items[4][1]))


def test_one_call_reads_the_weights_of_the_factors_that_it_is_given():
    flag = cp.boolvar(name="flag")
    for penalty, value in (0.1, False), (3.0, True):
        result = ji.solve(cp.Model(), {flag: 0.2}, factors=[soft := ji.Soft(flag, penalty)])
        assert (result.value(flag), result.broken) == (value, [] if value else [soft])
        assert json.loads(json.dumps(result.to_dict()))["broken"] == ([] if value else ["flag"])


def test_a_prior_keeps_a_matching_on_its_route_and_out_of_the_likelihood():
    picks = cp.intvar(0, 2, shape=3, name="pick")
    probs, prior = np.full((3, 3), 0.25) + 0.25 * np.eye(3), np.array([[0, 3, 0], [0, 0, 0], [0, 0, 0]])
    result = ji.solve(cp.Model(cp.AllDifferent(picks)), probs, factors=[ji.Factor(picks, prior)])
    assert (result.backend, result.value(picks).tolist()) == ("assignment", [1, 0, 2])
    assert (result.log_likelihood, result.score) == pytest.approx((np.log(1 / 32), np.log(1 / 32) + 3))
    assert [(c.predicted, c.predicted_prob, c.prob) for c in result.corrections] == [(0, 0.5, 0.25), (1, 0.5, 0.25)]


@pytest.mark.parametrize("never", [False, cp.BoolVal(False)])
def test_a_soft_rule_that_never_holds_is_always_paid(never):
    flag, soft = cp.boolvar(name="flag"), ji.Soft(never, torch.tensor(2.0, requires_grad=True))
    result = ji.solve(cp.Model(), {flag: 0.8}, factors=[soft])
    assert (result.score, result.broken, soft.learnt) == (pytest.approx(np.log(0.8) - 2), [soft], True)


def test_top_k_concerns_the_scores_alone():
    x, y = cp.intvar(0, 2, name="x"), cp.intvar(0, 2, name="y")
    factors = [ji.Factor((x, y), [[0, -1, -2], [0, 0, 0], [9, 9, 9]]), ji.Factor(x, [0, 0, 9])]
    result = ji.solve(cp.Model(), {x: [0.5, 0.3, 0.2], y: [0.1, 0.1, 0.8]}, factors=factors, top_k=1)
    assert result.value([x, y]).tolist() == [0, 2]


LABELS = ji.Labels(["O", "B", "I"])
TAGS = LABELS.variables(2, name="tag")
NO_I_AFTER_O = np.array([[0, 0, -np.inf], [0, 0, 0], [0, 0, 0.5]])
PROBS = [[0.8, 0.1, 0.1], [0.3, 0.1, 0.6]]


def test_explain_names_the_weights_that_forbid():
    problem = ji.compile(cp.Model(), TAGS, factors=[ji.Factor((TAGS[0], TAGS[1]), NO_I_AFTER_O)])
    assert str(problem.explain(PROBS)).splitlines() == [
        "tag[1] is 'O', not 'I', which these rule out:",
        "  read: tag[0] = 'O'",
        "  weight -inf: (tag[0], tag[1]) = ('O', 'I')",
    ]
    explanation = problem.explain(PROBS, given=["O", "I"])
    assert (explanation.result.reason, list(explanation.conflict.weights)) == ("zeros", ["(tag[0], tag[1])"])
    soft = ji.compile(cp.Model(), TAGS, factors=[ji.Soft(TAGS[0] == TAGS[1], 2.0)])
    assert "allowed, but the whole would be no more likely" in str(soft.explain(PROBS))


def test_an_exported_file_has_the_same_optimum_and_names_only_the_users_variables(tmp_path):
    hidden = cp.intvar(0, 3, name="hidden")
    factors = [ji.Factor((TAGS[0], TAGS[1]), NO_I_AFTER_O + 1), ji.Soft(hidden == TAGS[1] + 2, 0.3)]
    problem = ji.compile(cp.Model(hidden > TAGS[0] + 2), TAGS, factors=factors)
    problem.export(path := tmp_path / "item.wcnf", PROBS)
    head, *variables = map(json.loads, re.findall(r"^c \w+ (.*)", path.read_text(), re.MULTILINE))
    with RC2(WCNF(from_file=str(path))) as solver:
        model = solver.compute()
        assert head["offset"] - solver.cost / head["scale"] == pytest.approx(np.log(0.8 * 0.3) + 1 - 0.3, abs=1e-5)
    assert {v["name"]: [x in model for x in v["literals"]].index(True) for v in variables} == {
        "tag[0]": 0,
        "tag[1]": 0,
        "hidden": 3,
    }


def test_a_labelled_table_is_matched_by_name():
    frame = pd.DataFrame(NO_I_AFTER_O, index=list(LABELS), columns=list(LABELS)).loc[["I", "O", "B"], ["B", "I", "O"]]
    assert (ji.Factor((TAGS[0], TAGS[1]), frame).weights == NO_I_AFTER_O).all()
    assert ji.Factor(TAGS, {"I": 2.0, "O": 0.0, "B": 1.0}).weights.tolist() == [0, 1, 2]
    assert (ji.Factor((TAGS[0], TAGS[1]), frame.to_dict("index")).weights == NO_I_AFTER_O).all()
    priors = pd.DataFrame([[1.0, 2, 3], [4, 5, 6]], index=["tag[1]", "tag[0]"], columns=list(LABELS))
    assert ji.Factor(TAGS, priors).weights.tolist() == [[4, 5, 6], [1, 2, 3]]
    with pytest.raises(ValueError, match="not by exactly those"):
        ji.Factor(TAGS, priors.rename(index={"tag[1]": "tag[7]"}))
    with pytest.raises(ValueError, match="not the values or labels"):
        ji.Factor((TAGS[0], TAGS[1]), frame.rename(columns={"B": "X"}))
    with pytest.raises(ValueError, match="order is unclear"):
        ji.Factor((TAGS[0], TAGS[1]), frame.reset_index(drop=True))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.where(np.eye(3), np.nan, 0), r"hold nan at \(0, 0\)"),
        (np.where(np.eye(3), np.inf, 0), r"hold inf at \(0, 0\)"),
        (np.zeros((3, 4)), r"shape \(3, 4\), but must broadcast to \(3, 3\)"),
        (np.zeros((2, 3, 3)), "must broadcast"),
        (2.0, "one number"),
        (np.eye(3, dtype=bool), "natural logs"),
        (np.ma.masked_equal(np.eye(3), 1), "none masked"),
        ([[0, 0, 0], [0, 0]], "differ in length"),
    ],
)
def test_bad_weights_are_refused_when_made_and_in_a_call(weights, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ji.Factor((TAGS[0], TAGS[1]), weights)
    problem = ji.compile(cp.Model(), TAGS, factors=[pair := ji.Factor((TAGS[0], TAGS[1]))])
    with pytest.raises((TypeError, ValueError), match=message):
        problem.solve(PROBS, weights={pair: weights})


def test_factors_that_do_not_fit_are_refused():
    pair, other, wide = ji.Factor((TAGS[0], TAGS[1])), ji.Factor(TAGS, np.zeros(3)), cp.intvar(0, 999, name="wide")
    problem = ji.compile(cp.Model(), TAGS, factors=[pair])
    for call, message in [
        (lambda: problem.solve(PROBS), "no weights of its own"),
        (lambda: problem.solve(PROBS, weights={pair: np.eye(3), other: np.zeros(3)}), "not a factor of this problem"),
        (lambda: ji.compile(cp.Model(), TAGS).solve(PROBS, weights={pair: np.eye(3)}), "It has none"),
        (lambda: problem.solve(PROBS, weights=np.eye(3)), "must be a dict"),
        (lambda: ji.compile(cp.Model(), TAGS, factors=[other, other]), "listed twice"),
        (lambda: ji.compile(cp.Model(), TAGS, factors=[TAGS[0] == 1]), "list of Factor and Soft"),
        (lambda: ji.compile(cp.Model(), TAGS, factors=[ji.Factor(TAGS[0] // TAGS[1])]), "can be undefined"),
        (lambda: ji.Factor((TAGS, TAGS[:1])), "one shape"),
        (lambda: ji.Factor([TAGS[0], wide]), "cannot fit both"),
        (lambda: ji.Factor((wide, wide)), "1,000,000 combinations"),
        (lambda: ji.Soft(TAGS[0] + 1, 1.0), "takes a constraint"),
        (lambda: ji.Soft(TAGS[0] == 1, math.nan), "penalty must be"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


@pytest.mark.parametrize("backend_name", ["auto", "bestfirst", "cpsat"])
def test_a_feasible_answer_states_a_gap_that_holds(backend_name):
    model, picks, probs = rivals()
    # A busy machine needs longer to prove a bound of its own.
    for seconds in (0.5, 2, 8):
        result = ji.solve(model, (picks, probs), backend=backend_name, time_limit=seconds)
        if result and result.stats.gap < (unconstrained := np.log(probs).sum() - result.score) - 1:
            break
    assert result.status == "feasible"
    assert 0 < result.stats.gap < unconstrained - 1
    # A greedy independent set is a solution too, so the bound must leave room for it.
    chosen, pairs = (
        np.zeros(len(probs), dtype=bool),
        [[int(re.search(r"\d+", x.name)[0]) for x in c.args] for c in model.constraints],
    )
    for at in np.argsort(np.bincount(np.ravel(pairs))):
        chosen[at] = not any(chosen[a + b - at] for a, b in pairs if at in (a, b))
    assert np.log(np.where(chosen, probs, 1 - probs)).sum() <= result.score + result.stats.gap
