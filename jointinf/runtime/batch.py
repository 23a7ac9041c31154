"""Cut a batch into fixed chunks, and solve them here or on joblib's workers."""

from collections.abc import Iterator

from jointinf.backend import Backend
from jointinf.engines import Engine
from jointinf.engines.diagnose import answer_afresh
from jointinf.inputs.costs import Evidence
from jointinf.inputs.request import Goal
from jointinf.results.record import Record
from jointinf.runtime.progress import progress_bar

CHUNK_CELLS = 2**21
"""A chunk's costs have at most this many entries."""

CHUNKS = 16
"""A batch is cut into about this many chunks where their size allows, so that workers stay evenly busy."""


def chunks(evidence: Evidence, engine: Engine) -> list[Evidence]:
    """The cuts depend on the model and the batch alone, so that `n_jobs` cannot change an answer."""
    n, (fewest, most) = len(evidence), engine.chunk
    size = max(1, min(max(fewest, -(-n // CHUNKS)), most, CHUNK_CELLS // max(1, engine.rules.n_slots)))
    if 0 < n <= size:
        return [evidence]
    parts = [evidence.part(slice(start, start + size)) for start in range(0, n, size)]
    # A bad row late in the batch must not cost the work on all items before it.
    for part in parts:
        part.check(engine.rules)
    return parts


def solve_chunks(
    engine: Engine,
    backend: Backend | None,
    evidence: Evidence,
    goal: Goal,
    n_jobs: int | None,
    progress: bool | None,
) -> list[Record]:
    """A record for each chunk, in order."""
    parts = chunks(evidence, engine)
    if len(parts) == 1 and not progress:
        return [answer_afresh(engine, parts[0], goal)]
    if n_jobs == 1:
        solved: Iterator[Record] = (answer_afresh(engine, part, goal) for part in parts)
    else:
        from jointinf.runtime.workers import on_workers

        solved = on_workers(engine.rules, backend, parts, goal, n_jobs)
    records = []
    with progress_bar(len(evidence), progress, "item") as bar:
        for record in solved:
            records.append(record)
            bar.update(len(record.verdicts))
    return records
