"""The engine that solves a model's independent parts apart, and parts of one shape as one batch."""

from collections import Counter
from typing import Self

import numpy as np

from jointinf.deadline import Deadline
from jointinf.engines import Engine, Goal, Outcomes, Traits
from jointinf.engines.combine import Stream, combined
from jointinf.engines.search import Search
from jointinf.model.form import Rules
from jointinf.model.objective import Batch
from jointinf.passes.components import Family
from jointinf.results.verdict import Answers, Reason, Status, Verdict, joint
from jointinf.runtime.arrays import Floats, Ints

DESCRIBED = 5
"""How many kinds of part get lines of their own."""


class Parts(Engine):
    """The best reading is the best of each part, and it is unique exactly when each part's is."""

    def __init__(self, rules: Rules, parts: list[tuple[Family, Engine]]) -> None:
        self.rules, self._parts = rules, parts
        self._plain = joint([Verdict(Status.OPTIMAL, engine.traits.name) for _, engine in parts])
        copies = max(len(family.variables) for family, _ in parts)
        _, fewest, most, weighs = map(min, zip(*[engine.traits for _, engine in parts], strict=True))
        self.traits = Traits(self._plain.backend, max(1, fewest // copies), most, weighs)

    def fresh(self) -> Self:
        return type(self)(self.rules, [(family, engine.fresh()) for family, engine in self._parts])

    def describe(self) -> list[str]:
        """The largest parts first."""
        lines = [f"The model has {sum(len(family.variables) for family, _ in self._parts):,} independent parts."]
        parts = sorted(self._parts, key=lambda part: -part[0].rules.n_user)
        for family, engine in parts[:DESCRIBED]:
            names, copies = family.rules.names, len(family.variables)
            shown = ", ".join(names[:2]) + (f" and {len(names) - 2:,} more" if len(names) > 2 else "")
            lines.append(f"The part with {shown}" + (f", and {copies - 1:,} like it:" if copies > 1 else ":"))
            lines += [f"  {line}" for line in engine.describe()]
        others = Counter[str]()
        for family, engine in parts[DESCRIBED:]:
            others["a search" if isinstance(engine, Search) else engine.traits.name] += len(family.variables)
        return lines + [f"{n:,} more: {name}." for name, n in others.items()]

    def outcomes(self, batch: Batch, goal: Goal) -> Outcomes:
        deadline, streams = Deadline(goal.time_limit), []
        for family, engine in self._parts:
            shared = family.batch(batch)
            for row, numbers in enumerate(family.variables):
                own = goal._replace(unique=None if goal.unique is None else goal.unique[numbers])
                streams.append(Stream(engine, shared.part(slice(row, row + 1)), own, numbers, deadline))
        return combined(streams, self.rules.n_user)

    def answer(self, batch: Batch, goal: Goal) -> Answers:
        n = len(batch)
        merged = Answers(np.zeros((n, self.rules.n_user), dtype=np.int64), [self._plain] * n, [])
        seconds = np.zeros(n)
        found = self._solve(batch, goal)
        notable: set[int] = set()
        for (family, engine), answers in zip(self._parts, found, strict=True):
            copies = len(family.variables)
            family.put_values(merged.values, answers.values)
            seconds += np.reshape(answers.seconds, (n, copies)).sum(1)
            plain = Verdict(Status.OPTIMAL, engine.traits.name)
            notable.update([row // copies for row, verdict in enumerate(answers.verdicts) if verdict != plain])
        for item in notable:
            merged.verdicts[item] = joint(
                [
                    verdict.renumbered(numbers) if verdict.rejected else verdict
                    for (family, _), answers in zip(self._parts, found, strict=True)
                    for numbers, verdict in zip(
                        family.variables,
                        answers.verdicts[item * len(family.variables) : (item + 1) * len(family.variables)],
                        strict=True,
                    )
                ]
            )
        merged.seconds = seconds.tolist()
        return merged

    def weigh(self, batch: Batch, marginals: bool) -> tuple[Floats, Floats]:
        totals, shares = np.zeros(len(batch)), np.zeros((len(batch), self.rules.n_slots * marginals))
        for family, engine in self._parts:
            own_totals, own_shares = engine.weigh(family.batch(batch), marginals)
            totals += own_totals.reshape(len(batch), -1).sum(1)
            if marginals:
                family.put_slots(shares, own_shares)
        return totals, shares

    def _solve(self, batch: Batch, goal: Goal) -> list[Answers]:
        """Each family's answers, in the order of `Family.batch`."""
        jobs = [_Job(family, engine, family.batch(batch), goal) for family, engine in self._parts]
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
    """One family's batch, and its answers so far."""

    def __init__(self, family: Family, engine: Engine, batch: Batch, goal: Goal) -> None:
        self.batch, self._engine, self._copies = batch, engine, len(family.variables)
        self._goal = goal._replace(items=goal.items * self._copies) if goal.items else goal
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
