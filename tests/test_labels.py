"""`Labels`, and results that speak them."""

import json
import pickle

import cpmpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest

import jointinf as ji
from jointinf.labels import labels_of


@pytest.mark.parametrize("key", [int, str, np.int64])
def test_id2label_is_ordered_by_its_numbers(key):
    id2label = {key(number): "abcdefghijkl"[number] for number in sorted(range(12), key=str)}
    assert "".join(ji.Labels(id2label)) == "abcdefghijkl"


@pytest.mark.parametrize("wrong", [{"O": 0, "B": 1}, {"1": 0, "0": 1}, {1: "O", 2: "B"}, {0: "O", "0": "B"}])
def test_a_dict_that_does_not_name_each_column_is_refused(wrong):
    with pytest.raises(ValueError, match="Pass id2label, not label2id"):
        ji.Labels(wrong)


def test_a_variable_keeps_its_labels_through_pickling():
    labels = ji.Labels("FM")
    assert labels_of(pickle.loads(pickle.dumps(labels.variables((2, 2), name="sex")))[1, 0]) == labels
    assert labels_of(cp.intvar(0, 1)) is None


@pytest.mark.parametrize("rule", [lambda x: x[0] == "M", lambda x: x != "M", lambda x: cp.Count(x, "M") == 1])
def test_a_label_in_a_rule_gets_advice_about_labels(rule):
    sex = ji.Labels("FM").variables(2, name="sex")
    with pytest.raises(TypeError, match=r"write labels\['M'\]"):
        ji.compile(cp.Model(rule(sex)), sex)


LETTERS = ji.Labels("0123456789ABCDEFGH")
plate = LETTERS.variables(2, name="plate")
PLATE = np.zeros((2, len(LETTERS)))
PLATE[0, [16, 6]], PLATE[1, [16, 17]] = [0.6, 0.4], [0.9, 0.1]


def assert_speaks(result):
    (correction,) = result.corrections
    assert correction[1:3] == (16, 6)
    assert (correction.predicted_label, correction.label) == ("G", "6")
    assert str(pickle.loads(pickle.dumps(correction))) == "plate[0]: 'G' (p=0.6) -> '6' (p=0.4)"
    assert "16" not in repr(correction)
    assert result.to_dict()["values"] == {"plate[0]": "6", "plate[1]": "G"}


@pytest.mark.parametrize("source", ["variables", "scores"])
def test_every_result_speaks_labels(source):
    x = plate if source == "variables" else cp.intvar(0, 17, shape=2, name="plate")
    scores = ji.Scores(PLATE, values=None if source == "variables" else LETTERS)
    batch, model = ji.Scores(PLATE[None], values=scores.values), cp.Model(x[0] != x[1])
    problem = pickle.loads(pickle.dumps(ji.compile(model, x)))
    results = [ji.solve(model, scores), problem.solve(scores), problem.solve_batch(batch)[0]]
    results += [problem.k_best(scores, 1)[0], problem.posterior(scores).best, problem.explain(scores).result]
    for result in [*results, *ji.solve_ragged(lambda _: problem, [scores], given={x[1]: "G"})]:
        assert_speaks(pickle.loads(pickle.dumps(result)))
    assert str(problem.explain(scores)).splitlines()[::2] == [
        "plate[0] is '6', not 'G', which these rule out:",
        "  read: plate[1] = 'G'",
    ]
    assert problem.solve(scores, given={x[0]: "G"}).to_dict()["values"]["plate[1]"] == "H"


def test_a_conflict_speaks_labels_and_keeps_its_numbers():
    pet = ji.Labels(["cat", "dog", "bird"]).variables(2, name="pet")
    model = cp.Model((pet[0] == 1).implies(pet[1] == 2), pet[0] + pet[1] != 9)
    conflict = ji.compile(model, pet).explain({pet[1]: [0.5, 0.5, 0]}, given={pet[0]: "dog"}).conflict
    assert (conflict.given, conflict.zeros) == ({"pet[0]": 1}, {"pet[1]": (2,)})
    assert conflict.lines() == [
        "rule: (pet[0] == 'dog') -> (pet[1] == 'bird')",
        "given: pet[0] = 'dog'",
        "probability zero: pet[1] = 'bird'",
    ]


