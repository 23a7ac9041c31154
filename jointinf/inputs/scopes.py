"""Check the arguments of a factor."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from cpmpy.expressions.core import Expression

from jointinf.errors import TooLargeError
from jointinf.labels import labels_of, spoken
from jointinf.model.members import flatten
from jointinf.runtime.arrays import Bools
from jointinf.runtime.limits import MAX_SCORED_DOMAIN

SHOWN = 60
"""How many characters of an argument a message shows."""


@dataclass(frozen=True, eq=False)
class Scope:
    """The arguments of a factor at each of its places."""

    arguments: tuple[list[Any], ...]
    """For each argument, its expression at each place in row-major order."""
    shape: tuple[int, ...]
    lows: tuple[list[int], ...]
    """Their lower bounds, from which the weights' axes count."""
    sizes: tuple[int, ...]
    """The number of values of each argument. With no places, as along a chain of one token, they are unknown and 0."""

    @classmethod
    def of(cls, scope: Any) -> Self:
        parts = [flatten(part) for part in (scope if isinstance(scope, tuple) else (scope,))]
        if len(shapes := {shape for _, shape in parts if shape}) > 1 or not parts:
            raise ValueError(
                f"A factor needs arguments of one shape, but these have {[shape for _, shape in parts]}. "
                "For neighbours along a chain, use (tags[:-1], tags[1:])."
            )
        shape = shapes.pop() if shapes else ()
        arguments = tuple([list(map(_checked, own * (1 if axes else math.prod(shape)))) for own, axes in parts])
        bounds = [
            [(0, 1) if isinstance(x, bool) or x.is_bool() else x.get_bounds() for x in argument]
            for argument in arguments
        ]
        sizes = []
        for argument, own in zip(arguments, bounds, strict=True):
            counts = [int(high - low) + 1 for low, high in own]
            if len(set(counts)) > 1:
                other = next(at for at, count in enumerate(counts) if count != counts[0])
                raise ValueError(
                    f"`{_short(argument[0])}` has {counts[0]} values and `{_short(argument[other])}` {counts[other]}, "
                    "so one axis of weights cannot fit both. Make a Factor for each."
                )
            sizes.append(max(counts, default=0))
        found = cls(arguments, shape, tuple([[int(low) for low, _ in own] for own in bounds]), tuple(sizes))
        if math.prod(sizes) > MAX_SCORED_DOMAIN:
            raise TooLargeError(
                f"The factor on {found} has {math.prod(sizes):,} combinations of values, and may have "
                f"{MAX_SCORED_DOMAIN:,}. Narrow the domains, or weigh an expression with fewer values."
            )
        return found

    def __len__(self) -> int:
        return len(self.arguments[0])

    def at(self, place: int) -> str:
        """The arguments at one place, as text."""
        texts = [_short(argument[place]) for argument in self.arguments]
        return texts[0] if len(texts) == 1 else f"({', '.join(texts)})"

    def combinations(self, place: int, which: Bools) -> tuple[Any, ...]:
        """Some combinations of the arguments' values at one place, as the user knows them: by label, if any."""
        columns = [
            [spoken(labels_of(argument[place]), low[place] + offset) for offset in offsets.tolist()]
            for argument, low, offsets in zip(
                self.arguments, self.lows, which.reshape(self.sizes).nonzero(), strict=True
            )
        ]
        return tuple(columns[0] if len(columns) == 1 else zip(*columns, strict=True))

    def __str__(self) -> str:
        return self.at(0) + f" and {len(self) - 1} more" * (len(self) > 1) if len(self) else "no places"


def _checked(argument: Any) -> Any:
    """CPMpy simplifies some rules to a plain Boolean."""
    if isinstance(argument, bool | np.bool_):
        return bool(argument)
    if not isinstance(argument, Expression):
        raise TypeError(
            f"A factor's arguments are CPMpy variables or expressions, not {argument!r:.80}. "
            "The arguments come first and the weights second: Factor((a, b), weights)."
        )
    return argument


def _short(expr: Any) -> str:
    try:
        text = " ".join(str(expr).split())
    except RecursionError:
        text = f"{expr.name}(...)"
    return text if len(text) <= SHOWN else text[: SHOWN - 3] + "..."
