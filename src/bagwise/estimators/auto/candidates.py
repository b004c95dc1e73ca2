"""Fitting the models that `auto` chooses among, for many folds at once."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from sklearn.base import clone

from bagwise import progress
from bagwise.data.bags import Bags
from bagwise.data.examples import Examples
from bagwise.data.source import BagSource
from bagwise.estimators.auto import flat_parts
from bagwise.estimators.auto.flat_parts import Parts
from bagwise.estimators.auto.kernel_features import summaries
from bagwise.estimators.auto.matched_filter import MatchedFilter
from bagwise.estimators.neural.rie import RIEClassifier, RIERegressor
from bagwise.estimators.orientation import OneOutput, first_has_witnesses, first_is_marked, opposite
from bagwise.estimators.targets import Lesson
from bagwise.preprocessing.schema import Schema
from bagwise.tasks.target import Target
from bagwise.training.workers import run_all

Network = RIEClassifier | RIERegressor

# Where a matched filter is tried: the least mean size of a bag, and the most columns and outputs.
_LARGE_BAG, _FILTER_COLUMNS, _FILTER_OUTPUTS = 256, 4096, 16
_SOLVED = 0.08  # a held-out squared error, as a share of the labels' variance
_PROOF = 8  # bags of each class, without which no error is small enough


@dataclass(eq=False)
class Candidates:
    """One fold's parts. Their held-out scores have a row for each of `train` and of `lesson`."""

    train: np.ndarray
    target: Target
    lesson: Lesson
    parts: Parts = field(default_factory=dict)
    #: Whether `lesson`, and so every part, speaks of the first of two classes and not the second.
    flipped: bool = False

    @property
    def schema(self) -> Schema:
        return self.parts.get("network", next(iter(self.parts.values())))[0].schema_

    def flip(self) -> None:
        self.lesson, self.flipped = opposite(self.lesson), True

    def thin(self, most: int, seed: int) -> None:
        """Go on with a sample of the training bags."""
        chosen, self.lesson = self.lesson.thinned(most, np.random.default_rng(seed))
        self.train = self.train[chosen]
        self.parts = {name: (model, held[chosen]) for name, (model, held) in self.parts.items()}

    @property
    def solved(self) -> bool:
        """Whether a part so far is all but perfect, so that no other is worth its time."""
        targets = self.lesson.targets
        shown = targets.sum(axis=0)
        return min(shown.min(), (len(targets) - shown).min()) >= _PROOF and any(
            (((held - targets) ** 2).mean(axis=0) < _SOLVED * targets.var(axis=0)).all()
            for _, held in self.parts.values()
        )


def fit_candidates(
    network: Network, examples: Examples, trains: Sequence[np.ndarray], seed: int
) -> list[Candidates]:
    """`network` is not fitted yet. Its kinds of field and class weights hold for every part."""
    folds = []
    for train in trains:
        own = examples.take(train)
        target = network._target(own.labels())
        folds.append(
            Candidates(train, target, Lesson.of(target, own, network._weights(own, target)))
        )
    large = [fold for fold in folds if not network.kinds and _suits_filter(examples.bags, fold)]
    _fit_filters(examples, large, seed)
    for fold in folds:
        if fold.target.task == "binary" and not fold.parts:
            bags = examples.bags.take(fold.train)
            if first_has_witnesses(bags, fold.lesson, fold.target.classes, network.kinds, seed):
                fold.flip()
    unsolved = [fold for fold in folds if not fold.solved]
    _fit_networks(network, examples, unsolved)
    jobs = _closed_form_jobs(network, examples, unsolved, seed)
    with progress.task("Fitting kernels", len(jobs)) as advance:
        for fold, parts in zip(unsolved, run_all(jobs, advance), strict=True):
            fold.parts |= parts
    return folds


