"""Check the answers of outside solvers, so that a wrong one is an error and never a result."""

import math
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any, Self

import numpy as np

from jointinf.backend import Found, Item, Solver
from jointinf.deadline import Deadline
from jointinf.errors import BackendError
from jointinf.model.completion import Completion
from jointinf.model.form import Rules
from jointinf.runtime.arrays import Bools, Ints


class Referee:
    """Checks one backend's answers against its model. Threads can share it."""

    def __init__(self, rules: Rules, backend: str) -> None:
        self.rules, self._backend, self._completion = rules, backend, Completion(rules)
        self._highest = np.array(rules.upper[: rules.n_user], dtype=np.int64)

    def checked(self, answer: Any, forbidden: Bools, given: dict[int, int], nogoods: Sequence[dict[int, int]]) -> Ints:
        """The answer as integers. Raises `BackendError` unless it obeys the rules and the item's restrictions."""
        if fault := self._fault(values := np.asarray(answer), forbidden, given, nogoods):
            raise BackendError(
                f"The backend {self._backend!r} gave a wrong answer. {fault} "
                "The fault is in that solver or its adapter, so use another backend."
            )
        return values.astype(np.int64, copy=False)

    def _fault(
        self, values: Any, forbidden: Bools, given: dict[int, int], nogoods: Sequence[dict[int, int]]
    ) -> str | None:
        rules = self.rules
        if values.shape != (rules.n_user,) or (values.size and values.dtype.kind not in "iub"):
            return f"It is {values.dtype} of shape {values.shape}, not an integer for each of {rules.n_user} variables."
        values = values.astype(np.int64, copy=False)
        plain = values.tolist()
        for v in np.flatnonzero((values < rules.lowest) | (values > self._highest)).tolist():
            return f"{rules.names[v]} is {plain[v]}, outside {rules.lower[v]}..{rules.upper[v]}."
        for v in np.flatnonzero(forbidden[rules.slots(values)]).tolist():
            return f"{rules.names[v]} is {plain[v]}, which was ruled out."
        for v, value in given.items():
            if plain[v] != value:
                return f"{rules.names[v]} is {plain[v]}, but was given as {value}."
        if any(all(plain[v] == value for v, value in nogood.items()) for nogood in nogoods):
            return "It repeats an answer that was ruled out."
        broken = self._completion.broken(plain)
        return f"{rules.blame(broken.position)} does not hold." if broken else None


class Refereed:
    """Wraps an outside `Solver` so that its answers are checked. An `Optimiser` checks its own."""

    def __init__(self, solver: Solver, referee: Referee) -> None:
        self._solver, self._referee = solver, referee

    def fresh(self) -> Self:
        solver = self._solver.fresh()
        return self if solver is self._solver else type(self)(solver, self._referee)

    def readings(self, item: Item, deadline: Deadline) -> Generator[Found, None, None]:
        with closing(self._solver.readings(item, deadline)) as readings:
            for found in readings:
                yield found._replace(values=self._referee.checked(found.values, item.costs == math.inf, item.given, ()))

    def second(self, values: Ints, same: Sequence[int], differ: Sequence[int], deadline: Deadline) -> Ints | None:
        if (other := self._solver.second(values, same, differ, deadline)) is None:
            return None
        kept, changed = ({v: int(values[v]) for v in variables} for variables in (same, differ))
        return self._referee.checked(other, np.zeros(self._referee.rules.n_slots, dtype=bool), kept, [changed])
