"""What a model is taught about each training bag, apart from its instances."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from bagwise.data.examples import Examples
from bagwise.data.folds import strata_of
from bagwise.data.segments import segment_sample
from bagwise.tasks.target import Target, Task


@dataclass(frozen=True, eq=False)
class Lesson:
    task: Task
    #: [bags, outputs], as `Target.encode` gives them.
    targets: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None
    #: What a sample or a fold should balance.
    strata: np.ndarray

    @classmethod
    def of(cls, target: Target, examples: Examples, weights: np.ndarray | None = None) -> Self:
        """`weights` takes the place of the examples' own."""
        y = examples.labels()
        weights = (examples.weights if weights is None else weights).astype(np.float64)
        strata = strata_of(y, regression=target.task == "regression")
        return cls(target.task, target.encode(y), weights, examples.groups, strata)

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, index: np.ndarray) -> Self:
        groups = None if self.groups is None else self.groups[index]
        return type(self)(
            self.task, self.targets[index], self.weights[index], groups, self.strata[index]
        )

    def sample(self, most: int, rng: np.random.Generator) -> np.ndarray:
        """Rising positions of at most `most` bags, with the strata as equal as they can be."""
        codes = pd.factorize(self.strata)[0]
        order = np.argsort(codes, kind="stable")
        return np.sort(order[segment_sample(np.bincount(codes), most, rng)])

    def thinned(self, most: int, rng: np.random.Generator) -> tuple[np.ndarray, Self]:
        """A `sample`, and its lesson, weighted to stand for all the bags."""
        chosen = self.sample(most, rng)
        codes = pd.factorize(self.strata)[0]
        drawn = np.bincount(codes[chosen], minlength=codes.max() + 1)
        lesson = self.take(chosen)
        lesson.weights[:] *= (np.bincount(codes) / np.maximum(drawn, 1))[codes[chosen]]
        return chosen, lesson
