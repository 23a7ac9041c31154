"""Lines for the OCR benchmarks: read stored recogniser output, and make more by printing text and reading it back."""

import sys
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

import jointinf as ji

sys.path.append(str(Path(__file__).parents[1] / "examples/ocr"))
from recogniser import MODEL, load, prepare
from samples import shipped

__all__ = ["ALPHABET", "Lines", "load", "prepare", "printed", "read", "recogniser", "shipped", "stored"]

ALPHABET = ["", *map(chr, range(32, 127)), "\ufffd"]
"""The blank, printable ASCII, and one column for all of the recogniser's other classes."""

FONTS = [
    Path(matplotlib.get_data_path(), f"fonts/ttf/DejaVu{face}.ttf") for face in ("SansMono", "Sans", "SansMono-Bold")
]


class Lines(NamedTuple):
    """For each item, the probabilities of each of its lines, and the true strings."""

    probs: list[list[np.ndarray]]
    truth: list[list[str]]


def stored(path, count=None):
    """The first items of a file in the format of the data folder's `ctc/`."""
    with np.load(path) as file:
        assert file["alphabet"].tolist() == ALPHABET
        lines, truth = np.split(np.exp(file["logp"].astype(np.float32)), file["offsets"][1:-1]), file["truth"]
    width = truth.shape[1]
    return Lines([lines[at : at + width] for at in range(0, len(lines), width)][:count], truth[:count].tolist())


def recogniser(threads=None):
    return ji.OnnxClassifier(MODEL, output="probs", threads=threads)


def printed(text, rng, height, blur, noise):
    """Black text on white in a random font, shrunk to `height` pixels, then blurred and speckled."""
    font = ImageFont.truetype(FONTS[rng.integers(len(FONTS))], 40)
    image = Image.new("L", (int(font.getlength(text)) + 20, 52), 255)
    ImageDraw.Draw(image).text((10, 3), text, fill=0, font=font)
    image = image.resize((round(image.width * height / image.height), height), Image.Resampling.LANCZOS)
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(blur))) + rng.normal(0, noise, image.size[::-1])
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def read(net, images, truth, path):
    """Run the recogniser on some lines, and write a file that `stored` reads. An item's truth may be several lines."""
    lines, columns = [], None
    for image in images:
        frames = net.frames(prepare(image))
        columns = columns or [frames.vocabulary.labels.index(label) for label in ALPHABET[:-1]]
        kept = frames.data[:, columns]
        lines.append(np.column_stack([kept, 1 - kept.sum(1)]).clip(1e-30))
    path.parent.mkdir(parents=True, exist_ok=True)
    offsets, logp = np.cumsum([0, *map(len, lines)]), np.log(np.concatenate(lines)).astype(np.float16)
    np.savez_compressed(path, logp=logp, offsets=offsets, truth=np.reshape(truth, (len(truth), -1)), alphabet=ALPHABET)
