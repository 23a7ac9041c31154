"""Candidates and texts in a model: brute force on every backend and in every call, and bad input."""

import itertools
import json
import math
import pickle
import random
import re

import cpmpy as cp
import numpy as np
import pandas as pd
import pytest
from pysat.examples.rc2 import RC2
from pysat.formula import WCNF
from scipy.special import logsumexp

import jointinf as ji
from jointinf.engines import choosing
from jointinf.runtime.kernels import Kernel
from jointinf.search.strings import menu

TOP = 9_999_999
LABELS = ["", "0", "1", "2", "3"]


def seeds(backend, count):
    return range({"minizinc": 1, "highs": 2}.get(backend, count))


def amounts(top=TOP):
    return [cp.intvar(0, top, name=name) for name in ("total", "change", "cash")]


def till(top=TOP, **settings):
    total, change, cash = fields = amounts(top)
    return ji.compile(cp.Model(total + change == cash), fields, **settings), fields


def some_row(rng, values):
    weights = {value: rng.random() ** 3 + 1e-3 for value in values}
    return {value: weight / sum(weights.values()) for value, weight in weights.items()}


class Order:
    """a + step * digit + spare == b, with candidates for a and b, a row for the digit, and a soft rule."""

    def __init__(self, seed):
        rng = random.Random(seed)
        self.a, self.b = (cp.intvar(-5, rng.choice([5000, 200_000]), name=name) for name in "ab")
        self.digit, self.spare = cp.intvar(0, 3, name="digit"), cp.intvar(0, 1, shape=2, name="spare")
        self.step, self.floor = rng.choice([1, 2]), rng.choice([0, 0, 0.02])
        self.model = cp.Model(self.a + self.step * self.digit + cp.sum(self.spare) == self.b)
        self.soft = ji.Soft(self.a + self.digit != 1003, 0.7)
        self.rows = [some_row(rng, rng.sample(range(1000, 1008), 3)), some_row(rng, rng.sample(range(1002, 1012), 4))]
        self.rows.append(some_row(rng, range(4)))
        self.scored = [self.a, self.b, self.digit]
        self.probs = [(self.a, self.rows[0]), (self.b, ji.Scores(self.rows[1], floor=self.floor))]
        self.probs.append((self.digit, list(self.rows[2].values())))

    def compile(self, backend="auto"):
        return ji.compile(self.model, self.scored, factors=[self.soft], backend=backend)

    def readings(self, unique=False, keep=lambda a, b, digit: True):
        found = []
        for a, digit, spare in itertools.product(self.rows[0], range(4), [0, 2] if unique else [0, 1, 2]):
            b = a + self.step * digit + spare
            if (p := self.rows[0][a] * max(self.rows[1].get(b, 0), self.floor) * self.rows[2][digit]) and keep(
                a, b, digit
            ):
                found.append((math.log(p) - 0.7 * (a + digit == 1003), [a, b, digit]))
        return sorted(found, reverse=True)


def assert_ranked(results, expected, variables):
    assert [result.score for result in results] == pytest.approx([score for score, _ in expected], abs=1e-5)
    scores = {tuple(values): score for score, values in expected}
    found = [tuple(result.value(variables).tolist()) for result in results]
    assert len(set(found)) == len(found)
    for result, values in zip(results, found, strict=True):
        # A reading that ties with the last one may stand in for it.
        assert result.score == pytest.approx(scores.get(values, expected[-1][0]), abs=1e-5)
        assert result.status == "optimal"


def test_candidates_mixed_with_rows_and_a_soft_rule_come_in_the_order_of_brute_force(any_backend):
    for order in map(Order, seeds(any_backend, 6)):
        problem = order.compile(any_backend)
        assert_ranked(problem.k_best(order.probs, 4), order.readings()[:4], order.scored)
        assert_ranked(problem.k_best(order.probs, 2, unique=True), order.readings(True)[:2], order.scored)
        expected = order.readings(keep=lambda a, b, digit: digit == 1)[:1]
        result = problem.solve(order.probs, given={order.digit: 1})
        assert_ranked([result] * bool(result), expected, order.scored)
        assert result.backend == any_backend.replace("auto", "options")


