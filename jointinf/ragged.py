"""`solve_ragged`: items of different lengths, as one batch for each length."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sized
from typing import Any, NamedTuple, Unpack

from jointinf.inputs.columns import column_values, unpack
from jointinf.inputs.request import Options
from jointinf.problem import Problem
from jointinf.results.result import Result
from jointinf.runtime.progress import progress_bar
from jointinf.scores import Scores


class _Kind(NamedTuple):
    """What items must share to be solved together."""

    shape: tuple[int, ...]
    logits: bool
    values: Any
    floor: float
    masked: bool


def solve_ragged(
    build: Callable[[int], Problem],
    items: Iterable[Any],
    *,
    n_jobs: int | None = 1,
    progress: bool | None = None,
    **options: Unpack[Options],
) -> list[Result]:
    """Solve items of different lengths, such as sentences. Items of one length are solved as a batch.

    Args:
        build: Returns the `Problem` for a length. It is called once for each length that occurs.
        items: Each item's scores, as an array or `Scores`, with the length as the first axis.
        n_jobs: As for `Problem.solve_batch`.
        progress: As for `Problem.solve_batch`.
        **options: As for `solve`, the same for every item.

    Returns:
        A result for each item, in order.
    """
    problems: dict[int, Problem] = {}
    groups: dict[_Kind, list[tuple[int, Any, Any]]] = defaultdict(list)
    for index, item in enumerate(items):
        scores = item if isinstance(item, Scores) else Scores(item)
        raw = scores.logits if scores.probs is None else scores.probs
        if not (length := len(raw) if isinstance(raw, Sized) else 0):
            raise ValueError(f"Item {index} is not an array of scores with a length of at least 1.")
        if length not in problems:
            problems[length] = _checked(build(length), options)
        variables = problems[length]._reader.whole.members
        data, names = unpack(raw, variables)
        values = column_values(scores.values, names, f"item {index}", variables[0])
        observed = None if scores.observed is None else unpack(scores.observed, variables)[0]
        kind = _Kind(data.shape, scores.probs is None, values, scores.floor, observed is not None)
        groups[kind].append((index, data, observed))
    results: dict[int, Result] = {}
    with progress_bar(sum(map(len, groups.values())), progress, "item") as bar:
        for kind, members in groups.items():
            problem = problems[kind.shape[0]]
            indices, arrays, masks = zip(*members, strict=True)
            data, observed = unpack(arrays, [])[0], unpack(masks, [])[0] if kind.masked else None
            # For a length of 1 CPMpy makes a bare variable, not an array.
            if not problem._reader.whole.shape:
                data, observed = data[:, 0], None if observed is None else observed[:, 0]
            probs, logits = (None, data) if kind.logits else (data, None)
            scores = Scores(probs, logits=logits, values=kind.values, observed=observed, floor=kind.floor)
            results.update(zip(indices, problem._solve_batch(scores, options, n_jobs, False, indices), strict=True))
            bar.update(len(indices))
    return [results[index] for index in range(len(results))]


def _checked(problem: Problem, options: Options) -> Problem:
    if not isinstance(problem, Problem):
        raise TypeError(f"build must return a Problem, from compile(), not {type(problem).__name__}.")
    # The options must make sense for one item: an item axis would run over a group that the caller never sees.
    problem._reader.read([], options, False)
    return problem
