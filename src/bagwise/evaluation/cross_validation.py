"""Scoring a model on bags that it was not trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import get_tags

from bagwise import progress
from bagwise.data.source import BagSource
from bagwise.errors import InputError
from bagwise.evaluation import fitting, splits
from bagwise.evaluation.intervals import OutOfFold
from bagwise.evaluation.labelled import drop_unlabelled
from bagwise.evaluation.leaks import find_leaks
from bagwise.evaluation.splits import Plan, Split
from bagwise.preprocessing.check.forcing import forcing
from bagwise.preprocessing.examples import Examples
from bagwise.preprocessing.ids import match_to_bags
from bagwise.tasks.base import Task
from bagwise.tasks.metrics import roc_auc
from bagwise.tasks.registry import fit_task
from bagwise.training import workers


@dataclass(eq=False, repr=False)
class CrossValidation:
    """What `cross_validate` found. A position counts all the bags given, labelled or not."""

    #: A row for each fold: `repeat`, `fold`, `train_bags`, `test_bags` and each metric.
    scores: pd.DataFrame
    #: A row for each test of a bag, by repeat and position: `bag`, `position`, `repeat`, `fold`,
    #: `label`, `prediction` and `probability_CLASS`. With several labels a bag, `label_NAME` and
    #: `prediction_NAME`. `fold` is the row of `scores`, and indexes `splits` and `models`.
    predictions: pd.DataFrame
    #: A row for each metric: `mean`, `std` over folds, a 95 % interval from `low` to `high`,
    #: and the `baseline`.
    summary: pd.DataFrame
    #: The task as an object, with the positive class, and any threshold that was given.
    task_: Task
    threshold: float | None
    #: For each row of `predictions`, as `Task` defines them.
    truth: np.ndarray
    answers: np.ndarray
    outputs: np.ndarray
    #: A sentence on how the folds were made.
    how: str
    splits: list[Split]
    #: Each fold's fitted model, if `return_models` was set.
    models: list[Any] | None
    #: Sentences on why the scores may be too good.
    leaks: list[str]
    #: Sentences on bags that were left out or unlike their fold's, and on classes too rare.
    notes: list[str]

    @property
    def task(self) -> str:
        return self.task_.name

    @property
    def classes(self) -> np.ndarray:
        return self.task_.classes

    @property
    def positive(self) -> Any:
        """The class that sensitivity, F1 and PR AUC speak of; `None` unless there are two."""
        return self.task_.positive

    @property
    def baseline(self) -> pd.Series:
        """The scores of answering the training majority or mean, or luck's if those are better."""
        return self.summary["baseline"]

    def instance_auc(self, bags: BagSource, labels: Sequence[np.ndarray]) -> float:
        """Return the ROC AUC of the test bags' instance scores, averaged over folds and labels.

        `labels` holds 1, 0 or NaN for each instance. NaN if the task has no instance labels.
        """
        if self.models is None:
            raise ValueError("Scoring instances needs cross_validate(..., return_models=True).")
        marked = np.array([(labels[at] == 1).any() for at in self.predictions["position"]])
        if not (columns := self.task_.instance_columns(self.truth[marked])):
            return np.nan
        areas = []
        for model, (_, test) in zip(self.models, self.splits, strict=True):
            with forcing():
                scores = np.concatenate(model.predict_instances(bags.take(test)))[:, columns]
            truth = np.concatenate([labels[at] for at in test]).reshape(scores.shape)
            for known, score in zip(truth.T, scores.T, strict=True):
                given = ~np.isnan(known)
                areas.append(roc_auc(known[given] == 1, score[given]))
        return float(pd.Series(areas).mean())

    def __repr__(self) -> str:
        positive = [] if self.positive is None else [f"Positive class: {self.positive!r}."]
        table = self.summary.to_string(float_format="{:.3f}".format)
        return "\n".join([self.how, *positive, table, *self.notes, *self.leaks])


