"""Translate CPMpy's operators and functions to flat form.

An undefined value, such as a division by zero, makes the nearest Boolean expression around it false.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from cpmpy.expressions.core import BoolVal, Comparison, Expression, Operator
from cpmpy.expressions.globalconstraints import GlobalConstraint
from cpmpy.expressions.globalfunctions import Element

from jointinf.model import functions, global_constraints
from jointinf.model.builder import Builder, Sum, Test, Truth, is_variable, of
from jointinf.model.form import AllDifferent, Linear
from jointinf.model.private import Negation, Variable, negated
from jointinf.model.scan import all_integers, children

_RANGES = {"==": (0, 0), "!=": (0, 0), "<=": (None, 0), "<": (None, -1), ">=": (0, None), ">": (1, None)}
# Unions that are written in place would be built anew for each of a model's expressions.
_COMPOUND = Comparison, Operator, GlobalConstraint
_INTEGERS = int, np.integer, np.bool_


class Translator:
    """Posts CPMpy expressions to a builder, translating each shared subexpression once."""

    def __init__(self, out: Builder, variables: dict[int, Sum]) -> None:
        self.out = out
        # Keyed by identity, so that a decomposition's helper can never collide with a user's name.
        self._values = variables
        self._truths: dict[int, Truth] = {}
        self._alive: list[Any] = []

    def require(self, expr: Any, positive: bool = True, unless: Sequence[Truth] = ()) -> None:
        """Post that `expr` is true (false, if not `positive`), or that one of `unless` is."""
        out = self.out
        if id(expr) in self._truths or not isinstance(expr, _COMPOUND):
            out.post(self.truth(expr, positive), unless)
        elif isinstance(expr, Comparison):
            self._require_comparison(expr, positive, unless)
        elif isinstance(expr, GlobalConstraint):
            global_constraints.require(self, expr, positive, unless)
        elif expr.name == "not":
            self.require(expr.args[0], not positive, unless)
        elif (expr.name == "and") == positive:
            for part, sign in _signed(expr, positive):
                self.require(part, sign, unless)
        else:
            # The most complex part goes last, where it needs no helper for its truth.
            *others, last = sorted(_signed(expr, positive), key=lambda part: _complexity(part[0]))
            self.require(*last, [*unless, *[self.truth(*other) for other in others]])

    def _require_comparison(self, expr: Any, positive: bool, unless: Sequence[Truth]) -> None:
        out, (left, right) = self.out, expr.args
        entry = positive and isinstance(left, Element) and _is_integer(right)
        if entry and id(left) not in self._values and not all_integers(left.args[0]):
            self._require_entry(expr, unless)
            return
        test, guards = self._compare(expr)
        if positive:
            for guard in guards:
                out.post(guard, unless)
            self._post(test, unless)
        else:
            self._post(out.opposite(test), [*unless, *map(out.negation, guards)])

    def _require_entry(self, expr: Any, unless: Sequence[Truth]) -> None:
        """Compare `array[index]` with a constant by a clause for each index, with no helper for the entry."""
        out, (array, index), constant = self.out, expr.args[0].args, int(expr.args[1])
        at, entries = self.value(index), self.values(array)
        for defined in (out.test(at, 0, len(array) - 1), *self.guards(expr.args[0])):
            out.post(defined, unless)
        listed = all(is_variable(value) and out.listed[value.terms[0][0]] for value in [at, *entries])
        if listed and expr.name == "==" and not unless:
            for position, entry in enumerate(entries):
                out.implies(out.equals(at.terms[0][0], position), out.equals(entry.terms[0][0], constant))
            return
        for position, entry in enumerate(entries):
            elsewhere = out.negation(out.truth(out.test(at, position, position)))
            out.post(self._against(entry, expr.name, constant), [*unless, elsewhere])

    def _against(self, value: Sum, comparison: str, constant: int) -> Test:
        low, high = _RANGES[comparison]
        test = self.out.test(value, None if low is None else low + constant, None if high is None else high + constant)
        return self.out.opposite(test) if comparison == "!=" else test

    def _post(self, test: Test, unless: Sequence[Truth]) -> None:
        apart = isinstance(test, Linear) and test.negated and not test.modulus and test.low == test.high == 0
        if isinstance(test, Linear) and apart and not unless and [w for _, w in test.terms] == [1, -1]:
            self.out.add(AllDifferent((test.terms[0][0], test.terms[1][0])))
        else:
            self.out.post(test, unless)

    def truth(self, expr: Any, positive: bool = True) -> Truth:
        """A literal for a Boolean expression, or for its negation."""
        if isinstance(expr, Expression):
            if (truth := self._truths.get(id(expr))) is None:
                self._truths[id(expr)] = truth = self._truth(expr)
                self._alive.append(expr)
        else:
            truth = bool(expr)
        return truth if positive else self.out.negation(truth)

    def _truth(self, expr: Any) -> Truth:
        out = self.out
        if isinstance(expr, Comparison):
            test, guards = self._compare(expr)
            return out.both([*guards, out.truth(test)]) if guards else out.truth(test)
        if not expr.is_bool():
            raise TypeError("is not Boolean, or has a number where a condition belongs.")
        if isinstance(expr, Negation):
            return self.truth(negated(expr), False)
        if isinstance(expr, Variable):
            return out.truth(out.test(self.value(expr), 1, 1))
        if isinstance(expr, BoolVal):
            return bool(expr.value())
        if not isinstance(expr, Operator):
            return global_constraints.truth(self, expr)
        if expr.name == "not":
            return self.truth(expr.args[0], False)
        parts = [self.truth(*part) for part in _signed(expr, True)]
        return out.both(parts) if expr.name == "and" else out.either(parts)

    def _compare(self, expr: Any) -> tuple[Test, tuple[Truth, ...]]:
        left, right = expr.args
        equality = expr.name in ("==", "!=")
        if equality and _by_constant("div", right):
            left, right = right, left
        if equality and _by_constant("mod", left) and _is_integer(right) and right == 0:
            # Divisibility ignores the sign, which the remainder itself would have to track.
            value = self.value(left.args[0])
            test = self.out.divides(abs(int(left.args[1])), value)
        elif equality and _by_constant("div", left) and left.args[1] > 0 and self._never_negative(left.args[0]):
            # Without a helper for the quotient, a rate times an amount is one sum, column by column.
            top, bottom = self.value(left.args[0]), int(left.args[1])
            value = self.out.combine([(1, top), (-bottom, self.value(right))])
            test = self.out.test(value, 0, bottom - 1)
        elif _is_integer(right):
            value = self.value(left)
            return self._against(value, expr.name, int(right)), value.guards
        else:
            value = self.out.minus(self.value(left), self.value(right))
            test = self.out.test(value, *_RANGES[expr.name])
        return self.out.opposite(test) if expr.name == "!=" else test, value.guards

    def _never_negative(self, expr: Any) -> bool:
        return self.out.bounds(self.value(expr))[0] >= 0

    def value(self, expr: Any) -> Sum:
        """An expression, a Boolean or a constant as a sum."""
        if (known := self._values.get(id(expr))) is not None:
            return known
        if not isinstance(expr, Expression):
            return Sum(integer(expr))
        self._values[id(expr)] = value = self._value(expr)
        self._alive.append(expr)
        return value

    def values(self, exprs: Any) -> list[Sum]:
        known, members = self._values.get, exprs.ravel().tolist() if isinstance(exprs, np.ndarray) else exprs
        return [known(id(expr)) or self.value(expr) for expr in members]

    def guards(self, expr: Any) -> list[Truth]:
        """The conditions under which all the integer arguments of `expr` are defined."""
        inner = [part for part in children(expr) if not isinstance(part, Variable) and not part.is_bool()]
        return [guard for part in inner for guard in self.value(part).guards]

    def _value(self, expr: Any) -> Sum:
        out, name = self.out, expr.name
        if isinstance(expr, Variable) and not isinstance(expr, Negation):
            return of(out.new(expr.lb, expr.ub))
        if expr.is_bool():
            return out.indicator(self.truth(expr))
        if name == "wsum":
            return out.combine(zip(map(integer, expr.args[0]), self.values(expr.args[1]), strict=True))
        if name in ("sum", "sub", "-"):
            signs = {"sum": [1] * len(expr.args), "sub": [1, -1], "-": [-1]}[name]
            return out.combine(zip(signs, self.values(expr.args), strict=True))
        if name == "mul" and _is_integer(expr.args[0]):
            return out.combine([(int(expr.args[0]), self.value(expr.args[1]))])
        value = self._function(expr)
        guards = dict.fromkeys([*value.guards, *self.guards(expr)])
        return value._replace(guards=tuple([guard for guard in guards if guard is not True]))

    def _function(self, expr: Any) -> Sum:
        out, name = self.out, expr.name
        if name in ("element", "nd_element"):
            return self._element(expr.args[0], self.values(expr.args[1:]))
        if name == "among":
            hits = [out.among(value, map(integer, expr.args[1])) for value in self.values(expr.args[0])]
            return out.combine([(1, out.indicator(hit)) for hit in hits])
        if name in _FUNCTIONS:
            evaluate, encode = _FUNCTIONS[name]
            args = self.values(expr.args)
            if name == "mul" and all(len(arg.terms) == 1 and out.bounds(arg) == (0, 1) for arg in args):
                return out.indicator(out.both([out.truth(out.test(arg, 1, 1)) for arg in args]))
            return functions.tabulate(out, evaluate, args) or encode(out, *args)
        if name in ("nvalue", "nvalue_except"):
            values = self.values(expr.args if name == "nvalue" else expr.args[0])
            return functions.count_distinct(out, values, None if name == "nvalue" else integer(expr.args[1]))
        return self.value(self.decomposed(expr))

    def _element(self, array: Any, indices: list[Sum]) -> Sum:
        out = self.out
        if len(indices) == 1 and all_integers(array):
            table = tuple(array.tolist() if isinstance(array, np.ndarray) else array)
            if found := functions.tabulate(out, functions.Entry(table), indices):
                return found
        entries = self.values(array)
        shape = array.shape if len(indices) > 1 else (len(entries),)
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]

        def pick(*at: int) -> int | None:
            inside = all(0 <= i < length for i, length in zip(at, shape, strict=True))
            return entries[sum(map(operator.mul, at, strides))].constant if inside else None

        if not any(entry.terms for entry in entries) and (found := functions.tabulate(out, pick, indices)):
            return found
        inside = [out.truth(out.test(i, 0, length - 1)) for i, length in zip(indices, shape, strict=True)]
        value = functions.element(out, entries, out.combine(zip(strides, indices, strict=True)))
        return value._replace(guards=tuple(inside))

    def decomposed(self, expr: Any) -> Any:
        """CPMpy's own decomposition of a global, with the definitions of its helpers posted."""
        if not hasattr(expr, "decompose"):
            raise TypeError("is tied to one solver. State it with CPMpy's ordinary constraints.")
        value, definitions = expr.decompose()
        for definition in definitions:
            self.require(definition)
        return value


