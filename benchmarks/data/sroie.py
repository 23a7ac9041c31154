"""PP-OCRv6's output on the barcodes, dates and payments of SROIE's receipts, as scanned and 8 pixels high."""

import itertools
import re
import sys
from typing import NamedTuple

from ocr_lines import load, read, recogniser
from PIL import Image

import jointinf as ji

BARCODE, DATE = ji.fields.ean13(), ji.fields.date("%d/%m/%Y", years=range(2000, 2100))


class Line(NamedTuple):
    text: str
    left: int
    top: int
    right: int
    bottom: int


def make(data, boxes, images):
    crops, truth = ({kind: [] for kind in ("ean", "date", "change")} for _ in range(2))
    for file in sorted(boxes.glob("*.csv")):
        if not (path := images / f"{file.stem}.jpg").exists():
            sys.exit(f"{path} is missing: it is the scan that {file} transcribes.")
        scan = load(path).convert("L")
        for kind, item in items(lines_of(file)):
            crops[kind] += [scan.crop(line[1:]) for line in item]
            truth[kind].append([line.text for line in item])
    net = recogniser()
    for kind, lines in crops.items():
        if not lines:
            sys.exit(f"No receipt in {boxes} has lines for sroie_{kind}. It should hold all of SROIE's .csv files.")
        read(net, lines, truth[kind], data / f"ctc/sroie_{kind}_scan.npz")
        read(net, map(shrunk, lines), truth[kind], data / f"ctc/sroie_{kind}_8px.npz")


def lines_of(file):
    """A row is x and y of four corners, and then the transcription."""
    lines = []
    for row in filter(str.strip, file.read_text("latin-1").split("\n")):
        *corners, text = row.split(",", 8)
        xs, ys = ([int(value) for value in corners[axis::2]] for axis in (0, 1))
        lines.append(Line(text.strip(), min(xs), min(ys), max(xs), max(ys)))
    return lines


def items(lines):
    """A receipt's barcodes and dates, and its first total, cash and change that add up."""
    for line in lines:
        for kind, field in ("ean", BARCODE), ("date", DATE):
            if field.unmet(line.text) is None:
                yield kind, [line]
    for payment in itertools.product(*(beside(word, lines) for word in ("TOTAL", "CASH", "CHANGE"))):
        total, cash, change = (int(line.text.replace(".", "")) for line in payment)
        if total + change == cash and len(set(payment)) == 3:
            yield "change", payment
            return


def beside(word, lines):
    """The amounts to the right of a label that has the word, and level with it."""
    return [
        line
        for label in lines
        if word in label.text.upper()
        for line in lines
        if re.fullmatch(r"\d+\.\d\d", line.text)
        and line.left > label.left
        and label.top <= (line.top + line.bottom) / 2 <= label.bottom
    ]


def shrunk(image):
    return image.resize((max(1, round(image.width * 8 / image.height)), 8), Image.Resampling.BILINEAR)
