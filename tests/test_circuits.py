"""Circuits with product nodes: trees and other graphs of small treewidth, long chains, and refusals."""

import functools
import itertools
import random

import cpmpy as cp
import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp

import brute
import jointinf as ji
from jointinf.circuit import kernels
from jointinf.circuit.budget import Budget, OverBudget
from jointinf.circuit.build import build
from jointinf.circuit.layers import END
from jointinf.model.snapshot import snapshot
from jointinf.runtime.kernels import Kernel


@pytest.fixture(params=["interpreted", "compiled"])
def either_form(request, monkeypatch):
    for kernel in kernels.sweep, kernels.descend, kernels.load, kernels.decay, kernels.unload:
        form = kernel.plain if request.param == "interpreted" else kernel.compiled()
        monkeypatch.setattr(kernel, "for_work", lambda *_, form=form: form)


def random_forest(rng, n=7):
    """Random tables on the edges of a tree, and sometimes one that closes a cycle."""
    nodes = [cp.intvar(0, rng.choice([1, 2, 2]), name=f"node{i}") for i in range(n)]
    edges = [(nodes[i], nodes[rng.randrange(i)]) for i in range(1, n)] + [rng.sample(nodes, 2)] * rng.randrange(2)
    pairs = list(itertools.product(range(3), repeat=2))
    return nodes, [cp.Table(list(edge), rng.sample(pairs, 6)) for edge in edges]


def assert_posterior(problem, nodes, scored, found, rng):
    rows = {at: np.array([rng.random() ** 3 for _ in range(nodes[at].ub + 1)]) / 3 for at in scored}
    ranked = brute.ranking(found, nodes, rows)
    probs = {nodes[at]: row for at, row in rows.items()}
    posterior, scores = problem.posterior(probs), np.array([score for score, _ in ranked.values()])
    assert posterior.log_evidence == pytest.approx(logsumexp(scores) if ranked else -np.inf)
    assert [r.log_likelihood for r in problem.k_best(probs, 6)] == pytest.approx(scores[:6])
    for column, at in enumerate(scored if ranked else ()):
        expected = np.bincount([r[column] for r in ranked], np.exp(scores - logsumexp(scores)), len(rows[at]))
        assert posterior.marginals(nodes[at]) == pytest.approx(expected)


def refuse(*_):
    raise OverBudget


@pytest.mark.parametrize("refused", ["_upwards", "_downwards"], ids=["downwards", "upwards"])
def test_each_reading_counts_once_whichever_variables_are_hidden(refused, either_form, monkeypatch):
    monkeypatch.setattr(f"jointinf.circuit.project.{refused}", refuse)
    rng, products = random.Random(0), 0
    for _ in range(25):
        nodes, tables = random_forest(rng)
        scored = sorted(rng.sample(range(len(nodes)), rng.randint(2, len(nodes))))
        problem = ji.compile(cp.Model(tables), [nodes[at] for at in scored])
        assert_posterior(problem, nodes, scored, brute.solutions(tables, nodes), rng)
        layers = build(snapshot(cp.Model(tables), nodes).rules, Budget(999, 9999)) or []
        products += any(layer.left != END for layer in layers)
    assert products > 10


def sum_product(logs, parent):
    """The log of the partition function of a tree in which no child equals its parent."""
    beliefs = logs.copy()
    for child in reversed(range(1, len(logs))):
        beliefs[parent[child]] += logsumexp(np.where(np.eye(logs.shape[1]), -np.inf, beliefs[child]), axis=1)
    return logsumexp(beliefs[0])


