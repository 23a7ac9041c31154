"""Arithmetic on a few probabilities that are held as logarithms."""

import math
from collections.abc import Sequence


def log_sum(logs: Sequence[float]) -> float:
    """Log-sum-exp; -inf for no terms."""
    top = max(logs, default=-math.inf)
    return top if len(logs) < 2 or top == -math.inf else top + math.log(sum([math.exp(x - top) for x in logs]))


def log_rest(whole: float, part: float, margin: float) -> float:
    """An upper bound on log(exp(whole) - exp(part)). `margin`, a share of the whole, covers their cancellation."""
    return whole + math.log(max(-math.expm1(min(part - whole, 0)), 0) + margin)


def posterior_bounds(score: float, lower: float, upper: float) -> tuple[float, float]:
    """Bounds on a reading's posterior, from its score and bounds on the log partition function."""
    return math.exp(min(score - upper, 0.0)), math.exp(min(score - lower, 0.0))
