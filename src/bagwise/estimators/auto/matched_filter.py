"""A linear detector of rare instances in large bags, found in a few readings of them.

A network that starts from random weights can miss a signal in 0.1 % of a slide, because the
differences between slides drown its gradient. Whitening removes those differences. The gap between
the classes' mean bags then points roughly at the signal, and each round sharpens that direction by
weighting instances with their scores along it.
"""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from scipy.linalg import solve
from scipy.special import expit, logsumexp, softmax
from sklearn.base import clone

from bagwise import progress
from bagwise.data.bags import Bags
from bagwise.data.examples import Examples
from bagwise.data.folds import assign_folds, strata_of
from bagwise.data.nodes import dense
from bagwise.data.source import BagSource, Chunk, gathered
from bagwise.estimators.predictor import Classifier
from bagwise.preprocessing.schema import Schema
from bagwise.saved import saved
from bagwise.training.prefetch import ahead

_ROUNDS = (0.0, 1.0, 1.5, 2.0)  # how sharply each one weights instances
_SUMMARIES = np.array([1.0, 2.0, 4.0], np.float32)  # the sharpness of each summary of a bag
_SLICES = 4
_SHRINKAGE = 0.1
_CHUNK_VALUES = 2**21


@saved("MatchedFilter")
class MatchedFilter(Classifier):
    """A part of `auto`, for flat numeric bags. Holds out-of-fold scores in `held_out_`."""

    schema_: Schema
    directions_: np.ndarray  # [features, outputs]; scores along them have unit variance
    offsets_: np.ndarray

    typical_size_: float
    slopes_: np.ndarray
    intercepts_: np.ndarray

    def __init__(self, *, random_state: int | np.random.RandomState | None = None) -> None:
        self.random_state = random_state

    def _fit_many(self, examples: Examples, trains: Sequence[np.ndarray]) -> list[Self]:
        """Every fold has a direction for each slice that it holds out, and one for all its bags."""
        seed, models = self._seed(), [clone(self) for _ in trains]
        plans = [model._plan(examples, at, seed) for model, at in zip(models, trains, strict=True)]
        signs = np.hstack([signs for signs, *_ in plans])
        cuts = np.cumsum([signs.shape[1] for signs, *_ in plans])[:-1]
        reader = models[0]
        directions = np.zeros((len(plans[0][2]), signs.shape[1]), np.float32)
        with progress.task("Looking for rare instances", len(_ROUNDS) + 1) as advance:
            for sharpness in _ROUNDS:
                gaps = reader._weighted_sums(examples.bags, sharpness * directions, signs)
                parts = zip(np.split(gaps, cuts, axis=1), plans, strict=True)
                directions = np.hstack([_whitened(gap, plan[3]) for gap, plan in parts])
                advance(1)
            summaries = reader._summaries(examples.bags, directions)
        by_fold = np.split(directions, cuts, axis=1), np.split(summaries, cuts, axis=1)
        for model, train, (_, slices, mean, _), found, summary in zip(
            models, trains, plans, *by_fold, strict=True
        ):
            outputs, offsets = model.target_.outputs, mean @ found
            model.directions_, model.offsets_ = found[:, -outputs:].copy(), offsets[-outputs:]
            summary = (summary[train] - offsets[:, None]).reshape(
                len(train), _SLICES + 1, outputs, -1
            )
            model._calibrate(examples.take(train), summary[np.arange(len(train)), slices])
        return models

    def _plan(self, examples: Examples, train: np.ndarray, seed: int) -> tuple[np.ndarray, ...]:
        """Each bag's weight in each direction's gap; its slice; instances' mean and covariance."""
        own, rng = examples.take(train), np.random.default_rng(seed)
        self.target_ = self._target(own.labels())
        sample = own.bags.spread_sample(rng)
        self.schema_ = Schema.fit(sample)
        rows = self._values(sample)
        mean = rows.mean(axis=0)
        rows = (rows - mean).astype(np.float64 if np.abs(rows).max() > 1e15 else np.float32)
        slices = assign_folds(len(train), _SLICES, rng, strata_of(own.labels()), own.groups)
        used = (slices[:, None] != np.arange(_SLICES + 1)) * (own.weights * (own.bags.sizes > 0))[
            :, None
        ]
        shown = self.target_.encode(own.labels())[:, None]
        signs = np.zeros((len(examples), (_SLICES + 1) * self.target_.outputs), np.float32)
        for side, sign in ((used[..., None] * shown, 1), (used[..., None] * (1 - shown), -1)):
            signs[train] += sign * (side / np.maximum(side.sum(axis=0), 1e-12)).reshape(
                len(train), -1
            )
        return signs, slices, mean, (rows.T @ rows).astype(np.float64) / len(rows)

    def _calibrate(self, own: Examples, summaries: np.ndarray) -> None:
        """A logistic model of each output, from out-of-fold `summaries`: [bags, outputs, kinds]."""
        from sklearn.linear_model import LogisticRegression

        self.typical_size_ = float(max(2, np.median(own.bags.sizes)))
        self.slopes_ = np.zeros(summaries.shape[1:])
        self.intercepts_ = np.zeros(summaries.shape[1])
        for output, shown in enumerate(self.target_.encode(own.labels()).T):
            if shown.min() == shown.max():
                self.intercepts_[output] = 20 * shown[0] - 10
                continue
            x = summaries[:, output].astype(np.float64)
            mean, spread = x.mean(axis=0), x.std(axis=0) + 1e-9
            fit = LogisticRegression(C=10).fit((x - mean) / spread, shown, own.weights)
            self.slopes_[output] = fit.coef_[0] / spread
            self.intercepts_[output] = fit.intercept_[0] - mean @ self.slopes_[output]
        self.held_out_ = self._from_summaries(summaries)

    def _from_summaries(self, summaries: np.ndarray) -> np.ndarray:
        logits = (summaries * self.slopes_).sum(axis=2) + self.intercepts_
        return (
            softmax(-np.logaddexp(0, -logits), axis=1)
            if self.target_.task == "multiclass"
            else expit(logits)
        )

    def _scores(self, bags: BagSource) -> np.ndarray:
        summaries = self._summaries(bags, self.directions_) - self.offsets_[:, None]
        return self._from_summaries(summaries * (bags.sizes > 0)[:, None, None])

    def _instance_scores(self, bags: BagSource) -> np.ndarray:
        """The odds of being a witness, if one instance in a typical bag is, and just stands out."""
        edge = np.sqrt(2 * np.log(self.typical_size_))
        scores = gathered((x @ self.directions_ for _, x in self._chunks(bags)), bags.sizes.sum())
        return expit(edge * (scores - self.offsets_ - edge))

    def _values(self, bags: Bags) -> np.ndarray:
        assert self.schema_.scaler is not None
        values = dense(self.schema_.scaler.matched(self.schema_.numbers(bags)))
        with np.errstate(over="ignore"):
            values = values.astype(np.float32, copy=False)
        if not (values.min(initial=0) > -1e20 and values.max(initial=0) < 1e20):
            values = np.nan_to_num(values).clip(-1e20, 1e20)
        return values

    def _chunks(self, bags: BagSource) -> Iterator[tuple[Chunk, np.ndarray]]:
        chunks = bags.chunks(max(256, _CHUNK_VALUES // bags.width))
        loaded = ((chunk, self._values(chunk.bags)) for chunk in chunks)
        return loaded if isinstance(bags, Bags) else ahead(loaded)

    def _weighted_sums(
        self, bags: BagSource, directions: np.ndarray, signs: np.ndarray
    ) -> np.ndarray:
        """Σ over bags of sign × the bag's mean under softmax(score): [features, directions]."""
        total, mean = np.zeros((2, *directions.shape))
        mass = np.full((1, directions.shape[1]), -np.inf)  # of the pieces of a bag so far
        for chunk, rows in self._chunks(bags):
            weights, log_mass = _softmax(chunk.bags, rows @ directions)
            if chunk.whole:
                total += rows.T @ (weights * signs[chunk.start + chunk.bags.root.owners])
                continue
            before, mass = mass, np.logaddexp(mass, log_mass)
            mean = mean * np.exp(before - mass) + rows.T @ weights * np.exp(log_mass - mass)
            if chunk.last:
                total += mean * signs[chunk.start]
                mass = np.full_like(mass, -np.inf)
        return total

    def _summaries(self, bags: BagSource, directions: np.ndarray) -> np.ndarray:
        """log(mean exp(β score))/β for each β: [bags, directions, summaries]."""
        sums = np.full((len(bags), directions.shape[1] * len(_SUMMARIES)), -np.inf)
        for chunk, rows in self._chunks(bags):
            scores = ((rows @ directions)[..., None] * _SUMMARIES).reshape(len(rows), sums.shape[1])
            at = chunk.start + np.flatnonzero(chunk.bags.sizes)
            sums[at] = logsumexp([sums[at], _softmax(chunk.bags, scores)[1]], axis=0)
        means = np.nan_to_num(sums, neginf=0) - np.log(np.maximum(bags.sizes, 1))[:, None]
        return means.reshape(len(bags), -1, len(_SUMMARIES)) / _SUMMARIES


def _softmax(bags: Bags, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The softmax of each column within each bag, and the log-sum-exp of each bag that has rows."""
    sizes = bags.sizes[bags.sizes > 0]
    starts = np.cumsum(sizes) - sizes
    peaks = np.maximum.reduceat(scores, starts)
    # The floor keeps weights clear of denormal numbers, which are slow to multiply.
    weights = np.exp(np.maximum(scores - peaks.repeat(sizes, axis=0), -40))
    masses = np.add.reduceat(weights, starts)
    return weights / masses.repeat(sizes, axis=0), peaks + np.log(masses)


def _whitened(gaps: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Σ⁻¹ gap, scaled so that scores along it have unit variance."""
    spread = np.sqrt(covariance.diagonal())
    inverse = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-12)[:, None]
    correlation = covariance * inverse * inverse.T
    ridge = correlation + _SHRINKAGE * np.eye(len(spread))
    directions = solve(ridge, gaps * inverse, assume_a="pos")
    variances = ((correlation @ directions) * directions).sum(axis=0)
    return (directions * inverse / np.sqrt(variances + 1e-12)).astype(np.float32)
