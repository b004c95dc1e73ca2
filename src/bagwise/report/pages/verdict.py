"""What a cross-validation found, in one sentence."""

from collections.abc import Callable

from bagwise.evaluation.comparison import Comparison
from bagwise.evaluation.cross_validation import CrossValidation
from bagwise.report.wording import number, percent, score

_UNSEEN = "On bags it has not seen, the model"
_RIGHT = "The model is right on {} of bags it has not seen"
#: For a headline metric: how its figures are spelt, the claim, and what the baseline does.
_CLAIMS: dict[str, tuple[Callable[[float], str], str, str]] = {
    "accuracy": (percent, _RIGHT, "guessing the commonest class"),
    "mae": (number, _UNSEEN + " is off by {} on average", "guessing the {}"),
    "micro_f1": (score, _UNSEEN + " finds labels with an F1 of {}", "giving the same answer"),
}
_ANY_CLAIM = score, _UNSEEN + "'s {1} is {0}", "giving the same answer"
_LEAK = ", but a leak in the data may have inflated this"


def beats_baseline(result: CrossValidation, metric: str) -> bool:
    """Return whether the whole interval is on the good side of the baseline."""
    row = result.summary.loc[metric]
    if result.task_.metrics[metric].lower_is_better:
        return bool(row["high"] < row["baseline"])
    return bool(row["low"] > row["baseline"])


def verdict(result: CrossValidation) -> str:
    """Compare the task's headline metric with the baseline's."""
    task, metric = result.task_, result.task_.headline[0]
    spell, claim, guess = _CLAIMS.get(metric, _ANY_CLAIM)
    mean, baseline = map(spell, result.summary.loc[metric, ["mean", "baseline"]])
    claim = claim.format(mean, task.metrics[metric].title)
    rival = f"{baseline} for always {guess.format(task.baseline_name)}"
    if beats_baseline(result, metric):
        return f"{claim}, against {rival}{_LEAK if result.leaks else ''}."
    ranks = any(
        task.metrics[name].chance and beats_baseline(result, name) for name in task.headline
    )
    though = ", though it ranks bags better than chance" if ranks else ""
    return f"{claim}, not clearly better than {rival}{though}."


def comparison_verdict(comparison: Comparison, best: CrossValidation) -> str:
    claim = f"Of {len(comparison.table)} models, {comparison.verdict}"
    if not beats_baseline(best, comparison.measure):
        return f"Of {len(comparison.table)} models, none is clearly better than the baseline."
    return f"{claim} A leak in the data may have inflated every score." if best.leaks else claim
