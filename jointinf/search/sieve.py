"""Evaluate the rules on many assignments at once.

NumPy only groups the assignments that some constraints cannot tell apart. `holds` or a `Box` judges one of each group.
"""

from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from jointinf.deadline import Deadline
from jointinf.model.completion import Box, Completion, essential
from jointinf.model.form import AllDifferent, Clause, Constraint, Linear, Rules, Source, offsets
from jointinf.model.holds import holds
from jointinf.passes.components import Partition
from jointinf.runtime.arrays import Bools, Ints
from jointinf.runtime.limits import MAX_BOUND

Columns: TypeAlias = dict[int, Ints]
"""For each known variable, its value in each assignment, counted from its lower bound."""


class Stage:
    """One step of the evaluation: a single constraint on known variables, or a few that are solved for `sought` ones.

    Attributes:
        finds: The sought variables if they have at most one solution, so that later stages may use it; or else none.
    """

    def __init__(self, rules: Rules, positions: Sequence[int], sought: Sequence[int] = (), finds: bool = False) -> None:
        self._rules, self._constraints = rules, [rules.constraints[position] for position in positions]
        self._sought, self.finds = sought, sought if finds else ()
        self._known = sorted({v for constraint in self._constraints for v in constraint.scope}.difference(sought))

    @cached_property
    def _completion(self) -> Completion:
        """The constraints as a model of their own, in which the known variables come first and are the user's."""
        rules, variables = self._rules, [*self._known, *self._sought]
        new = {variable: number for number, variable in enumerate(variables)}
        lower, upper = (tuple([bounds[v] for v in variables]) for bounds in (rules.lower, rules.upper))
        listed, constraints = tuple([rules.listed[v] for v in variables]), [c.renamed(new) for c in self._constraints]
        sources = (Source(0),) * len(constraints)
        return Completion(Rules(lower, upper, listed, 0, len(self._known), tuple(constraints), sources, (), ()))

    def run(self, columns: Columns, n: int, deadline: Deadline) -> Bools:
        """Which of n assignments pass. What the stage finds is added to the columns."""
        lower, known = self._rules.lower, {v: columns[v] for v in self._known}
        groups = _groups([key for c in self._constraints for key in _keys(self._rules, c, known)], n)
        examples = np.zeros(int(groups.max()) + 1, dtype=np.int64)
        examples[groups] = np.arange(n)
        passed, found = np.zeros(len(examples), dtype=bool), np.zeros((len(self.finds), len(examples)), dtype=np.int64)
        values = [(column.take(examples) + lower[v]).tolist() for v, column in known.items()]
        for group, row in enumerate(zip(*values, strict=True) if values else [()]):
            deadline.check()
            if not self._sought:
                passed[group] = holds(self._constraints[0], dict(zip(known, row, strict=True)), lower)
                continue
            box = Box(self._completion, row)
            passed[group] = not (box.propagate() or box.settle(range(len(row), len(box.low))))
            if self.finds and passed[group]:
                found[:, group] = [x - lower[v] for v, x in zip(self.finds, box.low[len(row) :], strict=True)]
        columns.update(zip(self.finds, found.take(groups, 1), strict=True))
        return passed.take(groups)


def sift(stages: Iterable[Stage], columns: Columns, n: int, deadline: Deadline) -> Ints:
    """The positions of the assignments that pass every stage. The columns are cut down to those, and extended."""
    kept = np.arange(n)
    for stage in stages:
        if len(kept) and not (passed := stage.run(columns, len(kept), deadline)).all():
            kept = kept[passed]
            columns.update({variable: column[passed] for variable, column in columns.items()})
    return kept


