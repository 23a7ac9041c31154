"""Split rules into parts that share no variable, and gather the parts that have the same shape."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jointinf.model.form import Rules
from jointinf.runtime.arrays import Ints


@dataclass(frozen=True)
class Family:
    """Independent parts of a model that are the same but for their variables' numbers."""

    rules: Rules
    variables: Ints
    """For each part, the whole model's number for each of its user's variables."""
    whole: Rules

    @cached_property
    def scorable(self) -> Ints:
        return self.variables[:, : self.rules.n_scorable]

    @cached_property
    def slots(self) -> Ints:
        """For each part, the whole model's number for each of its slots."""
        owners = self.rules.owners
        slots: Ints = self.whole.starts[self.scorable[:, owners]] + np.arange(len(owners)) - self.rules.starts[owners]
        return slots


def families(rules: Rules) -> list[Family]:
    """The model's independent parts. A connected model is one family of one part, with the same rules."""
    leader = list(range(len(rules.lower)))

    def find(variable: int) -> int:
        while leader[variable] != variable:
            leader[variable] = leader[leader[variable]]
            variable = leader[variable]
        return variable

    scopes = [constraint.scope for constraint in rules.constraints]
    for scope in scopes:
        root = find(scope[0]) if scope else 0
        for variable in scope:
            leader[find(variable)] = root
    # A constant's helper may be tied to none of the user's variables, and is no part of its own.
    roots = {find(variable) for variable in range(rules.n_user)}
    for helper in range(rules.n_user, len(leader)):
        if find(helper) not in roots:
            leader[find(helper)] = find(0)
    members: dict[int, list[int]] = {}
    for variable in range(len(leader)):
        members.setdefault(find(variable), []).append(variable)
    if len(members) < 2:
        return [Family(rules, np.arange(rules.n_user)[None], rules)]

    positions: dict[int, list[int]] = {root: [] for root in members}
    for position, scope in enumerate(scopes):
        positions[find(scope[0] if scope else 0)].append(position)
    shapes: dict[Rules, list[list[int]]] = {}
    for root, variables in members.items():
        part = _part(rules, variables, positions[root])
        shapes.setdefault(part, []).append(variables[: part.n_user])
    return [Family(part, np.array(copies, dtype=np.int64), rules) for part, copies in shapes.items()]


def _part(rules: Rules, variables: list[int], positions: list[int]) -> Rules:
    new = {variable: number for number, variable in enumerate(variables)}
    users = [variable for variable in variables if variable < rules.n_user]
    sources = [rules.sources[position] for position in positions]
    return Rules(
        tuple([rules.lower[variable] for variable in variables]),
        tuple([rules.upper[variable] for variable in variables]),
        tuple([rules.listed[variable] for variable in variables]),
        sum(variable < rules.n_scorable for variable in users),
        len(users),
        tuple([rules.constraints[position].renamed(new) for position in positions]),
        tuple([s if s.defines < 0 else s._replace(defines=new.get(s.defines, -1)) for s in sources]),
        [rules.names[variable] for variable in users],
        rules.texts,
    )
