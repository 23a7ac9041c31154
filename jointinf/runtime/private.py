"""The private names and inner workings of joblib and Numba in use. tests/test_dependencies.py guards them."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

NO_REFERENCE_COUNTS = {"_nrt": False}
"""Numba's option for code that allocates nothing. Its subroutines inherit it."""


def own_pool() -> Any:
    """The joblib backend in force; for Dask, a twin of it that serves one batch alone."""
    import joblib

    pool = joblib.parallel.get_active_backend()[0]
    if type(pool).__name__ != "DaskDistributedBackend":
        return pool

    class Reporting(type(pool)):  # type: ignore[misc]
        """joblib's own never calls back for a task whose worker died, and would wait for ever."""

        def submit(self, task: Any, callback: Callable[[Any], None]) -> Future[Any]:
            def report(done: Future[Any]) -> None:
                if (error := done.exception()) is not None:
                    callback(error)

            future: Future[Any] = super().submit(task, callback)
            future.add_done_callback(report)
            return future

    # A Dask backend holds the state of one call, so the first batch to end would stop any other's collecting.
    return Reporting(client=pool.client, wait_for_workers_timeout=pool.wait_for_workers_timeout, **pool.submit_kwargs)
