"""One item's values in order of cost, and the cores that are known among them."""

import math
from itertools import count
from typing import TypeAlias

import numpy as np

from jointinf.backend import Item
from jointinf.sat.oracle import Oracle
from jointinf.search.bestfirst.clashes import Clashes

Core: TypeAlias = tuple[int, list[int]]
"""Levels that cannot all hold: as a mask, and those that have a next level, the smallest rise first."""


class Levels:
    """A *level* is the values of one observed variable that have the same cost.

    Level i is the cheapest of `item.observed[i]`. Later ones are numbered as the search reaches them.

    Attributes:
        owner: For each level, the first level of its variable.
        literal: For each level, what to assume for it.
        rise: For each level, what moving on to the next adds to the cost.
        tied: The levels that hold several values.
    """

    def __init__(self, oracle: Oracle, clashes: Clashes, item: Item, clashing: list[tuple[int, int]]) -> None:
        self._oracle, self._clashes, self._item = oracle, clashes, item
        others = item.costs.copy()
        others.put(item.best, np.inf)
        self.rise: list[float] = np.minimum.reduceat(others, oracle.cnf.rules.starts[:-1]).take(item.observed).tolist()
        self.n = len(self.rise)
        self.owner = list(range(self.n))
        self.literal: list[int] = oracle.cnf.slots.take(item.best).tolist()
        self.tied: set[int] = set()
        self.cores: list[Core] = []
        self.cores_with: dict[int, list[Core]] = {}
        self._switches: list[int] = []
        self._following: dict[int, int] = {}
        self._ahead: dict[int, list[tuple[float, int]]] = {}
        self._at_slot = at_slot = dict(zip(item.best.tolist(), count()))
        if 0.0 in self.rise:
            for level in [level for level, rise in enumerate(self.rise) if not rise]:
                del at_slot[item.best[level]]
                self._enter(level, self._values(level))
        self._at_literal = dict(zip(self.literal, count()))
        for one, other in clashing:
            if one not in self.tied and other not in self.tied:
                self._add([one, other])

    def switch(self) -> int:
        """A literal that `close` will retire."""
        self._switches.append(self._oracle.switch())
        return self._switches[-1]

    def close(self) -> None:
        for switch in self._switches:
            self._oracle.add([-switch])

    def _values(self, first: int) -> list[tuple[float, int]]:
        """A variable's (cost, slot) pairs, the cheapest last."""
        variable = self._item.observed.item(first)
        row = self._oracle.cnf.rules.row(variable)
        return sorted(zip(self._item.costs[row].tolist(), count(row.start)), reverse=True)

    def _enter(self, level: int, values: list[tuple[float, int]]) -> list[int]:
        """Make a level of the cheapest of some values, and return its slots."""
        cost, slot = values.pop()
        slots, literals = [slot], self._oracle.cnf.slots
        while values and values[-1][0] == cost:
            slots.append(values.pop()[1])
        self._ahead[level] = values
        self.rise[level] = values[-1][0] - cost if values else math.inf
        self.literal[level] = self.switch() if len(slots) > 1 else literals.item(slot)
        if len(slots) > 1:
            self.tied.add(level)
            self._oracle.add([-self.literal[level], *literals.take(slots).tolist()])
        return slots

    def following(self, level: int) -> int:
        """The next level of the same variable."""
        if level not in self._following:
            self._following[level] = new = len(self.owner)
            self.owner.append(self.owner[level])
            self.literal.append(0)
            self.rise.append(0.0)
            slots = self._enter(new, self._ahead.get(level) or self._values(level)[:-1])
            self._at_literal[self.literal[new]] = new
            if len(slots) == 1:
                for other in self._at_slot.keys() & self._clashes.of(slots[0]):
                    self._add([new, self._at_slot[other]])
                self._at_slot[slots[0]] = new
        return self._following[level]

    def learn(self, facts: list[int]) -> None:
        """Keep the core of the SAT call that just failed. Facts always hold, so they are left out."""
        literals = set(self._oracle.core()).difference(facts)
        self._add([self._at_literal[literal] for literal in literals])

    def _add(self, levels: list[int]) -> None:
        mask = 0
        for level in levels:
            mask |= 1 << level
        self.cores.append(core := (mask, self.movable(levels)))
        for level in levels if mask >> self.n else ():
            if level >= self.n:
                self.cores_with.setdefault(level, []).append(core)

    def movable(self, levels: list[int]) -> list[int]:
        """The levels that have a next one, the smallest rise first."""
        ordered = sorted(levels, key=self.rise.__getitem__)
        while ordered and self.rise[ordered[-1]] == math.inf:
            ordered.pop()
        return ordered
