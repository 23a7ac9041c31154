"""Write and read the versioned JSON file of a fitted scaler."""

import json
import os
from pathlib import Path
from typing import Any

from jointinf.runtime.files import write_atomically

FORMAT = "jointinf.calibration"
PLAIN, NAMED = 1, 2
"""The format's versions. The second adds `columns`, which a reader must not overlook."""


def write(path: str | os.PathLike[str], fields: dict[str, Any]) -> None:
    """Replace the file in one step, so that a reader or a crash never meets half of it."""
    version = NAMED if "columns" in fields else PLAIN
    text = json.dumps({"format": FORMAT, "version": version, **fields}, allow_nan=False)
    write_atomically(path, f"{text}\n".encode())


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the fields of a file that `write` made."""
    foreign = f"{path} is not a calibration file. Pass a file that a scaler's .save() wrote."
    try:
        fields = json.loads(Path(path).read_bytes())
    except (RecursionError, ValueError) as error:
        raise ValueError(foreign) from error
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise ValueError(foreign)
    version = fields.get("version")
    if type(version) is int and version > NAMED:
        raise ValueError(
            f"{path} has format version {version}, and this jointinf reads up to version "
            f"{NAMED}. Upgrade jointinf, or fit and save the scaler again."
        )
    if version not in (PLAIN, NAMED) or version is True:
        raise damaged(path, f"its version is {version!r}, not the number {PLAIN} or {NAMED}")
    return fields


def damaged(path: str | os.PathLike[str], cause: str) -> ValueError:
    """The error for a file that is ours, but that `write` cannot have made."""
    return ValueError(f"{path} is damaged: {cause}. Fit and save the scaler again.")
