"""A* over the options of one item's menus and rows, with bounds propagation on the rules that all items share."""

import math
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from heapq import heappop, heappush
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from jointinf.backend import TOLERANCE, Found, Item
from jointinf.deadline import Deadline, GaveUp, TimeUp
from jointinf.model.completion import Box, Broken, Completion
from jointinf.model.form import Rules
from jointinf.passes.choices import Listing
from jointinf.runtime.arrays import Ints
from jointinf.runtime.logspace import log_sum

NAME = "options"

DIVE = 300
"""The steps that the search takes past its deadline, straight for any solution."""

Option: TypeAlias = tuple[float, int, tuple[int, ...] | None]
"""Its cost, its number, and the values that it sets; None for the rest of a menu."""


class Shared:
    """What the searches on one model have in common. Threads can share it.

    Attributes:
        rank: Each variable's place in the search. Those of one small constraint come together, so that it cuts early.
        root: The bounds that the rules alone give; None if they show that there is no solution.
    """

    def __init__(self, rules: Rules) -> None:
        self.completion = completion = Completion(rules)
        self.needed = sorted(completion.uses)
        scopes: dict[int, dict[int, None]] = defaultdict(dict)
        for position, scope in completion.scopes.items():
            scopes[rules.sources[position].origin] |= dict.fromkeys(v for v in scope if v < rules.n_user)
        self.rank: dict[int, int] = {}
        for own in sorted(scopes.values(), key=len):
            for variable in own:
                self.rank.setdefault(variable, len(self.rank))
        box = Box(completion)
        self.root = None if box.propagate() else (box.low, box.high)


class _Level:
    """The options of one menu or row, cheapest first. `index` is its variable in the listing."""

    __slots__ = ("by_value", "floored", "index", "options", "rest", "variable", "variables")

    def __init__(self, index: int, variables: tuple[int, ...], options: list[Option], floored: bool = False) -> None:
        options.sort()
        self.index, self.variables, self.options, self.floored = index, variables, options, floored
        self.variable = variables[0] if len(variables) == 1 else -1
        self.rest = [option for option in options if option[2] is None]
        self.by_value: dict[int, list[Option]] = {}
        for option in options if len(variables) == 1 else ():
            if option[2] is not None:
                self.by_value.setdefault(option[2][0], []).append(option)

    def fitting(self, low: list[int], high: list[int]) -> Iterable[Option]:
        """The options within some bounds, cheapest first."""
        if (v := self.variable) < 0:
            bounds = [(low[v], high[v]) for v in self.variables]
            return (
                option
                for option in self.options
                if not option[2] or all(a <= x <= b for x, (a, b) in zip(option[2], bounds, strict=True))
            )
        least, most = low[v], high[v]
        if least < most:
            return (option for option in self.options if option[2] is None or least <= option[2][0] <= most)
        listed = self.by_value.get(least)
        return self.rest if listed is None else listed if self.floored or not self.rest else sorted(listed + self.rest)


class _Node(NamedTuple):
    """The readings that start with `path`, and go on with `options[at]` or a later one. A leaf has no options."""

    bound: float
    order: int
    """Among equal bounds the latest node comes first, which runs straight down."""
    cost: float
    ahead: float
    """The least cost of the levels after the next."""
    path: tuple[Option, ...]
    low: list[int]
    high: list[int]
    options: Sequence[Option]
    at: int


class _Counted(Box):
    """A box that gives up after so many steps."""

    def __init__(self, shared: Shared, steps: float, deadline: Deadline, spent: type[Exception]) -> None:
        super().__init__(shared.completion)
        self.steps, self._deadline, self._spent = steps, deadline, spent

    def assign(self, variable: int, low: int, high: int) -> Broken | None:
        self.steps -= 1
        if self.steps < 0:
            raise self._spent if self._deadline.remaining() else TimeUp
        return super().assign(variable, low, high)


