"""Check a call's arguments, and sort its items into groups that have one problem each."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, int64

from jointinf.inputs.costs import Evidence
from jointinf.inputs.given import plain_given
from jointinf.inputs.request import Options, Reader
from jointinf.inputs.sequences import Group
from jointinf.model.objective import Given
from jointinf.model.private import Variable
from jointinf.nn.arguments import Head, numbers_of, place_mask
from jointinf.nn.wiring import Wiring, wired
from jointinf.problem import Problem, built, inner_parts
from jointinf.runtime.arrays import Bools, Ints, as_array
from jointinf.scores import Scores

_WIRINGS: WeakKeyDictionary[Problem, dict[Any, Wiring]] = WeakKeyDictionary()
"""A training loop makes the same call at each step."""


class SubBatch(NamedTuple):
    """Consecutive items that have the same problem."""

    wiring: Wiring
    n_items: int
    given: Given | None


class Work(NamedTuple):
    """A checked call. The heads hold the rows of each sub-batch in turn."""

    heads: list[Head]
    sub_batches: list[SubBatch]
    weights: Any
    n_items: int
    complain: Callable[[], None]
    """Raises on the first row of logits that is not sound."""
    order: Ints | None = None
    """With a mask: the item at each position in the groups. Those with no places are left out."""
    kept: Ints | None = None
    """With a mask: where each kept place lies among all places of all items."""


def whole(problem: Problem, heads: list[Head], given: Any, weights: Any) -> Work:
    """All items as one group."""
    if not isinstance(problem, Problem):
        advice = "A build function needs mask=." if callable(problem) else "Make one with compile(model, variables)."
        raise TypeError(f"problem must be a Problem, not {type(problem).__name__}. {advice}")

    def read() -> Evidence:
        scores: Any = [Scores(logits=head.numbers, values=head.values, observed=head.observed) for head in heads]
        if heads[0].pair is not None:
            scores = [(_variables(head), own) for head, own in zip(heads, scores, strict=True)]
        return _read(inner_parts(problem)[0], scores if heads[0].pair else scores[0], _options(given, weights))

    key, known = _key(heads, weights), _WIRINGS.setdefault(problem, {})
    if key is not None:
        # The tables' shapes may follow the number of items, and are checked in each call.
        key = heads[0].numbers.shape[1:], heads[0].values, *(weights or ())
    if (sub := _repeated(known.get(key), heads[0], given)) is None:
        evidence = read()
        wiring = known.get(key) or wired(problem, heads, evidence, weights)
        if key is not None:
            known[key] = wiring
        if type(given) is dict and len(given) == 1 and evidence.given is not None and (identity := _identity(*given)):
            wiring.numbers[identity] = evidence.given.variables.item(0)
        sub = SubBatch(wiring, len(evidence), evidence.given)
        heads = [_as_read(head, wire.variables, evidence) for head, wire in zip(heads, wiring.wires, strict=True)]
    for head, wire in zip(heads, sub.wiring.wires, strict=True):
        _check_labels(head, wire.boolean)
    sub_batches, rules = [sub] if sub.n_items else [], sub.wiring.pipeline.rules
    return Work(heads, sub_batches, weights, sub.n_items, lambda: read().check(rules))


def _repeated(wiring: Wiring | None, head: Head, given: Any) -> SubBatch | None:
    """The fast path for a plain call like an earlier one: the reader takes as long as a small model's sweep.

    None leaves any doubt to the reader, which words the errors. Logits that are all positive may be probabilities.
    """
    if wiring is None or head.observed is not None or not head.numbers[:1].min(initial=0) < 0:
        return None
    n = len(head.numbers)
    if given is None:
        return SubBatch(wiring, n, None)
    if type(given) is not dict or len(given) != 1:
        return None
    ((variable, tensor),) = given.items()
    number, rules = wiring.numbers.get(_identity(variable)), wiring.pipeline.rules
    if number is None or type(tensor) is not Tensor or tensor.dtype is not int64 or tensor.shape != (n,):
        return None
    facts = plain_given(rules, number, numbers_of(tensor))
    return None if facts is None else SubBatch(wiring, n, facts)


def _identity(variable: Any) -> tuple[str, int, int] | None:
    return (variable.name, variable.lb, variable.ub) if isinstance(variable, Variable) else None


def padded(build: Callable[[int], Problem], heads: list[Head], given: Any, weights: Any, mask: Any) -> Work:
    """A group for each number of kept places."""
    if not callable(build):
        raise TypeError(f"With mask, pass a function from a length to its Problem, not a {type(build).__name__}.")
    if heads[0].pair is not None or heads[0].numbers.ndim < 2:
        raise ValueError("With mask, logits must be one padded tensor, of shape (items, places, values).")
    head, shape = heads[0], heads[0].numbers.shape[:2]
    keep = place_mask(mask, "mask", shape)
    lengths = keep.sum(1)
    order = lengths.argsort(kind="stable")[np.count_nonzero(lengths == 0) :]
    rows, places = keep.take(order, 0).nonzero()
    kept = order.take(rows) * shape[1] + places

    def packed(array: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(array.reshape(math.prod(shape), *array.shape[2:]).take(kept, 0))

    numbers = packed(head.numbers)
    observed = None if head.observed is None else as_array(head.observed)
    if observed is not None:
        observed = packed(place_mask(observed, "observed", shape + head.numbers.shape[2 : observed.ndim]))
    sizes, counts = np.unique(lengths.take(order), return_counts=True)
    key, options, sub_batches, readers = _key(heads, weights), _options(given, weights), list[SubBatch](), []
    items, row = order.tolist(), 0

    def read(problem: Problem, indices: list[int], rows: slice) -> Evidence:
        reader = inner_parts(problem)[0]
        # For a length of 1 CPMpy makes a bare variable, not an array.
        lead = (len(indices), -1) if reader.whole.shape or rows.stop - rows.start > len(indices) else (-1,)
        own, on = (None if a is None else a[rows].reshape(*lead, *a.shape[1:]) for a in (numbers, observed))
        both = [
            Scores(logits=own[at], values=head.values, observed=None if on is None else on[at])  # type: ignore[index]
            for at in (slice(None), 0)
        ]
        return _read(reader, Group(0, 0, indices, *both), options)

    for length, count in zip(sizes.tolist(), counts.tolist(), strict=True):
        problem = built(build(length))
        readers.append((problem, items[:count], slice(row, row + length * count)))
        del items[:count]
        row += length * count
        # Shapes that passed once need no second look. One group is always read, for what concerns all of them.
        known = {} if key is None else _WIRINGS.setdefault(problem, {})
        wiring, facts = known.get((length, key)), None
        if wiring is None or given is not None or length == sizes[-1]:
            evidence = read(*readers[-1])
            wiring = known[length, key] = wiring or wired(problem, heads, evidence, weights)
            facts = evidence.given
        sub_batches.append(SubBatch(wiring, count, facts))

    def complain() -> None:
        for problem, *rest in readers:
            read(problem, *rest).check(inner_parts(problem)[1].rules)  # type: ignore[arg-type]

    labels = head.labels
    if labels is not None and sub_batches:
        _check_labels(head, sub_batches[-1].wiring.wires[0].boolean)
        labels = packed(labels)
    head = head._replace(numbers=numbers, observed=observed, labels=labels)
    return Work([head], sub_batches, weights, shape[0], complain, order, kept)


def _read(reader: Reader, scores: Any, options: Options) -> Evidence:
    evidence = reader.read(scores, options, True)[0]
    reader.require_choices(evidence)
    if evidence.choices:
        raise ValueError(
            f"{evidence.choices[0].subject.name} is a Text or has too many values for a row of logits, so the problem "
            "cannot be trained through. Compile it for the variables that the network scores, and only those."
        )
    return evidence


def _options(given: Any, weights: Any) -> Options:
    return {} if given is None is weights else {"given": given, "weights": weights}


def _variables(head: Head) -> Any:
    assert head.pair is not None
    members, shape = head.pair[:2]
    return np.fromiter(members, object).reshape(shape) if shape else members[0]


def _key(heads: list[Head], weights: Any) -> Any:
    """All that a wiring depends on, but for the problem and the shape of an item. None if that is not simple."""
    head = heads[0]
    if head.pair is not None or not isinstance(head.values, range | None) or not isinstance(weights, dict | None):
        return None
    shapes = [(key, getattr(table, "shape", None)) for key, table in weights.items()] if weights else []
    return None if any(shape is None for _, shape in shapes) else (head.numbers.shape[2:], head.values, *shapes)


def _as_read(head: Head, variables: slice | Ints, evidence: Evidence) -> Head:
    """The head, with `observed` as the reader understood it."""
    if head.observed is None:
        return head
    first = variables.start if isinstance(variables, slice) else variables[0]
    observed: Bools | None = next(block.observed for block in evidence.blocks if block.domain.numbers[0] == first)
    return head._replace(observed=observed)


def _check_labels(head: Head, boolean: bool) -> None:
    if head.labels is None:
        return
    shape = tuple(head.tensor.shape)
    wanted = shape if boolean and shape[-1] != 1 else shape[:-1]
    if head.labels.shape != wanted and not (boolean and head.labels.shape == shape):
        raise ValueError(
            f"labels has the shape {head.labels.shape}, but logits of the shape {shape} need {wanted}: "
            "one column number for each row."
        )
