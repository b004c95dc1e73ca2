"""Weighing several models by their held-out predictions, which also calibrates the result."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, softmax

from bagwise.saved import saved
from bagwise.tasks.target import Task

_FLOOR = 1e-4  # keeps a model that is sure and wrong from ruling the blend
_MOST_VALUES = 2**21

# The precisions of Gaussian priors, which matter only while there are few bags.
_ALIKE = 5.0  # the weights are equal
_TOTAL = 4.0  # and add up to 1
_GAIN = 4.0  # each output is as sharp as the others
_BIAS = 0.5


def evidence_of(scores: np.ndarray, task: Task) -> np.ndarray:
    """Scores on the scale where they are added: log odds, log probabilities, or values."""
    scores = scores.astype(np.float64)
    if task == "regression":
        return scores
    return np.log(scores + _FLOOR) - (0 if task == "multiclass" else np.log(1 - scores + _FLOOR))


def scores_of(evidence: np.ndarray, task: Task) -> np.ndarray:
    if task == "regression":
        return evidence
    return softmax(evidence, axis=-1) if task == "multiclass" else expit(evidence)


def losses(evidence: np.ndarray, targets: np.ndarray, task: Task) -> np.ndarray:
    """Each bag's log loss, summed over labels, or half its squared error."""
    if task == "regression":
        return ((evidence - targets) ** 2).sum(axis=-1) / 2
    if task == "multiclass":
        return -(targets * log_softmax(evidence, axis=-1)).sum(axis=-1)
    return (np.logaddexp(0, evidence) - targets * evidence).sum(axis=-1)


@saved("Blend")
@dataclass(frozen=True, eq=False)
class Blend:
    """evidence = gain * Σ weight · a model's evidence + bias, with no weight below zero."""

    task: Task
    weights: np.ndarray
    #: For each output.
    gain: np.ndarray
    bias: np.ndarray
    #: How much each model moves the result: its weight times its spread, adding up to 1.
    shares: np.ndarray

    @classmethod
    def fit(
        cls, evidence: np.ndarray, targets: np.ndarray, weights: np.ndarray, task: Task
    ) -> Self:
        """From held-out `evidence`, [models, bags, outputs]. Bags with a NaN there are skipped."""
        models, _, outputs = evidence.shape
        known = np.flatnonzero(~np.isnan(evidence).any(axis=(0, 2)))
        most = max(_MOST_VALUES // (models * outputs), 256)
        if len(known) > most:
            known = np.random.default_rng(0).choice(known, most, replace=False)
        evidence, targets, weights = evidence[:, known], targets[known], weights[known]
        if len(known):
            weights = weights / weights.mean()
            if task == "regression":  # in units of the noise, which makes the loss a likelihood
                weights /= 2 * (losses(evidence, targets, task) @ weights).min() / len(known) + 1e-6
        flat = evidence.reshape(models, -1)
        unit = 1 / max(weights.sum(), 1)

        def unpack(point: np.ndarray) -> list[np.ndarray]:
            return [point[:models], point[models : models + outputs], point[models + outputs :]]

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            factors, gain, bias = unpack(point)
            mixed = (factors @ flat).reshape(targets.shape)
            total = mixed * gain + bias
            misses = (scores_of(total, task) - targets) * weights[:, None]
            apart, excess = factors - factors.mean(), factors.sum() - 1
            prior = _ALIKE * apart @ apart + _TOTAL * excess**2
            prior += _GAIN * (gain - 1) @ (gain - 1) + _BIAS * bias @ bias
            slopes = [
                flat @ (misses * gain).ravel() + _ALIKE * apart + _TOTAL * excess,
                (misses * mixed).sum(axis=0) + _GAIN * (gain - 1),
                misses.sum(axis=0) + _BIAS * bias,
            ]
            value = losses(total, targets, task) @ weights + prior / 2
            return value * unit, np.concatenate(slopes) * unit

        start = np.concatenate([np.full(models, 1 / models), np.ones(outputs), np.zeros(outputs)])
        gains = (0.2, None) if outputs > 1 else (1, 1)
        bounds = [(0, None)] * models + [gains] * outputs + [(None, None)] * outputs
        found = minimize(
            objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 60}
        )
        factors, gain, bias = unpack(found.x)
        spreads = np.sqrt(evidence.var(axis=1).mean(axis=1)) if len(known) > 1 else 1
        moved = factors * spreads + 1e-12
        return cls(task, factors, gain, bias, moved / moved.sum())

    @classmethod
    def fit_pruned(
        cls,
        evidence: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
        task: Task,
        least: float,
    ) -> tuple[Self, np.ndarray]:
        """A blend of the models that earn a share of at least `least`, and their positions."""
        blend = cls.fit(evidence, targets, weights, task)
        kept = np.flatnonzero(blend.shares >= min(least, blend.shares.max()))
        if len(kept) < len(evidence):
            blend = cls.fit(evidence[kept], targets, weights, task)
        return blend, kept

    def evidence(self, evidence: np.ndarray) -> np.ndarray:
        """[models, bags, outputs] to [bags, outputs]."""
        return np.tensordot(self.weights, evidence, 1) * self.gain + self.bias

    def scores(self, evidence: np.ndarray) -> np.ndarray:
        return scores_of(self.evidence(evidence), self.task)
