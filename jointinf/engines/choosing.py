"""Solve items that have choices, by lazy enumeration: each gets a model of its own, whose menus grow on demand."""

import math
import time
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jointinf.backend import TOLERANCE, Solver
from jointinf.deadline import Deadline, TimeUp
from jointinf.engines import Engine, Goal
from jointinf.engines.handover import Handover
from jointinf.engines.lone import lone
from jointinf.engines.plan import plan
from jointinf.engines.reasons import find_reasons
from jointinf.engines.search import Search
from jointinf.inputs.costs import Evidence
from jointinf.model.menus import Menu, Pick
from jointinf.model.objective import Batch
from jointinf.passes.choices import Lister, Listing
from jointinf.results.record import Record
from jointinf.results.verdict import Answers, Reason, Status, Verdict
from jointinf.runtime.arrays import Ints
from jointinf.runtime.background import by, graced
from jointinf.search import options
from jointinf_cpsat import CpSat

if TYPE_CHECKING:
    from jointinf.engines.pipeline import Pipeline

STEPS, STEPS_AN_OPTION = 400, 3
"""The step budget of the `options` search, fixed and for each option, before CP-SAT takes over: about its own time."""

LONG_LISTS, LAST_STEPS = 1500, 40_000
"""On more strings than this CP-SAT takes many seconds. So without a time limit `auto` ends after so many steps."""

NAMED_LISTS = 300
"""On more strings than this a named backend may take minutes. So without a time limit `auto` takes over."""

MANY_ROWS = 6
"""With more observed variables than this beside the menus, enumerating their values is a poor search."""

MOST_LISTED, SOME_LISTED = 2048, 512
"""Without a time limit, once an item has so many strings in all, only lists shorter than the second number grow."""

COMPUTED, COMPUTING_STEPS = 16, 5_000
"""The readings and steps that `_computed` gets. It needs several, as a computed number may not fit its pattern."""

RESERVE = 0.2
"""The share of a time limit that is kept back, to find an answer among the strings that are listed."""

NO_COMBINATION = (
    "No choice of the strings that the texts' scores allow obeys the rules. One that is not listed is impossible: "
    "list more, pass the recogniser's Frames, or leave a text without scores, so that the rules spell it."
)


class Chosen(NamedTuple):
    """An answer in terms of `Pipeline.lowered`, or the verdict on why there is none."""

    values: Ints | None
    picks: tuple[Pick, ...]
    verdict: Verdict


