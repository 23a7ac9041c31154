"""Run an engine on priced scores, and find out what ruled out each item that has no answer."""

import math

import numpy as np

from jointinf.engines import Engine
from jointinf.inputs.costs import Batch, Evidence, Priced
from jointinf.inputs.request import Goal
from jointinf.results.record import Record
from jointinf.results.verdict import Answers, Reason, Status, Verdict
from jointinf.runtime.arrays import Bools

PATIENCE = 1.0
"""Seconds, beyond ten times the item's own, that a looser model gets to show a solution. It may be far harder."""


def answer(engine: Engine, priced: Priced, goal: Goal) -> Record:
    """The best accepted reading of each item."""
    return conclude(engine, priced, engine.answer(priced.batch, goal), goal)


def answer_afresh(engine: Engine, chunk: Evidence, goal: Goal) -> Record:
    """Answer one chunk of a batch, in the same way wherever it runs."""
    return answer(engine.fresh(), chunk.price(engine.rules), goal).compact()


def conclude(engine: Engine, priced: Priced, answers: Answers, goal: Goal) -> Record:
    """Record an engine's answers. Where it blames the rules, the real cause may be the item's own."""
    verdicts = answers.verdicts
    if np.minimum.reduce(priced.peaks, None, initial=0) == -math.inf:
        for item in np.flatnonzero((priced.peaks == -math.inf).any(1)).tolist():
            verdicts[item] = Verdict(Status.INFEASIBLE, engine.name, Reason.ZEROS)
    if items := [item for item, verdict in enumerate(verdicts) if verdict.reason is Reason.RULES]:
        spent = max(answers.seconds[item] for item in items)
        limit = min(PATIENCE + 10 * spent, max(1e-3, (goal.time_limit or math.inf) - spent))
        zeros = None if priced.zeros is None else priced.zeros[items]
        reasons = _reasons(engine, priced.batch.part(np.array(items)), zeros, Goal(time_limit=limit))
        for item, reason in zip(items, reasons, strict=True):
            verdicts[item] = verdicts[item]._replace(reason=reason)
    return Record(engine.rules, priced, answers)


def _reasons(engine: Engine, batch: Batch, zeros: Bools | None, goal: Goal) -> list[Reason]:
    """Lift `top_k`, the zeros and `given` in turn. The one whose lifting leaves a solution is the reason."""
    forbidden = batch.costs == math.inf
    zeros = forbidden if zeros is None else zeros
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
        looser = Batch(np.where(banned, math.inf, 0.0), observed, batch.best, given).part(asked)
        verdicts = dict(zip(asked.tolist(), engine.answer(looser, goal).verdicts, strict=True))
        for item in items.tolist():
            if verdicts.get(item, verdicts[asked[-1]]).status is not Status.INFEASIBLE:
                reasons[item], unsettled[item] = reason, False
    return reasons
