"""Bound the total mass of the strings that a language allows on a line: what a posterior is divided by."""

import math
from contextlib import suppress

import numpy as np

from jointinf.automata.language import Language
from jointinf.deadline import Deadline, TimeUp
from jointinf.runtime.arrays import Floats
from jointinf.runtime.logspace import posterior_bounds
from jointinf.search.strings import guides, kernels
from jointinf.search.strings.guides import Guide
from jointinf.search.strings.kernels import log_of
from jointinf.search.strings.stream import ScoredString
from jointinf.search.strings.walk import INTERPRETED_TURN, LOG_COST, SECONDS_INTERPRETED

CHEAP = 1_000_000
"""Most frames times states times characters for which the exact total is taken at once."""

TURN = 2_000_000
"""The work between two looks at the clock."""

BEAM = 500_000
"""Most states times columns that the forward pass keeps at one frame."""

COARSEST, FINER = 1e-2, 0.05
"""The first pass drops what is worth this share of the tolerance, and each further one so much less."""


def total(
    language: Language,
    frames: Floats,
    logs: bool,
    best: ScoredString,
    tolerance: float,
    deadline: Deadline,
    work: float,
) -> tuple[float, float]:
    """As `StringStream.total`, without a user's check."""
    plain = guides.plain(language)
    # Half the time is kept for bounds under the plain guide, in case the finer ones come too late.
    finer = guides.finer(language, Deadline(deadline.remaining() / 2))
    exact = next((guide for guide in [plain, *finer] if guide.exact), None)
    cost = math.inf if exact is None else exact.moves.size * len(frames)
    guide = exact if exact and (cost <= CHEAP or (not tolerance and cost <= work)) else plain
    if tolerance and guide.moves.size * len(frames) > CHEAP and len(best.string) > guides.OPENING:
        # Where the first characters are plain to see, as an IBAN's country, all other branches count only as a bound.
        branch, others = guides.split(language, best.string[: guides.OPENING])
        if 2 * len(branch.moves) < len(guide.moves):
            outside = _backward(others, frames, logs, deadline)[0]
            if outside <= best.score + math.log(0.8 * tolerance):
                left = tolerance - math.exp(outside - best.score)
                lower, upper = _within(language, branch, frames, logs, best.score, left, deadline, work)
                return lower, float(np.logaddexp(upper, outside))
    return _within(language, guide, frames, logs, best.score, tolerance, deadline, work)


def _within(
    language: Language,
    guide: Guide,
    frames: Floats,
    logs: bool,
    least: float,
    tolerance: float,
    deadline: Deadline,
    work: float,
) -> tuple[float, float]:
    """Bounds on the total of a language's strings that a guide allows: an exact one, or the pattern or a part of it."""
    whole, rest = _backward(guide, frames, logs, deadline)
    if rest is None:
        return least, whole
    whole = max(whole, least)
    if guide.exact:
        return whole, whole

    def with_misprints(passing: float) -> float:
        """Every match counts at the odds of a misprint, and those that pass count for the rest as well."""
        weighed = np.logaddexp(whole - language.penalty, passing + math.log1p(-math.exp(-language.penalty)))
        return min(max(float(weighed), least), whole)

    lower, upper = with_misprints(-math.inf), whole
    share = max(tolerance, 1e-12) * COARSEST
    while work > 0 and deadline.remaining():
        low, high = posterior_bounds(least, lower, upper)
        if high - low <= tolerance or share < 1e-20:
            break
        try:
            kept, dropped, used = _forward(language, guide, frames, logs, rest, lower + math.log(share), deadline, work)
        except TimeUp:
            break
        lower = max(lower, with_misprints(kept))
        upper = max(lower, min(upper, with_misprints(float(np.logaddexp(kept, dropped)))))
        share, work = share * FINER, work - used
    return lower, upper


