"""Names count in every labelled container, and no label or mask is dropped in silence."""

import io
import math
from collections import namedtuple

import cpmpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
import xarray as xr

import jointinf as ji
from jointinf.runtime.arrays import as_array

LABELS = ji.Labels(["cat", "dog", "bird"])
COLUMNS = {"dog": [0.6, 0.7], "bird": [0.3, 0.1], "cat": [0.1, 0.2]}
PETS = pd.DataFrame(COLUMNS)
RECORDS = PETS.to_dict("records")
CLASSES = xr.DataArray(PETS.to_numpy(), dims=["pet", "class"], coords={"class": list(COLUMNS)})

BY_CLASS = {
    "pandas": PETS,
    "pandas transposed": PETS.T,
    "pandas with two levels": pd.concat({"p": PETS}, axis=1),
    "pandas with ids": PETS.set_axis(["rex.png", "tom.png"]),
    "pandas filtered": PETS.set_axis([7, 3]),
    "pandas shuffled": PETS.set_axis([7, 3]),
    "untidy header": pd.read_csv(io.StringIO("DOG, Bird,cat \n.6,.3,.1\n.7,.1,.2")),
    "polars": pl.DataFrame(COLUMNS),
    "polars lazy": pl.LazyFrame(COLUMNS),
    "polars structs": pl.Series(RECORDS),
    "pyarrow": pa.table(COLUMNS),
    "pyarrow batch": pa.record_batch(COLUMNS),
    "pyarrow structs": pa.array(RECORDS),
    "xarray": CLASSES,
    "xarray transposed": CLASSES.T,
    "xarray with a plain coordinate": CLASSES.drop_vars("class").assign_coords(name=("class", list(COLUMNS))),
    "xarray with two coordinates": CLASSES.assign_coords(legs=("class", [4, 2, 4])),
    "xarray dataset": CLASSES.to_dataset("class"),
    "structured array": PETS.to_records(index=False),
    "list of records": list(PETS.to_records(index=False)),
    "named tuples": [namedtuple("Row", row)(**row) for row in RECORDS],
    "a dict, then a series": [RECORDS[0], PETS.iloc[1, ::-1]],
    "dict of series": {
        "dog": pd.Series({"a": 0.6, "b": 0.7}),
        "bird": pd.Series({"b": 0.1, "a": 0.3}),
        "cat": [0.1, 0.2],
    },
}


def pets_problem(pets):
    return ji.compile(cp.Model(pets[0] != pets[1], pets[0] != LABELS["cat"]), pets)


@pytest.mark.parametrize("form", BY_CLASS)
def test_columns_are_matched_to_labels_by_name(form):
    data, labelled, plain = BY_CLASS[form], LABELS.variables(2, name="pet"), cp.intvar(0, 2, shape=2, name="pet")
    scores = ji.Scores(data, values=LABELS)
    results = [
        pets_problem(plain).solve(scores),
        pets_problem(labelled).solve((labelled, data)),
        pets_problem(labelled).solve_batch([data, data])[1],
    ]
    if "transposed" not in form and "lazy" not in form and "dataset" not in form:
        results += ji.solve_ragged(lambda _: pets_problem(plain), [scores])
    for result in results:
        assert LABELS.decode(result.value(plain)).tolist() == ["bird", "dog"]
        assert result.log_likelihood == pytest.approx(math.log(0.3 * 0.7))


@pytest.mark.parametrize("form", BY_CLASS)
def test_class_names_without_labels_are_refused(form):
    with pytest.raises(ValueError, match=r"does not name an integer|last axis"):
        pets_problem(cp.intvar(0, 2, shape=2, name="pet")).solve(ji.Scores(BY_CLASS[form]))


x = cp.intvar(1, 3, shape=3, name="x")
PROBLEM = ji.compile(cp.Model(cp.AllDifferent(x)), x)
PROBS = np.array([[0.5, 0.375, 0.125], [0.75, 0.125, 0.125], [0.25, 0.25, 0.5]])
ORDER, NAMES = [2, 0, 1], ["x[2]", "x[0]", "x[1]"]
NAMED = pd.DataFrame(PROBS[ORDER], index=NAMES, columns=[1, 2, 3])

