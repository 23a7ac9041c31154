"""The ready rules, against their textbook definitions."""

import itertools
import re

import cpmpy as cp
import numpy as np
import pandas as pd
import pytest
import torch

import brute
import jointinf as ji
from jointinf import rules

ALPHABET = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def accepted(rule, variables):
    """Every solution, which jointinf and CPMpy's own evaluation must agree on."""
    uniform = {v: np.full(v.ub - v.lb + 1, 1 / (v.ub - v.lb + 1)) for v in variables}
    found = {tuple(r.value(variables).tolist()) for r in ji.compile(cp.Model(rule), variables).k_best(uniform, 10**4)}
    assert found == set(brute.solutions(rule, list(variables)))
    return found


def blurred(text, size, wrong):
    """Sharp scores for a text, but for one character, which only comes second."""
    probs = np.eye(size)[[ALPHABET.index(c) for c in text]] * 0.99 + 0.01 / size
    probs[wrong] = 0.3 * probs[wrong] + 0.7 * np.roll(probs[wrong], 1)
    return probs


@pytest.mark.parametrize("length", [1, 2, 3])
def test_luhn_doubles_every_second_digit_from_the_right(length):
    def valid(ds):
        return sum(sum(divmod(d * (1 + i % 2), 10)) for i, d in enumerate(reversed(ds))) % 10 == 0

    digits = cp.intvar(0, 9, shape=(length,), name="d")
    assert accepted(rules.luhn(digits), digits) == set(filter(valid, itertools.product(range(10), repeat=length)))


@pytest.mark.parametrize(
    ("rule", "text", "size"),
    [
        (rules.luhn, "4111111111111111", 10),
        (lambda d: rules.iban("DE", d), "89370400440532013000", 10),
        (lambda d: rules.iban("nl", d), "91ABNA0417164300", 36),
    ],
)
def test_a_check_digit_repairs_a_misread_character(backend, rule, text, size):
    chars = cp.intvar(0, size - 1, shape=len(text), name="char")
    # Gecode cannot search this space, and the SAT backends are slow on it, unless it is narrowed.
    result = ji.solve(cp.Model(rule(chars)), blurred(text, size, 5), backend=backend, top_k=2)
    assert "".join(ALPHABET[x] for x in result.value(chars)) == text


@pytest.mark.parametrize("low", [0, 10])
def test_iban_agrees_with_big_integer_arithmetic(low):
    check, letter = cp.intvar(0, 9, shape=2, name="check"), cp.intvar(low, 35, name="letter")
    tail = [int(c, 36) for c in "EST12345698765432"]
    expected = {
        (a, b, x)
        for a, b, x in itertools.product(range(10), range(10), range(low, 36))
        if int("".join(map(str, [x, *tail, 16, 11, a, b]))) % 97 == 1 and 2 <= 10 * a + b <= 98
    }
    assert (8, 2, 32) in expected
    assert accepted(rules.iban("GB", [*check, letter, *tail]), [*check, letter]) == expected


def test_bio_lets_an_entity_continue_only_in_its_type():
    names = ["I-LOC", "O", "B-PER", "I-PER", "B-LOC", "B-DATE"]
    tags = ji.Labels(names).variables(3, name="tag")
    expected = {
        word
        for word in itertools.product(range(6), repeat=3)
        if all(b[0] != "I" or a[1:] == b[1:] for a, b in itertools.pairwise(["O", *[names[t] for t in word]]))
    }
    assert accepted(rules.bio(tags, names), tags) == expected


SCHEMES = {
    "IOB1": ("BI", r"(O|I(.)([BI]\2)*)*"),
    "BIOES": ("BIES", r"(O|S.|B(.)(I\2)*E\2)*"),
    "bilou": ("BILU", r"(O|U.|B(.)(I\2)*L\2)*"),
    "BMES": ("BMES", r"(O|S.|B(.)(M\2)*E\2)*"),
    "BIO": ("BI", r"(O|B(.)(I\2)*)*"),
}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_scheme_spells_whole_entities_and_no_special_label(scheme):
    prefixes, entities = SCHEMES[scheme]
    names = ["[PAD]", *[f"{prefix}-{kind}" for prefix in prefixes for kind in "pq"], "X", "O", "<unk>"]
    tags = cp.intvar(0, len(names) - 1, shape=3, name="tag")
    words = itertools.product(range(len(names)), repeat=3)
    expected = {word for word in words if re.fullmatch(entities, "".join(names[t].replace("-", "") for t in word))}
    id2label = {str(value): name for value, name in reversed(list(enumerate(names)))}
    assert accepted(rules.bio(tags, id2label, scheme=scheme), tags) == expected


