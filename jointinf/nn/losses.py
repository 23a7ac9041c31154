"""The two differentiable functions, and their place in torch's autograd."""

from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from jointinf.inputs.request import whole_number
from jointinf.nn.arguments import Head, heads_of, labelled, numbers_of, tensors_among
from jointinf.nn.groups import padded, whole
from jointinf.nn.totals import totals
from jointinf.problem import Problem
from jointinf.runtime.arrays import Floats

F = TypeVar("F", bound=Callable[..., Tensor])


def _eager(function: F) -> F:
    """Keep `torch.compile` out: it would try to trace NumPy and the solvers."""
    return cast(F, torch.compiler.disable(function))  # type: ignore[no-untyped-call]


@_eager
def log_evidence(
    problem: Problem | Callable[[int], Problem],
    logits: Any,
    *,
    given: Any = None,
    weights: Any = None,
    mask: Any = None,
    k: int | None = None,
) -> Tensor:
    """For each item, the log of the sum of exp(score) over the readings that obey the rules and `given`.

    Without factors that is the log-probability that they hold. Its negative is known as the semantic loss.

    Args:
        problem: From `compile`. With `mask`, a function that returns the problem for a length; cache it.
        logits: A tensor of shape `(items, *variables.shape, values)`, or with one logit for each Boolean. Or
            `Scores(logits=tensor, values=..., observed=...)`, or a list of `(variables, logits)` pairs.
        given: Hard facts, as for `posterior_batch`: the labels on the whole.
        weights: A dict from each `Factor`, or its name, to its table. Gradients reach those that are tensors.
        mask: Of shape (items, places). The places that are off are removed before the rules apply. `given` and
            `weights` are then the same for every item.
        k: Sum over the k best readings only. That needs no circuit; it is a lower bound, exact if there are no more.

    Returns:
        A number for each item, on the device and in the dtype of `logits`. An impossible item has -inf, and a
        gradient of zero.

    Raises:
        TooLargeError: If `k` is None and the model has no small circuit.
    """
    return _traced(problem, heads_of(logits), given, weights, mask, k)


@_eager
def log_prob(
    problem: Problem | Callable[[int], Problem],
    logits: Any,
    labels: Any,
    *,
    given: Any = None,
    weights: Any = None,
    mask: Any = None,
    k: int | None = None,
) -> Tensor:
    """For each item, the log posterior of its labels. Its negative is the loss of a CRF that cannot break the rules.

    Args:
        problem: As for `log_evidence`.
        logits: As for `log_evidence`.
        labels: The right column of each row of `logits`, or 0 or 1 for a Boolean's one logit. A place with -100 is
            summed out. With pairs, a list with the labels for each pair.
        given: As for `log_evidence`; the posterior is conditional on it.
        weights: As for `log_evidence`.
        mask: As for `log_evidence`.
        k: Take the posterior among the k best readings and the k best that fit the labels. It is exact if there
            are no more readings; for complete labels it is otherwise too high.

    Returns:
        As for `log_evidence`. Labels that break the rules are impossible.
    """
    return _traced(problem, labelled(heads_of(logits), labels), given, weights, mask, k)


def _traced(problem: Any, heads: list[Head], given: Any, weights: Any, mask: Any, k: int | None) -> Tensor:
    k = None if k is None else whole_number("k", k, 1)
    tables = tensors_among(weights)
    work = whole(problem, heads, given, weights) if mask is None else padded(problem, heads, given, weights, mask)
    tensors = [head.tensor for head in heads]
    dtype, device = reduce(torch.promote_types, [tensor.dtype for tensor in tensors]), tensors[0].device
    tensors += tables.values()
    training = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    found = totals(work, list(tables), k, training)
    values = _tensor(found.values.copy(), device, dtype)
    if not training:
        return values
    result: Tensor = _WithSlopes.apply((values, found), *tensors)  # type: ignore[no-untyped-call]
    return result


def _tensor(array: Floats, device: torch.device, dtype: torch.dtype) -> Tensor:
    """NumPy rounds a small array several times sooner than torch does."""
    tensor = torch.from_numpy(array if dtype is torch.float64 else array.astype(np.float32))
    return tensor if tensor.dtype is dtype and device.type == "cpu" else tensor.to(device, dtype)


class _WithSlopes(torch.autograd.Function):
    """Puts values whose derivatives are already known into the graph."""

    @staticmethod
    def forward(ctx: Any, known: Any, *tensors: Tensor) -> Tensor:
        values, ctx.found = known
        ctx.likes = [(tensor.shape, tensor.device, tensor.dtype) for tensor in tensors]
        return values  # type: ignore[no-any-return]

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> Any:
        if torch.is_grad_enabled():
            raise RuntimeError("jointinf.nn has first derivatives only, so it cannot take create_graph=True.")
        gradients = ctx.found.gradients(numbers_of(upstream[0]), [shape for shape, _, _ in ctx.likes])
        return None, *[_tensor(own, *like[1:]) for own, like in zip(gradients, ctx.likes, strict=True)]
