"""The searches that `auto` can run on a model, with what each costs to build and to run.

Efforts are in units of about a microsecond. They are fitted to benchmarks/csplib/tuning, and need only be right within
a small factor: they say what is tried first, and the items say the rest.
"""

from collections.abc import Callable
from functools import cached_property, partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np

from jointinf.backend import Item
from jointinf.circuit.project import undetermined
from jointinf.circuit.relax import Relaxation
from jointinf.deadline import Deadline
from jointinf.engines.auto.odds import Prior
from jointinf.errors import TooLargeError
from jointinf.model.form import Rules
from jointinf.runtime.collector import without_collecting
from jointinf.runtime.lazy import Lazy
from jointinf.runtime.limits import MAX_CLAUSES
from jointinf.sat.cnf import Cnf
from jointinf.sat.postponed import Postponed
from jointinf.sat.size import size_of
from jointinf.search import guided, intervals
from jointinf.search.bestfirst import BestFirst, CoreSearch
from jointinf.search.bestfirst.clashes import Clashes
from jointinf.search.race import Racer

if TYPE_CHECKING:
    from jointinf.search.branching import Branching

T = TypeVar("T")

BRANCHING = "branching"


class Purchase(Generic[T]):
    """Something that is built at most once for a model, and only when a search is about to need it."""

    def __init__(self, price: float, build: Callable[[], T | None]) -> None:
        self.price, self._build = price, build
        self.refusal: TooLargeError | None = None
        self.goods = Lazy(self._built)
        """None if it turns out that the model has none."""

    @without_collecting()
    def _built(self) -> T | None:
        try:
            return self._build()
        except TooLargeError as refusal:
            self.refusal = refusal
            return None


class Route(NamedTuple):
    """A search. `start` makes it from the goods of its purchase."""

    name: str
    prior: Prior
    purchase: Purchase[Any]
    start: Callable[[Any], Racer] = lambda racer: racer
    completes: bool = True
    """Whether it is worth asking for a second completion."""
    streams: bool = False
    """Whether it goes on from each reading to the next, and straight for some answer when time is up."""
    ready: Callable[[Deadline, bool], bool | None] | None = None
    """If it needs a compiled kernel: as `Kernel.ready`."""

    def prior_for(self, question: str, compiled: bool) -> Prior:
        """The compiled search beats both others on cores to a first reading, and best-first beats RC2 to later ones."""
        first = question == "first"
        beaten = (compiled or not first) if self.name == "rc2" else self.name == BestFirst.name and compiled and first
        return self.prior._replace(early=0.03, late=0.01) if beaten else self.prior


