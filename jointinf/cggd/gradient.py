"""One update: turn the broken bounds into a gradient at the outputs, and let the optimiser step."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from .constraints import ClassBounds, Constraint, Constraints, as_tuple
from .judgement import Direction
from .measure import Loss, Satisfaction, count, loss_value
from .running import device_of, forward, unpack
from .tensors import norms, require_finite, unit

RESCALE = 1.5
"""A direction's length over the loss gradient's. Above 1, so that the constraint wins."""

EPS = 1e-4
"""The least loss-gradient norm that scales a direction, so that it still pushes where the loss is flat."""


def step(
    net: nn.Module,
    batch: Any,
    constraints: Constraints,
    optimizer: Optimizer,
    *,
    loss: Loss | None = None,
    eps: float = EPS,
) -> Satisfaction:
    """Make one update, for a training loop of your own: clear the gradients, backpropagate, step.

    The net stays in the mode that it is in. Bad input raises before the optimiser steps.

    Args:
        net: The network. The batch is moved to its device.
        batch: `(inputs, targets)`, or inputs alone if nothing needs targets.
        constraints: One constraint or a list.
        optimizer: Any torch optimiser over the net's parameters.
        loss: A function of `(outputs, targets)`. Each direction is then added to its gradient, scaled by
            `1.5 * max(eps, norm of that sample's loss gradient at the outputs)`. With no loss the scale is 1.
        eps: See `loss`.

    Returns:
        What held on this batch before the update.
    """
    return update(net, *unpack(batch, device_of(net)), as_tuple(constraints), optimizer, loss, eps)


def update(
    net: nn.Module,
    inputs: Tensor,
    targets: Tensor | None,
    rules: Sequence[Constraint],
    optimizer: Optimizer,
    loss: Loss | None,
    eps: float,
) -> Satisfaction:
    """`step`, on a batch that is already unpacked."""
    if not 0 < eps < math.inf:
        raise ValueError(f"eps is {eps}. Use a small positive number, such as the default {EPS}.")
    seen: list[Satisfaction] = []

    # Optimisers such as L-BFGS evaluate the gradient several times in a step, and only take a closure.
    def closure() -> float:
        optimizer.zero_grad()
        seen.append(_backward(net, inputs, targets, rules, loss, eps))
        return 1 - seen[-1].ratio + (seen[-1].loss or 0.0)

    optimizer.step(closure)
    return seen[0]


def _backward(
    net: nn.Module,
    inputs: Tensor,
    targets: Tensor | None,
    rules: Sequence[Constraint],
    loss: Loss | None,
    eps: float,
) -> Satisfaction:
    attached = forward(net, inputs)
    _check_trainable(attached, rules)
    outputs = attached.detach()
    judgements = [rule.judge(inputs, outputs, targets) for rule in rules]

    directions = []
    for rule, judgement in zip(rules, judgements, strict=True):
        # The softmax shrinks a direction, which could then lose against the loss's gradient at the logits.
        shrunk = loss is not None and isinstance(rule, ClassBounds)
        directions += [Direction(unit(part.slope)) if shrunk else part for part in judgement.directions()]
    own = [part.slope for part in directions if not part.shared]
    gradient = _combine(own) if own else torch.zeros_like(outputs)
    shared = [part.slope for part in directions if part.shared]

    value = None
    if loss is not None:
        value, slope = _loss_slope(loss, outputs, targets)
        scales = RESCALE * norms(slope).clamp_min(eps)
        gradient = slope + scales * gradient
        # Along a chain of broken bounds only the ends are pushed, so they must outweigh the whole batch's loss.
        shared = [part * (scales.max() / norms(part).mean()) for part in shared]
    gradient = sum(shared, gradient)
    torch.autograd.backward(attached, gradient)
    return count(judgements, value)


def _check_trainable(outputs: Tensor, rules: Sequence[Constraint]) -> None:
    if outputs.grad_fn is None:
        raise ValueError("The net's outputs have no gradient. Unfreeze some weights, and remove any detach().")
    if outputs.grad_fn.name().startswith("Softmax") and any(isinstance(rule, ClassBounds) for rule in rules):
        raise ValueError(
            "The net ends in a softmax, and ClassBounds applies one too, so the bounds may be out of reach. "
            "Remove the net's softmax: it must return logits."
        )


def _combine(directions: list[Tensor]) -> Tensor:
    """Sum the directions. Where they cancel, convex bounds have no common solution."""
    if len(directions) == 1:
        return directions[0]
    total = torch.stack(directions).sum(0)
    effort = torch.stack([norms(part) for part in directions]).sum(0)
    stuck = (norms(total) < 1e-6 * effort).flatten().nonzero()
    if len(stuck):
        raise ValueError(
            f"Bounds cannot be met together from here: in row {int(stuck[0])} of the batch, the broken ones "
            "push the outputs in exactly opposite directions. Look for inequalities that contradict each "
            "other, or a target that breaks one by more than its tolerance."
        )
    return total


def _loss_slope(loss: Loss, outputs: Tensor, targets: Tensor | None) -> tuple[Tensor, Tensor]:
    """The loss and its gradient at the outputs. Any weights that it uses directly get theirs too."""
    leaf = outputs.detach().requires_grad_()
    value = loss_value(loss, leaf, targets)
    if value.requires_grad:
        torch.autograd.backward(value)
    if leaf.grad is None:
        raise ValueError("The loss has no gradient at the outputs. Compute it from them with torch operations.")
    require_finite(leaf.grad, "The loss's gradients", "Look for a square root or a log at zero.")
    return value, leaf.grad
