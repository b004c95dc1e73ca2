"""Scores as people read them, and as JSON."""

from math import isnan
from typing import Any

from bagwise.cli.terminal import show, show_table
from bagwise.evaluation.comparison import Comparison
from bagwise.evaluation.cross_validation import CrossValidation
from bagwise.tasks.metrics import TITLES


def show_scores(result: CrossValidation) -> None:
    show(result.how)
    if result.positive is not None:
        show(f"Positive class: {str(result.positive)!r}.")
    show("")
    baseline = "always the mean" if result.task == "regression" else "majority class"
    rows = [["", "score", "sd", "95 % interval", baseline]]
    for name, row in result.summary.iterrows():
        mean, spread, naive = (_figure(row[key], name) for key in ("mean", "std", "baseline"))
        cells = [mean, spread, _interval(row, name), naive]
        rows.append([TITLES[str(name)], *cells])
    show_table(row[:2] + row[3:] if len(result.scores) == 1 else row for row in rows)


def show_comparison(comparison: Comparison, results: dict[str, CrossValidation]) -> None:
    also = [
        m
        for m in ("accuracy", "roc_auc", "f1", "r2")
        if m in results[comparison.best].summary.index
    ]
    also = [measure for measure in also if measure != comparison.measure]
    tests = ["mean rank", "p against the best"] if comparison.ranking else []
    rows = [["", TITLES[comparison.measure], "95 % interval", *map(TITLES.get, also), *tests]]
    for name, row in comparison.table.iterrows():
        means = [_figure(results[str(name)].summary.loc[measure, "mean"]) for measure in also]
        tested = [f"{row['rank']:.2f}", _figure(row["p_value"])] if tests else []
        rows.append(
            [
                str(name),
                _figure(row["mean"], comparison.measure),
                _interval(row, comparison.measure),
                *means,
                *tested,
            ]
        )
    show_table(rows)
    show("", comparison.verdict)
    if comparison.ranking:
        show(f"{comparison.ranking} Folds overlap, so these two overstate differences.")
    show("Picking the best of several flatters its score a little.")


def show_leaks(result: CrossValidation) -> None:
    for leak in result.leaks:
        show("", f"Possible leak: {leak}")


def scores_json(result: CrossValidation) -> dict[str, Any]:
    """Each measure's figure under its own name, then the detail."""
    return {
        **result.summary["mean"].to_dict(),
        "task": result.task,
        "classes": result.classes.tolist(),
        "positive": result.positive,
        "threshold": result.decision.threshold,
        "how": result.how,
        "baseline": result.baseline.to_dict(),
        "summary": result.summary.to_dict("index"),
        "folds": result.scores.to_dict("records"),
        "leaks": result.leaks,
        "notes": result.notes,
    }


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    ranking = comparison.ranking
    return {
        "measure": comparison.measure,
        "table": comparison.table.to_dict("index"),
        "friedman_p_value": ranking and ranking.p_value,
        "critical_difference": ranking and ranking.critical_difference,
        "verdict": comparison.verdict,
    }


def _figure(value: float, measure: object = None) -> str:
    unit = measure in ("mae", "rmse")  # in the label's own units, which may be tiny
    if isnan(value):
        return "-"
    if unit and 0 < abs(value) < 0.01:
        return f"{value:.1e}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3f}"


def _interval(row: Any, measure: object) -> str:
    return (
        "-"
        if isnan(row["low"])
        else f"{_figure(row['low'], measure)} to {_figure(row['high'], measure)}"
    )
