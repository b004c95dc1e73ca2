"""One figure for each metric over all folds, with a 95 % interval."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bagwise.data.folds import assign_folds
from bagwise.tasks.base import Task

_FEWEST_FOLDS = 5  # below this, their spread says too little
_BLOCKS = 20
_Z = 1.96


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """Out-of-fold predictions, each with the fold and the repeat that made it."""

    task: Task
    truth: np.ndarray
    answers: np.ndarray
    outputs: np.ndarray
    folds: np.ndarray
    repeats: np.ndarray
    #: What was sampled independently: the bag's group, or else the bag.
    units: np.ndarray

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The metrics of each fold."""
        return self._evaluate(_rows_by(self.folds))

    def means(self) -> pd.Series:
        """Average each metric over folds, or over whole repeats where folds cannot give it."""
        pooled = self._evaluate(_rows_by(self.repeats)).mean()
        return self.scores.mean().where(self._is_by_fold(), pooled)

    def summarise(self, overlap: float, trials: dict[str, float]) -> pd.DataFrame:
        """Return the columns `mean`, `std`, `low` and `high`, with a row for each metric.

        Folds share training bags, so their plain standard error is too small: `overlap`, the ratio
        of test to training bags, corrects it (Nadeau and Bengio 2003). With few folds, the error
        comes from a jackknife over the tested units. A proportion's interval is never narrower
        than Wilson's for its `trials`, so that a perfect score on a few bags does not look certain.
        """
        mean, std, folds = self.means(), self.scores.std(), len(self.scores)
        error = std * np.sqrt(1 / folds + overlap)
        margin = error * stdtrit(max(folds - 1, 1), 0.975)
        if not (trusted := self._is_by_fold() & (folds >= _FEWEST_FOLDS)).all():
            widening = np.sqrt(1 + (folds > 1) * min(folds * overlap, 1))
            # The jackknife sees only the luck of the test bags. Folds also show that of training.
            margin = margin.where(trusted, np.fmax(self._jackknife() * widening, _Z * error))
        low, high = mean - margin, mean + margin
        for name, count in trials.items():
            least, most = _wilson_interval(mean[name], max(count, 1))
            low[name], high[name] = np.fmin(low[name], least), np.fmax(high[name], most)
        bounds = np.array([self.task.metrics[name].bounds for name in mean.index]).T
        low, high = low.clip(*bounds), high.clip(*bounds)
        return pd.DataFrame({"mean": mean, "std": std, "low": low, "high": high})

    def score_constants(self, constants: np.ndarray) -> pd.Series:
        """Return the `means` of giving one output for all of a fold's bags."""
        outputs = constants[self.folds]
        means = replace(self, answers=self.task.answers(outputs), outputs=outputs).means()
        # A constant ranks nothing, though the constants of several folds together may seem to.
        chance = pd.Series({name: self.task.metrics[name].chance for name in means.index})
        return means.mask(means.notna() & chance.notna(), chance.astype(float))

    def _evaluate(self, subsets: list[np.ndarray]) -> pd.DataFrame:
        each = ((self.truth[rows], self.answers[rows], self.outputs[rows]) for rows in subsets)
        return pd.DataFrame([self.task.evaluate(*subset) for subset in each])

    def _is_by_fold(self) -> pd.Series:
        pooled = np.array([self.task.metrics[name].pooled for name in self.scores.columns])
        return self.scores.notna().all() & ~pooled

    def _jackknife(self) -> pd.Series | float:
        """Return half the width of the interval, from leaving out one block of units at a time."""
        rows = np.flatnonzero(self.repeats == 0)
        units = pd.factorize(self.units[rows])[0]
        count = int(units.max()) + 1
        if (blocks := min(_BLOCKS, count)) < 2:
            return np.nan
        block = assign_folds(count, blocks, np.random.default_rng(0))[units]
        scores = self._evaluate([rows[block != number] for number in range(blocks)])
        return scores.std(ddof=0) * np.sqrt(blocks - 1) * stdtrit(blocks - 1, 0.975)


def _wilson_interval(share: float, trials: float) -> tuple[float, float]:
    pull = _Z**2 / trials
    margin = np.sqrt(pull * max(share * (1 - share), 0) + pull**2 / 4)
    return (share + pull / 2 - margin) / (1 + pull), (share + pull / 2 + margin) / (1 + pull)


def _rows_by(labels: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