def likelihood(language: Language, logs: Floats, string: str) -> float:
    """The log of one string's mass. It is needed whatever the deadline, so it waits for no kernel."""
    columns = np.zeros(2 * len(string) + 1, dtype=np.intp)
    columns[1::2] = [language.columns[character] + 1 for character in string]
    # A path may skip the blank between two different characters.
    skips = np.where(columns != np.append([0, 0], columns[:-2])[: len(columns)], 0.0, -math.inf)
    masses = np.full(len(columns) + 2, -math.inf)
    masses[2] = 0.0
    for frame in logs[:, columns]:
        masses[2:] = np.logaddexp(np.logaddexp(masses[2:], masses[1:-1]), masses[:-2] + skips) + frame
    return float(np.logaddexp(masses[-1], masses[-2]))


def everything(frames: Floats, logs: bool) -> float:
    """The log of the mass of all strings."""
    return float(np.sum(np.logaddexp.reduce(frames, 1) if logs else np.log(frames.sum(1))))


def _backward(guide: Guide, frames: Floats, logs: bool, deadline: Deadline) -> tuple[float, Floats | None]:
    """The log of a guide's total, and a bound on the rest of it from each frame and state. Only a bound if late."""
    # A state that is too far from an end keeps these masses: it is no end itself.
    rest, totals = np.empty((len(frames) + 1, len(guide.moves), 2)), np.empty((2, len(guide.moves), frames.shape[1]))
    rest[-1] = totals[:] = (guide.final if logs else np.exp(guide.final))[:, None]
    run = kernels.backward.for_work(3 * guide.moves.size * len(frames) * SECONDS_INTERPRETED, deadline)
    step = max(1, TURN // totals.size)
    with suppress(TimeUp):
        for stop in range(len(frames), 0, -step):
            if stop < len(frames):
                deadline.check()
            run(frames, logs or None, guide.moves, guide.spans, totals, rest, max(0, stop - step), stop)
        return log_of(totals.item(0), logs), rest
    return everything(frames, logs), None


def _forward(
    language: Language,
    guide: Guide,
    frames: Floats,
    logs: bool,
    rest: Floats,
    small: float,
    deadline: Deadline,
    work: float,
) -> tuple[float, float, int]:
    """The logs of a mass of strings that pass the checks and of a bound on the rest, and the work."""
    steps, passes, firsts, *_ = language.check_tables
    room = BEAM // frames.shape[1]
    states, masses = np.empty((2, room, 1 + len(firsts)), np.int64), np.empty((2, room, frames.shape[1]))
    states[0, 0], masses[0, 0] = [0, *firsts], -math.inf if logs else 0.0
    masses[0, 0, 0] = 0.0 if logs else 1.0
    sizes = np.array([1, 0])
    beam = states, masses, sizes, np.full((2 * room + 1, 2), -1)
    t, spent, dropped, least = 0, 0, -math.inf, small if logs else math.exp(small)
    while t < len(frames):
        if spent >= work or not deadline.remaining():
            return -math.inf, math.inf, spent
        arguments = frames, logs or None, (guide.moves, guide.spans, steps), rest, beam, t
        paces = (least, TURN), (least, INTERPRETED_TURN)
        t, used, lost = kernels.forward.turn(INTERPRETED_TURN * SECONDS_INTERPRETED, deadline, arguments, *paces)
        spent, dropped = spent + used * (LOG_COST if logs else 1), float(np.logaddexp(dropped, log_of(lost, logs)))
    last, ends = states[t % 2, : sizes[t % 2]], masses[t % 2, : sizes[t % 2]]
    passing = (guide.final[last[:, 0]] > -math.inf) & passes[last[:, 1:]].all(1)
    ends = ends[passing[:, None] & (np.arange(frames.shape[1]) < guide.spans[last[:, 0], kernels.WIDTH, None])]
    return log_of(float(np.logaddexp.reduce(ends) if logs else ends.sum()), logs), dropped, spent
