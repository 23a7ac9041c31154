"""Take the scores of texts, and the candidates of variables that have no slots, out of a call's pairs."""

import math
from collections.abc import Mapping, Sequence
from itertools import count, islice
from typing import Any, NamedTuple, Self

import numpy as np

from jointinf.frames import Frames
from jointinf.inputs.blocks import Block, Layout, blocks, observed_mask
from jointinf.inputs.costs import MAX_ROW_SUM, Evidence
from jointinf.inputs.forms import Pair
from jointinf.inputs.unpack import Unpacker
from jointinf.model.catalogue import Catalogue
from jointinf.model.form import Rules
from jointinf.model.menus import Menu
from jointinf.model.snapshot import too_wide
from jointinf.model.variants import WIDE
from jointinf.scores import Scores, raw_of
from jointinf.text import Text


class Row(NamedTuple):
    """One variable's checked candidates, by falling log-probability, and that of every other value."""

    values: list[int]
    logs: list[float]
    rest: float


class Choice(NamedTuple):
    """What each item says of one text, or of one variable without slots."""

    subject: Any
    scores: Sequence[Any]
    """`Frames` or a dict for a text, a `Row` for a variable; None where it has none."""
    given: Sequence[str | None] | None = None

    def part(self, items: slice) -> Self:
        return type(self)(self.subject, self.scores[items], self.given and self.given[items])

    def menu(self, item: int, label: int | None, numbers: Mapping[str, int], top_k: int | None) -> Menu | None:
        """One item's options. `label` is what errors call the item, and `numbers` has the model's variables."""
        subject, scores = self.subject, self.scores[item]
        if isinstance(subject, Text):
            from jointinf.search.strings.menu import Strings

            parts = {name: numbers[name] for name in subject.spelling.names() if name in numbers}
            return Strings(subject, scores, self.given[item] if self.given else None, parts, label, top_k)
        if scores is None:
            return None
        values, logs, rest = scores
        if top_k is not None and rest > -math.inf and top_k > len(values):
            # As in a row over the whole domain, ties go to the lowest values.
            listed = set(values)
            more = list(islice((x for x in range(subject.lb, subject.ub + 1) if x not in listed), top_k - len(values)))
            values, logs = values + more, logs + [rest] * len(more)
        menu = Menu(subject.name, numbers[subject.name], values, logs, rest)
        menu.top_k = top_k
        return menu


def lists_candidates(data: Any) -> bool:
    """Whether scores name a few values, and do not run over a whole wide domain."""
    if isinstance(data, Scores):
        if data.values is not None:
            return len(data.values) <= WIDE
        data = raw_of(data)
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return isinstance(data, Mapping) and len(data) <= WIDE


