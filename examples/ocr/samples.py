"""The receipt lines that ship with the example. Each file's name ends in its true text."""

from pathlib import Path

DATA = Path(__file__).parent / "data"
NOTE = "Not a random sample: most were chosen because greedy misreads them. Receipts: ICDAR 2019 SROIE, CC BY 4.0."


def shipped():
    """For each kind of item, the paths of each item's lines."""
    patterns = {
        "barcode": ["ean_*"],
        "date": ["date_*"],
        "payment": [f"change_*_{part}_*" for part in ("total", "cash", "change")],
    }
    return {
        kind: list(zip(*(sorted(DATA.glob(f"{part}.png")) for part in parts), strict=True))
        for kind, parts in patterns.items()
    }


def true_text(path):
    return path.stem.rpartition("_")[2].replace("-", "/")
