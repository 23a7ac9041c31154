"""Make the data folder from public files. docs/data.md says where to download each."""

import argparse
import pkgutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "benchmarks"), str(ROOT / "examples/visual_sudoku")]

MNIST = [f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]
KINDS = {
    "mnist": ("copies:mnist", MNIST),
    "bias": ("copies:bias", ["Bias_correction_ucl.csv"]),
    "income": ("copies:income", ["Family Income and Expenditure.csv"]),
    "cifar": ("copies:cifar", ["cifar-10-batches-bin/data_batch_1.bin", "cifar-10-batches-bin/test_batch.bin"]),
    "rrn": ("copies:rrn", ["sudoku-hard/test.csv"]),
    "satnet": ("satnet:make", ["sudoku/features.pt", "sudoku/labels.pt"]),
    "lenets": ("lenets:weak_and_poor", MNIST),
    "strong": ("lenets:strong", ["MNIST_test_marginal.xz", *MNIST]),
    "wikigold": ("wikigold:make", ["wikigold.conll.txt"]),
    "imclef": ("imclef:make", ["ImCLEF07A_Train.arff", "ImCLEF07A_Test.arff"]),
    "cora": ("cora:make", ["cora-ie/tagged_references.txt"]),
    "sroie": ("sroie:make", ["ICDAR-2019-SROIE/data/box", "ICDAR-2019-SROIE/data/img"]),
    "rendered": ("rendered:make", []),
}
"""For each kind, a function of the data folder and its sources; and where those lie. It is imported only if used."""


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path, help="the folder of downloads, with archives unpacked")
    parser.add_argument("data", type=Path, help="the folder to write")
    parser.add_argument("--only", nargs="+", choices=KINDS, default=list(KINDS), metavar="KIND", help=", ".join(KINDS))
    args = parser.parse_args(arguments)

    sources = {kind: [args.sources / name for name in KINDS[kind][1]] for kind in args.only}
    if missing := [f"  {kind}: {path}\n" for kind, paths in sources.items() for path in paths if not path.exists()]:
        sys.exit(
            f"These sources are missing:\n{''.join(missing)}"
            "docs/data.md says where to download them. To make the other kinds alone, name those with --only."
        )
    for folder in "cifar10", "ctc", "mnist", "outputs", "regression", "sudoku":
        (args.data / folder).mkdir(parents=True, exist_ok=True)
    for kind, paths in sources.items():
        print("making", kind, flush=True)
        pkgutil.resolve_name(KINDS[kind][0])(args.data, *paths)


if __name__ == "__main__":
    main()
