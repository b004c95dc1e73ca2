"""The field's benchmark sets, by name."""

from importlib import resources

import numpy as np
import pandas as pd

from bagwise.data.dataset import Dataset
from bagwise.datasets.birds import one_species, read_birds
from bagwise.datasets.files import fetch, homes, manifest
from bagwise.errors import InputError, did_you_mean
from bagwise.io.read import read

_SPECIES = {"brown_creeper": 0, "winter_wren": 1}
_WEB_TRAINING_BAGS = 75
_MESSIDOR = "messidor/messidor.mat"


def names() -> list[str]:
    """List the names that `load` takes. Of these, only `messidor` cannot be downloaded."""
    return sorted([*manifest(), *_SPECIES, "messidor"])


def load(name: str) -> Dataset:
    """Load a benchmark set from `BAGWISE_DATA` or the user's cache, or else download it.

    Labels are 1 and 0; `birds` has a column of them for each of its 13 species.

    Parameters
    ----------
    name : str
        One of `names()`, in any letter case.
    """
    if (key := name.strip().lower()) not in names():
        raise InputError(f"There is no benchmark called {name!r}. {did_you_mean(name, names())}")
    if key == "birds" or key in _SPECIES:
        birds = read_birds(*fetch("birds"))
        return one_species(birds, _SPECIES[key]) if key in _SPECIES else birds
    dataset = read(_find_messidor() if key == "messidor" else fetch(key)[0])
    assert dataset.y is not None
    dataset.y = (dataset.y == np.max(dataset.y)).astype(np.int64)
    if key.startswith("web"):
        _restore_web(dataset)
    return dataset


def published() -> pd.DataFrame:
    """Return the two papers' printed figures: paper, dataset, method, accuracy, sd and f1."""
    with resources.files("bagwise.datasets").joinpath("published.csv").open("rb") as file:
        return pd.read_csv(file)


def _find_messidor() -> str:
    for home in homes():
        if (home / _MESSIDOR).is_file():
            return str(home / _MESSIDOR)
    raise InputError(
        "messidor cannot be downloaded. Get its PRTools file (Kandemir and Hamprecht 2015) and "
        f"save it as {homes()[0] / _MESSIDOR}."
    )


def _restore_web(dataset: Dataset) -> None:
    """Restore the word counts, which the files scale apart for training and test, and the split."""
    bags = dataset.bags.load()
    border = bags.values.indptr[bags.offsets[_WEB_TRAINING_BAGS]]
    for part in np.split(bags.values.data, [border]):
        part[:] = np.round(part / part.min())
    sides = np.where(np.arange(len(bags)) < _WEB_TRAINING_BAGS, "train", "test")
    dataset.split = sides.astype(object)
