"""Bounds from boxes, each of which allows some values of each observed variable.

A box weighs at most the product of its rows' sums after unit propagation. Splitting the heaviest boxes lowers the upper
bound, and those in which every reading is accepted add up to the lower.
"""

import math
from functools import cached_property

import numpy as np

from jointinf.backend import Item
from jointinf.deadline import Deadline, GaveUp
from jointinf.runtime.arrays import Bools, Ints
from jointinf.sat.cnf import numbered
from jointinf.sat.oracle import Oracle
from jointinf.search.bounds import HUGE, Narrowing, Total
from jointinf.search.bounds.formula import Encoding, signed
from jointinf.search.bounds.kernels import (
    HEAVIEST,
    LOWER,
    NODES,
    NOTHING,
    UPPER,
    WORK,
    Rows,
    Tree,
    begin,
    close,
    explore,
)

STRIDE = 1.5
"""A pass splits the boxes that are within this many nats of the heaviest."""

NEAR = -5.0
"""A pass around the best reading goes down to boxes of this mass. Where scores are flat, no other finds readings."""

NEAR_SHARE = 0.2
"""The share of the work that goes to such passes."""

SHORTEST, LONGEST = 10_000, 5_000_000
"""The work of one pass. Ctrl-C and the deadline wait for its end."""

INTERPRETED = 2e-7
"""Seconds that a unit of work takes in the interpreter."""

MOST_NODES = 2**22
"""The tree then takes 170 MB."""

EFFORT = 50_000
"""The SAT solver's effort on one reading, after which the reading counts only towards the upper bound."""


class Boxes:
    """The search for one item. `best` is a solution with an accepted reading, and `targets` are as in `unique`."""

    def __init__(self, encoding: Encoding, item: Item, best: Ints, targets: Bools, deadline: Deadline) -> None:
        self._encoding, self._targets, self._deadline = encoding, targets, deadline
        self._facts = [x for fact in item.given.items() for x in encoding.cnf.assume(*fact)]
        self._state, self._hidden = encoding.state(), encoding.hidden(targets)
        self._rows = self._begin(item, best)
        self._tree = Tree(np.array([[math.inf, NOTHING, math.inf]]), np.zeros((1, 2), dtype=np.int64))
        self._state.counts[NODES] = 1

    def narrowing(self, budget: float) -> Narrowing:
        counts, near = self._state.counts, 0
        yield self._pass(math.inf, 0)
        while (heaviest := self._tree.masses.item(0, HEAVIEST)) > NOTHING and counts[NODES] + 2 <= MOST_NODES:
            if (spent := counts.item(WORK)) >= budget:
                return
            self._deadline.check()
            quota = min(max(SHORTEST, spent // 4), LONGEST)
            if heaviest - STRIDE > NEAR and near < NEAR_SHARE * spent:
                yield self._pass(NEAR, quota)
                near += counts.item(WORK) - spent
            else:
                yield self._pass(heaviest - STRIDE, quota)

    def _begin(self, item: Item, best: Ints) -> Rows:
        """Assume what holds in every reading, and lay out the rows."""
        encoding, rules, costs = self._encoding, self._encoding.rules, item.costs
        late = np.ones(len(rules.lower), dtype=bool)
        late[item.observed] = late[list(item.given)] = False
        is_observed = np.zeros(rules.n_scorable, dtype=bool)
        is_observed[item.observed] = True
        slots = np.flatnonzero(is_observed[rules.owners] & (costs < math.inf))
        slots = slots[np.lexsort((costs[slots], rules.owners[slots]))]
        owners, chosen = rules.owners[slots], rules.slots(best)
        starts, weights = np.append(owners.searchsorted(item.observed), len(slots)), np.exp(-costs[slots])

        # Variables in few constraints leave room for the most others, and doubtful ones save the most splits.
        candidates = item.observed[
            np.lexsort((-np.add.reduceat(weights, starts[:-1]), encoding.degrees[item.observed]))
        ]
        facts = np.concatenate([encoding.units, numbered(self._facts), encoding.slots[costs == math.inf] ^ 1])
        run = begin.for_work(10 * INTERPRETED * (len(encoding.scopes.members) + len(facts)), self._deadline)
        run(encoding.formula, self._state, facts, encoding.scopes, candidates, late)
        relative = (costs[slots] - costs[chosen[owners]]).clip(-HUGE, HUGE)
        wanted = encoding.slots[chosen[item.observed]]
        return Rows(starts, encoding.slots[slots], relative, weights, wanted, late[item.observed])

    def _pass(self, threshold: float, quota: int) -> Total:
        state, formula = self._state, self._encoding.formula
        if state.counts[NODES] + 2 > len(self._tree.links):
            room = min(max(1024, 4 * len(self._tree.links)), MOST_NODES)
            self._tree = Tree(*[np.resize(array, (room, array.shape[1])) for array in self._tree])
        run = explore.for_work(INTERPRETED * (quota + len(formula.members)), self._deadline)
        node, mass = run(formula, state, self._rows, self._hidden, self._tree, threshold, quota)
        state.counts[WORK] += SHORTEST // 2
        if node >= 0:
            self._decide(node, mass)
        return Total(max(0.0, self._tree.masses.item(0, LOWER)), self._tree.masses.item(0, UPPER))

    @cached_property
    def _oracle(self) -> Oracle:
        return Oracle(self._encoding.cnf)

    def _decide(self, node: int, mass: float) -> None:
        """Close the box of one reading that was too hard for the kernel. The next pass over it adds it up."""
        cnf, oracle, masses = self._encoding.cnf, self._oracle, self._tree.masses
        reading = self._facts + signed(self._state.trail[cnf.top :][: len(self._rows.wanted)])
        self._deadline.effort = EFFORT
        try:
            accepted = oracle.solve(reading, self._deadline)
            if accepted and len(targets := self._targets.nonzero()[0]):
                accepted = oracle.other(oracle.values(), reading, targets.tolist(), self._deadline) is None
            close(masses, node, *((mass, masses[node, UPPER]) if accepted else (NOTHING, NOTHING)))
        except GaveUp:
            close(masses, node, NOTHING, masses[node, UPPER])
        self._state.counts[WORK] += int(500 * (EFFORT - self._deadline.effort))
        self._deadline.effort = math.inf
