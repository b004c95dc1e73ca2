"""The default models: a network and closed-form models, blended by their held-out error."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from bagwise import progress
from bagwise.data.bags import Bags
from bagwise.data.examples import Examples
from bagwise.data.folds import strata_of
from bagwise.data.nodes import offsets_of
from bagwise.data.schema import Schema
from bagwise.data.source import BagSource
from bagwise.estimators import flat_parts
from bagwise.estimators.blending import Blend, evidence_of, losses
from bagwise.estimators.flat_parts import Part, Parts
from bagwise.estimators.kernels.model import BagKernels
from bagwise.estimators.kernels.views import summaries
from bagwise.estimators.lessons import Lesson
from bagwise.estimators.predictor import Classifier, Predictor, Regressor
from bagwise.estimators.rare_classes import lifts
from bagwise.estimators.reductions import bag_maxima, bag_sums
from bagwise.estimators.rie import RIEClassifier, RIERegressor
from bagwise.estimators.rules import Rule
from bagwise.saved import saved
from bagwise.training.workers import run_all

_LEAST_SHARE = 0.05  # of the blend, below which a part is not worth its time in prediction
_POINTERS = ("network", "witness")  # the parts that score instances


class _Auto(Predictor):
    _rules: ClassVar[dict[str, Rule]] = RIEClassifier._rules
    _regression: ClassVar[bool]

    device: str
    kinds: Mapping[str, str] | None

    schema_: Schema
    #: The models in use, by name. The network is always kept, since it scores instances.
    parts_: dict[str, Part]
    #: The names of the parts that `blend_` weighs, in its order.
    blended_: list[str]
    blend_: Blend
    #: A row for each part that was tried and for the blend: `part`, `share` and held-out `loss`.
    chosen_: pd.DataFrame

    def _fit_many(self, examples: Examples, trains: Sequence[np.ndarray]) -> list[Self]:
        seed = self._seed()
        params = self.get_params(deep=False) | {"random_state": seed}
        network = (RIERegressor if self._regression else RIEClassifier)(hold_out=True, **params)
        networks = network.fit_splits(examples, trains)
        lessons = [
            _lesson(net, examples.take(at)) for net, at in zip(networks, trains, strict=True)
        ]
        samples = [np.arange(len(train)) for train in trains]
        for fold, net in enumerate(networks):
            if net.schema_.scaler is not None and flat_parts.suits(net.target_.outputs):
                most = flat_parts.most_bags(examples.bags.take(trains[fold]), net.schema_)
                rng = np.random.default_rng(seed)
                samples[fold], lessons[fold] = lessons[fold].thinned(most, rng)
        positions = [train[sample] for train, sample in zip(trains, samples, strict=True)]
        others = self._fit_others(examples, positions, networks, lessons, seed)
        models = [clone(self) for _ in trains]
        for model, net, sample, lesson, parts in zip(
            models, networks, samples, lessons, others, strict=True
        ):
            model.target_, model.schema_ = net.target_, net.schema_
            unknown = np.full(lesson.targets.shape, np.nan)
            held_out = vars(net).pop("held_out_")[sample] if hasattr(net, "held_out_") else unknown
            model._blend({"network": (net, held_out), **parts}, lesson)
        return models

    def _fit_others(
        self,
        examples: Examples,
        trains: list[np.ndarray],
        networks: list[Any],
        lessons: list[Lesson],
        seed: int,
    ) -> list[Parts]:
        """For each fold, the parts beside the network."""
        bags, summarised = examples.bags, None
        jobs: list[Callable[[], Parts]] = []
        for train, network, lesson in zip(trains, networks, lessons, strict=True):
            schema = network.schema_
            if schema.scaler is None and isinstance(bags, Bags):
                jobs.append(partial(self._fit_pooled, examples, train, lesson.weights, seed))
            elif schema.scaler is None or not flat_parts.suits(network.target_.outputs):
                jobs.append(dict)
            elif flat_parts.only_summaries(bags.take(train), schema):
                used = np.unique(np.concatenate(trains))
                summarised = summarised or summaries(bags.take(used), schema)
                own = [numbers.take(np.searchsorted(used, train)) for numbers in summarised]
                jobs.append(partial(flat_parts.fit_on_summaries, own, schema, lesson, seed))
            else:
                jobs.append(partial(_fit_flat, bags, train, schema, lesson, seed))
        with progress.task("Fitting kernels", len(jobs)) as advance:
            return run_all(jobs, advance)

    def _fit_pooled(
        self, examples: Examples, train: np.ndarray, weights: np.ndarray, seed: int
    ) -> Parts:
        from bagwise.estimators.pooled import PooledClassifier, PooledRegressor

        own = examples.take(train)
        model = (PooledRegressor if self._regression else PooledClassifier)(
            kinds=self.kinds, random_state=seed
        ).fit(own.bags, own.y, groups=own.groups, sample_weight=weights)
        return {"pooled fields": (model, vars(model).pop("held_out_"))}

    def _blend(self, parts: Parts, lesson: Lesson) -> np.ndarray:
        """Sets what is fitted. Gives the blend's held-out scores, NaN where there are none."""
        task, names = lesson.task, list(parts)
        evidence = np.stack([evidence_of(scores, task) for _, scores in parts.values()])
        self.blend_, kept = Blend.fit_pruned(
            evidence, lesson.targets, lesson.weights, task, _LEAST_SHARE
        )
        self.blended_ = [names[at] for at in kept]
        self.parts_ = {name: parts[name][0] for name in ("network", *self.blended_)}
        shares = np.zeros(len(names))
        shares[kept] = self.blend_.shares
        known = ~np.isnan(evidence).any(axis=(0, 2))
        tried = np.concatenate([evidence, self.blend_.evidence(evidence[kept])[None]])[:, known]
        weights = lesson.weights[known] / lesson.weights[known].sum()
        loss = losses(tried, lesson.targets[known], task) @ weights
        if task == "regression":
            loss = np.sqrt(2 * loss) * self.target_.spread
        self.chosen_ = pd.DataFrame(
            {
                "part": [*names, "blend"],
                "share": [*shares, 1.0],
                "loss": loss if known.any() else np.nan,
            }
        )
        return self.blend_.scores(evidence[kept])

    def describe(self) -> str:
        """What was tried, and what share of the prediction each part has."""
        self._require_fitted()
        measure = "root mean squared error" if self._regression else "log loss"
        lines = [f"Parts, by share of the blend, with their {measure} on held-out training bags:"]
        for name, share, loss in self.chosen_.itertuples(index=False):
            lines.append(
                f"  {name:14}{share:5.0%}  {'not measured' if np.isnan(loss) else f'{loss:.4g}'}"
            )
            if isinstance(part := self.parts_.get(name), BagKernels):
                terms = sorted(part.terms, key=lambda term: -term.share)
                lines += [f"    {term.share:4.0%} {term.name}" for term in terms]
        return "\n".join(lines)

    def _scores(self, bags: BagSource) -> np.ndarray:
        scores = [self._part(name)._scores(bags) for name in self.blended_]
        return self.blend_.scores(evidence_of(np.stack(scores), self.target_.task))

    def _part(self, name: str) -> Any:
        part = self.parts_[name]
        return part.set_params(device=self.device) if isinstance(part, _NETWORKS) else part

    def _instance_scores(self, bags: BagSource) -> np.ndarray:
        """The parts say where in a bag the evidence is, and the blend says how much there is.

        A bag's top instance gets the bag's probability, or its instances average to its value.
        """
        shares = dict(zip(self.chosen_["part"], self.chosen_["share"], strict=True))
        pointers = {name: shares[name] + 0.02 for name in _POINTERS if name in self.parts_}
        scores = sum(
            share / sum(pointers.values()) * self._part(name)._instance_scores(bags)
            for name, share in pointers.items()
        )
        whole, sizes, offsets = self._scores(bags), bags.sizes, offsets_of(bags.sizes)
        if self._regression:
            means = bag_sums(scores, offsets) / np.maximum(sizes, 1)[:, None]
            return scores + np.repeat(whole - means, sizes, axis=0)
        scores = scores + 1e-6
        peaks = np.repeat(bag_maxima(scores, offsets), sizes, axis=0)
        return scores / peaks * np.repeat(whole, sizes, axis=0)


