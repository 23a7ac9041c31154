"""The public calls on texts, candidates, factors, ragged items and training: at a usual size, and ten times that.

Each runs in a process of its own that may allocate 2 GB. The inputs are made up, and serve no other benchmark.
"""

import functools
import resource
import string
import tempfile
import time

import cpmpy as cp
import numpy as np
import pandas as pd
from harness import isolated, load_kernels, short, target
from wide import calibrated

import jointinf as ji

CAP = 2**31
BATCH = 8
LABELS = ["", *string.digits, *string.ascii_uppercase, "."]
TAGS = ji.Labels(["O", *[f"{edge}-{kind}" for kind in "PLOM" for edge in "BI"]])


def frames_of(rng, text):
    """A character in every other frame, read 97% right."""
    columns = np.array([column for char in text for column in (LABELS.index(char), 0)])
    return ji.Frames(logits=calibrated(rng, columns[None], len(LABELS), 0.97)[0], labels=LABELS)


def common(model, variables, scores, many, factors=None):
    """The calls that every kind of problem has."""
    problem = ji.compile(model, variables, factors=factors)
    return {
        "compile": lambda: ji.compile(model, variables, factors=factors),
        "ji.solve": lambda: ji.solve(model, scores, factors=factors),
        "solve": lambda: problem.solve(scores),
        "solve_batch": lambda: problem.solve_batch(many, progress=False),
        "k_best(5)": lambda: problem.k_best(scores, 5),
        "confidence": lambda: problem.confidence(scores),
        "confidence_batch": lambda: problem.confidence_batch(many, progress=False),
        "explain": lambda: problem.explain(scores),
        "describe": problem.describe,
    }, problem


def one_text(rng, n):
    text = ji.Text(rf"([A-Z]{{2}}\d{{3}}){{{n // 5}}}", name="code")
    truth = "".join(rng.choice(list(string.ascii_uppercase if i % 5 < 2 else string.digits)) for i in range(n))
    many = [frames_of(rng, truth) for _ in range(BATCH)]
    return common(text, None, many[0], many)[0]


def tied_texts(rng, n):
    texts, cents = [ji.fields.amount(name=f"amount{i}") for i in range(n)], rng.integers(100, 9999, size=n - 1)
    model = cp.Model(cp.sum([text.number() for text in texts[1:]]) == texts[0].number())
    printed = [f"{amount // 100}.{amount % 100:02}" for amount in [cents.sum(), *cents]]
    many = {text: [frames_of(rng, line) for _ in range(BATCH)] for text, line in zip(texts, printed, strict=True)}
    return common(model, texts, {text: lines[0] for text, lines in many.items()}, many)[0]


def candidates(rng, n):
    amounts, truth = cp.intvar(0, 10**8, shape=n, name="amount"), rng.integers(10**5, size=n)
    truth[0] = truth[1:].sum()

    def row(true):
        probs = np.exp(calibrated(rng, np.zeros(1, dtype=int), 10, 0.95)[0])
        return dict(zip((true + 7 * np.arange(10) ** 3).tolist(), probs / probs.sum(), strict=True))

    many = {amount: [row(true) for _ in range(BATCH)] for amount, true in zip(amounts, truth, strict=True)}
    model = cp.Model(cp.sum(amounts[1:]) == amounts[0])
    return common(model, amounts, {amount: rows[0] for amount, rows in many.items()}, many)[0]


def tag_logits(rng, n, items):
    truth = np.concatenate([[[0], [1, 2], [3], [0, 0], [5, 6, 6], [7, 8]][i] for i in rng.integers(6, size=n)])[:n]
    return calibrated(rng, np.array([truth] * items), len(TAGS), 0.9), truth


