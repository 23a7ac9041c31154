"""The loops that split boxes of readings: unit propagation, a box's mass, its completions, and a pass over the tree.

Literal 2v is Boolean variable v, and 2v + 1 its negation. Masses are logs, relative to the item's best reading.
Work is counted in steps of the innermost loops, each of about two nanoseconds.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from jointinf.runtime.kernels import Kernel, subroutine

SIZE, WORK, NODES = range(3)
"""The entries of `State.counts`: the length of the trail, the work done, and the nodes in use."""

UPPER, LOWER, HEAVIEST = range(3)
"""The columns of `Tree.masses`: bounds on a box's accepted readings, and the upper bound of its heaviest open leaf."""

CHILD, DECISION = range(2)
"""The columns of `Tree.links`: the first of a node's two children, or 0; and the literal that sets the node apart."""

REJECTED, ACCEPTED, UNDECIDED = range(3)

NOTHING = -math.inf
EPSILON = 2.0**-52

ROWS_PER_SPLIT = 64
"""A box gets one further split for so many open rows."""

FAINT = 300.0
"""Weights that count from a value this many nats better than a row's best live one may have underflowed."""

DUST = 1e-100
"""More than any weight that underflows, as a share of its row's best live one."""


class Formula(NamedTuple):
    """Constraints that each allow only so many true literals. A clause allows all but one of its negations."""

    starts: Any
    members: Any
    use_starts: Any
    uses: Any
    """For each literal, the constraints that count it."""


class Rows(NamedTuple):
    """The observed variables' possible values, each row cheapest first."""

    starts: Any
    literals: Any
    costs: Any
    """Less the cost of the best reading's value."""
    weights: Any
    """Relative to the row's first."""
    wanted: Any
    """For each row, the literal of the best reading's value."""
    late: Any
    """For each row, whether it is among some that are independent of each other once all the rest are fixed."""


class Hidden(NamedTuple):
    """How to search for completions."""

    order: Any
    """The literals to try, one for each Boolean variable."""
    n_targets: int
    """How many of the first must be the same in all completions."""
    patience: int
    """The work after which a box's completions are left undecided."""


class State(NamedTuple):
    """A partial assignment."""

    truth: Any
    """For each literal, 1 if it is true, -1 if false, and 0 if open."""
    slack: Any
    """For each constraint, how many more of its literals may be true."""
    trail: Any
    counts: Any


class Tree(NamedTuple):
    """Node 0 is the box of all readings, and two children split their parent's."""

    masses: Any
    links: Any


@subroutine
def undo(formula: Formula, state: State, mark: int) -> None:
    (_, _, use_starts, uses), (truth, slack, trail, counts) = formula, state
    for at in range(mark, counts[SIZE]):
        literal = trail[at]
        truth[literal] = truth[literal ^ 1] = 0
        for use in range(use_starts[literal], use_starts[literal + 1]):
            slack[uses[use]] += 1
    counts[SIZE] = mark


@subroutine
def assume(formula: Formula, state: State, decision: int) -> bool:
    """Make a literal true, with all that follows from it. False on a conflict, which the caller must undo."""
    (starts, members, use_starts, uses), (truth, slack, trail, counts) = formula, state
    if truth[decision]:
        return bool(truth[decision] > 0)
    at, work, consistent = counts[SIZE], 0, True
    truth[decision], truth[decision ^ 1], trail[at], size = 1, -1, decision, at + 1
    while at < size and consistent:
        literal, at = trail[at], at + 1
        work += 4 + 2 * (use_starts[literal + 1] - use_starts[literal])
        for use in range(use_starts[literal], use_starts[literal + 1]):
            constraint = uses[use]
            slack[constraint] -= 1
            if slack[constraint] < 0:
                consistent = False
            elif slack[constraint] == 0:
                work += starts[constraint + 1] - starts[constraint]
                for member in range(starts[constraint], starts[constraint + 1]):
                    other = members[member]
                    if not truth[other]:
                        truth[other], truth[other ^ 1], trail[size] = -1, 1, other ^ 1
                        size += 1
    # The trail keeps only literals that the slacks have counted.
    for uncounted in range(at, size):
        truth[trail[uncounted]] = truth[trail[uncounted] ^ 1] = 0
    counts[SIZE] = at
    counts[WORK] += work
    return consistent