def stages(rules: Rules, known: Iterable[int]) -> Iterator[Stage]:
    """All the constraints, in an order that works out as many other variables as it can."""
    known = set(known)
    waiting = {position: rules.constraints[position].scope for position in essential(rules)}
    uses, definitions = defaultdict(list), defaultdict(list)
    for position, scope in waiting.items():
        definitions[rules.sources[position].defines].append(position)
        for variable in scope:
            uses[variable].append(position)
    queue = deque(waiting)
    while queue:
        if (position := queue.popleft()) not in waiting:
            continue
        sought, positions = [v for v in waiting[position] if v not in known], [position]
        if sought == [rules.sources[position].defines]:
            positions = [p for p in definitions[sought[0]] if p in waiting]
            if any(v not in known and v != sought[0] for p in positions for v in waiting[p]):
                continue
        # A helper that has a definition waits for it. If it were known early, a circular one might look complete.
        elif sought and (definitions.keys() & sought or not _determines(rules, rules.constraints[position], sought)):
            continue
        if any(max(-rules.lower[v], rules.upper[v]) > MAX_BOUND for v in sought):
            continue
        yield Stage(rules, positions, sought, finds=True)
        known.update(sought)
        for done in positions:
            del waiting[done]
        # A test comes as soon as it can, so that later stages get fewer assignments.
        queue.extendleft([p for variable in sought for p in uses[variable]])
    # What is left is circular, as a maximum is, and takes a search.
    unknown = {position: [v for v in scope if v not in known] for position, scope in waiting.items()}
    find, tangles = Partition(len(rules.lower), unknown.values()).find, defaultdict(list)
    for position, sought in unknown.items():
        tangles[find(sought[0])].append(position)
    for positions in tangles.values():
        yield Stage(rules, positions, sorted({v for position in positions for v in unknown[position]}))


def _determines(rules: Rules, constraint: Constraint, sought: Container[int]) -> bool:
    """Whether a sum leaves some of its variables at most one solution: each outweighs the lesser ones, as digits do."""
    if not isinstance(constraint, Linear) or constraint.negated or constraint.modulus or constraint.unless:
        return False
    slack = constraint.high - constraint.low
    terms = [(abs(weight) if isinstance(weight, int) else 0, v) for v, weight in constraint.terms if v in sought]
    for weight, variable in sorted(terms):
        if weight <= slack:
            return False
        slack += weight * (rules.sizes[variable] - 1)
    return True


def _keys(rules: Rules, constraint: Constraint, known: Columns) -> list[Ints]:
    """Non-negative numbers. Assignments that agree on all of them are the same to the constraint."""
    plain = [known[v] for v in constraint.scope if v in known]
    if isinstance(constraint, AllDifferent) and len(plain) == len(constraint.scope):
        ordered = np.sort([known[v] + rules.lower[v] for v in constraint.scope], axis=0)
        return [(ordered[1:] == ordered[:-1]).any(0).astype(np.int64)]
    if not isinstance(constraint, Clause | Linear):
        return plain
    keys, literals = [], constraint.literals if isinstance(constraint, Clause) else constraint.unless
    if truths := [_true(mask, rules.sizes[v]).take(known[v]) for v, mask in literals if v in known]:
        keys.append(np.logical_or.reduce(truths).astype(np.int64))
    if isinstance(constraint, Linear) and (terms := [term for term in constraint.terms if term[0] in known]):
        reach = sum(max(map(abs, w)) if isinstance(w, tuple) else abs(w) * rules.sizes[v] for v, w in terms)
        if max(reach, constraint.modulus) > MAX_BOUND:
            return plain
        total = np.add.reduce([np.take(w, known[v]) if isinstance(w, tuple) else w * known[v] for v, w in terms])
        if len(terms) == len(constraint.terms) and not constraint.modulus:
            # Of a whole sum, all that matters is on which side of each limit it lies.
            base = sum(w * rules.lower[v] for v, w in terms if isinstance(w, int))
            return [*keys, (total >= constraint.low - base).astype(np.int64) + (total > constraint.high - base)]
        keys.append(total % constraint.modulus if constraint.modulus else total - total.min())
    return keys


def _true(mask: int, size: int) -> Bools:
    true = np.zeros(size, dtype=bool)
    true[offsets(mask)] = True
    return true


def _groups(keys: list[Ints], n: int) -> Ints:
    """For each of n assignments, a number from 0 on that it shares with those of the same keys."""
    groups = np.zeros(n, dtype=np.int64)
    for key in keys:
        if (size := int(key.max()) + 1) > n:
            key, size = np.unique(key, return_inverse=True)[1], n
        if int(groups.max()) >= MAX_BOUND // size:
            groups = np.unique(groups, return_inverse=True)[1]
        groups = groups * size + key
    if groups.max() > 4 * n:
        return np.unique(groups, return_inverse=True)[1]
    ranks: Ints = (np.bincount(groups) > 0).cumsum() - 1
    return ranks.take(groups)