def test_arithmetic_in_a_rule_keeps_its_numbers():
    model = cp.Model(plate[0] + plate[1] == 3, 2 * plate[0] == 4, plate[1] - plate[0] == 5)
    lines = ji.compile(model, plate).explain({}).conflict.lines()
    assert len(lines) > 1
    assert "'" not in "".join(lines)


@pytest.mark.parametrize("in_model", [True, False])
def test_the_cache_tells_apart_models_that_differ_only_in_labels(in_model):
    for names in "ab", "ba", None, "ab":
        (x,) = cp.intvar(0, 1, shape=(1,), name="x") if names is None else ji.Labels(names).variables(1, name="x")
        result = ji.solve(cp.Model([x >= 0] * in_model), {x: [0.4, 0.6]})
        assert result.to_dict()["values"] == {"x[0]": 1 if names is None else names[1]}


def test_labels_that_scores_bring_do_not_outlast_the_call():
    x = cp.intvar(0, 1, name="x")
    problem = ji.compile(cp.Model(), x)
    assert problem.solve(ji.Scores([0.4, 0.6], values={"1": "b", "0": "a"})).to_dict()["values"] == {"x": "b"}
    assert problem.solve([0.4, 0.6]).to_dict()["values"] == {"x": 1}


@pytest.mark.parametrize(
    "values",
    [ji.Labels(["dog", "[PAD]", "cat"]), {0: "DOG", 1: "[PAD]", 2: "CAT"}, np.array(["dog", "x", "cat"]), [1, -1, 0]],
)
def test_a_classifiers_labels_are_matched_to_the_variables_by_name(values):
    pet = ji.Labels(["cat", "dog"]).variables(1, name="pet")
    result = ji.solve(cp.Model(), (pet, ji.Scores([[0.3, 0.5, 0.2]], values=values)))
    assert (result.value(pet[0]), result.log_likelihood) == (1, pytest.approx(np.log(0.3)))


def test_variables_with_different_labels_each_read_their_own():
    (a,), (b,) = ji.Labels("xy").variables(1, name="a"), ji.Labels("yx").variables(1, name="b")
    row = {"x": 0.9, "y": 0.1}
    for probs in {a: row, b: row}, ([a, b], pd.DataFrame([row, row])):
        assert ji.solve(cp.Model(), probs).value([a, b]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("names", "scores", "message"),
    [
        (["cat", "dog"], pd.Series({"cat": 0.5, "dgo": 0.5}), "'dgo' is not one of"),
        (["cat", "dog"], pd.Series({"cat": 0.5, "CAT": 0.5}), "'CAT' is not one of"),
        (["cat", "Cat"], pd.Series({"cat": 0.5, "CAT": 0.5}), "'CAT' is not one of"),
        (["cat", "dog"], pd.Series({1: 0.5, 2: 0.5}), "1 is not one of"),
        (["cat", "dog"], ji.Scores([0.5, 0.5], values=["cat", "dgo"]), "'dgo', which x.* lacks its label 'dog'"),
        (["cat", "dog"], ji.Scores(pd.Series({"dog": 0.5, "cat": 0.5}), values=[0, 1]), "Drop the one"),
        (["1", "0"], pd.Series([0.5, 0.5], [0, 1]), "labels or the labels' numbers"),
    ],
)
def test_columns_that_do_not_fit_the_labels_are_refused(names, scores, message):
    (x,) = ji.Labels(names).variables(1, name="x")
    with pytest.raises(ValueError, match=message):
        ji.solve(cp.Model(), {x: scores})


