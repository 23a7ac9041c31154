"""Visual sudoku: against general solvers, hand-tuned ones, and at scale."""

import resource
import sys
import time
from pathlib import Path

import cpmpy as cp
import numpy as np
import ours
import peers
from harness import Job, isolated, race, short, target

import jointinf as ji

sys.path.append(str(Path(__file__).resolve().parents[1] / "examples" / "visual_sudoku"))

from boards import deal, read_boards


def build(box=3):
    n = box * box
    cells = cp.intvar(1, n, shape=(n, n), name="cell")
    boxes = [cells[i : i + box, j : j + box] for i in range(0, n, box) for j in range(0, n, box)]
    return cp.Model([cp.AllDifferent(unit) for unit in [*cells, *cells.T, *boxes]]), cells


def job_for(data, strength, givens, name, **options):
    outputs = np.load(data / f"outputs/mnist_{strength}.npz")
    logits = outputs["logits"][deal(givens, outputs["labels"], seed=0)]
    return Job(f"{name}, {strength} outputs", build, logits, givens > 0, range(10), options)


def post_units(network):
    for unit in UNITS:
        network.AddAllDifferent(unit, encoding="hungarian")


UNITS = peers.sudoku_units()


def satnet(data):
    givens, tables = read_boards(data / "sudoku/satnet_10000.txt.gz").givens[:1000], {}
    for strength, goal in ("strong", 20), ("weak", 15), ("poor", 5):
        job = job_for(data, strength, givens, "SATNet boards")
        contenders = [ours.single(1000), ours.batch(1000), ours.loop(1000)]
        contenders += [ours.single(1000, "cpsat"), peers.tuned_cpsat(1000)]
        contenders += [ours.single(300, "rc2", time_limit=peers.RC2_PATIENCE), peers.tuned_rc2(300)]
        contenders += [peers.toulbar2(100, post_units), peers.cpmpy_by_hand(50)]
        tables[job.name] = table = race(job, contenders)
        ms = {name: figures.mean for name, figures in table.items()}
        target("auto against the faster tuned solver", min(ms["CP-SAT, tuned"], ms["RC2, tuned"]) / ms["auto"], goal)
        target("cpsat against its tuned form", ms["CP-SAT, tuned"] / ms["cpsat"], 0.8)
        target("rc2 against its tuned form", ms["RC2, tuned"] / ms["rc2"], 0.8)
        if strength == "weak":
            target("auto against CPMpy by hand", ms["CPMpy by hand"] / ms["auto"], 200)
            target("auto against toulbar2", ms["toulbar2"] / ms["auto"], 100)
            target("ji.solve beyond problem.solve", ms["ji.solve"] - ms["auto"], 0.2, " ms", at_most=True)
    return tables


def seventeen(data):
    boards = read_boards(data / "sudoku/rrn_test_18000.txt.gz")
    boards = boards.select((boards.givens > 0).sum((1, 2)) == 17)
    job = job_for(data, "weak", boards.givens, "17-clue boards", unique=True)
    # One round without the uniqueness check answers another question, so the optima differ.
    table = race(job, [ours.single(1000), peers.cpmpy_by_hand(50)], agree=False)
    model, cells = build()
    results = ji.compile(model, cells).solve_batch(ours.scores(job, slice(None)), unique=True, progress=False)
    solved = (results.value(cells, fill=0) == boards.solutions).all((1, 2)).mean()
    target("boards solved", 100 * solved, 98, "%")
    target("unique against one round of CPMpy by hand", table["CPMpy by hand"].mean / table["auto"].mean, 3)
    return {job.name: table}


def _large(job, count, pipe):
    problem, items = ji.compile(*build()), np.arange(count) % len(job.logits)
    scores = ours.scores(job, items)
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    solved = problem.solve_batch(scores, progress=False).solved.sum()
    pipe.send(
        (solved, time.perf_counter() - start, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024)
    )


def scale(data):
    job = job_for(data, "weak", read_boards(data / "sudoku/satnet_10000.txt.gz").givens, "10,000 boards")
    print("\nLarge batches of SATNet boards, weak outputs\n| boards | seconds | extra MB |\n| --- | --- | --- |")
    figures = {count: isolated(_large, job, count) for count in (10_000, 100_000)}
    for solved, seconds, memory in figures.values():
        print(f"| {solved:,} | {short(seconds)} | {short(memory)} |")
    target("time for ten times the boards", figures[100_000][1] / figures[10_000][1], 11, at_most=True)
    target("memory for 100,000 boards", figures[100_000][2], 1000, " MB", at_most=True)

    model, cells = build()
    problem, scores, seconds, answers = ji.compile(model, cells), ours.scores(job, slice(None)), [], []
    for n_jobs in 1, 2, 2:
        start = time.perf_counter()
        results = problem.solve_batch(scores, n_jobs=n_jobs, progress=False)
        seconds.append(time.perf_counter() - start)
        answers.append(results.value(cells))
    assert all((answer == answers[0]).all() for answer in answers)
    target("two workers, the call that starts them", seconds[0] / seconds[1], 1.6)
    target("two workers, a later call", seconds[0] / seconds[2], 1.6)
    return {}
