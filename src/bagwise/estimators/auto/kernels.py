"""A blend of kernel ridge regressions, one for each kernel on each view of a bag."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from bagwise.data.folds import assign_folds
from bagwise.data.nodes import Matrix
from bagwise.data.source import BagSource
from bagwise.estimators.auto.kernel_basis import Basis
from bagwise.estimators.auto.kernel_features import Views
from bagwise.estimators.linear import (
    OFFSET,
    dual_ridge,
    goals_of,
    primal_ridge,
    unit_variance,
)
from bagwise.estimators.stacking import Blend, scores_of
from bagwise.estimators.targets import Lesson
from bagwise.saved import saved
from bagwise.tasks.target import Task

Features = dict[str, Matrix]

_MOST_BASIS = 768
_BASIS_VALUES = 2**21  # bags times columns, which bounds the size of a model
_BLOCK = 1024
_FOLDS = 4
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
        chosen = lesson.sample(int(np.clip(_BASIS_VALUES // max(width, 1), 64, _MOST_BASIS)), rng)
        some, task = lesson.take(chosen), lesson.task
        bases, members = _fit_each(views, features(chosen), some)
        evidence = np.stack([member.held_out for member in members])
        blend, kept = Blend.fit_pruned(evidence, some.targets, some.weights, task, _LEAST_SHARE)
        members, shares = [members[at] for at in kept], blend.shares
        bases = {member.view: bases[member.view] for member in members}
        if len(chosen) == len(lesson):
            held_out = _blended_out_of_fold(evidence, lesson, rng)
            solutions = [
                m.solution * weight for m, weight in zip(members, blend.weights, strict=True)
            ]
        else:
            kernel = np.full((len(lesson), len(chosen)), OFFSET, np.float32)
            for block in _blocks(len(lesson)):
                parts = _kernels(bases, members, features(block))
                for part, member, share in zip(parts, members, shares, strict=True):
                    kernel[block] += part * np.float32(share * member.scale)
            goals = goals_of(lesson.targets, task)
            solution, raw = primal_ridge(
                kernel, kernel[chosen], goals, lesson.weights, lesson.groups, task
            )
            blend = Blend.fit(raw[None], lesson.targets, lesson.weights, task)
            held_out = blend.scores(raw[None])
            solutions = [solution * share * blend.weights for share in shares]
        terms = [
            Term(member.view, member.width, solution * blend.gain * member.scale, float(share))
            for member, solution, share in zip(members, solutions, shares, strict=True)
        ]
        intercept = blend.bias + OFFSET * blend.gain * np.sum(solutions, axis=(0, 1))
        return cls(task, views, bases, terms, intercept), held_out

    def _scores(self, bags: BagSource) -> np.ndarray:
        evidence = np.tile(self.intercept, (len(bags), 1))
        for block in _blocks(len(bags)):
            features = self.views.features(bags if len(block) == len(bags) else bags.take(block))
            kernels = _kernels(self.bases, self.terms, features)
            for term, kernel in zip(self.terms, kernels, strict=True):
                evidence[block] += kernel @ term.coefficients
        return scores_of(evidence, self.task)


class _Member(NamedTuple):
    view: str
    width: float
    scale: float
    solution: np.ndarray
    held_out: np.ndarray


def _fit_each(
    views: Views, features: Features, lesson: Lesson
) -> tuple[dict[str, Basis], list[_Member]]:
    goals, bases, members = goals_of(lesson.targets, lesson.task), {}, []
    for name, view in views.VIEWS.items():
        if widths := view.widths_for(lesson.task):
            bases[name] = basis = Basis.fit(features[name], ranked=view.ranked)
            for width, kernel in zip(widths, basis.kernels(basis.vectors, widths), strict=True):
                scale = unit_variance(kernel)
                scaled = kernel.astype(np.float64) * scale + OFFSET
                fitted = dual_ridge(scaled, goals, lesson.weights, lesson.groups, lesson.task)
                members.append(_Member(name, float(width), scale, *fitted))
    return bases, members


def _blended_out_of_fold(
    evidence: np.ndarray, lesson: Lesson, rng: np.random.Generator
) -> np.ndarray:
    """Scores under weights that other bags chose: a blend flatters the bags it was fitted to."""
    folds = assign_folds(len(lesson), _FOLDS, rng, lesson.strata, lesson.groups)
    scores = np.empty(evidence.shape[1:])
    for fold in np.unique(folds):
        held, rest = folds == fold, lesson.take(folds != fold)
        blend = Blend.fit(evidence[:, ~held], rest.targets, rest.weights, rest.task)
        scores[held] = blend.scores(evidence[:, held])
    return scores


def _blocks(count: int) -> Iterator[np.ndarray]:
    return (np.arange(at, min(at + _BLOCK, count)) for at in range(0, count, _BLOCK))


def _kernels(
    bases: dict[str, Basis], wanted: Sequence[Term | _Member], features: Features
) -> Iterator[np.ndarray]:
    """In the order of `wanted`, which lists the kernels of a view together."""
    for view, basis in bases.items():
        widths = [kernel.width for kernel in wanted if kernel.view == view]
        yield from basis.kernels(basis.place(features[view]), widths)
