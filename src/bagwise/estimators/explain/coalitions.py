"""Asking a model about parts of bags, in calls of bounded size, and sharing out its answers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from bagwise.data.bags import Bags
from bagwise.data.nodes import Bag, offsets_of, ranges
from bagwise.data.segments import segment_mean, segment_sum
from bagwise.data.source import BagSource
from bagwise.estimators.explain.nested import Items
from bagwise.estimators.explain.shapley import HOLDS, TIERS, Games

if TYPE_CHECKING:
    from bagwise.estimators.predictor import Predictor

_CALL_VALUES = 2**22
_CALL_ITEMS = 2**15
_WIDEST = 2**12  # wider bags are sparse, or few
_DELEGATES = 2**11  # the players that stand for a larger team in its combinations of tiers
_LEADING_CLASSES = 4
_LIKELY = 0.1
_SLIGHT = 1e-4  # the square of a difference in scores that hardly counts

#: Takes the team of each part, the part's size, and all parts' players. Gives [parts, outputs].
Ask = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def runs(costs: np.ndarray, most: int) -> Iterator[slice]:
    """Consecutive runs that each cost at most `most`, and one more entry."""
    cuts = np.flatnonzero(np.diff((np.cumsum(costs) - costs) // most, prepend=-1))
    return (slice(*run) for run in pairwise([*cuts.tolist(), len(costs)]))


def rows_a_call(bags: BagSource) -> int:
    return _CALL_VALUES // int(np.clip(bags.width, 64, _WIDEST))


def instance_shares(model: Predictor, bags: BagSource) -> np.ndarray:
    """[instances, outputs], for bags that are not empty."""
    most, offsets = rows_a_call(bags), offsets_of(bags.sizes)

    def hold(rows: np.ndarray) -> Ask:
        each = np.split(rows, np.searchsorted(rows, offsets[1:-1]))
        within = [own - start for own, start in zip(each, offsets[:-1], strict=True)]
        held = bags.subsets(np.arange(len(bags)), within)

        def ask(bag: np.ndarray, sizes: np.ndarray, places: np.ndarray) -> np.ndarray:
            root = Bag(offsets_of(sizes), held.root.child.take(places))
            return _answers(model, Bags.of(root, held.ids[bag], single=held.single))

        return ask

    whole = _answers(model, bags)
    # Filled in place: small results kept between large reads would stop their memory being reused.
    alone, done = np.empty((offsets[-1], whole.shape[1])), 0
    for chunk in bags.chunks(most):
        singles = chunk.bags.singletons()
        alone[done : done + len(singles)] = _answers(model, singles)
        done += len(singles)
    likely = whole + model.task_.neutral_score
    return _Teams(bags.sizes, whole, alone, np.ones(len(alone), int), likely).shares(hold, most)


def item_shares(model: Predictor, items: Items) -> np.ndarray:
    """[items, outputs]. An item's share includes those of the items that it holds.

    Inner items are judged with their parent alone in the bag. Their shares then shrink by as
    much as the parent's siblings take from it.
    """
    shares, alone, gain = np.zeros((3, len(items), model.task_.outputs))
    scale, top = np.ones_like(shares), slice(len(items.bags))
    shares[top] = alone[top] = gain[top] = _answers(model, items.bags)
    for depth in range(1, int(items.depth.max()) + 1):
        players = np.flatnonzero(items.depth == depth)
        players = players[np.argsort(items.parent[players], kind="stable")]
        parents, sizes = np.unique(items.parent[players], return_counts=True)
        team, weights = np.arange(len(parents)).repeat(sizes), items.weight[players] + depth
        own = np.zeros_like(gain[parents])
        if depth > 1 or items.bags.single:
            ends = offsets_of(sizes)
            for run in runs(items.weight[parents] + depth, _CALL_ITEMS):
                children = players[ends[run.start] : ends[run.stop]]
                own[run] = _effect_of_values(model, items, parents[run], sizes[run], children)
        for run in runs(weights, _CALL_ITEMS):
            each = np.ones(run.stop - run.start, np.int64)
            alone[players[run]] = _answers(
                model, items.only(parents[team[run]], each, players[run])
            )
        bare = alone[parents] - gain[parents] + own
        gain[players] = alone[players] - bare[team]
        likely = shares[items.bag[parents]] + model.task_.neutral_score
        teams = _Teams(sizes, gain[parents] - own, gain[players], weights, likely)
        found = teams.shares(_holding(model, items, parents, players, bare), _CALL_ITEMS)
        rest = (shares[parents] - scale[parents] * gain[parents]) / sizes[:, None]
        shares[players] = found * scale[parents[team]] + rest[team]
        scale[players] = scale[parents[team]] * _sway(found, gain[players], sizes)
    return shares


def _sway(shares: np.ndarray, gains: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """How much of the way that each player stands out alone shows in its share: from 0 to 1."""
    offsets, size = offsets_of(sizes), sizes.repeat(sizes)[:, None]
    share, gain = (x - segment_mean(x, offsets).repeat(sizes, 0) for x in (shares, gains))
    return np.clip((share * gain + _SLIGHT / size) / (gain**2 + _SLIGHT), 0, 1)


def _effect_of_values(
    model: Predictor, items: Items, parents: np.ndarray, sizes: np.ndarray, children: np.ndarray
) -> np.ndarray:
    """What each parent's own values add: the mean of that with all its children and with none."""
    effects = [
        _answers(model, items.only(parents, counts, kept))
        - _answers(model, items.only(parents, counts, kept, blank=True))
        for counts, kept in ((sizes, children), (0 * sizes, children[:0]))
    ]
    return np.mean(effects, axis=0)


