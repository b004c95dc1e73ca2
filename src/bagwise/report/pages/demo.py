"""The demo's page: an evaluation that shows the digits that the model found."""

import numpy as np

from bagwise.data.dataset import Dataset
from bagwise.errors import InputError
from bagwise.evaluation.cross_validation import CrossValidation
from bagwise.report.pages.cards import explain_tested, find_mistakes
from bagwise.report.pages.evaluation import result_context
from bagwise.report.pages.explanations import explain_bags
from bagwise.report.pages.rendering import render
from bagwise.report.pictures import png_url
from bagwise.report.wording import percent

_POSITIVES, _NEGATIVES, _MISTAKES = 5, 1, 4
_SIDE, _DARKEST = 8, 16


def demo_page(result: CrossValidation, dataset: Dataset) -> str:
    """Return the HTML of an evaluation of digit bags, with the digits that were found.

    Parameters
    ----------
    result : result of `cross_validate`
        Made with `return_models=True`.
    dataset : Dataset
        The output of `digit_bags` that was cross-validated.
    """
    labels = dataset.instance_labels
    if result.models is None or labels is None or dataset.bags.width != _SIDE**2:
        raise InputError("The demo's page needs digit bags, and a result that kept its models.")
    context = result_context(result, dataset, _MISTAKES)
    column, name = result.classes.tolist().index(result.positive), dataset.label_names[0]
    first = np.flatnonzero(result.predictions["repeat"] == 0)
    holding, others = first[result.truth[first] == column], first[result.truth[first] != column]
    found = 0  # bags in which the image that contributes most is the digit
    for fold, positions in result.predictions.iloc[holding].groupby("fold")["position"]:
        each = explain_bags(result.models[fold], dataset.bags.take(positions.to_numpy()))
        for bag, explanation in zip(positions, each, strict=True):
            found += labels[bag][explanation.top(column)[0]]
    shown = np.r_[holding[:_POSITIVES], others[:_NEGATIVES]]
    gallery = explain_tested(result, dataset, shown)
    rows = np.r_[shown, find_mistakes(result)[:_MISTAKES]]
    for row, card in zip(rows, gallery + context["cards"], strict=True):
        images = dataset.bags[card.position].reshape(-1, _SIDE, _SIDE)
        pictures = [png_url(image, "gray_r", 0, _DARKEST) for image in images]
        card.images = list(zip(pictures, card.contributions, labels[card.position], strict=True))
        card.prediction = f"{name}: {percent(result.outputs[row, column])}"
    context |= {"digit": name.removeprefix("holds a "), "found": int(found), "gallery": gallery}
    context["holding"] = len(holding)
    return render("demo", dataset, title="handwritten digits", model="", **context)
