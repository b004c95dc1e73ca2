"""The page of a cross-validation, or of several on the same folds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bagwise.data.dataset import Dataset
from bagwise.errors import InputError
from bagwise.evaluation.comparison import Comparison, compare
from bagwise.report import plots
from bagwise.report.pages.mistakes import MOST_MISTAKES, mistakes, tested_cards
from bagwise.report.pages.rendering import render
from bagwise.report.pages.verdict import HEADLINES, comparison_verdict, verdict
from bagwise.report.pictures import drawn
from bagwise.report.plots.scores import MOST_CLASSES, MOST_CURVES, MOST_POINTS
from bagwise.report.wording import counted
from bagwise.tasks.metrics import LOWER_IS_BETTER, TITLES

if TYPE_CHECKING:
    from bagwise.evaluation.cross_validation import CrossValidation

_WIDE = 5.0, 3.3


def evaluation_page(
    result: CrossValidation | Mapping[str, CrossValidation],
    dataset: Dataset,
    *,
    title: str = "",
    comparison: Comparison | None = None,
) -> str:
    """The verdict, scores, curves, worst mistakes and leaks of `cross_validate` on `dataset`.

    Results by model name are ranked by `comparison`, or else by `compare`, and the best is shown in
    full. Mistakes list their top instances if the result kept its models: `return_models=True`.
    """
    results = dict(result) if isinstance(result, Mapping) else {"": result}
    if not results:
        raise InputError("There is no result to report.")
    if comparison is None and len(results) > 1:
        comparison = compare(results)
    results = {name: results[name] for name in (comparison.table.index if comparison else results)}
    name, best = next(iter(results.items()))
    context = findings(best, dataset)
    rows = mistakes(best)
    context["cards"] = [card for card, _ in tested_cards(best, dataset, rows[:MOST_MISTAKES])]
    if comparison:
        context["verdict"] = comparison_verdict(comparison, best)
        context["comparison"] = _comparison(results, comparison)
    return render("evaluation", title=title, model=name, mistakes=len(rows), **context)


def findings(result: CrossValidation, dataset: Dataset) -> dict[str, Any]:
    """What the templates show of any one result."""
    tested = result.predictions
    known = tested["position"].max() < len(dataset.bags)
    if not known or (dataset.bags.ids[tested["position"]].astype(str) != _ids(result)).any():
        raise InputError("This result was not made from this dataset: their bags differ.")
    measures = {name: _measure(result, name) for name in result.summary.index}
    return {
        "result": result,
        "dataset": dataset,
        "verdict": verdict(result),
        "measures": list(measures.values()),
        "headlines": [measures[name] for name in HEADLINES[result.task]],
        "figures": _figures(result, dataset),
        "tested": tested["position"].nunique(),
        "comparison": None,
    }


def _ids(result: CrossValidation) -> np.ndarray:
    return result.predictions["bag"].to_numpy().astype(str)


def _measure(result: CrossValidation, name: str, span: Any = None) -> dict[str, Any]:
    """A row of the summary, and where its figures lie along a track that covers `span`."""
    row = result.summary.loc[name, ["mean", "low", "high", "baseline"]].astype(float)
    left, right = _span(row.to_numpy(), name) if span is None else span
    return {
        "title": TITLES[name][0].upper() + TITLES[name][1:],
        "lower_is_better": name in LOWER_IS_BETTER,
        **row.to_dict(),
        "track": ((row - left) / (right - left) * 100).round(1).dropna().to_dict(),
    }


def _span(values: np.ndarray, name: str) -> tuple[float, float]:
    values = values[np.isfinite(values)]
    if name in ("mae", "rmse", "log_loss"):
        return 0.0, 1.1 * values.max(initial=0) or 1.0
    return values.min(initial=0), 1.0


def _comparison(results: Mapping[str, CrossValidation], comparison: Comparison) -> dict[str, Any]:
    task = results[comparison.best].task
    tables, figures = [], []
    for measure in list(dict.fromkeys([comparison.measure, *HEADLINES[task]]))[:2]:
        span = _span(np.ravel([one.summary.loc[measure] for one in results.values()]), measure)
        rows = [_measure(one, measure, span) | {"title": name} for name, one in results.items()]
        tables.append({"title": TITLES[measure], "rows": rows})
    if task != "regression":
        leading = dict(list(results.items())[:MOST_CURVES])
        caption = f"Of the best {MOST_CURVES}." * (len(results) > MOST_CURVES)
        figures.append(("ROC curves", drawn(plots.roc, leading, size=_WIDE), caption))
    if (ranking := comparison.ranking) is not None:
        size = _WIDE[0], max(_WIDE[1], 0.35 * len(results))
        ranks = ranking.ranks, ranking.critical_difference
        caption = (
            "A bar joins models that Nemenyi's test cannot tell apart. Folds share training bags, "
            "which makes it too eager: the verdict rests on a test that corrects for this."
        )
        figures.append(
            ("Ranks over folds", drawn(plots.critical_difference, *ranks, size=size), caption)
        )
    return {"tables": tables, "figures": figures}


def _figures(result: CrossValidation, dataset: Dataset) -> list[tuple[str, str, str]]:
    """The title, picture and caption of each."""
    if result.task == "regression":
        caption = "A perfect model's dots would lie on the dashed line."
        caption += f" A random {MOST_POINTS:,} are drawn." * (len(result.truth) > MOST_POINTS)
        return [
            ("Predicted against true", drawn(plots.predicted_values, result, size=_WIDE), caption),
            ("Errors", drawn(plots.errors, result, size=_WIDE), "Right of the line is too high."),
        ]
    classes, repeats = len(result.classes), result.predictions["repeat"].nunique()
    ranking = "The dashed line is chance. The nearer the top left corner, the better."
    if result.task != "binary":
        shown = f"the {MOST_CURVES} commonest of {classes:,}" if classes > MOST_CURVES else "each"
        ranking = f"One against the rest, for {shown}. The dashed line is chance."
    counts = "Each label of each bag" if result.task == "multilabel" else "Each tested bag"
    times = "once" if repeats == 1 else f"once in each of {counted(repeats, 'repeat')}"
    merged = result.task == "multiclass" and classes > MOST_CLASSES
    diagonal = "The rarest classes are merged." if merged else "The diagonal is right."
    return [
        ("ROC curve", drawn(plots.roc, result, dataset.label_names), ranking),
        (
            "Calibration",
            drawn(plots.calibration, result),
            "On the dashed line, a stated 80% comes true 80% of the time. Big dots hold more bags.",
        ),
        (
            "Confusion",
            drawn(plots.confusion, result),
            f"{counts} counts {times}. {diagonal}",
        ),
    ]
