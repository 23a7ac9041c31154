"""Cut a batch into fixed chunks, and solve them here or on joblib's workers."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import TypeVar

import numpy as np

from jointinf.deadline import holding_ctrl_c
from jointinf.engines import Engine
from jointinf.engines.pipeline import Pipeline
from jointinf.inputs.costs import Evidence
from jointinf.runtime.progress import progress_bar

T = TypeVar("T")

CHUNK_CELLS = 2**21
"""A chunk's costs have at most this many entries."""

CHUNKS = 16
"""A batch is cut into about this many chunks where their size allows, so that workers stay evenly busy."""

CHOICES = 32, 256
"""The fewest and most items of a chunk that has texts or candidates."""


def chunks(evidence: Evidence, pipeline: Pipeline, engine: Engine | None) -> list[Evidence]:
    """The cuts depend on the model and the batch alone, so that `n_jobs` cannot change an answer.

    Items with choices have no `engine` in common.
    """
    n, (fewest, most) = len(evidence), CHOICES if engine is None else engine.traits[1:3]
    size = max(
        1,
        min(
            max(fewest, -(-n // CHUNKS)),
            most,
            CHUNK_CELLS // max(1, (engine.rules if engine else pipeline.lowered).n_slots),
        ),
    )
    if 0 < n <= size:
        return [evidence]
    parts = [evidence.part(slice(start, start + size)) for start in range(0, n, size)]
    # A bad row late in the batch must not cost the work on all items before it.
    for part in parts:
        part.check(pipeline.rules)
    return parts


def on_chunks(
    task: Callable[[Pipeline, Evidence], T],
    pipeline: Pipeline,
    evidence: Evidence,
    n_jobs: int | None,
    progress: bool | None,
) -> list[T]:
    """What a picklable task gives for each chunk, in order."""
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise ValueError(f"n_jobs must be a number of workers, or -1 for all cores, not {n_jobs!r}.")
    parts = chunks(evidence, pipeline, None if evidence.choices else pipeline.engine)
    if len(parts) == 1 and not progress:
        return [task(pipeline, parts[0])]
    if n_jobs == 1:
        outcomes: Generator[T, None, None] = (task(pipeline, part) for part in parts)
    else:
        with holding_ctrl_c():
            from jointinf.runtime.workers import on_workers

        outcomes = on_workers(task, pipeline, parts, n_jobs)
    found = []
    with closing(outcomes), progress_bar(len(evidence), progress, "item") as bar:
        for outcome, part in zip(outcomes, parts, strict=True):
            found.append(outcome)
            bar.update(len(part))
    return found
