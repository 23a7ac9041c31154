"""Build the circuit of a model: run its constraints' own diagrams side by side down a pseudo-tree."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from jointinf.circuit import steps as unfolding
from jointinf.circuit.budget import HOPELESS_BITS, Budget, Meter, OverBudget
from jointinf.circuit.layers import END, NO_VARIABLE, Layer, Step, chain, distinct, reduced
from jointinf.circuit.order import Tree, trees
from jointinf.circuit.steps import Unfoldable, steps
from jointinf.model.form import Automaton, Clause, Native, Rules, Source, Table
from jointinf.runtime.arrays import spread

ATTEMPTS = 2
"""The estimate that ranks the orders is rough, so the runner-up gets a try too."""

UNROLLED, QUICKLY_UNROLLED = 8, 2
"""An automaton fixes the order of its variables. If no order fits, up to this many are unrolled into tables."""

LONG_TABLE = 3_000
"""Shorter tables fit any budget."""

SMALL = 20_000
"""Layers up to this many edges stay in the caches, for the next model of the same kind."""


def build(rules: Rules, budget: Budget, as_chain: bool = False) -> list[Layer] | None:
    """A circuit over the user's variables that holds every solution; None if there is none.

    A solution has one path for each way to set the helpers. Raises `OverBudget`.
    """
    constraints = {at: c for at, c in enumerate(rules.constraints) if not isinstance(c, Native)}
    if not all(constraint.scope for constraint in constraints.values()):
        return None
    layers: list[Layer] = []
    try:
        layers = _unreduced(rules, constraints, _allowing_tables(budget, rules), as_chain)
        return reduced(layers, rules.n_user)
    finally:
        if not layers or any(len(layer.step.data) > 12 * SMALL for layer in layers):
            for cache in (_advance, _split, *unfolding.CACHES):
                cache.cache_clear()


def along(rules: Rules, constraints: dict[int, Unfoldable], order: list[int], budget: Budget) -> list[Layer] | None:
    """As `build`, for a chain over some constraints in an order of their variables."""
    tree = Tree.along(order, [order], len(rules.lower))
    return reduced(_side_by_side(rules, constraints, tree, budget), rules.n_user)


def _allowing_tables(budget: Budget, rules: Rules) -> Budget:
    """Any route must read a long table's rows or a large factor's weights, so a circuit may be a multiple of those."""
    tables = [c for c in rules.constraints if isinstance(c, Table) and len(c.rows) > LONG_TABLE]
    if not tables:
        return budget
    longest = max(tables, key=lambda table: len(table.rows))
    # Joining a factor's tables tries each combination for each value of one argument.
    layer = len(longest.rows) * max(
        [4, *[min(rules.sizes[t.scope[0]], 50) for t in tables if t.scope[-1] in rules.indices]]
    )
    return budget._replace(layer=max(budget.layer, layer), total=budget.total + layer * max(4, len(longest.scope)))


def _unreduced(rules: Rules, constraints: dict[int, Unfoldable], budget: Budget, as_chain: bool) -> list[Layer]:
    alone = next(iter(constraints.values())) if len(constraints) == 1 else None
    if isinstance(alone, Automaton) and len(alone.scope) == len(rules.lower):
        try:
            return chain(alone.scope, steps(alone, alone.scope, rules, budget))
        except OverBudget:
            raise OverBudget(list(constraints)) from None
    try:
        promising = trees(rules, constraints, as_chain, budget)
    except OverBudget as refusal:
        automata = [at for at, c in constraints.items() if isinstance(c, Automaton)]
        if not 0 < len(automata) <= (UNROLLED if budget.bits == HOPELESS_BITS else QUICKLY_UNROLLED):
            raise
        smallest = min(automata, key=lambda at: len(constraints[at].transitions))  # type: ignore[union-attr]
        try:
            return _unreduced(*_unrolled(rules, constraints, smallest, budget), budget, as_chain)
        except OverBudget:
            raise refusal from None
    refusals = []
    for tree in promising[:ATTEMPTS]:
        try:
            return _side_by_side(rules, constraints, tree, budget)
        except OverBudget as refusal:
            refusals.append(refusal.culprits)
    raise OverBudget(refusals[0])


def _unrolled(
    rules: Rules, constraints: dict[int, Unfoldable], position: int, budget: Budget
) -> tuple[Rules, dict[int, Unfoldable]]:
    """The rules with one automaton as a chain of tables, whose variables may come in any order."""
    automaton, upper, before = constraints[position], list(rules.upper), -1
    tables: list[Unfoldable] = []
    sources = []
    for variable, step in zip(automaton.scope, steps(automaton, automaton.scope, rules, budget), strict=True):
        # Where there is only one state, as all along a fixed layout, no variable is needed for it.
        last = int(step.edges[2].max(initial=0))
        scope = np.array([before, variable, len(upper) if last else -1])
        upper += [last] if last else []
        rows = tuple(map(tuple, step.edges[scope >= 0].T.tolist()))
        tables.append(Table(tuple(scope[scope >= 0].tolist()), rows) if rows else Clause(((variable, 0),)))
        sources.append(Source(rules.sources[position].origin, before := int(scope[2])))
    added = len(upper) - len(rules.upper)
    unrolled = replace(
        rules,
        lower=rules.lower + (0,) * added,
        upper=tuple(upper),
        listed=rules.listed + (True,) * added,
        constraints=(*rules.constraints, *tables),
        sources=(*rules.sources, *sources),
    )
    others = {at: constraint for at, constraint in constraints.items() if at != position}
    return unrolled, others | dict(enumerate(tables, len(rules.constraints)))


class _States(NamedTuple):
    """The nodes of a layer: a row for each, with the state of each open constraint."""

    width: int
    data: bytes

    @property
    def rows(self) -> Any:
        return np.frombuffer(self.data, np.int32).reshape(self.width, len(self.data) // 4 // max(1, self.width))


def _side_by_side(rules: Rules, constraints: dict[int, Unfoldable], tree: Tree, budget: Budget) -> list[Layer]:
    """A constraint is *open* from its first variable to its last, which lie on one branch of the tree."""
    place, children, sizes = tree.place, tree.children, rules.sizes
    scopes = {at: sorted(constraint.scope, key=place.__getitem__) for at, constraint in constraints.items()}
    touching: list[list[int]] = [[] for _ in place]
    for at, scope in scopes.items():
        for variable in scope:
            touching[variable].append(at)

    meter, layers = Meter(budget), list[Layer]()
    ahead: dict[int, list[Step]] = {}
    """For each open constraint: its steps still to come, last first."""
    pending: list[tuple[list[int], list[int], _States, int]] = [(tree.roots, [], _States(1, b""), END)]
    """Sibling subtrees, the constraints that are open into them, their states, and the product that waits for them."""
    while pending:
        siblings, opened, states, waiting = pending.pop()
        if waiting != END:
            layers[waiting] = layers[waiting]._replace(right=len(layers))
        if len(siblings) > 1:
            half = len(siblings) // 2
            # In depth-first order, the subtrees of the first half end where the second half starts.
            sides = tuple([place[scopes[at][-1]] >= place[siblings[half]] for at in opened])
            step, *parts = _split(states, sides)
            halves = [[at for at, side in zip(opened, sides, strict=True) if side == wanted] for wanted in (0, 1)]
            pending += [
                (siblings[half:], halves[1], parts[1], len(layers)),
                (siblings[:half], halves[0], parts[0], END),
            ]
            layers.append(Layer(meter.charge(step, 0), NO_VARIABLE, len(layers) + 1, END))
            continue
        (variable,), column, moves = siblings, {at: index for index, at in enumerate(opened)}, []
        for at in touching[variable]:
            if at not in column:
                ahead[at] = _own_steps(constraints[at], at, scopes[at], rules, budget, meter)
            moves.append((column.pop(at, -1), ahead[at].pop(), bool(ahead[at])))
        try:
            step, following, effort = _advance(states, tuple(column.values()), tuple(moves), sizes[variable], budget)
            step = meter.charge(step, effort)
        except OverBudget:
            variety = [len(np.unique(row)) for row in states.rows.reshape(states.width, len(opened)).T]
            worst = [at for _, at in sorted(zip(variety, opened, strict=True), key=lambda pair: -pair[0])]
            raise OverBudget(worst + touching[variable]) from None
        layers.append(Layer(step, variable, END, len(layers) + 1 if children[variable] else END))
        if children[variable]:
            pending.append((children[variable], [*column, *filter(ahead.get, touching[variable])], following, END))
    return layers


def _own_steps(
    constraint: Unfoldable, position: int, scope: Sequence[int], rules: Rules, budget: Budget, meter: Meter
) -> list[Step]:
    try:
        return [meter.charge(step, step.size // 4) for step in reversed(steps(constraint, scope, rules, budget))]
    except OverBudget:
        raise OverBudget([position]) from None


@lru_cache(maxsize=32)
def _advance(
    states: _States, kept: tuple[int, ...], moves: tuple[tuple[int, Step, bool], ...], size: int, budget: Budget
) -> tuple[Step, _States, int]:
    """One variable's layer, the states after it, and the effort that it took.

    Args:
        states: The nodes of the layer.
        kept: The columns of the open constraints that the variable is not in.
        moves: For each constraint that it is in: its column (-1 if it starts here), its step, and whether it goes on.
        size: How many values the variable has.
        budget: Its limit for one layer is checked before the work is done.
    """
    if not (states.width and all(step.width for _, step, _ in moves)):
        return Step(states.width, b""), _States(0, b""), 0
    rows = states.rows
    moves = moves or ((-1, Step.of(1, [0] * size, range(size), [0] * size), False),)
    nodes = [rows[:, column] if column >= 0 else np.zeros(states.width, dtype=np.int32) for column, _, _ in moves]
    # The most selective constraint proposes the edges, and the others filter them.
    leader = min(range(len(moves)), key=lambda move: moves[move][1].size / moves[move][1].width)
    firsts = moves[leader][1].firsts()
    # A state that tracks many open constraints costs as much as several simple ones.
    effort = int(np.diff(firsts).take(nodes[leader]).sum()) * (1 + (len(kept) + len(moves)) // 16)
    if effort > budget.layer:
        raise OverBudget
    heads, proposed = spread(firsts, nodes[leader])
    values, live, columns = moves[leader][1].edges[1].take(proposed), np.ones(len(heads), dtype=bool), []
    for move, (_, step, stays) in enumerate(moves):
        sources, labels, targets = step.edges
        taken = proposed
        if move != leader:
            keys, wanted = sources * np.int64(size) + labels, nodes[move].take(heads) * np.int64(size) + values
            taken = keys[:-1].searchsorted(wanted)
            live &= keys.take(taken) == wanted
        columns += [targets.take(taken)] if stays else []
    following, rights = distinct(np.column_stack([rows[:, kept].take(heads, 0), *columns])[live])
    return (
        Step.of(states.width, heads[live], values[live], rights),
        _States(len(following), following.tobytes()),
        effort,
    )


@lru_cache(maxsize=32)
def _split(states: _States, sides: tuple[bool, ...]) -> tuple[Step, _States, _States]:
    """A product layer, and the states of its two sides. `sides` says which one each column belongs to."""
    right, rows = np.array(sides, dtype=bool), states.rows.reshape(states.width, len(sides))
    (first, lefts), (second, rights) = distinct(rows[:, ~right]), distinct(rows[:, right])
    step = Step.of(states.width, np.arange(states.width), lefts, rights)
    return step, _States(len(first), first.tobytes()), _States(len(second), second.tobytes())
