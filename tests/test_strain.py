"""Limits, threads, pickles, Ctrl-C, killed solvers and long runs."""

import functools
import gc
import operator
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cpmpy as cp
import numpy as np
import psutil
import pytest
from ortools.sat.python import cp_model

import jointinf as ji
from conftest import needs_minizinc
from jointinf.sat.cnf import Cnf
from jointinf_cpsat import CpSat
from models import market_split, noisy_boards, rivals, sudoku


def python(code, **options):
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, timeout=120, **options)


def solver_processes():
    """MiniZinc and Gecode processes that this test started, even if they have lost their parent."""
    found = []
    for process in psutil.process_iter(["name", "environ", "status"]):
        ours = (process.info["environ"] or {}).get("PYTEST_CURRENT_TEST") == os.environ["PYTEST_CURRENT_TEST"]
        if ours and process.info["name"] in ("minizinc", "fzn-gecode") and process.info["status"] != "zombie":
            found.append(process)
    return found


def test_an_unscored_variable_may_be_huge(backend, monkeypatch):
    monkeypatch.setattr("jointinf.engines.auto.ledger.Ledger._spent_by_all", 1e12)
    digit, big = cp.intvar(0, 9, name="digit"), cp.intvar(0, 10**9, name="big")
    model = cp.Model(big == 123_456_789 * digit + 1, big // 1000 != 0)
    result = ji.solve(model, {digit: [0.5, 0, 0, 0.1, 0, 0, 0, 0, 0, 0.4]}, backend=backend, unique=True)
    assert result.value(big) == 370_370_368


def test_arithmetic_beyond_64_bits_works_on_auto_and_is_refused_by_cpsat():
    flag, big = cp.boolvar(name="flag"), cp.intvar(0, 10**12, name="big")
    model = cp.Model(big * big == 10**22 + flag)
    assert ji.solve(model, {flag: 0.9}, given={big: 10**11}).value(flag) is False
    with pytest.raises(ji.TooLargeError, match=r"`.*big.*64-bit.*'rc2'"):
        ji.compile(model, flag, backend="cpsat")


@needs_minizinc
def test_minizinc_refuses_what_overflows_32_bits():
    digits = cp.intvar(0, 9, shape=12, name="digit")
    with pytest.raises(ji.TooLargeError, match=r"digit\[11\].*2,147,483,646.*'auto'"):
        ji.compile(cp.Model(ji.rules.number(digits) >= 5), digits, backend="minizinc")


def test_deep_expressions_work_up_to_the_limit():
    flags = cp.boolvar(shape=2100, name="flag")
    result = ji.solve(cp.Model(functools.reduce(operator.xor, flags[:1500])), (flags, np.linspace(0.3, 0.1, 2100)))
    assert np.flatnonzero(result.value(flags)).tolist() == [0]
    with pytest.raises(ji.TooLargeError, match="nested more than 2,000 deep"):
        ji.compile(cp.Model(functools.reduce(operator.xor, flags)), flags)


def test_refusals_fit_in_two_gigabytes_and_name_the_cause():
    done = python(
        """
import resource, cpmpy as cp, jointinf as ji, numpy as np
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
flag, wide = cp.boolvar(name="flag"), cp.intvar(0, 10**9, shape=3000, name="wide")
for model, scored, backend in [
    (cp.Model(wide[0] > 5), wide[0], "auto"),
    (cp.Model(cp.AllDifferent(wide)), flag, "rc2"),
    (cp.Model([a * b == c for a, b, c in wide.reshape(-1, 3)]), flag, "bestfirst"),
    (cp.Model(~cp.AllDifferent(wide)), flag, "cpsat"),
]:
    try:
        ji.compile(model, scored, backend=backend).solve(np.full(2000, 1e-4))
    except ji.TooLargeError as error:
        print(error)
""",
        text=True,
    )
    domain, different, products, parts = done.stdout.splitlines()
    assert "wide[0] has 1,000,000,001 values" in domain
    assert "`alldifferent(wide[0]" in different
    assert "backend='cpsat'" in different
    assert "clauses" in products
    assert "simple constraints" in parts


def test_eight_threads_get_the_single_threaded_optima(backend):
    model, cells = sudoku()
    logits, filled = noisy_boards(8 if backend == "minizinc" else 32, noise=1.1)
    items = [ji.Scores(logits=z, observed=mask) for z, mask in zip(logits, filled, strict=True)]
    expected = [ji.solve(model, item).log_likelihood for item in items]
    calls = ji.compile(model, cells, backend=backend).solve, functools.partial(ji.solve, model, backend=backend)
    for call in calls:
        with ThreadPoolExecutor(8) as pool:
            assert [r.log_likelihood for r in pool.map(call, items)] == pytest.approx(expected, abs=1e-5)


def test_a_pickled_problem_works_in_a_fresh_process(backend):
    x, y, z = cells = cp.intvar(0, 3, shape=3)
    problem = ji.compile(cp.Model(abs(x - y) + abs(y - z) == 3), cells, backend=backend)
    probs = np.random.default_rng(0).dirichlet(np.ones(4), size=3)
    code = "import pickle, sys; p, x, s = pickle.load(sys.stdin.buffer); print(p.solve(s).value(x), p.explain(s))"
    done = python(code, input=pickle.dumps((problem, cells, probs)))
    assert done.stdout.decode().strip() == f"{problem.solve(probs).value(cells)} {problem.explain(probs)}"


@pytest.fixture
def no_collection():
    """Python drops a KeyboardInterrupt that lands in a collector's callback, and Hypothesis installs one."""
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("batched", [False, True])
def test_ctrl_c_stops_the_search_and_leaves_the_problem_usable(backend, batched, no_collection):
    model, picks = market_split()
    problem = ji.compile(model, picks, backend=backend)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    probs, threads = np.random.default_rng(0).random(picks.shape), threading.active_count()
    for _ in range(2):
        timer = threading.Timer(0.5, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT])
        start = time.monotonic()
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            problem.solve_batch([probs] * 3) if batched else problem.solve(probs)
        assert time.monotonic() - start < 10
        timer.join()
    assert not solver_processes()
    assert threading.active_count() <= threads + 1
    assert problem.solve(np.ones(picks.shape), time_limit=20).status == "infeasible"


