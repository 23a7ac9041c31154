"""The gradient that one CGGD step gives the outputs, against hand calculations."""

import math

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss

from jointinf import cggd
from jointinf.cggd import ClassBounds, Inequality, Tolerance

ORDERED = Inequality(lambda inputs, outputs: outputs[:, 1] - outputs[:, 0])


class Fixed(nn.Module):
    """Its weights are its outputs, so plain SGD at rate 1 moves them by minus the outputs' gradient."""

    def __init__(self, outputs):
        super().__init__()
        self.outputs = nn.Parameter(torch.as_tensor(outputs).clone())

    def forward(self, inputs):
        return self.outputs * 1


def gradient(outputs, targets, constraints, inputs=None, **options):
    net = Fixed(outputs)
    inputs = torch.zeros(len(outputs), 1) if inputs is None else torch.tensor(inputs)
    batch = inputs if targets is None else (inputs, torch.as_tensor(targets))
    before = net.outputs.detach().clone()
    cggd.step(net, batch, constraints, torch.optim.SGD(net.parameters(), lr=1), **options)
    torch.testing.assert_close(net.outputs.detach(), before - net.outputs.grad)
    return net.outputs.grad


def assert_close(found, expected):
    torch.testing.assert_close(found, torch.as_tensor(expected, dtype=found.dtype), rtol=1e-4, atol=1e-6)


def test_tolerance_pushes_by_one_however_far_off_and_not_at_all_inside():
    found = gradient([[-7.0, 0.6], [0.5, -0.2]], torch.zeros(2, 2), Tolerance(0.5))
    assert found.tolist() == [[-1, 1], [0, 0]]


def test_class_directions_pass_back_through_the_softmax():
    logits = torch.tensor([[0.5, 0.45, 0.05], [0.05, 0.9, 0.05]]).log()
    # Row 0 has d = (-1, 1, 0) and p.d = -0.05, so p * (d - p.d) follows. Row 1 meets its bounds.
    expected = [[0.5 * -0.95, 0.45 * 1.05, 0.05 * 0.05], [0, 0, 0]]
    assert_close(gradient(logits, [0, 1], ClassBounds(0.8, 0.1)), expected)


@pytest.mark.parametrize("seed", range(5))
def test_class_gradient_is_autograds_for_the_same_directions(seed):
    torch.manual_seed(seed)
    logits, labels = (3 * torch.randn(40, 4)).requires_grad_(), torch.randint(4, (40,))
    probs = logits.softmax(1)
    directions = [
        [-float(p <= 0.6) if j == label else float(p >= 0.2) for j, p in enumerate(row)]
        for row, label in zip(probs.tolist(), labels.tolist(), strict=True)
    ]
    probs.backward(torch.tensor(directions))
    assert_close(gradient(logits.detach(), labels, ClassBounds(0.6, 0.2)), logits.grad)


def test_each_bound_of_an_inequality_has_its_own_unit_direction():
    def excess(inputs, outputs):
        return torch.stack([3 * outputs[:, 0] + 4 * outputs[:, 1] - inputs[:, 0], 100 * outputs[:, 1]], 1)

    outputs = [[1.0, 1.0], [1.0, -0.1], [1.0, -0.1]]
    found = gradient(outputs, None, Inequality(excess), inputs=[[0.0], [0.0], [9.0]])
    assert_close(found, [[0.6, 1.8], [0.6, 0.8], [0, 0]])


def test_a_kink_under_a_satisfied_sample_does_no_harm():
    inside = Inequality(lambda inputs, outputs: outputs.square().sum(1).sqrt() - 1)
    assert_close(gradient([[0.0, 0.0], [3.0, 4.0]], None, inside), [[0, 0], [0.6, 0.8]])


def test_directions_of_several_constraints_add_up():
    half = math.sqrt(0.5)
    assert_close(gradient([[0.0, 1.0]], [[2.0, 1.0]], [Tolerance(0.1), ORDERED]), [[-1 - half, half]])


def test_a_loss_scales_each_samples_directions_by_its_own_gradient():
    # The summed squared error has gradient 2 * error: (6, -8) of norm 10, then (0.6, 0.8) of norm 1.
    outputs = [[3.0, -4.0], [0.3, 0.4], [0.1, 0.0]]
    found = gradient(outputs, torch.zeros(3, 2), Tolerance(0.35), loss=nn.MSELoss(reduction="sum"))
    assert_close(found, [[6 + 15, -8 - 15], [0.6, 0.8 + 1.5], [0.2, 0]])


def test_eps_keeps_a_direction_alive_where_the_loss_is_flat():
    found = gradient([[0.0, 1.0]], [[0.0, 1.0]], ORDERED, loss=mse_loss, eps=0.2)
    assert_close(found, [[-0.3 * math.sqrt(0.5), 0.3 * math.sqrt(0.5)]])


