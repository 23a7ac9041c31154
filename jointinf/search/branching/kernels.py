"""Branch and bound with clause learning, on a formula of weighted counts.

Literal 2v is Boolean variable v, and 2v + 1 its negation. A *row* is an observed variable: a literal and a cost for
each of its values. At each node a look-ahead assumes that every row takes a value that is paid for. Each conflict is
a core, which raises the lower bound. The literals that the cores relied on explain that bound, so a node that is too
dear teaches a clause just as a contradiction does.

Work is counted in steps of the innermost loops, each of about two nanoseconds.
"""

import math
from functools import partial
from typing import Any, NamedTuple

from jointinf.runtime.kernels import Kernel, subroutine

N_COUNTS = 15
SIZE, HEAD, DEPTH, END, WORK, BLAMED, CONFLICTS, STAGE, SOLVED, MODE, BUMPED, OPEN, NEXT_ROW, NEXT, NODE = range(
    N_COUNTS
)
"""The entries of `State.counts`: the trail's length, and how much of it is propagated; the decision level; the end of
the store; the work done; the length of `blame`; conflicts; a stage; whether `best` holds a solution; a mode; the
lengths of `active` and `order`; how many of `order`, and of all variables, are known to be assumed or decided; and the
level of the node that is looking ahead."""

AFRESH, ONWARDS, LOOKING, DIVING = range(4)
"""The modes: the next look-ahead starts anew, or keeps the last one's cores; one is under way; none is due."""

NEW, ROUND, SEARCHING, FINISHED, FULL = range(5)

N_NUMBERS = 6
CEILING, LOWER, PROVED, REFUSED, STEP, BUMP = range(N_NUMBERS)
"""The entries of `State.numbers`: the cost that a solution must beat; the last look-ahead's bound; a bound on all
solutions; the least bound that the ceiling has cut off; the ceiling's last rise; and what activity gains."""

LEVEL, PLACE, REASON, MARK, ROW = range(5)
"""The columns of `State.about`, for each variable."""

SEEN, IN_BLAME, ACTIVE, WAS_TRUE = 1, 2, 4, 8
"""The bits of a mark."""

DECIDED = -1
"""In place of a reason. Others are a count's number, or less than this for a clause: see `stored`."""

LITERALS = 3
"""A stored clause is its length, the next clause that watches each of its first two literals, then its literals."""

MARGIN = 1e-8
"""A solution must be this much cheaper than the last."""

RESTART = 100

NEGLIGIBLE = 0.05
"""A regret that a core leaves is written off below this share of `STEP`: it would take a whole core to collect."""


class Formula(NamedTuple):
    """Counts: the weights of each one's true members add up to no more than its room. The heaviest come first."""

    starts: Any
    members: Any
    weights: Any
    rooms: Any
    heaviest: Any
    use_starts: Any
    uses: Any
    """For each literal, the counts that it is in."""
    use_weights: Any
    clauses: Any
    """Those that are cheaper to watch than to count: each one's length, and then its literals."""
    row_starts: Any
    slots: Any
    """The literal of each value of each scorable variable."""


class State(NamedTuple):
    """All that a search keeps between two calls, and its scratch space."""

    truth: Any
    """For each literal, 1 if it is true, -1 if false, and 0 if open."""
    slack: Any
    """For each count, the room that is left."""
    trail: Any
    levels: Any
    """For each decision level, the trail's length before it; and in a look-ahead, its row's place in `order`."""
    about: Any
    activity: Any
    active: Any
    """The variables that have some activity."""
    store: Any
    watches: Any
    """For each literal, the first clause that watches it, or 0."""
    causes: Any
    found: Any
    """The clause that is being learnt, or the rows of a core."""
    blame: Any
    """The true literals on which the look-ahead's bound rests."""
    paid: Any
    """For each row, the cost up to which the bound has paid for its values."""
    regret: Any
    """For each row, what its next dearer value adds."""
    order: Any
    best: Any
    """The `truth` of the best solution."""
    counts: Any
    numbers: Any


@subroutine
def stored(at: int) -> int:
    """The reason for the clause at a place in the store, and the other way round."""
    return DECIDED - 1 - at


