"""A progress bar that shows on long work in a terminal or notebook, and stays out of logs."""

import sys
from typing import Any

PATIENCE = 1.0
"""Seconds of work before an automatic bar appears."""


def progress_bar(total: int, show: bool | None, unit: str) -> Any:
    """Open a tqdm bar. `show=None` decides from where standard error goes."""
    from tqdm.auto import tqdm

    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if show is None:
        return tqdm(total=total, unit=unit, disable=not watched, delay=PATIENCE, leave=False)
    return tqdm(total=total, unit=unit, disable=not show)
