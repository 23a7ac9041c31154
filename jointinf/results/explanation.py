"""Why each correction was needed, or why there is no answer."""

import re
from dataclasses import dataclass, field
from typing import Any

from jointinf.labels import Labels, spoken
from jointinf.results.result import SHOWN, Correction, Result

_COMPARISON = re.compile(r"(?:^|(?<=[(\[])|(?<=, ))(\w+(?:\[[\d,]+\])?) (==|!=) (\d+)(?=$|[),\]])")
"""A variable that is compared with a number, as CPMpy prints it."""


@dataclass(frozen=True)
class Conflict:
    """Statements that cannot all hold. Variables go by their names, constraints by their descriptions."""

    constraints: dict[int, str] = field(default_factory=dict)
    """The user's constraints, by their position in the model; nested lists and `cp.all` count as their parts."""
    readings: dict[str, Any] = field(default_factory=dict)
    """Other variables' values in the answer."""
    given: dict[str, Any] = field(default_factory=dict)
    zeros: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """For some variables, the values whose probability is zero."""
    top_k: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """For some variables, the values that only `top_k` forbids."""
    minimal: bool = True
    """Whether dropping any one statement resolves the conflict. False only if time ran out."""
    labels: dict[str, Labels] = field(default_factory=dict, repr=False, compare=False)
    """The labels of the variables that have some."""
    weights: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    """For the arguments of some factors, the values, or labels, whose weight is -inf."""
    listed: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    """For some variables and texts, the only candidates that they have."""

    def lines(self) -> list[str]:
        """The statements as text, with labels for their numbers."""
        lines = [f"rule: {_COMPARISON.sub(self._comparison, text)}" for text in self.constraints.values()]
        for title, values in ("read", self.readings), ("given", self.given):
            if values:
                lines.append(f"{title}: " + ", ".join(f"{name} = {self._say(name, x)}" for name, x in values.items()))
        for title, bans in ("probability zero", self.zeros), ("outside top_k", self.top_k):
            for name, banned in bans.items():
                lines.append(f"{title}: {name} = " + " or ".join(self._say(name, x) for x in banned))
        lines += [f"weight -inf: {name} = {' or '.join(map(repr, banned))}" for name, banned in self.weights.items()]
        for name, options in self.listed.items():
            more = [f"{len(options) - SHOWN} more"] * (len(options) > SHOWN)
            lines.append(f"candidates: {name} = " + (" or ".join([*map(repr, options[:SHOWN]), *more]) or "none"))
        return lines + ["(time ran out, so some of these may be needless)"] * (not self.minimal)

    def _say(self, name: str, value: int) -> str:
        return repr(spoken(self.labels.get(name), value))

    def _comparison(self, match: re.Match[str]) -> str:
        return f"{match[1]} {match[2]} {self._say(match[1], int(match[3]))}"


@dataclass(frozen=True)
class Cause:
    """Why a variable did not take the classifier's first choice."""

    correction: Correction
    conflict: Conflict | None
    """What rules out the first choice; None if nothing does."""
    note: str = ""
    """Without a conflict, why the choice lost all the same."""

    def __str__(self) -> str:
        correction = self.correction
        head = f"{correction.variable.name} is {correction.label!r}, not {correction.predicted_label!r}"
        if self.conflict is None:
            return f"{head}: {self.note}"
        return "\n  ".join([f"{head}, which these rule out:", *self.conflict.lines()])


@dataclass(frozen=True)
class Explanation:
    """Prints as a few plain lines."""

    result: Result
    causes: tuple[Cause, ...] = ()
    """One for each of the result's corrections."""
    conflict: Conflict | None = None
    """With no answer, what cannot hold together; None if `unique` or a limit was the reason."""

    def __repr__(self) -> str:
        if self.result:
            return "\n".join(map(str, self.causes)) or "No corrections: the first choices obey the rules."
        if self.conflict is not None:
            return "\n  ".join(["No answer, because these cannot all hold:", *self.conflict.lines()])
        names = ", ".join(variable.name for variable in self.result.stats.open_variables)
        return f"No answer. {self.result.message}" + (f"\n  left open by the likeliest: {names}" if names else "")
