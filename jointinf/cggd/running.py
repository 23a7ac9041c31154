"""Feed batches to a net on its own device, and leave its training mode as it was."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.masked import MaskedTensor

from .tensors import require_finite


def device_of(net: nn.Module) -> torch.device | None:
    """Where the net's first weight lives, or None if it has none."""
    return next((tensor.device for tensor in chain(net.parameters(), net.buffers())), None)


@contextmanager
def mode(net: nn.Module, *, training: bool) -> Iterator[None]:
    """Switch the net to training or evaluation for a while."""
    before = [(module, module.training) for module in net.modules()]
    net.train(training)
    try:
        yield
    finally:
        for module, was_training in before:
            module.training = was_training


def unpack(batch: Any, device: torch.device | None) -> tuple[Tensor, Tensor | None]:
    """Split a batch into inputs and targets, both on `device`."""
    parts = batch if isinstance(batch, list | tuple) else [batch]
    if len(parts) not in (1, 2) or not all(isinstance(part, Tensor) for part in parts):
        kinds = ", ".join(type(part).__name__ for part in parts[:4])
        raise TypeError(
            f"A batch is a pair of tensors (inputs, targets), or inputs alone; this one holds ({kinds}). "
            "Build the loader as DataLoader(TensorDataset(inputs, targets), batch_size=64)."
        )
    if any(isinstance(part, MaskedTensor) for part in parts):
        raise TypeError("A batch holds a MaskedTensor, but every sample in a batch counts. Leave the masked ones out.")
    return parts[0].to(device), parts[1].to(device) if len(parts) == 2 else None


def batches(net: nn.Module, loader: Iterable[Any]) -> Iterator[tuple[Tensor, Tensor | None]]:
    """One pass over the loader."""
    device, empty = device_of(net), True
    for batch in loader:
        empty = False
        yield unpack(batch, device)
    if empty:
        raise ValueError("The loader gave no batches. Check that it has data, and its drop_last setting.")


def forward(net: nn.Module, inputs: Tensor) -> Tensor:
    """Run the net. The outputs are finite, and no narrower than float32, in which bounds are compared."""
    outputs = net(inputs)
    if not isinstance(outputs, Tensor):
        raise TypeError(
            f"The net returned {type(outputs).__name__}, not a tensor. Wrap it in a module that returns "
            "the outputs to constrain."
        )
    if outputs.shape[:1] != inputs.shape[:1] or outputs.numel() == 0:
        raise ValueError(
            f"The net turned inputs of shape {tuple(inputs.shape)} into outputs of shape "
            f"{tuple(outputs.shape)}. Both must have one row for each sample, and at least one sample; "
            "look for a squeeze(), or a dataset passed in place of a loader."
        )
    require_finite(outputs, "The net's outputs", "Look for NaN in the inputs, or lower the learning rate.")
    return outputs.to(torch.promote_types(outputs.dtype, torch.float32))
