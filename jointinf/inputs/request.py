"""Check one call's arguments against a compiled model."""

import operator
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np

from jointinf.engines import Goal
from jointinf.factors import Factor
from jointinf.frames import Frames
from jointinf.inputs.blocks import Block, Layout, blocks, stacked, with_labels
from jointinf.inputs.choices import Choice, Chooser
from jointinf.inputs.costs import Evidence
from jointinf.inputs.forms import Pair, pairs
from jointinf.inputs.given import read_given
from jointinf.inputs.sequences import Group
from jointinf.inputs.unpack import Unpacker
from jointinf.inputs.weights import tables_for
from jointinf.model.members import flatten
from jointinf.model.snapshot import Snapshot
from jointinf.model.spelling import owner
from jointinf.text import Text


class Options(TypedDict, total=False):
    """The keywords of every solving call, the same on every backend."""

    unique: Any
    """`True`: accept a reading only if it, with `given`, leaves exactly one completion. Or the variables
    that it must determine."""
    given: Any
    """Hard facts for this item, in the forms of `probs`, as numbers or labels. A masked array gives only some."""
    weights: Any
    """Other tables for this item's factors: a dict from each `Factor`, or its name, to its weights."""
    top_k: int | None
    """Each observed variable may take only its k likeliest values."""
    time_limit: float | None
    """Seconds for one item, from the moment of the call."""
    max_rounds: int
    """How many readings `unique` may reject before the status is `unknown`; 10,000 by default."""


_PLAIN = Goal()


