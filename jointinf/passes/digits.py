"""Give every variable of the user's its own slots, writing those with large domains as digits.

A sweep can then treat a `given` value like a score, and add a printed total column by column.
"""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np

from jointinf.circuit.steps import OverBudget
from jointinf.model.form import Constraint, Linear, Rules, Source
from jointinf.runtime.arrays import Ints

WHOLE = 4096
"""The largest domain that stays whole where it cannot be written as digits."""


class Digits:
    """`rules` says the same as the original; all its user's variables are scorable, in the same order.

    Attributes:
        firsts: For each of the original user's variables its first digit, and then their number.
    """

    def __init__(self, original: Rules) -> None:
        self.original = self.rules = original
        n = original.n_user
        self._lower = original.lowest
        bases = _bases(original)
        self.firsts = np.arange(n + 1)
        self._split = bool(bases)
        if bases:
            self._rewrite(bases)
        elif original.n_scorable < n:
            self.rules = replace(original, n_scorable=n, listed=(True,) * n + original.listed[n:])

    def _rewrite(self, bases: dict[int, int]) -> None:
        old = self.original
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
        for constraint in old.constraints:
            new = constraint.renamed(
                dict(zip(constraint.scope, map(firsts.__getitem__, constraint.scope), strict=True))
            )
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
            terms_ = spelled(variable, 1)
            if sum(worth * upper[digit] for digit, worth in terms_) >= old.sizes[variable]:
                constraints.append(Linear(tuple(terms_), 0, old.sizes[variable] - 1))
                sources.append(Source(0))
        n = firsts[old.n_user]
        domains = tuple(lower), tuple(upper), (True,) * len(lower)
        self.rules = Rules(*domains, n, n, tuple(constraints), tuple(sources), (), old.texts)
        self.firsts = np.array(firsts[: old.n_user + 1])
        self._worths = np.array(worths[:n], dtype=np.int64)
        owners = np.repeat(np.arange(old.n_user), np.diff(self.firsts))
        self._radices = np.array([bases.get(v, old.sizes[v]) for v in owners.tolist()], dtype=np.int64)

    def offsets(self, variables: Ints, values: Ints) -> tuple[Ints, Ints, Ints]:
        """Spell some variables' values: each digit's variable, its offsets, and the column it came from."""
        offsets = values - self._lower[variables]
        if not self._split:
            return variables, offsets, np.arange(len(variables))
        counts = np.diff(self.firsts)[variables]
        columns = np.arange(len(variables)).repeat(counts)
        digits = np.arange(len(columns)) + (self.firsts[variables] - counts.cumsum() + counts)[columns]
        return digits, offsets[:, columns] // self._worths[digits] % self._radices[digits], columns

    def values(self, offsets: Ints) -> Ints:
        """The original variables' values, from the offsets of all digits."""
        if self._split and len(self._lower):
            offsets = np.add.reduceat(offsets * self._worths, self.firsts[:-1], axis=1)
        return offsets + self._lower


def _bases(rules: Rules) -> dict[int, int]:
    """The base for each variable to split: the one in which the sums around it are already written."""
    wide = {variable for variable, listed in enumerate(rules.listed) if not listed}
    if not wide:
        return {}
    ratios: Counter[int] = Counter()
    whole: set[int] = set()
    for constraint in rules.constraints:
        if not isinstance(constraint, Linear):
            whole.update(constraint.scope)
        elif not wide.isdisjoint(constraint.scope):
            sizes = sorted({abs(weight) for _, weight in constraint.terms if isinstance(weight, int)})
            ratios.update(b // a for a, b in pairwise(sizes) if b % a == 0 and b // a <= 64)
    if any(rules.sizes[variable] > WHOLE for variable in wide & whole):
        raise OverBudget
    base = ratios.most_common(1)[0][0] if ratios else 10
    return dict.fromkeys(sorted(wide - whole), base)
