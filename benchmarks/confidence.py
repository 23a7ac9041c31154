"""Proved confidence where no circuit fits: how often the bounds close, how fast, and whether they can be trusted."""

import argparse
import itertools
import time
from pathlib import Path

import cpmpy as cp
import numpy as np
import ours
import peers
import sudoku
from harness import Job, isolated, short, target
from matplotlib.figure import Figure
from scipy.stats import binomtest
from wide import ACCURACY, relations, simulated

import jointinf as ji
from jointinf.calibration import MatrixScaling
from jointinf.search.bounds import kernels

TOLERANCE = 0.01
PEER_ITEMS = 10


def tracks(rng):
    """Thirty tracks take one of thirty detections each, or 0 for a miss."""

    def build():
        picks = cp.intvar(0, 30, shape=30, name="pick")
        return cp.Model(cp.AllDifferentExcept0(picks)), picks

    return build, (rng.permutation(30) + 1) * (rng.random(30) > 0.15)


def matching(rng):
    def build():
        picks = cp.intvar(0, 15, shape=16, name="pick")
        return cp.Model(cp.AllDifferent(picks)), picks

    return build, rng.permutation(16)


def simulated_job(name, make, kind, items):
    rng = np.random.default_rng(0)
    build, truth = make(rng)[:2]
    size = build()[1].flat[0].ub + 1
    drawn = (simulated(rng, truth, size, ACCURACY[kind]) for _ in itertools.count())
    logits = np.array(list(itertools.islice(itertools.chain.from_iterable(drawn), items)))
    return Job(f"{name}, {kind} scores", build, logits)


def _bounds(job, pipe):
    problem, widths, seconds = ji.compile(*job.build()), [], []
    # Load the kernels before the clock starts, as a long run soon would.
    kernels.begin.compiled(), kernels.explore.compiled()
    problem.confidence(ours.scores(job, 0))
    for item in range(len(job.logits)):
        start = time.perf_counter()
        found = problem.confidence(ours.scores(job, item), tolerance=TOLERANCE)
        seconds.append(time.perf_counter() - start)
        widths.append(found.upper - found.lower)
    pipe.send((100 * np.mean(np.array(widths) <= TOLERANCE), 1e3 * np.array(seconds)))


def _cpmpy(job, pipe):
    solve, start = peers.cpmpy_by_hand(PEER_ITEMS).start(job), time.perf_counter()
    for item in range(PEER_ITEMS):
        solve(item)
    pipe.send(1e3 * (time.perf_counter() - start) / PEER_ITEMS)


def satnet_givens(data, count):
    return sudoku.read_boards(data / "sudoku/satnet_10000.txt.gz").givens[:count]


def confidence(data):
    # Each job, with the percentage of items that must close, and how many times faster than CPMpy it must be.
    rows = [
        (sudoku.job_for(data, "strong", satnet_givens(data, 1000), "SATNet boards"), 99, None),
        (sudoku.job_for(data, "weak", satnet_givens(data, 500), "SATNet boards"), 90, 2),
        (sudoku.job_for(data, "poor", satnet_givens(data, 15), "SATNet boards"), None, None),
        (simulated_job("30 tracks with misses", tracks, "sharp", 200), 90, 1),
        (simulated_job("15 entities with relations", relations, "sharp", 200), 90, 1),
        (simulated_job("16 by 16 matching", matching, "sharp", 200), 90, None),
        (simulated_job("16 by 16 matching", matching, "flat", 15), None, None),
    ]
    for job, share, speed in rows:
        (closed, ms), peer = isolated(_bounds, job), isolated(_cpmpy, job)
        print(f"\n{job.name}\n| items | % within {TOLERANCE} | mean ms | median ms | worst ms | one CPMpy solve, ms |")
        print("| --- " * 6 + "|")
        print(f"| {len(ms)} |", " | ".join(map(short, [closed, ms.mean(), np.median(ms), ms.max(), peer])), "|")
        if share:
            target(f"bounds within {TOLERANCE}", closed, share, "%")
        if speed:
            target("against one CPMpy solve", peer / ms.mean(), speed)
    return {}


def trust(data, picture):
    """On 3,000 weak boards, count those whose lower bound reaches each threshold, and the misread ones among them."""
    outputs, givens = np.load(data / "outputs/mnist_weak.npz"), satnet_givens(data, 3000)
    scaler = MatrixScaling().fit(outputs["val_logits"], outputs["val_labels"])
    logits = scaler.transform(sudoku.job_for(data, "weak", givens, "SATNet boards").logits)
    (model, cells), scores = sudoku.build(), ji.Scores(logits=logits, values=range(10), observed=givens > 0)
    problem = ji.compile(model, cells)
    print("| tolerance | boards within it | accepted from | accepted | misread among them | expected, at most |")
    print("| --- " * 6 + "|")
    for tolerance in TOLERANCE, TOLERANCE / 10:
        found = problem.confidence_batch(scores, tolerance=tolerance)
        wrong = ((found.best.value(cells) != givens) & (givens > 0)).any((1, 2))
        closed = np.mean(found.upper - found.lower <= tolerance)
        for threshold in 0, 0.9, 0.99:
            kept = found.lower >= threshold
            counts = f"{kept.sum():,} ({kept.mean():.1%}) | {wrong[kept].sum()} ({wrong[kept].mean():.2%})"
            print(f"| {tolerance} | {closed:.2%} | {threshold} | {counts} | {(1 - found.lower[kept]).sum():.1f} |")
    reliability(1 - found.lower, wrong).savefig(picture, dpi=110)


def reliability(risks, wrong):
    """Misread boards against the risk that their lower bounds allow, on log axes, since most risks are small."""
    bins = np.digitize(risks, [0.01, 0.03, 0.1, 0.3])
    groups = [bins == number for number in np.unique(bins)]
    claimed, seen = (np.array([each[group].mean() for group in groups]) for each in (risks, wrong))
    spans = np.array([binomtest(wrong[group].sum(), group.sum()).proportion_ci() for group in groups])
    figure = Figure(figsize=(5.5, 5), layout="constrained")
    axes = figure.subplots()
    axes.plot([5e-4, 1], [5e-4, 1], color="0.3", linestyle="--", linewidth=1, label="as claimed")
    axes.errorbar(claimed, seen, abs(spans.T - seen), fmt="o", capsize=3, label="seen, with a 95% interval")
    for x, y, group in zip(claimed, seen, groups, strict=True):
        label = f"{wrong[group].sum()} of {group.sum():,}"
        axes.annotate(label, (x, y), (7, -16), textcoords="offset points", size=9)
    axes.set(xscale="log", yscale="log", xlim=(5e-4, 2.5), ylim=(5e-4, 2.5), title="3,000 weak boards, calibrated")
    axes.set(xlabel="claimed risk, 1 - lower (mean of a bin)", ylabel="share of boards misread")
    axes.legend(loc="upper left", frameon=False)
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=trust.__doc__)
    parser.add_argument("data", type=Path, help="the data folder that docs/data.md describes")
    parser.add_argument("--picture", type=Path, default=Path("docs/img/confidence.png"))
    args = parser.parse_args()
    trust(args.data, args.picture)
