"""Open the stream of a text's strings, and split a batch into its items."""

from collections.abc import Mapping
from typing import Any

from jointinf.frames import Frames
from jointinf.search.strings.decoder import Decoder
from jointinf.search.strings.listed import NBest
from jointinf.search.strings.stream import StringStream
from jointinf.text import Text


def strings(text: Text, scores: Any, item: int | None = None) -> StringStream:
    """Check one item's scores, and open the stream of its strings. `item` is what errors call it."""
    where = text.name if item is None else f"{text.name} in item {item}"
    if isinstance(scores, Frames):
        return Decoder(text, scores, where)
    if isinstance(scores, Mapping):
        return NBest(text, scores, where)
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
