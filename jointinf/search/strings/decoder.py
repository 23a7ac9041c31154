"""A line's strings in order of their CTC probability, under a text's rules.

A* runs on prefixes, bounded by the pattern alone, and follows the checks along its paths. A line that proves hard
starts again under a guide that knows some of the checks. One whose masses would underflow starts again in log space.
"""

import copy
import math
from typing import TYPE_CHECKING

from jointinf.deadline import Deadline, TimeUp
from jointinf.frames import Frames
from jointinf.inputs import lines
from jointinf.inputs.vocabulary import columns
from jointinf.runtime.arrays import Floats
from jointinf.runtime.background import graced
from jointinf.runtime.logspace import log_rest, log_sum, posterior_bounds
from jointinf.search.strings import guides, totals
from jointinf.search.strings.kernels import EMPTY, FRESH, STOP, TRUSTED
from jointinf.search.strings.stream import WORK, ScoredString, StringStream
from jointinf.search.strings.walk import LOG_COST, PrefixWalk

if TYPE_CHECKING:
    from jointinf.text import Text

TURNS = 100_000, 2_000_000
"""The least and most work between two looks at the clock."""

LONG = 250
"""A prefix costs work on every frame, so past this many frames the budget grows with them."""

CHECK_COST = 1_000
"""The work that one call of a user's check counts as."""

HASTES = 0.03, 0.2, 1.5, 1e4
"""For each further guess, the bonus in nats for each frame and character of a prefix: from A* to a greedy dive."""


