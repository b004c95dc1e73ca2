"""Birdsong: recordings as bags of segments, labelled with the species heard in them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bagwise.data.dataset import Dataset
from bagwise.io.formats.matrices import from_instances
from bagwise.io.options import ReadOptions


def read_birds(features: Path, bag_labels: Path, instance_labels: Path, classes: Path) -> Dataset:
    """Read the four files. All but the last have a header, and a bag id first on each line."""
    rows = np.loadtxt(features, delimiter=",", skiprows=1)
    dataset = from_instances(
        rows[:, 1:], rows[:, 0], None, ReadOptions(), name=str(features), format="birdsong CSV"
    )
    dataset.label_names = tuple(line.split(" - ")[1] for line in classes.read_text().splitlines())
    species = np.arange(1, len(dataset.label_names) + 1)
    lines = (line.split(",") for line in bag_labels.read_text().splitlines()[1:])
    heard = {bag: np.isin(species, list(map(int, rest))) for bag, *rest in lines}
    dataset.y = np.array([heard[bag] for bag in dataset.bags.ids], dtype=np.int64)
    known = np.loadtxt(instance_labels, delimiter=",", skiprows=1)[dataset.rows, 1:]
    truth = np.where(known < 0, np.nan, known == species)
    dataset.instance_labels = np.split(truth, np.cumsum(dataset.bags.sizes)[:-1])
    return dataset


def one_species(birds: Dataset, column: int) -> Dataset:
    assert birds.y is not None and birds.instance_labels is not None
    return replace(
        birds,
        y=birds.y[:, column].copy(),
        label_names=(birds.label_names[column],),
        instance_labels=[truth[:, column] for truth in birds.instance_labels],
    )
