"""Read lines of real receipts with an OCR model, and correct them by their rules: barcodes, dates and payments."""

import argparse
from pathlib import Path

import cpmpy as cp
from picture import Card, draw_cards
from recogniser import MODEL, load, prepare
from samples import NOTE, shipped, true_text

import jointinf as ji

parser = argparse.ArgumentParser(description=__doc__, epilog="Each image holds one field, cut out closely.")
images = {"type": Path, "action": "append", "default": []}
parser.add_argument("--barcode", nargs=1, metavar="IMAGE", help="the 13 digits of an EAN barcode", **images)
parser.add_argument("--date", nargs=1, metavar="IMAGE", help="a date since 2000", **images)
parser.add_argument("--payment", nargs=3, metavar=("TOTAL", "CASH", "CHANGE"), help="three amounts", **images)
parser.add_argument("--date-format", default="%d/%m/%Y", help="as for strftime; by default %(default)s")
parser.add_argument("--picture", type=Path, default=Path("out/ocr.png"))
args = parser.parse_args()
own = {"barcode": args.barcode, "date": args.date, "payment": args.payment}
items = own if any(own.values()) else shipped()

# The rules. One barcode in fifty may be printed with a wrong check digit, and must not be "corrected" then.
barcode = ji.fields.ean13(name="barcode", misprint=0.02)
date = ji.fields.date(args.date_format, years=range(2000, 2100))
total, cash, change = (ji.fields.amount(name=name) for name in ("total", "cash", "change"))
paid = cp.Model(total.number() + change.number() == cash.number())
jobs = {
    "barcode": ("the last digit checks the others", [barcode], ji.compile(barcode)),
    "date": ("the calendar has it", [date], ji.compile(date)),
    "payment": ("total, cash and change add up", [total, cash, change], ji.compile(paid, [total, cash, change])),
}

# The recogniser emits a row of 18,710 probabilities for every 8 pixels of a line. Its file lists their labels.
net = ji.OnnxClassifier(MODEL, output="probs")

sections = {}
for kind, (rule, texts, problem) in jobs.items():
    for paths in items[kind]:
        lines = [load(path) for path in paths]
        frames = net.frames([prepare(line) for line in lines])
        answer = problem.confidence(dict(zip(texts, frames, strict=True)), tolerance=0.001)
        if not answer.best:
            print(f"{kind:8}{', '.join(map(str, paths))}: {answer.best.message}")
            continue

        # A correction holds the greedy reading, where that differs from the answer.
        ours = [answer.best.value(text) for text in texts]
        misread = {correction.variable: correction.predicted for correction in answer.best.corrections}
        greedy = [misread.get(text, string) for text, string in zip(texts, ours, strict=True)]
        truth = None if items is own else [true_text(path) for path in paths]
        card = Card(lines, greedy, ours, answer.lower, answer.best.log_likelihood, bool(answer.best.broken), truth)
        sections.setdefault((kind, rule), []).append(card)
        print(f"{kind:8}{' '.join(greedy):>22} -> {' '.join(ours):22}{card.verdict}")

if sections:
    draw_cards(args.picture, sections, "" if items is own else NOTE)
    print(f"Drawn in {args.picture}.", "" if items is own else NOTE)
