"""The engine that solves a model's independent parts apart, and parts of one shape as one batch."""

from typing import Self

import numpy as np

from jointinf.deadline import Deadline
from jointinf.engines import Engine, Outcomes
from jointinf.engines.combine import Stream, combined
from jointinf.inputs.costs import Batch
from jointinf.inputs.given import Given
from jointinf.inputs.request import Goal
from jointinf.model.form import Rules
from jointinf.passes.components import Family
from jointinf.results.verdict import Answers, Reason, Status, Verdict, joint
from jointinf.runtime.arrays import Ints


def share(family: Family, batch: Batch) -> Batch:
    """A family's share of a batch: an item for each item and part, the parts running fastest."""
    whole, rules, n = family.whole, family.rules, len(batch) * len(family.variables)
    if rules is whole:
        return batch
    best = batch.best[:, family.scorable] - whole.starts[family.scorable] + rules.starts[:-1]
    given = None
    if batch.given is not None:
        column = np.full(whole.n_user, -1)
        column[batch.given.variables] = np.arange(len(batch.given.variables))
        if (variables := np.flatnonzero((column[family.variables] >= 0).any(0))).size:
            columns = column[family.variables[:, variables]]
            known = (batch.given.known[:, columns] & (columns >= 0)).reshape(n, -1)
            lower = rules.lowest[variables]
            given = Given(variables, np.where(known, batch.given.values[:, columns].reshape(n, -1), lower), known)
    costs = batch.costs.take(family.slots, 1).reshape(n, rules.n_slots)
    observed = batch.observed.take(family.scorable, 1).reshape(n, rules.n_scorable)
    return Batch(costs, observed, best.reshape(observed.shape), given)


class PartsEngine:
    """The best reading is the best of each part, and it is unique exactly when each part's is."""

    def __init__(self, rules: Rules, parts: list[tuple[Family, Engine]]) -> None:
        self.rules, self._parts = rules, parts
        self._plain = joint([Verdict(Status.OPTIMAL, engine.name) for _, engine in parts])
        self.name = self._plain.backend
        copies = max(len(family.variables) for family, _ in parts)
        fewest, most = (min(engine.chunk[i] for _, engine in parts) for i in (0, 1))
        self.chunk = max(1, fewest // copies), most

    def fresh(self) -> Self:
        return type(self)(self.rules, [(family, engine.fresh()) for family, engine in self._parts])

    def outcomes(self, batch: Batch, goal: Goal) -> Outcomes:
        deadline, streams = Deadline(goal.time_limit), []
        for family, engine in self._parts:
            shared = share(family, batch)
            for row, numbers in enumerate(family.variables):
                own = goal._replace(unique=None if goal.unique is None else goal.unique[numbers])
                streams.append(Stream(engine, shared.part(slice(row, row + 1)), own, numbers, deadline))
        return combined(streams, self.rules.n_user)

    def answer(self, batch: Batch, goal: Goal) -> Answers:
        n = len(batch)
        merged = Answers(np.zeros((n, self.rules.n_user), dtype=np.int64), [self._plain] * n, [])
        seconds = np.zeros(n)
        notable: dict[int, list[Verdict]] = {}
        for (family, engine), answers in zip(self._parts, self._solve(batch, goal), strict=True):
            copies = len(family.variables)
            merged.values[:, family.variables] = answers.values.reshape(n, *family.variables.shape)
            seconds += np.reshape(answers.seconds, (n, copies)).sum(1)
            plain = Verdict(Status.OPTIMAL, engine.name)
            for row in [row for row, verdict in enumerate(answers.verdicts) if verdict != plain]:
                verdict = answers.verdicts[row].renumbered(family.variables[row % copies])
                notable.setdefault(row // copies, [self._plain]).append(verdict)
        for item, verdicts in notable.items():
            merged.verdicts[item] = joint(verdicts)
        merged.seconds = seconds.tolist()
        return merged

    def _solve(self, batch: Batch, goal: Goal) -> list[Answers]:
        """Each family's answers, in the order of its share."""
        jobs = [_Job(family, engine, share(family, batch), goal) for family, engine in self._parts]
        if goal.time_limit is None:
            for job in jobs:
                job.run(np.arange(len(job.batch)), None)
            return [job.answers for job in jobs]
        for item in range(len(batch)):
            deadline = Deadline(goal.time_limit)
            # Half the time first gives every part an answer; the parts that need more share the rest.
            for fraction in 0.5, 1.0:
                waiting = [(job, job.unfinished(item)) for job in jobs]
                left = sum(len(rows) for _, rows in waiting)
                for job, rows in waiting:
                    if len(rows):
                        job.run(rows, max(1e-6, fraction * deadline.remaining() / left))
                        left -= len(rows)
        return [job.answers for job in jobs]


class _Job:
    """One family's share of a batch, and its answers so far."""

    def __init__(self, family: Family, engine: Engine, batch: Batch, goal: Goal) -> None:
        self.batch, self._engine, self._goal, self._copies = batch, engine, goal, len(family.variables)
        self._targets = None if goal.unique is None else goal.unique[family.variables]
        values = np.zeros((len(batch), family.rules.n_user), dtype=np.int64)
        self.answers = Answers(values, [_NOT_STARTED] * len(batch), [0.0] * len(batch))

    def unfinished(self, item: int) -> Ints:
        rows = range(item * self._copies, (item + 1) * self._copies)
        verdicts = self.answers.verdicts
        cut_short = [
            r for r in rows if verdicts[r].status is Status.FEASIBLE or verdicts[r].reason is Reason.TIME_LIMIT
        ]
        return np.array(cut_short, dtype=np.int64)

    def run(self, rows: Ints, time_limit: float | None) -> None:
        goal = self._goal._replace(time_limit=time_limit)
        if self._targets is None or (self._targets == self._targets[0]).all():
            self._run(rows, goal._replace(unique=None if self._targets is None else self._targets[0]))
            return
        patterns, kinds = np.unique(self._targets, axis=0, return_inverse=True)
        for kind, pattern in enumerate(patterns):
            self._run(rows[kinds.ravel()[rows % self._copies] == kind], goal._replace(unique=pattern))

    def _run(self, rows: Ints, goal: Goal) -> None:
        if len(rows) == len(self.batch) and self.answers.verdicts[0] is _NOT_STARTED:
            self.answers = self._engine.answer(self.batch, goal)
        elif len(rows):
            new, old = self._engine.answer(self.batch.part(rows), goal), self.answers
            for row, values, verdict, seconds in zip(rows.tolist(), new.values, new.verdicts, new.seconds, strict=True):
                old.seconds[row] += seconds
                if verdict.status is not Status.UNKNOWN or not old.verdicts[row].solved:
                    old.values[row], old.verdicts[row] = values, verdict


_NOT_STARTED = Verdict(Status.UNKNOWN, "", Reason.TIME_LIMIT)
