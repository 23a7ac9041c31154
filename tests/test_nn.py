"""jointinf.nn against sums over all assignments, written in torch."""

import functools
import itertools
import math
import subprocess
import sys

import cpmpy as cp
import numpy as np
import pytest
import torch

import jointinf as ji
from jointinf import nn, rules

TAGS = ji.Labels(["O", "B", "I"])


def randn(*shape, seed=0, scale=1.0):
    values = torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    return (values * scale).requires_grad_()


def brute(logits, allowed, bonus=lambda columns: 0.0):
    """The log of one item's sum over the rows of columns that are allowed."""
    logs = logits.log_softmax(-1)
    every = itertools.product(range(logs.shape[1]), repeat=len(logs))
    terms = [logs[range(len(logs)), list(own)].sum() + bonus(own) for own in every if allowed(own)]
    return torch.stack(terms).logsumexp(0)


def assert_same(found, expected, *tensors):
    """Values, and gradients under a different weight for each item."""
    expected = torch.stack(expected)
    torch.testing.assert_close(found, expected, atol=1e-9, rtol=1e-9)
    upstream = torch.linspace(-1, 2, len(found), dtype=found.dtype)
    ours, theirs = (torch.autograd.grad(own, tensors, upstream) for own in (found, expected))
    torch.testing.assert_close(ours, theirs, atol=1e-9, rtol=1e-9)


@functools.cache
def addition():
    digits, total = cp.intvar(0, 3, shape=3, name="digit"), cp.intvar(0, 12, name="total")
    return ji.compile(cp.Model(cp.sum(digits) == total), digits), total


@functools.cache
def tagger(length):
    tags = TAGS.variables((length,), name="tag")
    return ji.compile(cp.Model(rules.bio(tags, TAGS)), tags, factors=[ji.Factor((tags[:-1], tags[1:]), name="moves")])


def is_bio(tags):
    return all(tag != 2 or before != 0 for before, tag in zip((0, *tags), tags, strict=False))


def chain(logits, moves, labels=()):
    def fits(tags):
        return is_bio(tags) and all(label in (-100, tag) for label, tag in zip(labels, tags, strict=False))

    return brute(logits, fits, lambda tags: sum(moves[a, b] for a, b in itertools.pairwise(tags)))


@pytest.mark.parametrize("k", [None, 100])
@pytest.mark.parametrize("scale", [1, 30, 300])
def test_evidence_sums_the_readings_that_fit_the_given_total(scale, k):
    (problem, total), logits, sums = addition(), randn(4, 3, 4, scale=scale), torch.tensor([0, 4, 7, 9])
    expected = [brute(own, lambda digits, s=s: sum(digits) == s) for own, s in zip(logits, sums, strict=True)]
    assert_same(nn.log_evidence(problem, logits, given={total: sums}, k=k), expected, logits)


def test_evidence_is_that_of_posterior_batch():
    logits, moves = randn(3, 4, 3), randn(3, 3, seed=1)
    expected = tagger(4).posterior_batch(ji.Scores(logits=logits), weights={"moves": moves}).log_evidence
    np.testing.assert_allclose(nn.log_evidence(tagger(4), logits, weights={"moves": moves}).detach(), expected)


@pytest.mark.parametrize("shape", [(3, 3), (1, 3), (3, 3, 3), (2, 1, 3, 3), (2, 3, 3, 3), (1, 3, 3, 1)])
def test_gradcheck_passes_for_logits_and_any_shape_of_weights(shape):
    labels, inputs = torch.tensor([[1, 2, 0, 1], [0, -100, 2, -100]]), (randn(2, 4, 3), randn(*shape, seed=1))
    assert torch.autograd.gradcheck(lambda x, w: nn.log_evidence(tagger(4), x, weights={"moves": w}), inputs)
    assert torch.autograd.gradcheck(lambda x, w: nn.log_prob(tagger(4), x, labels, weights={"moves": w}), inputs)


