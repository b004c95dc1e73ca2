"""Plots of out-of-fold predictions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from bagwise.errors import InputError
from bagwise.report.style import COOL, COUNTS, FAINT, INK, colour, legend, literal, prepared
from bagwise.tasks import metrics

if TYPE_CHECKING:
    from bagwise.evaluation.cross_validation import CrossValidation

MOST_CURVES = 6
MOST_CLASSES = 12
MOST_POINTS = 5000


def roc(
    result: CrossValidation | Mapping[str, CrossValidation],
    label_names: Sequence[str] = (),
    ax: Axes | None = None,
) -> Axes:
    """The ROC curve of the positive class, or of the six commonest classes against the rest.

    Given several results by name, it has a curve for each, over all classes together.
    """
    if isinstance(result, Mapping):
        curves = {name: [part.ravel() for part in _events(one)] for name, one in result.items()}
    else:
        truth, outputs = _events(result)
        names = result.decision.names(label_names)
        shown = np.argsort(-truth.sum(axis=0), kind="stable")[:MOST_CURVES]
        curves = {names[at]: [truth[:, at], outputs[:, at]] for at in np.sort(shown)}
    ax = _square(prepared(ax, "False positive rate", "True positive rate"))
    lines = [
        ax.plot(*metrics.roc_curve(*curve), color=colour(at), linewidth=1.8)[0]
        for at, curve in enumerate(curves.values())
    ]
    if len(lines) > 1:
        legend(ax, lines, list(curves), "lower right")
    return ax


def calibration(result: CrossValidation, ax: Axes | None = None) -> Axes:
    """How often a stated probability came true. A dot's area follows its number of bags.

    The probability is that of the positive class, of the predicted class, or of every label.
    """
    truth, outputs = _events(result)
    if result.task == "multiclass":
        chosen = np.arange(len(truth)), result.answers
        truth, outputs = truth[chosen], outputs[chosen]
    stated, observed, counts = metrics.calibration_curve(truth.ravel(), outputs.ravel())
    ax = _square(prepared(ax, "Stated probability", "Share that came true"))
    ax.plot(stated, observed, color=COOL, linewidth=1, alpha=0.5)
    ax.scatter(stated, observed, 8 + 130 * counts / counts.max(), COOL, linewidths=0, clip_on=False)
    return ax


def confusion(result: CrossValidation, ax: Axes | None = None) -> Axes:
    """Counts by true and predicted class, shaded by their share of the row.

    Past twelve classes, the rarest are merged. With several labels a bag, it counts all labels.
    """
    _require_classes(result)
    truth, answers = result.truth.ravel(), result.answers.ravel()
    names = ["absent", "present"] if result.task == "multilabel" else result.decision.names()
    if len(names) > MOST_CLASSES:
        common = np.argsort(-np.bincount(truth, minlength=len(names)), kind="stable")
        kept = np.sort(common[: MOST_CLASSES - 1])
        merged = np.full(len(names), len(kept))
        merged[kept] = np.arange(len(kept))
        names = [*(names[at] for at in kept), f"{len(names) - len(kept)} others"]
        truth, answers = merged[truth], merged[answers]
    counts = metrics.confusion(truth, answers, len(names))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    ax = prepared(ax, "Predicted", "True")
    ax.pcolormesh(shares, cmap=COUNTS, vmin=0, vmax=1, edgecolors="white", linewidth=1)
    size = np.clip(230 / len(names) / (len(f"{counts.max():,}") + 1), 4, 14)
    for (row, column), count in np.ndenumerate(counts):
        if count or len(names) <= 4:
            shade = "white" if shares[row, column] > 0.6 else INK
            place = column + 0.5, row + 0.5
            ax.text(*place, f"{count:,}", ha="center", va="center", color=shade, size=size)
    labels, middles = [literal(name, 12) for name in names], np.arange(len(names)) + 0.5
    crowded = max(map(len, labels)) * len(labels) > 22
    ax.set_xticks(middles, labels, rotation=90 * crowded)
    ax.set_yticks(middles, labels)
    ax.tick_params(length=0, labelsize="small" if crowded else None)
    ax.spines[:].set_visible(False)
    ax.set_ylim(len(names), 0)
    return ax


def predicted_values(result: CrossValidation, ax: Axes | None = None) -> Axes:
    """A regressor's predictions against the true values, for at most 5,000 bags."""
    _require_values(result)
    at = np.random.default_rng(0).permutation(len(result.truth))[:MOST_POINTS]
    ax = prepared(ax, "True value", "Predicted value")
    dots = {"color": COOL, "alpha": 0.55, "linewidths": 0, "rasterized": len(at) > 500}
    ax.scatter(result.truth[at], result.answers[at], 16 if len(at) < 500 else 6, **dots)  # type: ignore[arg-type]
    middle = float(result.truth.mean())
    ax.axline((middle, middle), slope=1, color=FAINT, linestyle="--", linewidth=1, zorder=0)
    ax.locator_params(nbins=5)
    return ax


def errors(result: CrossValidation, ax: Axes | None = None) -> Axes:
    """A histogram of a regressor's errors."""
    _require_values(result)
    ax = prepared(ax, "Predicted less true value", "Predictions")
    bins = int(np.clip(2 * np.sqrt(len(result.truth)), 5, 40))
    ax.hist(result.answers - result.truth, bins, color=COOL, edgecolor="white", linewidth=0.5)
    ax.axvline(0, color=FAINT, linestyle="--", linewidth=1)
    ax.locator_params(nbins=5)
    return ax


def _require_values(result: CrossValidation) -> None:
    if result.task != "regression":
        raise InputError("This plot is for a regression. For classes, use confusion.")


def _require_classes(result: CrossValidation) -> None:
    if result.task == "regression":
        raise InputError("This plot needs classes. For a regression, use predicted_values.")


def _events(result: CrossValidation) -> tuple[np.ndarray, np.ndarray]:
    """Whether each class came true, and its probability: [predictions, classes]."""
    _require_classes(result)
    if result.task == "multilabel":
        return result.truth, result.outputs
    columns = [result.decision.column] if result.task == "binary" else range(len(result.classes))
    return result.truth[:, None] == np.array(columns), result.outputs[:, columns]


def _square(ax: Axes) -> Axes:
    ax.plot([0, 1], [0, 1], color=FAINT, linestyle="--", linewidth=1)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    return ax