@subroutine
def assign(state: State, literal: int, reason: int) -> None:
    truth, about, counts, variable = state.truth, state.about, state.counts, literal >> 1
    truth[literal], truth[literal ^ 1], state.trail[counts[SIZE]] = 1, -1, literal
    about[variable, LEVEL], about[variable, PLACE], about[variable, REASON] = counts[DEPTH], counts[SIZE], reason
    counts[SIZE] += 1


@subroutine
def open_level(state: State, place: int) -> None:
    counts = state.counts
    state.levels[counts[DEPTH], 0], state.levels[counts[DEPTH], 1] = counts[SIZE], place
    counts[DEPTH] += 1


@subroutine
def backtrack(formula: Formula, state: State, depth: int) -> None:
    """Undo the decision levels past `depth`."""
    use_starts, uses, use_weights = formula.use_starts, formula.uses, formula.use_weights
    truth, slack, trail, counts = state.truth, state.slack, state.trail, state.counts
    if depth >= counts[DEPTH]:
        return
    mark, head = state.levels[depth, 0], counts[HEAD]
    for at in range(mark, counts[SIZE]):
        literal = trail[at]
        truth[literal] = truth[literal ^ 1] = 0
        if at < head:
            for use in range(use_starts[literal], use_starts[literal + 1]):
                slack[uses[use]] += use_weights[use]
    counts[SIZE], counts[HEAD], counts[DEPTH] = mark, min(mark, head), depth


@subroutine
def propagate(formula: Formula, state: State) -> int:
    """Draw the consequences of the trail. Returns a reason that is broken, or `DECIDED` if none is."""
    starts, members, weights, _, heaviest, use_starts, uses, use_weights, _, _, _ = formula
    truth, slack, trail, store, watches = state.truth, state.slack, state.trail, state.store, state.watches
    about, counts, broken, work = state.about, state.counts, DECIDED, 0
    head, size, depth = counts[HEAD], counts[SIZE], counts[DEPTH]
    while head < size and broken == DECIDED:
        literal, head = trail[head], head + 1
        work += 6 + 2 * (use_starts[literal + 1] - use_starts[literal])
        for use in range(use_starts[literal], use_starts[literal + 1]):
            count = uses[use]
            slack[count] = left = slack[count] - use_weights[use]
            if left >= heaviest[count]:
                continue
            if left < 0:
                broken = count
                continue
            member, stop = starts[count], starts[count + 1]
            while member < stop and weights[member] > left:
                other, member = members[member] ^ 1, member + 1
                if not truth[other]:
                    truth[other], truth[other ^ 1], trail[size] = 1, -1, other
                    about[other >> 1, LEVEL], about[other >> 1, PLACE], about[other >> 1, REASON] = depth, size, count
                    size += 1
            work += member - starts[count]
        fallen, link = literal ^ 1, 0
        clause = watches[fallen]
        while clause and broken == DECIDED:
            side, first = int(store[clause + LITERALS] != fallen), clause + LITERALS
            other, following, spare, stop = store[first + 1 - side], store[clause + 1 + side], first + 2, first
            if truth[other] <= 0:
                stop += store[clause]
                while spare < stop and truth[store[spare]] < 0:
                    spare += 1
            work += 2 + spare - first
            if spare < stop:
                new = store[spare]
                store[first + side], store[spare] = new, fallen
                store[clause + 1 + side], watches[new] = watches[new], clause
                if link:
                    store[link] = following
                else:
                    watches[fallen] = following
            else:
                link = clause + 1 + side
                if truth[other] < 0:
                    broken = stored(clause)
                elif not truth[other]:
                    truth[other], truth[other ^ 1], trail[size] = 1, -1, other
                    about[other >> 1, LEVEL], about[other >> 1, PLACE] = depth, size
                    about[other >> 1, REASON], size = stored(clause), size + 1
            clause = following
    counts[HEAD], counts[SIZE] = head, size
    counts[WORK] += work
    return broken


