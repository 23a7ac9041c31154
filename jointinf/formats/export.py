"""Write one item as a self-contained file, with the map back to the user's names in its comments."""

import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jointinf.engines import Goal
from jointinf.engines.pipeline import Pipeline
from jointinf.formats import mzn, wcnf
from jointinf.inputs.costs import Evidence
from jointinf.model.form import Rules
from jointinf.model.objective import Batch
from jointinf.optimiser import FIRST_CAP, Query, integer_weights
from jointinf.passes.choices import Listing
from jointinf.results.result import Context, Result
from jointinf.runtime.files import write_atomically
from jointinf.sat.cnf import Cnf

_TOO_MANY_CLAUSES = "Narrow the domains. A .mzn file needs no clauses, if the numbers fit 32 bits."

ANY_SOLUTION = 5.0
"""Seconds in which to look for a solution whose cost caps the huge ones, if the call sets no time limit."""


def export(path: str | os.PathLike[str], pipeline: Pipeline, evidence: Evidence, goal: Goal, context: Context) -> None:
    """Write one item in the format that the path's suffix names."""
    if goal.unique is not None:
        raise ValueError("Neither WCNF nor MiniZinc can express unique, which needs a loop around the solver.")
    rules, batch, shown, strings = pipeline.lowered, pipeline.price(evidence)[1], pipeline.numbers, {}
    if evidence.choices:
        # A file holds as many of a text's strings as it takes to prove the optimum.
        listing = Listing(pipeline.choosing.lister, pipeline.with_menus(evidence, goal)[1])
        rules, batch = listing.rules, listing.batch(batch, closed=True)
        strings = {at: menu.keys for at, menu in enumerate(listing.menus) if menu.is_text}
        shown = [*strings, *[variable + listing.shift for variable in shown]]

    def some_cost() -> float:
        result = Result(context, pipeline.answer(evidence, Goal(time_limit=goal.time_limit or ANY_SOLUTION)))
        return float(batch.peaks.sum()) - result.score if result else math.inf

    _write(path, rules, batch, shown, some_cost, strings)


def _write(
    path: str | os.PathLike[str],
    rules: Rules,
    batch: Batch,
    shown: Sequence[int],
    some_cost: Callable[[], float],
    strings: Mapping[int, Sequence[Any]],
) -> None:
    """The comments list the variables in `shown`; for the index of a text, with the `strings` that it counts.

    `some_cost` gives the cost of any solution, or infinity; it is asked only if some costs are huge.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (".wcnf", ".mzn"):
        raise ValueError(f"export writes .wcnf or .mzn files, so it cannot tell what {os.fspath(path)!r} should be.")
    item, hopeless = batch.item(0), batch.peaks[0] == -math.inf
    forbidden = (item.costs == math.inf) | hopeless[rules.owners]
    costs = np.where(forbidden, 0.0, item.costs)
    # No optimum pays more than a known solution does, so a cap above that leaves every optimum as it is.
    cap = some_cost() + 1 if costs.max(initial=0) > FIRST_CAP else math.inf
    # A .mzn file names no solver, so its costs must fit both of the usual ones.
    capacity = mzn.CHUFFED if suffix == ".mzn" else 2**62 // max(rules.sizes[: rules.n_scorable], default=1)
    weights, scale = integer_weights(rules, costs, cap, capacity)
    query = Query(weights, forbidden, item.given, [])

    places: list[dict[str, Any]]
    if suffix == ".mzn":
        model = mzn.rules_text(rules, mzn.GECODE, "Narrow the domains, or export a .wcnf file.")
        mark, body = "%", model + mzn.query_text(rules, query)
        places = [{"answer": variable} for variable in shown]
    else:
        cnf = Cnf(rules, advice=_TOO_MANY_CLAUSES)
        mark, body = "c", wcnf.text(cnf, query)
        places = [wcnf.where(cnf, variable) for variable in shown]
    offset = float(batch.peaks[0][~hopeless].sum())
    header: list[tuple[str, Any]] = [
        ("jointinf", {"offset": offset, "scale": scale, "tolerance": len(item.observed) / scale})
    ]
    for variable, place in zip(shown, places, strict=True):
        place |= {"strings": strings[variable]} if variable in strings else {}
    header += [("variable", {"name": rules.names[v], **place}) for v, place in zip(shown, places, strict=True)]
    # JSON escapes quotes, line breaks and all that is not ASCII, so a name cannot leave its comment.
    comments = "".join(f"{mark} {kind} {json.dumps(fields)}\n" for kind, fields in header)
    write_atomically(path, (comments + body).encode("ascii"))
