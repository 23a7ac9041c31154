"""Match scores to their variables: check shapes, and cut them into blocks with one domain each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from cpmpy.expressions.core import Expression
from numpy.typing import NDArray

from jointinf.inputs import advice
from jointinf.inputs.columns import column_values, listed_values
from jointinf.inputs.forms import Pair
from jointinf.inputs.names import Target
from jointinf.inputs.tables import Header
from jointinf.inputs.unpack import UnevenRows, Unpacked, Unpacker
from jointinf.labels import Labels, misplaced
from jointinf.model.catalogue import Catalogue
from jointinf.runtime.arrays import Bools, Ints, as_array, is_plain
from jointinf.scores import Scores

NOT_FLAGS = "observed must hold Booleans, one for each variable, such as `board > 0`."


class Domain(NamedTuple):
    """The variables of a layout that have the same bounds and labels."""

    places: Ints | None
    """Their positions in the layout; None if they are all of it."""
    numbers: Ints
    low: int
    size: int


class Layout:
    """Some scorable variables in the caller's arrangement."""

    def __init__(self, catalogue: Catalogue, members: list[Any], shape: tuple[int, ...]) -> None:
        self.members, self.shape = members, shape
        self.numbers = catalogue.numbers(members)
        numbers = np.array(self.numbers, dtype=np.int64)
        self.boolean = bool(catalogue.boolean.take(numbers).all())
        places = defaultdict(list)
        for place, member in enumerate(members):
            places[member.lb, member.ub, catalogue.labels[self.numbers[place]]].append(place)
        whole = len(places) == 1
        self.domains = [
            Domain(None if whole else np.array(at), numbers if whole else numbers[at], low, high - low + 1)
            for (low, high, _), at in places.items()
        ]
        self.examples: list[tuple[Any, Labels | None]] = [(members[at[0]], key[2]) for key, at in places.items()]
        """A variable of each domain, and its labels."""
        self.ruled = [labels for labels, own in catalogue.ruled.items() if not own.isdisjoint(self.numbers)]
        """The labels that rules were given for any of the variables."""


@dataclass(slots=True)
class Block:
    """Unread scores for variables of one domain, with a leading item axis."""

    domain: Domain
    data: NDArray[Any]
    """Of shape (items, ..., columns): the axes in between hold all of the layout's variables."""
    observed: Bools | None
    """Of shape (items, the layout's variables)."""
    values: Sequence[int] | None
    logits: bool
    boolean: bool
    """Whether the one column is P(true)."""
    floor: float
    labels: Labels | None = None
    """The labels that the scores bring for variables that have none."""

    def part(self, items: slice) -> Self:
        observed = None if self.observed is None else self.observed[items]
        return replace(self, data=self.data[items], observed=observed)


def with_labels(catalogue: Catalogue, parts: list[Block]) -> Catalogue:
    """The catalogue, with the labels that the scores bring."""
    for block in parts:
        if block.labels is not None:
            catalogue = catalogue.labelled(block.domain.numbers.tolist(), block.labels)
    return catalogue


def stacked(found: list[Pair], batched: bool) -> list[Pair]:
    """Join the plain rows of single variables into arrays, since each pair has a fixed cost."""
    if len(found) < 2:
        return found
    kept, groups = [], defaultdict(list)
    for pair in found:
        if pair.shape or (row := _plain_row(pair.data)) is None or row.ndim < batched:
            kept.append(pair)
        else:
            keys = tuple(pair.data) if type(pair.data) is dict else ()
            groups[row.shape, pair.members[0].is_bool(), keys].append((pair, row))
    for (_, _, keys), group in groups.items():
        members, rows = [pair.members[0] for pair, _ in group], np.array([row for _, row in group])
        data = Unpacked(rows.swapaxes(0, 1) if batched else rows, list(keys) or None)
        kept.append(Pair(members, (len(members),), data) if len(group) > 1 else group[0][0])
    return kept


def _plain_row(data: Any) -> NDArray[Any] | None:
    """The numbers of a row that has no mask and no labels, unless as the keys of a dict."""
    keyed = type(data) is dict and not any(isinstance(key, Expression) for key in data)
    entries = list(data.values()) if keyed else data
    try:
        if type(entries) in (list, tuple) and is_plain(entries):
            row = np.asarray(entries)
        elif isinstance(entries, np.ndarray | float | np.floating) or hasattr(entries, "detach"):
            row = as_array(entries)
        else:
            return None
    except ValueError:
        return None
    if type(row) is not np.ndarray or row.dtype.kind not in "fiub":
        return None
    return np.moveaxis(row, 0, -1) if keyed and row.ndim > 1 else row