def test_top_k_keeps_each_variable_among_its_likeliest_candidates(backend):
    for order in map(Order, seeds(backend, 8)):
        rows = [{x: max(p, order.floor * (at == 1)) for x, p in row.items()} for at, row in enumerate(order.rows)]
        tops = [sorted(sorted(row), key=row.get, reverse=True)[:2] for row in rows]
        expected = order.readings(keep=lambda *xs, tops=tops: all(x in top for x, top in zip(xs, tops, strict=True)))
        assert_ranked(order.compile(backend).k_best(order.probs, 3, top_k=2), expected[:3], order.scored)


def test_auto_gives_the_same_readings_once_it_has_handed_over_to_cpsat(monkeypatch):
    monkeypatch.setattr(choosing, "STEPS_AN_OPTION", 0)
    monkeypatch.setattr(choosing, "STEPS", 12)
    order = Order(5)
    results = order.compile().k_best(order.probs, 6)
    assert_ranked(results, order.readings()[:6], order.scored)
    assert results[-1].backend == "cpsat"


@pytest.mark.parametrize("seed", range(8))
def test_the_posterior_and_confidence_of_candidates_add_up_all_readings(seed):
    order = Order(seed)
    problem, readings = order.compile(), order.readings()
    total = logsumexp([score for score, _ in readings])
    posterior, confidence = problem.posterior(order.probs), problem.confidence(order.probs)
    assert posterior.log_evidence == pytest.approx(total)
    assert confidence.lower - 1e-9 <= math.exp(readings[0][0] - total) <= confidence.upper + 1e-9
    assert confidence.upper - confidence.lower <= 0.01
    for at, variable in enumerate(order.scored):
        expected = np.zeros(variable.ub - variable.lb + 1)
        for score, values in readings:
            expected[values[at] - variable.lb] += math.exp(score - total)
        np.testing.assert_allclose(pickle.loads(pickle.dumps(posterior)).marginals(variable), expected, atol=1e-9)


def test_candidates_beside_a_long_chain_get_the_posterior_of_rows_over_the_whole_domain():
    digits, total = cp.intvar(0, 9, shape=12, name="digit"), cp.intvar(0, 1500, name="total")
    problem = ji.compile(cp.Model(cp.sum(digits) + 1000 == total), [*digits, total])
    rows, dense = np.random.default_rng(0).dirichlet(np.ones(10), 12), np.zeros(1501)
    dense[[1040, 1061]] = 0.6, 0.4
    sparse, whole = (problem.posterior([(digits, rows), (total, row)]) for row in ({1040: 0.6, 1061: 0.4}, dense))
    assert sparse.log_evidence == pytest.approx(whole.log_evidence)
    for x in total, digits:
        np.testing.assert_allclose(sparse.marginals(x), whole.marginals(x), atol=1e-9)
    bounds = problem.confidence([(digits, rows), (total, {1040: 0.6, 1061: 0.4})])
    assert (bounds.lower, bounds.upper) == pytest.approx((whole.confidence,) * 2)


@pytest.mark.parametrize("top", [2000, TOP])
def test_a_floor_lets_the_rules_compute_a_value_that_is_not_listed(backend, top):
    problem, (total, change, cash) = till(top, backend=backend)
    probs = {total: {1250: 0.6, 1260: 0.3}, change: {750: 0.9}, cash: {1800: 0.8}}
    assert problem.solve(probs).reason == "zeros"
    result = problem.solve(probs | {cash: ji.Scores(probs[cash], floor=1e-4)})
    assert result.log_likelihood == pytest.approx(math.log(0.6 * 0.9 * 1e-4))
    assert list(map(str, result.corrections)) == ["cash: 1800 (p=0.8) -> 2000 (p=0.0001)"]
    assert result.corrections[0].variable is cash


