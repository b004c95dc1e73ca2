"""Bags as vectors of how their instances depart from a few learned centres."""

import warnings
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from bagwise.data.bags import Bags
from bagwise.data.linalg import squared_distances, unit_rows
from bagwise.data.nodes import Matrix
from bagwise.data.segments import pool_bags, segment_sample
from bagwise.data.source import chunk_rows
from bagwise.estimators.classic.base import VectorClassifier
from bagwise.estimators.params import Constraint, whole
from bagwise.saved import saved

_SAMPLE = 2048
_FEW = 5  # a mean of fewer instances gives them away


class _Codebook(VectorClassifier):
    """Codes a bag by how its instances depart from a few centres.

    Parameters
    ----------
    centres : int, default 2
        The number of centres.
    """

    _constraints: ClassVar[dict[str, Constraint]] = VectorClassifier._constraints | {
        "centres": whole(1, 256)
    }
    _dense = True
    _optional_attributes = (*VectorClassifier._optional_attributes, "small_centres_")

    centres_: np.ndarray
    #: The centres that stand for very few instances. Set only if there are any, so `save` warns.
    small_centres_: np.ndarray

    def __init__(
        self,
        *,
        centres: int = 2,
        scale: str = "auto",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.centres = centres
        self.scale = scale
        self.random_state = random_state

    def _cluster(self, kind: type, bags: Bags, rng: np.random.Generator, **settings: Any) -> Any:
        rows = bags.values[segment_sample(bags.sizes, _SAMPLE, rng)].astype(np.float64)
        model = kind(
            min(self.centres, len(rows)), random_state=int(rng.integers(2**31)), **settings
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # rough centres serve as well
            labels = model.fit_predict(rows if len(rows) > 1 else rows.repeat(2, axis=0))
        if len(small := np.flatnonzero(np.bincount(labels) < _FEW)):
            self.small_centres_ = small
        return model

    def _residuals(self, rows: np.ndarray) -> list[Matrix]:
        """Return the blocks of each instance's code."""
        raise NotImplementedError

    def _vectors(self, bags: Bags) -> np.ndarray:
        def describe(chunk: Bags) -> tuple[list[Matrix], list[Matrix]]:
            return self._residuals(chunk.values.astype(np.float64)), []

        codes = np.hstack(pool_bags(bags, describe, chunk_rows(self.centres_.size, cached=True))[0])
        return unit_rows(codes / np.sqrt(np.abs(codes) + 1e-6))


@saved("MIVLAD")
class MIVLAD(_Codebook):
    """miVLAD (Wei, Wu and Zhou 2017): each instance's offset from its nearest k-means centre."""

    def _prepare(self, bags: Bags, rng: np.random.Generator) -> None:
        self.centres_ = self._cluster(KMeans, bags, rng, n_init=1, max_iter=30).cluster_centers_

    def _residuals(self, rows: np.ndarray) -> list[Matrix]:
        nearest = squared_distances(rows, self.centres_).argmin(axis=1)[:, None]
        return [(rows - centre) * (nearest == at) for at, centre in enumerate(self.centres_)]


@saved("MIFV")
class MIFV(_Codebook):
    """miFV (Wei, Wu and Zhou 2017): the Fisher vector under a mixture of diagonal Gaussians."""

    shares_: np.ndarray
    spreads_: np.ndarray

    def _prepare(self, bags: Bags, rng: np.random.Generator) -> None:
        floor = float(bags.values.var(axis=0).mean()) / 10 + 1e-9
        mixture = self._cluster(
            GaussianMixture, bags, rng, covariance_type="diag", reg_covar=floor, max_iter=10
        )
        self.centres_, self.shares_ = mixture.means_, mixture.weights_
        self.spreads_ = np.sqrt(mixture.covariances_)

    def _residuals(self, rows: np.ndarray) -> list[Matrix]:
        scores = (rows - self.centres_[:, None]) / self.spreads_[:, None]
        squares = scores**2
        priors = np.log(self.shares_) - np.log(self.spreads_).sum(axis=1)
        belonging = softmax(priors[:, None] - squares.sum(axis=2) / 2, axis=0)[..., None]
        shares = self.shares_[:, None, None]
        weights = belonging / np.sqrt(shares)
        by_share = (belonging - shares) / np.sqrt(shares)
        return [*by_share, *(weights * scores), *(weights / np.sqrt(2) * (squares - 1))]
