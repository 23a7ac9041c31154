"""The loops over CTC frames: A* on prefixes, and the total mass of a language.

Frames are frames by columns, the blank first. With `logs` they and all masses are logarithms. Without, masses are
plain products, which is several times quicker, and none falls below `FLOOR`: what is above `TRUSTED` is exact.
`logs` may be None for false: that is a type of its own, so the loop is compiled without the choice.

These functions share one file because Numba's cache notices changes to no other.
"""

import math
from typing import Any

import numpy as np

from jointinf.runtime.kernels import Kernel, subroutine

FLOOR = 1e-150
"""The product of two such masses is still a normal float."""

TRUSTED = math.log(1e-110)

TIE = 1e-12
"""Nats added to a key for each character, so that of many equally likely strings one is finished first."""

WINDOW = 1e-9
"""Frames that carry less than this share of a prefix's bound are lumped together when its children are bounded."""

# A line's counters, and why its search stopped. NEED is the work of a table that the allowance did not cover.
NODES, HEAP, FOUND, WORK, TABULATED, NEED, STOP = range(7)
FRESH, ENOUGH, PAUSED, FULL, EMPTY = range(5)

# A node's record. The states of its checks follow.
PARENT, COLUMN, DEPTH, CHECKS = range(4)

# A state's entry in the table at one frame: the bound on what is still to come; the column that the bound would
# read next; and the bound for a prefix that has just read this very column, so needs a blank first.
BEST, NEXT, SECOND = range(3)

# A state's spans: the fewest characters before it and after it, and how many columns cover its edges in and out.
BEFORE, AFTER, WIDTH = range(3)


@subroutine
def _larger(a: float, b: float) -> float:
    """One instruction, where `max` also looks for NaN."""
    return a if a > b else b


@subroutine
def _times(a: float, b: float, logs: bool) -> float:
    return a + b if logs else a * b


@subroutine
def _plus(a: float, b: float, logs: bool) -> float:
    if not logs:
        return a + b
    high, low = max(a, b), min(a, b)
    return high + math.log1p(math.exp(low - high)) if low > high - 40 else high


@subroutine
def log_of(mass: float, logs: bool) -> float:
    if logs:
        return mass
    return math.log(mass) if mass > 0 else -math.inf


@subroutine
def _mass(log: float, logs: bool) -> float:
    return log if logs else math.exp(log)


@subroutine
def _push(keys: Any, entries: Any, size: int, key: float, entry: int) -> None:
    while size and keys[(size - 1) >> 1] < key:
        above = (size - 1) >> 1
        keys[size], entries[size] = keys[above], entries[above]
        size = above
    keys[size], entries[size] = key, entry


@subroutine
def _pop(keys: Any, entries: Any, left: int) -> None:
    """Remove the top of a heap, which leaves so many entries."""
    key, at = keys[left], 0
    while 2 * at + 1 < left:
        below = 2 * at + 1
        if below + 1 < left and keys[below + 1] > keys[below]:
            below += 1
        if keys[below] <= key:
            break
        keys[at], entries[at] = keys[below], entries[below]
        at = below
    keys[at], entries[at] = key, entries[left]


@subroutine
def _tabulate(frames: Any, logs: bool, guide: Any, tables: Any, root: int, allowance: int) -> int:
    """Fill the table for the states that `root` leads to. Returns the work; negated, and not done, past `allowance`.

    An entry bounds the mass of any one string on the frames that are left. It sums over alignments but takes the
    maximum over characters, so it is far tighter than the mass of all strings.
    """
    starts, _, targets, _, _, _, final, _, _ = guide
    table, ready, queue, pending = tables
    queue[0], ready[root], n, done, work = root, True, 1, 0, 0
    while done < n:
        state = queue[done]
        done += 1
        for edge in range(starts[state], starts[state + 1]):
            pending[0, edge] = pending[2, edge] = _mass(-math.inf, logs)
            work += len(frames)
            if not ready[targets[edge]]:
                queue[n], ready[targets[edge]] = targets[edge], True
                n += 1
    for i in range(n):
        state = queue[i]
        ready[state] = work <= allowance
        table[state, len(frames), BEST] = _mass(final[state], logs)
        table[state, len(frames), NEXT] = -1
    if work > allowance:
        return -work
    if logs:
        _fill(frames, True, guide, tables, n)
    else:
        _fill(frames, None, guide, tables, n)
    return work


