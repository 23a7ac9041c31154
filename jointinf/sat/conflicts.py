"""Find minimal conflicts from SAT cores, on an encoding in which each user's constraint has a switch."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from jointinf.deadline import Deadline, GaveUp, TimeUp
from jointinf.engines import Goal
from jointinf.engines.pipeline import Pipeline
from jointinf.inputs.costs import Evidence
from jointinf.inputs.scopes import Scope
from jointinf.model.menus import Menu, Pick
from jointinf.results.explanation import Cause, Conflict, Explanation
from jointinf.results.result import Context, Correction, Result
from jointinf.results.verdict import Reason, Status
from jointinf.runtime.arrays import Bools, Floats, Ints
from jointinf.runtime.background import by, graced
from jointinf.runtime.lazy import Lazy
from jointinf.sat.cnf import Cnf
from jointinf.sat.oracle import Oracle
from jointinf.text import Text

EFFORT = 1_000_000
"""Without a time limit, a conflict is shrunk only until one test takes about a second."""

_LATE = "time ran out before the cause was found."

_ENCODINGS: WeakKeyDictionary[Pipeline, Lazy[Cnf]] = WeakKeyDictionary()


def explain(pipeline: Pipeline, evidence: Evidence, goal: Goal, context: Context) -> Explanation:
    """Solve one item and explain the result, all within the goal's time limit."""
    deadline = Deadline(goal.time_limit)
    record, menus = pipeline.with_menus(evidence, goal)
    result, deadline = Result(context, record), graced(deadline)
    if _needs_no_cause(result):
        return Explanation(result)
    encoding = _ENCODINGS.setdefault(pipeline, Lazy(partial(Cnf, pipeline.lowered, switches=True)))
    try:
        cnf = encoding.by(deadline)
        explainer = by(deadline, partial(Explainer, cnf, pipeline, evidence, context, deadline.remaining(), menus))
    except TimeUp:
        return Explanation(result, tuple([Cause(one, None, _LATE) for one in result.corrections] if result else []))
    return explainer.explain(result, record.values[0], record.picks[0] if menus else ())


def _needs_no_cause(result: Result) -> bool:
    return not result.corrections if result else result.status is Status.UNKNOWN or result.reason is Reason.UNIQUE


class _Statement(NamedTuple):
    """An entry of one of `Conflict`'s fields."""

    kind: str
    key: Any
    value: Any


