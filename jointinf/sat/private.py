"""Every private name and inner working of PySAT that jointinf uses. tests/test_dependencies.py guards them."""

import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import pycard  # type: ignore[import-not-found]
from pysat.examples import rc2
from pysat.formula import WCNFPlus
from pysat.solvers import Minicard

from jointinf.deadline import Deadline, GaveUp

ORACLE = "minicard"
"""RC2's SAT solver. It stops at once when asked, where `gluecard4` waits for its next restart."""

PROPAGATIONS = 20
"""So many take a microsecond."""


def encode_at_most(literals: list[int], bound: int, top: int, encoding: int) -> tuple[list[list[int]], int]:
    """As `CardEnc.atmost`, which on the main thread takes over SIGINT and leaves it blocked after a Ctrl-C."""
    on_main_thread = 0
    clauses, highest = pycard.encode_atmost(literals, bound, top, encoding, on_main_thread)
    return clauses, max(top, highest)


def effort_of(solver: Any) -> float:
    """A SAT solver's work so far, in a deadline's units of effort."""
    stats = solver.accum_stats()
    return float(stats["propagations"] / PROPAGATIONS + 10 * stats["conflicts"])


def propagations_in(effort: float) -> int:
    """The budget for a SAT call that is to take about some effort; -1 is none."""
    return -1 if effort == math.inf else 1 + int(effort * PROPAGATIONS / 2)


class SatSolver(Minicard):  # type: ignore[misc]
    """MiniCard, freed when it is dropped."""

    minicard = None  # For the finaliser, if a Ctrl-C comes before the constructor has set it.

    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        # At exit PySAT's module may be gone already, and its finaliser would print an error.
        if not exiting():
            self.delete()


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
