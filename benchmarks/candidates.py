"""Receipts of 11 fields with 20 candidates each, in domains of ten million: `auto` against CP-SAT written by hand."""

import math
import time

import cpmpy as cp
import numpy as np
from harness import short, target
from ortools.sat.python import cp_model

import jointinf as ji

TOP, CANDIDATES, ITEMS = 9_999_999, 20, 100
NAMES = [f"{part}{line}" for line in range(3) for part in ("quantity", "price", "amount")] + ["vat", "total"]


def receipt(fields):
    """Three times quantity, price and amount; then 20% VAT, halves up, and the total."""
    *lines, vat, total = fields
    net = cp.sum(lines[2::3])
    products = [lines[at] * lines[at + 1] == lines[at + 2] for at in (0, 3, 6)]
    return cp.Model(products, vat == (2 * net + 5) // 10, total == net + vat)


def misread(rng, value):
    """The value with one digit changed, dropped or added."""
    digits, digit = str(value), str(rng.integers(10))
    at = rng.integers(len(digits))
    edit = [digit, digit, digit, "", digits[at] + digit][rng.integers(5)]
    return min(TOP, int("0" + digits[:at] + edit + digits[at + 1 :]))


def item(rng):
    """Each field's candidates. The true value is among them, and about one time in five it is not the likeliest."""
    truth = []
    for _ in range(3):
        quantity, price = int(rng.integers(1, 20)), int(rng.integers(100, 50_000))
        truth += [quantity, price, quantity * price]
    net = sum(truth[2::3])
    rows = []
    for value in [*truth, (2 * net + 5) // 10, net + (2 * net + 5) // 10]:
        values = [value]
        while len(values) < CANDIDATES:
            values = list(dict.fromkeys([*values, misread(rng, values[rng.integers(len(values)) // 2])]))
        weights = np.exp(rng.normal(0, 1.5, CANDIDATES) + 4.4 * (np.arange(CANDIDATES) == 0))
        rows.append(dict(zip(values, (weights / weights.sum()).tolist(), strict=True)))
    return rows


def by_hand(rows):
    """The best log-likelihood, from a CP-SAT model with an index variable for each field."""
    model, fields, indices, costs = cp_model.CpModel(), [], [], []
    for row in rows:
        scaled = [round(-1e6 * math.log(p)) for p in row.values()]
        indices.append(model.new_int_var(0, len(row) - 1, ""))
        for found, table in (fields, list(row)), (costs, scaled):
            found.append(model.new_int_var_from_domain(cp_model.Domain.from_values(table), ""))
            model.add_element(indices[-1], table, found[-1])
    *lines, vat, total = fields
    for at in 0, 3, 6:
        model.add_multiplication_equality(lines[at + 2], lines[at : at + 2])
    net = sum(lines[2::3])
    model.add_linear_constraint(2 * net + 5 - 10 * vat, 0, 9)
    model.add(total == net + vat)
    model.minimize(sum(costs))
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1
    assert solver.solve(model) == cp_model.OPTIMAL
    return sum(math.log(row[solver.value(field)]) for row, field in zip(rows, fields, strict=True))


def receipts(data):
    """The items are made up, so `data` is not read."""
    rng = np.random.default_rng(0)
    items = [item(rng) for _ in range(ITEMS)]
    fields = [cp.intvar(0, TOP, name=name) for name in NAMES]
    start = time.perf_counter()
    problem = ji.compile(receipt(fields), fields)
    compiling = 1e3 * (time.perf_counter() - start)
    contenders = {"auto": lambda rows: problem.solve(rows).log_likelihood, "CP-SAT with index variables": by_hand}
    print(f"\nReceipts of {len(NAMES)} fields with {CANDIDATES} candidates each")
    print("| method | median ms | mean ms | worst ms | first call ms |\n" + "| --- " * 5 + "|")
    means, optima = [], []
    for name, solve in contenders.items():
        times, found = [], []
        for rows in [items[0], *items]:
            start = time.perf_counter()
            found.append(solve(rows))
            times.append(1e3 * (time.perf_counter() - start))
        first, *times = times
        print(f"| {name} | {' | '.join(map(short, (np.median(times), np.mean(times), max(times), first)))} |")
        means.append(np.mean(times))
        optima.append(found)
    np.testing.assert_allclose(*optima, atol=1e-4)
    target("receipts, against CP-SAT with index variables", means[1] / means[0], 3)
    target("receipts, compiling", compiling, 50, " ms", at_most=True)
    return {}
