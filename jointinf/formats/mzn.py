"""Write MiniZinc that releases from 2.6 on accept. Every identifier is generated, so no name can break it."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import assert_never

import numpy as np

from jointinf.errors import TooLargeError
from jointinf.model.form import (
    AllDifferent,
    Automaton,
    Clause,
    Constraint,
    Linear,
    Literal,
    Native,
    Product,
    Rules,
    Table,
    offsets,
)
from jointinf.model.natives import decomposed
from jointinf.optimiser import Query

GECODE = 2**31 - 2
"""Gecode's largest integer."""

CHUFFED = 500_000_000
"""Chuffed's largest integer. Beyond it, sums overflow with no error."""


def rules_text(rules: Rules, largest: int, advice: str) -> str:
    """The variables v0, v1, ... and the constraints. The array `answer` lists the user's variables.

    Rules that can reach a number beyond `largest` are refused, with `advice`.
    """
    limit = f"{largest:,}, the largest integer that is safe with MiniZinc's solver. {advice}"
    rules = decomposed(rules)
    # globals.mzn does not compile with Debian's Gecode.
    lines = ['include "alldifferent.mzn";', 'include "table.mzn";']
    for variable, name in enumerate(rules.names):
        if max(-rules.lower[variable], rules.upper[variable]) > largest:
            raise TooLargeError(f"The domain of {name} goes beyond {limit}")
    lines += [f"var {low}..{high}: v{v};" for v, (low, high) in enumerate(zip(rules.lower, rules.upper, strict=True))]
    for position, constraint in enumerate(rules.constraints):
        ends = [end for v in constraint.scope for end in (rules.lower[v], rules.upper[v])]
        if isinstance(constraint, Linear):
            least, most = rules.span(constraint.terms)
            ends += [least, most, most - least + constraint.modulus if constraint.modulus else 0]
            ends += [end for term in constraint.terms for end in rules.span((term,))]
        if max(map(abs, ends), default=0) > largest:
            raise TooLargeError(f"{rules.blame(position)} can reach numbers beyond {limit}")
        lines += _constraint(rules, constraint, position)
    lines.append(f"array[1..{rules.n_user}] of var int: answer :: add_to_output = {_names(range(rules.n_user))};")
    return "\n".join(lines) + "\n"


def query_text(rules: Rules, query: Query, sparse: bool = False) -> str:
    """One item's facts, nogoods, objective and search. `sparse` is for a solver to which a domain's holes are free."""
    lines = [f"constraint v{variable} = {value};" for variable, value in query.given.items()]
    lines += [_any([_differs(rules, *fact) for fact in nogood.items()]) for nogood in query.nogoods]
    banned = np.flatnonzero(query.forbidden)
    lines += [f"constraint v{v} != {x};" for v, x in zip(rules.owners[banned], rules.values(banned), strict=True)]
    tables = {
        variable: query.weights[rules.row(variable)].tolist()
        for variable in np.unique(rules.owners[query.weights > 0]).tolist()
    }
    declarations, costs, searches = (_sparse_costs if sparse else _ranked_costs)(rules, tables)
    lines += declarations
    for listed, choice in (True, "indomain_min"), (False, "indomain_split"):
        if variables := [v for v in range(rules.n_user) if rules.listed[v] == listed]:
            searches.append(f"int_search({_names(variables)}, first_fail, {choice})")
    lines.append(f"var 0..{sum(map(max, tables.values()))}: cost :: add_to_output;")
    lines.append(f"constraint cost = sum([{','.join(costs) or 0}]);")
    goal = "minimize cost" if costs else "satisfy"
    lines.append(f"solve :: seq_search([{','.join(searches)}]) {goal};" if searches else f"solve {goal};")
    return "\n".join(lines) + "\n"


def _sparse_costs(rules: Rules, tables: dict[int, list[int]]) -> tuple[list[str], list[str], list[str]]:
    """Declarations, terms of the objective and searches, with a variable for each cost."""
    lines, costs = [], [f"c{variable}" for variable in tables]
    for variable, table in tables.items():
        lines.append(f"var {_set(table)}: c{variable};")
        lines.append(f"constraint c{variable} = {_lookup(rules, variable, table)};")
    # The default search takes many times longer than settling the clearest costs first.
    return lines, costs, [f"int_search([{','.join(costs)}], max_regret, indomain_min)"] if costs else []


