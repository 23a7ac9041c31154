"""Recognisers' outputs as they come, and the faults that are refused."""

import math
import pickle

import numpy as np
import pytest
import torch

from jointinf import fields
from jointinf.deadline import Deadline
from jointinf.errors import TooLargeError
from jointinf.frames import Frames
from jointinf.search.strings.entry import strings
from jointinf.text import Text

TEXT = Text("[AB]{2}", name="code", aliases={"a": "A"})
LABELS = ["", "A", "B"]
PROBS = np.array([[0.25, 0.5, 0.25], [0.5, 0.25, 0.25], [0.125, 0.125, 0.75]])
# "AB" has the alignments A_B, AAB, ABB, _AB and AB_.
AB = 0.5 * 0.5 * 0.75 + 2 * 0.5 * 0.25 * 0.75 + 0.25 * 0.25 * 0.75 + 0.5 * 0.25 * 0.125


def read(frames, text=TEXT):
    best = strings(text, frames).best(Deadline()).candidate
    return best.string, math.exp(best.log_likelihood)


@pytest.mark.parametrize(
    "frames",
    [
        Frames(PROBS.tolist(), labels="-AB"),
        Frames(PROBS.astype(np.float16), labels=np.array(LABELS)),
        Frames(torch.tensor(PROBS, dtype=torch.bfloat16, requires_grad=True), labels=iter(LABELS)),
        Frames(logits=np.log(PROBS), labels={"B": 2, "<pad>": 0, "A": 1}),
        Frames(logits=np.log(PROBS) + np.array([[900], [-900], [0]]), labels={0: "", 2: "B", 1: "A"}),
        Frames(PROBS[:, [1, 2, 0]], labels=["A", "B", "_"], blank=-1),
        Frames(PROBS[:, [1, 0, 2]], labels=["A", "[PAD]", "B"], blank="[PAD]"),
        Frames(np.concatenate([PROBS, np.zeros((2, 3))])[None], labels=LABELS, lengths=torch.tensor([3])),
        Frames(np.repeat(PROBS / 2, 2, axis=1), labels=["", " ", "A", "a", "B", "B"]),
        Frames(np.repeat(PROBS / 2, 2, axis=1), labels=["<pad>", "|", "A", "a", "B", "B"]),
        pickle.loads(pickle.dumps(Frames(PROBS, labels=LABELS))),
    ],
)
def test_every_form_of_the_same_output_reads_the_same(frames):
    assert read(frames) == ("AB", pytest.approx(AB))


@pytest.mark.parametrize("logits", [False, True])
def test_the_other_columns_of_a_wide_vocabulary_are_impossible(logits):
    labels = ["", *map(chr, range(0x4E00, 0x4E00 + 18_705)), "<s>", "<unk>", "A", "B"]
    probs = np.full((3, len(labels)), 0.5 / 18_707, dtype=np.float32)
    probs[:, [0, -2, -1]] = PROBS / 2
    frames = Frames(logits=np.log(probs) + 3, labels=labels) if logits else Frames(probs, labels=labels)
    assert read(frames) == ("AB", pytest.approx(AB / 8, rel=1e-5))


def test_labels_that_change_in_place_are_read_again():
    labels = ["", "A", "B"]
    assert read(Frames(PROBS, labels=labels))[0] == "AB"
    labels[1:] = "B", "A"
    assert read(Frames(PROBS, labels=labels))[0] == "BA"


def test_an_ignored_label_is_a_character_if_the_pattern_names_it():
    frames = Frames(np.eye(4)[[1, 3, 2]], labels=["<pad>", "A", "B", "|"])
    assert read(frames, Text(".+", name="t")) == ("AB", 1)
    assert read(frames, Text("[A-Z ]+", name="t")) == ("A B", 1)


def test_the_greedy_reading_has_aliases_replaced_and_keeps_what_the_text_cannot_use():
    labels = ["", "9", ",", " ", "o", "6"]
    frames = Frames(np.eye(6)[[1, 1, 0, 1, 2, 3, 5, 4]], labels=labels)
    assert strings(fields.amount(), frames).greedy() == "99.6O"


def test_a_label_of_several_characters_is_refused_if_it_could_spell_a_part_and_is_not_aliased():
    frames = Frames(PROBS, labels=["", "A", "BB"])
    with pytest.raises(ValueError, match="'BB' of column 2"):
        read(frames)
    assert read(frames, Text("[AB]{2}", name="t", aliases={"BB": "B"})) == ("AB", pytest.approx(AB))
    assert read(frames, Text("AB?A?", name="t"))[0] == "A"


def spoilt(value, rows=PROBS):
    rows = rows.copy()
    rows[1] = value
    return rows


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"probs": PROBS, "labels": "AB"}, "names the blank too"),
        ({"probs": PROBS, "labels": "ABCDE"}, "There are 5 labels"),
        ({"probs": PROBS, "labels": "ABC"}, "label is 'A', which the text uses"),
        ({"probs": PROBS, "labels": ["!", "A", "<pad>"]}, "Pass blank=2"),
        ({"probs": PROBS, "blank": 3}, "one of the 3 columns"),
        ({"probs": PROBS, "labels": {"": 0, "A": 1, "B": 3}}, "no label for column 2"),
        ({"probs": np.tile(PROBS, (3, 1)).T}, "transpose"),
        ({"probs": PROBS.T}, "Frame 2 of code sums to more than 1"),
        ({"probs": PROBS[0]}, "frames by classes"),
        ({"probs": np.log(PROBS)}, r"Frames\(logits="),
        ({"logits": PROBS}, "are probabilities"),
        ({"probs": spoilt(math.nan)}, "Frame 1 of code holds NaN"),
        ({"logits": spoilt([0, math.nan, 1])}, "Frame 1 of code holds NaN"),
        ({"logits": spoilt(math.inf)}, "infinite"),
        ({"probs": spoilt(0)}, "lengths="),
        ({"probs": np.stack([PROBS] * 2)}, "hold 2 items"),
        ({"probs": np.stack([PROBS] * 2), "lengths": [3, 4]}, "item 1 has 4"),
        ({"probs": np.stack([PROBS] * 2), "lengths": [2, 2, 2]}, "Items come first"),
        ({"probs": np.ma.masked_less(PROBS, 0.2)}, "masks"),
        ({}, "exactly one"),
    ],
)
def test_a_fault_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        read(Frames(**{"labels": LABELS, **arguments}))


def test_a_line_past_the_limit_is_refused():
    with pytest.raises(TooLargeError, match="5,000 frames"):
        Frames(np.full((5001, 3), 1 / 3), labels=LABELS)