def cross_validate(
    model: Any,
    bags: Any,
    y: Any,
    *,
    cv: Any = None,
    repeats: int = 1,
    groups: Any = None,
    split: Any = None,
    times: Any = None,
    positive: Any = None,
    threshold: float | None = None,
    sample_weight: Any = None,
    label_names: Sequence[str] = (),
    random_state: int | None = 0,
    n_jobs: int | None = None,
    client: Any = None,
    return_models: bool = False,
) -> CrossValidation:
    """Fit a copy of `model` on each fold's training bags, and score it on the others.

    Parameters
    ----------
    model : estimator
        Any scikit-learn estimator that takes bags. Its type and `y` decide the task.
    bags : Bags, or a list of 2-D arrays, sparse matrices, DataFrames or records
        All the bags.
    y : array of [bags] or 0/1 matrix of [bags, labels]
        The labels, by position, or by id where a pandas index holds the bags' ids. Bags with
        `None` or NaN are left out.
    cv : int, scikit-learn splitter or (train, test) pairs of positions, default None
        The folds. By default 10 stratified ones, or 5 for more than 1,000 bags or bags on disk.
    repeats : int, default 1
        How many times to draw stratified folds.
    groups : array of [bags], a column's name or "none", default None
        No group is ever on both sides of a fold. These add to the groups that the bags carry or
        show, such as patients; "none" turns those off.
    split : array of [bags], default None
        "train" or "test", or the name of the fold that tests the bag.
    times : array of [bags] or [bags, 2], default None
        Each bag's time, or its first and last, to train on the past and test on what follows.
    positive : label, default None
        The positive one of two classes. By default the one that names a finding, or the rarer.
    threshold : float, default None
        The probability from which the positive class, or each of several labels, is predicted.
    sample_weight : array of [bags], default None
        How much each bag counts in training. Metrics are not weighted.
    label_names : sequence of str, default ()
        The names of a label matrix's columns, for `predictions`.
    random_state : int or None, default 0
        The seed of the folds, and of a model that has no seed of its own.
    n_jobs : int, default None
        The number of processes that share the fits; -1 for one a core.
    client : Dask client or address, default None
        A cluster whose workers share the fits.
    return_models : bool, default False
        Whether the result keeps each fold's model.
    """
    folds = Folds(
        Examples.of(bags, y, groups, sample_weight),
        estimator_type=get_tags(model).estimator_type or "classifier",
        cv=cv,
        repeats=repeats,
        split=split,
        times=times,
        positive=positive,
        threshold=threshold,
        label_names=label_names,
        random_state=random_state,
        kinds=getattr(model, "kinds", None),
    )
    with workers.using(n_jobs=n_jobs, client=client):
        original = bags if isinstance(bags, list) else None
        return folds.score(model, return_models=return_models, original=original)


