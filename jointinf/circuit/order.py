"""Propose variable orders for a circuit, and estimate how wide each makes it."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from heapq import heapify, heappop, heappush
from itertools import accumulate, chain, pairwise, permutations
from typing import NamedTuple, Self

from jointinf.circuit.budget import HOPELESS_BITS, Budget, OverBudget
from jointinf.circuit.steps import Unfoldable
from jointinf.model.form import AllDifferent, Automaton, Clause, Constraint, Linear, Native, Rules, Table

LINES = 3
"""Every model has at least so many proposals that are quick to make."""

NARROW_BITS = 8
"""An order that is surely this narrow is taken without looking further."""


class Tree(NamedTuple):
    """A pseudo-tree: the variables of each constraint lie on one branch, so sibling subtrees are independent."""

    roots: list[int]
    children: list[list[int]]
    place: list[int]
    """Each variable's position in depth-first order."""

    @classmethod
    def along(cls, order: list[int], scopes: Iterable[list[int]], n: int) -> Self:
        """The elimination tree of an order of some of n variables: the shallowest that keeps each scope's order."""
        later: list[list[int]] = [[] for _ in range(n)]
        for scope in scopes:
            for variable, following in pairwise(scope):
                later[variable].append(following)
        top = list(range(n))
        children: list[list[int]] = [[] for _ in top]
        for variable in reversed(order):
            for below in later[variable]:
                while top[below] != below:
                    top[below] = below = top[top[below]]
                if below != variable:
                    top[below] = variable
                    children[variable].append(below)
        roots = [variable for variable in order if top[variable] == variable]
        place, stack = [0] * n, roots[::-1]
        for position in range(len(order)):
            place[variable := stack.pop()] = position
            stack += reversed(children[variable])
        return cls(roots, children, place)


def trees(rules: Rules, constraints: dict[int, Unfoldable], as_chain: bool, budget: Budget) -> list[Tree]:
    """Promising trees of all variables, the best first. Raises `OverBudget` if there is none."""
    # In any order, halfway through, an AllDifferent must remember which half of its values are taken.
    for at, c in constraints.items():
        if isinstance(c, AllDifferent) and len(c.scope) > 15 and min(rules.sizes[v] for v in c.scope) > 15:
            raise OverBudget([at])
    graph = _Graph(rules, list(constraints.values()))
    tried: list[list[int]] = []
    rated: list[tuple[float, Tree]] = []
    narrowest: tuple[float, list[int]] = math.inf, []
    for turn, order in enumerate(graph.proposals(as_chain)):
        if turn == LINES - 1 and budget.bits < HOPELESS_BITS and math.inf > narrowest[0] > 2.5 * budget.bits:
            break  # The last proposals are the dearest to make, and seldom so much better.
        if order in tried or not graph.reads_forwards(order):
            continue
        tried.append(order)
        place = _places(order)
        scopes = [sorted(scope, key=place.__getitem__) for scope in graph.scopes]
        tree = Tree.along(order, [order] if as_chain else scopes, len(order))
        bits = graph.widths(tree, order, scopes)
        if (most := max(bits)) <= NARROW_BITS:
            return [tree]
        if most <= budget.bits:
            rated.append((sum(2**b for b in bits), tree))
        widest = place[bits.index(most)]
        across = [at for at, s in zip(constraints, scopes, strict=True) if place[s[0]] < widest <= place[s[-1]]]
        narrowest = min(narrowest, (most, sorted(across, key=lambda at: -len(constraints[at].scope))))
        if len(tried) == budget.orders:
            break
    if not rated:
        raise OverBudget(narrowest[1] or [at for at, c in constraints.items() if isinstance(c, Automaton)])
    return [tree for _, tree in sorted(rated)]


def line(rules: Rules, longest: int) -> list[int] | None:
    """One order that keeps the variables of short constraints close, and that all automata can read."""
    graph = _Graph(rules, [c for c in rules.constraints if not isinstance(c, Native)], longest)
    return next(filter(graph.reads_forwards, graph.lines()), None)


