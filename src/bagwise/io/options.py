"""What a caller may say about how a source is to be read."""

from dataclasses import dataclass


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
    #: New data for a saved model: label, group, split, time and dropped columns may be absent,
    #: and no other column is left out, since the model picks its own by name.
    for_model: bool = False
