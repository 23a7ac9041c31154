"""The scalers, the metrics, the diagram and the saved file."""

import json
import pickle
import subprocess
import sys
import threading
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.optimize import minimize, minimize_scalar
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from jointinf.calibration import (
    CalibrationWarning,
    MatrixScaling,
    TemperatureScaling,
    VectorScaling,
    ece,
    load,
    nll,
    reliability,
    reliability_diagram,
)

pytestmark = pytest.mark.filterwarnings("error")
every_scaler = pytest.mark.parametrize("kind", [TemperatureScaling, VectorScaling, MatrixScaling])
affine_scalers = pytest.mark.parametrize("kind", [VectorScaling, MatrixScaling])


def calibrated_sample(n, classes, seed=0, spread=2.0):
    """Logits, and labels drawn from their softmax."""
    rng = np.random.default_rng(seed)
    z = spread * rng.normal(size=(n, classes))
    return z, (z + rng.gumbel(size=z.shape)).argmax(1)


def distorted_sample(n, classes=4, seed=0):
    """Logits that only a full matrix can calibrate."""
    z, y = calibrated_sample(n, classes, seed)
    mixing = np.diag(np.linspace(1, 3, classes)) + 0.6 * np.eye(classes, k=1)
    return z @ mixing + np.arange(classes), y


def test_nine_right_out_of_ten_gives_the_hand_calculated_temperature():
    z, y = [[1, 0]] * 10, [0] * 9 + [1]
    scaler = TemperatureScaling().fit(z, y)
    assert scaler.temperature == pytest.approx(1 / np.log(9))
    assert softmax(scaler.transform([1, 0])) == pytest.approx([0.9, 0.1])


@pytest.mark.parametrize("scale", [1e-9, 0.01, 1, 50, 1e9])
def test_temperature_agrees_with_a_bounded_search_at_any_scale(scale):
    z, y = distorted_sample(300)
    expected = minimize_scalar(lambda t: log_loss(y, softmax(z / t, axis=1)), bounds=(0.5, 10)).x
    assert TemperatureScaling().fit(z * scale, y).temperature == pytest.approx(expected * scale, rel=1e-4)


def test_vector_scaling_reaches_the_minimum_found_without_analytic_gradients():
    z, y = distorted_sample(400, 3)
    expected = minimize(lambda p: nll(z * p[:3] + p[3:], y), [1, 1, 1, 0, 0, 0]).fun
    assert nll(VectorScaling(penalty=0).fit(z, y).transform(z), y) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("penalty", [None, 0])
def test_matrix_scaling_agrees_with_logistic_regression(penalty):
    z, y = distorted_sample(3000)
    rival = LogisticRegression(C=np.inf, tol=1e-9, max_iter=2000).fit(z, y)
    scaler = MatrixScaling(penalty).fit(z, y)
    assert softmax(scaler.transform(z), axis=1) == pytest.approx(rival.predict_proba(z), abs=1e-3)
    assert scaler.transform(z[0]) == pytest.approx(scaler.weights @ z[0] + scaler.bias)


def test_each_richer_scaler_does_better_on_fresh_data_that_needs_it():
    (z, y), (fresh, truth) = distorted_sample(3000), distorted_sample(3000, seed=1)
    kinds = TemperatureScaling, VectorScaling, MatrixScaling
    losses = [nll(fresh, truth)] + [nll(kind().fit(z, y).transform(fresh), truth) for kind in kinds]
    assert (np.diff(losses) < -0.01).all()


@every_scaler
@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10_000),
    classes=st.integers(2, 5),
    extra=st.integers(0, 30),
    scale=st.sampled_from([0, 1e-6, 1, 30, 300]),
    signal=st.sampled_from([-2, 0, 2, 9]),
)
def test_fitted_nll_is_never_above_the_raw_one(kind, seed, classes, extra, scale, signal):
    y = np.arange(classes + extra) % classes
    z = scale * (np.random.default_rng(seed).normal(size=(len(y), classes)) + signal * np.eye(classes)[y]) / 3
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CalibrationWarning)
        assert nll(kind().fit(z, y).transform(z), y) <= nll(z, y) + 1e-12


