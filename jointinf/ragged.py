"""Items of different lengths, as one batch for each length."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, Unpack

import cpmpy as cp

from jointinf.inputs.request import Options
from jointinf.inputs.sequences import Group, grouped
from jointinf.problem import Problem, built, compile
from jointinf.results.posterior import Empty, Posterior
from jointinf.results.result import Result
from jointinf.runtime.progress import progress_bar


def solve_ragged(
    build: Callable[[int], Problem],
    items: Any,
    mask: Any = None,
    *,
    n_jobs: int | None = 1,
    progress: bool | None = None,
    **options: Unpack[Options],
) -> list[Result]:
    """Solve items of different lengths, such as sentences. Items of one length are solved as a batch.

    Args:
        build: Returns the `Problem` for a length. It is called once for each length that occurs, except 0.
        items: Each item's scores, as an array or `Scores`, with the length as the first axis. With `mask`, one
            padded array or `Scores` for all items.
        mask: Booleans, or zeros and ones, of shape (items, places). The places that are off are removed before
            the rules apply, so the places on either side of them are neighbours.
        n_jobs: As for `Problem.solve_batch`.
        progress: As for `Problem.solve_batch`.
        **options: As for `solve`, the same for every item.

    Returns:
        A result for each item, in order, about its kept places. With none, the result is optimal and empty.
    """
    batches = list(_batches(build, items, mask, options))
    results: dict[int, Result] = {}
    with progress_bar(sum(len(group.indices) for _, group, _ in batches), progress, "item") as bar:
        for problem, group, own in batches:
            solved = problem.solve_batch(group, n_jobs=n_jobs, progress=False, **own)
            results.update(zip(group.indices, solved, strict=True))
            bar.update(len(solved))
    return [results[index] for index in range(len(results))]


def posterior_ragged(
    build: Callable[[int], Problem], items: Any, mask: Any = None, *, given: Any = None, weights: Any = None
) -> list[Posterior]:
    """The exact distribution over each item's readings. The arguments are those of `solve_ragged`.

    Raises:
        TooLargeError: If a model has no small circuit.
    """
    posteriors: dict[int, Posterior] = {}
    for problem, group, own in list(_batches(build, items, mask, {"given": given, "weights": weights})):
        if group.length:
            batch = problem.posterior_batch(group, given=own["given"], weights=own["weights"])
        else:
            batch = Empty(problem.solve_batch(group, progress=False), group.width)
        posteriors.update({index: batch[at] for at, index in enumerate(group.indices)})
    return [posteriors[index] for index in range(len(posteriors))]


def _batches(
    build: Callable[[int], Problem], items: Any, mask: Any, options: Options
) -> Iterator[tuple[Problem, Group, Options]]:
    """Each group of items with its problem and options, checked."""

    @cache
    def problem_for(length: int) -> Problem:
        return built(build(length)) if length else compile(cp.Model(), [])

    for group in grouped(items, mask, lambda length: problem_for(length).variables):
        yield problem_for(group.length), group, options if group.length else Options()
