"""The `cpsat` backend: OR-Tools CP-SAT on a model that is built once; each item adds only its objective."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from ortools.sat.python import cp_model

from jointinf.deadline import Deadline, GaveUp, TimeUp, interruptible
from jointinf.errors import BackendError
from jointinf.model.form import Rules
from jointinf.optimiser import Optimiser, Outcome, Query
from jointinf_cpsat.encoding import NATIVES, Encoding, overflowing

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
}
"""For likelihoods the whole linear relaxation is nearly exact, and all else costs more than it saves."""

THOROUGH = {"linearization_level": 2, "root_lp_iterations": 100_000}
"""For an item that outlasts the lean search: presolve and cuts."""

LEAN_EFFORT = 8e6
"""How long the lean search lasts."""

EFFORT = 1.6e6
"""A deadline's units of effort in one of CP-SAT's deterministic time."""


@dataclass(frozen=True)
class CpSat:
    """The most robust backend: it takes large arithmetic and flat scores.

    Args:
        workers: Search threads for one item. With more than one, tied optima may vary from run to run.
    """

    workers: int = 1
    name: ClassVar[str] = "cpsat"
    natives: ClassVar[tuple[str, ...]] = NATIVES

    def __post_init__(self) -> None:
        if not isinstance(self.workers, int | np.integer) or not 0 <= self.workers <= 10_000:
            raise ValueError(f"workers must be a number of threads, or 0 for all cores, not {self.workers!r}.")

    def compile(self, rules: Rules) -> "CpSatSolver":
        return CpSatSolver(rules, Encoding(rules), self.workers)

    @staticmethod
    def takes(rules: Rules) -> bool:
        """Whether the rules' arithmetic fits 64 bits."""
        total = sum(max(-low, high, high - low) for low, high in zip(rules.lower, rules.upper, strict=True))
        return total < 2**62 and overflowing(rules) is None


class CpSatSolver(Optimiser):
    """The solver behind `CpSat`. With `plain`, it keeps CP-SAT's own settings, which suit some models better."""

    def __init__(self, rules: Rules, encoding: Encoding, workers: int = 1, plain: bool = False) -> None:
        super().__init__(rules, CpSat.name)
        self._encoding, self._workers, self._plain = encoding, workers, plain
        # CP-SAT adds up all coefficients, not only each variable's largest, to rule out an overflow.
        self.capacity = min(2**53, 2**61 // max(rules.sizes[: rules.n_scorable], default=1))

    def minimise(self, query: Query, deadline: Deadline) -> Outcome | None:
        with self._encoding.model_for(query) as model:
            return self._search(model, self._encoding.offset(query), deadline)

    def _stages(self, effort: float) -> list[tuple[dict[str, Any], float]]:
        if self._plain:
            return [({}, effort)]
        if effort == math.inf:
            return [(LEAN, LEAN_EFFORT), (THOROUGH, effort)]
        return [(LEAN if effort <= LEAN_EFFORT else THOROUGH, effort)]

    def _search(self, model: cp_model.CpModel, offset: int, deadline: Deadline) -> Outcome | None:
        found: Outcome | None = None
        for settings, effort in self._stages(max(1.0, deadline.effort)):
            limited = settings | {"max_deterministic_time": effort / EFFORT}
            status, solution, bound = self._solve(model, limited, deadline)
            if status == cp_model.INFEASIBLE:
                return None
            if status != cp_model.UNKNOWN:
                values = self._encoding.decode(np.array(solution, dtype=np.int64))
                found = values, status == cp_model.OPTIMAL, bound + offset
            if status == cp_model.OPTIMAL or not deadline.remaining():
                break
            model.proto.solution_hint.vars.extend(range(len(solution)))
            model.proto.solution_hint.values.extend(solution)
        if status != cp_model.OPTIMAL and deadline.effort < math.inf:
            deadline.effort = min(0.0, deadline.effort)
        if found is None:
            raise GaveUp if deadline.remaining() and deadline.effort < math.inf else TimeUp
        return found

    def _solve(
        self, model: cp_model.CpModel, settings: dict[str, Any], deadline: Deadline
    ) -> tuple[Any, list[int], float]:
        solver = cp_model.CpSolver()
        # CP-SAT's own handler swallows Ctrl-C, and afterwards lets it kill the process.
        for name, value in (settings | {"num_workers": self._workers, "catch_sigint_signal": False}).items():
            setattr(solver.parameters, name, value)
        # It cannot be stopped while it loads a model, which for a large one takes seconds.
        status = interruptible(lambda: solver.solve(model), solver.stop_search, deadline, abandon=True)
        if status == cp_model.MODEL_INVALID:
            raise BackendError(f"CP-SAT refused the model: {solver.solution_info():.200} Try backend='rc2'.")
        deadline.effort -= EFFORT * solver.deterministic_time
        return status, list(solver.response_proto.solution), solver.best_objective_bound
