"""The settings of each experiment. Both methods share all of them."""

from dataclasses import replace
from pathlib import Path

import corpora
from architectures import lenet5, mlp, vgg7
from runs import Experiment
from torch.nn.functional import cross_entropy, mse_loss

from jointinf.cggd import ClassBounds, Tolerance


def mnist(data: Path) -> Experiment:
    pairs = [(0.45, 0.1), (0.65, 0.1), (0.85, 0.1), (0.75, 0.05), (0.85, 0.05), (0.95, 0.05)]
    return Experiment(
        "mnist",
        "MNIST, LeNet-5",
        *corpora.mnist(data),
        build=lenet5,
        loss=cross_entropy,
        grid=[ClassBounds(*pair) for pair in pairs],
        epochs=14,
        batch_size=128,
        peak_rate=1e-3,
    )


def sudoku(data: Path) -> Experiment:
    """The nets that read the boards. Their rate is the one that gave CGGD its best accuracy on held-out digits."""
    return replace(mnist(data), peak_rate=3e-3)


def bias(data: Path) -> Experiment:
    return _regression("bias", "Bias Correction, MLP", *corpora.bias_correction(data))


def income(data: Path) -> Experiment:
    return _regression("income", "Family Income, MLP", *corpora.family_income(data))


def cifar(data: Path) -> Experiment:
    full = corpora.has_full_cifar(data)
    return Experiment(
        "cifar" if full else "cifar-subset",
        "CIFAR-10, VGG-7" if full else "CIFAR-10 subset, narrow VGG-7, reduced budget",
        *corpora.cifar(data),
        build=lambda: vgg7(128 if full else 16),
        loss=cross_entropy,
        grid=[ClassBounds(0.85, 0.05)],
        epochs=100 if full else 10,
        batch_size=64,
        peak_rate=1e-3,
    )


def _regression(name: str, title: str, train: corpora.Split, test: corpora.Split) -> Experiment:
    return Experiment(
        name,
        title,
        train,
        test,
        build=lambda: mlp(train.inputs.shape[1], train.targets.shape[1]),
        loss=mse_loss,
        grid=[Tolerance(delta) for delta in (0.005, 0.05, 0.1)],
        epochs=200,
        batch_size=64,
        peak_rate=3e-3,
    )


EXPERIMENTS = {"mnist": mnist, "bias": bias, "income": income, "cifar": cifar, "sudoku": sudoku}
