"""Whether methods really differ: Friedman's test and Nemenyi's, after Demšar (2006)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import stats

from bagwise.errors import InputError, did_you_mean, listed
from bagwise.tasks.metrics import LOWER_IS_BETTER, TITLES

if TYPE_CHECKING:
    from bagwise.evaluation.cross_validation import CrossValidation
    from bagwise.evaluation.decisions import Decision

LEVEL = 0.05
_USUAL_MEASURES = {"multilabel": "micro_f1", "regression": "mae"}


@dataclass(frozen=True)
class Ranking:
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
    """`scores` has a row for each dataset and a column for each method. Higher is better."""
    blocks, methods = scores.shape
    if blocks < 2 or methods < 2 or scores.isna().to_numpy().any():
        raise InputError("Ranking needs a score for each of 2 or more methods on 2 or more sets.")
    # Equal scores that were summed in another order must still tie.
    ranks = scores.round(10).rank(axis=1, ascending=False)
    centred = ranks.to_numpy() - (methods + 1) / 2
    between, total = (centred.sum(axis=0) ** 2).sum(), (centred**2).sum()
    statistic = float((methods - 1) * between / total) if total else 0.0
    reach = stats.studentized_range.ppf(1 - LEVEL, methods, np.inf)
    return Ranking(
        ranks.mean().sort_values(kind="stable"),
        blocks,
        statistic,
        float(stats.chi2.sf(statistic, methods - 1)),
        float(reach * np.sqrt(methods * (methods + 1) / (12 * blocks))),
    )


@dataclass(frozen=True)
class Comparison:
    """Models on the same folds."""

    measure: str
    #: A row for each model, best first: the `mean`, `low` and `high` of the measure, the mean
    #: `rank`, and the `p_value` of its gap to the best.
    table: pd.DataFrame
    #: Over folds; `None` if fewer than two define the measure. Folds share training bags, so
    #: Friedman's test is too eager here: the verdict rests on `p_value`.
    ranking: Ranking | None

    @property
    def best(self) -> str:
        return self.table.index[0]

    @property
    def verdict(self) -> str:
        lead = f"{self.best} has the best {TITLES[self.measure]}"
        others = self.table["p_value"].iloc[1:]
        if self.ranking is None:
            return f"{lead}. One test set cannot say how sure that is: compare the intervals."
        if (others < LEVEL).all():
            return f"{lead}, by more than chance would explain."
        return (
            f"{lead}, but these bags cannot tell it from {listed(others.index[others >= LEVEL])}."
        )


def chosen_measure(decision: Decision, measure: str | None) -> str:
    """`measure` if the task has it. By default accuracy, micro F1 or mean absolute error."""
    if measure is None:
        return _USUAL_MEASURES.get(decision.target.name, "accuracy")
    if measure not in (known := decision.measure_names()):
        raise InputError(f"This task has no measure {measure!r}. {did_you_mean(measure, known)}")
    return measure


def compare(results: Mapping[str, CrossValidation], measure: str | None = None) -> Comparison:
    """Compare results by name. They must come from the same folds: one `cv` and one seed.

    Each gap to the best gets the corrected resampled t-test (Nadeau and Bengio 2003), multiplied
    by the number of pairs, since the best was picked after the fact.
    """
    if len(results) < 2:
        raise InputError("A comparison needs at least two results.")
    first, *others = results.values()
    places = ["position", "fold"]
    if not all(other.predictions[places].equals(first.predictions[places]) for other in others):
        raise InputError("These results come from different folds. Use the same cv and seed.")
    measure = chosen_measure(first.decision, measure)
    sign = -1 if measure in LOWER_IS_BETTER else 1
    table = pd.DataFrame({name: result.summary.loc[measure] for name, result in results.items()}).T
    table = table[["mean", "low", "high"]].sort_values("mean", ascending=sign < 0, kind="stable")
    folds = sign * pd.DataFrame({name: r.scores[measure] for name, r in results.items()}).dropna()
    if len(folds) < 2:
        return Comparison(measure, table.assign(rank=np.nan, p_value=np.nan), None)
    gaps = folds.rsub(folds[table.index[0]], axis=0)
    overlap = first.scores["test_bags"].mean() / first.scores["train_bags"].mean()
    error = (gaps.std() * np.sqrt(1 / len(folds) + overlap)).clip(lower=1e-12)
    chance = 2 * stats.t.sf(gaps.mean().abs() / error, len(folds) - 1)
    pairs = len(results) * (len(results) - 1) / 2
    ranking = rank_methods(folds)
    p_values = pd.Series(np.minimum(chance * pairs, 1), folds.columns).drop(table.index[0])
    return Comparison(measure, table.assign(rank=ranking.ranks, p_value=p_values), ranking)
