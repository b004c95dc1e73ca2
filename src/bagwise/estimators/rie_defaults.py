"""The RIE recipe that "auto" stands for, from the shape of the training data alone."""

from typing import Any

import numpy as np

from bagwise.data.schema import Schema
from bagwise.data.target import Target
from bagwise.estimators.networks import LARGE_BAG, power_of_two


def rie_defaults(sizes: np.ndarray, schema: Schema, target: Target) -> dict[str, Any]:
    bags = power_of_two(len(sizes))
    large = sizes.mean() > LARGE_BAG
    batch_size = 8 if large else int(np.clip(bags // 32, 8 if sizes.mean() > 24 else 16, 256))
    return {
        "hidden": 128,
        "dropout": 0.25,
        "pooling": "attention" if large else "mean+max",
        "regulariser_weight": 0.1,
        "members": 4,
        "steps": int(np.clip(12 * bags // batch_size, 200, 6000)),
        "batch_size": batch_size,
        "learning_rate": 0.005,
        "weight_decay": 0.1,
        "max_instances": 128 if large else 2 * LARGE_BAG,
    }
