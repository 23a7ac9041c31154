"""What a user would write without jointinf.nn: a dynamic programme in torch, or an SDD by hand for KLay.

Each takes logits and returns one log-probability for each item. All work in logarithms, as sharp logits demand.
"""

import functools
import itertools
import operator
import tempfile

import klay
import numpy as np
import torch
from pysdd.sdd import SddManager, Vtree
from torch.nn.functional import logsigmoid, one_hot, pad

NEVER = -1e4
"""In place of -inf, which would give them NaN gradients."""


def torch_addition(totals):
    """`totals` has each sum's digits. All columns' carry matrices are made at once, and then chained."""
    carries = torch.arange(2)
    partners = totals[:, 1:, None, None, None] + 10 * carries[:, None, None] - carries[:, None] - torch.arange(10)
    partners = torch.where((partners < 0) | (partners > 9), 10, partners).flatten(2)

    def evidence(logits):
        a, b = logits.log_softmax(-1).unbind(1)
        pairs = pad(b, (0, 1), value=NEVER).gather(2, partners).unflatten(2, (2, 2, 10)) + a[:, :, None, None]
        *columns, units = pairs.logsumexp(-1).unbind(1)
        carry = units[:, :, 0]
        for column in reversed(columns):
            carry = (column + carry[:, None]).logsumexp(-1)
        return carry.gather(1, totals[:, :1])[:, 0]

    return evidence


def torch_listed(solutions, size):
    """A model with few solutions is one matrix product."""
    chosen = one_hot(torch.tensor(solutions), size).flatten(1).T.float()
    return lambda logits: (logits.log_softmax(-1).flatten(1) @ chosen).logsumexp(1)


def torch_paths(paths):
    chosen = torch.tensor(paths).T.float()
    return lambda logits: (logits @ chosen).logsumexp(1) + logsigmoid(-logits).sum(1)


def torch_permutation(n):
    """Over the subsets of values that the first rows take."""
    steps, before = [], {(): 0}
    for size in range(1, n + 1):
        subsets = list(itertools.combinations(range(n), size))
        smaller = [[before[own[:at] + own[at + 1 :]] for at in range(size)] for own in subsets]
        steps.append((torch.tensor(smaller).flatten(), torch.tensor(subsets).flatten(), size))
        before = {own: at for at, own in enumerate(subsets)}

    def evidence(logits):
        totals = torch.zeros(1, len(logits))
        for row, (smaller, values, size) in zip(logits.log_softmax(-1).permute(1, 2, 0), steps, strict=True):
            totals = (totals.index_select(0, smaller) + row.index_select(0, values)).unflatten(0, (-1, size))
            totals = totals.logsumexp(1)
        return totals[0]

    return evidence


def torch_chain(first, allowed, moves=0.0):
    """The forward algorithm."""
    start, bans = (torch.where(torch.tensor(own), 0.0, NEVER) for own in (first, allowed))

    def evidence(logits):
        (totals, *rows), table = logits.log_softmax(-1).unbind(1), bans + moves
        totals = totals + start
        for row in rows:
            totals = (totals[:, :, None] + table).logsumexp(1) + row
        return totals.logsumexp(1)

    return evidence


def _manager(nested):
    """For a variable tree that is given as nested pairs of variables."""
    lines = []

    def line(part):
        fields = ("L", part) if isinstance(part, int) else ("I", *map(line, part))
        lines.append(" ".join(map(str, (fields[0], len(lines), *fields[1:]))))
        return len(lines) - 1

    line(nested)
    with tempfile.NamedTemporaryFile("w") as file:
        print(f"vtree {len(lines)}", *lines, sep="\n", file=file, flush=True)
        return SddManager.from_vtree(Vtree.from_file(file.name.encode()))


def balanced(parts):
    return parts[0] if len(parts) == 1 else (balanced(parts[: len(parts) // 2]), balanced(parts[len(parts) // 2 :]))


def right_linear(parts):
    return functools.reduce(lambda right, left: (left, right), parts[::-1])


def klay_machine(n, size, step, start, shape, together=1):
    """An SDD over `n` one-hot rows, for the words on which `step(state, place, value)` never gives None.

    `shape` arranges the rows in the variable tree, so many `together`.
    """
    rows = np.arange(1, n * size + 1).reshape(n, size).tolist()
    blocks = [balanced(row) for row in rows]
    manager = _manager(shape([right_linear(blocks[at : at + together]) for at in range(0, n, together)]))

    @functools.cache
    def only(place, value):
        literals = [manager.literal(own if at == value else -own) for at, own in enumerate(rows[place])]
        return functools.reduce(operator.and_, literals)

    @functools.cache
    def rest(state, place):
        if place == n:
            return manager.true()
        moves = [(value, to) for value in range(size) if (to := step(state, place, value)) is not None]
        return functools.reduce(
            operator.or_, [only(place, v) & rest(to, place + 1) for v, to in moves], manager.false()
        )

    # A value that is not taken has the weight 1, so KLay may drop those literals.
    circuit = klay.Circuit()
    circuit.add_sdd(rest(start, 0), true_lits=[-own for row in rows for own in row])
    module = circuit.to_torch_module(compile=False)
    return lambda logs: module(flat := logs.flatten(1), torch.zeros_like(flat))[:, 0]


def klay_logits(*machine):
    run = klay_machine(*machine)
    return lambda logits: run(logits.log_softmax(-1))


def klay_addition(totals, shape):
    """Each column has two digits and the total's, from the units up. The last carry is the total's first digit."""
    n = totals.shape[1] - 1

    def step(held, place, value):
        if place == 3 * n:
            return 0 if value == held else None
        return held + value if place % 3 < 2 else held // 10 if held % 10 == value else None

    run, known = klay_machine(3 * n + 1, 10, step, 0, shape, 3), (1 - one_hot(totals, 10).float()).flip(1) * NEVER

    def evidence(logits):
        columns = torch.stack([*logits.log_softmax(-1).flip(2).unbind(1), known[:, :-1]], 2)
        return run(torch.cat([columns.flatten(1, 2), known[:, -1:]], 1))

    return evidence


def klay_paths(parent, paths, shape):
    """The variable tree follows the label tree."""

    def below(node):
        children = [below(child) for child in np.flatnonzero(parent == node).tolist()]
        return shape(children) if node < 0 else (node + 1, shape(children)) if children else node + 1

    manager, circuit = _manager(below(-1)), klay.Circuit()
    terms = [[manager.literal(node if on else -node) for node, on in enumerate(path, 1)] for path in paths]
    circuit.add_sdd(functools.reduce(operator.or_, [functools.reduce(operator.and_, term) for term in terms]))
    module = circuit.to_torch_module(compile=False)
    return lambda logits: module(logsigmoid(logits), logsigmoid(-logits))[:, 0]
