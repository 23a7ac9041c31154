"""A long-lived SAT solver that obeys deadlines and Ctrl-C, and needs no thread for a quick call."""

from collections.abc import Sequence

from jointinf.deadline import Deadline, GaveUp, TimeUp, interruptible
from jointinf.runtime.arrays import Ints
from jointinf.sat.cnf import Cnf
from jointinf.sat.private import SatSolver

QUICK_PROPAGATIONS = 50_000
"""A call this short, beyond a few passes over the variables, may run where Ctrl-C cannot reach it."""


class Oracle:
    """Answers whether the rules hold under assumptions. A call may take `patience` conflicts; -1 is any."""

    def __init__(self, cnf: Cnf, patience: int = -1) -> None:
        self.cnf = cnf
        self.patience = patience
        self._top = cnf.top
        self._limited = False
        self._solver = SatSolver(bootstrap_with=cnf.clauses)
        for literals, bound in cnf.at_most:
            self._solver.add_atmost(literals, bound)

    @property
    def worn(self) -> bool:
        """Whether retired switches or learnt clauses slow each call by more than a new solver would cost."""
        if self._solver.accum_stats()["conflicts"] > 20 + (len(self.cnf.clauses) + len(self.cnf.at_most)) // 20:
            return True
        return self._top > self.cnf.top + max(1000, self.cnf.top)

    @property
    def propagations(self) -> int:
        """A count of its work so far."""
        return int(self._solver.accum_stats()["propagations"])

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
            self._solver.conf_budget(-1)
            self._limited = False
        self._solver.prop_budget(QUICK_PROPAGATIONS + 3 * self._top)
        # Without expect_interrupt, PySAT takes over SIGINT and leaves it blocked after a Ctrl-C.
        satisfiable: bool | None = self._solver.solve_limited(assumptions, expect_interrupt=True)
        return satisfiable

    def solve(self, assumptions: Sequence[int], deadline: Deadline) -> bool:
        solver = self._solver
        if (satisfiable := self.attempt(assumptions)) is None:
            self._limited = True
            solver.prop_budget(-1)
            solver.conf_budget(self.patience)
            satisfiable = interruptible(lambda: solver.solve_limited(assumptions, True), solver.interrupt, deadline)
            if satisfiable is None:
                raise GaveUp if deadline.remaining() else TimeUp
        return satisfiable

    def other(self, values: Ints, assumptions: list[int], differ: Sequence[int], deadline: Deadline) -> Ints | None:
        """A solution under the assumptions that does not agree with `values` on all of `differ`, or None."""
        switch = self.switch()
        self.add([-switch, *[-x for x in self.cnf.spell(values, differ)]])
        found = self.values() if self.solve([*assumptions, switch], deadline) else None
        self.add([-switch])
        return found

    def values(self) -> Ints:
        """The user's variables in the last solution."""
        return self.cnf.decode(self._solver.get_model())

    def core(self) -> list[int]:
        """Assumptions that the last call found to clash."""
        return self._solver.get_core() or []
