"""Every Python block in the manual runs, and prints what the manual shows. So do docstrings and examples."""

import doctest
import importlib
import re
import subprocess
import sys

import pytest
from matplotlib.image import imread

from conftest import ROOT

BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text())]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_prints_what_it_shows(page, tmp_path, monkeypatch, capsys):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    namespace = {"__name__": "__main__"}
    for code, shown in BLOCK.findall(page.read_text()):
        exec(compile(code, page.name, "exec"), namespace)
        printed = capsys.readouterr().out
        assert not shown or printed == shown


@pytest.mark.parametrize("module", ["jointinf.one_call", "jointinf.labels", "jointinf.scores", "jointinf.factors"])
def test_docstring_examples_hold(module):
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert attempted > failed == 0


def run_example(name, folder, *args):
    command = [sys.executable, ROOT / "examples" / name, *args]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout


def test_the_documents_example_gains_accuracy_and_accepts_only_what_is_right(tmp_path):
    printed = run_example("documents.py", tmp_path, "--count", "500")
    kinds = re.findall(r"([\d.]+)% wholly right before, ([\d.]+)% after\n.*accepts ([\d.]+)%, ([\d.]+)%", printed)
    assert len(kinds) == 2
    for before, after, accepted, right in (map(float, kind) for kind in kinds):
        assert (before < 50, after > 80, accepted > 10, right > 98) == (True,) * 4
    assert imread(tmp_path / "out/documents.png").std() > 0


@pytest.mark.parametrize("name", ["ner_tags.py", "label_tree.py", "citations.py"])
def test_an_example_is_more_accurate_after_than_before(name, tmp_path):
    before, after = re.findall(r"^(?:before|after)\b.*?([\d.]+)%", run_example(name, tmp_path), re.MULTILINE)
    assert float(before) < float(after)
