"""A thread's scratch buffer, used again from call to call: page faults cost as much as a sweep over the pages."""

import threading

import numpy as np

from jointinf.runtime.arrays import Floats

KEPT_CELLS = 2**21
"""A larger table is made afresh. Pages that no table has used take no memory."""


class Room(threading.local):
    def __init__(self) -> None:
        cells = np.empty(KEPT_CELLS + 8)
        # Vector instructions are quickest from the start of a cache line.
        self._cells = cells[-cells.ctypes.data % 64 // 8 :]

    def table(self, rows: int, columns: int) -> Floats:
        """Valid until the thread's next call."""
        if rows * columns > KEPT_CELLS:
            return np.empty((rows, columns))
        return self._cells[: rows * columns].reshape(rows, columns)
