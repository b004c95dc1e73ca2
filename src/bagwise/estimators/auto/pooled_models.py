"""The models on pooled fields. Fitting each also gives its held-out logits."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from bagwise.data.linalg import dot_products, hstack, squared_distances
from bagwise.data.nodes import Matrix
from bagwise.estimators.auto.kernel_terms import Term, fit_terms
from bagwise.estimators.auto.pooled_features import Leaves
from bagwise.estimators.auto.sparse_linear import fit_linear, outputs_of
from bagwise.estimators.auto.trees import Trees, boosted_trees, extra_trees, forest
from bagwise.estimators.targets import Targets
from bagwise.saved import saved
from bagwise.tasks.loss import Loss

_FEW_BAGS = 600  # up to which every kernel is tried
_MOST_KERNEL_BAGS = 3000
_MOST_TREE_BAGS = 100_000
_FEW_OUTPUTS = 8
_SOLVED_TOGETHER = 32  # columns


@saved("LeafRidge")
@dataclass(frozen=True, eq=False)
class Kernel:
    """Kernel ridge regression on some blocks of tokens, or on the numbers."""

    blocks: tuple[int, ...]
    terms: list[Term]
    intercept: np.ndarray

    @classmethod
    def fit(
        cls, leaves: Leaves, targets: Targets, blocks: tuple[int, ...]
    ) -> tuple[Self, np.ndarray]:
        rows = _view(leaves, blocks)
        widths = [0, 0.7] if blocks else [1 / (4 * float(rows.var(axis=0).sum()) + 1e-6)]
        terms, ridge = fit_terms(rows, widths, targets)
        return cls(blocks, terms, ridge.intercept), ridge.held_out

    def logits(self, leaves: Leaves) -> np.ndarray:
        rows = _view(leaves, self.blocks)
        return sum((term.logits(rows) for term in self.terms), self.intercept)


@saved("LeafKernel")
@dataclass(frozen=True, eq=False)
class BasisKernel:
    """What format 1 files hold in place of a `Kernel`: a comparison with each training bag."""

    blocks: tuple[int, ...]
    basis: Matrix
    width: float
    coefficients: np.ndarray
    intercept: np.ndarray

    def logits(self, leaves: Leaves) -> np.ndarray:
        rows, count = _view(leaves, self.blocks), len(self.blocks)
        if count:
            distances = 1 - dot_products(rows, self.basis) / count**0.5
        else:
            distances = squared_distances(rows.astype(np.float64), self.basis)
        return (
            np.exp(distances / -self.width, dtype=np.float64) @ self.coefficients + self.intercept
        )


def _view(leaves: Leaves, blocks: tuple[int, ...]) -> Matrix:
    """Return the numbers, or blocks of tokens side by side at a length of at most 1."""
    if not blocks:
        return leaves.numbers.clip(-3, 3)
    return hstack([leaves.tokens[at] for at in blocks]) * len(blocks) ** -0.5


@saved("LeafForest")
@dataclass(frozen=True, eq=False)
class Forest:
    """Extra trees on the numbers. Each fold grows some, and all of them predict."""

    loss: Loss
    trees: Trees

    @classmethod
    def fit(
        cls, rows: np.ndarray, targets: Targets, folds: np.ndarray, seed: int
    ) -> tuple[Self, np.ndarray]:
        grown, held_out = [], np.full(targets.values.shape, np.nan)
        count = 20 if len(rows) <= _FEW_BAGS else 8
        for fold in np.unique(folds).tolist():
            if len(train := np.flatnonzero(folds != fold)):
                trees = extra_trees(rows[train], targets.take(train), count, (seed + fold) % 2**31)
                held_out[folds == fold] = forest(trees).predict(rows[folds == fold])
                grown += trees
        trees = grown or extra_trees(rows, targets, count, seed % 2**31)
        return cls(targets.loss, forest(trees)), _tempered(held_out, targets.loss)

    def logits(self, leaves: Leaves) -> np.ndarray:
        return _tempered(self.trees.predict(leaves.numbers), self.loss)


def _tempered(scores: np.ndarray, loss: Loss) -> np.ndarray:
    """Turn scores into logits, such that a few trees that agree do not make a class certain."""
    return loss.logits(0.02 + 0.96 * scores if loss.has_classes else scores)


@saved("LeafLinear")
@dataclass(frozen=True, eq=False)
class TokenLinear:
    """A linear model on some blocks of tokens."""

    blocks: tuple[int, ...]
    coefficients: np.ndarray

    @classmethod
    def fit(
        cls, leaves: Leaves, targets: Targets, folds: np.ndarray, blocks: tuple[int, ...]
    ) -> tuple[Self, np.ndarray]:
        rows = [leaves.tokens[at] for at in blocks]
        goals = targets.loss.least_squares_targets(targets.values).astype(np.float32)
        # The last model leaves nothing out.
        trained = folds[:, None] != np.arange(folds.max() + 2)
        weights = (trained * targets.unit_weights[:, None]).astype(np.float32)
        models, coefficients, held_out = trained.shape[1], [], []
        step = max(_SOLVED_TOGETHER // models, 1)
        for start in range(0, goals.shape[1], step):
            some = goals[:, start : start + step]
            solved = fit_linear(
                rows,
                np.tile(some, models),
                np.repeat(weights, some.shape[1], axis=1),
                hinge=targets.loss.has_classes,
            )
            outputs = outputs_of(rows, solved).reshape(len(goals), models, -1)
            held_out.append(outputs[np.arange(len(goals)), folds])
            coefficients.append(solved[:, -some.shape[1] :])
        return cls(blocks, np.hstack(coefficients)), np.hstack(held_out)

    def logits(self, leaves: Leaves) -> np.ndarray:
        return outputs_of([leaves.tokens[at] for at in self.blocks], self.coefficients)


@saved("LeafStack")
@dataclass(frozen=True, eq=False)
class BoostedStack:
    """Boosted trees on the numbers and on the outputs of linear models.

    They learn which block to trust where: the host, say, of a URL that has no path.
    """

    linears: tuple[TokenLinear, ...]
    trees: Trees

    @classmethod
    def fit(
        cls,
        leaves: Leaves,
        targets: Targets,
        folds: np.ndarray,
        linears: list[tuple[TokenLinear, np.ndarray]],
        seed: int,
    ) -> tuple[Self, np.ndarray]:
        """Grow the trees on held-out outputs. Only the first fold is held out from them."""
        rows = np.hstack([leaves.numbers, *(outputs for _, outputs in linears)])
        rng = np.random.default_rng(seed)

        def grow(among: np.ndarray) -> Trees:
            chosen, own = targets.take(among).subsample(_MOST_TREE_BAGS, rng)
            return boosted_trees(rows[among[chosen]], own, seed % 2**31)

        held_out, trees = np.full(targets.values.shape, np.nan), None
        if len(train := np.flatnonzero(folds != 0)):
            trees = grow(train)
            held_out[folds == 0] = trees.predict(rows[folds == 0])
        if trees is None or len(train) < _MOST_TREE_BAGS:
            trees = grow(np.arange(len(rows)))
        return cls(tuple(linear for linear, _ in linears), trees), held_out

    def logits(self, leaves: Leaves) -> np.ndarray:
        outputs = [linear.logits(leaves) for linear in self.linears]
        return self.trees.predict(np.hstack([leaves.numbers, *outputs]))


Model: TypeAlias = Kernel | Forest | TokenLinear | BoostedStack


def fit_models(
    leaves: Leaves, targets: Targets, folds: np.ndarray, seed: int
) -> Iterator[tuple[Model, np.ndarray]]:
    """Fit the models that suit this many bags. Beyond a few thousand, the cost is linear."""
    every = tuple(range(len(leaves.tokens)))
    if len(leaves) <= _MOST_KERNEL_BAGS:
        views = [every[:-1], every[-1:]] if leaves.pairs else [every]
        views = [view for view in views if view]
        for view in [*views, ()] if len(leaves) <= _FEW_BAGS or not views else views:
            yield Kernel.fit(leaves, targets, view)
        yield Forest.fit(leaves.numbers, targets, folds, seed)
        return
    linears = [TokenLinear.fit(leaves, targets, folds, every)] if every else []
    yield from linears
    if targets.values.shape[1] > _FEW_OUTPUTS:
        yield Forest.fit(leaves.numbers, targets, folds, seed)
        return
    if len(every) > 1:
        linears += [TokenLinear.fit(leaves, targets, folds, (at,)) for at in every]
    yield BoostedStack.fit(leaves, targets, folds, linears, seed)
