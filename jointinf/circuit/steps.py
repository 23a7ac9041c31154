"""Unfold one flat constraint into a small decision diagram, one step for each variable."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, TypeAlias

from jointinf.model.form import AllDifferent, Automaton, Clause, Constraint, Linear, Product, Rules, Table

Step: TypeAlias = tuple[tuple[int, ...], ...]
"""For each state and each value (counted from the lower bound): the next state, or DEAD."""

DEAD = -1
Advance: TypeAlias = Callable[[int, Any], Sequence[Hashable]]
"""From a position and a state, the next state for each value; None is a dead end."""


class OverBudget(Exception):
    """A diagram grew past the size that was allowed."""


def steps(
    constraint: Constraint, order: Sequence[int], rules: Rules, budget: int, layer: float = math.inf
) -> list[Step]:
    """The reduced diagram of a constraint along `order`, from at most `budget` edges and `layer` in a step.

    An automaton must be given its own order, and takes its budget for each step.
    """
    domains = tuple([range(rules.lower[variable], rules.upper[variable] + 1) for variable in order])
    if isinstance(constraint, Automaton):
        return _automaton(constraint, domains, budget)
    positions = {variable: position for position, variable in enumerate(order)}
    return _positional(constraint.renamed(positions), domains, budget, layer)


@lru_cache(maxsize=128)
def _positional(constraint: Constraint, domains: tuple[range, ...], budget: int, layer: float) -> list[Step]:
    """Unfold a constraint whose variables are numbered by position; models repeat few such shapes."""
    if max(domain.stop - domain.start for domain in domains) > budget:
        raise OverBudget
    start, advance = _MACHINES[type(constraint)](constraint, domains)
    states: list[Any] = [start]
    unfolded: list[Step] = []
    for position, domain in enumerate(domains):
        if (budget := budget - len(states) * len(domain)) < 0 or len(states) * len(domain) > layer:
            raise OverBudget
        step, states = numbered([advance(position, state) for state in states])
        unfolded.append(step)
    return reduced(unfolded, (0,) * len(states))


def numbered(rows: Sequence[Sequence[Hashable]]) -> tuple[Step, list[Any]]:
    """Number the states that some rows lead to. Returns the step and those states."""
    numbers: dict[Hashable, int] = {None: DEAD}
    step = tuple([tuple([numbers.setdefault(to, len(numbers) - 1) for to in row]) for row in rows])
    return step, list(numbers)[1:]


def reduced(unfolded: Sequence[Step], classes: tuple[int, ...]) -> list[Step]:
    """Drop dead ends and merge states with the same future. `classes` is 0 or DEAD for each last state.

    Without a solution, every step is empty.
    """
    result = []
    for step in reversed(unfolded):
        step, classes = _merge(step, classes)
        result.append(step)
    return result[::-1]


@lru_cache(maxsize=128)
def _merge(step: Step, classes: tuple[int, ...]) -> tuple[Step, tuple[int, ...]]:
    of = (*classes, DEAD).__getitem__
    kept: dict[tuple[int, ...], int] = {}
    rows = [tuple(map(of, row)) for row in step]
    merged = tuple([kept.setdefault(row, len(kept)) if max(row) > DEAD else DEAD for row in rows])
    return tuple(kept), merged


def _automaton(constraint: Automaton, domains: tuple[range, ...], budget: int) -> list[Step]:
    moves = {(state, value): to for state, value, to in constraint.transitions}
    known: dict[tuple[tuple[int, ...], range], tuple[Step, tuple[int, ...]]] = {}
    states: tuple[int, ...] = (0,)
    unfolded = []
    for domain in domains:
        if (key := (states, domain)) not in known:
            if len(states) * len(domain) > budget:
                raise OverBudget
            step, following = numbered([[moves.get((state, x)) for x in domain] for state in states])
            known[key] = step, tuple(following)
        step, states = known[key]
        unfolded.append(step)
    return reduced(unfolded, tuple([0 if state in constraint.accepting else DEAD for state in states]))


def _clause(clause: Clause, domains: Sequence[range]) -> tuple[Hashable, Advance]:
    masks = dict(clause.literals)

    def advance(position: int, met: bool) -> list[Hashable]:
        unmet = None if position == len(domains) - 1 else False
        return [True if met or masks[position] >> k & 1 else unmet for k in range(len(domains[position]))]

    return False, advance


def _all_different(_: AllDifferent, domains: Sequence[range]) -> tuple[Hashable, Advance]:
    def advance(position: int, used: frozenset[int]) -> list[Hashable]:
        last = position == len(domains) - 1
        return [None if x in used else last or used | {x} for x in domains[position]]

    return frozenset(), advance


def _table(table: Table, domains: Sequence[range]) -> tuple[Hashable, Advance]:
    columns = [table.scope.index(position) for position in range(len(domains))]

    def advance(position: int, rests: frozenset[tuple[int, ...]]) -> list[Hashable]:
        groups: dict[int, list[tuple[int, ...]]] = {}
        for rest in rests:
            groups.setdefault(rest[0], []).append(rest[1:])
        return [frozenset(groups[k]) if k in groups else None for k in range(len(domains[position]))]

    return frozenset(tuple([row[column] for column in columns]) for row in table.rows), advance


def _product(product: Product, domains: Sequence[range]) -> tuple[Hashable, Advance]:
    a, b, c = product.scope

    def advance(position: int, seen: tuple[int, ...]) -> list[Hashable]:
        grown = [(*seen, x) for x in domains[position]]
        return [at if len(at) < len(domains) else at[a] * at[b] == at[c] or None for at in grown]

    return (), advance


def _linear(linear: Linear, domains: Sequence[range]) -> tuple[Hashable, Advance]:
    """The state is the partial sum, until its outcome is settled as "pass" or "fail"."""
    weights, excuses = dict(linear.terms), dict(linear.unless)
    adds = [
        weight if isinstance(weight := weights.get(position, 0), tuple) else [weight * x for x in domain]
        for position, domain in enumerate(domains)
    ]

    def after(values: list[int], combine: Callable[[int, int], int]) -> list[int]:
        return list(accumulate(reversed(values[1:]), combine, initial=0))[::-1]

    least, most = after([min(a) for a in adds], int.__add__), after([max(a) for a in adds], int.__add__)
    # What is still to come is `least` plus a multiple of `grain`: so a sum of digits carries only its carry.
    grain = after([math.gcd(*[x - a[0] for x in a]) for a in adds], math.gcd)
    inside, outside = ("fail", "pass") if linear.negated else ("pass", "fail")
    last_excuse = max(excuses, default=-1)

    def settle(position: int, total: int) -> Hashable:
        low, step = total + least[position], grain[position]
        if linear.modulus:
            if (low - linear.low) % math.gcd(step, linear.modulus):
                return outside
            return total % linear.modulus if step % linear.modulus else inside
        if not step:
            return inside if linear.low <= low <= linear.high else outside
        room = (most[position] - least[position]) // step
        first, last = max(0, -((low - linear.low) // step)), min(room, (linear.high - low) // step)
        if first > last or (first, last) == (0, room):
            return outside if first > last else inside
        return classes.setdefault((position, first, last), total)

    classes: dict[tuple[int, int, int], int] = {}
    settled: dict[tuple[int, int], Hashable] = {}

    def advance(position: int, state: int | str) -> list[Hashable]:
        row: list[Hashable] = [state] * len(adds[position])
        if isinstance(state, int):
            for k, add in enumerate(adds[position]):
                if (key := (position, state + add)) not in settled:
                    settled[key] = settle(*key)
                row[k] = settled[key]
        if mask := excuses.get(position):
            row = ["pass" if mask >> k & 1 else to for k, to in enumerate(row)]
        return [None if to == "fail" else to for to in row] if position >= last_excuse else row

    return 0, advance


_MACHINES: dict[type, Callable[[Any, Sequence[range]], tuple[Hashable, Advance]]] = {
    Clause: _clause,
    AllDifferent: _all_different,
    Table: _table,
    Product: _product,
    Linear: _linear,
}
