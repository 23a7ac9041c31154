"""PP-OCRv6's output on made-up IBANs, passport lines, VINs and receipts, printed small, blurred and noisy."""

import itertools
from string import digits

import numpy as np
from ocr_lines import printed, read, recogniser
from ocr_misprints import an_iban, some
from ocr_peers import VIN_VALUES, VIN_WEIGHTS
from stdnum import iban

COUNTS = {"iban": 300, "mrz": 150, "vin": 200, "receipt": 100}


def a_passport_line(rng):
    def check(text):
        values = (0 if character == "<" else int(character, 36) for character in text)
        return str(sum(value * weight for value, weight in zip(values, itertools.cycle((7, 3, 1)))) % 10)

    def day(years):
        return f"{rng.choice(years) % 100:02}{rng.integers(1, 13):02}{rng.integers(1, 29):02}"

    number = some(rng, rng.choice(["aannnnnn", "aannnnnnn", "n" * 8, "n" * 9])).ljust(9, "<")
    personal = some(rng, "n" * rng.choice([0, 0, 9, 12])).ljust(14, "<")
    parts = [part + check(part) for part in (number, day(range(1950, 2020)), day(range(2026, 2036)), personal)]
    state, sex = rng.choice(["BEL", "FRA", "GBR", "ITA", "NLD", "USA"]), rng.choice(["F", "M"])
    return parts[0] + state + parts[1] + sex + parts[2] + parts[3] + check("".join(parts))


def a_vin(rng):
    characters = [*rng.choice(list(VIN_VALUES), 11), *rng.choice(list(digits), 6)]
    total = sum(VIN_VALUES[c] * weight for c, weight in zip(characters, VIN_WEIGHTS, strict=True) if weight)
    characters[8] = "0123456789X"[total % 11]
    return "".join(characters)


def a_receipt(rng):
    """Three times quantity, price and amount; then 20% VAT with halves rounded up, and the total."""

    def money(cents):
        return f"{cents // 100}.{cents % 100:02}"

    quantities, prices = rng.integers(1, 10, 3), np.geomspace(50, 9999, 1000).astype(int)[rng.integers(1000, size=3)]
    vat = (20 * (net := quantities @ prices) + 50) // 100
    rows = [(str(n), money(price), money(n * price)) for n, price in zip(quantities, prices, strict=True)]
    return [*itertools.chain(*rows), money(vat), money(net + vat)]


def make(data):
    net = recogniser()
    for kind, make_item in {"iban": an_iban, "mrz": a_passport_line, "vin": a_vin, "receipt": a_receipt}.items():
        rng, spaced = np.random.default_rng(0), iban.format if kind == "iban" else str
        truth = [make_item(rng) for _ in range(COUNTS[kind])]
        images = (printed(spaced(text), rng, height=9, blur=0.6, noise=14) for text in np.ravel(truth).tolist())
        read(net, images, truth, data / f"ctc/rendered_{kind}.npz")
