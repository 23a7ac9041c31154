"""Transition scores, soft rules and pair factors: a CRF on Cora citations, a grid, and entities with relations."""

import functools
import itertools
import time

import cpmpy as cp
import numpy as np
import pytoulbar2
from harness import isolated, load_kernels, short, target
from ortools.sat.python import cp_model
from peers import SCALE, viterbi
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.special import log_softmax
from wide import simulated

import jointinf as ji

PENALTY = 4.0
SLOW_ITEMS = 20
"""The general solvers get every twentieth citation."""


def _timed(work, passes, pipe):
    times = []
    for _ in range(passes):
        start = time.perf_counter()
        scores = work()
        times.append(time.perf_counter() - start)
    pipe.send((1e3 * min(times) / len(scores), np.array(scores)))


def compare(title, methods):
    """{name: mean ms} for {name: (work, passes, items)}. Each work gives those items' optima, which must agree."""
    print(f"\n{title}\n| method | items | mean ms | not proved |\n| --- | --- | --- | --- |")
    table, optima = {}, {}
    for name, (work, passes, items) in methods.items():
        if (outcome := isolated(_timed, work, passes)) is None:
            print(f"| {name} | stalled | | |")
            continue
        table[name], scores = outcome
        for item, score in zip(items, scores, strict=True):
            assert np.isnan(score) or abs(optima.setdefault(item, score) - score) < 2e-3, (name, item)
        print(f"| {name} | {len(scores)} | {short(table[name])} | {np.isnan(scores).sum()} |", flush=True)
    return table


def proved(results):
    return [result.score if result.status == "optimal" else np.nan for result in results]


