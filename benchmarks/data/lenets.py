"""Three LeNets' outputs on MNIST: two that are stopped early, and a published one."""

import lzma
import pickle
import sys

import copies
import numpy as np
import torch
from mnist import read_mnist
from networks import lenet
from train import batches, step

ACCURACIES = {"poor": 0.886, "weak": 0.9485}
RATE, STEPS_A_CHECK, MAX_EPOCHS = 1e-4, 15, 30


def weak_and_poor(data, *mnist):
    """Two moments of one training run. Test accuracy picks them: it is the quantity to match, not a result."""
    copies.mnist(data, *mnist)
    train, validation, test = read_mnist(data)
    torch.manual_seed(0)
    net = lenet()
    optimizer = torch.optim.Adam(net.parameters(), RATE)
    stream = enumerate((batch for _ in range(MAX_EPOCHS) for batch in batches(train, 128)), 1)
    for name, accuracy in ACCURACIES.items():
        for steps, (images, labels) in stream:
            step(optimizer, net.train()(images), labels)
            if steps % STEPS_A_CHECK == 0 and np.mean(logits_of(net, test).argmax(1) == test.labels) >= accuracy:
                break
        else:
            sys.exit(f"The LeNet did not reach {accuracy:.1%} in {MAX_EPOCHS} epochs. Is {mnist[0]} MNIST's file?")
        np.savez_compressed(
            data / f"outputs/mnist_{name}.npz",
            logits=logits_of(net, test),
            labels=test.labels.astype(np.uint8),
            val_logits=logits_of(net, validation),
            val_labels=validation.labels.astype(np.uint8),
        )


@torch.no_grad()
def logits_of(net, digits):
    return torch.cat([net.eval()(part) for part in torch.from_numpy(digits.images).split(250)]).numpy()


def strong(data, marginals, *mnist):
    """The source lists, for each digit, the negative log-probabilities of each of its test images."""
    copies.mnist(data, *mnist)
    labels = read_mnist(data)[2].labels
    logits = np.empty((len(labels), 10), np.float32)
    with lzma.open(marginals) as file:
        costs = ArraysOnly(file).load()
    for digit in range(10):
        logits[labels == digit] = -np.array(costs[digit])
    np.savez_compressed(data / "outputs/mnist_strong.npz", logits=logits, labels=labels.astype(np.uint8))


class ArraysOnly(pickle.Unpickler):
    """A pickle can call any function, and this one is a download."""

    def find_class(self, module, name):
        of_arrays = name in ("ndarray", "dtype", "scalar", "_reconstruct", "_frombuffer")
        if (module.partition(".")[0] == "numpy" and of_arrays) or (module, name) == ("_codecs", "encode"):
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"The strong LeNet's outputs should be lists and arrays, not {module}.{name}.")
