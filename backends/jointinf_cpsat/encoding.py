"""Write rules into CP-SAT's model. A variable is a set of literals, an integer, or both, as its uses need."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from ortools.sat.python import cp_model
from ortools.sat.python.cp_model import Domain

from jointinf.errors import TooLargeError
from jointinf.model.completion import essential
from jointinf.model.form import AllDifferent, Linear, Literal, Native, Product, Rules, offsets
from jointinf.model.natives import decomposed
from jointinf.optimiser import Query
from jointinf.sat.encoder import BY_VALUE, Decoder, Encoder

NATIVES = (*BY_VALUE, "circuit", "cumulative")
LARGEST = 2**62 - 1
SMALL = 32
"""An unscored variable with more values is left to CP-SAT's own reasoning on bounds."""


def _references(literals: Iterable[int]) -> list[int]:
    """CP-SAT counts variables from 0, and writes the negation of variable i as -i - 1."""
    return [x - 1 if x > 0 else x for x in literals]


class Encoding(Encoder):
    """The model of the rules alone. Queries work on copies, so threads can share it."""

    advice = "Narrow the domains. If it is a table or an automaton, backend='minizinc' takes it without clauses."

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules := decomposed(rules, keep=NATIVES))
        if (position := overflowing(rules)) is not None:
            raise TooLargeError(
                f"{rules.blame(position)} can overflow CP-SAT's 64-bit integers. "
                "backend='auto', 'bestfirst' and 'rc2' compute with any size."
            )
        self._model = cp_model.CpModel()
        self._proto: Any = self._model.proto
        self._spare: list[cp_model.CpModel] = []
        self._integers: dict[int, int] = {}
        self._ranges: dict[Literal, int] = {}
        self._slots = self.slot_literals()
        for position in essential(rules):
            self.post_at(position, [])
        places = [self._places(variable) for variable in range(rules.n_user)]
        for variable in self._values.keys() & self._integers.keys():
            self._link(variable)
        lower = [0 if v in self._integers else rules.lower[v] for v in range(rules.n_user)]
        self.decode = Decoder(places, np.array(lower, dtype=np.int64))
        if complaint := self._model.validate():
            raise TooLargeError(f"CP-SAT cannot take this model: {complaint:.200} Use backend='rc2'.")

    def _places(self, variable: int) -> list[tuple[int, int]]:
        if variable in self._values and variable not in self._integers:
            return [(x - 1, offset) for offset, x in enumerate(self._values[variable]) if x > 0]
        return [(self._integer(variable), 1)]

    @contextmanager
    def model_for(self, query: Query) -> Iterator[cp_model.CpModel]:
        """A copy of the model with a query's objective, facts and nogoods."""
        try:
            model = self._spare.pop()
        except IndexError:
            model = self._model.clone()
        self._write(model.proto, query)
        yield model
        # A copy takes a tenth of a small solve, so one that has only gained an objective is used again.
        if len(model.proto.constraints) == len(self._proto.constraints):
            model.clear_objective()  # type: ignore[no-untyped-call]
            model.clear_hints()  # type: ignore[no-untyped-call]
            self._spare.append(model)

    def offset(self, query: Query) -> int:
        """What the objective leaves out: a negated literal's weight counts as that weight less the variable's."""
        return int(query.weights[self._slots < 0].sum())

    def _write(self, proto: Any, query: Query) -> None:
        true = (-self._slots[query.forbidden]).tolist()
        true += [self._equals(proto, *fact) for fact in query.given.items()]
        if true:
            proto.constraints.add().bool_and.literals.extend(_references(true))
        for nogood in query.nogoods:
            differs = [-self._equals(proto, *fact) for fact in nogood.items()]
            proto.constraints.add().bool_or.literals.extend(_references(differs))
        coefficients = np.zeros(len(self._proto.variables), dtype=np.int64)
        np.add.at(coefficients, np.abs(self._slots) - 1, np.sign(self._slots) * query.weights)
        if (used := np.flatnonzero(coefficients)).size:
            proto.objective.vars.extend(used.tolist())
            proto.objective.coeffs.extend(coefficients[used].tolist())

    def _equals(self, proto: Any, variable: int, value: int) -> int:
        if variable in self._values:
            return self._values[variable][value - self.rules.lower[variable]]
        literal = _new(proto, 0, 1) + 1
        _reify(proto, self._integers[variable], Domain(value, value), literal)
        return literal

    def _integer(self, variable: int) -> int:
        if variable not in self._integers:
            low, high = self.rules.lower[variable], self.rules.upper[variable]
            boolean = (low, high) == (0, 1)
            self._integers[variable] = self.values(variable)[1] - 1 if boolean else _new(self._proto, low, high)
        return self._integers[variable]

    def _link(self, variable: int) -> None:
        integer, low = self._integers[variable], self.rules.lower[variable]
        if (low, self.rules.upper[variable]) != (0, 1):
            for value, literal in enumerate(self._values[variable], low):
                _reify(self._proto, integer, Domain(value, value), literal)

    def by_value(self, variable: int) -> bool:
        return variable < self.rules.n_scorable or self.rules.sizes[variable] <= SMALL

    def disjuncts(self, literal: Literal) -> list[int]:
        variable, mask = literal
        if self.by_value(variable) or variable in self._values:
            return super().disjuncts(literal)
        if literal not in self._ranges:
            self._ranges[literal] = self.new()
            values = Domain.from_values([self.rules.lower[variable] + offset for offset in offsets(mask)])
            _reify(self._proto, self._integer(variable), values, self._ranges[literal])
        return [self._ranges[literal]]

    def new(self, count: int = 1) -> int:
        for _ in range(count):
            self._proto.variables.add().domain.extend((0, 1))
        return len(self._proto.variables) - count + 1

    def clause(self, literals: list[int]) -> None:
        self.spend(1)
        self._proto.constraints.add().bool_or.literals.extend(_references(literals))

    def count(self, literals: list[int], low: int, high: int, unless: list[int]) -> None:
        if low <= 0 and high >= len(literals):
            return
        self.spend(1)
        if high == 1 and low <= 1 and not unless:
            constraint = self._proto.constraints.add()
            group = constraint.exactly_one if low == 1 else constraint.at_most_one
            group.literals.extend(_references(literals))
        elif low == 1 and high >= len(literals):
            self.clause(literals + unless)
        else:
            self._sum([(x, 1) for x in literals], {}, Domain(low, high), unless)

    def linear(self, linear: Linear, unless: list[int]) -> None:
        plain = {self._integer(v): weight for v, weight in linear.terms if isinstance(weight, int)}
        tables = [(v, weight) for v, weight in linear.terms if not isinstance(weight, int)]
        literals = [pair for v, table in tables for pair in zip(self.values(v), table, strict=True)]
        allowed = Domain(linear.low, linear.high)
        if modulus := linear.modulus:
            least, most = self.rules.span(linear.terms)
            plain[_new(self._proto, least // modulus, most // modulus)] = -modulus
        if linear.negated:
            allowed = allowed.complement()
            allowed = allowed.intersection_with(Domain(0, modulus - 1) if modulus else Domain(-LARGEST, LARGEST))
        self._sum(literals, plain, allowed, unless)

    def _sum(
        self, literals: Sequence[tuple[int, int]], plain: dict[int, int], allowed: Domain, unless: list[int]
    ) -> None:
        weights, constant = defaultdict(int, plain), 0
        for literal, weight in literals:
            weights[abs(literal) - 1] += weight if literal > 0 else -weight
            constant += 0 if literal > 0 else weight
        terms = {index: weight for index, weight in weights.items() if weight}
        if allowed.is_empty():
            self.clause(list(unless))
        else:
            _linear(self._proto, terms, allowed.addition_with(Domain(-constant, -constant)), [-x for x in unless])

    def arithmetic(self, constraint: Product | AllDifferent | Native, unless: list[int]) -> None:
        if isinstance(constraint, Native) and constraint.kind == "circuit":
            self._circuit(constraint.scope)
            return
        model = self._model
        args = [model.get_int_var_from_proto_index(self._integer(v)) for v in constraint.scope]
        if isinstance(constraint, Product):
            model.add_multiplication_equality(args[2], args[:2])
        elif isinstance(constraint, AllDifferent):
            model.add_all_different(args)
        else:
            n, lower, upper = len(args) // 3, self.rules.lower, self.rules.upper
            tasks = []
            for i, (start, length) in enumerate(zip(constraint.scope[:n], constraint.scope[n:], strict=False)):
                end = model.new_int_var(lower[start] + lower[length], upper[start] + upper[length], "")
                model.add(args[i] + args[n + i] == end)
                tasks.append(model.new_interval_var(args[i], args[n + i], end, ""))
            model.add_cumulative(tasks, args[2 * n : -1], args[-1])

    def _circuit(self, scope: Sequence[int]) -> None:
        arcs = []
        for node, variable in enumerate(scope):
            for to, literal in enumerate(self.values(variable), self.rules.lower[variable]):
                if to != node and 0 <= to < len(scope):
                    arcs.append((node, to, literal))
                else:
                    self.clause([-literal])
        if len({to for _, to, _ in arcs}) < len(scope) or len({node for node, _, _ in arcs}) < len(scope):
            self.clause([])
            return
        tails, heads, literals = zip(*arcs, strict=True)
        circuit = self._proto.constraints.add().circuit
        circuit.tails.extend(tails)
        circuit.heads.extend(heads)
        circuit.literals.extend(_references(literals))


def overflowing(rules: Rules) -> int | None:
    """The position of a constraint whose numbers are too large for CP-SAT, if there is one."""
    reach = [max(-low, high, 1) for low, high in zip(rules.lower, rules.upper, strict=True)]
    for position, constraint in enumerate(rules.constraints):
        if isinstance(constraint, Linear):
            sizes = [abs(w) * reach[v] if isinstance(w, int) else sum(map(abs, w)) for v, w in constraint.terms]
            if sum(sizes) * (2 if constraint.modulus else 1) + constraint.modulus > LARGEST:
                return position
        elif isinstance(constraint, Product) and max(map(reach.__getitem__, constraint.scope)) > LARGEST:
            return position
    return None


def _new(proto: Any, low: int, high: int) -> int:
    proto.variables.add().domain.extend((low, high))
    return len(proto.variables) - 1


def _linear(proto: Any, terms: dict[int, int], allowed: Domain, conditions: list[int]) -> None:
    constraint = proto.constraints.add()
    constraint.enforcement_literal.extend(_references(conditions))
    constraint.linear.vars.extend(list(terms))
    constraint.linear.coeffs.extend(list(terms.values()))
    constraint.linear.domain.extend(allowed.flattened_intervals())


def _reify(proto: Any, integer: int, values: Domain, literal: int) -> None:
    _linear(proto, {integer: 1}, values, [literal])
    _linear(proto, {integer: 1}, values.complement(), [-literal])
