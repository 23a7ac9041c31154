"""A linear-chain CRF that learns from a fifth of the Cora citations, and its scores for the others."""

import re

import numpy as np
import torch
from sklearn.feature_extraction.text import CountVectorizer
from torch.nn.utils.rnn import pad_sequence
from torchcrf import CRF

PENALTY = 0.05
"""On the sum of the squared weights."""


def make(data, references):
    citations = read(references)
    classes = sorted({field for citation in citations for _, field in citation})
    order = np.random.default_rng(0).permutation(len(citations))
    train, test = ([citations[at] for at in part] for part in np.split(order, [len(order) // 5]))
    vectorizer = CountVectorizer(analyzer=features, dtype=np.float32)

    def words(part):
        return [word for citation in part for word, _ in citation]

    def labels(part):
        return [classes.index(field) for citation in part for _, field in citation]

    inputs = torch.from_numpy(vectorizer.fit_transform(words(train)).toarray())
    weights, transitions = fit(inputs, torch.tensor(labels(train)), list(map(len, train)), len(classes))
    np.savez_compressed(
        data / "outputs/cora_crf.npz",
        emissions=vectorizer.transform(words(test)) @ weights,
        transitions=transitions,
        labels=np.int8(labels(test)),
        offsets=np.cumsum([0, *map(len, test)]),
        classes=classes,
    )


def read(references):
    """Each citation's (word, field) pairs. A line is `<author> A. Name. </author> <title> ...`."""
    lines = (re.findall(r"<([a-z]+)>(.*?)</\1>", line) for line in references.read_text("latin-1").split("\n"))
    return [[(word, field) for field, text in spans for word in text.split()] for spans in lines if spans]


def features(word):
    bare = re.sub(r"\W", "", word).lower()
    shape = re.sub(r"\d", "0", re.sub("[a-z]+", "a", re.sub("[A-Z]+", "A", word)))
    return ["bias", f"word {bare}", f"prefix {bare[:3]}", f"suffix {bare[-3:]}", f"shape {shape}", f"last {shape[-1]}"]


def fit(inputs, labels, lengths, n_classes):
    """The weights (features by classes) and the transitions (from, to) of the greatest penalised likelihood."""
    crf, weights = CRF(n_classes), torch.zeros(inputs.shape[1], n_classes, requires_grad=True)
    # The file has no place for start and end scores, so they stay zero.
    for parameter in crf.parameters():
        torch.nn.init.zeros_(parameter)
    learnt = [weights, crf.transitions]
    optimizer = torch.optim.LBFGS(learnt, max_iter=100, tolerance_change=1e-4, line_search_fn="strong_wolfe")
    tags, mask = (pad_sequence(part.split(lengths)) for part in (labels, torch.ones(len(labels), dtype=torch.bool)))

    def loss():
        optimizer.zero_grad()
        likelihood = crf(pad_sequence((inputs @ weights).split(lengths)), tags, mask)
        (value := PENALTY * sum(part.square().sum() for part in learnt) - likelihood).backward()
        return value

    optimizer.step(loss)
    return [part.detach().numpy() for part in learnt]
