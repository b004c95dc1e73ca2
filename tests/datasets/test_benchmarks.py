import numpy as np
import pandas as pd
import pytest

from bagwise import InputError, datasets
from bagwise.datasets import files


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    monkeypatch.setattr(files, "_download", lambda *_: pytest.skip("this set is not on disk"))


@pytest.mark.parametrize("name", sorted(set(datasets.names()) - {"birds", "messidor"}))
def test_each_set_has_its_published_counts(shared_data, name):
    expected = pd.read_csv(shared_data / "counts.csv", index_col="dataset").loc[name]
    data = datasets.load(name)
    assert [len(data.bags), data.y.sum(), *data.bags.values.shape] == expected.tolist()
    if name.startswith("web"):
        assert data.split.tolist() == ["train"] * 75 + ["test"] * 38
        assert data.bags[:75].values.data.min() == data.bags[75:].values.data.min() == 1
    if name.startswith("news"):
        assert [truth.max() for truth in data.instance_labels] == data.y.tolist()


def test_every_counted_set_has_a_name(shared_data):
    assert set(pd.read_csv(shared_data / "counts.csv").dataset) < set(datasets.names())


def test_the_birds_have_a_label_for_each_species(shared_data):
    birds = datasets.load("birds")
    assert (birds.y.shape, birds.label_names[1]) == ((548, 13), "Winter Wren")
    truth = np.concatenate(birds.instance_labels)
    assert truth.shape == (10232, 13)
    assert 0.4 < np.isnan(truth).mean() < 0.6


def test_printed_figures_are_for_known_sets():
    figures = datasets.published()
    assert set(figures.dataset) <= set(datasets.names())
    assert figures.accuracy.dropna().between(0, 1).all()


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'elephant'"):
        datasets.load("elefant")
