"""Reproduce the CGGD paper's experiments, and compare its nets with cross-entropy's on visual sudoku."""

import argparse
from dataclasses import replace
from pathlib import Path

import pandas as pd
import sudoku
import torch
from grid import EXPERIMENTS
from runs import Bounds, Experiment, trained
from tables import summary

from jointinf import cggd

FORMATS = {"accuracy": ".4f", "cross-entropy": ".3f", "MSE": ".5f", "satisfaction": ".4f", "samples": ".3f"}


def measure(experiment: Experiment, net: torch.nn.Module, bounds: Bounds) -> dict[str, float]:
    """The net's figures on the test data."""
    inputs, targets = experiment.test
    with torch.no_grad():
        outputs = torch.cat([net(part) for part in inputs.split(250)])
    met = cggd.satisfaction(torch.nn.Identity(), [(outputs, targets)], bounds, loss=experiment.loss)
    figures = {"satisfaction": met.ratio, "samples": met.sample_ratio}
    if isinstance(bounds, cggd.Tolerance):
        return {"MSE": met.loss, **figures}
    return {
        "accuracy": (outputs.argmax(1) == targets).double().mean().item(),
        "cross-entropy": met.loss,
        **figures,
    }


def run(experiment: Experiment, seeds: int, out: Path, device: str) -> pd.DataFrame:
    """A row for each seed, set of bounds and method."""
    rows = []
    for seed in range(seeds):
        baseline = trained(experiment, None, seed, out, device)
        for bounds in experiment.grid:
            label = ", ".join(map(str, vars(bounds).values()))
            for method, net in ("CGGD", trained(experiment, bounds, seed, out, device)), ("loss", baseline):
                rows.append({"bounds": label, "method": method, "seed": seed, **measure(experiment, net, bounds)})
    return pd.DataFrame(rows)


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the data folder; see docs/cggd-results.md")
    names = list(EXPERIMENTS)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--seeds", type=positive, default=4)
    parser.add_argument("--boards", type=positive, default=5000)
    parser.add_argument("--epochs", type=positive, help="in place of each experiment's own budget")
    parser.add_argument("--rate", type=float, help="in place of each experiment's own peak rate")
    parser.add_argument("--out", type=Path, default=Path("out/cggd"), help="finished runs here are not repeated")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=positive, default=1)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    # A confident net's gradients fall into the denormal range, where a CPU is slow.
    torch.set_flush_denormal(True)

    # Read everything first, so that a missing file does not surface half an hour in.
    try:
        experiments = {name: EXPERIMENTS[name](args.data) for name in args.only}
        boards = sudoku.satnet(args.data, args.boards) if "sudoku" in args.only else None
    except FileNotFoundError as error:
        parser.error(f"{error.filename} is missing. See docs/cggd-results.md, or choose with --only.")
    for name, experiment in experiments.items():
        experiment = replace(experiment, epochs=args.epochs or experiment.epochs)
        experiment = replace(experiment, peak_rate=args.rate or experiment.peak_rate)
        if name == "sudoku":
            runs = sudoku.compare(experiment, boards, args.seeds, args.out, args.device)
            title, table = f"Visual sudoku: {len(boards.givens)} boards", sudoku.table(runs)
        else:
            runs = run(experiment, args.seeds, args.out, args.device)
            formats = {column: spec for column, spec in FORMATS.items() if column in runs}
            title, table = (
                f"{experiment.title}: {experiment.epochs} epochs",
                summary(runs, ["bounds", "method"], formats),
            )
        runs.to_csv(args.out / f"{name}.csv", index=False)
        print(f"\n## {title}, {args.seeds} seeds\n\n{table}\n", flush=True)


if __name__ == "__main__":
    main()
