"""`python ctrl_c.py SCENE ROUNDS`: send this process bursts of Ctrl-C during long calls. See test_ctrl_c.py."""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import cpmpy as cp
import numpy as np
import psutil

import jointinf as ji
from jointinf.deadline import with_one_ctrl_c
from models import market_split, noisy_boards, pigeons, sudoku

# A thread could not send a signal while native code holds the interpreter's lock.
PRESSER = """
import os, signal, sys, time
for line in sys.stdin:
    for pause in line.split():
        time.sleep(float(pause))
        os.kill(int(sys.argv[1]), signal.SIGINT)
    print(flush=True)
"""


def search(backend):
    model, picks = market_split()
    problem = ji.compile(model, picks, backend=backend)
    probs = np.random.default_rng(0).random(picks.shape)
    return lambda: problem.solve(probs), lambda: problem.solve(np.ones(picks.shape)).status == "infeasible"


def workers():
    model, picks = market_split()
    problem = ji.compile(model, picks, backend="rc2")
    hard, easy = np.random.default_rng(0).random((4, *picks.shape)), np.ones((2, *picks.shape))
    return (
        lambda: problem.solve_batch(hard, n_jobs=2),
        lambda: problem.solve_batch(easy, n_jobs=2).status.tolist() == ["infeasible"] * 2,
    )


def short_searches():
    """Most of the time goes to making and freeing solvers."""
    (model, cells), (logits, _) = sudoku(), noisy_boards(1)
    problems = [ji.compile(model, cells, backend=name) for name in ("rc2", "cpsat", "bestfirst", "auto")]

    def solve():
        return [round(problem.solve(ji.Scores(logits=logits[0])).log_likelihood, 4) for problem in problems]

    expected = solve()
    return solve, lambda: solve() == expected


def compiling():
    flags, switch = cp.boolvar(shape=6000, name="flag"), cp.boolvar(name="switch")
    model = cp.Model(switch.implies(cp.sum(flags) <= 2400))

    def solve():
        return ji.solve(model, {switch: 0.9}, given=(flags, np.ones(6000, int)), backend="rc2")

    return lambda: ji.compile(model, flags, backend="rc2"), lambda: not solve().value(switch)


def explain():
    """Solving and explaining each run out of time, until zeros make both easy."""
    model, sits = pigeons(12)
    problem, probs = ji.compile(model, sits, backend="rc2"), np.full(sits.shape, 0.5)
    probs[0] = 0
    return lambda: problem.explain(np.full(sits.shape, 0.5), time_limit=0.05), lambda: problem.explain(probs).conflict


def export():
    flags, path = cp.boolvar(shape=6000, name="flag"), Path(tempfile.gettempdir(), "item.wcnf")
    problem = ji.compile(cp.Model(cp.sum(flags) <= 2400), flags, backend="rc2")

    def write():
        problem.export(path, np.full(6000, 0.6))
        return path.read_bytes()

    expected = write()
    return write, lambda: write() == expected


def bursts(long_call, usable, rounds, presser):
    rng, armed, stopped = random.Random(0), False, 0

    def handler(number, frame):
        # Presses that come after the call has ended would only interrupt this script.
        while armed and frame is not None:
            if frame.f_code is repeat.__code__:
                raise KeyboardInterrupt
            frame = frame.f_back

    def repeat():
        print(
            rng.uniform(0.01, 0.25), *[0.03 * rng.random() ** 3 for _ in range(rng.choice([1, 8]))], file=presser.stdin
        )
        presser.stdin.flush()
        while True:
            long_call()

    signal.signal(signal.SIGINT, handler)
    for _ in range(rounds):
        try:
            armed = True
            repeat()
        except KeyboardInterrupt:
            armed, stopped = False, stopped + 1
        presser.stdout.readline()
        assert signal.getsignal(signal.SIGINT) is handler
        assert signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, [])
        for thread in threading.enumerate():
            if thread.name == "jointinf":
                thread.join(1)
                assert not thread.is_alive()
        assert not [child for child in psutil.Process().children() if child.name() == "minizinc"]
    assert usable()
    return {"stopped": stopped}


def own_handler():
    (model, picks), heard = market_split(), []
    problem = ji.compile(model, picks, backend="rc2")
    signal.signal(signal.SIGINT, lambda *_: heard.append(time.monotonic()))
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    result = problem.solve(np.full(picks.shape, 0.4), time_limit=1)
    return {"heard": len(heard), "reason": result.reason}


def clean_up():
    steps = []

    def work():
        try:
            signal.raise_signal(signal.SIGINT)
            steps.append("went on")
        finally:
            signal.raise_signal(signal.SIGINT)
            steps.append("cleaned up")

    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with_one_ctrl_c(work)
    except KeyboardInterrupt:
        steps.append("raised")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    return steps


def main(scene, rounds):
    if single := {"own_handler": own_handler, "clean_up": clean_up}.get(scene):
        return single()
    scenes = {"compile": compiling} | {f.__name__: f for f in (workers, short_searches, explain, export)}
    calls = scenes[scene]() if scene in scenes else search(scene)
    command = [sys.executable, "-c", PRESSER, str(os.getpid())]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as presser:
        return bursts(*calls, int(rounds), presser)


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
