"""`OnnxClassifier`: run the network in batches, check what it emits, and calibrate it."""

import math
import os
import re
from collections.abc import Iterator
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jointinf.classifier.outputs import Classes, as_tensor, batch_axes, pick_output, without_spare_axes
from jointinf.classifier.ports import Input, by_name, refuse
from jointinf.frames import Frames
from jointinf.labels import Labels
from jointinf.runtime.arrays import Bools, Floats, Ints, as_array
from jointinf.runtime.indexes import require_one_order
from jointinf.scores import Scores

if TYPE_CHECKING:
    from jointinf.calibration import Scaler

Shape = tuple[int, ...]

ROUNDING = 0.01
"""How far a probability or a row's sum may stray, which allows for half precision."""


class OnnxClassifier:
    """A classifier in an ONNX file, run on the CPU. It can be shared between threads, and pickles by path.

    Example:
        ```
        net = ji.OnnxClassifier("digits.onnx", output="logits")
        result = ji.solve(model, net.scores(images, values=range(10), observed=filled))
        ```

    Args:
        path: The `.onnx` file. The first axis of its inputs is the batch, fixed or free.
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
        self._inputs = [Input.declared_by(node) for node in self._session.get_inputs()]
        self._output_name = pick_output(self._session.get_outputs(), output_name)
        self._fixed_batch = next((port.batch for port in self._inputs if port.batch), None)
        self._batch_size = self._fixed_batch or batch_size
        self._batch_axis: int | None = None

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
                type but never rescaled. For a network with several inputs, a dict or a table of them by name.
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
        rows, ran, classes = self._evaluate(inputs, observed)
        if classes is not None:
            values = _column_values(classes, values)
        options |= {"values": values, "observed": None if observed is None else _flags(observed)}
        if self.output == "probs" and self.calibration is None:
            return Scores(_spread(rows, ran), **options)
        return Scores(logits=_spread(self._to_logits(rows), ran), **options)

    @overload
    def frames(self, lines: NDArray[Any], *, labels: Any = None, blank: int | str = 0) -> Frames: ...

    @overload
    def frames(
        self, lines: list[Any] | tuple[Any, ...], *, labels: Any = None, blank: int | str = 0
    ) -> list[Frames]: ...

    @overload
    def frames(self, lines: Any, *, labels: Any = None, blank: int | str = 0) -> Frames | list[Frames]: ...

    def frames(self, lines: Any, *, labels: Any = None, blank: int | str = 0) -> Frames | list[Frames]:
        """Run a recogniser that was trained with CTC, and return its output as `Frames`, in its own precision.

        Args:
            lines: One line, or an array of lines along a leading axis, gives one `Frames`. A list of lines, which may
                differ in width, gives a list: each runs alone, so no padding sways it. Nothing is resized or rescaled.
            labels: As in `Frames`. By default those in the file's `character` metadata, where PaddleOCR's have theirs.
            blank: As in `Frames`.
        """
        if self.multilabel:
            raise ValueError("A recogniser picks one label for each frame, so frames() takes no multilabel=True.")
        if not isinstance(lines, list | tuple):
            return self._frames(lines, labels, blank)
        labels = list(labels) if isinstance(labels, Iterator) else labels
        found = []
        for at, line in enumerate(lines):
            try:
                parts = self._frames(line, labels, blank).split()
                if len(parts) != 1:
                    raise ValueError(f"It holds {len(parts)} lines. Pass one array of lines, or a list of single ones.")
            except ValueError as error:
                error.args = (f"Line {at}: {error}",)
                raise
            found += parts
        return found

    def _frames(self, lines: Any, labels: Any, blank: int | str) -> Frames:
        feeds, ran = self._feeds(lines, None)
        if ran.ndim > 1 or not ran.size:
            raise ValueError(f"frames() takes one or more lines along one leading axis, not the axes {ran.shape}.")
        rows = self._emitted(feeds)[0]
        if rows.ndim != 3:
            raise ValueError(
                f"{self.path.name} emits the shape {rows.shape[1:]} for a line, not frames by classes. "
                "For a classifier, use scores()."
            )
        if labels is None:
            labels = self._own_labels(rows.shape[-1])
        # One frame shows which kind of output it is. The decoder checks them all.
        self._check_output(rows[:, :1], ran)
        rows = rows.reshape(ran.shape + rows.shape[1:])
        if self.calibration is not None:
            return Frames(logits=self._to_logits(rows), labels=labels, blank=blank)
        return Frames(**{self.output: rows}, labels=labels, blank=blank)

    def _own_labels(self, width: int) -> tuple[str, ...]:
        """PaddleOCR lists its characters alone. The blank comes before them, and in most models a space after."""
        if not self._characters:
            raise ValueError(f"{self.path.name} does not list its characters. Pass labels=, one for each column.")
        if width not in self._characters:
            raise ValueError(
                f"{self.path.name} lists {min(self._characters) - 1:,} characters but emits {width:,} columns. "
                "Pass labels=, one for each column."
            )
        return self._characters[width]

    @cached_property
    def _characters(self) -> dict[int, tuple[str, ...]]:
        """The labels that the metadata gives, by the number of columns that they fit."""
        listed = self._session.get_modelmeta().custom_metadata_map.get("character", "")
        # Not splitlines(), which also splits at characters that a vocabulary may hold.
        labels = ("", *re.split(r"\r?\n", listed.rstrip("\r\n")))
        return {len(labels): labels, len(labels) + 1: (*labels, " ")} if listed else {}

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

    def _evaluate(self, inputs: Any, observed: Any) -> tuple[Floats, Bools, Classes | None]:
        """Return the checked output of the inputs that ran, their mask over the leading axes, and classes."""
        feeds, ran = self._feeds(inputs, observed)
        rows, classes = self._run(feeds)
        if not ran.any():
            return rows[:0], ran, classes
        self._check_output(rows, ran)
        return (rows.clip(0, 1) if self.output == "probs" else rows), ran, classes

    def _feeds(self, inputs: Any, observed: Any) -> tuple[list[NDArray[Any]], Bools]:
        """What to run for each of the network's inputs, and its mask over the leading axes."""
        named = by_name(inputs, self._inputs)
        require_one_order({**named, "observed": observed})
        observed = None if observed is None else _flags(observed)
        arrays = [port.with_item_axes(named[port.name], observed) for port in self._inputs]
        shapes = [a.shape[: a.ndim - len(port.item)] for port, a in zip(self._inputs, arrays, strict=True)]
        if len(set(shapes)) > 1:
            raise ValueError(f"The inputs {list(named)} must have the same leading axes, but have {shapes}.")
        ran = _inputs_to_run(shapes[0], observed)
        feeds = []
        for port, array in zip(self._inputs, arrays, strict=True):
            # With nothing to run, a blank does: only a run tells how many columns the network has.
            feeds.append(port.cast(array[ran], ran) if ran.any() else port.blank(array.shape[ran.ndim :]))
        return feeds, ran

    def _run(self, feeds: list[NDArray[Any]]) -> tuple[Floats, Classes | None]:
        rows, classes = self._emitted(feeds)
        rows = rows.astype(np.float64, copy=False)
        return (rows if classes else without_spare_axes(rows)), classes

    def _emitted(self, feeds: list[NDArray[Any]]) -> tuple[NDArray[Any], Classes | None]:
        """The output of all batches, end to end, in the network's own type."""
        total, parts, classes = len(feeds[0]), [], None
        for start in range(0, total, self._batch_size):
            size = self._fixed_batch or min(self._batch_size, total - start)
            # A fixed batch is filled up with copies of the last input.
            index = np.arange(start, start + size).clip(max=total - 1)
            part, classes = self._batch_first(feeds, index)
            parts.append(part)
        return (parts[0] if len(parts) == 1 else np.concatenate(parts))[:total], classes

    def _batch_first(self, feeds: list[NDArray[Any]], index: Ints) -> tuple[NDArray[Any], Classes | None]:
        """The output for the inputs at `index`, with them along its first axis."""
        part, classes = self._emit(feeds, index)
        axis, size = 0 if classes else self._batch_axis, len(index)
        if axis is None or part.shape[axis : axis + 1] != (size,):
            axes = batch_axes(part, size, lambda: self._emit(feeds, np.roll(index, 1))[0])
            if not axes:
                raise ValueError(
                    f"For {size} inputs, {self.path.name} emitted shape {part.shape}, in which no axis follows the "
                    "inputs. Export it with the batch as the first axis of its output."
                )
            axis = axes[0]
            self._batch_axis = axis if len(axes) == 1 and size > 1 else None
        return np.moveaxis(part, axis, 0), classes

    def _emit(self, feeds: list[NDArray[Any]], index: Ints) -> tuple[NDArray[Any], Classes | None]:
        batch = {port.name: feed[index] for port, feed in zip(self._inputs, feeds, strict=True)}
        try:
            (emitted,) = self._session.run([self._output_name], batch)
        except Exception as error:
            shapes = {name: array.shape for name, array in batch.items()}
            raise ValueError(f"{self.path.name} failed on inputs of shape {shapes}: {error}") from error
        return as_tensor(emitted, 0.0 if self.output == "probs" else -np.inf)

    def _check_output(self, rows: Floats, ran: Bools) -> None:
        name = self.path.name
        refuse(~(rows < np.inf), ran, f"{name} emitted NaN or +inf. Check that input's scale, and its missing values.")
        outside = (rows < -ROUNDING) | (rows > 1 + ROUNDING)
        if self.output == "probs":
            refuse(outside, ran, f'{name} emitted numbers outside 0..1. Logits need output="logits".')
        if self.multilabel or rows.ndim == 1:
            return
        unnormalised = np.abs(rows.sum(-1) - 1) > ROUNDING
        if self.output == "probs":
            refuse(
                unnormalised,
                ran,
                f"{name} emitted a row that does not sum to 1. The classes must be its last axis. "
                'Logits need output="logits", and a sigmoid for each label needs multilabel=True.',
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
        if self.classes is not None and self.calibration.columns and rows.ndim == 2:
            return np.asarray(self.calibration.transform(pd.DataFrame(rows, columns=self.classes)))
        calibrated: Floats = self.calibration.transform(rows)
        return calibrated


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


def _flags(observed: Any) -> Bools:
    """What is masked is off."""
    flags = np.ma.filled(as_array(observed), False)
    if flags.dtype != np.bool_:
        raise ValueError(f"observed must hold Booleans, not {flags.dtype}; for instance, board != 0.")
    return flags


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


def _column_values(classes: Classes, values: Any) -> list[int]:
    """Tie the labels of a dict output to integers by what they say, never by where they stand."""
    names = [str(label) for label in classes]
    if isinstance(values, Labels):
        if set(names) <= set(values.names):
            return [values[name] for name in names]
        if isinstance(classes[0], str) or not set(classes) <= set(range(len(values))):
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
