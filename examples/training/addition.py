"""Learn to read digits from nothing but the sums of pairs of handwritten numbers."""

import cpmpy as cp
import numpy as np
import torch
from digits import arguments, fit, images, logits_of

import jointinf as ji
from jointinf import nn
from jointinf.rules import number

parser = arguments(__doc__, epochs=10)
parser.add_argument("--digits", type=int, default=4, help="in each of the two numbers")
parser.add_argument("--labels", action="store_true", help="for comparison, train on each digit's own label")
args = parser.parse_args()
train, test = images(args)

a, b = digits = cp.intvar(0, 9, shape=(2, args.digits), name="digit")
total = cp.intvar(0, 9, shape=args.digits + 1, name="total")
problem = ji.compile(cp.Model(number(a) + number(b) == number(total)), digits)


def grouping(count, rng):
    """Deal the images into sums, each into one at most."""
    return rng.permutation(count)[: count - count % digits.size].reshape(-1, *digits.shape)


def added(values):
    """The digits of each sum."""
    columns = np.pad(values.sum(1), [(0, 0), (1, 0)])
    for place in range(args.digits, 0, -1):
        columns[:, place - 1] += columns[:, place] // 10
    return columns % 10


rng = np.random.default_rng(args.seed)
dealt = grouping(len(train.labels), rng)
sums = added(train.labels[dealt])


def loss(read, items):
    logits = read(train.images[dealt[items]])
    if args.labels:
        return torch.nn.functional.cross_entropy(logits.movedim(-1, 1), torch.from_numpy(train.labels[dealt[items]]))
    return -nn.log_evidence(problem, logits, given=(total, sums[items])).mean() / digits.size


guesses = logits_of(fit(args, loss, len(dealt), digits.size), test).argmax(1)
groupings = np.concatenate([grouping(len(guesses), rng) for _ in range(200)])
right = (added(guesses[groupings]) == added(test.labels[groupings])).all(1)
print(f"digits right: {(guesses == test.labels).mean():.2%}; sums right, over 200 groupings: {right.mean():.2%}")
