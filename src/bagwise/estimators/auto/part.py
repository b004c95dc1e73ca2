"""What `auto` asks of each of its parts, and what it gives them to learn from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from bagwise import progress
from bagwise.data.source import BagSource
from bagwise.estimators.neural.base import fit_schema
from bagwise.estimators.targets import Targets
from bagwise.estimators.witness_class import witness_evidence
from bagwise.preprocessing.examples import Examples
from bagwise.preprocessing.schema import Schema
from bagwise.tasks.base import Task
from bagwise.training.devices import Device
from bagwise.training.workers import run_all

#: The most outputs of the parts that are fitted to `Split.sample`.
MOST_OUTPUTS = 256

_TRUST = 5.0  # the log odds that the class which its label calls positive has the witnesses
# A basis of a few hundred bags has no more to learn beyond this many; the network sees them all.
_MOST_BAGS = 2**14
_FEWEST_BAGS = 1024  # that a sample is cut down to
_MOST_VALUES = 2**26  # in a sample, counting an instance as at least `_NARROWEST` values
_NARROWEST = 128


@dataclass(eq=False)
class Split:
    """The training bags of one model, with all that its parts share."""

    #: All the bags of all splits, and the positions of this one's.
    examples: Examples
    train: np.ndarray
    task: Task
    #: The parameters of `auto`, with an integer as `random_state`.
    params: Mapping[str, Any]
    #: Whether the positive class has been chosen.
    oriented: bool = False
    #: Whether a part so far is so good that no other is fitted.
    solved: bool = False

    @property
    def seed(self) -> int:
        return self.params["random_state"]

    @property
    def bags(self) -> BagSource:
        return self.examples.take(self.train).bags

    @cached_property
    def sizes(self) -> np.ndarray:
        return self.examples.bags.sizes[self.train]

    @cached_property
    def schema(self) -> Schema:
        return fit_schema(self.bags, self.seed, kinds=self.params["kinds"])

    @cached_property
    def targets(self) -> Targets:
        own = self.examples.take(self.train)
        return Targets.of(self.task, own, self.params.get("class_weight"))

    def orient(self, evidence: Callable[[], float] | None = None) -> None:
        """Choose, once, which of two classes all parts look for: by default as witnesses say."""
        if not self.oriented:
            self.task = self.task.with_positive(None, evidence or self._witness_evidence, _TRUST)
            self.oriented = True
            vars(self).pop("targets", None)

    def _witness_evidence(self) -> float:
        return witness_evidence(self.bags, self.targets, self.params["kinds"], self.seed)

    @property
    def width(self) -> int:
        """About how many values a flat instance holds."""
        assert self.schema.scaler is not None
        return _NARROWEST if self.schema.scaler.is_sparse else self.schema.scaler.width

    @property
    def is_large(self) -> bool:
        """Whether flat bags are too large for any but one reading, which all splits share."""
        assert self.schema.scaler is not None
        few = self._affordable_bags < min(len(self.train), _FEWEST_BAGS)
        return not self.examples.bags.in_memory or (few and not self.schema.scaler.is_sparse)

    @property
    def _affordable_bags(self) -> int:
        return int(_MOST_VALUES / (self.sizes.mean() * max(self.width, _NARROWEST)))

    @cached_property
    def sample(self) -> tuple[np.ndarray, Targets]:
        """The positions in `train`, and targets, of the bags that closed-form parts can afford.

        The parts are stacked on these.
        """
        most = len(self.train)
        if self.schema.scaler is not None and self.task.outputs <= MOST_OUTPUTS:
            most = _MOST_BAGS if self.is_large else max(self._affordable_bags, _FEWEST_BAGS)
            most = min(most, _MOST_BAGS)
        return self.targets.subsample(most, np.random.default_rng(self.seed))

    def load_sample(self) -> Any:
        """Return the bags of `sample`, in memory."""
        return self.examples.take(self.train[self.sample[0]]).bags.load()


class Part(ABC):
    """A kind of model that `auto` stacks. A subclass is a `saved` dataclass, listed in `PARTS`.

    It gives `applies`, `scores`, and `fit` or `fit_splits`. If it can score instances, it also
    gives `instance_scores`.
    """

    #: As `chosen_` and `describe` give it.
    name: ClassVar[str]
    #: Whether it calls `Split.orient` itself. Such a part must come first.
    orients: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def applies(cls, split: Split) -> bool:
        """Return whether the part suits these bags and this task."""

    @classmethod
    def fit(cls, split: Split) -> tuple[Self, np.ndarray]:
        """Return the model, and its held-out scores for `split.sample`: NaN where it has none."""
        raise NotImplementedError

    @classmethod
    def fit_splits(cls, splits: Sequence[Split]) -> list[tuple[Self, np.ndarray]]:
        """Return `fit` of each split. Override where splits can share work."""
        return cls._run([partial(cls.fit, split) for split in splits])

    @classmethod
    def _run(cls, jobs: Sequence[Callable[[], Any]]) -> list[Any]:
        with progress.task(f"Fitting {cls.name}", len(jobs)) as advance:
            return run_all(jobs, advance)

    @abstractmethod
    def scores(self, bags: BagSource, device: Device) -> np.ndarray:
        """Score bags: [bags, outputs]."""

    def instance_scores(self, bags: BagSource, device: Device) -> np.ndarray:
        """Score instances: [instances, outputs]."""
        raise NotImplementedError

    def instance_weight(self, shares: Mapping[str, float], split: Split) -> float:
        """Return the part's weight in instance scores, given each part's share of the blend.

        A part that adds nothing to the blend may still know where to look, so it has some.
        """
        scores_instances = type(self).instance_scores is not Part.instance_scores
        return shares[self.name] + 0.1 if scores_instances else 0.0

    def members(self) -> list[tuple[str, float]]:
        """Return the name and share of each model that the part itself blends."""
        return []
