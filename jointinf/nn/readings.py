"""Weigh a batch by its k best readings, where no circuit fits."""

import math
from contextlib import closing
from dataclasses import replace
from itertools import islice

import numpy as np

from jointinf.engines import Engine, Goal
from jointinf.model.objective import Batch
from jointinf.runtime.arrays import Floats, Ints


def weigh_best(engine: Engine, batch: Batch, k: int, copies: int) -> tuple[Floats, Floats]:
    """As `Engine.weigh`, over the k best readings.

    With two copies of the items, free and clamped, the free one also counts the readings found for the other.
    """
    rules, n = engine.rules, len(batch) // copies
    totals, shares = np.full(len(batch), -math.inf), np.zeros(batch.costs.shape)
    for item in range(n):
        found = np.zeros((0, batch.observed[item].sum()), dtype=np.int64)
        for at in reversed(range(item, len(batch), n)):
            found = np.unique(np.concatenate([found, _best(engine, batch.part(slice(at, at + 1)), k)]), axis=0)
            logs = -batch.costs[at].take(found).sum(1)
            if (total := np.logaddexp.reduce(logs, initial=-math.inf)) > -math.inf:
                masses = np.exp(logs - total).repeat(found.shape[1])
                totals[at], shares[at] = total, np.bincount(found.ravel(), masses, rules.n_slots)
    return totals, shares


def _best(engine: Engine, item: Batch, k: int) -> Ints:
    """The slots of each of one item's k best readings."""
    rules, observed = engine.rules, item.observed[0]
    least, solutions = np.minimum.reduceat(item.costs[0], rules.starts[:-1]), []
    if least.max() < math.inf:
        # A search counts each variable's costs from its best value.
        costs = item.costs - least.take(rules.owners)
        best = np.minimum.reduceat(np.where(costs[0] == 0, np.arange(rules.n_slots), rules.n_slots), rules.starts[:-1])
        with closing(engine.outcomes(replace(item, costs=costs, best=best[None]), Goal())) as outcomes:
            solutions = [values for values, _ in islice(outcomes, k) if values is not None]
    return rules.slots(np.array(solutions, dtype=np.int64).reshape(-1, rules.n_user))[:, observed]
