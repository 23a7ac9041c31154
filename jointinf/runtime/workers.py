"""Solve chunks on joblib's workers: local processes, or a Dask or Ray cluster."""

import pickle
import warnings
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import lru_cache
from inspect import GEN_SUSPENDED, getgeneratorstate
from threading import Lock

import cloudpickle  # type: ignore[import-untyped]
import joblib

from jointinf.backend import Backend
from jointinf.deadline import holding_ctrl_c, with_one_ctrl_c
from jointinf.engines import Engine
from jointinf.engines.choose import engine_for
from jointinf.engines.diagnose import answer_afresh
from jointinf.errors import BackendError
from jointinf.inputs.costs import Evidence
from jointinf.inputs.request import Goal
from jointinf.model.form import Rules
from jointinf.results.record import Record
from jointinf.runtime.private import own_pool

_compiling = Lock()


@dataclass(frozen=True)
class _Model:
    """What a worker compiles. Equal ones share an engine."""

    rules: bytes
    backend: Backend | None = field(compare=False)
    """joblib sends it, with its class if that is defined in a script or a notebook."""
    fingerprint: bytes
    """The backend's settings, and the code of such a class, which may be edited between two batches."""


def on_workers(
    rules: Rules, backend: Backend | None, parts: list[Evidence], goal: Goal, n_jobs: int | None
) -> Iterator[Record]:
    """A record for each part, in order."""
    model, pool = _Model(pickle.dumps(rules), backend, _fingerprint(backend)), own_pool()
    streaming = pool.supports_return_generator
    run = joblib.Parallel(n_jobs, pool, "generator" if streaming else "list", batch_size=1, max_nbytes=None)
    tasks = (joblib.delayed(_work)(model, part, goal) for part in parts)
    try:
        # joblib shares its processes between calls. If starting or stopping them is cut short, the next call hangs.
        with ExitStack() as stack:
            if streaming:
                with holding_ctrl_c():
                    stack.callback(_stop, outcomes := run(tasks))
            else:
                outcomes = iter(with_one_ctrl_c(lambda: run(tasks)))
            while isinstance(outcome := with_one_ctrl_c(lambda: next(outcomes, None)), Record):
                yield outcome
    except Exception as error:
        raise BackendError(
            f"A worker died, or could not be reached or load its task, so the batch has no results "
            f"({type(error).__name__}, shown above). If it ran out of memory, use fewer workers. "
            "On a cluster, each worker needs jointinf and the backend installed."
        ) from error
    if outcome is not None:
        raise outcome


def _stop(outcomes: Generator[object, None, None]) -> None:
    """Cancel the tasks that are left. joblib warns of that, as if it were an oversight."""
    if getgeneratorstate(outcomes) == GEN_SUSPENDED:
        with holding_ctrl_c(), warnings.catch_warnings(action="ignore", category=UserWarning):
            outcomes.close()


def _fingerprint(backend: Backend | None) -> bytes:
    try:
        return bytes(cloudpickle.dumps(backend))
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"The backend {backend!r} cannot be sent to workers: {error}. "
            "Keep only settings on it, and make the rest in its `compile`; or use n_jobs=1."
        ) from error


def _work(model: _Model, evidence: Evidence, goal: Goal) -> Record | Exception:
    """Runs on a worker. Our own errors come back as values, so that any raised one is the worker's."""
    try:
        with _compiling:
            engine = _engine(model)
        return answer_afresh(engine, evidence, goal)
    except Exception as error:
        return error


@lru_cache(maxsize=4)
def _engine(model: _Model) -> Engine:
    return engine_for(pickle.loads(model.rules), model.backend)
