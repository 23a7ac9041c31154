"""A long-lived SAT solver that obeys deadlines and Ctrl-C, and needs no thread for a quick call."""

from collections.abc import Sequence

from jointinf.deadline import Deadline, GaveUp, interruptible
from jointinf.runtime.arrays import Ints
from jointinf.sat.cnf import Cnf
from jointinf.sat.private import SatSolver, effort_of, propagations_in

QUICK_PROPAGATIONS = 50_000
"""A call this short, beyond a few passes over the variables, may run where Ctrl-C cannot reach it."""

CUTS = 8
"""Rounds of cuts in a quick call."""


class Oracle:
    """Answers whether the rules hold under assumptions."""

    def __init__(self, cnf: Cnf) -> None:
        self.cnf = cnf
        self._top, self._charged, self._cuts = cnf.top, 0.0, 0
        self._values: Ints | None = None
        self._limited = False
        self._solver = SatSolver(bootstrap_with=cnf.clauses)
        for literals, bound in cnf.at_most:
            self._solver.add_atmost(literals, bound)

    @property
    def worn(self) -> bool:
        """Whether retired switches, cuts or learnt clauses slow each call by more than a new solver would cost."""
        if self._solver.accum_stats()["conflicts"] > 20 + (len(self.cnf.clauses) + len(self.cnf.at_most)) // 20:
            return True
        return self._top + 4 * self._cuts > self.cnf.top + max(1000, self.cnf.top)

    def switch(self) -> int:
        """A new literal, to make clauses that hold only while it is assumed."""
        self._top += 1
        return self._top

    def add(self, clause: list[int]) -> None:
        self._solver.add_clause(clause)

    def attempt(self, assumptions: Sequence[int]) -> bool | None:
        """As `solve`, but None unless the answer comes quickly."""
        if self._limited:
            # Done here and not after the long call, where a Ctrl-C would skip it.
            self._solver.clear_interrupt()
            self._limited = False
        for _ in range(CUTS):
            self._solver.prop_budget(QUICK_PROPAGATIONS + 3 * self._top)
            # Without expect_interrupt, PySAT takes over SIGINT and leaves it blocked after a Ctrl-C.
            satisfiable: bool | None = self._solver.solve_limited(assumptions, expect_interrupt=True)
            if not satisfiable or self._needs_no_cut():
                return satisfiable
        return None

    def solve(self, assumptions: Sequence[int], deadline: Deadline) -> bool:
        """Raises `GaveUp` when the deadline's effort is used up. What it has learnt by then helps the next call."""
        solver = self._solver
        while True:
            satisfiable = self.attempt(assumptions)
            self._charge(deadline, len(assumptions))
            if satisfiable is None and deadline.effort > 0:
                self._limited = True
                solver.prop_budget(propagations_in(deadline.effort))
                satisfiable = interruptible(lambda: solver.solve_limited(assumptions, True), solver.interrupt, deadline)
                satisfiable = None if satisfiable and not self._needs_no_cut() else satisfiable
                self._charge(deadline, len(assumptions))
            if satisfiable is not None:
                return satisfiable
            deadline.check()
            if deadline.effort <= 0:
                raise GaveUp

    def _charge(self, deadline: Deadline, n_assumptions: int) -> None:
        before, self._charged = self._charged, effort_of(self._solver)
        deadline.effort -= 15 + n_assumptions // 4 + self._charged - before

    def _needs_no_cut(self) -> bool:
        """Whether the solver's solution is one of the rules'. If not, it is ruled out for good."""
        self._values = None
        cuts = self.cnf.cuts(self.values()) if self.cnf.postponed else []
        self._charged -= len(cuts) and 80 + self.cnf.top // 10 + sum(map(len, cuts))
        self._cuts += len(cuts)
        for cut in cuts:
            self.add(cut)
        return not cuts

    def other(self, values: Ints, assumptions: list[int], differ: Sequence[int], deadline: Deadline) -> Ints | None:
        """A solution under the assumptions that does not agree with `values` on all of `differ`, or None."""
        switch = self.switch()
        self.add([-switch, *[-x for x in self.cnf.spell(values, differ)]])
        try:
            return self.values() if self.solve([*assumptions, switch], deadline) else None
        finally:
            self.add([-switch])

    def values(self) -> Ints:
        """The user's variables in the last solution."""
        if self._values is None:
            self._values = self.cnf.decode(self._solver.get_model())
        return self._values

    def core(self) -> list[int]:
        """Assumptions that the last call found to clash."""
        return self._solver.get_core() or []
