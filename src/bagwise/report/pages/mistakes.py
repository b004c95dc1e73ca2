"""Cards for out-of-fold predictions, each explained by the model that made it."""

import numpy as np
import pandas as pd

from bagwise.data.dataset import Dataset
from bagwise.estimators.predictor import Predictor
from bagwise.evaluation.cross_validation import CrossValidation
from bagwise.report.pages.cards import Card
from bagwise.report.pages.explanations import explain_bags, within_budget
from bagwise.report.pages.views import view_of


def find_mistakes(result: CrossValidation) -> np.ndarray:
    """Find the rows of `predictions` that are wrong, worst first, with each bag once."""
    errors = result.task_.errors(result.truth, result.answers, result.outputs)
    rows = np.argsort(-errors, kind="stable")[: np.count_nonzero(~np.isnan(errors))]
    return rows[~pd.Index(result.predictions["position"].to_numpy()[rows]).duplicated()]


def explain_tested(result: CrossValidation, dataset: Dataset, rows: np.ndarray) -> list[Card]:
    """Make a card for each of these rows of `predictions`. Explanations need the folds' models."""
    view = view_of(result.task_, dataset.label_names)
    positions, folds = result.predictions[["position", "fold"]].to_numpy()[rows].T
    within, cards = len(within_budget(dataset.bags, positions)), []
    for count, (row, bag, fold) in enumerate(zip(rows, positions, folds, strict=True)):
        truth, answer, output = result.truth[row], result.answers[row], result.outputs[row]
        card = Card.of(view, dataset.bags, bag, view.prediction(answer, output), view.label(truth))
        model = result.models[fold] if result.models else None
        if isinstance(model, Predictor) and card.size != 0 and count < within:
            card.view, column = view.narrow(model, view.column(answer, output, truth))
            (explanation,) = explain_bags(model, dataset.bags.take(np.array([bag])))
            card.explain(model, dataset, explanation, column)
        cards.append(card)
    return cards
