"""Choosing RIE's three loss weights by cross-validation inside a fold's training bags."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd

from bagwise.data.examples import Examples
from bagwise.data.folds import assign_folds
from bagwise.data.source import BagSource
from bagwise.errors import InputError
from bagwise.nn.rie import LossWeights, RIEDesign
from bagwise.preprocessing.schema import Schema
from bagwise.tasks.loss import Loss
from bagwise.training.job import Fold, Trained

LOSSES = ("instance_weight", "bag_weight", "regulariser_weight")


def grid_of(settings: dict[str, Any], loss: Loss) -> list[LossWeights]:
    instance, bag, regulariser = (np.atleast_1d(settings[name]).tolist() for name in LOSSES)
    points = product(instance, bag, regulariser if loss.has_classes else [0])
    grid = [(float(i), float(b), float(r)) for i, b, r in points if i or b]
    if not grid:
        raise InputError("instance_weight and bag_weight cannot both be 0.")
    return grid


def with_losses(fold: Fold, weights: Sequence[LossWeights]) -> Fold:
    """`fold` with a member for each of `weights`."""
    assert isinstance(fold.design, RIEDesign)
    return replace(fold, design=replace(fold.design, loss_weights=tuple(weights)))


@dataclass(frozen=True)
class Search:
    """The inner folds of one fold, each with a member for every point of the grid."""

    fold: Fold
    grid: list[LossWeights]
    trials: list[Fold]
    #: For each trial, the bags that it tests, as positions among the fold's training bags.
    tested: list[np.ndarray]

    @classmethod
    def plan(
        cls,
        examples: Examples,
        fold: Fold,
        grid: list[LossWeights],
        count: int,
        seed: int,
        schema_of: Callable[[BagSource, int], Schema],
    ) -> Self:
        """Bags are dealt blind to labels, since all folds that train together draw by the deal."""
        search = cls(fold, grid, [], [])
        if len(grid) == 1:
            return search
        groups = None if examples.groups is None else examples.groups[fold.train]
        parts = assign_folds(len(fold.train), count, np.random.default_rng(seed), None, groups)
        for part in np.unique(parts):
            kept = parts != part
            train = fold.train[kept]
            if examples.bags.sizes[train].any():
                trial = replace(
                    with_losses(fold, grid),
                    train=train,
                    schema=schema_of(examples.bags.take(train), seed),
                    recipe=replace(fold.recipe, batch_size=min(fold.recipe.batch_size, len(train))),
                    targets=fold.targets[kept],
                    weights=np.tile(fold.weights.max(axis=0)[kept], (len(grid), 1)),
                    probe=fold.train[~kept],
                )
                search.trials.append(trial)
                search.tested.append(np.flatnonzero(~kept))
        if not search.trials:
            raise InputError("Choosing among loss weights needs at least two groups of bags.")
        return search

    def errors(self, results: Sequence[Trained]) -> pd.DataFrame:
        """Each point of the grid, with its weighted squared `error` on the bags held out."""
        tested = np.concatenate(self.tested)
        scores = np.concatenate([r.probed for r in results if r.probed is not None], axis=1)
        squares = np.square(scores - self.fold.targets[tested]).sum(axis=2)
        errors = np.average(squares, axis=1, weights=self.fold.weights.max(axis=0)[tested])
        return pd.DataFrame(self.grid, columns=list(LOSSES)).assign(error=errors)
