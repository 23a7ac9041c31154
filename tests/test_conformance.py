"""What every backend must do, checked against brute force. `--backend NAME` runs it on your own."""

import copy
import functools
import itertools
import math

import cpmpy as cp
import numpy as np
import pytest
from cpmpy.transformations.get_variables import get_variables
from hypothesis import given
from hypothesis import strategies as st

import brute
import jointinf as ji
from conftest import examples
from models import random_case, random_row


def random_item(rng, case):
    """Rows, facts, `top_k` and the targets of `unique`, all by position in the case's variables."""
    variables = case.variables
    observed = [at for at in range(case.scorable) if rng.random() < 0.7]
    rows = {at: random_row(rng, variables[at]) for at in observed}
    source = rng.choice(case.solutions) if case.solutions and rng.random() < 0.8 else [v.ub for v in variables]
    facts = {at: source[at] for at in range(len(variables)) if rng.random() < 0.15}
    everything = range(len(variables))
    unique = rng.choice([None, None, everything, rng.sample(everything, 2)])
    return rows, facts, rng.choice([None, None, None, 1, 2]), unique


def arguments(case, rows, facts, top_k, unique):
    variables = case.variables
    probs = {variables[at]: ji.Scores(row, observed=True) for at, row in rows.items()}
    targets = isinstance(unique, range) or [variables[at] for at in unique or ()] or False
    return probs, {"given": {variables[at]: x for at, x in facts.items()}, "top_k": top_k, "unique": targets}


def assert_acceptable(result, case, rows, ranked, expected):
    values = tuple(int(x) for x in result.value(case.variables))
    log_likelihood, completions = ranked[tuple(values[at] for at in rows)]
    assert result.status == "optimal"
    assert values in completions
    assert result.log_likelihood == pytest.approx(log_likelihood, abs=1e-9)
    assert log_likelihood == pytest.approx(expected, abs=result.stats.tolerance)
    return values


def expected_reason(case, rows, facts, top_k):
    ones = {at: np.ones(len(row)) for at, row in rows.items()}
    stages = [("rules", ones, {}, None), ("given", ones, facts, None), ("zeros", rows, facts, None)]
    for reason, *restrictions in [*stages, ("top_k", rows, facts, top_k)]:
        if not brute.ranking(case.solutions, case.variables, *restrictions):
            return reason
    return "unique"


@pytest.fixture(params=["by value", "by arithmetic"])
def encoding(request, monkeypatch):
    """Models small enough for brute force reach the encodings for large ones only if thresholds drop."""
    if request.param == "by arithmetic":
        monkeypatch.setattr("jointinf.model.builder.LISTED_SIZE", 3)
        monkeypatch.setattr("jointinf.model.functions.TABULATED_ROWS", 0)
        monkeypatch.setattr("jointinf.model.functions.SMALL_FACTOR", 2)
        monkeypatch.setattr("jointinf.sat.encoder.PAIRS", 0)
        monkeypatch.setattr("jointinf.sat.cnf.DIAGRAM_EDGES", 0)
        monkeypatch.setattr("jointinf.sat.cnf.LONG", 4)
        monkeypatch.setattr("jointinf_cpsat.encoding.SMALL", 2)


def test_the_optimum_matches_brute_force(any_backend, encoding):
    @examples(any_backend, 120)
    @given(st.randoms(use_true_random=True))
    def check(rng):
        case = random_case(rng)
        problem = ji.compile(case.model, case.variables[: case.scorable], backend=any_backend)
        for _ in range(3):
            rows, facts, top_k, _ = item = random_item(rng, case)
            probs, options = arguments(case, *item)
            ranked = brute.ranking(case.solutions, case.variables, *item)
            result = problem.solve(probs, **options)
            if not ranked:
                assert (result.status, result.reason) == ("infeasible", expected_reason(case, rows, facts, top_k))
                continue
            values = assert_acceptable(result, case, rows, ranked, next(iter(ranked.values()))[0])
            chosen = {at: row[values[at] - case.variables[at].lb] for at, row in rows.items()}
            corrected = {case.variables[at].name: p for at, p in chosen.items() if p < rows[at].max() * (1 - 1e-12)}
            assert {c.variable.name: c.prob for c in result.corrections} == pytest.approx(corrected)

    check()