class Chooser:
    """Reads the pairs of one call that concern a text or a variable without slots."""

    def __init__(self, rules: Rules, catalogue: Catalogue, slotless: set[str], batched: bool, unpacker: Unpacker):
        self._rules, self._catalogue, self._slotless = rules, catalogue, slotless
        self._batched, self._unpacker = batched, unpacker
        self.choices: dict[str, Choice] = {}
        self.blocks: list[Block] = []

    def scores(self, found: list[Pair]) -> list[Pair]:
        """Note the choices among some scores, and return the pairs that are left."""
        left = []
        for pair in found:
            if not any(isinstance(m, Text) or getattr(m, "name", None) in self._slotless for m in pair.members):
                left.append(pair)
            elif (columns := self._columns(pair)) is None:
                self._table(pair, self._batched, None)
            else:
                left += self._members(pair, columns)
        return left

    def facts(self, found: list[Pair], items: int | None) -> list[Pair]:
        """Note the given strings, and return the pairs that are left."""
        left = []
        for pair in found:
            if not any(isinstance(member, Text) for member in pair.members):
                left.append(pair)
                continue
            table: Any = np.ma.filled(np.ma.array(pair.data, dtype=object), "\0")
            if table.shape != pair.shape and (items is None or table.shape != (items, *pair.shape)):
                wanted = pair.shape if items is None else (items, *pair.shape)
                raise ValueError(f"given for {pair.members[0].name} has the shape {table.shape}, but needs {wanted}.")
            table = np.broadcast_to(
                table.reshape(-1, len(pair.members)), (1 if items is None else items, len(pair.members))
            )
            for member, column in zip(pair.members, table.T.tolist(), strict=True):
                if isinstance(member, Text):
                    self._give(member, [None if isinstance(x, str) and x == "\0" else x for x in column])
                else:
                    left.append(Pair([member], (), column[0] if items is None else column))
        return left

    def _give(self, text: Text, strings: list[Any]) -> None:
        self._catalogue.check_text(text)
        if text.name in self._catalogue.spelt:
            raise ValueError(
                f"{text.name} is given, but the problem was not compiled for it. List it in compile(model, variables)."
            )
        choice = self.choices.get(text.name, Choice(text, [None] * len(strings)))
        if choice.given is not None:
            raise ValueError(f"given has two entries for {text.name}.")
        for item, (string, scores) in enumerate(zip(strings, choice.scores, strict=True)):
            if not isinstance(string, str) and (string is not None or scores is None):
                where = f" in item {item}" * self._batched
                raise TypeError(f"given{where} sets {text.name} to {string!r}, but a text takes a string.")
        self.choices[text.name] = choice._replace(given=strings)

    def _add(self, subject: Any, scores: Sequence[Any]) -> None:
        if subject.name in self.choices:
            raise ValueError(f"{subject.name} has two rows of scores. List it once.")
        self.choices[subject.name] = Choice(subject, scores)

    def _columns(self, pair: Pair) -> list[Any] | None:
        """Each member's own scores, for all items in a batch. None if they are one table of numbers."""
        data = pair.data
        if isinstance(data, Scores) and not any(isinstance(member, Text) for member in pair.members):
            data = raw_of(data)
        if not pair.shape:
            return [data]
        if self._batched:
            items = [_cells(item, pair.shape) for item in data] if isinstance(data, list | tuple) else [None]
            columns = None if any(item is None for item in items) else [list(c) for c in zip(*items, strict=True)]
            columns = [[] for _ in pair.members] if columns == [] else columns
        else:
            columns = _cells(data, pair.shape)
        if columns is None and any(isinstance(member, Text) for member in pair.members):
            raise ValueError(
                f"It is unclear which scores belong to which of {pair.members}. Pass a dict, {{text: scores, ...}}"
                + (", with a list of all items' scores for each." if self._batched else ".")
            )
        return columns

    def _members(self, pair: Pair, columns: list[Any]) -> list[Pair]:
        batched, left, mask = self._batched, [], None
        whole = pair.data if isinstance(pair.data, Scores) else None
        if whole is not None and whole.observed is not None:
            layout = Layout(self._catalogue, pair.members, pair.shape)
            if not isinstance(columns[0], list | tuple) and batched:
                self._table(pair, True, None)
                return []
            mask = observed_mask(whole.observed, layout, len(columns[0]) if batched else 1, batched, self._unpacker)
        for place, member, column in zip(count(), pair.members, columns):
            observed = None if mask is None else mask[:, place] if batched else mask[0, place]
            if isinstance(member, Text):
                self._catalogue.check_text(member, scored=True)
                self._add(member, text_scores(member, column, batched))
            elif getattr(member, "name", None) not in self._slotless:
                left.append(Pair([member], (), _like(whole, column, observed)))
            elif batched and not isinstance(column, list | tuple):
                self._table(Pair([member], (), _like(whole, column, observed)), True, None)
            else:
                self._catalogue.numbers([member])
                rows = [
                    self._row(member, _like(whole, row, None), item) if mask is None or mask[item, place] else None
                    for item, row in enumerate(column if batched else [column])
                ]
                self._add(member, rows)
        return left

    def _row(self, variable: Any, scores: Any, item: int) -> Row | None:
        data, floor = (scores.probs, scores.floor) if isinstance(scores, Scores) else (scores, 0.0)
        plain = type(data) is dict and (data is scores or scores.values is None is scores.observed)
        if plain and not data:
            return _sorted({}, variable, floor)
        plain = plain and set(map(type, data)) == {int} and set(map(type, data.values())) <= {float, np.float64}
        # The usual row needs no arrays. NaN fails the test of the sum.
        if plain and 0 < sum(data.values()) <= MAX_ROW_SUM and min(data.values()) >= 0:
            return _sorted({value: math.log(p) for value, p in data.items() if p}, variable, floor)
        return self._table(Pair([variable], (), scores), False, [item] if self._batched else None, False)

    def _table(self, pair: Pair, batched: bool, items: Sequence[int] | None, note: bool = True) -> Row | None:
        """Read scores in any other form, as blocks. Returns the last row."""
        rows: dict[int, list[Row | None]] = {}
        variables, last = self._catalogue.variables, None
        data = pair.data.probs if isinstance(pair.data, Scores) and pair.data.values is None else pair.data
        if isinstance(data, np.ndarray) and data.dtype.kind == "f" and data.shape[-1:] > (WIDE,):
            raise too_wide(next(member for member in pair.members if member.name in self._slotless))
        for block in blocks(Layout(self._catalogue, pair.members, pair.shape), pair.data, batched, self._unpacker):
            numbers = block.domain.numbers.tolist()
            if numbers[0] < self._rules.n_scorable:
                self.blocks.append(block)
                continue
            if block.values is None:
                raise too_wide(variables[numbers[0]])
            evidence = Evidence([], None, None, False, range(len(block.data)) if batched else items)
            rows |= {number: [None] * len(block.data) for number in numbers}
            for item, number, logs in evidence.logarithms(self._rules, block):
                merged: dict[int, float] = {}
                for value, log in zip(block.values, logs, strict=True):
                    merged[value] = float(np.logaddexp(merged[value], log)) if value in merged else log
                rows[number][item] = last = _sorted(merged, variables[number], block.floor)
        for number, own in rows.items() if note else ():
            self._add(variables[number], own)
        return last


