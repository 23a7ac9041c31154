"""`Labels`, and results that speak them."""

import pickle

import cpmpy as cp
import numpy as np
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
