"""Turn one head's logits into costs, and the slots' shares back into derivatives."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jointinf.nn.arguments import IGNORED, Head
from jointinf.runtime.arrays import Floats
from jointinf.runtime.kernels import Kernel, lanes


@Kernel
def price(logits: Any, costs: Any, probs: Any, sums: Any) -> None:
    """Each logit's distance from the peak of its row; and unless `probs` is empty, the softmax and its divisor."""
    width = logits.shape[1]
    for row in lanes(0, len(logits)):
        peak = np.float64(logits[row, 0])
        for column in range(1, width):
            peak = np.maximum(peak, logits[row, column])
        for column in range(width):
            costs[row, column] = peak - logits[row, column]
        total = 1.0 + (peak - peak)
        if len(probs):
            total = total - 1.0
            for column in range(width):
                probs[row, column] = np.exp(-costs[row, column])
                total = total + probs[row, column]
            for column in range(width):
                probs[row, column] /= total
        sums[row] = total


class Rows:
    """The rows of a head, end to end.

    Attributes:
        costs: Of shape (copies, rows, columns). With labels there is a second copy, which allows only those.
        shares: Like `costs`, for the caller to fill in.
        sums: For each row, what its exp(-cost) must be divided by. With labels that cancels, so it is 1.
    """

    def __init__(self, head: Head, boolean: bool, complain: Callable[[], None]) -> None:
        self._boolean, labels = boolean, head.labels
        logits = head.numbers.reshape(-1, 1 if boolean else head.numbers.shape[-1])
        self.observed = None if head.observed is None else head.observed.reshape(-1)
        if self.observed is not None:
            logits = np.where(self.observed[:, None], logits, 0)
        if boolean:
            logits = np.minimum(np.concatenate([-logits, logits], axis=1), 0)
        self.costs = np.empty((1 if labels is None else 2, *logits.shape))
        self.shares = np.zeros(self.costs.shape)
        self._probs, self.sums = np.empty(logits.shape if labels is None else (0, 0)), np.empty(len(logits))
        run = price.for_work(logits.shape[1] * (1e-5 + 3e-8 * len(logits)))
        run(np.ascontiguousarray(logits), self.costs[0], self._probs, self.sums)
        if math.isnan(np.add.reduce(self.sums)):
            complain()
        if self.observed is not None:
            self.sums[~self.observed] = 1
        if labels is not None:
            self._pin(labels.reshape(-1))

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
        """For each logit, the derivative of its item's value: what the rules make of a column, less what it had."""
        slopes: Floats = self.shares[-1]
        slopes -= self._probs if len(self.shares) == 1 else self.shares[0]
        if self.observed is not None:
            slopes[~self.observed] = 0
        return slopes[:, 1] if self._boolean else slopes
