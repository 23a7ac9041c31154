"""Kernels: functions that are written once, and run interpreted until their work is worth loading Numba for.

Importing Numba and loading a kernel from its cache takes about half a second, and compiling one takes seconds.
"""

import threading
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar, cast

import numpy as np

from jointinf.deadline import holding_ctrl_c, off_the_clock

F = TypeVar("F", bound=Callable[..., Any])

PATIENCE = 0.1
"""Seconds that a kernel may spend in the interpreter, over all its calls, before the next one compiles it."""

LONGEST = 0.3
"""A single call that would take the interpreter longer is worth compiling for."""

_pending: list[tuple[Callable[..., Any], Callable[..., Any]]] = []
_lock = threading.Lock()


class Kernel(Generic[F]):
    """A decorator for a function of numbers and arrays. `plain` and `compiled()` must give the same answers."""

    def __init__(self, plain: F) -> None:
        self._source = plain
        # Compiled code never warns of an overflow or a division by zero.
        self.plain = np.errstate(all="ignore")(plain)
        self._compiled: F | None = None
        self._spent = 0.0

    def for_work(self, seconds: float) -> F:
        """The form to run now, for a call that would take about so long in the interpreter."""
        if self._compiled is None and self._spent <= PATIENCE and seconds <= LONGEST:
            self._spent += seconds
            return self.plain
        return self.compiled()

    def compiled(self) -> F:
        if self._compiled is None:
            self._compiled = _compile(self._source)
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
