"""The partition function of items that have choices: exact for a posterior, or within bounds for a confidence."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from jointinf.deadline import Deadline, GaveUp, TimeUp
from jointinf.engines import Goal
from jointinf.engines.choosing import MANY_ROWS, Choosing, widened
from jointinf.engines.lone import lone
from jointinf.engines.pipeline import Pipeline
from jointinf.engines.plan import plan
from jointinf.errors import TooLargeError
from jointinf.inputs.costs import Evidence
from jointinf.model.menus import Menu
from jointinf.model.objective import Batch
from jointinf.passes.choices import Listing
from jointinf.results.posterior import CandidateShares
from jointinf.results.record import Record
from jointinf.runtime.arrays import Floats, Ints
from jointinf.runtime.background import by, graced
from jointinf.runtime.logspace import log_sum, posterior_bounds
from jointinf.search.options import OptionWalk

STEPS, EXACT_STEPS = 10_000, 200_000
"""The default budget of a search for bounds, and of one for a posterior."""

EXACT = 1e-9
"""Bounds that are this many nats apart count as equal."""


class _Sum(NamedTuple):
    """Bounds on the log of the sum of exp(score) over an item's readings."""

    lower: float
    upper: float
    readings: Sequence[tuple[float, Ints]] = ()
    """Those that make up `lower`: each one's score, and its values in the listing."""
    short: Sequence[Menu] = ()
    """The open menus whose rest keeps the bounds apart."""


def bounded(pipeline: Pipeline, chunk: Evidence, goal: Goal, tolerance: float) -> tuple[Record, Floats, Floats]:
    """For one chunk of items: the best readings, and a lower and an upper bound on each one's posterior."""
    choosing = pipeline.choosing
    if choosing.is_lone(chunk) and chunk.top_k is None:
        record, bounds = lone(chunk, goal, tolerance)
    else:
        (scores, batch), found, seconds, totals = pipeline.price(chunk), [], [], []
        for at in range(len(batch)):
            start, deadline = time.perf_counter(), Deadline(goal.time_limit)
            menus, item = choosing.menus(chunk, at), batch.part(slice(at, at + 1))
            found.append(outcome := choosing.best(menus, item, goal))
            seconds.append(time.perf_counter() - start)
            totals.append(None if outcome.values is None else _total(choosing, menus, item, tolerance, deadline))
        record = choosing.record(chunk, scores, found, seconds)
        scored = zip(record.score, totals, strict=True)
        bounds = [posterior_bounds(score, *total) if total else (0.0, 0.0) for score, total in scored]
        if goal.unique is not None:
            # Readings that `unique` turns down may make up any part of the others.
            bounds = [(lower, float(bool(total))) for (lower, _), total in zip(bounds, totals, strict=True)]
    lower, upper = np.array(bounds).reshape(-1, 2).T
    return record.compact(), lower, upper


def _total(
    choosing: Choosing, menus: list[Menu], item: Batch, tolerance: float, deadline: Deadline
) -> tuple[float, float]:
    """Bounds on one item's log partition function, from a circuit or by enumeration, widening menus as needed."""
    tied = [menu for menu in menus if menu.variables]
    # A text that no rule mentions multiplies the sum by its own.
    parts = [menu.total(tolerance / len(menus), deadline) for menu in menus if not menu.variables]
    tolerance *= 1 - len(parts) / max(1, len(menus) + bool(parts))
    steps, counted = STEPS if deadline.remaining() == math.inf else 10 * EXACT_STEPS, None
    best = _Sum(-math.inf, math.inf)
    while True:
        listing = Listing(choosing.lister, tied)
        batch, countable = listing.batch(item), not any(menu.open for menu in tied)
        if countable and item.observed.sum() > MANY_ROWS and (counted := _counted(listing, batch, False, deadline)):
            break
        found = _listed(choosing, listing, batch, tolerance, steps, deadline)
        best = _Sum(max(best.lower, found.lower), min(best.upper, found.upper))
        if best.upper - best.lower <= tolerance + EXACT or not deadline.remaining():
            break
        if not widened(found.short, tied, deadline):
            counted = (
                _counted(listing, batch, False, deadline) if countable and item.observed.sum() <= MANY_ROWS else None
            )
            break
    parts.append(best[:2] if counted is None else (counted[0], counted[0]))
    return sum(part[0] for part in parts), sum(part[1] for part in parts)