def test_digit_labels_are_strings_and_their_numbers_are_integers():
    digits = ji.Labels(["", *"0123456789"]).variables(2, name="digit")
    problem = ji.compile(cp.Model(), digits)
    assert problem.solve({digits[0]: {"4": 1.0}, digits[1]: {4: 1.0}}).value(digits).tolist() == [5, 4]
    assert problem.solve({}, given=(digits, ["4", 4])).value(digits).tolist() == [5, 4]


def test_given_takes_labels_in_every_form():
    (sex,), age = ji.Labels("FM").variables(1, name="sex"), cp.intvar(0, 99, name="age")
    problem, probs = ji.compile(cp.Model(age >= 0), sex), [[0.9, 0.1]] * 2
    columns = {"age": [30, 40], "sex[0]": ["M", "F"]}
    for given in (
        {sex: ["M", "F"], age: [30, 40]},
        {sex: pd.Series(["M", "F"], dtype="category"), age: [30, 40]},
        {sex: np.ma.masked_equal(["M", "?"], "?"), age: [30, 40]},
        ([sex, age], [["M", 30], ["F", 40]]),
        ([sex, age], pd.DataFrame(columns)),
        ([sex, age], pl.DataFrame(columns)),
    ):
        assert problem.solve_batch(probs, given=given).value([sex, age]).tolist() == [[1, 30], [0, 40]]
    with pytest.raises(ValueError, match=r"item 1 sets sex\[0\] to 'X', which is not one of Labels"):
        problem.solve_batch(probs, given={sex: ["M", "X"]})
    with pytest.raises(ValueError, match="sets age to 'M', but it has no labels"):
        problem.solve(probs[0], given={age: "M"})


def test_to_dict_is_strict_json_with_or_without_an_answer():
    flag, spare = cp.boolvar(name="flag"), cp.boolvar(name="spare")
    problem = ji.compile(cp.Model(plate[0] != plate[1], flag, (plate[0] == 6) | spare), plate)
    solved, failed, rejected = (
        json.loads(json.dumps(result.to_dict(), allow_nan=False))
        for result in (
            problem.solve(PLATE, given={spare: 0}),
            problem.solve(PLATE, given={flag: False}),
            problem.solve(PLATE, unique=True),
        )
    )
    assert solved["values"] == {"plate[0]": "6", "plate[1]": "G", "flag": True, "spare": False}
    assert solved["values"]["flag"] is True
    assert solved["corrections"] == [
        pytest.approx(
            {"variable": "plate[0]", "predicted": "G", "value": "6", "predicted_prob": 0.6, "prob": 0.4, "rank": 1}
        )
    ]
    assert [failed[key] for key in ("status", "reason", "values", "log_likelihood")] == [
        "infeasible",
        "given",
        None,
        None,
    ]
    assert rejected["stats"]["rejected"][0] == {"plate[0]": "6", "plate[1]": "G"}


def test_to_frame_holds_the_answers():
    status, flag = cp.intvar(0, 2**60, name="status"), cp.boolvar(name="flag")
    problem = ji.compile(cp.Model(plate[0] != plate[1], status == 2**60 - 1, flag), plate)
    frame = problem.solve_batch([PLATE] * 2, given={flag: [1, 0]}).to_frame()
    answers = frame[["plate[0]", "plate[1]", "status_", "flag"]]
    assert frame["status"].tolist() == ["optimal", "infeasible"]
    assert answers.iloc[0].tolist() == ["6", "G", 2**60 - 1, True]
    assert answers.iloc[1].isna().all()


def test_a_pickled_problem_knows_its_variables():
    grid = cp.intvar(0, 1, shape=(2, 1))
    problem = pickle.loads(pickle.dumps(ji.compile(cp.Model(grid[0, 0] > grid[1, 0]), grid)))
    assert problem.solve({}).value(problem.variables).tolist() == [[1], [0]]
    assert problem.solve({}).value(problem.variables.sum()) == 1
    assert ji.compile(cp.Model(), plate[0]).variables is plate[0]
