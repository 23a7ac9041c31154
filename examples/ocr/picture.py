"""Draw each item's lines above the greedy reading, the answer under the rules, and its confidence."""

import math
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

THRESHOLD = 0.99
FIT = -8
"""The least log-likelihood. Confidence compares allowed strings only, so it can be high on a line that holds none."""
INK, FAINT, PAPER = "#1f2328", "#59636e", "#f3f5f7"
MISREAD, CORRECTED, DOUBTED = "#c62828", "#1b7837", "#a15c00"
TINT = {MISREAD: "#ffd7d5", CORRECTED: "#c5edcf"}

# In points, from the top left.
COLUMNS, GUTTER, WIDTH, HEIGHT, GAP, HEADING = 4, 70, 172, 80, 6, 23
ROWS = {"scan": 16, "greedy": 38, "jointinf": 54, "confidence": 70}
ADVANCE = 0.602
"""The width of a character of DejaVu Sans Mono, over its size."""


class Card(NamedTuple):
    """One item. The lists have an entry for each of its lines."""

    images: list
    greedy: list[str]
    ours: list[str]
    confidence: float
    log_likelihood: float
    misprinted: bool
    truth: list[str] | None

    @property
    def wrong(self):
        return self.truth not in (None, self.ours)

    @property
    def accepted(self):
        return self.confidence >= THRESHOLD and self.log_likelihood >= FIT and not self.misprinted

    @property
    def verdict(self):
        """The confidence, rounded down as it is a lower bound, and what to do with the item."""
        action = "accept" if self.accepted else "misprint?" if self.misprinted else "review"
        return f"{math.floor(self.confidence * 1000) / 1000:.3f}  {action}{' (wrong)' * self.wrong}"


def draw_cards(path: Path, sections: dict[tuple[str, str], list[Card]], note: str) -> None:
    """Save the cards of each section, whose key is a kind of item and its rule."""
    rows = sum(math.ceil(len(cards) / COLUMNS) for cards in sections.values())
    columns = min(COLUMNS, max(2, *map(len, sections.values())))
    width, height = GUTTER + columns * (WIDTH + GAP), rows * (HEIGHT + GAP) + len(sections) * HEADING + 22
    figure = Figure(figsize=(width / 72, height / 72))
    axes, top = figure.add_axes((0, 0, 1, 1)), 0
    for (kind, rule), cards in sections.items():
        title = axes.text(GUTTER, top + 17, f"{kind.capitalize()}s", size=12, weight="bold", color=INK)
        axes.annotate(f"   {rule}", (1, 0), xycoords=title, size=10.5, color=FAINT, va="bottom")
        top += HEADING
        for start in range(0, len(cards), COLUMNS):
            for label, y in ROWS.items():
                axes.text(GUTTER - 7, top + y, label, size=10, color=FAINT, ha="right", va="center_baseline")
            for column, card in enumerate(cards[start : start + COLUMNS]):
                _draw_card(axes, GUTTER + column * (WIDTH + GAP), top, card)
            top += HEIGHT + GAP
    axes.text(GUTTER, top + 12, f"Accepted from {THRESHOLD}. {note}", size=9.5, color=FAINT)
    axes.set(xlim=(0, width), ylim=(height, 0), aspect="auto")
    axes.set_axis_off()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=144)


def _draw_card(axes, left, top, card):
    axes.add_patch(FancyBboxPatch((left, top), WIDTH, HEIGHT, "round,pad=0,rounding_size=5", color=PAPER, zorder=-1))
    room = (WIDTH - 6) / len(card.images)
    size = min(12.5, (room - 7) / ADVANCE / max(map(len, card.greedy + card.ours)))
    for at, (image, greedy, ours) in enumerate(zip(card.images, card.greedy, card.ours, strict=True)):
        x, y = left + 3 + room * (at + 0.5), top + ROWS["scan"]
        scale = min((room - 9) / image.width, (23 if len(card.images) == 1 else 18) / image.height) / 2
        across, down = image.width * scale, image.height * scale
        axes.imshow(image, extent=(x - across, x + across, y + down, y - down), interpolation="lanczos")
        truth = card.truth[at] if card.truth else ours
        _spell(axes, x, top + ROWS["greedy"], greedy, size, FAINT, dict.fromkeys(_differing(greedy, truth), MISREAD))
        marks = dict.fromkeys(_differing(ours, greedy), CORRECTED) | dict.fromkeys(_differing(ours, truth), MISREAD)
        _spell(axes, x, top + ROWS["jointinf"], ours, size, INK, marks)
    colour = MISREAD if card.wrong else CORRECTED if card.accepted else DOUBTED
    x, y = left + WIDTH / 2, top + ROWS["confidence"]
    axes.text(x, y, card.verdict, size=10, color=colour, ha="center", va="center_baseline")


def _differing(string, other):
    """The places in `string` that have no match in `other`."""
    if len(string) == len(other):
        return [at for at, pair in enumerate(zip(string, other, strict=True)) if pair[0] != pair[1]]
    edits = SequenceMatcher(None, string, other).get_opcodes()
    return [at for edit, start, stop, *_ in edits if edit != "equal" for at in range(start, stop)]


def _spell(axes, centre, y, string, size, colour, marks):
    step = ADVANCE * size
    for at, character in enumerate(string):
        x, style = centre + step * (at - len(string) / 2), {"color": colour}
        if at in marks:
            axes.add_patch(FancyBboxPatch((x, y - 7), step, 14, "round,pad=0,rounding_size=2", color=TINT[marks[at]]))
            style = {"color": marks[at], "weight": "bold"}
        axes.text(x, y + 0.36 * size, character, size=size, family="DejaVu Sans Mono", **style)
