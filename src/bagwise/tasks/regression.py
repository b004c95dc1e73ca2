"""One number for each bag."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from bagwise.errors import InputError
from bagwise.saved import saved
from bagwise.tasks.base import Task
from bagwise.tasks.loss import SquaredLoss
from bagwise.tasks.metrics import Interval, Metric, regression_metrics

_FEW_VALUES, _SOME_VALUES, _BAGS_A_CLASS = 5, 20, 4
_TAIL = 35  # set so that intervals hold on log-normal labels, from 20 bags up


@saved("Regression")
@dataclass(frozen=True, eq=False)
class Regression(Task):
    """The one score is the value, standardised."""

    name = "regression"
    estimator_type = "regressor"
    loss = SquaredLoss()
    error_name = "root mean squared error"
    metrics: ClassVar = {
        "mae": Metric("mean absolute error", True, (0, np.inf), has_units=True),
        "rmse": Metric(
            "root mean squared error", True, (0, np.inf), pooled_below=np.inf, has_units=True
        ),
        "r2": Metric("R²", bounds=(-np.inf, 1), pooled_below=np.inf),
    }
    headline, compared = ("mae", "rmse", "r2"), ("r2",)

    centre: float
    spread: float

    @classmethod
    def is_likely(cls, y: np.ndarray) -> bool:
        """Take fractions as amounts, and whole numbers unless they repeat as class codes do."""
        counts = pd.Series(y.ravel()).dropna().infer_objects().value_counts()
        if counts.index.dtype.kind not in "iuf" or len(counts) <= 2:
            return False
        values = counts.index.to_numpy(np.float64)
        if (values != values.round()).any():
            return True
        numbered = values.min() in (0, 1) and np.ptp(values) == len(values) - 1 and counts.min() > 1
        repeated = counts.mean() >= _BAGS_A_CLASS and (numbered or len(values) <= _SOME_VALUES)
        return not repeated and len(values) > _FEW_VALUES

    @classmethod
    def fit(cls, y: np.ndarray) -> Self:
        try:
            values = y.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"Regression needs labels that are numbers: {error}.") from error
        if values.ndim != 1 or not np.isfinite(values).all():
            raise InputError("Regression needs one finite number for each bag.")
        return cls(float(values.mean()), float(values.std()) or 1.0)

    @property
    def neutral_score(self) -> float:
        return 0.0

    def encode(self, y: np.ndarray) -> np.ndarray:
        return ((y.astype(np.float64) - self.centre) / self.spread)[:, None].astype(np.float32)

    def decode(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, 0].astype(np.float64) * self.spread + self.centre

    def decode_changes(self, changes: np.ndarray) -> np.ndarray:
        return changes * self.spread

    def strata(self, y: np.ndarray) -> np.ndarray:
        """Return each value's quintile."""
        return np.argsort(np.argsort(y.astype(np.float64), kind="stable")) * 5 // len(y)

    def mean_error(self, mean_loss: float) -> float:
        return (2 * mean_loss) ** 0.5 * self.spread

    def evaluate(
        self, truth: np.ndarray, answers: np.ndarray, outputs: np.ndarray
    ) -> dict[str, float]:
        return regression_metrics(truth, answers)

    def score_rival(
        self, name: str, baseline: float, truth: np.ndarray
    ) -> tuple[float, str] | None:
        """Score the median, whose absolute error on skewed values is well below the mean's."""
        if name != "mae" or not np.ptp(truth):
            return None
        median, mean = (np.abs(truth - middle(truth)).mean() for middle in (np.median, np.mean))
        return baseline * median / mean, "always guessing the median"

    def widen_intervals(
        self,
        intervals: dict[str, Interval],
        predictions: tuple[np.ndarray, np.ndarray, np.ndarray],
        folds: np.ndarray,
        units: int,
    ) -> None:
        """Allow for one more bag, further out in a skewed label's tail than any tested one."""
        truth, answers, _ = predictions
        if not np.ptp(truth):
            return
        skew = abs(np.mean(((truth - truth.mean()) / truth.std()) ** 3))
        unseen = np.abs(truth - answers).max() * min(skew, 1) ** 2 * _TAIL / np.sqrt(units)
        intervals["mae"].high += unseen / units
        intervals["rmse"].high = np.sqrt(intervals["rmse"].high ** 2 + unseen**2 / units)
