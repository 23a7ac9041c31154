"""A logistic regression for each node of ImageCLEF 2007's anatomy tree, and its probabilities on the test images."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def make(data, train, test):
    names, *learnt = read(train)
    _, features, labels = read(test)
    model = make_pipeline(StandardScaler(), OneVsRestClassifier(LogisticRegression(max_iter=1000))).fit(*learnt)
    np.savez_compressed(
        data / "outputs/imclef07a.npz",
        probs=model.predict_proba(features),
        labels=labels,
        parent=[names.index(name.rpartition("/")[0]) if "/" in name else -1 for name in names],
        names=names,
    )


def read(arff):
    """The nodes' names, parents first; the features; and the labels. A row ends in its path, as in `2@2/1@2/1/3`."""
    header, _, body = arff.read_text().partition("@DATA")
    names, rows = sorted(header.split()[-1].split(",")), [line.split(",") for line in body.split()]
    labels = [[int(name in row[-1].split("@")) for name in names] for row in rows]
    return names, np.array([row[:-1] for row in rows], float), np.array(labels)
