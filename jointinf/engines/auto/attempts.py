"""Attempts at a sweep for one part of a model, on growing budgets."""

from functools import cached_property, partial

from jointinf.circuit.budget import Budget, OverBudget
from jointinf.circuit.relax import Relaxation, count_long, relax
from jointinf.deadline import Deadline
from jointinf.engines import Engine
from jointinf.engines.assignment import Assignment
from jointinf.engines.diagram import SOLVING, Diagram, blamed
from jointinf.engines.lexicon import Lexicon
from jointinf.engines.sweep import is_ban
from jointinf.model import natives
from jointinf.model.form import AllDifferent, Automaton, Native, Rules
from jointinf.passes.digits import Digits, InDigits, in_digits
from jointinf.runtime.lazy import Lazy

MANY_LONG = 7
"""Each long rule at least doubles a circuit. With this many, look at their sizes before trying to build it."""

NARROW_BITS = 12
"""A sweep over up to 2**12 nodes a layer takes about as long as a guided search, and never longer."""

MOST_PARTS = 300, 5_000, 5_000
"""For each attempt: global constraints that break into more have no circuit that small."""

SPARSEST = 4
"""A rule along a chain has one in so many of the scored variables, or more. Those of a grid have fewer."""

DENSEST = 40
"""With more distinct scopes than this for each variable, a small circuit is too unlikely for the first attempt."""

RATING = 8
"""The effort of rating one order of the variables, for each variable of each constraint."""


class Attempts:
    """Each is made once, and threads can share them."""

    def __init__(self, rules: Rules) -> None:
        self.rules, self._blamed = rules, ""
        self._digits: Digits | None = None
        scopes = [constraint.scope for constraint in rules.constraints]
        self._size, self._longest = sum(map(len, scopes)), max(map(len, scopes), default=0)
        self._dense = self._size > (most := DENSEST * len(rules.lower)) and sum(map(len, set(scopes))) > most
        self._outcomes = [Lazy(partial(self._attempt, level)) for level in range(len(MOST_PARTS))]
        self.relaxation = Lazy(self._relaxation)
        self.prices = [0.0, 150_000 + 6 * RATING * self._size, 1_500_000 + 20 * RATING * self._size]
        """The searches' effort that justifies each attempt."""
        try:
            self._digits = in_digits(rules)
        except OverBudget as refusal:
            self._blamed = blamed(rules, refusal.culprits)
            self.prices = []
        self._swept = rules if self._digits is None else self._digits.rules

    def at(self, level: int, deadline: Deadline) -> Engine | None:
        """The sweep that an attempt finds, if any."""
        return self._outcomes[level].by(deadline) if level < len(self.prices) else None

    def within(self, effort: float) -> Engine | None:
        """The sweep that any attempt finds which some effort justifies."""
        justified = [level for level, price in enumerate(self.prices) if price <= effort]
        return next(filter(None, (self.at(level, Deadline()) for level in justified)), None)

    def _budget(self, level: int) -> Budget:
        """The first takes some milliseconds beyond reading the model, and the second some tens."""
        slots, orders = self._swept.n_slots, 10_000 // (1 + RATING * self._size)
        # Any other route would have to encode an automaton's transitions for every place.
        moves = max([len(c.transitions) for c in self._swept.constraints if isinstance(c, Automaton)], default=0)
        return [
            Budget(min(max(20_000, moves), SOLVING.layer), 40_000 + 60 * slots + 8 * moves, 0, 14, max(2, orders)),
            Budget(min(max(50_000, 4 * moves), SOLVING.layer), 150_000 + 200 * slots + 8 * moves, 0, 22),
            SOLVING,
        ][level]

    def _attempt(self, level: int) -> Engine | None:
        rules = self._swept
        engine: Engine | None = None if level else Lexicon.of(rules) or Assignment.of(rules)
        try:
            if engine is None:
                self._check(level)
                rules = natives.decomposed(rules)
                engine = Diagram(rules, self._budget(level))
        except OverBudget as refusal:
            self._blamed = blamed(rules, refusal.culprits)
            return None
        return engine if self._digits is None else InDigits(self._digits, engine)

    def _check(self, level: int) -> None:
        """Raise `OverBudget` where a look at the model is enough."""
        rules = self._swept
        if natives.parts(rules) > MOST_PARTS[level]:
            raise OverBudget([at for at, c in enumerate(rules.constraints) if isinstance(c, Native)])
        if self._dense and not level:
            raise OverBudget
        # Rules that constrain each other leave far fewer nodes than `bits` allows, but factors rule nothing out.
        if rules.indices and count_long(rules) >= MANY_LONG:
            found = self.relaxation.get()
            if found is not None and found[1].bits > NARROW_BITS:
                raise OverBudget(
                    sorted(range(len(rules.constraints)), key=lambda at: -len(rules.constraints[at].scope))
                )

    def describe(self) -> list[str]:
        """What keeps the model off each sweep that it comes near. It makes the last attempt, if none has."""
        rules, lines = self.rules, []
        if self.at(len(MOST_PARTS) - 1, Deadline()) is not None:
            lines.append("It has a large circuit, and takes the diagram route once its items have cost more than that.")
        else:
            lines.append(f"Not the diagram route: its circuit is too large, because of {self._blamed or 'its size'}.")
        for at, matching in enumerate(rules.constraints):
            kind = isinstance(matching, AllDifferent) or (isinstance(matching, Native) and matching.kind == "distinct")
            if kind and len(matching.scope) >= rules.n_scorable - len(rules.indices) > 2:
                origin, both = rules.sources[at].origin, zip(rules.constraints, rules.sources, strict=True)
                others = [place for place, (c, source) in enumerate(both) if source.origin != origin and not is_ban(c)]
                return [*lines, f"Not the assignment route, because of {blamed(rules, others or [at])}."]
        return lines

    @cached_property
    def may_relax(self) -> bool:
        """Whether the guided search is worth a look. It takes no variable that is written as digits."""
        rules = self.rules
        along = SPARSEST * self._longest >= rules.n_scorable - len(rules.indices) or bool(rules.indices)
        return bool(self.prices) and self._swept.sizes == rules.sizes and along and count_long(rules) > 0

    def _relaxation(self) -> tuple[Rules, Relaxation] | None:
        found = relax(self._swept) if self.may_relax else None
        return found and (self._swept, found)
