"""How good predictions are. A measure that the bags at hand cannot define is NaN."""

import numpy as np

#: Each measure's name for people.
TITLES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "exact_match": "exact match",
    "f1": "F1",
    "micro_f1": "micro F1",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "precision": "precision",
    "roc_auc": "ROC AUC",
    "pr_auc": "PR AUC",
    "log_loss": "log loss",
    "calibration_error": "calibration error",
    "mae": "mean absolute error",
    "rmse": "root mean squared error",
    "r2": "R²",
}
LOWER_IS_BETTER = frozenset({"log_loss", "calibration_error", "mae", "rmse"})

_LEAST_PROBABILITY = 1e-7  # about the resolution of float32


def binary_measures(
    truth: np.ndarray, predicted: np.ndarray, probability: np.ndarray
) -> dict[str, float]:
    """Each argument has an entry per bag, and speaks of the positive class."""
    hits, rejections = (truth & predicted).sum(), (~truth & ~predicted).sum()
    sensitivity, specificity = _ratio(hits, truth.sum()), _ratio(rejections, (~truth).sum())
    return {
        "accuracy": _ratio(hits + rejections, len(truth)),
        "balanced_accuracy": (sensitivity + specificity) / 2,
        "f1": _f1(truth, predicted),
        "sensitivity": sensitivity,
        "specificity": specificity,
        "precision": _ratio(hits, predicted.sum()),
        "roc_auc": roc_auc(truth, probability),
        "pr_auc": pr_auc(truth, probability),
        "log_loss": _surprise(np.where(truth, probability, 1 - probability)),
        "calibration_error": calibration_error(truth, probability),
    }


def multiclass_measures(
    truth: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray
) -> dict[str, float]:
    """`truth` and `predicted` are columns of `probabilities`. Each class present counts equally.

    Calibration is that of the probability of the predicted class.
    """
    bags, classes = probabilities.shape
    right = truth == predicted
    actual, called, hits = (
        np.bincount(codes, minlength=classes) for codes in (truth, predicted, truth[right])
    )
    present, seen = np.flatnonzero(actual), np.flatnonzero(actual + called)
    several = 1.0 if len(present) > 1 else np.nan
    sensitivity = float((hits[present] / actual[present]).mean()) * several
    rankings = [_ranking(truth == column, probabilities[:, column]) for column in present]
    return {
        "accuracy": float(right.mean()),
        "balanced_accuracy": sensitivity,
        "f1": float((2 * hits[seen] / (actual + called)[seen]).mean()) * several,
        "sensitivity": sensitivity,
        "specificity": _mean([1 - _ratio(called[c] - hits[c], bags - actual[c]) for c in present]),
        "roc_auc": _mean([_roc_area(*ranking) for ranking in rankings]),
        "pr_auc": _mean([_pr_area(*ranking) for ranking in rankings]),
        "log_loss": _surprise(probabilities[np.arange(bags), truth]),
        "calibration_error": calibration_error(right, probabilities[np.arange(bags), predicted]),
    }


def multilabel_measures(
    truth: np.ndarray, predicted: np.ndarray, probabilities: np.ndarray
) -> dict[str, float]:
    """Each argument is [bags, labels]. Accuracy is one minus the Hamming loss."""
    labels = [
        binary_measures(*columns)
        for columns in zip(truth.T, predicted.T, probabilities.T, strict=True)
    ]
    mean = {name: _mean([label[name] for label in labels]) for name in labels[0]}
    return {
        "accuracy": mean.pop("accuracy"),
        "exact_match": float((truth == predicted).all(axis=1).mean()),
        "micro_f1": _f1(truth, predicted),
        **mean,
    }


def regression_measures(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    squared = float(np.mean((truth - predicted) ** 2))
    return {
        "mae": float(np.abs(truth - predicted).mean()),
        "rmse": squared**0.5,
        "r2": 1 - _ratio(squared, truth.var() if np.ptp(truth) else 0),
    }


def roc_auc(truth: np.ndarray, score: np.ndarray) -> float:
    """The chance that a positive outranks a negative. A tie counts half.

    >>> roc_auc(np.array([True, True, False]), np.array([0.9, 0.4, 0.4]))
    0.75
    """
    return _roc_area(*_ranking(truth, score))


def pr_auc(truth: np.ndarray, score: np.ndarray) -> float:
    """Average precision: the precision at each threshold, weighted by the recall that it adds."""
    return _pr_area(*_ranking(truth, score))


def roc_curve(truth: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false and the true positive rates, from (0, 0) to (1, 1)."""
    true, false = _ranking(truth, score)
    return false / max(false[-1], 1), true / max(true[-1], 1)


def calibration_curve(
    truth: np.ndarray, probability: np.ndarray, bins: int = 10
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean probability, share of positives and count in each equal-width bin that is used."""
    which = np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], probability)
    counts = np.bincount(which)
    used = counts > 0
    stated, observed = (np.bincount(which, part)[used] for part in (probability, truth))
    return stated / counts[used], observed / counts[used], counts[used]


def calibration_error(truth: np.ndarray, probability: np.ndarray, bins: int = 10) -> float:
    """The mean gap between a probability and how often it came true."""
    stated, observed, counts = calibration_curve(truth, probability, bins)
    return float(np.abs(stated - observed) @ counts / counts.sum())


def confusion(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts, [true class, predicted class], from class numbers."""
    cells = truth.astype(np.int64) * classes + predicted
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def _ranking(truth: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The true and false positives so far, from none, at each distinct score going down."""
    order = np.argsort(score)[::-1]
    ends = np.flatnonzero(np.diff(score[order], append=-np.inf))
    true = np.cumsum(np.asarray(truth, bool)[order])[ends]
    return np.append(0, true), np.append(0, ends + 1 - true)


def _roc_area(true: np.ndarray, false: np.ndarray) -> float:
    return _ratio(np.diff(false) @ (true[1:] + true[:-1]) / 2, true[-1] * false[-1])


def _pr_area(true: np.ndarray, false: np.ndarray) -> float:
    area = np.diff(true) @ (true[1:] / (true + false)[1:])
    return _ratio(area, true[-1] if false[-1] else 0)


def _f1(truth: np.ndarray, predicted: np.ndarray) -> float:
    if not truth.any():
        return np.nan
    return _ratio(2 * (truth & predicted).sum(), truth.sum() + predicted.sum())


def _surprise(probability: np.ndarray) -> float:
    return float(-np.log(np.maximum(probability, _LEAST_PROBABILITY)).mean())


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan


def _mean(values: list[float]) -> float:
    """Of those that are defined."""
    return _ratio(np.nansum(values), int(np.isfinite(values).sum()))
