"""Build the diagram of a model: run its constraints' own diagrams side by side, then merge equal states."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from jointinf.circuit.order import orders
from jointinf.circuit.steps import DEAD, OverBudget, Step, numbered, reduced, steps
from jointinf.model.form import Automaton, Clause, Constraint, Native, Rules, Source, Table

ATTEMPTS = 2

UNROLLED = 8
"""Up to this many automata may give up their own order, one at a time, for a diagram to fit."""


class Budget(NamedTuple):
    """How many edges a diagram may have in one layer, and in all beyond `per_layer` for each layer."""

    layer: int
    total: int
    per_layer: int


class Layers(NamedTuple):
    """A reduced diagram. Its one root and its one end are state 0; without a solution its steps are empty."""

    variables: list[int]
    steps: list[Step]


def build(rules: Rules, budget: Budget) -> Layers:
    """A diagram with one path for each solution of the user's variables. Raises `OverBudget`."""
    constraints = [c for c in rules.constraints if not isinstance(c, Native)]
    if not rules.n_user:
        raise OverBudget
    if not all(constraint.scope for constraint in constraints):
        return Layers(list(range(rules.n_user)), [()] * rules.n_user)
    if (
        len(constraints) == 1
        and isinstance(constraints[0], Automaton)
        and len(constraints[0].scope) == len(rules.lower)
    ):
        word = list(constraints[0].scope)
        return keeping(Layers(word, steps(constraints[0], word, rules, budget.layer)), range(rules.n_user), budget)
    promising = orders(rules, constraints)
    if not promising and 0 < sum(isinstance(c, Automaton) for c in constraints) <= UNROLLED:
        return build(_unrolled(rules), budget)
    for order in promising[:ATTEMPTS]:
        try:
            layers = Layers(order, _side_by_side(rules, constraints, order, budget))
            return keeping(layers, range(rules.n_user), budget)
        except OverBudget:
            continue
    raise OverBudget


def _unrolled(rules: Rules) -> Rules:
    """The rules with their smallest automaton as a chain of tables, whose variables may come in any order."""
    automata = [(at, c) for at, c in enumerate(rules.constraints) if isinstance(c, Automaton)]
    position, automaton = min(automata, key=lambda entry: len(entry[1].transitions))
    flat = list(zip(rules.constraints, rules.sources, strict=True))
    origin, upper = flat.pop(position)[1].origin, list(rules.upper)
    before = -1
    for variable, step in zip(automaton.scope, steps(automaton, automaton.scope, rules, 2**20), strict=True):
        rows = [(at, k, to) for at, row in enumerate(step) for k, to in enumerate(row) if to != DEAD]
        after = -1
        # Where there is only one state, as all along a fixed layout, no variable is needed for it.
        if last := max([to for _, _, to in rows], default=0):
            after = len(upper)
            upper.append(last)
        kept = [(column, v) for column, v in enumerate((before, variable, after)) if v >= 0]
        table = Table(tuple(v for _, v in kept), tuple(tuple(row[column] for column, _ in kept) for row in rows))
        flat.append((table if rows else Clause(()), Source(origin, after)))
        before = after
    added = len(upper) - len(rules.upper)
    constraints, sources = zip(*flat, strict=True)
    lower, listed = rules.lower + (0,) * added, rules.listed + (True,) * added
    return replace(rules, lower=lower, upper=tuple(upper), listed=listed, constraints=constraints, sources=sources)


def _side_by_side(rules: Rules, constraints: Sequence[Constraint], order: list[int], budget: Budget) -> list[Step]:
    place = {variable: depth for depth, variable in enumerate(order)}
    touching: list[list[int]] = [[] for _ in order]
    scopes = [sorted(constraint.scope, key=place.__getitem__) for constraint in constraints]
    for index, scope in enumerate(scopes):
        for variable in scope:
            touching[place[variable]].append(index)

    ahead: dict[int, list[Step]] = {}
    """For each open constraint, in the order of a state's entries: its steps still to come, last first."""
    states: tuple[tuple[int, ...], ...] = ((),)
    unfolded, room = [], budget.total
    for variable, indices in zip(order, touching, strict=True):
        # A state that tracks many open constraints costs as much as several simple ones.
        room = _charged(room, len(states) * rules.sizes[variable] * (1 + len(ahead) // 16), budget)
        entry = {index: at for at, index in enumerate(ahead)}
        moves = []
        for index in indices:
            rest = (
                ahead.pop(index, None)
                or steps(constraints[index], scopes[index], rules, budget.total, budget.layer)[::-1]
            )
            if not rest[-1]:
                return [()] * len(order)
            moves.append((index, rest.pop(), rest))
        kept = tuple([entry[index] for index in ahead])
        moves.sort(key=lambda move: not move[2])
        ahead.update([(index, rest) for index, _, rest in moves if rest])
        plan = tuple([(entry.get(index, -1), step) for index, step, _ in moves])
        step, states = _advance(states, kept, plan, len(ahead) - len(kept), rules.sizes[variable])
        unfolded.append(step)
    return reduced(unfolded, (0,) * len(states))


@lru_cache(maxsize=32)
def _advance(
    states: tuple[tuple[int, ...], ...],
    kept: tuple[int, ...],
    plan: tuple[tuple[int, Step], ...],
    staying: int,
    size: int,
) -> tuple[Step, tuple[tuple[int, ...], ...]]:
    """One layer. `plan` has each touched constraint's entry (-1 if new) and step, those that stay open first.

    A chain repeats its layers, so the cache makes it cheap.
    """
    rows: list[list[Hashable]] = []
    for state in states:
        rest = tuple([state[at] for at in kept])
        moved = zip(*[step[state[at] if at >= 0 else 0] for at, step in plan], strict=True) if plan else [()] * size
        rows.append([None if DEAD in to else rest + to[:staying] for to in moved])
    step, following = numbered(rows)
    return step, tuple(following)


def keeping(layers: Layers, variables: Collection[int], budget: Budget) -> Layers:
    """The diagram over some of its variables, with one path for each assignment that has a completion."""
    kept = [variable for variable in layers.variables if variable in variables]
    if len(kept) == len(layers.variables) or not layers.steps[0]:
        return Layers(kept, layers.steps[: len(kept)])
    # A new state is the set of old states that the kept values so far can reach.
    runs: list[list[Step]] = [[]]
    for variable, step in zip(*layers, strict=True):
        if variable in variables:
            runs.append([])
        runs[-1].append(step)
    states, unfolded, room = [_across(runs[0], 0)], [], budget.total
    for step, *hidden in runs[1:]:
        room = _charged(room, len(states) * len(step[0]), budget)
        room -= sum(map(len, states)) * len(step[0]) // 8
        reach = {to: _across(hidden, to) for to in {to for row in step for to in row} - {DEAD}}
        reach[DEAD] = frozenset()
        rows = []
        for state in states:
            columns = zip(*[map(reach.__getitem__, step[old]) for old in state], strict=True)
            rows.append([(sets[0] if len(sets) == 1 else frozenset().union(*sets)) or None for sets in columns])
        new, states = numbered(rows)
        unfolded.append(new)
    return Layers(kept, reduced(unfolded, (0,) * len(states)))


def _across(hidden: Sequence[Step], state: int) -> frozenset[int]:
    reached = {state}
    for step in hidden:
        reached = set().union(*[step[at] for at in reached]) - {DEAD}
    return frozenset(reached)


def _charged(room: int, edges: int, budget: Budget) -> int:
    room += budget.per_layer - edges
    if edges > budget.layer or room < 0:
        raise OverBudget
    return room
