"""The page of a model's predictions for new bags."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bagwise.data.dataset import Dataset
from bagwise.data.examples import checked_bags
from bagwise.evaluation.decisions import Decision
from bagwise.report.pages.answers import Wording
from bagwise.report.pages.cards import Card
from bagwise.report.pages.evidence import Evidence, affordable, gather
from bagwise.report.pages.rendering import render
from bagwise.report.wording import counted, number

if TYPE_CHECKING:
    from bagwise.estimators.predictor import Predictor

_MOST_ROWS = 2000
_MOST_CARDS = 24
_MOST_MAPS = 48
_MOST_BARS = 12


def prediction_page(
    model: Predictor,
    dataset: Dataset,
    *,
    title: str = "",
    decision: Decision | None = None,
    outputs: np.ndarray | None = None,
) -> str:
    """Each bag's prediction and top instances, with heatmaps where `dataset` has coordinates.

    `decision` holds a positive class and a threshold, by default those that `bagwise fit` kept.
    `outputs` saves predicting again: it is what `predict_proba` gave, or a regressor's `predict`.
    """
    model._require_fitted()
    bags, target = checked_bags(dataset.bags), model.task_
    kept = getattr(model, "reporting_", {})
    decision = decision or Decision.of(
        target, target.classes, kept.get("positive"), kept.get("threshold")
    )
    outputs = target.decode(model._scores(bags)) if outputs is None else outputs
    answers, wording = (
        decision.answers(outputs, model),
        Wording.of(decision, kept.get("label_names") or dataset.label_names),
    )
    order, featured = _orders(decision, answers, outputs)
    listed, featured = order[:_MOST_ROWS], featured[:_MOST_CARDS]
    explained = affordable(bags, pd.unique(np.concatenate([featured, listed])))

    cards: list[Card] = []
    tops = {}
    for bag, evidence in zip(explained, gather(model, bags.take(explained)), strict=True):
        column = wording.subject(answers[bag], outputs[bag])
        tops[bag] = _tops(evidence, column)
        if len(cards) < len(featured) and sum(len(card.maps) for card in cards) < _MOST_MAPS:
            said = wording.said(answers[bag], outputs[bag])
            cards.append(card := Card.of(bags, bag, said))
            if len(evidence.shares):
                card.explain(model, dataset, bag, evidence, column, wording.names)
    rows = [
        (bags.ids[bag], wording.said(answers[bag], outputs[bag]), tops.get(bag)) for bag in listed
    ]
    return render(
        "prediction",
        title=title,
        dataset=dataset,
        decision=decision,
        cards=cards,
        rows=rows,
        **_overview(wording, answers),
    )


def _tops(evidence: Evidence, column: int) -> list[tuple[str, float]]:
    return [(evidence.name(at), evidence.shares[at, column]) for at in evidence.top(column)]


def _orders(
    decision: Decision, answers: np.ndarray, outputs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The bags as the table lists them, and as they get cards: from each answer in turn."""
    task = decision.target.name
    if task == "regression":
        order = np.argsort(-outputs, kind="stable")
        return order, pd.unique(np.column_stack([order, order[::-1]]).ravel())
    kind = outputs.argmax(axis=1) if task == "multilabel" else answers
    sureness = outputs[np.arange(len(kind)), kind]
    order = np.argsort(
        -(outputs[:, decision.column] if task == "binary" else sureness), kind="stable"
    )
    turn = pd.Series(-sureness).groupby(kind).rank(method="first").to_numpy()
    # Findings are what people look for, so they get three cards in four.
    turn = turn * np.where(kind == decision.column, 1, 3.01) if task == "binary" else turn
    return order, order[np.argsort(turn[order], kind="stable")]


def _overview(wording: Wording, answers: np.ndarray) -> dict[str, Any]:
    """The verdict, and a bar for each answer with its count."""
    decision, bags = wording.decision, counted(len(answers), "bag")
    if decision.target.name == "regression":
        low, middle, high = (number(value, 4) for value in np.quantile(answers, [0, 0.5, 1]))
        counts, edges = np.histogram(answers, min(8, len(np.unique(answers))))
        names = [f"{number(a)} to {number(b)}" for a, b in pairwise(edges)]
        verdict = f"The predictions for {bags} run from {low} to {high}, with a median of {middle}."
        return {"verdict": verdict, "bars": list(zip(names, counts, strict=True)), "unlisted": 0}
    names = wording.names
    counts = answers.sum(axis=0) if answers.ndim == 2 else np.bincount(answers, None, len(names))
    common = np.argsort(-counts, kind="stable")
    if decision.target.name == "binary":
        count, name = counts[decision.column], names[decision.column]
        verdict = f"Of {bags}, {count:,} {'is' if count == 1 else 'are'} predicted “{name}”."
    elif counts.any():
        count, name = counts[common[0]], names[common[0]]
        verdict = f"The commonest prediction is “{name}”, for {count:,} of {bags}."
    else:
        verdict = f"No label is predicted for any of {bags}."
    bars = [(names[at], counts[at]) for at in common[:_MOST_BARS] if counts[at] or len(names) == 2]
    return {"verdict": verdict, "bars": bars, "unlisted": len(names) - len(bars)}
