"""How the columns vary together, which tells apart encoders whose values have the same range."""

import numpy as np

_FEWEST_COLUMNS, _FEWEST_BAGS = 16, 32
_MOST_COMPONENTS, _BAGS_A_COMPONENT = 16, 8
_LEAST_MISFIT = 0.02


def fit_pattern(scaled: np.ndarray) -> tuple[np.ndarray, float]:
    """Return leading principal components of [bags, columns], and the misfit that is unusual.

    Half of the bags give the components, and the others the limit. Few bags or columns give none.
    """
    width, rng = scaled.shape[1], np.random.default_rng(0)
    if len(scaled) < _FEWEST_BAGS or scaled.any(axis=0).sum() < _FEWEST_COLUMNS:
        return np.empty((width, 0), np.float32), np.inf
    fitted, others = np.array_split(rng.permutation(scaled), 2)
    count = min(_MOST_COMPONENTS, len(fitted) // _BAGS_A_COMPONENT, width // 4)
    components = rng.standard_normal((width, count), np.float32)
    for _ in range(2):
        components = np.linalg.qr(fitted.T @ (fitted @ components))[0]
    worst = float(np.sort(measure_misfit(others, components))[-4:].mean())
    return components, (1.8 + _FEWEST_BAGS / len(others)) * max(worst, _LEAST_MISFIT)


def measure_misfit(scaled: np.ndarray, components: np.ndarray) -> np.ndarray:
    """Return each bag's mean squared distance from the span of the components."""
    return ((scaled - scaled @ components @ components.T) ** 2).mean(axis=1)
