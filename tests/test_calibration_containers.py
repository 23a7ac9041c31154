"""Calibration honours the masks and labels of what it is given."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

from jointinf.calibration import CalibrationWarning, TemperatureScaling, VectorScaling, ece, load, nll

RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=300)
Z = 3 * (RNG.normal(size=(300, 3)) + np.eye(3)[Y]) + [2, 0, 0]
OFF = np.arange(300) % 4 == 0
PETS = ["dog", "cat", "bird"]


@pytest.mark.parametrize("measure", [nll, ece, lambda z, y: TemperatureScaling().fit(z, y).temperature])
def test_masked_samples_are_left_out_whatever_they_hold(measure):
    expected, junk = measure(Z[~OFF], Y[~OFF]), np.where(OFF[:, None], np.nan, Z)
    assert measure(Z, np.ma.array((Y + OFF) % 3, mask=OFF)) == expected
    assert (
        measure(junk.reshape(30, 10, 3), np.ma.masked_equal(np.where(OFF, -100, Y), -100).reshape(30, 10)) == expected
    )
    assert measure(np.ma.masked_invalid(junk), np.where(OFF, -100, Y)) == expected


def test_transform_keeps_a_mask():
    scaled = TemperatureScaling(2).transform(np.ma.masked_invalid([[2, 4], [np.nan, np.nan]]))
    assert scaled.tolist() == [[1, 2], [None, None]]


def test_transform_warns_of_probabilities():
    with pytest.warns(CalibrationWarning, match="probabilities"):
        TemperatureScaling(2).transform([[0.3, 0.7]])


@pytest.mark.parametrize(
    ("logits", "labels", "message"),
    [
        (np.ma.masked_less(Z, -5), Y, "masked in part"),
        (Z, np.ma.array(Y, mask=True), "all are masked"),
        (Z[:3], pd.Series([0, None, 1], dtype="Int64"), "Sample 1 has the label"),
        (Z[:3], np.ma.array([9, 0, 7], mask=[1, 0, 0]), "Sample 2 has the label 7"),
        (pd.DataFrame(Z), pd.Series(Y)[::-1], "label their rows differently"),
        (pd.DataFrame(Z[:2], index=["a", "b"]), pd.Series([0, 1], index=["a", "c"]), "'b' and 'c'"),
        (xr.DataArray(Z[:2], {"n": [5, 6]}, ["n", "k"]), xr.DataArray([0, 1], {"n": [6, 5]}), "differently"),
        (pd.DataFrame(Z, columns=[2, 0, 1]), Y, "names or their positions"),
    ],
)
def test_what_could_be_read_in_two_ways_is_refused(logits, labels, message):
    with pytest.raises(ValueError, match=message):
        nll(logits, labels)


def test_unrelated_ids_pair_by_position():
    assert nll(pd.DataFrame(Z).rename(index="image{}".format), pd.Series(Y, index=range(5, 305))) == nll(Z, Y)
    assert nll(pd.DataFrame(Z), pd.Series(Y, index=np.arange(300)[::-1] * 2)) == nll(Z, Y)


@pytest.mark.parametrize(
    "table",
    [pd.DataFrame, pl.DataFrame, pa.table, lambda columns: xr.DataArray(pd.DataFrame(columns))],
)
def test_columns_count_by_name_from_fit_to_transform(table, tmp_path):
    columns = dict(zip(PETS, Z.T, strict=True))
    VectorScaling().fit(table(columns), np.array(PETS)[Y]).save(tmp_path / "scaler.json")
    turned = table({name: columns[name] for name in ["cat", "bird", "dog"]})
    scaled = load(tmp_path / "scaler.json").transform(turned)
    assert type(scaled) is type(turned)
    frame = scaled if isinstance(scaled, pd.DataFrame) else scaled.to_pandas()
    assert frame[PETS].to_numpy() == pytest.approx(VectorScaling().fit(Z, Y).transform(Z))


FRAME = pd.DataFrame(Z, columns=PETS)
TURNED = FRAME[["cat", "bird", "dog"]][:4]


@pytest.mark.parametrize(
    "held",
    [
        TURNED.rename(columns=str.upper),
        [row for _, row in TURNED.iterrows()],
        list(TURNED.itertuples(index=False)),
        TURNED.to_dict("records"),
        TURNED.to_records(index=False),
        pa.record_batch(TURNED.to_dict("list")),
        pl.LazyFrame(TURNED.to_dict("list")),
        xr.Dataset.from_dataframe(TURNED),
    ],
)
def test_names_count_and_survive_in_whatever_solve_reads(held):
    scaled = VectorScaling().fit(FRAME, Y).transform(held).rename(columns=str.lower)
    assert scaled[PETS].to_numpy() == pytest.approx(VectorScaling().fit(Z, Y).transform(Z[:4]))


@pytest.mark.parametrize(
    ("held", "message"),
    [(TURNED.rename(columns={"bird": "fish"}), "fitted on the columns"), (FRAME[:3].T, "another axis")],
)
def test_known_classes_in_the_wrong_places_are_refused(held, message):
    with pytest.raises(ValueError, match=message):
        VectorScaling().fit(FRAME, Y).transform(held)


def test_named_dimensions_pair_the_labels_with_the_logits():
    logits, labels = xr.DataArray(Z[:9].reshape(3, 3, 3), dims=["a", "b", "k"]), Y[:9].reshape(3, 3)
    assert nll(logits, xr.DataArray(labels.T, dims=["b", "a"])) == nll(Z[:9], Y[:9])


@pytest.mark.parametrize(
    ("kind", "logits", "version"), [(VectorScaling, FRAME, 2), (VectorScaling, Z, 1), (TemperatureScaling, FRAME, 1)]
)
def test_only_a_file_of_version_2_has_columns(kind, logits, version, tmp_path):
    kind().fit(logits, Y).save(tmp_path / "scaler.json")
    fields = json.loads((tmp_path / "scaler.json").read_text())
    assert (fields["version"], "columns" in fields) == (version, version == 2)
