"""The uniqueness loop, the same for every solver."""

from contextlib import closing

import numpy as np

from jointinf.backend import Item, Solver
from jointinf.deadline import Deadline, TimeUp
from jointinf.engines import Goal, Outcomes
from jointinf.model.form import Rules
from jointinf.results.verdict import Reason, Rejection, Status, Verdict

RESERVE = 0.1
"""The share of a time limit that is kept back, to check a reading that the search ends on."""


def accepted(solver: Solver, rules: Rules, name: str, item: Item, goal: Goal) -> Outcomes:
    """Take the solver's readings in order, and pass over those that have a second completion.

    The nogood that moves the search past a rejected reading lives in this one stream, and ends with it.
    """
    deadline = Deadline(goal.time_limit)
    same: list[int] = []
    differ: list[int] = []
    if goal.unique is not None:
        same = [*item.observed.tolist(), *item.given]
        targets = goal.unique.copy()
        targets.put(same, False)
        differ = targets.nonzero()[0].tolist()
    reserve = RESERVE * goal.time_limit if differ and goal.time_limit else 0.0
    rejected: list[Rejection] = []
    status, reason = Status.INFEASIBLE, Reason.RULES
    try:
        deadline.shift(-reserve)
        with closing(solver.readings(item, deadline)) as readings:
            for values, name, proved, gap in readings:
                other = None
                if differ:
                    deadline.shift(reserve)
                    other = solver.second(values, same, differ, deadline)
                    deadline.shift(-reserve)
                if other is None:
                    found = Status.OPTIMAL if proved else Status.FEASIBLE
                    # A solver that states no gap has proved only that no cost is negative.
                    gap = gap if proved or gap else float(item.costs[rules.slots(values)].sum())
                    yield values, Verdict(found, name, None, gap, tuple(rejected))
                elif len(rejected) == goal.max_rounds:
                    status, reason = Status.UNKNOWN, Reason.MAX_ROUNDS
                    break
                else:
                    left_open = np.flatnonzero((values != other) & targets)
                    rejected.append(Rejection(item.observed, values.take(item.observed), left_open))
                    reason = Reason.UNIQUE
                deadline.check()
    except TimeUp:
        status, reason = Status.UNKNOWN, Reason.TIME_LIMIT
    yield None, Verdict(status, name, reason, 0.0, tuple(rejected))