@subroutine
def complete(formula: Formula, state: State, hidden: Hidden, n_targets: int, limit: int, stack: Any) -> int:
    """Whether the assignment has a completion, and no two that differ in a target. The caller must undo it."""
    order, truth, counts = hidden.order, state.truth, state.counts
    at, depth, found = 0, 0, False
    while counts[WORK] < limit:
        start = at
        while at < len(order) and truth[order[at]]:
            at += 1
        counts[WORK] += at - start
        if at < len(order):
            stack[depth, 0], stack[depth, 1] = at, counts[SIZE]
            depth += 1
            if assume(formula, state, order[at]):
                continue
        elif found:
            return REJECTED
        else:
            found = True
            while depth and stack[depth - 1, 0] >= n_targets:
                depth -= 1
        while True:
            if not depth:
                return ACCEPTED if found else REJECTED
            depth -= 1
            at = stack[depth, 0]
            undo(formula, state, stack[depth, 1])
            if assume(formula, state, order[at] ^ 1):
                break
    return UNDECIDED


@subroutine
def judge(formula: Formula, state: State, rows: Rows, hidden: Hidden, whole: bool, stack: Any) -> int:
    """Whether all of a box's readings are accepted, or none. Unless it is one `whole` reading, late rows are open.

    They are independent, so it is enough to try all their first values together, then their second, and so on.
    """
    starts, literals, truth, counts = rows.starts, rows.literals, state.truth, state.counts
    mark, limit = counts[SIZE], counts[WORK] + hidden.patience
    verdict = complete(formula, state, hidden, hidden.n_targets if whole else 0, limit, stack)
    undo(formula, state, mark)
    if whole or verdict != ACCEPTED:
        return verdict
    places = starts[:-1] - 1
    while True:
        more = False
        for row in range(len(places)):
            for place in range(places[row] + 1, starts[row + 1]):
                if truth[literals[place]] >= 0:
                    places[row], more = place, True
                    break
        if not more:
            return ACCEPTED
        counts[WORK] += len(literals)
        fits = True
        for place in places:
            fits = fits and assume(formula, state, literals[place])
        fits = fits and complete(formula, state, hidden, hidden.n_targets, limit, stack) == ACCEPTED
        undo(formula, state, mark)
        if not fits:
            return UNDECIDED


@subroutine
def measure(formula: Formula, state: State, rows: Rows, tops: Any, rests: Any, claims: Any) -> tuple[float, float]:
    """An upper bound on a box's mass, which is exact if no values clash; and how far rounding may have moved it.

    For each row, it notes the best live value in `tops`, and the others' weight relative to it in `rests`: 0 if the
    row is fixed, and negated if it is in a clash.
    """
    (_, _, use_starts, uses), (truth, slack, _, counts) = formula, state
    starts, literals, costs, weights, _, _ = rows
    mass, size, product, work = 0.0, 0.0, 1.0, 100
    for row in range(len(tops)):
        top, rest = starts[row], 0.0
        while truth[literals[top]] < 0:
            top += 1
        if not truth[literals[top]]:
            if costs[top] - costs[starts[row]] < FAINT:
                for place in range(top + 1, starts[row + 1]):
                    rest += weights[place] * (truth[literals[place]] == 0)
                rest /= weights[top]
            else:
                for place in range(top + 1, starts[row + 1]):
                    rest += math.exp(costs[top] - costs[place]) * (truth[literals[place]] == 0)
            rest += DUST
            work += starts[row + 1] - top
        tops[row], rests[row] = literals[top], rest
        work += 4 + top - starts[row]
        mass -= costs[top]
        size += abs(costs[top])
        # Two best values that a constraint has room for only one of cannot be in a reading together.
        factor, unpaired = 1 + rest, rest > 0
        for use in range(use_starts[tops[row]], use_starts[tops[row] + 1] if unpaired else 0):
            constraint = uses[use]
            if slack[constraint] == 1:
                other = claims[constraint, 0]
                if other < row and claims[constraint, 1] == tops[other] and rests[other] > 0:
                    factor = rest + rests[other] / (1 + rests[other])
                    rests[row], rests[other] = -rest, -rests[other]
                    break
                claims[constraint, 0], claims[constraint, 1] = row, tops[row]
            work += 2
        product *= factor
        if not 1e-100 < product < 1e100:
            mass, size, product = mass + math.log(product), size + abs(math.log(product)), 1.0
    counts[WORK] += work
    return mass + math.log(product), EPSILON * (len(literals) + 8) * (size + abs(math.log(product)) + 1)


