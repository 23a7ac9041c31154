"""Unfold one flat constraint into a decision diagram of its own, with one step for each variable."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any, NamedTuple, TypeAlias, assert_never

import numpy as np

from jointinf.circuit.budget import Budget, Meter, OverBudget
from jointinf.circuit.layers import DEAD, ONE_NODE, Step, merged
from jointinf.model.form import AllDifferent, Automaton, Clause, Linear, Product, Rules, Table, Weight, amounts
from jointinf.runtime.arrays import spread

Unfoldable: TypeAlias = Clause | Linear | AllDifferent | Product | Table | Automaton
Unfolded: TypeAlias = Iterator[tuple[Step, int]]
"""Each step, with the number of edges that were tried for it. The last leads to node 0 alone."""


class _Turn(NamedTuple):
    """One variable of a constraint whose state is a running total, never negative."""

    adds: tuple[int, ...]
    """What each value adds."""
    settle: Callable[..., Any]
    """Replaces each of an array of totals by the one that stands for all with the same future, or by DEAD."""
    arguments: tuple[int, ...]
    exactly: int | None = None
    """The one total that passes, if this variable is the last of an equation and no two values add the same."""


def steps(constraint: Unfoldable, order: Sequence[int], rules: Rules, budget: Budget) -> list[Step]:
    """The reduced diagram of a constraint along `order`, which for an automaton must be its own.

    Without a solution, every step is empty. Raises `OverBudget`.
    """
    domains = tuple([range(rules.lower[variable], rules.upper[variable] + 1) for variable in order])
    positions = {variable: position for position, variable in enumerate(order)}
    return _positional(constraint.renamed(positions), domains, budget)


@lru_cache(maxsize=128)
def _positional(constraint: Unfoldable, domains: tuple[range, ...], budget: Budget) -> list[Step]:
    """Unfold a constraint whose variables are numbered by position; models repeat few such shapes."""
    if max(domain.stop - domain.start for domain in domains) > budget.layer:
        raise OverBudget
    meter = Meter(budget)
    result, classes = [meter.charge(*made) for made in _unfolded(constraint, domains, budget.layer)], ONE_NODE
    for position in reversed(range(len(result))):
        result[position], classes = merged(result[position], None, classes)
    return result


def _unfolded(constraint: Unfoldable, domains: Sequence[range], limit: int) -> Unfolded:
    match constraint:
        case Automaton():
            return _automaton(constraint, domains, limit)
        case Table():
            return _trie(constraint, limit)
        case Clause():
            return _counted(_clause(constraint, domains), len(domains), limit)
        case Linear():
            return _counted(_linear(constraint, domains), len(domains), limit)
        case AllDifferent() if len(domains) == 2:
            return _counted(_linear(Linear(((0, 1), (1, -1)), 0, 0, negated=True), domains), len(domains), limit)
        case AllDifferent():
            return _counted(_all_different(domains), len(domains), limit)
        case Product():
            return _counted(_product(constraint, domains), len(domains), limit)
        case _:
            assert_never(constraint)


def matrix(rows: Sequence[Sequence[int]], width: int) -> Any:
    """Rows of integers as an array; twice as fast as `np.array`."""
    return np.fromiter(chain.from_iterable(rows), np.int64, len(rows) * width).reshape(-1, width)


def _automaton(automaton: Automaton, domains: Sequence[range], limit: int) -> Unfolded:
    moves = matrix(automaton.transitions, 3)
    moves = moves.take(np.lexsort((moves[:, 1], moves[:, 0])), 0).T.tobytes()
    states = ONE_NODE
    for position, domain in enumerate(domains, 1):
        step, states = _moved(moves, states, domain, automaton.accepting if position == len(domains) else None)
        if step.size > limit:
            raise OverBudget
        yield step, step.size


@lru_cache(maxsize=64)
def _moved(moves: bytes, states: bytes, domain: range, accepting: frozenset[int] | None) -> tuple[Step, bytes]:
    """The moves out of some states, and the states that they reach; for the last step, only into `accepting`."""
    sources, values, targets = np.frombuffer(moves, np.int64).reshape(3, -1)
    nodes = np.frombuffer(states, np.int32)
    heads, taken = spread(sources.searchsorted(np.arange(nodes.max(initial=0) + 2)), nodes)
    values, targets = values.take(taken), targets.take(taken)
    fits = (values >= domain.start) & (values < domain.stop)
    if accepting is not None:
        fits, targets = fits & np.isin(targets, list(accepting)), 0 * targets
    reached, rights = np.unique(targets[fits], return_inverse=True)
    return Step.of(len(nodes), heads[fits], values[fits] - domain.start, rights), reached.astype(np.int32).tobytes()


def _trie(table: Table, limit: int) -> Unfolded:
    columns = matrix(table.rows, len(table.scope)).T[np.argsort(table.scope)]
    columns = columns[:, np.lexsort(columns[::-1])]
    nodes, width, differs = np.zeros(len(table.rows), dtype=np.int64), 1, np.arange(len(table.rows)) == 0
    for position, column in enumerate(columns, 1):
        differs[1:] |= column[1:] != column[:-1]
        if (size := int(np.count_nonzero(differs))) > limit:
            raise OverBudget
        yield Step.of(width, nodes[differs], column[differs], np.arange(size) * (position < len(columns))), size
        nodes, width = differs.cumsum() - 1, size


def _counted(turns: Iterable[_Turn], n: int, limit: int) -> Unfolded:
    states: tuple[int, ...] = (0,)
    for position, turn in enumerate(turns, 1):
        effort = len(states) * len(turn.adds) if turn.exactly is None else len(states) + len(turn.adds)
        if effort > limit:
            raise OverBudget
        step, states = _added(states, turn, position == n)
        yield step, effort


@lru_cache(maxsize=64)
def _added(states: tuple[int, ...], turn: _Turn, last: bool) -> tuple[Step, tuple[int, ...]]:
    if turn.exactly is not None:
        offsets = {turn.exactly - add: offset for offset, add in enumerate(turn.adds)}
        edges = [(node, offsets[state], 0) for node, state in enumerate(states) if state in offsets]
        return Step.of(len(states), *matrix(edges, 3).T), (0,)
    kind = np.int64 if max(map(abs, (*states[-1:], *turn.adds, *turn.arguments))) < 2**60 else object
    totals = turn.settle(np.add.outer(np.array(states, dtype=kind), np.array(turn.adds, dtype=kind)), *turn.arguments)
    heads, values = (totals != DEAD).nonzero()
    following, rights = np.unique(totals[heads, values] * (not last), return_inverse=True)
    return Step.of(len(states), heads, values, rights), tuple(following.tolist())


def _clause(clause: Clause, domains: Sequence[range]) -> Iterator[_Turn]:
    """The total is whether a literal has been true."""
    for position, mask in sorted(clause.literals):
        adds = tuple([mask >> k & 1 for k in range(len(domains[position]))])
        yield _Turn(adds, _any_true, (DEAD if position == len(domains) - 1 else 0,))


def _any_true(totals: Any, otherwise: int) -> Any:
    return np.where(totals, 1, otherwise)


def _all_different(domains: Sequence[range]) -> Iterator[_Turn]:
    """The total is a bit set of the values taken. A repeated value carries, which leaves too few bits set."""
    bits = {value: 1 << bit for bit, value in enumerate(set(chain(*domains)))}
    for position, domain in enumerate(domains, 1):
        yield _Turn(tuple([bits[value] for value in domain]), _no_carry, (position,))


def _no_carry(totals: Any, ones: int) -> Any:
    return np.where(np.bitwise_count(totals) == ones, totals, DEAD)


def _product(product: Product, domains: Sequence[range]) -> Iterator[_Turn]:
    """The total spells the values so far."""
    base = max(map(len, domains))
    for position, domain in enumerate(domains):
        adds = tuple(range(0, len(domain) * base**position, base**position))
        lows = [domains[at].start for at in product.scope]
        check = (base, *product.scope, *lows, (abs(lows[0]) + base) * (abs(lows[1]) + base))
        yield _Turn(adds, _multiplies, check) if position == len(domains) - 1 else _Turn(adds, np.asarray, ())


def _multiplies(totals: Any, base: int, *facts: int) -> Any:
    """`facts` has the three positions, their lower bounds, and a bound on the product, which sets the type."""
    a, b, c = [totals // base**at % base + low for at, low in zip(facts[:3], facts[3:], strict=False)]
    return np.where(a * b == c, 0, DEAD)


def _linear(linear: Linear, domains: Sequence[range]) -> Iterator[_Turn]:
    """The total is the partial sum above its least value.

    Two sentinels lie beyond any sum: `failed` for a test that has failed, and `2 * failed` for one that has passed.
    """
    weights, excuses, modulus = dict(linear.terms), dict(linear.unless), linear.modulus
    rows = [_above_least(weights.get(position, 0), domain) for position, domain in enumerate(domains)]
    adds, least, spans, grains = zip(*rows, strict=True)
    low, high, failed = linear.low - sum(least), linear.high - sum(least), sum(spans) + 1
    # The later terms add a multiple of their gcd (the grain), up to a maximum. So a sum of digits keeps only its carry.
    mosts, later_grains = (
        list(accumulate(reversed(values[1:]), combine, initial=0))[::-1]
        for values, combine in ((spans, int.__add__), (grains, math.gcd))
    )
    last_excuse = max(excuses, default=-1)
    for position, (row, most, grain) in enumerate(zip(adds, mosts, later_grains, strict=True)):
        if mask := excuses.get(position):
            row = tuple([2 * failed if mask >> k & 1 else add for k, add in enumerate(row)])
        outcomes = failed, failed if position < last_excuse else DEAD, linear.negated
        if modulus:
            yield _Turn(row, _remainders, (low, modulus, math.gcd(grain, modulus), *outcomes))
        else:
            settles = position == len(adds) - 1 and low == high and not (excuses or linear.negated)
            exactly = low if settles and len(set(row)) == len(row) > 1 else None
            yield _Turn(row, _partial_sums, (low, high, grain or 1, most // (grain or 1), *outcomes), exactly)


@lru_cache(maxsize=256)
def _above_least(weight: Weight, domain: range) -> tuple[tuple[int, ...], int, int, int]:
    """What each value adds beyond the least; that least; the most; and their greatest common divisor."""
    least = min(raw := amounts(weight, domain[0], domain[-1]))
    adds = tuple([x - least for x in raw])
    return adds, least, max(adds), math.gcd(*adds)


def _remainders(totals: Any, low: int, modulus: int, grain: int, *outcomes: int) -> Any:
    return _settled(totals, totals % modulus, (totals - low) % grain == 0, grain == modulus, *outcomes)


def _partial_sums(totals: Any, low: int, high: int, grain: int, room: int, *outcomes: int) -> Any:
    """Merge the partial sums that have the same completions.

    The later terms must add from `first` to `last` grains for the sum to fit. The least total with that interval stands
    for all.
    """
    first, last = np.maximum(-((totals - low) // grain), 0), np.minimum((high - totals) // grain, room)
    least = np.maximum(low - first * grain, (last < room) * np.maximum(high - (last + 1) * grain + 1, 0))
    return _settled(totals, least, first <= last, last - first == room, *outcomes)


def _settled(totals: Any, open_: Any, possible: Any, certain: Any, failed: int, failure: int, negated: int) -> Any:
    """Replace each total by `open_` where its test is still open, and elsewhere by the outcome.

    Args:
        totals: Those from `failed` up have failed already, and those from twice that have passed or been excused.
        open_: For each total, the one that stands for it.
        possible: Whether the sum can still lie in range.
        certain: Whether it must.
        failed: One more than any sum.
        failure: What a failure becomes: `failed` while an excuse may yet come, and then DEAD.
        negated: Whether the sum is to lie out of range.
    """
    passes = (totals >= 2 * failed) | ((totals < failed) & (possible != bool(negated)))
    outcomes = np.array([failure, 2 * failed], dtype=totals.dtype).take(passes)
    return np.where((totals < failed) & possible & np.logical_not(certain), open_, outcomes)


CACHES = (_positional, _moved, _added, merged)
"""They make layers that repeat cheap. A build that filled them with large layers empties them."""