BY_VARIABLE = {
    "variable objects": NAMED.set_axis(list(x[ORDER])),
    "untidy names": NAMED.set_axis(["X[2]", " x[0]", "x[1] "]),
    "other punctuation": NAMED.set_axis(["x_2", "x_0", "x_1"]),
    "a series of rows": pd.Series(list(PROBS[ORDER]), NAMES),
    "polars with a column of rows": pl.DataFrame({"name": NAMES, "p": PROBS[ORDER]}),
    "polars with spaces after commas": pl.read_csv(io.StringIO(NAMED.to_csv().replace(",", ", "))),
    "variables as columns": NAMED.T,
    "a level of names": NAMED.set_axis(pd.MultiIndex.from_arrays([["c", "a", "b"], NAMES])),
    "levels that spell names": NAMED.set_axis(pd.MultiIndex.from_product([["x"], ORDER])),
    "a long series": NAMED.stack().iloc[::-1],
    "a column of names": pd.read_csv(io.StringIO(NAMED.to_csv())),
    "polars with a column of names": pl.read_csv(io.StringIO(NAMED.to_csv())),
    "records with a field of names": NAMED.to_records(),
    "xarray": xr.DataArray(NAMED),
    "xarray transposed": xr.DataArray(NAMED).T,
    "named series": [row for _, row in NAMED.iterrows()],
    "dict of series": {1: NAMED[1], 2: NAMED[2].iloc[::-1], 3: NAMED[3]},
    "polars with no names": pl.DataFrame(PROBS),
    "numbered from one": pd.DataFrame(PROBS, index=["x1", "x2", "x3"]),
    "polars lists": pl.Series(PROBS.tolist()),
    "fields with no names": np.rec.fromarrays(PROBS.T),
}


@pytest.mark.parametrize("form", BY_VARIABLE)
def test_rows_are_matched_to_variables_by_name(form):
    data = BY_VARIABLE[form]
    for result in PROBLEM.solve((x, data)), PROBLEM.solve(ji.Scores(data)), PROBLEM.solve_batch([data, data])[1]:
        assert result.value(x).tolist() == [2, 1, 3]
        assert result.log_likelihood == pytest.approx(math.log(0.375 * 0.75 * 0.5))


def test_named_rows_score_a_subset():
    assert PROBLEM.solve((x[::2], NAMED.iloc[:2])).value(x).tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("probs", "fault"),
    [
        ((x[:2], NAMED.iloc[:2]), r"'x\[2\]', which is not one of them"),
        ((x[:1], NAMED.iloc[:1]), r"'x\[2\]', which is not one of them"),
        ((x[:2], NAMED.set_axis(list(x[ORDER])).iloc[:2]), r"'x\[2\]', which is not one of them"),
        (NAMED.iloc[:2], r"no label 'x\[1\]'"),
        (NAMED.iloc[[0, 0, 1]], r"'x\[2\]' twice"),
        (NAMED.set_axis(["y[2]", "y[0]", "y[1]"]), r"'y\[2\]', which is not"),
        (NAMED.set_axis(["x[2]", "x[0]", "total"]), "'total', which is not"),
        (NAMED.stack().iloc[1:], "exactly once"),
        (ji.Scores(PROBS, observed=pd.Series(True, ["x[0]", "x[1]", "x[3]"])), r"'x\[3\]', which is not"),
    ],
)
def test_row_names_that_do_not_fit_are_refused(probs, fault):
    with pytest.raises(ValueError, match=fault):
        PROBLEM.solve(probs)


def test_a_flat_table_scores_a_grid_by_name_or_by_place():
    grid = cp.intvar(0, 3, shape=(2, 2), name="grid")
    problem, rows = ji.compile(cp.Model(), grid), np.eye(4)
    named = pd.DataFrame(rows, index=list(grid.flat)).iloc[[3, 0, 2, 1]]
    placed = pd.DataFrame(rows, index=pd.MultiIndex.from_product([range(2)] * 2)).iloc[[3, 0, 2, 1]]
    for probs in named, placed, pd.DataFrame(rows), pl.DataFrame(rows), [named.iloc[[3, 1]], named.iloc[[0, 2]]]:
        assert problem.solve(probs).value(grid).tolist() == [[0, 1], [2, 3]]