@every_scaler
def test_a_validation_set_without_errors_warns_and_changes_nothing(kind):
    z = calibrated_sample(60, 3)[0]
    with pytest.warns(CalibrationWarning, match="top logit in all 60") as caught:
        scaler = kind().fit(z, z.argmax(1))
    assert caught[0].filename == __file__
    assert scaler.transform(z) == pytest.approx(z)


@affine_scalers
def test_data_that_a_bias_separates_gets_bounded_weights_or_an_error(kind):
    z = calibrated_sample(60, 2)[0]
    y = (z[:, 1] - z[:, 0] > 1).astype(int)
    assert np.abs(kind().fit(z, y).weights).max() < 10
    with pytest.raises(ValueError, match="separates all 60"):
        kind(penalty=0).fit(z, y)


def test_labels_that_do_not_match_the_columns_warn():
    z, y = calibrated_sample(200, 3)
    with pytest.warns(CalibrationWarning, match="no better than chance"):
        scaler = TemperatureScaling().fit(z, (y + 1) % 3)
    assert softmax(scaler.transform(z), axis=1) == pytest.approx(1 / 3, abs=1e-4)


@affine_scalers
def test_an_absent_class_is_named(kind):
    z, y = distorted_sample(200)
    with pytest.raises(ValueError, match=r"no validation sample \(the first: 2\).*TemperatureScaling"):
        kind().fit(z[y != 2], y[y != 2])


def test_temperature_scaling_needs_no_sample_of_every_class():
    z, y = calibrated_sample(60, 100, spread=4)
    assert TemperatureScaling().fit(5 * z, y).temperature == pytest.approx(5, rel=0.3)


@affine_scalers
def test_a_hundred_classes_with_three_samples_each_are_not_overfitted(kind):
    y = np.arange(2000) % 100
    # Unit noise around a signal of 3 is calibrated at 3 times itself; this is twice too sharp.
    z = 6 * (np.random.default_rng(0).normal(size=(2000, 100)) + 3 * np.eye(100)[y])
    scaler = kind().fit(z[:300], y[:300])
    assert nll(scaler.transform(z[300:]), y[300:]) < 1.03 * nll(z[300:] / 2, y[300:])


@pytest.mark.parametrize("mask", [-np.inf, -1e4, -1e9, np.finfo(np.float32).min, np.finfo(np.float64).min])
def test_masked_logits_stay_ruled_out_and_do_not_disturb_the_fit(mask):
    z, y = distorted_sample(400)
    off = (np.random.default_rng(0).random(z.shape) < 0.3) & ~np.eye(4, dtype=bool)[y]
    masked, far = np.where(off, mask, z), np.where(off, -500, z)
    assert TemperatureScaling().fit(masked, y).temperature == pytest.approx(
        TemperatureScaling().fit(far, y).temperature
    )
    scaled = VectorScaling().fit(masked, y).transform(masked)
    assert (scaled[off] == mask).all()
    assert nll(scaled, y) < nll(TemperatureScaling().fit(far, y).transform(far), y)
    with pytest.raises(ValueError, match="Mask after calibrating"):
        MatrixScaling().fit(masked, y)
    with pytest.raises(ValueError, match="Mask after calibrating"):
        MatrixScaling().fit(z, y).transform(masked)


@every_scaler
def test_a_true_class_with_probability_zero_is_named(kind):
    z, y = distorted_sample(50)
    z[7, y[7]] = -np.inf
    assert nll(z, y) == np.inf
    with pytest.raises(ValueError, match="sample 7 rule out its true class"):
        kind().fit(z, y)


