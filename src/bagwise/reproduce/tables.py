"""Results as curves and Markdown, with each printed figure in brackets after ours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bagwise import datasets
from bagwise.evaluation.comparison import Ranking, rank_methods


@dataclass
class BenchmarkResult:
    """What a benchmark gives, ready to be written."""

    #: A row for each dataset and method.
    results: pd.DataFrame
    markdown: str
    #: By the file name that the Markdown links to: mean ranks and the critical difference.
    rankings: dict[str, tuple[pd.Series, float]] = field(default_factory=dict)
    #: By file name: the two columns to plot, and each method's table of them.
    curves: dict[str, tuple[str, str, dict[str, pd.DataFrame]]] = field(default_factory=dict)


def curves_by_method(results: pd.DataFrame, dataset: str, column: str) -> dict[str, pd.DataFrame]:
    """Return each method's curve on one dataset, where it has one."""
    rows = results[results["dataset"] == dataset].set_index("method").get(column, {})
    return {name: pd.DataFrame(curve) for name, curve in rows.items() if isinstance(curve, dict)}


def average_curves(curves: Sequence[pd.DataFrame], against: str) -> dict[str, list[float]]:
    """Average several folds' curves, as JSON values."""
    return pd.concat(curves).groupby(against, as_index=False).mean().to_dict("list")


def join_printed(results: pd.DataFrame, paper: str, names: Mapping[str, str]) -> pd.DataFrame:
    """Add `printed_accuracy`, `printed_sd` and `printed_f1`. `names` maps ours to the paper's."""
    printed = datasets.published()
    printed = printed[printed["paper"] == paper].set_index(["dataset", "method"])
    figures = printed[["accuracy", "sd", "f1"]].add_prefix("printed_")
    results = results.assign(printed_as=[names.get(method, "") for method in results["method"]])
    return results.join(figures, on=["dataset", "printed_as"])


def grid(results: pd.DataFrame, column: str) -> pd.DataFrame:
    """Pivot to [datasets, methods], each in the order in which it first appears."""
    table = results.pivot(index="dataset", columns="method", values=column)
    return table.loc[results["dataset"].unique(), results["method"].unique()].astype(float)


def scores_table(results: pd.DataFrame, metric: str, spread: bool = False) -> str:
    """Tabulate one metric, with the longer side down, and a mean where no dataset is missing."""
    results = results.assign(nothing=np.nan)
    columns = [metric, "sd", f"printed_{metric}", "printed_sd"]
    parts = [
        grid(results, name if name in results and (spread or "sd" not in name) else "nothing")
        for name in columns
    ]
    if len(parts[0]) > 1:
        for part, name in zip(parts, columns, strict=True):
            part.loc["mean"] = np.nan if "sd" in name else part.mean(skipna=False)
    cells = np.vectorize(_cell)(*parts)
    table = pd.DataFrame(cells, parts[0].index, parts[0].columns)
    return markdown(table if len(table) >= table.shape[1] else table.T)


def markdown(table: pd.DataFrame) -> str:
    header = [table.index.name or "", *table.columns]
    rows = [header, ["---"] * len(header), *table.itertuples()]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def rank_complete(results: pd.DataFrame) -> Ranking | None:
    """Rank the methods that ran on every dataset, if there are enough of both."""
    complete = grid(results, "accuracy").dropna(axis=1)
    return rank_methods(complete) if min(complete.shape) > 1 else None


def ranks_text(ranking: Ranking, picture: str | None = None) -> str:
    ranks = ", ".join(f"{name} {rank:.3f}" for name, rank in ranking.ranks.items())
    text = f"Mean ranks over {ranking.blocks} sets: {ranks}. {ranking}"
    return f"{text}\n\n![Critical-difference diagram]({picture})" if picture else text


def gaps_table(results: pd.DataFrame) -> str:
    """Tabulate each method's printed mean accuracy and ours, on the same sets."""
    both = results.dropna(subset=["accuracy", "printed_accuracy"])
    if both.empty:
        return "The paper prints none of these results."
    both = both.assign(reached=both["accuracy"].round(3) >= both["printed_accuracy"])
    by_method = both.groupby("method", sort=False)
    ours, printed = (by_method[name].mean() for name in ("accuracy", "printed_accuracy"))
    table = {
        "beside the paper's": by_method["printed_as"].first(),
        "sets": by_method.size(),
        "measured": ours.map("{:.3f}".format),
        "printed": printed.map("{:.3f}".format),
        "gap": (ours - printed).map("{:+.3f}".format),
        "sets that reach the printed figure": by_method["reached"].sum(),
    }
    return markdown(pd.DataFrame(table))


def _cell(ours: float, spread: float, printed: float, printed_spread: float) -> str:
    figure = "" if np.isnan(ours) else _with_spread(ours, spread)
    return figure if np.isnan(printed) else f"{figure} [{_with_spread(printed, printed_spread)}]"


def _with_spread(figure: float, spread: float) -> str:
    return f"{figure:.3f}" if np.isnan(spread) else f"{figure:.3f} ± {spread:.3f}"
