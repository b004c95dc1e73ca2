"""What a cross-validation found, in one sentence."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bagwise.report.wording import number, percent, score
from bagwise.tasks.metrics import LOWER_IS_BETTER

if TYPE_CHECKING:
    from bagwise.evaluation.comparison import Comparison
    from bagwise.evaluation.cross_validation import CrossValidation

#: For each task, the measures that lead the page. The first decides the verdict.
HEADLINES = {
    "binary": ("accuracy", "roc_auc", "sensitivity", "specificity"),
    "multiclass": ("accuracy", "balanced_accuracy", "roc_auc", "f1"),
    "multilabel": ("micro_f1", "roc_auc", "exact_match", "accuracy"),
    "regression": ("mae", "rmse", "r2"),
}
_LEAK = ", but a leak in the data may have inflated this"


def beats_baseline(result: CrossValidation, measure: str) -> bool:
    """Whether the whole interval is on the good side of the baseline."""
    row = result.summary.loc[measure]
    if measure in LOWER_IS_BETTER:
        return bool(row["high"] < row["baseline"])
    return bool(row["low"] > row["baseline"])


def verdict(result: CrossValidation) -> str:
    measure = HEADLINES[result.task][0]
    mean, baseline = result.summary.loc[measure, ["mean", "baseline"]]
    if result.task == "regression":
        claim = f"On bags it has not seen, the model is off by {number(mean)} on average"
        rival = f"{number(baseline)} for always guessing the mean"
    elif result.task == "multilabel":
        claim = f"On bags it has not seen, the model finds labels with an F1 of {score(mean)}"
        rival = f"{score(baseline)} for always giving the same answer"
    else:
        claim = f"The model is right on {percent(mean)} of bags it has not seen"
        rival = f"{percent(baseline)} for always guessing the commonest class"
    if beats_baseline(result, measure):
        return f"{claim}, against {rival}{_LEAK if result.leaks else ''}."
    ranks = result.task != "regression" and beats_baseline(result, "roc_auc")
    though = ", though it ranks bags better than chance" if ranks else ""
    return f"{claim}, not clearly better than {rival}{though}."


def comparison_verdict(comparison: Comparison, best: CrossValidation) -> str:
    claim = f"Of {len(comparison.table)} models, {comparison.verdict}"
    if not beats_baseline(best, comparison.measure):
        return f"Of {len(comparison.table)} models, none is clearly better than the baseline."
    return f"{claim} A leak in the data may have inflated every score." if best.leaks else claim
