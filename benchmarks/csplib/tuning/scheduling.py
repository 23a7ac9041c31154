"""Schedules, sequences and rosters."""

import itertools

import cpmpy as cp
import numpy as np


def job_shop(rng):
    """Start times of six jobs on five machines, within a bound on the makespan."""
    jobs, machines = 6, 5
    route = np.array([rng.permutation(machines) for _ in range(jobs)])
    duration = rng.integers(1, 7, size=route.shape)

    def dispatch():
        start, job_free, machine_free = np.zeros_like(route), np.zeros(jobs, int), np.zeros(machines, int)
        for step in range(machines):
            for job in rng.permutation(jobs):
                machine = route[job, step]
                start[job, step] = max(job_free[job], machine_free[machine])
                job_free[job] = machine_free[machine] = start[job, step] + duration[job, step]
        return start

    truths = rng.permutation(np.unique([dispatch() for _ in range(40)], axis=0))[:8]
    makespan = int((truths + duration).max())

    def build():
        start = cp.intvar(0, makespan, shape=route.shape, name="start")
        end = cp.intvar(0, makespan, shape=route.shape, name="end")
        model = cp.Model(end[:, :-1] <= start[:, 1:])
        for machine in range(machines):
            here = route == machine
            model += cp.NoOverlap(start[here], duration[here].tolist(), end[here])
        return model, start

    return build, truths


def project(rng):
    """Start times of 24 tasks with precedences, three renewable resources and a deadline (CSPLib 061)."""
    tasks, capacity = 24, 8
    duration, demand = rng.integers(1, 6, size=tasks), rng.integers(0, 5, size=(3, tasks))
    before = np.triu(rng.random((tasks, tasks)) < 0.1, 1)

    def serial_schedule():
        start, used = np.full(tasks, -1), np.zeros((3, duration.sum()), int)
        for _ in range(tasks):
            task = rng.choice(np.flatnonzero((start < 0) & ~before[start < 0].any(0)))
            time = (start + duration)[before[:, task]].max(initial=0)
            while (used[:, time : time + duration[task]] + demand[:, [task]] > capacity).any():
                time += 1
            start[task] = time
            used[:, time : time + duration[task]] += demand[:, [task]]
        return start

    truths = np.array([serial_schedule() for _ in range(8)])
    deadline = int((truths + duration).max())

    def build():
        start = cp.intvar(0, deadline, shape=tasks, name="start")
        end = cp.intvar(0, deadline, shape=tasks, name="end")
        model = cp.Model([end[a] <= start[b] for a, b in np.argwhere(before)])
        model += [cp.Cumulative(start, duration.tolist(), end, need.tolist(), capacity) for need in demand]
        return model, start

    return build, truths


def car_sequencing(rng):
    """The class of each of 40 cars on a line whose five stations each fit at most p in q cars (CSPLib 001)."""
    cars, classes, limits = 40, 8, [(1, 2), (2, 3), (1, 3), (2, 5), (1, 5)]
    # Class 0 has no options, so that some class always fits next.
    options = np.array([[0] * 5, *(np.unpackbits(np.uint8(c))[3:] for c in rng.permutation(31)[: classes - 1] + 1)])
    line = []
    for _ in range(cars):
        room = [p - options[line[1 - q :], o].sum() for o, (p, q) in enumerate(limits)]
        fits = np.flatnonzero((options <= room).all(1))
        line.append(int(rng.choice(fits[1:])) if len(fits) > 1 else 0)
    demand = np.bincount(line, minlength=classes).tolist()

    def build():
        slot = cp.intvar(0, classes - 1, shape=cars, name="slot")
        fitted = cp.boolvar(shape=(cars, len(limits)), name="fitted")
        model = cp.Model(cp.GlobalCardinalityCount(slot, list(range(classes)), demand))
        for o, (p, q) in enumerate(limits):
            model += [fitted[car, o] == cp.Element(options[:, o].tolist(), slot[car]) for car in range(cars)]
            model += [cp.sum(fitted[car : car + q, o]) <= p for car in range(cars - q + 1)]
        return model, slot

    return build, np.array([line, line[::-1]])


def nurses(rng):
    """Five nurses over two weeks, each off, on days or on nights, with daily cover and rules on rest."""
    staff, days = 5, 14
    # A day off after at most four shifts, at most two nights running, and no day shift straight after a night.
    states = [(worked, nights) for worked in range(5) for nights in range(min(worked, 2) + 1)]
    transitions = [
        (f"s{worked}{nights}", shift, f"s{after[0]}{after[1]}")
        for worked, nights in states
        for shift, after in enumerate([(0, 0), (worked + 1, 0), (worked + 1, nights + 1)])
        if after in states and not (shift == 1 and nights)
    ]
    accepting = [f"s{worked}{nights}" for worked, nights in states]
    rota = np.array([np.resize(np.roll([1, 1, 1, 2, 0, 1, 2, 2, 0, 0], 2 * nurse), days) for nurse in range(staff)])

    def build():
        shift = cp.intvar(0, 2, shape=(staff, days), name="shift")
        model = cp.Model([cp.Regular(row, transitions, "s00", accepting) for row in shift])
        model += [[cp.Count(day, 1) >= 1, cp.Count(day, 2) >= 1] for day in shift.T]
        model += [[cp.Count(row, 0) >= 3, cp.Count(row, 2) <= 6] for row in shift]
        return model, shift

    return build, rota[rng.permutation(list(itertools.permutations(range(staff))))[:8]]


def round_robin(rng):
    """Six teams meet once each, play once a week and at most twice in any period (CSPLib 026)."""
    teams = 6
    weeks, periods = teams - 1, teams // 2
    pairs = list(itertools.combinations(range(teams), 2))
    games = [[a, b, game] for game, pair in enumerate(pairs) for a, b in (pair, pair[::-1])]

    def build():
        team = cp.intvar(0, teams - 1, shape=(weeks, periods, 2), name="team")
        game = cp.intvar(0, len(pairs) - 1, shape=(weeks, periods), name="game")
        model = cp.Model(cp.AllDifferent(game), [cp.AllDifferent(week) for week in team])
        model += [cp.Table([*team[w, p], game[w, p]], games) for w, p in np.ndindex(weeks, periods)]
        model += [cp.Count(team[:, p].flatten(), t) <= 2 for p in range(periods) for t in range(teams)]
        return model, team

    # The circle method gives each week's games; the solver only puts them in periods.
    circle = np.array(
        [[(w, weeks), *(((w + i) % weeks, (w - i) % weeks) for i in range(1, periods))] for w in range(weeks)]
    )
    model, team = build()
    model += [cp.Table(team[w, p], circle[w].tolist()) for w, p in np.ndindex(weeks, periods)]
    model.solve(solver="ortools", num_workers=1, random_seed=0)
    plan = team.value().astype(int)
    return build, np.array([rng.permutation(teams)[rng.permutation(plan)] for _ in range(8)])
