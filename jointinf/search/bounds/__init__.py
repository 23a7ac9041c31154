"""Anytime weighted model counting: searches that narrow two bounds on an item's partition function."""

from collections.abc import Generator
from typing import NamedTuple

HUGE = 1e290
"""Costs stop here, so that no sum overflows. Such a reading weighs nothing, or is lost in the margin for rounding."""


class Total(NamedTuple):
    """Bounds on the log of the sum of the accepted readings' weights, where the best reading weighs 1."""

    low: float
    high: float


Narrowing = Generator[Total, None, None]
"""Ever closer bounds. It ends when it can do no more, or raises `TimeUp`."""
