"""The scripts that make the data folder, on tiny sources. What they write is read as the benchmarks read it."""

import gzip
import importlib
import lzma
import pickle
import runpy
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import jointinf as ji
from conftest import ROOT

LABELS = np.arange(20, dtype=np.uint8) % 10
SOLUTION = np.array([[(3 * row + row // 3 + column) % 9 + 1 for column in range(9)] for row in range(9)])


@pytest.fixture
def make(tmp_path, monkeypatch):
    """Write sources, given as text or bytes by name, and make some kinds from them. Returns the data folder."""
    for folder in "examples/cggd", "examples/visual_sudoku", "benchmarks", "benchmarks/data":
        monkeypatch.syspath_prepend(ROOT / folder)

    def make(kinds, files=()):
        for name, content in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        script("make").main([str(tmp_path), str(tmp_path / "data"), "--only", *kinds.split()])
        return tmp_path / "data"

    return make


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, data):
        monkeypatch.setattr(sys, "argv", [name, str(data)])
        runpy.run_path(str(ROOT / "examples" / name))
        return capsys.readouterr().out

    return run


script = importlib.import_module


def mnist_files():
    images = (255 * np.random.default_rng(0).integers(2, size=(10, 784))).astype(np.uint8)[LABELS]
    contents = {"images-idx3": bytes(16) + images.tobytes(), "labels-idx1": bytes(8) + LABELS.tobytes()}
    return {f"{part}-{k}-ubyte.gz": gzip.compress(v) for part in ("train", "t10k") for k, v in contents.items()}


def test_every_missing_source_is_named_before_anything_is_made(make, tmp_path):
    with pytest.raises(SystemExit, match=r"(?s)cora: .*tagged_references\.txt\n  imclef: .*_Test\.arff\ndocs/data"):
        make("mnist cora imclef", mnist_files() | {"ImCLEF07A_Train.arff": ""})
    assert not (tmp_path / "data").exists()


def test_the_manual_names_every_kind_and_source(make):
    page = (ROOT / "docs/data.md").read_text()
    for kind, (_, sources) in script("make").KINDS.items():
        assert f"`{kind}`" in page
        assert all(f"`{source}`" in page for source in sources)


def test_both_sets_of_boards_keep_their_digits(make, tmp_path):
    givens = SOLUTION * np.tri(9, dtype=int)
    (tmp_path / "sudoku").mkdir()
    for name, grid in ("features", givens), ("labels", SOLUTION):
        torch.save(torch.eye(10)[grid, 1:][None], tmp_path / f"sudoku/{name}.pt")
    line = ",".join("".join(map(str, grid.flat)) for grid in (givens, SOLUTION))
    files = sorted((make("satnet rrn", {"sudoku-hard/test.csv": line + "\n"}) / "sudoku").iterdir())
    assert [file.name for file in files] == ["rrn_test_18000.txt.gz", "satnet_10000.txt.gz"]
    for file in files:
        assert np.array_equal(script("boards").read_boards(file), [[givens], [SOLUTION]])


def test_the_cggd_corpora_load(make):
    corpora, rng = script("corpora"), np.random.default_rng(0)
    days = pd.DataFrame({"Date": pd.date_range("2013-12-27", periods=10), "high": rng.random(10), "low": range(10)})
    homes = pd.DataFrame(rng.random((10, 9)), columns=["Total Household Income", *corpora.EXPENSES])
    records = rng.integers(10, size=(2, 3073), dtype=np.uint8)
    files = {"Bias_correction_ucl.csv": days.to_csv(index=False), "Family Income and Expenditure.csv": homes.to_csv()}
    files |= {f"cifar-10-batches-bin/{name}.bin": records.tobytes() for name in ("data_batch_1", "test_batch")}
    data = make("mnist bias income cifar", files | mnist_files())
    assert corpora.mnist(data)[1].targets.tolist() == LABELS.tolist()
    assert corpora.bias_correction(data)[0].targets.shape == (8, 2)
    assert corpora.family_income(data)[0].targets.shape == (8, 8)
    for photos in corpora.cifar(data):
        assert photos.targets.tolist() == records[:, 0].tolist()
        assert np.allclose(photos.inputs.flatten(1), (records[:, 1:] / 255 - 0.5) / 0.25)


def test_the_lenets_stop_at_their_accuracies(make, monkeypatch):
    monkeypatch.setattr(script("lenets"), "ACCURACIES", {"poor": 0.2, "weak": 0.7})
    monkeypatch.setattr(script("lenets"), "RATE", 3e-4)
    monkeypatch.setattr(script("lenets"), "STEPS_A_CHECK", 1)
    data = make("lenets", mnist_files())
    poor, weak = (np.load(data / f"outputs/mnist_{name}.npz") for name in ("poor", "weak"))
    assert 0.2 <= np.mean(poor["logits"].argmax(1) == LABELS) < 0.7 <= np.mean(weak["logits"].argmax(1) == LABELS)
    assert (weak["labels"] == LABELS).all()
    assert weak["val_logits"].shape == (len(weak["val_labels"]), 10) == (4, 10)


def test_the_published_outputs_return_to_the_order_of_the_images(make):
    costs = np.random.default_rng(0).random((20, 10), np.float32)
    listed = lzma.compress(pickle.dumps([list(costs[digit::10]) for digit in range(10)]))
    outputs = np.load(make("strong", mnist_files() | {"MNIST_test_marginal.xz": listed}) / "outputs/mnist_strong.npz")
    assert (outputs["logits"] == -costs).all() and (outputs["labels"] == LABELS).all()
    with pytest.raises(pickle.UnpicklingError, match=r"not builtins\.print"):
        make("strong", {"MNIST_test_marginal.xz": lzma.compress(pickle.dumps(print))})


def test_wikigold_is_put_in_bio_order(make, example, monkeypatch):
    """A table stands in for the model, which is a download."""
    classes, tag = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"], {"Ann": 1, "Lee": 2, "Bo": 1, "left": 0, "Ghent": 3}
    tagger = classes, lambda words: 5 * np.eye(5, dtype=np.float32)[[tag[word] for word in words]]
    monkeypatch.setattr(script("wikigold"), "tagger", lambda: tagger)
    corpus = "Ann I-PER\nLee I-PER\nBo B-PER\nleft O\n\n-DOCSTART- O\n\nAnn I-PER\nGhent I-LOC\n\n-DOCSTART- O\n\n"
    printed = example("ner_tags.py", make("wikigold", {"wikigold.conll.txt": corpus}))
    assert "0 of 2 sentences broke" in printed and "after: entity F1 100.0%, whole sentences 100.0%" in printed


def test_the_label_tree_is_learnt(make, example):
    header = "@RELATION r\n\n@ATTRIBUTE a NUMERIC\n@ATTRIBUTE b NUMERIC\n@ATTRIBUTE class hierarchical 2,3,3/a,2/0,2/1"
    arff = f"{header}\n\n@DATA\n" + "0,7,2@2/0\n7,0,2@2/1\n0,0,3@3/a\n" * 9
    data = make("imclef", {"ImCLEF07A_Train.arff": arff, "ImCLEF07A_Test.arff": arff})
    assert np.load(data / "outputs/imclef07a.npz")["parent"].tolist() == [-1, 0, 0, -1, 3]
    assert "the likeliest path: 100.0%" in example("label_tree.py", data)


def test_the_crf_learns_what_only_the_order_of_fields_tells(make, example):
    citation = "<NEWREFERENCE>\n<author> A. Lee </author> <date> 1999. </date> <title> On Lee </title>.\n"
    printed = example("citations.py", make("cora", {"cora-ie/tagged_references.txt": citation * 10}))
    assert "emissions alone: whole citations 0.0%" in printed and "transitions: whole citations 100.0%" in printed


def test_only_the_lines_of_a_receipt_that_obey_a_rule_are_cut_out(make, tmp_path):
    lines = {
        "": "ean_000_line_9557031100236",
        "ITEM, SMALL": "ean_001_line_6935818350846",
        "DATE": "date_000_line_25-12-2018",
        "SUBTOTAL": "change_001_total_80.90",
        "TOTAL:": "change_000_total_9.00",
        "CASH": "change_000_cash_10.00",
        "CHANGE": "change_000_change_1.00",
    }
    scan, rows = Image.new("L", (500, 420), "white"), []
    for top, (label, name) in zip(range(0, 420, 60), lines.items(), strict=True):
        with Image.open(ROOT / f"examples/ocr/data/{name}.png") as crop:
            scan.paste(crop, (100, top))
        text, bottom = name.split("_")[-1].replace("-", "/").replace("846", "847"), top + crop.height
        for left, right, words in (0, 90, label), (100, 100 + crop.width, text):
            rows.append(f"{left},{top},{right},{top},{right},{bottom},{left},{bottom},{words}\r\n")
    (images := tmp_path / "ICDAR-2019-SROIE/data/img").mkdir(parents=True)
    with pytest.raises(SystemExit, match=r"000\.jpg is missing"):
        make("sroie", {"ICDAR-2019-SROIE/data/box/000.csv": "".join(rows)})
    scan.save(images / "000.jpg", quality=95)
    data, stored = make("sroie"), script("ocr_lines").stored
    for kind, truth in {"ean": ["9557031100236"], "date": ["25/12/2018"], "change": ["9.00", "10.00", "1.00"]}.items():
        scanned, shrunk = (stored(data / f"ctc/sroie_{kind}_{size}.npz") for size in ("scan", "8px"))
        assert scanned.truth == shrunk.truth == [truth]
        assert script("ocr_peers").greedy(scanned.probs[0][0])[:4] == truth[0][:4]


def test_made_up_lines_obey_the_rules_of_the_benchmark(make, monkeypatch):
    rendered, rng = script("rendered"), np.random.default_rng(0)
    monkeypatch.setattr(rendered, "COUNTS", dict.fromkeys(rendered.COUNTS, 1))
    data, ocr = make("rendered"), script("ocr")
    for job in (job for job in ocr.JOBS.values() if job.file.startswith("rendered")):
        (probs,), (truth,) = ocr.stored(data / f"ctc/{job.file}.npz")
        assert all(text.allows(line) for text, line, _ in zip(job.build()[1], truth, probs, strict=True))
    for make_line, field in (rendered.a_vin, ji.fields.vin()), (rendered.a_passport_line, ji.fields.mrz()):
        assert all(field.allows(make_line(rng)) for _ in range(50))
    for _ in range(50):
        *rows, vat, total = (int(line.replace(".", "")) for line in rendered.a_receipt(rng))
        assert np.multiply(rows[::3], rows[1::3]).tolist() == rows[2::3]
        assert total == sum(rows[2::3]) + vat and vat == round(sum(rows[2::3]) / 5)
