"""Find backends by name, loading each on first use."""

from functools import cache
from pkgutil import resolve_name
from typing import Any

from jointinf.backend import Backend
from jointinf.deadline import holding_ctrl_c
from jointinf.errors import BackendError

GROUP = "jointinf.backends"
BUILT_IN = {
    "bestfirst": "jointinf.search.bestfirst:BestFirst",
    "cpsat": "jointinf_cpsat:CpSat",
    "rc2": "jointinf_rc2:RC2",
    "minizinc": "jointinf_minizinc:MiniZinc",
}


@cache
def adapter(name: str) -> Any:
    """The class registered under a name."""
    if (target := BUILT_IN.get(name) or _plugins().get(name)) is None:
        raise ValueError(f"There is no backend called {name!r}. Choose one of {', '.join(_names())}.")
    # A native module whose import is cut short may never load again in this process.
    with holding_ctrl_c():
        return resolve_name(target) if isinstance(target, str) else target.load()


def _plugins() -> dict[str, Any]:
    """The entry points of other packages. Their reader is slow to import, and the built-in backends do not need it."""
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=GROUP)}


def resolve(backend: str | Backend) -> Backend | None:
    """The adapter that `backend=` means; None for "auto"."""
    if isinstance(backend, str):
        return None if backend == "auto" else adapter(backend)()
    if isinstance(backend, type):
        raise TypeError(f"backend is the class {backend.__name__}. Pass an instance: {backend.__name__}().")
    if not isinstance(backend, Backend):
        raise TypeError(
            f"backend must be a name, such as 'auto', or an adapter with `name` and `compile(rules)`, not {backend!r}."
        )
    return backend


def available_backends() -> list[str]:
    """The names that `backend=` takes and that can run on this machine."""
    return [name for name in _names() if _runs(name)]


def _names() -> list[str]:
    return list(dict.fromkeys(["auto", *BUILT_IN, *sorted(_plugins())]))


def _runs(name: str) -> bool:
    try:
        resolve(name)
    except (ImportError, BackendError):
        return False
    return True