def _named(rules: Rules, constraint: Constraint) -> tuple[int, int] | None:
    """If a constraint says `x == f(y)` for a user's variable x, where y is a helper or f a look-up: x and y."""
    if not isinstance(constraint, Linear) or len(constraint.scope) != 2 or len(constraint.terms) != 2:
        return None
    for (name, factor), (other, weight) in permutations(constraint.terms):
        if name < rules.n_user and factor in (1, -1) and (other >= rules.n_user or isinstance(weight, tuple)):
            return (name, other) if constraint.low == constraint.high and not constraint.negated else None
    return None


def _places(order: list[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


class _Graph:
    """The constraint hypergraph, with the heuristics that order its variables."""

    def __init__(self, rules: Rules, constraints: list[Unfoldable], longest: float = math.inf) -> None:
        """Traversals pass over the constraints with more variables than `longest`."""
        self.rules, self.constraints = rules, constraints
        self.bits = [math.log2(size) for size in rules.sizes]
        self.scopes = [constraint.scope for constraint in constraints]
        self.n = len(rules.lower)
        self.words = sorted({c.scope: None for c in constraints if isinstance(c, Automaton)}, key=len, reverse=True)
        """The automata's scopes, whose own order every order must keep."""
        self.uses: list[list[int]] = [[] for _ in range(self.n)]
        for index, scope in enumerate(self.scopes):
            for variable in scope if len(scope) <= longest else ():
                self.uses[variable].append(index)
        # A helper is best placed as soon as the variables that define it are.
        self.inputs: dict[int, set[int]] = {}
        for constraint, source in zip(rules.constraints, rules.sources, strict=True):
            if source.defines >= 0:
                # A factor's index is numbered with the scorable variables, and a helper after all its inputs.
                index, own = source.defines in rules.indices, self.inputs.setdefault(source.defines, set())
                own.update(v for v in constraint.scope if v < source.defines or (index and v != source.defines))
            elif (named := _named(rules, constraint)) is not None:
                self.inputs.setdefault(named[0], {named[1]})
        self.feeds: list[list[int]] = [[] for _ in range(self.n)]
        for helper, inputs in self.inputs.items():
            for variable in inputs:
                self.feeds[variable].append(helper)

    def proposals(self, as_chain: bool) -> Iterator[list[int]]:
        if self.words:
            yield self._completed(chain(*self.words))
        if by_column := self._by_column():
            yield self._completed(by_column)
        yield self._completed(range(self.n))
        yield self._completed(self._traversal(depth_first=True))
        yield self._completed(self._traversal(depth_first=False))
        if not as_chain and (eliminated := self._min_fill()):
            yield eliminated[::-1]

    def lines(self) -> Iterator[list[int]]:
        yield self._completed(self._traversal(depth_first=False))
        yield self._completed(chain(*self.words))

    def _min_fill(self) -> list[int]:
        """Eliminate the variable that adds the fewest edges between its neighbours, and so on; [] if hopeless.

        A long constraint has a small state of its own, so it ties each variable only to the next.
        """
        near: list[set[int]] = [set() for _ in range(self.n)]
        for scope in self.scopes:
            for group in [scope] if len(scope) <= HOPELESS_BITS // 2 else pairwise(scope):
                for variable in group:
                    near[variable].update(other for other in group if other != variable)

        def rating(variable: int) -> tuple[float, float, int]:
            others = near[variable]
            bits = sum([self.bits[other] for other in others]) if len(others) <= HOPELESS_BITS else math.inf
            fill = sum([len(others - near[other]) - 1 for other in others]) if bits <= HOPELESS_BITS else math.inf
            return fill, bits, variable

        ratings = dict(enumerate(map(rating, range(self.n))))
        heap, order = list(ratings.values()), []
        heapify(heap)
        while heap:
            fill, _, variable = entry = heappop(heap)
            if ratings.get(variable) != entry:
                continue
            if fill == math.inf:
                return []
            order.append(variable)
            del ratings[variable]
            for other in near[variable]:
                near[other] |= near[variable]
                near[other] -= {other, variable}
            for other in near[variable]:
                ratings[other] = rating(other)
                heappush(heap, ratings[other])
        return order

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

    def _completed(self, proposal: Iterable[int]) -> list[int]:
        """The proposal, then the variables that it leaves out, with each helper after its inputs."""
        missing = {helper: len(inputs) for helper, inputs in self.inputs.items()}
        order: dict[int, None] = {}
        constants = [helper for helper, inputs in self.inputs.items() if not inputs]
        wishes = (*constants, *proposal, *range(self.n))
        # The last round takes the variables that are among their own inputs.
        for turn, wanted in enumerate((*wishes, *(v for v in self.inputs if v < self.rules.n_user))):
            stack = [wanted]
            if missing.get(wanted) and turn < len(wishes):
                # A helper that merely renames one variable asks for that variable's turn.
                stack = [v for v in self.inputs[wanted] if len(self.inputs[wanted]) == 1 and not missing.get(v)]
            while stack:
                if (variable := stack.pop()) not in order:
                    order[variable] = None
                    for helper in reversed(self.feeds[variable]):
                        missing[helper] -= 1
                        if not missing[helper]:
                            stack.append(helper)
        # A factor's index settles its last argument, so just before that one it needs no node for each combination.
        place = {variable: float(depth) for depth, variable in enumerate(order)}
        for index, inputs in self.inputs.items():
            if index in self.rules.indices and len(inputs) > 1:
                place[index] = max(map(place.__getitem__, inputs)) - 0.5
        return sorted(order, key=place.__getitem__)

    def reads_forwards(self, order: list[int]) -> bool:
        place = _places(order)
        return all(place[a] < place[b] for word in self.words for a, b in pairwise(word))

    def widths(self, tree: Tree, order: list[int], scopes: list[list[int]]) -> list[float]:
        """Bits of state before each variable: those of the open constraints, or of the variables that they hold."""
        bits, by_constraint = self.bits, [0.0] * self.n
        ending: list[list[int]] = [[] for _ in order]
        for constraint, scope in zip(self.constraints, scopes, strict=True):
            ending[scope[-1]] += scope
            held = 0.0
            for variable, following, most in zip(scope, scope[1:], self._states(constraint, scope), strict=False):
                held += bits[variable]
                by_constraint[variable] -= min(held, most)
                by_constraint[following] += min(held, most)
        # A variable's context is those above it that share a constraint with its subtree. The largest is extended.
        contexts: dict[int, set[int]] = {}
        by_variable = [0.0] * self.n
        for variable in reversed(order):
            context, total, joining = set[int](), 0.0, ending[variable]
            for child in tree.children[variable]:
                by_constraint[variable] += by_constraint[child]
                other = contexts.pop(child)
                if len(other) > len(context):
                    context, other, total = other, context, by_variable[child]
                joining += other
            for new in {variable, *joining} - context:
                context.add(new)
                total += bits[new]
            context.remove(variable)
            contexts[variable], by_variable[variable] = context, total - bits[variable]
        return list(map(min, by_constraint, by_variable))

    def _states(self, constraint: Unfoldable, ordered: list[int]) -> list[float]:
        """Bits that bound a constraint's states after each of its variables."""
        rules = self.rules
        match constraint:
            case Clause():
                most = 1.0
            case Table() if len(ordered) == 2:
                # The worst case is 2**size, but most such tables are functions, one way or the other.
                most = self.bits[ordered[1]]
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
        # With one bound, the sums past it, or sure to stay short of it, are all alike.
        low, high = (linear.high,) * 2 if linear.low <= least else (linear.low, linear.high)
        high = low if high >= most else high
        slack, total = max(0, min(high - least, most - low)), sum(spreads)
        # Of the sums that each apply to one value of an earlier variable, only one is carried at a time.
        size = self.rules.sizes[ordered[0]]
        share = 1 / size if dict(linear.unless).get(ordered[0], 0).bit_count() == size - 1 > 1 else 1
        return [
            share * math.log2(2 + min(spread, total - spread + linear.high - linear.low, slack) // max(1, grain))
            for spread, grain in zip(accumulate(spreads), later, strict=True)
        ]