def evaluate(expr: Any, deep: Sequence[Any], values: dict[int, int]) -> int:
    """The value of an expression, given its variables' values by their identity; `deep` as `Scanner` gives it."""
    out = Builder([], 0)
    out.begin(0)
    translator = Translator(out, {identity: Sum(value) for identity, value in values.items()})
    *_, value = [translator.value(part) for part in [*deep, expr]]
    if value.terms or not all(guard is True for guard in value.guards):
        raise ValueError(f"{expr} has no value here: it is undefined, or is a constraint that needs a solver.")
    return value.constant


def integer(constant: Any) -> int:
    """A constant of a model as a Python integer."""
    if _is_integer(constant) or (isinstance(constant, float | np.floating) and constant.is_integer()):
        return int(constant)
    if isinstance(constant, str):
        advice = f"A variable holds a label's number: with labels = Labels([...]), write labels[{str(constant)!r}]."
    elif isinstance(constant, float | np.floating) and np.isfinite(constant):
        advice = "Multiply both sides until every number is whole, as in counting cents."
    else:
        advice = "Rules take CPMpy variables and numbers of the type int."
    raise TypeError(f"holds {constant!r}, which is not an integer. {advice}")


def _is_integer(constant: Any) -> bool:
    return isinstance(constant, _INTEGERS)