def _listed(
    choosing: Choosing, listing: Listing, batch: Batch, tolerance: float, steps: int, deadline: Deadline
) -> _Sum:
    """Take the readings in order, until those to come weigh too little to matter."""
    peak, menus = float(batch.peaks.sum()), listing.menus
    surplus = {at: menu.rest_mass(tolerance / 100, deadline) - menu.rest for at, menu in enumerate(menus) if menu.open}
    walk = OptionWalk(choosing.shared, listing, batch.item(0), steps, deadline)
    readings: list[tuple[float, Ints]] = []
    rests: dict[int, list[float]] = defaultdict(list)
    unsure: list[float] = []
    lower, upper, events, look = -math.inf, math.inf, 0, 1
    with suppress(GaveUp, TimeUp):
        for event in walk.readings(pause=16):
            if event is None:
                # The bounds hold at a pause only: a step that gives up has taken its node off the heap.
                if (events := events + 1) < look and walk.floor is None:
                    continue
                look, lower = events + 1 + events // 2, log_sum([score for score, _ in readings])
                ahead, rest = peak + walk.unexplored(surplus), log_sum(unsure)
                upper = log_sum([lower, rest, ahead])
                if walk.floor is not None or (tolerance and upper - lower <= tolerance) or ahead < rest:
                    break
            elif short := [at for at in surplus if event[1][at] == len(menus[at].rows)]:
                # Such a reading is not split further, so a floor beside it stands for its whole domain.
                floors = [m for at, m in enumerate(menus) if m.floored and event[1][at] == len(m.rows)]
                many = sum(math.log(listing.original.sizes[menu.variables[0]]) for menu in floors)
                unsure.append(peak - event[0] + many + sum(surplus[at] for at in short))
                for at in short:
                    rests[at].append(unsure[-1])
            else:
                readings.append((peak - event[0], event[1]))
        else:
            upper = log_sum([*unsure, *[score for score, _ in readings]])
        lower, weights = log_sum([score for score, _ in readings]), {at: log_sum(own) for at, own in rests.items()}
        heavy = [menus[at] for at, weight in weights.items() if weight >= max(weights.values()) - math.log(30)]
        return _Sum(lower, upper, readings, heavy)
    return _Sum(
        log_sum([score for score, _ in readings]), upper if upper < math.inf else _loosest(listing, batch, surplus)
    )


def _loosest(listing: Listing, batch: Batch, surplus: dict[int, float]) -> float:
    """All readings together weigh at most the product of their rows' sums."""
    weights = -batch.costs[0]
    for at, more in surplus.items():
        weights[listing.rules.row(at).stop - 1] += more
    sums = np.logaddexp.reduceat(weights, listing.rules.starts[:-1])
    return float(sums[batch.observed[0]].sum() + batch.peaks.sum())


def _counted(listing: Listing, batch: Batch, marginals: bool, deadline: Deadline) -> tuple[float, Floats] | None:
    """The log of the sum and each slot's share, if the item's own model has a small circuit, and it comes in time."""
    try:
        totals, found = by(graced(deadline), lambda: plan(listing.rules, weighing=True).weigh(batch, marginals))
    except (TooLargeError, TimeUp):
        return None
    return float(totals[0] + batch.peaks.sum()), found[0]


def weighed(pipeline: Pipeline, evidence: Evidence) -> tuple[Record, Floats, Floats, list[CandidateShares]]:
    """Each item's best reading, the log of its sum of exp(score), its slots' shares, and its candidates' shares."""
    choosing, (scores, batch) = pipeline.choosing, pipeline.price(evidence)
    evidence.require_rows(pipeline.rules, batch.observed)
    found, seconds, listed = [], [], []
    totals, slots = np.full(len(batch), -math.inf), np.zeros((len(batch), pipeline.rules.n_slots))
    for at in range(len(batch)):
        start, menus, item = time.perf_counter(), choosing.menus(evidence, at), batch.part(slice(at, at + 1))
        found.append(outcome := choosing.best(menus, item, Goal()))
        seconds.append(time.perf_counter() - start)
        own: CandidateShares = {menu.name: {} for menu in menus}
        if outcome.verdict.reason is not None and outcome.verdict.status == "unknown":
            raise _refusal()
        if outcome.values is not None:
            totals[at] = _exactly(choosing, menus, item, slots[at], own)
        listed.append(own)
    return choosing.record(evidence, scores, found, seconds), totals, slots, listed


def _exactly(choosing: Choosing, menus: list[Menu], item: Batch, slots: Floats, listed: CandidateShares) -> float:
    """The log of one item's sum. It fills in the shares."""
    tied, deadline = [menu for menu in menus if menu.variables], Deadline()
    parts = [menu.total(0.0, deadline) for menu in menus if not menu.variables]
    if any(upper - lower > EXACT for lower, upper in parts) or any(menu.open for menu in tied):
        raise _refusal()
    listing, apart = Listing(choosing.lister, tied), sum(lower for lower, _ in parts)
    batch, many, rules = listing.batch(item), item.observed.sum() > MANY_ROWS, choosing.pipeline.rules
    if not (counted := _counted(listing, batch, True, deadline) if many else None):
        # A floor that the rules leave free has more readings than any budget.
        steps = STEPS if many or listing.digits else EXACT_STEPS
        lower, upper, readings, _ = _listed(choosing, listing, batch, 0.0, steps, deadline)
        if upper - lower <= EXACT:
            for score, values in readings:
                slots[rules.slots(values[listing.shift :])] += (share := math.exp(score - lower))
                for menu in tied:
                    own, value = listed[menu.name], int(values[listing.shift + menu.variables[0]])
                    own[value] = own.get(value, 0.0) + share
            return lower + apart
        if not (counted := None if many else _counted(listing, batch, True, deadline)):
            raise _refusal()
    slots[:] = counted[1][listing.rules.starts[listing.shift] :][: len(slots)]
    for at, menu in enumerate(tied):
        *own_shares, rest = counted[1][listing.rules.row(at)].tolist()
        listed[menu.name] = dict(zip([row[0] for row in menu.rows], own_shares, strict=True))
        if rest and menu.floored:
            del listed[menu.name]
    return counted[0] + apart


def _refusal() -> TooLargeError:
    return TooLargeError(
        "These texts or candidates have too many readings to add up exactly. "
        "problem.confidence(...) gives proved bounds on the best reading's posterior."
    )
