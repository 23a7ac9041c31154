"""Every inner working of PySAT's RC2 that the adapter uses. tests/test_dependencies.py guards them."""

from collections.abc import Sequence

from pysat.examples import rc2
from pysat.formula import WCNFPlus

from jointinf.deadline import Deadline, GaveUp
from jointinf.sat.private import effort_of, propagations_in

ORACLE = "minicard"
"""RC2's SAT solver. It stops at once when asked, where `gluecard4` waits for its next restart."""


class Stratified(rc2.RC2Stratified):  # type: ignore[misc]
    """Stratified RC2 that can be interrupted at any point. It needs a soft clause."""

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


def meter(solver: rc2.RC2, deadline: Deadline) -> None:
    """Make RC2 take its work off the deadline's effort, and raise `GaveUp` when none is left."""
    oracle, charged = solver.oracle, 0.0
    unmetered = oracle.solver.solve_limited

    def solve_limited(assumptions: Sequence[int] = (), expect_interrupt: bool = True) -> bool | None:
        nonlocal charged
        oracle.prop_budget(propagations_in(deadline.effort))
        satisfiable: bool | None = unmetered(assumptions, expect_interrupt)
        before, charged = charged, effort_of(oracle)
        deadline.effort -= 40 + len(assumptions) / 3 + charged - before
        if deadline.effort <= 0 or (satisfiable is None and deadline.remaining()):
            raise GaveUp
        return satisfiable

    oracle.solve_limited = solve_limited


def add_hard(solver: rc2.RC2, clauses: list[list[int]]) -> None:
    """Add clauses over the formula's own variables, without the renumbering of `RC2.add_clause`."""
    solver.oracle.append_formula(clauses)
