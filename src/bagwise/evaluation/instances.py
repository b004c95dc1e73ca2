"""How well models find the instances that matter, where those are known."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bagwise.data.source import BagSource
from bagwise.evaluation.cross_validation import CrossValidation
from bagwise.tasks.metrics import roc_auc


def instance_auc(result: CrossValidation, bags: BagSource, labels: Sequence[np.ndarray]) -> float:
    """Return the ROC AUC of the test bags' instance scores, averaged over folds and labels.

    `labels` holds 1, 0 or NaN for each instance, and `result` must have kept its models. NaN
    for a task whose instances have no such labels.
    """
    if result.models is None:
        raise ValueError("Scoring instances needs cross_validate(..., return_models=True).")
    marked = np.array([(labels[at] == 1).any() for at in result.predictions["position"]])
    if not (columns := result.task_.instance_columns(result.truth[marked])):
        return np.nan
    areas = []
    for model, (_, test) in zip(result.models, result.splits, strict=True):
        scores = np.concatenate(model.predict_instances(bags.take(test)))[:, columns]
        truth = np.concatenate([labels[at] for at in test]).reshape(scores.shape)
        for known, score in zip(truth.T, scores.T, strict=True):
            given = ~np.isnan(known)
            areas.append(roc_auc(known[given] == 1, score[given]))
    return float(pd.Series(areas).mean())