@subroutine
def explain(formula: Formula, state: State, reason: int, variable: int) -> int:
    """Put in `causes` the true literals by which a reason set a variable, or broke if that is -1; return how many."""
    causes, store, about, n = state.causes, state.store, state.about, 0
    if reason < 0:
        first = stored(reason) + LITERALS
        for at in range(first, first + store[first - LITERALS]):
            if store[at] >> 1 != variable:
                causes[n], n = store[at] ^ 1, n + 1
        state.counts[WORK] += 4 + 2 * n
        return n
    members, weights, truth = formula.members, formula.weights, state.truth
    start, stop, room, before = formula.starts[reason], formula.starts[reason + 1], formula.rooms[reason], len(truth)
    if variable >= 0:
        before, own = about[variable, PLACE], start
        while weights[start] != weights[stop - 1] and (members[own] >> 1 != variable or truth[members[own]] > 0):
            own += 1
        room -= weights[own]
    for member in range(start, stop):
        if room >= 0 and truth[members[member]] > 0 and about[members[member] >> 1, PLACE] < before:
            causes[n], n, room = members[member], n + 1, room - weights[member]
    state.counts[WORK] += 4 + stop - start
    return n


@subroutine
def keep(state: State, literals: Any, n: int, flip: int, watched: bool) -> int:
    """Store the clause of some literals, negated if `flip` is 1, and return it as a reason."""
    store, watches, at = state.store, state.watches, state.counts[END]
    store[at], state.counts[END] = n, at + LITERALS + n
    for place in range(n):
        store[at + LITERALS + place] = literals[place] ^ flip
    for side in range(2 if watched and n > 1 else 0):
        store[at + 1 + side], watches[literals[side] ^ flip] = watches[literals[side] ^ flip], at
    return stored(at)


@subroutine
def bump(state: State, variable: int) -> None:
    """Raise a variable's activity (VSIDS)."""
    if not state.about[variable, MARK] & ACTIVE:
        state.about[variable, MARK] |= ACTIVE
        state.active[state.counts[BUMPED]], state.activity[variable] = variable, 0.0
        state.counts[BUMPED] += 1
    state.activity[variable] += state.numbers[BUMP]


@subroutine
def learn(formula: Formula, state: State, reason: int) -> bool:
    """Learn the clause of the first unique implication point, and jump back. False if no decision is to blame."""
    about, causes, found, trail, counts = state.about, state.causes, state.found, state.trail, state.counts
    n, depth = explain(formula, state, reason, -1), 0
    for cause in range(n):
        depth = max(depth, about[causes[cause] >> 1, LEVEL])
    if not depth:
        return False
    size, waiting, at = 1, 0, counts[SIZE]
    while True:
        for cause in range(n):
            variable = causes[cause] >> 1
            if about[variable, LEVEL] and not about[variable, MARK] & SEEN:
                about[variable, MARK] |= SEEN
                bump(state, variable)
                if about[variable, LEVEL] == depth:
                    waiting += 1
                else:
                    found[size], size = causes[cause] ^ 1, size + 1
        at -= 1
        while not about[trail[at] >> 1, MARK] & SEEN:
            at -= 1
        variable, waiting = trail[at] >> 1, waiting - 1
        about[variable, MARK] ^= SEEN
        if not waiting:
            break
        n = explain(formula, state, about[variable, REASON], variable)
    found[0], kept, back = trail[at] ^ 1, 1, 0
    for place in range(1, size):
        # A literal that the others imply adds nothing.
        variable = found[place] >> 1
        needed = about[variable, REASON] == DECIDED
        for cause in range(0 if needed else explain(formula, state, about[variable, REASON], variable)):
            needed |= about[causes[cause] >> 1, LEVEL] > 0 and not about[causes[cause] >> 1, MARK] & SEEN
        if needed:
            found[place], found[kept] = found[kept], found[place]
            if about[variable, LEVEL] > back:
                back, found[1], found[kept] = about[variable, LEVEL], found[kept], found[1]
            kept += 1
    for place in range(1, size):
        about[found[place] >> 1, MARK] ^= SEEN
    counts[WORK] += 2 * (counts[SIZE] - at) + 40
    for place in range(state.levels[back, 0], counts[SIZE]):
        variable = trail[place] >> 1
        about[variable, MARK] = about[variable, MARK] & ~WAS_TRUE | (0 if trail[place] & 1 else WAS_TRUE)
    backtrack(formula, state, back)
    assign(state, found[0], keep(state, found, kept, 0, True))
    return True


