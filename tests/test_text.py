"""A text's variables, and the constraints that tie them, on CPMpy's own solver."""

import itertools
import pickle
import re

import cpmpy as cp
import pytest

from jointinf import fields
from jointinf.errors import TooLargeError
from jointinf.model.spelling import number_of, owner, string_of
from jointinf.text import Text


@pytest.mark.parametrize(("pattern", "max_length"), [(r"-?[17]+\.?[17]?-?", 4), (r"(?:A-)?\d?", None), ("7*", 1)])
def test_the_constraints_have_one_solution_for_each_match(pattern, max_length):
    text, found = Text(pattern, name="t", max_length=max_length, alphabet="17"), []
    variables = [*text.chars, text.length, text.number()]

    def note():
        found.append(string_of(text.chars.value()))
        values = {variable.name: variable.value() for variable in variables}
        assert text.spelling.values(found[-1], values) == values

    cp.Model(text.spelling.constraints()).solveAll(display=note)
    every = ("".join(s) for n in range((max_length or 3) + 1) for s in itertools.product("17-.A", repeat=n))
    assert sorted(found) == sorted(string for string in every if re.fullmatch(pattern, string))


@pytest.mark.parametrize(
    ("text", "valid", "invalid"),
    [
        (fields.iban(["NL", "BE"]), "BE68539007547034", "BE68539007547035"),
        (fields.iban("NL"), "NL91ABNA0417164300", "NL91ABNB0417164300"),
        (fields.iban("NO"), "NO9786011117972", "NO0086011117972"),
        (fields.isbn(), "080442957X", "0804429570"),
        (fields.vin(), "1M8GDM9AXKP042788", "1M8GDM9AXKP042789"),
    ],
)
def test_the_constraints_hold_the_built_in_checks(text, valid, invalid):
    rules = text.spelling.constraints()
    for string in (valid, invalid):
        values = text.spelling.values(string, [char.name for char in text.chars])
        assert cp.Model(rules, [char == values[char.name] for char in text.chars]).solve() == (string == valid)


def test_an_amount_follows_from_its_number():
    total = fields.amount(name="IVA", digits=2)
    assert cp.Model(total.number() == -1250, total.spelling.constraints()).solve()
    assert string_of(total.chars.value()) == "-12.50"


def test_only_a_minus_at_either_end_is_a_sign():
    assert list(map(number_of, ["12.50", "-1.00", "1.00-", "INV-12", "25-12", ""])) == [1250, -100, -100, 12, 2512, 0]


def test_a_number_past_62_bits_is_refused():
    assert Text(r"[A-Z]{9}\d{18}", name="t").number().ub == 10**18 - 1
    with pytest.raises(TooLargeError, match="19 digits"):
        fields.card_number().number()


def test_variables_need_a_longest_string():
    with pytest.raises(ValueError, match="give it a max_length"):
        Text(r"\d+", name="t").number()


def test_a_pickled_text_is_the_same_key_and_another_of_its_name_is_not():
    text = fields.ean13(misprint=0.1)
    number, copy = pickle.loads(pickle.dumps((text.number(), text)))
    assert {text: 1}[copy] == 1 and fields.ean13(misprint=0.1) not in {text: 1}
    assert owner(number) is copy and copy.number() is number and copy.language.penalty == text.language.penalty


def test_the_alphabet_bounds_classes_but_not_what_the_pattern_names():
    text = Text(r"€[^x]\w", name="t", alphabet="xyé!")
    assert [text.allows(s) for s in ("€!é", "€yx", "€xy", "€za", "€y!")] == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pattern": r"\d{5}", "max_length": 4}, "within max_length=4"),
        ({"max_length": 0}, "positive"),
        ({"max_length": 1001}, "at most 1,000"),
        ({"alphabet": map(chr, range(100, 21_000))}, "20,000 distinct"),
        ({"aliases": {"æ": "ae"}}, "one character"),
        ({"name": ""}, "name"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        Text(**{"pattern": ".+", "name": "t", **arguments})
