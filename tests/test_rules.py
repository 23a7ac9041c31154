"""The ready rules, against their textbook definitions."""

import itertools
import re

import cpmpy as cp
import numpy as np
import pytest

import brute
import jointinf as ji
from jointinf import rules

ALPHABET = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"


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
        if int("".join(map(str, [x, *tail, 16, 11, a, b]))) % 97 == 1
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
        (lambda: rules.bio(three, ["O", "B-X", "E-X"]), "'E-X' is not"),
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
