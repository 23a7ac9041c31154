"""The data that is used as published: copied, compressed or cut short."""

import gzip

import numpy as np


def mnist(data, *files):
    for file in files:
        (data / "mnist" / file.name).write_bytes(file.read_bytes())


def compress(source, target):
    target.write_bytes(gzip.compress(source.read_bytes(), mtime=0))


def bias(data, table):
    compress(table, data / "regression/bias_correction.csv.gz")


def income(data, table):
    compress(table, data / "regression/family_income.csv.gz")


def rrn(data, boards):
    compress(boards, data / "sudoku/rrn_test_18000.txt.gz")


def cifar(data, train, test):
    """The first 4,000 training and 1,000 test images. A record is a label, then red, green and blue planes."""
    arrays = {}
    for part, file, count in ("train", train, 4000), ("test", test, 1000):
        records = np.fromfile(file, np.uint8).reshape(-1, 1 + 3 * 32 * 32)[:count]
        arrays[f"{part}_images"] = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        arrays[f"{part}_labels"] = records[:, 0]
    np.savez_compressed(data / "cifar10/subset.npz", **arrays)