def test_a_tag_may_have_its_prefix_last():
    tags = cp.intvar(0, 2, shape=2, name="tag")
    assert accepted(rules.bio(tags, ["PER_I", "PER_B", "PAD"]), tags) == {(1, 0), (1, 1)}


@pytest.mark.parametrize("grouped", [False, True])
def test_contiguous_allows_at_most_one_run(grouped, monkeypatch):
    monkeypatch.setattr("jointinf.rules.sequences.LISTED_MOVES", 0 if grouped else 100)
    tags, signed = ji.Labels("abc").variables(4, name="tag"), cp.intvar(-1, 1, shape=4, name="signed")
    words = itertools.product(range(3), repeat=4)
    expected = {word for word in words if [key for key, _ in itertools.groupby(word)].count(1) <= 1}
    assert accepted(rules.contiguous(tags, "b"), tags) == expected
    assert accepted(rules.contiguous(signed, 0), signed) == {tuple(x - 1 for x in word) for word in expected}


def test_a_pattern_over_groups_of_labels_matches_the_same(monkeypatch):
    monkeypatch.setattr("jointinf.rules.sequences.LISTED_MOVES", 0)
    chars = ji.Labels("a1b2").variables(2, name="char")
    assert accepted(rules.pattern([*chars, 3], r"\D[1b]\d", "a1b2"), chars) == {(0, 1), (0, 2), (2, 1), (2, 2)}