@subroutine
def blame(state: State, literal: int) -> None:
    about, variable = state.about, literal >> 1
    if about[variable, LEVEL] and not about[variable, MARK] & IN_BLAME:
        about[variable, MARK] |= IN_BLAME
        state.blame[state.counts[BLAMED]] = literal
        state.counts[BLAMED] += 1


@subroutine
def next_cost(formula: Formula, state: State, costs: Any, row: int, above: float, depth: int) -> float:
    """The least cost past `above` among a row's values that are not ruled out by level `depth`."""
    slots, truth, about, least = formula.slots, state.truth, state.about, math.inf
    for slot in range(formula.row_starts[row], formula.row_starts[row + 1]):
        if above < costs[slot] < least and (truth[slots[slot]] >= 0 or about[slots[slot] >> 1, LEVEL] > depth):
            least = costs[slot]
    state.counts[WORK] += 4 + formula.row_starts[row + 1] - formula.row_starts[row]
    return least


@subroutine
def pay(formula: Formula, state: State, costs: Any, row: int, since: float, until: float, depth: int) -> None:
    """Count a row's values up to a cost as paid for. The bound rests on those in between being ruled out."""
    for slot in range(formula.row_starts[row], formula.row_starts[row + 1] if depth else 0):
        if since < costs[slot] < until:
            blame(state, formula.slots[slot] ^ 1)
    state.paid[row], state.regret[row] = until, next_cost(formula, state, costs, row, until, depth) - until


@subroutine
def assume_paid(formula: Formula, state: State, costs: Any, row: int, place: int) -> int:
    """Assume that a row takes a value that is paid for. On a conflict, the number of its `causes`; otherwise -1."""
    slots, truth, paid = formula.slots, state.truth, state.paid[row]
    start, stop, cheap, live, dear = formula.row_starts[row], formula.row_starts[row + 1], 0, 0, 0
    for slot in range(start, stop):
        if costs[slot] <= paid:
            state.causes[cheap], cheap, live = slots[slot] ^ 1, cheap + 1, live + (truth[slots[slot]] >= 0)
        else:
            dear += truth[slots[slot]] >= 0
    state.counts[WORK] += 4 + stop - start
    if not dear:
        return -1
    open_level(state, place)
    if not live:
        return cheap
    if cheap == 1:
        assign(state, state.causes[0] ^ 1, DECIDED)
    for slot in range(start, stop if cheap > 1 else 0):
        if costs[slot] > paid and not truth[slots[slot]]:
            assign(state, slots[slot] ^ 1, DECIDED)
    broken = propagate(formula, state)
    return -1 if broken == DECIDED else explain(formula, state, broken, -1)


@subroutine
def trace(formula: Formula, state: State, n: int, depth: int) -> int:
    """Put in `found` the levels past `depth` that a look-ahead's conflict needs, the last first; return how many."""
    about, causes, found, trail = state.about, state.causes, state.found, state.trail
    found[0], size, waiting, at = state.counts[DEPTH], 1, 0, state.counts[SIZE]
    while True:
        for cause in range(n):
            variable = causes[cause] >> 1
            if about[variable, LEVEL] <= depth:
                blame(state, causes[cause])
            elif not about[variable, MARK] & SEEN:
                about[variable, MARK] |= SEEN
                waiting += 1
        if not waiting:
            state.counts[WORK] += state.counts[SIZE] - at
            return size
        at -= 1
        while not about[trail[at] >> 1, MARK] & SEEN:
            at -= 1
        variable, waiting, n = trail[at] >> 1, waiting - 1, 0
        about[variable, MARK] ^= SEEN
        if about[variable, REASON] != DECIDED:
            n = explain(formula, state, about[variable, REASON], variable)
        elif about[variable, LEVEL] != found[size - 1]:
            found[size], size = about[variable, LEVEL], size + 1


