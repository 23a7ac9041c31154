"""Check digits, totals, tags, label trees and matchings: the jobs of the diagram and assignment routes."""

import functools
import time

import cpmpy as cp
import numpy as np
import ours
import peers
from harness import Job, isolated, load_kernels, race, short, target
from sudoku import deal

import jointinf as ji
from jointinf import rules

ITEMS = 2000


def handwritten(data, truth):
    outputs = np.load(data / "outputs/mnist_weak.npz")
    zeros = np.random.default_rng(0).choice(np.flatnonzero(outputs["labels"] == 0), truth.shape)
    return outputs["logits"][np.where(truth == 0, zeros, deal(truth, outputs["labels"], seed=0))]


def over_digits(shape, rule):
    def build():
        digits = cp.intvar(0, 9, shape=shape, name="digit")
        return cp.Model(rule(digits)), digits

    return build


def weighted(weights):
    return [[weight * digit for digit in range(10)] for weight in weights]


RIB = [pow(10, place, 97) for place in range(22, -1, -1)]
CHECKS = {
    # The rule as a user states it; then, for the peers, what each digit adds, the modulus and the remainder.
    "Luhn, 16 digits": (rules.luhn, [[0, 2, 4, 6, 8, 1, 3, 5, 7, 9], list(range(10))] * 8, 10, 0),
    "German IBAN, 20 digits": (
        lambda d: rules.iban("DE", d),
        weighted([10, 1] + [pow(10, place, 97) for place in range(23, 5, -1)]),
        97,
        (1 - 131400) % 97,
    ),
    "ISBN-13": (lambda d: cp.sum(([1, 3] * 7)[:13] * d) % 10 == 0, weighted(([1, 3] * 7)[:13]), 10, 0),
    "Dutch citizen number, 9 digits": (
        lambda d: (cp.sum(np.arange(9, 1, -1) * d[:8]) - d[8]) % 11 == 0,
        weighted([9, 8, 7, 6, 5, 4, 3, 2, 10]),
        11,
        0,
    ),
    "French RIB, 23 digits": (lambda d: cp.sum(RIB * d) % 97 == 0, weighted(RIB), 97, 0),
}


def judge(job, table):
    ms = {name: figures.mean for name, figures in table.items()}
    if "toulbar2" in ms:
        target("one item against toulbar2", ms["toulbar2"] / ms["auto"], 5)
        target("a batch against toulbar2", ms["toulbar2"] / ms["auto, batch"], 25)
        target("one item against CPMpy by hand", ms["CPMpy by hand"] / ms["auto"], 100)
    target("a batch against CPMpy by hand", ms["CPMpy by hand"] / ms["auto, batch"], 100)
    target("marginals against solve_batch", ms["posterior_batch and marginals"] / ms["auto, batch"], 3, at_most=True)
    target("compiling and the first call", table["auto"].first / 1e3, 0.2, " s", at_most=True)
    return {job.name: table}


def diagram_contenders():
    return [ours.single(ITEMS), ours.batch(ITEMS), ours.loop(ITEMS), ours.posterior(ITEMS), ours.posterior(ITEMS, True)]


def post_modular(tables, modulus, rest, network):
    most = sum(map(max, tables)) // modulus
    network.AddVariable("quotient", range(most + 1))
    terms = [(i, digit, amount) for i, table in enumerate(tables) for digit, amount in enumerate(table)]
    terms += [(len(tables), quotient, -modulus * quotient) for quotient in range(most + 1)]
    network.AddGeneralizedLinearConstraint(terms, "==", rest)


