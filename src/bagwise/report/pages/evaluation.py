"""The page of a cross-validation, or of several on the same folds."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bagwise.data.dataset import Dataset
from bagwise.errors import InputError
from bagwise.evaluation.comparison import Comparison, beats_baseline, compare, find_unbeaten
from bagwise.evaluation.cross_validation import CrossValidation
from bagwise.report import plots
from bagwise.report.pages.cards import explain_tested, find_mistakes
from bagwise.report.pages.rendering import render
from bagwise.report.pages.views import view_of
from bagwise.report.pictures import WIDE, svg_url
from bagwise.report.wording import capitalised, number, percent, score

_MOST_MISTAKES = 6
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


def evaluation_page(
    result: CrossValidation | Mapping[str, CrossValidation],
    dataset: Dataset,
    *,
    title: str = "",
    comparison: Comparison | None = None,
) -> str:
    """Return the HTML of a cross-validation's verdict, scores, curves, mistakes and leaks.

    Parameters
    ----------
    result : result of `cross_validate`, or dict of them by model name
        Of several, the best is shown in full. With `return_models=True`, mistakes are explained.
    dataset : Dataset
        The bags that were cross-validated.
    title : str, default ""
        What the data is called.
    comparison : result of `compare`, default None
        The ranking of several results. By default, by the task's headline metric.
    """
    results = dict(result) if isinstance(result, Mapping) else {"": result}
    if not results:
        raise InputError("There is no result to report.")
    if comparison is None and len(results) > 1:
        comparison = compare(results)
    results = {name: results[name] for name in (comparison.table.index if comparison else results)}
    name, best = next(iter(results.items()))
    context = result_context(best, dataset, _MOST_MISTAKES)
    if comparison:
        context["verdict"] = _comparison_verdict(comparison, best)
        context["comparison"] = _comparison_context(results, comparison)
    return render("evaluation", dataset, title=title, model=name, **context)


def result_context(result: CrossValidation, dataset: Dataset, most_mistakes: int) -> dict[str, Any]:
    """Gather what the templates show of any one result."""
    positions, ids = result.predictions["position"], result.predictions["bag"].to_numpy()
    known = positions.max() < len(dataset.bags)
    if not known or (dataset.bags.ids[positions].astype(str) != ids.astype(str)).any():
        raise InputError("This result was not made from this dataset: their bags differ.")
    metrics = {name: _metric_row(result, name) for name in result.summary.index}
    view, wrong, tested = view_of(result.task_), find_mistakes(result), positions.nunique()
    cards = explain_tested(result, dataset, wrong[:most_mistakes])
    return {
        "result": result,
        "verdict": verdict(result),
        "metrics": list(metrics.values()),
        "headlines": [metrics[name] for name in result.task_.headline],
        "figures": view.figures(result, dataset.label_names),
        "tested": tested,
        "cards": cards,
        "mistakes": view.mistakes(len(cards), len(wrong), tested, len(positions) > tested),
        "comparison": None,
    }


def _metric_row(result: CrossValidation, name: str, beside: Any = None) -> dict[str, Any]:
    """Return a row of the summary, placed on a track that covers the figures `beside` it."""
    metric = result.task_.metrics[name]
    row = result.summary.loc[name, ["mean", "low", "high", "baseline"]].astype(float)
    values = np.ravel(row if beside is None else beside)
    values = values[np.isfinite(values)]
    left, right = values.min(initial=0), metric.bounds[1]
    if np.isinf(right):
        right = 1.1 * values.max(initial=0) or 1.0
    return {
        "title": capitalised(metric.title),
        "lower_is_better": metric.lower_is_better,
        **row.to_dict(),
        "track": ((row - left) / (right - left) * 100).round(1).dropna().to_dict(),
    }


def _comparison_context(
    results: dict[str, CrossValidation], comparison: Comparison
) -> dict[str, Any]:
    task, tables = results[comparison.best].task_, []
    for metric in list(dict.fromkeys([comparison.measure, *task.headline]))[:2]:
        beside = [one.summary.loc[metric] for one in results.values()]
        rows = [_metric_row(one, metric, beside) | {"title": name} for name, one in results.items()]
        tables.append({"title": task.metrics[metric].title, "rows": rows})
    figures = view_of(task).comparison_figures(results)
    if (ranking := comparison.ranking) is not None:
        size = WIDE[0], max(WIDE[1], 0.35 * len(results))
        ranks = ranking.ranks, ranking.critical_difference
        caption = (
            "A bar joins models that Nemenyi's test cannot tell apart. Folds share training bags, "
            "which makes it too eager: the verdict rests on a test that corrects for this."
        )
        picture = svg_url(plots.critical_difference, *ranks, size=size)
        figures.append(("Ranks over folds", picture, caption))
    return {"tables": tables, "figures": figures}


def verdict(result: CrossValidation) -> str:
    """Compare the task's headline metric with the baseline's."""
    task, metric = result.task_, result.task_.headline[0]
    spell, claim, guess = _CLAIMS.get(metric, _ANY_CLAIM)
    mean, baseline = map(spell, result.summary.loc[metric, ["mean", "baseline"]])
    claim = claim.format(mean, task.metrics[metric].title)
    rival = f"{baseline} for always {guess.format(task.baseline_name)}"
    if (unbeaten := find_unbeaten(result, metric)) is None:
        return f"{claim}, against {rival}{_LEAK if result.leaks else ''}."
    if unbeaten[1]:
        rival = f"{spell(unbeaten[0])} for {unbeaten[1]}"
    ranks = any(task.metrics[name].ranks and beats_baseline(result, name) for name in task.headline)
    though = ", though it ranks bags better than chance" if ranks else ""
    return f"{claim}, not clearly better than {rival}{though}."


def _comparison_verdict(comparison: Comparison, best: CrossValidation) -> str:
    claim = f"Of {len(comparison.table)} models, {comparison.verdict}"
    if not beats_baseline(best, comparison.measure):
        return f"Of {len(comparison.table)} models, none is clearly better than the baseline."
    return f"{claim} A leak in the data may have inflated every score." if best.leaks else claim
