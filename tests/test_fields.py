"""The ready texts, against python-stdnum, the calendar and the standards' own examples."""

import datetime
import itertools
import random
import re
from string import ascii_uppercase, digits

import numpy as np
import pytest
from stdnum import ean, iban, isbn, iso6346, luhn, numdb

import jointinf as ji
from jointinf import fields

ALPHANUMERIC = digits + ascii_uppercase


def draw(rng, characters, count):
    return "".join(rng.choices(characters, k=count))


def an_iban(rng):
    _, country, _, entry, _ = rng.choice(numdb.get("iban").prefixes)
    kinds = {"n": digits, "a": ascii_uppercase, "c": ALPHANUMERIC}
    account = "".join(draw(rng, kinds[kind], int(n)) for n, kind in re.findall(r"(\d+)!(.)", entry["bban"]))
    return country + iban.calc_check_digits(f"{country}00{account}") + account


def is_iban(string):
    return iban.is_valid(string, check_country=False) and "02" <= string[2:4] <= "98" and string[2:4].isdigit()


def completed(start, valid):
    """A string of `start`, with the last character that makes it valid."""
    return lambda rng: next(s for begun in [start(rng)] for last in digits + "X" if valid(s := begun + last))


def is_ean(string):
    return len(string) == 13 and ean.is_valid(string)


def is_card(string):
    return 12 <= len(string) <= 19 and string.isdigit() and luhn.is_valid(string)


def is_isbn(string):
    return len(string) in (10, 13) and isbn.is_valid(string)


def is_container(string):
    return string[:3].isalpha() and iso6346.is_valid(string)


def is_vin(string):
    """49 CFR 565.15. python-stdnum has no VIN."""
    values = dict(zip("ABCDEFGHJKLMNPRSTUVWXYZ" + digits, "12345678123457923456789" + digits, strict=True))
    if len(string) != 17 or not set(string) <= set(values):
        return False
    total = sum(int(values[c]) * int(w, 16) for c, w in zip(string, "8765432a098765432", strict=True))
    return string[8] == "0123456789X"[total % 11]


def a_vin(rng):
    start, end = (draw(rng, "ABCDEFGHJKLMNPRSTUVWXYZ" + digits, 8) for _ in range(2))
    return next(start + digit + end for digit in digits + "X" if is_vin(start + digit + end))


def spoilt(rng, string):
    at, other = rng.randrange(len(string) - 1), rng.choice(rng.choice([digits, ALPHANUMERIC]))
    head, a, b, tail = string[:at], string[at], string[at + 1], string[at + 2 :]
    return head + rng.choice([other + b, a + other, b + a, a, a + other + b]) + tail


CODES = {
    fields.iban: (an_iban, is_iban),
    fields.ean13: (completed(lambda rng: draw(rng, digits, 12), is_ean), is_ean),
    fields.card_number: (completed(lambda rng: draw(rng, digits, rng.randint(11, 18)), is_card), is_card),
    fields.isbn: (completed(lambda rng: rng.choice(["", "978", "979"]) + draw(rng, digits, 9), is_isbn), is_isbn),
    fields.container: (
        completed(lambda rng: draw(rng, ascii_uppercase, 3) + rng.choice("UJZR") + draw(rng, digits, 6), is_container),
        is_container,
    ),
    fields.vin: (a_vin, is_vin),
}


@pytest.mark.parametrize("field", CODES)
def test_a_code_allows_what_an_independent_validator_does(field):
    rng, text, (make, is_valid) = random.Random(0), field(), CODES[field]
    valid = [make(rng) for _ in range(1500)]
    others = [spoilt(rng, string) for string in valid * 2]
    assert [string for string in valid if not text.allows(string)] == []
    assert [string for string in others if text.allows(string) != is_valid(string)] == []


def test_check_digits_that_are_never_issued_are_refused():
    text, accounts = fields.iban("de"), (f"DE{n:02}{account:018}" for account in range(97) for n in range(100))
    assert {string[2:4] for string in accounts if text.allows(string)} == {f"{n:02}" for n in range(2, 99)}


def test_codes_are_read_as_they_are_printed():
    assert fields.iban(["DE", "GB"]).allows("gb82 west 1234 5698 7654 32")
    assert not fields.iban("DE").allows("GB82 WEST 1234 5698 7654 32")
    assert fields.isbn().allows("0-8044-2957-x") and fields.card_number(lengths=16).allows("4111-1111-1111-1111")
    assert fields.vin(check_digit=False).allows("WVWZZZ1JZXW000001") and not fields.vin().allows("WVWZZZ1JZXW000001")