class Reader:
    """Reads `probs` and the options of calls on one model."""

    def __init__(self, model: Snapshot, shape: tuple[int, ...], members: Sequence[Any]) -> None:
        """`members`, in `shape`, are the variables and texts that scores are about if they name none."""
        self._rules, self._catalogue, self._factors = model.rules, model.catalogue, model.factors
        scorable = model.catalogue.variables[: model.rules.n_scorable]
        self.members, self.shape = list(members), shape
        self._slotless = {member.name for member in self.members}.difference([v.name for v in scorable])
        self._choosing = bool(self._slotless or model.catalogue.texts)
        self._lone = self.members[0] if not shape and self.members and isinstance(self.members[0], Text) else None
        self.whole = Layout(model.catalogue, scorable, (len(scorable),) if self._slotless else shape)
        self._everything = np.ones(model.rules.n_user, dtype=bool)
        for text in map(model.catalogue.texts.__getitem__, model.catalogue.spelt):
            # "9.00" and "09.00" are one completion to rules that see only the number.
            own = [n for n, v in enumerate(model.catalogue.variables) if owner(v) == text and v.name[-7:] != ".number"]
            self._everything[own] = not model.catalogue.spelt[text.name][1]

    def pairs(self, probs: Any) -> list[Pair]:
        """The scores of a call on a model with texts or wide variables, in pairs."""
        if type(probs) is Parsed:
            return probs.pairs
        probs = probs.scores if type(probs) is Group else probs
        n_best = self._lone is not None and isinstance(probs, Mapping) and all(isinstance(key, str) for key in probs)
        found = None if n_best or (isinstance(probs, list) and not probs) else pairs(probs, "probs")
        return [Pair(self.members, self.shape, probs)] if found is None else found

    def facts(self, given: Any) -> list[Pair]:
        found = pairs(given, "given")
        return [Pair(self.members, self.shape, given)] if found is None else found

    def read(self, probs: Any, options: Options, batched: bool) -> tuple[Evidence, Goal]:
        """`probs` is what a user passes; or `Parsed`, from `solve`; or a `Group` of ragged items."""
        items: Sequence[int] | None = None
        if self._lone is not None and type(probs) is Frames and not (options or batched or self._factors):
            return Evidence([], None, None, False, None, (), [Choice(self._lone, [probs])]), _PLAIN
        if type(probs) is Group:
            # The options must make sense for one item: an item axis would run over a group that the caller never sees.
            try:
                self.read(probs.first, options, False)
            except ValueError as error:
                raise ValueError(f"In item {probs.indices[0]}: {error}") from None
            probs, items = probs.scores, probs.indices
        factors = probs.factors if type(probs) is Parsed else self._factors
        unpacker, chooser, choices = Unpacker(self._catalogue.by_name), None, []
        if self._choosing:
            chooser = Chooser(self._rules, self._catalogue, self._slotless, batched, unpacker)
            parts = self._blocks(chooser.scores(self.pairs(probs)), batched, unpacker) + chooser.blocks
            choices = list(chooser.choices.values())
        elif (found := probs.pairs if type(probs) is Parsed else pairs(probs, "probs")) is None:
            parts = blocks(self.whole, probs, batched, unpacker)
        else:
            parts = self._blocks(found, batched, unpacker)
        if batched:
            counts = sorted({len(block.data) for block in parts} | {len(choice.scores) for choice in choices}) or [0]
            if len(counts) != 1:
                raise ValueError(f"A batch needs scores with one number of items, but these have {counts}.")
            items = range(counts[0]) if items is None else items
        n_items, weights = None if items is None else len(items), options.get("weights")
        tables = tables_for(factors, weights, n_items) if factors or weights is not None else ()
        if not options:
            return Evidence(parts, None, None, False, items, tables, choices), _PLAIN
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"There is no option {min(unknown)!r}. There are {', '.join(Options.__annotations__)}.")
        goal, top_k, given = self._goal(options), options.get("top_k"), options.get("given")
        if given is not None:
            facts = self.facts(given)
            if chooser is not None:
                facts, choices = chooser.facts(facts, n_items), list(chooser.choices.values())
            given = read_given(with_labels(self._catalogue, parts), facts, n_items, unpacker)
        top_k = None if top_k is None else whole_number("top_k", top_k, 1)
        return Evidence(parts, given, top_k, goal.unique is not None, items, tables, choices), goal

    def require_choices(self, evidence: Evidence) -> None:
        """Raise unless each item scores or gives every compiled text, and has candidates for every wide variable."""
        whole = {c.subject.name for c in evidence.choices if c.given or all(row is not None for row in c.scores)}
        if missing := self._slotless - whole:
            raise ValueError(f"{min(missing)} has no scores, but a posterior needs them for all that was compiled.")

    def _blocks(self, found: list[Pair], batched: bool, unpacker: Unpacker) -> list[Block]:
        layouts = [(Layout(self._catalogue, pair.members, pair.shape), pair) for pair in stacked(found, batched)]
        numbers = [number for layout, _ in layouts for number in layout.numbers]
        if len(set(numbers)) < len(numbers):
            twice = self._rules.names[Counter(numbers).most_common(1)[0][0]]
            advice = "stack the items along a leading axis" if batched else "multiply two independent readings into one"
            raise ValueError(f"{twice} has two rows of scores. List it once, and {advice}.")
        if max(numbers, default=-1) >= self._rules.n_scorable:
            raise ValueError(
                f"{self._rules.names[max(numbers)]} has scores, but the problem was not compiled for it. "
                "List it in compile(model, variables)."
            )
        return [block for layout, pair in layouts for block in blocks(layout, pair.data, batched, unpacker, pair.keyed)]

    def _goal(self, options: Options) -> Goal:
        unique, seconds = options.get("unique"), options.get("time_limit")
        if unique is None or isinstance(unique, int | np.bool_):
            targets = self._everything if unique else None
        else:
            members = flatten(list(unique) if isinstance(unique, set) else unique)[0]
            targets = np.zeros_like(self._everything)
            targets[self._catalogue.numbers([member for member in members if not isinstance(member, Text)])] = True
            for text in [member for member in members if isinstance(member, Text)]:
                self._catalogue.check_text(text)
                targets |= self._everything & np.array(
                    [owner(v) == text for v in self._catalogue.variables], dtype=bool
                )
        if seconds is not None and not (isinstance(seconds, int | float | np.number) and seconds > 0):
            raise ValueError(f"time_limit must be a positive number of seconds or None, not {seconds!r}.")
        return Goal(targets, seconds, whole_number("max_rounds", options.get("max_rounds", _PLAIN.max_rounds), 0))


class Parsed(NamedTuple):
    """What the function `solve` hands to a cached problem, which holds only copies of the variables and factors.

    It has the scores in pairs, and the caller's own objects for the results to name.
    """

    pairs: list[Pair]
    factors: tuple[Factor, ...]
    scored: Sequence[Any]
    start: float
    """When the call began, by `time.perf_counter`."""


def whole_number(name: str, value: Any, least: int) -> int:
    """An argument that must be an integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return operator.index(value)