def text_scores(text: Text, scores: Any, batched: bool) -> list[Any]:
    """Each item's scores of a text."""
    from jointinf.search.strings.entry import items_of

    items = items_of(text, scores) if batched else [scores]
    # Elsewhere None stands for a text that is only given.
    for item, own in enumerate(items):
        if own is None:
            where = f" in item {item}" * batched
            raise TypeError(f"The scores of {text.name}{where} are None. For a line that was not read, pass {{}}.")
    return items


def _cells(data: Any, shape: tuple[int, ...]) -> list[Any] | None:
    """The entries of nested lists of that shape, if it is one."""
    cells = [data]
    for size in shape:
        parts = [cell.split() if isinstance(cell, Frames) else cell for cell in cells]
        if not all(isinstance(part, list | tuple) and len(part) == size for part in parts):
            return None
        cells = [cell for part in parts for cell in part]
    return cells


def _like(whole: Scores | None, data: Any, observed: Any) -> Any:
    """A part of some scores, with the settings of the whole."""
    if whole is None:
        return data
    kind = "logits" if whole.probs is None else "probs"
    return Scores(**{kind: data}, values=whole.values, observed=observed, floor=whole.floor)


def _sorted(logs: dict[int, float], variable: Any, floor: float) -> Row:
    rest, low, high = math.log(floor) if floor else -math.inf, variable.lb, variable.ub
    kept = sorted([(-max(log, rest), x) for x, log in logs.items() if low <= x <= high and max(log, rest) > -math.inf])
    return Row([value for _, value in kept], [-cost for cost, _ in kept], rest)
