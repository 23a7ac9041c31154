"""Kernels: functions that are written once, and run interpreted until their work is worth loading Numba for.

Importing Numba and loading a kernel from its cache takes about half a second, and compiling one takes seconds.
"""

import threading
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

PATIENCE = 0.1
"""Seconds that a kernel may spend in the interpreter, over all its calls."""

_pending: list[tuple[Callable[..., Any], Callable[..., Any]]] = []
_lock = threading.Lock()


class Kernel(Generic[F]):
    """A decorator for a function of numbers and arrays. `plain` and `compiled()` must give the same answers."""

    def __init__(self, plain: F) -> None:
        self.plain = plain
        self._compiled: F | None = None
        self._spent = 0.0

    def for_work(self, seconds: float) -> F:
        """The form to run now, for a call that would take about so long in the interpreter."""
        self._spent += seconds
        return self.plain if self._compiled is None and self._spent <= PATIENCE else self.compiled()

    def compiled(self) -> F:
        if self._compiled is None:
            self._compiled = _compile(self.plain)
        return self._compiled


def subroutine(function: F) -> F:
    """Let kernels call a function. Keep it in their file: Numba's cache notices changes to no other."""
    _pending.append((function, function))
    return function


def _compile(plain: F) -> F:
    import numba
    from numba.extending import overload

    options = {"nogil": True, "error_model": "numpy"}
    with _lock:
        while _pending:
            function, body = _pending.pop()
            overload(function, options, strict=False)(lambda *_, body=body: body)
    compiled: F
    try:
        compiled = numba.njit(cache=True, **options)(plain)
    except RuntimeError:  # No folder can hold the cache, as in a read-only install with no home.
        compiled = numba.njit(**options)(plain)
    return compiled


def lanes(start: int, stop: int) -> Iterable[Any]:
    """A loop whose turns are independent. The interpreter takes them all at once, as one slice."""
    return (slice(start, stop),)


def fold(ufunc: Any, array: Any, at: Any, value: Any) -> None:
    """`array[at] = ufunc(array[at], value)`, which several lanes may do to one entry."""
    ufunc.at(array, at, value)


def _fold_one(ufunc: Any, array: Any, at: Any, value: Any) -> None:
    array[at] = ufunc(array[at], value)


_pending += [(lanes, lambda start, stop: range(start, stop)), (fold, _fold_one)]
