"""What "auto" stands for in `BagEmbedder`: one recipe for each loss, or the paper's."""

from typing import Any

import numpy as np

from bagwise.estimators.networks import LARGE_BAG, power_of_two

PAPER: dict[str, Any] = {
    "hidden": (30, 30),
    "bag_hidden": (30, 30),
    "rectified": True,
    "pooled": False,
    "pooling": "mean+max",
    "dropout": 0.0,
    "thinning": 0.0,
    "members": 1,
    "steps": 100,
    "batch_size": 50,
    "learning_rate": 0.001,
    "schedule": "constant",
    "optimizer": "adam",
    "weight_decay": 0.0,
    "init_std": "glorot",
    "max_instances": None,
    "cpc_form": "printed",
    "neighbours": None,
}


def embedder_defaults(loss: str, sizes: np.ndarray, labelled: float) -> dict[str, Any]:
    """`labelled` is the share of bags that have a label."""
    bags = power_of_two(len(sizes))
    large = sizes.mean() > LARGE_BAG
    batch_size = int(np.clip(bags // 64, 32, 128))
    if labelled:
        batch_size = max(batch_size, min(512, power_of_two(16 / labelled)))
    return {
        "hidden": 128,
        "bag_hidden": 16,
        "rectified": False,
        "pooled": loss == "cpc",
        "pooling": "mean+max",
        "dropout": 0.0 if loss == "cpc" else 0.25,
        "thinning": 0.2,
        "members": 1 if loss == "cpc" else 4,
        "steps": int(np.clip(2 * bags // batch_size, 200, 2000)),
        "batch_size": batch_size,
        "learning_rate": 0.003,
        "schedule": "cosine",
        "optimizer": "adamw",
        "weight_decay": 0.1,
        "init_std": "scaled",
        "max_instances": 128 if large else 2 * LARGE_BAG,
        "cpc_form": "bounded",
        "neighbours": None,
    }
