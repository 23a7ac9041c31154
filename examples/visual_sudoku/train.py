"""Train the digit classifiers and export them to ONNX. Needs torch and onnx.

python examples/visual_sudoku/train.py DATA weak strong best
"""

import argparse
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from mnist import Digits, read_mnist
from networks import average, deep_net, export, lenet
from torch import nn
from torch.nn import functional as F

PUBLISHED = {"weak": (1e-5, 0.9475), "strong": (2e-3, 0.9938)}
"""Adam's learning rate and the image accuracy of the two published LeNets."""


def batches(digits: Digits, size: int) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    images, labels = map(torch.from_numpy, digits)
    for rows in torch.randperm(len(labels)).split(size):
        yield images[rows], labels[rows]


def step(optimizer: torch.optim.Optimizer, logits: torch.Tensor, labels: torch.Tensor) -> None:
    optimizer.zero_grad()
    F.cross_entropy(logits.float(), labels).backward()
    optimizer.step()


@torch.no_grad()
def accuracy(net: nn.Module, digits: Digits) -> float:
    """The share read correctly of the digits 1 to 9, the only ones that a board can hold."""
    images, labels = (torch.from_numpy(part[digits.labels > 0]) for part in digits)
    logits = torch.cat([net.eval()(part) for part in images.split(250)])
    return (logits[:, 1:].argmax(1) + 1 == labels).float().mean().item()


def train_lenet(name: str, train: Digits, test: Digits, out: Path, max_epochs: int = 30) -> None:
    """Train until the accuracy reaches the published one; keep every epoch, and the closest as `name`.

    Test accuracy picks the epoch because it is the quantity to match, not a result to claim.
    """
    rate, target = PUBLISHED[name]
    torch.manual_seed(0)
    net = lenet()
    optimizer = torch.optim.Adam(net.parameters(), rate, fused=True)
    epochs = out / f"{name}_epochs"
    shutil.rmtree(epochs, ignore_errors=True)
    epochs.mkdir()
    distance = {}
    for epoch in range(1, max_epochs + 1):
        net.train()
        for images, labels in batches(train, 128):
            step(optimizer, net(images), labels)
        reached = accuracy(net, test)
        print(f"{name}, epoch {epoch}: test accuracy {reached:.2%}", flush=True)
        path = epochs / f"{epoch:02}.onnx"
        export(net, path)
        distance[path] = abs(reached - target)
        if reached >= target:
            break
    shutil.copy(min(distance, key=distance.get), out / f"{name}.onnx")


def distort(images: torch.Tensor) -> torch.Tensor:
    """Rotate, shear, stretch, shift and bend each image at random."""
    n = len(images)

    def spread(limit: float) -> torch.Tensor:
        return (2 * torch.rand(n) - 1) * limit

    angle, shear = spread(0.26), spread(0.15)
    width, height = spread(0.16).exp(), spread(0.14).exp()
    across = [width * angle.cos(), -angle.sin() + shear, spread(0.18)]
    down = [angle.sin(), height * angle.cos(), spread(0.18)]
    grid = F.affine_grid(torch.stack(across + down, 1).view(n, 2, 3), [n, 1, 28, 28], align_corners=False)
    knots = torch.randn(n, 2, 5, 5) * torch.rand(n, 1, 1, 1) * 0.09
    bend = F.interpolate(knots, size=28, mode="bilinear", align_corners=True).permute(0, 2, 3, 1)
    return F.grid_sample(images.float().unsqueeze(1), grid + bend, align_corners=False).squeeze(1)


def train_deep(train: Digits, validation: Digits, path: Path, seed: int, epochs: int) -> None:
    """Train the deeper network on distorted images and keep its last epoch. It sees no test image."""
    torch.manual_seed(seed)
    net, size = deep_net(), 128
    optimizer = torch.optim.AdamW(net.parameters(), weight_decay=0.08, fused=True)
    steps = epochs * -(-len(train.labels) // size)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=steps, pct_start=0.1)
    # An older processor emulates bfloat16, at a small part of float32's speed.
    narrow = torch.backends.cpu.get_cpu_capability() == "AVX512"
    for epoch in range(1, epochs + 1):
        net.train()
        for images, labels in batches(train, size):
            distorted = distort(images)
            with torch.autocast("cpu", torch.bfloat16, enabled=narrow):
                logits = net(distorted)
            step(optimizer, logits, labels)
            schedule.step()
        if epoch % 5 == 0:
            print(f"{path.stem}, epoch {epoch}: validation {accuracy(net, validation):.2%}", flush=True)
    export(net, path)


def train_best(train: Digits, validation: Digits, out: Path, epochs: tuple[int, ...] = (55, 35, 55, 55)) -> None:
    """Train one deeper network for each number of epochs, and average them.

    The first half never see the validation images, so their mean, `held_out.onnx`, can be calibrated on
    those. The others learn from them too.
    """
    members, half = [out / f"deep_{seed}.onnx" for seed in range(len(epochs))], len(epochs) // 2
    everything = Digits(*map(np.concatenate, zip(train, validation, strict=True)))
    for seed, path in enumerate(members):
        train_deep(train if seed < half else everything, validation, path, seed, epochs[seed])
    average(members[:half], out / "held_out.onnx")
    average(members, out / "best.onnx")


def train_named(name: str, data: Path, out: Path) -> None:
    """Train "weak", "strong" or "best" and write `out/name.onnx`."""
    # One thread keeps the order of sums, and so the weights, independent of the core count.
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    train, validation, test = read_mnist(data)
    out.mkdir(parents=True, exist_ok=True)
    if name == "best":
        train_best(train, validation, out)
    else:
        train_lenet(name, train, test, out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="folder that holds mnist/")
    parser.add_argument("names", nargs="+", choices=[*PUBLISHED, "best"])
    parser.add_argument("--out", type=Path, default=Path("out/visual_sudoku"))
    args = parser.parse_args()
    for name in args.names:
        train_named(name, args.data, args.out)