@subroutine
def choose(rows: Rows, rests: Any, start: int, step: int) -> int:
    """Among some rows, the open one that is surest of its best value, a late one only if there is no other; or -1.

    Fixing it loses the least mass to the other branch, and what follows from it often settles the doubtful rows.
    """
    chosen, least = -1, math.inf
    for row in range(start, len(rests), step):
        doubt = abs(rests[row]) * (DUST**-2 if rows.late[row] else 1.0)
        if 0 < doubt < least:
            chosen, least = row, doubt
    return chosen


@subroutine
def split(state: State, rows: Rows, tree: Tree, node: int, first: int, tops: Any, rests: Any, mass: float) -> None:
    """Split a box that has just been measured, by whether a row takes its best value.

    Measuring reads every row, so where many are open, the first child is split again at once, and so on.
    """
    (masses, links), counts, further = tree, state.counts, int(np.count_nonzero(rests)) // ROWS_PER_SPLIT
    for turn in range(-1, further):
        row = first if turn < 0 else choose(rows, rests, turn, further)
        if counts[NODES] + 2 > len(links) or (turn >= 0 and (row < 0 or row == first or rows.late[row])):
            continue
        child, rest, bound = counts[NODES], rests[row], masses[node, UPPER]
        links[node, CHILD], counts[NODES] = child, child + 2
        # The child that holds the best reading's value comes first.
        side = int(tops[row] != rows.wanted[row] and state.truth[rows.wanted[row]] == 0)
        # A row in a clash has a negative rest, and no plain share of the mass.
        without = min(bound, mass + math.log(rest / (1 + rest))) if rest > 0 else bound
        for new, decision, upper in (child + side, tops[row], bound), (child + 1 - side, tops[row] ^ 1, without):
            links[new, CHILD], links[new, DECISION] = 0, decision
            masses[new, UPPER], masses[new, LOWER], masses[new, HEAVIEST] = upper, NOTHING, upper
        node = child


@subroutine
def close(masses: Any, node: int, lower: float, upper: float) -> None:
    masses[node, LOWER], masses[node, UPPER], masses[node, HEAVIEST] = lower, upper, NOTHING


@subroutine
def log_add(a: float, b: float) -> float:
    return max(a, b) if min(a, b) == NOTHING else max(a, b) + math.log1p(math.exp(-abs(a - b)))


