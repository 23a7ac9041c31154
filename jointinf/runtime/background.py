"""Work that cannot stop at a deadline runs on a thread, and its caller stops waiting instead.

The work goes on to its end, so what it builds or compiles is there for later calls.
"""

import math
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

from jointinf.deadline import POLL, Deadline, TimeUp, holding_ctrl_c

T = TypeVar("T")

GRACE = 0.1
"""Seconds past a deadline that it is worth waiting for something without which there is little to show."""

SWITCH = 1e-4
"""Python's switch interval while a job runs that nobody waits for. At the usual 5 ms, each NumPy call of the other
threads would wait so long to get the GIL back."""

_running: set["Job[object]"] = set()
_usual: list[float] = []
_lock = threading.Lock()


class Job(Generic[T]):
    """Its thread is no daemon, as LLVM and the solvers may crash if Python ends under them."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._outcome: Future[T] = Future()
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(work,), name="jointinf-background", daemon=False)
        with holding_ctrl_c():
            with _lock:
                _running.add(self)  # type: ignore[arg-type]
            try:
                self._thread.start()
            except RuntimeError:  # No thread can start, as while Python ends.
                self._run(work)

    def _run(self, work: Callable[[], T]) -> None:
        try:
            self._outcome.set_result(work())
        except BaseException as error:
            self._outcome.set_exception(error)
        with _lock:
            _running.discard(self)
            if _usual and not _running:
                sys.setswitchinterval(_usual.pop())
        self._ended.set()

    def result(self, deadline: Deadline) -> T:
        """What the work returned or raised. Raises `TimeUp` if it is still going at the deadline."""
        while not self._ended.wait(min(POLL, deadline.remaining())):
            if not deadline.remaining():
                with _lock:
                    if _running and not _usual:
                        _usual.append(sys.getswitchinterval())
                        sys.setswitchinterval(min(_usual[0], SWITCH))
                raise TimeUp
        return self._outcome.result()


def by(deadline: Deadline, work: Callable[[], T]) -> T:
    """The result of some work, or `TimeUp` at the deadline. Without a limit there is no thread."""
    return work() if deadline.remaining() == math.inf else Job(work).result(deadline)


def graced(deadline: Deadline) -> Deadline:
    """A little later, however long ago the deadline has passed."""
    return Deadline(deadline.remaining() + GRACE)


def _finish() -> None:
    """A forked child would inherit modules half imported, and locks held by threads that are gone."""
    jobs = list(_running)
    if all(job._thread is not threading.current_thread() for job in jobs):
        for job in jobs:
            job._ended.wait()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_finish)
