"""Bounds on a network's outputs, and the direction in which each broken one pushes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import Tensor

from .inequality import Inequality
from .judgement import Direction, Judgement
from .tensors import per_sample, require_finite


@dataclass(frozen=True)
class ClassBounds:
    """The true class's probability is above one bound, and every other class's is below another.

    The net emits logits of shape (samples, classes), and the targets are class numbers. The bounds are on
    the softmax, and a sample has one for each class.

    Args:
        true_above: The true class's probability must exceed this.
        others_below: Every other class's probability must stay under this.
    """

    true_above: float
    others_below: float

    def __post_init__(self) -> None:
        if not (0 <= self.true_above < 1 and 0 < self.others_below <= 1):
            raise ValueError(
                f"{self} cannot be met or bounds no probability: a softmax lies strictly between 0 and 1. "
                "Use 0 <= true_above < 1 and 0 < others_below <= 1, such as ClassBounds(0.85, 0.05)."
            )
        if self.true_above < min(0.5, self.others_below):
            raise ValueError(
                f"{self} lets a wrong class beat the true one. Are the arguments swapped? "
                "Put true_above first, as in ClassBounds(0.85, 0.05)."
            )

    def judge(self, inputs: Tensor, outputs: Tensor, targets: Tensor | None) -> Judgement:
        """Find the broken bounds. Their directions pass back through the softmax."""
        labels = _labels(outputs, targets)
        probs = outputs.softmax(1)
        too_low = probs.gather(1, labels) <= self.true_above
        broken = (probs >= self.others_below).scatter_(1, labels, too_low)

        def directions() -> list[Direction]:
            signs = broken.to(probs.dtype).scatter_(1, labels, -too_low.to(probs.dtype))
            # The softmax ignores a shift. This one avoids 1 - p for a p that has rounded to 1, and the
            # floor keeps a probability that has underflowed: a confident mistake keeps its direction.
            pushed = probs.clamp_min(1e-30) * (signs - signs.gather(1, probs.argmax(1, keepdim=True)))
            return [Direction(pushed - probs * pushed.sum(1, keepdim=True))]

        return Judgement(broken, broken.any(1), directions)


@dataclass(frozen=True)
class Tolerance:
    """Each output is within `delta` of its target: a lower and an upper bound for each output.

    Args:
        delta: The largest error allowed, in the targets' units.
    """

    delta: float

    def __post_init__(self) -> None:
        if not 0 < self.delta < math.inf:
            raise ValueError(f"{self} cannot be met or bounds nothing. Use a finite delta above 0.")

    def judge(self, inputs: Tensor, outputs: Tensor, targets: Tensor | None) -> Judgement:
        """Find the broken bounds: -1 for an output that is too low, +1 for one that is too high."""
        targets = _needed(targets, "Tolerance")
        if targets.shape != outputs.shape:
            raise ValueError(
                f"Tolerance got outputs of shape {tuple(outputs.shape)} and targets of shape "
                f"{tuple(targets.shape)}, and does not broadcast. Give the targets a row for each sample, "
                "laid out as its outputs are."
            )
        require_finite(targets, "The targets", "Drop or fill in the rows with missing values.")
        too_low, too_high = outputs < targets - self.delta, outputs > targets + self.delta
        broken = torch.cat([per_sample(too_low), per_sample(too_high)], dim=1)
        return Judgement(
            broken, broken.any(1), lambda: [Direction(too_high.to(outputs.dtype) - too_low.to(outputs.dtype))]
        )


Constraint: TypeAlias = ClassBounds | Tolerance | Inequality
Constraints: TypeAlias = Constraint | Sequence[Constraint]


def as_tuple(constraints: Constraints) -> tuple[Constraint, ...]:
    """Accept one constraint or several."""
    found = tuple(constraints) if isinstance(constraints, Sequence) else (constraints,)
    if not found:
        raise ValueError("There are no constraints. Pass at least one ClassBounds, Tolerance or Inequality.")
    for constraint in found:
        if not isinstance(constraint, Constraint):
            raise TypeError(
                f"A constraint is a ClassBounds, a Tolerance or an Inequality, not {constraint!r}. Pass one "
                "or a list of them, and wrap a function as Inequality(function)."
            )
    return found


def _needed(targets: Tensor | None, by: str) -> Tensor:
    if targets is None:
        raise ValueError(f"{by} needs targets, but the batch has none. Give batches as (inputs, targets).")
    return targets


def _labels(logits: Tensor, targets: Tensor | None) -> Tensor:
    """Check the class numbers against the logits, and return them as a column."""
    labels = _needed(targets, "ClassBounds")
    if logits.ndim != 2 or logits.shape[1] < 2 or labels.shape != logits.shape[:1]:
        raise ValueError(
            "ClassBounds needs logits of shape (samples, classes), with two classes or more, and labels of "
            f"shape (samples,); it got {tuple(logits.shape)} and {tuple(labels.shape)}. Flatten extra axes, "
            "turn one-hot rows into class numbers, and give a binary classifier two logits."
        )
    if labels.is_floating_point():
        raise TypeError(
            f"ClassBounds needs integer class numbers, not {labels.dtype}. If they are whole, pass labels.long()."
        )
    labels = labels.long()
    low, high = (int(end) for end in labels.aminmax())
    if low < 0 or high >= logits.shape[1]:
        raise ValueError(
            f"The label {low if low < 0 else high} has no logit: the net has {logits.shape[1]} outputs. "
            f"Number the classes 0..{logits.shape[1] - 1}, and leave out padding and unlabelled samples."
        )
    return labels[:, None]
