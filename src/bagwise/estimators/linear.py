"""Ridge regression over a grid of penalties, each bag or group left out in closed form."""

from collections.abc import Iterator

import numpy as np

from bagwise.data.nodes import offsets_of
from bagwise.tasks.target import Task

#: For a kernel whose variance is 1.
PENALTIES = np.array([0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 100])
#: Added to a kernel, it stands for an intercept.
OFFSET = 10.0

_MARGIN = 3.0  # the value that a class is fitted to, which makes outputs about log odds


def goals_of(targets: np.ndarray, task: Task) -> np.ndarray:
    """What ridge fits, so that its outputs are evidence as `Blend` takes it."""
    goals = targets.astype(np.float64)
    if task == "regression":
        return goals
    return (2 * goals - 1) * _MARGIN


def unit_variance(kernel: np.ndarray) -> float:
    """The factor that gives a kernel between training bags a variance of 1."""
    return 1 / max(float(kernel.diagonal().mean() - kernel.mean()), 1e-2)


def dual_ridge(
    kernel: np.ndarray,
    goals: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    task: Task,
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients and held-out outputs, both [bags, outputs], at the best of `PENALTIES`."""
    roots = np.sqrt(weights / weights.mean())[:, None]
    values, vectors = np.linalg.eigh(kernel * roots * roots.T)
    values = np.maximum(values, 0)
    penalty, held_out = _best_penalty(vectors, values, goals, roots, groups, task)
    solution = vectors @ (vectors.T @ (goals * roots) / (values + penalty)[:, None])
    return solution * roots, held_out


def primal_ridge(
    kernel: np.ndarray,
    inner: np.ndarray,
    goals: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    task: Task,
) -> tuple[np.ndarray, np.ndarray]:
    """The same on a basis of some bags (Nyström), at a cost linear in the rest.

    `kernel` is [bags, basis] and `inner` is [basis, basis]. The coefficients are for the basis.
    """
    roots = np.sqrt(weights / weights.mean())[:, None]
    values, vectors = np.linalg.eigh(inner.astype(np.float64))
    usable = values > 1e-3  # smaller directions hold little but float32's rounding
    whitening = vectors[:, usable] / np.sqrt(values[usable])
    features = kernel @ whitening
    features *= roots
    values, vectors = np.linalg.eigh(features.T @ features)
    values = np.maximum(values, 1e-9)
    rotation = vectors / np.sqrt(values)
    features = features @ rotation
    penalty, held_out = _best_penalty(features, values, goals, roots, groups, task)
    solution = features.T @ (goals * roots) * (values / (values + penalty))[:, None]
    return whitening @ (rotation @ solution), held_out


def _best_penalty(
    vectors: np.ndarray,
    values: np.ndarray,
    goals: np.ndarray,
    roots: np.ndarray,
    groups: np.ndarray | None,
    task: Task,
) -> tuple[float, np.ndarray]:
    """The hat matrix is H = V diag(v / (v + penalty)) Vᵀ, and a group misses by (I - H_gg)⁻¹ r."""
    scaled = goals * roots
    projected = vectors.T @ scaled
    kept = values / (values + PENALTIES[:, None])
    leverages = np.vstack(
        [block**2 @ kept.T for block in np.array_split(vectors, 1 + len(vectors) // 2048)]
    )
    shared = list(_groups_by_size(groups))
    best = np.inf, PENALTIES[0], goals
    for penalty, keep, leverage in zip(PENALTIES, kept, leverages.T, strict=True):
        residuals = scaled - vectors @ (keep[:, None] * projected)
        misses = residuals / np.maximum(1 - leverage, 1e-12)[:, None]
        for rows in shared:
            misses[rows] = _group_misses(vectors[rows] * np.sqrt(keep), residuals[rows])
        held_out = goals - misses / roots
        # Being more than sure of the right class is no error.
        judged = held_out if task == "regression" else held_out.clip(-_MARGIN, _MARGIN)
        error = (((judged - goals) * roots) ** 2).sum()
        if error < best[0]:
            best = error, penalty, held_out
    return float(best[1]), best[2]


def _group_misses(factors: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """(I - F Fᵀ)⁻¹ r for each group's F, [groups, bags, rank], solved on its smaller side."""
    _, size, rank = factors.shape
    if size <= rank:
        return np.linalg.solve(np.eye(size) - factors @ factors.mT, residuals)
    inner = np.linalg.solve(np.eye(rank) - factors.mT @ factors, factors.mT @ residuals)
    return residuals + factors @ inner


def _groups_by_size(groups: np.ndarray | None) -> Iterator[np.ndarray]:
    """For each size above 1, the positions of the groups of that size: [groups, size]."""
    if groups is None:
        return
    order = np.argsort(groups, kind="stable")
    sizes = np.unique(groups, return_counts=True)[1]
    starts = offsets_of(sizes)[:-1]
    for size in np.unique(sizes[sizes > 1]):
        yield order[starts[sizes == size][:, None] + np.arange(size)]
