"""The demo's page: an evaluation that shows the digits that the model found."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bagwise.data.dataset import Dataset
from bagwise.errors import InputError
from bagwise.report.pages.cards import Card
from bagwise.report.pages.evaluation import findings
from bagwise.report.pages.evidence import gather
from bagwise.report.pages.mistakes import mistakes, tested_cards
from bagwise.report.pages.rendering import render
from bagwise.report.pictures import pixels
from bagwise.report.wording import percent

if TYPE_CHECKING:
    from bagwise.evaluation.cross_validation import CrossValidation

_POSITIVES, _NEGATIVES, _MISTAKES = 5, 1, 4
_SIDE, _DARKEST = 8, 16


def demo_page(result: CrossValidation, dataset: Dataset) -> str:
    """For `digit_bags`, cross-validated with `return_models=True`."""
    if result.models is None or dataset.instance_labels is None or dataset.bags.width != _SIDE**2:
        raise InputError("The demo's page needs digit bags, and a result that kept its models.")
    first = np.flatnonzero(result.predictions["repeat"] == 0)
    holds = result.truth[first] == result.decision.column
    shown = np.concatenate([first[holds][:_POSITIVES], first[~holds][:_NEGATIVES]])
    wrong = mistakes(result)
    return render(
        "demo",
        title="handwritten digits",
        model="",
        digit=dataset.label_names[0].removeprefix("holds a "),
        found=_found(result, dataset, first[holds]),
        holding=int(holds.sum()),
        gallery=_cards(result, dataset, shown),
        cards=_cards(result, dataset, wrong[:_MISTAKES]),
        mistakes=len(wrong),
        **findings(result, dataset),
    )


def _found(result: CrossValidation, dataset: Dataset, rows: np.ndarray) -> int:
    """In how many of these bags the image that contributes most is the digit."""
    assert result.models is not None and dataset.instance_labels is not None
    found = 0
    for fold, positions in result.predictions.iloc[rows].groupby("fold")["position"]:
        each = gather(result.models[fold], dataset.bags.take(positions.to_numpy()))
        for bag, evidence in zip(positions, each, strict=True):
            found += dataset.instance_labels[bag][evidence.top(result.decision.column)[0]]
    return int(found)


def _cards(result: CrossValidation, dataset: Dataset, rows: np.ndarray) -> list[Card]:
    assert dataset.instance_labels is not None
    column, cards = result.decision.column, []
    name = dataset.label_names[0]
    for row, (card, evidence) in zip(rows, tested_cards(result, dataset, rows), strict=True):
        assert evidence is not None
        bag = int(result.predictions["position"].iloc[row])
        images = zip(dataset.bags[bag], evidence.shares, dataset.instance_labels[bag], strict=True)
        card.images = [
            {
                "picture": pixels(image.reshape(_SIDE, _SIDE), "gray_r", 0, _DARKEST),
                "contribution": shares[column],
                "digit": bool(label),
            }
            for image, shares, label in images
        ]
        card.said = f"{name}: {percent(result.outputs[row, column])}"
        cards.append(card)
    return cards
