"""Texts on real OCR output: accuracy, and speed beside other decoders and beside the recogniser itself."""

import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from string import digits
from typing import NamedTuple

import cpmpy as cp
import numpy as np
import ocr_peers as peers
from harness import isolated, short, target
from ocr_lines import ALPHABET, load, prepare, recogniser, shipped, stored

import jointinf as ji
from jointinf import fields


def lone(make):
    return lambda: (text := make(), [text])


def payment():
    total, cash, change = texts = [fields.amount(name=name) for name in ("total", "cash", "change")]
    return cp.Model(total.number() + change.number() == cash.number()), texts


def receipt():
    """Three times quantity, price and amount; then 20% VAT with halves rounded up, and the total."""
    texts, model = [], cp.Model()
    for row in range(3):
        quantity = fields.amount(name=f"quantity{row}", decimals=0, digits=2, signed=False)
        price, amount = (fields.amount(name=f"{name}{row}", signed=False) for name in ("price", "amount"))
        model += quantity.number() * price.number() == amount.number()
        texts += [quantity, price, amount]
    vat, total = (fields.amount(name=name, signed=False) for name in ("vat", "total"))
    net = cp.sum([amount.number() for amount in texts[2::3]])
    model += [vat.number() == (20 * net + 50) // 100, total.number() == net + vat.number()]
    return model, [*texts, vat, total]


class Job(NamedTuple):
    file: str
    build: Callable
    """Gives the model, and the text of each of an item's lines."""
    floor: float
    """The percentage of items that must be wholly right, to within a point."""
    characters: str = ""
    """For a job of one line, those that the peers decode."""


BARCODE, DATE = lone(fields.ean13), lone(lambda: fields.date("%d/%m/%Y", years=range(2000, 2100)))
FIVE = lone(lambda: fields.iban(["DE", "FR", "GB", "IT", "NL"]))
JOBS = {
    "barcodes, as scanned": Job("sroie_ean_scan", BARCODE, 99.3, digits),
    "barcodes, 8 px": Job("sroie_ean_8px", BARCODE, 81.9, digits),
    "dates, as scanned": Job("sroie_date_scan", DATE, 100, digits + "/"),
    "dates, 8 px": Job("sroie_date_8px", DATE, 92, digits + "/"),
    "VINs": Job("rendered_vin", lone(fields.vin), 76.5, "".join(peers.VIN_VALUES)),
    "IBANs, five countries": Job("rendered_iban", FIVE, 85.7, peers.ALPHANUMERIC),
    "IBANs, all countries": Job("rendered_iban", lone(fields.iban), 85.7, peers.ALPHANUMERIC),
    "passport lines": Job("rendered_mrz", lone(fields.mrz), 80, peers.ALPHANUMERIC + "<"),
    "total, cash and change, as scanned": Job("sroie_change_scan", payment, 99.6),
    "total, cash and change, 8 px": Job("sroie_change_8px", payment, 93.5),
    "receipts of 11 fields": Job("rendered_receipt", receipt, 100),
}
KALDI = {
    "barcodes, as scanned": (peers.barcode_sums, 1.5),
    "barcodes, 8 px": (peers.barcode_sums, 1.5),
    "VINs": (peers.vin_sums, 5),
}


class Ours:
    """A job's compiled problem. Each call goes from arrays to strings, so `Frames` is made on the clock."""

    def __init__(self, build):
        model, self.texts = build()
        self.problem = ji.compile(model, self.texts) if len(self.texts) > 1 else ji.compile(model)

    def solve(self, lines, labels=ALPHABET):
        frames = [ji.Frames(probs, labels=labels) for probs in lines]
        return self.problem.solve(dict(zip(self.texts, frames, strict=True)))

    def strings(self, lines, labels=ALPHABET):
        if len(lines) == 1:
            return [self.line(lines[0], labels)]
        result = self.solve(lines, labels)
        return [result.value(text) if result else None for text in self.texts]

    def line(self, probs, labels=ALPHABET):
        result = self.problem.solve(ji.Frames(probs, labels=labels))
        return result.value(self.texts[0]) if result else None

    def batch(self, lines):
        results = self.problem.solve_batch([ji.Frames(probs, labels=ALPHABET) for probs in lines], progress=False)
        return list(results.value(self.texts[0], fill=""))


def side_by_side(works):
    """For each name's function and inputs, the answers and milliseconds. They take turns; the best pass counts."""
    answers = {name: [work(item) for item in items] for name, (work, items) in works.items()}
    passes = {name: [] for name in works}
    for _ in range(3):
        for name, (work, items) in works.items():
            if np.sum(passes[name]) < 3000:
                passes[name].append([clocked(work, item)[1] for item in items])
    return answers, {name: np.array(min(times, key=sum)) for name, times in passes.items()}


def clocked(work, *args):
    start = time.perf_counter()
    return work(*args), 1e3 * (time.perf_counter() - start)


def table(title, header, rows):
    print(f"\n{title}\n| {' | '.join(header)} |\n{'| --- ' * len(header)}|")
    for row in rows:
        print("|", " | ".join(short(cell) if isinstance(cell, float) else str(cell) for cell in row), "|", flush=True)


def percent(found, truth):
    return 100 * np.mean([a == b for a, b in zip(found, truth, strict=True)])


def accuracy(items_of):
    rows = []
    for name, job in JOBS.items():
        ours, (items, truth) = Ours(job.build), items_of(job)
        results = [ours.solve(item) for item in items]
        found = [[result.value(text) for text in ours.texts] if result else None for result in results]
        before = percent([list(map(peers.greedy, item)) for item in items], truth)
        proved = 100 * np.mean([result.status == "optimal" for result in results])
        rows.append([name, len(items), before, percent(found, truth), proved])
    table("Percent of items", ["lines", "items", "greedy: wholly right", "under the rules", "proved optimal"], rows)
    for name, *_, right, _ in rows:
        target(f"wholly right, {name}", right, round(JOBS[name].floor - 1, 1), "%")
    target("proved optimal, on the worst file", min(row[-1] for row in rows), 99, "%")


def decoders(items_of):
    rows, ms, likelier = [], {}, 0
    for name, job in JOBS.items():
        if not job.characters:
            continue
        ours, (lines, truth) = Ours(job.build), ([first for first, *_ in part] for part in items_of(job))
        works = {"jointinf": (ours.line, lines), "jointinf, batch": (ours.batch, [lines])}
        works["pyctcdecode"] = peers.beam_and_filter(ours.texts[0], job.characters), lines
        if name in KALDI:
            works["Kaldi"] = peers.kaldi(*KALDI[name][0]()), lines
        answers, ms[name] = side_by_side(works)
        (answers["jointinf, batch"],) = answers["jointinf, batch"]
        for method, found in answers.items():
            for probs, mine, other in zip(lines, answers["jointinf"], found, strict=True):
                if other and other != mine:
                    scores = [peers.log_likelihood(s, probs, job.characters) if s else -np.inf for s in (mine, other)]
                    likelier += scores[1] > scores[0] + 1e-4
            times = ms[name][method]
            spread = [np.median(times), times.max()] if len(times) == len(lines) else ["", ""]
            agree = percent(found, answers["jointinf"])
            rows.append([name, method, percent(found, truth), agree, times.sum() / len(lines), *spread])
    table("One line", ["lines", "method", "% right", "% as jointinf", "mean ms", "median ms", "worst ms"], rows)

    def ratio(figure, name, theirs, ours="jointinf"):
        return figure(ms[name][theirs]) / figure(ms[name][ours])

    for name, (_, goal) in KALDI.items():
        target(f"{name}, median against Kaldi", ratio(np.median, name, "Kaldi"), goal)
    name = "barcodes, as scanned"
    target(f"{name}, a batch against Kaldi", ratio(np.sum, name, "Kaldi", "jointinf, batch"), 3)
    for name in ms:
        target(f"{name}, mean against pyctcdecode", ratio(np.mean, name, "pyctcdecode"), 2)
    target("lines on which another decoder found a likelier string", float(likelier), 0, "", at_most=True)
    for figure in np.median, np.mean:
        every, five = (figure(ms[f"IBANs, {some} countries"]["jointinf"]) for some in ("all", "five"))
        target(f"IBANs of all countries against five, {figure.__name__}", every / five, 3, at_most=True)


def tied(items_of):
    """The recogniser's time depends on a line's width alone, which is 8 pixels for each frame."""
    net, rows = recogniser(threads=1), []

    @functools.cache
    def recognising(frames):
        return min(clocked(net.frames, np.zeros((3, 48, 8 * frames), np.float32))[1] for _ in range(3))

    for name, job in JOBS.items():
        if not job.characters:
            items = items_of(job).probs
            ours = side_by_side({name: (Ours(job.build).strings, items)})[1][name]
            theirs = [sum(recognising(len(probs)) for probs in item) for item in items]
            rows.append([name, np.median(theirs), np.median(ours), ours.mean(), ours.max()])
    table("Several lines, one core each", ["lines", "recogniser: median ms", "jointinf", "mean ms", "worst ms"], rows)
    for name, theirs, ours, *_ in rows:
        target(f"{name}, share of the recogniser's time", 100 * ours / theirs, 10, "%", at_most=True)


def full_output(items_of):
    """Each item is decoded straight after it is recognised, so with cold caches, as in a real pipeline."""
    net, rows = recogniser(threads=1), []
    for (kind, items), build in zip(shipped().items(), (BARCODE, DATE, payment), strict=True):
        ours, times = Ours(build), []
        for paths in items * 4:
            frames, theirs = clocked(net.frames, [prepare(load(path)) for path in paths])
            lines, labels = [line.data for line in frames], frames[0].vocabulary.labels
            times.append((theirs, clocked(ours.strings, lines, labels)[1]))
        rows.append([kind, len(labels), *np.median(times[len(items) :], axis=0)])
    table("The example's lines, one core each", ["item", "columns", "recogniser: median ms", "jointinf"], rows)
    for kind, _, theirs, ours in rows:
        target(f"{kind} on all columns, share of the recogniser's time", 100 * ours / theirs, 10, "%", at_most=True)


def _from_the_start(name, path, count):
    """Runs in a new interpreter, and prints the seconds to compile the job, and then those of each item."""
    items = stored(path, count).probs
    ours, ready = clocked(Ours, JOBS[name].build)
    print(ready / 1e3, *(clocked(ours.strings, item)[1] / 1e3 for item in items))


def first_calls(path_of, count):
    rows = []
    for name in "barcodes, as scanned", "IBANs, all countries", "total, cash and change, as scanned":
        code = f"import ocr; ocr._from_the_start({name!r}, {str(path_of(JOBS[name]))!r}, {count})"
        with tempfile.TemporaryDirectory() as cache:
            for state in "empty", "filled":
                env = {**os.environ, "NUMBA_CACHE_DIR": cache}
                printed = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parent, env=env)
                ready, *seconds = map(float, printed.split())
                rows.append([name, state, ready, seconds[0], max(seconds), sum(seconds)])
    header = ["lines", "Numba's cache", "to be ready", "first item", "slowest item", "all items"]
    table("Seconds in a new process, after the imports", header, rows)
    target("IBANs of all countries, ready", max(row[2] for row in rows if "IBAN" in row[0]), 1, " s", at_most=True)


def ocr(data, count=None):
    """`count` limits the items of each file, for a quick look."""

    def path_of(job):
        return data.resolve() / f"ctc/{job.file}.npz"

    def run(part, pipe):
        pipe.send([part(lambda job: stored(path_of(job), count))])

    # Each in its own process, which keeps Numba and onnxruntime out of the suites that fork from this one.
    for part in accuracy, decoders, tied, full_output:
        if isolated(run, part) is None:
            print(f"MISSED {part.__name__}: it stalled")
    first_calls(path_of, count)
    return {}
