"""Training through the rules: milliseconds for a forward and a backward pass on 64 items, on equal values."""

import functools
import itertools
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import cpmpy as cp
import numpy as np
import torch
import training_peers as peers
from harness import short, target
from torchcrf import CRF

import jointinf as ji
from jointinf import nn, rules

ITEMS = 64

WARM_UP = 300
"""Our first steps run in the interpreter, until each kernel is worth compiling. A training run takes thousands."""


class Race(NamedTuple):
    """Functions from logits of some shape to a number for each item."""

    shape: tuple[int, ...]
    ours: Callable
    by_hand: Callable
    klay: Callable | None = None
    """Makes such a function for a shape of the variable tree."""


def addition(n):
    digits, total = cp.intvar(0, 9, shape=(2, n), name="digit"), cp.intvar(0, 2 * 10**n - 2, name="total")
    problem = ji.compile(cp.Model(rules.number(digits[0]) + rules.number(digits[1]) == total), digits)
    sums = torch.randint(10**n, (ITEMS, 2)).sum(1)
    columns = sums[:, None] // 10 ** torch.arange(n, -1, -1) % 10
    ours = functools.partial(nn.log_evidence, problem, given={total: sums})
    return Race((2, n, 10), ours, peers.torch_addition(columns), functools.partial(peers.klay_addition, columns))


