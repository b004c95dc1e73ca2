"""A card for one bag: its prediction, the instances behind it, and its heatmaps."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from bagwise.data.bags import Bags
from bagwise.data.dataset import Dataset
from bagwise.data.source import BagSource
from bagwise.estimators.explain.contributions import baseline
from bagwise.report.pages.evidence import Evidence, Line
from bagwise.report.pages.heatmaps import Heatmap, Slides
from bagwise.report.wording import number, percent, shortened

if TYPE_CHECKING:
    from bagwise.estimators.predictor import Predictor


@dataclass
class Card:
    bag: str
    #: Its instances, unless it is one record.
    size: int | None
    #: The prediction in words, and the truth where it is known.
    said: str
    truth: str = ""
    #: What the lines add up to, in words.
    total: str = ""
    lines: list[Line] = field(default_factory=list)
    #: Whether contributions are changes in a probability.
    shares: bool = True
    maps: list[Heatmap] = field(default_factory=list)
    maps_left_out: int = 0
    #: The bag's images, on the demo's page.
    images: list[dict[str, object]] = field(default_factory=list)

    @classmethod
    def of(cls, bags: BagSource, bag: int, said: str, truth: str = "") -> Card:
        name = f"Bag {bags.ids[bag]}" if bags.ids.dtype.kind in "iu" else str(bags.ids[bag])
        single = isinstance(bags, Bags) and bags.single
        return cls(name, None if single else int(bags.sizes[bag]), said, truth)

    @property
    def reach(self) -> float:
        """The contribution that fills half of a bar."""
        largest = max((abs(line.contribution) for line in self.lines), default=0)
        return max(largest, 0.5 if self.shares else 1e-300)

    def explain(
        self,
        model: Predictor,
        dataset: Dataset,
        bag: int,
        evidence: Evidence,
        column: int,
        names: Sequence[str],
    ) -> None:
        """Show the evidence for the class `column`. That and `names` follow the model's classes."""
        self.lines, self.shares = evidence.lines(column), model.task_.name != "regression"
        if dataset.coords is not None and evidence.items is None:
            slides = Slides.of(dataset, bag)
            self.maps, self.maps_left_out = slides.heatmaps(model, evidence, column, names)
            self.lines = [slides.located(line) for line in self.lines]
        start = baseline(model.task_)
        end = start + evidence.shares[:, column].sum()
        if self.shares:
            subject = f"“{shortened(names[column], 40)}”"
            self.total = f"Together they take {subject} from {percent(start)} to {percent(end)}."
        else:
            self.total = f"Together they move the mean of {number(start, 4)} to {number(end, 4)}."
