"""The flat forms of one model. Which one a call needs depends on what it scores, and how."""

import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import cpmpy as cp

from jointinf.errors import TooLargeError
from jointinf.factors import Factor
from jointinf.labels import labels_of
from jointinf.model.catalogue import check_variables
from jointinf.model.snapshot import Snapshot, snapshot
from jointinf.runtime.limits import MAX_SCORED_DOMAIN, MAX_SLOTS
from jointinf.text import Text

WIDE = 1024
"""A variable with more values than this gets no slots in a call that lists its candidates."""


class Variant(NamedTuple):
    """Which flat form a call needs. The default suits full rows for all variables, and scores for every text."""

    sparse: bool = False
    """Whether the wide variables go without slots."""
    spelt: frozenset[str] = frozenset()
    """The names of compiled texts that have no scores, so that constraints must spell them."""


class Variants:
    """The usual snapshot of a model, and a copy of the model from which others are taken on demand.

    Attributes:
        members: The variables and texts that items may score.
        wide: The names of those variables that have slots in the usual snapshot only.
        texts: The names of the texts among the members.
    """

    def __init__(
        self,
        model: Any,
        members: Sequence[Any],
        factors: tuple[Factor, ...],
        also_scorable: Callable[[Any], bool] = lambda _: False,
    ) -> None:
        variables = [member for member in members if not isinstance(member, Text)]
        check_variables(variables)
        sizes = {v.name: v.ub - v.lb + 1 for v in variables}
        self._slotless = {name for name, size in sizes.items() if size > MAX_SCORED_DOMAIN}
        self.wide = {v.name for v in variables if sizes[v.name] > WIDE and labels_of(v) is None} - self._slotless
        if sum(size for name, size in sizes.items() if name not in self._slotless) > MAX_SLOTS:
            self._slotless, self.wide = self._slotless | self.wide, set()
        self.members, self.texts = members, frozenset([text.name for text in members if isinstance(text, Text)])
        self.usual = snapshot(model, members, factors, also_scorable, self._slotless)
        self._copy = None
        if self.wide or self.texts:
            # Without a copy, as of an expression that is nested too deeply, candidates take the usual snapshot.
            with suppress(pickle.PicklingError, AttributeError, TypeError, RecursionError):
                self._copy = pickle.dumps((model.constraints, members, factors))
        self.wide = self.wide if self._copy else set()

    def snapshot(self, variant: Variant) -> Snapshot:
        if variant == Variant():
            return self.usual
        if self._copy is None:
            raise TooLargeError(
                f"{min(variant.spelt)} has no scores, and this model cannot be copied to add the rules that spell it. "
                "Leave it out of compile(model, variables)."
            )
        constraints, members, factors = pickle.loads(self._copy)
        slotless = self._slotless | self.wide if variant.sparse else self._slotless
        scorable = set(self.usual.rules.names[: self.usual.rules.n_scorable]) - slotless
        model = cp.Model(constraints)
        flat = snapshot(model, members, factors, lambda v: v.name in scorable, slotless, variant.spelt)
        return flat._replace(factors=self.usual.factors)