def test_a_time_limit_gives_what_there_is_and_leaves_no_process(backend):
    model, picks, probs = rivals()
    result = ji.solve(model, (picks, probs), backend=backend, time_limit=3 if backend == "minizinc" else 1)
    assert result.status == ("unknown" if backend == "rc2" else "feasible")
    assert not solver_processes()


@needs_minizinc
@pytest.mark.parametrize("victim", ["minizinc", "fzn-gecode"])
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_minizinc_is_an_error_and_never_infeasible(victim, how):
    model, picks = market_split()
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(ji.solve, model, np.full(picks.shape, 0.4), backend="minizinc", time_limit=60)
        while len(running := solver_processes()) < 2 and not outcome.done():
            time.sleep(0.05)
        time.sleep(0.2)
        next(process for process in running if process.name() == victim).send_signal(how)
        with pytest.raises(ji.BackendError, match="MiniZinc"):
            outcome.result()
    for orphan in solver_processes():
        orphan.kill()


@pytest.mark.parametrize("route", ["bestfirst", "branching"])
def test_no_python_object_is_kept_for_each_solve(route, only):
    only(route)
    model, cells = sudoku()
    problem, (logits, filled) = ji.compile(model, cells), noisy_boards(50, noise=0.9)

    def solve_many(count):
        for i in range(count):
            problem.solve(ji.Scores(logits=logits[i % 50], observed=filled[i % 50]), unique=True, max_rounds=0)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    solve_many(50)
    tracemalloc.start()
    try:
        assert -solve_many(1000) + solve_many(1000) < 30_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("name", "solves"), [("bestfirst", 600), ("rc2", 100), ("cpsat", 100)])
