"""The `cpsat` backend: OR-Tools CP-SAT on a model that is built once; each item adds only its objective."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from ortools.sat.python import cp_model

from jointinf.deadline import Deadline, TimeUp, interruptible
from jointinf.errors import BackendError
from jointinf.model.form import Rules
from jointinf.optimiser import Optimiser, Outcome, Query
from jointinf_cpsat.encoding import Encoding, overflowing

__all__ = ["CpSat"]

LEAN = {
    "linearization_level": 2,
    "add_lp_constraints_lazily": False,
    "root_lp_iterations": 100_000,
    "cut_level": 0,
    "cp_model_presolve": False,
    "cp_model_probing_level": 0,
    "symmetry_level": 0,
    "use_sat_inprocessing": False,
    "max_deterministic_time": 5.0,
}
"""For likelihoods the whole linear relaxation is nearly exact, and all else costs more than it saves."""

THOROUGH = {"linearization_level": 2, "root_lp_iterations": 100_000}
"""For an item that outlasts the lean search: presolve and cuts."""


@dataclass(frozen=True)
class CpSat:
    """The most robust backend: it takes large arithmetic and flat scores.

    Args:
        workers: Search threads for one item. With more than one, tied optima may vary from run to run.
    """

    workers: int = 1
    name: ClassVar[str] = "cpsat"

    def __post_init__(self) -> None:
        if not isinstance(self.workers, int | np.integer) or not 0 <= self.workers <= 10_000:
            raise ValueError(f"workers must be a number of threads, or 0 for all cores, not {self.workers!r}.")

    def compile(self, rules: Rules) -> "CpSatSolver":
        return CpSatSolver(rules, self.workers)

    @staticmethod
    def takes(rules: Rules) -> bool:
        """Whether the rules' arithmetic fits 64 bits."""
        total = sum(max(-low, high, high - low) for low, high in zip(rules.lower, rules.upper, strict=True))
        return total < 2**62 and overflowing(rules) is None


class CpSatSolver(Optimiser):
    """The solver behind `CpSat`."""

    def __init__(self, rules: Rules, workers: int) -> None:
        super().__init__(rules, CpSat.name)
        self._workers = workers
        self._encoding = Encoding(rules)
        # CP-SAT adds up all coefficients, not only each variable's largest, to rule out an overflow.
        self.capacity = min(2**53, 2**61 // max(rules.sizes[: rules.n_scorable], default=1))

    def minimise(self, query: Query, deadline: Deadline) -> Outcome | None:
        with self._encoding.model_for(query) as model:
            return self._search(model, self._encoding.offset(query), deadline)

    def _search(self, model: cp_model.CpModel, offset: int, deadline: Deadline) -> Outcome | None:
        found: Outcome | None = None
        for settings in LEAN, THOROUGH:
            status, solution, bound = self._solve(model, settings, deadline)
            if status == cp_model.INFEASIBLE:
                return None
            if status != cp_model.UNKNOWN:
                found = (
                    self._encoding.decode(np.array(solution, dtype=np.int64)),
                    status == cp_model.OPTIMAL,
                    bound + offset,
                )
            if status == cp_model.OPTIMAL or not deadline.remaining():
                break
            model.proto.solution_hint.vars.extend(range(len(solution)))
            model.proto.solution_hint.values.extend(solution)
        if found is None:
            raise TimeUp
        return found

    def _solve(
        self, model: cp_model.CpModel, settings: dict[str, Any], deadline: Deadline
    ) -> tuple[Any, list[int], float]:
        solver = cp_model.CpSolver()
        # CP-SAT's own handler swallows Ctrl-C, and afterwards lets it kill the process.
        for name, value in (settings | {"num_workers": self._workers, "catch_sigint_signal": False}).items():
            setattr(solver.parameters, name, value)
        try:
            status = interruptible(lambda: solver.solve(model), solver.stop_search, deadline)
        except TimeUp:
            return cp_model.UNKNOWN, [], 0.0
        if status == cp_model.MODEL_INVALID:
            raise BackendError(f"CP-SAT refused the model: {solver.solution_info():.200} Try backend='rc2'.")
        return status, list(solver.response_proto.solution), solver.best_objective_bound
