"""Time limits hold while Numba compiles. Each program runs with an empty cache, where compiling takes seconds."""

import os
import subprocess
import sys
import textwrap

import pytest

MARGIN = 1.0
"""Generous, for a busy machine, yet below what compiling takes."""

START = """
import os, time
import numpy as np
import cpmpy as cp
import jointinf as ji
from jointinf.circuit.kernels import decay
from jointinf.deadline import Deadline, TimeUp

rng, costs, masses = np.random.default_rng(0), np.arange(5.0), np.empty(5)

def timed(call):
    start = time.monotonic()
    result = call()
    assert time.monotonic() - start < 0.05 + MARGIN, time.monotonic() - start
    return result
"""


def run(program, cache):
    source = f"MARGIN = {MARGIN}\n{START}{textwrap.dedent(program)}"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    done = subprocess.run([sys.executable, "-c", source], env=environment, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_limited_call_is_interpreted_or_ends_and_a_fork_and_the_exit_wait_for_the_kernel(tmp_path):
    run(
        """
        assert not timed(lambda: decay.ready(Deadline(0.01), costs, masses))
        timed(lambda: decay.for_work(0.001, Deadline(0.01))(costs, masses))
        assert np.allclose(masses, np.exp(-costs))
        try:
            timed(lambda: decay.for_work(60, Deadline(0.01))(costs, masses))
            raise AssertionError("A minute's work was left to the interpreter.")
        except TimeUp:
            pass
        if hasattr(os, "fork"):
            if not (child := os.fork()):
                os._exit(int(not decay.ready(Deadline(100), costs, masses)))
            assert os.waitpid(child, 0)[1] == 0
        assert decay.ready(Deadline(100), costs, masses)
        costs.flags.writeable = False
        assert not decay.ready(Deadline(0), costs, masses)
        """,
        tmp_path,
    )
    assert len(list(tmp_path.rglob("*decay*.nbc"))) == 2


@pytest.mark.parametrize(
    "setup",
    [
        """
        text = ji.Text(r"[A-F]{2}\\d{6}", name="code")
        frames = ji.Frames(rng.dirichlet(np.full(17, 0.05), 24), labels=["", *"0123456789ABCDEF"])
        problem = ji.compile(text)
        call = lambda: problem.confidence(frames, time_limit=0.05)
        """,
        """
        x = cp.intvar(0, 8, shape=(9, 9))
        problem = ji.compile(cp.Model([cp.AllDifferent(line) for line in [*x, *x.T]]), x, backend="bestfirst")
        probs = 0.7 * np.eye(9)[np.add.outer(range(9), range(9)) % 9] + 0.3 / 9
        problem.confidence(probs, tolerance=1)
        call = lambda: problem.confidence(probs, tolerance=0, time_limit=0.05)
        """,
    ],
    ids=["strings", "bounds"],
)
def test_every_call_of_a_long_run_keeps_its_limit_and_the_kernels_get_compiled(setup, tmp_path):
    loop = """
        from pathlib import Path
        cache = Path(os.environ["NUMBA_CACHE_DIR"])
        while not [*cache.rglob("*search*.nbc"), *cache.rglob("*explore*.nbc")]:
            found = timed(call)
            assert 0 <= found.lower <= found.upper <= 1
        """
    run(setup + loop, tmp_path)
