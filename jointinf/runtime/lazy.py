"""A value that is built once, on first use, however many threads ask."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from jointinf.deadline import Deadline
from jointinf.runtime.background import by

T = TypeVar("T")


class Lazy(Generic[T]):
    """Holds what `build` returns. If that raises, the next call tries again."""

    def __init__(self, build: Callable[[], T]) -> None:
        self._build = build
        self._built: list[T] = []
        self._lock = threading.Lock()

    def get(self) -> T:
        if not self._built:
            with self._lock:
                if not self._built:
                    self._built.append(self._build())
        return self._built[0]

    def by(self, deadline: Deadline) -> T:
        """As `get`, but raises `TimeUp` at the deadline, while the building goes on."""
        return self._built[0] if self._built else by(deadline, self.get)
