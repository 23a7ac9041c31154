"""The `guided` route: A* along a chain, bounded by a relaxation, with the long rules tracked along its paths alone.

The least costs to go in the relaxation bound every completion, so the product of the rules' diagrams is never built.
For a hard item the long rules take shares of the costs too, and their own costs to go add to the bound.
"""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from heapq import heappop, heappush
from itertools import count
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from jointinf.backend import Found, Item
from jointinf.circuit.arrays import FIRST_SLOT
from jointinf.circuit.evaluate import Evaluator
from jointinf.circuit.layers import DEAD, Step
from jointinf.circuit.relax import Relaxation
from jointinf.circuit.sharing import Sharing
from jointinf.deadline import Deadline, GaveUp, TimeUp
from jointinf.model.form import Rules
from jointinf.model.objective import Given, pinned
from jointinf.runtime.arrays import Floats, Ints
from jointinf.runtime.lazy import Lazy
from jointinf.search.race import Race, Turns

NAME = "guided"

STEPS = 1_000
"""Steps beyond a straight run, about 2 ms, before the search starts again with a closer bound and twice as many."""

STARTS = 7
"""After so many, about half a second in all, it leaves the item to the others."""

ROUNDS = 5
"""Rounds of sharing before the second start. They take about as long as its steps, and double with them."""

EFFORT = 3
"""The effort of one step."""

STRIDE = 256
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


class _Bound(NamedTuple):
    """An item's costs, shared out."""

    guide: Floats
    """The relaxation's share of each slot."""
    ahead: list[list[list[float]]] | None
    """For each depth, long rule and state: the least cost to go, from that rule's shares. None if they have none."""


