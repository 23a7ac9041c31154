"""Check a CPMpy model and take the flat snapshot that everything else works from."""

import math
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import cpmpy as cp
import numpy as np
from cpmpy.expressions.core import Expression, Operator

from jointinf.errors import TooLargeError
from jointinf.factors import Factor
from jointinf.labels import RULED
from jointinf.model.builder import Builder, of
from jointinf.model.catalogue import Catalogue, check_variables
from jointinf.model.expressions import Translator
from jointinf.model.form import Rules
from jointinf.model.indexing import index_variables
from jointinf.model.private import is_described
from jointinf.model.scan import Scanner, leaves, name_clash, text_clash
from jointinf.model.spelling import owner
from jointinf.runtime.collector import without_collecting
from jointinf.runtime.limits import MAX_BOUND, MAX_SCORED_DOMAIN, MAX_SLOTS
from jointinf.text import Text

TEXT_LENGTH = 160


class _Descriptions(Sequence[str]):
    """The user's constraints as short lines of text, written only when a message needs them."""

    def __init__(self, constraints: list[Any]) -> None:
        self._entries = constraints

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, position: Any) -> Any:
        entry = self._entries[position]
        try:
            text = " ".join(str(entry).split())
        except RecursionError:
            text = f"{entry.name}(...), number {position} in the model"
        self._entries[position] = text if len(text) <= TEXT_LENGTH else text[: TEXT_LENGTH - 3] + "..."
        return self._entries[position]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def check_model(model: Any) -> None:
    """Refuse anything but a model without an objective."""
    if not isinstance(model, cp.Model):
        raise TypeError(f"Expected a cpmpy.Model, not {type(model).__name__}. Pass cp.Model(constraints).")
    if model.has_objective():
        raise ValueError(
            "The model has an objective, but jointinf maximises the likelihood. "
            "Pass the rules alone: cp.Model(model.constraints)."
        )


class Snapshot(NamedTuple):
    """All that is kept of a model."""

    rules: Rules
    catalogue: Catalogue
    factors: tuple[Factor, ...]
    places: list[list[int]]
    """For each factor, the index variable of each of its places."""


@without_collecting()
def snapshot(
    model: Any,
    scored: Sequence[Any],
    factors: tuple[Factor, ...] = (),
    also_scorable: Callable[[Any], bool] = lambda _: False,
    slotless: Container[str] = (),
    spelt: Container[str] = (),
) -> Snapshot:
    """Flatten a model. `scored`, then the model's variables that pass `also_scorable`, get slots.

    Texts get none, and nor do the variables named in `slotless`. Constraints are added to spell each text that is
    not among `scored`, or is named in `spelt`.
    """
    check_model(model)
    statements, descriptions, scanner, deep = _scan(model.constraints, factors)
    listed = [member for member in scored if isinstance(member, Text)]
    texts, own = _texts(listed, scanner.variables), set(scanner.variables)
    if unscored := [text for text in texts if text.name in spelt or text not in listed]:
        spelling = [_spelling(text) for text in unscored]
        statements, descriptions, scanner, deep = _scan([model.constraints, spelling], factors)
    plain = [member for member in scored if not isinstance(member, Text)] if listed else scored
    variables, n_scorable = _ordered(plain, scanner.variables, also_scorable, slotless)
    _check_sizes(variables, n_scorable, factors)

    out = Builder([(variable.lb, variable.ub) for variable in variables], n_scorable)
    numbers = {id(scanner.variables.get(v.name, v)): of(number) for number, v in enumerate(variables)}
    translator, places = Translator(out, numbers), []
    with _naming(descriptions, lambda: out.source.origin):
        for origin, statement in enumerate(statements):
            out.begin(origin)
            for part in deep[origin]:
                translator.value(part)
            if isinstance(statement, Factor):
                scope = statement.scope
                places.append(index_variables(translator, scope.arguments, scope.lows, scope.sizes, n_scorable))
            else:
                translator.require(statement)
    names = [variable.name for variable in variables]
    domains = tuple(out.lower), tuple(out.upper), tuple(out.listed)
    constraints, sources = tuple(out.constraints), tuple(out.sources)
    rules = Rules(*domains, n_scorable, len(variables), constraints, sources, names, descriptions)
    catalogue = Catalogue(variables, texts)
    for labels, members in filter(None, [getattr(statement, RULED, None) for statement in statements]):
        catalogue.ruled.setdefault(labels, set()).update(catalogue.find(members) or ())
    for text in unscored:
        by_number = own.isdisjoint(text.spelling.names()[:-1]) and f"{text.name}.number" in own
        catalogue.spelt[text.name] = catalogue.numbers(list(text.chars)), by_number
    return Snapshot(rules, catalogue, factors, places)