@every_scaler
@pytest.mark.parametrize(
    "held",
    [
        lambda z, y: (z.tolist(), y.tolist()),
        lambda z, y: (z.astype(np.float16), y.astype(np.uint8)),
        lambda z, y: (np.asfortranarray(z), y.astype(float)),
        lambda z, y: (pd.DataFrame(z), pd.Series(y, dtype="Int64")),
        lambda z, y: (torch.tensor(z, requires_grad=True), torch.tensor(y)),
        lambda z, y: (z.reshape(5, -1, 4), y.reshape(5, -1)),
    ],
)
def test_data_as_users_hold_it_gives_the_same_fit(kind, held):
    z, y = distorted_sample(500)
    z = z.astype(np.float16).astype(np.float64)
    z.flags.writeable = False
    logits, labels = held(z, y)
    scaled = kind().fit(logits, labels).transform(logits)
    assert np.reshape(scaled, z.shape) == pytest.approx(kind().fit(z, y).transform(z), abs=1e-6)


def test_a_dataframe_keeps_its_column_names():
    frame = pd.DataFrame([[2.0, 4.0]], columns=[7, 3], index=["a"])
    pd.testing.assert_frame_equal(TemperatureScaling(2).transform(frame), frame / 2)


@pytest.mark.parametrize("call", [nll, ece, TemperatureScaling().fit, MatrixScaling().fit])
@pytest.mark.parametrize(
    ("logits", "labels", "message"),
    [
        ([[2, 0], [np.nan, 1]], [0, 1], r"Row \[1\].*NaN"),
        ([[2, 0], [np.inf, 1]], [0, 1], r"Row \[1\]"),
        ([[-np.inf, -np.inf], [0, 3]], [0, 1], r"Row \[0\].*nothing but -inf"),
        ([[2, 0], [0, 3]], [1, 2], "Sample 1 has the label 2"),
        ([[2, 0], [0, 3]], [-100, 1], "Sample 0 has the label -100"),
        ([[2, 0], [0, 3]], [0.5, 1], "label 0.5"),
        ([[2, 0], [0, 3]], ["cat", "dog"], "label 'cat'"),
        ([[2, 0], [0, 3]], [[1, 0], [0, 1]], "one-hot"),
        ([[2], [0]], [0, 1], "log-odds"),
        ([2, 0, 1], [0, 1, 1], "log-odds"),
        (np.zeros((0, 3)), [], "no samples"),
    ],
)
def test_bad_samples_are_explained(call, logits, labels, message):
    with pytest.raises(ValueError, match=message):
        call(logits, labels)


