"""The exact distribution over an item's readings."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from jointinf.errors import NoSolutionError, TooLargeError
from jointinf.model.catalogue import Catalogue
from jointinf.model.form import Rules
from jointinf.model.members import flatten
from jointinf.model.spelling import owner
from jointinf.results.result import Result
from jointinf.results.results import Results
from jointinf.runtime.arrays import Floats
from jointinf.runtime.lazy import Lazy

CandidateShares: TypeAlias = dict[str, dict[int, float]]
"""By name, the share of each value of the variables that have candidates."""

MAX_MARGINALS = 200_000_000
"""Most entries of the marginals of such variables, which run over their whole domains."""


class Posteriors:
    """A `Posterior` for each item: the same members, each with a leading item axis.

    An item with no answer has confidence 0, log-evidence -inf and NaN marginals.
    """

    def __init__(
        self,
        rules: Rules,
        catalogue: Catalogue,
        best: Results,
        log_evidence: Floats,
        shares: Callable[[], Floats],
        listed: Sequence[CandidateShares] = (),
    ) -> None:
        self._listed = listed
        self._rules, self._catalogue, self._shares = rules, catalogue, Lazy(shares)
        solved = best.solved
        self.best: Results = best
        self.log_evidence: Floats = np.where(solved, log_evidence, -math.inf)
        self.confidence: Floats = np.exp(np.minimum(0, best.score - np.where(solved, log_evidence, 0)))

    def __len__(self) -> int:
        return len(self.best)

    def __getitem__(self, item: int) -> "Posterior":
        return Posterior(self, range(len(self))[item])

    def marginals(self, x: Any) -> Floats:
        """Each value's probability, of shape `(items,) + x.shape + (domain size,)`."""
        return self._marginals(x, slice(None))

    def _marginals(self, x: Any, items: slice) -> Floats:
        rules, (members, shape) = self._rules, flatten(x)
        numbers = self._catalogue.numbers(members)
        if self._listed and any(member.name in listed for member in members for listed in self._listed):
            return self._of_candidates(members, shape, items)
        if max(numbers, default=0) >= rules.n_scorable:
            raise ValueError(
                f"{rules.names[max(numbers)]} is not part of a reading, so it has no marginal. "
                "List it in compile(model, variables) and give it a uniform row; readings that differ in it then "
                "count apart."
            )
        if len(sizes := {rules.sizes[number] for number in numbers}) != 1:
            raise ValueError(f"These variables have domains of the sizes {sorted(sizes)}. Ask for one size at a time.")
        shares = self._shares.get()[items, rules.starts[numbers][:, None] + np.arange(size := sizes.pop())]
        shares[self.log_evidence[items] == -math.inf] = math.nan
        return shares.reshape(len(shares), *shape, size)

    def _of_candidates(self, members: list[Any], shape: tuple[int, ...], items: slice) -> Floats:
        rows, size = self._listed[items], members[0].ub - members[0].lb + 1
        if any(member.ub - member.lb + 1 != size or owner(member) for member in members):
            raise ValueError("Ask for the marginals of one domain size at a time, and of no text.")
        if len(rows) * len(members) * size > MAX_MARGINALS:
            raise TooLargeError(
                f"Marginals over {size:,} values would have more than {MAX_MARGINALS:,} entries here. "
                "Ask for one item and variable at a time, or list the likeliest readings with k_best."
            )
        shares = np.zeros((len(rows), len(members), size))
        for own, listed in zip(shares, rows, strict=True):
            for row, member in zip(own, members, strict=True):
                if member.name not in listed:
                    raise TooLargeError(f"{member.name} has no candidates, or its floor leaves too many values open.")
                row[[value - member.lb for value in listed[member.name]]] = list(listed[member.name].values())
        shares[self.log_evidence[items] == -math.inf] = math.nan
        return shares.reshape(len(rows), *shape, size)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (
            self._rules,
            self._catalogue,
            self.best,
            self.log_evidence,
            self._shares.get().copy,
            self._listed,
        )

    def __repr__(self) -> str:
        return f"Posteriors({len(self)} items)"


class Empty(Posteriors):
    """For items with no places, whose one reading is certain. Their marginals have `width` columns and no rows."""

    def __init__(self, best: Results, width: int) -> None:
        self.best, self._width = best, width
        self.log_evidence, self.confidence = np.zeros(len(best)), np.ones(len(best))

    def _marginals(self, x: Any, items: slice) -> Floats:
        members, shape = flatten(x)
        if members:
            raise ValueError(f"This item has no places, so {members[0]} is not one of its variables.")
        return np.zeros((len(self.confidence[items]), *shape, self._width))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.best, self._width)


class Posterior:
    """The distribution over the readings that have a completion, each counted once."""

    def __init__(self, batch: Posteriors, item: int) -> None:
        self._batch, self._item = batch, item

    @property
    def best(self) -> Result:
        """The most likely reading."""
        return self._batch.best[self._item]

    @property
    def confidence(self) -> float:
        """The probability of the best reading, given that the rules hold; 0 with no answer."""
        return float(self._batch.confidence[self._item])

    @property
    def log_evidence(self) -> float:
        """The log of the chance that the rules hold at all; with factors, of the sum of exp(score) over readings."""
        return float(self._batch.log_evidence[self._item])

    def marginals(self, x: Any) -> Floats:
        """Each value's probability, of shape `x.shape + (domain size,)`.

        Raises:
            NoSolutionError: If no reading has a completion.
        """
        if not self.best:
            raise NoSolutionError(f"There is no answer, so there are no marginals. {self.best.message}")
        return np.asarray(self._batch._marginals(x, slice(self._item, self._item + 1))[0])

    def __repr__(self) -> str:
        return f"Posterior(confidence={self.confidence:.6g}, log_evidence={self.log_evidence:.6g})\n{self.best!r}"
