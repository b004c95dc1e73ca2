"""The part of `auto` that blends kernel ridge regressions, one for each kernel on each view."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from bagwise.data.nodes import Matrix, Numbers
from bagwise.data.source import BagSource
from bagwise.estimators.auto.kernel_basis import Basis
from bagwise.estimators.auto.kernel_features import (
    DenseViews,
    SparseViews,
    SummaryViews,
    Views,
    summarise,
)
from bagwise.estimators.auto.part import MOST_OUTPUTS, Part, Split
from bagwise.estimators.instances import Instances
from bagwise.estimators.kernel_ridge import Ridge, kernel_ridge, nystrom_ridge
from bagwise.estimators.stacking import Blend, calibrate, cross_blend
from bagwise.estimators.targets import Targets
from bagwise.preprocessing.standardize import robust_moments
from bagwise.saved import saved
from bagwise.tasks.loss import Loss

#: The features of some bags, by the name of their view.
ViewFeatures = dict[str, Matrix]

_MOST_BASIS = 768
_BASIS_VALUES = 2**21  # bags times columns, which bounds the size of a model
_BLOCK = 1024
_LEAST_SHARE = 0.02


@saved("KernelTerm")
@dataclass(frozen=True, eq=False)
class Term:
    """One kernel on one view: Gaussian of this `width`, or linear if that is 0."""

    view: str
    width: float
    #: [basis, outputs]
    coefficients: np.ndarray
    share: float = 1.0


@saved("BagKernels")
@dataclass(frozen=True, eq=False)
class Kernels(Part):
    """Computes logits = Σ kernel(bag, basis) · coefficients + intercept, on flat bags."""

    name = "kernels"

    loss: Loss
    views: Views
    bases: dict[str, Basis]
    terms: list[Term]
    intercept: np.ndarray

    @classmethod
    def applies(cls, split: Split) -> bool:
        flat = split.schema.scaler is not None and split.task.outputs <= MOST_OUTPUTS
        return flat and bool(split.sizes[split.sample[0]].any())

    @classmethod
    def fit_splits(cls, splits: Sequence[Split]) -> list[tuple[Self, np.ndarray]]:
        """Fit each split. Those of large bags share one reading of them, for their summaries."""
        examples, jobs, summaries = splits[0].examples, [], None
        used = np.unique(np.concatenate([split.train for split in splits]))
        for split in splits:
            if not split.is_large:
                jobs.append(partial(cls.fit, split))
                continue
            if summaries is None or not examples.bags.is_flat:  # a table's columns may differ
                summaries = summarise(examples.take(used).bags, split.schema)
            chosen, targets = split.sample
            own = [numbers.take(used.searchsorted(split.train[chosen])) for numbers in summaries]
            views = SummaryViews(split.schema)
            jobs.append(partial(cls._fit_summaries, views, own, targets, split.seed))
        return cls._run(jobs)

    @classmethod
    def fit(cls, split: Split) -> tuple[Self, np.ndarray]:
        bags, rng = split.load_sample(), np.random.default_rng(split.seed)
        instances = Instances.fit(split.schema, bags)
        views = (SparseViews if instances.is_sparse else DenseViews).fit(instances, bags, rng)
        features = partial(_features, views, bags)
        return cls._fit_views(views, features, split.sample[1], split.width, rng)

    @classmethod
    def _fit_summaries(
        cls, views: SummaryViews, summaries: list[Numbers], targets: Targets, seed: int
    ) -> tuple[Self, np.ndarray]:
        whole = views.of_summaries(summaries)
        for values in whole.values():  # one sentinel makes its bag's mean or maximum an outlier
            _, mean, _, (low, high) = robust_moments(values)
            np.copyto(values, mean, where=(values < low) | (values > high), casting="same_kind")

        def features(index: np.ndarray) -> ViewFeatures:
            return {view: values[index] for view, values in whole.items()}

        rng = np.random.default_rng(seed)
        return cls._fit_views(views, features, targets, summaries[0].width, rng)

    @classmethod
    def _fit_views(
        cls,
        views: Views,
        features: Callable[[np.ndarray], ViewFeatures],
        targets: Targets,
        width: int,
        rng: np.random.Generator,
    ) -> tuple[Self, np.ndarray]:
        """Fit and weigh each kernel exactly, on a basis of bags. `features` takes their positions.

        Where there are more bags than that, one ridge regression on the weighted sum of the kernels
        learns from all.
        """
        chosen = targets.sample(int(np.clip(_BASIS_VALUES // max(width, 1), 64, _MOST_BASIS)), rng)
        some = targets.take(chosen)
        bases, fits = _fit_each(views, features(chosen), some)
        logits = np.stack([ridge.held_out for _, ridge in fits])
        blend, kept = Blend.fit_pruned(logits, some, _LEAST_SHARE)
        terms, ridges = zip(*(fits[at] for at in kept), strict=True)
        bases, shares = {term.view: bases[term.view] for term in terms}, blend.shares
        if len(chosen) == len(targets):
            held_out = cross_blend(logits, targets, rng)
            weighted = zip(terms, blend.weights, strict=True)
            coefficients = [term.coefficients * weight for term, weight in weighted]
            intercept = blend.weights @ [ridge.intercept for ridge in ridges]
        else:
            factors = shares * [ridge.kernel_scale for ridge in ridges]
            kernel = np.zeros((len(targets), len(chosen)), np.float32)
            for block in _blocks(len(targets)):
                parts = _kernels(bases, terms, features(block))
                for part, factor in zip(parts, factors, strict=True):
                    kernel[block] += part * np.float32(factor)
            ridge = nystrom_ridge(kernel, chosen, targets)
            blend, calibrated = calibrate(ridge.held_out, targets)
            held_out, intercept = targets.loss.scores(calibrated), ridge.intercept * blend.weights
            coefficients = [ridge.coefficients * factor * blend.weights for factor in factors]
        final = [
            replace(term, coefficients=own * blend.scale, share=float(share))
            for term, own, share in zip(terms, coefficients, shares, strict=True)
        ]
        intercept = intercept * blend.scale + blend.bias
        return cls(targets.loss, views, bases, final, intercept), held_out

    def scores(self, bags: BagSource, device: str) -> np.ndarray:
        logits = np.tile(self.intercept, (len(bags), 1))
        for block in _blocks(len(bags)):
            kernels = _kernels(self.bases, self.terms, _features(self.views, bags, block))
            for term, kernel in zip(self.terms, kernels, strict=True):
                logits[block] += kernel @ term.coefficients
        return self.loss.scores(logits)

    def members(self) -> list[tuple[str, float]]:
        return [(f"{'RBF' if t.width else 'linear'} on {t.view}", t.share) for t in self.terms]


def _features(views: Views, bags: BagSource, index: np.ndarray) -> ViewFeatures:
    return views.features(bags if len(index) == len(bags) else bags.take(index))


def _fit_each(
    views: Views, features: ViewFeatures, targets: Targets
) -> tuple[dict[str, Basis], list[tuple[Term, Ridge]]]:
    bases, fits = {}, []
    for name, view in views.VIEWS.items():
        if widths := view.widths_for(targets.loss):
            bases[name] = basis = Basis.fit(features[name], ranked=view.ranked)
            for width, kernel in zip(widths, basis.kernels(basis.vectors, widths), strict=True):
                ridge = kernel_ridge(kernel, targets)
                fits.append((Term(name, float(width), ridge.coefficients), ridge))
    return bases, fits


def _blocks(count: int) -> Iterator[np.ndarray]:
    return (np.arange(at, min(at + _BLOCK, count)) for at in range(0, count, _BLOCK))


def _kernels(
    bases: dict[str, Basis], terms: Sequence[Term], features: ViewFeatures
) -> Iterator[np.ndarray]:
    """Yield each term's kernel. `terms` must list the kernels of a view together."""
    for view, basis in bases.items():
        widths = [term.width for term in terms if term.view == view]
        yield from basis.kernels(basis.transform(features[view]), widths)