@subroutine
def _fill(frames: Any, logs: Any, guide: Any, tables: Any, n: int) -> None:
    """Fill the table for the first `n` states of the queue, from the last frame to the first."""
    starts, columns, targets, runs, _, spans, _, _, _ = guide
    table, _, queue, pending = tables
    # For each edge, the bound if its character starts on this frame, on a later one, and on either.
    now, later, either = pending[0], pending[1], pending[2]
    floor, silence, n_frames = -math.inf if logs else FLOOR, _mass(0.0, logs), len(frames)
    for t in range(n_frames - 1, -1, -1):
        frame = frames[t]
        blank = frame[0]
        silence = _larger(_times(silence, blank, logs), floor)
        for i in range(n):
            state = queue[i]
            best = _larger(_times(table[state, n_frames, BEST], silence, logs), floor)
            second, chosen = floor, len(columns)
            if spans[state, BEFORE] <= t <= n_frames - spans[state, AFTER]:
                edge, stop = starts[state], starts[state + 1]
                while edge < stop:
                    to = targets[edge]
                    onward, repeated, other = table[to, t + 1, BEST], table[to, t + 1, NEXT], table[to, t + 1, SECOND]
                    # Unsigned indices skip the test for a negative one, and the choices below need no branch.
                    for e in range(np.uint64(edge), np.uint64(runs[edge])):
                        column = columns[e]
                        after = _plus(now[e], other if column == repeated else onward, logs)
                        starting = _times(frame[column], after, logs)
                        waiting = _times(blank, either[e], logs)
                        both = _plus(starting, waiting, logs)
                        now[e], later[e], either[e] = starting, waiting, both
                        chosen = int(np.int64(e)) if both > best else chosen
                        second = _larger(second, both if both < best else best)
                        best = _larger(both, best)
                    edge = runs[edge]
            found = chosen < len(columns)
            table[state, t, BEST], table[state, t, NEXT] = best, columns[chosen] if found else -1
            table[state, t, SECOND] = _larger(second, later[chosen]) if found else best


