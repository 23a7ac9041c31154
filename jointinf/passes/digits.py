"""Give every variable of the user's its own slots, writing those with large domains as digits.

A sweep can then treat a `given` value like a score, and add a printed total column by column.
"""

import math
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jointinf.circuit.budget import OverBudget
from jointinf.engines import Engine, Goal, Outcomes
from jointinf.model.form import Constraint, Linear, Rules, Source
from jointinf.model.objective import Batch, Given
from jointinf.results.verdict import Answers, Verdict
from jointinf.runtime.arrays import Floats, Ints, spread

WHOLE = 4096
"""The largest domain that stays whole where it cannot be written as digits."""

LARGEST_BASE = 64
"""A larger ratio between two weights of a sum is more likely a gap between places than a base."""


class _Places(NamedTuple):
    """The digits of some variables."""

    lowest: Ints
    """Each variable's lower bound."""
    digits: Ints
    columns: Ints
    """For each digit, the position of its variable."""
    worths: Ints
    sizes: Ints
    starts: Ints
    """Each digit's first slot."""
    slots: Ints
    """All the digits' slots."""

    def offsets(self, given: Given) -> Ints:
        """For each item, the value of each digit from its lower bound."""
        return (given.values - self.lowest).take(self.columns, 1) // self.worths % self.sizes


@dataclass(frozen=True)
class Digits:
    """`rules` says the same as `original`. Its scorable variables come first, unchanged, and all others follow."""

    original: Rules
    rules: Rules
    firsts: Ints
    """For each of the original user's variables its first digit, and then their number."""
    worths: Ints
    """What each digit counts."""

    @cached_property
    def owners(self) -> Ints:
        """The original variable of each digit."""
        return np.arange(self.original.n_user).repeat(np.diff(self.firsts))

    def places(self, variables: Ints) -> _Places:
        columns, digits = spread(self.firsts, variables)
        starts, lowest = self.rules.starts, self.original.lowest[variables]
        sizes = starts[digits + 1] - starts[digits]
        return _Places(lowest, digits, columns, self.worths[digits], sizes, starts[digits], spread(starts, digits)[1])

    def batch(self, batch: Batch) -> Batch:
        """A batch in terms of the digits."""
        given, n_scorable = batch.given, self.original.n_scorable
        if given is not None:
            places = self.places(given.variables)
            values = places.offsets(given) + self.rules.lowest[places.digits]
            given = Given(places.digits, values, given.known.take(places.columns, 1))
        wide = Batch.free(self.rules, len(batch), given)
        wide.costs[:, : self.original.n_slots] = batch.costs
        wide.observed[:, :n_scorable], wide.best[:, :n_scorable] = batch.observed, batch.best
        return wide

    def goal(self, goal: Goal) -> Goal:
        return goal if goal.unique is None else goal._replace(unique=goal.unique[self.owners])

    def values(self, digits: Ints) -> Ints:
        """The inverse: solutions in terms of the original variables."""
        above: Ints = np.add.reduceat((digits - self.rules.lowest) * self.worths, self.firsts[:-1], axis=-1)
        return above + self.original.lowest

    def verdict(self, verdict: Verdict) -> Verdict:
        return verdict.renumbered(self.owners) if verdict.rejected else verdict


class InDigits(Engine):
    """An engine for the original rules, from a sweep over their digits."""

    def __init__(self, digits: Digits, sweep: Engine) -> None:
        self.rules, self.traits, self._digits, self._sweep = digits.original, sweep.traits, digits, sweep
        self._places = lru_cache(8)(lambda variables: digits.places(np.array(variables)))

    def describe(self) -> list[str]:
        return self._sweep.describe()

    def answer(self, batch: Batch, goal: Goal) -> Answers:
        digits = self._digits
        answers = self._sweep.answer(digits.batch(batch), digits.goal(goal))
        return Answers(digits.values(answers.values), list(map(digits.verdict, answers.verdicts)), answers.seconds)

    def outcomes(self, batch: Batch, goal: Goal) -> Outcomes:
        digits = self._digits
        with closing(self._sweep.outcomes(digits.batch(batch), digits.goal(goal))) as outcomes:
            for values, verdict in outcomes:
                yield None if values is None else digits.values(values), digits.verdict(verdict)

    def weigh(self, batch: Batch, marginals: bool) -> tuple[Floats, Floats]:
        given, digits = batch.given, self._digits
        if (
            given is None
            or min(variables := tuple(given.variables.tolist())) < self.rules.n_scorable
            or not given.known.all()
        ):
            wide = digits.batch(batch)
        else:
            # A given total, as in weak supervision, is quicker to write as observed digits that have one value each.
            wide, places = (
                digits.batch(Batch(batch.costs, batch.observed, batch.best, batch.peaks)),
                self._places(variables),
            )
            wide.costs[:, places.slots], wide.observed[:, places.digits] = math.inf, True
            wide.costs[np.arange(len(batch))[:, None], places.offsets(given) + places.starts] = 0
        totals, shares = self._sweep.weigh(wide, marginals)
        return totals, shares[:, : self.rules.n_slots]


