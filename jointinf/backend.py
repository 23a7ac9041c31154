"""The protocol between jointinf and a solver's adapter."""

from collections.abc import Generator, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

from jointinf.deadline import Deadline
from jointinf.model.form import Rules
from jointinf.runtime.arrays import Floats, Ints

TOLERANCE = 1e-6
"""An optimal reading is proved to be within this many nats of the best."""


class Item(NamedTuple):
    """One search, in terms of the variable and slot numbers of `Rules`."""

    costs: Floats
    """For each slot: -log p less the variable's minimum, infinite if forbidden, 0 if not observed."""
    observed: Ints
    """The variables that make up a reading."""
    best: Ints
    """A slot of cost 0 for each observed variable."""
    given: dict[int, int]
    """Values that variables must take."""


class Found(NamedTuple):
    """A reading with one of its completions."""

    values: Ints
    """The value of each of the user's variables."""
    backend: str
    proved: bool = True
    """Whether it is the cheapest reading left. False if time ran out first."""
    gap: float = 0.0
    """How much cheaper another could be, for all that the proof shows."""


class Solver(Protocol):
    """A compiled model. One thread uses it at a time. Its methods raise `TimeUp` at the deadline."""

    def readings(self, item: Item, deadline: Deadline) -> Generator[Found, None, None]:
        """Yield each reading that has a completion once, cheapest first."""

    def second(self, values: Ints, same: Sequence[int], differ: Sequence[int], deadline: Deadline) -> Ints | None:
        """A solution that agrees with `values` on all of `same` and not on all of `differ`, or None.

        It is called between two readings, and must see the rules alone.
        """

    def fresh(self) -> "Solver":
        """A solver for the same model that remembers no earlier search. A stateless one returns itself."""


@runtime_checkable
class Backend(Protocol):
    """A solver's adapter: a small picklable object that holds its settings.

    Most adapters return a subclass of `jointinf.optimiser.Optimiser`, which has one method to write.
    One that takes some kinds of `Native` whole lists them in an attribute `natives`; it gets all others broken up.
    """

    @property
    def name(self) -> str:
        """What results report as their backend."""

    def compile(self, rules: Rules) -> Solver:
        """Translate the rules, once for all items. Raise `TooLargeError` if the solver cannot take them."""
