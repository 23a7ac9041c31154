"""Give each of one item's menus an index variable, so that every engine sees its options as plain costs."""

import math
from collections.abc import Container, Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from jointinf.model.form import Constraint, Linear, Rules, Source
from jointinf.model.menus import Menu, Pick
from jointinf.model.objective import Batch, Given
from jointinf.results.verdict import Rejection, Verdict
from jointinf.runtime.arrays import Bools, Ints


class Lister:
    """Caches one model's constraints, renumbered to make room for the index variables of a `Listing`."""

    def __init__(self, original: Rules) -> None:
        self.original = original
        self.moved = lru_cache(maxsize=16)(self._moved)

    def _moved(self, shift: int) -> tuple[tuple[Constraint, ...], tuple[Source, ...]]:
        rules = self.original
        new = {variable: variable + shift for variable in range(len(rules.lower))}
        sources = [source._replace(defines=new.get(source.defines, -1)) for source in rules.sources]
        return tuple([constraint.renamed(new) for constraint in rules.constraints]), tuple(sources)


class Listing:
    """One item's model: `rules` is the original with `shift` scorable variables in front, first an index for each menu.

    An index counts a menu's options, and its last value is the rest. Then come the digits of each variable that has
    a floor, which cost nothing: they make each of its unlisted values a reading of its own.

    Attributes:
        digits: For each digit, its variable in the original, and its place value.
    """

    def __init__(self, lister: Lister, menus: Sequence[Menu]) -> None:
        original = self.original = lister.original
        self.menus = menus
        self.digits = [
            (menu.variables[0], 10**place)
            for menu in menus
            if menu.floored
            for place in range(len(str(original.sizes[menu.variables[0]] - 1)))
        ]
        tops = [len(menu.rows) for menu in menus] + [min(9, (original.sizes[v] - 1) // x) for v, x in self.digits]
        self.shift = shift = len(tops)
        constraints, sources = lister.moved(shift)
        ties = [tie for index, menu in enumerate(menus) for tie in self._ties(index, menu)]
        self.rules = Rules(
            (0,) * shift + original.lower,
            (*tops, *original.upper),
            (True,) * shift + original.listed,
            shift + original.n_scorable,
            shift + original.n_user,
            (*constraints, *ties),
            sources + (Source(len(original.texts)),) * len(ties),
            [*[menu.name for menu in menus], *["a digit"] * len(self.digits), *original.names],
            _Described(original.texts),
        )

    def _ties(self, index: int, menu: Menu) -> list[Linear]:
        """Channelling constraints between a menu's index and its variables."""
        rest, ties = 1 << len(menu.rows), []
        for variable, values in zip(menu.variables, zip(*menu.rows, strict=True), strict=False):
            terms = (variable + self.shift, 1), (index, tuple([-value for value in (*values, values[0])]))
            ties.append(Linear(terms, 0, 0, unless=((index, rest),)))
        if menu.floored:
            (variable,), first = menu.variables, len(self.menus)
            own, low = ((variable + self.shift, 1),), self.original.lower[variable]
            ties += [Linear(own, value, value, True, unless=((index, rest - 1),)) for (value,) in menu.rows]
            places = [(digit, -worth) for digit, (v, worth) in enumerate(self.digits, first) if v == variable]
            ties.append(Linear((*own, *places), low, low))
        return ties

    def batch(self, item: Batch, closed: bool = False, unlisted: Container[Menu] = ()) -> Batch:
        """The costs of one item with those of its menus. `closed` forbids the rest of each open menu.

        The menus in `unlisted` must take their rest, even so.
        """
        rows, peaks, zeros, facts = [], [], [], {}
        for index, menu in enumerate(self.menus):
            scores = [*menu.scores, -math.inf if closed and menu.open else menu.rest]
            if menu in unlisted:
                scores = [-math.inf] * len(menu.scores) + [menu.rest]
            if menu.given is not None and menu.scores:
                # As a fact it can be told from a zero, where there is no answer.
                scores[-1], facts[index] = scores[0], 0
            zeros += [score == -math.inf for score in scores] if item.zeros is not None else []
            # An open menu has yet to prove which its best options are.
            if menu.top_k is not None and len(menu.scores) >= menu.top_k and not menu.open:
                scores[menu.top_k :] = [-math.inf] * (len(scores) - menu.top_k)
            peaks.append(peak := max(scores))
            rows.append([peak - score for score in scores] if peak > -math.inf else [0.0] * len(scores))
        rows += [[0.0] * size for size in self.rules.sizes[len(rows) : self.shift]]
        starts = self.rules.starts[: self.shift + 1].tolist()
        best = [start + row.index(0.0) for start, row in zip(starts, rows, strict=False)]
        if item.given is not None:
            facts |= {variable + self.shift: value for variable, value in item.given.facts(0).items()}
        return Batch(
            np.concatenate([list(chain.from_iterable(rows)), item.costs[0]])[None],
            np.concatenate([np.ones(self.shift, dtype=bool), item.observed[0]])[None],
            np.concatenate([np.array(best, dtype=np.int64), item.best[0] + starts[-1]])[None],
            np.concatenate([peaks + [0.0] * len(self.digits), item.peaks[0]])[None],
            Given.of(facts),
            None if item.zeros is None else np.array([zeros + [False] * (starts[-1] - len(zeros)) + [*item.zeros[0]]]),
        )

    def targets(self, unique: Bools | None) -> Bools | None:
        """The variables that a reading must determine, in terms of `rules`."""
        return None if unique is None else np.concatenate([np.zeros(self.shift, dtype=bool), unique])

    def unlisted(self, indices: Ints) -> list[Menu]:
        """The open menus of which a reading takes the rest. With any, it is only a bound on true readings."""
        return [
            menu for menu, at in zip(self.menus, indices.tolist(), strict=False) if menu.open and at == len(menu.rows)
        ]

    def picks(self, values: Ints) -> tuple[Pick, ...]:
        """The inverse: what a solution takes from each menu. Its other values follow from `shift` on."""
        plain, shift = values.tolist(), self.shift
        return tuple(
            [
                menu.pick(at, tuple([plain[shift + variable] for variable in menu.variables]))
                for menu, at in zip(self.menus, plain, strict=False)
            ]
        )

    def verdict(self, verdict: Verdict) -> Verdict:
        """A verdict whose rejected readings speak of the original's variables."""
        rejected = []
        for variables, values, left_open in verdict.rejected:
            reading = dict(zip((variables - self.shift).tolist(), values.tolist(), strict=True))
            for menu, at in zip(self.menus, values.tolist(), strict=False):
                if not menu.floored and at < len(menu.rows):
                    reading |= zip(menu.variables, menu.rows[at], strict=True)
            for (variable, worth), digit in zip(self.digits, values[len(self.menus) :].tolist(), strict=False):
                reading[variable] = reading.get(variable, self.original.lower[variable]) + worth * digit
            own = np.array([entry for entry in sorted(reading.items()) if entry[0] >= 0], dtype=np.int64).reshape(-1, 2)
            rejected.append(Rejection(own[:, 0], own[:, 1], left_open - self.shift))
        return verdict._replace(rejected=tuple(rejected)) if rejected else verdict


class _Described(Sequence[str]):
    """The user's constraints as text, which is costly to write, and then what the ties say."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts

    def __len__(self) -> int:
        return len(self._texts) + 1

    def __getitem__(self, position: int) -> str:  # type: ignore[override]
        return "each variable takes one of its candidates" if position == len(self._texts) else self._texts[position]