def test_k_best_lists_distinct_readings_in_order(any_backend):
    @examples(any_backend, 80)
    @given(st.randoms(use_true_random=True))
    def check(rng):
        case = random_case(rng)
        problem = ji.compile(case.model, case.variables[: case.scorable], backend=any_backend)
        item, k = random_item(rng, case), rng.choice([2, 5, 12])
        probs, options = arguments(case, *item)
        ranked = brute.ranking(case.solutions, case.variables, *item)
        results = problem.k_best(probs, k, **options)
        assert len(results) == min(k, len(ranked))
        found = [
            assert_acceptable(result, case, item[0], ranked, expected)
            for result, (expected, _) in zip(results, ranked.values(), strict=False)
        ]
        assert len({tuple(values[at] for at in item[0]) for values in found}) == len(found)

    check()


def test_a_batch_matches_brute_force_item_by_item(any_backend):
    @examples(any_backend, 30)
    @given(st.randoms(use_true_random=True))
    def check(rng):
        case = random_case(rng)
        variables, scored = case.variables, case.variables[: case.scorable]
        items = [random_item(rng, case) for _ in range(rng.choice([3, 12]))]
        _, _, top_k, unique = items[0]
        probs = []
        for at, v in enumerate(scored):
            rows = [item[0].get(at, np.full(v.ub - v.lb + 1, np.nan)) for item in items]
            probs.append((v, ji.Scores(rows, observed=[at in item[0] for item in items])))
        facts = np.ma.masked_equal([[item[1].get(at, 10**4) for at in range(len(variables))] for item in items], 10**4)
        options = arguments(case, {}, {}, top_k, unique)[1] | {"given": (variables, facts)}
        results = ji.compile(case.model, scored, backend=any_backend).solve_batch(probs, **options)
        for result, (rows, known, _, _) in zip(results, items, strict=True):
            if ranked := brute.ranking(case.solutions, variables, rows, known, top_k, unique):
                assert_acceptable(result, case, rows, ranked, next(iter(ranked.values()))[0])
            else:
                assert (result.status, result.reason) == ("infeasible", expected_reason(case, rows, known, top_k))

    check()


# Every solution costs a solve, so no constraint has more than 81 assignments.
x = cp.intvar(0, 2, shape=3, name="x")
y = cp.intvar(-1, 2, shape=3, name="y")
z = cp.intvar(-1, 1, shape=3, name="z")
b = cp.boolvar(shape=3, name="b")
MOVES = [("a", 0, "a"), ("a", 1, "b"), ("b", 1, "c"), ("b", 0, "a"), ("c", 2, "a")]
EDGES = [("r", 0, "p"), ("r", 2, "q"), ("p", 1, "s"), ("q", 1, "s"), ("q", 0, "u"), ("s", 2, "t"), ("u", 0, "t")]

