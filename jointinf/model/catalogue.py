"""The user's variables: find their numbers, and read their values out of a solution."""

import re
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from cpmpy.expressions.core import Expression

from jointinf.labels import Labels, labels_of, spoken
from jointinf.model.expressions import evaluate
from jointinf.model.members import flatten
from jointinf.model.private import Negation, Variable
from jointinf.model.scan import Scanner, name_clash, text_clash
from jointinf.model.spelling import owner
from jointinf.runtime.arrays import Ints
from jointinf.text import Text


def check_variables(members: Sequence[Any]) -> None:
    """Refuse anything that is not a plain variable."""
    for member in members:
        if not isinstance(member, Variable) or isinstance(member, Negation):
            raise TypeError(
                f"Expected CPMpy variables, but found {member!r:.80}. "
                "For an expression, add a variable and a constraint that makes the two equal."
            )


def named_array(variables: Sequence[Any]) -> Any:
    """The variables as the one named CPMpy array that they make up, or None."""
    matches = [re.fullmatch(r"(?s)(.*)\[(\d+(?:,\d+)*)\]", variable.name) for variable in variables]
    places = [tuple(map(int, match[2].split(","))) for match in matches if match]
    stems = {match[1] for match in matches if match}
    if len(places) < len(variables) or len(stems) != 1 or len(set(map(len, places))) != 1:
        return None
    shape = np.max(places, axis=0) + 1
    if shape.prod(dtype=object) != len(set(places)):
        return None
    array = np.empty(shape, dtype=object)
    for place, variable in zip(places, variables, strict=True):
        array[place] = variable
    return array


class Catalogue:
    """The user's variables in the order of their numbers. As in CPMpy, the name says which one is meant.

    Attributes:
        texts: The texts, by name.
        spelt: For each text that constraints spell, the numbers of its `chars`, and whether the user's own rules
            see no more of it than its number.
        ruled: For the labels that a rule such as `bio` was given, the numbers of its variables that have none.
    """

    def __init__(self, variables: Sequence[Any], texts: Sequence[Text] = ()) -> None:
        self.variables = list(variables)
        self.texts = {text.name: text for text in texts}
        self.spelt: dict[str, tuple[list[int], bool]] = {}
        self.ruled: dict[Labels, set[int]] = {}
        self._numbers = {(v.name, v.lb, v.ub): number for number, v in enumerate(variables)}
        self.boolean = np.array([variable.is_bool() for variable in variables], dtype=bool)
        self.labels = [labels_of(variable) for variable in variables]

    def labelled(self, numbers: Sequence[int], labels: Labels) -> Self:
        """A copy in which some variables have these labels."""
        other = copy(self)
        other.labels = list(self.labels)
        for number in numbers:
            other.labels[number] = labels
        return other

    def spoken(self, number: int, value: int) -> str | int:
        """A variable's value as its user knows it: a label, a bool or an int."""
        return spoken(self.labels[number], bool(value) if self.boolean[number] else value)

    @cached_property
    def by_name(self) -> dict[str, Any]:
        return {variable.name: variable for variable in self.variables}

    @cached_property
    def plain(self) -> list[int]:
        """The numbers of the variables that belong to no text."""
        return [number for number, variable in enumerate(self.variables) if owner(variable) is None]

    def check_text(self, text: Text, scored: bool = False) -> None:
        """Refuse a text that is not the model's; and with `scored`, one that was not compiled for scores."""
        known = self.texts.get(text.name)
        if known is None:
            raise ValueError(f"{text.name} is not a text of this model: it is in no constraint or score.")
        if known is not text and known != text:
            raise text_clash(text.name)
        if scored and text.name in self.spelt:
            raise ValueError(
                f"{text.name} has scores, but the problem was not compiled for it. "
                "List it in compile(model, variables)."
            )

    def find(self, members: Sequence[Any]) -> list[int] | None:
        """The number of each member, or None if one is not a variable of the model."""
        numbers = self._numbers
        try:
            return [numbers[member.name, member.lb, member.ub] for member in members]
        except (KeyError, AttributeError):
            return None

    def numbers(self, members: Sequence[Any]) -> list[int]:
        """The number of each member."""
        if (found := self.find(members)) is not None:
            return found
        check_variables(members)
        stranger = next(member for member in members if self.find([member]) is None)
        if stranger.name in self.by_name:
            raise name_clash(stranger, self.by_name[stranger.name])
        raise ValueError(f"{stranger.name} is not a variable of this model: it is in no constraint or score.")

    def read(self, solutions: Ints, wanted: Any) -> Any:
        """The values of variables or expressions in each solution, with a leading item axis."""
        members, shape = flatten(wanted)
        if (numbers := self.find(members)) is not None:
            values, boolean = solutions.take(numbers, axis=1), bool(numbers and self.boolean.take(numbers).all())
        else:
            values = np.array([self._evaluate(solutions, member) for member in members], dtype=object).T
            with suppress(OverflowError):
                values = values.astype(np.int64)
            boolean = all(isinstance(member, Expression) and member.is_bool() for member in members)
        return (values.astype(bool) if boolean else values).reshape((len(solutions), *shape))

    def _evaluate(self, solutions: Ints, expr: Any) -> list[Any]:
        if isinstance(expr, int | np.integer):
            return [expr] * len(solutions)
        if not isinstance(expr, Expression):
            check_variables([expr])
        scanner = Scanner()
        deep = scanner.scan(expr)
        inner = list(scanner.variables.values())
        # CPMpy's own evaluation overflows 64 bits silently.
        rows = solutions[:, self.numbers(inner)].tolist()
        return [evaluate(expr, deep, dict(zip(map(id, inner), row, strict=True))) for row in rows]
