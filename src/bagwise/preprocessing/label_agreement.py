"""How far pairs of bags agree in their labels, beyond chance."""

import numpy as np
import pandas as pd


def code_labels(y: np.ndarray) -> tuple[np.ndarray, int]:
    """Return codes and the number of classes, or ranks and 0. A missing label is NaN."""
    frame = pd.DataFrame(y).infer_objects()
    codes = frame.groupby(list(frame), sort=False).ngroup()
    if frame.shape[1] == 1 and frame[0].dtype.kind in "iuf" and codes.max() >= 20:
        return frame[0].rank().to_numpy(np.float64), 0
    return codes.to_numpy(np.float64), int(np.nan_to_num(codes.max())) + 1


def measure_agreement(labels: np.ndarray, pairs: np.ndarray, classes: int) -> tuple[float, float]:
    """Return how alike the marked neighbours' labels are, from 0 (chance) to 1, and its z-score."""

    def differ(labels: np.ndarray) -> np.ndarray:
        return np.diff(labels) != 0 if classes else np.diff(labels) ** 2

    if not pairs.any():
        return 0.0, 0.0
    chance = differ(np.random.default_rng(0).choice(labels, 4000))
    if not chance.std():
        return 0.0, 0.0
    gain = chance.mean() - differ(labels)[pairs].mean()
    return gain / chance.mean(), gain / chance.std() * np.sqrt(pairs.sum())
