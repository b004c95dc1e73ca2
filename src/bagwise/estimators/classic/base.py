"""What the classic methods share: scaling, limits, and one class against the rest."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit, softmax
from sklearn.utils.extmath import randomized_svd

from bagwise.data.bags import Bags
from bagwise.data.examples import Examples
from bagwise.data.nodes import Matrix, Numbers, dense
from bagwise.data.source import BagSource
from bagwise.errors import InputError
from bagwise.estimators.linear import OFFSET, dual_ridge, goals_of, unit_variance
from bagwise.estimators.orientation import first_has_witnesses, opposite
from bagwise.estimators.params import Constraint, one_of
from bagwise.estimators.predictor import Classifier
from bagwise.estimators.stacking import Blend, losses
from bagwise.estimators.targets import Lesson
from bagwise.preprocessing.scaling import SCALES
from bagwise.preprocessing.schema import Schema

_MOST_VALUES = 2**29  # read from disk into memory
_MOST_COLUMNS = 1024
_COMPONENTS = 128
_BLOCK = 2048


class ClassicClassifier(Classifier):
    """A subclass gives `_learn` and `_evidence`, which see scaled bags."""

    _constraints: ClassVar[dict[str, Constraint]] = Classifier._constraints | {
        "scale": one_of(*SCALES)
    }
    #: The most training bags and instances, beyond which time or memory would get out of hand.
    _most_bags: ClassVar[float] = np.inf
    _most_instances: ClassVar[float] = np.inf
    #: Whether the method needs dense rows. Wide ones are then cut to their leading components.
    _dense: ClassVar[bool] = False
    #: Whether the method looks for witnesses, which of two classes only one has.
    _one_sided: ClassVar[bool] = False

    scale: str
    schema_: Schema
    components_: np.ndarray | None
    #: Whether that class is the first. Of two numbers or booleans it is always the larger.
    flipped_: bool

    def _learn(self, bags: Bags, lesson: Lesson, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def _evidence(self, bags: Bags) -> np.ndarray:
        """The log odds of each output: [bags, outputs]."""
        raise NotImplementedError

    def _fit(self, examples: Examples) -> None:
        name, y, sizes = type(self).__name__, examples.labels(), examples.bags.sizes
        for count, most, what in (
            (len(sizes), self._most_bags, "bags"),
            (sizes.sum(), self._most_instances, "instances"),
        ):
            if count > most:
                raise InputError(
                    f"{name} takes at most {most:,} training {what}; got {count:,}. "
                    "Use auto, which has no such limit."
                )
        self.target_ = self._target(y)
        bags = self._loaded(examples.bags)
        self.schema_ = Schema.fit(bags, self.scale)
        if self.schema_.scaler is None:
            raise InputError(
                f"{name} takes flat numeric bags only, and these hold text or nested records. "
                "Use auto or rie, or drop those fields."
            )
        seed, lesson = self._seed(), Lesson.of(self.target_, examples)
        self.flipped_ = (
            self._one_sided
            and lesson.task == "binary"
            and isinstance(self.classes_[0], str)
            and first_has_witnesses(bags, lesson, self.classes_, None, seed)
        )
        bags, self.components_ = self.schema_.transform(bags), None
        if self._dense and bags.width > _MOST_COLUMNS:
            self.components_ = randomized_svd(
                bags.values, _COMPONENTS, n_iter=2, random_state=seed % 2**32
            )[2]
        lesson = opposite(lesson) if self.flipped_ else lesson
        self._learn(self._shaped(bags), lesson, np.random.default_rng(seed))

    def _loaded(self, bags: BagSource) -> Bags:
        if not isinstance(bags, Bags) and bags.sizes.sum() * bags.width > _MOST_VALUES:
            raise InputError(
                f"{type(self).__name__} holds its bags in memory, and these have more than "
                f"{_MOST_VALUES:,} values. Use auto or rie, which leave them on disk."
            )
        return bags.load()

    def _shaped(self, bags: Bags) -> Bags:
        values = bags.values
        if self.components_ is not None:
            values = values @ self.components_.T
        return bags.with_instances(Numbers(dense(values) if self._dense else values))

    def _scores(self, bags: BagSource) -> np.ndarray:
        blocks = (bags[at : at + _BLOCK] for at in range(0, len(bags), _BLOCK))
        scaled = (self._shaped(self.schema_.transform(self._loaded(block))) for block in blocks)
        evidence = np.vstack([self._evidence(block) for block in scaled]).astype(np.float64)
        if self.target_.task == "multiclass":
            return softmax(log_expit(evidence), axis=1)
        return expit(-evidence if self.flipped_ else evidence)


class KernelClassifier(ClassicClassifier):
    """A least-squares SVM, whose penalty and probabilities come from leaving out each group."""

    _most_bags = 5000

    coefficients_: np.ndarray
    intercept_: np.ndarray

    def _solve(self, kernels: Sequence[np.ndarray], lesson: Lesson) -> int:
        """Fit to the best of some kernels between training bags, and give its position."""
        task = "multilabel" if lesson.task == "multiclass" else lesson.task
        goals, fits = goals_of(lesson.targets, task), []
        for kernel in kernels:
            scale = unit_variance(kernel)
            solution, held_out = dual_ridge(
                kernel.astype(np.float64) * scale + OFFSET,
                goals,
                lesson.weights,
                lesson.groups,
                task,
            )
            blend = Blend.fit(held_out[None], lesson.targets, lesson.weights, task)
            loss = losses(blend.evidence(held_out[None]), lesson.targets, task) @ lesson.weights
            fits.append((loss, scale, solution * blend.weights * blend.gain, blend.bias))
        best = int(np.argmin([fit[0] for fit in fits]))
        _, scale, solution, bias = fits[best]
        self.coefficients_, self.intercept_ = solution * scale, bias + OFFSET * solution.sum(axis=0)
        return best

    def _kernel(self, bags: Bags) -> np.ndarray:
        """[bags, training bags]"""
        raise NotImplementedError

    def _evidence(self, bags: Bags) -> np.ndarray:
        return self._kernel(bags) @ self.coefficients_ + self.intercept_


class VectorClassifier(KernelClassifier):
    """The same, linear in one vector for each bag. A subclass gives `_prepare` and `_vectors`."""

    centre_: np.ndarray

    def _prepare(self, bags: Bags, rng: np.random.Generator) -> None:
        raise NotImplementedError

    def _vectors(self, bags: Bags) -> np.ndarray:
        raise NotImplementedError

    def _learn(self, bags: Bags, lesson: Lesson, rng: np.random.Generator) -> None:
        self._prepare(bags, rng)
        vectors = self._vectors(bags).astype(np.float64)
        self.centre_ = vectors.mean(axis=0)
        vectors -= self.centre_
        factor = 1 / max((vectors**2).sum(axis=1).mean(), 1e-8)
        self._solve([vectors @ vectors.T * factor], lesson)
        self.coefficients_ = vectors.T @ self.coefficients_ * factor

    def _kernel(self, bags: Bags) -> np.ndarray:
        return self._vectors(bags) - self.centre_


def mean_squared_distance(values: Matrix) -> float:
    """Between two instances drawn at random. It sets the width of a kernel."""
    values = values.astype(np.float64)
    squares = (values.data if sparse.issparse(values) else values) ** 2
    mean = values.mean(axis=0)
    return max(2 * float(squares.sum() / values.shape[0] - mean @ mean), 1e-6)