def _fit_filters(examples: Examples, folds: list[Candidates], seed: int) -> None:
    """For two classes, they look for the witnesses of each, and the better search is kept."""
    by_pair = defaultdict(list)
    for fold in folds:
        by_pair[tuple(fold.target.classes) if fold.target.task == "binary" else ()].append(fold)
    for pair, alike in by_pair.items():
        taught = examples
        if pair:
            taught = replace(examples, y=np.column_stack([examples.y == label for label in pair]))
        models = MatchedFilter(random_state=seed).fit_splits(taught, [f.train for f in alike])
        for fold, model in zip(alike, models, strict=True):
            held_out = model.__dict__.pop("held_out_")
            if pair and first_is_marked(held_out, fold.lesson, fold.target.classes):
                fold.flip()
            column = 1 - fold.flipped
            fold.parts["matched filter"] = (
                (OneOutput(model, column), held_out[:, [column]]) if pair else (model, held_out)
            )


def _fit_networks(network: Network, examples: Examples, folds: list[Candidates]) -> None:
    by_positive = defaultdict(list)
    for fold in folds:
        binary = fold.target.task == "binary"
        by_positive[fold.target.classes.tolist()[1 - fold.flipped] if binary else None].append(fold)
    for positive, alike in by_positive.items():
        model = clone(network).set_params(positive=positive)
        fitted = model.fit_splits(examples, [fold.train for fold in alike])
        for fold, each in zip(alike, fitted, strict=True):
            unknown = np.full(fold.lesson.targets.shape, np.nan)
            fold.parts["network"] = each, each._oriented(each.__dict__.pop("held_out_", unknown))
            each.flipped_ = False  # as a part, it speaks of the class that the lesson does


def _suits_filter(bags: BagSource, fold: Candidates) -> bool:
    return (
        bags.sizes[fold.train].mean() > _LARGE_BAG
        and fold.target.task != "regression"
        and fold.target.outputs <= _FILTER_OUTPUTS
        and bags.width <= _FILTER_COLUMNS
        and _is_flat(bags)
    )


def _is_flat(bags: BagSource) -> bool:
    return bags.piece(int(bags.sizes.argmax()), 0, 1).flat


def _closed_form_jobs(
    network: Network, examples: Examples, folds: list[Candidates], seed: int
) -> list[Callable[[], Parts]]:
    bags, jobs = examples.bags, list[Callable[[], Parts]]()
    used = np.unique(np.concatenate([[], *(fold.train for fold in folds)])).astype(np.int64)
    summarised = None
    for fold in folds:
        schema, sizes = fold.schema, bags.sizes[fold.train]
        if schema.scaler is None and isinstance(bags, Bags):
            jobs.append(
                partial(_fit_pooled, examples, fold.train, fold.lesson, network.kinds, seed)
            )
            continue
        if schema.scaler is None or fold.target.outputs > flat_parts.MOST_OUTPUTS:
            jobs.append(dict)
            continue
        fold.thin(flat_parts.most_bags(bags, sizes, schema), seed)
        if flat_parts.only_summaries(bags, sizes, schema):
            if summarised is None or not _is_flat(bags):  # a table's columns may differ by fold
                summarised = summaries(examples.take(used).bags, schema)
            own = [numbers.take(np.searchsorted(used, fold.train)) for numbers in summarised]
            jobs.append(partial(flat_parts.fit_on_summaries, own, schema, fold.lesson, seed))
        else:
            assert isinstance(bags, Bags)
            jobs.append(
                partial(flat_parts.fit_on_instances, bags, fold.train, schema, fold.lesson, seed)
            )
    return jobs


def _fit_pooled(
    examples: Examples,
    train: np.ndarray,
    lesson: Lesson,
    kinds: Mapping[str, str] | None,
    seed: int,
) -> Parts:
    from bagwise.estimators.auto.pooled_fields import PooledClassifier, PooledRegressor

    own = examples.take(train)
    kind = PooledRegressor if lesson.task == "regression" else PooledClassifier
    model = kind(kinds=kinds, random_state=seed)
    y = lesson.targets[:, 0] if lesson.task == "binary" else own.y
    model.fit(own.bags, y, groups=own.groups, sample_weight=lesson.weights)
    return {"pooled fields": (model, model.__dict__.pop("held_out_"))}
