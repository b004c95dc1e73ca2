"""Regularised instance embedding: the network as a classifier and as a regressor."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from torch import nn

from bagwise.data.examples import Examples
from bagwise.data.folds import assign_folds
from bagwise.data.source import BagSource
from bagwise.errors import InputError, listed
from bagwise.estimators.neural.base import NetworkEstimator, recipe_of
from bagwise.estimators.neural.defaults import rie_defaults
from bagwise.estimators.neural.loss_search import LOSSES, Search, grid_of, with_losses
from bagwise.estimators.orientation import first_has_witnesses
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
from bagwise.estimators.targets import Lesson
from bagwise.nn.regulariser import RELATIONS
from bagwise.nn.rie import RIEDesign
from bagwise.saved import saved
from bagwise.tasks.labels import leaning
from bagwise.tasks.target import Target
from bagwise.training.job import Fold
from bagwise.training.stacking import train_folds


class _RIE(NetworkEstimator, Predictor):
    _constraints: ClassVar[dict[str, Constraint]] = NetworkEstimator._constraints | {
        **dict.fromkeys(LOSSES, AUTO | number(0) | several(number(0))),
        "bag_weight": number(0) | several(number(0)),
        "relation": one_of(*RELATIONS),
        "class_weight": NONE | one_of("balanced") | MAPPING,
        "search_folds": whole(2),
        "hold_out": FLAG,
        "encoder": NONE | instance_of(nn.Module, "a torch.nn.Module"),
    }

    #: Whether the network scores the first of two classes, because it is the positive one.
    flipped_: bool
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
        seed, device = self._seed(), self.device
        models = [clone(self) for _ in trains]
        searches = [
            model._plan(examples, at, seed) for model, at in zip(models, trains, strict=True)
        ]
        trials = [trial for search in searches for trial in search.trials]
        tried = iter(
            train_folds(examples.bags, trials, seed, device, self.encoder) if trials else ()
        )
        folds = []
        for model, search in zip(models, searches, strict=True):
            best = search.grid[0]
            if search.trials:
                model.search_ = search.errors([next(tried) for _ in search.trials])
                best = search.grid[model.search_["error"].argmin()]
            model.loss_weights_ = dict(zip(LOSSES, best, strict=True))
            folds.append(with_losses(search.fold, [best] * search.fold.design.members))
        results = train_folds(examples.bags, folds, seed, device, self.encoder)
        for model, fold, trained in zip(models, folds, results, strict=True):
            model._adopt(fold, trained)
            if trained.probed is not None:
                model.held_out_ = model._oriented(_held_out(trained.probed, fold.weights == 0))
        return models

    def _plan(self, examples: Examples, train: np.ndarray, seed: int) -> Search:
        """Sets `target_`. Gives the fold to train, with the loss weights to choose among."""
        own = examples.take(train)
        y = own.labels()
        self.target_ = target = self._target(y)
        schema = self._schema(own.bags, seed)
        settings = self._settings(rie_defaults(own.bags.sizes, schema, target))
        grid = grid_of(settings, regression=target.task == "regression")
        members = int(settings["members"])
        lesson = Lesson.of(target, own, self._weights(own, target))
        self.flipped_ = target.task == "binary" and self._first_is_positive(own, lesson, seed)
        targets = self._oriented(target.encode(y))
        weights = np.tile(lesson.weights.astype(np.float32), (members, 1))
        if self.hold_out and members > 1:
            slices = assign_folds(
                len(y), members, np.random.default_rng(seed), lesson.strata, own.groups
            )
            held = slices == np.arange(members)[:, None]
            weights[held & ~held.all(axis=1, keepdims=True)] = 0
        design = RIEDesign(
            target.task,
            target.outputs,
            settings["hidden"],
            settings["pooling"],
            self.relation,
            (grid[0],) * members,
        )
        recipe, probe = recipe_of(settings, len(train)), train if self.hold_out else None
        fold = Fold(train, schema, design, recipe, targets, weights, probe)
        return Search.plan(examples, fold, grid, self.search_folds, seed, self._schema)

    def _first_is_positive(self, own: Examples, lesson: Lesson, seed: int) -> bool:
        classes = self.target_.classes
        if self.positive is not None:
            if self.positive not in classes.tolist():
                raise InputError(
                    f"positive must be one of {listed(classes)}; got {self.positive!r}."
                )
            return bool(self.positive == classes[0])
        if lean := leaning(*classes.tolist()):
            return lean > 0
        return first_has_witnesses(own.bags, lesson, classes, self.kinds, seed)

    def _oriented(self, scores: np.ndarray) -> np.ndarray:
        """Between the scores of the network and those of `target_`, either way."""
        return 1 - scores if self.flipped_ else scores

    def _weights(self, own: Examples, target: Target) -> np.ndarray:
        """Class weights times sample weights, with a mean of 1."""
        weights = own.weights
        if self.class_weight is not None and target.task in ("binary", "multiclass"):
            codes = target.codes(own.labels())
            if isinstance(self.class_weight, str):
                by_class = 1 / np.bincount(codes, weights)
            else:
                given = {str(label): weight for label, weight in self.class_weight.items()}
                named = [str(label) for label in target.classes]
                by_class = np.array([given.get(name, 1.0) for name in named], dtype=float)
                if not given.keys() & set(named) or not (by_class > 0).all():
                    raise InputError(
                        f"class_weight must give positive weights to some of {listed(named)}; "
                        f"got {self.class_weight!r}."
                    )
            weights = weights * by_class[codes]
        elif self.class_weight is not None:
            raise InputError("class_weight needs one class for each bag. Use sample_weight.")
        return (weights / weights.mean()).astype(np.float32)

    def _scores(self, bags: BagSource) -> np.ndarray:
        setting = self.device, self.precision, self.encoder
        return self._oriented(self.network_.bag_outputs(bags, lambda x: x.mean(dim=0), *setting))

    def _instance_scores(self, bags: BagSource) -> np.ndarray:
        if not self.loss_weights_["instance_weight"]:
            return super()._instance_scores(bags)
        setting = self.device, self.precision, self.encoder
        return self._oriented(self.network_.instance_scores(bags, *setting))


@saved("RIEClassifier")
class RIEClassifier(_RIE, Classifier):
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
class RIERegressor(_RIE, Regressor):
    """The same network for a number, under a Huber loss.

    Its parameters are those of `RIEClassifier`. The regulariser needs classes, and is not used. The
    instance stream, which here takes the mean of its instances' values, is off unless asked for.
    """


def _held_out(outputs: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Each bag's scores from the member that held it out; NaN where none did."""
    scores = outputs[held.argmax(axis=0), np.arange(held.shape[1])]
    return np.where(held.sum(axis=0)[:, None] > 0, scores, np.nan)
