"""OnnxClassifier, on small networks built here and on scikit-learn's exports."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import cpmpy as cp
import numpy as np
import onnx
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from scipy.special import expit, log_softmax, softmax
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import jointinf as ji
from jointinf.calibration import MatrixScaling, TemperatureScaling

RNG = np.random.default_rng(0)
WEIGHTS = RNG.normal(size=(6, 4)).astype(np.float32)
IMAGES = RNG.integers(-3, 4, size=(7, 2, 3)).astype(np.float32)
LOGITS = IMAGES.reshape(7, 6).astype(np.float64) @ WEIGHTS


@pytest.fixture
def save(tmp_path):
    def write(nodes, inputs, outputs, **constants):
        tensors = [numpy_helper.from_array(value, name) for name, value in constants.items()]
        declared = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        ports = [helper.make_tensor_value_info(*port) for port in inputs]
        graph = helper.make_graph(nodes, "net", ports, declared, tensors)
        path = tmp_path / f"net{len(list(tmp_path.iterdir()))}.onnx"
        onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path)
        return path

    return write


@pytest.fixture
def linear(save):
    """Writes a linear network on images of shape (1, 2, 3), which emits LOGITS for IMAGES."""

    def write(head="Identity", shape=("n", 1, 2, 3), dtype=TensorProto.FLOAT, columns=4, outputs=("y",)):
        nodes = [
            helper.make_node("Cast", ["x"], ["floats"], to=TensorProto.FLOAT),
            helper.make_node("Flatten", ["floats"], ["flat"]),
            helper.make_node("MatMul", ["flat", "w"], ["z"]),
            helper.make_node(head, ["z"], ["y"]),
        ]
        return save(nodes, [("x", dtype, shape)], outputs, w=WEIGHTS[:, :columns])

    return write


@pytest.fixture
def exported(tmp_path):
    """Fits a scikit-learn classifier on one cluster for each class; row i of the identity is class i."""

    def write(estimator, classes, **options):
        features = np.tile(np.eye(len(classes), dtype=np.float32), (5, 1))
        estimator.fit(features, np.tile(classes, 5))
        path = tmp_path / "sklearn.onnx"
        path.write_bytes(to_onnx(estimator, features[:1], options=options or None).SerializeToString())
        return path

    return write


def decode(scores, shape, low=0, high=3):
    """Solve with no rule that binds, and return the values and their log-likelihood."""
    x = cp.intvar(low, high, shape=shape)
    result = ji.solve(cp.Model(cp.sum(x) >= low), (x, scores))
    return result.value(x), result.log_likelihood


@pytest.mark.parametrize("batch", ["n", None, 1, 3, 16])
def test_fixed_and_free_batch_sizes_give_the_same_logits(linear, batch):
    net = ji.OnnxClassifier(linear(shape=(batch, 1, 2, 3)), output="logits", batch_size=2)
    assert net.logits(IMAGES) == pytest.approx(LOGITS, abs=1e-5)


@pytest.mark.parametrize("declared", [("n", 1, 2, 3), ("n", 2, 3, 1), ("n", 1, "height", "width")])
@pytest.mark.parametrize("leading", [(), (1,), (6,), (2, 3), (1, 2, 3), (0,)])
def test_leading_axes_are_kept(linear, declared, leading):
    count = int(np.prod(leading))
    net = ji.OnnxClassifier(linear(shape=declared), output="logits")
    expected = LOGITS[:count].reshape(*leading, 4)
    assert net.logits(IMAGES[:count].reshape(*leading, 2, 3)) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("leading", [(1,), (6,), (2, 3)])
def test_the_channel_axis_may_be_present(linear, leading):
    count = int(np.prod(leading))
    logits = ji.OnnxClassifier(linear(), output="logits").logits(IMAGES[:count].reshape(*leading, 1, 2, 3))
    assert logits == pytest.approx(LOGITS[:count].reshape(*leading, 4), abs=1e-5)


def test_observed_decides_whether_an_axis_of_size_one_is_the_channel(linear):
    net = ji.OnnxClassifier(linear(), output="logits")
    scores = net.scores(IMAGES[:, None], observed=np.ones((7, 1), bool))
    assert decode(scores, (7, 1))[0].ravel().tolist() == LOGITS.argmax(1).tolist()


@pytest.mark.parametrize("dtype", [TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.INT8])
@pytest.mark.parametrize(
    "images",
    [
        IMAGES.tolist(),
        IMAGES.astype(np.float16),
        IMAGES.astype(np.int64),
        np.asfortranarray(IMAGES, np.float64),
        torch.tensor(IMAGES, requires_grad=True),
        torch.tensor(IMAGES, dtype=torch.bfloat16),
    ],
)
def test_inputs_are_cast_to_the_declared_type(linear, dtype, images):
    net = ji.OnnxClassifier(linear(dtype=dtype), output="logits")
    assert net.logits(images) == pytest.approx(LOGITS, abs=1e-5)


def test_uint8_pixels_for_a_float_network_are_not_rescaled_and_warn(linear):
    net, pixels = ji.OnnxClassifier(linear(), output="logits"), np.full((1, 2, 3), 255, np.uint8)
    with pytest.warns(UserWarning, match="images / 255") as caught:
        assert (net.logits(pixels) == net.logits(pixels.astype(float))).all()
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("pixel", [0.5, -1, 256, np.nan])
def test_a_cast_that_would_change_a_value_raises(linear, pixel):
    images = np.zeros((3, 2, 3))
    images[2, 0, 1] = pixel
    with pytest.raises(ValueError, match=r"Input \[2\].*takes uint8"):
        ji.OnnxClassifier(linear(dtype=TensorProto.UINT8), output="logits").logits(images)


@pytest.mark.parametrize(("head", "output"), [("Identity", "logits"), ("Softmax", "probs")])
def test_inputs_that_are_off_may_hold_anything(linear, head, output):
    observed = np.array([[True, False, True], [False, True, True]])
    images = np.where(observed[..., None, None], IMAGES[:6].reshape(2, 3, 2, 3), np.nan)
    net = ji.OnnxClassifier(linear(head), output=output)
    values, log_likelihood = decode(net.scores(images, observed=observed, values=range(1, 5)), (2, 3), 1, 4)
    expected = log_softmax(LOGITS[:6][observed.ravel()], axis=1)
    assert values[observed].tolist() == (expected.argmax(1) + 1).tolist()
    assert log_likelihood == pytest.approx(expected.max(1).sum(), abs=1e-5)
    assert decode(net.scores(images, observed=np.zeros((2, 3), bool)), (2, 3))[1] == 0
    with pytest.raises(ValueError, match=r"Input \[0, 1\].*NaN.*observed="):
        net.scores(images)


def test_a_tagger_with_two_inputs_runs_only_on_sentences_that_are_on(save):
    table = np.array([[5, 0, 0, 0], [0, 0, 5, 0], [0, 5, 0, 0]], np.float32)
    nodes = [helper.make_node("Add", ["ids", "shift"], ["i"]), helper.make_node("Gather", ["t", "i"], ["y"])]
    ports = [(name, TensorProto.INT64, ("n", "tokens")) for name in ("ids", "shift")]
    net = ji.OnnxClassifier(save(nodes, ports, ["y"], t=table), output="logits")
    # Token 99 is outside the table, so running the second sentence fails.
    inputs = {"ids": [[0, 1, 0], [99, 99, 99]], "shift": [[1, 1, 0], [0, 0, 0]]}
    scores = net.scores(inputs, observed=[[True, True, False], [False, False, False]])
    assert decode(scores, (2, 3))[0][0, :2].tolist() == [2, 1]
    with pytest.raises(ValueError, match="failed on inputs of shape"):
        net.scores(inputs)
    with pytest.raises(ValueError, match=r"inputs are \['ids', 'shift'\]"):
        net.scores(inputs["ids"])
    with pytest.raises(ValueError, match="same leading axes"):
        net.scores(inputs | {"shift": [[0, 0, 0]]})


@pytest.mark.parametrize(
    ("head", "output", "message"),
    [
        ("Identity", "probs", 'outside 0..1.*output="logits"'),
        ("LogSoftmax", "probs", 'output="logits"'),
        ("Sigmoid", "probs", "multilabel=True"),
        ("Softmax", "logits", 'output="probs"'),
        ("Log", "logits", "emitted NaN"),
    ],
)
def test_output_that_contradicts_the_declaration_raises(linear, head, output, message):
    with pytest.raises(ValueError, match=message):
        ji.OnnxClassifier(linear(head), output=output).scores(IMAGES)


@pytest.mark.parametrize(("head", "output"), [("Identity", "logits"), ("Sigmoid", "probs")])
@pytest.mark.parametrize("columns", [1, 4])
def test_sigmoid_outputs_score_booleans(linear, head, output, columns):
    net = ji.OnnxClassifier(linear(head, columns=columns), output=output, multilabel=columns > 1)
    odds = LOGITS[:, :columns].squeeze() / 4
    flags = cp.boolvar(shape=odds.shape)
    result = ji.solve(cp.Model(cp.sum(flags) >= 0), (flags, net.scores(IMAGES / 4)))
    assert (result.value(flags) == (odds > 0)).all()
    assert result.log_likelihood == pytest.approx(np.log(expit(np.abs(odds))).sum(), abs=1e-4)
    assert net.logits(IMAGES / 4) == pytest.approx(odds, abs=1e-4)


@pytest.mark.parametrize("classes", [[3, 7, 9], ["10", "2", "9"], ["-1", "12", "3"]])
def test_dict_outputs_tie_columns_to_their_labels(exported, classes):
    net = ji.OnnxClassifier(exported(LogisticRegression(), classes), output="probs")
    assert net.classes == tuple(sorted(classes))
    assert decode(net.scores(np.eye(3)), 3, -1, 12)[0].tolist() == [int(label) for label in classes]
    with pytest.raises(ValueError, match="Leave values out"):
        net.scores(np.eye(3), values=range(3))


def test_string_classes_are_matched_to_labels_by_name(exported):
    estimator = LogisticRegression()
    net = ji.OnnxClassifier(exported(estimator, ["dog", "ant", "cat"]), output="probs")
    table, labels = pd.DataFrame(np.eye(3)), ji.Labels(["cat", "dog", "unseen", "ant"])
    assert decode(net.scores(table, values=labels), 3)[0].tolist() == [1, 3, 0]
    assert np.exp(net.logits(table)) == pytest.approx(estimator.predict_proba(np.eye(3)), abs=1e-6)
    with pytest.raises(ValueError, match=r"values=ji\.Labels"):
        net.scores(table)
    with pytest.raises(ValueError, match=r"\['ant'\] are not among"):
        net.scores(table, values=ji.Labels(["cat", "dog"]))


def test_a_label_then_matrix_export_uses_the_matrix(exported):
    net = ji.OnnxClassifier(exported(LogisticRegression(), [7, 3, 9], zipmap=False), output="probs")
    assert net.classes is None
    assert decode(net.scores(np.eye(3), values=[3, 7, 9]), 3, 0, 9)[0].tolist() == [7, 3, 9]


def test_margins_named_probabilities_are_not_taken_for_probabilities(exported):
    with pytest.raises(ValueError, match=r"outside 0\.\.1"):
        ji.OnnxClassifier(exported(LinearSVC(), [0, 1, 2]), output="probs").scores(np.eye(3))


def test_a_trees_zeros_stay_impossible_until_floor_lifts_them(exported):
    net = ji.OnnxClassifier(exported(DecisionTreeClassifier(random_state=0), [0, 1, 2]), output="probs")
    x, rows = cp.intvar(0, 2, shape=2), np.eye(3)[:2]
    model = cp.Model(x[0] == x[1])
    assert ji.solve(model, (x, net.scores(rows))).status == "infeasible"
    assert ji.solve(model, (x, net.scores(rows, floor=0.01))).log_likelihood == pytest.approx(np.log(0.01))


@pytest.mark.parametrize(("head", "output"), [("Identity", "logits"), ("Softmax", "probs")])
def test_a_saved_scaler_calibrates_the_scores(linear, tmp_path, head, output):
    TemperatureScaling(3).save(tmp_path / "scaler.json")
    net = ji.OnnxClassifier(linear(head), output=output, calibration=tmp_path / "scaler.json")
    expected = softmax(LOGITS / 3, axis=1)
    assert softmax(net.logits(IMAGES), axis=1) == pytest.approx(expected, abs=1e-5)
    assert decode(net.scores(IMAGES), 7)[1] == pytest.approx(np.log(expected.max(1)).sum(), abs=1e-5)


def test_a_pickled_classifier_works_from_another_folder_and_in_threads(linear, monkeypatch):
    path = linear()
    monkeypatch.chdir(path.parent)
    pickled = pickle.dumps(ji.OnnxClassifier(path.name, output="logits", calibration=TemperatureScaling(2)))
    monkeypatch.chdir(path.parent.parent)
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(pickle.loads(pickled).logits, IMAGES))
    assert np.array(rows) == pytest.approx(LOGITS / 2, abs=1e-5)


def test_one_of_several_outputs_must_be_named(linear):
    path = linear("Softmax", outputs=("y", "z"))
    with pytest.raises(ValueError, match=r"one of \['y', 'z'\] as output_name"):
        ji.OnnxClassifier(path, output="logits")
    net = ji.OnnxClassifier(path, output="logits", output_name="z", threads=1)
    assert net.logits(IMAGES) == pytest.approx(LOGITS, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output": "softmax"}, '"logits" or "probs"'),
        ({"threads": 0}, "threads"),
        ({"batch_size": 1.5}, "batch_size"),
        ({"calibration": MatrixScaling()}, "fitted scaler"),
        ({"calibration": 1.5}, "fitted scaler"),
        ({"calibration": TemperatureScaling(2), "multilabel": True}, "takes none"),
    ],
)
def test_bad_options_are_explained(linear, options, message):
    with pytest.raises(ValueError, match=message):
        ji.OnnxClassifier(linear(), **{"output": "logits"} | options)


@pytest.mark.parametrize(
    ("inputs", "observed", "message"),
    [
        (np.zeros((7, 3, 2)), None, r"items of shape \(1, 2, 3\).*\(7, 3, 2\)"),
        (np.full((2, 3), "a"), None, "takes numbers"),
        (IMAGES, np.ones(6, bool), r"observed has shape \(6,\).*\(7,\)"),
        (IMAGES, np.arange(7), "Booleans"),
    ],
)
def test_bad_inputs_are_explained(linear, inputs, observed, message):
    with pytest.raises(ValueError, match=message):
        ji.OnnxClassifier(linear(), output="logits").scores(inputs, observed=observed)


def test_a_missing_or_foreign_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"net\.pt"):
        ji.OnnxClassifier(tmp_path / "net.pt", output="logits")
    torch.save({}, tmp_path / "net.pt")
    with pytest.raises(ValueError, match=r"cannot load .*net\.pt"):
        ji.OnnxClassifier(tmp_path / "net.pt", output="logits")


@pytest.mark.parametrize(
    "estimator", [RandomForestClassifier(5, random_state=0), MultiOutputClassifier(LogisticRegression())]
)
@pytest.mark.parametrize("counts", [(2, 1, 3, 7), (3, 2), (1, 2)])
def test_several_targets_come_after_the_batch_at_any_batch_size(estimator, counts, tmp_path):
    features = np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32)
    estimator.fit(features, np.column_stack([np.arange(30) % 3, features[:, 0] > 0]))
    (tmp_path / "net.onnx").write_bytes(to_onnx(estimator, features[:1], options={"zipmap": False}).SerializeToString())
    net = ji.OnnxClassifier(tmp_path / "net.onnx", output="probs", batch_size=5)
    for count in counts:
        first, second = estimator.predict_proba(features[:count])
        expected = np.stack([first, np.pad(second, [(0, 0), (0, 1)])], axis=1)
        assert np.exp(net.logits(features[:count])) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("batch", ["n", 2, 3])
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (1, 2, 0)])
def test_the_batch_is_found_where_sizes_agree_by_chance(save, batch, order):
    path = save(
        [helper.make_node("Transpose", ["x"], ["y"], perm=order)], [("x", TensorProto.FLOAT, (batch, 2, 3))], ["y"]
    )
    for images in IMAGES[:2], IMAGES[:3], IMAGES[[0, 0]], IMAGES[:1]:
        net = ji.OnnxClassifier(path, output="logits")
        assert (net.logits(images) == images).all()
        assert (net.logits(IMAGES[4:6]) == IMAGES[4:6]).all()


@pytest.mark.parametrize("count", [2, 3])
def test_an_output_that_pools_the_batch_is_refused(save, count):
    path = save([helper.make_node("ReduceMax", ["x"], ["y"], axes=[0])], [("x", TensorProto.FLOAT, ("n", 3))], ["y"])
    with pytest.raises(ValueError, match="no axis follows"):
        ji.OnnxClassifier(path, output="logits").logits(LOGITS[:count, :3])


@pytest.mark.parametrize("shape", [(-1, 4, 1, 1), (-1, 1, 1, 4), (-1, 4, 1, 1, 1)])
@pytest.mark.parametrize("count", [1, 4, 7])
def test_the_one_by_one_image_that_pooling_leaves_is_dropped(save, shape, count):
    nodes = [helper.make_node("Reshape", ["x", "shape"], ["y"])]
    path = save(nodes, [("x", TensorProto.FLOAT, ("n", 4))], ["y"], shape=np.array(shape))
    assert ji.OnnxClassifier(path, output="logits").logits(LOGITS[:count]) == pytest.approx(LOGITS[:count], abs=1e-5)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table, dict, lambda c: pd.DataFrame(c).to_records()])
@pytest.mark.parametrize("count", [1, 4])
def test_named_inputs_come_from_a_table_or_a_dict_that_holds_more(table, count, tmp_path):
    frame = pd.DataFrame({"net weight": np.float32([1, 2, 5, 6]), "kind": np.array(list("abab"), object)})
    steps = make_column_transformer((StandardScaler(), ["net weight"]), (OneHotEncoder(), ["kind"]))
    fitted = make_pipeline(steps, LogisticRegression()).fit(frame, [0, 1, 2, 2])
    (tmp_path / "net.onnx").write_bytes(to_onnx(fitted, frame[:1]).SerializeToString())
    net = ji.OnnxClassifier(tmp_path / "net.onnx", output="probs")
    columns = {"spare": [0] * count, **{name: frame[name][:count].tolist() for name in ("kind", "net weight")}}
    assert np.exp(net.logits(table(columns))) == pytest.approx(fitted.predict_proba(frame[:count]), abs=1e-5)
    with pytest.raises(ValueError, match=r"nothing is passed for \['net_weight'\]"):
        net.logits(table({"kind": ["a"]}))
    with pytest.raises(ValueError, match="label their rows differently"):
        net.logits({"kind": frame["kind"][::-1], "net weight": frame["net weight"]})


def test_masks_on_inputs_and_on_observed_count(linear):
    net, images = ji.OnnxClassifier(linear(), output="logits"), np.ma.array(IMAGES[:2].copy())
    images[1, 0, 0] = np.ma.masked
    with pytest.raises(ValueError, match=r"Input \[1\].*masked"):
        net.scores(images)
    scores = net.scores(images, observed=np.ma.array([True, True], mask=[False, True]))
    assert decode(scores, 2)[1] == pytest.approx(log_softmax(LOGITS[0]).max(), abs=1e-5)
