"""Proved bounds on the posterior of the best reading."""

from collections.abc import Sequence
from dataclasses import dataclass

from jointinf.results.result import Result
from jointinf.results.results import Results
from jointinf.runtime.arrays import Floats


@dataclass(frozen=True, repr=False)
class Confidence:
    """The posterior of `best` lies between `lower` and `upper`. With none, both are 0."""

    best: Result
    lower: float
    upper: float

    def __repr__(self) -> str:
        return f"Confidence(lower={self.lower:.6g}, upper={self.upper:.6g})\n{self.best!r}"


@dataclass(frozen=True, repr=False, eq=False)
class Confidences(Sequence[Confidence]):
    """A `Confidence` for each item: the same members, each with a leading item axis."""

    best: Results
    lower: Floats
    upper: Floats

    def __len__(self) -> int:
        return len(self.best)

    def __getitem__(self, item: int) -> Confidence:  # type: ignore[override]
        return Confidence(self.best[item], float(self.lower[item]), float(self.upper[item]))

    def __repr__(self) -> str:
        return f"Confidences({len(self)} items)"