def test_one_items_large_weights_leave_the_others_exact():
    logits, moves = randn(2, 4, 3), randn(2, 1, 3, 3, seed=1).detach()
    before = nn.log_evidence(tagger(4), logits, weights={"moves": moves})
    moves[1] = 1e30
    after = nn.log_evidence(tagger(4), logits, weights={"moves": moves})
    assert after.tolist() == pytest.approx([before[0].item(), 3e30])


@pytest.mark.parametrize("k", [None, 200])
@pytest.mark.parametrize("scale", [1, 300])
def test_a_mask_removes_places_and_all_lengths_share_one_table(scale, k):
    logits, moves = randn(6, 4, 3, scale=scale), randn(3, 3, seed=1, scale=scale)
    mask = torch.tensor([[1, 1, 1, 1], [1, 0, 1, 0], [0, 0, 0, 0], [0, 0, 1, 0], [1, 1, 0, 0], [1, 1, 1, 0]]).bool()
    labels = torch.tensor([[1, 2, 0, 1], [1, 7, 2, 7], [7] * 4, [7, 7, 1, 7], [0, -100, 7, 7], [-100, 2, 2, 7]])
    dirty, zero = logits.masked_fill(~mask[..., None], math.nan), torch.zeros((), dtype=torch.float64)
    for _ in range(2):  # The second call finds its wirings ready.
        totals = [chain(x[on], moves) if on.any() else zero for x, on in zip(logits, mask, strict=True)]
        found = nn.log_evidence(tagger, dirty, mask=mask, weights={"moves": moves}, k=k)
        assert_same(found, totals, logits, moves)
        dirty = logits.masked_fill(~mask[..., None], math.nan)
        expected = [
            chain(x[on], moves, own[on].tolist()) - chain(x[on], moves) if on.any() else zero
            for x, own, on in zip(logits, labels, mask, strict=True)
        ]
        found = nn.log_prob(tagger, dirty, labels, mask=mask.long(), weights={"moves": moves}, k=k)
        assert_same(found, expected, logits, moves)
        dirty = logits.masked_fill(~mask[..., None], math.nan)


def test_a_length_of_one_may_be_a_bare_variable():
    def build(length):
        digits = cp.intvar(0, 2, shape=length, name="digit")
        return ji.compile(cp.Model((digits if length == 1 else digits.sum()) != 1), digits)

    logits, mask = randn(2, 2, 3), torch.tensor([[True, False], [True, True]])
    expected = [brute(x[on], lambda digits: sum(digits) != 1) for x, on in zip(logits, mask, strict=True)]
    assert_same(nn.log_evidence(build, logits, mask=mask), expected, logits)


def test_pairs_mix_integers_with_booleans_of_one_logit():
    digit, flags = cp.intvar(1, 2, name="digit"), cp.boolvar(shape=2, name="flag")
    problem = ji.compile(cp.Model(cp.sum(flags) == digit), [digit, *flags])
    a, b = randn(3, 2), randn(3, 2, seed=1)
    labels = [torch.tensor([0, 1, -100]), torch.tensor([[1.0, 0.0], [1, 1], [1, -100]])]

    def total(item, wanted=(-100,) * 3):
        rows = torch.cat([a[item, None], torch.stack([0 * b[item], b[item]], 1)])
        return brute(rows, lambda c: c[0] + 1 == c[1] + c[2] and all(w in (-100, x) for w, x in zip(wanted, c)))  # noqa: B905

    assert_same(nn.log_evidence(problem, [(flags, b), (digit, a)]), [total(item) for item in range(3)], a, b)
    expected = [total(item, [labels[0][item], *labels[1][item]]) - total(item) for item in range(3)]
    assert_same(nn.log_prob(problem, [(digit, a), (flags, b)], labels), expected, a, b)