@pytest.mark.parametrize("letters", [False, True])
@pytest.mark.parametrize(("never", "issued"), [("00", "97"), ("01", "98"), ("99", "02")])
def test_iban_check_digits_run_from_02_to_98(never, issued, letters):
    account = next(n for n in range(100, 200) if int(f"{n}1314{issued}") % 97 == 1)
    check, first = cp.intvar(0, 9, shape=2, name="check"), cp.intvar(1, 35 if letters else 9, name="first")
    model = cp.Model(rules.iban("DE", [*check, first, account // 10 % 10, account % 10]), first == 1)
    probs = 0.55 * np.eye(10)[[*map(int, never)]] + 0.45 * np.eye(10)[[*map(int, issued)]]
    assert ji.solve(model, (check, probs)).value(check).tolist() == [*map(int, issued)]


@pytest.mark.parametrize("rule", [rules.luhn, rules.number, lambda digits: rules.iban("DE", digits)])
@pytest.mark.parametrize(
    "names", [["", *"0123456789"], [*"0123456789", ""], "1234567890", "0123456789.", "ABC", sorted(WORDS), ["0", "-1"]]
)
def test_labels_that_are_not_the_digits_are_refused(rule, names):
    with pytest.raises(ValueError, match="has the label"):
        rule(ji.Labels(names).variables(4, name="digit"))


@pytest.mark.parametrize(
    "names",
    [
        WORDS,
        {digit: f"LABEL_{digit}" for digit in range(10)},
        [f"{digit} - {word}" for digit, word in enumerate(WORDS)],
        [chr(0x660 + digit) for digit in range(10)],
        np.arange(10.0),
        np.array(list("0123456789"), dtype="S"),
    ],
)
def test_the_digits_may_have_other_names(names):
    digits = ji.Labels(names).variables(2, name="digit")
    assert accepted(rules.number(digits) == 42, digits) == {(4, 2)}


def test_iban_letters_must_stand_at_their_own_values():
    with pytest.raises(ValueError, match="value 18 as 'I'"):
        rules.iban("GB", ji.Labels(ALPHABET.replace("I", "")).variables(4))


def test_a_letter_is_no_digit_of_a_number():
    chars = ji.Labels(ALPHABET.lower()).variables(2, name="char")
    assert accepted(rules.number(chars) == 21, chars) == {(2, 1)}


def test_a_sum_of_numbers_with_a_spare_class_has_the_posterior_of_plain_digits():
    probs, found = np.random.default_rng(0).dirichlet(np.ones(11), size=(3, 9)), []
    for most in 9, 10:
        a, b, c = digits = cp.intvar(0, most, shape=(3, 9), name="digit")
        problem = ji.compile(cp.Model(rules.number(a) + rules.number(b) == rules.number(c)), digits)
        found.append(problem.posterior(probs[..., : most + 1]).confidence)
    assert found[1] == pytest.approx(found[0])


@pytest.mark.parametrize("length", [19, 20, 100, 400])
def test_a_number_may_have_any_length(length):
    digits = cp.intvar(0, 9, shape=length - 1, name="digit")
    number, read = rules.number([np.int64(7), *digits]), np.arange(length - 1) % 10
    wanted, probs = int("7" + "".join(map(str, read))), np.eye(10)[read] * 0.9 + 0.01
    assert ji.solve(cp.Model(number % 97 == wanted % 97), probs).value(number) == wanted
    assert ji.solve(cp.Model(number == wanted + 1), probs).value(number) == wanted + 1


def test_hierarchy_takes_several_parents_in_any_form():
    nodes = cp.boolvar(shape=5, name="n")
    pairs = [(2, 0), (2, 1), (3, 1), (4, 2)]
    closed = {x for x in itertools.product((0, 1), repeat=5) if all(x[child] <= x[above] for child, above in pairs)}
    for members, parent in [
        (nodes, [[], -1, [0, 1], 1, (2,)]),
        (nodes, np.ma.masked_equal([[9, 9], [9, 9], [0, 1], [1, 9], [2, 2]], 9)),
        (nodes, torch.tensor([[-1, -1], [-1, -1], [0, 1], [1, -1], [2, -1]])),
        (nodes, {4: 2, 3: [1], 2: {0, 1}}),
        (nodes, pd.Series({4: 2, 3: 1, 2: [0, 1], 1: np.nan, 0: None})),
        (nodes, {nodes[4]: nodes[2], "n[3]": "n[1]", nodes[2]: nodes[:2]}),
        (pd.Series(list(nodes))[::-1], {4: 2, 3: 1, 2: [0, 1]}),
        (dict(zip("abcde", nodes, strict=True)), {"c": ["a", "b"], "d": "b", "e": "c", "a": None}),
    ]:
        assert accepted(rules.hierarchy(members, parent, single_path=False), nodes) == closed
        assert accepted(rules.hierarchy(members, parent, single_path=True), nodes) == {(1, 1, 1, 0, 1), (0, 1, 0, 1, 0)}


def test_hierarchy_takes_uneven_depths_in_any_order():
    nodes, parent = cp.boolvar(shape=5, name="node"), [3, None, 0, -1, 3]
    paths = accepted(rules.hierarchy(nodes, parent, single_path=True), nodes)
    assert paths == {(0, 1, 0, 0, 0), (1, 0, 1, 1, 0), (0, 0, 0, 1, 1)}
    closed = {x for x in itertools.product((0, 1), repeat=5) if x[2] <= x[0] <= x[3] and x[4] <= x[3]}
    assert accepted(rules.hierarchy(nodes, parent, single_path=False), nodes) == closed


@pytest.mark.parametrize(
    "regex",
    [r"[+-]?\d+", r"^\$\d{,2}$", r"(?i)A.*?", r"(?:a|1)+\-?|^\$+", r"[^]\d]{2}(?P<n>\w)", r"a{4}", r"z*", r"[a-]\.1"],
)
@pytest.mark.parametrize("labels", ["a1-+$.", ["a", "1", "", "-1"]])
def test_pattern_matches_as_python_does(regex, labels):
    chars = ji.Labels(labels).variables(3, name="char")
    words = itertools.product(range(len(labels)), repeat=3)
    expected = {word for word in words if re.fullmatch(regex, "".join(labels[x] for x in word))}
    assert accepted(rules.pattern(chars, regex, labels), chars) == expected


three = cp.intvar(0, 2, shape=3, name="three")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rules.pattern(three, r"(a)\1", "abc"), "does not support"),
        (lambda: rules.pattern(three, r"(?<=b)a", "abc"), "does not support"),
        (lambda: rules.pattern(three, r"a\Bb", "abc"), "does not support"),
        (lambda: rules.pattern(three, r"a*+", "abc"), "does not support"),
        (lambda: rules.pattern(three, r"(a", "abc"), "not a regular expression"),
        (lambda: rules.bio(three, ["O", "B-X", "E-X"]), "'E-X' is not.*scheme='BIOES'"),
        (lambda: rules.bio(three, ["O", "B-X", "PER"]), "'PER' is not"),
        (lambda: rules.bio(three, ["LABEL_0", "LABEL_1", "LABEL_2"]), "'LABEL_0' is not"),
        (lambda: rules.bio(three, "OBI", "BIOES"), "'B' has no E label.*fit BIO"),
        (lambda: rules.bio(three, ["O", "I-A", "I-B"]), "no B label.*fit IOB1[.]"),
        (lambda: rules.bio(three, ["Other", "B", "I"]), "'O' is outside any entity"),
        *[(lambda o=o: rules.bio(three, [o, "B-A", "I-A"]), "may mean outside") for o in ("_", "-", "", "<O>")],
        (lambda: rules.bio(three, pd.Series(["O", "B", None])), "none missing"),
        (lambda: rules.bio(three, "OBI", "IOB"), "one of BIO, IOB1"),
        (lambda: rules.bio(three, "OB"), r"values 0..1, but three\[0\] takes 0..2"),
        (lambda: rules.bio(ji.Labels("OBI").variables(2), "BIO"), "'O' for the value 0, but bio was given it for 2"),
        (lambda: rules.pattern(cp.intvar(1, 9, shape=2), "12", "123456789"), "takes 1..9"),
        (lambda: rules.pattern(ji.Labels("ab").variables(2), "ab", ["", "a", "b"]), "'a' for the value 0"),
        (lambda: rules.pattern(cp.intvar(0, 1, shape=60), ".*1.{20}", "01"), "more than 20,000 states"),
        (lambda: rules.contiguous(three, 3), "take 0..2"),
        (lambda: rules.contiguous(three, "a"), "Pass its number"),
        (lambda: rules.contiguous(ji.Labels("ab").variables(2), "c"), "not one of"),
        (lambda: rules.luhn(np.ma.array(three, mask=[0, 1, 0])), "masked"),
        (lambda: rules.hierarchy(three > 0, {"dog": "pet"}, single_path=False), "'dog', which is none of the nodes"),
        (lambda: rules.hierarchy(three > 0, [[], [0, 2], [1]], single_path=False), "cycle"),
        (lambda: rules.bio(three, ["O", "B-X", "I-Y"]), "'I-Y' has no B label"),
        (lambda: rules.hierarchy(three > 0, [1, 0, -1], single_path=False), "cycle"),
        (lambda: rules.hierarchy(three > 0, [-1, 0, 3], single_path=False), r"parent\[2\] is 3"),
        (lambda: rules.iban("D3", three), "two letters"),
        (lambda: rules.luhn(cp.intvar(0, 9, shape=(2, 2))), "one non-empty row"),
    ],
)
def test_a_rule_refuses_what_it_cannot_mean(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("rule", [ji.rules.bio, lambda tags, labels: ji.rules.pattern(tags, "(O|BI*)*", labels)])
def test_scores_whose_labels_are_in_another_order_than_the_rules_are_refused(rule):
    tags, probs = cp.intvar(0, 2, shape=2, name="tag"), [[0.1, 0.1, 0.8]] * 2
    model = cp.Model(rule(tags, ["O", "B", "I"]))
    assert ji.solve(model, ji.Scores(probs, values=ji.Labels("OBI"))).value(tags).tolist() == [1, 2]
    with pytest.raises(ValueError, match="a rule on tag"):
        ji.solve(model, ji.Scores(probs, values=ji.Labels("IBO")))
