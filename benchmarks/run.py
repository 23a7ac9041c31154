"""Run the benchmark suite: each job beside its peers, with the optima checked and each target judged."""

import argparse
from pathlib import Path

import calls
import candidates
import circuits
import cliffs
import confidence
import csplib
import factors
import ocr
import structured
import sudoku
import surface
import wide
from matplotlib.figure import Figure


def training(data):
    """Imported late, so that no other suite runs beside torch."""
    from training import training

    return training(data)


# The first suites start without Numba in this process, so that their first calls are a new user's.
SUITES = [csplib.tuned, csplib.unseen, cliffs.cliffs]
SUITES += [sudoku.satnet, sudoku.seventeen, sudoku.scale, circuits.circuits, ocr.ocr, candidates.receipts, calls.calls]
SUITES += [structured.documents, structured.tags, structured.tree, structured.matching, factors.cora, factors.graphs]
SUITES += [wide.wide, confidence.confidence, surface.surface, training]
MARKERS = {
    "auto": "o",
    "auto, batch": "D",
    "NumPy programme": "P",
    "SciPy": "X",
    "RC2, tuned": "v",
    "CP-SAT, tuned": "^",
    "toulbar2": "s",
    "CPMpy by hand": "*",
}


def plot(tables, path):
    figure = Figure(figsize=(10, 1.2 + 0.36 * len(tables)), layout="constrained")
    axes = figure.subplots()
    axes.set_prop_cycle(color=["tab:blue", "tab:cyan", "tab:green", "black", "tab:purple", "tab:gray"])
    for name, marker in MARKERS.items():
        if points := [(table[name].mean, row) for row, table in enumerate(tables.values()) if name in table]:
            style = {"color": "tab:red", "label": f"jointinf {name}"} if "auto" in name else {"label": name}
            axes.scatter(*zip(*points, strict=True), marker=marker, s=55, zorder=2, **style)
    axes.set(xscale="log", xlabel="mean milliseconds for an item (log scale; left is faster)")
    axes.set_yticks(range(len(tables)), list(tables))
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=4)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    names = [suite.__name__ for suite in SUITES]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data folder that docs/data.md describes")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--picture", type=Path, default=Path("out/performance.png"))
    args = parser.parse_args()
    tables = {}
    for suite in SUITES:
        if suite.__name__ in args.only:
            tables |= suite(args.data)
    if tables:
        plot(tables, args.picture)
