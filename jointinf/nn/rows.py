"""Turn one head's logits into costs, and the slots' shares back into derivatives."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jointinf.circuit.kernels import decay
from jointinf.nn.arguments import IGNORED, Head
from jointinf.runtime.arrays import Floats
from jointinf.runtime.kernels import Kernel, lanes


@Kernel
def price(logits: Any, costs: Any) -> None:
    """Each logit's distance from the peak of its row. A row that is not sound gets NaN."""
    for row in lanes(0, len(logits)):
        peak = np.float64(logits[row, 0])
        for column in range(1, logits.shape[1]):
            peak = np.fmax(peak, logits[row, column])
        for column in range(logits.shape[1]):
            costs[row, column] = peak - logits[row, column]


@Kernel
def price_booleans(logits: Any, costs: Any) -> None:
    """The costs of false and of true."""
    for row in lanes(0, len(logits)):
        costs[row, 0], costs[row, 1] = np.maximum(logits[row, 0], 0), np.maximum(-logits[row, 0], 0)


@Kernel
def normalise(masses: Any, sums: Any) -> None:
    """Divide each row by its sum."""
    for row in lanes(0, len(masses)):
        total = masses[row, 0]
        for column in range(1, masses.shape[1]):
            total = total + masses[row, column]
        sums[row], scale = total, 1 / total
        for column in range(masses.shape[1]):
            masses[row, column] *= scale


class Rows:
    """The rows of a head, end to end.

    Attributes:
        costs: Of shape (copies, rows, columns). With labels there is a second copy, which allows only those.
        shares: Like `costs`, for the caller to fill in.
        sums: For each row, what its exp(-cost) must be divided by. With labels that cancels, and is left out.
    """

    def __init__(self, head: Head, boolean: bool, complain: Callable[[], None]) -> None:
        self._boolean, labels = boolean, head.labels
        logits = head.numbers.reshape(-1, 1 if boolean else head.numbers.shape[-1])
        self.observed = None if head.observed is None else head.observed.reshape(-1)
        if self.observed is not None:
            logits = np.where(self.observed[:, None], logits, 0)
        self.costs = np.empty((1 if labels is None else 2, len(logits), 2 if boolean else logits.shape[1]))
        self.shares, seconds = np.zeros(self.costs.shape), logits.shape[1] * (1e-5 + 1e-8 * len(logits))
        (price_booleans if boolean else price).for_work(seconds)(np.ascontiguousarray(logits), self.costs[0])
        if math.isnan(np.minimum.reduce(self.costs[0], None)):
            complain()
        if labels is not None:
            self._pin(labels.reshape(-1))
            return
        self._probs, self.sums = np.empty(self.costs.shape[1:]), np.empty(len(logits))
        decay.for_work(seconds)(self.costs.reshape(-1), self._probs.reshape(-1))
        normalise.for_work(seconds)(self._probs, self.sums)
        if self.observed is not None:
            self.sums[~self.observed] = 1

    def _pin(self, labels: Any) -> None:
        width = self.costs.shape[2]
        rows = np.flatnonzero(labels != IGNORED)
        columns = labels.take(rows)
        if (bad := ~((columns >= 0) & (columns < width) & (columns % 1 == 0))).any():
            raise ValueError(
                f"labels holds {columns[bad][0]}, but a label is a column number, 0..{width - 1}, counted from the "
                f"variable's lower bound; or {IGNORED} for a place that has none."
            )
        if self.observed is not None and not self.observed.take(rows).all():
            raise ValueError(f"A place that is not observed needs the label {IGNORED}. To fix its value, use given=.")
        columns = columns.astype(np.intp)
        self.costs[1] = self.costs[0]
        self.costs[1, rows] = math.inf
        self.costs[1, rows, columns] = self.costs[0, rows, columns]

    def slopes(self) -> Floats:
        """Each logit's derivative: its marginal less its softmax; with labels, the clamped less the free marginal."""
        slopes: Floats = self.shares[-1]
        slopes -= self._probs if len(self.shares) == 1 else self.shares[0]
        if self.observed is not None:
            slopes[~self.observed] = 0
        return slopes[:, 1] if self._boolean else slopes