def in_digits(old: Rules) -> Digits | None:
    """None if the rules need no change. Raises `OverBudget` if a large variable cannot be written as digits."""
    n, bases = old.n_user, _bases(old)
    if not n:
        raise OverBudget
    if not bases:
        rules = replace(old, n_scorable=n, listed=(True,) * n + old.listed[n:])
        return None if old.n_scorable == n else Digits(old, rules, np.arange(n + 1), np.ones(n, dtype=np.int64))
    lower, upper, worths, firsts = [], [], [], [0]
    for variable, size in enumerate(old.sizes):
        base, worth = bases.get(variable, size), 1
        while worth == 1 or worth < size:
            low = 0 if variable in bases else old.lower[variable]
            lower.append(low)
            upper.append(low + min(base - 1, (size - 1) // worth))
            worths.append(worth)
            worth *= max(base, 2)
        firsts.append(len(lower))

    def spelled(variable: int, weight: int) -> list[tuple[int, int]]:
        return [(digit, weight * worths[digit]) for digit in range(firsts[variable], firsts[variable + 1])]

    constraints: list[Constraint] = []
    origins: dict[int, int] = {}
    for constraint, source in zip(old.constraints, old.sources, strict=True):
        origins |= dict.fromkeys(constraint.scope, source.origin)
        new = constraint.renamed({variable: firsts[variable] for variable in constraint.scope})
        if isinstance(constraint, Linear) and isinstance(new, Linear):
            wide = [(v, w) for v, w in constraint.terms if v in bases and isinstance(w, int)]
            terms = [(firsts[v], w) for v, w in constraint.terms if v not in bases]
            shift = sum(w * old.lower[v] for v, w in wide)
            low, high = [(x - shift) % new.modulus if new.modulus else x - shift for x in (new.low, new.high)]
            new = replace(new, terms=(*terms, *[t for term in wide for t in spelled(*term)]), low=low, high=high)
        constraints.append(new)
    sources = [
        s._replace(defines=-1 if s.defines < 0 or s.defines in bases else firsts[s.defines]) for s in old.sources
    ]
    for variable in bases:
        places = spelled(variable, 1)
        if sum(worth * upper[digit] for digit, worth in places) >= old.sizes[variable]:
            constraints.append(Linear(tuple(places), 0, old.sizes[variable] - 1))
            sources.append(Source(origins.get(variable, 0)))
    domains = tuple(lower), tuple(upper), (True,) * len(lower)
    rules = Rules(*domains, firsts[n], firsts[n], tuple(constraints), tuple(sources), (), old.texts)
    return Digits(old, rules, np.array(firsts[: n + 1]), np.array(worths[: firsts[n]], dtype=np.int64))


def _bases(rules: Rules) -> dict[int, int]:
    """The base for each variable to split: the one in which the sums around it are already written."""
    wide = {variable for variable, listed in enumerate(rules.listed) if not listed}
    if not wide:
        return {}
    ratios: Counter[int] = Counter()
    whole: dict[int, int] = {}
    for position, constraint in enumerate(rules.constraints):
        if not isinstance(constraint, Linear):
            whole |= dict.fromkeys(constraint.scope, position)
        elif not wide.isdisjoint(constraint.scope):
            sizes = sorted({abs(weight) for _, weight in constraint.terms if isinstance(weight, int)})
            ratios.update(b // a for a, b in pairwise(sizes) if b % a == 0 and b // a <= LARGEST_BASE)
    if culprits := [whole[variable] for variable in wide.intersection(whole) if rules.sizes[variable] > WHOLE]:
        raise OverBudget(culprits)
    base = ratios.most_common(1)[0][0] if ratios else 10
    return dict.fromkeys(sorted(wide.difference(whole)), base)