@subroutine
def sort(order: Any, regret: Any, n: int) -> None:
    """Shell's sort, the largest regret first. NumPy's would take Numba seconds to compile."""
    gap = 1
    while 9 * gap < n:
        gap = 3 * gap + 1
    while gap:
        for at in range(gap, n):
            row, to = order[at], at
            while to >= gap and regret[order[to - gap]] < regret[row]:
                order[to], to = order[to - gap], to - gap
            order[to] = row
        gap //= 3


@subroutine
def start_looking(formula: Formula, state: State, costs: Any, rows: Any) -> None:
    """Pay for each row's cheapest value, and put the open rows in `order`."""
    paid, regret, order, counts, numbers = state.paid, state.regret, state.order, state.counts, state.numbers
    depth, n_open = counts[DEPTH], 0
    if counts[MODE] == AFRESH:
        for literal in state.blame[: counts[BLAMED]]:
            state.about[literal >> 1, MARK] ^= IN_BLAME
        for row in rows:
            paid[row] = 0.0
        counts[BLAMED], numbers[LOWER] = 0, 0.0
    for row in rows:
        least = next_cost(formula, state, costs, row, -1.0, depth)
        if least > paid[row]:
            numbers[LOWER] += least - paid[row]
            pay(formula, state, costs, row, -1.0, least, depth)
        else:
            regret[row] = next_cost(formula, state, costs, row, paid[row], depth) - paid[row]
        if regret[row] < math.inf:
            order[n_open], n_open = row, n_open + 1
    sort(order, regret, n_open)
    counts[MODE], counts[OPEN], counts[NEXT_ROW], counts[NODE] = LOOKING, n_open, 0, depth
    counts[WORK] += 20 * n_open


@subroutine
def look_ahead(formula: Formula, state: State, costs: Any, quota: int) -> bool:
    """Raise the node's lower bound, and note its `blame`. False if the quota ends first; a later call then goes on.

    A core says that one of its rows takes a value that is not paid for. So each of them can have the least of their
    regrets paid, while the bound rises by it once.
    """
    paid, regret, order, levels, found = state.paid, state.regret, state.order, state.levels, state.found
    counts, numbers = state.counts, state.numbers
    depth, n_open, place = counts[NODE], counts[OPEN], counts[NEXT_ROW]
    while place < n_open and numbers[LOWER] < numbers[CEILING]:
        n, place = assume_paid(formula, state, costs, order[place], place), place + 1
        if n < 0:
            continue
        size, least, back = trace(formula, state, n, depth), math.inf, counts[DEPTH]
        for level in found[:size]:
            least = min(least, regret[order[levels[level - 1, 1]]])
        for level in found[:size]:
            row = order[levels[level - 1, 1]]
            until = next_cost(formula, state, costs, row, paid[row], depth)
            if regret[row] <= least + NEGLIGIBLE * numbers[STEP] or until <= paid[row] + least:
                back = level
            else:
                until = paid[row] + least
            pay(formula, state, costs, row, paid[row], until, depth)
        numbers[LOWER] += least
        # Rows that change gather at the end, where the next core undoes least.
        place = levels[back - 1, 1]
        for at in range(place + 1, n_open):
            order[at - 1], order[at] = order[at], order[at - 1]
        backtrack(formula, state, back - 1)
        counts[WORK] += n_open - place
        if counts[WORK] >= quota:
            counts[NEXT_ROW] = place
            return False
    backtrack(formula, state, depth)
    counts[MODE], counts[NEXT_ROW], counts[NEXT] = ONWARDS, 0, 0
    return True


@subroutine
def cheapest(formula: Formula, state: State, costs: Any, row: int) -> int:
    """The slot of a row's cheapest value that is not ruled out."""
    slots, truth, chosen, least = formula.slots, state.truth, formula.row_starts[row], math.inf
    for slot in range(chosen, formula.row_starts[row + 1]):
        if costs[slot] < least and truth[slots[slot]] >= 0:
            chosen, least = slot, costs[slot]
    state.counts[WORK] += 4 + formula.row_starts[row + 1] - formula.row_starts[row]
    return int(chosen)


