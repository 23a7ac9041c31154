"""How a search ended."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from jointinf.runtime.arrays import Ints


class Status(StrEnum):
    """What is known about an item."""

    OPTIMAL = "optimal"
    """The answer is proved to be the most likely."""
    FEASIBLE = "feasible"
    """Time ran out. The answer obeys the rules and `unique`, but a likelier one may exist."""
    INFEASIBLE = "infeasible"
    """It is proved that there is no answer."""
    UNKNOWN = "unknown"
    """A limit was reached with no answer."""


class Reason(StrEnum):
    """What ruled out an answer."""

    RULES = "rules"
    GIVEN = "given"
    ZEROS = "zeros"
    TOP_K = "top_k"
    UNIQUE = "unique"
    TIME_LIMIT = "time_limit"
    MAX_ROUNDS = "max_rounds"


MESSAGES = {
    Reason.RULES: "The rules contradict each other, whatever the scores. problem.explain() lists a conflict.",
    Reason.GIVEN: "No solution of the rules has the given values. problem.explain() lists a conflict.",
    Reason.ZEROS: "Every solution needs a value whose probability is zero, and zeros mean impossible. "
    "To allow such values, use Scores(..., floor=1e-9) or pass logits. A factor's weight of -inf is a zero too. "
    "A text needs a string that its rules allow, among those that are listed or that its frames can spell.",
    Reason.TOP_K: "No solution keeps every variable among its top_k likeliest values. Raise top_k or drop it.",
    Reason.UNIQUE: "Every reading that obeys the rules has more than one completion. "
    "Observe or give more variables, or pass unique= only those that must be determined.",
    Reason.TIME_LIMIT: "Time ran out before an answer was found. Raise time_limit or try another backend. "
    "Without a time_limit, the search for a text has a budget of work, which setting one lifts.",
    Reason.MAX_ROUNDS: "unique rejected max_rounds readings without accepting one. Raise max_rounds, "
    "or pass unique= only the variables that must be determined; stats.open_variables names some that are not.",
}


class Rejection(NamedTuple):
    """A reading that `unique` turned down."""

    variables: Ints
    values: Ints
    open: Ints
    """Variables in which two of its completions differ."""


class Verdict(NamedTuple):
    """Everything about one item's outcome but the values. Items that end alike share one."""

    status: Status
    backend: str
    reason: Reason | None = None
    gap: float = 0.0
    """As in `Found`."""
    rejected: tuple[Rejection, ...] = ()
    message: str = ""
    """Why there is no answer, where more is known than `reason`."""

    @property
    def solved(self) -> bool:
        return self.status is Status.OPTIMAL or self.status is Status.FEASIBLE

    def renumbered(self, numbers: Ints) -> "Verdict":
        """A part's verdict in the numbers that its variables have in the whole model."""
        rejected = [Rejection(numbers[one.variables], one.values, numbers[one.open]) for one in self.rejected]
        return self._replace(rejected=tuple(rejected))


def joint(verdicts: list[Verdict]) -> Verdict:
    """The verdict on a model, from those on its independent parts."""
    severity = [Status.OPTIMAL, Status.FEASIBLE, Status.UNKNOWN, Status.INFEASIBLE]
    worst = max(verdicts, key=lambda verdict: (severity.index(verdict.status), not verdict.rejected))
    return worst._replace(
        backend="+".join(sorted({name for verdict in verdicts for name in verdict.backend.split("+") if name})),
        gap=sum(verdict.gap for verdict in verdicts),
        rejected=tuple([one for verdict in verdicts for one in verdict.rejected]),
    )


@dataclass(slots=True)
class Answers:
    """What an engine found for each item of a batch. Without an answer, the values are the lower bounds."""

    values: Ints
    verdicts: list[Verdict]
    seconds: list[float]
