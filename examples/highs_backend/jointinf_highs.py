"""A third-party backend: jointinf's CNF as an integer programme, solved by HiGHS through SciPy."""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import coo_array

from jointinf import BackendError
from jointinf.deadline import TimeUp
from jointinf.optimiser import Optimiser
from jointinf.sat.cnf import Cnf


class Highs:
    name = "highs"

    def compile(self, rules):
        return HighsSolver(rules, self.name)


class HighsSolver(Optimiser):
    capacity = 2**31  # HiGHS computes in floating point, with tolerances.

    def __init__(self, rules, name):
        super().__init__(rules, name)
        self.cnf = Cnf(rules)
        self.clauses, self.top = self.cnf.plain()

    def minimise(self, query, deadline):
        clauses = self.clauses + self.cnf.restrictions(query)
        rows = np.repeat(np.arange(len(clauses), dtype=np.int32), [len(clause) for clause in clauses])
        literals = np.array([literal for clause in clauses for literal in clause], dtype=np.int32)
        matrix = coo_array((np.sign(literals), (rows, abs(literals) - 1)), shape=(len(clauses), self.top))
        # "x or not y" is x + (1 - y) >= 1.
        at_least = 1 - np.bincount(rows[literals < 0], minlength=len(clauses))
        slots = self.cnf.slots
        objective = np.bincount(abs(slots) - 1, np.sign(slots) * query.weights, self.top)
        # SciPy has no way to stop HiGHS, so a Ctrl-C acts only once this call has ended.
        found = milp(
            objective,
            integrality=np.ones(self.top),
            bounds=Bounds(0, 1),
            constraints=LinearConstraint(matrix, lb=at_least),
            options={"time_limit": deadline.remaining(), "mip_rel_gap": 0},
        )
        if found.x is not None:
            return self.cnf.decode([1 if x > 0.5 else -1 for x in found.x]), found.status == 0
        if found.status == 2:
            return None
        raise TimeUp if found.status == 1 else BackendError(found.message)
