"""The `diagram` route: the model's circuit, which finds best readings and also counts them."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from jointinf.circuit.budget import Budget, OverBudget
from jointinf.circuit.build import build
from jointinf.circuit.evaluate import Evaluator
from jointinf.circuit.kernels import sweep
from jointinf.circuit.project import projected, undetermined
from jointinf.deadline import Deadline
from jointinf.engines.sweep import Sweep
from jointinf.errors import TooLargeError
from jointinf.model.form import Rules
from jointinf.model.objective import Batch, pinned
from jointinf.runtime.arrays import Bools, Floats, Ints

SOLVING = Budget(layer=100_000, total=400_000, steady=12_000)
"""An edge takes about 0.2 microseconds to build, so a model that does not fit wastes about 0.1 s. A long run of unlike
layers above `steady`, as in a large knapsack, would take longer to build than a search takes to solve."""

WEIGHING = Budget(layer=400_000, total=2_000_000, steady=400_000)
"""No other route can count, so this is as large as lets a refusal come within a second and 200 MB."""

PER_ITEM = Budget(layer=20_000, total=60_000, steady=2_000)
"""For a projection that may serve one item alone: some tens of milliseconds."""

MANY_LAYERS = 1_000
"""Past this, the sweeps for just a few runners-up take the interpreter longer than loading Numba does."""

BLAMED = 3
"""How many constraints a refusal names."""


def blamed(rules: Rules, positions: Sequence[int]) -> str:
    """Name the user's constraints behind the first few of some flat ones."""
    origins = list(dict.fromkeys(rules.sources[at].origin for at in positions))
    named = ", ".join(f"`{rules.texts[origin]}`" for origin in origins[:BLAMED])
    return named + (f" and {len(origins) - BLAMED:,} more" if len(origins) > BLAMED else "")


def too_large(rules: Rules, refusal: OverBudget) -> TooLargeError:
    """The error for a model whose readings cannot be counted."""
    return TooLargeError(
        f"This model's circuit is too large for an exact posterior, because of {blamed(rules, refusal.culprits)}. "
        "problem.confidence(probs) gives proved bounds on the best reading's posterior, and k_best its rivals."
    )


class Diagram(Sweep):
    """A sweep over the circuit of all solutions. Raises `OverBudget` if that does not fit."""

    def __init__(self, rules: Rules, budget: Budget, usual: int = 0) -> None:
        """Counting needs a projection for each set of fixed variables.

        A set that lacks one of the first `usual` variables may occur in one item alone, so it gets the smaller budget.
        """
        self._layers = build(rules, budget)
        self._full = None if self._layers is None else Evaluator(rules, self._layers)
        self._projections, self._usual = lru_cache(maxsize=64)(self._projection), usual
        super().__init__(rules, "diagram", self._full.circuit.n_edges if self._full else 1, weighs=True)

    def describe(self) -> list[str]:
        edges = self._full.circuit.n_edges if self._full else 0
        return [f"Route: diagram, a sweep over a circuit of {edges:,} edges."]

    def cheapest(self, costs: Floats, deadline: Deadline | None = None) -> tuple[Ints, Bools]:
        if self._full is None:
            return np.zeros((len(costs), self.rules.n_user), dtype=np.int64), np.zeros(len(costs), dtype=bool)
        return self._full.cheapest(costs, deadline)

    def detours(self, costs: Floats, chosen: Ints, deadline: Deadline) -> Floats:
        assert self._full is not None
        if self._layers and len(self._layers) > MANY_LAYERS:
            sweep.compiled()
        return self._full.min_marginals(costs, deadline)

    def weigh(self, batch: Batch, marginals: bool) -> tuple[Floats, Floats]:
        costs, fixed = pinned(self.rules, batch.costs, batch.given), batch.fixed(self.rules)
        if (fixed == fixed[0]).all() and (counter := self._counter(fixed[0])):
            return counter.weigh(costs, marginals)
        totals, shares = np.full(len(costs), -math.inf), np.zeros((len(costs), self.rules.n_slots * marginals))
        patterns, kinds = np.unique(fixed, axis=0, return_inverse=True)
        for kind, pattern in enumerate(patterns):
            if counter := self._counter(pattern):
                items = np.flatnonzero(kinds == kind)
                totals[items], shares[items] = counter.weigh(costs[items], marginals)
        return totals, shares

    def _counter(self, fixed: Bools) -> Evaluator | None:
        """A circuit with one path for each assignment of some variables; None if there is no solution."""
        if isinstance(found := self._projections(fixed.tobytes()), OverBudget):
            raise too_large(self.rules, found)
        return found

    def _projection(self, fixed: bytes) -> Evaluator | OverBudget | None:
        """A refusal is returned, so that it is remembered too."""
        rules, kept = self.rules, {variable for variable, flag in enumerate(fixed) if flag}
        if self._layers is None or not (loose := undetermined(rules, kept)):
            return self._full
        try:
            layers = projected(rules, self._layers, kept, WEIGHING if all(fixed[: self._usual]) else PER_ITEM)
        except OverBudget:
            culprits = [at for at, constraint in enumerate(rules.constraints) if not loose.isdisjoint(constraint.scope)]
            return OverBudget(culprits or range(len(rules.constraints)))
        return None if layers is None else Evaluator(rules, layers)
