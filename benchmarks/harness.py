"""Time contenders on one job, each in its own process, and check that their optima agree."""

import gc
import multiprocessing
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import cpmpy as cp
import numpy as np

import jointinf as ji

PATIENCE = 120
"""Seconds after which a contender counts as stalled."""


@dataclass
class Job:
    """Items of one model. `logits` has the shape (items, *variables.shape, values)."""

    name: str
    build: Callable[[], tuple[cp.Model, np.ndarray]]
    logits: np.ndarray
    observed: np.ndarray | None = None
    values: range | None = None
    options: dict = field(default_factory=dict)

    def __post_init__(self):
        self.low, self.high = self.build()[1].flat[0].get_bounds()

    def costs(self, item):
        """What a peer minimises: {position of an observed variable: the cost of each of its values}."""
        rows = self.logits[item].reshape(-1, self.logits.shape[-1]).astype(float)
        rows = rows if self.values is None else rows[:, self.low - self.values[0] :]
        places = np.arange(len(rows)) if self.observed is None else np.flatnonzero(self.observed[item])
        return places, rows[places].max(1, keepdims=True) - rows[places]

    def cost_of(self, item, values):
        places, costs = self.costs(item)
        return costs[np.arange(len(places)), np.ravel(values)[places].astype(int) - self.low].sum()


@dataclass
class Contender:
    """`start(job)` returns a function from an item, or from a count if `batched`, to an answer.

    `read` turns an answer into the variables' values, outside the clock; None means that it gave up.
    """

    name: str
    start: Callable
    items: int
    batched: bool = False
    read: Callable = lambda answer, variables: answer


@dataclass
class Figures:
    """Milliseconds, megabytes, and each item's optimal cost."""

    mean: float
    p99: float
    first: float
    memory: float
    costs: np.ndarray


def _measure(job, contender, pipe):
    variables = job.build()[1]
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    start = time.perf_counter()
    solve = contender.start(job)
    solve(1 if contender.batched else 0)
    first, count = time.perf_counter() - start, min(contender.items, len(job.logits))
    # The best of a few passes, where they are quick, leaves out the machine's own hiccups.
    passes = []
    while not passes or (len(passes) < 3 and np.sum(passes) < 2):
        times, answers = [], []
        for argument in [count] if contender.batched else range(count):
            start = time.perf_counter()
            answers.append(solve(argument))
            times.append(time.perf_counter() - start)
        passes.append(times)
    times = np.array(min(passes, key=sum))
    memory = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    found = [contender.read(answer, variables) for answer in (answers[0] if contender.batched else answers)]
    costs = np.array([np.nan if values is None else job.cost_of(i, values) for i, values in enumerate(found)])
    p99 = np.nan if contender.batched else 1e3 * np.percentile(times, 99)
    pipe.send(Figures(1e3 * times.sum() / count, p99, 1e3 * first, memory, costs))


def load_kernels():
    """Load the circuit's compiled loops, as any long run does. The suite `calls` times a fresh process."""
    digits = cp.intvar(0, 9, shape=16, name="digit")
    problem, probs = ji.compile(cp.Model(ji.rules.luhn(digits)), digits), np.tile(np.eye(10)[1] * 0.9 + 0.01, (16, 1))
    problem.posterior_batch([probs] * 10_000)
    for _ in range(100):
        problem.solve(probs)


def isolated(work, *args):
    """What `work(*args, pipe)` sends from a forked process; None if it stalls."""
    ours, theirs = multiprocessing.Pipe()

    def run():
        gc.collect()  # Copies the parent's objects now, which would otherwise happen on the clock.
        work(*args, theirs)

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    theirs.close()
    sent = ours.recv() if ours.poll(PATIENCE) else None
    process.kill()
    process.join()
    return sent


def race(job, contenders, agree=True):
    """{name: figures} for the contenders that finish. Raises if two of them differ on an optimum."""
    print(f"\n{job.name}\n| method | items | mean ms | 99% ms | first call ms | peak MB | gave up |")
    print("| --- " * 7 + "|")
    table = {}
    for contender in contenders:
        if (figures := isolated(_measure, job, contender)) is None:
            print(f"| {contender.name} | stalled for {PATIENCE} s | | | | | |")
            continue
        for name, other in table.items() if agree else ():
            gaps = [abs(a - b) for a, b in zip(figures.costs, other.costs, strict=False)]
            if any(gap > 1e-5 + 1e-6 * job.logits[0][..., 0].size for gap in gaps):
                raise AssertionError(f"{contender.name} and {name} differ by {np.nanmax(gaps)} nats on {job.name}")
        table[contender.name] = figures
        cells = [len(figures.costs), *map(short, (figures.mean, figures.p99, figures.first, figures.memory))]
        print("|", " | ".join(map(str, [contender.name, *cells, np.isnan(figures.costs).sum()])), "|", flush=True)
    return table


def short(number):
    """Three significant digits."""
    return "" if np.isnan(number) else np.format_float_positional(number, 3, fractional=False, trim="-")


def target(what, figure, goal, unit="x", at_most=False):
    met = figure <= goal if at_most else figure >= goal
    wanted = f"at {'most' if at_most else 'least'} {goal}{unit}"
    print(f"{'met   ' if met else 'MISSED'} {what}: {short(figure)}{unit} ({wanted})", flush=True)