def test_an_item_without_an_answer_names_what_ruled_it_out():
    problem, (total, change, cash) = till()
    probs = {total: {1250: 0.6, 1260: 0.3}, change: {740: 0.9}, cash: {2000: 0.8}}
    assert problem.solve(probs, top_k=1).reason == "top_k"
    assert problem.solve(probs, given={total: 5, cash: 4}).reason == "given"
    assert problem.solve(probs | {cash: {-1: 0.8}}).reason == "zeros"
    assert ji.solve(cp.Model(total + change == cash, cash < total), probs).reason == "rules"


@pytest.mark.parametrize("top", [30, 5000, TOP])
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_each_item_of_a_batch_may_list_other_candidates(top, n_jobs):
    (problem, fields), rng = till(top), random.Random(0)
    items = [[some_row(rng, rng.sample(range(9), rng.randint(1, 4))) for _ in fields] for _ in range(40)]
    expected = []
    for a, b, c in items:
        best = max(a[x] * b[y] * c.get(x + y, 0) for x in a for y in b)
        expected.append(math.log(best) if best else -math.inf)
    for probs in items, dict(zip(fields, map(list, zip(*items, strict=True)), strict=True)):
        assert problem.solve_batch(probs, n_jobs=n_jobs).log_likelihood.tolist() == pytest.approx(expected)


def test_candidates_come_in_any_form_that_names_their_values():
    problem, (total, change, cash) = till()
    others = {change: {740: 1.0}, cash: {2000: 0.5, 1990: 0.1}}
    forms = [
        {"1250": 0.75, "1260": np.float32(0.25)},
        pd.Series({1250: 0.75, 1260: 0.25}),
        ji.Scores([0.75, 0.125, 0.125], values=[1250, 1260, 1260]),
        ji.Scores(logits={1250: math.log(3) + 5, 1260: 5.0}),
    ]
    for form in forms:
        assert problem.solve(others | {total: form}).log_likelihood == pytest.approx(math.log(0.125))
    unread = ji.Scores([{1250: 1.0}, *others.values()], observed=[False, True, True])
    assert problem.solve(unread).value(total) == 1260


