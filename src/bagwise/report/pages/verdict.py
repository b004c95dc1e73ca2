"""What a cross-validation found, in one sentence."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from bagwise.data.metrics import LOWER_IS_BETTER, TITLES
from bagwise.report.wording import number, percent, score, shortened

if TYPE_CHECKING:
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


def ranked(results: Mapping[str, CrossValidation]) -> list[str]:
    """The names of the models, best first."""
    measure = HEADLINES[next(iter(results.values())).task][0]
    sign = 1 if measure in LOWER_IS_BETTER else -1
    return sorted(results, key=lambda name: sign * results[name].summary.loc[measure, "mean"])


def comparison_verdict(results: Mapping[str, CrossValidation]) -> str:
    """The lead counts as clear if neither model's mean lies in the other's interval."""
    first, second = ranked(results)[:2]
    measure = HEADLINES[results[first].task][0]
    best, next_best = (results[name].summary.loc[measure] for name in (first, second))
    pairs = (best, next_best), (next_best, best)
    clear = all(a["mean"] < b["low"] or a["mean"] > b["high"] for a, b in pairs)
    claim = f"The best {TITLES[measure]} is {score(best['mean'])}, by “{shortened(first, 40)}”"
    if not beats_baseline(results[first], measure):
        return (
            f"{claim}, which is not clearly better than the baseline's {score(best['baseline'])}."
        )
    lead = "clearly ahead of" if clear else "within the uncertainty of"
    leak = _LEAK if results[first].leaks else ""
    return f"{claim}, {lead} “{shortened(second, 40)}” at {score(next_best['mean'])}{leak}."
