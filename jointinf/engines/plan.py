"""Plan how a model is solved: the chain of passes, and the engine at its end for each part."""

import math

from jointinf.backend import Backend
from jointinf.circuit.budget import OverBudget
from jointinf.engines import Engine
from jointinf.engines.auto.attempts import Attempts
from jointinf.engines.diagram import WEIGHING, Diagram, too_large
from jointinf.engines.lexicon import Lexicon
from jointinf.engines.parts import Parts
from jointinf.engines.referee import Referee, Refereed
from jointinf.engines.search import Search
from jointinf.model import natives
from jointinf.model.form import Rules
from jointinf.optimiser import Optimiser
from jointinf.passes.components import families
from jointinf.passes.digits import InDigits, in_digits
from jointinf.runtime.collector import without_collecting


@without_collecting()
def plan(rules: Rules, backend: Backend | None = None, weighing: bool = False) -> Engine:
    """The engine for a backend, or for `auto` if that is None.

    Raises:
        TooLargeError: With `weighing`, if no engine can count the model's readings.
    """
    if backend is not None:
        from jointinf.search.bestfirst import CoreSearch

        solver = backend.compile(natives.decomposed(rules, keep=getattr(backend, "natives", ())))
        trusted = isinstance(solver, Optimiser | CoreSearch)
        return Search(rules, backend.name, solver if trusted else Refereed(solver, Referee(rules, backend.name)))
    parts = families(rules)
    if parts[0].rules is rules:
        return _connected(rules, weighing)
    return Parts(rules, [(family, _connected(family.rules, weighing)) for family in parts])


def _connected(rules: Rules, weighing: bool) -> Engine:
    """A sweep if one is quick to build; or else `auto`'s searches, which try again once their work would pay for it."""
    if weighing:
        return _counter(rules)
    attempts = Attempts(rules)
    if sweep := attempts.within(0):
        return sweep
    # The searches take as long to import as a small circuit takes to build.
    from jointinf.engines.auto.engine import Auto
    from jointinf.engines.auto.routes import Routes

    routes = Routes(rules, attempts.relaxation.get if attempts.may_relax else None)
    if routes.are_huge and (sweep := attempts.within(math.inf)):
        return sweep
    routes.check()
    return Auto(routes, attempts)


def _counter(rules: Rules) -> Engine:
    swept = rules
    try:
        digits = in_digits(rules)
        swept = natives.decomposed(rules if digits is None else digits.rules)
        engine = Lexicon.of(swept) or Diagram(swept, WEIGHING)
    except OverBudget as refusal:
        raise too_large(swept, refusal) from None
    return engine if digits is None else InDigits(digits, engine)