@subroutine
def harden(formula: Formula, state: State, costs: Any) -> None:
    """Rule out each value whose unpaid cost would lift the bound to the ceiling."""
    slots, numbers, reason = formula.slots, state.numbers, DECIDED
    for row in state.order[: state.counts[OPEN]]:
        for slot in range(formula.row_starts[row], formula.row_starts[row + 1]):
            bound = numbers[LOWER] + costs[slot] - state.paid[row]
            if bound >= numbers[CEILING] and not state.truth[slots[slot]]:
                if reason == DECIDED:
                    reason = keep(state, state.blame, state.counts[BLAMED], 1, False)
                numbers[REFUSED] = min(numbers[REFUSED], bound)
                assign(state, slots[slot] ^ 1, reason)
        state.counts[WORK] += formula.row_starts[row + 1] - formula.row_starts[row]


@subroutine
def decide(formula: Formula, state: State, costs: Any, rows: Any) -> bool:
    """Take one more decision; False if none is left.

    It is on the row whose cheapest value the cores have paid most beyond. If there is none, a dive takes the other
    rows, and then the most active variables.
    """
    truth, about, counts, slots, chosen, most = state.truth, state.about, state.counts, formula.slots, -1, 0.0
    if counts[SIZE] == len(about):
        return False
    if counts[MODE] != DIVING:
        for row in rows:
            slot = cheapest(formula, state, costs, row) if state.paid[row] else -1
            if slot >= 0 and not truth[slots[slot]] and state.paid[row] - costs[slot] > most:
                chosen, most = slots[slot] >> 1, state.paid[row] - costs[slot]
        counts[MODE] = DIVING if chosen < 0 else ONWARDS
    while chosen < 0 and counts[NEXT_ROW] < counts[OPEN]:
        literal = slots[cheapest(formula, state, costs, state.order[counts[NEXT_ROW]])]
        chosen, counts[NEXT_ROW] = -1 if truth[literal] else literal >> 1, counts[NEXT_ROW] + 1
    if chosen < 0:
        for variable in state.active[: counts[BUMPED]]:
            if not truth[2 * variable] and state.activity[variable] > most:
                chosen, most = variable, state.activity[variable]
        counts[WORK] += counts[BUMPED]
    if chosen < 0:
        while truth[2 * counts[NEXT]]:
            counts[NEXT] += 1
        chosen = counts[NEXT]
    literal = 2 * chosen + (0 if about[chosen, MARK] & WAS_TRUE else 1)
    if about[chosen, ROW] >= 0:
        literal = slots[cheapest(formula, state, costs, about[chosen, ROW])]
    open_level(state, 0)
    assign(state, literal, DECIDED)
    return True


@subroutine
def start_round(formula: Formula, state: State, costs: Any, clauses: Any) -> bool:
    """Forget what was learnt under the last ceiling, and assert the item's own clauses. False if they clash."""
    truth, counts = state.truth, state.counts
    for literal in range(len(truth)):
        truth[literal] = state.watches[literal] = 0
    for count in range(len(formula.rooms)):
        state.slack[count] = formula.rooms[count]
    counts[SIZE] = counts[HEAD] = counts[DEPTH] = 0
    counts[END], counts[STAGE], counts[MODE], state.numbers[REFUSED] = 1, SEARCHING, AFRESH, math.inf
    counts[WORK] += (len(truth) + len(formula.rooms)) // 4 + len(costs)
    for slot in range(len(costs)):
        if costs[slot] == math.inf and not truth[formula.slots[slot]]:
            assign(state, formula.slots[slot] ^ 1, DECIDED)
        elif costs[slot] == math.inf and truth[formula.slots[slot]] > 0:
            return False
    return add(state, formula.clauses) and add(state, clauses)


@subroutine
def add(state: State, clauses: Any) -> bool:
    """Assert clauses before anything is propagated."""
    truth, at = state.truth, 0
    state.counts[WORK] += len(clauses) // 2
    while at < len(clauses):
        n, at = clauses[at], at + 1
        if n > 1:
            keep(state, clauses[at:], n, 0, True)
        elif not n or truth[clauses[at]] < 0:
            return False
        elif not truth[clauses[at]]:
            assign(state, clauses[at], DECIDED)
        at += n
    return True


