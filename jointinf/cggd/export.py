"""Write a trained net as one ONNX file."""

import io
import os
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from jointinf.runtime.files import write_atomically

from .running import device_of, forward, mode


def export_onnx(net: nn.Module, example: Tensor, path: str | os.PathLike[str]) -> Path:
    """Write the net, in evaluation mode, as a single ONNX file that takes any batch size.

    Args:
        net: The network. It is left as it was.
        example: A batch of inputs, with its leading batch axis. One sample is enough.
        path: The file to write. A failed export leaves an existing file untouched.

    Returns:
        The path, for `jointinf.OnnxClassifier(path, output="logits")`.
    """
    example = torch.as_tensor(example, device=device_of(net))
    model = io.BytesIO()
    with mode(net, training=False), warnings.catch_warnings():
        with torch.no_grad():
            forward(net, example)
        # torch deprecates this exporter, but its successor needs onnxscript.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            net,
            (example,),
            model,  # type: ignore[arg-type]
            input_names=["inputs"],
            output_names=["outputs"],
            dynamic_axes={"inputs": {0: "batch"}, "outputs": {0: "batch"}},
            dynamo=False,
        )
    write_atomically(path, model.getvalue())
    return Path(path)
