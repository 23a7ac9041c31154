"""Exact posteriors, against brute force and a textbook forward pass."""

import math
import pickle
import random

import cpmpy as cp
import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp

import brute
import jointinf as ji
from jointinf.model.form import AllDifferent, Product
from jointinf.model.snapshot import snapshot
from models import random_case, random_row, sudoku


def is_wide_and_nonlinear(model):
    """Whether it multiplies two variables, or has an AllDifferent, over hundreds of values. All others must fit."""
    rules = snapshot(model, []).rules
    scopes = [c.scope for c in rules.constraints if isinstance(c, Product | AllDifferent)]
    return any(rules.sizes[variable] > 500 for scope in scopes for variable in scope)


def test_the_posterior_matches_brute_force():
    cases = [(random_case(rng), rng) for rng in map(random.Random, range(200))]
    fitting = [(case, rng) for case, rng in cases if not is_wide_and_nonlinear(case.model)]
    assert len(fitting) > 180
    for case, rng in fitting:
        check_posterior(case, rng)


def check_posterior(case, rng):
    variables, scored = case.variables, case.variables[: rng.randint(1, case.scorable)]
    n = rng.choice([1, 4])
    items = [{at: random_row(rng, v) for at, v in enumerate(scored)} for _ in range(n)]
    facts = np.ma.array(
        [rng.choice(case.solutions or [[v.lb for v in variables]]) for _ in items],
        mask=[[rng.random() < 0.8 for _ in variables] for _ in items],
    )
    probs = {v: [rows[at] for rows in items] for at, v in enumerate(scored)}
    model = case.model + [v >= v.lb for v in variables]
    batch = ji.compile(model, scored).posterior_batch(probs, given=(variables, facts))
    for i, rows in enumerate(items):
        known = {at: x for at, x in enumerate(facts[i].tolist()) if x is not None}
        ranked = brute.ranking(case.solutions, variables, rows, known)
        if not ranked:
            assert (bool(batch.best[i]), batch.confidence[i], batch.log_evidence[i]) == (False, 0, -math.inf)
            assert np.isnan(batch.marginals(scored[0])[i]).all()
            continue
        scores = np.array([score for score, _ in ranked.values()])
        shares = np.exp(scores - logsumexp(scores))
        assert batch.log_evidence[i] == pytest.approx(logsumexp(scores), abs=1e-9)
        assert batch.confidence[i] == pytest.approx(shares[0])
        for at, v in enumerate(scored):
            expected = np.bincount([reading[at] - v.lb for reading in ranked], shares, len(rows[at]))
            assert batch.marginals(v)[i] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("sharpness", [0.1, 300])
def test_thousands_of_tokens_neither_underflow_nor_overflow(sharpness):
    labels = ji.Labels(["O", "B", "I"])
    tags = labels.variables(3000, name="tag")
    logs = log_softmax(sharpness * np.random.default_rng(0).normal(size=(3000, 3)), axis=1)
    posterior = ji.compile(cp.Model(ji.rules.bio(tags, labels)), tags).posterior(ji.Scores(logits=logs))
    forward = np.array([0, -np.inf, -np.inf])
    for row in logs:
        forward = row + np.array([logsumexp(forward)] * 2 + [logsumexp(forward[1:])])
    assert posterior.log_evidence == pytest.approx(logsumexp(forward))
    assert posterior.marginals(tags).sum(1) == pytest.approx(np.ones(3000))
    assert posterior.marginals(tags)[-1] == pytest.approx(np.exp(forward - logsumexp(forward)))
    assert pickle.loads(pickle.dumps(posterior)).confidence == posterior.confidence


def test_a_model_without_a_small_circuit_is_refused():
    model, cells = sudoku()
    with pytest.raises(ji.TooLargeError, match=r"because of `alldifferent\(cell.*confidence"):
        ji.compile(model, cells).posterior(np.full((9, 9, 9), 1 / 9))


def test_every_compiled_variable_needs_a_row():
    x, y = cp.boolvar(name="x"), cp.boolvar(name="y")
    with pytest.raises(ValueError, match=r"y has no scores.*uniform"):
        ji.compile(cp.Model(x | y), [x, y]).posterior({x: 0.3})
