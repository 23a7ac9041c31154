"""Break each `Native` into simple constraints, for whatever cannot take it whole."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, assert_never

from jointinf.errors import TooLargeError
from jointinf.model import functions, structures
from jointinf.model.builder import Builder, Sum, Test, Truth, of
from jointinf.model.form import AllDifferent, Native, Rules
from jointinf.runtime.collector import without_collecting


def decomposed(rules: Rules, check: Callable[[], object] = lambda: None, keep: Container[str] = ()) -> Rules:
    """The same rules with no `Native`, except of the kinds in `keep`. New helpers follow the other variables.

    `check` is called every few milliseconds, and may raise to abandon the work.

    Raises:
        TooLargeError: If one constraint would break into too many.
    """
    if not any(isinstance(c, Native) and c.kind not in keep for c in rules.constraints):
        return rules
    return _rebuilt(rules, check, keep)


@without_collecting()
def _rebuilt(rules: Rules, check: Callable[[], object], keep: Container[str]) -> Rules:
    out = Builder.over(rules)
    for position, (constraint, source) in enumerate(zip(rules.constraints, rules.sources, strict=True)):
        if not isinstance(constraint, Native) or constraint.kind in keep:
            out.constraints.append(constraint)
            out.sources.append(source)
            continue
        out.begin(source.origin)
        try:
            out.reserve(_size(rules, constraint))
            for _ in _posting(out, rules, constraint):
                check()
        except TooLargeError:
            raise TooLargeError(
                f"{rules.blame(position)} breaks into too many simple constraints. "
                "Make it smaller, or solve with backend='auto', which need not break it up."
            ) from None
    return replace(
        rules,
        lower=tuple(out.lower),
        upper=tuple(out.upper),
        listed=tuple(out.listed),
        constraints=tuple(out.constraints),
        sources=tuple(out.sources),
    )


def parts(rules: Rules) -> int:
    """Roughly how many constraints `decomposed` would add, found without making any. A long sum counts its terms."""
    total = 0
    for native in rules.constraints:
        if isinstance(native, Native):
            total += _size(rules, native) * (len(native.scope) if native.kind == "distinct" else 1)
    return total


def _size(rules: Rules, native: Native) -> int:
    n = len(native.scope)
    match native.kind:
        case "circuit":
            return n * n
        case "inverse":
            return n * n // 2
        case "distinct":
            return len(_takeable(rules, native))
        case "cumulative":
            return _Schedule(rules, native).cheapest()[0]
        case _:
            assert_never(native.kind)


def _posting(out: Builder, rules: Rules, native: Native) -> Iterator[None]:
    """Post a decomposition, and yield after each share of the work."""
    match native.kind:
        case "circuit":
            return structures.circuit(out, list(map(of, native.scope)))
        case "inverse":
            return _inverse(out, native.scope)
        case "distinct":
            return _distinct(out, native.scope, _takeable(rules, native))
        case "cumulative":
            return _Schedule(rules, native).cheapest()[1](out)
        case _:
            assert_never(native.kind)


def _inverse(out: Builder, scope: tuple[int, ...]) -> Iterator[None]:
    n = len(scope) // 2
    for one, other in (scope[:n], scope[n:]), (scope[n:], scope[:n]):
        if n > 1:
            out.add(AllDifferent(one))
        for i, variable in enumerate(one):
            out.post(out.test(of(variable), 0, n - 1))
            for j, partner in enumerate(other):
                out.implies(out.equals(variable, j), out.equals(partner, i))
            yield


def _takeable(rules: Rules, native: Native) -> list[int]:
    low, high = min(rules.lower[v] for v in native.scope), max(rules.upper[v] for v in native.scope)
    return [value for value in range(low, high + 1) if value not in native.exempt]


def _distinct(out: Builder, scope: Sequence[int], values: Sequence[int]) -> Iterator[None]:
    """A count for each value."""
    for value in values:
        takers = [out.indicator(out.equals(variable, value)) for variable in scope]
        out.post(out.test(out.combine([(1, taker) for taker in takers]), None, 1))
        yield


class _Task(NamedTuple):
    start: Sum
    duration: Sum
    demand: Sum
    earliest: int
    latest: int
    """The latest start."""
    over: int
    """The first moment at which it cannot be running."""


class _Schedule:
    """The three decompositions of a "cumulative". A task of no length takes no room."""

    def __init__(self, rules: Rules, native: Native) -> None:
        lower, upper, (*scope, capacity), n = rules.lower, rules.upper, native.scope, len(native.scope) // 3

        def value(variable: int) -> Sum:
            return Sum(lower[variable]) if lower[variable] == upper[variable] else of(variable)

        triples = zip(scope[:n], scope[n : 2 * n], scope[2 * n :], strict=True)
        real = [(start, length, demand) for start, length, demand in triples if upper[length] and upper[demand]]
        self._tasks = [_Task(value(s), value(d), value(h), lower[s], upper[s], upper[s] + upper[d]) for s, d, h in real]
        self._capacity = value(capacity)
        self._exclusive = sum(sorted(lower[demand] for *_, demand in real)[:2]) > upper[capacity]
        # Whether a task runs at some moment is then a literal of its start.
        self._plain = all(rules.listed[start] and lower[length] == upper[length] for start, length, _ in real)

    def cheapest(self) -> tuple[int, Callable[[Builder], Iterator[None]]]:
        """The size of the smallest decomposition, and what posts it."""
        tasks, each = self._tasks, 1 if self._plain else 5
        if self._exclusive:
            return len(tasks) ** 2 * each // 2, self._in_pairs
        last = max([task.latest for task in tasks], default=0)
        by_moments = each * sum(min(task.over, last + 1) - task.earliest for task in tasks)
        # Each pair of tasks compares their starts, which takes a clause for each value or an adder.
        by_tasks = 7 * len(tasks) ** 2
        return (by_moments, self._at_moments) if by_moments <= 4 * by_tasks else (by_tasks, self._at_starts)

    def _in_pairs(self, out: Builder) -> Iterator[None]:
        """No two tasks fit side by side, so one of each pair ends before the other starts."""
        for at, task in enumerate(self._tasks):
            out.post(out.test(out.minus(task.demand, self._capacity), None, 0), [_is_empty(out, task)])
            for other in self._tasks[:at]:
                if task.duration.terms or other.duration.terms:
                    excuses = [_is_empty(out, task), _is_empty(out, other), out.truth(_precedes(out, other, task))]
                    out.post(_precedes(out, task, other), excuses)
                else:
                    lead = out.minus(other.start, task.start)
                    out.post(out.opposite(out.test(lead, 1 - other.duration.constant, task.duration.constant - 1)))
            yield

    def _at_moments(self, out: Builder) -> Iterator[None]:
        """The load rises only at a start, so it is checked at each moment at which a task may start."""
        for moment in sorted({t for task in self._tasks for t in range(task.earliest, task.latest + 1)}):
            self._fit(out, Sum(moment), [task for task in self._tasks if task.earliest <= moment < task.over])
            yield

    def _at_starts(self, out: Builder) -> Iterator[None]:
        for task in self._tasks:
            self._fit(out, task.start, [t for t in self._tasks if t.earliest <= task.latest and task.earliest < t.over])
            yield

    def _fit(self, out: Builder, moment: Sum, tasks: Sequence[_Task]) -> None:
        loads = [(-1, self._capacity)]
        for task in tasks:
            age = out.minus(moment, task.start)
            if task.duration.terms:
                tests = out.test(age, 0, None), out.test(out.minus(age, task.duration), None, -1)
                running = out.both(map(out.truth, tests))
            else:
                running = out.truth(out.test(age, 0, task.duration.constant - 1))
            if task.demand.terms:
                loads.append((1, functions.select(out, [(running, task.demand), (out.negation(running), Sum())])))
            else:
                loads.append((task.demand.constant, out.indicator(running)))
        out.post(out.test(out.combine(loads), None, 0))


def _is_empty(out: Builder, task: _Task) -> Truth:
    return out.truth(out.test(task.duration, 0, 0))


def _precedes(out: Builder, first: _Task, second: _Task) -> Test:
    return out.test(out.combine([(1, first.start), (1, first.duration), (-1, second.start)]), None, 0)
