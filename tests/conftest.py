"""Backends as fixtures, seeded Hypothesis, and the rule that CI skips nothing."""

import os
import shutil
import tomllib
from collections import OrderedDict
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from jointinf.engines.auto.attempts import Attempts
from jointinf.engines.auto.ledger import Ledger
from jointinf.engines.auto.routes import Routes

ROOT = Path(__file__).parent.parent
PLUGIN = ROOT / "examples" / "highs_backend"

needs_minizinc = pytest.mark.skipif(
    shutil.which("minizinc") is None, reason="MiniZinc is not installed (apt-get install minizinc)"
)
BUILT_IN = ["auto", "bestfirst", "cpsat", "rc2", pytest.param("minizinc", marks=needs_minizinc)]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--backend", action="append", help="run the conformance suite on this backend only")
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        metafunc.parametrize("backend", BUILT_IN)
    if "any_backend" in metafunc.fixturenames:
        metafunc.parametrize("any_backend", metafunc.config.getoption("backend") or [*BUILT_IN, "highs"])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("no_skips"):
        report.outcome, report.longrepr = "failed", f"skipped under --no-skips: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def example_plugin(tmp_path_factory):
    """Register the example backend as installing it would: by the entry points in its pyproject.toml."""
    project = tomllib.loads((PLUGIN / "pyproject.toml").read_text())["project"]
    site = tmp_path_factory.mktemp("site")
    info = site / f"jointinf_highs-{project['version']}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    lines = [
        f"[{group}]\n{name} = {target}\n"
        for group, entries in project["entry-points"].items()
        for name, target in entries.items()
    ]
    (info / "entry_points.txt").write_text("".join(lines))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        patch.syspath_prepend(PLUGIN)
        yield


@pytest.fixture
def only(monkeypatch):
    """A function that leaves `auto` no sweep, and no search but the named ones, of which it need earn none."""
    start = Routes.__init__

    def keep(*names):
        def fewer(routes, *arguments):
            start(routes, *arguments)
            routes.all = [route for route in routes.all if route.name in names] or routes.all

        monkeypatch.setattr(Routes, "__init__", fewer)
        monkeypatch.setattr(Attempts, "at", lambda *_: None)
        monkeypatch.setattr(Ledger, "may_compile", lambda *_: True)
        monkeypatch.setattr(Ledger, "_is_untied", lambda *_: False)
        monkeypatch.setattr("jointinf.one_call._models", OrderedDict())

    return keep


def examples(backend, count):
    """Fewer examples where each one starts processes. JOINTINF_EXAMPLES multiplies them for a long run."""
    share = {"minizinc": 0.1, "highs": 0.25}.get(backend, 1)
    return settings(max_examples=max(1, int(count * share * float(os.environ.get("JOINTINF_EXAMPLES", 1)))))
