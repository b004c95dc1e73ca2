"""A bag's heatmaps, for a page."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import TYPE_CHECKING

import numpy as np

from bagwise.data.dataset import Dataset
from bagwise.data.nodes import offsets_of
from bagwise.data.source import BagSource
from bagwise.estimators.explain.contributions import baseline
from bagwise.report import pictures, style
from bagwise.report.pages.evidence import Evidence, Line
from bagwise.report.plots.slides import Grid
from bagwise.report.wording import number, shortened

if TYPE_CHECKING:
    from bagwise.estimators.predictor import Predictor

MOST_MAPS = 6
_LEAST_MARKED = 0.05  # a contribution worth a ring, though the bag as a whole speaks against it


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


@dataclass(frozen=True, eq=False)
class Slides:
    """One bag, and where its patches lie."""

    bag: BagSource
    coords: np.ndarray
    #: The name and the rows of each slide that has positions. A lone slide has no name.
    parts: list[tuple[str, slice]]

    @classmethod
    def of(cls, dataset: Dataset, bag: int) -> Slides:
        assert dataset.coords is not None
        coords = np.asarray(dataset.coords[bag])
        names, sizes = zip(
            *dataset.parts[bag] if dataset.parts else [("", len(coords))], strict=True
        )
        runs = (slice(*run) for run in pairwise(offsets_of(sizes).tolist()))
        placed = np.isfinite(coords).all(axis=1)
        parts = [
            (str(name), run) for name, run in zip(names, runs, strict=True) if placed[run].any()
        ]
        return cls(dataset.bags.take(np.array([bag])), coords, parts)

    def located(self, line: Line) -> Line:
        """`line`, with its patch's position in the place of its values."""
        for name, rows in self.parts:
            if line.position is not None and rows.start <= line.position < rows.stop:
                x, y = self.coords[line.position]
                return replace(
                    line, values=f"{shortened(name, 40)} at x {x:.7g}, y {y:.7g}".strip()
                )
        return line

    def heatmaps(
        self, model: Predictor, evidence: Evidence, column: int, names: Sequence[str]
    ) -> tuple[list[Heatmap], int]:
        """A map for each class and slide, up to a limit, and how many that left out.

        The class `column` comes first, then the likeliest. One map shows both of two classes.
        """
        if not self.parts:
            return [], 0
        target, shares = model.task_, evidence.shares
        scores = model.predict_instances(self.bag)[0].reshape(len(shares), -1)
        others = [at for at in np.argsort(-shares.sum(axis=0)) if at != column]
        parts = sorted(self.parts, key=lambda part: -shares[part[1], column].max())
        wanted = list(product([column] if target.name == "binary" else [column, *others], parts))
        grids = {rows.start: Grid.of(self.coords[rows]) for _, rows in parts[:MOST_MAPS]}
        maps = []
        for at, (slide, rows) in wanted[:MOST_MAPS]:
            if target.name == "regression":
                values, ends = scores[rows, 0], (scores.min(), scores.max())
                words = number(ends[0]), number(ends[1])
            else:
                values, ends = _above_usual(scores[rows, at], baseline(target)), (0.0, 1.0)
                words = names[1 - at] if target.name == "binary" else "", names[at]
            grid, top = grids[rows.start], evidence.top(at)
            top = top[shares[top, at] > (0 if shares[:, at].sum() > 0 else _LEAST_MARKED)]
            top = top[(top >= rows.start) & (top < rows.stop)] - rows.start
            marks = ((grid.cells[top[grid.placed[top]]] + 0.5) / grid.size).tolist()
            picture = pictures.pixels(grid.image(values), style.HEAT, *ends)
            maps.append(Heatmap(picture, slide, *words, grid.size[1] / grid.size[0], marks))
        return maps, len(wanted) - len(maps)


def _above_usual(probabilities: np.ndarray, undecided: float) -> np.ndarray:
    """From 0 at the slide's median, or at `undecided` if that is lower, to 1 at certainty.

    A model tends to be sure of only a few patches. The root shows the rest of their spot.
    """
    usual = min(float(np.median(probabilities)), undecided)
    return np.sqrt(np.maximum(probabilities - usual, 0) / (1 - usual))
