"""Routing and network problems."""

import itertools

import cpmpy as cp
import numpy as np


def vehicles(rng):
    """CSPLib 86: serve all customers within the vehicles' capacity and a total distance; a depot node per vehicle."""
    fleet, customers = 3, 15
    nodes = fleet + customers
    places = np.r_[np.zeros((fleet, 2)), rng.uniform(-20, 20, size=(customers, 2))]
    distance = np.linalg.norm(places[:, None] - places, axis=2).round().astype(int)
    demand = np.r_[np.zeros(fleet, int), rng.integers(1, 10, size=customers)]
    routes = np.split(fleet + np.argsort(np.arctan2(*places[fleet:].T)), fleet)
    capacity = int(max(demand[route].sum() for route in routes))
    truths = []
    for steps in itertools.product((1, -1), repeat=fleet):
        tour = np.concatenate([[v, *routes[v][::step]] for v, step in enumerate(steps)])
        truths.append(np.roll(tour, -1)[np.argsort(tour)])
    limit = int(1.15 * distance[np.arange(nodes), truths[0]].sum())

    def build():
        successor = cp.intvar(0, nodes - 1, shape=nodes, name="successor")
        load = cp.intvar(0, capacity, shape=nodes, name="load_on_arrival")
        model = cp.Model(cp.Circuit(successor))
        for i in range(nodes):
            model += load[successor[i]] == (0 if i < fleet else load[i] + demand[i])
        model += cp.sum([cp.Element(distance[i], successor[i]) for i in range(nodes)]) <= limit
        return model, successor

    return build, np.array(truths)


def rings(rng):
    """CSPLib 56 (SONET): put nodes on rings so that each pair with traffic shares one, with few multiplexers."""
    count, nodes, size = 7, 16, 5
    truth = np.array([rng.permutation(nodes) < rng.integers(size - 1, size + 1) for _ in range(count)]).astype(int)
    demands = [pair for pair in np.argwhere(np.triu(truth.T @ truth, 1)).tolist() if rng.random() < 0.6]

    def build():
        on = cp.boolvar(shape=(count, nodes), name="on")
        model = cp.Model([cp.sum(ring) <= size for ring in on], cp.sum(on) <= int(truth.sum()))
        model += [cp.sum(on[:, a] * on[:, b]) >= 1 for a, b in demands]
        return model, on

    return build, np.array([rng.permutation(truth) for _ in range(8)])


def transshipment(rng):
    """CSPLib 83: ship goods from plants through depots to customers, within supplies, capacities and a budget."""
    plants, depots, customers, most = 5, 4, 11, 5
    shape = (depots, plants + customers)
    truth = np.zeros(shape, int)
    for row in truth:
        row[plants:] = rng.integers(1, most + 1, size=customers) * (rng.random(customers) < 0.35)
        row[:plants] = rng.multivariate_hypergeometric([most] * plants, min(row.sum(), most * plants))
        row[plants:] = rng.multivariate_hypergeometric(row[plants:], row[:plants].sum())
    price, totals = rng.integers(1, 10, size=shape), truth.sum(0)
    capacity = truth[:, :plants].sum(1) + rng.integers(4, size=depots)
    supply = totals[:plants] + rng.integers(3, size=plants)

    def build():
        flow = cp.intvar(0, most, shape=shape, name="flow")
        inward, outward = flow[:, :plants], flow[:, plants:]
        model = cp.Model(cp.sum(flow * price) <= int((truth * price).sum()))
        model += [cp.sum(inward[:, p]) <= supply[p] for p in range(plants)]
        model += [cp.sum(outward[:, c]) == totals[plants + c] for c in range(customers)]
        for d in range(depots):
            model += [cp.sum(inward[d]) == cp.sum(outward[d]), cp.sum(inward[d]) <= capacity[d]]
        return model, flow

    return build, truth[None]