@Kernel
def explore(
    formula: Formula, state: State, rows: Rows, hidden: Hidden, tree: Tree, threshold: float, quota: int
) -> tuple[int, float]:
    """Split the open boxes that may weigh `threshold` or more, those near the best reading first, for `quota` work.

    It stops at a single reading whose completions it cannot decide, and returns its node and lower mass, with the
    reading at the start of the spare half of the trail. Otherwise the node is -1.
    """
    (masses, links), (_, slack, trail, counts), n = tree, state, len(rows.wanted)
    tops, rests, claims = np.zeros(n, np.int64), np.zeros(n), np.full((len(slack), 2), n)
    stack = np.empty((len(hidden.order), 2), np.int64)
    # For each box on the way down: its node, the trail before its decision, and how many children have had a turn.
    path = np.empty((len(hidden.order) + 1, 3), np.int64)
    path[0, 0], path[0, 1], path[0, 2] = 0, counts[SIZE], 0
    depth, limit, going, stuck, stuck_mass = 0, counts[WORK] + quota, True, -1, NOTHING
    counts[WORK] += len(slack)
    while depth >= 0:
        node, turn = path[depth, 0], path[depth, 2]
        if not links[node, CHILD]:
            mass, error = measure(formula, state, rows, tops, rests, claims)
            masses[node, UPPER] = masses[node, HEAVIEST] = min(mass + error, masses[node, UPPER])
            if masses[node, UPPER] >= threshold:
                row, verdict = choose(rows, rests, 0, 1), UNDECIDED
                if row < 0 or (rows.late[row] and np.count_nonzero(rests) > 1):
                    verdict = judge(formula, state, rows, hidden, row < 0, stack)
                if verdict == ACCEPTED:
                    close(masses, node, mass - error, masses[node, UPPER])
                elif verdict == REJECTED:
                    close(masses, node, NOTHING, NOTHING)
                elif row < 0:
                    stuck, stuck_mass = node, mass - error
                    for row in range(n):
                        trail[len(hidden.order) + row] = tops[row]
                else:
                    split(state, rows, tree, node, row, tops, rests, mass + error)
            going = stuck < 0 and counts[WORK] < limit and counts[NODES] + 2 <= len(links)
        child = links[node, CHILD]
        if child:
            if turn < 2:
                path[depth, 2], child, mark = turn + 1, child + turn, counts[SIZE]
                if going and masses[child, HEAVIEST] >= threshold:
                    if assume(formula, state, links[child, DECISION]):
                        depth += 1
                        path[depth, 0], path[depth, 1], path[depth, 2] = child, mark, 0
                    else:
                        undo(formula, state, mark)
                        close(masses, child, NOTHING, NOTHING)
                continue
            masses[node, UPPER] = min(masses[node, UPPER], log_add(masses[child, UPPER], masses[child + 1, UPPER]))
            masses[node, LOWER] = log_add(masses[child, LOWER], masses[child + 1, LOWER])
            masses[node, HEAVIEST] = max(masses[child, HEAVIEST], masses[child + 1, HEAVIEST])
            counts[WORK] += 40
        undo(formula, state, path[depth, 1])
        depth -= 1
    return stuck, stuck_mass


@Kernel
def begin(formula: Formula, state: State, facts: Any, scopes: Formula, candidates: Any, late: Any) -> None:
    """Assume facts that some solution obeys, and mark as `late` as many of some variables as can be, in their order.

    `scopes` has the flat constraints' variables. `late` comes in true for the hidden ones, which pass dependence on.
    """
    for fact in facts:
        assume(formula, state, fact)
    # Union-find over the flat constraints. A group may hold one late variable.
    leaders, taken = np.arange(len(scopes.starts)), np.zeros(len(scopes.starts), np.bool_)
    for variable in np.concatenate((late.nonzero()[0], candidates)):
        constraints, is_hidden = (
            scopes.uses[scopes.use_starts[variable] : scopes.use_starts[variable + 1]],
            late[variable],
        )
        late[variable] = True
        for constraint in constraints:
            late[variable] = late[variable] and not taken[find(leaders, constraint)]
        if late[variable] and len(constraints):
            leader = find(leaders, constraints[0])
            taken[leader] = not is_hidden
            for constraint in constraints:
                leaders[find(leaders, constraint)] = leader


@subroutine
def find(leaders: Any, member: int) -> int:
    while leaders[member] != member:
        leaders[member] = leaders[leaders[member]]
        member = leaders[member]
    return member