def test_dict_rows_do_not_pay_for_a_middling_domain():
    quantity, price, amount, vat, total = fields = [cp.intvar(0, 99_999, name=name) for name in "qpavt"]
    model = cp.Model(quantity * price == amount, vat == (2 * amount + 5) // 10, total == amount + vat)
    rows = [{3: 0.4, 8: 0.6}, {250: 0.9, 260: 0.1}, {750: 0.7, 760: 0.3}, {150: 0.5, 160: 0.5}, {900: 0.4, 800: 0.6}]
    for result in ji.compile(model, fields).solve(rows, time_limit=1), ji.solve(model, (fields, rows)):
        assert (result.status, result.backend) == ("optimal", "options")
        assert result.value(fields).tolist() == [3, 250, 750, 150, 900]


def test_an_edit_after_compiling_does_not_reach_candidates():
    total, change, cash = fields = amounts(5000)
    problem = ji.compile(model := cp.Model(total + change == cash), fields)
    model += total == 2
    assert problem.solve([{1: 0.9, 2: 0.1}, {0: 1.0}, {1: 0.5, 2: 0.5}]).value(total) == 1


def test_a_time_limit_gives_an_answer_whose_gap_covers_the_optimum():
    rng, fields = random.Random(0), [cp.intvar(0, TOP, name=f"x{i}") for i in range(12)]
    problem = ji.compile(cp.Model(cp.sum(fields) % 97 == 0), fields)
    rows = [some_row(rng, rng.sample(range(1000), 20)) for _ in fields]
    rushed, best = problem.solve(rows, time_limit=1e-6), problem.solve(rows)
    assert (rushed.status, best.status) == ("feasible", "optimal")
    assert rushed.score - 1e-6 <= best.score <= rushed.score + rushed.stats.gap + 1e-6


def test_explain_names_the_candidates():
    problem, (total, change, cash) = till()
    probs = {total: {1250: 0.6, 1260: 0.3}, change: {740: 0.9}, cash: {2000: 0.8}}
    conflict = problem.explain(probs).causes[0].conflict
    assert list(conflict.constraints) == [0]
    assert conflict.listed | conflict.readings == {"change": (740,), "cash": (2000,)}
    assert "candidates: total = 1250 or 1260" in repr(
        problem.explain(probs | {cash: {5: 1.0, 3000: 0.0}, change: {0: 1.0}})
    )


@pytest.mark.parametrize(
    ("row", "error", "message"),
    [
        (np.full(TOP + 1, 1e-8, np.float32), ji.TooLargeError, "total has 10,000,000 values.*List its candidates"),
        ({1: 0.9, 2: 0.9}, ValueError, "The row of total sums to more than 1"),
        ({1: 0.5, 2: math.nan}, ValueError, "The row of total holds NaN"),
        ({1: 0.5, 2: -0.1}, ValueError, "The row of total has a negative"),
        ({"12.50": 0.5}, ValueError, "'12.50' in the scores of total does not name an integer"),
    ],
)
def test_a_bad_row_of_candidates_is_refused(row, error, message):
    problem, fields = till()
    with pytest.raises(error, match=message):
        problem.solve({fields[0]: row})


def line(rng, frames=4, sharpness=0.4):
    """Random frames, and each string's probability by trying every alignment."""
    probs, strings = rng.dirichlet([sharpness] * len(LABELS), frames), {}
    for path in itertools.product(range(len(LABELS)), repeat=frames):
        string = "".join(LABELS[column] for column, _ in itertools.groupby(path))
        strings[string] = strings.get(string, 0) + math.prod(probs[range(frames), path])
    return ji.Frames(probs, labels=LABELS), {s: p for s, p in strings.items() if 1 <= len(s) <= 3}


class Sum:
    """Two lines, an n-best list and a row, tied by their numbers, a character and a length."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        a, b, c = self.texts = [ji.Text("[0-3]{1,3}", name=name) for name in "abc"]
        self.carry = cp.intvar(0, 1, name="carry")
        self.model = cp.Model(
            a.number() + c.number() + self.carry == b.number(), a.chars[0] != b.chars[0] + 1, b.length > 1
        )
        (first, one), (second, two), listed = line(rng), line(rng), {"10": 0.5, "010": 0.2, "2": 0.1}
        self.probs, self.all = {a: first, b: second, c: listed, self.carry: [0.7, 0.3]}, [a, b, c, self.carry]
        self.readings = sorted(
            [
                (math.log(one[x] * two[y] * listed[z] * [0.7, 0.3][carry]), [x, y, z, carry])
                for x, y, z in itertools.product(one, two, listed)
                if (carry := int(y) - int(x) - int(z)) in (0, 1) and ord(x[0]) != ord(y[0]) + 1 and len(y) > 1
            ],
            reverse=True,
        )


@pytest.fixture
def short_lists(monkeypatch):
    """Lists that must grow several times."""
    monkeypatch.setattr(menu, "FIRST", 1)


def test_tied_texts_come_in_the_order_of_trying_every_alignment(any_backend, short_lists):
    for case in map(Sum, seeds(any_backend, 4)):
        problem = ji.compile(case.model, case.all, backend=any_backend)
        assert_ranked(problem.k_best(case.probs, 3), case.readings[:3], case.all)
        string = case.readings[7][1][0]
        result = ji.solve(case.model, case.probs, given={case.texts[0]: string}, unique=True, backend=any_backend)
        assert_ranked([result], [entry for entry in case.readings if entry[1][0] == string][:1], case.all)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("tolerance", [0.3, 0.01])
def test_the_bounds_on_tied_texts_hold_the_true_posterior(seed, tolerance, short_lists):
    case = Sum(seed)
    true = math.exp(case.readings[0][0] - logsumexp([score for score, _ in case.readings]))
    bounds = ji.compile(case.model, case.all).confidence(case.probs, tolerance=tolerance)
    assert bounds.lower - 1e-9 <= true <= bounds.upper + 1e-9 <= bounds.lower + tolerance + 1e-6


def test_lists_that_may_not_grow_give_an_honest_status(monkeypatch, short_lists):
    monkeypatch.setattr(menu, "MOST", 4)
    statuses = set()
    for case in map(Sum, range(25)):
        result, best = ji.solve(case.model, case.probs), case.readings[0][0]
        statuses.add(str(result.status))
        assert not result or result.score - 1e-6 <= best <= result.score + result.stats.gap + 1e-6
    assert statuses == {"optimal", "feasible", "unknown"}


def test_a_batch_of_tied_texts_equals_its_items_on_any_number_of_workers():
    cases = [Sum(seed) for seed in range(3)] * 12
    problem = pickle.loads(pickle.dumps(ji.compile(cases[0].model, cases[0].all)))
    for n_jobs in 1, 2:
        results = problem.solve_batch([list(case.probs.values()) for case in cases], n_jobs=n_jobs)
        assert results.value(cases[0].all).tolist() == [case.readings[0][1] for case in cases]
    assert results.to_frame()[["a", "b", "c", "carry"]].values.tolist() == [case.readings[0][1] for case in cases]


def test_an_exported_file_has_the_optimum_of_tied_texts(tmp_path, short_lists):
    case = Sum(1)
    ji.compile(case.model, case.all).export(path := tmp_path / "item.wcnf", case.probs)
    header = json.loads(re.search("c jointinf (.*)", path.read_text())[1])
    with RC2(WCNF(from_file=str(path))) as solver:
        solver.compute()
        assert header["offset"] - solver.cost / header["scale"] == pytest.approx(case.readings[0][0], abs=1e-4)
    assert case.readings[0][1][0] in json.loads(re.search("c variable (.*)", path.read_text())[1])["strings"]


def receipt():
    total, change, cash = texts = [ji.fields.amount(name=name, digits=4) for name in ("total", "change", "cash")]
    return cp.Model(total.number() + change.number() == cash.number()), texts


@pytest.mark.parametrize("compiled", [2, 3])
def test_a_text_without_scores_is_spelt_by_the_rules(backend, compiled):
    model, (total, change, cash) = receipt()
    problem = ji.compile(model, [total, cash, change][:compiled], backend=backend)
    result = problem.solve({total: {"9.00": 0.9}, cash: {"10.00": 0.9}}, unique=True)
    assert result.to_dict()["values"] == {"total": "9.00", "cash": "10.00", "change": "1.00"}
    assert result.value(change.length + total.number()) == 904


def test_a_text_without_scores_may_be_given():
    model, (total, change, cash) = receipt()
    probs = {total: {"9.60": 0.6, "9.00": 0.3}, cash: {"10.00": 0.9}}
    result = ji.solve(model, probs, given={change: "$1,00"})
    assert (result.value(change), list(map(str, result.corrections))) == ("1.00", ["total: '9.60' -> '9.00'"])
    assert result.log_likelihood == pytest.approx(math.log(0.27))
    assert ji.solve(model, probs, given={change: "one"}).reason == "given"


def test_explain_blames_the_other_texts_or_the_texts_own_rules():
    model, texts = receipt()
    explanation = ji.compile(model, texts).explain(
        [{"9.60": 0.6, "9.00": 0.3}, {"1.00": 0.9}, {"10.0": 0.5, "10.00": 0.4}]
    )
    first, second = (cause.conflict for cause in explanation.causes)
    assert first.listed | first.readings in (
        {"change": ("1.00",), "cash": ("10.00",)},
        {"change": "1.00", "cash": ("10.00",)},
    )
    assert second.lines() == ["rule: cash matches its pattern"]


def test_explain_does_not_replace_aliases_twice():
    price, paid = (ji.fields.amount(name=name, digits=6, thousands=".") for name in ("price", "paid"))
    problem = ji.compile(cp.Model(price.number() == paid.number()), [price, paid])
    (cause,) = problem.explain([{"1,00": 0.6, "7,00": 0.3}, {"7,00": 0.9}]).causes
    assert list(cause.conflict.constraints) == [0]


def test_two_texts_of_one_name_are_refused():
    one, other = ji.fields.amount(), ji.fields.amount()
    calls = [
        lambda: ji.compile(cp.Model(one.number() == other.number()), [one]),
        lambda: ji.compile(cp.Model(one.number() > 0), [other]),
        lambda: ji.compile(cp.Model(), [one, other]),
        lambda: ji.compile(one).solve({other: {"1.00": 1.0}}),
        lambda: ji.solve(one, {"1.00": 1.0}).value(other),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="Two different texts are both called 'amount'"):
            call()


def test_a_lone_text_answers_every_call_as_trying_every_alignment_does(backend):
    text, rng = ji.Text("[0-3]{1,3}", name="code", check=lambda string: int(string) % 3 == 0), np.random.default_rng(3)
    problem, (frames, strings) = pickle.loads(pickle.dumps(ji.compile(text, backend=backend))), line(rng)
    ranked = sorted([(math.log(p), [string]) for string, p in strings.items() if int(string) % 3 == 0], reverse=True)
    assert_ranked(problem.k_best(frames, 3), ranked[:3], [text])
    assert_ranked([ji.solve(text, frames, backend=backend)], ranked[:1], [text])
    assert_ranked([problem.solve(frames, given={text: ranked[9][1][0]})], ranked[9:10], [text])
    bounds, true = problem.confidence(frames), math.exp(ranked[0][0] - logsumexp([score for score, _ in ranked]))
    assert bounds.lower - 1e-9 <= true <= bounds.upper + 1e-9 <= bounds.lower + 0.011


def test_a_batch_of_one_text_takes_a_list_or_padded_frames_and_survives_a_reused_buffer():
    text, rng = ji.Text("[01]{2}", name="code"), np.random.default_rng(0)
    lines = [line(rng, frames) for frames in (4, 3, 1)]
    expected = [
        max([s for s in strings if re.fullmatch("[01]{2}", s)], key=strings.get, default="") for _, strings in lines
    ]
    padded = np.full((3, 4, 5), np.nan)
    for row, (frames, _) in zip(padded, lines, strict=True):
        row[: len(frames.data)] = frames.data
    problem = ji.compile(text)
    listed = problem.solve_batch([frames for frames, _ in lines])
    joined = problem.solve_batch(ji.Frames(padded, labels=LABELS, lengths=[4, 3, 1]))
    padded[:] = 0.2
    assert listed.value(text, fill="").tolist() == joined.value(text, fill="").tolist() == expected
    assert [list(map(str, one.corrections)) for one in joined] == [list(map(str, one.corrections)) for one in listed]
    assert joined.to_frame()["corrections"].sum() > 0


def test_a_misprint_is_broken_and_pays_its_penalty():
    code = ji.fields.ean13(misprint=0.02)
    result = ji.solve(code, {"4006381333932": 0.9, "4006381333931": 1e-5})
    assert (result.value(code), result.broken) == ("4006381333932", [code])
    assert result.score == pytest.approx(math.log(0.9) - math.log(0.98 * 9 / 0.02))
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["broken"] == ["ean13"]


def test_top_k_does_not_make_a_guess_optimal(monkeypatch):
    monkeypatch.setattr(menu, "WORK", 1000)
    text, labels = ji.fields.card_number(), ["", *"0123456789"]
    frames = ji.Frames(np.random.default_rng(0).dirichlet([5] * len(labels), 60), labels=labels)
    plain, narrowed = (ji.solve(cp.Model(text.length > 11), {text: frames}, top_k=k) for k in (None, 1))
    assert (plain.status, narrowed.status) == ("feasible", "feasible")
    assert narrowed.stats.gap == pytest.approx(plain.stats.gap)


def test_a_copy_of_a_text_is_tied_to_the_characters_of_the_original():
    text = ji.Text("[ab]{2}", name="text")
    copy = pickle.loads(pickle.dumps(text))
    problem = ji.compile(cp.Model(text.chars[0] == ord("b")), [text])
    assert problem.solve({copy: {"ab": 0.7, "bb": 0.3}}).value(text) == "bb"


def test_a_bar_that_the_pattern_names_is_no_space():
    text, labels = ji.Text(r"a\|a", name="text"), ["<pad>", "a", "|"]
    assert ji.solve(text, ji.Frames(np.eye(3)[[1, 2, 1]], labels=labels)).value(text) == "a|a"


def test_an_amount_with_points_for_thousands_may_be_given_as_it_is_returned():
    net, gross = (ji.fields.amount(thousands=".", name=name) for name in ("net", "gross"))
    model = cp.Model(gross.number() == net.number() + 100, gross.length > 7)
    for string in "1.234,50", "1234.50":
        assert ji.solve(model, {}, given={net: string}).value(gross.number()) == 123550
    assert gross.spelling.shortest("01235.50") == "1235.50"


@pytest.mark.parametrize(
    ("scores", "given", "message"),
    [
        (ji.Frames(np.full((2, 3), 1 / 3), labels=["", "0", "1"]), None, "at least 3 characters, but .* 2 frames"),
        (ji.Frames(np.full((3, 2), 1 / 2), labels=["", "0"]), None, "3 frames of code .* No label counts as '1'"),
        ({"10": 0.5, "abc": 0.5}, None, "of code allow none of the 2 strings"),
        ({}, None, "code has an empty list"),
        ({"101": 0.5}, "111", "code is given as '111', to which its scores give probability zero"),
    ],
)
def test_a_text_without_any_string_says_why(backend, scores, given, message):
    text = ji.Text("[01]{3}", name="code")
    result = ji.solve(text, scores, backend=backend, **{"given": {text: given}} if given else {})
    assert result.status == "infeasible" and re.search(message, result.message) and "floor" not in result.message


def test_a_batch_says_which_answers_are_misprints():
    text = ji.fields.ean13(misprint=0.02)
    results = ji.compile(text).solve_batch([{"8888002188511": 0.9}, {"9888002188511": 0.9}, {}])
    assert results.broken.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda text, frames: ji.solve(text, [frames, frames]), "solve_batch"),
        (lambda text, frames: ji.solve(text, [("1", 0.9), ("0", 0.1)]), r"dict\(pairs\)"),
        (lambda text, frames: ji.solve(ji.fields.ean13, frames), r"fields.ean13\(\)"),
        (lambda text, frames: ji.compile(ji.fields.iban), r"fields.iban\(\)"),
        (lambda text, frames: ji.solve(frames, text), "text comes first"),
        (lambda text, frames: ji.solve([text], {text: frames}), r"cp.Model\(\)"),
        (lambda text, frames: ji.solve(text, frames).value("code"), "not its name"),
    ],
)
def test_a_slip_in_a_call_on_a_text_gets_advice_that_fits(call, message):
    with pytest.raises(TypeError, match=message):
        call(ji.Text("[01]", name="code"), ji.Frames([[0.2, 0.3, 0.5]], labels=["", "0", "1"]))


def test_a_named_backend_leaves_long_lists_to_auto_unless_time_is_limited(monkeypatch, short_lists):
    monkeypatch.setattr(choosing, "NAMED_LISTS", 0)
    case = Sum(0)
    for time_limit, route in (None, "options"), (60, "cpsat"):
        result = ji.solve(case.model, case.probs, backend="cpsat", time_limit=time_limit)
        assert (result.backend, result.value(case.all).tolist()) == (route, case.readings[0][1])


def test_rules_that_contradict_each_other_are_blamed_however_many_strings_there_are(monkeypatch):
    monkeypatch.setattr(menu, "MOST", 8)
    a, b = (ji.Text("[0-3]{1,3}", name=name) for name in "ab")
    frames = line(np.random.default_rng(0), 5)[0]
    result = ji.solve(cp.Model(a.number() > b.number(), a.number() < b.number()), {a: frames, b: frames})
    assert (result.status, result.reason) == ("infeasible", "rules")


def test_lists_of_strings_that_do_not_fit_together_get_advice_for_texts():
    a, b = (ji.Text("[0-3]", name=name) for name in "ab")
    result = ji.solve(cp.Model(a.number() == b.number()), {a: {"1": 0.9}, b: {"2": 0.9}})
    assert result.reason == "zeros" and "list more" in result.message and "floor" not in result.message


def test_an_empty_list_of_candidates_leaves_only_the_floor(backend):
    a, b = (cp.intvar(0, TOP, name=name) for name in "ab")
    model = cp.Model(a + 1 == b)
    assert ji.solve(model, {a: {5: 0.5}, b: {}}, backend=backend).reason == "zeros"
    result = ji.solve(model, {a: {5: 0.5}, b: ji.Scores({}, floor=0.01)}, backend=backend)
    assert (result.value(b), result.score) == (6, pytest.approx(math.log(0.005)))


def test_a_first_call_whose_time_is_up_at_once_still_has_a_finite_gap(monkeypatch):
    monkeypatch.setattr(Kernel, "for_work", lambda kernel, *_: kernel.plain)
    text, (frames, strings) = ji.Text("[0-3]{1,3}", name="text"), line(np.random.default_rng(0))
    for model in text, cp.Model(text.length > 0):
        result = ji.solve(model, {text: frames}, time_limit=1e-9)
        assert math.log(max(strings.values())) - 1e-9 <= result.score + result.stats.gap < math.inf


def test_the_rules_compute_a_smudged_number_that_is_far_down_its_list(backend, monkeypatch):
    monkeypatch.setattr(menu, "MOST", 8)
    a, b = (ji.Text("[0-3]{1,3}", name=name) for name in "ab")
    frames, strings = line(np.random.default_rng(0))
    rare = min([string for string in strings if len(str(int(string))) == 3], key=strings.get)
    result = ji.solve(cp.Model(a.number() == b.number()), {a: {rare: 1.0}, b: frames}, backend=backend)
    assert (result.status, result.value(b)) == ("feasible", rare)
    assert result.score == pytest.approx(math.log(strings[rare]))


@pytest.mark.parametrize("time_limit", [None, 60])
def test_several_smudged_lines_whose_lists_do_not_fit_still_get_an_answer(time_limit, monkeypatch):
    monkeypatch.setattr(menu, "MOST", 8)
    monkeypatch.setattr(menu, "MOST_TIMED", 8)
    a, b = (ji.Text("[0-3]{1,3}", name=name) for name in "ab")
    rng = np.random.default_rng(0)
    (first, one), (second, two) = line(rng, 5), line(rng, 5)
    result = ji.solve(cp.Model(a.number() + 322 == b.number()), {a: first, b: second}, time_limit=time_limit)
    best = max(p * q for s, p in one.items() for t, q in two.items() if int(s) + 322 == int(t))
    assert result.status == "feasible" and int(result.value(a)) + 322 == int(result.value(b))
    assert result.score == pytest.approx(math.log(one[result.value(a)] * two[result.value(b)]))
    assert result.score - 1e-9 <= math.log(best) <= result.score + result.stats.gap


def test_tied_lines_that_exhaust_the_search_still_get_an_answer(monkeypatch):
    for name, value in ("LONG_LISTS", 0), ("LAST_STEPS", 40):
        monkeypatch.setattr(choosing, name, value)
    *terms, total = texts = [ji.Text(r"\d{1,6}", name=name) for name in "abcd"]
    rng, labels = np.random.default_rng(0), ["", *"0123456789"]
    lines = {text: ji.Frames(rng.dirichlet([1] * 11, 12 if text is total else 7), labels=labels) for text in texts}
    result = ji.solve(cp.Model(sum(text.number() for text in terms) == total.number()), lines)
    assert result.status == "feasible" and 0 < result.stats.gap < math.inf
    assert sum(int(result.value(text)) for text in terms) == int(result.value(total))
