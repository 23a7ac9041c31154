"""Plan how a model is solved: the chain of passes, and the engine at its end for each part."""

from jointinf.backend import Backend
from jointinf.circuit.budget import OverBudget
from jointinf.circuit.relax import count_long, relax
from jointinf.engines import Engine
from jointinf.engines.assignment import Assignment
from jointinf.engines.diagram import SOLVING, TRYING, WEIGHING, Diagram, too_large
from jointinf.engines.handover import general_solver, guided_solver
from jointinf.engines.lexicon import Lexicon
from jointinf.engines.parts import Parts
from jointinf.engines.referee import Referee, Refereed
from jointinf.engines.search import Search
from jointinf.model import natives
from jointinf.model.form import Rules
from jointinf.optimiser import Optimiser
from jointinf.passes.components import families
from jointinf.passes.digits import InDigits, in_digits
from jointinf.search.bestfirst import CoreSearch

MANY_LONG = 7
"""Each long rule at least doubles a circuit. With this many, look at their sizes before trying to build it."""

MOST_PARTS = 5_000
"""Global constraints that break into more have no small circuit."""

NARROW_BITS = 12
"""A sweep over up to 2**12 nodes a layer takes about as long as a guided search, and never longer."""


def plan(rules: Rules, backend: Backend | None = None, weighing: bool = False) -> Engine:
    """The engine for a backend, or for `auto` if that is None.

    Raises:
        TooLargeError: With `weighing`, if no engine can count the model's readings.
    """
    if backend is not None:
        solver = backend.compile(rules)
        trusted = isinstance(solver, Optimiser | CoreSearch)
        return Search(rules, backend.name, solver if trusted else Refereed(solver, Referee(rules, backend.name)))
    parts = families(rules)
    if parts[0].rules is rules:
        return _connected(rules, weighing)
    return Parts(rules, [(family, _connected(family.rules, weighing)) for family in parts])


def _connected(rules: Rules, weighing: bool) -> Engine:
    """A sweep if one fits; or else a search, guided if it can be."""
    swept = rules
    try:
        digits = in_digits(rules)
        swept = rules if digits is None else digits.rules
        swept = natives.decomposed(swept) if weighing else swept
        engine = (Lexicon.of(swept) or Diagram(swept, WEIGHING)) if weighing else _structured(swept)
    except OverBudget as refusal:
        if weighing:
            raise too_large(swept, refusal) from None
        return Search(rules, *general_solver(rules))
    return engine if digits is None else InDigits(digits, engine)


def _structured(rules: Rules) -> Engine:
    if (special := Lexicon.of(rules) or Assignment.of(rules)) is not None:
        return special
    if natives.parts(rules) > MOST_PARTS:
        raise OverBudget
    rules = natives.decomposed(rules)
    many = count_long(rules) >= MANY_LONG
    relaxation = relax(rules) if many else None
    wide = relaxation is not None and relaxation.bits > NARROW_BITS
    # Rules that constrain each other leave far fewer nodes than `bits` allows, but factors rule nothing out.
    if not (wide and rules.indices):
        try:
            return Diagram(rules, TRYING if wide else SOLVING)
        except OverBudget:
            if (relaxation := relaxation if many else relax(rules)) is None:
                raise
    assert relaxation is not None
    return Search(rules, *guided_solver(rules, relaxation))
