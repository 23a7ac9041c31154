"""`solve`: one call for one item, with a cache of compiled models behind it."""

import hashlib
import pickle
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Unpack

import cpmpy as cp

from jointinf.backend import Backend
from jointinf.factors import Factor, listed_factors
from jointinf.inputs.forms import Pair, pairs
from jointinf.inputs.request import Options, Parsed
from jointinf.labels import labels_of
from jointinf.model.catalogue import check_variables, named_array
from jointinf.model.members import flatten
from jointinf.model.snapshot import check_model, model_variables
from jointinf.model.variants import Variants
from jointinf.problem import Problem, compile, refuse_misplaced_text
from jointinf.results.result import Result
from jointinf.runtime.registry import resolve
from jointinf.text import Text

CACHED = 16
"""How many models, and how many compiled forms of each, `solve` remembers."""

ALWAYS_SCORABLE = 16
"""`solve` compiles for all variables this small, so that items may score any of them."""

ALIKE_SCORABLE = 512
"""Up to this size it also compiles for all variables with the same bounds as a scored one."""

_models: OrderedDict[Hashable, "_Known"] = OrderedDict()
_lock = threading.Lock()


class _Known:
    """What `solve` remembers of a model's content."""

    def __init__(self, model: Any, factors: tuple[Factor, ...]) -> None:
        variables = model_variables(model, factors)
        self.names = {variable.name for variable in variables}
        self.array = named_array(variables)
        self.problems: OrderedDict[Hashable, Problem] = OrderedDict()


def solve(
    model: Any, probs: Any, *, factors: Any = None, backend: str | Backend = "auto", **options: Unpack[Options]
) -> Result:
    """The most likely assignment that obeys a model's rules.

    The compiled model is cached by its content, so a loop over items is fast and an edit is never missed.

    Args:
        model: A `cpmpy.Model` with no objective. It is not changed. Or a `Text`, and then `probs` is its scores.
        probs: `{variable: row}`, a pair `(variables, scores)` or a list of pairs; or scores alone if the
            model's variables are exactly one named array.
        factors: A list of `Factor` and `Soft` objects, whose weights add to each reading's score.
        backend: A name from `available_backends()`, or an adapter instance.
        **options: `unique`, `given`, `weights`, `top_k`, `time_limit` and `max_rounds`; see `Options`.

    Example:
        >>> import cpmpy as cp
        >>> x, y = cp.intvar(0, 1, name="x"), cp.intvar(0, 1, name="y")
        >>> solve(cp.Model(x != y), {x: [0.6, 0.4], y: [0.7, 0.3]}).value([x, y]).tolist()
        [1, 0]
    """
    called = time.perf_counter()
    if isinstance(model, Text):
        lone = (model, backend) if factors is None and isinstance(backend, str) else None
        alone: Problem = _remember(_models, lone, lambda: compile(model, factors=factors, backend=backend))
        return alone.solve(probs, **options)
    if not isinstance(model, cp.Model):
        refuse_misplaced_text(model)
    check_model(model)
    adapter, listed = resolve(backend), listed_factors(factors)
    known = _remember(_models, _content(model, listed, adapter), lambda: _Known(model, listed))
    found = pairs(probs, "probs")
    if found is None:
        found = [Pair(*flatten(_whole(known, "probs")), probs)]
    if isinstance(options.get("given"), zip):
        options["given"] = list(options["given"])
    if options.get("given") is not None and pairs(options["given"], "given") is None:
        options["given"] = (_whole(known, "given"), options["given"])
    scored = [member for pair in found for member in pair.members]
    texts = [member for member in scored if isinstance(member, Text)]
    variables = [member for member in scored if not isinstance(member, Text)] if texts else scored
    if options.get("given") is not None:
        facts = [member for pair in pairs(options["given"], "given") or () for member in pair.members]
        texts = list(dict.fromkeys(texts + [member for member in facts if isinstance(member, Text)]))
    try:
        loose = [v for v in variables if v.name not in known.names or v.ub - v.lb >= ALIKE_SCORABLE]
        wide = frozenset([(v.lb, v.ub) for v in variables if ALWAYS_SCORABLE <= v.ub - v.lb < ALIKE_SCORABLE])
    except AttributeError:
        check_variables(variables)
        raise

    def build() -> Problem:
        start = time.perf_counter()
        once = [*{v.name: v for v in loose}.values(), *texts]
        flat = Variants(model, once, listed, lambda v: v.ub - v.lb < ALWAYS_SCORABLE or (v.lb, v.ub) in wide)
        return Problem(flat, None, adapter, time.perf_counter() - start)

    key = wide, tuple([(v.name, v.lb, v.ub, v.is_bool(), labels_of(v)) for v in loose]), *texts
    problem: Problem = _remember(known.problems, key, build)
    return problem.solve(Parsed(found, listed, scored, called), **options)


def _content(model: Any, factors: tuple[Factor, ...], adapter: Backend | None) -> Hashable:
    """A digest of all that compiling reads. Weights are read for each call, so they are no part of it."""
    content = model.constraints, [factor.scope.arguments for factor in factors], adapter
    try:
        # A class pickles as its name, and one of that name may have been defined again since.
        return hashlib.sha256(pickle.dumps(content, pickle.HIGHEST_PROTOCOL)).digest(), id(type(adapter))
    except (pickle.PicklingError, AttributeError, TypeError, RecursionError):
        return None


def _remember(cache: OrderedDict[Hashable, Any], key: Hashable, build: Callable[[], Any]) -> Any:
    """The entry for a key, built if need be. What has no key is not kept."""
    with _lock:
        if key in cache:
            cache.move_to_end(key)
            return cache[key]
    entry = build()
    with _lock:
        if key is not None:
            cache[key] = entry
        if len(cache) > CACHED:
            cache.popitem(last=False)
    return entry


def _whole(known: _Known, what: str) -> Any:
    if known.array is None:
        raise ValueError(
            f"The model's variables are not exactly one named array, so it is unclear which of them {what} is "
            f"about. Use the pair form: {what}=(variables, array)."
        )
    return known.array