@pytest.mark.parametrize("lead", [0.0, 5.0, 60.0, 500.0])
def test_class_bounds_beat_a_loss_that_pulls_the_other_way(lead):
    def contrary(logits, labels):
        return -cross_entropy(logits, labels)

    found = gradient([[0.0, lead]], [0], ClassBounds(0.9, 0.1), loss=contrary)
    assert found[0, 0] < 0 < found[0, 1]


def test_a_step_reports_what_held_before_it():
    net = Fixed([[0.0, 3.0], [0.0, 0.0]])
    batch = torch.zeros(2, 1), torch.zeros(2, 2)
    seen = cggd.step(net, batch, Tolerance(1), torch.optim.SGD(net.parameters(), lr=2.5), loss=mse_loss)
    assert (seen.ratio, seen.sample_ratio, seen.loss) == (7 / 8, 1 / 2, 9 / 4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ClassBounds(1.0, 0.1), "cannot be met"),
        (lambda: ClassBounds(0.9, 0.0), "cannot be met"),
        (lambda: ClassBounds(math.nan, 0.1), "cannot be met"),
        (lambda: ClassBounds(0.05, 0.85), "swapped"),
        (lambda: Tolerance(-0.1), "cannot be met"),
        (lambda: Tolerance(math.nan), "cannot be met"),
    ],
)
def test_impossible_bounds_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def rule(excess):
    return Inequality(lambda inputs, outputs: excess(outputs))


CLASSES, COLUMN, SQUARE = ClassBounds(0.8, 0.1), [[1.0], [2.0]], [[1.0, 2.0], [3.0, 4.0]]


