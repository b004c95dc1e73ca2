"""The default models: a network and closed-form models, blended by their held-out error."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

import bagwise.estimators.auto.pooled_fields  # noqa: F401
from bagwise.data.examples import Examples
from bagwise.data.nodes import offsets_of
from bagwise.data.segments import segment_max, segment_sum
from bagwise.data.source import BagSource
from bagwise.estimators.auto.candidates import Candidates, Network, fit_candidates
from bagwise.estimators.auto.kernels import BagKernels
from bagwise.estimators.auto.thresholds import lifts
from bagwise.estimators.neural.rie import RIEClassifier, RIERegressor
from bagwise.estimators.params import Constraint
from bagwise.estimators.predictor import Classifier, Predictor, Regressor
from bagwise.estimators.stacking import Blend, evidence_of, losses
from bagwise.preprocessing.schema import Schema
from bagwise.saved import saved

_LEAST_SHARE = 0.05  # of the blend, below which a part is not worth its time in prediction
# Beside the pooled fields of many records, a network with less than this only doubles that time.
_MANY_RECORDS, _LEAST_SHARE_OF_MANY = 8000, 0.25
_POINTERS = ("network", "witness", "matched filter")  # the parts that score instances


class _Auto(Predictor):
    _constraints: ClassVar[dict[str, Constraint]] = RIEClassifier._constraints
    _network: ClassVar[type[Network]]

    device: str

    schema_: Schema
    #: The models in use, by name: those in the blend, and those that score instances.
    parts_: dict[str, Any]
    #: For each part in `blend_`, in its order, the factor that calibrates the part on its own.
    sharpness_: dict[str, float]
    blend_: Blend
    #: Each part's say in which instances matter.
    pointers_: dict[str, float]
    #: Whether the parts look for the first of two classes, because it is the one with witnesses.
    flipped_: bool
    #: A row for each part that was tried and for the blend: `part`, `share` and held-out `loss`.
    chosen_: pd.DataFrame

    def _fit_many(self, examples: Examples, trains: Sequence[np.ndarray]) -> list[Self]:
        seed = self._seed()
        network = self._network(
            hold_out=True, **self.get_params(deep=False) | {"random_state": seed}
        )
        models = [clone(self) for _ in trains]
        for model, fold in zip(
            models, fit_candidates(network, examples, trains, seed), strict=True
        ):
            model._choose(fold)
        return models

    def _choose(self, fold: Candidates) -> np.ndarray:
        """Sets what is fitted. Gives the blend's held-out scores, NaN where there are none."""
        self.target_, self.schema_, self.flipped_ = fold.target, fold.schema, fold.flipped
        names, task = list(fold.parts), fold.target.task
        taught = fold.lesson.targets, fold.lesson.weights, task
        evidence = np.stack([evidence_of(scores, task) for _, scores in fold.parts.values()])
        alone = [Blend.fit(part[None], *taught) for part in evidence]
        calibrated = [
            blend.evidence(part[None]) for blend, part in zip(alone, evidence, strict=True)
        ]
        sharpness = np.array([blend.weights[0] for blend in alone])
        evidence *= sharpness[:, None, None]
        many = "pooled fields" in names and len(fold.lesson) > _MANY_RECORDS
        least = _LEAST_SHARE_OF_MANY if many else _LEAST_SHARE
        self.blend_, kept = Blend.fit_pruned(evidence, *taught, least)
        self.sharpness_ = {names[at]: float(sharpness[at]) for at in kept}
        shares = np.zeros(len(names))
        shares[kept] = self.blend_.shares
        loss = self._losses(np.stack([*calibrated, self.blend_.evidence(evidence[kept])]), fold)
        self.chosen_ = pd.DataFrame(
            {"part": [*names, "blend"], "share": [*shares, 1], "loss": loss}
        )
        self.pointers_ = _pointers(dict(zip(names, shares.tolist(), strict=True)), fold.schema)
        self.parts_ = {name: fold.parts[name][0] for name in self.sharpness_ | self.pointers_}
        return self.blend_.scores(evidence[kept])

    def _losses(self, evidence: np.ndarray, fold: Candidates) -> np.ndarray:
        """Each model's log loss, or its root mean squared error in the label's units."""
        known = ~np.isnan(evidence).any(axis=(0, 2))
        if not known.any():
            return np.full(len(evidence), np.nan)
        lesson = fold.lesson.take(known)
        each = losses(evidence[:, known], lesson.targets, lesson.task)
        loss = np.average(each, axis=1, weights=lesson.weights)
        return np.sqrt(2 * loss) * fold.target.spread if lesson.task == "regression" else loss

    def describe(self) -> str:
        """What was tried, and what share of the prediction each part has."""
        self._require_fitted()
        measure = "root mean squared error" if self.target_.task == "regression" else "log loss"
        lines = [f"Parts, their share of the blend, and their {measure} on held-out training bags:"]
        for name, share, loss in self.chosen_.itertuples(index=False):
            shown = "not measured" if np.isnan(loss) else f"{loss:#.4g}"
            lines.append(f"  {name:14}{share:5.0%}  {shown}")
            if isinstance(part := self.parts_.get(name), BagKernels):
                terms = sorted(part.terms, key=lambda term: -term.share)
                lines += [f"    {term.share * share:4.0%} {term.name}" for term in terms]
        return "\n".join(lines)

    def _part(self, name: str) -> Any:
        if name == "network":
            self.parts_[name].device = self.device
        return self.parts_[name]

    def _oriented(self, scores: np.ndarray) -> np.ndarray:
        """From the scores that the parts give to those of `target_`."""
        return 1 - scores if self.flipped_ else scores

    def _scores(self, bags: BagSource) -> np.ndarray:
        return self._oriented(self._blended(bags))

    def _blended(self, bags: BagSource) -> np.ndarray:
        evidence = [
            sharpness * evidence_of(self._part(name)._scores(bags), self.target_.task)
            for name, sharpness in self.sharpness_.items()
        ]
        return self.blend_.scores(np.stack(evidence))

    def _instance_scores(self, bags: BagSource) -> np.ndarray:
        """Some parts say where in a bag the evidence is, and the blend says how much there is.

        A bag's top instance gets the bag's probability, or its instances average to its value.
        """
        whole, sizes, offsets = self._blended(bags), bags.sizes, offsets_of(bags.sizes)
        if self.target_.task == "regression":
            values = self._part("network")._instance_scores(bags)
            means = segment_sum(values, offsets) / np.maximum(sizes, 1)[:, None]
            return values + np.repeat(whole - means, sizes, axis=0)
        logs = np.zeros((offsets[-1], whole.shape[1]))
        for name, say in self.pointers_.items():
            logs += say * np.log(self._part(name)._instance_scores(bags) + 1e-12)
        logs -= np.repeat(segment_max(logs, offsets), sizes, axis=0)
        return self._oriented(np.exp(logs) * np.repeat(whole, sizes, axis=0))


def _pointers(shares: dict[str, float], schema: Schema) -> dict[str, float]:
    """A part that adds nothing to the blend may still know where to look, so each has some say."""
    says = {name: share + 0.1 for name, share in shares.items() if name in _POINTERS}
    wide = schema.scaler is not None and schema.scaler.is_sparse
    if wide and shares.get("witness") and not shares["network"]:
        del says["network"]  # on mostly-zero data it would be most of the model's size
    return {name: say / sum(says.values()) for name, say in says.items()}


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

    _network = RIEClassifier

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

    def _choose(self, fold: Candidates) -> np.ndarray:
        scores, lesson = super()._choose(fold), fold.lesson
        known = ~np.isnan(scores).any(axis=1)
        held, truth = self._oriented(scores[known]), self._oriented(lesson.targets[known])
        weights = lesson.weights[known]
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
        if self.target_.task == "binary":
            marked = str(self.classes_[1 - self.flipped_])
            lines.append(f"Instances are scored as evidence for {marked!r}.")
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

    _network = RIERegressor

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
