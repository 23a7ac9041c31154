"""What a constraint says of one batch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor


class Direction(NamedTuple):
    """A gradient of the outputs' shape."""

    slope: Tensor
    shared: bool = False
    """Whether its bounds tie samples together, so that another sample can give way where one cannot."""


@dataclass(frozen=True)
class Judgement:
    """The broken bounds, and how to mend them."""

    broken: Tensor
    """A Boolean for each bound."""
    failing: Tensor
    """For each sample, whether it has a broken bound."""
    directions: Callable[[], list[Direction]]
    """To be summed. A call, as counting alone does not need them."""
