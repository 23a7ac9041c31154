"""Make the index variables of factors scorable, so that every engine sees their weights as plain costs."""

import math
from collections.abc import Sequence

import numpy as np

from jointinf.model.form import Rules
from jointinf.model.objective import Batch, Given
from jointinf.results.verdict import Rejection, Verdict
from jointinf.runtime.arrays import Bools, Floats, Ints


class Factors:
    """`rules` is `original` with the index variables numbered right after the scorable ones.

    Attributes:
        numbers: For each of the original user's variables, its number in `rules`.
        places: For each factor, the index variable of each place in `rules`. A prior may use a scorable variable.
    """

    def __init__(self, original: Rules, places: Sequence[Sequence[int]]) -> None:
        n_scorable, n_user = original.n_scorable, original.n_user
        indices = [variable for own in places for variable in own if variable >= n_user]
        order = list(dict.fromkeys([*range(n_scorable), *indices, *range(len(original.lower))]))
        new = {variable: number for number, variable in enumerate(order)}
        self.original, self.numbers = original, np.array([new[v] for v in range(n_user)], dtype=np.int64)
        self.places = [np.array([new[variable] for variable in own], dtype=np.int64) for own in places]
        self.rules = Rules(
            tuple([original.lower[variable] for variable in order]),
            tuple([original.upper[variable] for variable in order]),
            tuple([original.listed[variable] for variable in order]),
            n_scorable + len(indices),
            n_user + len(indices),
            tuple([constraint.renamed(new) for constraint in original.constraints]),
            tuple([source._replace(defines=new.get(source.defines, -1)) for source in original.sources]),
            [*original.names[:n_scorable], *["a factor's index"] * len(indices), *original.names[n_scorable:]],
            original.texts,
        )

    def batch(self, scores: Batch, tables: Sequence[Floats]) -> Batch:
        """The costs of the scores and the weights together. An index variable is part of every reading."""
        rules, n, scored = self.rules, len(scores), slice(self.original.n_scorable)
        batch = Batch.free(rules, n, self.given(scores.given))
        batch.costs[:, : self.original.n_slots], batch.peaks[:, scored] = scores.costs, scores.peaks
        batch.observed[:, scored], batch.best[:, scored] = scores.observed, scores.best
        zeros = batch.zeros = None if scores.zeros is None else np.zeros(batch.costs.shape, dtype=bool)
        with np.errstate(invalid="ignore", over="ignore"):
            for variables, table in zip(self.places, tables, strict=True):
                if len(variables):
                    self._add(batch, zeros, variables, table)
        if zeros is not None:
            zeros[:, : self.original.n_slots] |= scores.zeros
        return batch

    def _add(self, batch: Batch, zeros: Bools | None, variables: Ints, table: Floats) -> None:
        slots, shape = self.slots(variables), (len(batch), len(variables), table.shape[2])
        logs = table if isinstance(slots, slice) else table - batch.costs[:, slots].reshape(shape)
        peaks = logs.max(2, keepdims=True)
        costs = np.where(peaks > -math.inf, peaks - logs, 0.0)
        if isinstance(slots, slice):
            # A view, so that a table that all places share is written straight into each.
            batch.costs[:, slots].reshape(shape)[...] = costs
        else:
            batch.costs[:, slots] = costs.reshape(len(batch), -1)
        batch.peaks[:, variables] += peaks[..., 0]
        batch.best[:, variables] = self.rules.starts[variables] + logs.argmax(2)
        batch.observed[:, variables] = True
        if zeros is not None:
            zeros[:, slots] |= np.broadcast_to(table == -math.inf, shape).reshape(len(batch), -1)

    def slots(self, variables: Ints) -> slice | Ints:
        """The slots of one factor's places, end to end; a slice if they are its own."""
        first, last = self.rules.row(variables[0]), self.rules.row(variables[-1])
        if variables[0] >= self.original.n_scorable:
            return slice(first.start, last.stop)
        return (self.rules.starts[variables, None] + np.arange(first.stop - first.start)).ravel()

    def given(self, given: Given | None) -> Given | None:
        """Facts in terms of `rules`."""
        return None if given is None else Given(self.numbers[given.variables], given.values, given.known)

    def targets(self, unique: Bools) -> Bools:
        """The variables that a reading must determine, in terms of `rules`."""
        targets = np.zeros(self.rules.n_user, dtype=bool)
        targets[self.numbers] = unique
        return targets

    def values(self, solutions: Ints) -> Ints:
        """The inverse: solutions without the index variables."""
        return solutions.take(self.numbers, -1)

    def chosen(self, solutions: Ints, tables: Sequence[Floats]) -> tuple[Floats, Bools]:
        """For each solution, the sum of its weights; and for each factor, whether some place takes entry 0 (false)."""
        totals, firsts = np.zeros(len(solutions)), np.zeros((len(solutions), len(tables)), dtype=bool)
        for at, (variables, table) in enumerate(zip(self.places, tables, strict=True)):
            offsets = solutions.take(variables, 1) - self.rules.lowest.take(variables)
            items, places = (np.arange(size) for size in table.shape[:2])
            totals += table[items[:, None], places, offsets].sum(1)
            firsts[:, at] = (offsets == 0).any(1)
        return totals, firsts

    def verdict(self, verdict: Verdict) -> Verdict:
        """A verdict whose rejected readings leave out the index variables."""
        if not verdict.rejected:
            return verdict
        rejected = []
        for variables, values, left_open in verdict.rejected:
            own, number = np.isin(variables, self.numbers), self.numbers.searchsorted
            rejected.append(Rejection(number(variables[own]), values[own], number(left_open)))
        return verdict._replace(rejected=tuple(rejected))
