"""The OCR example, on its shipped lines and on a user's own; and the misprint count, in miniature."""

import re
import subprocess
import sys
from collections import Counter

import numpy as np
from matplotlib.image import imread
from PIL import Image

from conftest import ROOT

DATA = ROOT / "examples/ocr/data"
ROW = re.compile(r"^(barcode|date|payment) +(.*) -> (.*?) +([01]\.\d{3})  (.*)$", re.MULTILINE)


def run(folder, *args, script="examples/ocr/demo.py"):
    return subprocess.run([sys.executable, ROOT / script, *args], cwd=folder, capture_output=True, text=True)


def rows(done):
    assert done.returncode == 0, done.stderr
    return ROW.findall(done.stdout)


def test_the_demo_mends_the_shipped_lines_and_does_not_accept_its_one_miss(tmp_path):
    found = rows(run(tmp_path))
    truth = Counter(path.stem.split("_")[-1].replace("-", "/") for path in DATA.glob("*.png"))
    assert truth - Counter(text for row in found for text in row[2].split()) == {"112.45": 2}
    assert [(row[2], row[4]) for row in found if "wrong" in row[4]] == [("112.46 112.46 0.00", "review (wrong)")]
    assert sum(greedy != ours for _, greedy, ours, *_ in found) >= 10
    assert imread(tmp_path / "out/ocr.png").std() > 0


def test_the_demo_takes_a_users_own_images_as_a_viewer_shows_them(tmp_path):
    grey = np.asarray(Image.open(DATA / "ean_000_line_9557031100236.png"))
    Image.fromarray(np.dstack([0 * grey] * 3 + [255 - grey])).save(tmp_path / "transparent.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.tif")
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.fromarray(np.rot90(grey)).save(tmp_path / "phone.jpg", exif=turned, quality=95)
    Image.new("L", (9, 30), "white").save(tmp_path / "narrow.png")
    names = "transparent.png", "deep.tif", "phone.jpg", "narrow.png"
    done = run(tmp_path, *[f"--barcode={name}" for name in names], "--picture", "mine.png")
    assert [(row[2], row[4]) for row in rows(done)] == [("9557031100236", "accept")] * 3
    assert "narrow.png: " in done.stdout
    assert imread(tmp_path / "mine.png").std() > 0


def test_the_demo_does_not_accept_a_line_in_another_format_however_confident(tmp_path):
    done = run(tmp_path, "--date", DATA / "date_000_line_25-12-2018.png", "--date-format", "%m/%d/%Y")
    [(_, greedy, ours, confidence, action)] = rows(done)
    assert (greedy != ours, float(confidence) > 0.99, action) == (True, True, "review")


def test_clean_misprints_are_reported_only_with_the_option(tmp_path):
    done = run(tmp_path, "--valid", "2", "--misprinted", "2", script="benchmarks/ocr_misprints.py")
    assert done.returncode == 0, done.stderr
    assert "| barcode, clean | `misprint=0.02` | 9,800 | 0 | 2, 0, 0 | 0, 2 |" in done.stdout
    assert re.search(r"barcode, clean \| no `misprint` .* \| 2, 0, 0 \| \d, 0 \|", done.stdout)
