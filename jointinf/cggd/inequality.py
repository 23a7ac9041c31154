"""A bound on any differentiable function of the outputs, within a sample or between samples."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from .judgement import Direction, Judgement
from .tensors import norms, per_sample, require_finite, unit


@dataclass(frozen=True)
class Inequality:
    """`excess(inputs, outputs) <= 0`, for any differentiable function.

    A broken bound's direction is the gradient of its excess at the outputs, at unit length. Bounds between
    samples share one direction: the gradient of their summed excess, at unit length for the average sample in it.

    Args:
        excess: Maps a batch to shape (samples,), or (samples, bounds) for several bounds at once. Bounds
            between samples may have any shape with an axis. It sees the net's outputs as they are, with no softmax.

    Example:
        The minimum temperature, in column 1, is at most the maximum, in column 0:
        `Inequality(lambda inputs, outputs: outputs[:, 1] - outputs[:, 0])`.
    """

    excess: Callable[[Tensor, Tensor], Tensor]

    def __post_init__(self) -> None:
        if not callable(self.excess):
            raise TypeError("Inequality takes a function of (inputs, outputs) that must stay at or below 0.")

    def judge(self, inputs: Tensor, outputs: Tensor, targets: Tensor | None) -> Judgement:
        """Find the broken bounds, and the samples that they concern."""
        with torch.enable_grad():
            leaf = outputs.detach().requires_grad_()
            excess = self._evaluate(inputs, leaf)
            by_row = len(excess) == len(outputs) and excess.numel() > 0
            excess = per_sample(excess) if by_row else excess.reshape(-1, 1)
        broken = excess > 0
        failing = broken.any(1) if by_row else _concerned(excess, leaf, broken)
        return Judgement(broken, failing, lambda: _directions(excess, leaf, broken) if broken.any() else [])

    def _evaluate(self, inputs: Tensor, outputs: Tensor) -> Tensor:
        excess = self.excess(inputs, outputs)
        if not isinstance(excess, Tensor) or not excess.is_floating_point():
            raise TypeError(
                f"An Inequality's function returned {getattr(excess, 'dtype', type(excess).__name__)}, "
                "not a float tensor. For the rule a <= b, return a - b."
            )
        if excess.ndim == 0:
            raise ValueError(
                f"An Inequality's function returned one number for {len(outputs)} samples. Return shape (samples,) or "
                "(samples, bounds), without reducing over the batch; or shape (1,) for one bound on the whole batch."
            )
        if len(outputs) > 1 and excess.shape[:2] == (len(outputs),) * 2 and self._broadcasts(inputs, outputs, excess):
            raise ValueError(
                f"An Inequality's function returned shape {tuple(excess.shape)}: it broadcasts every sample against "
                "every other. Index both sides alike, as in outputs[:, 0] - inputs[:, 0]. If you do mean a bound "
                "for every pair, return it with .flatten()."
            )
        if len(excess) != len(outputs) and (rows := self._fixed_rows(inputs, outputs, excess)):
            raise ValueError(
                f"An Inequality's function reads only the rows {rows} of a batch of {len(outputs)}, whichever samples "
                "stand there: outputs[0] is the first sample, and outputs[:, 0] is every sample's first output. "
                "If you do mean certain samples, pick them by their inputs, as in outputs[inputs[:, 0] == 0]."
            )
        require_finite(excess, "An Inequality's values", "Make its function defined for every output.")
        return excess

    def _broadcasts(self, inputs: Tensor, outputs: Tensor, excess: Tensor) -> bool:
        """Whether a square result comes from (n,) meeting (n, 1) by mistake."""
        # A rule on pairs says nothing of a sample beside itself, whereas the mistake has its meaning there.
        diagonal = excess.diagonal()
        if not _slope(diagonal, outputs, torch.ones_like(diagonal)).nan_to_num().any():
            return False
        # There may just be as many bounds as samples. One sample alone tells.
        return self.excess(inputs[:1], outputs[:1]).shape[1:] != excess.shape[1:]

    def _fixed_rows(self, inputs: Tensor, outputs: Tensor, excess: Tensor) -> list[int]:
        """The few rows that the function picks by position, as `outputs[0] - outputs[1]` does by mistake."""
        rows = _concerned(excess, outputs)
        if not 0 < 2 * int(rows.sum()) < len(rows):
            return []
        # Samples that are picked by value take their bounds along as the batch turns.
        # Among ties they do not, but a NaN in the other rows then shows that those are read too.
        unread = ~rows.reshape(-1, *[1] * (outputs.ndim - 1))
        for turn, probe in (1, outputs.roll(1, 0)), (2, outputs.roll(2, 0).masked_fill(unread, torch.nan)):
            again = self.excess(inputs.roll(turn, 0), probe)
            if again.shape != excess.shape or again.isnan().any() or not _concerned(again, probe).equal(rows):
                return []
        found: list[int] = rows.nonzero().flatten().tolist()
        return found


def _concerned(excess: Tensor, leaf: Tensor, chosen: Tensor | None = None) -> Tensor:
    """For each sample, whether the chosen bounds, by default all, have a slope at its outputs."""
    # Counting bounds runs with gradients off, and a view made then would have none.
    with torch.enable_grad():
        bounds = excess.reshape(-1, 1)
    weights = _uneven(bounds) if chosen is None else chosen * _uneven(bounds)
    return per_sample(_slope(bounds, leaf, weights).nan_to_num()).any(1)


def _directions(excess: Tensor, leaf: Tensor, broken: Tensor) -> list[Direction]:
    if not excess.requires_grad:
        raise ValueError(
            "An Inequality is broken, but its function has no gradient at the outputs, so training "
            "cannot mend it. Compute it from the outputs with torch operations, without detach()."
        )
    own = _own_slopes(excess, leaf, broken) if len(excess) == len(leaf) else None
    slopes = own or [_slope(excess, leaf, broken)]
    for slope in slopes:
        require_finite(slope, "An Inequality's gradients", "Smooth its function where it has no slope.")
    if own:
        return [Direction(unit(slope)) for slope in own]
    # One factor for all samples keeps the pushes on the two sides of a bound in balance.
    lengths = norms(slopes[0])
    return [Direction(slopes[0] / lengths[lengths > 0].mean(), shared=True)] if lengths.any() else []


def _own_slopes(excess: Tensor, leaf: Tensor, broken: Tensor) -> list[Tensor] | None:
    """The slope of each column with a broken bound, or None if some row depends on another row's sample."""
    slopes, factors = [], _uneven(excess)
    for bound in broken.any(0).nonzero().flatten().tolist():
        chosen = torch.zeros_like(excess)
        chosen[:, bound] = broken[:, bound]
        slope = _slope(excess, leaf, chosen)
        # If each row keeps to its own sample, weighing the rows weighs the samples' slopes alike.
        plain, weighed = (per_sample(s).nan_to_num(0, 0, 0) for s in (slope, _slope(excess, leaf, chosen * factors)))
        if (weighed - plain * factors).abs().max() > 1e-4 * plain.abs().max():
            return None
        # A sample that meets the bound may sit on a kink, where 0 times the slope is NaN.
        slopes.append(torch.where(broken[:, bound, None], per_sample(slope), 0).reshape(slope.shape))
    return slopes


def _slope(excess: Tensor, leaf: Tensor, weights: Tensor) -> Tensor:
    """The gradient of a weighted sum of the excesses."""
    if not excess.requires_grad:
        return torch.zeros_like(leaf)
    return torch.autograd.grad(excess, leaf, weights.to(excess.dtype), retain_graph=True, materialize_grads=True)[0]


def _uneven(excess: Tensor) -> Tensor:
    """A factor from 1 to 2 for each row, far from its neighbours', so that equal slopes cannot cancel."""
    return (1 + torch.arange(len(excess), device=excess.device) * 0.618034 % 1)[:, None]
