"""Shapley values of games whose players fall into a few tiers, for many games at once.

A game is a bag, and its players are the instances, sorted into tiers by their scores. The model is
evaluated on every coalition of tiers. The shares are the exact Shapley values of a game that has
those values whenever each tier of a coalition has a player present.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from bagwise.data.nodes import offsets_of, ranges

TIERS = 5

#: [coalitions, tiers]. Coalition `c` holds the tiers named by the bits of `c + 1`.
COALITIONS = (np.arange(1, 2**TIERS)[:, None] >> np.arange(TIERS) & 1).astype(bool)
# Any function of the tiers present is a sum of terms, "c_T if any tier of T is present".
_TERMS = np.linalg.inv((COALITIONS[:, None] & COALITIONS).any(axis=2).astype(float)).round()
_LEAST_TIER_WIDTH = 1e-4  # well above rounding error, so that copies of an instance stay together
_LEAST_GAIN = 0.05


@dataclass(frozen=True, eq=False)
class TieredGames:
    """Each game's players, end to end, from the lowest score to the highest."""

    sizes: np.ndarray
    #: For each player: its game, the position that it was given at, its score and its tier.
    game: np.ndarray
    given: np.ndarray
    scores: np.ndarray
    tier: np.ndarray

    @classmethod
    def of(cls, sizes: np.ndarray, scores: np.ndarray) -> Self:
        """Cut each game's range of scores into equal tiers. A tiny game has a tier a player."""
        game = np.repeat(np.arange(len(sizes)), sizes)
        given = np.lexsort((scores, game))
        scores, offsets = scores[given], offsets_of(sizes)
        low, high = scores[offsets[:-1]], scores[offsets[1:] - 1]
        width = np.maximum((high - low) / TIERS, _LEAST_TIER_WIDTH)
        stretch = np.minimum((scores - low[game]) // width[game], TIERS - 1)
        steps = np.cumsum((np.diff(stretch, prepend=0) > 0) | (sizes <= TIERS)[game])
        return cls(sizes, game, given, scores, steps - steps[offsets[:-1]][game])

    @property
    def counts(self) -> np.ndarray:
        """The players in each tier, [games, tiers]. The tiers in use come first."""
        cells = np.bincount(self.game * TIERS + self.tier, minlength=len(self.sizes) * TIERS)
        return cells.reshape(-1, TIERS)

    @property
    def evaluated(self) -> np.ndarray:
        """Whether each coalition holds only tiers in use, [games, coalitions]."""
        return ~((self.counts == 0) @ COALITIONS.T)

    def sample(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Pick about `most` players of each game, and return how many of them each tier has.

        Tiers keep their proportions, and each keeps its lowest and highest player.
        """
        counts = self.counts
        fair = -(-counts * most // self.sizes[:, None])
        kept = np.minimum(counts, np.maximum(fair, 2)).ravel()
        stride = (counts.ravel() - 1) / np.maximum(kept - 1, 1)
        ranks = (ranges(np.zeros_like(kept), kept) * stride.repeat(kept)).round().astype(np.int64)
        return offsets_of(counts.ravel())[:-1].repeat(kept) + ranks, kept.reshape(-1, TIERS)

    def tier_shares(self, values: np.ndarray) -> np.ndarray:
        """Return the Shapley value of a player of each tier, [games, tiers, outputs].

        `values` is [games, coalitions, outputs], less the baseline, and is read where `evaluated`.
        """
        counts = self.counts
        used = (counts > 0) @ (1 << np.arange(TIERS))
        present = np.arange(1, 2**TIERS) & used[:, None]
        values = np.take_along_axis(values, present[..., None] - 1, axis=1)
        terms = _TERMS @ np.where(present[..., None] > 0, values, 0)
        return COALITIONS.T @ (terms / np.maximum(counts @ COALITIONS.T, 1)[..., None])

    def refinement(self, values: np.ndarray) -> np.ndarray:
        """Return what to add to each player's share of the output it was scored by. Sums to zero.

        Part of the values, [games, coalitions], follows the highest score present. The Shapley
        values of that part are known player by player, which tells a tier's players apart.
        """
        counts, evaluated = self.counts, self.evaluated
        tops = self.scores[offsets_of(counts.ravel())[1:] - 1].reshape(counts.shape)
        highest = tops[:, TIERS - 1 - COALITIONS[:, ::-1].argmax(axis=1)]
        centred = (highest - highest.mean(axis=1, keepdims=True, where=evaluated)) * evaluated
        slope = (centred * values).sum(axis=1) / ((centred**2).sum(axis=1) + _LEAST_TIER_WIDTH**2)
        by_tier = self.tier_shares(highest[..., None])[self.game, self.tier, 0]
        return np.clip(slope, _LEAST_GAIN, 1)[self.game] * (self._shares_of_highest() - by_tier)

    def _shares_of_highest(self) -> np.ndarray:
        """Return the Shapley values of the maximum: those that reach a rise in score share it."""
        offsets = offsets_of(self.sizes)
        rises = np.diff(self.scores, prepend=0)
        rises[offsets[:-1]] = self.scores[offsets[:-1]]
        parts = rises / (offsets[1:][self.game] - np.arange(len(rises)))
        totals = np.cumsum(parts)
        return totals - (totals - parts)[offsets[:-1]][self.game]
