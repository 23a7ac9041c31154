"""Scores and facts in every form that users hold them, and clear errors for the rest."""

import io
import math
import pickle
import re

import cpmpy as cp
import numpy as np
import pandas as pd
import pytest
import torch

import jointinf as ji

cells = cp.intvar(1, 3, shape=3, name="cell")
MODEL = cp.Model(cp.AllDifferent(cells))
PROBS = np.array([[0.5, 0.375, 0.125], [0.75, 0.125, 0.125], [0.25, 0.25, 0.5]])
BEST, LIKELIHOOD = [2, 1, 3], 0.375 * 0.75 * 0.5
FRAME = pd.DataFrame(PROBS, columns=[1, 2, 3])
LETTERS = pd.DataFrame(np.c_[np.zeros(3), PROBS], columns=list("_abc"))


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


FORMS = {
    "alone": PROBS,
    "pair": (cells, PROBS),
    "pair of lists": [list(cells), PROBS.tolist()],
    "list of pairs": [(cells[:2], PROBS[:2]), (cells[2], PROBS[2])],
    "dict": dict(zip(cells, PROBS, strict=True)),
    "dict in another order": dict(zip(cells[::-1], PROBS[::-1].tolist(), strict=True)),
    "dict of dicts": {c: {3: row[2], 1: row[0], 2: row[1]} for c, row in zip(cells, PROBS, strict=True)},
    "dict of series": {c: FRAME.iloc[i, ::-1] for i, c in enumerate(cells)},
    "dict with a tuple": {tuple(cells[:2]): PROBS[:2], cells[2]: ji.Scores(PROBS[2])},
    "logits": ji.Scores(logits=np.log(PROBS) + 700),
    "extra column": ji.Scores(np.c_[np.zeros(3), PROBS], values=range(4)),
    "repeated value": ji.Scores(np.c_[PROBS[:, :2], PROBS[:, 2:] / 2, PROBS[:, 2:] / 2], values=[1, 2, 3, 3]),
    "float16": PROBS.astype(np.float16),
    "float32": PROBS.astype(np.float32),
    "fortran order": np.asfortranarray(PROBS),
    "read-only": read_only(PROBS),
    "tensor with gradients": torch.tensor(PROBS, requires_grad=True),
    "bfloat16": torch.tensor(PROBS).bfloat16(),
    "list of tensors": list(torch.tensor(PROBS, requires_grad=True)),
    "default columns": pd.DataFrame(PROBS),
    "shuffled columns": FRAME[[3, 1, 2]],
    "shuffled columns and values": ji.Scores(FRAME[[3, 1, 2]], values=range(1, 4)),
    "read_csv": pd.read_csv(io.StringIO(FRAME[[2, 3, 1]].to_csv(index=False))),
    "nullable floats": FRAME.convert_dtypes(),
    "rows by name": FRAME.set_axis([cell.name for cell in cells]).iloc[::-1],
    "saved column numbers, explained": ji.Scores(pd.DataFrame(PROBS)[[2, 0, 1]], values=[1, 2, 3]),
    "beside an empty selection": [(cells[:0], PROBS[:0]), (cells, PROBS)],
    "uneven list of variables": ([cells[:2], cells[2]], PROBS),
    "labels": ji.Scores(LETTERS[list("cab_")], values=ji.Labels("_abc")),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_scores_gives_the_same_answer(form):
    for result in ji.solve(MODEL, FORMS[form]), ji.compile(MODEL, cells).solve(FORMS[form]):
        assert result.value(cells).tolist() == BEST
        assert result.log_likelihood == pytest.approx(math.log(LIKELIHOOD))


def test_a_memory_mapped_batch_gives_the_same_answers(tmp_path):
    np.save(tmp_path / "scores.npy", np.stack([PROBS, PROBS[::-1]]))
    results = ji.compile(MODEL, cells).solve_batch(np.load(tmp_path / "scores.npy", mmap_mode="r"))
    assert results.value(cells).tolist() == [BEST, BEST[::-1]]


@pytest.mark.parametrize(
    "batch",
    [
        [FRAME, FRAME[[3, 1, 2]]],
        {cell: np.stack([row, row]) for cell, row in zip(cells, PROBS, strict=True)},
        {cell: {k + 1: [p, p] for k, p in enumerate(row)} for cell, row in zip(cells, PROBS, strict=True)},
    ],
)
def test_batches_take_frames_and_dicts(batch):
    assert ji.compile(MODEL, cells).solve_batch(batch).value(cells).tolist() == [BEST, BEST]


def test_the_callers_model_and_arrays_are_not_changed(backend):
    logits, observed = np.log(PROBS), np.array([True, True, False])
    model = cp.Model(cp.AllDifferent(cells), ~cp.Regular(cells, [(0, 1, 0)], 0, [0]))
    before = pickle.dumps((model, logits, observed))
    scores = ji.Scores(logits=logits, observed=observed, floor=0.2)
    assert ji.solve(model, scores, backend=backend, unique=True, top_k=2)
    assert pickle.dumps((model, logits, observed)) == before


def test_a_result_does_not_change_with_the_callers_array():
    probs = PROBS.copy()
    result = ji.solve(MODEL, probs)
    probs[:] = 0
    result.value(cells)[:] = 0
    assert result.value(cells).tolist() == BEST
    assert result.corrections == [(cells[0], 1, 2, pytest.approx(0.5), pytest.approx(0.375), 1)]
    with pytest.raises(AttributeError):
        result.status = "unknown"


def test_booleans_take_one_probability_or_one_logit():
    flags = cp.boolvar(shape=2, name="flag")
    model = cp.Model(cp.sum(flags) == 1)
    for scores in [0.8, 0.6], [[0.8], [0.6]], ji.Scores(logits=np.log([4, 1.5])), {flags[0]: 0.8, flags[1]: 0.6}:
        result = ji.solve(model, scores)
        assert result.value(flags[0]) is True
        assert result.log_likelihood == pytest.approx(math.log(0.8 * 0.4))


def test_rows_that_are_not_observed_may_hold_anything():
    probs = np.array([PROBS[0], [np.nan, -1, np.inf], PROBS[2]])
    result = ji.solve(MODEL, ji.Scores(probs, observed=[True, False, True]))
    assert result.value(cells).tolist() == [1, 2, 3]


def test_floor_comes_after_values_and_before_top_k():
    x = cp.intvar(0, 2, name="x")
    scores = {x: ji.Scores([0.9, 0.001], values=[2, 1], floor=0.01)}
    assert ji.solve(cp.Model(x == 0), scores, top_k=2).log_likelihood == pytest.approx(math.log(0.01))
    assert ji.solve(cp.Model(x == 1), scores, top_k=2).reason == "top_k"


def test_a_row_whose_mass_lies_outside_the_domain_spoils_only_its_item():
    probs = np.stack([np.c_[np.zeros(3), PROBS]] * 2)
    probs[0, 1] = [1, 0, 0, 0]
    results = ji.compile(MODEL, cells).solve_batch(ji.Scores(probs, values=range(4)))
    assert [result.reason for result in results] == ["zeros", None]


def test_given_takes_dicts_pairs_and_masked_arrays():
    masked = np.ma.masked_equal([0, 3, 0], 0)
    for given in {cells[1]: 3}, (cells[1:2], [3.0]), (cells, masked), masked, [(cells[1], np.int8(3))]:
        assert ji.solve(MODEL, PROBS, given=given).value(cells).tolist() == [1, 3, 2]


def changed(row):
    return np.array([PROBS[0], row, PROBS[2]])


@pytest.mark.parametrize(
    ("probs", "options", "message"),
    [
        (changed([np.nan, 0.1, 0.1]), {}, r"cell\[1\] holds NaN"),
        (changed([np.inf, 0.1, 0.1]), {}, r"cell\[1\] holds an infinite"),
        (changed([-0.1, 0.1, 0.1]), {}, r"cell\[1\] has a negative.*logits="),
        (changed([0, 0, 0]), {}, r"cell\[1\] gives every value probability zero"),
        (PROBS.T, {}, r"cell\[0\] sums to more than 1.*logits=.*axis"),
        (ji.Scores(logits=changed([np.inf, 0, 0])), {}, r"cell\[1\] holds an infinite"),
        (ji.Scores(logits=changed([-np.inf] * 3)), {}, r"cell\[1\] gives every value probability zero"),
        (np.c_[np.zeros(3), PROBS], {}, r"cell\[0\] has 3 values \(1..3\) but its row has 4 columns"),
        (PROBS[None], {}, "solve_batch"),
        (ji.Scores(PROBS, values=[1, 2]), {}, "names 2 columns"),
        (ji.Scores(PROBS, observed=[0, 2, 1]), {}, "Booleans"),
        (ji.Scores(PROBS, observed=[True, False]), {}, "observed has the shape"),
        (LETTERS, {}, "column '_'.*Labels"),
        (pd.read_csv(io.StringIO(FRAME.to_csv())), {}, "Unnamed: 0"),
        (pd.read_csv(io.StringIO(pd.DataFrame(PROBS).to_csv(index=False))), {}, "values or saved column numbers"),
        (pd.DataFrame(PROBS, columns=[0, 1, 2]), {}, "values or saved column numbers"),
        (ji.Scores(dict(zip(cells[::-1], PROBS, strict=True))), {}, "must be the whole argument"),
        (PROBS, {"given": (cells, {"cell[2]": 1, "cell[1]": 2, "cell[0]": 3})}, "must be the whole argument"),
        (list(np.ma.masked_less(PROBS, 0.2)), {}, "holds NaN"),
        ([(cells, PROBS), (cells[0], PROBS[0])], {}, r"cell\[0\] has two rows"),
        ([[0.5, 0.5], [1, 0, 0], [1, 0, 0]], {}, "differ in length"),
        ({cp.intvar(0, 1, name="cell[0]"): [0.5, 0.5]}, {}, r"both called 'cell\[0\]'"),
        (changed([1 / 3] * 3), {"unique": True}, r"cell\[1\] is exactly uniform.*observed"),
        (PROBS, {"given": {cells[0]: 0}}, r"cell\[0\] \(1..3\) to 0, outside its domain"),
        (PROBS, {"given": {cells[0]: 1.5}}, "not an integer"),
        (PROBS, {"given": {cells[0]: 10**30}}, "outside its domain"),
        (PROBS, {"given": [(cells[0], 1), (cells[0], 2)]}, "two different values"),
        (PROBS, {"given": {cp.boolvar(name="other"): 1}}, "other is not a variable of this model"),
        (PROBS, {"top_k": 0}, "top_k"),
        (PROBS, {"time_limit": -1}, "time_limit"),
        (PROBS, {"backend": "gurobi"}, "no backend called 'gurobi'.*cpsat"),
    ],
)
def test_bad_input_gets_an_error_that_names_the_cause(probs, options, message):
    with pytest.raises(ValueError, match=message):
        ji.solve(MODEL, probs, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ji.solve(MODEL, PROBS, uniqe=True), "no option 'uniqe'"),
        (lambda: ji.solve(MODEL.constraints, PROBS), "cp.Model"),
        (lambda: ji.solve(MODEL, {"cell[0]": PROBS[0]}), "must be CPMpy variables"),
        (lambda: ji.solve(MODEL, {cells[0] + 1: PROBS[0]}), "Expected CPMpy variables"),
        (lambda: ji.solve(MODEL, PROBS.astype(str)), "not all real numbers"),
        (lambda: ji.solve(cp.Model(cells[0] <= 1.5, MODEL.constraints), PROBS), "1.5, which is not an integer"),
        (lambda: ji.compile(cp.Model(cp.DirectConstraint("AddAllDifferent", cells)), cells), "tied to one solver"),
    ],
)
def test_the_wrong_kind_of_argument_is_a_type_error(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_bare_scores_are_refused_unless_the_model_is_one_named_array():
    with pytest.raises(ValueError, match=r"pair form: probs=\(variables, array\)"):
        ji.solve(cp.Model(cp.sum(cells) == cp.intvar(0, 9, name="total")), PROBS)


def test_a_batch_error_names_the_item():
    probs = np.tile(PROBS, (20_000, 1, 1))
    probs[19_999, 2, 0] = np.nan
    with pytest.raises(ValueError, match=r"cell\[2\] in item 19999"):
        ji.compile(MODEL, cells).solve_batch(probs)


def test_scores_for_a_variable_that_was_not_compiled_are_refused():
    with pytest.raises(ValueError, match=r"cell\[2\] has scores, but"):
        ji.compile(MODEL, cells[:2]).solve((cells, PROBS))


def test_labels_number_and_name_classes():
    labels = ji.Labels(np.array(["O", "B"]))
    assert (labels["B"], labels.decode(1), labels.decode([[1, 0]]).tolist()) == (1, "B", [["B", "O"]])
    assert labels.variables(1, name="tag").shape == (1,)
    with pytest.raises(ValueError, match="-1 is not the number of a label"):
        labels.decode([-1])
    with pytest.raises(ValueError, match="'O' is listed twice"):
        ji.Labels(["O", "B", "O"])


def test_a_mask_labelled_with_names_follows_them():
    observed = pd.Series({"cell[2]": False, "cell[1]": True, "cell[0]": False})
    assert ji.solve(MODEL, ji.Scores(PROBS, observed=observed.iloc[[1, 0, 2]])).log_likelihood == math.log(0.75)


def test_masks_survive_nested_lists_and_an_empty_selection_gives_nothing():
    grid, problem = cells.reshape(1, 3), ji.compile(MODEL, cells)
    masked = np.ma.array([[1, 1, 1]], mask=True)
    assert problem.solve_batch([PROBS], given=(grid, [list(masked)])).value(cells).tolist() == [BEST]
    assert problem.solve(PROBS, given=(cells[:0], [])).value(cells).tolist() == BEST


def advice_for(variables, scores):
    with pytest.raises(ValueError) as caught:
        ji.solve(cp.Model(), (variables, scores))
    return str(caught.value)


def test_the_advice_for_a_spare_column_reads_the_digits_right():
    digits, rows = cp.intvar(0, 9, shape=4, name="digit"), np.eye(11)[[5, 3, 5, 3]]
    advice = advice_for(digits, rows)
    assert "ji.Frames(probs, labels=..., blank=0)" in advice
    first, last = map(eval, re.findall(r"values=(\[.*?\])\) if it is the (?:first|last)", advice))
    for scores in ji.Scores(rows, values=first), ji.Scores(np.roll(rows, -1, axis=1), values=last):
        assert ji.solve(cp.Model(), (digits, scores)).value(digits).tolist() == [4, 2, 4, 2]


@pytest.mark.parametrize(("low", "high", "width"), [(0, 9, 9), (0, 9, 13), (1, 9, 8), (5, 7, 4), (-1, 1, 4)])
def test_a_range_from_zero_is_advised_only_where_it_ends_with_the_domain(low, high, width):
    assert "values=range" not in advice_for(cp.intvar(low, high), np.eye(width)[0])
    assert "values=range(10)" in advice_for(cp.intvar(1, 9), np.eye(10)[0])


def test_a_wrong_length_in_the_pair_form_is_told_as_that():
    advice = advice_for(cells, PROBS[:2])
    assert "one row" in advice
    assert "pair" not in advice


@pytest.mark.parametrize("sizes", [(2, 2), (2, 3), (3, 3), (2, 2, 2)])
def test_a_table_under_a_tuple_of_variables_is_not_taken_for_rows(sizes):
    key = tuple(cp.intvar(1, size, name=name) for size, name in zip(sizes, "abc", strict=False))
    table, problem = np.full(sizes, 1 / math.prod(sizes)), ji.compile(cp.Model(), key)
    message = r"ji.Factor\(\(a, b(, c)?\), np.log\(table\)\).*pair form: \(\[a, b"
    for scores in table, table.tolist(), ji.Scores(logits=np.log(table)), dict(np.ndenumerate(table)):
        with pytest.raises(ValueError, match=message):
            problem.solve({key: scores})
    with pytest.raises(ValueError, match=message):
        problem.solve_batch({key: table[None]})


def test_the_pair_form_reads_a_square_as_rows():
    pair = cp.intvar(0, 1, shape=2, name="pair")
    assert ji.solve(cp.Model(), (list(pair), [[0.3, 0.25], [0.05, 0.4]])).value(pair).tolist() == [0, 1]


@pytest.mark.parametrize(
    "scores",
    [
        ji.Scores(logits=PROBS),
        ji.Scores(logits=torch.tensor(PROBS).log().add(0.1 * torch.eye(3)).softmax(1).bfloat16()),
        ji.Scores(logits=np.full((3, 3), 0.333)),
        ji.Scores(logits=changed([0, 0, 0])),
        ji.Scores(logits=changed([7, np.nan, -3])[[1, 0, 2]], observed=[0, 1, 1]),
        {cells[0]: ji.Scores(logits={1: 0.3, 2: 0.7})},
    ],
)
def test_probabilities_are_refused_as_logits(scores):
    with pytest.raises(ValueError, match=r"sum to 1.*probs="):
        ji.solve(MODEL, scores)


@pytest.mark.parametrize("logits", [PROBS - 1, changed([0.5, 0.5, 0.5]), changed([2, -1, 0]), np.eye(3)])
def test_logits_that_only_resemble_probabilities_are_taken(logits):
    logs = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    assert ji.solve(cp.Model(), (cells, ji.Scores(logits=logits))).log_likelihood == pytest.approx(logs.max(1).sum())
