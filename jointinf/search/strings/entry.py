"""Open the stream of a text's strings, or find the best string of each item of a batch."""

from collections.abc import Mapping, Sequence
from typing import Any

from jointinf.deadline import Deadline
from jointinf.frames import Frames
from jointinf.search.strings.batch import easy
from jointinf.search.strings.decoder import Decoder
from jointinf.search.strings.listed import Listed
from jointinf.search.strings.stream import WORK, Outcome, StringStream
from jointinf.text import Text


def strings(text: Text, scores: Any, item: int | None = None) -> StringStream:
    """Check one item's scores, and open the stream of its strings. `item` is what errors call it."""
    where = text.name if item is None else f"{text.name} in item {item}"
    if isinstance(scores, Frames):
        return Decoder(text, scores, where)
    if isinstance(scores, Mapping):
        return Listed(text, scores, where)
    first, advice = scores[0] if isinstance(scores, list | tuple) and scores else None, ""
    if isinstance(first, Frames | Mapping):
        advice = " For several lines, use solve_batch."
    elif isinstance(first, list | tuple) and len(first) == 2 and isinstance(first[0], str):
        advice = " For pairs of a string and its probability, pass dict(pairs)."
    raise TypeError(
        f"The scores of {where} must be Frames(output, labels=...) or a dict from strings to probabilities, "
        f"not a {type(scores).__name__}.{advice}"
    )


def items_of(text: Text, scores: Any) -> list[Any]:
    """Each item's scores in a batch."""
    if isinstance(scores, Frames) and scores.items is not None:
        return scores.split()
    if isinstance(scores, Frames | Mapping | str) or hasattr(scores, "shape"):
        raise TypeError(
            f"In a batch the scores of {text.name} are a list with Frames or a dict for each item, "
            "or one Frames with an item axis."
        )
    # A model's output for one image may keep its item axis.
    return [part.split()[0] if isinstance(part, Frames) and part.items == 1 else part for part in scores]


def best_of_each(
    text: Text, items: Sequence[Any], time_limit: float | None = None, work: float = WORK, first: int = 0
) -> list[Outcome]:
    """`strings(text, scores).best(...)` for each item. The limits are an item's, and errors count from `first`."""
    return [
        Outcome("optimal", candidate) if candidate else strings(text, scores, item).best(Deadline(time_limit), work)
        for item, (scores, candidate) in enumerate(zip(items, easy(text, items, work), strict=True), first)
    ]
