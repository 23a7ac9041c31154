"""The `guided` route: A* along a chain, bounded by a relaxation, with the long rules tracked along its paths alone.

The least costs to go in the relaxation bound every completion. The product of the rules' diagrams is never built.
"""

import math
from collections.abc import Generator, Iterator, Sequence
from functools import lru_cache
from heapq import heappop, heappush
from itertools import count
from operator import getitem
from typing import Any, NamedTuple, Self

import numpy as np

from jointinf.backend import TOLERANCE, Found, Item
from jointinf.circuit.arrays import FIRST_SLOT
from jointinf.circuit.evaluate import Evaluator
from jointinf.circuit.layers import DEAD, Step
from jointinf.circuit.relax import Relaxation
from jointinf.deadline import Deadline, GaveUp, TimeUp
from jointinf.model.form import Rules
from jointinf.model.objective import Given, pinned
from jointinf.runtime.arrays import Floats, Ints

NAME = "guided"

EFFORT = 300_000
"""Steps beyond a straight run, about a second's worth, after which the search gives way to CP-SAT."""

EFFORT_ON_SUMS = 5_000
"""CP-SAT's linear relaxation is nearly exact on sums, so there it takes over after about its own time."""

STRIDE = 512
"""Steps between two looks at the clock."""

BEAM_STEPS = 5_000
"""When time is up, a beam search of about this many steps in all looks for a good answer."""


class _Layer(NamedTuple):
    """One variable: where its nodes, its slots and the nodes below lie in the guide's table, and its moves."""

    own: int
    slots: int
    below: int
    edges: list[list[tuple[int, int]]]
    moves: Any
    """As `_moves` gives them; None if no long rule has the variable."""


