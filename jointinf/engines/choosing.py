"""Solve items that have choices: texts, and candidates in wide domains."""

from typing import TYPE_CHECKING

import numpy as np

from jointinf.engines import Goal
from jointinf.engines.lone import lone
from jointinf.inputs.costs import Evidence
from jointinf.results.record import Record
from jointinf.runtime.arrays import Floats

if TYPE_CHECKING:
    from jointinf.engines.pipeline import Pipeline


class Choosing:
    def __init__(self, pipeline: "Pipeline") -> None:
        if pipeline.rules.n_user:
            raise NotImplementedError
        self.pipeline = pipeline

    def answer(self, evidence: Evidence, goal: Goal) -> Record:
        return lone(evidence, goal)[0]

    def bounded(self, evidence: Evidence, goal: Goal, tolerance: float) -> tuple[Record, Floats, Floats]:
        record, bounds = lone(evidence, goal, tolerance)
        return record, *np.array(bounds).reshape(-1, 2).T