@pytest.mark.parametrize("items", [1, 2])
def test_a_batch_takes_long_and_wide_tables(items):
    frames = {"b": NAMED, "a": NAMED.set_axis(NAMES[::-1])}
    long = pd.concat(dict(list(frames.items())[:items]))
    wide = pd.DataFrame([frame.stack() for frame in frames.values()][:items])
    cube = xr.DataArray(long.stack().to_xarray().loc[list(frames)[:items]]).transpose("level_1", ...)
    for probs in long, long.swaplevel(), wide, cube:
        assert PROBLEM.solve_batch(probs).value(x).tolist() == [[2, 1, 3], [2, 3, 1]][:items]


def test_booleans_are_matched_by_name_in_any_table():
    flags = [cp.boolvar(name=name) for name in ("a", "b")]
    problem, columns = ji.compile(cp.Model(), flags), {"b": [0.9, 0.2], "a": [0.1, 0.3]}
    for table in pd.DataFrame, pl.DataFrame, pa.table:
        assert problem.solve_batch(table(columns)).value(flags).tolist() == [[False, True], [False, False]]
    assert problem.solve(pd.Series({flags[1]: 0.9, flags[0]: 0.1})).value(flags).tolist() == [False, True]


def test_variables_may_be_called_like_classes():
    labels = ji.Labels("ab")
    b, a = labels.variables(2, name=["b", "a"])
    frame = pd.DataFrame([[0.9, 0.1], [0.8, 0.2]], columns=["b", "a"])
    for probs in frame, frame.set_axis(["a", "b"]), frame.to_dict("list"):
        assert ji.compile(cp.Model(), [b, a]).solve(ji.Scores(probs)).value([b, a]).tolist() == [1, 1]


def by_name(values):
    """One value for each of NAMES, in every container."""
    row = {name: [value] for name, value in zip(NAMES, values, strict=True)}
    series = pd.Series(values, NAMES)
    return [
        series,
        series.set_axis(list(x[ORDER])),
        xr.DataArray(series),
        pl.DataFrame(row),
        pa.table(row),
        pl.DataFrame({"name": NAMES, "value": values}),
        pd.DataFrame(row).to_records(index=False)[0],
    ]


def test_given_and_observed_are_matched_by_name():
    for given, observed in zip(by_name([1, 3, 2]), by_name([False, False, True]), strict=True):
        assert PROBLEM.solve(PROBS, given=given).value(x).tolist() == [3, 2, 1]
        assert PROBLEM.solve(ji.Scores(PROBS, observed=observed)).log_likelihood == math.log(0.75)
    facts = pl.DataFrame({"x[2]": [1, 2], "x[0]": [3, 1]})
    assert PROBLEM.solve_batch([PROBS] * 2, given=(x[::2], facts)).value(x).tolist() == [[3, 2, 1], [1, 3, 2]]


def test_arguments_with_the_same_ids_are_kept_in_step():
    frame = pd.DataFrame(PROBS, index=[10, 20, 30])
    observed = pd.Series({30: False, 10: False, 20: True})
    assert PROBLEM.solve(ji.Scores(frame, observed=observed)).log_likelihood == math.log(0.75)
    results = PROBLEM.solve_batch({x[0]: frame}, given={x[1]: pd.Series({30: 3, 10: 1, 20: 2})})
    assert results.value(x[1]).tolist() == [1, 2, 3]
    results = PROBLEM.solve_batch({x[0]: frame, x[1]: frame.iloc[::-1]}, given={x[2]: pd.Series([3, 3, 3])})
    assert results.log_likelihood == pytest.approx(np.log([0.5 * 0.375, 0.75 * 0.125, 0.25 * 0.25]))


@pytest.mark.parametrize(("first", "second"), [([2, 0, 1], None), ([10, 20, 30], [20, 30, 40])])
def test_ids_that_may_or_may_not_be_in_step_are_refused(first, second):
    with pytest.raises(ValueError, match="label their rows differently"):
        PROBLEM.solve_batch({x[0]: pd.DataFrame(PROBS, first)}, given={x[1]: pd.Series([1, 2, 3], second)})


def test_xarray_dimensions_are_matched_by_name():
    scores = xr.DataArray(np.stack([PROBS] * 3), dims=["item", "place", "value"])
    observed = xr.DataArray([[False] * 3, [True] * 3, [False] * 3], dims=["place", "item"])
    assert PROBLEM.solve_batch(ji.Scores(scores, observed=observed)).log_likelihood.tolist() == [math.log(0.75)] * 3


