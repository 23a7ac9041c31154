"""Predict one path in a taxonomy from a separate yes-or-no score for each label."""

import argparse
from pathlib import Path

import cpmpy as cp
import numpy as np
from scipy.special import expit, logit

import jointinf as ji
from jointinf.rules import hierarchy

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, nargs="?", help="a folder that holds outputs/imclef07a.npz")
parser.add_argument("--train", type=int, default=0, metavar="SEEDS", help="also retrain the scores; needs torch")
args = parser.parse_args()

outputs = np.load(args.data / "outputs/imclef07a.npz") if args.data else None
parent = outputs["parent"] if outputs else np.array([-1, -1, -1, 0, 0, 1, 1, 1, 3, 3, 5, 5, 5, 6, 6])
leaves = np.setdiff1d(np.arange(len(parent)), parent)
paths = np.eye(len(parent), dtype=bool)  # Row i marks node i and all above it; parents come first.
for node in np.flatnonzero(parent >= 0):
    paths[node] |= paths[parent[node]]

if outputs:
    probs, truth = outputs["probs"], outputs["labels"]
else:
    print("No data folder given, so the classifier's outputs are simulated.")
    rng = np.random.default_rng(0)
    truth = paths[rng.choice(leaves, 1000)]
    probs = expit(np.where(truth, 2.0, -3.0) + 1.8 * rng.normal(size=truth.shape))

nodes = cp.boolvar(shape=len(parent), name="node")
problem = ji.compile(cp.Model(hierarchy(nodes, parent, single_path=True)), nodes)
results = problem.solve_batch(probs)

guesses = {
    "before, each label alone": probs > 0.5,
    "after, the likeliest path": results.value(nodes),
    "the likeliest leaf alone": paths[leaves[probs[:, leaves].argmax(1)]],
}
for name, guess in guesses.items():
    print(f"{name}: {(guess == truth).all(1).mean():.1%} exact matches")


def retrained(loss, logits, learning, choosing, steps=120):
    """The logits after a linear layer that starts as the identity, at the step with the least validation loss."""
    inputs = (logits - logits[learning].mean(0)) / logits[learning].std(0)
    layer, best = torch.nn.Linear(len(parent), len(parent)), (np.inf, logits)
    for weights in layer.parameters():
        torch.nn.init.zeros_(weights)
    optimizer = torch.optim.Adam(layer.parameters(), 1e-3)
    for _ in range(steps):
        outputs = logits + layer(inputs)
        if (held_out := loss(outputs[choosing].detach(), labels[choosing]).item()) < best[0]:
            best = held_out, outputs.detach()
        optimizer.zero_grad()
        loss(outputs[learning], labels[learning]).backward()
        optimizer.step()
    return best[1]


if args.train:
    import torch

    from jointinf import nn

    logits, labels = torch.tensor(logit(probs).clip(-30, 30)).float(), torch.tensor(truth).float()
    losses = {
        "cross-entropy for each label": torch.nn.functional.binary_cross_entropy_with_logits,
        "log_prob through the rule": lambda outputs, wanted: -nn.log_prob(problem, outputs, wanted).mean(),
    }
    for name, loss in losses.items():
        right = []
        for seed in range(args.train):
            # Each fifth is scored by a layer that learnt from three others, and was chosen on the last.
            folds, scores = np.random.default_rng(seed).permutation(len(truth)) % 5, torch.empty_like(logits)
            for fold in range(5):
                role = (folds - fold) % 5
                scores[role == 0] = retrained(loss, logits, role > 1, role == 1)[role == 0]
            path = problem.solve_batch(ji.Scores(logits=scores)).value(nodes)
            leaf = paths[leaves[scores[:, leaves].argmax(1)]]
            right.append([100 * (guess == truth).all(1).mean() for guess in (path, leaf)])
        path, leaf = (
            f"{mean:.1f} ± {spread:.1f}%" for mean, spread in zip(np.mean(right, 0), np.std(right, 0), strict=True)
        )
        print(f"retrained with {name}: the likeliest path {path}, the likeliest leaf {leaf}")
