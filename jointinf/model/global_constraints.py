"""Translate CPMpy's global constraints: to a flat structure where there is one, else by decomposition."""

from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import cpmpy as cp

from jointinf.model import structures
from jointinf.model.builder import LISTED_SIZE, Builder, Sum, Truth, is_variable
from jointinf.model.decompositions import DECOMPOSITIONS
from jointinf.model.form import Native

_TABLES = ("table", "short_table", "negative_table")
_PAIRWISE = {
    **dict.fromkeys(["alldifferent", "alldifferent_except_n", "alldifferent_except_0", "allequal_except_n"], 0.5),
    **dict.fromkeys(["cumulative", "no_overlap", "no_overlap_optional"], 0.5),
    "inverse": 2,
}
"""Globals that break into about this many parts times the square of their length."""


class Arguments(Protocol):
    """What this module needs of a `Translator`, which imports it."""

    out: Builder

    def value(self, expr: Any) -> Sum: ...
    def values(self, exprs: Any) -> list[Sum]: ...
    def guards(self, expr: Any) -> list[Truth]: ...
    def truth(self, expr: Any, positive: bool = True) -> Truth: ...
    def require(self, expr: Any, positive: bool = True, unless: Sequence[Truth] = ()) -> None: ...
    def decomposed(self, expr: Any) -> Any: ...


def require(into: Arguments, expr: Any, positive: bool, unless: Sequence[Truth]) -> None:
    """Post a global constraint, or its negation, unless one of some literals is true."""
    out, name = into.out, expr.name
    guards = into.guards(expr)
    if name in _TABLES and positive == (name == "negative_table"):
        values = into.values(expr.args[0])
        undefined = [] if positive else [out.negation(guard) for guard in guards]
        for row in _rows(into, expr):
            out.post(False, [*unless, *undefined, *map(out.negation, structures.matches(out, values, row))])
    elif not positive:
        out.post(into.truth(expr, False), unless)
    elif unless or not _post_structure(into, expr):
        if (direct := _direct_truth(into, expr)) is not None:
            out.post(direct, unless)
        else:
            for part in _parts(into, expr):
                into.require(part, True, unless)
    for guard in guards if positive else ():
        out.post(guard, unless)


def truth(into: Arguments, expr: Any) -> Truth:
    """A literal that is true exactly when a global constraint holds."""
    direct = _direct_truth(into, expr)
    parts = [into.truth(part) for part in _parts(into, expr)] if direct is None else [direct]
    return into.out.both([*into.guards(expr), *parts])


def _post_structure(into: Arguments, expr: Any) -> bool:
    """Post an unconditional constraint whole, if it has such a form."""
    out, name = into.out, expr.name
    if name == "alldifferent":
        structures.all_different(out, into.values(expr.args))
    elif name == "table":
        structures.table(out, into.values(expr.args[0]), expr.args[1])
    elif name in ("regular", "mdd"):
        structures.automaton(out, into.values(expr.args[0]), *_automaton(expr))
    elif name == "circuit":
        successors = into.values(expr.args)
        if _are_narrow(out, successors):
            out.add(Native(out.distinct(successors), "circuit"))
        else:
            list(structures.circuit(out, successors))
    elif name == "inverse":
        forward, backward = map(into.values, expr.args)
        if not forward or len(forward) != len(backward) or not _are_narrow(out, forward + backward):
            return False
        out.add(Native(_listed(out, forward + backward), "inverse"))
    elif name in ("alldifferent_except_n", "alldifferent_except_0"):
        values = into.values(expr.args[0])
        if len(values) < 2 or not _are_narrow(out, values) or not all(map(is_variable, values)):
            return False
        out.add(Native(_listed(out, values), "distinct", _exempt(into, expr)))
    elif name in ("cumulative", "no_overlap"):
        return _post_schedule(into, expr)
    else:
        return False
    return True


def _listed(out: Builder, values: Sequence[Sum]) -> tuple[int, ...]:
    """A different variable for each of some narrow expressions, to be handled value by value."""
    for variable in (scope := out.distinct(values)):
        out.listed[variable] = True
    return scope


def _are_narrow(out: Builder, values: Sequence[Sum]) -> bool:
    """Whether some expressions together have few enough values for a solver to take them one by one."""
    ends = [end for value in values for end in out.bounds(value)]
    return max(ends) - min(ends) < max(LISTED_SIZE, 2 * len(values))


