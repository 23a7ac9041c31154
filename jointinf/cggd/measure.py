"""Count the bounds that a net meets."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from .constraints import Constraints, as_tuple
from .judgement import Judgement
from .running import batches, forward, mode

Loss: TypeAlias = Callable[[Tensor, Any], Tensor]


@dataclass(frozen=True, repr=False)
class Satisfaction:
    """How many bounds hold. Add two to pool their batches.

    Attributes:
        bounds: Single bounds, over all samples.
        bounds_met: Those of them that hold.
        samples: Samples seen.
        samples_met: Samples that meet all of their bounds.
        loss_sum: Each batch's loss times its number of samples, summed. None with no loss.
    """

    bounds: int = 0
    bounds_met: int = 0
    samples: int = 0
    samples_met: int = 0
    loss_sum: float | None = None

    @property
    def ratio(self) -> float:
        """Satisfied bounds over all bounds."""
        return self.bounds_met / self.bounds if self.bounds else 1.0

    @property
    def sample_ratio(self) -> float:
        """The share of samples that meet all of their bounds."""
        return self.samples_met / self.samples

    @property
    def loss(self) -> float | None:
        """The batches' mean loss, weighted by their sizes. None with no loss."""
        return None if self.loss_sum is None else self.loss_sum / self.samples

    @property
    def all_hold(self) -> bool:
        """Whether no bound is broken."""
        return self.bounds_met == self.bounds

    def __add__(self, other: "Satisfaction") -> "Satisfaction":
        losses = [part.loss_sum for part in (self, other) if part.loss_sum is not None]
        return Satisfaction(
            self.bounds + other.bounds,
            self.bounds_met + other.bounds_met,
            self.samples + other.samples,
            self.samples_met + other.samples_met,
            sum(losses) if losses else None,
        )

    def __repr__(self) -> str:
        loss = "" if self.loss is None else f", loss {self.loss:.4g}"
        return (
            f"<Satisfaction: {self.bounds_met} of {self.bounds} bounds hold, "
            f"all of them in {self.samples_met} of {self.samples} samples{loss}>"
        )


def count(judgements: Sequence[Judgement], loss: Tensor | None) -> Satisfaction:
    """Tally one batch."""
    failing = torch.stack([judgement.failing for judgement in judgements]).any(0)
    bounds, samples = sum(judgement.broken.numel() for judgement in judgements), len(failing)
    return Satisfaction(
        bounds,
        bounds - sum(int(judgement.broken.count_nonzero()) for judgement in judgements),
        samples,
        samples - int(failing.count_nonzero()),
        None if loss is None else loss.item() * samples,
    )


def loss_value(loss: Loss, outputs: Tensor, targets: Tensor | None) -> Tensor:
    """Call the user's loss, and check what goes in and what comes out."""
    if targets is not None and targets.shape != outputs.shape and targets.numel() == outputs.numel():
        raise ValueError(
            f"The loss would broadcast outputs of shape {tuple(outputs.shape)} against targets of shape "
            f"{tuple(targets.shape)}. Give the targets a row for each sample, laid out as its outputs are."
        )
    value = loss(outputs, targets)
    if not isinstance(value, Tensor) or value.ndim != 0:
        raise ValueError('The loss must return one number as a tensor. Use reduction="mean" or "sum".')
    if not value.isfinite():
        raise ValueError(f"The loss is {value.item()}. Look for NaN in the targets, or a log of zero.")
    return value


def satisfaction(
    net: nn.Module, loader: Iterable[Any], constraints: Constraints, *, loss: Loss | None = None
) -> Satisfaction:
    """Count the bounds that the net meets, in evaluation mode, without changing it.

    Args:
        net: The network. Batches are moved to its device.
        loader: Yields `(inputs, targets)`, or inputs alone if nothing needs targets.
        constraints: One constraint or a list.
        loss: A function of `(outputs, targets)` to average in the same pass.

    Returns:
        The counts, with `ratio` over single bounds and `sample_ratio` over whole samples.
    """
    rules, total = as_tuple(constraints), Satisfaction()
    with mode(net, training=False), torch.no_grad():
        for inputs, targets in batches(net, loader):
            outputs = forward(net, inputs)
            judgements = [rule.judge(inputs, outputs, targets) for rule in rules]
            total += count(judgements, None if loss is None else loss_value(loss, outputs, targets))
    if not total.bounds:
        raise ValueError("No batch had any bound. An Inequality between samples needs batches of two or more.")
    return total


def satisfaction_ratio(net: nn.Module, loader: Iterable[Any], constraints: Constraints) -> float:
    """Satisfied bounds over all bounds: `satisfaction(net, loader, constraints).ratio`.

    Args:
        net: The network. Batches are moved to its device.
        loader: Yields `(inputs, targets)`, or inputs alone if nothing needs targets.
        constraints: One constraint or a list.

    Returns:
        A number from 0 to 1.
    """
    return satisfaction(net, loader, constraints).ratio
