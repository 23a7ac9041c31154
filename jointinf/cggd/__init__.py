"""Train a torch network with constraints in place of a loss: Constraint Guided Gradient Descent.

The method is Van Baelen and Karsmakers' (Neurocomputing 2023, ESANN 2024).
"""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        'jointinf.cggd needs PyTorch. Install the extra: pip install "jointinf[cggd]"', name="torch"
    ) from error

from .constraints import ClassBounds, Constraint, Tolerance
from .export import export_onnx
from .gradient import step
from .history import Epoch, History
from .inequality import Inequality
from .measure import Satisfaction, satisfaction, satisfaction_ratio
from .training import fit

__all__ = [
    "ClassBounds",
    "Constraint",
    "Epoch",
    "History",
    "Inequality",
    "Satisfaction",
    "Tolerance",
    "export_onnx",
    "fit",
    "satisfaction",
    "satisfaction_ratio",
    "step",
]