def _exempt(into: Arguments, expr: Any) -> frozenset[int]:
    return frozenset([] if expr.name == "alldifferent" else [_constant(into, value) for value in expr.args[1]])


def _post_schedule(into: Arguments, expr: Any) -> bool:
    out, args = into.out, list(expr.args)
    if expr.name == "no_overlap":
        args += [[1] * len(args[0]), 1]
    starts, durations, demands = map(into.values, (args[0], args[1], args[-2]))
    amounts = [*durations, *demands, into.value(args[-1])]
    if not starts or any(out.bounds(amount)[0] < 0 for amount in amounts):
        return False
    for start, duration, end in zip(starts, durations, args[2] if len(args) == 5 else (), strict=False):
        out.post(out.equal(out.combine([(1, start), (1, duration)]), into.value(end)))
    out.add(Native(tuple(map(out.variable, starts + amounts)), "cumulative"))
    return True


def _direct_truth(into: Arguments, expr: Any) -> Truth | None:
    """The truth of a global whose CPMpy decomposition is slow, changes the constraint, or is unsafe."""
    out, name = into.out, expr.name
    if name in _TABLES:
        values = into.values(expr.args[0])
        found = out.either([out.both(structures.matches(out, values, row)) for row in _rows(into, expr)])
        return out.negation(found) if name == "negative_table" else found
    if name in ("regular", "mdd"):
        return structures.accepts(out, into.values(expr.args[0]), *_automaton(expr))
    if name == "circuit":
        return structures.is_circuit(out, into.values(expr.args))
    if name in ("lex_less", "lex_lesseq"):
        left, right = map(into.values, expr.args)
        return structures.precedes(out, left, right, or_equal=name == "lex_lesseq")
    if name == "indomain":
        return out.among(into.value(expr.args[0]), [_constant(into, x) for x in expr.args[1].tolist()])
    if name == "xor":
        ones = out.combine([(1, value) for value in [Sum(1), *into.values(expr.args)]])
        return out.truth(out.divides(2, ones))
    return None


def _parts(into: Arguments, expr: Any) -> list[Any]:
    """CPMpy constraints that together say the same."""
    name = expr.name
    if name in _PAIRWISE:
        members = expr.args if name == "alldifferent" else expr.args[0]
        if name.startswith("alldifferent") and (by_value := _by_value(into, expr, members)) is not None:
            return by_value
        into.out.reserve(int(_PAIRWISE[name] * len(members) ** 2))
    return DECOMPOSITIONS[name](expr) if name in DECOMPOSITIONS else list(into.decomposed(expr))


def _by_value(into: Arguments, expr: Any, exprs: Sequence[Any]) -> list[Any] | None:
    """All different as one count for each value, where that is smaller than the pairs."""
    out, values = into.out, into.values(exprs)
    bounds = [out.bounds(value) for value in values]
    low, high = min([b[0] for b in bounds], default=0), max([b[1] for b in bounds], default=0)
    listed = all(len(value.terms) < 2 and all(out.listed[v] for v, _ in value.terms) for value in values)
    if high - low > len(exprs) * (len(exprs) if listed else 2):
        return None
    exempt = _exempt(into, expr)
    return [cp.Count(list(exprs), value) <= 1 for value in range(low, high + 1) if value not in exempt]


def _rows(into: Arguments, expr: Any) -> list[list[int | None]]:
    """A table's rows, with None for a star. In one array with a star, NumPy turns the numbers into text."""

    def entry(x: Any) -> int:
        return int(x) if isinstance(x, str) and x.removeprefix("-").isdecimal() else _constant(into, x)

    rows = expr.args[1].tolist()
    return [[x if type(x) is int else None if x == "*" else entry(x) for x in row] for row in rows]


def _constant(into: Arguments, constant: Any) -> int:
    """An integer. A label or a fraction is refused, as anywhere else in a rule."""
    return into.out.bounds(into.value(constant))[0]


def _automaton(expr: Any) -> tuple[structures.Transitions, Hashable, Sequence[Hashable]]:
    if expr.name == "regular":
        return expr.trans_dict, expr.args[2], expr.args[3]
    moves = {(node, value): to for node, edges in expr.mapping.items() for value, to in edges.items()}
    return moves, expr.root_node, [expr.sink_node]
