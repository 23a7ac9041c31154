"""Fails when an upgrade moves a name in one of the private.py modules, or changes the CP-SAT model that we edit."""

import ctypes
import itertools
import signal
import sys

import cpmpy as cp
import joblib
import numba
import numpy as np
import pytest
from distributed import Client
from ortools.sat.python import cp_model
from pysat.card import CardEnc, EncType
from pysat.formula import WCNFPlus

from jointinf.model import private
from jointinf.runtime.private import NO_REFERENCE_COUNTS, own_pool
from jointinf.sat.private import MODULO_TOTALIZER, SEQUENTIAL, SatSolver, encode_at_most
from jointinf_cpsat import LEAN, THOROUGH
from jointinf_rc2.private import Stratified, add_hard


def test_cpmpys_private_names_mean_what_we_take_them_to():
    flag, number = cp.boolvar(name="flag"), cp.intvar(0, 9, name="number")
    assert all(isinstance(x, private.Variable) for x in (flag, ~flag, number))
    assert [isinstance(x, private.Negation) for x in (flag, ~flag)] == [False, True]
    assert private.negated(~flag) is flag
    rule = flag & (number > 1)
    assert not private.is_described(rule)
    rule.set_description("text")
    assert private.is_described(rule)


@pytest.mark.parametrize("encoding", [EncType.seqcounter, EncType.kmtotalizer])
def test_pysats_native_encoder_gives_the_public_ones_clauses(encoding):
    literals = [-x if x % 3 else x for x in range(1, 41)]
    public = CardEnc.atmost(literals, 18, top_id=50, encoding=encoding)
    assert encode_at_most(literals, 18, 50, encoding) == (public.clauses, public.nv)


def test_pysats_native_encoder_and_quick_search_leave_sigint_alone():
    """PySAT would put its own handler in, and then the old one back; that resets the flag set here."""
    libc = ctypes.CDLL(None)

    def action():
        buffer = ctypes.create_string_buffer(256)
        assert libc.sigaction(signal.SIGINT, None, buffer) == 0
        # Linux leaves most of the 128 bytes of its signal mask unwritten; the flags follow them.
        return buffer.raw[136:140] if sys.platform == "linux" else buffer.raw

    try:
        signal.siginterrupt(signal.SIGINT, False)
        before = action()
        encode_at_most(list(range(1, 41)), 18, 40, EncType.kmtotalizer)
        assert SatSolver(bootstrap_with=[[1, 2]]).solve_limited([-1], expect_interrupt=True)
        assert action() == before
        CardEnc.atmost(list(range(1, 41)), 18, encoding=EncType.kmtotalizer)
        assert action() != before
    finally:
        signal.siginterrupt(signal.SIGINT, True)


def test_pysats_solver_keeps_its_native_half_in_the_attribute_that_we_preset():
    solver = SatSolver()
    assert solver.minicard is not None
    solver.__del__()
    assert solver.minicard is None
    SatSolver.__new__(SatSolver).__del__()


def test_rc2_takes_late_clauses_calls_our_trimming_and_builds_totalizers():
    formula, cores = WCNFPlus(), []
    formula.nv, formula.soft, formula.wght, formula.atms = 4, [[1], [2], [3], [4]], [5] * 4, [([1, 2, 3], 2)]

    class Watched(Stratified):
        def trim_core(self):
            super().trim_core()
            cores.append(self.core)

    with Watched(formula) as solver:
        add_hard(solver, [[-4], *[[-a, -b] for a, b in itertools.combinations([1, 2, 3], 2)], [-1], [-2, 3]])
        assert solver.compute(expect_interrupt=True) == [-1, -2, 3, -4]
    assert [4] in cores
    with Watched(formula) as solver:
        assert sum(x > 0 for x in solver.compute(expect_interrupt=True)) == 3
        assert all(totalizer.cnf.clauses for totalizer in solver.tobj.values()) and solver.tobj


def test_joblibs_dask_backend_has_a_twin_with_the_same_settings():
    with (
        Client(
            processes=False, n_workers=1, threads_per_worker=2, dashboard_address=None, host="tcp://127.0.0.1"
        ) as client,
        joblib.parallel_config(backend="dask", wait_for_workers_timeout=7, priority=3),
    ):
        shared, twin = joblib.parallel.get_active_backend()[0], own_pool()
        assert twin is not shared
        assert (twin.client, twin.wait_for_workers_timeout, twin.submit_kwargs) == (client, 7, {"priority": 3})
        assert joblib.Parallel(2, twin)(joblib.delayed(abs)(-x) for x in range(3)) == [0, 1, 2]
    with joblib.parallel_config(backend="threading"):
        assert own_pool() is joblib.parallel.get_active_backend()[0]
    with joblib.parallel_config(backend="multiprocessing"):
        assert not own_pool().supports_return_generator


def test_cp_sats_model_can_be_cloned_edited_in_place_and_cleared():
    model = cp_model.CpModel()
    for _ in range(2):
        model.proto.variables.add().domain.extend((0, 1))
    copy = model.clone()
    copy.proto.constraints.add().bool_or.literals.extend([-1, -2])  # The negations of variables 0 and 1.
    copy.proto.objective.vars.extend([0, 1])
    copy.proto.objective.coeffs.extend([-2, -3])
    copy.proto.solution_hint.vars.extend([0])
    copy.proto.solution_hint.values.extend([1])
    solver = cp_model.CpSolver()
    for name, value in (LEAN | THOROUGH | {"num_workers": 1, "catch_sigint_signal": False}).items():
        assert hasattr(solver.parameters, name)
        setattr(solver.parameters, name, value)
    assert solver.solve(copy) == cp_model.OPTIMAL
    assert list(solver.response_proto.solution) == [0, 1]
    copy.clear_objective()
    copy.clear_hints()
    assert not (copy.proto.has_objective() or copy.proto.has_solution_hint() or len(model.proto.constraints))


def test_the_cardinality_encodings_keep_their_numbers():
    assert (EncType.seqcounter, EncType.kmtotalizer) == (SEQUENTIAL, MODULO_TOTALIZER)


def test_numba_can_be_told_not_to_count_references():
    assert numba.njit(**NO_REFERENCE_COUNTS)(lambda array: array[0])(np.ones(1)) == 1
    with pytest.raises(Exception, match="NRT"):
        numba.njit(**NO_REFERENCE_COUNTS)(lambda n: np.ones(n))(1)
