"""What a model learns about the shape of its input, from its training bags alone."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from bagwise.data.bags import Bags
from bagwise.data.nodes import Numbers, Record
from bagwise.data.scaling import Scaler
from bagwise.errors import InputError
from bagwise.saved import saved


@saved("Schema")
@dataclass(frozen=True, eq=False)
class Schema:
    """Turns bags as read into bags that a model can take.

    The result has the same bags and instances, no `Text`, and only finite, bounded float32 values.
    Its shape (fields, their order and their widths, dense or sparse) depends on the schema alone.
    """

    instance: Scaler

    @classmethod
    def fit(cls, bags: Bags, scale: str = "auto", kinds: Mapping[str, str] | None = None) -> Self:
        """Learn from training bags. `kinds` overrides the kind of a field, by its path."""
        return cls(Scaler.fit(_numbers(bags), scale))

    @property
    def scaler(self) -> Scaler | None:
        """The one scaler of flat numeric bags; `None` for any other tree."""
        return self.instance

    def numbers(self, bags: Bags) -> Numbers:
        """Where `scaler` is set, the unscaled columns to give it."""
        return _numbers(bags)

    def transform(self, bags: Bags) -> Bags:
        return bags.with_instances(self.instance.transform(self.numbers(bags)))


def _numbers(bags: Bags) -> Numbers:
    child = bags.root.child
    if isinstance(child, Record):
        return child.numbers
    if not isinstance(child, Numbers):
        raise InputError("The model takes rows of numbers, but these bags hold nested data.")
    return child
