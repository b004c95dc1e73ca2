"""A card for one bag: its prediction, the instances behind it, and its heatmaps."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from bagwise.data.dataset import Dataset
from bagwise.data.source import BagSource
from bagwise.estimators.predictor import Predictor
from bagwise.report.pages.explanations import Explanation, Line
from bagwise.report.pages.heatmaps import Heatmap, Slides
from bagwise.report.pages.views import View


@dataclass
class Card:
    view: View
    #: The bag's position in its dataset, and its name.
    position: int
    bag: str
    #: Its instances, unless it is one record.
    size: int | None
    #: The prediction in words, and the truth where it is known.
    prediction: str
    truth: str = ""
    #: Each instance's contribution, and their sum in words.
    contributions: Iterable[float] = ()
    total: str = ""
    lines: list[Line] = field(default_factory=list)
    maps: list[Heatmap] = field(default_factory=list)
    maps_left_out: int = 0
    #: On the demo's page, each instance's picture, contribution and label.
    images: list[tuple[str, float, float]] = field(default_factory=list)

    @classmethod
    def of(cls, view: View, bags: BagSource, bag: int, prediction: str, truth: str = "") -> "Card":
        name = f"Bag {bags.ids[bag]}" if bags.ids.dtype.kind in "iu" else str(bags.ids[bag])
        single = bags.in_memory and bags.load().single
        return cls(view, bag, name, None if single else int(bags.sizes[bag]), prediction, truth)

    @property
    def reach(self) -> float:
        """The contribution that fills half of a bar."""
        largest = max((abs(line.contribution) for line in self.lines), default=0)
        return max(largest, self.view.least_reach)

    def explain(
        self, model: Predictor, dataset: Dataset, explanation: Explanation, column: int
    ) -> None:
        """Add the contributions to the model's output `column`, and any heatmaps."""
        self.lines, self.contributions = explanation.lines(column), explanation.shares[:, column]
        self.total = self.view.total(column, explanation.shares[:, column].sum())
        if dataset.coords is not None and explanation.items is None:
            slides = Slides.of(dataset, self.position)
            self.maps, self.maps_left_out = slides.heatmaps(model, self.view, explanation, column)
            self.lines = [slides.locate(line) for line in self.lines]
