"""Shapley values of the items of nested bags, from the outer lists inwards."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bagwise.data.nodes import offsets_of
from bagwise.data.segments import segment_mean, segment_sum
from bagwise.estimators.explain.coalitions import Games, ValueFunction, score_bags, split_by_cost
from bagwise.estimators.explain.nested import Items
from bagwise.estimators.explain.screening import screen_players

if TYPE_CHECKING:
    from bagwise.estimators.predictor import Predictor

_CALL_ITEMS = 2**15
_CALL_ITEMS_PER_FIELD = 2**9  # a call takes time for each field, however few its bags
_LEAST_BUDGET = 128  # items that may always be scored alone
_PASSES = 64  # scoring items alone may cost as much as scoring what holds them this many times
_SLIGHT = 1e-4  # the square of a difference in scores that hardly counts


class ItemGames:
    """A game for each item that holds others, which are its players.

    Scoring one item alone costs as much as the model's fields or the values around the item. To
    keep the whole linear in those, a wide record has a budget of such scores at each depth.
    """

    def __init__(self, model: Predictor, items: Items) -> None:
        self._model, self._items = model, items
        self._overhead = np.maximum(items.values_around, items.fields)
        self._budget = np.maximum(_PASSES * items.values_inside // self._overhead, _LEAST_BUDGET)
        self._most = max(_CALL_ITEMS, _CALL_ITEMS_PER_FIELD * items.fields)
        #: For each item: its share, the score with it alone, and what it adds to that score.
        self._shares, self._alone, self._gain = np.zeros((3, len(items), model.task_.outputs))
        #: How much of what an item adds alone is left in the whole bag.
        self._scale = np.ones_like(self._shares)

    def shares(self) -> np.ndarray:
        """Return the items' Shapley values, [items, outputs], each with the items that it holds.

        Inner items are judged with their parent alone in the bag. Their shares then shrink by as
        much as the parent's siblings take from it.
        """
        items, top = self._items, slice(len(self._items.bags))
        self._shares[top] = self._alone[top] = self._gain[top] = score_bags(self._model, items.bags)
        played = np.arange(len(items)) < len(items.bags)
        for depth in range(1, int(items.depth.max()) + 1):
            players = np.flatnonzero(items.depth == depth)
            players = players[np.argsort(items.parent[players], kind="stable")]
            parents, sizes = np.unique(items.parent[players], return_counts=True)
            chosen = self._choose_games(parents, sizes, played[parents])
            played[players] = chosen.repeat(sizes)
            if chosen.any():
                self._play(parents[chosen], sizes[chosen], players[played[players]], depth)
            rest = players[~played[players]]
            part = items.values_inside[rest] / items.values_inside[items.parent[rest]]
            self._shares[rest] = self._shares[items.parent[rest]] * part[:, None]
        return self._shares

    def _choose_games(self, parents: np.ndarray, sizes: np.ndarray, able: np.ndarray) -> np.ndarray:
        """Mark the `able` parents that their bag's budget reaches, from the largest share down."""
        bag, overhead = self._items.bag[parents], self._overhead[parents]
        costs = np.minimum(sizes, self._budget[parents]) * overhead * able
        order = np.argsort(-np.abs(self._shares[parents]).max(axis=1), kind="stable")
        spent = np.empty_like(costs)
        spent[order] = pd.Series(costs[order]).groupby(bag[order]).cumsum() - costs[order]
        allowed = np.maximum(_PASSES * self._items.values_inside[bag], _LEAST_BUDGET * overhead)
        return able & (spent < allowed)

    def _play(
        self, parents: np.ndarray, sizes: np.ndarray, players: np.ndarray, depth: int
    ) -> None:
        """Divide each parent's share between its own values and its `sizes` of `players`."""
        items, shares, gain, scale = self._items, self._shares, self._gain, self._scale
        owner, own = np.arange(len(parents)).repeat(sizes), np.zeros_like(gain[parents])
        if depth > 1 or items.bags.single:
            own = self._score_own_values(parents, sizes, players)
        bare = self._alone[parents] - gain[parents] + own

        def load(rows: np.ndarray) -> ValueFunction:
            return lambda game, counts, places: (
                self._score(parents[game], counts, players[rows[places]]) - bare[game]
            )

        gain[players] = screen_players(sizes, self._budget[parents], load(np.arange(len(players))))
        self._alone[players] = gain[players] + bare[owner]
        likely = shares[items.bag[parents]] + self._model.task_.neutral_score
        games = Games(sizes, gain[parents] - own, gain[players], items.weight[players], likely)
        found = games.shares(load, self._most)
        rest = (shares[parents] - scale[parents] * gain[parents]) / sizes[:, None]
        shares[players] = found * scale[parents[owner]] + rest[owner]
        scale[players] = scale[parents[owner]] * _attenuation(found, gain[players], sizes)

    def _score_own_values(
        self, parents: np.ndarray, sizes: np.ndarray, children: np.ndarray
    ) -> np.ndarray:
        """Return what each parent's own values add, averaged over having all children and none."""
        effects = [
            self._score(parents, counts, kept) - self._score(parents, counts, kept, blank=True)
            for counts, kept in ((sizes, children), (0 * sizes, children[:0]))
        ]
        return np.mean(effects, axis=0)

    def _score(
        self, parents: np.ndarray, sizes: np.ndarray, children: np.ndarray, blank: bool = False
    ) -> np.ndarray:
        """Score the bags that `Items.only` makes, in calls of bounded size."""
        ends, scores = offsets_of(sizes), []
        # A field that a bag lacks takes far less memory than an item.
        costs = segment_sum(self._items.weight[children], ends) + self._overhead[parents] // 4 + 1
        for run in split_by_cost(costs.astype(np.int64), self._most):
            kept = children[ends[run.start] : ends[run.stop]]
            bags = self._items.only(parents[run], sizes[run], kept, blank)
            scores.append(score_bags(self._model, bags))
        return np.concatenate(scores)


def _attenuation(shares: np.ndarray, gains: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return how much of a player's lead over the others, alone, is left in its share: 0 to 1."""
    offsets, size = offsets_of(sizes), sizes.repeat(sizes)[:, None]
    share, gain = (x - segment_mean(x, offsets).repeat(sizes, 0) for x in (shares, gains))
    return np.clip((share * gain + _SLIGHT / size) / (gain**2 + _SLIGHT), 0, 1)