@dataclass(eq=False)
class Folds:
    """Labelled bags assigned to folds, on which any number of models can be scored.

    The keywords are those of `cross_validate`. `kinds` tells the search for leaks how the models
    will read each field.
    """

    everything: Examples
    estimator_type: str = "classifier"
    cv: Any = None
    repeats: int = 1
    split: Any = None
    times: Any = None
    positive: Any = None
    threshold: float | None = None
    label_names: Sequence[str] = ()
    random_state: int | None = 0
    kinds: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        self.kept, self.examples, left_out = drop_unlabelled(self.everything)
        y, unit = self.examples.labels(), "bags" if self.examples.groups is None else "groups"
        self.task = fit_task(y, self.estimator_type).with_choices(y, self.positive, self.threshold)
        self.truth, self.plan = self.task.truth(y), self._plan()
        for number, (train, test) in enumerate(self.plan.splits):
            if not len(train) or not len(test):
                side = "test" if len(train) else "training"
                raise InputError(f"Fold {number} has no labelled {side} bags.")
        weak = self.task.check_folds(self.truth, self.plan.splits, unit)
        self.notes = [*left_out, *self.plan.notes, *weak]

    def _plan(self) -> Plan:
        ways = {"a given split": self.split is not None, "times": self.times is not None}
        ways["folds of your own"] = not isinstance(self.cv, Integral | None)
        if len(chosen := [name for name, used in ways.items() if used]) > 1:
            raise InputError(f"Choose one way to make folds; got {' and '.join(chosen)}.")
        if self.repeats < 1 or (chosen and self.repeats > 1):
            wanted = f"With {chosen[0]}, repeats must be 1" if chosen else "repeats starts at 1"
            raise InputError(f"{wanted}; got {self.repeats}.")
        rng = np.random.default_rng(self.random_state)
        if self.split is not None:
            return splits.given(self.examples, self._of_kept("split", self.split)[:, 0])
        if self.times is not None:
            return splits.by_time(self.examples, self._of_kept("times", self.times), self.cv, rng)
        if chosen:
            return splits.supplied(self.examples, self.cv, self.kept, len(self.everything))
        return splits.shuffled(self.examples, self.cv, self.repeats, rng, self.task)

    def _of_kept(self, name: str, given: Any) -> np.ndarray:
        """Check that `given` has an entry for each bag, and return a row for each labelled one."""
        given = match_to_bags(name, given, self.everything.bags)
        values, count = np.asarray(given), len(self.everything)
        if values.shape[:1] != (count,):
            raise InputError(
                f"{name} must have one entry for each of the {count:,} bags, "
                f"but its shape is {values.shape}."
            )
        return values.reshape(count, -1)[self.kept]

    @cached_property
    def leaks(self) -> list[str]:
        return find_leaks(self.examples.bags, self.truth, self.task, self.plan.splits, self.kinds)

    def score(
        self, model: Any, *, return_models: bool = False, original: list[Any] | None = None
    ) -> CrossValidation:
        """Cross-validate `model`. Other libraries' estimators get the bags' `original` list."""
        bags: Any = self.examples.bags
        if original is not None and not hasattr(model, "fit_splits"):
            bags = fitting.subset(original, self.kept)
        params = model.get_params()
        unset = [name for name in params if name.endswith("random_state") and params[name] is None]
        seeded = clone(model).set_params(**dict.fromkeys(unset, self.random_state))
        trains, tests = zip(*self.plan.splits, strict=True)
        models = fitting.fit_folds(seeded, self.examples, bags, trains)
        predicted = []
        with progress.task("Testing", len(tests)) as advance, forcing():
            for fitted, test in zip(models, tests, strict=True):
                tested = fitting.subset(bags, test)
                predicted.append(self.task.predict(fitted, tested, self.threshold))
                advance(1)
        answers, outputs = (np.concatenate(parts) for parts in zip(*predicted, strict=True))
        result = self._result(answers, outputs, models if return_models else None)
        result.notes = [*self.notes, *fitting.check_folds(models, self.examples.bags, tests)]
        return result

    def _result(
        self, answers: np.ndarray, outputs: np.ndarray, models: list[Any] | None
    ) -> CrossValidation:
        task, groups, names = self.task, self.examples.groups, self.label_names
        train_bags, test_bags = np.array([list(map(len, pair)) for pair in self.plan.splits]).T
        repeats = self.plan.repeats(len(self.examples))
        fold = np.repeat(np.arange(len(repeats)), test_bags)
        at = np.concatenate([test for _, test in self.plan.splits])
        order = np.lexsort((at, repeats[fold]))
        at, fold, answers, outputs = at[order], fold[order], answers[order], outputs[order]
        truth, tested, units = self.truth[at], np.unique(at), at if groups is None else groups[at]

        found = OutOfFold(task, truth, answers, outputs, fold, repeats[fold], units)
        trials = task.count_trials(self.truth[tested], None if groups is None else groups[tested])
        summary = found.summarise(test_bags.mean() / train_bags.mean(), trials)
        priors = np.array([task.baseline(self.truth[train]) for train, _ in self.plan.splits])
        summary["baseline"] = found.score_constants(priors)
        places = {"repeat": repeats, "fold": np.arange(len(repeats))}
        sizes = {"train_bags": train_bags, "test_bags": test_bags}
        predictions = {
            "bag": self.examples.bags.ids[at],
            "position": self.kept[at],
            **{name: values[fold] for name, values in places.items()},
            **task.label_columns("label", truth, names),
            **task.prediction_columns(answers, outputs, names),
        }
        return CrossValidation(
            pd.concat([pd.DataFrame(places | sizes), found.scores], axis=1),
            pd.DataFrame(predictions),
            summary,
            task,
            self.threshold,
            truth,
            answers,
            outputs,
            self.plan.how,
            [(self.kept[train], self.kept[test]) for train, test in self.plan.splits],
            models,
            self.leaks,
            self.notes,
        )
