"""The best-first walk over one item's readings.

A *candidate* puts every observed variable at one of its levels, and stands for all readings in which the
variables that it has not *fixed* are at that level or a later one. A core among its levels names variables
of which one must move on, and that splits the candidate into disjoint branches.
"""

import math
from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from jointinf.backend import Item
from jointinf.deadline import Deadline, GaveUp
from jointinf.runtime.arrays import Ints
from jointinf.sat.oracle import Oracle
from jointinf.search.bestfirst.levels import Core, Levels

DIVE_CALLS = 64


class Candidate(NamedTuple):
    cost: float
    moved: dict[int, int]
    """For each variable that left its first level, the level that it is at."""
    absent: int
    """A mask of all the levels that it is not at."""
    fixed: int
    """A mask of the levels that may not move."""
    cores: list[Core]
    """The cores that it contains, among the first `known`."""
    known: int


class Walk:
    """It takes its work off the deadline's effort."""

    def __init__(self, oracle: Oracle, levels: Levels, item: Item, facts: list[int], deadline: Deadline) -> None:
        self._oracle, self._levels, self._item, self._facts, self._deadline = oracle, levels, item, facts, deadline
        self._nogoods = 0
        self.bound = 0.0
        """No reading that is still to come costs less."""
        self._root = Candidate(0.0, {}, -1 << levels.n, 0, [], 0)

    def readings(self, first: Ints | None) -> Iterator[Ints | None]:
        """Solutions in order of cost, and None when the effort is used up. The caller may have a `first`, of cost 0."""
        rise, tick, deadline = self._levels.rise, count(0, -1), self._deadline
        # Each entry is a lower bound, a tie-break, a candidate, and which of its branches to take, if any.
        heap: list[tuple[float, int, Candidate, list[int], int]] = []

        def push(bound: float, candidate: Candidate, branches: list[int], at: int = 0) -> None:
            least = candidate.cost + rise[branches[at]] if branches else 0.0
            heappush(heap, (max(bound, least), next(tick), candidate, branches, at))

        def leave(candidate: Candidate, values: Ints) -> None:
            """Move past a reading: by branches, or by a nogood where ties leave others at its levels."""
            levels = self._placed(candidate)
            if not self._levels.tied.isdisjoint(levels):
                self._forbid(values)
                push(candidate.cost, candidate, [])
            elif branches := [x for x in self._levels.movable(levels) if not candidate.fixed >> x & 1]:
                push(0.0, candidate, branches)

        push(0.0, self._root, []) if first is None else leave(self._root, first)
        while heap:
            bound, _, candidate, branches, at = heappop(heap)
            self.bound = bound
            if branches:
                # A branch waits until its elder sibling is taken: most are never needed.
                if at + 1 < len(branches):
                    push(bound, candidate, branches, at + 1)
                candidate = self._branch(candidate, branches, at)
            candidate = self._updated(candidate)
            deadline.effort -= 10 + 3 * len(candidate.cores) + len(self._levels.cores) // 32 + len(rise) // 100
            if deadline.effort < 0:
                yield None
            deadline.check()
            if not candidate.cores:
                while (holds := self._holds(self._placed(candidate), candidate.fixed)) is None:
                    yield None
                if holds:
                    yield (values := self._oracle.values())
                    leave(candidate, values)
                    continue
                self._levels.learn(self._facts)
                candidate = self._updated(candidate)
            extra, branches = self._estimate(candidate)
            if branches:
                push(max(bound, candidate.cost + extra), candidate, branches)

    def _placed(self, candidate: Candidate) -> list[int]:
        levels = list(range(self._levels.n))
        for variable, level in candidate.moved.items():
            levels[variable] = level
        return levels

    def _forbid(self, values: Ints) -> None:
        if not self._nogoods:
            self._nogoods = self._levels.switch()
            self._facts = [*self._facts, self._nogoods]
        reading = self._oracle.cnf.spell(values, self._item.observed.tolist())
        self._oracle.add([-self._nogoods, *[-literal for literal in reading]])

    def _branch(self, parent: Candidate, branches: list[int], at: int) -> Candidate:
        """Move one variable on, and fix those that the earlier branches move."""
        levels, old, fixed = self._levels, branches[at], parent.fixed
        new = levels.following(old)
        absent = parent.absent ^ (1 << old | 1 << new)
        for level in branches[:at]:
            fixed |= 1 << level
        possible = parent.cores + levels.cores[parent.known :]
        cores = [core for core in possible if not core[0] & absent and not core[0] >> new & 1]
        cores += [core for core in levels.cores_with.get(new, ()) if not core[0] & absent]
        moved = {**parent.moved, levels.owner[old]: new}
        return Candidate(parent.cost + levels.rise[old], moved, absent, fixed, cores, len(levels.cores))

    def _updated(self, candidate: Candidate) -> Candidate:
        cost, moved, absent, fixed, cores, known = candidate
        if not (unseen := self._levels.cores[known:]):
            return candidate
        cores = cores + [core for core in unseen if not core[0] & absent]
        return Candidate(cost, moved, absent, fixed, cores, known + len(unseen))

    def _estimate(self, candidate: Candidate) -> tuple[float, list[int]]:
        """A lower bound on what resolving all its cores adds, and the branches of the dearest; none if stuck.

        Each core is paid for out of what the earlier ones left of its levels' rises, so none counts twice.
        """
        rise, fixed, options = self._levels.rise, candidate.fixed, []
        for mask, movable in candidate.cores:
            if not (free := [x for x in movable if not fixed >> x & 1] if mask & fixed else movable):
                return math.inf, []
            options.append((rise[free[0]], -len(free), free))
        options.sort(reverse=True)
        left, total = rise.copy(), 0.0
        for _, _, free in options:
            if share := min([left[x] for x in free]):
                total += share
                for x in free:
                    left[x] -= share
        return total, options[0][2]

    def _holds(self, levels: list[int], fixed: int) -> bool | None:
        """Ask the SAT solver. It blames the first assumption that fails, so those dearest to move go first."""
        literal = self._levels.literal
        levels.sort(key=self._levels.rise.__getitem__, reverse=True)
        if fixed:
            levels.sort(key=lambda x: not fixed >> x & 1)
        try:
            return self._oracle.solve(self._facts + [literal[x] for x in levels], self._deadline)
        except GaveUp:
            return None

    def dive(self, deadline: Deadline) -> Ints | None:
        """Some good solution, or None: let go of the least confident variable in each core until one fits."""
        oracle, levels = self._oracle, self._levels
        allowed = self._facts + (-oracle.cnf.slots[self._item.costs == math.inf]).tolist()
        held = sorted(range(levels.n), key=levels.rise.__getitem__, reverse=True)
        dropped: set[int] = set()
        for mask, movable in levels.cores:
            if movable and not mask >> levels.n and dropped.isdisjoint(movable):
                dropped.add(movable[0])
        for _ in range(DIVE_CALLS):
            held = [x for x in held if x not in dropped]
            fits = oracle.attempt(allowed + [levels.literal[x] for x in held])
            if fits or not held or not deadline.remaining():
                return oracle.values() if fits else None
            blamed = set(oracle.core())
            dropped = {x for x in held if levels.literal[x] in blamed}
            dropped = {min(dropped, key=levels.rise.__getitem__)} if dropped else set(held[len(held) // 2 :])
        return oracle.values() if oracle.attempt(allowed) else None
