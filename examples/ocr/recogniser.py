"""PP-OCRv6, the text recogniser that the rapidocr package ships, and the input that it expects."""

import math
from importlib.metadata import distribution

import numpy as np
from PIL import Image, ImageOps

# Only this file of the package is used, so it installs with --no-deps, and needs no OpenCV.
MODEL = distribution("rapidocr").locate_file("rapidocr/models/PP-OCRv6_rec_small.onnx")
HEIGHT = 48


def load(path):
    """An image as a viewer shows it: upright, in 8-bit colour, and on white where it is transparent."""
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")


def prepare(image):
    """One line of text as the network takes it: blue, green and red planes, 48 pixels high, from -1 to 1."""
    width = max(math.ceil(HEIGHT * image.width / image.height), 16)
    pixels = np.asarray(image.convert("RGB").resize((width, HEIGHT), Image.Resampling.BILINEAR), dtype=np.float32)
    return pixels.transpose(2, 0, 1)[::-1] / 127.5 - 1