def blocks(layout: Layout, scores: Any, batched: bool, unpacker: Unpacker, keyed: bool = False) -> list[Block]:
    """Check that scores fit their variables. `keyed` says that the variables were a key in a dict."""
    members, shape = layout.members, layout.shape
    if not members:
        return []
    data, logits, values, observed, floor, names = scores, False, None, None, 0.0, None
    if isinstance(scores, Scores):
        logits = scores.probs is None
        data, values, observed = scores.logits if logits else scores.probs, scores.values, scores.observed
        floor = scores.floor
    if type(data) is not np.ndarray or data.dtype.kind not in "fiub":
        data, names = _numbers(layout, data, values, logits, batched, unpacker)
    item = data.shape[1:] if batched else data.shape
    if keyed and (advice.is_table(members, item) or (len(item) == 1 < len(members) and _name_combinations(names))):
        raise advice.table_for_rows(members)
    plain = values is None and (names is None or (isinstance(names, Header) and str(names[0]).lower() != "false"))
    if boolean := layout.boolean and plain and data.ndim >= batched and item in (shape, (*shape, 1)):
        data = data[..., None] if item == shape else data
    elif not item or item[:-1] != shape:
        raise advice.wrong_shape(members, shape, data.shape, batched)
    data = data if batched else data[None]
    mask = None if observed is None else observed_mask(observed, layout, len(data), batched, unpacker)
    if logits and not boolean:
        _check_not_probabilities(data, mask, members[0])
    if values is not None:
        values = listed_values(values, names)
    parts, width = [], data.shape[-1]
    for at, domain in enumerate(layout.domains):
        variable, labels = layout.examples[at]
        columns = None if boolean or (values is None is names) else column_values(values, names, variable, labels)
        if columns is None and not boolean and domain.size != width:
            raise advice.wrong_width(variable, labels, width)
        if columns is not None and (len(columns) != width or not width):
            raise ValueError(f"values names {len(columns)} columns, but the row of {variable.name} has {width}.")
        brought = values if labels is None and type(values) is Labels else None
        for ruled in layout.ruled:
            if brought is not None and (name := misplaced(brought, ruled)) is not None:
                raise ValueError(
                    f"values has the label {name!r} for the value {brought[name]}, but a rule on {variable.name} was "
                    f"given it for {ruled[name]}. Make the variables with the rule's Labels: labels.variables(n)."
                )
        parts.append(Block(domain, data, mask, columns, logits, boolean, floor, brought))
    return parts


def _name_combinations(names: list[Any] | None) -> bool:
    return any(isinstance(name, tuple) for name in names or ())


def _numbers(layout: Layout, raw: Any, values: Any, logits: bool, batched: bool, unpacker: Unpacker) -> Unpacked:
    """The scores as real numbers, with NaN for what is masked."""
    classes = values if isinstance(values, Labels) else layout.examples[0][1]
    name = layout.members[0].name
    try:
        data, names = unpacker.unpack(
            raw, Target(layout.members, layout.shape, batched, True, classes, -np.inf if logits else 0.0)
        )
    except UnevenRows:
        lengths = " For items of different lengths use solve_ragged." * batched
        raise ValueError(
            f"The rows of scores for {name} and the others beside it differ in length. For variables with different "
            f"domains, give each its own: {{variable: row, ...}}.{lengths}"
        ) from None
    if data.dtype.kind in "fiub" and type(data) is np.ndarray:
        return Unpacked(data, names)
    try:
        if data.dtype.kind not in "fiubO":
            raise TypeError(f"they have the type {data.dtype}")
        return Unpacked(np.ma.filled(data.astype(np.float64), np.nan), names)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"The scores of {name} and the others beside it are not all real numbers: {error}. "
            "Mend that entry, or drop its column if that is no column of scores."
        ) from None


def _check_not_probabilities(logits: NDArray[Any], observed: Bools | None, variable: Any) -> None:
    """Refuse logits that are probabilities, which a second softmax would flatten."""
    if not logits.size:
        return
    # One number settles it for most logits.
    if not 0 <= logits.item(0 if observed is None else int(observed.argmax()) * logits.shape[-1]) <= 1:
        return
    rows = logits.reshape(-1, logits.shape[-1])
    for some in slice(1), slice(None):
        read = rows[some] if observed is None else rows[observed.ravel().nonzero()[0][some]]
        if not (read.min(initial=0) >= 0 and read.max(initial=0) <= 1):
            return
    # Rows of zeros are padding. A few true logits could come near 1 by chance, so they get no room for rounding.
    sums = read.sum(1, dtype=np.float64)
    if (read % 1).any() and (abs(sums[sums > 0] - 1) <= (0.011 if read.size >= 6 else 1e-6)).all():
        raise ValueError(
            f"Every row of logits for {variable.name} and the others beside it holds fractions that sum to 1, as "
            "probabilities do. Pass Scores(probs=...). If they are logits, subtract 1 from all, which changes nothing."
        )


def observed_mask(observed: Any, layout: Layout, items: int, batched: bool, unpacker: Unpacker) -> Bools:
    """`Scores.observed`, checked, with a row for each item."""
    mask = observed
    if type(mask) is not np.ndarray or mask.dtype != bool:
        mask = unpacker.flags(observed, Target(layout.members, layout.shape, batched), NOT_FLAGS)
    if mask.shape == layout.shape:
        row = mask.reshape(1, -1)
        return np.broadcast_to(row, (items, row.size)) if batched else np.asarray(row)
    if batched and mask.shape == (items, *layout.shape):
        return np.asarray(mask.reshape(items, len(layout.members)))
    wanted = (items, *layout.shape) if batched else layout.shape
    raise ValueError(f"observed has the shape {mask.shape}, but these variables need {wanted}.")