def test_probabilities_passed_as_logits_warn():
    z, y = calibrated_sample(50, 3)
    with pytest.warns(CalibrationWarning, match=r"np\.log"):
        nll(softmax(z, axis=1), y)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TemperatureScaling(0), "above 0"),
        (lambda: MatrixScaling(penalty=-1), "penalty"),
        (lambda: VectorScaling().transform([[0, 1]]), "not fitted"),
        (lambda: TemperatureScaling().save("unused.json"), "not fitted"),
        (lambda: VectorScaling().fit(*distorted_sample(99)).transform([[0, 1]]), "fitted on 4 classes"),
        (lambda: ece([[2, 0]], [0], bins=0), "bins"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_nll_agrees_with_scikit_learn():
    z, y = distorted_sample(200)
    assert nll(z, y) == pytest.approx(log_loss(y, softmax(z, axis=1)))


def test_ece_matches_a_hand_calculation():
    # Confidences .55 (right), .55 (wrong), .9 (right) and 1 (wrong) fall in bins 8, 8, 13 and 14 of 15.
    z = [np.log([0.55, 0.45]), np.log([0.55, 0.45]), np.log([0.1, 0.9]), [0, -np.inf]]
    y = [0, 1, 1, 1]
    assert np.flatnonzero(reliability(z, y).count).tolist() == [8, 13, 14]
    assert ece(z, y) == pytest.approx((2 * 0.05 + 0.1 + 1) / 4)
    assert ece(z, y, bins=1) == pytest.approx(0.75 - 0.5)


def test_the_diagram_draws_each_used_bin_at_its_accuracy(tmp_path):
    z, y = np.log([[0.55, 0.45], [0.55, 0.45], [0.1, 0.9]]), [0, 1, 1]
    ax = reliability_diagram(z, y, ax=Figure().subplots())
    bars = [(bar.get_x(), bar.get_height()) for bar in ax.containers[0]]
    assert np.array(bars) == pytest.approx(np.array([(8 / 15, 0.5), (13 / 15, 1)]))
    ax.figure.savefig(tmp_path / "diagram.png")


def test_importing_loads_neither_torch_nor_matplotlib_nor_onnxruntime():
    heavy = "{'torch', 'matplotlib', 'onnxruntime'}"
    code = f"import sys, jointinf.calibration; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@every_scaler
def test_saving_and_pickling_keep_every_bit(kind, tmp_path):
    z, y = distorted_sample(300)
    scaler = kind().fit(z, y)
    scaler.save(tmp_path / "scaler.json")
    assert [path.name for path in tmp_path.iterdir()] == ["scaler.json"]
    for copy in load(str(tmp_path / "scaler.json")), pickle.loads(pickle.dumps(scaler)):
        assert type(copy) is kind
        assert (copy.transform(z) == scaler.transform(z)).all()


VERSION_1 = {"format": "jointinf.calibration", "version": 1}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"method": "temperature", "temperature": 2.0}, [0.5, 1.5]),
        ({"method": "vector", "penalty": 0.01, "weights": [2, 3], "bias": [1, 0]}, [3, 9]),
        ({"method": "matrix", "penalty": None, "weights": [[1, 2], [0, 1]], "bias": [1, 0]}, [8, 3]),
    ],
)
def test_version_1_files_keep_their_meaning(fields, expected, tmp_path):
    (tmp_path / "old.json").write_text(json.dumps(VERSION_1 | fields))
    assert load(tmp_path / "old.json").transform([1, 3]).tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps([1.5]), "not a calibration file"),
        (b'{"format": "jointinf.calib', "not a calibration file"),
        (b"[1.5]", "not a calibration file"),
        (VERSION_1 | {"version": 3}, "version 3.*Upgrade"),
        *[
            (
                VERSION_1 | {"version": 2, "method": "vector", "penalty": 1, "weights": [1, 1], "bias": [0, 0]} | c,
                "damaged",
            )
            for c in ({}, {"columns": "ab"}, {"columns": ["a"]})
        ],
        *[(VERSION_1 | {"version": version}, "damaged: its version") for version in ("1", None, 0, True, 1.5)],
        *[(VERSION_1 | {"method": "temperature", "temperature": t}, "damaged") for t in (1e-320, 10**400, 1e308, None)],
        (VERSION_1 | {"method": "vector", "penalty": 1, "weights": [1, 10**400], "bias": [0, 0]}, "damaged"),
        (VERSION_1 | {"method": "vector", "penalty": 1, "weights": [1, 1e308], "bias": [0, 0]}, "damaged"),
        (VERSION_1 | {"method": "vector", "penalty": "x", "weights": [1, 1], "bias": [0, 0]}, "damaged"),
        (VERSION_1 | {"method": "isotonic"}, "damaged.*isotonic"),
        (VERSION_1 | {"method": "temperature", "temperature": -1}, "damaged"),
        (VERSION_1 | {"method": "matrix", "penalty": 1, "weights": [1, 1], "bias": [0, 0]}, "damaged.*shape"),
        (VERSION_1 | {"method": "vector", "penalty": 1, "weights": [1, None], "bias": [0, 0]}, "not finite"),
    ],
)
def test_foreign_and_damaged_files_are_refused(content, message, tmp_path):
    (tmp_path / "bad.json").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "bad.json")


def test_a_reader_never_meets_half_a_file(tmp_path):
    path = tmp_path / "scaler.json"
    TemperatureScaling(1).save(path)
    writer = threading.Thread(target=lambda: [TemperatureScaling(t).save(path) for t in range(2, 41)])
    writer.start()
    seen = []
    while writer.is_alive():
        seen.append(load(path).temperature)
    assert seen == sorted(seen)
    assert load(path).temperature == 40


def test_a_failed_save_leaves_nothing_behind(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(OSError, match="folder"):
        TemperatureScaling(2).save(tmp_path / "folder")
    with pytest.raises(FileNotFoundError, match="does not exist"):
        TemperatureScaling(2).save(tmp_path / "missing" / "scaler.json")
    assert [path.name for path in tmp_path.iterdir()] == ["folder"]