@pytest.mark.parametrize("k", [None, 50])
def test_places_that_are_not_observed_are_free_and_values_name_the_columns(k):
    cells = cp.intvar(1, 3, shape=3, name="cell")
    problem, logits = ji.compile(cp.Model(cp.AllDifferent(cells)), cells), randn(2, 3, 3)
    observed = torch.tensor([[True, False, False], [True, True, False]])
    scores = ji.Scores(logits=logits.masked_fill(~observed[..., None], math.nan), values=[2, 0, 1], observed=observed)
    given = np.ma.masked_equal([[0, 0, 1], [0, 0, 0]], 0)
    expected = [brute(logits[0, :1], lambda c: c == (0,)), brute(logits[1, :2], lambda c: sorted(c) == [0, 2])]
    assert_same(nn.log_evidence(problem, scores, given=given, k=k), expected, logits)


def test_priors_soft_rules_and_a_given_value_add_up():
    digits, total = cp.intvar(0, 2, shape=3, name="digit"), cp.intvar(0, 6, name="total")
    prior, soft = ji.Factor(digits), ji.Soft(digits[0] < digits[1], penalty=2.0)
    problem = ji.compile(cp.Model(cp.sum(digits) == total), digits, factors=[prior, soft])
    logits, table = randn(2, 3, 3), randn(3, seed=1)
    expected = [
        brute(own, lambda c, s=s: sum(c) == s, lambda c: table[list(c)].sum() - 2.0 * (c[0] >= c[1]))
        for own, s in zip(logits, [2, 3], strict=True)
    ]
    assert_same(
        nn.log_evidence(problem, logits, given={total: [2, 3]}, weights={prior: table}), expected, logits, table
    )


def test_k_sums_the_k_best_readings():
    (problem, total), logits = addition(), randn(1, 3, 4)
    readings = [own for own in itertools.product(range(4), repeat=3) if sum(own) == 4]
    best = sorted(readings, key=lambda own: -logits[0, range(3), list(own)].sum())[:3]
    assert_same(nn.log_evidence(problem, logits, given={total: 4}, k=3), [brute(logits[0], best.__contains__)], logits)


def test_a_model_with_no_circuit_is_refused_but_takes_k():
    cells = cp.intvar(0, 29, shape=30, name="cell")
    problem, logits = ji.compile(cp.Model(cp.AllDifferent(cells)), cells), randn(1, 30, 30)
    with pytest.raises(ji.TooLargeError, match="pass k="):
        nn.log_evidence(problem, logits)
    scores = [result.score for result in problem.k_best(ji.Scores(logits=logits[0]), 3)]
    assert nn.log_evidence(problem, logits, k=3).item() == pytest.approx(np.logaddexp.reduce(scores))
    assert -math.inf < nn.log_prob(problem, logits, torch.arange(30)[None], k=2).item() < 0


@pytest.fixture(params=[False, True], ids=["denormals", "flushed"])
def either_float_mode(request):
    torch.set_flush_denormal(request.param)
    yield
    torch.set_flush_denormal(False)


@pytest.mark.parametrize("k", [None, 5])
def test_an_impossible_item_has_minus_infinity_and_no_gradient(k, either_float_mode):
    (problem, total), logits, moves = addition(), randn(2, 3, 4), randn(3, 3)
    found = nn.log_evidence(problem, logits, given={total: [11, 3]}, k=k)
    found.square().sum().backward()
    assert found[0] == -math.inf and not logits.grad[0].any() and logits.grad[1].abs().min() > 0
    logits = randn(1, 2, 3)
    found = nn.log_prob(tagger(2), logits, torch.tensor([[0, 2]]), weights={"moves": moves}, k=k)
    found.neg_().square().sum().backward()
    assert found == math.inf and not logits.grad.any() and not moves.grad.any()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_narrow_floats_keep_their_dtype_and_lose_only_their_rounding(dtype):
    (problem, total), narrow = addition(), randn(2, 3, 4).detach().to(dtype).requires_grad_()
    wide = narrow.detach().double().requires_grad_()
    with torch.autocast("cpu"):
        found = nn.log_evidence(problem, narrow, given={total: 4})
    expected = torch.stack([brute(own, lambda digits: sum(digits) == 4) for own in wide])
    (found.sum() + expected.sum()).backward()
    torch.testing.assert_close((found, narrow.grad), (expected.to(dtype), wide.grad.to(dtype)))
    with torch.no_grad():
        assert torch.equal(nn.log_evidence(problem, narrow, given={total: 4}), found)


