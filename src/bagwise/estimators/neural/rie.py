"""Regularised instance embedding: the network as a classifier and as a regressor."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from torch import nn

from bagwise.data.examples import Examples
from bagwise.data.source import BagSource
from bagwise.estimators.neural.base import NetworkEstimator, recipe_of
from bagwise.estimators.neural.defaults import rie_defaults
from bagwise.estimators.neural.loss_search import LOSSES, Search, grid_of, with_losses
from bagwise.estimators.params import (
    AUTO,
    FLAG,
    MAPPING,
    NONE,
    Constraint,
    instance_of,
    number,
    one_of,
    several,
    whole,
)
from bagwise.estimators.predictor import Classifier, Predictor, Regressor
from bagwise.estimators.targets import Targets
from bagwise.estimators.witness_class import witness_evidence
from bagwise.nn.regulariser import RELATIONS
from bagwise.nn.rie import RIEDesign
from bagwise.preprocessing.schema import Schema
from bagwise.saved import saved
from bagwise.tasks.base import Task
from bagwise.training.job import Fold, Trained
from bagwise.training.stacking import train_folds

#: The positions of a model's training bags, and their task, targets and schema.
Problem = tuple[np.ndarray, Task, Targets, Schema]


@saved("RIEPredictor")
class RIEPredictor(NetworkEstimator, Predictor):
    """An ensemble of RIE networks for any task."""

    _constraints: ClassVar[dict[str, Constraint]] = NetworkEstimator._constraints | {
        **dict.fromkeys(LOSSES, AUTO | number(0) | several(number(0))),
        "bag_weight": number(0) | several(number(0)),
        "relation": one_of(*RELATIONS),
        "class_weight": NONE | one_of("balanced") | MAPPING,
        "search_folds": whole(2),
        "hold_out": FLAG,
        "encoder": NONE | instance_of(nn.Module, "a torch.nn.Module"),
    }

    _optional_attributes = (*NetworkEstimator._optional_attributes, "search_", "held_out_")

    loss_weights_: dict[str, float]
    #: Where loss weights were given as lists, each combination's error out of fold.
    search_: pd.DataFrame
    held_out_: np.ndarray

    def __init__(
        self,
        *,
        hidden: int | Sequence[int] | str = "auto",
        dropout: float | str = "auto",
        pooling: str = "auto",
        instance_weight: float | Sequence[float] | str = "auto",
        bag_weight: float | Sequence[float] = 1.0,
        regulariser_weight: float | Sequence[float] | str = "auto",
        relation: str = "weighted",
        positive: Any = None,
        search_folds: int = 3,
        members: int | str = "auto",
        hold_out: bool = False,
        steps: int | str = "auto",
        batch_size: int | str = "auto",
        learning_rate: float | str = "auto",
        schedule: str = "cosine",
        optimizer: str = "adamw",
        weight_decay: float | str = "auto",
        init_std: float | str = "scaled",
        class_weight: str | Mapping[Any, float] | None = None,
        scale: str = "auto",
        kinds: Mapping[str, str] | None = None,
        max_instances: int | str | None = "auto",
        encoder: nn.Module | None = None,
        precision: str = "auto",
        device: str = "auto",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.hidden = hidden
        self.dropout = dropout
        self.pooling = pooling
        self.instance_weight = instance_weight
        self.bag_weight = bag_weight
        self.regulariser_weight = regulariser_weight
        self.relation = relation
        self.positive = positive
        self.search_folds = search_folds
        self.members = members
        self.hold_out = hold_out
        self.steps = steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.optimizer = optimizer
        self.weight_decay = weight_decay
        self.init_std = init_std
        self.class_weight = class_weight
        self.scale = scale
        self.kinds = kinds
        self.max_instances = max_instances
        self.encoder = encoder
        self.precision = precision
        self.device = device
        self.random_state = random_state

    def _fit_many(self, examples: Examples, trains: Sequence[np.ndarray]) -> list[Self]:
        seed, problems = self._seed(), []
        for train in trains:
            own = examples.take(train)
            task = self._fit_task(own.labels())
            unoriented = Targets.of(task, own, self.class_weight)
            evidence = partial(witness_evidence, own.bags, unoriented, self.kinds, seed)
            task = task.with_positive(self.positive, evidence)
            targets = replace(unoriented, values=task.encode(own.labels()))
            problems.append((train, task, targets, self._schema(own.bags, seed)))
        fitted = self.fit_stacked(examples, problems, seed)
        for model, held_out in fitted if self.hold_out else ():
            model.held_out_ = model.task_.sorted_scores(held_out)
        return [model for model, _ in fitted]

    def fit_stacked(
        self, examples: Examples, problems: Sequence[Problem], seed: int
    ) -> list[tuple[Self, np.ndarray]]:
        """Train a copy for each problem, all together. Return each with its held-out scores."""
        train = partial(
            train_folds, examples.bags, seed=seed, device=self.device, encoder=self.encoder
        )
        searches = [self._plan(examples, problem, seed) for problem in problems]
        trials = [trial for search in searches for trial in search.trials]
        tried, models, folds = iter(train(trials) if trials else ()), [], []
        for search, (_, task, _, _) in zip(searches, problems, strict=True):
            models.append(model := clone(self))
            best = search.grid[0]
            if search.trials:
                model.search_ = search.errors([next(tried) for _ in search.trials])
                best = search.grid[model.search_["error"].argmin()]
            model.task_, model.loss_weights_ = task, dict(zip(LOSSES, best, strict=True))
            folds.append(with_losses(search.fold, [best] * search.fold.design.members))
        held_out = []
        for model, fold, trained in zip(models, folds, train(folds), strict=True):
            model._adopt(fold, trained)
            held_out.append(_held_out(fold, trained))
        return list(zip(models, held_out, strict=True))

    def _plan(self, examples: Examples, problem: Problem, seed: int) -> Search:
        """Return the fold to train, with the loss weights to choose among."""
        train, task, targets, schema = problem
        settings = self._settings(rie_defaults(examples.bags.sizes[train], schema, task.loss))
        grid, members = grid_of(settings, task.loss), int(settings["members"])
        weights = np.tile(targets.weights.astype(np.float32), (members, 1))
        if self.hold_out and members > 1:
            held = (
                targets.folds(members, np.random.default_rng(seed)) == np.arange(members)[:, None]
            )
            weights[held & ~held.all(axis=1, keepdims=True)] = 0
        design = RIEDesign(
            task.loss,
            task.outputs,
            settings["hidden"],
            settings["pooling"],
            self.relation,
            (grid[0],) * members,
        )
        recipe, probe = recipe_of(settings, len(train)), train if self.hold_out else None
        fold = Fold(train, schema, design, recipe, targets.values, weights, probe)
        return Search.plan(examples, fold, grid, self.search_folds, seed, self._schema)

    def _scores(self, bags: BagSource) -> np.ndarray:
        setting = self.device, self.precision, self.encoder
        return self.network_.bag_outputs(bags, lambda x: x.mean(dim=0), *setting)

    def _instance_scores(self, bags: BagSource) -> np.ndarray:
        if not self.loss_weights_["instance_weight"]:
            return super()._instance_scores(bags)
        setting = self.device, self.precision, self.encoder
        return self.network_.instance_scores(bags, *setting)


@saved("RIEClassifier")
class RIEClassifier(RIEPredictor, Classifier):
    """An ensemble of RIE networks. A setting left at "auto" follows the size of the data.

    Parameters
    ----------
    hidden, dropout
        The widths of the layers that embed an instance, and the dropout after each.
    pooling
        Of the bag stream: "max", "mean", "mean+max", "logsumexp" or "attention" (gated).
    instance_weight, bag_weight, regulariser_weight
        The three loss weights. A stream of weight 0 is left out. Given lists, the best combination
        is chosen by `search_folds`-fold cross-validation inside the training bags.
    relation
        Of the regulariser: "weighted" or "hard".
    positive
        Of two classes, the one that a single instance can give away. By default the larger number,
        the word that sounds like a finding, or else the one that a quick witness model favours.
    members, hold_out
        The size of the ensemble. With `hold_out`, each member leaves out a different slice of the
        training bags, which gives out-of-fold scores in `held_out_`.
    steps, batch_size, learning_rate, schedule, optimizer, weight_decay, init_std
        The recipe. `batch_size` counts bags. `schedule` is "cosine", "paper" or "constant", and
        `optimizer` is "adamw" or "adam", whose weight decay is an L2 penalty.
    class_weight
        `None`, "balanced", or a weight for each label.
    scale, kinds
        "auto", "standard" (plain z-scores) or "none"; and the kinds of fields, by path.
    max_instances
        The rows of a larger bag that a step takes gradients through. `None` is all of them.
    encoder
        A module from [instances, features] to [instances, width], in the place of `hidden`.
    precision, device
        "auto" trains in bfloat16 where the hardware has it, and predicts in float32.

    Examples
    --------
    >>> bags = [[[0.0], [9.0]], [[0.1], [0.2]], [[8.0]], [[0.3]]]
    >>> model = RIEClassifier(random_state=0).fit(bags, ["yes", "no", "yes", "no"])
    >>> model.predict([[[0.2], [8.5]]]).tolist()
    ['yes']
    """


@saved("RIERegressor")
class RIERegressor(RIEPredictor, Regressor):
    """The same network for a number, under a Huber loss.

    Its parameters are those of `RIEClassifier`. The regulariser needs classes, and is not used. The
    instance stream, which here takes the mean of its instances' values, is off unless asked for.
    """


def _held_out(fold: Fold, trained: Trained) -> np.ndarray:
    """Return each bag's scores from the member that held it out; NaN where none did."""
    if trained.probed is None:
        return np.full((len(fold.train), 1), np.nan)
    held = fold.weights == 0
    scores = trained.probed[held.argmax(axis=0), np.arange(held.shape[1])]
    return np.where(held.any(axis=0)[:, None], scores, np.nan)