def _ranked_costs(rules: Rules, tables: dict[int, list[int]]) -> tuple[list[str], list[str], list[str]]:
    """The same with a variable for each cost's rank: Chuffed takes memory for every integer that a domain spans."""
    lines, costs, regrets = [], [], {}
    for variable, table in tables.items():
        ranks = {cost: rank for rank, cost in enumerate(sorted({0, *table}))}
        rises = [dearer - cheaper for cheaper, dearer in pairwise(ranks)]
        lines.append(f"var 0..{len(rises)}: r{variable};")
        lines.append(f"constraint r{variable} = {_lookup(rules, variable, [ranks[cost] for cost in table])};")
        costs += [f"{rise}*bool2int(r{variable} > {rank})" for rank, rise in enumerate(rises)]
        regrets[f"r{variable}"] = rises[0]
    order = sorted(regrets, key=regrets.__getitem__, reverse=True)
    return lines, costs, [f"int_search([{','.join(order)}], input_order, indomain_min)"] if order else []


def _constraint(rules: Rules, constraint: Constraint, position: int) -> list[str]:
    scope = constraint.scope
    match constraint:
        case Clause():
            return [_any([_literal(rules, literal) for literal in constraint.literals])]
        case Linear():
            return [_any([_linear(rules, constraint), *[_literal(rules, x) for x in constraint.unless]])]
        case AllDifferent():
            return [f"constraint alldifferent({_names(scope)});"]
        case Product():
            return ["constraint v{} * v{} = v{};".format(*scope)]
        case Table():
            rows = [[rules.lower[v] + x for v, x in zip(scope, row, strict=True)] for row in constraint.rows]
            return [f"constraint table({_names(scope)}, {_matrix(rows)});"]
        case Automaton():
            return _automaton(constraint, f"a{position}")
        case Native():
            raise AssertionError("The rules are decomposed first.")
        case _:
            assert_never(constraint)


def _automaton(automaton: Automaton, name: str) -> list[str]:
    """A table for each step, since `regular` differs between releases."""
    n, last = len(automaton.scope), max(to for _, _, to in automaton.transitions)
    return [
        f"array[0..{n}] of var 0..{last}: {name}_state;",
        f"array[int, int] of int: {name}_moves = {_matrix(automaton.transitions)};",
        f"array[int] of var int: {name}_word = {_names(automaton.scope)};",
        f"constraint {name}_state[0] = 0 /\\ {name}_state[{n}] in {_set(automaton.accepting)};",
        f"constraint forall(i in 1..{n})(table([{name}_state[i - 1], {name}_word[i], {name}_state[i]], {name}_moves));",
    ]


def _linear(rules: Rules, linear: Linear) -> str:
    terms = [f"({w})*v{v}" if isinstance(w, int) else _lookup(rules, v, w) for v, w in linear.terms]
    total = f"sum([{','.join(terms)}])"
    least, most = rules.span(linear.terms)
    if linear.modulus:
        total = f"(({total} + ({-(least // linear.modulus) * linear.modulus})) mod {linear.modulus})"
    if linear.low == linear.high and (not linear.negated or all(rules.listed[v] for v, _ in linear.terms)):
        return f"{total} {'!=' if linear.negated else '='} {linear.low}"
    if linear.negated:
        return f"{total} < {linear.low} \\/ {total} > {linear.high}"
    sides = [f"{total} >= {linear.low}"] * (linear.low > least) + [f"{total} <= {linear.high}"] * (linear.high < most)
    return " /\\ ".join(sides)


def _differs(rules: Rules, variable: int, value: int) -> str:
    """MiniZinc 2.6 takes minutes over a hole in a large domain."""
    name = f"v{variable}"
    return f"{name} != {value}" if rules.listed[variable] else f"{name} < {value} \\/ {name} > {value}"


def _lookup(rules: Rules, variable: int, table: Sequence[int]) -> str:
    return f"array1d({rules.lower[variable]}..{rules.upper[variable]}, {list(table)})[v{variable}]"


def _literal(rules: Rules, literal: Literal) -> str:
    variable, mask = literal
    return f"v{variable} in {_set(rules.lower[variable] + offset for offset in offsets(mask))}"


def _any(conditions: Sequence[str]) -> str:
    if len(conditions) < 2:
        return f"constraint {conditions[0] if conditions else 'false'};"
    return f"constraint exists([{','.join(conditions)}]);"


def _names(variables: Iterable[int]) -> str:
    return f"[{','.join(f'v{variable}' for variable in variables)}]"


def _set(values: Iterable[int]) -> str:
    return "{" + ",".join(map(str, sorted(set(values)))) + "}"


def _matrix(rows: Sequence[Sequence[int]]) -> str:
    return f"array2d(1..{len(rows)}, 1..{len(rows[0])}, {[x for row in rows for x in row]})"
