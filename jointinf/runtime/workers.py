"""Solve chunks on joblib's workers: local processes, or a Dask or Ray cluster."""

import pickle
import warnings
from collections.abc import Callable, Generator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import lru_cache
from inspect import GEN_SUSPENDED, getgeneratorstate
from threading import Lock
from typing import TypeVar

import cloudpickle  # type: ignore[import-untyped]
import joblib

from jointinf.backend import Backend
from jointinf.deadline import holding_ctrl_c, with_one_ctrl_c
from jointinf.engines.pipeline import Pipeline
from jointinf.errors import BackendError
from jointinf.inputs.costs import Evidence
from jointinf.runtime.private import own_pool

T = TypeVar("T")

_compiling = Lock()


@dataclass(frozen=True)
class _Model:
    """What a worker compiles. Equal ones share a pipeline."""

    flat: bytes
    """The rules, and the places of their factors."""
    backend: Backend | None = field(compare=False)
    """joblib sends it, with its class if that is defined in a script or a notebook."""
    fingerprint: bytes
    """The backend's settings, and the code of such a class, which may be edited between two batches."""


def on_workers(
    task: Callable[[Pipeline, Evidence], T], pipeline: Pipeline, parts: list[Evidence], n_jobs: int | None
) -> Generator[T, None, None]:
    """What the task gives for each part, in order."""
    flat, backend = pickle.dumps((pipeline.rules, pipeline.places)), pipeline.backend
    model, pool = _Model(flat, backend, _fingerprint(backend)), own_pool()
    streaming = pool.supports_return_generator
    run = joblib.Parallel(n_jobs, pool, "generator" if streaming else "list", batch_size=1, max_nbytes=None)
    tasks = (joblib.delayed(_work)(task, model, part) for part in parts)
    try:
        # joblib shares its processes between calls. If starting or stopping them is cut short, the next call hangs.
        with ExitStack() as stack:
            if streaming:
                with holding_ctrl_c():
                    stack.callback(_stop, outcomes := run(tasks))
            else:
                outcomes = iter(with_one_ctrl_c(lambda: run(tasks)))
            while not isinstance(outcome := with_one_ctrl_c(lambda: next(outcomes, None)), Exception | None):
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


def _work(task: Callable[[Pipeline, Evidence], T], model: _Model, evidence: Evidence) -> T | Exception:
    """Runs on a worker. Our own errors come back as values, so that any raised one is the worker's."""
    try:
        with _compiling:
            pipeline = _pipeline(model)
        return task(pipeline, evidence)
    except Exception as error:
        return error


@lru_cache(maxsize=4)
def _pipeline(model: _Model) -> Pipeline:
    rules, places = pickle.loads(model.flat)
    return Pipeline(rules, places, model.backend)
