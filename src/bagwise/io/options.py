"""What a caller may say about how a source is to be read."""

import os
from dataclasses import dataclass, fields
from typing import Any, Self

from bagwise.errors import InputError, did_you_mean, listed

_CHOICES = {"aggregate": ("mean", "median"), "decimal": (".", ","), "dates": ("dmy", "mdy")}
# These describe one file, and the next file may differ.
_FORGOTTEN = ("labels", "slides", "decimal", "dates", "sheet", "for_model")


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `read`, as every format's reader receives them."""

    #: The columns that group rows into bags, outermost first.
    bag: tuple[str, ...] = ()
    #: The label's column or dotted path; several for a 0/1 column per label.
    label: tuple[str, ...] = ()
    group: str | None = None
    #: The column that names each row, where a row is a whole bag.
    id: str | None = None
    #: A second table, joined to the bags by id.
    labels: str | None = None
    #: A table that gives each slide's patient, where the labels table is by patient.
    slides: str | None = None
    #: In a JSON object, the key that holds the records, or "*" if its values are the records.
    records: str | None = None
    split: str | None = None
    time: str | None = None
    keep: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    #: Take labels as those of instances: a bag is positive when any of its instances is.
    instance_labels: bool = False
    #: The positive label, where the any-positive rule needs to be told.
    positive: str | None = None
    #: The length of the time windows that divide traffic, such as "5min".
    window: str | None = None
    #: Make a bag's label the "mean" or "median" of the numbers on its rows.
    aggregate: str | None = None
    #: Each row is a whole bag, even if some column looks like a bag id.
    single: bool = False
    #: Columns to read as text, whatever they look like.
    text: tuple[str, ...] = ()
    #: The decimal mark, "." or ",", for a file whose numbers do not show it.
    decimal: str | None = None
    #: The order of day and month, "dmy" or "mdy", for a file whose dates do not show it.
    dates: str | None = None
    #: The sheet of a workbook.
    sheet: str | None = None
    #: New data for a saved model: label, group, split, time and dropped columns may be absent,
    #: and no column is left out for what it holds.
    for_model: bool = False
    #: With `for_model`, the columns of a table that the model uses.
    columns: tuple[str, ...] = ()
    #: With `for_model`, the first and last feature index of an svmlight file.
    indices: tuple[int, ...] = ()

    @classmethod
    def of(cls, **given: Any) -> Self:
        """From keywords as users type them: one name for several, a path, a number for a name."""
        defaults = {field.name: field.default for field in fields(cls)}
        options: dict[str, Any] = {}
        for key, value in given.items():
            if key not in defaults:
                raise InputError(f"There is no option {key!r}. {did_you_mean(key, defaults)}")
            if value is None:
                continue
            if isinstance(defaults[key], tuple):
                items = [value] if isinstance(value, str | int) else value
                options[key] = tuple(dict.fromkeys(map(str, items)) if key != "indices" else items)
            elif defaults[key] is None:
                options[key] = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
            else:
                options[key] = bool(value)
            if key in _CHOICES and value not in _CHOICES[key]:
                raise InputError(f"{key} must be one of {listed(_CHOICES[key])}, got {value!r}.")
        if options.get("aggregate") and options.get("instance_labels"):
            raise InputError("Give either --aggregate or --instance-labels, not both.")
        return cls(**options)

    @property
    def roles(self) -> dict[str, str]:
        """The columns that say something about a bag, each with what it says."""
        named = {self.time: "time", self.split: "split", self.group: "group"}
        return {name: role for name, role in named.items() if name} | dict.fromkeys(
            self.label, "label"
        )

    def remembered(self) -> dict[str, Any]:
        """The keywords that give new data the same layout, as JSON values."""
        return {
            field.name: list(value) if isinstance(value, tuple) else value
            for field in fields(self)
            if (value := getattr(self, field.name)) != field.default
            and field.name not in _FORGOTTEN
        }
