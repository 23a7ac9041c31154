"""Solve items that are one text and nothing else. Its own search is then all that is needed."""

import time
from collections.abc import Sequence

from jointinf.deadline import Deadline
from jointinf.engines import Goal
from jointinf.inputs import lines
from jointinf.inputs.costs import Evidence
from jointinf.model.menus import Pick
from jointinf.results.record import Record
from jointinf.results.verdict import Reason, Status, Verdict
from jointinf.search.strings.batch import easy
from jointinf.search.strings.entry import strings
from jointinf.search.strings.menu import budget, picked

NAME = "strings"

_VERDICTS = {
    "optimal": Verdict(Status.OPTIMAL, NAME),
    "feasible": Verdict(Status.FEASIBLE, NAME),
    "infeasible": Verdict(Status.INFEASIBLE, NAME, Reason.ZEROS),
    "unknown": Verdict(Status.UNKNOWN, NAME, Reason.TIME_LIMIT),
}


def lone(evidence: Evidence, goal: Goal, tolerance: float | None = None) -> tuple[Record, list[tuple[float, float]]]:
    """Each item's best string; and with a `tolerance`, the bounds on its posterior."""
    start, (text, items, _), work = time.perf_counter(), evidence.choices[0], budget(goal.time_limit)
    together = len(items) > 1 and tolerance is None
    quick = easy(text, items, work, Deadline(goal.time_limit)) if together else [None] * len(items)
    shared = (time.perf_counter() - start) / len(items)
    verdicts, seconds, bounds = [], [], []
    picks: list[tuple[Pick, ...]] = []
    labels: Sequence[int | None] = evidence.items or (None,)
    for scores, best, item in zip(items, quick, labels, strict=True):
        start, verdict = time.perf_counter(), _VERDICTS["optimal"]
        if best is not None:
            picks.append((picked(text, best, lines.greedy(scores, text.language), scores),))
        else:
            stream, deadline = strings(text, scores, item), Deadline(goal.time_limit)
            status, best, gap = stream.best(deadline, work)
            verdict = _VERDICTS[status]._replace(gap=gap) if gap else _VERDICTS[status]
            if status == "infeasible":
                verdict = verdict._replace(message=stream.why_empty())
            picks.append(() if best is None else (picked(text, best, stream.greedy(), scores),))
            if tolerance is not None:
                bounds.append((0.0, 0.0) if best is None else stream.posterior(best, tolerance, deadline, work))
        verdicts.append(verdict)
        seconds.append(shared + time.perf_counter() - start)
    return Record.without_variables(verdicts, seconds).add(picks), bounds
