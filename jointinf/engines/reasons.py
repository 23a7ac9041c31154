"""Find out what ruled out each item that has no answer."""

import math
from dataclasses import replace

import numpy as np

from jointinf.engines import Engine, Goal
from jointinf.model.objective import Batch
from jointinf.results.verdict import Answers, Reason, Status, Verdict

PATIENCE = 1.0
"""Seconds, beyond ten times the item's own, that a looser model gets to show a solution. It may be far harder."""


def find_reasons(engine: Engine, batch: Batch, answers: Answers, goal: Goal) -> None:
    """Mend the verdicts in place. Where an engine blames the rules, the real cause may be the item's own."""
    verdicts = answers.verdicts
    if np.minimum.reduce(batch.peaks, None, initial=0) == -math.inf:
        for item in np.flatnonzero((batch.peaks == -math.inf).any(1)).tolist():
            verdicts[item] = Verdict(Status.INFEASIBLE, engine.traits.name, Reason.ZEROS)
    if items := [item for item, verdict in enumerate(verdicts) if verdict.reason is Reason.RULES]:
        spent = max(answers.seconds[item] for item in items)
        limit = min(PATIENCE + 10 * spent, max(1e-3, (goal.time_limit or math.inf) - spent))
        reasons = _reasons(engine, batch.part(np.array(items)), Goal(time_limit=limit))
        for item, reason in zip(items, reasons, strict=True):
            verdicts[item] = verdicts[item]._replace(reason=reason)


def _reasons(engine: Engine, batch: Batch, goal: Goal) -> list[Reason]:
    """Lift `top_k`, the zeros and `given` in turn. The one whose lifting leaves a solution is the reason."""
    forbidden = batch.costs == math.inf
    zeros = forbidden if batch.zeros is None else batch.zeros
    nothing, no_item = np.zeros_like(zeros), np.zeros(len(batch), dtype=bool)
    stages = [
        (Reason.TOP_K, (forbidden != zeros).any(1), zeros, batch.given),
        (Reason.ZEROS, zeros.any(1), nothing, batch.given),
        (Reason.GIVEN, no_item if batch.given is None else batch.given.known.any(1), nothing, None),
    ]
    reasons, unsettled = [Reason.RULES] * len(batch), ~no_item
    for reason, applies, banned, given in stages:
        items = np.flatnonzero(applies & unsettled)
        restricted = banned[items].any(1) | (False if given is None else given.known[items].any(1))
        # Without restrictions all items are the same question.
        asked = np.concatenate([items[restricted], items[~restricted][:1]])
        if not len(asked):
            continue
        observed = np.zeros_like(batch.observed)
        rows, slots = banned.nonzero()
        observed[rows, engine.rules.owners[slots]] = True
        looser = replace(batch, costs=np.where(banned, math.inf, 0.0), observed=observed, given=given).part(asked)
        verdicts = dict(zip(asked.tolist(), engine.answer(looser, goal).verdicts, strict=True))
        for item in items.tolist():
            if verdicts.get(item, verdicts[asked[-1]]).status is not Status.INFEASIBLE:
                reasons[item], unsettled[item] = reason, False
    return reasons
