"""Explanations are true conflicts, and minimal, by brute force."""

import cpmpy as cp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import brute
import jointinf as ji
from conftest import examples
from models import noisy_boards, random_case, random_row, sudoku


def statements(conflict, case):
    """A conflict as CPMpy constraints."""
    named = {variable.name: variable for variable in case.variables}
    stated = [case.constraints[at] for at in conflict.constraints]
    stated += [named[name] == x for facts in (conflict.readings, conflict.given) for name, x in facts.items()]
    bans = [*conflict.zeros.items(), *conflict.top_k.items()]
    return stated + [cp.all([named[name] != x for x in values]) for name, values in bans]


def assert_minimal(conflict, case, background):
    stated = statements(conflict, case)
    assert not brute.solutions([background, stated], case.variables)
    for at in range(len(stated)):
        assert brute.solutions([background, stated[:at], stated[at + 1 :]], case.variables)


@examples("auto", 150)
@given(st.randoms(use_true_random=True))
def test_every_conflict_is_minimal(rng):
    while (case := random_case(rng)).scorable < len(case.variables):
        pass
    for at, constraint in enumerate(case.constraints):
        if constraint.name == "and":
            constraint.set_description(f"rule {at}")
    probs = {v: ji.Scores(random_row(rng, v), observed=rng.random() < 0.8) for v in case.variables}
    facts = {v: v.lb for v in case.variables if rng.random() < 0.15}
    options = {"given": facts, "top_k": rng.choice([None, None, 2]), "unique": rng.random() < 0.3}
    explanation = ji.compile(case.model, case.variables).explain(probs, **options)
    result = explanation.result
    assert [cause.correction for cause in explanation.causes] == result.corrections
    if not result and result.reason != "unique":
        assert_minimal(explanation.conflict, case, [])
    for cause in explanation.causes:
        if cause.conflict is None:
            assert "would not be unique" in str(cause)
            continue
        assert_minimal(cause.conflict, case, cause.correction.variable == cause.correction.predicted)
        assert all(result.value(v) == cause.conflict.readings.get(v.name, result.value(v)) for v in case.variables)


def test_an_explanation_reads_in_the_users_words():
    x, y, z = (cp.intvar(0, 1, name=name) for name in ("left", "right", "other"))
    apart = x != y
    apart.set_description("the two differ")
    problem = ji.compile(cp.Model(x + z >= 0, apart), [x, y, z])
    probs = [[0.6, 0.4], [0.7, 0.3], [0.9, 0.1]]
    assert str(problem.explain(probs)) == (
        "left is 1, not 0, which these rule out:\n  rule: the two differ\n  read: right = 0"
    )
    assert str(problem.explain({x: [1, 0]}, given={y: 0})) == (
        "No answer, because these cannot all hold:\n"
        "  rule: the two differ\n  given: right = 0\n  probability zero: left = 1"
    )


def test_a_clash_with_a_neighbour_is_told_as_one_rule_and_one_reading():
    model, cells = sudoku()
    logits, _ = noisy_boards(1, noise=0)
    logits[0, 4, 4, np.argmax(logits[0, 4, 8])] = 6
    (cause,) = ji.compile(model, cells).explain(ji.Scores(logits=logits[0])).causes
    assert (len(cause.conflict.constraints), len(cause.conflict.readings)) == (1, 1)


def test_a_time_limit_covers_making_the_clauses():
    x = cp.intvar(0, 59, shape=60, name="x")
    problem = ji.compile(cp.Model(cp.Circuit(x)), x, backend="cpsat")
    probs = 0.99 * np.roll(np.eye(60), 1, 1) + 0.01 / 60
    probs[0] = 0.6 * np.eye(60)[0] + 0.4 * probs[0]
    (cause,) = problem.explain(probs, time_limit=1).causes
    assert cause.conflict is None and "time ran out" in cause.note


def test_a_conflict_that_is_hard_to_shrink_says_so_unless_a_time_limit_lifts_the_budget(monkeypatch):
    monkeypatch.setattr("jointinf.sat.conflicts.EFFORT", 0)
    monkeypatch.setattr("jointinf.sat.oracle.QUICK_PROPAGATIONS", 1)
    holes = cp.intvar(0, 5, shape=7, name="hole")
    problem = ji.compile(cp.Model([a != b for i, a in enumerate(holes) for b in holes[:i]], holes[0] != 3), holes)
    assert not problem.explain({}).conflict.minimal
    assert problem.explain({}, time_limit=60).conflict.minimal