@subroutine
def _advance(frames: Any, logs: bool, guide: Any, rules: Any, memory: Any, count: Any, out: Any, pace: Any) -> int:
    """Search one line until `out` is full or something else stops it, and say what.

    A node is a prefix, with its mass by the frame on which its last character ends. An entry of the heap is a node
    with one more edge, or with the end of the string. `pace` holds the work allowed for nodes and for tables, and
    the haste: nats added to a key for each frame and character of its prefix, which gives up the order to end sooner.
    """
    starts, columns, targets, _, twins, _, final, forks, owed = guide
    steps, passes, firsts, codes, penalty = rules
    tables, (nodes, masses, keys, entries, waiting) = memory
    table, ready, _, _ = tables
    (strings, scores), (allowance, tabling, haste) = out, pace
    n_frames, end, anything = len(frames), len(columns), len(final) - 1
    zero, floor, least = _mass(-math.inf, logs), -math.inf if logs else FLOOR, -math.inf if logs else TRUSTED
    if count[STOP] == FRESH:
        keys[0], entries[0], count[HEAP] = math.inf, -1, 1
    count[FOUND] = count[WORK] = count[TABULATED] = count[NEED] = 0
    while count[FOUND] < len(scores):
        if not count[HEAP]:
            return EMPTY
        node, key, entry = count[NODES], keys[0], entries[0]
        parent, edge = entry // (end + 1), entry % (end + 1)
        if entry >= 0 and edge == end:
            found = count[FOUND]
            scores[found, 0], scores[found, 1] = masses[parent, n_frames + 1], masses[parent, n_frames + 2]
            while parent:
                strings[found, nodes[parent, DEPTH] - 1] = codes[nodes[parent, COLUMN]]
                parent = nodes[parent, PARENT]
            count[FOUND] += 1
            count[HEAP] -= 1
            _pop(keys, entries, count[HEAP])
            continue
        if count[WORK] >= allowance:
            return PAUSED
        if node == len(nodes) or count[HEAP] + len(codes) > len(keys):
            return FULL

        column, depth, state, failed, passing = 0, 0, 0, False, True
        if entry >= 0:
            column, depth, state = int(columns[edge]), nodes[parent, DEPTH] + 1, int(targets[edge])
        for k in range(len(firsts)):
            at = steps[nodes[parent, CHECKS + k], column] if entry >= 0 else firsts[k]
            nodes[node, CHECKS + k] = at
            failed, passing = failed or at == 0, passing and passes[at]
        if failed:
            state = int(twins[state])
        nodes[node, PARENT], nodes[node, COLUMN], nodes[node, DEPTH] = parent, column, depth
        row = anything if forks[state] and not ready[state] else state
        if not ready[row]:
            work = _tabulate(frames, logs, guide, tables, row, tabling - count[TABULATED])
            if work < 0:
                count[NEED] = -work
                return PAUSED
            count[TABULATED] += work
        count[HEAP] -= 1
        _pop(keys, entries, count[HEAP])
        count[WORK] += 3 * n_frames + 20

        # `mass` ends on the last character and `waiting` on a blank after it; `before` is the parent's `waiting`.
        mass, before, blanks = _mass(0.0, logs) if entry < 0 else zero, zero, zero
        bound, peak, reached = zero, zero, 0
        repeats = entry >= 0 and column == nodes[parent, COLUMN]
        for t in range(n_frames + 1):
            masses[node, t], waiting[t] = mass, blanks
            share = _times(mass, table[row, t, SECOND if table[row, t, NEXT] == column else BEST], logs)
            bound = _plus(bound, share, logs)
            if share > peak:
                peak, reached = share, t
            if t < n_frames:
                blanks = _larger(_times(_plus(blanks, mass, logs), frames[t, 0], logs), floor)
                either = _plus(before, masses[parent, t], logs) if entry >= 0 else zero
                mass = _larger(_times(_plus(mass, before if repeats else either, logs), frames[t, column], logs), floor)
                mass = mass if entry >= 0 else zero
                before = _larger(_times(either, frames[t, 0], logs), floor)
        bonus = haste * (reached + depth) + TIE * depth
        own = log_of(bound, logs) + (owed if failed else 0.0)
        if own <= least:
            continue
        # The key came from the parent's window, or from the state that allows anything. A prefix may be worth far less.
        if own + bonus < key - 0.1 and count[HEAP] and own + bonus < keys[0]:
            _push(keys, entries, count[HEAP], own + bonus, entry)
            count[HEAP] += 1
            continue
        count[NODES] += 1

        whole, paid = log_of(_plus(mass, blanks, logs), logs), 0.0 if passing else penalty
        if final[state] > -math.inf and whole - paid > least:
            # The two places after a node's frames keep its string's log-likelihood and penalty.
            masses[node, n_frames + 1], masses[node, n_frames + 2] = whole, paid
            _push(keys, entries, count[HEAP], whole - paid + bonus + TIE, node * (end + 1) + end)
            count[HEAP] += 1

        # The next character starts within a few frames. All that starts outside them is added to every child.
        first, last, outside, small = n_frames, 0, zero, _times(bound, _mass(math.log(WINDOW), logs), logs)
        for t in range(n_frames):
            share = _times(_plus(masses[node, t], waiting[t], logs), table[row, t, BEST], logs)
            if share > small:
                first, last = min(first, t), t + 1
            else:
                outside = _plus(outside, share, logs)
        for edge in range(int(starts[state]), int(starts[state + 1])):
            child, to = columns[edge], int(targets[edge])
            ends, fails = starts[to] == starts[to + 1], False
            for k in range(len(firsts)):
                at = steps[nodes[node, CHECKS + k], child]
                fails = fails or at == 0 or (ends and not passes[at])
            if fails and penalty == math.inf:
                continue
            to = to if ready[to] else anything
            mass, bound = zero, outside
            for t in range(first, last):
                start = waiting[t] if child == column else _plus(waiting[t], masses[node, t], logs)
                mass = _times(_plus(mass, start, logs), frames[t, child], logs)
                onward = table[to, t + 1, SECOND if table[to, t + 1, NEXT] == child else BEST]
                bound = _plus(bound, _times(mass, onward, logs), logs)
            if last < n_frames:
                # A character that runs on past the window has no more mass than one that starts there.
                bound = _plus(bound, _times(mass, table[row, last, BEST], logs), logs)
            count[WORK] += max(last - first, 0) + 10
            own = log_of(bound, logs) + (owed if fails else 0.0)
            if own > least:
                _push(keys, entries, count[HEAP], own + bonus + TIE, node * (end + 1) + edge)
                count[HEAP] += 1
    return ENOUGH


@Kernel
def search(frames: Any, offsets: Any, logs: bool, guide: Any, rules: Any, memory: Any, results: Any, pace: Any) -> None:
    """Advance the search of each line. They share their memory, so only a lone line can be resumed."""
    counts, strings, scores = results
    for line in range(len(counts)):
        if line:
            memory[0][1][:] = False
        part, out = frames[offsets[line] : offsets[line + 1]], (strings[line], scores[line])
        counts[line, STOP] = _advance(part, logs, guide, rules, memory, counts[line], out, pace)


@subroutine
def _others(values: Any, sums: Any, count: int, logs: Any) -> None:
    """For each of the first entries the sum of all the others. Subtracting it from their total would cancel."""
    running = _mass(-math.inf, logs)
    for i in range(count):
        sums[i], running = running, _plus(running, values[i], logs)
    running = _mass(-math.inf, logs)
    for i in range(count - 1, -1, -1):
        sums[i], running = _plus(sums[i], running, logs), _plus(running, values[i], logs)


