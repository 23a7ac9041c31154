"""Kernels: functions that are written once, and run interpreted until their work is worth loading Numba for.

Importing Numba and loading a kernel from its cache takes about half a second, and compiling one takes seconds.
"""

import threading
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar, cast

import numpy as np

from jointinf.deadline import holding_ctrl_c, off_the_clock

F = TypeVar("F", bound=Callable[..., Any])

PATIENCE = 0.3
"""Seconds that all kernels together may spend in the interpreter. Callers' estimates run low, so this is about what
loading Numba takes: no program loses more than twice what it would by the better choice."""

FOLLOWING = 0.02
"""Once Numba is loaded, another kernel comes from its cache in about this time."""

_pending: list[tuple[Callable[..., Any], Callable[..., Any]]] = []
_lock = threading.Lock()


class Kernel(Generic[F]):
    """A decorator for a function of numbers and arrays. `plain` and `compiled()` must give the same answers."""

    _spent_by_all, _loaded = 0.0, False

    def __init__(self, plain: F) -> None:
        self._source = plain
        # Compiled code never warns of an overflow or a division by zero.
        self.plain = np.errstate(all="ignore")(plain)
        self._compiled: F | None = None
        self._spent = 0.0

    def for_work(self, seconds: float) -> F:
        """The form to run now, for a call that would take about so long in the interpreter."""
        if self._compiled is None:
            self._spent += seconds
            Kernel._spent_by_all += seconds
            if self._spent <= FOLLOWING or (Kernel._spent_by_all <= PATIENCE and not Kernel._loaded):
                return self.plain
        return self.compiled()

    def compiled(self) -> F:
        if self._compiled is None:
            self._compiled, Kernel._loaded = _compile(self._source), True
        return self._compiled


def subroutine(function: F) -> F:
    """Let kernels call a function. Keep it in their file: Numba's cache notices changes to no other."""
    _pending.append((function, function))
    return function


@holding_ctrl_c()  # Numba never recovers from an import or a compilation that is cut short.
@off_the_clock()
def _compile(plain: F) -> F:
    import numba
    from numba.extending import overload

    options = {"nogil": True, "error_model": "numpy"}
    with _lock:
        while _pending:
            function, body = _pending.pop()
            overload(function, options, strict=False)(lambda *_, body=body: body)
    try:
        compiled = numba.njit(cache=True, **options)(plain)
    except RuntimeError:  # No folder can hold the cache, as in a read-only install with no home.
        compiled = numba.njit(**options)(plain)
    # It compiles at the first call with each kind of arguments.
    compiled.compile = holding_ctrl_c()(off_the_clock()(compiled.compile))
    return cast(F, compiled)


def lanes(start: int, stop: int) -> Iterable[Any]:
    """A loop whose turns are independent. The interpreter takes them all at once, as one slice."""
    return (slice(start, stop),)


def fold(ufunc: Any, table: Any, row: Any, column: int, value: Any) -> None:
    """Combine a value into an entry of a table, which several lanes may do to the same entry."""
    if isinstance(row, int):
        table[row, column] = ufunc.reduce(value, initial=table[row, column])
    else:
        ufunc.at(table[:, column], row, value)


def _fold_one(ufunc: Any, table: Any, row: Any, column: int, value: Any) -> None:
    table[row, column] = ufunc(table[row, column], value)


_pending += [(lanes, lambda start, stop: range(start, stop)), (fold, _fold_one)]
