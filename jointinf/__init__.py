"""The most likely classifier outputs that obey your rules: exact joint inference over CPMpy models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

try:
    import cpmpy as _  # noqa: F401
except ImportError as error:
    if "highs" not in str(error).lower():
        raise
    raise ImportError(
        "OR-Tools cannot load beside the installed highspy (1.15.1 clashes with it), and CPMpy imports both. "
        "Run: pip install 'highspy!=1.15.1'"
    ) from error

from jointinf.backend import Backend
from jointinf.errors import BackendError, NoSolutionError, TooLargeError
from jointinf.factors import Factor, Soft
from jointinf.frames import Frames
from jointinf.inputs.request import Options
from jointinf.labels import Labels
from jointinf.one_call import solve
from jointinf.problem import Problem, compile
from jointinf.ragged import posterior_ragged, solve_ragged
from jointinf.results.confidence import Confidence, Confidences
from jointinf.results.explanation import Explanation
from jointinf.results.posterior import Posterior, Posteriors
from jointinf.results.result import Correction, Result, Stats
from jointinf.results.results import Results
from jointinf.results.verdict import Reason, Status
from jointinf.runtime.registry import available_backends
from jointinf.scores import Scores
from jointinf.text import Text

if TYPE_CHECKING:
    from jointinf import fields, rules
    from jointinf.classifier import OnnxClassifier

__all__ = [
    "Backend",
    "BackendError",
    "Confidence",
    "Confidences",
    "Correction",
    "Explanation",
    "Factor",
    "Frames",
    "Labels",
    "NoSolutionError",
    "OnnxClassifier",
    "Options",
    "Posterior",
    "Posteriors",
    "Problem",
    "Reason",
    "Result",
    "Results",
    "Scores",
    "Soft",
    "Stats",
    "Status",
    "Text",
    "TooLargeError",
    "available_backends",
    "compile",
    "fields",
    "posterior_ragged",
    "rules",
    "solve",
    "solve_ragged",
]


def __getattr__(name: str) -> Any:
    """Load the parts that solving does not need on first use."""
    if name == "OnnxClassifier":
        return import_module("jointinf.classifier").OnnxClassifier
    if name in ("rules", "fields", "calibration", "cggd", "nn"):
        return import_module(f"jointinf.{name}")
    raise AttributeError(f"module 'jointinf' has no attribute {name!r}")
