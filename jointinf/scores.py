"""A classifier's output, with what its columns mean."""

from collections.abc import Iterable
from typing import Any

from jointinf.labels import Labels


class Scores:
    """Probabilities or logits of shape `variables.shape + (K,)`, or `variables.shape` for P(true).

    Args:
        probs: Probabilities, used as they are. Zero means impossible.
        logits: Instead of `probs`: they pass through a log-softmax over all columns, or a sigmoid.
        values: The value of each column. A column outside the domain is dropped, repeated values add up,
            and a value with no column is impossible. By default column j is the value `lb + j`. Labels, also as
            an `id2label` dict, are matched by name to those of the variables.
        observed: Booleans of `variables.shape`. Rows that they turn off are never read; their variables stay
            in the rules, and are free.
        floor: Lifts every value of the domain to at least this probability.

    Example:
        >>> scores = Scores(logits=[[0.1, 2.0, -1.0]], values=[3, 7, 9])
    """

    __slots__ = ("floor", "logits", "observed", "probs", "values")

    def __init__(
        self,
        probs: Any = None,
        *,
        logits: Any = None,
        values: Iterable[Any] | Labels | None = None,
        observed: Any = None,
        floor: float = 0.0,
    ) -> None:
        if (probs is None) == (logits is None):
            raise ValueError("Scores takes exactly one of probs and logits.")
        if not 0 <= floor <= 1:
            raise ValueError(f"floor is a probability, so it must lie in 0..1, but it is {floor}.")
        if isinstance(values, set | frozenset):
            raise TypeError("values must be in column order: pass a list, not a set.")
        self.probs: Any = probs
        self.logits: Any = logits
        self.values: Any = values if values is None or hasattr(values, "__len__") else list(values)
        self.observed: Any = observed
        self.floor: float = floor

    def __repr__(self) -> str:
        kind, data = ("logits", self.logits) if self.probs is None else ("probs", self.probs)
        shape = f" of shape {tuple(data.shape)}" if hasattr(data, "shape") else ""
        return f"Scores({kind}{shape}, values={self.values!r})"


def raw_of(scores: Scores) -> Any:
    """The probabilities or the logits, whichever were given."""
    return scores.logits if scores.probs is None else scores.probs
