"""Add up the likelihood of all readings that have a completion, on the diagrams of a model's parts."""

from collections.abc import Iterator

import numpy as np

from jointinf.circuit.build import Budget, Layers, build, keeping
from jointinf.circuit.evaluate import Diagram
from jointinf.circuit.steps import OverBudget
from jointinf.engines import Engine
from jointinf.engines.lexicon import Lexicon
from jointinf.engines.parts import PartsEngine, share
from jointinf.engines.sweep import SweepEngine, pin, slots_of, widened
from jointinf.errors import TooLargeError
from jointinf.inputs.costs import Batch
from jointinf.model.form import Rules
from jointinf.passes.components import Family, families
from jointinf.passes.digits import Digits
from jointinf.runtime.arrays import Floats, Ints

WEIGHING = Budget(layer=400_000, total=2_000_000, per_layer=10_000)
"""Larger than the budget for solving, since here no other route can take over."""

TOO_LARGE = (
    "This model's decision diagram is too large for an exact posterior. "
    "problem.k_best(probs, k) gives the likeliest readings, whose likelihoods you can compare."
)


class _Part:
    """A family's diagram, and its projections on the variables that tell one reading from another."""

    def __init__(self, family: Family) -> None:
        self.family, self.digits = family, Digits(family.rules)
        rules = self.digits.rules
        # With every variable in the reading, a table's rows are its readings, and no projection is needed.
        lexicon = Lexicon.of(rules) if rules is family.rules else None
        self._layers = Layers([], []) if lexicon else build(rules, WEIGHING)
        self.full = lexicon or Diagram(rules, self._layers)
        self._projections = {frozenset(range(rules.n_user)): self.full}

    def _projection(self, given: Ints) -> Diagram | Lexicon:
        firsts = self.digits.firsts.tolist()
        spelled = [digit for variable in given.tolist() for digit in range(firsts[variable], firsts[variable + 1])]
        kept = frozenset([*range(self.family.rules.n_scorable), *spelled])
        if kept not in self._projections:
            try:
                self._projections[kept] = Diagram(self.digits.rules, keeping(self._layers, kept, WEIGHING))
            except OverBudget:
                raise TooLargeError(TOO_LARGE) from None
        return self._projections[kept]

    def groups(self, batch: Batch) -> Iterator[tuple[Ints | slice, Diagram | Lexicon, Floats]]:
        """The family's share of a batch, in groups that are given the same unscored variables."""
        batch = share(self.family, batch)
        costs = widened(self.digits, batch.costs)
        if batch.given is None:
            yield slice(None), self._projection(np.zeros(0, dtype=np.int64)), costs
            return
        variables, _, known = batch.given
        pin(self.digits.rules, costs, *slots_of(self.digits, *batch.given))
        hidden = known & (variables >= self.family.rules.n_scorable)
        if (hidden == hidden[0]).all():
            yield slice(None), self._projection(variables[hidden[0]]), costs
            return
        patterns, kinds = np.unique(hidden, axis=0, return_inverse=True)
        for kind, pattern in enumerate(patterns):
            rows = np.flatnonzero(kinds == kind)
            yield rows, self._projection(variables[pattern]), costs[rows]


class Weigher:
    """Independent parts multiply, so each is weighed alone. `engine` finds the best reading."""

    def __init__(self, rules: Rules) -> None:
        try:
            self._parts = [_Part(family) for family in families(rules)]
        except OverBudget:
            raise TooLargeError(TOO_LARGE) from None
        engines: list[tuple[Family, Engine]] = [(p.family, SweepEngine(p.digits, p.full)) for p in self._parts]
        whole = engines[0][1]
        self.engine = whole if whole.rules is rules else PartsEngine(rules, engines)

    def log_total(self, batch: Batch) -> Floats:
        """For each item that has a solution, the log of the sum of exp(-cost) over its readings."""
        total = np.zeros(len(batch))
        for part in self._parts:
            each = np.zeros(len(batch) * len(part.family.variables))
            for rows, diagram, costs in part.groups(batch):
                each[rows] = diagram.log_evidence(costs)
            total += each.reshape(len(batch), -1).sum(1)
        return total

    def marginals(self, batch: Batch) -> Floats:
        """For each item and slot, its posterior probability."""
        shares = np.zeros(batch.costs.shape)
        for part in self._parts:
            slots = part.family.slots
            each = np.zeros((len(batch) * len(slots), slots.shape[1]))
            for rows, diagram, costs in part.groups(batch):
                each[rows] = diagram.marginals(costs)[:, : slots.shape[1]]
            shares[:, slots] = each.reshape(len(batch), *slots.shape)
        return shares