class Choosing:
    """What a pipeline does with choices. Threads can share it."""

    def __init__(self, pipeline: "Pipeline") -> None:
        self.pipeline, self.lister = pipeline, Lister(pipeline.lowered)
        rules = pipeline.rules
        self._numbers = dict(zip(rules.names, pipeline.numbers, strict=True))
        self.bare = not (rules.n_user or rules.constraints or pipeline.factors or pipeline.backend)
        """Whether the model has nothing but texts, and the backend is `auto`."""

    @cached_property
    def shared(self) -> options.Shared:
        return options.Shared(self.pipeline.lowered)

    @cached_property
    def _fits_cpsat(self) -> bool:
        return CpSat.takes(self.pipeline.lowered)

    def is_lone(self, evidence: Evidence) -> bool:
        """Whether the items are one scored text and nothing else."""
        return self.bare and len(evidence.choices) == 1 and evidence.choices[0].given is None

    def menus(self, evidence: Evidence, item: int) -> list[Menu]:
        label = None if evidence.items is None else evidence.items[item]
        menus = [choice.menu(item, label, self._numbers, evidence.top_k) for choice in evidence.choices]
        return [menu for menu in menus if menu is not None]

    def answer(self, evidence: Evidence, goal: Goal) -> Record:
        if self.is_lone(evidence):
            return lone(evidence, goal)[0]
        return self.solved(evidence, goal)[0]

    def solved(self, evidence: Evidence, goal: Goal) -> tuple[Record, list[Menu]]:
        """The best accepted reading of each item, and the last one's menus, as far as they grew."""
        (scores, batch), found, seconds, menus = self.pipeline.price(evidence), [], [], []
        for item in range(len(batch)):
            start, menus = time.perf_counter(), self.menus(evidence, item)
            found.append(self.best(menus, batch.part(slice(item, item + 1)), goal))
            seconds.append(time.perf_counter() - start)
        return self.record(evidence, scores, found, seconds), menus

    def best(self, menus: Sequence[Menu], item: Batch, goal: Goal) -> Chosen:
        with closing(self._outcomes(menus, item, goal, True)) as outcomes:
            return next(outcomes)

    def k_best(self, evidence: Evidence, goal: Goal, k: int) -> list[Record]:
        (scores, batch), records, start = self.pipeline.price(evidence), [], time.perf_counter()
        with closing(self._outcomes(self.menus(evidence, 0), batch, goal, False)) as outcomes:
            for outcome in islice(outcomes, k):
                if outcome.verdict.status is not Status.INFEASIBLE:
                    records.append(self.record(evidence, scores, [outcome], [time.perf_counter() - start]))
                start = time.perf_counter()
        return records

    def record(self, evidence: Evidence, scores: Batch, found: Sequence[Chosen], seconds: list[float]) -> Record:
        lowest = self.pipeline.lowered.lowest
        values = np.array([lowest if one.values is None else one.values for one in found])
        answers = Answers(values, [one.verdict for one in found], seconds)
        return self.pipeline.record(evidence, scores, answers).add([one.picks for one in found])

    def _engine(self, listing: Listing, item: Batch, deadline: Deadline) -> Engine:
        """What solves one listing: the named backend, or the `options` search with CP-SAT behind it where that fits."""
        strings = sum(len(menu.rows) for menu in listing.menus if menu.open) if deadline.remaining() == math.inf else 0
        if self.pipeline.backend is not None and strings <= NAMED_LISTS:
            # If the backend cannot even load the rules in time, our own search may still find something.
            with suppress(TimeUp):
                return by(graced(deadline), lambda: plan(listing.rules, self.pipeline.backend))
        if strings > LONG_LISTS and item.observed.sum() <= MANY_ROWS:
            return Search(listing.rules, options.NAME, options.OptionSearch(self.shared, listing, LAST_STEPS, TimeUp))
        steps = STEPS + STEPS_AN_OPTION * sum(len(menu.rows) for menu in listing.menus)
        solver: Solver = options.OptionSearch(self.shared, listing, steps if self._fits_cpsat else math.inf)
        if self._fits_cpsat:
            solver = Handover(solver, listing.rules)
        return Search(listing.rules, options.NAME, solver)

    def _refuted(self, menus: Sequence[Menu], item: Batch, why: bool) -> Chosen | None:
        """The verdict that there is no answer whatever the open menus hold, if that is so."""
        with closing(self._outcomes([menu for menu in menus if not menu.open], item, Goal(), why)) as outcomes:
            outcome = next(outcomes)
        return outcome if outcome.verdict.status is Status.INFEASIBLE else None

    def _computed(self, listing: Listing, item: Batch, seconds: float) -> list[tuple[Menu, tuple[int, ...]]]:
        """Values that the rules imply for texts that are too illegible for their true string to be listed.

        Greedily, most legible first, each open menu is held to a listed string while the rules can still be met. The
        others take their rest, so the solver computes their variables.
        """
        free = [menu for menu in listing.menus if menu.open]
        if len(free) < 2:
            return []
        deadline = Deadline(seconds or None)
        engine = Search(
            listing.rules, options.NAME, options.OptionSearch(self.shared, listing, COMPUTING_STEPS, TimeUp)
        )

        def readings(unlisted: list[Menu], most: int) -> list[Ints]:
            if not (left := deadline.remaining()):
                return []
            goal, found = Goal(time_limit=left if seconds else None), []
            with closing(engine.outcomes(listing.batch(item, True, unlisted), goal)) as outcomes:
                for values, _ in islice(outcomes, most):
                    if values is None:
                        break
                    found.append(values)
            return found

        for menu in sorted([menu for menu in free if menu.scores], key=lambda menu: -menu.scores[0]):
            if len(free) > 1 and readings(fewer := [other for other in free if other is not menu], 1):
                free = fewer
        found = readings(free, COMPUTED)
        return [(menu, _row(listing, menu, values)) for values in found for menu in listing.unlisted(values)]

    def _outcomes(self, menus: Sequence[Menu], item: Batch, goal: Goal, why: bool) -> Generator[Chosen, None, None]:
        """The accepted readings of one item, best first, and last the verdict on why there are no more.

        The rest of an open menu scores as its best unlisted string could, and is free of the text's rules. So a best
        reading that takes no such rest is the true optimum, and one that does names the lists to widen. Once
        none can grow, the menus are *closed*: their rests are forbidden, and `ceiling`, the best score that was proved
        possible, gives the answer's gap. `why` asks for the reason if there is no answer.
        """
        growing = any(menu.open for menu in menus)
        reserve = RESERVE * goal.time_limit if growing and goal.time_limit else 0.0
        deadline, goal = Deadline(goal.time_limit and goal.time_limit - reserve), self.pipeline.lowered_goal(goal)
        end = Deadline(goal.time_limit)
        for menu in menus:
            menu.start(deadline)
        seen: set[bytes] = set()
        ceiling, closed, rushed = math.inf, False, False
        wanted: dict[Menu, tuple[int, ...]] = {}
        while True:
            listing = Listing(self.lister, menus)
            batch, engine = listing.batch(item, closed), self._engine(listing, item, deadline)
            left = max((end if closed else deadline).remaining(), 1e-6)
            own = Goal(listing.targets(goal.unique), 1e-6 if rushed else goal.time_limit and left, goal.max_rounds)
            peak, observed, start = float(batch.peaks.sum()), batch.observed[0].nonzero()[0], time.perf_counter()
            if peak == -math.inf:
                given = any(menu.given is not None and not menu.text_allows for menu in menus)
                reason = Reason.TIME_LIMIT if closed else Reason.GIVEN if given else Reason.ZEROS
                status = Status.UNKNOWN if closed else Status.INFEASIBLE
                message = " ".join([menu.why_empty() for menu in menus if not (menu.scores or menu.open)]).strip()
                yield Chosen(None, (), Verdict(status, engine.traits.name, reason, message=message))
                return
            ceiling, short = min(ceiling, peak) if not closed else ceiling, []
            with closing(engine.outcomes(batch, own)) as outcomes:
                for values, verdict in outcomes:
                    # `unique` may have rejected a rest for what only some of its strings do.
                    readings = [one.values for one in verdict.rejected] + ([] if values is None else [values[observed]])
                    first = next((one for one in readings if listing.unlisted(one)), None) if growing else None
                    if first is not None:
                        short = listing.unlisted(first)
                        if values is not None and len(short) == 1:
                            wanted[short[0]] = _row(listing, short[0], values)
                        if verdict.status is Status.OPTIMAL:
                            ceiling = peak - _cost(listing, batch, observed, first)
                        break
                    if values is None:
                        break
                    if (key := values[observed].tobytes()) in seen:
                        continue
                    seen.add(key)
                    gap = ceiling - peak + _cost(listing, batch, observed, values[observed]) if closed else 0.0
                    if gap > TOLERANCE:
                        verdict = verdict._replace(status=Status.FEASIBLE, gap=max(gap, verdict.gap))
                    yield Chosen(values[listing.shift :], listing.picks(values), listing.verdict(verdict))
                    if gap > TOLERANCE:
                        break
            if closed and not (seen or goal.time_limit or rushed) and verdict.reason is Reason.TIME_LIMIT:
                # The effort is spent. With no time at all, a search dives straight for any answer.
                rushed = True
                continue
            if closed and not (seen or goal.time_limit) and (proof := self._refuted(menus, item, why)):
                yield proof
                return
            if closed:
                reason = verdict.reason if verdict.reason is Reason.MAX_ROUNDS else Reason.TIME_LIMIT
                yield Chosen(None, (), listing.verdict(verdict)._replace(status=Status.UNKNOWN, reason=reason, gap=0.0))
                return
            if short or (verdict.reason is Reason.TIME_LIMIT and any(menu.open for menu in menus)):
                closed = not widened(short, menus, deadline)
                # The rules may have computed what one illegible line must say, far down its list.
                for menu, row in [*wanted.items(), *self._computed(listing, item, reserve / 2)] if closed else ():
                    menu.add(row)
                continue
            if why:
                answers = Answers(listing.rules.lowest[None], [verdict], [time.perf_counter() - start])
                find_reasons(engine, batch, answers, own)
                verdict = answers.verdicts[0]
                only_texts = all(menu.is_text for menu in menus) and not item.observed.any()
                if verdict.reason is Reason.ZEROS and menus and only_texts:
                    verdict = verdict._replace(message=NO_COMBINATION)
            yield Chosen(None, (), listing.verdict(verdict))
            return


def widened(short: Sequence[Menu], menus: Sequence[Menu], deadline: Deadline) -> bool:
    """Widen the `short` ones among an item's menus, as far as the limits allow. Whether any grew."""
    grew = False
    for menu in short:
        listed, left = sum(len(one.rows) for one in menus if one.open), deadline.remaining()
        if left and (left < math.inf or listed < MOST_LISTED or len(menu.rows) < SOME_LISTED):
            grew |= menu.widen(deadline)
    return grew


def _row(listing: Listing, menu: Menu, values: Ints) -> tuple[int, ...]:
    return tuple(values[listing.shift :].take(menu.variables).tolist())


def _cost(listing: Listing, batch: Batch, observed: Ints, reading: Ints) -> float:
    return float(batch.costs[0, reading + listing.rules.shifts[observed]].sum())
