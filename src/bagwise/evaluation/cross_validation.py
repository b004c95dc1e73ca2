"""Scoring a model on bags that it was not trained on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_regressor

from bagwise import progress
from bagwise.data.examples import Examples
from bagwise.errors import InputError, listed
from bagwise.evaluation import fitting, intervals, splits
from bagwise.evaluation.decisions import Decision
from bagwise.evaluation.labelled import labelled_only
from bagwise.evaluation.leaks import find_leaks
from bagwise.evaluation.splits import Plan, Split
from bagwise.training import workers


@dataclass(eq=False, repr=False)
class CrossValidation:
    """What `cross_validate` found. A position counts all the bags given, labelled or not."""

    #: A row for each fold: `repeat`, `fold`, `train_bags`, `test_bags` and each measure.
    scores: pd.DataFrame
    #: A row for each test of a bag, by repeat and position: `bag`, `position`, `repeat`, `fold`,
    #: `label`, `prediction` and `probability_CLASS`. With several labels a bag, `label_NAME` and
    #: `prediction_NAME`. `fold` is the row of `scores`, and indexes `splits` and `models`.
    predictions: pd.DataFrame
    #: A row for each measure: `mean`, `std` over folds, a 95 % interval from `low` to `high`,
    #: and the `baseline`.
    summary: pd.DataFrame
    decision: Decision
    #: For each row of `predictions`: the class's number, a row of booleans, or the value.
    truth: np.ndarray
    answers: np.ndarray
    #: For each row of `predictions`: the probability of each of `classes`, or the value.
    outputs: np.ndarray
    #: A sentence on how the folds were made.
    how: str
    splits: list[Split]
    #: Each fold's fitted model, if `return_models` was set.
    models: list[Any] | None
    #: Sentences on why the scores may be too good.
    leaks: list[str]
    #: Sentences on bags that were left out, and on classes too rare for the folds.
    notes: list[str]

    @property
    def task(self) -> str:
        return self.decision.target.name

    @property
    def classes(self) -> np.ndarray:
        return self.decision.target.classes

    @property
    def positive(self) -> Any:
        """The class that sensitivity, F1 and PR AUC speak of; `None` unless there are two."""
        return self.decision.positive

    @property
    def baseline(self) -> pd.Series:
        """The scores of always answering each training part's majority class, or its mean."""
        return self.summary["baseline"]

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

    `cv` is a number of stratified folds (by default 10, or 5 for more than 1,000 bags or bags on
    disk), a scikit-learn splitter, or (train, test) pairs of positions. No group is ever on both
    sides. `split` gives "train" or "test", or a fold's name, for each bag. `times` gives each
    bag's time, or its first and last, to train on the past and test on what follows.

    Bags with no label are left out. `sample_weight` weighs training only. `random_state` deals
    the folds, and seeds a model that has no seed of its own. `n_jobs` processes, or the workers
    of a Dask `client`, share the fits.
    """
    folds = Folds(
        Examples.of(bags, y, groups, sample_weight),
        regression=is_regressor(model),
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


class Folds:
    """Labelled bags dealt into folds, ready to score any number of models alike.

    The keywords are those of `cross_validate`. `kinds` tells the search for leaks how the models
    will read each field.
    """

    def __init__(
        self,
        everything: Examples,
        *,
        regression: bool = False,
        cv: Any = None,
        repeats: int = 1,
        split: Any = None,
        times: Any = None,
        positive: Any = None,
        threshold: float | None = None,
        label_names: Sequence[str] = (),
        random_state: int | None = 0,
        kinds: Mapping[str, str] | None = None,
    ) -> None:
        self.kept, self.examples, left_out = labelled_only(everything)
        self.label_names, self.random_state, self.kinds = label_names, random_state, kinds
        y = self.examples.labels()
        self.decision = Decision.for_labels(y, regression, positive, threshold)
        self.truth = self.decision.truth(y)
        self.plan = self._plan(len(everything), cv, repeats, split, times)
        self.notes = [*left_out, *self.plan.notes, *self._check()]

    def _plan(self, count: int, cv: Any, repeats: int, split: Any, times: Any) -> Plan:
        ways = {"a given split": split is not None, "times": times is not None}
        ways["folds of your own"] = not splits.is_count(cv)
        if len(chosen := [name for name, used in ways.items() if used]) > 1:
            raise InputError(f"Choose one way to make folds; got {' and '.join(chosen)}.")
        if repeats < 1 or (chosen and repeats > 1):
            wanted = f"With {chosen[0]}, repeats must be 1" if chosen else "repeats starts at 1"
            raise InputError(f"{wanted}; got {repeats}.")
        rng = np.random.default_rng(self.random_state)
        if split is not None:
            return splits.given(self.examples, _lined_up("split", split, count)[self.kept, 0])
        if times is not None:
            times = _ordered(_lined_up("times", times, count)[self.kept])
            return splits.by_time(self.examples, times, cv, rng)
        if chosen:
            return splits.supplied(self.examples, cv, self.kept, count)
        return splits.shuffled(self.examples, cv, repeats, rng, self.decision.target)

    def _check(self) -> Iterator[str]:
        """Refuse folds that cannot be learned from, and tell of classes that some lack."""
        classes = self.decision.target.classes
        untrained, untested = np.zeros((2, len(classes)), bool)
        for number, (train, test) in enumerate(self.plan.splits):
            if not len(train) or not len(test):
                side = "test" if len(train) else "training"
                raise InputError(f"Fold {number} has no labelled {side} bags.")
            if self.decision.target.name not in ("binary", "multiclass"):
                continue
            trained, tested = (
                np.bincount(self.truth[side], minlength=len(classes)) > 0 for side in (train, test)
            )
            if trained.sum() < 2:
                unit = "bags" if self.examples.groups is None else "groups"
                raise InputError(
                    f"Fold {number} has no training bag of class {listed(classes[~trained])}. A "
                    f"class must be on both sides to be scored, so it needs at least two {unit}."
                )
            untrained |= tested & ~trained
            untested |= ~tested
        if untrained.any():
            yield (
                f"Classes {listed(classes[untrained])} are tested in a fold that has no training "
                "bag of them, where they count as mistakes."
            )
        if untested.any():
            yield (
                f"Some folds have no test bag of class {listed(classes[untested])}. A measure "
                "that a fold cannot define is taken over the predictions of all folds together."
            )

    @cached_property
    def leaks(self) -> list[str]:
        bags, target = self.examples.bags, self.decision.target
        return find_leaks(bags, self.truth, target, self.plan.splits, self.kinds)

    def score(
        self, model: Any, *, return_models: bool = False, original: list[Any] | None = None
    ) -> CrossValidation:
        """`original` is the list that the bags were given as, for other libraries' estimators."""
        bags: Any = self.examples.bags
        if original is not None and not hasattr(model, "fit_splits"):
            bags = fitting.subset(original, self.kept)
        trains, tests = zip(*self.plan.splits, strict=True)
        models = fitting.fit_folds(self._seeded(model), self.examples, bags, trains)
        replies = []
        with progress.task("Testing", len(tests)) as advance:
            for fitted, test in zip(models, tests, strict=True):
                replies.append(fitting.ask(fitted, fitting.subset(bags, test), self.decision))
                advance(1)
        answers, outputs = (np.concatenate(parts) for parts in zip(*replies, strict=True))
        return self._result(answers, outputs, models if return_models else None)

    def _seeded(self, model: Any) -> Any:
        params = model.get_params()
        unset = [name for name in params if name.endswith("random_state") and params[name] is None]
        return clone(model).set_params(**dict.fromkeys(unset, self.random_state))

    def _result(
        self, answers: np.ndarray, outputs: np.ndarray, models: list[Any] | None
    ) -> CrossValidation:
        decision, groups, names = self.decision, self.examples.groups, self.label_names
        train_bags, test_bags = np.array([list(map(len, pair)) for pair in self.plan.splits]).T
        rounds = self.plan.rounds(len(self.examples))
        fold = np.repeat(np.arange(len(rounds)), test_bags)
        at = np.concatenate([test for _, test in self.plan.splits])
        order = np.lexsort((at, rounds[fold]))
        at, fold, answers, outputs = at[order], fold[order], answers[order], outputs[order]
        truth = self.truth[at]
        tested = intervals.Tested(fold, rounds[fold], at if groups is None else groups[at])

        def measure(rows: np.ndarray) -> dict[str, float]:
            return decision.measures(truth[rows], answers[rows], outputs[rows])

        scores = intervals.fold_scores(measure, tested)
        overlap = test_bags.mean() / train_bags.mean()
        summary = intervals.summarise(measure, tested, scores, overlap, self._trials(at, scores))
        summary["baseline"] = self._baseline(truth, tested)
        places = {"repeat": rounds, "fold": np.arange(len(rounds))}
        sizes = {"train_bags": train_bags, "test_bags": test_bags}
        predictions = {
            "bag": self.examples.bags.ids[at],
            "position": self.kept[at],
            **{name: values[fold] for name, values in places.items()},
            **decision.label_columns("label", truth, names),
            **decision.label_columns("prediction", answers, names),
            **decision.columns("probability", outputs, names),
        }
        return CrossValidation(
            pd.concat([pd.DataFrame(places | sizes), scores], axis=1),
            pd.DataFrame(predictions),
            summary,
            decision,
            truth,
            answers,
            outputs,
            self.plan.how,
            [(self.kept[train], self.kept[test]) for train, test in self.plan.splits],
            models,
            self.leaks,
            self.notes,
        )

    def _baseline(self, truth: np.ndarray, tested: intervals.Tested) -> pd.Series:
        target = self.decision.target
        parts = [self.truth[train] for train, _ in self.plan.splits]
        if target.name in ("binary", "multiclass"):
            priors = [np.bincount(p, minlength=len(target.classes)) / len(p) for p in parts]
        else:
            priors = [part.mean(axis=0) for part in parts]
        outputs = np.array(priors)[tested.folds]
        answers = Decision(target).answers(outputs)

        def measure(rows: np.ndarray) -> dict[str, float]:
            return self.decision.measures(truth[rows], answers[rows], outputs[rows])

        baseline = intervals.estimates(measure, tested, intervals.fold_scores(measure, tested))
        # A constant ranks nothing, though the constants of several folds together may seem to.
        return baseline.mask(baseline.notna() & (baseline.index == "roc_auc"), 0.5)

    def _trials(self, at: np.ndarray, scores: pd.DataFrame) -> dict[str, float]:
        """For each measure that is a share, how many independent cases stand behind it."""
        task = self.decision.target.name
        if task == "regression":
            return {}
        at = np.unique(at)
        if self.examples.groups is not None and task != "multilabel":
            # Where a group mostly has one label, its bags are one case.
            cases = pd.DataFrame({"group": self.examples.groups[at], "label": self.truth[at]})
            if (first := ~cases.duplicated()).sum() < 1.5 * cases["group"].nunique():
                at = at[first.to_numpy()]
        trials = dict.fromkeys(
            scores.columns.drop(["log_loss", "calibration_error"]), len(at) * 1.0
        )
        if task != "multilabel":
            counts = np.bincount(self.truth[at], minlength=len(self.decision.target.classes))
            balanced = (counts > 0).sum() ** 2 / (1 / counts[counts > 0]).sum()
            trials |= dict.fromkeys(trials.keys() - {"accuracy"}, balanced)
        if task == "binary":
            positives = counts[self.decision.column]
            trials |= {"sensitivity": positives, "specificity": len(at) - positives}
        return trials


def _lined_up(name: str, given: Any, count: int) -> np.ndarray:
    values = np.asarray(given)
    if values.shape[:1] != (count,):
        raise InputError(
            f"{name} must have one entry for each of the {count:,} bags, "
            f"but its shape is {values.shape}."
        )
    return values.reshape(count, -1)


def _ordered(times: np.ndarray) -> np.ndarray:
    """Times as numbers or datetimes. Text must be ISO 8601, which has only one reading."""
    if times.dtype.kind in "iufmM":
        return times
    flat = pd.Series(times.ravel()).infer_objects()
    if flat.dtype.kind not in "iuf":
        try:
            flat = pd.to_datetime(flat, format="ISO8601", utc=True).dt.tz_localize(None)
        except (TypeError, ValueError) as error:
            raise InputError(
                "times must be numbers, datetimes, or text such as 2024-01-31 09:30."
            ) from error
    return flat.to_numpy().reshape(times.shape)