# The specimens of ICAO Doc 9303, with the places that a check digit of the same line covers.
@pytest.mark.parametrize(
    ("size", "line", "specimen", "covered"),
    [
        ("TD1", 1, "I<UTOD231458907<<<<<<<<<<<<<<<", [*range(5, 15)]),
        ("TD1", 2, "7408122F1204159UTO<<<<<<<<<<<6", [*range(7), *range(8, 15)]),
        ("TD1", 3, "ERIKSSON<<ANNA<MARIA<<<<<<<<<<", []),
        ("TD2", 1, "I<UTOERIKSSON<<ANNA<MARIA<<<<<<<<<<<", []),
        ("TD2", 2, "D231458907UTO7408122F1204159<<<<<<<6", [*range(10), *range(13, 20), *range(21, 36)]),
        ("TD3", 1, "P<UTOERIKSSON<<ANNA<MARIA<<<<<<<<<<<<<<<<<<<", []),
        ("TD3", 2, "L898902C36UTO7408122F1204159ZE184226B<<<<<10", [*range(10), *range(13, 20), *range(21, 44)]),
    ],
)
def test_a_travel_documents_line_is_allowed_until_a_covered_place_changes(size, line, specimen, covered):
    text = fields.mrz(size, line)
    assert text.allows(specimen) and not text.allows(specimen[:-1]) and not text.allows(specimen + "<")
    for at, digit in itertools.product(covered, range(10)):
        same = int(specimen[at].replace("<", "0"), 36) % 10 == digit
        assert text.allows(f"{specimen[:at]}{digit}{specimen[at + 1 :]}") == same


def test_a_passports_check_digits_are_those_of_the_standards_formula():
    def checked(string):
        return str(sum(int(c.replace("<", "0"), 36) * w for c, w in zip(string, itertools.cycle((7, 3, 1)))) % 10)

    rng, text = random.Random(0), fields.mrz()
    for _ in range(2000):
        parts = [draw(rng, ALPHANUMERIC + "<", 9), f"{rng.randrange(100):02}1130", "300229", draw(rng, "AB12<", 14)]
        slips = [rng.random() < 0.1 for _ in range(5)]
        number, birth, expiry, extra = (
            p + checked(p + "000001"[len(p) % 3 :] * s) for p, s in zip(parts, slips[:4], strict=True)
        )
        last = (int(checked(number + birth + expiry + extra)) + slips[4]) % 10
        assert text.allows(f"{number}D<<{birth}F{expiry}{extra}{last}") != any(slips)


def test_fillers_stand_for_check_digits_where_the_standard_lets_them():
    assert fields.mrz("TD1", 1).allows("I<UTOD23145890<7349<<<<<<<<<<<")
    assert fields.mrz().allows("L898902C36UTO7408122F1204159<<<<<<<<<<<<<<<8")
    assert not any(fields.mrz().allows(f"L898902C36UTO7408122F1204159ZE184226B<<<<<<{last}") for last in digits)


@pytest.mark.parametrize("layout", ["%d/%m/%Y", "%Y-%m-%d", "%y%m%d", "%d %b %Y", "%B %d, %Y", "%d.%m.%Y %H:%M"])
def test_a_date_is_allowed_if_the_calendar_has_it(layout):
    text, names = fields.date(layout), [datetime.date(2001, month, 1).strftime("%B") for month in range(1, 13)]
    for year, month, day in itertools.product([1900, 1999, 2000, 2023, 2024], range(14), range(33)):
        name = names[month - 1] if 1 <= month <= 12 else "Undecimber"
        parts = {"d": day, "m": month, "Y": year, "y": year % 100, "H": day - 5 * (day > 5), "M": 2 * day}
        spelt = {code: f"{number:02}" for code, number in parts.items()} | {"b": name[:3], "B": name}
        string = re.sub("%(.)", lambda code, spelt=spelt: spelt[code[1]], layout)
        try:
            exists = bool(datetime.datetime.strptime(string, layout))
        except ValueError:
            exists = False
        assert text.allows(string) == exists, string


def test_a_date_keeps_to_its_years_and_may_drop_zeros():
    text = fields.date("%-d/%-m/%y", years=range(2021, 2024))
    assert [text.allows(s) for s in ("1/2/21", "01/02/23", "1/2/24", "29/2/22")] == [True, True, False, False]


def test_amounts_take_their_separators():
    assert [fields.amount().allows(s) for s in ("12,50", "-0.05", "€ 3.00", "12.5", "1250")] == [True] * 3 + [False] * 2
    assert fields.amount(thousands=",").language.normalised("1,234.50") == "1234.50"
    assert fields.amount(thousands=".").language.normalised("1.234,50") == "1234.50"
    whole = fields.amount(decimals=0, digits=2, signed=False)
    assert [whole.allows(s) for s in ("12", "123", "-1")] == [True, False, False]


@pytest.mark.parametrize(("printed", "cents"), [("12.50", 1250), ("-12.50", -1250), ("12.50-", -1250)])
def test_an_amount_keeps_a_minus_at_either_end(printed, cents):
    labels = ["", *"-.0125"]
    frames = ji.Frames(logits=12 * np.eye(len(labels))[[labels.index(char) for char in printed]], labels=labels)
    amount = fields.amount()
    result = ji.solve(amount, frames)
    assert (result.value(amount), result.value(amount.number())) == (printed, cents)
    assert not amount.allows("-12.50-")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fields.iban("US"), "'US' is not a country"),
        (lambda: fields.iban([]), "at least one"),
        (lambda: fields.ean13(misprint=2), "0 to 0.5"),
        (lambda: fields.mrz("TD3", 3), "not line 3"),
        (lambda: fields.date("dd/mm/yyyy"), "%d/%m/%Y"),
        (lambda: fields.date("%j"), "does not know %j"),
        (lambda: fields.date("%Y", years=(2000, 2030)), r"range\(2000, 2031\)"),
        (lambda: fields.amount(digits=17), "1 to 18 digits"),
        (lambda: fields.card_number(lengths=4), "8 to 19"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
