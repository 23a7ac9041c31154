"""Collect flat constraints, and the helpers that give a truth value or a name to a test or a sum."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, Self, TypeAlias

from jointinf.errors import TooLargeError
from jointinf.model.form import Clause, Constraint, Linear, Literal, Rules, Source, Terms, Weight, amounts, span
from jointinf.runtime.limits import MAX_CONSTRAINT_PARTS

LISTED_SIZE = 128
"""An unscored variable with more values than this is handled by arithmetic, not value by value."""

Truth: TypeAlias = bool | Literal
"""A constant, or a literal that can be both true and false."""
Test: TypeAlias = Truth | Linear
"""A condition that can be posted as it is. `Builder.truth` reifies it."""


class Sum(NamedTuple):
    """An integer expression. Where a guard is false it is undefined, as after a division by zero."""

    constant: int = 0
    terms: Terms = ()
    guards: tuple[Truth, ...] = ()


def of(variable: int) -> Sum:
    """A variable as an expression."""
    return Sum(0, ((variable, 1),))


def is_variable(value: Sum) -> bool:
    """Whether an expression is just one variable."""
    return value.constant == 0 and len(value.terms) == 1 and value.terms[0][1] == 1


@lru_cache(maxsize=1024)
def _indicator(mask: int, size: int) -> tuple[int, ...]:
    return tuple([mask >> offset & 1 for offset in range(size)])


class Builder:
    """A growing list of variables and flat constraints."""

    def __init__(self, bounds: Sequence[tuple[int, int]], n_scorable: int) -> None:
        self.lower = [low for low, _ in bounds]
        self.upper = [high for _, high in bounds]
        self.listed = [i < n_scorable or high - low < LISTED_SIZE for i, (low, high) in enumerate(bounds)]
        self.constraints: list[Constraint] = []
        self.sources: list[Source] = []
        self.source = Source(0)
        self._allowance = 0
        self._helpers: dict[Hashable, int] = {}

    @classmethod
    def over(cls, rules: Rules) -> Self:
        """A builder with the variables of some rules, and none of their constraints."""
        builder = cls([], 0)
        builder.lower, builder.upper, builder.listed = list(rules.lower), list(rules.upper), list(rules.listed)
        return builder

    def begin(self, origin: int) -> None:
        """Attribute what follows to the user's constraint at `origin`."""
        self.source = Source(origin)
        self._allowance = len(self.constraints) + MAX_CONSTRAINT_PARTS

    def reserve(self, parts: int) -> None:
        """Refuse before building more parts than one constraint may have."""
        if len(self.constraints) + parts > self._allowance:
            raise TooLargeError(
                f"breaks into more than {MAX_CONSTRAINT_PARTS:,} simple constraints, which no backend "
                "takes. Split it, or state it without negation or a condition."
            )

    def add(self, constraint: Constraint) -> None:
        if len(self.constraints) >= self._allowance:
            self.reserve(1)
        self.constraints.append(constraint)
        self.sources.append(self.source)

    def new(self, low: int, high: int, listed: bool = False) -> int:
        self.lower.append(low)
        self.upper.append(high)
        self.listed.append(listed or high - low < LISTED_SIZE)
        return len(self.lower) - 1

    def defining(self, helper: int, post: Callable[[int], None]) -> None:
        """Mark what `post` adds as the definition of a helper."""
        outer, self.source = self.source, Source(self.source.origin, helper)
        post(helper)
        self.source = outer

    def define(self, key: Hashable, low: int, high: int, post: Callable[[int], None], listed: bool = False) -> int:
        """The helper known as `key`. `post` must leave it exactly one value, whatever the others are."""
        if key not in self._helpers:
            self._helpers[key] = helper = self.new(low, high, listed)
            self.defining(helper, post)
        return self._helpers[key]

    def size(self, variable: int) -> int:
        return self.upper[variable] - self.lower[variable] + 1

    def amounts(self, variable: int, weight: Weight) -> Sequence[int]:
        return amounts(weight, self.lower[variable], self.upper[variable])

    def bounds(self, value: Sum) -> tuple[int, int]:
        low, high = span(value.terms, self.lower, self.upper)
        return value.constant + low, value.constant + high

    def combine(self, parts: Iterable[tuple[int, Sum]]) -> Sum:
        """A weighted sum of expressions, with one term for each variable."""
        constant = 0
        merged: dict[int, Weight] = {}
        guards: list[Truth] = []
        for factor, part in parts:
            constant += factor * part.constant
            guards += part.guards
            for variable, weight in part.terms if factor else ():
                if factor != 1:
                    weight = factor * weight if isinstance(weight, int) else tuple([factor * w for w in weight])
                if (other := merged.get(variable)) is None:
                    merged[variable] = weight
                elif isinstance(weight, int) and isinstance(other, int):
                    merged[variable] = weight + other
                else:
                    both = zip(self.amounts(variable, weight), self.amounts(variable, other), strict=True)
                    merged[variable] = tuple(a + b for a, b in both)
        return Sum(constant, tuple([term for term in merged.items() if term[1]]), tuple(guards))

    def minus(self, left: Sum, right: Sum) -> Sum:
        return self.combine([(1, left), (-1, right)])

    def lookup(self, variable: int, table: tuple[int, ...]) -> Sum:
        """The entry of `table` that a listed variable's value picks."""
        step = table[1] - table[0] if len(table) > 1 else 0
        if any(b - a != step for a, b in pairwise(table)):
            return Sum(0, ((variable, table),))
        return Sum(table[0] - step * self.lower[variable], ((variable, step),) if step else ())

    def indicator(self, truth: Truth) -> Sum:
        """1 if true, else 0."""
        if isinstance(truth, bool):
            return Sum(int(truth))
        variable, mask = truth
        table = _indicator(mask, self.size(variable))
        # Over three or more values an indicator is never linear, so `lookup` need not test for that.
        return Sum(0, ((variable, table),)) if len(table) > 2 else self.lookup(variable, table)

    def variable(self, value: Sum) -> int:
        """A variable that equals the expression."""
        return value.terms[0][0] if is_variable(value) else self.copy(value, None)

    def distinct(self, values: Sequence[Sum]) -> tuple[int, ...]:
        """A different variable for each expression."""
        scope: dict[int, None] = {}
        for position, value in enumerate(values):
            variable = self.variable(value)
            scope[self.copy(value, position) if variable in scope else variable] = None
        return tuple(scope)

    def copy(self, value: Sum, tag: Hashable) -> int:
        """A helper that equals the expression, and a different one for each `tag`."""
        listed = len(value.terms) == 1 and value.terms[0][1] == 1 and self.listed[value.terms[0][0]]
        key = "copy", value[:2], tag
        return self.define(key, *self.bounds(value), lambda h: self.post(self.equal(value, of(h))), listed)

    def literal(self, variable: int, mask: int) -> Truth:
        return (variable, mask) if 0 < mask < (1 << self.size(variable)) - 1 else mask != 0

    def equals(self, variable: int, value: int) -> Truth:
        """A literal for one value of a variable."""
        low, high = self.lower[variable], self.upper[variable]
        if not low <= value <= high or low == high:
            return low == value
        if self.listed[variable]:
            return variable, 1 << value - low
        return self.truth(self.test(of(variable), value, value))

    def test(self, value: Sum, low: int | None, high: int | None) -> Test:
        """Whether the expression lies in low..high; None leaves that side open."""
        constant, terms, _ = value
        least, most = span(terms, self.lower, self.upper)
        low = least if low is None or low - constant < least else low - constant
        high = most if high is None or high - constant > most else high - constant
        if low > high or (low == least and high == most):
            return low <= high
        if len(terms) == 1 and terms[0][1] == 1 and self.listed[terms[0][0]]:
            return terms[0][0], (2 << high - low) - 1 << low - least
        return self._simplest(Linear(terms, low, high))

    def equal(self, left: Sum, right: Sum) -> Test:
        return self.test(self.minus(left, right), 0, 0)

    def divides(self, modulus: int, value: Sum) -> Test:
        """Whether the expression is a multiple of `modulus`. Reducing the weights keeps all sums small."""
        reduced = [
            (variable, weight % modulus if isinstance(weight, int) else tuple(w % modulus for w in weight))
            for variable, weight in value.terms
        ]
        terms, rest = tuple([term for term in reduced if term[1]]), -value.constant % modulus
        return self._simplest(Linear(terms, rest, rest, modulus=modulus)) if terms else rest == 0

    def _simplest(self, linear: Linear) -> Test:
        variable, weight = linear.terms[0]
        if len(linear.terms) > 1 or not self.listed[variable]:
            return linear
        bits = ["01"[linear.accepts(amount)] for amount in reversed(self.amounts(variable, weight))]
        return self.literal(variable, int("".join(bits), 2))

    def among(self, value: Sum, allowed: Iterable[int]) -> Truth:
        """Whether the expression takes one of some values."""
        if len(value.terms) > 1:
            value = of(self.variable(value))
        return self.either([self.truth(self.test(value, one, one)) for one in sorted(set(allowed))])

    def negation(self, truth: Truth) -> Truth:
        if isinstance(truth, bool):
            return not truth
        variable, mask = truth
        return variable, mask ^ (2 << self.upper[variable] - self.lower[variable]) - 1

    def opposite(self, test: Test) -> Test:
        if not isinstance(test, Linear):
            return self.negation(test)
        if not test.negated and not test.modulus:
            least, most = span(test.terms, self.lower, self.upper)
            if test.low == least:
                return Linear(test.terms, test.high + 1, most)
            if test.high == most:
                return Linear(test.terms, least, test.low - 1)
        return Linear(test.terms, test.low, test.high, not test.negated, test.modulus, test.unless)

    def _merged(self, truths: Iterable[Truth]) -> tuple[Literal, ...] | None:
        """A disjunction with one literal for each variable, or None if it always holds."""
        masks: dict[int, int] = {}
        for truth in truths:
            if truth is True:
                return None
            if truth is not False:
                variable, mask = truth
                if variable in masks:
                    mask |= masks[variable]
                    if mask.bit_count() == self.size(variable):
                        return None
                masks[variable] = mask
        return tuple(masks.items())

    def post(self, test: Test, unless: Sequence[Truth] = ()) -> None:
        """Require the test to hold, or one of `unless`."""
        if isinstance(test, Linear):
            if (literals := self._merged(unless)) is not None:
                self.add(Linear(test.terms, test.low, test.high, test.negated, test.modulus, literals))
        elif (literals := self._merged([*unless, test])) is not None:
            self.add(Clause(literals))

    def implies(self, condition: Truth, consequence: Truth) -> None:
        """Post a clause of two literals, as quickly as can be: there may be one for each pair of values."""
        if condition is True or condition is False or isinstance(consequence, bool) or condition[0] == consequence[0]:
            self.post(consequence, [self.negation(condition)])
        else:
            variable, mask = condition
            self.add(Clause(((variable, mask ^ (2 << self.upper[variable] - self.lower[variable]) - 1), consequence)))

    def truth(self, test: Test) -> Truth:
        """Reify a test: a literal that is true exactly when it holds."""
        if not isinstance(test, Linear):
            return test

        def post(helper: int) -> None:
            self.post(test, [(helper, 0b01)])
            self.post(self.opposite(test), [(helper, 0b10)])

        return self.define(test, 0, 1, post), 0b10

    def either(self, truths: Iterable[Truth]) -> Truth:
        literals = self._merged(truths)
        if literals is None or len(literals) < 2:
            return literals[0] if literals else literals is None

        def post(helper: int) -> None:
            self.post((helper, 0b01), literals)
            for literal in literals:
                self.post((helper, 0b10), [self.negation(literal)])

        return self.define(Clause(literals), 0, 1, post), 0b10

    def both(self, truths: Iterable[Truth]) -> Truth:
        return self.negation(self.either([self.negation(truth) for truth in truths]))
