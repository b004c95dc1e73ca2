"""Fitting any scikit-learn estimator on each fold."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from bagwise import progress
from bagwise.errors import InputError
from bagwise.preprocessing.examples import Examples
from bagwise.training.workers import run_all


def fit_folds(model: Any, examples: Examples, bags: Any, trains: Sequence[np.ndarray]) -> list[Any]:
    """Fit a copy to each of `trains`. Other libraries' estimators get `bags` as given."""
    if hasattr(model, "fit_splits"):
        return model.fit_splits(examples, trains)
    extras = {"groups": examples.groups}
    if np.ptp(examples.weights):
        extras["sample_weight"] = examples.weights
    routed = {}
    for name, values in extras.items():
        if values is not None and (keyword := _find_keyword(model, name)):
            routed[keyword] = values
        elif name == "sample_weight":
            raise InputError(f"{type(model).__name__} does not take sample_weight.")
    jobs = [partial(_fit, model, bags, examples.labels(), routed, train) for train in trains]
    with progress.task("Fitting", len(jobs)) as advance:
        return run_all(jobs, advance)


def subset(bags: Any, positions: np.ndarray) -> Any:
    return [bags[at] for at in positions] if isinstance(bags, list) else bags.take(positions)


def _fit(model: Any, bags: Any, y: np.ndarray, extras: dict[str, Any], train: np.ndarray) -> Any:
    keywords = {name: values[train] for name, values in extras.items()}
    return clone(model).fit(subset(bags, train), y[train], **keywords)


def _find_keyword(model: Any, name: str) -> str | None:
    """Find the keyword of `fit` that routes `name` to the estimator that needs it, if any."""
    if isinstance(model, Pipeline):
        step, last = model.steps[-1]
        inner = _find_keyword(last, name)
        return inner and f"{step}__{inner}"
    if hasattr(model, "cv") and hasattr(model, "estimator"):
        # A search gives groups to its splitter, and other keywords to its estimator.
        return name if name == "groups" else _find_keyword(model.estimator, name)
    return name if has_fit_parameter(model, name) else None
