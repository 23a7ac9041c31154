"""The limits of the solvers that MiniZinc runs. Gecode stands in for the others, under their names."""

import json
import re
import subprocess
import sys

import cpmpy as cp
import numpy as np
import pytest

import jointinf as ji
from conftest import needs_minizinc
from jointinf_minizinc import MiniZinc

pytestmark = needs_minizinc


@pytest.fixture
def renamed(tmp_path):
    """A MiniZinc that runs Gecode whichever solver is named, and keeps the last model."""
    program = tmp_path / "minizinc"
    program.write_text(
        f"#!{sys.executable}\nimport os, shutil, sys\n"
        f"shutil.copy(sys.argv[-1], {str(tmp_path / 'last.mzn')!r})\n"
        "os.execvp('minizinc', ['minizinc', '--solver', 'gecode', *sys.argv[3:]])\n"
    )
    program.chmod(0o700)
    return str(program)


def numbers(text):
    return [int(digits) for digits in re.findall(r"\d+", text)]


@pytest.mark.parametrize(
    ("settings", "largest"),
    [
        ({"solver": "org.gecode.gecode"}, 2**31 - 2),
        ({"solver": "Chuffed"}, 500_000_000),
        ({"solver": "org.chuffed.chuffed"}, 500_000_000),
        ({"solver": "highs"}, 10**6),
        ({"solver": "highs", "largest": 10**7}, 10**7),
    ],
)
def test_each_solver_gets_only_numbers_that_it_can_hold(renamed, tmp_path, settings, largest):
    x, backend = cp.intvar(0, 3, shape=3, name="x"), MiniZinc(executable=renamed, **settings)
    probs = [[0.7, 0.3, 1e-200, 1e-200], [0.6, 0.1, 0.2, 0.1], [0.1, 0.5, 0.4, 1e-200]]
    rule = cp.AllDifferent(x)
    result = ji.solve(cp.Model(rule), probs, backend=backend, given={x[0]: 3})
    assert result.value(x).tolist() == [3, 0, 1]
    assert largest / 2 < max(numbers((tmp_path / "last.mzn").read_text())) <= largest

    factor = largest // 3
    ji.compile(cp.Model(rule, factor * x[0] >= x[1]), x, backend=backend)
    with pytest.raises(ji.TooLargeError, match=f"beyond {largest:,}"):
        ji.compile(cp.Model(rule, (factor + 1) * x[0] >= x[1]), x, backend=backend)


def test_an_exported_objective_fits_chuffed_and_needs_no_wide_domain(tmp_path):
    x, path = cp.intvar(0, 2, shape=2, name="x"), tmp_path / "item.mzn"
    ji.compile(cp.Model(x[0] != x[1]), x).export(path, ji.Scores(logits=np.array([[0, -700, -1], [0, -700, -2]])))
    body = [line for line in path.read_text().splitlines() if not line.startswith("%")]
    assert max(numbers("".join(body))) <= 500_000_000
    assert max(numbers("".join(line for line in body if line.startswith("var") and "cost" not in line))) == 2
    command = ["minizinc", "--solver", "gecode", "--output-mode", "json", path]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert json.loads(output.split("----------")[-2])["answer"] == [2, 0]


def test_chuffeds_plain_report_of_no_solution_is_understood(tmp_path):
    """What Chuffed 0.14 prints under MiniZinc 2.10, in spite of --json-stream."""
    program, flag = tmp_path / "minizinc", cp.boolvar(name="flag")
    program.write_text("#!/bin/sh\necho =====UNSATISFIABLE=====\necho % Top level failure!\n")
    program.chmod(0o700)
    assert ji.solve(cp.Model(flag, ~flag), {flag: 0.9}, backend=MiniZinc("chuffed", str(program))).reason == "rules"
