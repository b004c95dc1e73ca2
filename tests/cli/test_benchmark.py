from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import planted_bags

from bagwise import Dataset, InputError
from bagwise.data.convert import as_bags
from bagwise.estimators.embedding.embedder import BagEmbedder
from bagwise.preprocessing.examples import Examples
from bagwise.reproduce import embeddings, rie

RIE = "benchmark rie --sets musk1,fox,messidor --folds 2 -o out"
RIE += " --methods rie-paper --methods 'paper-no-*'"


@pytest.fixture(autouse=True)
def generated_sets(monkeypatch):
    def load(name):
        if name == "messidor":
            raise InputError("messidor cannot be downloaded.")
        bags, y = planted_bags(30, seed=len(name))
        return Dataset(as_bags(bags), y)

    monkeypatch.setattr("bagwise.datasets.load", load)


def test_rie_resumes_and_prints_ours_beside_the_papers(cli, monkeypatch):
    metric, ran = rie._evaluate, []

    def interrupted_once(cell):
        ran.append(cell)
        if len(ran) == 3:
            raise KeyboardInterrupt
        return metric(cell)

    monkeypatch.setattr(rie, "_evaluate", interrupted_once)
    cli(f"{RIE} --steps 3", status=130)
    done = cli(f"{RIE} --steps 3")
    assert [cell.dataset for cell in ran] == ["musk1"] * 2 + ["fox"] * 3
    for text in (
        "[0.962 ± 0.060]",
        "Skipped: messidor",
        "steps to 3",
        "Nemenyi",
        "weighted relation",
    ):
        assert text in done.out
    assert done.out == Path("out/rie.md").read_text()
    assert Path("out/rie-ranks.svg").exists()
    assert Path("out/rie-loss-musk1.svg").exists()
    assert pd.read_csv("out/rie.csv")["printed_accuracy"].dropna().tolist() == [0.962, 0.686]
    other = replace(ran[0], settings=ran[0].settings | {"seed": 1})
    assert not other.path(Path("out/cells")).exists()


def test_clustering_records_how_it_was_shrunk(cli):
    shrunk = "--grid 2 --repeats 1 --inner-folds 2"
    out = cli(f"benchmark clustering --sets musk1 --methods mean,triplet {shrunk} -o out").out
    assert "at most 2 random points" in out
    assert "[0.889]" in out
    assert len(list(Path("out").glob("clustering-*-by-*.svg"))) == 3


def test_the_search_never_looks_at_the_test_bags():
    bags, y = planted_bags(40, shift=2)
    splits = [(np.arange(30), np.arange(30, 40))]
    candidates = [BagEmbedder("mean", scale=scale) for scale in ("none", "standard")]
    for bag in bags:
        bag[:, 1] *= 100
    picks = embeddings._search(candidates, Examples.of(bags, y), splits, 3, 0)
    bags[30:], y[30:] = [bag * 1e6 for bag in bags[30:]], 1 - y[30:]
    assert embeddings._search(candidates, Examples.of(bags, y), splits, 3, 0) == picks == [1]


def test_cells_from_other_code_are_not_reused(cli, monkeypatch):
    evaluate, ran = rie._evaluate, []
    monkeypatch.setattr(rie, "_evaluate", lambda cell: ran.append(cell) or evaluate(cell))
    line = "benchmark rie --sets musk1 --methods rie-paper --steps 3 --folds 2 -o out"
    cli(line)
    cli(line)
    assert len(ran) == 1
    monkeypatch.setattr("bagwise.reproduce.cells.hash_code", lambda: "other")
    cli(line)
    assert len(ran) == 2
