"""The alternatives to jointinf, written as their experts would."""

import contextlib
import itertools
import threading

import cpmpy as cp
import numpy as np
import pytoulbar2
from cpmpy.solvers.solver_interface import ExitStatus
from harness import Contender
from ortools.sat.python import cp_model
from pysat.examples.rc2 import RC2Stratified
from pysat.formula import WCNF
from scipy.optimize import linear_sum_assignment

SCALE = 1e6
RC2_PATIENCE = 2.0
"""Seconds after which RC2 gives up on a board. The time counts; the board is listed as given up."""


def integer_costs(job, item):
    places, costs = job.costs(item)
    return places, np.rint(costs * SCALE).astype(np.int64)


def cpmpy_by_hand(items, **settings):
    """The rules are built once; each item adds its objective and calls `solve`, as CPMpy's tutorials do."""

    def start(job):
        rules, variables = job.build()
        flat, boolean = variables.ravel(), (job.low, job.high) == (0, 1)

        def solve(item):
            places, costs = integer_costs(job, item)
            paid = [cp.cpm_array(row)[flat[at] - job.low] for at, row in zip(places, costs, strict=True) if not boolean]
            paid += [int(row[1] - row[0]) * flat[at] for at, row in zip(places, costs, strict=True) if boolean]
            (model := cp.Model(rules.constraints, minimize=cp.sum(paid))).solve("ortools", **settings)
            return variables.value() if model.status().exitstatus is ExitStatus.OPTIMAL else None

        return solve

    return Contender("CPMpy by hand", start, items)


def toulbar2(items, post):
    """`post(network)` adds the rules over variables 0, 1, ... A network cannot be solved twice."""

    def start(job):
        n = job.logits[0][..., 0].size

        def solve(item):
            network = pytoulbar2.CFN(resolution=0)
            network.NoPreprocessing()
            for variable in range(n):
                network.AddVariable(f"x{variable}", range(job.low, job.high + 1))
            for at, row in zip(*integer_costs(job, item), strict=True):
                network.AddFunction([int(at)], row.tolist())
            post(network)
            return np.array(network.Solve()[0][:n])

        return solve

    return Contender("toulbar2", start, items)


def sudoku_units():
    grid = np.arange(81).reshape(9, 9)
    boxes = [grid[i : i + 3, j : j + 3].ravel() for i in (0, 3, 6) for j in (0, 3, 6)]
    return [unit.tolist() for unit in [*grid, *grid.T, *boxes]]


def sudoku_groups():
    """The sets of (cell, digit) indices of which exactly one holds."""
    cells = [[9 * cell + digit for digit in range(9)] for cell in range(81)]
    return cells + [[9 * cell + digit for cell in unit] for unit in sudoku_units() for digit in range(9)]


def tuned_cpsat(items):
    """Booleans only, built once, with the objective written straight into the proto."""

    def start(job):
        model, solver = cp_model.CpModel(), cp_model.CpSolver()
        holds = [model.new_bool_var("") for _ in range(729)]
        for group in sudoku_groups():
            model.add_exactly_one(holds[i] for i in group)
        settings = solver.parameters
        settings.num_workers, settings.linearization_level = 1, 2
        settings.cp_model_presolve, settings.cp_model_probing_level, settings.symmetry_level = False, 0, 0
        settings.cut_level, settings.add_lp_constraints_lazily, settings.use_sat_inprocessing = 0, False, False

        def solve(item):
            places, costs = integer_costs(job, item)
            model.clear_objective()
            model.proto.objective.vars.extend((9 * places[:, None] + np.arange(9)).ravel().tolist())
            model.proto.objective.coeffs.extend(costs.ravel().tolist())
            solver.solve(model)
            return np.array(solver.response_proto.solution).reshape(81, 9).argmax(1) + 1

        return solve

    return Contender("CP-SAT, tuned", start, items)


def tuned_rc2(items):
    """Stratified, on a ready CNF with both halves of each AllDifferent."""

    def start(job):
        groups = [[i + 1 for i in group] for group in sudoku_groups()]
        apart = {(-a, -b) for group in groups for a, b in itertools.combinations(group, 2)}
        hard = groups + [list(pair) for pair in sorted(apart)]

        def solve(item):
            places, costs = integer_costs(job, item)
            formula = WCNF()
            formula.nv, formula.hard, formula.wght = 729, hard, costs[costs > 0].tolist()
            formula.soft = (-(9 * places[:, None] + np.arange(1, 10))[costs > 0, None]).tolist()
            with RC2Stratified(formula, solver="glucose4", blo="full", trim=3) as solver:
                timer = threading.Timer(RC2_PATIENCE, solver.interrupt)
                timer.start()
                model = None
                with contextlib.suppress(TypeError):  # What an interrupt in the middle of trimming raises.
                    model = solver.compute(expect_interrupt=True)
                timer.cancel()
                timer.join()
            return model and np.array(model[:729]).reshape(81, 9).argmax(1) + 1

        return solve

    return Contender("RC2, tuned", start, items)


def residues(items, tables, modulus, rest):
    """The dynamic programme for sum(tables[i][digit i]) % modulus == rest."""
    sources = (np.arange(modulus)[None, :, None] - np.array(tables)[:, None, :]) % modulus

    def start(job):
        def solve(item):
            best, choices = np.where(np.arange(modulus), np.inf, 0), []
            for source, row in zip(sources, job.costs(item)[1], strict=True):
                paths = best[source] + row
                choices.append(paths.argmin(1))
                best = paths.min(1)
            state, digits = rest, []
            for source, choice in zip(sources[::-1], choices[::-1], strict=True):
                digits.append(choice[state])
                state = source[state, choice[state]]
            return digits[::-1]

        return solve

    return Contender("NumPy programme", start, items)


def scipy_matching(items):
    return Contender("SciPy", lambda job: lambda item: linear_sum_assignment(job.logits[item], True)[1], items)


def viterbi(logits, barred, barred_first):
    """The best tags for one sentence. `barred[a, b]` is -inf where b may not follow a."""
    best, choices, tags = logits[0] + barred_first, [], np.arange(len(barred))
    for row in logits[1:]:
        paths = best[:, None] + barred
        choices.append(choice := paths.argmax(0))
        best = paths[choice, tags] + row
    found = [best.argmax()]
    for choice in reversed(choices):
        found.append(choice[found[-1]])
    return found[::-1]