def _by_constant(name: str, expr: Any) -> bool:
    named = getattr(expr, "name", None) == name and not isinstance(expr, Variable)
    return bool(named and _is_integer(expr.args[1]) and expr.args[1] != 0)


def _signed(expr: Any, positive: bool) -> list[tuple[Any, bool]]:
    """The parts of an and, or or implication, each with the truth that it contributes."""
    if expr.name == "->":
        return [(expr.args[0], not positive), (expr.args[1], positive)]
    return [(part, positive) for part in expr.args]


def _complexity(expr: Any) -> int:
    if isinstance(expr, Comparison):
        return 0 if isinstance(expr.args[0], Variable) and _is_integer(expr.args[1]) else 1
    return 2 if isinstance(expr, _COMPOUND) else 0


def _quotient(top: int, bottom: int) -> int | None:
    return abs(top) // abs(bottom) * (1 if (top < 0) == (bottom < 0) else -1) if bottom else None


def _remainder(top: int, bottom: int) -> int | None:
    return abs(top) % abs(bottom) * (-1 if top < 0 else 1) if bottom else None


_FUNCTIONS: dict[str, tuple[Callable[..., int | None], Callable[..., Sum]]] = {
    "abs": (abs, functions.absolute),
    "mul": (operator.mul, functions.multiply),
    "div": (_quotient, partial(functions.divide, remainder=False)),
    "mod": (_remainder, partial(functions.divide, remainder=True)),
    "pow": (operator.pow, lambda out, base, exponent: functions.power(out, base, exponent.constant)),
    "max": (lambda *args: max(args), lambda out, *args: functions.maximum(out, args)),
    "min": (lambda *args: min(args), lambda out, *args: functions.minimum(out, args)),
}
"""For each function: how to evaluate it, and how to encode it when it has too many cases to list."""
