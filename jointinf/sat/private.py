"""Every private name and inner working of PySAT that jointinf uses. tests/test_dependencies.py guards them."""

import math
import sys
from collections.abc import Callable
from typing import Any

import pycard  # type: ignore[import-not-found]
from pysat.solvers import Minicard

SEQUENTIAL, MODULO_TOTALIZER = 1, 8
"""Two of `pysat.card.EncType`, whose module is slow to import."""

PROPAGATIONS = 20
"""So many take a microsecond."""


def encode_at_most(literals: list[int], bound: int, top: int, encoding: int) -> tuple[list[list[int]], int]:
    """As `CardEnc.atmost`, which on the main thread takes over SIGINT and leaves it blocked after a Ctrl-C."""
    on_main_thread = 0
    clauses, highest = pycard.encode_atmost(literals, bound, top, encoding, on_main_thread)
    return clauses, max(top, highest)


def effort_of(solver: Any) -> float:
    """A SAT solver's work so far, in a deadline's units of effort."""
    stats = solver.accum_stats()
    return float(stats["propagations"] / PROPAGATIONS + 10 * stats["conflicts"])


def propagations_in(effort: float) -> int:
    """The budget for a SAT call that is to take about some effort; -1 is none."""
    return -1 if effort == math.inf else 1 + int(effort * PROPAGATIONS / 2)


class SatSolver(Minicard):  # type: ignore[misc]
    """MiniCard, freed when it is dropped."""

    minicard = None  # For the finaliser, if a Ctrl-C comes before the constructor has set it.

    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        # At exit PySAT's module may be gone already, and its finaliser would print an error.
        if not exiting():
            self.delete()
