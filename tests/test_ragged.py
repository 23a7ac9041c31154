"""Padding and sub-word pieces are removed by a mask before the rules apply."""

import itertools
import math

import cpmpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
import xarray as xr

import jointinf as ji

LABELS = ji.Labels(["O", "B", "I"])
JUNK = [math.nan] * 3


def build(length):
    tags = LABELS.variables(length, name="tag")
    return ji.compile(cp.Model(ji.rules.bio(tags, LABELS)), tags)


def tags_of(result):
    return "".join(result.to_dict()["values"].values())


def weights(rows):
    """Each valid tagging's probability, by brute force."""
    taggings = ["".join(tags) for tags in itertools.product("OBI", repeat=len(rows))]
    return {
        tags: math.prod(row[LABELS[tag]] for row, tag in zip(rows, tags, strict=True))
        for tags in taggings
        if "OI" not in "O" + tags
    }


def test_words_on_either_side_of_a_piece_are_neighbours():
    (result,) = ji.solve_ragged(build, [[[0.6, 0.39, 0.01], JUNK, [0.05, 0.05, 0.9]]], mask=[[1, 0, 1]])
    assert tags_of(result) == "BI"


def test_padding_does_not_dilute_the_confidence():
    padded = np.array([[[0.6, 0.3, 0.1], [0.2, 0.1, 0.7], *[[1 / 3] * 3] * 3]])
    (posterior,) = ji.posterior_ragged(build, padded, mask=[[1, 1, 0, 0, 0]])
    assert posterior.confidence == pytest.approx(0.4375)
    with pytest.raises(ValueError, match=r"tag\[2\] has no scores.*posterior_ragged\(build, scores, mask="):
        build(5).posterior(ji.Scores(padded[0], observed=[1, 1, 0, 0, 0]))


KEEP = np.array(list(itertools.product([True, False], repeat=4)))
CLEAN = np.random.default_rng(0).dirichlet(np.ones(3), size=KEEP.shape)
PADDED = np.where(KEEP[..., None], CLEAN, math.nan)
CUBE = xr.DataArray(PADDED, dims=["item", "place", "tag"], coords={"tag": list(LABELS), "item": range(1, 17)})
FORMS = {
    "arrays": (PADDED, KEEP),
    "lists": (PADDED.tolist(), KEEP.tolist()),
    "torch": (ji.Scores(logits=torch.tensor(PADDED, requires_grad=True).log()), torch.tensor(KEEP).long()),
    "a list of Scores": ([ji.Scores(item) for item in PADDED], torch.tensor(KEEP).float()),
    "masked arrays": (np.ma.masked_invalid(PADDED), np.ma.array(np.ones(KEEP.shape), mask=~KEEP)),
    "id2label": (ji.Scores(PADDED[..., ::-1], values={0: "I", 1: "B", 2: "O"}), pl.DataFrame(KEEP)),
    "frames": ([pl.DataFrame(item, schema=list(LABELS))[:, ::-1] for item in PADDED], pd.DataFrame(KEEP)),
    "xarray": (CUBE[..., ::-1], CUBE.notnull().all("tag")[::-1].T),
    "no mask": ([item[keep] for item, keep in zip(CLEAN, KEEP, strict=True)], None),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_mask_gives_what_brute_force_does_on_the_kept_places(form):
    results, posteriors = ji.solve_ragged(build, *FORMS[form]), ji.posterior_ragged(build, *FORMS[form])
    for rows, keep, result, posterior in zip(CLEAN, KEEP, results, posteriors, strict=True):
        found = weights(rows[keep])
        best, total = max(found, key=found.get), sum(found.values())
        assert (tags_of(result), tags_of(posterior.best), result.status) == (best, best, "optimal")
        assert result.log_likelihood == pytest.approx(math.log(found[best]))
        assert (posterior.confidence, posterior.log_evidence) == pytest.approx((found[best] / total, math.log(total)))
        tags = LABELS.variables(len(best), name="tag")
        assert "".join(LABELS.decode(result.value(tags))) == best
        outside = [sum(p for other, p in found.items() if other[at] == "O") / total for at in range(len(best))]
        assert posterior.marginals(tags)[:, 0] == pytest.approx(outside)


def test_a_nested_tensor_is_a_list_of_items():
    items = torch.nested.nested_tensor([torch.eye(3)[1:], torch.eye(3)[:1]], layout=torch.jagged)
    assert [tags_of(result) for result in ji.solve_ragged(build, items)] == ["BI", "O"]


def test_places_that_are_not_observed_stay_and_are_free():
    rows = [[0.6, 0.39, 0.01], JUNK, JUNK, [0.05, 0.05, 0.9]]
    for items in (
        ji.Scores([rows], observed=[[1, 1, 0, 1]]),
        ji.Scores([rows], observed=[1, 0, 0, 1]),
        [ji.Scores(rows, observed=[1, 1, 0, 1])],
    ):
        assert tags_of(ji.solve_ragged(build, items, [[1, 0, 1, 1]])[0]) == "OBI"


def test_posterior_ragged_takes_given():
    first = LABELS.variables(1, name="tag")[0]
    posteriors = ji.posterior_ragged(build, PADDED, KEEP, given={first: "B"})
    assert {tags_of(posterior.best)[:1] for posterior in posteriors} == {"B", ""}


@pytest.mark.parametrize(
    ("items", "mask", "message"),
    [
        (PADDED, KEEP[:, :3], r"mask has the shape \(16, 3\)"),
        (PADDED, KEEP[0], r"mask has the shape \(4,\)"),
        (PADDED, np.where(KEEP, 0, -np.inf), "zeros and ones"),
        (PADDED, np.where(KEEP, 1, None), "zeros and ones"),
        (list(PADDED), KEEP[:3], "a row for each of the 16 items"),
        (list(PADDED), KEEP[:, :3], "Item 0 has 4 places"),
        (PADDED, None, r"tag\[3\] in item 1 holds NaN.*mask of solve_ragged"),
        (ji.Scores(PADDED, observed=KEEP.T), KEEP, "observed has the shape"),
        ([CLEAN[0], CLEAN[1, :, :2]], None, r"In item 1: tag\[0\] has 3 values"),
    ],
)
def test_a_mask_or_item_that_does_not_fit_is_refused(items, mask, message):
    with pytest.raises(ValueError, match=message):
        ji.solve_ragged(build, items, mask)


def test_the_advice_for_mixed_domains_works():
    x = [cp.intvar(0, 1, name="flag"), cp.intvar(1, 3, name="size")]
    problem, rows = ji.compile(cp.Model(x[0] != x[1]), x), [[0.4, 0.6], [0.8, 0.1, 0.1]]
    for item in rows, dict(zip(x, rows, strict=True)), list(zip(x, rows, strict=True)):
        with pytest.raises(ValueError, match="fill each row up with zeros") as caught:
            ji.solve_ragged(lambda _: problem, [item])
        assert "solve_ragged" not in str(caught.value)
    filled = ji.Scores([[0.4, 0.6, 0, 0], [0, 0.8, 0.1, 0.1]], values=range(4))
    assert ji.solve_ragged(lambda _: problem, [filled])[0].value(x).tolist() == [0, 1]
