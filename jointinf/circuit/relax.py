"""Split a model whose circuit is too large into a relaxation that has a small one, and long rules beside it."""

import math
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import accumulate, combinations, pairwise
from typing import NamedTuple

from jointinf.circuit.budget import Budget, OverBudget
from jointinf.circuit.build import along
from jointinf.circuit.layers import NO_VARIABLE, Layer
from jointinf.circuit.order import line
from jointinf.circuit.project import projected
from jointinf.circuit.steps import Unfoldable
from jointinf.model.form import AllDifferent, Linear, Native, Rules
from jointinf.passes.components import Partition

SHORT = 4
"""A rule on at most this many of the user's variables is local."""

RELAXATION = Budget(layer=20_000, total=100_000, steady=2_000)
"""The relaxation is swept for each item, and should cost less than the search that it guides."""

TRACKED = Budget(layer=10_000, total=50_000, steady=2_000)

MOST_BITS = 64
"""Where the long rules' states together take more, two paths so seldom meet that clause learning does better."""


class Relaxation(NamedTuple):
    """Chains along one order of the user's variables. A solution is a path through all of them."""

    guide: list[Layer]
    """The local rules, with a layer for every variable."""
    tracked: list[list[Layer]]
    """Each long rule, over its own variables."""
    private: list[int]
    """The factors' Booleans that only one long rule has: whether a soft rule holds."""
    bits: float
    """The log2 of a bound on the width of the whole model's circuit."""


def count_long(rules: Rules) -> int:
    """Quickly, about how many long rules there are; a soft one shows by its Boolean."""
    return max(len(_soft(rules)), sum(len(constraint.scope) > SHORT for constraint in rules.constraints))


def _soft(rules: Rules) -> set[int]:
    return {index for index in rules.indices if rules.sizes[index] == 2}


def _is_plain_sum(group: dict[int, Unfoldable]) -> bool:
    first, *others = group.values()
    return not others and isinstance(first, Linear) and not first.modulus


def _is_wide_sum(rules: Rules, constraint: Unfoldable) -> bool:
    """Whether it surely has too many partial sums to track."""
    if not isinstance(constraint, Linear) or constraint.modulus or len(constraint.terms) < 4 * SHORT:
        return False
    low, high = rules.span(constraint.terms)
    return min(constraint.high - low, high - constraint.low) > TRACKED.steady // 4


def relax(rules: Rules) -> Relaxation | None:
    """None unless the model is a chain of local rules under a few narrow ones that run along most of it."""
    if any(isinstance(c, Native) or (isinstance(c, AllDifferent) and len(c.scope) > SHORT) for c in rules.constraints):
        return None
    groups = _groups(rules)
    users = [{v for c in group.values() for v in c.scope if v < rules.n_user} for group in groups]
    if not all(users) or not 0 < sum(len(own) > SHORT for own in users) <= MOST_BITS:
        return None
    if (order := line(rules, SHORT)) is None:
        return None
    place = {variable: depth for depth, variable in enumerate(v for v in order if v < rules.n_user)}
    soft = _soft(rules)
    scopes = {at: own - soft for at, own in enumerate(users) if len(own - soft) > SHORT}
    spans = {at: max(map(place.__getitem__, own)) - min(map(place.__getitem__, own)) for at, own in scopes.items()}
    long = [at for at, span in spans.items() if 2 * span >= len(place) - len(soft)]
    # Rules that cross, as the rows and columns of a matrix do, make no chain.
    if any(0 < 2 * len(a & b) <= min(len(a), len(b)) for a, b in combinations(map(scopes.__getitem__, long), 2)):
        return None
    # With no local rule, as without transition scores, the first long one guides the search.
    long = long[1:] if len(long) == len(groups) else long
    local = {at: c for index, group in enumerate(groups) if index not in long for at, c in group.items()}
    # Without factors, CP-SAT's linear relaxation is the better bound on sums.
    if not rules.indices and all(_is_plain_sum(groups[at]) for at in long):
        return None
    if any(_is_wide_sum(rules, constraint) for at in long for constraint in groups[at].values()):
        return None
    uses = Counter(variable for own in users for variable in own)
    with suppress(OverBudget):
        guide = _chain(rules, local, order, set(place), RELAXATION) if long else []
        tracked = [_chain(rules, groups[at], order, users[at], TRACKED) for at in long] if guide else []
        if guide and all(tracked) and (bits := _bits([guide, *tracked], place)) <= MOST_BITS:
            private = [v for v in soft if uses[v] == 1 and any(v in users[at] for at in long)]
            return Relaxation(guide, tracked, private, bits)
    return None


def _groups(rules: Rules) -> list[dict[int, Unfoldable]]:
    """The flat constraints that share helpers: each group says one thing about the user's variables."""
    helpers = [[v for v in c.scope if v >= rules.n_user and rules.sizes[v] > 1] for c in rules.constraints]
    partition = Partition(len(rules.lower), helpers)
    groups: dict[int, dict[int, Unfoldable]] = defaultdict(dict)
    for at, (constraint, own) in enumerate(zip(rules.constraints, helpers, strict=True)):
        assert not isinstance(constraint, Native)
        groups[partition.find(own[0]) if own else ~at][at] = constraint
    return list(groups.values())


def _chain(
    rules: Rules, constraints: dict[int, Unfoldable], order: list[int], users: set[int], budget: Budget
) -> list[Layer]:
    """The diagram of some constraints, with one path for each assignment of `users`; [] if there is none."""
    own = users.union(*[constraint.scope for constraint in constraints.values()])
    layers = along(rules, constraints, [variable for variable in order if variable in own], budget)
    if layers and any(layer.variable == NO_VARIABLE for layer in layers):
        layers = projected(rules, layers, users, budget)
    if layers and any(layer.variable == NO_VARIABLE for layer in layers):
        raise OverBudget
    return layers or []


def _bits(chains: list[list[Layer]], place: dict[int, int]) -> float:
    changes = [0.0] * (len(place) + 1)
    for chain in chains:
        for before, layer in pairwise(chain):
            changes[place[before.variable] + 1] += (bits := math.log2(layer.step.width))
            changes[place[layer.variable] + 1] -= bits
    return max(accumulate(changes))
