"""Bound the posterior of each item's best reading."""

from contextlib import suppress

import numpy as np

from jointinf.engines import Goal
from jointinf.engines.pipeline import Pipeline
from jointinf.errors import TooLargeError
from jointinf.inputs.costs import Evidence
from jointinf.results.record import Record
from jointinf.runtime.arrays import Floats


def bounded(pipeline: Pipeline, chunk: Evidence, goal: Goal, tolerance: float) -> tuple[Record, Floats, Floats]:
    """For one chunk of items: the best readings, and a lower and an upper bound on each one's posterior."""
    with np.errstate(invalid="ignore"):
        with suppress(TooLargeError):
            if goal.unique is None:
                record, _, totals = pipeline.weigh(chunk)
                exact = np.nan_to_num(np.exp(np.minimum(0, record.score - totals)))
                return record, exact, exact
        # All readings together weigh at most the product of their rows' sums.
        record, batch = pipeline.answer_afresh(chunk, goal), pipeline.price(chunk)[1]
        sums = np.add.reduceat(np.exp(-batch.costs), pipeline.lowered.starts[:-1], axis=1)
        totals = (np.log(sums) * batch.observed + batch.peaks).sum(1)
        return record, np.nan_to_num(np.exp(np.minimum(0, record.score - totals))), (record.score > -np.inf) * 1.0
