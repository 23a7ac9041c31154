"""Step a regular expression through text by its partial derivatives (Antimirov's), making only what is asked for."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeAlias

from jointinf.automata.syntax import ANY, Ahead, Alternation, Behind, Character, Concatenation, Node, Repeat


@dataclass(eq=False, slots=True)
class Todo:
    """What is left to match: a node and then the rest, in at least `need` characters. None is the end."""

    node: Node
    rest: "Todo | None"
    need: int


class Thread(NamedTuple):
    """One way in which a match may go on, with the look-aheads that are still open and their wanted outcomes."""

    todo: Todo | None
    checks: frozenset[tuple[frozenset["Thread"], bool]] = frozenset()


Threads: TypeAlias = frozenset[Thread]
Context: TypeAlias = frozenset[Character]
"""The classes of `Behind` nodes that the last character matched."""

State: TypeAlias = tuple[Threads, Context]


def walk(node: Node, into_refusals: bool = True) -> Iterator[Node]:
    """A node and all nodes in it; in negative look-aheads only if `into_refusals`."""
    yield node
    if isinstance(node, Concatenation | Alternation):
        for part in node.parts:
            yield from walk(part, into_refusals)
    elif not isinstance(node, Character) and (isinstance(node, Repeat) or node.wanted or into_refusals):
        yield from walk(node.body, into_refusals)


def span(node: Node) -> tuple[int, int | None]:
    """Bounds on the number of characters that a node reads."""
    if isinstance(node, Repeat):
        least, most = span(node.body)
        return least * node.least, 0 if 0 in (most, node.most) else most and node.most and most * node.most
    if not isinstance(node, Concatenation | Alternation) or not node.parts:
        return (1, 1) if isinstance(node, Character) else (0, 0)
    lows, highs = zip(*map(span, node.parts), strict=True)
    if isinstance(node, Concatenation):
        return sum(lows), None if None in highs else sum(highs)
    return min(lows), None if None in highs else max(highs)


class Matcher:
    """The states of a regular expression. Characters that it cannot tell apart are one *kind*.

    Args:
        tree: The expression.
        alphabet: The characters that may occur.
        horizon: If given, no text is longer, so a repeat that allows as many rounds need not count them.
        spend: Told of each amount of work; it raises to stop.
    """

    def __init__(self, tree: Node, alphabet: str, horizon: int | None, spend: Callable[[int], None]) -> None:
        self._horizon, self._spend = horizon, spend
        self._todo, self._span = cache(self._new_todo), cache(span)
        self._closure, self.moves = cache(self._find_closure), cache(self._find_moves)
        classes = list(dict.fromkeys(node for node in walk(tree) if isinstance(node, Character)))
        marks = dict.fromkeys(alphabet, 0)
        for bit, one in enumerate(classes):
            for character in re.findall(one.source, alphabet, one.flags):
                marks[character] |= 1 << bit
        kinds = {mark: kind for kind, mark in enumerate(dict.fromkeys(marks.values()))}
        self.kind = {character: kinds[mark] for character, mark in marks.items()}
        spend(len(classes) * len(kinds) // 10)
        self._kinds = {one: [k for mark, k in kinds.items() if mark >> bit & 1] for bit, one in enumerate(classes)}
        self._kinds[ANY] = list(kinds.values())
        behind = {node.body for node in walk(tree) if isinstance(node, Behind)}
        self._contexts = [frozenset(one for one in behind if kind in self._kinds[one]) for kind in kinds.values()]
        self._anything = self._todo(Repeat(ANY, 0, None), None)
        self.start: State = frozenset([Thread(self._todo(tree, None))]), frozenset()

    def accepts(self, state: State) -> bool:
        """Whether the text may end here."""
        threads, context = state
        return any(
            todo is None and all(self.accepts((ahead, context)) == wanted for ahead, wanted in checks)
            for thread in threads
            for todo, checks in self._closure(thread, context)
        )

    def _new_todo(self, node: Node, rest: Todo | None) -> Todo:
        return Todo(node, rest, self._span(node)[0] + (rest.need if rest else 0))

    def _find_closure(self, thread: Thread, context: Context) -> list[Thread]:
        """The threads that one leads to without reading, each of them at a character or at the end."""
        seen, stack, ready = {thread}, [thread], []
        while stack:
            thread = stack.pop()
            if thread.todo is None or isinstance(thread.todo.node, Character):
                ready.append(thread)
                continue
            self._spend(30)
            for following in self._unfold(thread.todo, thread, context):
                if following not in seen:
                    seen.add(following)
                    stack.append(following)
        return ready

    def _unfold(self, todo: Todo, thread: Thread, context: Context) -> Iterator[Thread]:
        rest, checks = todo.rest, thread.checks
        match todo.node:
            case Concatenation(parts):
                for part in reversed(parts):
                    rest = self._todo(part, rest)
                yield Thread(rest, checks)
            case Alternation(parts):
                yield from [Thread(self._todo(part, rest), checks) for part in parts]
            case Repeat(body, least, most):
                if least == 0:
                    yield Thread(rest, checks)
                if most != 0:
                    endless = most is None or (self._horizon is not None and most >= self._horizon + least)
                    again = Repeat(body, max(least - 1, 0), None if endless or most is None else most - 1)
                    yield Thread(self._todo(body, self._todo(again, rest)), checks)
            case Ahead(body, wanted):
                yield Thread(rest, checks | {(frozenset([Thread(self._todo(body, self._anything))]), wanted)})
            case Behind(body, wanted) if (body in context) == wanted:
                yield Thread(rest, checks)

    def _find_moves(self, state: State) -> dict[int, State]:
        """The state after each kind of character that a match can go on with."""
        threads, context = state
        after = defaultdict(set)
        for thread in threads:
            for todo, checks in self._closure(thread, context):
                if todo is not None and isinstance(todo.node, Character):
                    kinds, plain = self._kinds[todo.node], Thread(todo.rest)
                    self._spend(5 + len(kinds) * (1 + 10 * len(checks)))
                    for kind in kinds:
                        if moved := self._checked(Thread(todo.rest, checks), context, kind) if checks else plain:
                            after[kind].add(moved)
        return {kind: (frozenset(found), self._contexts[kind]) for kind, found in after.items()}

    def _checked(self, thread: Thread, context: Context, kind: int) -> Thread | None:
        """A thread whose look-aheads have read one more character, or None if one of them has failed."""
        still_open = []
        for ahead, wanted in thread.checks:
            moved = self.moves((ahead, context)).get(kind)
            if moved is not None and Thread(self._anything) not in moved[0]:
                still_open.append((moved[0], wanted))
            elif (moved is not None) != wanted:
                return None
        return Thread(thread.todo, frozenset(still_open))
