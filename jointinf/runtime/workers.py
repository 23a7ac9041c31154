"""Solve chunks on joblib's workers: local processes, or a Dask or Ray cluster."""

import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import lru_cache
from threading import Lock
from typing import Any

import joblib

from jointinf.backend import Backend
from jointinf.engines import Engine
from jointinf.engines.choose import engine_for
from jointinf.engines.diagnose import answer_afresh
from jointinf.errors import BackendError
from jointinf.inputs.costs import Evidence
from jointinf.inputs.request import Goal
from jointinf.model.form import Rules
from jointinf.results.record import Record

_compiling = Lock()


def on_workers(
    rules: Rules, backend: Backend | None, parts: list[Evidence], goal: Goal, n_jobs: int | None
) -> Iterator[Record]:
    """A record for each part, in order."""
    model, pool = pickle.dumps((rules, backend)), joblib.parallel.get_active_backend()[0]
    form = "generator" if pool.supports_return_generator else "list"
    run = joblib.Parallel(n_jobs, return_as=form, batch_size=1, max_nbytes=None)
    try:
        with _reporting_failures(pool):
            for outcome in run(joblib.delayed(_work)(model, part, goal) for part in parts):
                if isinstance(outcome, Exception):
                    break
                yield outcome
            else:
                return
    except Exception as error:
        raise BackendError(
            f"A worker died or could not be reached, so the batch has no results ({type(error).__name__}). "
            "If it ran out of memory, lower n_jobs."
        ) from error
    raise outcome


@contextmanager
def _reporting_failures(pool: Any) -> Iterator[None]:
    """joblib's Dask backend never calls back for a task whose worker died, and would wait for ever."""
    if type(pool).__name__ != "DaskDistributedBackend":
        yield
        return

    def submit(task: Any, callback: Callable[[Any], None]) -> Future[Any]:
        def report(done: Future[Any]) -> None:
            if (error := done.exception()) is not None:
                callback(error)

        future: Future[Any] = type(pool).submit(pool, task, callback)
        future.add_done_callback(report)
        return future

    pool.submit = submit
    try:
        yield
    finally:
        vars(pool).pop("submit", None)


def _work(model: bytes, evidence: Evidence, goal: Goal) -> Record | Exception:
    """Runs on a worker. Our own errors come back as values, so that any raised one is the worker's."""
    try:
        with _compiling:
            engine = _engine(model)
        return answer_afresh(engine, evidence, goal)
    except Exception as error:
        return error


@lru_cache(maxsize=4)
def _engine(model: bytes) -> Engine:
    return engine_for(*pickle.loads(model))