def test_an_empty_batch_gives_no_values():
    logits = randn(0, 3, 4)
    nn.log_evidence(addition()[0], logits).sum().backward()
    assert logits.grad.shape == (0, 3, 4)


def test_a_factor_that_copied_a_parameter_is_refused_until_the_parameter_is_passed():
    digit, table, logits = cp.intvar(0, 2, name="digit"), randn(3), randn(1, 3, seed=1)
    problem = ji.compile(cp.Model(digit != 0), digit, factors=[prior := ji.Factor(digit, table)])
    with pytest.raises(ValueError, match="holds a copy of a tensor in training"):
        nn.log_evidence(problem, logits)
    with pytest.raises(TypeError, match=r"torch\.stack"):
        nn.log_evidence(problem, logits, weights={prior: list(table)})
    expected = [(logits[0].log_softmax(0) + table)[1:].logsumexp(0)]
    assert_same(nn.log_evidence(problem, logits, weights={prior: table}), expected, table)


ONES, MOVES = torch.ones(2, 3, dtype=torch.bool), {"moves": torch.zeros(3, 3)}
SPOILT = (
    randn(2, 3, 3)
    .detach()
    .index_put((torch.tensor(1), torch.tensor(2), torch.tensor(0)), torch.tensor(math.nan).double())
)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"logits": np.zeros((2, 3, 3))}, "torch tensor"),
        ({"logits": torch.zeros(2, 3, 4)}, "4 columns"),
        ({"logits": randn(2, 3, 3).softmax(-1)}, "as probabilities do"),
        ({"logits": SPOILT}, r"tag\[2\] in item 1 holds NaN"),
        ({"logits": SPOILT, "problem": tagger, "mask": ONES}, r"tag\[2\] in item 1 holds NaN"),
        ({"labels": torch.full((2, 3), 3)}, r"column number, 0\.\.2"),
        ({"labels": torch.full((2, 3), 0.5)}, r"labels holds 0\.5"),
        ({"labels": torch.zeros(3, 2)}, "labels has the shape"),
        ({"weights": None}, "no weights of its own"),
        ({"weights": {"move": torch.zeros(3, 3)}}, "not a factor of this problem"),
        ({"weights": {"moves": torch.full((3, 3), math.nan)}}, "hold nan"),
        ({"problem": tagger}, "needs mask="),
        ({"mask": ONES}, "a function from a length"),
        ({"problem": tagger, "mask": ONES.T}, "mask has the shape"),
        ({"problem": tagger, "mask": 2 * ONES}, "zeros and ones"),
        ({"k": 0}, "k must be a whole number"),
    ],
)
def test_bad_input_gets_an_error_that_names_it(change, message):
    arguments = {"problem": tagger(3), "logits": randn(2, 3, 3), "labels": ONES.long(), "weights": MOVES}
    with pytest.raises((TypeError, ValueError), match=message):
        nn.log_prob(**arguments | change)


def test_second_derivatives_are_refused():
    logits = randn(1, 3, 4)
    with pytest.raises(RuntimeError, match="first derivatives only"):
        torch.autograd.grad(nn.log_evidence(addition()[0], logits).sum(), logits, create_graph=True)


def test_importing_jointinf_loads_no_torch():
    subprocess.run([sys.executable, "-c", "import sys, jointinf; assert 'torch' not in sys.modules"], check=True)


