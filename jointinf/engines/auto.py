"""`auto`: pick the engine from the model's structure."""

from jointinf.circuit.build import Budget, build
from jointinf.circuit.evaluate import Diagram
from jointinf.circuit.steps import OverBudget
from jointinf.engines import Engine
from jointinf.engines.assignment import Assignment
from jointinf.engines.handover import general_solver
from jointinf.engines.lexicon import Lexicon
from jointinf.engines.parts import PartsEngine
from jointinf.engines.search import SearchEngine
from jointinf.engines.sweep import SweepEngine
from jointinf.model.form import Rules
from jointinf.passes.components import families
from jointinf.passes.digits import Digits

SOLVING = Budget(layer=50_000, total=300_000, per_layer=4_000)
"""Past this a diagram is slow to build, and a sweep no faster than a search."""


def auto_engine(rules: Rules) -> Engine:
    """Split the model into independent parts, and give each a sweep if one fits, or else a search."""
    parts = families(rules)
    if parts[0].rules is rules:
        return _connected(rules)
    engines = [(family, _connected(family.rules)) for family in parts]
    return PartsEngine(rules, engines)


def _connected(rules: Rules) -> Engine:
    try:
        digits = Digits(rules)
        route = Assignment.of(digits.rules) or Lexicon.of(digits.rules)
        return SweepEngine(digits, route or Diagram(digits.rules, build(digits.rules, SOLVING)))
    except OverBudget:
        return SearchEngine(rules, *general_solver(rules))
