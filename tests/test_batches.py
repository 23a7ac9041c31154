"""Batches: their arrays, their workers and their progress bar."""

import os
from dataclasses import dataclass
from pathlib import Path

import cpmpy as cp
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster

import jointinf as ji
from jointinf.search.bestfirst import BestFirst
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