def sudoku():
    cells = cp.intvar(0, 3, shape=(4, 4), name="cell")
    units = [*cells, *cells.T, *[cells[r : r + 2, c : c + 2] for r in (0, 2) for c in (0, 2)]]
    problem, boards = ji.compile(cp.Model([cp.AllDifferent(unit) for unit in units]), cells), [()]

    def step(before, place, value):
        row, column = divmod(place, 4)
        seen = [(at // 4, at % 4) for at, own in enumerate(before) if own == value]
        clash = any(r == row or c == column or (r // 2, c // 2) == (row // 2, column // 2) for r, c in seen)
        return None if clash else (*before, value)

    for place in range(16):
        boards = [longer for board in boards for value in range(4) if (longer := step(board, place, value))]
    klay = functools.partial(peers.klay_logits, 16, 4, step, ())
    return Race((4, 4, 4), functools.partial(nn.log_evidence, problem), peers.torch_listed(boards, 4), klay)


def permutation(n):
    picks = cp.intvar(0, n - 1, shape=n, name="pick")
    ours = functools.partial(nn.log_evidence, ji.compile(cp.Model(cp.AllDifferent(picks)), picks))
    klay = functools.partial(peers.klay_logits, n, n, lambda used, _, v: None if used >> v & 1 else used | 1 << v, 0)
    return Race((n, n), ours, peers.torch_permutation(n), klay)


def tree(parent):
    nodes, paths = cp.boolvar(shape=len(parent), name="node"), np.eye(len(parent), dtype=bool)
    for node in np.flatnonzero(parent >= 0):
        paths[node] |= paths[parent[node]]
    paths = np.delete(paths, parent[parent >= 0], 0)
    ours = functools.partial(
        nn.log_evidence, ji.compile(cp.Model(rules.hierarchy(nodes, parent, single_path=True)), nodes)
    )
    return Race(nodes.shape, ours, peers.torch_paths(paths), functools.partial(peers.klay_paths, parent, paths))


def tagger(labels, length, bio, transitions):
    tags = labels.variables((length,), name="tag")
    factors = [ji.Factor((tags[:-1], tags[1:]), name="moves")] if transitions else []
    return ji.compile(cp.Model([rules.bio(tags, labels)] if bio else []), tags, factors=factors)


def tagging(labels, moves=None):
    first = [name[0] != "I" for name in labels]
    allowed = [[after[0] != "I" or before[1:] == after[1:] for after in labels] for before in labels]
    weights = None if moves is None else {"moves": moves}
    ours = functools.partial(nn.log_evidence, tagger(labels, 50, True, moves is not None), weights=weights)
    if moves is not None:
        return Race((50, len(first)), ours, peers.torch_chain(first, allowed, moves))

    def step(before, _, value):
        return value if allowed[before][value] else None

    klay = functools.partial(peers.klay_logits, 50, len(first), step, labels["O"])
    return Race((50, len(first)), ours, peers.torch_chain(first, allowed), klay)


def padded_crf(labels, lengths):
    """Ours and pytorch-crf's log-likelihood of random tags, with no rule and one table."""
    mask, crf = torch.arange(lengths.max()) < torch.tensor(lengths)[:, None], CRF(len(labels), batch_first=True)
    tags = torch.randint(len(labels), mask.shape)
    crf.start_transitions.data.zero_()
    crf.end_transitions.data.zero_()
    build = functools.cache(lambda length: tagger(labels, length, False, True))
    ours = functools.partial(nn.log_prob, build, labels=tags, mask=mask, weights={"moves": crf.transitions})
    return Race((mask.shape[1], len(labels)), ours, lambda logits: crf(logits, tags, mask, reduction="none"))


def milliseconds(race):
    """For ours, the one by hand, and KLay on the better of two variable trees. Raises if any two differ."""
    logits = torch.randn(ITEMS, *race.shape, requires_grad=True)
    klays = [race.klay(shape) for shape in (peers.right_linear, peers.balanced)] if race.klay else []

    def step(evidence):
        (values := evidence(logits)).sum().backward()
        gradient, logits.grad = logits.grad, None
        return values.detach(), gradient

    contenders = [race.ours, race.by_hand, *klays]
    for _ in range(WARM_UP):
        expected = step(race.ours)
    times = [[] for _ in contenders]
    for _, (evidence, own) in itertools.product(range(5), zip(contenders, times, strict=True)):
        torch.testing.assert_close(step(evidence), expected, atol=2e-4, rtol=1e-4)
        for _ in range(20):
            start = time.perf_counter()
            step(evidence)
            own.append(1e3 * (time.perf_counter() - start))
    ours, by_hand, *others = map(statistics.median, times)
    return ours, by_hand, min(others, default=np.nan)


def races(data):
    """All but the last are for the geometric means."""
    ner = np.load(data / "outputs/wikigold_ner.npz")
    labels = ji.Labels(ner["classes"].tolist())
    lengths = np.random.default_rng(0).choice(np.diff(ner["offsets"]), ITEMS, replace=False)
    return {
        **{f"sum of two {n}-digit numbers": addition(n) for n in (1, 2, 4, 15)},
        "4 by 4 sudoku": sudoku(),
        "8 by 8 permutation": permutation(8),
        "one path in a 96-node tree": tree(np.load(data / "outputs/imclef07a.npz")["parent"]),
        "BIO, 50 tokens": tagging(labels),
        "the same with transitions": tagging(labels, torch.randn(len(labels), len(labels), requires_grad=True)),
        f"CRF loss, {len(set(lengths))} lengths up to {lengths.max()}, against pytorch-crf": padded_crf(
            labels, lengths
        ),
    }


def training(data):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    # The peers' stand-in for -inf leads to denormal numbers, on which a CPU is slow.
    torch.set_flush_denormal(True)
    print("\n| 64 items, forward and backward | jointinf ms | torch by hand ms | KLay ms |\n| --- | --- | --- | --- |")
    figures = []
    for name, race in races(data).items():
        figures.append(milliseconds(race))
        print(f"| {name} |", " | ".join(map(short, figures[-1])), "|", flush=True)
    ours, by_hand, klay = np.array(figures).T
    against_klay = (klay / ours)[~np.isnan(klay)]
    target("against KLay, geometric mean", statistics.geometric_mean(against_klay), 5)
    target("against KLay, at worst", against_klay.min(), 1)
    target("against torch by hand, geometric mean", statistics.geometric_mean((by_hand / ours)[:-1]), 2)
    target("a padded CRF loss, against pytorch-crf", by_hand[-1] / ours[-1], 2)
    torch.set_flush_denormal(False)
    return {}
