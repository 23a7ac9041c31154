"""The training examples learn from their weak labels, on the digits that ship with the examples."""

import re

import pytest

from test_docs import run_example


@pytest.mark.parametrize(
    "arguments", [["addition.py", "--digits", "2", "--epochs", "3"], ["sudoku.py", "--boards", "90"]]
)
def test_a_network_learns_digits_without_their_labels(arguments, tmp_path):
    printed = run_example(f"training/{arguments[0]}", tmp_path, *arguments[1:])
    assert float(re.search(r"digits right: ([\d.]+)%", printed)[1]) > 50
