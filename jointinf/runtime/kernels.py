"""Kernels: functions that are written once, and run interpreted until their work is worth loading Numba for.

Importing Numba and loading a kernel from its cache takes about half a second, and compiling one takes seconds.
Numba never recovers from either being cut short. So both happen on a thread, which outlives a call that a time limit
or Ctrl-C ends, and a later call finds the kernel ready.
"""

import math
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any, Generic, TypeVar, cast

import numpy as np

from jointinf.deadline import Deadline, TimeUp
from jointinf.runtime.background import Job
from jointinf.runtime.private import NO_REFERENCE_COUNTS

F = TypeVar("F", bound=Callable[..., Any])

PATIENCE = 0.3
"""Seconds that all kernels together may spend in the interpreter. Callers' estimates run low, so this is about what
loading Numba takes: no program loses more than twice what it would by the better choice."""

FOLLOWING = 0.02
"""Once Numba is loaded, another kernel comes from its cache in about this time."""

OVERRUN = 0.15
"""Seconds by which a call in the interpreter may be expected to end after its deadline."""

_pending: list[tuple[Callable[..., Any], Callable[..., Any]]] = []
_lock = threading.Lock()


class _Missing(Exception):
    """The kernel is not yet compiled for such arguments."""


def _missing(*_: Any) -> Any:
    raise _Missing


class Kernel(Generic[F]):
    """A decorator for a function of numbers and arrays. `plain` and `compiled()` must give the same answers."""

    _spent_by_all, loaded = 0.0, False

    def __init__(self, plain: F, allocates: bool = True) -> None:
        """One that makes no array need not count references, which halves the time of calls between subroutines."""
        self._source, self._options = plain, {} if allocates else NO_REFERENCE_COUNTS
        # Compiled code never warns of an overflow or a division by zero.
        self.plain = np.errstate(all="ignore")(plain)
        self._dispatcher: Any = _missing
        self._compile: Callable[[Any], Any] = _missing
        self._wanted, self._spent = False, 0.0
        self._job: Job[bool] | None = None

    def for_work(self, seconds: float, deadline: Deadline | None = None) -> F:
        """The form to run now, for a call that would take about so long in the interpreter.

        It raises `TimeUp` if the interpreter is too slow for the deadline, and the compiled form comes too late.
        """
        if not self._wanted:
            self._spent += seconds
            Kernel._spent_by_all += seconds
            if self._spent <= FOLLOWING or (Kernel._spent_by_all <= PATIENCE and not Kernel.loaded):
                return self.plain
        compiled = self.compiled()
        if deadline is None or deadline.remaining() == math.inf:
            return compiled
        return cast(F, partial(self._in_time, seconds, deadline))

    def turn(self, seconds: float, deadline: Deadline, arguments: Sequence[Any], pace: Any, brief: Any) -> Any:
        """Run a kernel whose last argument says how far to go: `pace`, or in the interpreter `brief`."""
        run = self.for_work(seconds, deadline)
        if isinstance(run, partial):
            return run(*arguments, pace, instead=(*arguments, brief))
        return run(*arguments, brief if run is self.plain else pace)

    def compiled(self) -> F:
        """The compiled form. Its first call with each kind of arguments waits for Numba, however long that takes."""
        self._wanted = Kernel.loaded = True
        return cast(F, self._patiently)

    def ready(self, deadline: Deadline, *example: Any, cached_only: bool = False) -> bool | None:
        """Wait, until the deadline at most, for `compiled()` to take such arguments at once. Whether it does.

        With `cached_only` it is not compiled, and the answer is None if Numba's cache lacks it.
        """
        self.compiled()
        while self._dispatcher is _missing or _signature(example) not in self._dispatcher.signatures:
            job = self._job = self._job or Job(partial(self._load, example, cached_only))
            try:
                found = job.result(deadline)
            except TimeUp:
                return False
            except Exception:
                self._job = None
                raise
            self._job = None
            if cached_only and not found:
                return None
        return True

    def _patiently(self, *arguments: Any) -> Any:
        try:
            return self._dispatcher(*arguments)
        except _Missing:
            pass
        self.ready(Deadline(), *arguments)
        return self._dispatcher(*arguments)

    def _in_time(self, seconds: float, deadline: Deadline, *arguments: Any, instead: Sequence[Any] = ()) -> Any:
        with suppress(_Missing):
            return self._dispatcher(*arguments)
        # The interpreter shares the GIL with the thread that compiles, and so takes twice as long.
        spare = deadline.remaining() + OVERRUN - 2 * seconds
        wait = deadline if spare < 0 else Deadline(min(seconds - FOLLOWING, spare - OVERRUN))
        if self.ready(wait, *arguments):
            return self._dispatcher(*arguments)
        if spare < 0:
            raise TimeUp
        return self.plain(*(instead or arguments))

    def _load(self, example: Sequence[Any], cached_only: bool = False) -> bool:
        with _lock:
            if self._dispatcher is _missing:
                dispatcher = _dispatcher(self._source, self._options)
                # A call with a new kind of arguments would compile on the spot, whatever its deadline.
                self._compile, dispatcher.compile = dispatcher.compile, _missing
                self._dispatcher = dispatcher
            with suppress(_Missing), _refusing(self._dispatcher) if cached_only else nullcontext():
                self._compile(_signature(example))
                return True
            return False


def subroutine(function: F) -> F:
    """Let kernels call a function. Keep it in their file: Numba's cache notices changes to no other."""
    _pending.append((function, function))
    return function


def _signature(arguments: Sequence[Any]) -> tuple[Any, ...]:
    import numba

    return tuple(map(numba.typeof, arguments))


def _refusing(dispatcher: Any) -> AbstractContextManager[Any]:
    """Within it, a dispatcher that finds nothing in the cache raises `_Missing`."""
    from numba.core import event

    def on_start(_: Any, started: Any) -> None:
        if started.data["dispatcher"] is dispatcher:
            raise _Missing

    listener = type("Refusal", (event.Listener,), {"on_start": on_start, "on_end": lambda *_: None})
    return cast(AbstractContextManager[Any], event.install_listener("numba:compile", listener()))


def _dispatcher(plain: Callable[..., Any], own: dict[str, Any]) -> Any:
    import numba
    from numba.extending import overload

    options = {"nogil": True, "error_model": "numpy"}
    while _pending:
        function, body = _pending.pop()
        overload(function, options, strict=False)(lambda *_, body=body: body)
    try:
        return numba.njit(cache=True, **options, **own)(plain)
    except RuntimeError:  # No folder can hold the cache, as in a read-only install with no home.
        return numba.njit(**options, **own)(plain)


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
