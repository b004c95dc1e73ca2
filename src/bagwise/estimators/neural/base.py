"""What the estimators that train a network share: its settings, and how they adapt to the data."""

from collections.abc import Mapping
from math import log2, sqrt
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bagwise.data.source import BagSource
from bagwise.estimators.base import BagEstimator
from bagwise.estimators.neural.fitted import FittedNetwork
from bagwise.estimators.params import (
    AUTO,
    NONE,
    POSITIVE,
    Constraint,
    instance_of,
    number,
    one_of,
    several,
    whole,
)
from bagwise.nn.pooling import POOLINGS
from bagwise.preprocessing.scaling import SCALES
from bagwise.preprocessing.schema import Schema
from bagwise.training.devices import PRECISIONS
from bagwise.training.job import Fold, Trained
from bagwise.training.optim import OPTIMIZERS, SCHEDULES, Recipe

#: Above this mean size, bags count as large, and steps use a selection of their rows.
LARGE_BAG = 512


class NetworkEstimator(BagEstimator):
    """A subclass has the parameters named in `_constraints`."""

    _constraints: ClassVar[dict[str, Constraint]] = BagEstimator._constraints | {
        "hidden": AUTO | whole(1, 2**16) | several(whole(1, 2**16)),
        "dropout": AUTO | number(0, below=1),
        "pooling": one_of("auto", *POOLINGS),
        "members": AUTO | whole(1, 1024),
        "steps": AUTO | whole(1),
        "batch_size": AUTO | whole(1),
        "learning_rate": AUTO | POSITIVE,
        "schedule": one_of(*SCHEDULES),
        "optimizer": one_of(*OPTIMIZERS),
        "weight_decay": AUTO | number(0),
        "init_std": one_of("scaled", "glorot") | POSITIVE,
        "scale": one_of(*SCALES),
        "max_instances": AUTO | NONE | whole(2),
        "precision": one_of(*PRECISIONS),
        "device": instance_of(str, "a name such as 'auto', 'cpu' or 'cuda'"),
    }

    schema_: Schema
    network_: FittedNetwork
    #: The settings that training used, with every "auto" resolved.
    recipe_: Recipe
    #: The training loss: a row for each stretch of steps.
    history_: pd.DataFrame

    def _schema(self, bags: BagSource, seed: int, *, anonymous: bool = False) -> Schema:
        params = self.get_params(deep=False)
        return fit_schema(bags, seed, params["scale"], params["kinds"], anonymous=anonymous)

    def _settings(self, defaults: dict[str, Any]) -> dict[str, Any]:
        """The parameters, with `defaults` in the place of "auto"."""
        params = self.get_params(deep=False)
        settings = params | {k: v for k, v in defaults.items() if is_auto(params.get(k, "auto"))}
        return settings | {"hidden": tuple(map(int, np.atleast_1d(settings["hidden"])))}

    def _adopt(self, fold: Fold, trained: Trained) -> None:
        self.network_ = FittedNetwork(fold.schema, fold.design, trained.state)
        self.schema_, self.recipe_ = fold.schema, fold.recipe
        self.history_ = pd.DataFrame({"step": trained.steps, "loss": trained.losses})


def fit_schema(
    bags: BagSource,
    seed: int,
    scale: str = "auto",
    kinds: Mapping[str, str] | None = None,
    *,
    anonymous: bool = False,
) -> Schema:
    """Fit a schema to bags in memory, or to a sample of bags on disk."""
    sample = bags.load() if bags.in_memory else bags.spread_sample(np.random.default_rng(seed))
    return Schema.fit(sample, scale, kinds, anonymous=anonymous)


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def recipe_of(settings: dict[str, Any], bags: int) -> Recipe:
    return Recipe(
        steps=int(settings["steps"]),
        batch_size=min(int(settings["batch_size"]), bags),
        learning_rate=float(settings["learning_rate"]),
        schedule=settings["schedule"],
        optimizer=settings["optimizer"],
        weight_decay=float(settings["weight_decay"]),
        dropout=float(settings["dropout"]),
        init=settings["init_std"],
        max_instances=settings["max_instances"],
        precision=settings["precision"],
    )


def learning_rate_for(schema: Schema) -> float:
    """Adam moves every weight about equally far, so wide rows need smaller steps.

    So does mostly-zero data, whose rare columns are memorised quickly.
    """
    if schema.scaler is None:
        return 0.005
    if schema.scaler.is_sparse:
        return 0.002
    return float(np.clip(0.07 / sqrt(max(schema.scaler.width, 1)), 0.001, 0.02))


def affordable(width: int, members: int, schema: Schema) -> int:
    """`width`, halved until the first layer has at most 2²² weights: each step updates them all."""
    columns = 0 if schema.scaler is None else schema.scaler.columns
    while width > 8 and width * members * columns > 2**22:
        width //= 2
    return width


def power_of_two(value: float) -> int:
    """The nearest one. Settings derived from it agree between folds, which then train together."""
    return 2 ** max(0, round(log2(max(value, 1))))