class OptionWalk:
    """One A* search. It raises `spent` after `steps`; past the deadline it dives, and its readings are out of order.

    Attributes:
        floor: Once the deadline has passed, the least cost that a reading may have; until then None.
    """

    def __init__(
        self,
        shared: Shared,
        listing: Listing,
        item: Item,
        steps: float,
        deadline: Deadline,
        spent: type[Exception] = GaveUp,
    ) -> None:
        self._shared, self._listing, self._deadline = shared, listing, deadline
        self._box = _Counted(shared, steps, deadline, spent)
        rules, shift, levels = listing.rules, listing.shift, []
        for v in [*range(len(listing.menus)), *[v for v in item.observed.tolist() if v >= shift]]:
            menu = listing.menus[v] if v < shift else None
            rows = [*menu.rows, None] if menu else list(zip(range(rules.lower[v], rules.upper[v] + 1)))
            options = [o for o in zip(item.costs[rules.row(v)].tolist(), range(len(rows)), rows) if o[0] < math.inf]  # noqa: B905
            if menu and v in item.given:
                options = options[:1]
            levels.append(_Level(v, menu.variables if menu else (v - shift,), options, bool(menu and menu.floored)))
        last = len(shared.rank)
        levels.sort(key=lambda level: min([shared.rank.get(v, last) for v in level.variables], default=last))
        self._levels, self._order = levels, 0
        self._heap: list[_Node] = []
        self._masses: dict[int, float] = {}
        self.floor: float | None = None
        facts = {v - shift: value for v, value in item.given.items() if v >= shift}
        if shared.root is not None and (bounds := self._set(*shared.root, facts, facts.values())):
            self._push(0.0, (), *bounds)

    def _set(
        self, low: list[int], high: list[int], variables: Iterable[int], values: Iterable[int]
    ) -> tuple[list[int], list[int]] | None:
        """The bounds once some variables have these values; None if that is impossible."""
        box, before = self._box, low
        for variable, value in zip(variables, values, strict=True):
            if not low[variable] <= value <= high[variable]:
                return None
            if low[variable] < high[variable]:
                if low is before:
                    low, high = box.start(low, high)
                if box.assign(variable, value, value):
                    return None
        return low, high

    def _push(self, cost: float, path: tuple[Option, ...], low: list[int], high: list[int]) -> None:
        options: list[Option] = []
        ahead = 0.0
        if later := self._levels[len(path) :]:
            for level in later[1:]:
                for option in level.fitting(low, high):
                    ahead += option[0]
                    break
                else:
                    return
            if not (options := list(later[0].fitting(low, high))):
                return
        self._add(cost, ahead, path, low, high, options, 0)

    def _add(
        self,
        cost: float,
        ahead: float,
        path: tuple[Option, ...],
        low: list[int],
        high: list[int],
        options: Sequence[Option],
        at: int,
    ) -> None:
        self._order -= 1
        # Rounding in the sums must not break a tie.
        bound = round(cost + ahead + (options[at][0] if options else 0.0), 9) if self.floor is None else 0.0
        heappush(self._heap, _Node(bound, self._order, cost, ahead, path, low, high, options, at))

    def readings(self, pause: int = 0) -> Iterator[tuple[float, Ints] | None]:
        """Each reading's cost and values in the listing, cheapest first; and None after every `pause` nodes."""
        heap, box, taken = self._heap, self._box, 0
        while heap:
            if not (taken := taken + 1) % 32:
                box.steps -= 4
                if self.floor is None and not self._deadline.remaining():
                    self.floor, box.steps = heap[0].bound, DIVE
            if pause and not taken % pause:
                yield None
            _, _, cost, ahead, path, low, high, options, at = heappop(heap)
            if not options:
                if (values := self._leaf(cost, path, low, high)) is not None:
                    yield cost, values
                continue
            if at + 1 < len(options):
                self._add(cost, ahead, path, low, high, options, at + 1)
            option = options[at]
            row = option[2]
            if bounds := (low, high) if row is None else self._set(low, high, self._levels[len(path)].variables, row):
                self._push(cost + option[0], (*path, option), *bounds)

    def _leaf(self, cost: float, path: tuple[Option, ...], low: list[int], high: list[int]) -> Ints | None:
        """Complete a choice of options, unless it stands for several readings: then split it."""
        box, listing = self._box, self._listing
        rests = [level for level, option in zip(self._levels, path, strict=True) if option[2] is None]
        # The rest of an open menu gives only a bound, which needs no completion.
        if not any(listing.menus[level.index].open and level.rest[0][0] for level in rests):
            for level in [level for level in rests if level.floored]:
                v = level.variable
                if (least := low[v]) == (most := high[v]):
                    if (least,) in listing.menus[level.index].rows:
                        return None
                    continue
                middle = (least + most + 1) // 2
                for first, last in (middle + 1, most), (least + 1, middle), (least, least):
                    part = box.start(low, high)
                    if first <= last and not box.assign(v, first, last):
                        self._add(cost, 0.0, path, *part, (), 0)
                return None
            if low != high:
                low, high = box.start(low, high)
                if box.settle(self._shared.needed):
                    return None
        front = [0] * len(listing.menus)
        for level, option in zip(self._levels, path, strict=True):
            if level.index < len(front):
                front[level.index] = option[1]
        lower = listing.original.lower
        front += [(low[v] - lower[v]) // worth % 10 for v, worth in listing.digits]
        return np.array(front + low[: listing.original.n_user], dtype=np.int64)

    def unexplored(self, surplus: Mapping[int, float]) -> float:
        """An upper bound on the log of the sum of exp(-cost) over the readings that are yet to come.

        `surplus` says for each open menu by how many nats its whole rest may outweigh the cost of that option.
        """

        def weight(level: _Level, option: Option, node: _Node) -> float:
            if option[2] is not None:
                return -option[0]
            width = node.high[level.variable] - node.low[level.variable] + 1 if level.floored else 1
            return surplus.get(level.index, 0.0) + math.log(width) - option[0]

        for node in self._heap:
            if node.order not in self._masses:
                lists: list[Iterable[Option]] = [[option] for option in node.path]
                lists += [node.options[node.at :]] * bool(node.options)
                lists += [level.fitting(node.low, node.high) for level in self._levels[len(lists) :]]
                self._masses[node.order] = sum(
                    log_sum([weight(level, option, node) for option in options])
                    for level, options in zip(self._levels, lists, strict=True)
                )
        return log_sum([self._masses[node.order] for node in self._heap])


class OptionSearch:
    """The search as a `Solver` of one listing. It raises `spent` after `steps`."""

    def __init__(self, shared: Shared, listing: Listing, steps: float, spent: type[Exception] = GaveUp) -> None:
        self._shared, self._listing, self._steps, self._spent = shared, listing, steps, spent

    def fresh(self) -> Self:
        return self

    def readings(self, item: Item, deadline: Deadline) -> Generator[Found, None, None]:
        walk = OptionWalk(self._shared, self._listing, item, self._steps, deadline, self._spent)
        for cost, values in filter(None, walk.readings()):
            if walk.floor is None:
                yield Found(values, NAME)
            else:
                yield Found(values, NAME, False, max(TOLERANCE, cost - walk.floor))
                raise TimeUp

    def second(self, values: Ints, same: Sequence[int], differ: Sequence[int], deadline: Deadline) -> Ints | None:
        """Try each target below and above its value, with all before it unchanged."""
        listing, shift, plain = self._listing, self._listing.shift, values.tolist()
        if listing.unlisted(values) or self._shared.root is None:
            return None
        box = _Counted(self._shared, self._steps, deadline, self._spent)
        low, high = box.start(*self._shared.root)
        for v in [*[v - shift for v in same if v >= shift], *[v for menu in listing.menus for v in menu.variables]]:
            if low[v] < high[v]:
                box.assign(v, plain[v + shift], plain[v + shift])
        for v in [v - shift for v in differ if low[v - shift] < high[v - shift]]:
            value = plain[v + shift]
            for first, last in (low[v], value - 1), (value + 1, high[v]):
                mark = box.mark()
                if first <= last and not (box.assign(v, first, last) or box.settle(self._shared.needed)):
                    return np.array(plain[:shift] + low[: listing.original.n_user], dtype=np.int64)
                box.undo(mark)
            box.assign(v, value, value)
        return None
