"""A blend of kernel ridge regressions, one for each kernel on each view of a bag."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from bagwise.data.nodes import Matrix
from bagwise.data.source import BagSource
from bagwise.data.target import Task
from bagwise.estimators.blending import Blend, scores_of
from bagwise.estimators.kernels.basis import Basis
from bagwise.estimators.kernels.ridge import (
    OFFSET,
    dual_ridge,
    goals_of,
    primal_ridge,
    unit_variance,
)
from bagwise.estimators.kernels.views import Views
from bagwise.estimators.lessons import Lesson
from bagwise.saved import saved

Features = dict[str, Matrix]

_MOST_BASIS = 768
_BASIS_VALUES = 2**21  # bags times columns, which bounds the size of a model
_BLOCK = 1024
_LEAST_SHARE = 0.02


@saved("KernelTerm")
@dataclass(frozen=True, eq=False)
class Term:
    view: str
    width: float
    #: [basis, outputs]
    coefficients: np.ndarray
    share: float

    @property
    def name(self) -> str:
        return f"{'RBF' if self.width else 'linear'} on {self.view}"


@saved("BagKernels")
@dataclass(frozen=True, eq=False)
class BagKernels:
    """evidence = Σ kernel(bag, basis) · coefficients + intercept"""

    task: Task
    views: Views
    bases: dict[str, Basis]
    terms: list[Term]
    intercept: np.ndarray

    @classmethod
    def fit(
        cls,
        views: Views,
        features: Callable[[np.ndarray], Features],
        lesson: Lesson,
        width: int,
        rng: np.random.Generator,
    ) -> tuple[Self, np.ndarray]:
        """The model and its held-out scores. `features` describes the bags at some positions.

        Each kernel is fitted exactly, and weighed, on a basis of bags. Where there are more bags
        than that, one ridge regression on the weighted sum of the kernels learns from all.
        """
        task = lesson.task
        chosen = lesson.sample(int(np.clip(_BASIS_VALUES // max(width, 1), 64, _MOST_BASIS)), rng)
        some = lesson.take(chosen)
        goals = goals_of(some.targets, task)
        bases, members = {}, []
        for view, matrix in features(chosen).items():
            widths, ranked = views.VIEWS[view]
            bases[view] = basis = Basis.fit(matrix, ranked=ranked)
            for gamma, raw in zip(widths, basis.kernels(basis.vectors, list(widths)), strict=True):
                kernel = raw.astype(np.float64)
                scale = unit_variance(kernel)
                fitted = dual_ridge(kernel * scale + OFFSET, goals, some.weights, some.groups, task)
                members.append((view, gamma, scale, *fitted))
        evidence = np.stack([member[-1] for member in members])
        blend, kept = Blend.fit_pruned(evidence, some.targets, some.weights, task, _LEAST_SHARE)
        members, evidence = [members[at] for at in kept], evidence[kept]
        bases = {view: bases[view] for view, *_ in members}
        factors = blend.weights
        solutions = [member[-2] for member in members]
        if len(chosen) < len(lesson):
            factors = blend.shares
            mixture = [
                (v, g, scale * f) for (v, g, scale, *_), f in zip(members, factors, strict=True)
            ]
            blocks = (_mixed(bases, mixture, features(block)) for block in _blocks(len(lesson)))
            kernel = np.vstack(list(blocks))
            goals = goals_of(lesson.targets, task)
            solution, held_out = primal_ridge(
                kernel, kernel[chosen], goals, lesson.weights, lesson.groups, task
            )
            shares, evidence, solutions = factors, held_out[None], [solution] * len(members)
            blend = Blend.fit(evidence, lesson.targets, lesson.weights, task)
            factors = shares * blend.weights
        else:
            shares = blend.shares
        terms, intercept = [], blend.bias
        for (view, gamma, scale, *_), solution, factor, share in zip(
            members, solutions, factors, shares, strict=True
        ):
            coefficients = solution * factor * blend.gain
            terms.append(Term(view, float(gamma), coefficients * scale, float(share)))
            intercept = intercept + OFFSET * coefficients.sum(axis=0)
        return cls(task, views, bases, terms, intercept), blend.scores(evidence)

    def _scores(self, bags: BagSource) -> np.ndarray:
        evidence = np.tile(self.intercept, (len(bags), 1))
        for block in _blocks(len(bags)):
            features = self.views.features(bags if len(block) == len(bags) else bags.take(block))
            kernels = _kernels(self.bases, [(t.view, t.width) for t in self.terms], features)
            for term, kernel in zip(self.terms, kernels, strict=True):
                evidence[block] += kernel @ term.coefficients
        return scores_of(evidence, self.task)


def _blocks(count: int) -> Iterator[np.ndarray]:
    return (np.arange(at, min(at + _BLOCK, count)) for at in range(0, count, _BLOCK))


def _kernels(
    bases: dict[str, Basis], wanted: list[tuple[str, float]], features: Features
) -> Iterator[np.ndarray]:
    """In the order of `wanted`, which lists the kernels of a view together."""
    for view, basis in bases.items():
        widths = [width for name, width in wanted if name == view]
        yield from basis.kernels(basis.place(features[view]), widths)


def _mixed(
    bases: dict[str, Basis], mixture: list[tuple[str, float, float]], features: Features
) -> np.ndarray:
    kernels = _kernels(bases, [(view, width) for view, width, _ in mixture], features)
    parts = (k * np.float32(factor) for k, (*_, factor) in zip(kernels, mixture, strict=True))
    return sum(parts, np.float32(OFFSET))  # type: ignore[return-value]
