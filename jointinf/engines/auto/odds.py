"""Decide which search gets the next turn, and for how long, from how the searches fared on earlier items.

Effort is measured in *rungs*, each of which ends at twice the effort of the one before. A search's *hazard* on a rung
is its chance to finish there, once it has come so far. The turn goes to the best chance for the effort (a Gittins
index). With nothing known, that runs the searches in turn on doubling budgets.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

UNIT = 64.0
"""The effort at which the first rung ends."""

RUNGS = 48
"""The last one ends after centuries."""

MEMORY = 64
"""After so many items the record is halved, so that the odds follow the items if those change."""

EARLY = 3
"""How many rungs above its floor count as early for a search."""

LIKELIEST = 0.8
"""The highest hazard that is taken on trust."""

BEHIND, GOOD = 2, 0.1
"""A search that can go on stays within so many rungs of one that starts again, if its late hazard is so high."""

STRIDE = 4
"""The most rungs by which a turn goes on past its best stretch."""

REPLAN = 32
"""While the first turn keeps settling the items, it is chosen anew only once in so many."""


class Prior(NamedTuple):
    """What is known of a search before it has run."""

    floor: float
    """Its least effort for an item."""
    resumes: bool
    """Whether a turn goes on from the last. Otherwise it starts again, at the cost of `floor`."""
    early: float
    late: float
    """Its hazards on the first rungs, and on the others."""


def rung_of(effort: float) -> int:
    return min(RUNGS - 1, int(max(0.0, effort) / UNIT).bit_length())


def end_of(rung: int) -> float:
    """The effort at which a rung ends, or 0 before the first."""
    return UNIT * 2.0**rung if rung >= 0 else 0.0


class _Record:
    """How one search has fared. Its prior counts as much as one item."""

    def __init__(self, prior: Prior) -> None:
        self.prior, self.first = prior, rung_of(prior.floor)
        self._wins, self._exits, self._n = [0.0] * RUNGS, [0.0] * RUNGS, 0
        self._hazards: list[float] = []
        self._hope = 0.0

    def note(self, rung: int, won: bool) -> None:
        """It finished an item on a rung; or it came to the end of that rung, and another finished."""
        self._wins[rung] += won
        self._exits[rung] += 1
        self._hope, self._n = 0.0, self._n + 1
        if self._n % MEMORY == 0:
            self._wins, self._exits = ([x / 2 for x in counts] for counts in (self._wins, self._exits))

    def hazards(self, hope: float) -> list[float]:
        """`hope` multiplies the prior of the rungs on which it has not run lately, so that it gets a try there."""
        if self._hope != hope:
            (_, _, early, late), first, reached, trend = self.prior, self.first, sum(self._exits), 1.0
            self._hazards, self._hope = [], hope
            for rung in range(RUNGS):
                prior = 0.0 if rung < first else early if rung < first + EARLY else late
                if reached < 1e-6 and rung >= first + EARLY and trend == 1:
                    self._hazards += [min(LIKELIEST, hope * prior)] * (RUNGS - rung)
                    break
                guess = min(LIKELIEST, trend * prior * (hope if reached < 0.5 else 1))
                self._hazards.append(hazard := (self._wins[rung] + guess) / (reached + 1))
                # How it fares on a rung says something of the next, on which it may never have run.
                trend = (1 + min(5.0, hazard / prior)) / 2 if prior and reached >= 0.5 else 1.0
                reached -= self._exits[rung]
        return self._hazards


class Odds:
    """The searches' records on one kind of question.

    Attributes:
        opening: Room for the first turn, which is cleared whenever that may have changed.
    """

    def __init__(self, priors: Sequence[Prior]) -> None:
        self.priors, self._records, self._n = priors, [_Record(prior) for prior in priors], 0
        self.opening: tuple[int, int] | None = None
        self._hope = 1.0

    def note(self, rungs: dict[int, int], winner: int, at_once: bool) -> None:
        """A question is settled, perhaps in the first turn. `rungs` has the one that each search had reached."""
        for at, rung in rungs.items():
            self._records[at].note(rung - (at != winner), at == winner)
        self._n += 1
        # The more items there have been, the more will profit from finding a better search.
        self._hope = 1 + 0.3 * min(7, self._n.bit_length())
        if not at_once or self._n % REPLAN == 0 or self._n.bit_count() == 1:
            self.opening = None

    def next_turn(self, tolls: dict[int, float], rungs: dict[int, int], worths: dict[int, int]) -> tuple[int, int]:
        """Which search goes next, and the last rung of its turn.

        Args:
            tolls: For each search that may, this item's share of the price of what it would have to build first.
            rungs: For those that have run on this item, the rung that they have reached.
            worths: For those whose work serves later questions too, how many times it counts.
        """
        # The odds can be wrong about a hard item, so no search with a good prior falls far behind on one.
        level = max([rung for at, rung in rungs.items() if not self.priors[at].resumes], default=0) - BEHIND
        for at, toll in tolls.items():
            prior = self.priors[at]
            if (
                prior.resumes
                and prior.late >= GOOD
                and not toll
                and max(rungs.get(at, 0), rung_of(prior.floor)) < level
            ):
                return at, level - 1
        ratings = {at: self._rating(at, rungs.get(at, 0), toll) for at, toll in tolls.items()}
        rated = sorted([(-rating * worths.get(at, 1), at, last) for at, (rating, last) in ratings.items()])
        _, at, last = rated[0]
        rival = -rated[1][0] / worths.get(at, 1) if rated[1:] else 0.0
        record = self._records[at]
        hazards, start = record.hazards(self._hope), max(rungs.get(at, 0), record.first)
        most = max(last, start) + STRIDE
        if not record.prior.resumes:
            # Work that is cut short is lost, so turns grow faster, and are worth going on with for longer.
            last, rival = max(last, start + 1), rival / 3
        while last < min(most, RUNGS - 1) and hazards[last + 1] > rival * end_of(last):
            last += 1
        return at, min(last, RUNGS - 1)

    def _rating(self, at: int, first: int, effort: float) -> tuple[float, int]:
        """A search's best chance of finishing for each unit of effort, and the rung up to which that holds."""
        hazards, best, last, chance = self._records[at].hazards(self._hope), 0.0, first, 0.0
        effort += 0.0 if self.priors[at].resumes else end_of(first - 1)
        for rung in range(first, RUNGS):
            hazard, width = hazards[rung], math.ldexp(UNIT, max(0, rung - 1))
            effort += (1 - chance) * (1 - hazard / 2) * width
            chance += (1 - chance) * hazard
            if chance > best * effort:
                best, last = chance / effort, rung
            elif best * width > 1:
                break
        return best, last