class Routes:
    """Threads, and the chunks of a batch, share it.

    Attributes:
        are_huge: Whether the encodings are so large that every search may have to refuse the model.
    """

    def __init__(self, rules: Rules, relaxation: Callable[[], tuple[Rules, Relaxation] | None] | None) -> None:
        """`relaxation` looks for what the guided search needs, where there is hope of it."""
        self.rules, lazy = rules, Postponed(rules, large=True)
        size, eager = size_of(lazy.rules), Postponed(rules, large=False) if lazy else lazy
        whole = size_of(eager.rules) if lazy else size
        n_counts, n_clauses = whole.clauses + whole.arithmetic / 4, size.clauses + size.arithmetic + size.sums
        base = 500 + 6 * len(rules.constraints) + size.literals
        self._cnf = cnf = Purchase(base + 2.5 * n_clauses, lambda: (Cnf.without(lazy), Clashes(lazy.rules)))
        self._proto = proto = Purchase(2000 + 2 * base + 6 * whole.clauses + 4 * whole.terms, partial(_cpsat, rules))
        counts = Purchase(base + 2 * n_counts + whole.terms, lambda: _branching().of(eager))
        # CP-SAT gets no literals for the values of a wide helper.
        loading = (
            1500 + 4 * min(size.literals, rules.n_slots + 8 * len(rules.lower)) + 1.5 * whole.clauses + whole.terms
        )
        asking, propagating = 100 + size.literals / 6 + n_clauses / 24, 40 + size.literals / 20 + n_counts / 80
        self.all = [
            Route(BestFirst.name, Prior(asking, True, 0.4, 0.1), cnf, lambda own: CoreSearch(*own), streams=True),
            Route("cpsat", Prior(loading, False, 0.55, 0.5), proto, itemgetter(0)),
            Route("cpsat", Prior(5 * loading, False, 0.2, 0.12), proto, itemgetter(1), completes=False),
            Route(BRANCHING, Prior(propagating, True, 0.5, 0.25), counts, ready=lambda *own: _branching().ready(*own)),
        ]
        if not lazy:
            prior = Prior(2000 + 8 * rules.n_slots + n_clauses, False, 0.25, 0.05)
            self.all.append(Route("rc2", prior, cnf, _rc2, completes=False))
        if relaxation is not None:
            # A factor's table is cheap in a circuit, and dear in any other form.
            price = 2000 if rules.indices else 2000 + base + 2 * size.clauses
            chains = Purchase(price, lambda: (found := relaxation()) and guided.Guided(*found))
            self.all.append(Route(guided.NAME, Prior(200 + 10 * rules.n_user, True, 0.55, 0.3), chains, streams=True))
        if is_wide := intervals.suits(rules):
            wide = Purchase(1000 + 20 * len(rules.constraints), partial(intervals.Intervals, rules))
            self.all.append(Route(intervals.NAME, Prior(500 + rules.n_slots / 100, True, 0.4, 0.3), wide, streams=True))
        self.are_huge = n_clauses > MAX_CLAUSES / 2 and not is_wide

    def names(self) -> list[str]:
        """The searches that need no Numba, and may take the model for all that is known."""
        from jointinf_cpsat import CpSat

        routes = [route for route in self.all if route.ready is None and route.purchase.refusal is None]
        return list(dict.fromkeys(r.name for r in routes if r.name != CpSat.name or CpSat.takes(self.rules)))

    def check(self) -> None:
        """Raise `TooLargeError` now if no search can take the model. Only a huge one is encoded to find out."""
        if self.are_huge and not self._proto.goods.get() and not self._cnf.goods.get():
            assert self._cnf.refusal is not None
            raise self._proto.refusal or self._cnf.refusal

    def has_one_optimum(self, item: Item) -> bool:
        """Whether an item has one best solution, for all that can be seen, so that every route gives the same."""
        if not 0 < len(item.observed) == self.rules.n_scorable or not self._determined:
            return False
        others = item.costs.copy()
        others.put(item.best, np.inf)
        margins = np.sort(np.minimum.reduceat(others, self.rules.starts[:-1]))
        others.sort()
        # Scores that are rounded, clipped or copied repeat themselves. Among thousands, a few repeat by chance.
        repeats = np.count_nonzero(others[1:] == others[:-1]) - len(margins)
        return bool(margins[0] > 0 and (margins[1:] > margins[:-1]).all() and repeats <= len(others) // 500)

    @cached_property
    def _determined(self) -> bool:
        rules = self.rules
        hidden = rules.n_scorable < rules.n_user and undetermined(rules, range(rules.n_scorable))
        return not hidden or min(hidden) >= rules.n_user


def _branching() -> type["Branching"]:
    """Most problems never need it, nor the adapters below, so none is imported until then."""
    from jointinf.search.branching import Branching

    return Branching


def _cpsat(rules: Rules) -> tuple[Racer, Racer] | None:
    from jointinf_cpsat import CpSat, CpSatSolver
    from jointinf_cpsat.encoding import Encoding

    if not CpSat.takes(rules):
        return None
    encoding = Encoding(rules)
    return CpSatSolver(rules, encoding), CpSatSolver(rules, encoding, plain=True)


def _rc2(goods: tuple[Cnf, Clashes]) -> Racer:
    from jointinf_rc2 import MaxSat

    return MaxSat(goods[0])
