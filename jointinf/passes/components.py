"""Split rules into parts that share no variable, and gather the parts that have the same shape."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jointinf.model.form import Rules
from jointinf.model.objective import Batch, Given
from jointinf.runtime.arrays import Floats, Ints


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

    def batch(self, batch: Batch) -> Batch:
        """A batch in terms of `rules`: an item for each of its items and each part, the parts running fastest."""
        whole, rules, n = self.whole, self.rules, len(batch) * len(self.variables)
        given = None
        if batch.given is not None:
            column = np.full(whole.n_user, -1)
            column[batch.given.variables] = np.arange(len(batch.given.variables))
            if (variables := np.flatnonzero((column[self.variables] >= 0).any(0))).size:
                columns = column[self.variables[:, variables]]
                known = (batch.given.known[:, columns] & (columns >= 0)).reshape(n, -1)
                values = np.where(known, batch.given.values[:, columns].reshape(n, -1), rules.lowest[variables])
                given = Given(variables, values, known)
        costs, shape = batch.costs.take(self.slots, 1).reshape(n, rules.n_slots), (n, rules.n_scorable)
        observed, peaks = batch.observed.take(self.scorable, 1), batch.peaks.take(self.scorable, 1)
        best = batch.best.take(self.scorable, 1) + rules.starts[:-1] - whole.starts[self.scorable]
        return Batch(costs, observed.reshape(shape), best.reshape(shape), peaks.reshape(shape), given)

    def put_values(self, whole: Ints, own: Ints) -> None:
        """The inverse of `batch`, for solutions."""
        whole[:, self.variables] = own.reshape(len(whole), *self.variables.shape)

    def put_slots(self, whole: Floats, own: Floats) -> None:
        """The inverse of `batch`, for a number on each slot."""
        whole[:, self.slots] = own.reshape(len(whole), *self.slots.shape)


class Partition:
    """Union-find: the variables in groups that no scope runs across."""

    def __init__(self, n: int, scopes: Iterable[Sequence[int]]) -> None:
        self._leader = list(range(n))
        for scope in scopes:
            self.join(scope)

    def find(self, variable: int) -> int:
        leader = self._leader
        while leader[variable] != variable:
            leader[variable] = variable = leader[leader[variable]]
        return variable

    def join(self, scope: Sequence[int]) -> None:
        root = self.find(scope[0]) if scope else 0
        for variable in scope:
            self._leader[self.find(variable)] = root


def families(rules: Rules) -> list[Family]:
    """The model's independent parts. A connected model is one family of one part, with the same rules."""
    n, scopes = len(rules.lower), [constraint.scope for constraint in rules.constraints]
    find = (partition := Partition(n, scopes)).find
    # A constant's helper may be tied to none of the user's variables, and is no part of its own.
    roots = {find(variable) for variable in range(rules.n_user)}
    for helper in range(rules.n_user, n):
        if find(helper) not in roots:
            partition.join((0, helper))
    members: dict[int, list[int]] = {}
    for variable in range(n):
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
