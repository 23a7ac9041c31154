"""Read variables, expressions and texts out of answers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from cpmpy.expressions.core import Expression

from jointinf.model.catalogue import Catalogue
from jointinf.model.members import flatten
from jointinf.model.menus import Pick
from jointinf.model.scan import Scanner
from jointinf.model.spelling import owner, string_of
from jointinf.runtime.arrays import Ints
from jointinf.text import Text


def string(catalogue: Catalogue, text: Text, solution: Ints, picks: Sequence[Pick]) -> str:
    """A text's string in one answer: the one that was picked, or else the one that its variables spell."""
    catalogue.check_text(text)
    for pick in picks:
        if pick.name == text.name:
            return str(pick.value)
    chars, by_number = catalogue.spelt[text.name]
    spelt = string_of(solution.take(chars).tolist())
    return text.spelling.shortest(spelt) if by_number else spelt


def read(catalogue: Catalogue, solutions: Ints, picks: Sequence[Sequence[Pick]], wanted: Any) -> Any:
    """The values in each answer, with a leading item axis. With a text among them, it is an array of objects."""
    if not catalogue.texts and not isinstance(wanted, Text):
        return catalogue.read(solutions, wanted)
    if isinstance(wanted, str) and wanted in catalogue.texts:
        raise TypeError(f"value takes the text itself, not its name {wanted!r}.")
    members, shape = flatten(wanted)
    answers = list(zip(solutions, picks or [()] * len(solutions), strict=True))
    if any(isinstance(member, Text) for member in members):
        values = np.empty((len(solutions), len(members)), dtype=object)
        for place, x in enumerate(members):
            is_text = isinstance(x, Text)
            values[:, place] = (
                [string(catalogue, x, *one) for one in answers] if is_text else read(catalogue, solutions, picks, x)
            )
        return values.reshape((len(solutions), *shape))
    scanner = Scanner()
    for member in members:
        if isinstance(member, Expression):
            scanner.scan(member)
    # A text's variables follow from its string, also those that the model does not have.
    variables = list(scanner.variables.values())
    columns: list[Any] = []
    for variable in variables:
        if (text := owner(variable)) is None:
            columns.append(solutions[:, catalogue.numbers([variable])[0]])
        else:
            spelling, name = text.spelling, variable.name
            columns.append([spelling.values(string(catalogue, text, *one), [name])[name] for one in answers])
    table = np.array(columns, dtype=np.int64).reshape(len(variables), len(solutions)).T
    return Catalogue(variables).read(table, wanted)
