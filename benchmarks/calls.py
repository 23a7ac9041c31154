"""The other public calls, and behaviour over long runs."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time

import numpy as np
import ours
import psutil
import sudoku
import wide
from harness import short, target

import jointinf as ji


def milliseconds(work, count):
    start = time.perf_counter()
    for i in range(count):
        work(i)
    return 1e3 * (time.perf_counter() - start) / count


def import_time():
    code = "import time, cpmpy; t = time.perf_counter(); import jointinf; print(time.perf_counter() - t)"
    # -E ignores any setting that would stop Python from caching bytecode, as an installation does.
    return 1e3 * min(float(subprocess.check_output([sys.executable, "-E", "-c", code])) for _ in range(5))


FRESH = """
import sys, time, cpmpy as cp, numpy as np
probs = np.random.default_rng(0).dirichlet(np.ones(10), size=(int(sys.argv[1]), 16))
start = time.perf_counter()
import jointinf as ji
digits = cp.intvar(0, 9, shape=16, name="digit")
ji.compile(cp.Model(ji.rules.luhn(digits)), digits).solve_batch(probs)
print(time.perf_counter() - start)
"""


def fresh_process(items, cached):
    """Seconds from `import jointinf` to a batch of card numbers, with Numba's cache filled or empty."""
    with tempfile.TemporaryDirectory() as empty:
        settings = os.environ | ({} if cached else {"NUMBA_CACHE_DIR": empty})
        command = [sys.executable, "-c", FRESH, str(items)]
        return min(float(subprocess.check_output(command, env=settings)) for _ in range(1 + cached))


def interruption(work):
    """Seconds from a Ctrl-C to the KeyboardInterrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    threading.Timer(2, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
    start = time.perf_counter()
    try:
        work()
    except KeyboardInterrupt:
        return time.perf_counter() - start - 2
    raise AssertionError("The work ended before it could be interrupted.")


def calls(data):
    givens = sudoku.read_boards(data / "sudoku/satnet_10000.txt.gz").givens[:1000]
    job, (model, cells) = sudoku.job_for(data, "weak", givens, "SATNet boards"), sudoku.build()
    problem = ji.compile(model, cells)
    with tempfile.TemporaryDirectory() as folder:
        works = {
            "compile, auto": lambda i: ji.compile(model, cells),
            "compile, bestfirst": lambda i: ji.compile(model, cells, backend="bestfirst"),
            "solve, unique": lambda i: problem.solve(ours.scores(job, i), unique=True),
            "solve, top_k=1": lambda i: problem.solve(ours.scores(job, i), top_k=1),
            "solve, then value and corrections": lambda i: (
                (r := problem.solve(ours.scores(job, i))).value(cells).size + len(r.corrections)
            ),
            "k_best, k=10": lambda i: problem.k_best(ours.scores(job, i), 10),
            "explain": lambda i: problem.explain(ours.scores(job, i)),
            "export, WCNF": lambda i: problem.export(f"{folder}/item.wcnf", ours.scores(job, i)),
            "export, MiniZinc": lambda i: problem.export(f"{folder}/item.mzn", ours.scores(job, i)),
        }
        ms = {name: milliseconds(work, 100) for name, work in works.items()}
    if "minizinc" in ji.available_backends():
        slow = ji.compile(model, cells, backend="minizinc")
        ms["solve, minizinc"] = milliseconds(lambda i: slow.solve(ours.scores(job, i)), 20)
    print(f"\n{job.name}\n| call | mean ms |\n| --- | --- |")
    print(*[f"| {name} | {short(figure)} |" for name, figure in ms.items()], sep="\n")
    target("explain", ms["explain"], 50, " ms", at_most=True)
    target("finding that no diagram fits", ms["compile, auto"] - ms["compile, bestfirst"], 20, " ms", at_most=True)
    target("import, beyond CPMpy's", import_time(), 50, " ms", at_most=True)

    print("\n| card numbers, in a fresh process | seconds | with an empty cache |\n| --- | --- | --- |")
    for items in 1, 100, 2000, 100_000:
        print(f"| {items:,} | {short(fresh_process(items, True))} | {short(fresh_process(items, False))} |")

    def stretch():
        spent = milliseconds(lambda i: problem.solve(ours.scores(job, i % 1000), unique=True), 20_000)
        return spent, psutil.Process().memory_info().rss / 2**20

    first, *_, last = [stretch() for _ in range(10)]
    target("the last 20,000 of 200,000 solves against the first", last[0] / first[0], 1.1, at_most=True)
    target("memory gained over them", last[1] - first[1], 10, " MB", at_most=True)

    rng = np.random.default_rng(0)
    hard = ji.Scores(logits=wide.simulated(rng, wide.grid(rng, 4) - 1, 16, 0.3)[0])
    for backend in ji.available_backends():
        stuck = ji.compile(*sudoku.build(4), backend=backend)
        target(f"Ctrl-C on {backend}", interruption(lambda p=stuck: p.k_best(hard, 1000)), 1, " s", at_most=True)
    many = ours.scores(job, np.arange(50_000) % 1000)
    for n in 1, 2:
        seconds = interruption(lambda n=n: problem.solve_batch(many, n_jobs=n, progress=False))
        target(f"Ctrl-C on a batch, n_jobs={n}", seconds, 1, " s", at_most=True)
    return {}
