"""Global constraints with a flat form of their own: tables, automata and Hamiltonian circuits."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from jointinf.model import functions
from jointinf.model.builder import Builder, Sum, Truth, of
from jointinf.model.form import AllDifferent, Automaton, Table
from jointinf.runtime.arrays import Ints
from jointinf.runtime.limits import MAX_BOUND

Transitions = Mapping[tuple[Hashable, int], Hashable]


def _listed(out: Builder, variable: int, wanted: Iterable[int]) -> tuple[int, dict[int, int]]:
    """A listed stand-in for a variable, and the offset in it of each wanted value that can occur."""
    low = out.lower[variable]
    values = sorted({value for value in wanted if low <= value <= out.upper[variable]})
    if out.listed[variable]:
        return variable, {value: value - low for value in values}

    def post(helper: int) -> None:
        for code, value in enumerate(values):
            same, picked = out.test(of(variable), value, value), out.literal(helper, 1 << code)
            out.post(same, [out.negation(picked)])
            out.post(out.opposite(same), [picked])

    helper = out.define(("code", variable, tuple(values)), 0, len(values), post, listed=True)
    return helper, {value: code for code, value in enumerate(values)}


def all_different(out: Builder, values: Sequence[Sum]) -> None:
    if len(values) > 1:
        out.add(AllDifferent(out.distinct(values)))


def table(out: Builder, values: Sequence[Sum], rows: Ints) -> None:
    if not values:
        out.post(len(rows) > 0)
        return
    coded, scope = np.array(rows.T, dtype=np.int64), list(out.distinct(values))
    for at, variable in enumerate(scope):
        if out.listed[variable] and abs(out.lower[variable]) <= MAX_BOUND:
            coded[at] -= out.lower[variable]
        else:
            scope[at], codes = _listed(out, variable, column := coded[at].tolist())
            coded[at] = [codes.get(value, -1) for value in column]
    sizes = list(map(out.size, scope))
    # Unsigned, a negative offset is too large. NumPy sorts narrow integers in linear time.
    inside = (coded.view(np.uint64) < np.array(sizes, dtype=np.uint64)[:, None]).all(0)
    kept = coded.compress(inside, 1).astype(np.min_scalar_type(max(sizes)))
    if kept.size:
        ordered = zip(*kept.take(np.lexsort(kept[::-1]), 1).tolist(), strict=True)
        out.add(Table(tuple(scope), tuple(dict.fromkeys(ordered))))
    else:
        out.post(False)


def matches(out: Builder, values: Sequence[Sum], row: Sequence[int | None]) -> list[Truth]:
    """Whether each expression equals its entry of a row; None matches anything."""
    return [out.truth(out.test(v, x, x)) for v, x in zip(values, row, strict=True) if x is not None]


def _numbered(moves: Transitions, start: Hashable) -> dict[Hashable, int]:
    states = dict.fromkeys([start, *[state for state, _ in moves], *moves.values()])
    return {state: number for number, state in enumerate(states)}


def automaton(
    out: Builder, values: Sequence[Sum], moves: Transitions, start: Hashable, accepting: Sequence[Hashable]
) -> None:
    scope = out.distinct(values)
    if not scope or not all(out.listed[variable] for variable in scope):
        out.post(accepts(out, values, moves, start, accepting))
        return
    number = _numbered(moves, start)
    transitions = tuple([(number[state], int(value), number[to]) for (state, value), to in moves.items()])
    out.add(Automaton(scope, transitions, frozenset(number[state] for state in accepting if state in number)))


def accepts(
    out: Builder, values: Sequence[Sum], moves: Transitions, start: Hashable, accepting: Sequence[Hashable]
) -> Truth:
    """Whether an automaton accepts. A last, dead state makes each state a function of the one before."""
    number = _numbered(moves, start)
    dead = len(number)
    state = out.copy(Sum(0), "start")
    for value in values:
        symbol, codes = _listed(out, out.variable(value), [x for _, x in moves])
        known = {(number[at], codes[x]): number[to] for (at, x), to in moves.items() if x in codes}
        rows = tuple(
            (at, code, known.get((at, code), dead)) for at in range(out.size(state)) for code in range(out.size(symbol))
        )
        state = _next_state(out, state, symbol, rows, dead)
    return out.among(of(state), [number[at] for at in accepting if at in number])


def _next_state(out: Builder, state: int, symbol: int, rows: tuple[tuple[int, ...], ...], dead: int) -> int:
    key = "state", state, symbol, rows, dead
    return out.define(key, 0, dead, lambda h: out.add(Table((state, symbol, h), rows)), listed=True)


def circuit(out: Builder, successors: Sequence[Sum]) -> Iterator[None]:
    """Post one tour, node by node: away from node 0, each node's position is one more than its predecessor's."""
    n = len(successors)
    out.reserve(n * n)
    all_different(out, successors)
    positions = [Sum(0)] + [of(out.new(1, n - 1)) for _ in range(n - 1)]
    for node, successor in enumerate(successors):
        out.post(out.test(successor, 0, n - 1))
        for to in range(n):
            follows = out.minus(positions[to], positions[node]) if to else out.minus(Sum(n), positions[node])
            out.post(out.test(follows, 1, 1), [out.negation(out.truth(out.test(successor, to, to)))])
        yield


def is_circuit(out: Builder, successors: Sequence[Sum]) -> Truth:
    """Whether the walk from node 0 first comes back after as many steps as there are nodes."""
    out.reserve(len(successors) ** 2)
    node = successors[0]
    conditions: list[Truth] = []
    for _ in successors[1:]:
        conditions.append(out.truth(out.test(node, 1, len(successors) - 1)))
        node = functions.element(out, successors, node._replace(guards=()))
    return out.both([*conditions, out.truth(out.test(node, 0, 0))])


def precedes(out: Builder, left: Sequence[Sum], right: Sequence[Sum], *, or_equal: bool) -> Truth:
    """Whether one list comes before another in lexicographic order."""
    rest: Truth = or_equal
    for a, b in reversed(list(zip(left, right, strict=True))):
        less, at_most = (out.truth(out.test(out.minus(a, b), None, most)) for most in (-1, 0))
        rest = out.either([less, out.both([at_most, rest])])
    return rest
