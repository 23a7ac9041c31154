"""Evaluate the rules on a full or partial assignment, working out the helpers from their definitions."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jointinf.model.form import Rules
from jointinf.model.holds import holds
from jointinf.model.narrowing import narrow


class Broken(NamedTuple):
    """No solution has these values. The flat constraint at `position` was the last to rule one out."""

    position: int


def essential(rules: Rules) -> list[int]:
    """The positions of the constraints that matter: all but the definitions of helpers that nothing uses."""
    definitions = defaultdict(list)
    needed = []
    for position, source in enumerate(rules.sources):
        if source.defines >= rules.n_user:
            definitions[source.defines].append(position)
        else:
            needed.append(position)
    for position in needed:
        for variable in rules.constraints[position].scope if definitions else ():
            needed += definitions.pop(variable, [])
    return sorted(needed)


class Completion:
    """The rules, indexed once. Threads can share it."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.scopes = {position: rules.constraints[position].scope for position in essential(rules)}
        self.uses: dict[int, list[int]] = {}
        for position, scope in self.scopes.items():
            for variable in scope:
                self.uses.setdefault(variable, []).append(position)
        self._helpers = sorted(variable for variable in self.uses if variable >= rules.n_user)
        helped = {position for helper in self._helpers for position in self.uses[helper]}
        self._helped = sorted(helped)
        self._direct = [(p, rules.constraints[p]) for p in self.scopes if p not in helped]

    def broken(self, values: Sequence[int]) -> Broken | None:
        """None if these values of all the user's variables, each within its bounds, are a solution."""
        lower = self.rules.lower
        for position, constraint in self._direct:
            if not holds(constraint, values, lower):
                return Broken(position)
        if not self._helpers:
            return None
        box = Box(self, values)
        return box.propagate(self._helped) or box.settle(self._helpers)


class Box:
    """A partial assignment for one search: each variable lies in `low..high`, and is known if the two are equal.

    `values` fixes the first variables. Call `propagate()` once, then `assign` and `undo` at will. After a
    `Broken`, the bounds mean nothing until an `undo`. Helpers that no essential constraint uses stay open.
    """

    def __init__(self, completion: Completion, values: Sequence[int] = ()) -> None:
        self._rules, self._scopes, self._uses = completion.rules, completion.scopes, completion.uses
        self.low = [*values, *self._rules.lower[len(values) :]]
        self.high = [*values, *self._rules.upper[len(values) :]]
        self._trail: list[tuple[int, int, int]] = []

    def start(self, low: Sequence[int], high: Sequence[int]) -> tuple[list[int], list[int]]:
        """Go on from a copy of some bounds that are already propagated, and return that copy."""
        self.low, self.high, self._trail = list(low), list(high), []
        return self.low, self.high

    def mark(self) -> int:
        """A point for `undo` to return to."""
        return len(self._trail)

    def undo(self, mark: int) -> None:
        while len(self._trail) > mark:
            variable, self.low[variable], self.high[variable] = self._trail.pop()

    def assign(self, variable: int, low: int, high: int) -> Broken | None:
        """Narrow a variable to part of its present bounds, and draw the consequences."""
        self._trail.append((variable, self.low[variable], self.high[variable]))
        self.low[variable], self.high[variable] = low, high
        return self.propagate(self._uses.get(variable, ()))

    def propagate(self, positions: Iterable[int] | None = None) -> Broken | None:
        """Narrow the bounds, from some constraints or all. Each one whose variables become known is checked."""
        low, high, lower, constraints = self.low, self.high, self._rules.lower, self._rules.constraints
        queue = deque(self._scopes if positions is None else positions)
        waiting = set(queue)
        while queue:
            waiting.discard(position := queue.popleft())
            for variable in self._scopes[position]:
                if low[variable] < high[variable]:
                    narrowed = narrow(constraints[position], low, high, lower)
                    break
            else:
                narrowed = () if holds(constraints[position], low, lower) else None
            if narrowed is None:
                return Broken(position)
            for variable, least, most in narrowed:
                least, most = max(least, low[variable]), min(most, high[variable])
                if least > most:
                    return Broken(position)
                if (width := high[variable] - low[variable]) == most - least:
                    continue
                self._trail.append((variable, low[variable], high[variable]))
                low[variable], high[variable] = least, most
                # Following every small change would take a billion rounds over x < y < x on wide domains.
                if 8 * (most - least) <= 7 * width:
                    woken = [other for other in self._uses[variable] if other not in waiting]
                    waiting.update(woken)
                    queue.extend(woken)
        return None

    def settle(self, variables: Sequence[int]) -> Broken | None:
        """Search until all of `variables` are known, the lowest values first.

        Propagation alone finds most helpers. A maximum or a quotient has a circular definition, and may need this.
        """
        untried: list[tuple[int, int, int, int]] = []
        at = 0
        while at < len(variables):
            low, high = self.low[variables[at]], self.high[variables[at]]
            if low == high:
                at += 1
                continue
            middle, mark = (low + high + 1) // 2, self.mark()
            untried += [(mark, at, *part) for part in ((middle + 1, high), (low + 1, middle)) if part[0] <= part[1]]
            high = low
            while broken := self.assign(variables[at], low, high):
                if not untried:
                    return broken
                mark, at, low, high = untried.pop()
                self.undo(mark)
        return None
