"""Long, deep and wide models on the circuit: seconds from a CPMpy model to an answer, and how they grow."""

import functools
import resource
import time

import cpmpy as cp
import numpy as np
from harness import isolated, short, target

import jointinf as ji
from jointinf import rules


def sharp(shape, size, seed=0):
    """Confident scores for values that are drawn at random, so that they break the rules."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=(*shape, size))
    np.put_along_axis(logits, rng.integers(size, size=(*shape, 1)), 6.0, -1)
    return ji.Scores(logits=logits)


def solved(model, variables, size):
    return lambda: ji.compile(model, variables).solve(sharp(variables.shape, size))


def weighed(model, variables, size):
    def work():
        posterior = ji.compile(model, variables).posterior(sharp(variables.shape, size))
        posterior.marginals(variables)
        return posterior.best

    return work


def tree(n):
    nodes = cp.intvar(0, 9, shape=n, name="node")
    return weighed(cp.Model([nodes[i] != nodes[(i - 1) // 2] for i in range(1, n)]), nodes, 10)


def running_remainder(n):
    digits = cp.intvar(0, 9, shape=n, name="digit")
    return solved(cp.Model(functools.reduce(lambda e, d: (e * 10 + d) % 97, digits) == 1), digits, 10)


def luhn(n):
    digits = cp.intvar(0, 9, shape=n, name="digit")
    return solved(cp.Model(rules.luhn(digits)), digits, 10)


def random_automaton(n):
    targets, chars = np.random.default_rng(0).integers(1400, size=(1400, 37)), cp.intvar(0, 36, shape=n, name="char")
    moves = [(state, value, int(to)) for (state, value), to in np.ndenumerate(targets)]
    return solved(cp.Model(cp.Regular(chars, moves, 0, list(range(0, 1400, 7)))), chars, 37)


def plate(n):
    labels = [*"0123456789ABCDEFGHJKLMNPQRSTUVWXYZ", ""] + [chr(0x4E00 + i) for i in range(6590)]
    chars = cp.intvar(0, len(labels) - 1, shape=n, name="char")
    return solved(cp.Model(rules.pattern(chars, "[\u4e00-\u9fff][A-Z][A-Z0-9]{5}", labels)), chars, len(labels))


def k_best(n):
    labels = ji.Labels(["O", *[f"{prefix}-{kind}" for kind in "abcd" for prefix in "BI"]])
    tags = labels.variables(n, name="tag")
    return lambda: ji.compile(cp.Model(rules.bio(tags, labels)), tags).k_best(sharp((n,), 9), 10)[-1]


def addition(n):
    digits = cp.intvar(0, 9, shape=3 * n + 1, name="digit")
    a, b, total = map(rules.number, (digits[:n], digits[n : 2 * n], digits[2 * n :]))
    return weighed(cp.Model(a + b == total), digits, 10)


JOBS = {
    "posterior of a tree, 10 values, child != parent": (tree, 1000),
    "`e = (e * 10 + d) % 97`": (running_remainder, 140),
    "`luhn`": (luhn, 10_000),
    "a random automaton, 1,400 states, 37 symbols": (random_automaton, 37),
    "a plate pattern, 6,625 classes": (plate, 40),
    "`k_best(10)` under BIO": (k_best, 2000),
    "posterior of a sum of two numbers, by digits": (addition, 100),
}


def _timed(make, n, pipe):
    work = make(n)
    start = time.perf_counter()
    result = work()
    assert (result.status, result.backend) == ("optimal", "diagram")
    pipe.send(time.perf_counter() - start)


def _refusal(make, pipe):
    model, variables, size = make()
    problem, before = ji.compile(model, variables, backend="bestfirst"), resource.getrusage(resource.RUSAGE_SELF)
    start = time.perf_counter()
    try:
        problem.posterior(sharp(variables.shape, size))
    except ji.TooLargeError:
        pipe.send((time.perf_counter() - start, (resource.getrusage(resource.RUSAGE_SELF)[2] - before[2]) / 1024))


def _grid(side, size):
    cells = cp.intvar(0, size - 1, shape=(side, side), name="cell")
    return cp.Model(cells[1:] != cells[:-1], cells[:, 1:] != cells[:, :-1]), cells, size


def _matching(n):
    picks = cp.intvar(0, n - 1, shape=n, name="pick")
    return cp.Model(cp.AllDifferent(picks), cp.sum(picks[::2]) % 7 == 0, picks[0] < picks[-1]), picks, n


def _knapsacks(n):
    picks, weights = cp.boolvar(shape=n, name="pick"), np.random.default_rng(0).integers(1000, size=(2, n))
    return cp.Model([cp.sum(row * picks) <= int(row.sum()) // 2 for row in weights]), picks, 2


def label_graph(data):
    """The label tree with 60 more parents, against PySDD on a variable tree from a min-fill tree decomposition."""
    from pysdd.sdd import SddManager

    parent, rng = np.load(data / "outputs/imclef07a.npz")["parent"], np.random.default_rng(0)
    edges = [(child, int(above)) for child, above in enumerate(parent) if above >= 0]
    edges += [tuple(sorted(rng.choice(96, 2, replace=False).tolist(), reverse=True)) for _ in range(60)]
    nodes = cp.boolvar(shape=96, name="node")
    model = cp.Model([nodes[child].implies(nodes[above]) for child, above in edges])

    def ours(pipe):
        start = time.perf_counter()
        problem = ji.compile(model, nodes)
        seconds = time.perf_counter() - start
        assert "backend=diagram" in repr(problem)
        pipe.send((seconds, problem.posterior(np.full(96, 0.5)).log_evidence + 96 * np.log(2)))

    def theirs(pipe):
        vtree = _vtree(edges)
        start = time.perf_counter()
        manager = SddManager.from_vtree(vtree)
        clauses: dict = {}
        for child, above in edges:
            clause = manager.literal(-child - 1) | manager.literal(above + 1)
            clauses.setdefault(clause.vtree().position(), []).append(clause)

        def conjoined(at):
            below = manager.true() if at.is_leaf() else conjoined(at.left()) & conjoined(at.right())
            return functools.reduce(manager.conjoin, clauses.get(at.position(), []), below)

        circuit = conjoined(manager.vtree())
        pipe.send((time.perf_counter() - start, circuit.wmc(log_mode=True).propagate()))

    (mine, count), (other, expected) = (min(isolated(work) for _ in range(3)) for work in (ours, theirs))
    assert abs(count - expected) < 1e-6
    print(f"\nThe label tree plus 60 edges: {short(mine)} s, and {short(other)} s for PySDD")
    target("compiling, against PySDD", mine / other, 2, at_most=True)


def _vtree(edges):
    import tempfile

    import networkx as nx
    from pysdd.sdd import Vtree

    bags = nx.algorithms.approximation.treewidth_min_fill_in(nx.Graph(edges))[1]
    bags, lines = nx.bfs_tree(bags, max(bags, key=len)), []

    def line(kind, *fields):
        lines.append(" ".join(map(str, (kind, len(lines), *fields))))
        return len(lines) - 1

    def below(bag, above):
        parts = [line("L", variable + 1) for variable in bag - above]
        parts += [part for child in bags[bag] if (part := below(child, bag)) is not None]
        return functools.reduce(lambda right, left: line("I", left, right), parts[::-1]) if parts else None

    below(next(iter(bags)), frozenset())
    with tempfile.NamedTemporaryFile("w") as file:
        print(f"vtree {len(lines)}", *lines, sep="\n", file=file, flush=True)
        return Vtree.from_file(file.name.encode())


def circuits(data):
    print("\n| model | size | seconds | at four times the size |\n| --- | --- | --- | --- |")
    figures = {name: [isolated(_timed, make, size) for size in (n, 4 * n)] for name, (make, n) in JOBS.items()}
    for name, seconds in figures.items():
        print(f"| {name} | {JOBS[name][1]:,} | {short(seconds[0])} | {short(seconds[1])} |")
    target("the slowest", max(seconds[0] for seconds in figures.values()), 1, " s", at_most=True)
    label_graph(data)
    refused = [functools.partial(_grid, *size) for size in ((16, 3), (30, 4), (8, 10))]
    refused += [functools.partial(_matching, 18), functools.partial(_knapsacks, 40)]
    seconds, memory = np.max([isolated(_refusal, make) for make in refused], axis=0)
    target("the slowest refusal of a posterior", seconds, 1, " s", at_most=True)
    target("the largest", memory, 200, " MB", at_most=True)
    return {}