_NETWORKS = (RIEClassifier, RIERegressor)


def _lesson(network: Any, own: Examples) -> Lesson:
    target, y = network.target_, own.labels()
    weights = network._weights(own, target).astype(np.float64)
    strata = strata_of(y, regression=target.task == "regression")
    return Lesson(target.task, target.encode(y), weights, own.groups, strata)


def _fit_flat(bags: Any, train: np.ndarray, schema: Schema, lesson: Lesson, seed: int) -> Parts:
    return flat_parts.fit_on_instances(bags.take(train), schema, lesson, seed)


@saved("BagClassifier")
class BagClassifier(_Auto, Classifier):
    """The classifier to reach for: it needs no tuning, and its probabilities are calibrated.

    It fits an ensemble of RIE networks and closed-form models that suit the data, and weighs them
    by their error on held-out training bags. `describe()` says what it chose.

    Parameters
    ----------
    class_weight
        `None`, "balanced", or a weight for each label. Probabilities then follow the weights.
    kinds
        The kinds of fields, by path, where they should not be inferred.
    device
        Where the network runs: "auto", "cpu" or "cuda".

    Examples
    --------
    >>> bags = [[[0.0], [9.0]], [[0.1], [0.2]], [[8.0]], [[0.3]]] * 3
    >>> model = BagClassifier(random_state=0).fit(bags, ["yes", "no", "yes", "no"] * 3)
    >>> model.predict([[[0.2], [8.5]]]).tolist()
    ['yes']
    """

    _regression = False

    #: What `predict` multiplies each class's probability, or each label's odds, by. Mostly 1.
    lifts_: np.ndarray

    def __init__(
        self,
        *,
        class_weight: str | Mapping[Any, float] | None = None,
        kinds: Mapping[str, str] | None = None,
        device: str = "auto",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.class_weight = class_weight
        self.kinds = kinds
        self.device = device
        self.random_state = random_state

    def _blend(self, parts: Parts, lesson: Lesson) -> np.ndarray:
        scores = super()._blend(parts, lesson)
        known = ~np.isnan(scores).any(axis=1)
        held, truth, weights = scores[known], lesson.targets[known], lesson.weights[known]
        if lesson.task == "multilabel":
            pairs = zip(held.T, truth.T, strict=True)
            each = [lifts(np.c_[1 - p, p], np.c_[1 - t, t], weights) for p, t in pairs]
            self.lifts_ = np.array([present / absent for absent, present in each])
        else:
            self.lifts_ = lifts(self.target_.decode(held), self.target_.decode(truth), weights)
        return scores

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The most probable class, except that a class which would be neglected is favoured."""
        lifted = probabilities * self.lifts_
        if self.target_.task == "multilabel":
            lifted /= lifted + 1 - probabilities
        return super().decide(lifted)

    def describe(self) -> str:
        lines = [super().describe()]
        lines += [
            f"So that it is predicted about as often as it occurs, the odds of {str(label)!r} "
            f"count {lift:.3g} times."
            for label, lift in zip(self.classes_, self.lifts_, strict=True)
            if lift != 1
        ]
        return "\n".join(lines)


@saved("BagRegressor")
class BagRegressor(_Auto, Regressor):
    """The same blend as `BagClassifier`, to predict a number for each bag."""

    _regression = True

    def __init__(
        self,
        *,
        kinds: Mapping[str, str] | None = None,
        device: str = "auto",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.kinds = kinds
        self.device = device
        self.random_state = random_state
