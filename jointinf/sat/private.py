"""Every private name and inner working of PySAT that jointinf uses. tests/test_dependencies.py guards them."""

import sys
from collections.abc import Callable

import pycard  # type: ignore[import-not-found]
from pysat.examples import rc2
from pysat.formula import WCNFPlus
from pysat.solvers import Minicard

ORACLE = "minicard"
"""RC2's SAT solver. It stops at once when asked, where `gluecard4` waits for its next restart."""


def encode_at_most(literals: list[int], bound: int, top: int, encoding: int) -> tuple[list[list[int]], int]:
    """As `CardEnc.atmost`, which on the main thread takes over SIGINT and leaves it blocked after a Ctrl-C."""
    on_main_thread = 0
    clauses, highest = pycard.encode_atmost(literals, bound, top, encoding, on_main_thread)
    return clauses, max(top, highest)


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


def add_hard(solver: rc2.RC2, clauses: list[list[int]]) -> None:
    """Add clauses over the formula's own variables, without the renumbering of `RC2.add_clause`."""
    solver.oracle.append_formula(clauses)
