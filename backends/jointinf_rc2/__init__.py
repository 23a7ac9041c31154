"""The `rc2` backend: weighted MaxSAT by PySAT's stratified RC2, on a CNF that is encoded once."""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np
from pysat.examples import rc2
from pysat.formula import WCNFPlus

from jointinf.deadline import Deadline, TimeUp, interruptible
from jointinf.model.form import Rules
from jointinf.optimiser import Optimiser, Query
from jointinf.runtime.arrays import Ints
from jointinf.sat.cnf import Cnf

__all__ = ["RC2"]

ORACLE = "gluecard4"


@dataclass(frozen=True)
class RC2:
    """Core-guided MaxSAT. It has no answer until it has the optimum, so it never reports `feasible`."""

    name: ClassVar[str] = "rc2"

    def compile(self, rules: Rules) -> "MaxSat":
        return MaxSat(Cnf(rules))


class _Stratified(rc2.RC2Stratified):  # type: ignore[misc]
    core: list[int]

    def __init__(self, formula: WCNFPlus) -> None:
        super().__init__(formula, solver=ORACLE, blo="full")
        # Native cardinality loads the rules fast, but RC2's own sums need totalizers to learn from.
        self.oracle.supports_atmost = lambda: False

    def trim_core(self) -> None:
        """Shrink a core by solving under it again. RC2's own version crashes if it is interrupted."""
        for _ in range(3):
            if self.oracle.solve_limited(self.core, expect_interrupt=True) is not False:
                return
            before, self.core = len(self.core), self.oracle.get_core() or []
            if len(self.core) in (0, before):
                return


class MaxSat(Optimiser):
    """The solver behind `RC2`. Stratified RC2 hardens soft clauses as it goes, so each query gets a new one."""

    def __init__(self, cnf: Cnf) -> None:
        super().__init__(cnf.rules, RC2.name)
        self._cnf = cnf

    def minimise(self, query: Query, deadline: Deadline) -> tuple[Ints, bool] | None:
        formula = self._formula(query)
        # The stratified class fails without soft clauses.
        with _Stratified(formula) if formula.soft else rc2.RC2(formula, solver=ORACLE) as solver:
            model = interruptible(lambda: solver.compute(expect_interrupt=True), solver.interrupt, deadline)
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
