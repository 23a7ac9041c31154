"""Say which slots of a problem each column of logits and each entry of a table feeds."""

import math
from typing import Any, NamedTuple

import numpy as np

from jointinf.engines.pipeline import Pipeline
from jointinf.factors import Factor
from jointinf.inputs.blocks import Block
from jointinf.inputs.costs import Evidence
from jointinf.model.form import Rules
from jointinf.nn.arguments import Head
from jointinf.problem import Problem, inner_parts
from jointinf.runtime.arrays import Bools, Ints


class Wire(NamedTuple):
    """For one head. An item's columns are counted through all its rows."""

    variables: slice | Ints
    n_rows: int
    boolean: bool
    """Whether a row is one logit, which counts as two columns."""
    columns: slice | Ints
    slots: slice | Ints
    """The slot of each of those columns."""
    missing: Ints | None
    """The slots that have no column."""


class FactorWire(NamedTuple):
    """For one factor that has places."""

    factor: Factor
    key: Any
    """Its key in `weights=`, or None if it keeps its own table."""
    slots: slice | Ints
    shape: tuple[int, ...]
    n_places: int


class Wiring(NamedTuple):
    """How one kind of call feeds a problem's slots. It is cached, as a training loop repeats its call."""

    pipeline: Pipeline
    wires: list[Wire]
    factor_wires: list[FactorWire]
    observed: Bools
    """For one item: the scorable variables that have logits or weights."""
    gaps: bool
    """Whether a variable has no logits, so that its costs must start from 0."""
    numbers: dict[Any, int]
    """For the fast path: the number of each variable that has been the only key of `given`."""


def wired(problem: Problem, heads: list[Head], evidence: Evidence, weights: Any) -> Wiring:
    """`evidence` is what the problem's reader made of the heads and `weights`."""
    pipeline, blocks = inner_parts(problem)[1], iter(evidence.blocks)
    rules, wires, factor_wires = pipeline.lowered, [], []
    observed = np.zeros((1, rules.n_scorable), dtype=bool)
    for head in heads:
        # A head has one block for each domain among its variables.
        own, size = list[Block](), pipeline.rules.n_scorable if head.pair is None else len(head.pair.members)
        while sum(len(block.domain.numbers) for block in own) < size:
            own.append(next(blocks))
        if not own:
            raise ValueError("logits has a tensor for no variables. List them in compile(model, variables).")
        wires.append(_wire(rules, own, size))
        observed[:, wires[-1].variables] = True
    gaps = not observed[:, : pipeline.rules.n_scorable].all()
    for at, factor in enumerate(problem.factors):
        key = next((key for key in (factor, factor.name) if weights and weights.get(key) is not None), None)
        if key is None and factor.learnt:
            raise ValueError(
                f"{factor!r} holds a copy of a tensor in training, which no gradient or update can reach. Pass the "
                "tensor in each call: weights={factor: tensor}. For a fixed table, make it from tensor.detach()."
            )
        if pipeline.factors is not None and len(places := pipeline.factors.places[at]):
            shape = *factor.scope.shape, *factor.scope.sizes
            factor_wires.append(
                FactorWire(factor, key, pipeline.factors.slots(places), shape, math.prod(factor.scope.shape))
            )
            observed[:, places] = True
    fixed = observed.copy()
    if evidence.given is not None:
        fixed[:, evidence.given.variables[evidence.given.variables < pipeline.rules.n_scorable]] = True
    if not fixed.all():
        raise ValueError(
            f"{rules.names[int(fixed.argmin())]} has no logits. Add a pair for it, or leave it out of the variables in "
            "compile(model, variables)."
        )
    return Wiring(pipeline, wires, factor_wires, observed, gaps, {})


def _wire(rules: Rules, blocks: list[Block], n_rows: int) -> Wire:
    boolean = blocks[0].boolean
    width = 2 if boolean else blocks[0].data.shape[-1]
    variables, slots = np.empty(n_rows, dtype=np.int64), np.empty((n_rows, width), dtype=np.int64)
    for block in blocks:
        places, numbers, low, size = block.domain[:4]
        offsets = np.arange(width) if block.values is None else np.array(block.values) - low
        inside = (offsets >= 0) & (offsets < size)
        if len(set(offsets[inside].tolist())) < inside.sum():
            raise ValueError("values repeats a value. For training, join those columns first, with torch.logsumexp.")
        rows = slice(None) if places is None else places
        variables[rows], slots[rows] = numbers, np.where(inside, rules.starts[numbers, None] + offsets, -1)
    columns = np.flatnonzero(slots >= 0)
    missing = np.zeros(rules.n_scorable, dtype=bool)
    missing[variables] = True
    missing = missing.take(rules.owners)
    missing[fed := slots.take(columns)] = False
    return Wire(
        _run(variables), n_rows, boolean, _run(columns), _run(fed), missing.nonzero()[0] if missing.any() else None
    )


def _run(numbers: Ints) -> slice | Ints:
    """Consecutive numbers as a slice, which indexes many times faster."""
    if len(numbers) and (np.diff(numbers) == 1).all():
        return slice(numbers.item(0), numbers.item(-1) + 1)
    return numbers
