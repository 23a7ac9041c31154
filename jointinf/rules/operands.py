"""Check the variables that a rule is given, and state an automaton over them."""

from typing import Any, TypeAlias

import cpmpy as cp
import numpy as np
from cpmpy.expressions.core import Expression

from jointinf.labels import RULED, Labels, labels_of, misplaced
from jointinf.model.members import flatten
from jointinf.model.private import Variable

Moves: TypeAlias = list[tuple[int, int, int]]
"""(state, value, next state)."""


def row(variables: Any, rule: str) -> list[Any]:
    """A variable, or one row of variables and integers, as a list."""
    if np.ma.is_masked(variables):
        raise ValueError(f"{rule} takes no masked places. To leave them out, pass variables.compressed().")
    members, shape = flatten(variables)
    if len(shape) > 1 or not members:
        raise ValueError(f"{rule} takes one non-empty row of variables, but these have the shape {shape}.")
    if strangers := [x for x in members if not isinstance(x, Expression | int | np.integer)]:
        raise TypeError(f"{rule} takes CPMpy variables and integers, not {strangers[0]!r}.")
    return [x if isinstance(x, Expression) else int(x) for x in members]


def expressions(members: list[Any], rule: str) -> list[Any]:
    """The members with each integer written as an expression, which `cp.Regular` demands."""
    anchor = next((x for x in members if isinstance(x, Expression)), None)
    if anchor is None:
        raise ValueError(f"{rule} needs at least one variable.")
    return [x if isinstance(x, Expression) else 0 * anchor + x for x in members]


def labelled_row(variables: Any, labels: Labels, rule: str) -> list[Any]:
    """A row of expressions whose values the labels name."""
    members = row(variables, rule)
    for member in members:
        # The bounds of any other expression may be loose.
        if isinstance(member, Variable | int):
            low, high = (member, member) if isinstance(member, int) else (member.lb, member.ub)
            if low < 0 or high >= len(labels):
                raise ValueError(
                    f"{rule} has labels for the values 0..{len(labels) - 1}, but {member} takes {low}..{high}. List a "
                    "label for each value from 0, or make the variables with Labels(labels).variables(n)."
                )
    for own in {id(own): own for own in map(labels_of, members) if own is not None}.values():
        if (name := misplaced(own, labels)) is not None:
            raise ValueError(
                f"The variables have the label {name!r} for the value {own[name]}, but {rule} was given it for "
                f"{labels[name]}. Pass the Labels that made the variables."
            )
    return expressions(members, rule)


def regular(members: list[Any], moves: Moves, accepting: list[int], says: str) -> Any:
    """The rule that an automaton accepts the members, from state 0. Messages show it as `says`."""
    rule = cp.Regular(members, moves, 0, accepting) if moves else cp.BoolVal(False)
    rule.set_description(says)
    return rule


def keeping_labels(rule: Any, members: list[Any], labels: Labels) -> Any:
    """The rule, which remembers its labels, so that scores that have them in another order are refused."""
    if plain := [member for member in members if isinstance(member, Variable) and labels_of(member) is None]:
        setattr(rule, RULED, (labels, plain))
    return rule