def _texts(listed: list[Text], variables: dict[str, Any]) -> list[Text]:
    """The listed texts, and then the others that own a variable."""
    found: dict[str, Text] = {}
    for at, text in enumerate([*listed, *filter(None, map(owner, variables.values()))]):
        if found.get(text.name, text) != text:
            raise text_clash(text.name)
        if text.name in found and at < len(listed):
            raise ValueError(f"{text.name} is listed twice among the variables. List each one once.")
        found.setdefault(text.name, text)
    if both := found.keys() & variables.keys():
        raise ValueError(f"A text and a variable are both called {min(both)!r}. Give each its own name.")
    return list(found.values())


def _spelling(text: Text) -> list[Any]:
    if text.check is not None:
        raise ValueError(
            f"{text.name} has no scores, and no solver can search through its check function. "
            "List it among the variables and score or give it, or state the check as constraints on its chars."
        )
    return text.spelling.constraints()


def too_wide(variable: Any) -> TooLargeError:
    """The error for a row over the whole domain of a variable that cannot have slots."""
    return TooLargeError(
        f"{variable.name} has {variable.ub - variable.lb + 1:,} values. On every backend a row over a whole domain may "
        f"have {MAX_SCORED_DOMAIN:,}, and all together {MAX_SLOTS:,}. List its candidates as "
        "{value: probability, ...}, narrow it, score its digits, or leave it out of the scored variables."
    )


def model_variables(model: Any, factors: tuple[Factor, ...]) -> list[Any]:
    """The variables in a model's constraints and factors."""
    return list(_scan(model.constraints, factors)[2].variables.values())


def _scan(nested: Any, factors: tuple[Factor, ...]) -> tuple[list[Any], _Descriptions, Scanner, list[list[Any]]]:
    constraints = list(_statements(nested))
    descriptions, scanner = _Descriptions([*constraints, *factors]), Scanner()
    deep: list[list[Any]] = []
    with _naming(descriptions, deep.__len__):
        for constraint in constraints:
            if isinstance(constraint, Factor):
                raise TypeError("is a factor, which is no part of the model. Pass it in factors=[...].")
            if not isinstance(constraint, (Expression, bool, np.bool_)):
                raise TypeError("is not a CPMpy constraint.")
            deep.append(scanner.scan(constraint))
        for factor in factors:
            deep.append([part for argument in factor.scope.arguments for x in argument for part in scanner.scan(x)])
    return [*constraints, *factors], descriptions, scanner, deep


def _statements(nested: Any) -> Iterator[Any]:
    """The user's constraints one by one. A conjunction with no description of its own counts as its parts."""
    for member in leaves(nested):
        if isinstance(member, np.ndarray):
            yield from member.flat
        elif isinstance(member, Operator) and member.name == "and" and not is_described(member):
            yield from _statements(member.args)
        else:
            yield member


@contextmanager
def _naming(descriptions: _Descriptions, origin: Callable[[], int]) -> Iterator[None]:
    """Start an error with the constraint that caused it, whose position `origin` tells."""
    try:
        yield
    except (TooLargeError, TypeError) as error:
        raise type(error)(f"The constraint `{descriptions[origin()]}` {error}") from None
    except RecursionError:
        raise TooLargeError(
            f"The constraint `{descriptions[origin()]}` has arguments nested too deeply for CPMpy to decompose, "
            "so no backend takes it. Name parts of them with variables."
        ) from None


def _ordered(
    scored: Sequence[Any], in_model: dict[str, Any], also_scorable: Callable[[Any], bool], slotless: Container[str]
) -> tuple[list[Any], int]:
    check_variables(scored)
    ordered: dict[str, Any] = {}
    for variable in scored:
        twin = ordered.get(variable.name, in_model.get(variable.name, variable))
        if (twin.lb, twin.ub) != (variable.lb, variable.ub):
            raise name_clash(variable, twin)
        if variable.name in ordered:
            raise ValueError(f"{variable.name} is listed twice among the variables. List each one once.")
        ordered[variable.name] = variable
    others = {name: ordered.pop(name) for name in list(ordered) if name in slotless}
    for name, variable in in_model.items():
        if name not in ordered and name not in others:
            (ordered if also_scorable(variable) and owner(variable) is None else others)[name] = variable
    return [*ordered.values(), *others.values()], len(ordered)


def _check_sizes(variables: Sequence[Any], n_scorable: int, factors: Sequence[Factor]) -> None:
    slots = 0
    for factor in factors:
        if (slots := slots + len(factor.scope) * math.prod(factor.scope.sizes)) > MAX_SLOTS:
            raise TooLargeError(
                f"With {factor!r} the factors have {slots:,} weights over all their places. On every backend they and "
                f"the scores may have {MAX_SLOTS:,}. Solve shorter stretches, or use fewer classes."
            )
    for number, variable in enumerate(variables):
        if max(-variable.lb, variable.ub) > MAX_BOUND:
            raise TooLargeError(
                f"{variable.name} has bounds beyond 2**62, which no backend takes. Model it by its digits."
            )
        if number < n_scorable:
            slots += (size := variable.ub - variable.lb + 1)
            if size > MAX_SCORED_DOMAIN or slots > MAX_SLOTS:
                raise too_wide(variable)
