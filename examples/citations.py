"""Tag the fields of citations with a CRF's scores, and the rule that each field is one unbroken run."""

import argparse
from pathlib import Path

import cpmpy as cp
import numpy as np

import jointinf as ji

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, nargs="?", help="a folder that holds outputs/cora_crf.npz")
args = parser.parse_args()

if args.data:
    outputs = np.load(args.data / "outputs/cora_crf.npz")
    labels, transitions = ji.Labels(outputs["classes"]), outputs["transitions"]
    emissions, truths = (np.split(outputs[key], outputs["offsets"][1:-1]) for key in ("emissions", "labels"))
else:
    print("No data folder given, so the tagger's outputs are simulated.")
    rng = np.random.default_rng(0)
    labels, transitions = ji.Labels(["author", "title", "journal", "pages", "date"]), 1.5 * np.eye(5)
    truths = [rng.permutation(5).repeat(rng.integers(2, 5, size=5)) for _ in range(200)]
    emissions = [2.5 * (2.5 * np.eye(5)[truth] + rng.normal(size=(len(truth), 5))) for truth in truths]


def tags(length):
    return labels.variables(length, name="tag")


def decode(pairs=True, hard=False, penalty=None):
    def build(length):
        x = tags(length)
        runs = [ji.rules.contiguous(x, field) for field in labels] if hard or penalty else []
        factors = [ji.Factor((x[:-1], x[1:]), transitions)] if pairs else []
        factors += [ji.Soft(run, penalty) for run in runs if penalty]
        return ji.compile(cp.Model(runs if hard else []), x, factors=factors)

    results = ji.solve_ragged(build, [ji.Scores(logits=citation) for citation in emissions])
    return [result.value(tags(len(truth))) for result, truth in zip(results, truths, strict=True)]


def has_a_broken_field(citation):
    return np.count_nonzero(np.diff(citation)) >= len(set(citation))


print(f"{np.mean([has_a_broken_field(truth) for truth in truths]):.1%} of the true citations break the rule")
for name, guesses in {
    "emissions alone": decode(pairs=False),
    "before, with transitions": decode(),
    "after, with the hard rule": decode(hard=True),
    "with the soft rule, at 4 nats": decode(penalty=4.0),
}.items():
    right = [guess == truth for guess, truth in zip(guesses, truths, strict=True)]
    whole, tokens = np.mean([row.all() for row in right]), np.concatenate(right).mean()
    broken = np.mean([has_a_broken_field(guess) for guess in guesses])
    print(f"{name}: whole citations {whole:.1%}, tokens {tokens:.1%}, with a broken field {broken:.1%}")
