"""Global constraints on random arguments, against CPMpy's own `value()`: negative, constant, repeated or undefined."""

import os
import random

import cpmpy as cp
import numpy as np
import pytest
from cpmpy.transformations.get_variables import get_variables

import brute
import jointinf as ji

NUMBERS = [cp.intvar(-2, 1, name="u"), cp.intvar(-1, 2, name="v"), cp.intvar(0, 2, name="w")]
FLAGS = list(cp.boolvar(shape=2, name="f"))


class Draw:
    """The arguments of one constraint. Its lists have one length."""

    def __init__(self, rng):
        self.rng, self.n = rng, rng.choice([1, 2, 2, 3, 3])

    def constant(self):
        return self.rng.randint(-1, 2)

    def expression(self):
        a, b = self.rng.sample(NUMBERS, 2)
        return self.rng.choice([a] * 9 + [-a, a + b, 3 * a, a // b, cp.Element([1, -1], a), FLAGS[0], ~FLAGS[1], a < b])

    def number(self):
        return self.rng.choice([self.expression()] * 4 + [self.constant(), np.int64(self.constant())])

    def condition(self):
        a, b = self.rng.sample(NUMBERS, 2)
        return self.rng.choice([*FLAGS, *FLAGS, ~FLAGS[0], a > 0, a // b == 1, True, False, cp.BoolVal(True)])

    def __getattr__(self, plural):
        return [getattr(self, plural.removesuffix("s"))() for _ in range(self.n)]

    def ends(self):
        return self.rng.choice([None, None, self.numbers])

    def moves(self):
        return [(at, x, self.rng.randint(0, 1)) for at in (0, 1) for x in self.rng.sample(range(-2, 3), 3)]


MAKERS = {
    "AllDifferent": lambda d: [d.numbers],
    "AllDifferentExcept0": lambda d: [d.numbers],
    "AllDifferentExceptN": lambda d: [d.numbers, d.constants],
    "AllEqual": lambda d: [d.numbers[1:]],
    "AllEqualExceptN": lambda d: [d.numbers, d.constants],
    "Circuit": lambda d: [[*d.numbers, d.number()]],
    "Inverse": lambda d: [d.numbers, d.numbers],
    "Table": lambda d: [d.numbers, [d.constants for _ in range(4)]],
    "ShortTable": lambda d: [d.numbers, [d.constants, ["*", *d.constants[1:]]]],
    "NegativeTable": lambda d: [d.numbers, [d.constants for _ in range(4)]],
    "Regular": lambda d: [d.expressions, d.moves(), 0, [1]],
    "MDD": lambda d: [d.expressions, [(at, d.constant(), at + 1) for at in range(d.n) for _ in range(2)]],
    "IfThenElse": lambda d: [d.condition(), d.condition(), d.condition()],
    "InDomain": lambda d: [d.expression(), d.constants[1:]],
    "Xor": lambda d: [d.conditions],
    "Cumulative": lambda d: [d.numbers, d.numbers, d.ends(), d.numbers, d.number()],
    "CumulativeOptional": lambda d: [d.numbers, d.numbers, d.ends(), d.numbers, d.number(), d.conditions],
    "NoOverlap": lambda d: [d.numbers, d.numbers, d.ends()],
    "NoOverlapOptional": lambda d: [d.numbers, d.numbers, d.ends(), d.conditions],
    "Reservoir": lambda d: [d.numbers, d.constants, -1, 1],
    "ReservoirOptional": lambda d: [d.numbers, d.constants, 0, 1, d.conditions],
    "Precedence": lambda d: [d.numbers, d.constants],
    "GlobalCardinalityCount": lambda d: [d.numbers, d.constants, d.numbers, d.rng.random() < 0.5],
    **dict.fromkeys(["Increasing", "IncreasingStrict", "Decreasing", "DecreasingStrict"], lambda d: [d.numbers]),
    **dict.fromkeys(["LexLess", "LexLessEq"], lambda d: [d.numbers[1:], d.numbers[1:]]),
    **dict.fromkeys(["LexChainLess", "LexChainLessEq"], lambda d: [[d.numbers, d.numbers, d.numbers]]),
    **dict.fromkeys(["Minimum", "Maximum", "NValue"], lambda d: [d.numbers]),
    **dict.fromkeys(["Multiplication", "Division", "Modulo"], lambda d: [d.number(), d.expression()]),
    "Abs": lambda d: [d.expression()],
    "Power": lambda d: [d.expression(), d.n],
    "Element": lambda d: [d.numbers, d.expression() + 1],
    "NDElement": lambda d: [[d.constants, d.constants], [d.expression() + 1, d.expression() - 1]],
    "Count": lambda d: [d.numbers, d.number()],
    "Among": lambda d: [d.numbers, d.constants],
    "NValueExcept": lambda d: [d.numbers, d.constant()],
}


@pytest.mark.parametrize("name", MAKERS)
def test_a_global_means_what_its_value_says_as_by_brute_force(name):
    rng, flag = random.Random(0), cp.boolvar(name="flag")
    count = 24 if "Optional" in name else 6
    for _ in range(int(count * float(os.environ.get("JOINTINF_EXAMPLES", 1)))):
        made = getattr(cp, name)(*MAKERS[name](Draw(rng)))
        constraint = made if made.is_bool() else made == rng.choice(NUMBERS)
        variables = [flag, *get_variables(constraint)]
        holds = set(brute.solutions(constraint, variables))
        cases = brute.solutions(True, variables)
        for stated, expected in [
            (constraint, holds),
            (~constraint, set(cases) - holds),
            (flag == constraint, {case for case in cases if case[0] == (case in holds)}),
        ]:
            problem = ji.compile(cp.Model(stated), variables, backend="bestfirst")
            uniform = {v: np.full(v.ub - v.lb + 1, 1 / (v.ub - v.lb + 1)) for v in variables}
            found = {tuple(r.value(variables).tolist()) for r in problem.k_best(uniform, len(cases) + 1)}
            assert found == expected, stated


def test_only_a_star_is_a_wildcard_in_an_array_of_text():
    pair = NUMBERS[:2]
    problem = ji.compile(cp.Model(cp.ShortTable(pair, np.array([[-2, "*"], [1, 0]]))), pair)
    found = {tuple(r.value(pair).tolist()) for r in problem.k_best(np.full((2, 4), 0.25), 16)}
    assert found == {(-2, -1), (-2, 0), (-2, 1), (-2, 2), (1, 0)}


@pytest.mark.parametrize(("constant", "advice"), [("cat", r"labels\['cat'\]"), (0.5, "cents")])
@pytest.mark.parametrize(
    "make",
    [
        lambda x: cp.ShortTable(NUMBERS, [[x, "*", 1]]),
        lambda x: cp.AllDifferentExceptN(NUMBERS, [x]),
        lambda x: cp.InDomain(NUMBERS[0], np.array([x])),
    ],
)
def test_a_label_or_a_fraction_in_a_global_is_refused(make, constant, advice):
    with pytest.raises(TypeError, match=advice):
        ji.compile(cp.Model(make(constant)), NUMBERS)
