"""Temperature, vector and matrix scaling."""

import os
from abc import ABC, abstractmethod
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from jointinf.calibration import storage
from jointinf.calibration.containers import like, unpacked
from jointinf.calibration.fitting import Regression, already_perfect, fit_temperature
from jointinf.calibration.samples import checked_logits, checked_samples
from jointinf.runtime.arrays import Bools, Floats, Ints

MASK_GAP = 5e3
"""A logit this far below its row's largest is a mask such as -1e4, -1e9 or -inf, not a measurement."""

LARGEST = 1e100
"""No parameter is larger, nor a temperature's inverse, so that calibrated logits stay finite."""


class Scaler(ABC):
    """A map from logits to calibrated logits, fitted on held-out data."""

    method: ClassVar[str]
    _by_class: ClassVar[bool] = False
    columns: list[str] | None = None
    """The names of the columns that each have parameters, if they had names. A table may list them in another order."""

    def fit(self, logits: Any, labels: Any) -> Self:
        """Minimise the NLL of validation data, which ends no higher than that of the raw logits.

        Args:
            logits: Shape (..., K), for inputs that the classifier was not trained on. For
                probabilities, pass their logarithm.
            labels: Shape (...): the column of each row's true class. Masked samples are left out.

        Returns:
            This scaler.
        """
        z, y, names = checked_samples(logits, labels)
        _refuse_ruled_out(np.isneginf(z), y)
        self._fit(z, y)
        self.columns = names if self._by_class else None
        return self

    def transform(self, logits: Any) -> Any:
        """Return calibrated float64 logits of the same shape, with the same labels or mask."""
        self._require_fitted()
        table = unpacked(logits)
        (z, absent), order = checked_logits(table.numbers), table.order(self.columns)
        scaled = self._apply(z) if order is None else self._apply(z[..., order])[..., np.argsort(order)]
        if absent.any():
            if table.names:
                raise ValueError("No table holds both a mask and the names of columns. Drop the masked rows first.")
            return np.ma.array(scaled, mask=np.repeat(absent[..., None], z.shape[-1], -1))
        return like(logits, scaled, table.axes[-1] if table.axes else None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted parameters as JSON, atomically. `jointinf.calibration.load` reads them."""
        self._require_fitted()
        named = {"columns": self.columns} if self.columns else {}
        storage.write(path, {"method": self.method, **self._fields(), **named})

    @property
    @abstractmethod
    def fitted(self) -> bool:
        """Whether the scaler has its parameters."""

    def _require_fitted(self) -> None:
        if not self.fitted:
            raise ValueError(f"This {type(self).__name__} is not fitted. Call .fit(logits, labels) first.")

    @abstractmethod
    def _fit(self, z: Floats, y: Ints) -> None: ...

    @abstractmethod
    def _apply(self, z: Floats) -> Floats: ...

    @abstractmethod
    def _fields(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self: ...


class TemperatureScaling(Scaler):
    """Divide the logits by one number, which never changes a row's likeliest class.

    Args:
        temperature: A known temperature, to use without fitting.

    Attributes:
        temperature: Above 1 if the classifier was too sure of itself.
    """

    method = "temperature"

    def __init__(self, temperature: float | None = None) -> None:
        if temperature is not None and not 1 / LARGEST <= temperature <= LARGEST:
            raise ValueError(
                f"A temperature lies above 0, from {1 / LARGEST:g} to {LARGEST:g}, not {temperature!r:.30}."
            )
        self.temperature = None if temperature is None else float(temperature)

    def __repr__(self) -> str:
        return f"TemperatureScaling(temperature={self.temperature})"

    @property
    def fitted(self) -> bool:
        return self.temperature is not None

    def _fit(self, z: Floats, y: Ints) -> None:
        self.temperature = 1.0 if already_perfect(z, y) else fit_temperature(z, y)

    def _apply(self, z: Floats) -> Floats:
        assert self.temperature is not None
        return z / self.temperature

    def _fields(self) -> dict[str, Any]:
        return {"temperature": self.temperature}

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        return cls(float(fields["temperature"]))


class _AffineScaling(Scaler):
    """Weights and a bias, fitted as a penalised correction to temperature scaling."""

    _by_class = True
    _rank: ClassVar[int]

    def __init__(self, penalty: float | None = None) -> None:
        if penalty is not None and not (isinstance(penalty, Real) and 0 <= penalty < np.inf):
            raise ValueError(f"penalty is a finite number from 0 up, or None to choose it, not {penalty!r}.")
        self.penalty = penalty
        self.fitted_penalty: float | None = None
        self.weights: Floats = np.empty(0)
        self.bias: Floats = np.empty(0)

    def __repr__(self) -> str:
        state = f"{len(self.bias)} classes, penalty {self.fitted_penalty}" if self.fitted else "not fitted"
        return f"<{type(self).__name__}: {state}>"

    @property
    def fitted(self) -> bool:
        return len(self.bias) > 0

    def _fit(self, z: Floats, y: Ints) -> None:
        n, classes = z.shape
        masked = self._masked(z)
        _refuse_ruled_out(masked, y)
        absent = np.setdiff1d(np.arange(classes), y)
        if len(absent):
            raise ValueError(
                f"{len(absent)} of the {classes} classes have no validation sample (the first: {absent[0]}), "
                f"so {type(self).__name__} would learn never to predict them. Add samples of them, or "
                "use TemperatureScaling."
            )
        identity = np.ones(classes) if self._rank == 1 else np.eye(classes)
        if already_perfect(z, y):
            self.weights, self.bias, self.fitted_penalty = identity, np.zeros(classes), None
            return

        temperature = fit_temperature(np.where(masked, -np.inf, z), y)
        # Standard units give the penalty one meaning for every classifier.
        mean = z.mean(0, where=~masked)
        centred = np.where(masked, 0, z - mean).T
        unit = float(np.sqrt(np.mean(centred**2))) or 1.0
        grouped = (centred / unit).reshape(classes if self._rank == 1 else 1, -1, n)
        features = np.concatenate([grouped, np.ones((len(grouped), 1, n))], axis=1)
        base = np.where(masked, -np.inf, z).T / temperature
        correction = Regression(np.ascontiguousarray(base), np.ascontiguousarray(features), y)

        if self.penalty is None:
            theta, penalty = correction.fit_guarded()
        else:
            theta, penalty = correction.fit(self.penalty, correction.zero()), float(self.penalty)
        if penalty == 0 and (correction.logits(theta).argmax(0) == y).all():
            raise ValueError(
                f"With penalty=0, {type(self).__name__} separates all {n} validation samples, and its "
                "weights grow without end. Leave penalty at None, or add samples."
            )
        slopes = theta[..., :-1].reshape(identity.shape) / unit
        self.weights = identity / temperature + slopes
        self.bias = theta[..., -1].ravel() - self._times(slopes, mean)
        self.fitted_penalty = penalty

    def _apply(self, z: Floats) -> Floats:
        if z.shape[-1] != len(self.bias):
            raise ValueError(
                f"This {type(self).__name__} was fitted on {len(self.bias)} classes, but the logits have "
                f"shape {z.shape}. The last axis must hold the same classes in the same order."
            )
        masked = self._masked(z)
        return np.where(masked, z, self._times(self.weights, np.where(masked, 0, z)) + self.bias)

    def _times(self, weights: Floats, z: Floats) -> Floats:
        return z * weights if self._rank == 1 else z @ weights.T

    def _masked(self, z: Floats) -> Bools:
        if z.size == 0 or z.min() > z.max() - MASK_GAP:
            return np.zeros(z.shape, dtype=np.bool_)
        masked: Bools = z <= z.max(-1, keepdims=True) - MASK_GAP
        if self._rank == 2 and masked.any():
            raise ValueError(
                f"The logit at {np.argwhere(masked)[0].tolist()} is {z[masked][0]:g}, a mask that "
                "MatrixScaling would mix into every class. Mask after calibrating, or use VectorScaling or "
                "TemperatureScaling."
            )
        return masked

    def _fields(self) -> dict[str, Any]:
        return {"penalty": self.fitted_penalty, "weights": self.weights.tolist(), "bias": self.bias.tolist()}

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        scaler = cls()
        weights, bias = (np.array(fields[name], dtype=np.float64) for name in ("weights", "bias"))
        if bias.ndim != 1 or len(bias) < 2 or weights.shape != bias.shape * cls._rank:
            raise ValueError(f"weights of shape {weights.shape} do not suit a bias of shape {bias.shape}")
        if not ((abs(weights) <= LARGEST).all() and (abs(bias) <= LARGEST).all()):
            raise ValueError(f"a parameter is not finite, or is past {LARGEST:g}")
        scaler.weights, scaler.bias, scaler.fitted_penalty = weights, bias, cls(fields["penalty"]).penalty
        return scaler


class VectorScaling(_AffineScaling):
    """Give each class its own factor and bias: `weights * z + bias`. Masked logits pass through unchanged.

    Args:
        penalty: How hard to pull the fit towards temperature scaling; 0 minimises the plain NLL. By default
            it is negligible on plentiful data, and chosen by cross-validation on scarce data.

    Attributes:
        weights: Shape (K,).
        bias: Shape (K,).
        fitted_penalty: The penalty that the fit used.
    """

    method = "vector"
    _rank = 1


class MatrixScaling(_AffineScaling):
    """Let every logit inform every class: `weights @ z + bias`. It refuses masked logits.

    Args:
        penalty: How hard to pull the fit towards temperature scaling; 0 minimises the plain NLL. By default
            it is negligible on plentiful data, and chosen by cross-validation on scarce data.

    Attributes:
        weights: Shape (K, K); row j gives calibrated logit j.
        bias: Shape (K,).
        fitted_penalty: The penalty that the fit used.
    """

    method = "matrix"
    _rank = 2


def load(path: str | os.PathLike[str]) -> Scaler:
    """Read a scaler that `Scaler.save` wrote. The file is plain JSON, so loading it runs no code."""
    fields = storage.read(path)
    kinds: tuple[type[Scaler], ...] = (TemperatureScaling, VectorScaling, MatrixScaling)
    try:
        scaler = {kind.method: kind for kind in kinds}[fields["method"]]._from_fields(fields)
        if fields["version"] == storage.NAMED:
            scaler.columns = _checked_columns(fields["columns"], len(fields["bias"]))
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise storage.damaged(path, cause) from error
    return scaler


def _checked_columns(columns: Any, classes: int) -> list[str]:
    if not (isinstance(columns, list) and len(columns) == classes and all(isinstance(name, str) for name in columns)):
        raise ValueError(f"columns is not a list of {classes} names")
    return columns


def _refuse_ruled_out(ruled_out: Bools, y: Ints) -> None:
    lost = ruled_out[np.arange(len(y)), y]
    if lost.any():
        i = lost.argmax()
        raise ValueError(
            f"The logits of sample {i} rule out its true class {y[i]}, which no scaling can repair. (Masked samples "
            "are not counted.) Leave the sample out, or lift zero probabilities first: np.log(np.maximum(probs, 1e-6))."
        )
