"""A bag's heatmaps, for a page."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from bagwise.data.dataset import Dataset
from bagwise.data.nodes import offsets_of
from bagwise.report import pictures, style
from bagwise.report.pages.evidence import Evidence
from bagwise.report.plots.slides import Grid
from bagwise.report.wording import number

if TYPE_CHECKING:
    from bagwise.estimators.predictor import Predictor

MOST_MAPS = 6


@dataclass(frozen=True)
class Heatmap:
    picture: str
    #: Where a bag holds several slides, the one shown.
    slide: str
    #: What the two ends of the colour scale stand for.
    low: str
    high: str
    #: The height over the width, and where the top instances are, as shares of each.
    shape: float
    marks: list[list[float]]


def heatmaps(
    model: Predictor,
    dataset: Dataset,
    bag: int,
    evidence: Evidence,
    column: int,
    names: Sequence[str],
) -> tuple[list[Heatmap], int]:
    """A map for each class and slide, up to a limit, and how many that left out.

    The class `column` comes first, then the likeliest. One map shows both of two classes.
    """
    if dataset.coords is None or evidence.items is not None:
        return [], 0
    coords = np.asarray(dataset.coords[bag])
    slides = _slides(dataset, bag, coords, evidence.shares[:, column])
    if not slides:
        return [], 0
    (scores,) = model.predict_instances(dataset.bags.take(np.array([bag])))
    scores, task = scores.reshape(len(coords), -1), model.target_.task
    others = [at for at in np.argsort(-evidence.shares.sum(axis=0)) if at != column]
    wanted = list(product([column] if task == "binary" else [column, *others], range(len(slides))))
    grids = [Grid.of(coords[rows]) for _, rows in slides[:MOST_MAPS]]
    maps = []
    for at, part in wanted[:MOST_MAPS]:
        (slide, rows), grid = slides[part], grids[part]
        if task == "regression":
            low, high = scores.min(), scores.max()
            ends = number(low), number(high)
        else:
            low, high = 0.0, 1.0
            ends = names[1 - at] if task == "binary" else "", names[at]
        top = evidence.top(at)
        top = top[(evidence.shares[top, at] > 0) & (top >= rows.start) & (top < rows.stop)]
        top = top[grid.placed[top - rows.start]] - rows.start
        picture = pictures.pixels(grid.image(scores[rows, at]), style.HEAT, low, high)
        marks = ((grid.cells[top] + 0.5) / grid.size).tolist()
        maps.append(Heatmap(picture, slide, *ends, grid.size[1] / grid.size[0], marks))
    return maps, len(wanted) - len(maps)


def _slides(
    dataset: Dataset, bag: int, coords: np.ndarray, shares: np.ndarray
) -> list[tuple[str, slice]]:
    """The name and rows of each slide that has positions, from the one that contributes most."""
    parts = dataset.parts[bag] if dataset.parts else [("", len(shares))]
    ends = offsets_of([size for _, size in parts]).tolist()
    slides = [(str(name), slice(*ends[at : at + 2])) for at, (name, _) in enumerate(parts)]
    placed = [slide for slide in slides if np.isfinite(coords[slide[1]]).all(axis=1).any()]
    return sorted(placed, key=lambda slide: -shares[slide[1]].max())