class Guided:
    """A `Solver`, which raises `GaveUp` past its effort. All the user's variables must be scorable."""

    def __init__(self, rules: Rules, relaxation: Relaxation) -> None:
        self._rules, self._guide = rules, Evaluator(rules, relaxation.guide)
        self._effort = 4 * len(relaxation.guide) + (EFFORT_ON_SUMS if relaxation.only_sums else EFFORT)
        self._order = [layer.variable for layer in relaxation.guide]
        self._start = (0,) * len(relaxation.tracked)
        steps = [{layer.variable: layer.step for layer in chain} for chain in relaxation.tracked]
        widest = max(step.width for own in steps for step in own.values())
        tables = lru_cache(None)(lambda own, size: _moves(own, size, widest))
        edges, moves = lru_cache(None)(_edges), [tuple([own.get(v) for own in steps]) for v in self._order]
        passes: list[tuple[int, int, int]] = self._guide.circuit.passes[:, 4:7].tolist()
        self._layers = [
            _Layer(*rows, edges(layer.step), tables(own, rules.sizes[layer.variable]) if any(own) else None)
            for rows, layer, own in zip(passes, relaxation.guide, moves, strict=True)
        ]
        # A variable that one long rule has to itself is priced in that rule's diagram, where its cost shows early.
        self._owners = [
            (index, chain, Evaluator(rules, chain), rules.row(own[0]))
            for index, (chain, own) in enumerate(zip(relaxation.tracked, relaxation.private, strict=True))
            if own
        ]
        self._private = np.isin(rules.owners, [v for own in relaxation.private for v in own])
        self._ahead = lru_cache(maxsize=8)(self._costs_ahead)
        self._widest = widest

    def fresh(self) -> Self:
        return self

    def readings(self, item: Item, deadline: Deadline) -> Generator[Found, None, None]:
        costs, seen = pinned(self._rules, item.costs[None], Given.of(item.given))[0], False
        lower, reading = 0.0, set(item.observed.tolist())
        try:
            for lower, values in self._search(costs, reading, 0):  # noqa: B007 (the last bound gives the gap)
                if values is None:
                    deadline.check()
                else:
                    seen = True
                    yield Found(values, NAME)
        except TimeUp:
            beam = self._search(costs, reading, max(2, BEAM_STEPS // len(self._order)))
            for cost, values in () if seen else beam:
                if values is not None:
                    yield Found(values, NAME, False, max(TOLERANCE, cost - lower))
                    break
            raise

    def second(self, values: Ints, same: Sequence[int], differ: Sequence[int], deadline: Deadline) -> Ints | None:
        free = np.zeros(self._rules.n_slots)
        item = Item(free, np.array(differ), self._rules.starts[list(differ)], {v: int(values[v]) for v in same})
        for found in self.readings(item, deadline):
            if (found.values != values)[item.observed].any():
                return found.values
        return None

    def _costs_ahead(self, private: bytes) -> list[list[list[float]]]:
        """For each depth, long rule and state: the least that its private variable can still cost."""
        everything, place = np.zeros(self._rules.n_slots), {v: depth for depth, v in enumerate(self._order)}
        everything[self._private] = np.frombuffer(private)
        ahead = [[[0.0] * self._widest] * len(self._start) for _ in range(len(self._order) + 1)]
        for index, chain, evaluator, row in self._owners:
            costs, depth = np.zeros(len(everything)), 0
            costs[row] = everything[row]
            inside = evaluator.least_costs(costs).tolist()
            for layer, (first, width) in zip(chain, evaluator.circuit.passes[:, [4, 7]].tolist(), strict=True):
                for tables in ahead[depth : (depth := place[layer.variable] + 1)]:
                    tables[index] = inside[first : first + width]
        return ahead

    def _search(self, costs: Floats, reading: set[int], beam: int) -> Iterator[tuple[float, Ints | None]]:
        """Distinct readings with their costs, cheapest first; and now and then, with None, a bound on those left.

        A step's cost is its *slack*: how much it raises the bound. With `beam`, so many paths at most pass each layer.
        """
        own_costs, ahead = _floats(costs), None
        if self._owners:
            ahead, costs = self._ahead(costs[self._private].tobytes()), np.where(self._private, 0.0, costs)
        table, layers, end = _floats(self._guide.least_costs(costs)), self._layers, len(self._layers)
        least = table[layers[0].own] + (sum(map(getitem, ahead[0], self._start)) if ahead else 0.0)
        counts = [variable in reading for variable in self._order]

        @lru_cache(None)
        def choices(depth: int, node: int) -> list[tuple[float, int, int]]:
            own, slots, below, edges, _ = layers[depth]
            here = table[own + node]
            found = sorted([(table[slots + value] + table[below + to] - here, value, to) for value, to in edges[node]])
            while found[-1][0] == math.inf:
                found.pop()
            return found

        if not least < math.inf:
            return
        # An entry is a choice of a next value: its bound; a tie-break, for depth first; the path so far (its bound,
        # length, tracked states, number among the readings' prefixes, and values); its choices; and which one it is.
        tick, prefixes = count(0, -1), dict[tuple[int, int], int]()
        heap: list[tuple[Any, ...]] = [(0.0, 0, (0.0, 0, self._start, 0, ()), choices(0, 0), 0)]
        visitors: dict[tuple[int, int, tuple[int, ...]], list[int]] = {}
        parked, passed, allowed, n_found, left = [], [0] * end, 1, 0, self._effort
        while heap:
            bound, _, path, options, at = heappop(heap)
            base, depth, before, prefix, trail = path
            if (left := left - 1) % STRIDE == 0 and not beam:
                yield least + bound, None
                if left <= 0:
                    raise GaveUp
            if beam and passed[depth] == beam:
                continue
            if at + 1 < len(options):
                heappush(heap, (base + options[at + 1][0], next(tick), path, options, at + 1))
            slack, value, node = option = options[at]
            states: tuple[Any, ...] = before
            if (moves := layers[depth].moves) is not None:
                states = tuple(map(getitem, moves[value], before))
                if DEAD in states:
                    continue
                if ahead:
                    slot = layers[depth].slots + value
                    now, then = sum(map(getitem, ahead[depth + 1], states)), sum(map(getitem, ahead[depth], before))
                    paid = own_costs[slot - FIRST_SLOT] - table[slot]
                    if (raised := base + slack + (paid + now - then)) > bound + 1e-12 * (1 + bound):
                        if raised < math.inf:
                            heappush(heap, (raised, next(tick), path, [option], 0))
                        continue
            if counts[depth]:
                prefix = prefixes.setdefault((prefix, value), len(prefixes) + 1)
            # The k best readings pass through one state with at most k different prefixes.
            if prefix in (others := visitors.setdefault((depth, node, states), [])):
                continue
            if len(others) == allowed:
                parked.append((bound, next(tick), path, [option], 0))
                continue
            others.append(prefix)
            passed[depth] += 1
            if depth + 1 < end:
                path = bound, depth + 1, states, prefix, (value, trail)
                heappush(heap, (bound, next(tick), path, choices(depth + 1, node), 0))
                continue
            yield least + bound, self._solution((value, trail))
            left = self._effort
            if (n_found := n_found + 1) == allowed:
                allowed *= 2
                while parked:
                    heappush(heap, parked.pop())

    def _solution(self, trail: tuple[Any, ...]) -> Ints:
        offsets = [0] * len(self._order)
        for variable in reversed(self._order):
            offsets[variable], trail = trail
        return self._rules.lowest + offsets


def _floats(array: Any) -> Any:
    """A view whose entries come out as Python's floats, three times as fast as from NumPy."""
    return memoryview(array)


def _edges(step: Step) -> list[list[tuple[int, int]]]:
    """For each node, its values and where they lead."""
    edges: list[list[tuple[int, int]]] = [[] for _ in range(step.width)]
    for node, value, to in step.edges.T.tolist():
        edges[node].append((value, to))
    return edges


def _moves(steps: tuple[Step | None, ...], size: int, widest: int) -> Any:
    """For each value, long rule and state: the next state. A rule without the variable stays where it is."""
    moves = np.tile(np.arange(widest), (size, len(steps), 1))
    for index, step in enumerate(steps):
        if step is not None:
            states, values, following = step.edges
            moves[:, index] = DEAD
            moves[values, index, states] = following
    return moves.tolist()
