"""Whether models really differ from the baseline, and from each other."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from bagwise.errors import InputError, did_you_mean, listed
from bagwise.evaluation.cross_validation import CrossValidation
from bagwise.evaluation.intervals import OutOfFold
from bagwise.tasks.base import Task

LEVEL = 0.05


@dataclass(frozen=True)
class Ranking:
    """Mean ranks, with Friedman's test and Nemenyi's, after Demšar (2006)."""

    #: Each method's mean rank, best first. The best possible is 1.
    ranks: pd.Series
    #: The number of datasets or folds.
    blocks: int
    #: Friedman's statistic, corrected for ties, and the chance of it if no method is better.
    statistic: float
    p_value: float
    #: Two methods differ at the 5 % level if their mean ranks are further apart than this.
    critical_difference: float

    def __str__(self) -> str:
        chance = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        return (
            f"Friedman's test: χ² = {self.statistic:.2f}, {chance}. "
            f"Nemenyi's critical difference at 5 %: {self.critical_difference:.3f}."
        )


def rank_methods(scores: pd.DataFrame) -> Ranking:
    """Rank the methods in a table of scores, [datasets, methods], where higher is better."""
    blocks, methods = scores.shape
    if blocks < 2 or methods < 2 or scores.isna().to_numpy().any():
        raise InputError("Ranking needs a score for each of 2 or more methods on 2 or more sets.")
    # Equal scores that were summed in another order must still tie.
    ranks = scores.round(10).rank(axis=1, ascending=False)
    centred = ranks.to_numpy() - (methods + 1) / 2
    between, total = (centred.sum(axis=0) ** 2).sum(), (centred**2).sum()
    statistic = float((methods - 1) * between / total) if total else 0.0
    quantile = stats.studentized_range.ppf(1 - LEVEL, methods, np.inf)
    return Ranking(
        ranks.mean().sort_values(kind="stable"),
        blocks,
        statistic,
        float(stats.chi2.sf(statistic, methods - 1)),
        float(quantile * np.sqrt(methods * (methods + 1) / (12 * blocks))),
    )


@dataclass(frozen=True)
class Comparison:
    """Models on the same folds."""

    #: The name of the metric, and its title.
    measure: str
    title: str
    #: A row for each model, best first: the `mean`, `low` and `high` of the metric, the mean
    #: `rank`, and the `p_value` of its gap to the best.
    table: pd.DataFrame
    #: Over folds; `None` for one fold, or if a model has no score. Folds share training bags, so
    #: Friedman's test is too eager here: the verdict rests on `p_value`.
    ranking: Ranking | None

    @property
    def best(self) -> str:
        return self.table.index[0]

    @property
    def verdict(self) -> str:
        lead = f"{self.best} has the best {self.title}"
        others = self.table["p_value"].iloc[1:]
        if len(unscored := self.table.index[self.table["mean"].isna()]):
            return f"These bags give no {self.title} for {listed(unscored)}, so it ranks nothing."
        if self.ranking is None:
            return f"{lead}. One test set cannot say how sure that is: compare the intervals."
        if (others < LEVEL).all():
            return f"{lead}, by more than chance would explain."
        rivals = listed(others.index[others >= LEVEL])
        return f"{lead}, but these bags cannot tell it from {rivals}."


def find_unbeaten(result: CrossValidation, name: str) -> tuple[float, str] | None:
    """Return the score and name of a blind guess that a metric's interval does not clear.

    The baseline comes first, and has the name "".
    """
    row, task = result.summary.loc[name], result.task_
    rival = task.score_rival(name, row["baseline"], result.truth)
    for bar, guess in filter(None, [(row["baseline"], ""), rival]):
        if not (row["high"] < bar if task.metrics[name].lower_is_better else row["low"] > bar):
            return bar, guess
    return None


def beats_baseline(result: CrossValidation, name: str) -> bool:
    """Return whether a metric's whole interval is better than guessing without the bags."""
    return find_unbeaten(result, name) is None


def choose_metric(task: Task, name: str | None) -> str:
    """Check that the task has this metric. The default is its headline metric."""
    if name is not None and name not in task.metrics:
        raise InputError(f"This task has no measure {name!r}. {did_you_mean(name, task.metrics)}")
    return name or task.headline[0]


def compare(results: Mapping[str, CrossValidation], measure: str | None = None) -> Comparison:
    """Rank models that were cross-validated on the same folds, and test their gaps.

    Each gap to the best gets the corrected resampled t-test (Nadeau and Bengio 2003), multiplied
    by the number of pairs, since the best was picked after the fact.

    Parameters
    ----------
    results : dict of str to result of `cross_validate`
        Two or more, by model name, made with one `cv` and one seed.
    measure : str, default None
        The metric to rank by. By default accuracy, micro F1 or mean absolute error.
    """
    if len(results) < 2:
        raise InputError("A comparison needs at least two results.")
    first, *others = results.values()
    places = ["position", "fold"]
    if not all(other.predictions[places].equals(first.predictions[places]) for other in others):
        raise InputError("These results come from different folds. Use the same cv and seed.")
    measure = choose_metric(first.task_, measure)
    metric = first.task_.metrics[measure]
    sign = -1 if metric.lower_is_better else 1
    table = pd.DataFrame({name: result.summary.loc[measure] for name, result in results.items()}).T
    table = table[["mean", "low", "high"]].sort_values("mean", ascending=sign < 0, kind="stable")
    if len(first.scores) < 2 or table["mean"].isna().any():
        return Comparison(measure, metric.title, table.assign(rank=np.nan, p_value=np.nan), None)
    found = {name: _gather_predictions(result) for name, result in results.items()}
    folds = sign * pd.DataFrame({name: one.score_folds(measure) for name, one in found.items()})
    gaps = folds.rsub(folds[table.index[0]], axis=0)
    overlap = first.scores["test_bags"].mean() / first.scores["train_bags"].mean()
    error = (gaps.std() * np.sqrt(1 / len(folds) + overlap)).clip(lower=1e-12)
    if metric.is_proportion:
        # Tiny folds can all show the same gap. A gap of k bags is still unsure by √k of them.
        trials = found[table.index[0]].limit_trials(measure)
        error = error.clip(lower=np.sqrt(gaps.mean().abs() / trials))
    chance = 2 * stats.t.sf(gaps.mean().abs() / error, len(folds) - 1)
    pairs = len(results) * (len(results) - 1) / 2
    ranking = rank_methods(folds)
    p_values = pd.Series(np.minimum(chance * pairs, 1), folds.columns).drop(table.index[0])
    table = table.assign(rank=ranking.ranks, p_value=p_values)
    return Comparison(measure, metric.title, table, ranking)


def _gather_predictions(result: CrossValidation) -> OutOfFold:
    places = (result.predictions[column].to_numpy() for column in ("fold", "repeat", "position"))
    return OutOfFold(result.task_, result.truth, result.answers, result.outputs, *places)
