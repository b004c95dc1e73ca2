"""The arithmetic of sharing a prediction out among instances, for many bags at once.

A *game* is one bag with its instances sorted into a few tiers. The model is asked about every
combination of tiers. The shares are the Shapley values of a model that gives those answers
whenever each of those tiers has an instance present: instances of a tier stand in for one another.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from bagwise.data.nodes import offsets_of, ranges

TIERS = 5

#: [combinations, tiers]. Combination `c` holds the tiers named by the bits of `c + 1`.
HOLDS = (np.arange(1, 2**TIERS)[:, None] >> np.arange(TIERS) & 1).astype(bool)
# Any function of the tiers present is a sum of terms, "c_T if any tier of T is present".
_TERMS = np.linalg.inv((HOLDS[:, None] & HOLDS).any(axis=2).astype(float)).round()
_LEAST_TIER_WIDTH = 1e-4  # well above rounding error, so that copies of an instance stay together
_LEAST_GAIN = 0.05


@dataclass(frozen=True, eq=False)
class Games:
    """Each game's players, end to end, from the lowest score to the highest."""

    sizes: np.ndarray
    #: For each player: its game, the position that it was given at, its score and its tier.
    game: np.ndarray
    given: np.ndarray
    scores: np.ndarray
    tier: np.ndarray

    @classmethod
    def of(cls, sizes: np.ndarray, scores: np.ndarray) -> Self:
        """Tiers are equal stretches of a game's scores. In a tiny game each player is a tier."""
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
    def asked(self) -> np.ndarray:
        """Whether each combination holds only tiers in use, [games, combinations]."""
        return ~((self.counts == 0) @ HOLDS.T)

    def delegates(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """About `most` players of each game, and how many of them each tier has.

        Tiers keep their proportions, and each keeps its lowest and highest player.
        """
        counts = self.counts
        fair = -(-counts * most // self.sizes[:, None])
        kept = np.minimum(counts, np.maximum(fair, 2)).ravel()
        stride = (counts.ravel() - 1) / np.maximum(kept - 1, 1)
        ranks = (ranges(np.zeros_like(kept), kept) * stride.repeat(kept)).round().astype(np.int64)
        return offsets_of(counts.ravel())[:-1].repeat(kept) + ranks, kept.reshape(-1, TIERS)

    def tier_shares(self, answers: np.ndarray) -> np.ndarray:
        """What one player of each tier gets, [games, tiers, outputs].

        `answers` is [games, combinations, outputs], less the baseline, and is read where `asked`.
        """
        counts = self.counts
        used = (counts > 0) @ (1 << np.arange(TIERS))
        present = np.arange(1, 2**TIERS) & used[:, None]
        values = np.take_along_axis(answers, present[..., None] - 1, axis=1)
        terms = _TERMS @ np.where(present[..., None] > 0, values, 0)
        return HOLDS.T @ (terms / np.maximum(counts @ HOLDS.T, 1)[..., None])

    def refinement(self, answers: np.ndarray) -> np.ndarray:
        """What to add to each player's share of the output that it was scored by. Sums to zero.

        Part of the answers, [games, combinations], follows the highest score present. The Shapley
        values of that part are known player by player, which tells a tier's players apart.
        """
        counts, asked = self.counts, self.asked
        tops = self.scores[offsets_of(counts.ravel())[1:] - 1].reshape(counts.shape)
        highest = tops[:, TIERS - 1 - HOLDS[:, ::-1].argmax(axis=1)]
        centred = (highest - highest.mean(axis=1, keepdims=True, where=asked)) * asked
        slope = (centred * answers).sum(axis=1) / ((centred**2).sum(axis=1) + _LEAST_TIER_WIDTH**2)
        by_tier = self.tier_shares(highest[..., None])[self.game, self.tier, 0]
        return np.clip(slope, _LEAST_GAIN, 1)[self.game] * (self._shares_of_highest() - by_tier)

    def _shares_of_highest(self) -> np.ndarray:
        """Each rise in score is shared by all the players that reach it."""
        offsets = offsets_of(self.sizes)
        rises = np.diff(self.scores, prepend=0)
        rises[offsets[:-1]] = self.scores[offsets[:-1]]
        parts = rises / (offsets[1:][self.game] - np.arange(len(rises)))
        totals = np.cumsum(parts)
        return totals - (totals - parts)[offsets[:-1]][self.game]