GLOBALS = [
    cp.AllDifferent(y[0], y[1] + 1, x[0], 2),
    cp.AllDifferent(x[0], x[0], x[1]),
    cp.AllDifferentExcept0(z),
    cp.AllDifferentExceptN([y[0] * 9, y[1] * 9, x[0]], [0, 9]),
    cp.AllEqual(z),
    cp.AllEqualExceptN(y, [0, 2]),
    cp.Circuit(y[0], y[1] + 1, y[2]),
    cp.Circuit([x[0] + 1, y[1] + 1, y[2] + 1, 0]),
    cp.Inverse([y[0], z[0]], [x[0], b[0]]),
    cp.Table(z, [[0, 1, -1], [-1, 1, 1], [0, 1, 1], [9, 9, 9]]),
    cp.Table([y[0] * 200, y[1], y[1]], [[200, 1, 1], [-200, 0, 1], [400, 2, 2]]),
    cp.ShortTable(z, [[0, "*", -1], ["*", 1, 1]]),
    cp.NegativeTable(z, [[0, 1, -1], [1, 1, 1]]),
    cp.Regular(y, MOVES, "a", ["a", "c"]),
    cp.MDD(y, EDGES),
    cp.IfThenElse(b[0], x[0] < x[1], b[1]),
    cp.IfThenElse(z[0] // z[1] == 1, b[0], ~b[0]),
    cp.InDomain(y[0] + y[1], [-2, 1, 5]),
    cp.Xor([b[0], b[1], x[0] > 0, True]),
    cp.Cumulative(x, [1, 2, 2], demand=[1, 2, 1], capacity=b[0] + 2),
    cp.Cumulative([x[0], 1], [x[2], 1], [y[0], 2], demand=[1, 1], capacity=1),
    cp.Cumulative([z[0], 0], [z[1], 1], demand=[1, z[2]], capacity=1),
    cp.Cumulative([z[0], 0], [0, 1], demand=[1, 0], capacity=z[1]),
    cp.CumulativeOptional([z[0] * 5], [z[1]], demand=[1], capacity=z[2], is_present=b[:1]),
    cp.CumulativeOptional([z[0], 0], [z[1], 1], demand=[z[2], 1], capacity=1, is_present=[b[0], True]),
    cp.NoOverlap(x, [1, 1, 2]),
    cp.NoOverlap([z[0], 0], [z[1], 1], [z[2], 1]),
    cp.NoOverlapOptional([z[0], 0], [y[0], 1], is_present=b[:2]),
    cp.Reservoir(z, [2, -1, -1], 0, 1),
    cp.ReservoirOptional(z[:2], [2, -1], -1, 1, b[:2]),
    cp.Precedence(y, [0, 1, 2]),
    cp.GlobalCardinalityCount(x[:2], [0, 2], [y[0], 1]),
    cp.GlobalCardinalityCount(z[:2], [-1, 1], [z[2], b[0]], closed=True),
    cp.Increasing(z),
    cp.IncreasingStrict(z),
    cp.Decreasing(z),
    cp.DecreasingStrict(z),
    cp.LexLess(z[:2], [b[0], z[2]]),
    cp.LexLessEq(z[:2], [b[0], z[2]]),
    cp.LexChainLess([z[:2], [0, z[2]], [b[0], 1]]),
    cp.LexChainLessEq([z[:2], [0, z[2]], [b[0], 0]]),
    cp.Minimum(z[:2]) == y[0],
    # A function of four variables is computed, not tabulated.
    cp.Maximum([z[0] * 300, z[1] * 200, b[0], b[1]]) > 250,
    cp.Abs(z[0] - z[1] - b[0] + b[1]) == 2,
    cp.Multiplication(z[0] + b[0], z[1] - b[1]) == -2,
    cp.Division(z[0] * 7 + b[0], z[1] - b[1]) == -3,
    cp.Modulo(z[0] * 7 + b[0], z[1] - b[1]) == -1,
    cp.Power(z[0] - z[1] + b[0] - b[1], 3) < -1,
    cp.Element(z[:2], y[0]) == b[0],
    cp.NDElement([[z[0], 1], [2, 0]], [y[0], y[1]]) >= 1,
    cp.Count(z[:2], y[0]) == b[0],
    cp.Among(z[:2], [-1, 1]) == x[0],
    cp.NValue(z) == b[0] + 1,
    cp.NValue([z[0] * 100, z[1] * 100, z[2]]) == 2,
    cp.NValueExcept(z, 0) == b[0],
    cp.NValueExcept([z[0] * 100, z[1] * 100, z[2]], 0) == 2,
    cp.AllEqualExceptN([x[0] // y[0], y[1]], [2]),
    -(y[0] - y[1]) == x[0],
]


def test_the_list_covers_every_global_in_cpmpy():
    bases = cp.expressions.globalconstraints.GlobalConstraint, cp.expressions.globalfunctions.GlobalFunction
    classes = {c for c in vars(cp).values() if isinstance(c, type) and issubclass(c, bases)} - set(bases)
    assert len(classes) > 35
    assert classes <= {type(e) for c in GLOBALS for e in (c, c.args[0])}


@functools.cache
def stated_globals(form):
    """Each global in one form, with its variables and all its solutions."""
    flag = cp.boolvar(name="flag")
    stated = [{"plain": c, "negated": ~c, "reified": flag == c}[form] for c in GLOBALS]
    return [(rule, get_variables(rule), brute.solutions(rule, get_variables(rule))) for rule in stated]


def renamed(rule, variables, suffix):
    """A copy of a rule on variables of its own, and those."""
    fresh = [
        cp.boolvar(name=v.name + suffix) if v.is_bool() else cp.intvar(v.lb, v.ub, name=v.name + suffix)
        for v in variables
    ]
    return copy.deepcopy(rule, dict(zip(map(id, variables), fresh, strict=True))), fresh


@pytest.mark.parametrize("form", ["plain", "negated", "reified"])
def test_every_global_constraint_keeps_exactly_its_solutions(any_backend, form):
    """Nothing is left once the solutions are forbidden, and each of them is allowed."""
    for rule, variables, found in stated_globals(form):
        others = cp.Model(rule, cp.NegativeTable(variables, found) if found else True)
        assert ji.solve(others, {}, backend=any_backend).status == "infeasible", rule
        if any_backend == "minizinc":
            # Each solve starts processes, so one holds all the solutions, in copies of the rule side by side.
            copies = [renamed(rule, variables, f"_{number}") for number in range(len(found))]
            model, variables = cp.Model([twin for twin, _ in copies]), [v for _, fresh in copies for v in fresh]
            found = [sum(found, ())]
        else:
            model = cp.Model(rule)
        problem = ji.compile(model, variables, backend=any_backend)
        for values in found:
            assert problem.solve({}, given=(variables, values)).status == "optimal", (rule, values)


def test_a_huge_cost_that_the_optimum_avoids_does_not_coarsen_the_rest(any_backend):
    cells = cp.intvar(0, 2, shape=12, name="cell")
    logits = np.tile([0.0, -1.0, -1e9], (12, 1))
    logits[:, 1] -= np.arange(12)[::-1] * 1e-5
    logits[::2, 2] = np.finfo(np.float32).min
    model = cp.Model(cp.sum(cells) >= 1)
    result = ji.solve(model, ji.Scores(logits=logits), backend=any_backend)
    assert result.value(cells).tolist() == [0] * 11 + [1]
    assert result.stats.tolerance == 1e-6


def test_an_optimum_that_needs_a_huge_cost_takes_the_smaller_one(any_backend):
    pair = cp.boolvar(shape=2, name="pair")
    result = ji.solve(cp.Model(cp.any(pair)), ji.Scores(logits=[-3e38, -1e9]), backend=any_backend)
    assert result.value(pair).tolist() == [False, True]
    assert result.log_likelihood == pytest.approx(-1e9)
    assert result.stats.tolerance < math.inf


@pytest.mark.parametrize("routes", ["branching", "bestfirst", "bestfirst branching cpsat rc2"])
def test_the_searches_of_auto_conform_alone_and_in_short_turns(routes, encoding, only, monkeypatch):
    only(*routes.split())
    monkeypatch.setattr("jointinf.sat.postponed.LARGE_SUM", -1)
    monkeypatch.setattr("jointinf.sat.postponed.LARGE_SCHEDULE", -1)
    monkeypatch.setattr("jointinf.sat.encoder.RUN", 0)
    monkeypatch.setattr("jointinf.search.branching.STEPS", 2)
    turns = itertools.count()

    def in_rotation(_, tolls, rungs, worths):
        at = list(tolls)[next(turns) % len(tolls)]
        return at, rungs.get(at, 0)

    monkeypatch.setattr("jointinf.engines.auto.odds.Odds.next_turn", in_rotation)
    test_the_optimum_matches_brute_force("auto", encoding)
    test_k_best_lists_distinct_readings_in_order("auto")
