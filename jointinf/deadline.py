"""Limits on time and effort, and Ctrl-C, for every backend."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from types import FrameType
from typing import TypeVar

T = TypeVar("T")

POLL = 0.02
"""Seconds between two looks for a Ctrl-C."""

PATIENCE = 0.1
"""Seconds for which a solver that may be abandoned gets to stop."""


class TimeUp(Exception):
    """A solver stopped at its deadline, with nothing to show."""


class GaveUp(Exception):
    """A search used up the effort that it was allowed."""


class Deadline:
    """The moment at which work on one item must stop.

    Attributes:
        effort: Where searches take turns, the work that is left in this turn, in units of about a microsecond.
            It is counted and not timed, so that an item always ends the same way.
    """

    __slots__ = ("_at", "effort")

    def __init__(self, seconds: float | None = None) -> None:
        self._at = math.inf if seconds is None else time.monotonic() + seconds
        self.effort = math.inf

    def remaining(self) -> float:
        """Seconds left: infinite without a limit, and never negative."""
        return max(0.0, self._at - time.monotonic())

    def check(self) -> None:
        """Raise `TimeUp` once the moment has passed."""
        if time.monotonic() >= self._at:
            raise TimeUp

    def later(self, seconds: float) -> "Deadline":
        other = Deadline()
        other._at = self._at + seconds
        return other

    def shift(self, seconds: float) -> None:
        self._at += seconds


class _Holding:
    """A SIGINT handler that runs the program's own, and keeps what that raises."""

    def __init__(self, handler: Callable[[int, FrameType | None], object]) -> None:
        self.handler = handler
        self.raised: list[BaseException] = []

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self.handler(number, frame)
        except BaseException as error:
            self.raised.append(error)


@contextmanager
def holding_ctrl_c() -> Iterator[Sequence[BaseException]]:
    """Put off any Ctrl-C until the block ends, so that none can cut its cleaning up short. Yields those that wait."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield ()
        return
    holding = handler if isinstance(handler, _Holding) else _Holding(handler)
    try:
        signal.signal(signal.SIGINT, holding)
        yield holding.raised
    finally:
        # The program's handler may have put another in its place.
        if signal.getsignal(signal.SIGINT) is holding:
            signal.signal(signal.SIGINT, handler)
        if holding.raised:
            raise holding.raised[0] from None


def with_one_ctrl_c(work: Callable[[], T]) -> T:
    """Run Python code that cleans up after a Ctrl-C, and keep any later one from cutting that short."""
    with holding_ctrl_c() as pressed:
        holding = signal.getsignal(signal.SIGINT)
        if not isinstance(holding, _Holding) or holding.raised is not pressed:
            return work()

        def first(number: int, frame: FrameType | None) -> None:
            holding(number, frame)
            if pressed:
                signal.signal(signal.SIGINT, holding)
                raise pressed[0]

        try:
            signal.signal(signal.SIGINT, first)
            if pressed:
                raise pressed[0]
            return work()
        finally:
            if signal.getsignal(signal.SIGINT) is first:
                signal.signal(signal.SIGINT, holding)


def interruptible(work: Callable[[], T], stop: Callable[[], object], deadline: Deadline, abandon: bool = False) -> T:
    """Run native code on a thread, and call `stop` at the deadline or on Ctrl-C, again and again until it ends.

    However many Ctrl-Cs come, this returns or raises only once `work` has ended. But with `abandon`, work that is slow
    to stop is left to end by itself, and `TimeUp` is raised: nothing that it uses may then be used again.
    """
    outcome: Future[T] = Future()
    ended = threading.Event()

    def run() -> None:
        try:
            if outcome.set_running_or_notify_cancel():
                outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)
        ended.set()

    def stopped(patience: Deadline) -> bool:
        # A solver may miss a request that comes before it has started, so ask until it ends.
        while not outcome.cancel() and not ended.is_set():
            if not patience.remaining():
                return False
            stop()
            ended.wait(0.01)
        return True

    with holding_ctrl_c() as pressed:
        try:
            threading.Thread(target=run, name="jointinf", daemon=True).start()
            while not ended.wait(min(POLL, deadline.remaining())) and deadline.remaining() and not pressed:
                pass
        finally:
            if not ended.is_set() and not stopped(Deadline(PATIENCE if abandon else None)):
                # Python waits for this thread before it ends, as a solver may crash if it ends under it.
                threading.Thread(target=stopped, args=(Deadline(),), name="jointinf-stop", daemon=False).start()
    if outcome.cancelled() or not outcome.done():
        raise TimeUp
    return outcome.result()