@pytest.mark.parametrize("shape", ["binary", "star", "random"])
@pytest.mark.parametrize("sharpness", [2, 400])
def test_a_large_tree_in_any_order_has_an_exact_posterior(shape, sharpness):
    rng, n = np.random.default_rng(0), 300
    parent = {"binary": (np.arange(n) - 1) // 2, "star": np.zeros(n, int), "random": rng.integers(np.arange(n).clip(1))}
    shuffled = cp.intvar(0, 9, shape=n, name="node")
    nodes, logs = shuffled[rng.permutation(n)], log_softmax(sharpness * rng.normal(size=(n, 10)), axis=1)
    problem = ji.compile(cp.Model([nodes[i] != nodes[parent[shape][i]] for i in range(1, n)]), shuffled)
    posterior, total = problem.posterior((nodes, ji.Scores(logits=logs))), sum_product(logs, parent[shape])
    assert posterior.log_evidence == pytest.approx(total)
    runner_up = np.argsort(logs[7])[-2]
    logs[7, np.arange(10) != runner_up] = -np.inf
    assert posterior.marginals(nodes[7])[runner_up] == pytest.approx(np.exp(sum_product(logs, parent[shape]) - total))


def test_a_large_tree_with_hidden_inner_nodes_counts_each_reading_once():
    """Every assignment of the leaves has many completions, so the evidence is 1."""
    nodes = cp.intvar(0, 2, shape=511, name="node")
    problem = ji.compile(cp.Model([nodes[i] != nodes[(i - 1) // 2] for i in range(1, 511)]), nodes[255:])
    probs = np.random.default_rng(0).dirichlet(np.ones(3), size=256)
    assert problem.posterior(probs).log_evidence == pytest.approx(0, abs=1e-9)


def test_hidden_subtotals_of_a_tree_need_no_projection():
    flags, sums = cp.boolvar(shape=32, name="flag"), cp.intvar(0, 3, shape=31, name="sum")
    nodes = [*sums, *flags]
    problem = ji.compile(cp.Model([nodes[i] == nodes[2 * i + 1] + nodes[2 * i + 2] for i in range(31)]), flags)
    at_most_three = 1 + 32 + 32 * 31 // 2 + 32 * 31 * 30 // 6
    assert problem.posterior(np.full(32, 0.5)).log_evidence == pytest.approx(np.log(at_most_three / 2**32))


@pytest.mark.parametrize("n", [140, 600])
def test_a_running_remainder_fits_at_every_length(n):
    digits = cp.intvar(0, 9, shape=n, name="digit")
    rule = functools.reduce(lambda e, d: (e * 10 + d) % 97, digits) == 1
    posterior = ji.compile(cp.Model(rule), digits).posterior(np.full((n, 10), 0.1))
    assert posterior.log_evidence == pytest.approx(-np.log(97))
    assert int("".join(map(str, posterior.best.value(digits)))) % 97 == 1


def test_a_wide_automaton_fits_at_every_length():
    rng = np.random.default_rng(0)
    targets, chars = rng.integers(1400, size=(1400, 37)), cp.intvar(0, 36, shape=150, name="char")
    moves = [(state, value, int(to)) for (state, value), to in np.ndenumerate(targets)]
    costs = -np.log(probs := rng.dirichlet(np.ones(37), size=150))
    result = ji.solve(cp.Model(cp.Regular(chars, moves, 0, [5])), probs)
    togo = np.where(np.arange(1400) == 5, 0, np.inf)
    for row in costs[::-1]:
        togo = (togo[targets] + row).min(1)
    assert (result.backend, result.log_likelihood) == ("diagram", pytest.approx(-togo[0]))


def test_a_sum_of_two_100_digit_numbers_is_on_the_circuit():
    a, b, total = (cp.intvar(0, 9, shape=n, name=name) for n, name in ((100, "a"), (100, "b"), (101, "total")))
    problem = ji.compile(cp.Model(ji.rules.number(a) + ji.rules.number(b) == ji.rules.number(total)), [a, b])
    wanted = 7**118
    posterior = problem.posterior(np.full((2, 100, 10), 0.1), given=(total, list(map(int, f"{wanted:0101}"))))
    assert posterior.log_evidence == pytest.approx(np.log(float(wanted + 1) / 1e200))
    assert sum(int("".join(map(str, row))) for row in posterior.best.value([a, b])) == wanted


def test_a_prior_on_the_number_that_digits_spell_is_on_the_circuit():
    digits, prior = cp.intvar(0, 9, shape=4, name="digit"), -np.arange(10_000) / 100
    probs = np.random.default_rng(0).dirichlet(np.ones(10), size=4)
    problem = ji.compile(cp.Model(), digits, factors=[ji.Factor(ji.rules.number(digits), prior)])
    scores = np.log(np.einsum("a,b,c,d->abcd", *probs)).ravel() + prior
    assert (problem.solve(probs).backend, problem.solve(probs).score) == ("diagram", pytest.approx(scores.max()))
    assert problem.posterior(probs).log_evidence == pytest.approx(logsumexp(scores))


def test_a_second_order_chain_is_on_the_circuit():
    rng, tags = np.random.default_rng(0), cp.intvar(0, 23, shape=8, name="tag")
    triples, logs = rng.normal(size=(24, 24, 24)), np.log(rng.dirichlet(np.ones(24), size=8))
    result = ji.solve(cp.Model(), np.exp(logs), factors=[ji.Factor((tags[:-2], tags[1:-1], tags[2:]), triples)])
    best = logs[0][:, None] + logs[1]
    for row in logs[2:]:
        best = (best[:, :, None] + triples).max(0) + row
    assert (result.backend, result.score) == ("diagram", pytest.approx(best.max()))


def test_a_refusal_names_the_constraints_that_make_the_circuit_large():
    picks, tags = cp.boolvar(shape=40, name="pick"), cp.intvar(0, 2, shape=5, name="tag")
    weights = np.random.default_rng(0).integers(10**9, size=40)
    heavy = cp.sum(weights * picks) == int(weights.sum()) // 2
    heavy.set_description("the weights balance")
    problem = ji.compile(cp.Model(tags[0] != picks[0], cp.Increasing(tags), heavy), [*picks, *tags])
    with pytest.raises(ji.TooLargeError, match=r"because of `the weights balance`\."):
        problem.posterior([(picks, np.full(40, 0.4)), (tags, np.full((5, 3), 0.3))])


def test_a_kernel_is_interpreted_until_its_work_is_worth_compiling_for(monkeypatch):
    monkeypatch.setattr(Kernel, "_spent_by_all", 0.0)
    monkeypatch.setattr(Kernel, "loaded", False)
    first, second = (Kernel(kernels.descend.plain.__wrapped__) for _ in range(2))
    assert [first.for_work(0.12) is first.plain for _ in range(3)] == [True, True, False]
    assert [second.for_work(0.015) is second.plain for _ in range(2)] == [True, False]


def test_decay_is_exp_to_the_last_places(either_form):
    costs = np.concatenate([np.random.default_rng(0).random(3000) * np.repeat([1, 30, 700], 1000), [0, 800, np.inf]])
    kernels.decay.for_work(0)(costs, masses := np.empty_like(costs))
    np.testing.assert_allclose(masses, np.exp(-costs), rtol=5e-16)
