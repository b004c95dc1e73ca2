"""Fitting any scikit-learn estimator on each fold, and checking the bags that it is tested on."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from bagwise import progress
from bagwise.data.source import BagSource
from bagwise.errors import InputError
from bagwise.preprocessing.check.findings import Findings
from bagwise.preprocessing.check.forcing import forcing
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


def check_folds(models: Sequence[Any], bags: BagSource, tests: Sequence[np.ndarray]) -> list[str]:
    """Return notes on the test bags that their fold's model would refuse, stop at or mark."""
    everything, notes = Findings.none(bags), []
    for fold, (model, test) in enumerate(zip(models, tests, strict=True)):
        if hasattr(model, "examine"):
            found = model.examine(bags.take(test))
            marked = pd.notna(found.problems)
            everything.problems[test[marked]] = found.problems[marked]
            everything.unusable[test[marked]] = found.unusable[marked]
            notes += [f"Fold {fold}: {stop}" for stop in found.stops]
    notes = [*everything.describe_unusable(), *everything.describe_unusual(), *notes[:3]]
    return [f"Scored all the same: {' '.join(notes)}"] if notes else []


def subset(bags: Any, positions: np.ndarray) -> Any:
    return [bags[at] for at in positions] if isinstance(bags, list) else bags.take(positions)


def _fit(model: Any, bags: Any, y: np.ndarray, extras: dict[str, Any], train: np.ndarray) -> Any:
    keywords = {name: values[train] for name, values in extras.items()}
    with forcing():  # a search predicts on folds of its own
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
