"""Fitting any estimator on each fold, and asking it about that fold's test bags."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from bagwise import progress
from bagwise.data.examples import Examples
from bagwise.errors import InputError
from bagwise.evaluation.decisions import Decision
from bagwise.training.workers import run_all


def fit_folds(model: Any, examples: Examples, bags: Any, trains: Sequence[np.ndarray]) -> list[Any]:
    """A fitted copy for each of `trains`. Other libraries' estimators get `bags` as given."""
    if hasattr(model, "fit_splits"):
        return model.fit_splits(examples, trains)
    extras = {"groups": examples.groups}
    if np.ptp(examples.weights):
        extras["sample_weight"] = examples.weights
    routed = {}
    for name, values in extras.items():
        if values is not None and (keyword := _keyword(model, name)):
            routed[keyword] = values
        elif name == "sample_weight":
            raise InputError(f"{type(model).__name__} does not take sample_weight.")
    jobs = [partial(_fit, model, bags, examples.labels(), routed, train) for train in trains]
    with progress.task("Fitting", len(jobs)) as advance:
        return run_all(jobs, advance)


def ask(model: Any, bags: Any, decision: Decision) -> tuple[np.ndarray, np.ndarray]:
    """A fitted model's answers and outputs, with a column for every class of the whole data."""
    if decision.target.name == "regression":
        values = np.asarray(model.predict(bags), np.float64).reshape(-1)
        return values, values
    probabilities = _probabilities(model, bags)
    outputs = np.zeros((len(probabilities), len(decision.target.classes)))
    outputs[:, decision.columns_of(model)] = probabilities
    if decision.threshold is None and not hasattr(model, "decide"):
        return decision.truth(np.asarray(model.predict(bags))), outputs
    return decision.answers(outputs, model), outputs


def subset(bags: Any, positions: np.ndarray) -> Any:
    return [bags[at] for at in positions] if isinstance(bags, list) else bags.take(positions)


def _fit(model: Any, bags: Any, y: np.ndarray, extras: dict[str, Any], train: np.ndarray) -> Any:
    keywords = {name: values[train] for name, values in extras.items()}
    return clone(model).fit(subset(bags, train), y[train], **keywords)


def _keyword(model: Any, name: str) -> str | None:
    """The keyword of `fit` that takes `name` to the estimator that needs it, if any does."""
    if isinstance(model, Pipeline):
        step, last = model.steps[-1]
        inner = _keyword(last, name)
        return inner and f"{step}__{inner}"
    if hasattr(model, "cv") and hasattr(model, "estimator"):
        # A search gives groups to its splitter, and other keywords to its estimator.
        return name if name == "groups" else _keyword(model.estimator, name)
    return name if has_fit_parameter(model, name) else None


def _probabilities(model: Any, bags: Any) -> np.ndarray:
    if hasattr(model, "predict_proba"):
        given = model.predict_proba(bags)
        if not isinstance(given, list):
            return np.asarray(given)
        # Forests give an array for each of several labels, with a column for each value seen.
        labels = zip(given, model.classes_, strict=True)
        return np.stack([part @ np.asarray(values, float) for part, values in labels], axis=1)
    if not hasattr(model, "decision_function"):
        raise InputError(
            f"{type(model).__name__} cannot be scored: it is not a regressor, and it has neither "
            "predict_proba nor decision_function."
        )
    margins = np.asarray(model.decision_function(bags))
    return expit(margins[:, None] * [-1, 1]) if margins.ndim == 1 else softmax(margins, axis=1)
