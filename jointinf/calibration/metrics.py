"""Measure how far a classifier's probabilities can be trusted."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax

from jointinf.calibration.samples import checked_samples
from jointinf.runtime.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Reliability:
    """Samples grouped by the probability of their likeliest class.

    Attributes:
        edges: Bin i holds the probabilities above `edges[i]`, up to and including `edges[i + 1]`.
        count: The number of samples in each bin.
        confidence: Each bin's mean probability, NaN if it is empty.
        accuracy: Each bin's share of right answers, NaN if it is empty.
    """

    edges: Floats
    count: Ints
    confidence: Floats
    accuracy: Floats

    @property
    def ece(self) -> float:
        """The gap between confidence and accuracy, averaged over the samples."""
        return float(np.nansum(self.count * np.abs(self.accuracy - self.confidence)) / self.count.sum())


def nll(logits: Any, labels: Any) -> float:
    """Return the mean negative log-likelihood of the labels, in nats.

    Args:
        logits: Shape (..., K). For probabilities, pass their logarithm.
        labels: Shape (...): the column of each row's true class.
    """
    z, y, _ = checked_samples(logits, labels)
    return float(-log_softmax(z, axis=1)[np.arange(len(y)), y].mean())


def ece(logits: Any, labels: Any, bins: int = 15) -> float:
    """Return the expected calibration error of the likeliest class, between 0 and 1.

    Args:
        logits: Shape (..., K). For probabilities, pass their logarithm.
        labels: Shape (...): the column of each row's true class.
        bins: How many bins of equal width divide the probabilities from 0 to 1.
    """
    return reliability(logits, labels, bins).ece


def reliability(logits: Any, labels: Any, bins: int = 15) -> Reliability:
    """Return the numbers behind `ece` and `reliability_diagram`, which take the same arguments."""
    if not isinstance(bins, Integral) or bins < 1:
        raise ValueError(f"bins is the number of bins, a whole number from 1 up, not {bins!r}.")
    z, y, _ = checked_samples(logits, labels)
    top = softmax(z, axis=1).max(1)
    edges = np.arange(bins + 1, dtype=np.float64) / bins
    index = np.searchsorted(edges, top) - 1
    count = np.bincount(index, minlength=bins)
    divisor = np.where(count > 0, count, np.nan)
    confidence = np.bincount(index, top, bins) / divisor
    accuracy = np.bincount(index, z.argmax(1) == y, bins) / divisor
    return Reliability(edges, count, confidence, accuracy)
