"""Each instance's signed share of a prediction, found by asking the model about parts of a bag."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bagwise import progress
from bagwise.data.bags import Bags
from bagwise.data.nodes import Bag, offsets_of, ranges
from bagwise.data.source import BagSource
from bagwise.data.target import Target
from bagwise.estimators.explanation_shares import HOLDS, TIERS, Games

if TYPE_CHECKING:
    from bagwise.estimators.predictor import Predictor

_CALL_VALUES = 2**22  # in one call of the model
_DELEGATES = 2**11  # the instances that stand for a larger bag in its combinations of tiers
_LEADING_CLASSES = 4
_LIKELY = 0.1


def explain(model: Predictor, bags: BagSource) -> pd.DataFrame:
    """A row for each instance and class: `bag`, `instance`, `class` and `contribution`.

    A bag's contributions to a class add up to its prediction less `attrs["baseline"]`.
    """
    target = model.target_
    shares = contributions(model, bags)
    classes = target.classes if len(target.classes) else np.array(["value"], dtype=object)
    frame = pd.DataFrame(
        {
            "bag": bags.ids.repeat(bags.sizes * len(classes)),
            "instance": ranges(np.zeros_like(bags.sizes), bags.sizes).repeat(len(classes)),
            "class": np.tile(classes, len(shares)),
            "contribution": shares.ravel(),
        }
    )
    frame.attrs["baseline"] = baseline(target)
    return frame


def baseline(target: Target) -> float:
    """The prediction of a model that has seen no instance: even odds, or the training mean."""
    return float(target.decode(np.full((1, target.outputs), _undecided(target))).flat[0])


def contributions(model: Predictor, bags: BagSource) -> np.ndarray:
    """[instances, classes], in packed order. A regressor has one column."""
    target = model.target_
    filled = np.flatnonzero(bags.sizes)
    parts = [np.empty((0, target.outputs))]
    with progress.task("Explaining", len(filled)) as advance:
        cost = np.maximum(bags.sizes[filled], len(HOLDS)) * max(bags.width, target.outputs**2)
        for run in _runs(cost):
            parts.append(_shares(model, bags.take(filled[run])))
            advance(run.stop - run.start)
    shares = np.concatenate(parts)
    if target.task == "binary":
        return np.hstack([-shares, shares])
    return shares * target.spread


def _undecided(target: Target) -> float:
    return {"regression": 0.0, "multiclass": 1 / target.outputs}.get(target.task, 0.5)


def _runs(costs: np.ndarray) -> Iterator[slice]:
    """Consecutive runs that each cost about as much as one call may."""
    cuts = np.flatnonzero(np.diff(np.cumsum(costs) // _CALL_VALUES, prepend=-1))
    return (slice(*run) for run in pairwise([*cuts.tolist(), len(costs)]))


def _ask(model: Predictor, bags: BagSource) -> np.ndarray:
    """The model's answers less the baseline, [bags, outputs]."""
    target, scores = model.target_, model._scores(bags).astype(np.float64)
    return (target.decode(scores) if target.task == "multiclass" else scores) - _undecided(target)


def _shares(model: Predictor, bags: BagSource) -> np.ndarray:
    """[instances, outputs] for bags that are not empty."""
    sizes, whole = bags.sizes, _ask(model, bags)
    chunks = bags.chunks(max(_CALL_VALUES // max(bags.width, 1), 1))
    alone = np.concatenate([_ask(model, chunk.bags.singletons()) for chunk in chunks])
    bag, column, leads = _games(whole + _undecided(model.target_), sizes)
    starts = offsets_of(sizes)[:-1]
    rows = ranges(starts[bag], sizes[bag])
    games = Games.of(sizes[bag], alone[rows, column.repeat(sizes[bag])])
    rows, columns = rows[games.given], column[games.game]

    answers = _combinations(model, bags, games, bag, rows)
    by_tier = games.tier_shares(answers)
    shares = np.empty_like(alone)
    lead = leads[games.game]
    shares[rows[lead]] = by_tier[games.game[lead], games.tier[lead]]
    refinement = games.refinement(answers[np.arange(len(bag)), :, column])
    shares[rows, columns] = by_tier[games.game, games.tier, columns] + refinement
    # Where delegates stood for a bag, they may answer a little differently from all of it.
    rest = (whole - np.add.reduceat(shares, starts)) / sizes[:, None]
    return shares + rest.repeat(sizes, axis=0)


def _games(predicted: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The bag and the output of each game, and whether that is the bag's leading output.

    Each likely class sorts a bag into its own tiers. Other classes use the leading one's.
    """
    rank = (-predicted).argsort(axis=1, kind="stable").argsort(axis=1)
    likely = (rank < _LEADING_CLASSES) | (predicted >= _LIKELY)
    bag, column = np.nonzero((rank == 0) | (likely & (sizes > TIERS)[:, None]))
    return bag, column, rank[bag, column] == 0


def _combinations(
    model: Predictor, bags: BagSource, games: Games, bag: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """The answer for each combination of each game's tiers: [games, combinations, outputs]."""
    players, counts = games.delegates(_DELEGATES)
    needed, places = np.unique(rows[players], return_inverse=True)
    offsets = offsets_of(bags.sizes)
    each = np.split(needed, np.searchsorted(needed, offsets[1:-1]))
    held = bags.subsets(np.arange(len(bags)), [r - o for r, o in zip(each, offsets, strict=False)])

    game, combination = np.nonzero(games.asked)
    starts = offsets_of(counts.ravel())[:-1].reshape(counts.shape)[game]
    taken = counts[game] * HOLDS[combination]
    sizes = taken.sum(axis=1)
    answers = np.zeros((len(counts), len(HOLDS), model.target_.outputs))
    for run in _runs(sizes * max(bags.width, 1)):
        chosen = places[ranges(starts[run].ravel(), taken[run].ravel())]
        root = Bag(offsets_of(sizes[run]), held.root.child.take(chosen))
        parts = Bags.of(root, held.ids[bag[game[run]]], single=held.single)
        answers[game[run], combination[run]] = _ask(model, parts)
    return answers