@subroutine
def end_round(state: State) -> None:
    """Nothing is cheaper than the ceiling. Unless that settles the item, try a higher one."""
    counts, numbers = state.counts, state.numbers
    numbers[PROVED], numbers[STEP] = numbers[CEILING], 2 * numbers[STEP]
    numbers[CEILING] = max(numbers[CEILING] + numbers[STEP], numbers[REFUSED] * (1 + MARGIN) + MARGIN)
    counts[STAGE] = FINISHED if counts[SOLVED] or numbers[REFUSED] == math.inf else ROUND


@partial(Kernel, allocates=False)
def search(formula: Formula, state: State, costs: Any, rows: Any, clauses: Any, quota: int) -> int:
    """Go on until the work done reaches `quota`, or the stage is `FINISHED` or `FULL`; and return the stage.

    `clauses` has each one's length, then its literals. The first ceiling lies just above the first bound, which rules
    out most values at once, and it rises until there is a solution.
    """
    counts, numbers, about = state.counts, state.numbers, state.about
    if counts[STAGE] == NEW:
        for variable in range(len(about)):
            about[variable, MARK], about[variable, ROW] = 0, -1
        for row in rows:
            for slot in range(formula.row_starts[row], formula.row_starts[row + 1]):
                about[formula.slots[slot] >> 1, ROW] = row
        counts[BLAMED] = counts[CONFLICTS] = counts[SOLVED] = counts[BUMPED] = 0
        counts[WORK], counts[STAGE] = len(about) + len(costs), ROUND
        numbers[CEILING], numbers[PROVED], numbers[STEP], numbers[BUMP] = math.inf, 0.0, 0.0, 1.0
    while counts[STAGE] < FINISHED and counts[WORK] < quota:
        if counts[STAGE] == ROUND and not start_round(formula, state, costs, clauses):
            counts[STAGE] = FINISHED
            break
        if counts[END] + 3 * (len(about) + LITERALS) > len(state.store):
            counts[STAGE] = FULL
            break
        broken = propagate(formula, state)
        if broken == DECIDED and counts[MODE] != DIVING:
            if counts[MODE] != LOOKING:
                start_looking(formula, state, costs, rows)
            if not look_ahead(formula, state, costs, quota):
                break
            if not numbers[STEP]:
                numbers[STEP] = 0.5 + numbers[LOWER] / 20
                numbers[CEILING], numbers[PROVED] = numbers[LOWER] * (1 + MARGIN) + numbers[STEP], numbers[LOWER]
            if numbers[LOWER] >= numbers[CEILING]:
                numbers[REFUSED] = min(numbers[REFUSED], numbers[LOWER])
                broken = keep(state, state.blame, counts[BLAMED], 1, False)
            else:
                harden(formula, state, costs)
                broken = propagate(formula, state)
        if broken != DECIDED:
            counts[MODE], counts[CONFLICTS], numbers[BUMP] = AFRESH, counts[CONFLICTS] + 1, numbers[BUMP] / 0.95
            if numbers[BUMP] > 1e100:
                for variable in state.active[: counts[BUMPED]]:
                    state.activity[variable] = max(1e-200, 1e-100 * state.activity[variable])
                numbers[BUMP] *= 1e-100
            if not learn(formula, state, broken):
                end_round(state)
            elif not counts[CONFLICTS] % RESTART:
                backtrack(formula, state, 0)
        elif not decide(formula, state, costs, rows):
            total = 0.0
            for row in rows:
                total += costs[cheapest(formula, state, costs, row)]
            if total < numbers[CEILING]:
                for variable in range(len(state.best)):
                    state.best[variable] = state.truth[2 * variable]
                counts[SOLVED], numbers[CEILING] = 1, total - MARGIN - 1e-14 * total
                counts[STAGE] = FINISHED if numbers[CEILING] <= numbers[PROVED] else SEARCHING
                backtrack(formula, state, 0)
            counts[MODE] = AFRESH
    return int(counts[STAGE])
