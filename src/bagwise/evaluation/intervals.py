"""One figure for each measure over all folds, with a 95 % interval."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bagwise.data.folds import assign_folds
from bagwise.tasks.metrics import LOWER_IS_BETTER

Measure = Callable[[np.ndarray], dict[str, float]]

_FEWEST_FOLDS = 5  # below this, their spread says too little
_BLOCKS = 20
_Z = 1.96


@dataclass(frozen=True)
class Tested:
    """Where each out-of-fold prediction came from."""

    folds: np.ndarray
    repeats: np.ndarray
    #: What was sampled independently: the bag's group, or else the bag.
    units: np.ndarray


def fold_scores(measure: Measure, tested: Tested) -> pd.DataFrame:
    """`measure` takes positions among the predictions."""
    return pd.DataFrame([measure(rows) for rows in _rows_by(tested.folds)])


def estimates(measure: Measure, tested: Tested, scores: pd.DataFrame) -> pd.Series:
    """The mean over folds, or over whole repeats for a measure that some fold cannot define.

    Calibration error is always of whole repeats: a small fold inflates it.
    """
    pooled = pd.DataFrame([measure(rows) for rows in _rows_by(tested.repeats)]).mean()
    return scores.mean().where(_by_fold(scores), pooled)


def summarise(
    measure: Measure, tested: Tested, scores: pd.DataFrame, overlap: float, counts: dict[str, float]
) -> pd.DataFrame:
    """The columns `mean`, `std`, `low` and `high`, with a row for each measure.

    Folds share training bags, so their plain standard error is too small: `overlap`, the ratio of
    test to training bags, corrects it (Nadeau and Bengio 2003). With few folds, the error comes
    from a jackknife over the tested units. The interval of a share is never narrower than Wilson's
    for `counts[name]` trials, so that a perfect score on a few bags does not look certain.
    """
    mean, folds = estimates(measure, tested, scores), len(scores)
    error = scores.std() * np.sqrt(1 / folds + overlap)
    reach = error * stdtrit(max(folds - 1, 1), 0.975)
    if not (trusted := _by_fold(scores) & (folds >= _FEWEST_FOLDS)).all():
        widening = np.sqrt(1 + (folds > 1) * min(folds * overlap, 1))
        # The jackknife sees only the luck of the test bags. Folds also show that of training.
        reach = reach.where(trusted, np.fmax(_jackknife(measure, tested) * widening, _Z * error))
    low, high = mean - reach, mean + reach
    for name in mean.index:
        if name in counts:
            least, most = _wilson(mean[name], max(counts[name], 1))
            low[name] = np.clip(np.fmin(low[name], least), 0, 1)
            high[name] = np.clip(np.fmax(high[name], most), 0, 1)
        elif name in LOWER_IS_BETTER:
            low[name] = np.maximum(low[name], 0)
        else:
            high[name] = np.minimum(high[name], 1)
    return pd.DataFrame({"mean": mean, "std": scores.std(), "low": low, "high": high})


def _by_fold(scores: pd.DataFrame) -> pd.Series:
    return scores.notna().all() & (scores.columns != "calibration_error")


def _jackknife(measure: Measure, tested: Tested) -> pd.Series | float:
    """Half the width of the interval, from leaving out one block of units at a time."""
    rows = np.flatnonzero(tested.repeats == 0)
    units = pd.factorize(tested.units[rows])[0]
    count = int(units.max()) + 1
    if (blocks := min(_BLOCKS, count)) < 2:
        return np.nan
    block = assign_folds(count, blocks, np.random.default_rng(0))[units]
    scores = pd.DataFrame([measure(rows[block != number]) for number in range(blocks)])
    return scores.std(ddof=0) * np.sqrt(blocks - 1) * stdtrit(blocks - 1, 0.975)


def _wilson(share: float, trials: float) -> tuple[float, float]:
    pull = _Z**2 / trials
    reach = np.sqrt(pull * max(share * (1 - share), 0) + pull**2 / 4)
    return (share + pull / 2 - reach) / (1 + pull), (share + pull / 2 + reach) / (1 + pull)


def _rows_by(labels: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
