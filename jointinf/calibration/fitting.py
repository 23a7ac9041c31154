"""Minimise the validation NLL: over a temperature, then over a linear correction to it."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq, minimize

from jointinf.calibration.samples import warn
from jointinf.runtime.arrays import Floats, Ints

LEAST_PENALTY = 0.01
"""Too weak to move the NLL, yet it keeps the weights finite when one class can be told apart perfectly."""
PENALTIES = (1e5, 1e4, 1e3, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.1)
FOLDS = 5
PLENTY = 10
"""Nats of validation loss for each parameter, and samples for each class, that make overfitting small.

An unpenalised fit of p parameters costs about p / 2 nats on fresh data of the same size: here 5% at most.
"""


def already_perfect(z: Floats, y: Ints) -> bool:
    """Say, with a warning, whether sharper logits would lower the NLL without end."""
    perfect = bool((z[np.arange(len(y)), y] >= z.max(1)).all())
    if perfect:
        warn(
            f"The true class has the top logit in all {len(y)} validation samples, so they cannot show how "
            "often the classifier errs, and the logits are left unchanged. Fit on more held-out data, never "
            "on the training data."
        )
    return perfect


def fit_temperature(z: Floats, y: Ints) -> float:
    """Find the root of the NLL's slope in 1 / T, in which it is convex. Some sample must be misread."""
    # Classes go first here and below, because NumPy reduces fastest across long rows.
    gaps = np.ascontiguousarray(z.T)
    gaps = np.maximum(gaps - gaps.max(0), -1e200)
    truth = gaps[y, np.arange(len(y))].mean()

    def slope(log_sharpness: float) -> float:
        weights = np.exp(gaps * np.exp(log_sharpness))
        return float(((weights * gaps).sum(0) / weights.sum(0)).mean() - truth)

    # At the flat end the true classes lie a millionth of a nat below the top: all rows are uniform.
    flat = min(0.0, float(np.log(1e-6 / -truth)))
    if slope(flat) >= 0:
        warn(
            "The logits predict the labels no better than chance, so the best temperature erases them. "
            "Check that label j means column j, and that the rows of both are in the same order."
        )
        return float(np.exp(-flat))
    low, high = flat, flat + 12
    while slope(high) < 0:
        low, high = high, high + 2
    return float(np.exp(-brentq(slope, low, high, xtol=1e-10)))


@dataclass(frozen=True)
class Regression:
    """A ridge-penalised softmax regression for the logits `base + theta @ features`.

    The classes form G equal groups, and a group's classes share their D features: one group for matrix
    scaling, one for each class for vector scaling. `theta` has shape (G, K / G, D).
    """

    base: Floats
    """Shape (K, n)."""
    features: Floats
    """Shape (G, D, n)."""
    labels: Ints

    def zero(self) -> Floats:
        groups, width, _ = self.features.shape
        return np.zeros((groups, len(self.base) // groups, width))

    def logits(self, theta: Floats) -> Floats:
        z: Floats = (theta @ self.features).reshape(self.base.shape)
        z += self.base
        return z

    def loss(self, theta: Floats) -> tuple[float, Floats]:
        """Return the summed NLL and the probabilities."""
        z = self.logits(theta)
        z -= z.max(0)
        truth = z[self.labels, np.arange(len(self.labels))].sum()
        probs = np.exp(z, out=z)
        total = probs.sum(0)
        probs /= total
        return float(np.log(total).sum() - truth), probs

    def fit(self, penalty: float, start: Floats) -> Floats:
        """Run L-BFGS from `start` to the minimum of the NLL plus `penalty / 2 * |theta|^2`."""
        groups, width, n = self.features.shape
        columns = self.features.transpose(0, 2, 1)
        truth = self.labels, np.arange(n)

        # Logits are strongly correlated, which costs plain L-BFGS hundreds of steps. It searches instead in
        # coordinates that whiten each group's mean Hessian block.
        probs = self.loss(start)[1]
        curvature = (probs * (1 - probs)).reshape(groups, -1, n).mean(1, keepdims=True)
        spread, axes = np.linalg.eigh((self.features * curvature) @ columns)
        whiten = axes / np.sqrt(spread + max(penalty, LEAST_PENALTY))[:, None, :]

        def theta_at(step: Floats) -> Floats:
            theta: Floats = start + step.reshape(start.shape) @ whiten.transpose(0, 2, 1)
            return theta

        def objective(step: Floats) -> tuple[float, Floats]:
            theta = theta_at(step)
            loss, residual = self.loss(theta)
            residual[truth] -= 1
            gradient = residual.reshape(groups, -1, n) @ columns + penalty * theta
            return loss + penalty / 2 * float(np.vdot(theta, theta)), (gradient @ whiten).ravel()

        options = {"maxiter": 5000, "ftol": 1e-10, "gtol": 1e-4, "maxcor": 20}
        found = minimize(objective, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options)
        if found.status == 1:
            raise ValueError(
                f"The fit of {width} weights a class did not converge. Raise the penalty, or leave it at None."
            )
        return theta_at(found.x)

    def fit_guarded(self) -> tuple[Floats, float]:
        """Fit with next to no penalty if the data are plentiful, else with a cross-validated one."""
        zero = self.zero()
        needed = PLENTY * zero.size
        # The loss only falls from the base's, so a base that is short of data spares the trial fit.
        if np.bincount(self.labels).min() >= PLENTY and self.loss(zero)[0] >= needed:
            theta = self.fit(LEAST_PENALTY, zero)
            if self.loss(theta)[0] >= needed:
                return theta, LEAST_PENALTY
        penalty = self._cross_validate()
        return self.fit(penalty, zero), penalty

    def _cross_validate(self) -> float:
        """Lower the penalty until the held-out NLL stops falling."""
        fold = np.empty_like(self.labels)
        fold[np.argsort(self.labels, kind="stable")] = np.arange(len(fold)) % FOLDS
        splits = [(self._subset(fold != i), self._subset(fold == i)) for i in np.unique(fold)]
        thetas = [self.zero() for _ in splits]
        best, lowest = PENALTIES[0], np.inf
        for penalty in PENALTIES:
            thetas = [train.fit(penalty, theta) for (train, _), theta in zip(splits, thetas, strict=True)]
            loss = sum(held.loss(theta)[0] for (_, held), theta in zip(splits, thetas, strict=True))
            if loss >= lowest:
                break
            best, lowest = penalty, loss
        return best

    def _subset(self, keep: np.ndarray) -> "Regression":
        return Regression(self.base.compress(keep, -1), self.features.compress(keep, -1), self.labels[keep])