class Decoder(StringStream):
    """The strings of one line's frames."""

    def __init__(self, text: "Text", frames: Frames, where: str) -> None:
        self._language, self._check, self._name, self._where = text.language, text.check, text.name, where
        self._frames = lines.alone(frames, where)
        self._probs = self._added(logs=False)
        self.found = []
        self._seen: dict[str, float] = {}
        """The score of each string that the walks have given, whether or not the user's check took it."""
        self._walk = PrefixWalk(self._language, guides.plain(self._language), self._probs, False)
        self._stalled = 0
        """The work of this walk since it last gave a string."""
        self.bound = math.inf if len(self._probs) >= self._language.least else -math.inf

    def greedy(self) -> str:
        return lines.greedy(self._frames, self._language)

    def why_empty(self) -> str:
        language, frames = self._language, len(self._probs)
        if frames < language.least:
            return (
                f"{self._name} has at least {language.least:,} characters, but its line has only {frames:,} frames. "
                "Each character takes a frame: check that the line is whole, or give the recogniser a wider image."
            )
        missing = [language.characters[at - 1] for at in columns(self._frames.vocabulary, language).missing]
        return (
            f"The {frames:,} frames of {self._name} can spell no string that its rules allow. Each character takes a "
            "frame, two equal ones need a blank between them, and a probability of zero means impossible."
        ) + f" No label counts as {', '.join(map(repr, missing[:10]))}." * bool(missing)

    def likelihood(self, string: str) -> float:
        return totals.likelihood(self._language, self._added(logs=True), string)

    def extend(self, count: int, deadline: Deadline, work: float = WORK) -> bool:
        spent, work = 0, work * max(1, len(self._probs) / LONG)
        while (had := len(self.found)) < count and self.bound > -math.inf:
            if self._must_stop(work - spent, deadline):
                return False
            try:
                used = self._turn(count - had, work - spent, deadline)
            except TimeUp:
                return False
            spent = 0 if len(self.found) > had else spent + used
        return True

    def guess(self, deadline: Deadline, work: float = WORK) -> ScoredString | None:
        try:
            return self._guess(deadline, work)
        except TimeUp:
            self.bound = min(self.bound, totals.everything(self._added(logs=True), True))
            return None

    def _guess(self, deadline: Deadline, work: float) -> ScoredString | None:
        # The deadline may have passed before the search had a bound.
        grace = graced(deadline)
        while self.bound == math.inf or (self.bound > -math.inf and self._walk.count[STOP] in (FRESH, EMPTY)):
            self._turn(1, 1, grace)
        walk, frames = copy.copy(self._walk), len(self._probs)
        descent = min(self._language.most or frames, frames) * frames * len(self._language.codes) * LOG_COST
        for haste in HASTES:
            # The last guess runs straight down to a string, so it may pass the deadline.
            last = haste == HASTES[-1]
            left = TURNS[0] + descent if last else min(work, WORK) / 16
            walk.restart(haste)
            while left > 0 and not walk.full and (grace if last else deadline).remaining():
                new, used = walk.turn(1, TURNS[0], grace)
                if new and new[0].string not in self._seen and (self._check is None or self._check(new[0].string)):
                    return new[0]
                left -= used + CHECK_COST * len(new)
                if walk.count[STOP] == EMPTY:
                    if walk.logs:
                        return None
                    walk = self._on_logs(walk)
                    walk.restart(haste)
        return None

    def total(
        self, best: ScoredString, tolerance: float, deadline: Deadline, work: float = WORK
    ) -> tuple[float, float]:
        least = best.score
        logs = least < TRUSTED
        frames = self._added(logs=True) if logs else self._probs
        # What a user's check refuses is known only by asking it, so the total without it must be far closer.
        close = tolerance if self._check is None else tolerance / 100
        lower, upper = totals.total(self._language, frames, logs, best, close, deadline, work)
        if self._check is None:
            return lower, upper
        spent = 0
        while True:
            passed = {candidate.string: candidate.score for candidate in self.found}
            refused = log_sum([score for string, score in self._seen.items() if string not in passed])
            lower = max(least, log_sum(list(passed.values())))
            if self.bound == -math.inf:
                return lower, lower
            bounds = lower, max(lower, log_rest(upper, refused, 1e-12))
            low, high = posterior_bounds(least, *bounds)
            if high - low <= tolerance or self._must_stop(work - spent, deadline):
                return bounds
            try:
                spent += self._turn(len(self._seen) + 1, work - spent, deadline)
            except TimeUp:
                return bounds

    def _must_stop(self, work: float, deadline: Deadline) -> bool:
        return work <= 0 or self._walk.full or not deadline.remaining()

    def _added(self, logs: bool) -> Floats:
        return lines.added(self._frames, self._frames.data, self._language, self._where, logs)

    def _on_logs(self, walk: PrefixWalk) -> PrefixWalk:
        return PrefixWalk(self._language, walk.guide, self._added(logs=True), True)

    def _turn(self, wanted: int, work: float, deadline: Deadline) -> int:
        """Search for a moment, and return the work that it took."""
        if self._walk.count[STOP] == EMPTY:
            self._walk = self._on_logs(self._walk)
        elif self._stalled >= TURNS[0]:
            self._refine(deadline)
        wanted = min(max(wanted, (len(self._seen) - len(self.found)) // 4), 256)
        allowance = min(max(self._stalled, TURNS[0]), TURNS[1], work)
        new, used = self._walk.turn(wanted, math.ceil(allowance), deadline)
        self._stalled = 0 if new else self._stalled + used
        for candidate in new:
            if candidate.string not in self._seen:
                if self._check is None or self._check(candidate.string):
                    self.found.append(candidate)
                self._seen[candidate.string] = candidate.score
                used += CHECK_COST * (self._check is not None)
        self.bound = min(self.bound, self._walk.bound)
        return used

    def _refine(self, deadline: Deadline) -> None:
        """Take a finer guide once the search has cost a fair share of that guide's table."""
        walk = self._walk
        for guide in reversed(guides.finer(self._language, deadline)):
            if guide.edges > walk.guide.edges and guide.edges * len(self._probs) <= min(4 * self._stalled, WORK):
                self._walk, self._stalled = PrefixWalk(self._language, guide, walk.frames, walk.logs), 0
                return