class Guided:
    """A `Racer`. All the user's variables must be scorable in its rules; an item may lack the last slots."""

    def __init__(self, rules: Rules, relaxation: Relaxation) -> None:
        self._rules, self._guide = rules, Evaluator(rules, relaxation.guide)
        self._order = [layer.variable for layer in relaxation.guide]
        self._start = (0,) * len(relaxation.tracked)
        steps = [{layer.variable: layer.step for layer in chain} for chain in relaxation.tracked]
        self._widest = widest = max(step.width for own in steps for step in own.values())
        tables = lru_cache(None)(lambda own, size: _moves(own, size, widest))
        edges, moves = lru_cache(None)(_edges), [tuple([own.get(v) for own in steps]) for v in self._order]
        passes: list[tuple[int, int, int]] = self._guide.circuit.passes[:, 4:7].tolist()
        self._layers = [
            _Layer(*rows, edges(layer.step), tables(own, rules.sizes[layer.variable]) if any(own) else None)
            for rows, layer, own in zip(passes, relaxation.guide, moves, strict=True)
        ]
        self._sharing = Lazy(lambda: Sharing(rules, [relaxation.guide, *relaxation.tracked]))
        self._private = np.flatnonzero(np.isin(rules.owners, relaxation.private))
        self._private_ahead: dict[bytes, list[list[list[float]]]] = {}

    def turns(self, race: Race) -> Turns:
        item, deadline, costs = race.item, race.deadline, np.zeros(self._rules.n_slots)
        costs[: len(item.costs)] = item.costs
        costs, reading = pinned(self._rules, costs[None], Given.of(item.given))[0], set(item.observed.tolist())
        bounds, start, bound = self._bounds(costs, deadline), 0, None
        try:
            for start, bound in enumerate(bounds):
                deadline.effort -= 100 + 8 * len(self._layers) + (start and EFFORT * STEPS << start)
                with suppress(GaveUp):
                    for cost, values in self._search(costs, bound, reading, STEPS << start, 0, deadline):
                        race.bound(cost)
                        if values is not None:
                            yield Found(values, NAME)
                            continue
                        deadline.effort -= EFFORT * STRIDE
                        if deadline.effort < 0:
                            yield None
                        deadline.check()
                    return
                deadline.check()
        except TimeUp:
            if bound is not None and not race.seen:
                with suppress(TimeUp):
                    bound = bound if start else next(bounds, bound)
                self._offer(race, costs, bound, reading)
            raise
        raise GaveUp

    def _offer(self, race: Race, costs: Floats, bound: _Bound, reading: set[int]) -> None:
        """The answer of a short beam search, if it finds one."""
        beam = max(2, BEAM_STEPS // len(self._order))
        race.bound(self._least(bound, race.deadline)[1])
        for _, values in self._search(costs, bound, reading, sys.maxsize, beam, race.deadline):
            if values is not None:
                race.offer(values, NAME)
                return

    def _least(self, bound: _Bound, deadline: Deadline) -> tuple[Any, float]:
        """The relaxation's table of costs to go, and the bound on all solutions."""
        table = _floats(self._guide.least_costs(bound.guide, deadline))
        others = sum(map(getitem, bound.ahead[0], self._start)) if bound.ahead else 0.0
        return table, table[self._layers[0].own] + others

    def _bounds(self, costs: Floats, deadline: Deadline) -> Iterator[_Bound]:
        """Ever closer ones. At first, a long rule has only the costs of its private variable, which then show early."""
        if len(self._private):
            guide = costs.copy()
            guide[self._private] = 0
            yield _Bound(guide, self._ahead_of_private(costs[self._private], deadline))
        else:
            yield _Bound(costs, None)
        sharing = self._sharing.get()
        shares = sharing.start(costs, self._private)
        for start in range(STARTS - 1):
            for _ in range(1 << start):
                to_go = sharing.improve(shares, ROUNDS, deadline)
                if not deadline.remaining():
                    break
            yield _Bound(sharing.of_first(shares), self._ahead(to_go))

    def _ahead_of_private(self, private: Floats, deadline: Deadline) -> list[list[list[float]]]:
        """The last one is kept, as the items of a batch mostly share their weights."""
        if (ahead := self._private_ahead.get(private.tobytes())) is None:
            sharing, costs = self._sharing.get(), np.zeros(self._rules.n_slots)
            costs[self._private] = private
            ahead = self._ahead(sharing.improve(sharing.start(costs, self._private), 0, deadline))
            self._private_ahead = {private.tobytes(): ahead}
        return ahead

    def _ahead(self, to_go: Floats) -> list[list[list[float]]]:
        """Each layer's row is padded to the widest, with numbers that no state picks."""
        nodes = self._sharing.get().firsts[:, 1:, None] + np.arange(self._widest)
        ahead: list[list[list[float]]] = to_go.take(nodes, mode="clip").tolist()
        return ahead

    def second(self, values: Ints, same: Sequence[int], differ: Sequence[int], deadline: Deadline) -> Ints | None:
        free = np.zeros(self._rules.n_slots)
        item = Item(free, np.array(differ), self._rules.starts[list(differ)], {v: int(values[v]) for v in same})
        for found in self.turns(Race(self._rules, item, deadline)):
            if found is None:
                raise GaveUp
            if (found.values != values)[item.observed].any():
                return found.values
        return None

    def _search(
        self, costs: Floats, shared: _Bound, reading: set[int], steps: int, beam: int, deadline: Deadline
    ) -> Iterator[tuple[float, Ints | None]]:
        """Distinct readings with their costs, cheapest first; and now and then, with None, a bound on those left.

        A step's cost is its *slack*: how much it raises the bound. Each reading may take so many `steps` beyond a
        straight run. With `beam`, so many paths at most pass each layer.
        """
        own_costs, ahead, layers, end = _floats(costs), shared.ahead, self._layers, len(self._layers)
        (table, least), effort = self._least(shared, deadline), 4 * end + steps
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
        parked, passed, allowed, n_found, left = [], [0] * end, 1, 0, effort
        while heap:
            bound, _, path, options, at = heappop(heap)
            base, depth, before, prefix, trail = path
            if (left := left - 1) % STRIDE == 0:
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
            left = effort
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
