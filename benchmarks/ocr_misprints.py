"""Count the wrong answers that are accepted when 2% of the printed lines fail their own check digits.

It prints made-up IBANs and barcodes, some with a slip of the pen, and reads them with the example's recogniser.
"""

import argparse
import functools
from pathlib import Path
from string import ascii_uppercase, digits

import numpy as np
from ocr_lines import ALPHABET, printed, read, recogniser, stored
from ocr_peers import greedy
from stdnum import ean, iban

import jointinf as ji

SHARE = 0.02
THRESHOLD = 0.99
PRINTS = {"clean": {"height": 24, "blur": 0.5, "noise": 4}, "poor": {"height": 10, "blur": 0.7, "noise": 14}}
LAYOUTS = {
    "DE": "n" * 18,
    "FR": "n" * 10 + "c" * 11 + "nn",
    "GB": "aaaa" + "n" * 14,
    "IT": "a" + "n" * 10 + "c" * 12,
    "NL": "aaaa" + "n" * 10,
}
KINDS = {"n": digits, "a": ascii_uppercase, "c": digits * 8 + ascii_uppercase}


def some(rng, layout):
    return "".join(rng.choice(list(KINDS[kind])) for kind in layout)


def an_iban(rng):
    country = str(rng.choice(list(LAYOUTS)))
    rest = some(rng, LAYOUTS[country])
    return country + iban.calc_check_digits(f"{country}00{rest}") + rest


def a_barcode(rng):
    return (rest := some(rng, "n" * 12)) + ean.calc_check_digit(rest)


FIELDS = {
    "IBAN": (an_iban, functools.partial(iban.is_valid, check_country=False), iban.format, ji.fields.iban),
    "barcode": (a_barcode, ean.is_valid, str, ji.fields.ean13),
}


def misprinted(text, valid, rng):
    """One digit is replaced or, one time in five, two neighbouring digits are swapped, so that the check fails."""
    while True:
        at = rng.integers(len(text))
        slip = text[at : at + 2][::-1] if rng.random() < 0.2 else some(rng, "n")
        wrong = text[:at] + slip + text[at + len(slip) :]
        if (slip + text[at]).isdigit() and not valid(wrong):
            return wrong


def lines(folder, field, quality, faulty, count):
    """The recogniser's output on seeded lines. It is kept in `folder`, since making it takes minutes."""
    path = folder / f"{field}_{quality}_{'misprinted' if faulty else 'valid'}_{count}.npz"
    if not path.exists():
        (make, valid, shown, _), rng = FIELDS[field], np.random.default_rng(int(faulty))
        truth = [misprinted(make(rng), valid, rng) if faulty else make(rng) for _ in range(count)]
        read(recogniser(threads=1), (printed(shown(text), rng, **PRINTS[quality]) for text in truth), truth, path)
    return stored(path)


def checked(text):
    """What most pipelines do: keep the greedy reading if it passes the check."""
    return lambda probs: (string, False) if text.allows(string := greedy(probs)) else None


def confident(text):
    problem = ji.compile(text)

    def accept(probs):
        answer = problem.confidence(ji.Frames(probs, labels=ALPHABET), tolerance=0.001)
        return (answer.best.value(text), bool(answer.best.broken)) if answer.lower >= THRESHOLD else None

    return accept


def tally(accept, part):
    """How many lines are accepted as valid, how many of those differ from the print, and how many are reported."""
    answers = [(accept(probs), truth) for (probs,), (truth,) in zip(*part, strict=True)]
    taken = [answer[0] != truth for answer, truth in answers if answer and not answer[1]]
    return np.array([len(taken), sum(taken), sum(bool(answer and answer[1]) for answer, _ in answers)])


def main(args):
    print(
        f"| lines | method | accepted, of 10,000 | wrong among them | of {args.valid:,} valid lines: accepted, wrong, "
        f"reported | of {args.misprinted:,} misprints: accepted, reported |\n{'| --- ' * 6}|"
    )
    for field, (*_, make) in FIELDS.items():
        methods = {
            "greedy, if it passes the check": checked(make()),
            "no `misprint`": confident(make()),
            f"`misprint={SHARE}`": confident(make(misprint=SHARE)),
        }
        for quality in PRINTS:
            parts = lines(args.folder, field, quality, False, args.valid)
            parts = parts, lines(args.folder, field, quality, True, args.misprinted)
            for name, accept in methods.items():
                good, bad = (tally(accept, part) for part in parts)
                mix = 10_000 * ((1 - SHARE) * good / args.valid + SHARE * bad / args.misprinted)
                cells = [f"{mix[0]:,.0f}", f"{mix[1]:.0f}", ", ".join(map(str, good)), f"{bad[0]}, {bad[2]}"]
                print(f"| {field}, {quality} | {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--valid", type=int, default=1000, help="valid lines of each kind")
    parser.add_argument("--misprinted", type=int, default=400, help="misprinted lines of each kind")
    parser.add_argument("--folder", type=Path, default=Path("out/misprints"), help="keeps the recogniser's output")
    main(parser.parse_args())