def documents(data):
    load_kernels()
    rng, tables = np.random.default_rng(0), {}
    for name, (rule, adds, modulus, rest) in CHECKS.items():
        drawn = rng.integers(10, size=(2 * modulus * ITEMS, len(adds)), dtype=np.int8)
        truth = drawn[np.array(adds)[np.arange(len(adds)), drawn].sum(1) % modulus == rest][:ITEMS].astype(int)
        job = Job(name, over_digits(len(adds), rule), handwritten(data, truth))
        if "IBAN" in name:
            # The peers know only the remainder, so they would also take the check digits 00, 01 and 99.
            best = peers.residues(ITEMS, adds, modulus, rest).start(job)
            job.logits = job.logits[[2 <= np.dot(best(item)[:2], [10, 1]) <= 98 for item in range(len(truth))]]
        others = [peers.residues(ITEMS, adds, modulus, rest), peers.cpmpy_by_hand(100)]
        others.append(peers.toulbar2(300, functools.partial(post_modular, adds, modulus, rest)))
        tables |= judge(job, race(job, diagram_contenders() + others))

    amounts, places = rng.integers(2000, size=(ITEMS, 5)), [1000, 100, 10, 1]
    truth = np.c_[amounts, amounts.sum(1)][..., None] // places % 10
    build = over_digits((6, 4), lambda lines: sum(map(rules.number, lines[:5])) == rules.number(lines[5]))
    job = Job("invoice, five amounts and their total", build, handwritten(data, truth))
    weights = places * 5 + [-place for place in places]
    linear = peers.toulbar2(300, lambda network: network.AddLinearConstraint(weights, list(range(24)), "==", 0))
    return tables | judge(job, race(job, [*diagram_contenders(), peers.cpmpy_by_hand(100), linear]))


def tree(data):
    load_kernels()
    outputs = np.load(data / "outputs/imclef07a.npz")
    probs, parent = outputs["probs"], outputs["parent"]

    def build():
        nodes = cp.boolvar(shape=len(parent), name="node")
        return cp.Model(rules.hierarchy(nodes, parent, single_path=True)), nodes

    job = Job("label tree, 96 nodes", build, np.stack([np.log1p(-probs), np.log(probs)], axis=-1))
    return judge(job, race(job, [*diagram_contenders(), peers.cpmpy_by_hand(100)]))


def matching(data):
    tables = {}
    for n, items in (20, 2000), (200, 50):

        def build(n=n):
            picks = cp.intvar(0, n - 1, shape=n, name="pick")
            return cp.Model(cp.AllDifferent(picks)), picks

        job = Job(f"{n} by {n} matching", build, np.random.default_rng(0).normal(size=(items, n, n)))
        others = [peers.scipy_matching(items)] + [peers.cpmpy_by_hand(30)] * (n == 20)
        tables[job.name] = table = race(job, [ours.single(items), ours.batch(items), *others])
        target("auto beyond twice SciPy", table["auto"].mean - 2 * table["SciPy"].mean, 0.1, " ms", at_most=True)
    return tables


def _timed(work, pipe):
    start = time.perf_counter()
    answer = work()
    pipe.send((time.perf_counter() - start, answer))


def tags(data):
    load_kernels()
    outputs = np.load(data / "outputs/wikigold_ner.npz")
    labels, sentences = ji.Labels(outputs["classes"]), np.split(outputs["logits"], outputs["offsets"][1:-1])
    barred = np.array([[0 if b[0] != "I" or a[1:] == b[1:] else -np.inf for b in labels] for a in labels])

    def build(length):
        variables = labels.variables(length, name="tag")
        return ji.compile(cp.Model(rules.bio(variables, labels)), variables)

    def ragged(build):
        results = ji.solve_ragged(build, [ji.Scores(logits=z) for z in sentences], progress=False)
        return [result.log_likelihood for result in results]

    def best_of_three(work):
        return min(isolated(_timed, work) for _ in range(3))

    cold = best_of_three(lambda: ragged(build))
    ready = {length: build(length) for length in set(map(len, sentences))}
    warm = best_of_three(lambda: ragged(ready.get))
    plain = best_of_three(lambda: [peers.viterbi(z, barred, barred[labels["O"]]) for z in sentences])
    for z, found, score in zip(sentences, plain[1], cold[1], strict=True):
        logs = z - np.logaddexp.reduce(z.astype(float), axis=1, keepdims=True)
        assert abs(logs[np.arange(len(z)), found].sum() - score) < 1e-5
    print(f"\nWikiGold, {len(sentences):,} sentences\n| method | ms for all |\n| --- | --- |")
    rows = {"solve_ragged, compiling each length": cold, "solve_ragged, compiled": warm, "NumPy Viterbi loop": plain}
    for name, (seconds, _) in rows.items():
        print(f"| {name} | {short(1e3 * seconds)} |")
    target("compiling included, against Viterbi", plain[0] / cold[0], 1)
    target("compiled, against Viterbi", plain[0] / warm[0], 2)

    seconds = [best_of_three(lambda n=n: build(n) and None)[0] for n in (500, 5000)]
    target("compiling 5,000 tokens", seconds[1], 0.2, " s", at_most=True)
    target("compiling 5,000 tokens against 500", seconds[1] / seconds[0], 12, at_most=True)
    return {}
