"""Propose variable orders for a diagram, and estimate how wide each makes it."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise

from jointinf.model.form import AllDifferent, Automaton, Clause, Constraint, Linear, Rules, Table

HOPELESS_BITS = 40
"""The estimate is an upper bound, often a loose one. Past this it is not worth a try."""

NARROW_BITS = 8
"""An order that is surely this narrow is taken without looking further."""


def orders(rules: Rules, constraints: Sequence[Constraint]) -> list[list[int]]:
    """Promising orders of all variables, the best first."""
    # In any order, halfway through, an AllDifferent must remember which half of its values are taken.
    scopes = [c.scope for c in constraints if isinstance(c, AllDifferent)]
    if any(len(scope) > 15 and min(rules.sizes[v] for v in scope) > 15 for scope in scopes):
        return []
    graph = _Graph(rules, constraints)
    rated: list[tuple[float, list[int]]] = []
    for proposal in graph.proposals():
        order = graph.completed(proposal)
        if any(order == other for _, other in rated) or not graph.reads_forwards(order):
            continue
        bits = graph.widths(order)
        if max(bits, default=0) <= NARROW_BITS:
            return [order]
        if max(bits) <= HOPELESS_BITS:
            rated.append((sum(2**b for b in bits), order))
    return [order for _, order in sorted(rated)]


class _Graph:
    def __init__(self, rules: Rules, constraints: Sequence[Constraint]) -> None:
        self.rules, self.constraints = rules, constraints
        self.scopes = [constraint.scope for constraint in constraints]
        self.n = len(rules.lower)
        self.uses: list[list[int]] = [[] for _ in range(self.n)]
        for index, scope in enumerate(self.scopes):
            for variable in scope:
                self.uses[variable].append(index)
        # A helper is best placed as soon as the variables that define it are.
        self.inputs: dict[int, set[int]] = {}
        for constraint, source in zip(rules.constraints, rules.sources, strict=True):
            if source.defines >= 0:
                self.inputs.setdefault(source.defines, set()).update(v for v in constraint.scope if v < source.defines)
        self.feeds: list[list[int]] = [[] for _ in range(self.n)]
        for helper, inputs in self.inputs.items():
            for variable in inputs:
                self.feeds[variable].append(helper)

    def proposals(self) -> Iterator[Iterable[int]]:
        automata = [c.scope for c in self.constraints if isinstance(c, Automaton)]
        if automata:
            yield [variable for scope in sorted(automata, key=len, reverse=True) for variable in scope]
        yield range(self.n)
        yield self._traversal(depth_first=True)
        yield self._traversal(depth_first=False)
        if by_column := self._by_column():
            yield by_column

    def _traversal(self, depth_first: bool) -> Iterator[int]:
        """Finish the newest open constraint first, which suits trees; or the oldest, which suits bands."""
        seen, opened = [False] * self.n, [False] * len(self.scopes)
        for start in range(self.n):
            pending = deque([iter([start])])
            while pending:
                variable = next((v for v in pending[-1 if depth_first else 0] if not seen[v]), None)
                if variable is None:
                    pending.pop() if depth_first else pending.popleft()
                    continue
                seen[variable] = True
                yield variable
                new = [index for index in self.uses[variable] if not opened[index]]
                for index in sorted(new, key=lambda i: (len(self.scopes[i]), i), reverse=depth_first):
                    opened[index] = True
                    pending.append(iter(self.scopes[index]))

    def _by_column(self) -> list[int]:
        """Units before tens before hundreds, so that sums pass on only their carries."""
        keys: dict[int, tuple[int, int]] = {}
        for index, constraint in enumerate(self.constraints):
            if isinstance(constraint, Linear) and not constraint.modulus:
                sizes = [(v, abs(w)) for v, w in constraint.terms if isinstance(w, int)]
                if len({size for _, size in sizes}) > 1:
                    # A sum's condition comes first, so that only the sums that apply are carried along.
                    for variable, size in [*[(v, 0) for v, _ in constraint.unless], *sizes]:
                        keys.setdefault(variable, (size, index))
        return sorted(keys, key=keys.__getitem__)

    def completed(self, proposal: Iterable[int]) -> list[int]:
        """The proposal, then the variables that it leaves out, with each helper after its inputs."""
        missing = {helper: len(inputs) for helper, inputs in self.inputs.items()}
        order: dict[int, None] = {}
        for wanted in (*proposal, *range(self.n)):
            stack = [wanted]
            if missing.get(wanted):
                # A helper that merely renames one variable asks for that variable's turn.
                stack = [v for v in self.inputs[wanted] if len(self.inputs[wanted]) == 1 and not missing.get(v)]
            while stack:
                if (variable := stack.pop()) not in order:
                    order[variable] = None
                    for helper in reversed(self.feeds[variable]):
                        missing[helper] -= 1
                        if not missing[helper]:
                            stack.append(helper)
        return list(order)

    def reads_forwards(self, order: list[int]) -> bool:
        place = {variable: depth for depth, variable in enumerate(order)}
        words = [c.scope for c in self.constraints if isinstance(c, Automaton)]
        return all(place[a] < place[b] for word in words for a, b in pairwise(word))

    def widths(self, order: list[int]) -> list[float]:
        """Bits of state after each variable: those of the open constraints, or of the variables they hold."""
        place = {variable: depth for depth, variable in enumerate(order)}
        bits = [math.log2(size) for size in self.rules.sizes]
        by_constraint, by_variable = [0.0] * self.n, [0.0] * self.n
        closes = [place[variable] for variable in range(self.n)]
        for constraint, scope in zip(self.constraints, self.scopes, strict=True):
            ordered = sorted(scope, key=place.__getitem__)
            before, held = 0.0, 0.0
            for variable, most in zip(ordered, self._states(constraint, ordered), strict=True):
                held = held + bits[variable] if variable != ordered[-1] else 0.0
                by_constraint[place[variable]] += min(held, most) - before
                before = min(held, most)
                closes[variable] = max(closes[variable], place[ordered[-1]])
        for variable, depth in enumerate(closes):
            by_variable[place[variable]] += bits[variable]
            by_variable[depth] -= bits[variable]
        return list(map(min, accumulate(by_constraint), accumulate(by_variable)))

    def _states(self, constraint: Constraint, ordered: list[int]) -> list[float]:
        """Bits that bound a constraint's states after each of its variables."""
        rules = self.rules
        match constraint:
            case Clause():
                most = 1.0
            case Table():
                most = math.log2(len(constraint.rows))
            case Automaton():
                most = math.log2(1 + max(to for _, _, to in constraint.transitions))
            case AllDifferent():
                most = max(rules.upper[v] for v in ordered) - min(rules.lower[v] for v in ordered) + 1
            case Linear(modulus=0):
                return self._partial_sums(constraint, ordered)
            case Linear():
                most = math.log2(constraint.modulus + bool(constraint.unless))
            case _:
                most = math.inf
        return [most] * len(ordered)

    def _partial_sums(self, linear: Linear, ordered: list[int]) -> list[float]:
        weights = dict(linear.terms)
        terms = [(variable, weights.get(variable, 0)) for variable in ordered]
        spans = [self.rules.span((term,)) for term in terms]
        spreads = [high - low for low, high in spans]
        grains = [abs(w) if isinstance(w, int) else math.gcd(*[x - w[0] for x in w]) for _, w in terms]
        later = list(accumulate(reversed(grains[1:]), math.gcd, initial=0))[::-1]
        least, most = sum(low for low, _ in spans), sum(high for _, high in spans)
        slack, total = min(linear.high - least, most - linear.low), sum(spreads)
        # Of the sums that each apply to one value of an earlier variable, only one is carried at a time.
        size = self.rules.sizes[ordered[0]]
        share = 1 / size if dict(linear.unless).get(ordered[0], 0).bit_count() == size - 1 > 1 else 1
        return [
            share * math.log2(2 + min(spread, total - spread + linear.high - linear.low, slack) // max(1, grain))
            for spread, grain in zip(accumulate(spreads), later, strict=True)
        ]
