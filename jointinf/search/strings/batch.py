"""The best string of each of many lines, with one call of the kernel for all that are easy."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jointinf.deadline import Deadline, TimeUp
from jointinf.frames import Frames
from jointinf.inputs import lines
from jointinf.search.strings import guides, kernels
from jointinf.search.strings.decoder import TURNS
from jointinf.search.strings.stream import ScoredString
from jointinf.search.strings.walk import PrefixWalk, candidates

if TYPE_CHECKING:
    from jointinf.text import Text

GROUP_LINES, GROUP_CELLS, GROUP_WORK = 256, 100_000, 50_000_000
"""The most lines, scores and table work of one call: few enough for the cache, and for Ctrl-C."""


def easy(text: "Text", scores: Sequence[Any], work: float, deadline: Deadline) -> list[ScoredString | None]:
    """Each item's best string, or None for one that needs a stream of its own. That includes every fault."""
    found: list[ScoredString | None] = [None] * len(scores)
    language, guide = text.language, guides.plain(text.language)
    if text.check is not None:
        return found
    for items in _groups(scores, guide.edges):
        parts = [scores[item].data for item in items]
        offsets = np.cumsum([0, *map(len, parts)])
        try:
            walk = PrefixWalk(
                language, guide, lines.added(scores[items[0]], np.concatenate(parts), language, ""), False, offsets
            )
        except ValueError:
            continue
        try:
            strings, numbers = walk.run(1, int(min(work, TURNS[0])), 2 * guide.edges * int(offsets[-1]), deadline)
        except TimeUp:
            break
        done = walk.counts[:, kernels.FOUND].nonzero()[0]
        for line, candidate in zip(done.tolist(), candidates(strings[done, 0], numbers[done, 0]), strict=True):
            found[items[line]] = candidate
    return found


def _groups(scores: Sequence[Any], edges: int) -> Iterator[list[int]]:
    """Runs of lines whose frames can be joined."""
    group: list[int] = []
    kind, cells, work = None, 0, 0
    for item, frames in enumerate(scores):
        if not isinstance(frames, Frames) or frames.data.ndim != 2:
            continue
        own = frames.vocabulary, frames.is_logits, frames.data.dtype
        if group and (own != kind or len(group) == GROUP_LINES or cells > GROUP_CELLS or work > GROUP_WORK):
            yield group
            group, cells, work = [], 0, 0
        group.append(item)
        kind, cells, work = own, cells + frames.data.size, work + edges * len(frames.data)
    if group:
        yield group
