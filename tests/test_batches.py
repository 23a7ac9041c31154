"""Batches: their arrays, their workers and their progress bar."""

import itertools
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path

import cpmpy as cp
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from joblib.parallel import LokyBackend

import jointinf as ji
from jointinf.search.bestfirst import BestFirst
from jointinf_rc2 import RC2
from models import noisy_boards, sudoku

MODEL, CELLS = sudoku()
LOGITS, FILLED = noisy_boards(150, noise=1.0)
# With few clues the completions are open, so any dependence on earlier items would show.
FILLED[::2, 3:] = False
SCORES = ji.Scores(logits=LOGITS, observed=FILLED)


@dataclass(frozen=True)
class Witness:
    """A real backend that logs where it compiles, and can make any process but one die."""

    log: Path
    survivor: int | None = None
    name = "witness"

    def compile(self, rules):
        with self.log.open("a") as log:
            print(os.getpid(), file=log)
        if self.survivor not in (None, os.getpid()):
            os._exit(1)
        return BestFirst().compile(rules)


@pytest.fixture(params=["loky", "dask"])
def workers(request, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    if request.param == "loky":
        yield
        return
    import dask

    settings = {"distributed.scheduler.allowed-failures": 0}
    with (
        dask.config.set(settings),
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        yield


def test_workers_compile_once_give_identical_results_and_report_a_death(workers, tmp_path):
    problem = ji.compile(MODEL, CELLS, backend=Witness(tmp_path / "log"))
    alone, spread = (problem.solve_batch(SCORES, n_jobs=n) for n in (1, 2))
    assert (spread.value(CELLS) == alone.value(CELLS)).all()
    assert [r.corrections for r in spread] == [r.corrections for r in alone]
    compilers = (tmp_path / "log").read_text().split()
    assert 1 < len(compilers) == len(set(compilers))

    doomed = ji.compile(MODEL, CELLS, backend=Witness(tmp_path / "log", os.getpid()))
    with pytest.raises(ji.BackendError, match="worker died"):
        doomed.solve_batch(SCORES, n_jobs=2)


class Counting(LokyBackend):
    """joblib's processes, with a count of the tasks that went to them."""

    tasks = 0

    def submit(self, *arguments, **options):
        self.tasks += 1
        return super().submit(*arguments, **options)


@pytest.mark.parametrize("route", ["search", "sweep", "assignment", "parts"])
def test_auto_gives_identical_results_on_workers(route):
    x = cp.intvar(0, 5, shape=6, name="x")
    rules = {"sweep": cp.sum(x) == 9, "assignment": cp.AllDifferent(x), "parts": x[:3] < x[3:]}
    # Rounding makes ties, among which a worker must choose as this process does.
    scores = ji.Scores(logits=np.random.default_rng(0).normal(size=(20_000, 6, 6)).round())
    model, cells, scores = (cp.Model(rules[route]), x, scores) if route in rules else (MODEL, CELLS, SCORES)
    problem = ji.compile(model, cells)
    with joblib.parallel_config(backend=(pool := Counting())):
        alone, spread = (problem.solve_batch(scores, n_jobs=n) for n in (1, 2))
    assert pool.tasks > 1
    assert (spread.value(cells) == alone.value(cells)).all()
    assert (spread.log_likelihood == alone.log_likelihood).all()


SCRIPT = """
import cpmpy as cp, numpy as np, jointinf as ji
from jointinf_rc2 import RC2

flags = cp.boolvar(shape=2, name="flag")
for edition in "first", "second":
    class Mine:
        name = "mine"

        def compile(self, rules, edition=edition):
            solver = RC2().compile(rules)
            solver.name = edition
            return solver

    problem = ji.compile(cp.Model(flags[0] != flags[1]), flags, backend=Mine())
    results = problem.solve_batch(np.tile([0.9, 0.8], (8, 1)), n_jobs=2)
    print(*{result.backend for result in results}, results.value(flags).sum(0))
"""


def test_a_backend_from_the_users_script_runs_on_workers_as_it_was_last_defined(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=120)
    assert done.stdout.splitlines() == ["first [8 0]", "second [8 0]"], done.stderr


def test_a_backend_that_cannot_be_pickled_is_named(tmp_path):
    with (tmp_path / "log").open("w") as file:
        backend = Witness(tmp_path / "log")
        vars(backend)["file"] = file
        with pytest.raises(TypeError, match=r"Witness.*cannot be sent to workers"):
            ji.compile(MODEL, CELLS, backend=backend).solve_batch(SCORES, n_jobs=2)


@dataclass(frozen=True)
class Doomed:
    """On a worker it says that it has started, waits until it is told to go on, and dies at its 40th item."""

    folder: Path
    survivor: int
    name = "doomed"

    def compile(self, rules):
        solver = RC2().compile(rules)
        if os.getpid() != self.survivor:
            (self.folder / "started").touch()
            while not (self.folder / "go").exists():
                time.sleep(0.02)
            minimise, calls = solver.minimise, itertools.count(1)
            solver.minimise = lambda *query: minimise(*query) if next(calls) < 40 else os._exit(1)
        return solver


@pytest.mark.parametrize("workers", ["dask"], indirect=True)
def test_a_batch_on_dask_still_hears_of_a_death_after_another_has_ended(workers, tmp_path):
    pool, flags = joblib.parallel.get_active_backend()[0], cp.boolvar(shape=2, name="flag")
    first, second = pool.client.nthreads()
    model, probs = cp.Model(flags[0] != flags[1]), np.tile([0.9, 0.8], (64, 1))

    def solve(backend, worker):
        pool.submit_kwargs = {"workers": [worker], "allow_other_workers": False}
        with joblib.parallel_config(backend=pool):
            return ji.compile(model, flags, backend=backend).solve_batch(probs, n_jobs=2)

    # A daemon, so that a batch that hangs fails the test and not the whole run.
    threads = ThreadPool(1)
    doomed = threads.apply_async(solve, (Doomed(tmp_path, os.getpid()), first))
    while not (tmp_path / "started").exists() and not doomed.ready():
        time.sleep(0.02)
    assert solve("bestfirst", second).value(flags).sum(0).tolist() == [64, 0]
    (tmp_path / "go").touch()
    with pytest.raises(ji.BackendError, match="worker died"):
        doomed.get(20)
    threads.close()


def test_a_batch_equals_its_items_solved_alone():
    problem = ji.compile(MODEL, CELLS)
    results = problem.solve_batch(SCORES)
    for i in range(-20, 0):
        alone = problem.solve(ji.Scores(logits=LOGITS[i], observed=FILLED[i]))
        assert results[i].log_likelihood == results.log_likelihood[i] == pytest.approx(alone.log_likelihood)
        assert results[i].corrections == alone.corrections


def test_an_item_without_an_answer_does_not_spoil_the_others():
    flags = cp.boolvar(shape=2, name="flag")
    results = ji.compile(cp.Model(flags[0] != flags[1]), flags).solve_batch([[0.9, 0.6], [1, 1], [0.1, 0.8]])
    assert results.status.tolist() == ["optimal", "infeasible", "optimal"]
    assert results.solved.tolist() == [True, False, True]
    assert results.value(flags, fill=-1).tolist() == [[1, 0], [-1, -1], [0, 1]]
    assert results.to_frame()["corrections"].tolist() == [1, 0, 0]
    assert repr(results) == "Results(3 items, 2 optimal, 1 infeasible)"
    with pytest.raises(ji.NoSolutionError, match=r"fill=.*item 1"):
        results.value(flags)


def test_an_empty_batch_has_empty_results():
    results = ji.compile(MODEL, CELLS).solve_batch(np.zeros((0, 9, 9, 9)))
    assert (len(results), results.value(CELLS).shape, len(results.to_frame())) == (0, (0, 9, 9), 0)


def test_the_bar_shows_when_asked_and_never_in_a_log(capsys, monkeypatch):
    monkeypatch.setattr("jointinf.runtime.progress.PATIENCE", 0)
    problem = ji.compile(MODEL, CELLS)
    problem.solve_batch(SCORES)
    assert capsys.readouterr().err == ""
    problem.solve_batch(SCORES, progress=True)
    assert "150/150" in capsys.readouterr().err