@pytest.mark.parametrize("k", [None, 99])
@pytest.mark.parametrize("route", ["table", "parts", "hidden", "cpsat"])
def test_every_route_gives_the_same_posterior(route, k):
    x, spare, words = cp.intvar(0, 2, shape=4, name="x"), cp.intvar(0, 2, name="spare"), [(0, 1, 2, 0), (2, 1, 0, 0)]
    rule, allowed = {
        "table": (cp.Table(x, words), words.__contains__),
        "parts": (x[:2] != x[2:], lambda c: c[0] != c[2] and c[1] != c[3]),
        "hidden": (cp.sum(x) + spare == 4, lambda c: 2 <= sum(c) <= 4),
        "cpsat": (cp.sum(x) == 2, lambda c: sum(c) == 2),
    }[route]
    problem, logits = ji.compile(cp.Model(rule), x, backend="cpsat" if route == "cpsat" else "auto"), randn(1, 4, 3)
    expected = [brute(logits[0], lambda c: allowed(c) and c[:2] == (0, 1)) - brute(logits[0], allowed)]
    assert_same(nn.log_prob(problem, logits, torch.tensor([[0, 1, -100, -100]]), k=k), expected, logits)


def test_a_padded_batch_of_booleans_has_one_logit_for_each_place():
    def build(length):
        flags = cp.boolvar(shape=(length,), name="flag")
        return ji.compile(cp.Model(cp.sum(flags) == 1), flags)

    logits, mask = randn(3, 3), torch.tensor([[1, 1, 1], [0, 1, 0], [1, 0, 1]]).bool()
    expected = [own[on].log_softmax(0)[-1] for own, on in zip(logits, mask, strict=True)]
    labels = torch.tensor([[0, 0, 1], [0, 1, 0], [0, 1, 1]]).bool()
    assert_same(nn.log_prob(build, logits, labels, mask=mask), expected, logits)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_compiled_training_step_has_the_same_gradient():
    (problem, total), logits = addition(), randn(1, 3, 4)
    step = torch.compile(lambda x: nn.log_evidence(problem, 2 * x, given={total: 4}), backend="eager")
    assert_same(step(logits), [brute(2 * logits[0], lambda digits: sum(digits) == 4)], logits)


@pytest.mark.parametrize(
    ("sums", "message"),
    [
        ([4, 13], "outside its domain"),
        ([-1, 4], "outside its domain"),
        ([4.5, 4], "not an integer"),
        ([4] * 3, "shape"),
    ],
)
def test_a_repeated_call_is_checked_like_the_first(sums, message):
    (problem, total), logits = addition(), randn(2, 3, 4)
    first, again = (nn.log_evidence(problem, logits, given={total: torch.tensor([2, 5])}) for _ in range(2))
    assert torch.equal(first, again)
    with pytest.raises(ValueError, match=message):
        nn.log_evidence(problem, logits, given={total: torch.tensor(sums)})
    with pytest.raises(ValueError, match="as probabilities do"):
        nn.log_evidence(problem, logits.softmax(-1))


def test_a_problem_that_scores_a_text_is_refused():
    digits, text = cp.intvar(0, 9, shape=2, name="digit"), ji.Text("[0-9]{2}", name="code")
    problem = ji.compile(cp.Model(cp.sum(digits) == text.number()), [*digits, text])
    with pytest.raises(ValueError, match="code has no scores"):
        nn.log_evidence(problem, [(digits, randn(1, 2, 10))])


def test_the_posterior_of_labels_is_conditional_on_what_is_given():
    (problem, total), logits, sums = addition(), randn(2, 3, 4), [3, 6]
    expected = [
        brute(own, lambda c, s=s: sum(c) == s and c[0] == 1) - brute(own, lambda c, s=s: sum(c) == s)
        for own, s in zip(logits, sums, strict=True)
    ]
    assert_same(nn.log_prob(problem, logits, [[1, -100, -100]] * 2, given={total: sums}), expected, logits)
