"""Cards for out-of-fold predictions, each explained by the model that made it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bagwise.data.dataset import Dataset
from bagwise.estimators.predictor import Predictor
from bagwise.report.pages.answers import Wording
from bagwise.report.pages.cards import Card
from bagwise.report.pages.evidence import Evidence, affordable, gather

if TYPE_CHECKING:
    from bagwise.evaluation.cross_validation import CrossValidation

MOST_MISTAKES = 6


def mistakes(result: CrossValidation) -> np.ndarray:
    """The rows of `predictions` that are wrong, worst first, with each bag once."""
    truth, outputs = result.truth, result.outputs
    wrong = (truth != result.answers).reshape(len(truth), -1)
    if result.task in ("binary", "multiclass"):
        gaps = 1 - outputs[np.arange(len(truth)), truth]
    else:
        gaps = (np.abs(truth - outputs).reshape(wrong.shape) * wrong).max(axis=1)
    rows = np.argsort(-gaps, kind="stable")
    rows = rows[wrong.any(axis=1)[rows]]
    return rows[~pd.Index(result.predictions["position"].to_numpy()[rows]).duplicated()]


def tested_cards(
    result: CrossValidation, dataset: Dataset, rows: np.ndarray
) -> Iterator[tuple[Card, Evidence | None]]:
    """A card for each of these rows of `predictions`. Evidence needs the folds' models."""
    wording = Wording.of(result.decision, dataset.label_names)
    positions, folds = result.predictions[["position", "fold"]].to_numpy()[rows].T
    within = len(affordable(dataset.bags, positions))
    for count, (row, bag, fold) in enumerate(zip(rows, positions, folds, strict=True)):
        truth, answer, output = result.truth[row], result.answers[row], result.outputs[row]
        card = Card.of(dataset.bags, bag, wording.said(answer, output), wording.label(truth))
        model = result.models[fold] if result.models else None
        if not isinstance(model, Predictor) or card.size == 0 or count >= within:
            yield card, None
            continue
        if result.task == "multilabel":
            output = np.abs(truth - output) * (truth != answer)
        # A fold's model may have seen only some of the classes.
        known = [0] if result.task == "regression" else result.decision.columns_of(model).tolist()
        column = known.index(wording.subject(answer, output))
        names = [wording.names[at] for at in known] if wording.names else []
        (evidence,) = gather(model, dataset.bags.take(np.array([bag])))
        card.explain(model, dataset, bag, evidence, column, names)
        yield card, evidence
