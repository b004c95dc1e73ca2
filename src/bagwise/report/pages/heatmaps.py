"""A bag's heatmaps, for a page."""

from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np

from bagwise.data.dataset import Dataset
from bagwise.data.nodes import offsets_of
from bagwise.data.source import BagSource
from bagwise.estimators.predictor import Predictor
from bagwise.report import pictures, style
from bagwise.report.pages.explanations import Explanation, Line
from bagwise.report.pages.views import View
from bagwise.report.plots.slides import Grid
from bagwise.report.wording import shortened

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
    def of(cls, dataset: Dataset, bag: int) -> "Slides":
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

    def locate(self, line: Line) -> Line:
        """Put the patch's position in the place of a line's values."""
        for name, rows in self.parts:
            if line.position is not None and rows.start <= line.position < rows.stop:
                x, y = self.coords[line.position]
                return replace(
                    line, values=f"{shortened(name, 40)} at x {x:.7g}, y {y:.7g}".strip()
                )
        return line

    def heatmaps(
        self, model: Predictor, view: View, explanation: Explanation, column: int
    ) -> tuple[list[Heatmap], int]:
        """Draw a map for each output and slide, up to a limit, and count those left out.

        The output `column` comes first, then the likeliest.
        """
        if not self.parts:
            return [], 0
        shares = explanation.shares
        scores = model.predict_instances(self.bag)[0].reshape(len(shares), -1)
        others = [at for at in np.argsort(-shares.sum(axis=0)) if at != column]
        parts = sorted(self.parts, key=lambda part: -shares[part[1], column].max())
        wanted = list(product(view.mapped([column, *others]), parts))
        grids = {rows.start: Grid.of(self.coords[rows]) for _, rows in parts[:MOST_MAPS]}
        maps = []
        for at, (slide, rows) in wanted[:MOST_MAPS]:
            values, ends, (low, high) = view.heat(scores, rows, at)
            grid, top = grids[rows.start], explanation.top(at)
            top = top[shares[top, at] > (0 if shares[:, at].sum() > 0 else _LEAST_MARKED)]
            top = top[(top >= rows.start) & (top < rows.stop)] - rows.start
            marks = ((grid.cells[top[grid.placed[top]]] + 0.5) / grid.size).tolist()
            picture = pictures.png_url(grid.image(values), style.HEAT, *ends)
            maps.append(Heatmap(picture, slide, low, high, grid.size[1] / grid.size[0], marks))
        return maps, len(wanted) - len(maps)