def factors(rng, n):
    tags, logits = TAGS.variables(n, name="tag"), tag_logits(rng, n, BATCH)[0]
    pairs = ji.Factor((tags[:-1], tags[1:]), rng.normal(size=(9, 9)))
    own = [pairs, ji.Soft(cp.Count(tags, 1) >= 1, penalty=2.0)]
    scores, many = (tags, ji.Scores(logits=logits[0])), ji.Scores(logits=logits)
    calls, problem = common(cp.Model(ji.rules.bio(tags, TAGS)), tags, scores, many, own)
    table = pd.DataFrame(logits[0], columns=list(TAGS)).iloc[:, ::-1]
    return calls | {
        "solve, from a DataFrame": lambda: problem.solve(ji.Scores(logits=table)),
        "posterior": lambda: problem.posterior(scores).marginals(tags),
        "to_frame": problem.solve_batch(many, progress=False).to_frame,
        "export": lambda: problem.export(f"{tempfile.gettempdir()}/jointinf-benchmark.wcnf", scores),
    }


@functools.cache
def tagging(length):
    tags = TAGS.variables(length, name="tag")
    return ji.compile(cp.Model(ji.rules.bio(tags, TAGS)), tags)


def ragged(rng, n):
    import torch

    torch.set_num_threads(1)
    (logits, truth), mask = tag_logits(rng, n, BATCH), np.arange(n) < rng.integers(n // 2, n, size=(BATCH, 1))
    tensor, labels = torch.tensor(logits, requires_grad=True), torch.tensor(np.array([truth] * BATCH))
    return {
        "solve_ragged": lambda: ji.solve_ragged(tagging, ji.Scores(logits=logits), mask=mask),
        "posterior_ragged": lambda: ji.posterior_ragged(tagging, ji.Scores(logits=logits), mask=mask),
        "nn.log_evidence": lambda: ji.nn.log_evidence(tagging(n), tensor).sum().backward(),
        "nn.log_prob": lambda: ji.nn.log_prob(tagging, tensor, labels, mask=torch.tensor(mask)).sum().backward(),
    }


def searched(rng, n):
    """Exams in six slots, of which each clashes with about six others."""
    slots, truth = cp.intvar(0, 5, shape=n, name="slot"), rng.integers(6, size=n)
    clashes = [slots[a] != slots[b] for a, b in rng.integers(n, size=(4 * n, 2)) if truth[a] != truth[b]]
    logits = calibrated(rng, np.array([truth] * BATCH), 6, 0.97)
    return common(cp.Model(clashes), slots, (slots, ji.Scores(logits=logits[0])), ji.Scores(logits=logits))[0]


KINDS = {
    "a text, by characters": (one_text, 20),
    "amounts and their total, by texts": (tied_texts, 3),
    "candidates, by fields": (candidates, 5),
    "a CRF with a soft rule, by tokens": (factors, 40),
    "padded tags, by tokens": (ragged, 40),
    "a timetable, by exams": (searched, 60),
}


def measure(make, n, pipe):
    """For each call, milliseconds for the first and for the best of the next few; and the peak megabytes."""
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    figures = {}
    for name, call in make(np.random.default_rng(1), n).items():
        times = []
        while len(times) < 2 or (len(times) < 6 and sum(times) < 500):
            start = time.perf_counter()
            call()
            times.append(1e3 * (time.perf_counter() - start))
        figures[name] = times[0], min(times[1:])
    pipe.send((figures, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024))


def surface(data):
    load_kernels()
    growths = {}
    for kind, (make, n) in KINDS.items():
        (usual, _), (large, memory) = (isolated(measure, make, size) for size in (n, 10 * n))
        print(f"\n{kind}; {short(memory)} MB at most\n| call | {n}: first, later ms | {10 * n} |\n| --- | --- | --- |")
        for name in usual:
            print(
                "|", " | ".join([name, *[", ".join(map(short, own[name])) for own in (usual, large)]]), "|", flush=True
            )
            growths[f"{name} on {kind}"] = large[name][1] / usual[name][1]
    target(f"time for ten times the size, {max(growths, key=growths.get)}", max(growths.values()), 30, at_most=True)
    return {}
