"""Ctrl-C, alone and in bursts. Each test signals only an interpreter that it has started."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from conftest import needs_minizinc


def survives(scene, rounds, folder):
    """Run a scene of ctrl_c.py, which asserts as it goes, and require a clean end."""
    command = [sys.executable, str(Path(__file__).with_name("ctrl_c.py")), scene, str(rounds)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=200, env=os.environ | {"TMPDIR": str(folder)}
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout)


@pytest.mark.parametrize("scene", ["auto", "bestfirst", "cpsat", "rc2", pytest.param("minizinc", marks=needs_minizinc)])
def test_bursts_of_ctrl_c_stop_a_search_and_leave_the_problem_usable(scene, tmp_path):
    assert survives(scene, 6, tmp_path)["stopped"] == 6
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("scene", ["compile", "explain", "export", "short_searches"])
def test_bursts_of_ctrl_c_anywhere_in_a_call_do_no_harm(scene, tmp_path):
    assert survives(scene, 10, tmp_path)["stopped"] == 10
    assert {path.name for path in tmp_path.iterdir()} <= {"item.wcnf"}


def test_bursts_of_ctrl_c_leave_the_workers_usable(tmp_path):
    assert survives("workers", 8, tmp_path)["stopped"] == 8


def test_a_programs_own_handler_decides_whether_a_search_stops(tmp_path):
    assert survives("own_handler", 1, tmp_path) == {"heard": 1, "reason": "time_limit"}


def test_a_second_ctrl_c_waits_for_the_cleaning_up_after_the_first(tmp_path):
    assert survives("clean_up", 1, tmp_path) == ["cleaned up", "raised"]