@Kernel
def backward(frames: Any, logs: Any, moves: Any, spans: Any, totals: Any, rest: Any, start: int, stop: int) -> None:
    """The backward pass of CTC over an automaton, from frame `stop` down to `start`.

    `totals[t % 2]` holds the mass of all matches on the frames from t on, by state and by the column of the frame
    before. `rest[t]` keeps each state's mass after a blank, and its greatest after any column.
    """
    zero, floor = _mass(-math.inf, logs), -math.inf if logs else FLOOR
    opening, others = np.empty(frames.shape[1]), np.empty(frames.shape[1])
    for t in range(stop - 1, start - 1, -1):
        frame, now, then = frames[t], totals[t % 2], totals[1 - t % 2]
        for state in range(len(moves)):
            greatest, width = floor, spans[state, WIDTH]
            if spans[state, BEFORE] <= t <= len(frames) - spans[state, AFTER]:
                opening[0] = _times(frame[0], then[state, 0], logs)
                for column in range(1, width):
                    to = moves[state, column - 1]
                    opening[column] = _times(frame[column], then[to, column], logs) if to >= 0 else zero
                _others(opening, others, width, logs)
                for column in range(width):
                    staying = _times(frame[column], then[state, column], logs)
                    now[state, column] = _larger(_plus(staying, others[column], logs), floor)
                    greatest = _larger(greatest, now[state, column])
            rest[t, state, 0], rest[t, state, 1] = now[state, 0], greatest


@Kernel
def forward(
    frames: Any, logs: Any, automata: Any, rest: Any, beam: Any, start: int, pace: Any
) -> tuple[int, int, float]:
    """The forward pass of CTC over a pattern and its checks together, on the states that matter.

    `beam` holds each such state at frame t under `t % 2`, with its mass by the column of the frame before. What
    `rest` shows to be worth less than `small` is dropped, as is what finds no room. Returns the frame reached, the
    work, and a bound on the mass dropped.
    """
    (moves, spans, steps), (states, masses, sizes, slots), (small, allowance) = automata, beam, pace
    zero, registers = _mass(-math.inf, logs), states.shape[2]
    others, after, dropped, work = np.empty(frames.shape[1]), np.empty(registers, dtype=np.int64), zero, 0
    for t in range(start, len(frames)):
        if work >= allowance:
            return t, work, dropped
        frame, now, then = frames[t], t % 2, 1 - t % 2
        sizes[then] = 0
        for source in range(sizes[now]):
            state, held = states[now, source, 0], masses[now, source]
            width = int(spans[state, WIDTH])
            work += 3 * width
            _others(held, others, width, logs)
            # The first turn keeps the state, by a blank or a character that runs on. Each other one reads a column.
            for column in range(width):
                to = moves[state, column - 1] if column else state
                if to < 0:
                    continue
                mass = _times(others[column] if column else _plus(others[0], held[0], logs), frame[column], logs)
                onward = rest[t + 1, to, 0]
                if column and t + 1 < len(frames):
                    onward = _plus(onward, _times(frames[t + 1, column], rest[t + 2, to, 1], logs), logs)
                worth = _times(mass, onward, logs)
                for same in range(1, 1 if column else width):
                    worth = _plus(worth, _times(_times(held[same], frame[same], logs), rest[t + 1, to, 1], logs), logs)
                if worth <= small or sizes[then] == states.shape[1]:
                    dropped = _plus(dropped, worth, logs)
                    continue
                after[0], slot, alive = to, int(to), True
                for k in range(1, registers):
                    after[k] = steps[states[now, source, k], column] if column else states[now, source, k]
                    slot, alive = (slot * 7919 + int(after[k])) % len(slots), alive and after[k] != 0
                if not alive:
                    continue
                work += 20
                # Open addressing. A slot counts only if this frame wrote it.
                slot, target = slot * 40503 % len(slots), -1
                while target < 0 and slots[slot, 0] == t:
                    target = slots[slot, 1]
                    for k in range(registers):
                        target = target if target >= 0 and states[then, target, k] == after[k] else -1
                    slot = (slot + 1) % len(slots)
                if target < 0:
                    target = sizes[then]
                    slots[slot, 0], slots[slot, 1], sizes[then] = t, target, target + 1
                    for k in range(registers):
                        states[then, target, k] = after[k]
                    for same in range(spans[to, WIDTH]):
                        masses[then, target, same] = zero
                masses[then, target, column] = _plus(masses[then, target, column], mass, logs)
                for same in range(1, 1 if column else width):
                    staying = _times(held[same], frame[same], logs)
                    masses[then, target, same] = _plus(masses[then, target, same], staying, logs)
    return len(frames), work, dropped
