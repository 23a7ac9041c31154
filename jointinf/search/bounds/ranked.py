"""Bounds from readings in order of cost, for a model that has neither a circuit nor clauses."""

import math
from collections.abc import Iterable

import numpy as np

from jointinf.backend import TOLERANCE, Item
from jointinf.model.form import Rules
from jointinf.runtime.arrays import Floats, Ints
from jointinf.search.bounds import HUGE, Narrowing, Total
from jointinf.search.bounds.kernels import EPSILON

POWERS = np.linspace(0, 1, 21)


def loosest(rules: Rules, item: Item, best: Ints) -> float:
    """An upper bound that needs no search: the total if there were no rules."""
    moments, error = _moments(rules, item, best, POWERS[[0, -1]])
    return float(moments[-1]) + error


def _moments(rules: Rules, item: Item, best: Ints, powers: Floats) -> tuple[Floats, float]:
    """Without the rules, the log of the sum of each power of the readings' weights; and a bound on their rounding."""
    possible, costs = item.costs < math.inf, item.costs.clip(max=HUGE)
    paid = float(costs[rules.slots(best)[item.observed]].sum())
    sums = [np.add.reduceat(np.exp(-power * costs) * possible, rules.starts[:-1])[item.observed] for power in powers]
    moments = np.log(sums).sum(1) + powers * paid
    return moments, EPSILON * (rules.n_slots + 8) * (1 + paid + float(moments[0]))


def ranked(rules: Rules, item: Item, best: Ints, readings: Iterable[tuple[Ints | None, float]]) -> Narrowing:
    """Each of `readings` comes with how much cheaper a later one may be. A reading of None says that there is no more.

    If no later reading weighs more than w, all of them together weigh at most w**(1 - s) times the sum of the s-th
    powers of their weights, for any s in 0..1. Over all readings, that sum is at most a product over the rows.
    """
    costs, chosen = item.costs.clip(max=HUGE), rules.slots(best)[item.observed]
    moments, error = _moments(rules, item, best, POWERS)
    found, others, high = np.full(len(POWERS), -math.inf), 0.0, float(moments[-1]) + error
    for values, gap in readings:
        if values is None:
            yield Total(max(0.0, others - error), min(high, others + error))
            return
        slots = rules.slots(values)[item.observed]
        mass = float((costs[chosen] - costs[slots]).sum())
        found = np.logaddexp(found, POWERS * mass)
        others = others if (slots == chosen).all() else float(np.logaddexp(others, mass))
        left = moments + np.log(-np.expm1(np.minimum(found - moments, 0) - 2 * error))
        tail = ((1 - POWERS) * (mass + max(gap, TOLERANCE)) + left).min()
        high = min(high, float(np.logaddexp(found[-1], tail)) + error)
        yield Total(max(0.0, others - error), high)
