"""The one way to centre and scale numbers."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bagwise.data.linalg import squared_norms, with_data
from bagwise.data.nodes import Matrix, dense
from bagwise.data.source import chunk_rows
from bagwise.saved import saved

#: Bounds values before they are scaled, which leaves room for their differences in float32.
LARGEST = 1e30
#: Bounds scaled values that are otherwise unclipped, so that nothing downstream can overflow.
BOUND = 1e6
#: A few values that are this many times as far out as all the rest are outliers.
OUTLIER_GAP = 4.0

_APART = 15.0  # from this gap on, they are no part of the column's tail, but something else
_SAMPLE_ROWS = 256


@saved("Standardizer")
@dataclass(frozen=True, eq=False)
class Standardizer:
    """Computes (x − centre) × factor. Sparse values are not centred, and share one factor."""

    centre: np.ndarray
    factor: np.ndarray
    #: If given, results are clipped to ± this, and missing values become 0.
    limit: float | None

    def scale(self, values: Matrix) -> Matrix:
        """Return scaled values, leaving `values` as they are."""
        is_sparse = sparse.issparse(values)
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = values.data.copy() if is_sparse else values - self.centre
            scaled *= self.factor
        if self.limit is not None:
            np.clip(scaled, -self.limit, self.limit, out=scaled)
            scaled[np.isnan(scaled)] = 0
        return with_data(values, scaled) if is_sparse else scaled


def fit_standard(values: np.ndarray, *, tolerance: float = 0.0, floor: float = 0.0) -> Standardizer:
    """Fit z-scores. A spread up to `tolerance` is rounding, and none counts as below `floor`."""
    _, mean, spread = moments(values)
    factor = reciprocal(np.maximum(spread, floor), tolerance)
    return Standardizer(mean.astype(values.dtype), factor.astype(values.dtype), None)


def fit_robust(values: np.ndarray) -> Standardizer:
    """Fit to each column's median, and to twice the mean distance from it."""
    median = np.median(values, axis=0)
    return Standardizer(median, 0.5 / (np.abs(values - median).mean(axis=0) + 1e-2), None)


def fit_isotropic(values: Matrix) -> Standardizer:
    """Fit one factor for all columns, which makes the mean squared distance between rows 1.

    The factor is 0 where rows differ only by rounding.
    """
    mean = values.mean(axis=0, dtype=np.float64)
    length = float(squared_norms(values).mean(dtype=np.float64))
    if sparse.issparse(values):
        centre, spread, least = np.empty(0), length - mean @ mean, 1e-4
    else:
        centre = mean.astype(values.dtype)
        spread, least = float(squared_norms(values - centre).mean()), 1e-10
    factor = float(2 * spread) ** -0.5 if spread > max(least * length, 1e-8) else 0.0
    return Standardizer(centre, np.array([factor], values.dtype), None)


def reciprocal(spread: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
    """Return 1 / `spread`, and 0 for a column that is constant within `tolerance`."""
    usable = spread > max(tolerance, 1 / LARGEST)
    return np.divide(1, spread, out=np.zeros_like(spread), where=usable)


def robust_moments(values: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return `moments` that a few outliers cannot rule, and [2, columns] fences around the rest.

    A sentinel such as −9999 would otherwise set the scale, and flatten all other values. Values
    beyond a gap of `_APART` are left out and fenced off. Those beyond a smaller gap are pulled in.
    A column with no gap, however heavy its tail, keeps its plain moments and infinite fences.
    """
    count, mean, deviation = moments(values)
    fences = np.array([[-np.inf], [np.inf]]).repeat(len(mean), axis=1)
    sample = dense(values[:: -(-values.shape[0] // _SAMPLE_ROWS) or 1]).astype(np.float64)
    median = np.nan_to_num(_quantile(sample, 0.5))
    usual = np.nan_to_num(_quantile(np.abs(sample - median), 0.75))
    for at in np.flatnonzero(deviation > 1.3 * usual):  # a normal column has 0.87
        offsets = dense(values[:, [at]])[:, 0].astype(np.float64) - median[at]
        sizes = np.abs(offsets)
        if (reach := largest_ordinary(sizes)) == np.inf:
            continue
        apart = sizes > largest_ordinary(sizes, _APART)
        for side, sign in enumerate((-1, 1)):
            if len(beyond := sizes[apart & (offsets * sign > 0)]):
                halfway = np.sqrt(beyond.min()) * np.sqrt(sizes[~apart & (sizes > 0)].max())
                fences[side, at] = median[at] + sign * min(halfway, LARGEST / 2)
        rest = offsets[~apart, None].clip(-OUTLIER_GAP * reach, OUTLIER_GAP * reach)
        _, (mean[at],), (deviation[at],) = moments(rest)
        mean[at] += median[at]
    return count, mean, deviation, fences


def largest_ordinary(sizes: np.ndarray, gap: float = OUTLIER_GAP) -> float:
    """Return the largest size below a few that are `gap` times as large; else infinity.

    A few is up to a twentieth of the sizes above zero, or a fifth where there are hardly any.

    >>> largest_ordinary(np.r_[np.arange(20.0), 9999, 1e20]), largest_ordinary(np.arange(20.0))
    (19.0, inf)
    """
    sizes = sizes[sizes > 0]
    if not (few := max(len(sizes) // 20, min(len(sizes) // 5, 10))):
        return np.inf
    top = np.sort(np.partition(sizes, -few - 1)[-few - 1 :])
    gaps = np.flatnonzero(top[1:] / gap > top[:-1])
    return float(top[gaps[0]]) if len(gaps) else np.inf


def _quantile(values: np.ndarray, share: float) -> np.ndarray:
    """Return each column's quantile without its NaNs, far sooner than `np.nanquantile`."""
    if not len(values):
        return np.zeros(values.shape[1])
    ranks = (share * np.isfinite(values).sum(axis=0)).astype(np.int64)
    return np.take_along_axis(np.sort(values, axis=0), ranks[None], axis=0)[0]


def moments(values: Matrix) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each column's count, mean and standard deviation, without its missing values."""
    # `StandardScaler.partial_fit` on the same blocks takes 1.4 to 3 times as long.
    rows, width = values.shape
    count, mean, squares = np.zeros((3, width))
    step = chunk_rows(width, cached=True)
    for start in range(0, rows, step):
        block = dense(values[start : start + step]).astype(np.float64, order="C")
        np.clip(block, -LARGEST, LARGEST, out=block)
        missing = np.isnan(block)
        block[missing] = 0
        known = len(block) - missing.sum(axis=0)
        block_mean = block.sum(axis=0) / np.maximum(known, 1)
        block -= block_mean
        block[missing] = 0
        share = known / np.maximum(count + known, 1)
        squares += np.einsum("ij,ij->j", block, block) + (block_mean - mean) ** 2 * count * share
        mean += (block_mean - mean) * share
        count += known
    deviation = np.sqrt(squares / np.maximum(count, 1))
    # Rounding leaves a constant column with a spread of a few units in the last place.
    return count, mean, np.where(deviation > 1e-13 * np.abs(mean), deviation, 0)
