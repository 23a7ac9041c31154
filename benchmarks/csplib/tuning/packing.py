"""Packing, selection and location under capacities."""

import cpmpy as cp
import numpy as np


def bin_packing(rng):
    """The bin of each of 40 items, in eight bins that are 95% full."""
    bins, each, load, capacity = 8, 5, 95, 100
    cuts = [np.sort(rng.choice(np.arange(1, load), each - 1, replace=False)) for _ in range(bins)]
    order = rng.permutation(bins * each)
    weight, packed = np.diff(cuts, prepend=0, append=load).ravel()[order], order // each

    def build():
        place = cp.intvar(0, bins - 1, shape=len(weight), name="bin")
        return cp.Model([cp.sum(weight * (place == b)) <= capacity for b in range(bins)]), place

    return build, np.array([rng.permutation(bins)[packed] for _ in range(8)])


def knapsack(rng):
    """A choice among 100 items within five capacities that reaches a given profit (CSPLib 133)."""
    items = 100
    weight = rng.integers(1, 50, size=(5, items))
    profit, capacity = weight.sum(0) // 5 + rng.integers(1, 30, size=items), weight.sum(1) * 2 // 5

    def greedy():
        taken = np.zeros(items, int)
        for item in np.argsort(-profit / weight.sum(0) * rng.uniform(0.7, 1.3, size=items)):
            taken[item] = (weight @ taken + weight[:, item] <= capacity).all()
        return taken

    truths = np.array([greedy() for _ in range(8)])
    wanted = int((truths @ profit).min())

    def build():
        take = cp.boolvar(shape=items, name="take")
        model = cp.Model([cp.sum(row * take) <= int(most) for row, most in zip(weight, capacity, strict=True)])
        model += cp.sum(profit * take) >= wanted
        return model, take

    return build, truths


def warehouses(rng):
    """The supplier of each of 40 stores among ten warehouses, within capacities and a budget (CSPLib 034)."""
    stores, sites, upkeep = 40, 10, 50
    cost, capacity = rng.integers(1, 100, size=(stores, sites)), rng.integers(6, 10, size=sites)

    def greedy():
        room, supplier = capacity.copy(), np.zeros(stores, int)
        room[rng.choice(sites, 3, replace=False)] = 0
        for store in rng.permutation(stores):
            supplier[store] = np.where(room > 0, cost[store], np.inf).argmin()
            room[supplier[store]] -= 1
        return supplier

    truths = np.array([greedy() for _ in range(8)])
    budget = int(max(cost[np.arange(stores), truth].sum() + upkeep * len(set(truth)) for truth in truths))

    def build():
        supplier = cp.intvar(0, sites - 1, shape=stores, name="supplier")
        is_open = cp.boolvar(shape=sites, name="open")
        model = cp.Model([cp.Count(supplier, site) <= int(capacity[site]) for site in range(sites)])
        model += [is_open[site] == cp.any(supplier == site) for site in range(sites)]
        supply = cp.sum(cp.cpm_array(row)[site] for row, site in zip(cost, supplier, strict=True))
        model += supply + upkeep * cp.sum(is_open) <= budget
        return model, supplier

    return build, truths
