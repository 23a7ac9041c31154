"""Train a torch network through the rules: differentiable log-probabilities of what the rules and labels allow."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError('jointinf.nn needs PyTorch: pip install "jointinf[nn]"', name="torch") from error

from jointinf.nn.losses import log_evidence, log_prob

__all__ = ["log_evidence", "log_prob"]
