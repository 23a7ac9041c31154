"""Run an ONNX classifier and hand its output over as scores."""

import math
import os
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from jointinf.labels import Labels
from jointinf.runtime.arrays import Bools, Floats, as_array
from jointinf.scores import Scores

if TYPE_CHECKING:
    from jointinf.calibration import Scaler

Shape = tuple[int, ...]
Classes = tuple[int | str, ...]

ROUNDING = 0.01
"""How far a probability or a row's sum may stray, which allows for half precision."""
FLOAT_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64", "tensor(float16)": "float16"}
INPUT_TYPES = {
    **FLOAT_TYPES,
    **{f"tensor({sign}int{bits})": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "tensor(bool)": "bool",
    "tensor(string)": "object",
}


class OnnxClassifier:
    """A classifier in an ONNX file, run on the CPU. It can be shared between threads, and pickles by path.

    Example:
        ```
        net = ji.OnnxClassifier("digits.onnx", output="logits")
        result = ji.solve(model, net.scores(images, values=range(10), observed=filled))
        ```

    Args:
        path: The `.onnx` file. The first axis of its inputs and its output is the batch, fixed or free.
        output: What the network emits, `"logits"` or `"probs"`. Output that contradicts it raises.
        calibration: A fitted scaler from `jointinf.calibration`, or the path of a saved one.
        multilabel: Each number that the network emits scores a Boolean of its own, as after a sigmoid.
        output_name: Which output holds the scores, if the network has several that could.
        threads: How many threads onnxruntime uses; by default one for each core.
        batch_size: How many inputs run at a time, if the network leaves that free.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        output: Literal["logits", "probs"],
        calibration: "Scaler | str | os.PathLike[str] | None" = None,
        multilabel: bool = False,
        output_name: str | None = None,
        threads: int | None = None,
        batch_size: int = 64,
    ) -> None:
        if output not in ("logits", "probs"):
            raise ValueError(f'output says what the network emits, "logits" or "probs", not {output!r}.')
        for name, count in ("threads", 1 if threads is None else threads), ("batch_size", batch_size):
            if not isinstance(count, Integral) or count < 1:
                raise ValueError(f"{name} is a whole number from 1 up, not {count!r}.")
        if multilabel and calibration is not None:
            raise ValueError("The scalers calibrate a softmax over classes, so multilabel=True takes none.")
        self.path = Path(path).resolve()
        self.output = output
        self.calibration = None if calibration is None else _fitted_scaler(calibration)
        self.multilabel = multilabel
        self._threads = threads
        self._inputs = [_Input.declared_by(node) for node in self._session.get_inputs()]
        self._output_name = _pick_output(self._session.get_outputs(), output_name)
        self._fixed_batch = next((port.batch for port in self._inputs if port.batch), None)
        self._batch_size = self._fixed_batch or batch_size

    def __repr__(self) -> str:
        return f"OnnxClassifier({str(self.path)!r}, output={self.output!r}, calibration={self.calibration!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_session"}

    @cached_property
    def classes(self) -> Classes | None:
        """Each column's label if the network emits dicts, as scikit-learn's exports do; otherwise None."""
        return self._run([port.blank(port.item) for port in self._inputs])[1]

    def logits(self, inputs: Any) -> Floats:
        """Return the float64 logits, calibrated if there is a scaler. Probabilities become their logarithm.

        Args:
            inputs: An array-like with any leading axes, which the result keeps. It is cast to the network's
                type but never rescaled. For a network with several inputs, a dict of them by name.
        """
        rows, ran, _ = self._evaluate(inputs, None)
        return _spread(self._to_logits(rows), ran)

    def scores(self, inputs: Any, *, values: Any = None, observed: Any = None, **options: Any) -> Scores:
        """Run the network and return its output as `Scores`.

        Args:
            inputs: As for `logits`.
            values: Each column's value, as in `Scores`. A network that emits dicts names its own columns:
                integers and digit strings need nothing, and other strings need a `Labels`.
            observed: As in `Scores`. Inputs that it turns off are not run and may hold anything.
            **options: Passed on to `Scores`, such as `floor`.
        """
        wanted = None if observed is None else as_array(observed)
        if wanted is not None and wanted.dtype != np.bool_:
            raise ValueError(f"observed must hold Booleans, not {wanted.dtype}; for instance, board != 0.")
        rows, ran, classes = self._evaluate(inputs, wanted)
        if classes is not None:
            values = _column_values(classes, values)
        options |= {"values": values, "observed": wanted}
        if self.output == "probs" and self.calibration is None:
            return Scores(_spread(rows, ran), **options)
        return Scores(logits=_spread(self._to_logits(rows), ran), **options)

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        if not self.path.is_file():
            raise FileNotFoundError(f"There is no ONNX file at {self.path}.")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._threads or 0
        # Its errors arrive as exceptions, so its own log would only repeat them.
        options.log_severity_level = 4
        try:
            return onnxruntime.InferenceSession(str(self.path), options, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise ValueError(f"onnxruntime cannot load {self.path}: {error}") from error

    def _evaluate(self, inputs: Any, observed: Bools | None) -> tuple[Floats, Bools, Classes | None]:
        """Return the checked output of the inputs that ran, their mask over the leading axes, and classes."""
        names = [port.name for port in self._inputs]
        named = inputs if isinstance(inputs, Mapping) else {names[0]: inputs}
        if set(named) != set(names):
            raise ValueError(f"The network's inputs are {names}. Pass a dict with an array for each of them.")
        arrays = [port.with_item_axes(named[port.name], observed) for port in self._inputs]
        shapes = [a.shape[: a.ndim - len(port.item)] for port, a in zip(self._inputs, arrays, strict=True)]
        if len(set(shapes)) > 1:
            raise ValueError(f"The inputs {names} must have the same leading axes, but have {shapes}.")
        ran = _inputs_to_run(shapes[0], observed)
        if not ran.any():
            # Only a run tells how many columns the network has.
            blanks = [port.blank(a.shape[ran.ndim :]) for port, a in zip(self._inputs, arrays, strict=True)]
            rows, classes = self._run(blanks)
            return rows[:0], ran, classes
        feeds = []
        for port, array in zip(self._inputs, arrays, strict=True):
            feeds.append(port.cast(array[ran], ran))
        rows, classes = self._run(feeds)
        self._check_output(rows, ran)
        return (rows.clip(0, 1) if self.output == "probs" else rows), ran, classes

    def _run(self, feeds: list[NDArray[Any]]) -> tuple[Floats, Classes | None]:
        total, parts, classes = len(feeds[0]), [], None
        for start in range(0, total, self._batch_size):
            size = self._fixed_batch or min(self._batch_size, total - start)
            # A fixed batch is filled up with copies of the last input.
            index = np.arange(start, start + size).clip(max=total - 1)
            batch = {port.name: feed[index] for port, feed in zip(self._inputs, feeds, strict=True)}
            try:
                (part,) = self._session.run([self._output_name], batch)
            except Exception as error:
                shapes = {name: array.shape for name, array in batch.items()}
                raise ValueError(f"{self.path.name} failed on inputs of shape {shapes}: {error}") from error
            if isinstance(part, list):
                classes = tuple(part[0])
                part = np.array([[row[label] for label in classes] for row in part])
            if part.shape[:1] != (size,):
                raise ValueError(
                    f"For {size} inputs, {self.path.name} emitted shape {part.shape}. Export it with the "
                    "batch as the first axis of its output."
                )
            parts.append(part)
        rows = np.concatenate(parts, dtype=np.float64)[:total]
        # A lone column is P(true), or its logit, which Scores takes without a class axis.
        return (rows[..., 0] if rows.ndim > 1 and rows.shape[-1] == 1 and not classes else rows), classes

    def _check_output(self, rows: Floats, ran: Bools) -> None:
        name = self.path.name
        _refuse(~(rows < np.inf), ran, f"{name} emitted NaN or +inf. Check that input's scale.")
        outside = (rows < -ROUNDING) | (rows > 1 + ROUNDING)
        if self.output == "probs":
            _refuse(outside, ran, f'{name} emitted numbers outside 0..1. Logits need output="logits".')
        if self.multilabel or rows.ndim == 1:
            return
        unnormalised = np.abs(rows.sum(-1) - 1) > ROUNDING
        if self.output == "probs":
            _refuse(
                unnormalised,
                ran,
                f"{name} emitted a row that does not sum to 1. The classes must be its last axis. Logits "
                "need "
                'output="logits", and a sigmoid for each label needs multilabel=True.',
            )
        elif not outside.any() and not unnormalised.any():
            raise ValueError(f'Every row that {name} emitted sums to 1, as probabilities do. Pass output="probs".')

    def _to_logits(self, rows: Floats) -> Floats:
        boolean = self.multilabel or rows.ndim == 1
        if self.output == "probs":
            with np.errstate(divide="ignore"):
                rows = np.log(rows) - np.log1p(-rows) if boolean else np.log(rows)
        if self.calibration is None:
            return rows
        if boolean:
            raise ValueError(
                f"{self.path.name} emits one number for each input, but the scalers calibrate a column for "
                "each class. Export the network with two columns."
            )
        calibrated: Floats = self.calibration.transform(rows)
        return calibrated


@dataclass(frozen=True)
class _Input:
    """One input as the network declares it. None stands for a free size."""

    name: str
    dtype: np.dtype[Any]
    batch: int | None
    item: tuple[int | None, ...]

    @classmethod
    def declared_by(cls, node: Any) -> "_Input":
        if node.type not in INPUT_TYPES or not node.shape:
            raise ValueError(
                f"The network's input {node.name!r} is a {node.type} of shape {node.shape}. Export it with "
                "inputs that are tensors of numbers or strings, whose first axis is the batch."
            )
        batch, *item = (size if isinstance(size, int) and size > 0 else None for size in node.shape)
        return cls(node.name, np.dtype(INPUT_TYPES[node.type]), batch, tuple(item))

    def blank(self, item: tuple[int | None, ...]) -> NDArray[Any]:
        shape = (1, *(size or 1 for size in item))
        return np.full(shape, "" if self.dtype == object else 0, self.dtype)

    def with_item_axes(self, data: Any, observed: Bools | None) -> NDArray[Any]:
        """Reshape to leading axes and then the declared ones, putting back omitted axes of size 1."""
        array = as_array(data)
        layouts = []
        for kept in self.item, tuple(size for size in self.item if size != 1):
            split = array.ndim - len(kept)
            tail = array.shape[split:]
            if split >= 0 and all(size in (None, actual) for size, actual in zip(kept, tail, strict=True)):
                free = (actual for size, actual in zip(kept, tail, strict=True) if size is None)
                layouts.append((array.shape[:split], tuple(size or next(free) for size in self.item)))
        if not layouts:
            raise ValueError(
                f"The network's input {self.name!r} takes items of shape {self.item}, after any leading "
                f"axes, but the array has shape {array.shape}. Reshape or transpose it; axes of size 1 may "
                "be left out."
            )
        # (1, 28, 28) could be one (1, 28, 28) item, but a batch must not lose its axis when it shrinks to 1.
        wanted = None if observed is None else observed.shape
        leading, item = min(layouts, key=lambda layout: (layout[0] != wanted, not layout[0]))
        return array.reshape(leading + item)

    def cast(self, items: NDArray[Any], ran: Bools) -> NDArray[Any]:
        """Convert to the declared type, keeping every value."""
        if self.dtype == object:
            return items.astype(str).astype(object)
        try:
            with np.errstate(invalid="ignore", over="ignore"):
                cast = items.astype(self.dtype, copy=False)
        except (TypeError, ValueError) as error:
            raise ValueError(f"The network's input {self.name!r} takes numbers: {error}") from error
        if self.dtype.kind != "f":
            _refuse(
                cast != items,
                ran,
                f"{self.name!r} takes {self.dtype}, which cannot hold its values. Pass whole numbers in that "
                "type's range, such as pixels from 0 to 255.",
            )
        elif sum(size != 1 for size in self.item) > 1:
            # In a table's row NaN is a missing value. In an image, ReLU and pooling could hide it.
            _refuse(~np.isfinite(cast), ran, "it holds NaN or infinity. Turn it off with observed=.")
            if items.dtype == np.uint8 and items.max() > 1:
                warnings.warn(
                    f"The network's input {self.name!r} takes floats and gets uint8 pixels from 0 to 255, "
                    "unscaled. Scale them as in training, such as images / 255, or cast them if 0 to 255 is "
                    "right.",
                    stacklevel=4,
                )
        return cast


def _fitted_scaler(calibration: Any) -> "Scaler":
    # Imported here, because it loads scipy.optimize.
    from jointinf.calibration import Scaler, load

    scaler = load(calibration) if isinstance(calibration, str | os.PathLike) else calibration
    if not isinstance(scaler, Scaler) or not scaler.fitted:
        raise ValueError(
            "calibration takes a fitted scaler, such as TemperatureScaling().fit(logits, labels), or the "
            f"path of a saved one, not {scaler!r}."
        )
    return scaler


def _pick_output(nodes: list[Any], name: str | None) -> str:
    """Find the scores by type: scikit-learn puts the predicted label first."""
    usable: list[str] = [n.name for n in nodes if n.type in FLOAT_TYPES or n.type.startswith("seq(map(")]
    if name in usable or (name is None and len(usable) == 1):
        return name or usable[0]
    found = {node.name: node.type for node in nodes}
    advice = f"Pass one of {usable} as output_name." if usable else "Export it with its scores."
    raise ValueError(f"Cannot tell which output holds the scores; the network's are {found}. {advice}")


def _inputs_to_run(leading: Shape, observed: Bools | None) -> Bools:
    if observed is None:
        return np.ones(leading, dtype=np.bool_)
    if observed.shape[: len(leading)] != leading:
        raise ValueError(f"observed has shape {observed.shape}, but the inputs' leading axes are {leading}.")
    # One input may score several variables, as a sentence does its tokens.
    return np.asarray(observed.reshape(*leading, math.prod(observed.shape[len(leading) :])).any(-1))


def _spread(rows: Floats, ran: Bools) -> Floats:
    spread = np.zeros(ran.shape + rows.shape[1:])
    spread[ran] = rows
    return spread


def _refuse(bad: NDArray[Any], ran: Bools, problem: str) -> None:
    """Raise for the first input with a bad entry, naming its place among the caller's leading axes."""
    if bad.any():
        where = np.argwhere(ran)[np.argwhere(bad)[0, 0]].tolist()
        raise ValueError(f"Input {where}: {problem}" if where else f"The input: {problem}")


def _column_values(classes: Classes, values: Any) -> list[int]:
    """Tie the labels of a dict output to integers by what they say, never by where they stand."""
    names = [str(label) for label in classes]
    if isinstance(values, Labels):
        if set(names) <= set(values.names):
            return [values[name] for name in names]
        if isinstance(classes[0], str):
            missing = [name for name in names if name not in values.names]
            raise ValueError(f"The network's classes {missing} are not among the labels {values.names}.")
        values = None
    if not all(re.fullmatch(r"[-+]?[0-9]+", name) for name in names):
        raise ValueError(
            f"The network's classes are the strings {names}. Give them their integers by name: values=ji.Labels([...])."
        )
    own = [int(name) for name in names]
    if values is not None and list(values) != own:
        raise ValueError(f"The network labels its columns {own}, but values is {values}. Leave values out.")
    return own
