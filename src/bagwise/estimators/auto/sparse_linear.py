"""Linear models on blocks of sparse rows, for all folds and outputs in one pass.

scikit-learn's solvers would go over the rows once for each fold and output.
"""

from collections.abc import Sequence

import numpy as np

from bagwise.data.nodes import Matrix, offsets_of

_PENALTY = 1.0  # for rows of length 1
_NEWTON_STEPS = 4
_GRADIENT_STEPS = 8


def outputs_of(blocks: Sequence[Matrix], coefficients: np.ndarray) -> np.ndarray:
    """Apply `coefficients`: a row for each column of each block, and a last for the intercept."""
    starts = offsets_of([block.shape[1] for block in blocks])
    parts = (
        block @ coefficients[at : at + block.shape[1]]
        for block, at in zip(blocks, starts, strict=False)
    )
    return sum(parts, coefficients[-1])


def fit_linear(
    blocks: Sequence[Matrix], goals: np.ndarray, weights: np.ndarray, *, hinge: bool
) -> np.ndarray:
    """Solve penalised least squares, a problem for each column of `goals` and `weights`.

    With `hinge`, an output beyond its goal is no error, which makes this a support vector machine.
    Each Newton step solves for the rows that are in error, by conjugate gradients.
    """
    width = sum(block.shape[1] for block in blocks)
    penalty = np.full((width + 1, 1), _PENALTY * len(blocks), np.float32)
    penalty[-1] = 1e-3

    def back(residuals: np.ndarray) -> np.ndarray:
        return np.vstack([*(block.T @ residuals for block in blocks), residuals.sum(axis=0)])

    squares = [np.bincount(block.indices, block.data**2, block.shape[1]) for block in blocks]
    diagonal = np.concatenate([*squares, [len(goals)]]).astype(np.float32)[:, None]
    # Few rows stay in error, so the whole diagonal would overrate the common tokens.
    scaling = 1 / (penalty + (0.1 if hinge else 1) * diagonal)
    coefficients = np.zeros((width + 1, goals.shape[1]), np.float32)
    outputs = np.zeros_like(goals)
    for _ in range(_NEWTON_STEPS):
        active = weights * (outputs * goals < goals**2) if hinge else weights
        residual = back(active * (goals - outputs)) - penalty * coefficients
        direction = scaling * residual
        energy = _dots(residual, direction)
        for _ in range(_GRADIENT_STEPS):
            moved = outputs_of(blocks, direction)
            curved = back(active * moved) + penalty * direction
            step = energy / (_dots(direction, curved) + 1e-20)
            coefficients += step * direction
            outputs += step * moved
            residual -= step * curved
            scaled, before = scaling * residual, energy
            energy = _dots(residual, scaled)
            direction = scaled + energy / (before + 1e-20) * direction
    return coefficients


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", first, second)
