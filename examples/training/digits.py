"""What the experiments on handwritten digits share: their arguments, images, networks and training loop."""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn

sys.path.append(str(Path(__file__).resolve().parents[1] / "visual_sudoku"))

from boards import SHIPPED
from mnist import Digits, read_mnist
from networks import Normalise
from train import distort

IMAGES_A_STEP = 128


def lenet() -> nn.Module:
    """LeNet-5 with ReLU and max pooling, the usual network for MNIST addition."""
    return nn.Sequential(
        Normalise(),
        *[nn.Conv2d(1, 6, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Conv2d(6, 16, 5), nn.MaxPool2d(2), nn.ReLU()],
        *[nn.Flatten(), nn.Linear(256, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)],
    ).to(memory_format=torch.channels_last)


def four_layers() -> nn.Module:
    """Four convolutions with batch norm."""
    layers: list[nn.Module] = [Normalise()]
    for inputs, outputs, size, pool in (1, 24, 5, True), (24, 48, 3, False), (48, 64, 3, True), (64, 160, 3, False):
        layers += [nn.Conv2d(inputs, outputs, size, bias=False), *[nn.MaxPool2d(2)] * pool]
        layers += [nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.2), nn.Linear(160 * 2 * 2, 10)).to(
        memory_format=torch.channels_last
    )


NETS = {"lenet": lenet, "four-layers": four_layers}


def arguments(description: str, epochs: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, nargs="?", help="the data folder; without it, a small sample of digits")
    parser.add_argument("--net", choices=NETS, default="four-layers")
    parser.add_argument("--epochs", type=int, default=epochs)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--validate", action="store_true", help="hold out 12,000 training images, and score on those")
    return parser


def images(args: argparse.Namespace) -> tuple[Digits, Digits]:
    """The digits to learn from, and those to score on."""
    if args.data is None:
        print("No data folder given, so this is a trial on a small sample of digits.")
        sample = np.load(SHIPPED / "digits.npz")
        pixels, labels = sample["images"], sample["labels"].astype(np.int64)
        return Digits(pixels[::2], labels[::2]), Digits(pixels[1::2], labels[1::2])
    train, validation, test = read_mnist(args.data)
    if args.validate:
        return train, validation
    return Digits(*map(np.concatenate, zip(train, validation, strict=True))), test


def fit(args: argparse.Namespace, loss: Callable, n_items: int, images_an_item: int) -> nn.Module:
    """Train a network on `loss(read, items)`, in which `read` turns an array of images into logits.

    Images are distorted at random in all but the last tenth of the epochs, rounded down. The last epoch is kept.
    """
    # One thread keeps the order of sums, and so the weights, independent of the core count.
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(args.seed)
    net, size, start = NETS[args.net](), max(1, round(IMAGES_A_STEP / images_an_item)), time.process_time()
    optimizer = torch.optim.AdamW(net.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, args.epochs * -(-n_items // size), pct_start=0.15)

    def read(pixels: np.ndarray) -> torch.Tensor:
        flat = torch.from_numpy(pixels).flatten(0, -3)
        return net(distort(flat) if epoch < 0.9 * args.epochs else flat).unflatten(0, pixels.shape[:-2])

    for epoch in range(args.epochs):
        total = 0.0
        for items in torch.randperm(n_items).split(size):
            optimizer.zero_grad()
            (value := loss(read, items.numpy())).backward()
            optimizer.step()
            schedule.step()
            total += value.item() * len(items) / n_items
        print(f"epoch {epoch + 1}: loss {total:.4f}, {(time.process_time() - start) / 60:.1f} minutes", flush=True)
    return net.eval()


@torch.no_grad()
def logits_of(net: nn.Module, digits: Digits) -> np.ndarray:
    return torch.cat([net(part) for part in torch.from_numpy(digits.images).split(250)]).numpy()
