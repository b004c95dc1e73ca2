"""The closed-form parts of `auto` on flat numeric bags, and how much data they can afford."""

from typing import Any

import numpy as np

from bagwise.data.bags import Bags
from bagwise.data.nodes import Numbers
from bagwise.data.source import BagSource
from bagwise.estimators.auto.kernel_features import DenseViews, SparseViews, SummaryViews
from bagwise.estimators.auto.kernels import BagKernels, Features
from bagwise.estimators.instances import Instances
from bagwise.estimators.targets import Lesson
from bagwise.estimators.witness import MEMBERS, Witness
from bagwise.preprocessing.schema import Schema

#: By name, each model and its held-out scores.
Parts = dict[str, tuple[Any, np.ndarray]]

MOST_OUTPUTS = 256

# A basis of a few hundred bags has no more to learn beyond this many; the network sees them all.
_MOST_BAGS = 2**14
_FEWEST_BAGS = 1024  # that a sample is cut down to
_MOST_VALUES = 2**26  # that kernels read, counting an instance as at least `_NARROWEST` values
_NARROWEST = 128
_WITNESS_VALUES = 2**23  # instances or columns, times members, times outputs


def only_summaries(bags: BagSource, sizes: np.ndarray, schema: Schema) -> bool:
    """Whether training bags of `sizes` are too large for any but one pass, shared by all folds."""
    if not isinstance(bags, Bags):
        return True
    assert schema.scaler is not None
    return not schema.scaler.is_sparse and _affordable(sizes, schema) < min(
        len(sizes), _FEWEST_BAGS
    )


def most_bags(bags: BagSource, sizes: np.ndarray, schema: Schema) -> int:
    """How many training bags the parts learn from."""
    if only_summaries(bags, sizes, schema):
        return _MOST_BAGS
    return int(np.clip(_affordable(sizes, schema), _FEWEST_BAGS, _MOST_BAGS))


def fit_on_instances(
    source: Bags, train: np.ndarray, schema: Schema, lesson: Lesson, seed: int
) -> Parts:
    bags, rng = source.take(train), np.random.default_rng(seed)
    if not bags.sizes.any():
        return {}
    instances = Instances.fit(schema, bags)
    views = (SparseViews if instances.is_sparse else DenseViews).fit(instances, bags, rng)

    def features(index: np.ndarray) -> Features:
        return views.features(bags if len(index) == len(bags) else bags.take(index))

    parts: Parts = {"kernels": BagKernels.fit(views, features, lesson, _width(schema), rng)}
    assert schema.scaler is not None
    columns = schema.scaler.width if schema.scaler.used is None else len(schema.scaler.used)
    work = max(bags.sizes.sum(), 16 * columns) * MEMBERS * lesson.targets.shape[1]
    if lesson.task != "regression" and work <= _WITNESS_VALUES:
        parts["witness"] = Witness.fit(instances, bags, lesson, rng)
    return parts


def fit_on_summaries(summaries: list[Numbers], schema: Schema, lesson: Lesson, seed: int) -> Parts:
    views = SummaryViews(schema)

    def features(index: np.ndarray) -> Features:
        return views.of_summaries([numbers.take(index) for numbers in summaries])

    rng = np.random.default_rng(seed)
    return {"kernels": BagKernels.fit(views, features, lesson, summaries[0].width, rng)}


def _width(schema: Schema) -> int:
    """About how many values an instance holds."""
    assert schema.scaler is not None
    return _NARROWEST if schema.scaler.is_sparse else schema.scaler.width


def _affordable(sizes: np.ndarray, schema: Schema) -> int:
    return int(_MOST_VALUES / (sizes.mean() * max(_width(schema), _NARROWEST)))