def _holding(
    model: Predictor, items: Items, parents: np.ndarray, players: np.ndarray, bare: np.ndarray
) -> Callable[[np.ndarray], Ask]:
    def hold(rows: np.ndarray) -> Ask:
        return lambda team, sizes, places: (
            _answers(model, items.only(parents[team], sizes, players[rows[places]])) - bare[team]
        )

    return hold


def _answers(model: Predictor, bags: BagSource) -> np.ndarray:
    """The model's scores less the baseline, [bags, outputs]."""
    task = model.task_
    return task.sorted_scores(model._scores(bags).astype(np.float64)) - task.neutral_score


@dataclass(frozen=True, eq=False)
class _Teams:
    """Sets of players, end to end. Answers are measured from that for no player at all."""

    sizes: np.ndarray
    #: The answers for each team, and for each player alone.
    whole: np.ndarray
    alone: np.ndarray
    #: What each player adds to the size of a call.
    weights: np.ndarray
    #: For each team, how likely each output is.
    likely: np.ndarray

    def shares(self, hold: Callable[[np.ndarray], Ask], most: int) -> np.ndarray:
        """[players, outputs]. `hold` is told the players that parts will be made of.

        Each likely output sorts a team into its own tiers. The others use the likeliest one's.
        """
        rank = (-self.likely).argsort(axis=1, kind="stable").argsort(axis=1)
        own = (rank < _LEADING_CLASSES) | (self.likely >= _LIKELY)
        team, output = np.nonzero((rank == 0) | (own & (self.sizes > TIERS)[:, None]))
        starts, sizes = offsets_of(self.sizes)[:-1], self.sizes[team]
        rows = ranges(starts[team], sizes)
        games = Games.of(sizes, self.alone[rows, output.repeat(sizes)])
        rows, outputs = rows[games.given], output[games.game]

        answers = self._combinations(games, team, rows, hold, most)
        by_tier = games.tier_shares(answers)
        shares = np.empty_like(self.alone)
        lead = (rank[team, output] == 0)[games.game]
        shares[rows[lead]] = by_tier[games.game[lead], games.tier[lead]]
        refinement = games.refinement(answers[np.arange(len(team)), :, output])
        shares[rows, outputs] = by_tier[games.game, games.tier, outputs] + refinement
        # Where delegates stood for a team, they may answer a little differently from all of it.
        rest = (self.whole - segment_sum(shares, offsets_of(self.sizes))) / self.sizes[:, None]
        return shares + rest.repeat(self.sizes, axis=0)

    def _combinations(
        self,
        games: Games,
        team: np.ndarray,
        rows: np.ndarray,
        hold: Callable[[np.ndarray], Ask],
        most: int,
    ) -> np.ndarray:
        """The answer for each combination of each game's tiers: [games, combinations, outputs]."""
        players, counts = games.delegates(_DELEGATES)
        needed, places = np.unique(rows[players], return_inverse=True)
        ask = hold(needed)
        game, combination = np.nonzero(games.asked)
        starts = offsets_of(counts.ravel())[:-1].reshape(counts.shape)[game]
        taken = counts[game] * HOLDS[combination]
        spent = offsets_of(self.weights[rows[players]])
        answers = np.zeros((len(counts), len(HOLDS), self.whole.shape[1]))
        for run in runs((spent[starts + taken] - spent[starts]).sum(axis=1), most):
            parts = places[ranges(starts[run].ravel(), taken[run].ravel())]
            found = ask(team[game[run]], taken[run].sum(axis=1), parts)
            answers[game[run], combination[run]] = found
        return answers