def flow_model(logs, transitions, penalty):
    """Maximise gains @ x: a Boolean for each first tag, each pair of neighbouring tags, and each broken field."""
    n, k = logs.shape
    eye, ones = sparse.eye_array(k), np.ones((1, k))
    into, out_of = sparse.kron(ones, eye), sparse.kron(eye, ones)
    first = sparse.kron(sparse.eye_array(n - 1, 1), eye)
    pairs = sparse.kron(sparse.eye_array(n - 1, k=-1), into) - sparse.kron(sparse.eye_array(n - 1), out_of)
    starts = sparse.kron(np.ones((1, n - 1)), into.multiply(1 - np.eye(k).ravel()))
    matrix = sparse.block_array(
        [[ones, None, None], [first, pairs, None], [eye, starts, -(n // 2) * bool(penalty) * eye]]
    )
    low, high = np.r_[1, np.zeros((n - 1) * k), np.full(k, -n)], np.r_[1, np.zeros((n - 1) * k), np.ones(k)]
    gains = np.r_[logs[0], (transitions + logs[1:, None, :]).ravel(), np.full(k, -(penalty or 0))]
    return gains, matrix.tocsr(), low, high


def on_highs(logs, transitions, penalty):
    gains, *rows = flow_model(logs, transitions, penalty)
    options = {"mip_rel_gap": 0}
    return -milp(-gains, integrality=1, bounds=Bounds(0, 1), constraints=LinearConstraint(*rows), options=options).fun


def on_cpsat(logs, transitions, penalty):
    gains, matrix, low, high = flow_model(logs, transitions, penalty)
    model, solver = cp_model.CpModel(), cp_model.CpSolver()
    for _ in gains:
        model.proto.variables.add().domain.extend((0, 1))
    for start, stop, *domain in zip(matrix.indptr, matrix.indptr[1:], low, high, strict=False):
        linear = model.proto.constraints.add().linear
        linear.vars.extend(matrix.indices[start:stop].tolist())
        linear.coeffs.extend(matrix.data[start:stop].astype(int).tolist())
        linear.domain.extend(map(int, domain))
    model.proto.objective.vars.extend(range(len(gains)))
    model.proto.objective.coeffs.extend(np.rint(-gains * SCALE).astype(int).tolist())
    settings = solver.parameters
    settings.num_workers, settings.linearization_level, settings.cp_model_presolve = 1, 2, False
    settings.add_lp_constraints_lazily, settings.cp_model_probing_level, settings.max_time_in_seconds = False, 0, 3
    return gains @ solver.response_proto.solution if solver.solve(model) == cp_model.OPTIMAL else np.nan


def on_toulbar2(sizes, functions, post=lambda network: None):
    """The greatest sum of some (scope, log-weights) over variables with these domain sizes."""
    network, offset = pytoulbar2.CFN(resolution=0, vac=1), 0.0
    for variable, size in enumerate(sizes):
        network.AddVariable(f"x{variable}", range(size))
    for scope, weights in functions:
        offset += weights.max()
        network.AddFunction(scope, np.rint(np.minimum(weights.max() - weights, 1e6) * SCALE).ravel().tolist())
    post(network)
    start, found = time.perf_counter(), network.Solve(timeLimit=3)
    return offset - found[1] / SCALE if found and time.perf_counter() - start < 2.9 else np.nan


def citation_network(logs, transitions, penalty):
    """Each field has a chain of states: before its run, in it, after it, and broken."""
    n, k = logs.shape
    functions = [([t], logs[t]) for t in range(n)] + [([t, t + 1], transitions) for t in range(n - 1)]
    for field in range(k):
        moves, states = np.full((4, k, 4), -np.inf), range(n + field * n, n + (field + 1) * n)
        for state, (other, own) in enumerate([(0, 1), (2, 1), (2, 3), (3, 3)]):
            moves[state, range(k), np.where(np.arange(k) == field, own, other)] = 0
        functions += [([0, states[0]], moves[0]), ([states[-1]], np.array([0, 0, 0, -(penalty or np.inf)]))]
        functions += [([states[t - 1], t, states[t]], moves) for t in range(1, n)]
    return on_toulbar2([k] * n + [4] * (n * k), functions)


def cora(data):
    load_kernels()
    outputs = np.load(data / "outputs/cora_crf.npz")
    transitions, k = outputs["transitions"].astype(float), len(outputs["classes"])
    items = np.split(log_softmax(outputs["emissions"].astype(float), axis=1), outputs["offsets"][1:-1])
    everything, some, lengths = range(len(items)), range(0, len(items), SLOW_ITEMS), set(map(len, items))

    def build(length, rule=None, penalty=None):
        tags = cp.intvar(0, k - 1, shape=(length,), name="tag")
        rules = [rule(tags, field) for field in range(k)] if rule else []
        factors = [ji.Factor((tags[:-1], tags[1:]), transitions), *[ji.Soft(r, penalty) for r in rules if penalty]]
        return ji.compile(cp.Model([] if penalty else rules), tags, factors=factors)

    def ragged(build):
        return lambda: proved(ji.solve_ragged(build, [ji.Scores(logits=z) for z in items], progress=False))

    def paths():
        return [viterbi(z, transitions, 0) for z in items]

    # The loop's paths are scored once, off the clock.
    known = [z[range(len(z)), p].sum() + transitions[p[:-1], p[1:]].sum() for z, p in zip(items, paths(), strict=True)]
    table = compare(
        "Cora, transitions alone",
        {
            "solve_ragged": (ragged({n: build(n) for n in lengths}.get), 4, everything),
            "NumPy Viterbi loop": (lambda: paths() and known, 3, everything),
        },
    )
    target("against Viterbi", table["NumPy Viterbi loop"] / table["solve_ragged"], 3)

    def few_starts(tags, field):
        return (tags[0] == field) + cp.sum([(b == field) & (a != field) for a, b in itertools.pairwise(tags)]) <= 1

    for penalty in None, PENALTY:
        methods = {}
        for name, rule in ("`contiguous`", ji.rules.contiguous), ("a count of starts", few_starts):
            own = functools.partial(build, rule=rule, penalty=penalty)
            methods[name] = ragged(functools.cache(own)), 3, everything
            methods[f"{name}, compiling each length"] = ragged(own), 1, everything
        for name, peer in ("HiGHS", on_highs), ("CP-SAT", on_cpsat), ("toulbar2", citation_network):
            methods[name] = (lambda peer=peer, p=penalty: [peer(items[i], transitions, p) for i in some]), 1, some
        table = compare(f"Cora, 13 unbroken fields, {'soft' if penalty else 'hard'}", methods)
        for name in "`contiguous`", "a count of starts":
            target(f"{name} against HiGHS", table["HiGHS"] / table[name], 50)
            target("the same, compiling each length", table["HiGHS"] / table[f"{name}, compiling each length"], 5)
        target("against toulbar2 and CP-SAT", min(table["toulbar2"], table["CP-SAT"]) / table["`contiguous`"], 1)
    return {}


def _grid(rng):
    """A noisy picture of a disc, with a bonus for equal neighbours and a known number of pixels on."""
    truth = (np.hypot(*(np.indices((30, 30)) - 14.5)) < 9).astype(int)
    cells, agree, place = cp.intvar(0, 1, shape=(30, 30), name="cell"), np.eye(2), np.arange(900).reshape(30, 30)
    factors = [ji.Factor((cells[1:], cells[:-1]), agree), ji.Factor((cells[:, 1:], cells[:, :-1]), agree)]
    edges = np.r_[np.c_[place[1:].ravel(), place[:-1].ravel()], np.c_[place[:, 1:].ravel(), place[:, :-1].ravel()]]

    def peer(logs):
        functions = [([at], row) for at, row in enumerate(logs.reshape(900, 2))] + [(e, agree) for e in edges.tolist()]
        count = [1] * 900, list(range(900)), "==", int(truth.sum())
        return on_toulbar2([2] * 900, functions, lambda network: network.AddLinearConstraint(*count))

    return cp.Model(cp.sum(cells) == int(truth.sum())), cells, factors, simulated(rng, truth, 2, 0.85), peer


def _relations(rng):
    """Fifteen entities of five types; four of the five relations usually need given types."""
    types, pairs = rng.integers(5, size=15), list(itertools.permutations(range(15), 2))
    needs = {1: (0, 1), 2: (0, 2), 3: (1, 2), 4: (3, 3)}
    truth = [*types, *[next((r for r in needs if needs[r] == (types[a], types[b])), 0) for a, b in pairs]]
    labels, table = cp.intvar(0, 4, shape=len(truth), name="label"), np.zeros((5, 5, 5))
    rules = [
        (link == r).implies((labels[a] == head) & (labels[b] == tail))
        for link, (a, b) in zip(labels[15:], pairs, strict=True)
        for r, (head, tail) in needs.items()
    ]
    for r, wanted in needs.items():
        table[r], table[(r, *wanted)] = -PENALTY, 0

    def peer(logs):
        functions = [([at], row) for at, row in enumerate(logs)]
        return on_toulbar2([5] * len(truth), functions + [([at, *pair], table) for at, pair in enumerate(pairs, 15)])

    return cp.Model(), labels, [ji.Soft(rules, PENALTY)], simulated(rng, np.array(truth), 5, 0.9), peer


def graphs(data):
    for title, make in ("A 30 by 30 grid with a count", _grid), ("Entities and relations, soft", _relations):
        model, variables, factors, logits, peer = make(np.random.default_rng(0))
        methods, items = {}, range(len(logits))
        for backend in "auto", "bestfirst", "cpsat", "rc2":
            problem = ji.compile(model, variables, factors=factors, backend=backend)
            work = functools.partial(problem.solve_batch, ji.Scores(logits=logits), time_limit=2, progress=False)
            methods[backend] = (lambda work=work: proved(work())), 1 + 2 * (backend in ("auto", "cpsat")), items
        methods["toulbar2"] = (lambda p=peer, z=logits: list(map(p, log_softmax(z, axis=-1)))), 1, items
        table = compare(title, methods)
        target(
            "the best named backend against auto",
            min(table[b] for b in ("bestfirst", "cpsat", "rc2")) / table["auto"],
            1,
        )
    return {}
