"""Scores on several variables at once, and rules that may be broken at a price."""

import math
from typing import Any
from uuid import uuid4

import numpy as np

from jointinf.inputs.scopes import Scope
from jointinf.inputs.weights import read_weights
from jointinf.runtime.arrays import Floats, as_array


class Factor:
    """A table of log-weights that adds to a reading's score, such as the transition scores of a CRF.

    Args:
        scope: A tuple lists the arguments. Anything else is one argument, which makes a prior. An argument is a
            variable, an integer or Boolean expression, or an array of them. Arrays have one shape, and give one
            factor for each place.
        weights: Natural logs, never normalised; -inf forbids. Axis j runs over argument j's values from its lower
            bound. They broadcast to `shape + (K1, ..., Km)`. Without them, each call needs `weights=`.
        name: A key for `weights=` beside the factor itself, so that the problems for all lengths can share a table.

    Example:
        >>> import cpmpy as cp
        >>> tags = cp.intvar(0, 1, shape=3, name="tag")
        >>> Factor((tags[:-1], tags[1:]), [[0.5, -1.0], [-1.0, 0.5]])
        Factor((tag[0], tag[1]) and 1 more)
    """

    def __init__(self, scope: Any, weights: Any = None, *, name: str | None = None) -> None:
        if not isinstance(name, str | None):
            raise TypeError(f"A factor's name must be a string, not {name!r}.")
        self.scope, self.name = Scope.of(scope), name
        self.weights: Floats | None = None
        """A copy of the weights that it was made with."""
        self.learnt = bool(getattr(weights, "requires_grad", False))
        """Whether that is a copy of a tensor in training, which no gradient can reach."""
        # Like a variable, a factor is the same after pickling.
        self._identity = uuid4().int
        if weights is not None:
            self.weights = read_weights(self, weights, None).copy()
            self.weights.flags.writeable = False

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Factor) and other._identity == self._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __reduce__(self) -> tuple[Any, ...]:
        return _with_identity, (type(self), self._identity), vars(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({repr(self.name) if self.name else self.scope})"


class Soft(Factor):
    """A rule that may be broken. It is a factor on the rule's truth, with the weights `[-penalty, 0]`.

    Args:
        rule: A CPMpy constraint. Of an array or list, each one that is broken pays.
        penalty: The price in nats, or one for each of the rules: 4.6 makes breaking it 100 times less likely.
        name: As for `Factor`.
    """

    def __init__(self, rule: Any, penalty: Any, *, name: str | None = None) -> None:
        super().__init__([*rule] if isinstance(rule, tuple) else rule, name=name)
        if strangers := [x for x in self.scope.arguments[0] if not (isinstance(x, bool) or x.is_bool())]:
            raise TypeError(f"Soft takes a constraint, not the number `{strangers[0]}`. To price values, use Factor.")
        prices = as_array(penalty)
        if prices.dtype.kind not in "fiu" or np.ma.is_masked(prices) or not (prices > -math.inf).all():
            raise ValueError(f"penalty must be a number of nats, and neither NaN nor -inf, but it is {penalty!r}.")
        if prices.ndim and prices.shape != self.scope.shape:
            raise ValueError(f"The rules have the shape {self.scope.shape}, but penalty has {prices.shape}.")
        self.rule, self.penalty = rule, penalty
        self.weights = np.stack([-prices.astype(np.float64), np.zeros(prices.shape)], axis=-1)
        self.learnt = bool(getattr(penalty, "requires_grad", False))


def _with_identity(kind: type[Factor], identity: int) -> Factor:
    """A factor can be hashed as soon as it is unpickled."""
    factor = kind.__new__(kind)
    factor._identity = identity
    return factor


def listed_factors(factors: Any) -> tuple[Factor, ...]:
    """The argument `factors=`, checked."""
    if factors is None or isinstance(factors, Factor):
        return () if factors is None else (factors,)
    if not isinstance(factors, list | tuple) and (isinstance(factors, dict | str) or not hasattr(factors, "__iter__")):
        raise TypeError(f"factors must be a list of Factor and Soft objects, not {factors!r:.80}.")
    found = tuple([one for part in factors for one in listed_factors(part)])
    if len(set(found)) < len(found):
        twice = next(factor for at, factor in enumerate(found) if factor in found[:at])
        raise ValueError(
            f"{twice!r} is listed twice in factors. List it once, with twice the weights if you mean that."
        )
    return found
