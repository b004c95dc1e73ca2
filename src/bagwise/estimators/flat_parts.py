"""Which models `auto` fits beside the network on flat numeric bags, from their size and shape."""

from typing import Protocol

import numpy as np

from bagwise.data.bags import Bags
from bagwise.data.nodes import Numbers
from bagwise.data.schema import Schema
from bagwise.data.source import BagSource
from bagwise.estimators.instances import Instances
from bagwise.estimators.kernels.model import BagKernels
from bagwise.estimators.kernels.views import DenseViews, SparseViews, SummaryViews
from bagwise.estimators.lessons import Lesson
from bagwise.estimators.witness import MEMBERS, Witness

# A basis of a few hundred bags has no more to learn beyond this many; the network sees them all.
_MOST_BAGS = 2**14
_FEWEST_BAGS = 1024  # that a sample is cut down to
_MOST_VALUES = 2**26  # that kernels read, counting an instance as at least `_NARROWEST` values
_NARROWEST = 128
_MOST_OUTPUTS = 256
_WITNESS_VALUES = 2**21  # instances or columns, times members, times outputs


class Part(Protocol):
    def _scores(self, bags: BagSource) -> np.ndarray: ...


#: By name, each model and its held-out scores.
Parts = dict[str, tuple[Part, np.ndarray]]


def only_summaries(bags: BagSource, schema: Schema) -> bool:
    """Whether the bags are too large for any but a single pass, shared by all folds."""
    if not isinstance(bags, Bags):
        return True
    affordable = _affordable(bags, schema)
    return affordable < min(len(bags), _FEWEST_BAGS) and not _is_sparse(schema)


def most_bags(bags: BagSource, schema: Schema) -> int:
    """How many training bags the parts learn from."""
    if only_summaries(bags, schema):
        return _MOST_BAGS
    return min(_MOST_BAGS, max(_affordable(bags, schema), _FEWEST_BAGS))


def suits(outputs: int) -> bool:
    return outputs <= _MOST_OUTPUTS


def fit_on_instances(bags: Bags, schema: Schema, lesson: Lesson, seed: int) -> Parts:
    if not bags.sizes.any():
        return {}
    rng = np.random.default_rng(seed)
    instances = Instances.fit(schema, bags)
    views = (SparseViews if instances.is_sparse else DenseViews).fit(instances, bags, rng)

    def features(index: np.ndarray) -> dict[str, np.ndarray]:
        return views.features(bags if len(index) == len(bags) else bags.take(index))

    width = _width(schema)
    parts: Parts = {"kernels": BagKernels.fit(views, features, lesson, width, rng)}
    columns = len(schema.scaler.feature_names)  # type: ignore[union-attr]
    work = max(bags.sizes.sum(), 4 * columns) * MEMBERS * lesson.targets.shape[1]
    if lesson.task != "regression" and work <= _WITNESS_VALUES:
        parts["witness"] = Witness.fit(instances, bags, lesson, rng)
    return parts


def fit_on_summaries(summaries: list[Numbers], schema: Schema, lesson: Lesson, seed: int) -> Parts:
    views = SummaryViews(schema)

    def features(index: np.ndarray) -> dict[str, np.ndarray]:
        return views.of_summaries([numbers.take(index) for numbers in summaries])

    rng = np.random.default_rng(seed)
    return {"kernels": BagKernels.fit(views, features, lesson, summaries[0].width, rng)}


def _is_sparse(schema: Schema) -> bool:
    return schema.scaler is not None and schema.scaler.is_sparse


def _width(schema: Schema) -> int:
    """About how many values an instance holds."""
    assert schema.scaler is not None
    return _NARROWEST if schema.scaler.is_sparse else schema.scaler.width


def _affordable(bags: BagSource, schema: Schema) -> int:
    return int(_MOST_VALUES / (bags.sizes.mean() * max(_width(schema), _NARROWEST)))
