"""`OnnxClassifier.frames`, on a small recogniser that is built here."""

import pickle

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from scipy.special import softmax

import jointinf as ji
from jointinf.calibration import TemperatureScaling
from jointinf.frames import Frames

LABELS = ("", "1", "\u2028", "7", " ")
WEIGHTS = np.random.default_rng(0).normal(size=(3, 5)).astype(np.float32)
LINES = [np.random.default_rng(width).normal(size=(3, width)).astype(np.float32) for width in (4, 1, 9, 5)]


@pytest.fixture
def recogniser(tmp_path):
    """A line is 3 pixels high, and each of its columns gives a frame."""

    def write(characters="1\n\u2028\n7", head="Softmax", order=(0, 2, 1), batch="n", weights=WEIGHTS, **options):
        nodes = [
            helper.make_node("Transpose", ["x"], ["columns"], perm=order),
            helper.make_node("MatMul", ["columns", "w"], ["z"]),
            helper.make_node(head, ["z"], ["y"]),
        ]
        ports = [
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
            for name, shape in (("x", (batch, 3, "width")), ("y", None))
        ]
        graph = helper.make_graph(nodes, "net", *ports, [numpy_helper.from_array(weights, "w")])
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        helper.set_model_props(model, {"character": characters} if characters else {})
        onnx.save(model, path := tmp_path / f"net{len(list(tmp_path.iterdir()))}.onnx")
        return ji.OnnxClassifier(path, **{"output": "probs" if head == "Softmax" else "logits", **options})

    return write


def expected(line):
    return pytest.approx(softmax(line.T @ WEIGHTS, 1), abs=1e-6)


@pytest.mark.parametrize("options", [{}, {"order": (2, 0, 1)}, {"batch": 1}, {"batch": 4}])
def test_lines_of_different_widths_each_get_their_own_frames(recogniser, options):
    found = recogniser(**options).frames(LINES)
    assert [frames.data for frames in found] == [expected(line) for line in LINES]
    assert recogniser(**options).frames([]) == []


@pytest.mark.parametrize("options", [{}, {"order": (2, 0, 1)}, {"batch": 3}, {"batch_size": 2}])
def test_an_array_of_lines_gives_one_frames_with_an_item_axis(recogniser, options):
    lines = np.random.default_rng(1).normal(size=(5, 3, 5)).astype(np.float32)
    assert [part.data for part in recogniser(**options).frames(lines).split()] == [expected(line) for line in lines]


def test_one_line_gives_frames_in_the_networks_own_precision(recogniser):
    frames = recogniser().frames(LINES[0])
    assert isinstance(frames, Frames)
    assert (frames.data, frames.data.dtype, frames.is_logits) == (expected(LINES[0]), np.float32, False)


@pytest.mark.parametrize("characters", ["1\n\u2028\n7", "1\n\u2028\n7\n", "1\r\n\u2028\r\n7\r\n", "1\n\u2028\n7\n "])
def test_the_labels_come_from_the_metadata_between_a_blank_and_a_space(recogniser, characters):
    words = pickle.loads(pickle.dumps(recogniser(characters))).frames(LINES[0]).vocabulary
    assert (words.labels, words.blank) == (LABELS, 0)


def test_labels_that_are_passed_replace_the_metadata(recogniser):
    found = recogniser().frames(LINES, labels=iter("abcd-"), blank=-1)
    assert {(frames.vocabulary.labels, frames.vocabulary.blank) for frames in found} == {(tuple("abcd-"), 4)}


def test_logits_stay_logits_and_a_scaler_calibrates_each_frame(recogniser):
    logits = LINES[2].T @ WEIGHTS
    plain = recogniser(head="Identity").frames(LINES[2])
    assert (plain.data, plain.is_logits) == (pytest.approx(logits, abs=1e-5), True)
    scaler = TemperatureScaling().fit(logits, [*logits.argmax(1)[:-2], 0, 1])
    scaled = recogniser(calibration=scaler).frames(LINES[2])
    assert scaled.is_logits
    assert softmax(scaled.data, 1) == pytest.approx(softmax(scaler.transform(logits), 1), abs=1e-5)
    assert softmax(scaled.data, 1) != expected(LINES[2])


@pytest.mark.parametrize(
    ("options", "lines", "message"),
    [
        ({"characters": None}, LINES[0], "does not list its characters. Pass labels="),
        ({"characters": "1\n7"}, LINES[0], "lists 2 characters but emits 5 columns"),
        ({"output": "logits"}, LINES[0], 'Pass output="probs"'),
        ({"head": "Identity", "output": "probs"}, LINES[0], 'Logits need output="logits"'),
        ({"multilabel": True}, LINES[0], "takes no multilabel"),
        ({"weights": WEIGHTS[:, 0], "head": "Identity"}, LINES[0], "not frames by classes"),
        ({}, [LINES[0], LINES[0].T], r"Line 1: .* takes items of shape \(3, None\)"),
        ({}, [LINES[0], LINES[0] * np.nan], "Line 1: .* NaN"),
        ({}, [np.stack([LINES[0]] * 2)], "Line 0: It holds 2 lines"),
        ({}, np.zeros((2, 2, 3, 4)), r"one leading axis, not the axes \(2, 2\)"),
    ],
)
def test_what_does_not_fit_is_refused_with_its_reason(recogniser, options, lines, message):
    with pytest.raises(ValueError, match=message):
        recogniser(**options).frames(lines)
