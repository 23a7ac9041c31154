"""The `rc2` backend: weighted MaxSAT by PySAT's stratified RC2, on a CNF that is encoded once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import ClassVar

import numpy as np
from pysat.examples import rc2
from pysat.formula import WCNFPlus

from jointinf.deadline import Deadline, TimeUp, holding_ctrl_c, interruptible
from jointinf.model.form import Rules
from jointinf.optimiser import Optimiser, Query
from jointinf.runtime.arrays import Ints
from jointinf.sat.cnf import Cnf
from jointinf.sat.encoder import BY_VALUE
from jointinf_rc2.private import ORACLE, Stratified, add_hard, meter

__all__ = ["RC2"]

SLICE = 20_000
"""Clauses loaded between two looks at the deadline and for a Ctrl-C."""


@dataclass(frozen=True)
class RC2:
    """Core-guided MaxSAT. It has no answer until it has the optimum, so it never reports `feasible`."""

    name: ClassVar[str] = "rc2"
    natives: ClassVar[tuple[str, ...]] = BY_VALUE

    def compile(self, rules: Rules) -> "MaxSat":
        return MaxSat(Cnf(rules))


class MaxSat(Optimiser):
    """The solver behind `RC2`. Stratified RC2 hardens soft clauses as it goes, so each query gets a new one."""

    def __init__(self, cnf: Cnf) -> None:
        super().__init__(cnf.rules, RC2.name)
        self._cnf = cnf

    def minimise(self, query: Query, deadline: Deadline) -> tuple[Ints, bool] | None:
        formula = self._formula(query)
        # PySAT would free a solver twice if a Ctrl-C came while it frees it, and lose one that came in a finaliser.
        with holding_ctrl_c() as pressed:
            model = _compute(formula, deadline, pressed)
        if model is not None:
            return self._cnf.decode(model), True
        # RC2 says None both when it is interrupted and when there is no solution.
        if not deadline.remaining():
            raise TimeUp
        return None

    def _formula(self, query: Query) -> WCNFPlus:
        cnf = self._cnf
        formula = WCNFPlus()
        formula.nv, formula.atms, formula.hard = cnf.top, cnf.at_most, cnf.clauses + cnf.restrictions(query)
        paying = np.flatnonzero(query.weights)
        paying = paying[np.lexsort((query.weights[paying], self.rules.owners[paying]))]
        rows = zip(
            *[column[paying].tolist() for column in (self.rules.owners, query.weights, cnf.slots)],
            strict=True,
        )
        # One soft literal for each rise in a variable's cost, "it pays at least this", makes small cores.
        for (before, paid, _), (variable, weight, literal) in pairwise([(-1, 0, 0), *rows]):
            if variable != before or weight != paid:
                formula.nv += 1
                formula.soft.append([-formula.nv])
                formula.wght.append(weight - paid if variable == before else weight)
                if variable == before:
                    formula.hard.append([-formula.nv, formula.nv - 1])
            formula.hard.append([-literal, formula.nv])
        return formula


def _compute(formula: WCNFPlus, deadline: Deadline, pressed: Sequence[BaseException]) -> list[int] | None:
    hard, formula.hard = formula.hard, []
    with Stratified(formula) if formula.soft else rc2.RC2(formula, solver=ORACLE) as solver:
        for start in range(0, len(hard), SLICE):
            if pressed or not deadline.remaining():
                raise TimeUp
            add_hard(solver, hard[start : start + SLICE])
        if deadline.effort < math.inf:
            meter(solver, deadline)
        model: list[int] | None = interruptible(
            partial(solver.compute, expect_interrupt=True), solver.interrupt, deadline
        )
    return model