class Explainer:
    """Explains one item. Every statement is a literal that can be assumed or left out."""

    def __init__(
        self,
        cnf: Cnf,
        pipeline: Pipeline,
        evidence: Evidence,
        context: Context,
        time_limit: float | None,
        menus: Sequence[Menu] = (),
    ) -> None:
        """`cnf` has a switch for each constraint of `pipeline.lowered`. `menus` are as the search left them."""
        self._deadline = Deadline(time_limit)
        labels = zip(pipeline.rules.names, context.catalogue.labels, strict=True)
        self._labels = {name: own for name, own in labels if own is not None}
        self._cnf, self._rules, self._oracle = cnf, cnf.rules, Oracle(cnf)
        scores, batch = pipeline.price(evidence)
        self._observed = scores.item(0).observed
        self._statements = {x: _Statement("constraints", origin, None) for origin, x in enumerate(cnf.switches)}
        self._facts = [self._value("given", *fact) for fact in batch.item(0).given.items()]
        forbidden, hopeless = scores.costs[0] == math.inf, (scores.peaks[0] == -math.inf)[pipeline.rules.owners]
        zeros = (forbidden if scores.zeros is None else scores.zeros[0]) | hopeless
        self._facts += self._bans("zeros", zeros) + self._bans("top_k", forbidden & ~zeros)
        self._menus = {menu.name: menu for menu in menus}
        self._facts += [self._options(menu) for menu in menus if not (menu.open or (menu.floored and not menu.top_k))]
        if pipeline.factors is not None:
            for factor, variables, table in zip(context.factors, pipeline.factors.places, evidence.tables, strict=True):
                self._facts += self._forbidden(factor.scope, variables, table[0])

    def _statement(self, statement: _Statement, literals: Sequence[int]) -> int:
        switch = self._oracle.switch()
        self._statements[switch] = statement
        for literal in literals:
            self._oracle.add([-switch, literal])
        return switch

    def _value(self, kind: str, variable: int, value: int) -> int:
        return self._statement(_Statement(kind, self._rules.names[variable], value), self._cnf.assume(variable, value))

    def _setting(self, menu: Menu, key: Any) -> list[int]:
        """The literals of a menu's option."""
        return [x for fact in zip(menu.variables, menu.row(key), strict=True) for x in self._cnf.assume(*fact)]

    def _options(self, menu: Menu) -> int:
        """That one of a menu's options holds."""
        keys = tuple(menu.keys[: menu.top_k])
        said = ("given", menu.given) if menu.given is not None else ("listed", keys)
        switch = self._statement(_Statement(said[0], menu.name, said[1]), [])
        each = [self._statement(_Statement("listed", menu.name, key), self._setting(menu, key)) for key in keys]
        self._oracle.add([-switch, *each])
        return switch

    def _bans(self, kind: str, banned: Bools) -> list[int]:
        rules, switches = self._rules, []
        for variable in np.unique(rules.owners[banned.nonzero()]).tolist():
            slots = rules.starts[variable] + np.flatnonzero(banned[rules.row(variable)])
            statement = _Statement(kind, rules.names[variable], tuple(rules.values(slots).tolist()))
            switches.append(self._statement(statement, (-self._cnf.slots[slots]).tolist()))
        return switches

    def _forbidden(self, scope: Scope, variables: Ints, table: Floats) -> Iterator[int]:
        """A statement for each place of a factor that has weights of -inf."""
        banned = np.broadcast_to(table == -math.inf, (len(variables), table.shape[1]))
        for place in np.flatnonzero(banned.any(1)).tolist():
            statement = _Statement("weights", scope.at(place), scope.combinations(place, banned[place]))
            literals = self._cnf.slots[self._rules.row(variables[place])][banned[place]]
            yield self._statement(statement, (-literals).tolist())

    def explain(self, result: Result, values: Ints, picks: Sequence[Pick] = ()) -> Explanation:
        if not result:
            everything = self._cnf.switches + self._facts
            return Explanation(result, conflict=self._minimal([], everything))
        corrections = result.corrections
        # A variable with a row is a menu of its values, for all that matters here.
        for v in self._observed.tolist():
            self._menus[self._rules.names[v]] = Menu(self._rules.names[v], v, [], [], 0.0)
        taken: dict[str, Any] = {self._rules.names[v]: int(values[v]) for v in self._observed.tolist()}
        taken |= {pick.name: pick.value for pick in picks if self._menus[pick.name].given is None}
        corrected = {correction.variable.name for correction in corrections}
        readings: dict[bool, dict[str, int]] = {False: {}, True: {}}
        for name in sorted(taken, key=lambda name: name in corrected):
            literals = self._setting(self._menus[name], taken[name])
            readings[name in corrected][name] = self._statement(_Statement("readings", name, taken[name]), literals)
        return Explanation(
            result, tuple(self._cause(result, one, readings[False], readings[True]) for one in corrections)
        )

    def _cause(self, result: Result, correction: Correction, kept: dict[str, int], changed: dict[str, int]) -> Cause:
        """Blame the readings that the classifier got its way on, and other corrections only where that fails."""
        subject, menus = correction.variable, self._menus
        if isinstance(subject, Text) and (rule := subject.unmet(correction.predicted)):
            return Cause(correction, Conflict({len(self._rules.texts): rule}))
        if not self._deadline.remaining():
            return Cause(correction, None, _LATE)
        choice, own = self._setting(menus[subject.name], correction.predicted), set(menus[subject.name].variables)
        scopes = [scope for c in self._rules.constraints if not own.isdisjoint(scope := c.scope)]
        near = {other for scope in scopes for other in scope}
        # A clash with a neighbour is the shortest story, so neighbours are tried first.
        steady = [kept[name] for name in sorted(kept, key=lambda name: near.isdisjoint(menus[name].variables))]
        others = [switch for name, switch in changed.items() if name != subject.name]
        try:
            for readings in steady, steady + others:
                if not self._oracle.solve(
                    choice + (statements := self._cnf.switches + self._facts + readings), self._deadline
                ):
                    return Cause(correction, self._minimal(choice, statements))
        except TimeUp:
            return Cause(correction, None, _LATE)
        if result.stats.rejected:
            return Cause(correction, None, "that choice is allowed, but the whole would not be unique.")
        if result.status is Status.FEASIBLE:
            return Cause(correction, None, "that choice is allowed, but time ran out before the search came to it.")
        return Cause(correction, None, "that choice is allowed, but the whole would be no more likely.")

    def _minimal(self, background: list[int], statements: list[int]) -> Conflict:
        """Drop statements, the last first, for as long as the rest still clash with the background."""
        needed: list[int] = []
        untried, minimal = statements, True
        try:
            self._oracle.solve(background + statements, self._deadline)
            core = set(self._oracle.core())
            while untried := [x for x in untried if x in core]:
                self._deadline.check()
                self._deadline.effort = EFFORT if self._deadline.remaining() == math.inf else math.inf
                if self._oracle.solve(background + needed + untried[:-1], self._deadline):
                    needed.append(untried[-1])
                else:
                    core = set(self._oracle.core())
                untried = untried[:-1]
        except (TimeUp, GaveUp):
            minimal = False
        self._deadline.effort = math.inf
        fields: dict[str, Any] = {}
        for kind, key, value in map(self._statements.__getitem__, sorted(needed + untried)):
            entries = fields.setdefault(kind, {})
            # Two factors may have the same arguments.
            value = entries.get(key, ()) + value if kind == "weights" else value
            entries[key] = self._rules.texts[key] if kind == "constraints" else value
        return Conflict(**fields, minimal=minimal, labels=self._labels)