@pytest.mark.parametrize(
    "scores",
    [
        ji.Scores(PROBS[:, ::-1], values={2: 1, 0: 3, 1: 2}),
        ji.Scores(pd.DataFrame(PROBS, columns=list("abc")), values={"c": 3, "a": 1, "b": 2}),
        ji.Scores(pd.DataFrame(PROBS, columns=list("abc")), values=pd.Series({"c": 3, "a": 1, "b": 2})),
        ji.Scores(PROBS[:, ::-1], values=pl.Series([3, 2, 1])),
        ji.Scores(PROBS[:, ::-1], values=pa.array([3, 2, 1])),
        ji.Scores(PROBS[:, ::-1], values=torch.tensor([3, 2, 1])),
        ji.Scores(pl.DataFrame(PROBS)[:, ::-1], values=[1, 2, 3]),
    ],
)
def test_values_follow_their_own_labels(scores):
    assert PROBLEM.solve(scores).value(x).tolist() == [2, 1, 3]


HOLED = np.ma.masked_equal(PROBS, 0.75)


@pytest.mark.parametrize(
    "probs",
    [
        HOLED,
        [PROBS[0].tolist(), list(HOLED[1]), PROBS[2]],
        {1: HOLED[:, 0], 2: HOLED[:, 1], 3: HOLED[:, 2]},
        pl.DataFrame(HOLED.tolist(), orient="row"),
        pa.table(dict(zip("123", HOLED.T.tolist(), strict=True))),
    ],
)
def test_a_masked_or_missing_score_is_refused_unless_its_row_is_off(probs):
    with pytest.raises(ValueError, match=r"x\[1\] holds NaN, or a missing or masked"):
        PROBLEM.solve((x, probs))
    assert PROBLEM.solve(ji.Scores(probs, observed=[1, 0, 1])).log_likelihood == math.log(0.25)


@pytest.mark.filterwarnings("ignore:.*MaskedTensor")
def test_as_array_keeps_every_mask():
    tensor = torch.masked.masked_tensor(torch.tensor(PROBS), torch.tensor(~HOLED.mask))
    for data in HOLED, list(HOLED), [list(row) for row in HOLED], tensor:
        assert as_array(data).tolist() == HOLED.tolist()
    assert LABELS.decode(np.ma.masked_equal([2, -1], -1)).tolist() == ["bird", None]


@pytest.mark.parametrize(
    "call",
    [
        lambda: PROBLEM.solve(ji.Scores(PROBS, values=np.ma.masked_equal([1, 2, 3], 3))),
        lambda: PROBLEM.solve(PROBS, unique=np.ma.array(np.asarray(x), mask=[0, 1, 0])),
        lambda: ji.Labels(np.ma.array(["a", "b"], mask=[0, 1])),
    ],
)
def test_a_mask_that_can_mean_nothing_is_refused(call):
    with pytest.raises((TypeError, ValueError), match="masked"):
        call()


def test_a_shuffled_series_of_labels_or_values_is_refused():
    for call in ji.Labels, lambda series: PROBLEM.solve(ji.Scores(PROBS, values=series)):
        with pytest.raises(ValueError, match="sort_index"):
            call(pd.Series({1: "2", 0: "1", 2: "3"}))
    for names in pd.Series(["3", "4"], [7, 2]), xr.DataArray(["3", "4"]), torch.tensor([3, 4]), pa.array(["3", "4"]):
        assert ji.Labels(names).names == ("3", "4")


@pytest.mark.parametrize("index", [[2, 0, 1], [3, 1, 2]])
def test_the_variables_own_positions_in_another_order_are_refused(index):
    x = cp.intvar(0, 2, shape=3, name="x")
    with pytest.raises(ValueError, match="sort_index"):
        ji.solve(cp.Model(cp.sum(x) > 0), pd.DataFrame(np.eye(3), index=index))


@pytest.mark.parametrize(("low", "names"), [(0, ["", *"012345678"]), (1, "123456789")])
def test_digit_labels_that_are_not_a_plain_variables_values_are_refused(low, names):
    x = cp.intvar(low, 9, name="x")
    with pytest.raises(ValueError, match="may be the value"):
        ji.solve(cp.Model(x > 0), {x: ji.Scores(np.eye(len(names))[3], values=ji.Labels(names))})
