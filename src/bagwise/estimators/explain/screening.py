"""Estimating each player's value alone from a bounded number of evaluations: group testing."""

import numpy as np
import pandas as pd

from bagwise.data.nodes import offsets_of, ranges
from bagwise.estimators.explain.coalitions import ValueFunction

_BRANCHES = 4


def screen_players(sizes: np.ndarray, budgets: np.ndarray, evaluate: ValueFunction) -> np.ndarray:
    """Return each player's value alone, [players, outputs], from `budgets` evaluations a game.

    It is exact for a game with no more players than that. In a larger one, half the budget goes on
    runs of consecutive players, and the rest on splitting the runs that differ most from their
    median, down to single players. The players of any other run share its difference equally.
    """
    game, starts, lengths = np.arange(len(sizes)), offsets_of(sizes)[:-1], sizes
    widths = np.where(sizes <= budgets, 1, -(-2 * sizes // budgets))
    if widths.max() == 1:
        return evaluate(game.repeat(sizes), np.ones(sizes.sum(), np.int64), np.arange(sizes.sum()))
    rounds = np.maximum(np.ceil(np.log(widths) / np.log(_BRANCHES)), 1)
    followed = np.maximum(budgets // (2 * _BRANCHES * rounds), 2)
    found = []
    while len(game):
        counts = -(-lengths // widths[game])
        run, part = np.arange(len(game)).repeat(counts), ranges(0 * counts, counts)
        first, stop = (starts[run] + lengths[run] * at // counts[run] for at in (part, part + 1))
        game, starts, lengths = game[run], first, stop - first
        players = ranges(starts, lengths)
        values = evaluate(game, lengths, players)
        medians = pd.DataFrame(values).groupby(game).transform("median").to_numpy()
        found.append((game, medians, players, ((values - medians) / lengths[:, None]), lengths))
        strength = pd.Series(np.abs(values - medians).max(axis=1))
        rank = strength.groupby(game).rank(method="first", ascending=False).to_numpy()
        kept = (rank <= followed[game]) & (widths[game] > 1)
        game, starts, lengths = game[kept], starts[kept], lengths[kept]
        widths = -(-widths // _BRANCHES)
    usual, differences = (np.empty((count, values.shape[1])) for count in (len(sizes), sizes.sum()))
    for game, medians, players, each, lengths in found:  # a finer round overrules a coarser one
        usual[game], differences[players] = medians, each.repeat(lengths, axis=0)
    return usual.repeat(sizes, axis=0) + differences
