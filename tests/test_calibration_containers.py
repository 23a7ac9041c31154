"""Calibration honours the masks and labels of what it is given."""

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


def test_a_fresh_count_pairs_with_other_ids_by_position():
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
