"""What a portfolio has spent and bought, and so what it may buy next."""

import math
from collections.abc import Callable

from jointinf.backend import Item
from jointinf.deadline import Deadline
from jointinf.engines.auto.routes import Routes
from jointinf.errors import TooLargeError
from jointinf.runtime.background import GRACE
from jointinf.runtime.kernels import Kernel
from jointinf.search.race import Racer

NUMBA = 500_000
"""The effort of loading Numba and a kernel. It is spent once the searches have spent as much, or their batch will."""

ANOTHER_KERNEL = 100_000
"""The same, once Numba is loaded."""

COMPILING = 10_000_000
"""The same, if the kernel is not in Numba's cache."""

FEW = 50
"""With fewer items, the effort so far says little of what is to come, and counts half towards Numba."""

TO_COME = 16
"""For each item that a problem has had, it expects so many more to share in the price of a purchase."""

SAMPLE = 3
"""A batch's effort is foreseen from so many items or more."""

LEAST = 300
"""The effort to expect of an item before any has been searched."""


class Ledger:
    """`review` is called with the effort that is spent or foreseen, and may raise to take the item away.

    Attributes:
        items: How many items it has begun.
        expected: How many there are in all, as far as is known.
        in_batch: Whether it must owe nothing to other problems, so that it does the same on any worker.
    """

    _spent_by_all, _uncached = 0.0, False

    def __init__(self, routes: Routes, review: Callable[[float, Deadline], None]) -> None:
        self._routes, self._review = routes, review
        self._racers: dict[int, Racer | None] = {}
        self._searching, self._building, self._waited = 0.0, 0.0, False
        self.items, self.expected, self.in_batch = 0, 1, False

    def spend(self, effort: float) -> None:
        self._searching += effort
        Ledger._spent_by_all += effort

    def _foreseen(self, sample: int) -> float:
        """The searches' effort so far, and on the rest of the batch."""
        return self._searching * (max(1, self.expected / self.items) if self.items > sample else 1)

    def review(self, deadline: Deadline) -> None:
        """A circuit would spare the searches' encodings too, so those count for something."""
        self._review(max(LEAST * self.expected, self._foreseen(1)) + self._building / 3, deadline)

    def _is_untied(self, item: Item | None) -> bool:
        """Whether the route cannot change the answer, so that it may depend on other problems and on Numba's cache."""
        return item is not None and self._routes.has_one_optimum(item)

    def _own_credit(self) -> float:
        return self._foreseen(SAMPLE) / (2 if max(self.items, self.expected) < FEW else 1)

    def _credit(self) -> float:
        """The effort that counts towards Numba for an untied item."""
        others = 0 if self.in_batch else Ledger._spent_by_all - self._searching
        return self._own_credit() + others

    def may_compile(self, item: Item | None) -> bool:
        """Whether a route that needs Numba has been earned."""
        price = COMPILING if Ledger._uncached else ANOTHER_KERNEL if Kernel.loaded and not self.in_batch else NUMBA
        earned, if_untied = self._own_credit() >= NUMBA, self._credit() >= price
        return if_untied if if_untied != earned and self._is_untied(item) else earned

    def tolls(self, compiling: bool) -> dict[int, float]:
        """For each route that may run, its *toll*: an item's share of the price of what it has yet to buy."""
        routes, horizon = self._routes.all, max(self.expected, 2 + TO_COME * (self.items - 1))
        bought = {routes[at].purchase: racer is not None for at, racer in self._racers.items()}
        return {
            at: 0.0 if route.purchase in bought else route.purchase.price / horizon
            for at, route in enumerate(routes)
            if bought.get(route.purchase, True) and (compiling or route.ready is None)
        }

    def racer(self, at: int, deadline: Deadline, item: Item | None) -> Racer | None:
        """A route's search, built if need be; None if the model has none, or if its kernel is not ready."""
        routes = self._routes.all
        if at not in self._racers:
            route = routes[at]
            if route.ready is not None and not self._compiled(route.ready, deadline, item):
                return None
            if all(routes[other].purchase is not route.purchase for other in self._racers):
                self._building += route.purchase.price
                if deadline.remaining():
                    self.review(deadline)
            goods = route.purchase.goods.by(deadline.later(GRACE) if route.streams else deadline)
            self._racers[at] = None if goods is None else route.start(goods)
        return self._racers[at]

    def _compiled(self, ready: Callable[[Deadline, bool], bool | None], deadline: Deadline, item: Item | None) -> bool:
        """Under a time limit, one item gives half its time to Numba, and the next ones do without until it is done."""
        left = deadline.remaining()
        wait = Deadline(None if left == math.inf else 0 if self._waited else left / 2)
        found = ready(wait, self._credit() < COMPILING and self._is_untied(item))
        self._waited, Ledger._uncached = True, found is None or (Ledger._uncached and not found)
        return bool(found)

    def hurrying(self) -> list[int]:
        """The routes that go straight for some answer when time is up: those that are built, or else a cheap one."""
        routes = {at: route.purchase.price for at, route in enumerate(self._routes.all) if route.streams}
        built = [at for at in routes if self._racers.get(at) is not None]
        return built or [at for at in sorted(routes, key=routes.__getitem__) if routes[at] < 1e6 * GRACE]

    def refusal(self, deadline: Deadline) -> TooLargeError:
        """The error for a model that no search can take, unless even the largest circuit is then worth its price."""
        self._review(math.inf, deadline)
        refusals = [route.purchase.refusal for route in self._routes.all if route.purchase.refusal]
        return refusals[0] if refusals else TooLargeError("Every search of 'auto' has given up. Name a backend.")