@pytest.mark.parametrize(
    ("outputs", "targets", "constraints", "message"),
    [
        (COLUMN, [1.0, 2.0], Tolerance(0.1), r"\(2, 1\).*\(2,\).*broadcast"),
        (COLUMN, [[1.0], [math.nan]], Tolerance(0.1), "targets hold NaN.*row 1"),
        ([[1.0], [math.nan]], COLUMN, Tolerance(0.1), "outputs hold NaN.*row 1"),
        (COLUMN, None, Tolerance(0.1), "needs targets"),
        (SQUARE, [[0], [1]], CLASSES, "labels of shape"),
        (SQUARE, [[1, 0], [0, 1]], CLASSES, "one-hot"),
        (COLUMN, [0, 0], CLASSES, "two logits"),
        (SQUARE, [0.0, 1.0], CLASSES, "integer class numbers"),
        (SQUARE, [1, 2], CLASSES, "label 2 has no logit"),
        (SQUARE, [-100, 1], CLASSES, "label -100 has no logit"),
        (SQUARE, None, rule(lambda y: y[:, 0] <= y[:, 1]), "return a - b"),
        (SQUARE, None, rule(lambda y: y.sum()), "without reducing"),
        (SQUARE, None, rule(lambda y: y[:, 0] - y[:, 1:]), "broadcasts"),
        (SQUARE, None, rule(lambda y: y.detach()), "no gradient"),
        (SQUARE, None, rule(lambda y: (-y).log()), "values hold NaN"),
        (COLUMN, None, rule(lambda y: (y - 1).sqrt() + 1), "gradients hold NaN"),
        (COLUMN, None, [rule(lambda y: y - 1.5), rule(lambda y: 3 - y)], "cannot be met together.*row 1"),
        (COLUMN, [[5.0], [0.0]], [Tolerance(0.1), rule(lambda y: y)], "cannot be met together.*row 0"),
        (COLUMN, COLUMN, [], "no constraints"),
        (COLUMN, COLUMN, lambda x, y: y, "wrap a function"),
    ],
)
def test_bad_input_says_what_is_wrong(outputs, targets, constraints, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gradient(outputs, targets, constraints)


@pytest.mark.parametrize(
    ("targets", "loss", "message"),
    [
        ([1.0, 2.0], mse_loss, "would broadcast"),
        (COLUMN, nn.MSELoss(reduction="none"), "one number"),
        ([[1.0], [math.nan]], mse_loss, "loss is nan"),
        (COLUMN, lambda outputs, targets: targets.sum(), "no gradient"),
        (COLUMN, lambda outputs, targets: mse_loss(outputs, targets).sqrt(), "gradients hold NaN"),
    ],
)
def test_a_bad_loss_says_what_is_wrong(targets, loss, message):
    with pytest.raises(ValueError, match=message):
        gradient(COLUMN, targets, rule(lambda y: y), loss=loss)


def test_as_many_bounds_as_samples_is_not_taken_for_broadcasting():
    assert gradient(SQUARE, None, rule(lambda y: y - 2.5)).tolist() == [[0, 0], [1, 1]]


@pytest.mark.parametrize(
    "excess",
    [
        lambda y: y[:-1] - y[1:],
        lambda y: 50 * (y - torch.cat([y[1:], y[-1:]])),
        lambda y: (y - y.T).triu(),
        lambda y: (y[0] - y[1]).reshape(1),
    ],
)
def test_a_bound_between_samples_pushes_both_of_them(excess):
    assert_close(gradient([[2.0], [1.0], [3.0]], None, rule(excess)), [[1], [-1], [0]])


@pytest.mark.parametrize(
    "slip",
    [lambda y: y[0] - y[1], lambda y: y[-1] - 50, lambda y: y[:2] - 1, lambda y: torch.stack([y[0] - y[1], -y[2]])],
)
def test_samples_taken_for_columns_are_refused(slip):
    net = Fixed(torch.arange(24.0).reshape(8, 3))
    with pytest.raises(ValueError, match=r"outputs\[:, 0\]"):
        cggd.satisfaction(net, [torch.zeros(8, 1)], rule(slip))


@pytest.mark.parametrize("outputs", [torch.arange(8.0), torch.ones(8)])
@pytest.mark.parametrize(
    "excess", [lambda x, y: y.max(0).values, lambda x, y: y[x[:, 0] == 7], lambda x, y: y[y[:, 0].argmax()]]
)
def test_one_sample_may_be_picked_by_value(outputs, excess):
    pushed = gradient(outputs[:, None], None, Inequality(excess), inputs=[[x] for x in range(8)])
    assert sorted(pushed.flatten().tolist()) == [0] * 7 + [1]


def test_bounds_between_samples_may_cancel_in_one_of_them():
    def neighbours(y):
        return torch.cat([y - torch.cat([y[1:], y[-1:]]), torch.cat([y[:1], y[:-1]]) - y], 1)

    assert_close(gradient([[3.0], [2.0], [1.0]], None, rule(neighbours)), [[1], [0], [-1]])
    assert_close(gradient([[2.0], [1.0]], [[3.0], [1.0]], [Tolerance(0.1), rule(lambda y: y[:1] - y[1:])]), [[0], [-1]])


def test_a_broken_bound_between_samples_counts_against_each_of_them():
    seen = cggd.satisfaction(Fixed([[3.0], [2.0], [1.0], [4.0]]), [torch.zeros(4, 1)], rule(lambda y: y[:-1] - y[1:]))
    assert (seen.bounds, seen.bounds_met, seen.samples, seen.samples_met) == (3, 1, 4, 1)
    with pytest.raises(ValueError, match="batches of two or more"):
        cggd.satisfaction(Fixed([[1.0]]), [torch.zeros(1, 1)], rule(lambda y: y[:-1] - y[1:]))


MONOTONE = {
    "neighbours": lambda x, y: -y[x[:, 0].argsort()].diff(dim=0),
    "rolled": lambda x, y: (y - y.roll(1, 0)) * (x.roll(1, 0) - x).sign(),
    "pairs": lambda x, y: (y - y.T) * (x < x.T),
}


@pytest.mark.parametrize("form", MONOTONE)
@pytest.mark.parametrize("loss", [None, mse_loss])
def test_monotonicity_trains_even_against_the_loss(form, loss):
    torch.manual_seed(0)
    x = torch.rand(65, 1) * 2 - 1
    net = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))
    with torch.no_grad():
        net[2].weight.copy_(-0.3 * net[0].weight.T)
    loader = list(zip(x.split(16), (-x).split(16), strict=True))
    assert cggd.satisfaction(net, loader, Inequality(MONOTONE["neighbours"])).ratio == 0
    optimizer = torch.optim.Adam(net.parameters(), lr=0.01)
    cggd.fit(net, loader, Inequality(MONOTONE[form]), epochs=40, loss=loss, optimizer=optimizer)
    assert cggd.satisfaction(net, loader, Inequality(MONOTONE["neighbours"])).ratio > 0.95


@pytest.mark.filterwarnings("ignore:The PyTorch API of MaskedTensors")
def test_a_masked_tensor_is_refused():
    targets = torch.masked.masked_tensor(torch.tensor(COLUMN), torch.tensor([[True], [False]]))
    with pytest.raises(TypeError, match="MaskedTensor"):
        cggd.satisfaction(Fixed(COLUMN), [(torch.zeros(2, 1), targets)], Tolerance(1))


def test_torch_still_names_the_node_of_a_softmax_as_we_expect():
    """A net that ends in a softmax is told by this name, which torch does not promise."""
    logits = torch.zeros(1, 2, requires_grad=True)
    assert [y.grad_fn.name().startswith("Softmax") for y in (logits.softmax(1), logits.log_softmax(1))] == [True, False]