def test_a_solvers_native_memory_stays_flat_over_many_solves(name, solves):
    """Tied scores make each search add a variable for each cell to a SAT solver, which cannot delete one."""
    done = python(
        f"""
import cpmpy as cp, numpy as np, psutil, jointinf as ji
cells = cp.intvar(0, 3, shape=300, name="cell")
problem = ji.compile(cp.Model(cells[:-1] != cells[1:]), cells, backend={name!r})
probs = np.tile([0.3, 0.3, 0.3, 0.1], (300, 1))
for solves in 20, {solves}:
    assert all(problem.solve(probs) for _ in range(solves))
    print(psutil.Process().memory_info().rss)
""",
        text=True,
    )
    warm, after = map(int, done.stdout.split())
    assert after - warm < 5_000_000


def test_explain_says_what_time_cut_short():
    """21 pigeons do not fit in 20 holes. Counting shows that to CP-SAT, but the explainer's SAT solver cannot count."""
    sits, needed = cp.boolvar(shape=(21, 20), name="sits"), cp.boolvar(name="needed")
    seated = [cp.sum(sits[0]) >= needed, *[cp.sum(row) >= 1 for row in sits[1:]]]
    problem = ji.compile(cp.Model(seated, [cp.sum(column) <= 1 for column in sits.T]), needed, backend="cpsat")
    explanation = problem.explain({needed: 0.9}, time_limit=1)
    assert (explanation.result.status, [cause.conflict for cause in explanation.causes]) == ("optimal", [None])
    assert "time ran out before the cause was found" in str(explanation)
    conflict = problem.explain({needed: 0.9}, given={needed: True}, time_limit=1).conflict
    assert (conflict.minimal, len(conflict.constraints)) == (False, 41)


def test_cpsat_searches_with_the_workers_asked_for_and_finds_the_same_optimum(monkeypatch):
    asked, solve = [], cp_model.CpSolver.solve
    monkeypatch.setattr(cp_model.CpSolver, "solve", lambda s, m: asked.append(s.parameters.num_workers) or solve(s, m))
    (model, cells), (logits, filled) = sudoku(), noisy_boards(4)
    scores = ji.Scores(logits=logits, observed=filled)
    found, expected = (ji.compile(model, cells, backend=b).solve_batch(scores) for b in (CpSat(workers=2), "rc2"))
    assert found.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-6)
    assert set(asked) == {2}
    with pytest.raises(ValueError, match="0 for all cores"):
        CpSat(workers=-1)


def test_a_refusal_for_too_many_clauses_advises_what_fits_the_call(monkeypatch, tmp_path):
    monkeypatch.setattr(Cnf.__init__, "__defaults__", (100, *Cnf.__init__.__defaults__[1:]))
    flag, wide = cp.boolvar(name="flag"), cp.intvar(0, 10**4, shape=2, name="wide")
    problem = ji.compile(cp.Model(wide[0] * wide[1] == 391 + flag, ~flag), flag, backend="cpsat")
    with pytest.raises(ji.TooLargeError, match="explain needs clauses on every backend"):
        problem.explain({flag: 0.9})
    with pytest.raises(ji.TooLargeError, match=r"A \.mzn file needs no clauses"):
        problem.export(tmp_path / "item.wcnf", {flag: 0.9})


def test_importing_loads_no_solver_and_no_heavy_extra():
    heavy = [
        "torch",
        "onnxruntime",
        "matplotlib",
        "scipy",
        "joblib",
        "tqdm",
        "numba",
        "jointinf_cpsat",
        "jointinf.fields",
    ]
    done = python(f"import sys, jointinf; print([name for name in {heavy} if name in sys.modules])", text=True)
    assert done.stdout.strip() == "[]"
