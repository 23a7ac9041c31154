"""The meaning of flat constraints against CPMpy's own evaluation, and the check on a solver's answers."""

import itertools
import random
from dataclasses import dataclass

import cpmpy as cp
import numpy as np
import pytest
from cpmpy.transformations.get_variables import get_variables

import brute
import jointinf as ji
from jointinf.backend import Found
from jointinf.model.completion import Box, Completion
from jointinf.model.snapshot import snapshot
from jointinf.optimiser import Optimiser
from models import random_case
from test_conformance import GLOBALS


def completion(constraints, variables, scorable=None):
    scored = variables[:scorable]
    rules = snapshot(cp.Model(constraints), scored)[0]
    assert list(rules.names) == [v.name for v in variables]
    return Completion(rules)


@pytest.mark.parametrize("negated", [False, True])
def test_exactly_the_solutions_of_every_global_constraint_pass(negated):
    for constraint in GLOBALS:
        stated = ~constraint if negated else constraint
        variables = get_variables(stated)
        rules, everything = (
            completion(stated, variables),
            itertools.product(*[range(v.lb, v.ub + 1) for v in variables]),
        )
        assert [x for x in everything if not rules.broken(x)] == brute.solutions(stated, variables), stated


@pytest.mark.parametrize("tabulated", [2048, 0])
def test_a_search_over_partial_assignments_finds_exactly_the_solutions(tabulated, monkeypatch):
    monkeypatch.setattr("jointinf.model.functions.TABULATED_ROWS", tabulated)

    def solutions(box, rules, variable):
        if variable == rules.rules.n_user:
            return [] if rules.broken(box.low[:variable]) else [tuple(box.low[:variable])]
        found, mark = [], box.mark()
        for value in range(box.low[variable], box.high[variable] + 1):
            found += [] if box.assign(variable, value, value) else solutions(box, rules, variable + 1)
            box.undo(mark)
        return found

    for seed in range(150):
        case = random_case(random.Random(seed))
        rules = completion(case.constraints, case.variables, case.scorable)
        box = Box(rules)
        assert ([] if box.propagate() else solutions(box, rules, 0)) == case.solutions, case


def test_helpers_of_huge_domains_are_worked_out_exactly():
    a, b, c = (cp.intvar(-(10**18), 10**18, name=name) for name in "abc")
    small, rng = cp.intvar(1, 5, name="small"), random.Random(0)
    for expression, meaning in [
        (a // b + small, lambda x, y: abs(x) // abs(y) * (1 if x * y > 0 else -1) + 3),
        (a % b + small, lambda x, y: abs(x) % abs(y) * (1 if x > 0 else -1) + 3),
        (abs(a + b) // small, lambda x, y: abs(x + y) // 3),
        (abs(a * b * small) % (10**17 + 3), lambda x, y: abs(3 * x * y) % (10**17 + 3)),
        (cp.max([a, b, a, small]) - cp.min([a, b]), lambda x, y: max(x, y, 3) - min(x, y)),
    ]:
        rules = Completion(snapshot(cp.Model(expression == c), [small])[0])
        for _ in range(30):
            x, y = rng.randint(-(10**17), 10**17), rng.choice([-1, 1]) * rng.randint(1, 10 ** rng.randint(1, 17))
            for error in -1, 0, 1:
                values = {"small": 3, "a": x, "b": y, "c": meaning(x, y) + error}
                assert bool(rules.broken([values[name] for name in rules.rules.names])) == bool(error), values


def test_known_values_settle_what_they_determine_and_wide_circles_end():
    quantity, price, total = cp.intvar(1, 99, name="q"), cp.intvar(0, 10**9, name="p"), cp.intvar(0, 10**12, name="t")
    box = Box(completion(quantity * price == total, [quantity, price, total], 1))
    assert not (box.propagate() or box.assign(0, 7, 7))
    mark = box.mark()
    assert box.assign(2, 8751, 8751)
    box.undo(mark)
    assert not box.assign(2, 8750, 8750)
    assert box.low[1] == box.high[1] == 1250
    circle = Box(completion([price < total, total < price], [price, total], 0))
    assert circle.propagate() or circle.assign(0, 5, 5)


@dataclass
class Stubborn:
    """A backend with one answer to every question."""

    answer: list
    name = "stubborn"

    def compile(self, rules):
        return type("Solver", (Optimiser,), {"minimise": lambda *_: (np.array(self.answer), True)})(rules, self.name)


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        ([0, 1], "shape"),
        ([0.0, 1.5, 2.0], "float64"),
        ([0, 1, 4], r"x\[2\] is 4, outside 0..3"),
        ([-1, 1, 2], r"x\[0\] is -1, outside 0..3"),
        ([3, 1, 2], r"x\[0\] is 3, which was ruled out"),
        ([0, 2, 3], r"x\[1\] is 2, but was given as 1"),
        ([1, 1, 3], r"`alldifferent.*` does not hold"),
        ([2, 1, 0], r"`.*max.*` does not hold"),
        ([0, 1, 3], "repeats an answer"),
    ],
)
def test_a_solvers_wrong_answer_is_an_error(answer, fault):
    x = cp.intvar(0, 3, shape=3, name="x")
    problem = ji.compile(cp.Model(cp.AllDifferent(x), cp.max(x) == 3), x, backend=Stubborn(answer))
    with pytest.raises(ji.BackendError, match=f"'stubborn' gave a wrong answer.*{fault}"):
        problem.k_best([[0.4, 0.3, 0.3, 0], [0.25] * 4, [0.25] * 4], 2, given={x[1]: 1})


class Trusting:
    """A backend whose solver takes every likeliest value, whatever the rules say."""

    name = "trusting"

    def compile(self, rules):
        self.rules = rules
        return self

    def fresh(self):
        return self

    def readings(self, item, deadline):
        yield Found(self.rules.values(item.best), self.name)


def test_the_answers_of_a_solver_that_is_no_optimiser_are_checked_too():
    flags = cp.boolvar(shape=2, name="flag")
    problem = ji.compile(cp.Model(flags[0] != flags[1]), flags, backend=Trusting())
    assert problem.solve([0.9, 0.2]).value(flags).tolist() == [True, False]
    with pytest.raises(ji.BackendError, match=r"'trusting' gave a wrong answer.*flag"):
        problem.solve([0.9, 0.8])
