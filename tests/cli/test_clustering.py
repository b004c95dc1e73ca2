import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from samples import family_bags, planted_bags

import bagwise as bw
from bagwise.evaluation.clustering import agreement


def write(path, bags, y):
    parts = [
        pd.DataFrame(bag).add_prefix("f").assign(host=f"{at:03}") for at, bag in enumerate(bags)
    ]
    table = pd.concat(parts)
    table.assign(kind=np.array(list("wxyz"))[y[table["host"].astype(int)]]).to_csv(
        path, index=False
    )
    return y


@pytest.fixture
def family(tmp_path):
    return write(tmp_path / "hosts.csv", *family_bags(60))


def table(text):
    return pd.read_csv(io.StringIO(text), dtype={"bag": str, "neighbor": str})


def test_cluster_without_labels_then_assign_with_the_saved_model(cli, family):
    ran = cli("cluster hosts.csv --bag host --drop kind --save m --report page.html")
    found = table(ran.out)
    assert found["bag"].tolist() == [f"{at:03}" for at in range(60)]
    assert agreement(found["cluster"], family)["ari"] == 1
    assert "4 clusters" in ran.err
    assert "held-out" not in ran.err
    assert "<html" in Path("page.html").read_text()
    again = cli("cluster hosts.csv --using m --json -o again.csv").json
    assert [cluster["size"] for cluster in again["clusters"]] == [15] * 4
    assert table(Path("again.csv").read_text()).equals(found)
    assert "holds a BagClusterer" in cli("neighbors hosts.csv --using m", status=1).err


@pytest.mark.parametrize("loss", ["triplet", "magnet"])
def test_labels_that_trained_the_embedding_do_not_score_it(cli, tmp_path, loss):
    write(tmp_path / "noise.csv", *planted_bags(150, width=40, shift=0))
    ran = cli(f"cluster noise.csv --bag host --label kind --loss {loss} -k 2 --json -o c.csv").json
    assert agreement(pd.read_csv("c.csv")["cluster"], np.arange(150) % 2)["ari"] > 0.8
    assert ran["ari"] < 0.2
    assert ran["knn_accuracy"] < 0.75
    assert ran["scored"].startswith("On 30 held-out bags")


def test_a_report_with_labels_tracks_the_measures(cli, family):
    ran = cli("cluster hosts.csv --bag host --label kind -o c.csv --report page.html")
    assert "3-NN accuracy 1.000" in ran.out
    assert "During training" in Path("page.html").read_text()


def test_embed_writes_what_the_saved_model_gives(cli, family):
    cli("embed hosts.csv --bag host --drop kind -o e.parquet --save m --param steps=5")
    expected = bw.load("m").transform(bw.read("hosts.csv", bag="host", drop="kind").bags)
    np.testing.assert_array_equal(pd.read_parquet("e.parquet").iloc[:, 1:], expected)


def test_neighbors_of_one_bag(cli, family):
    found = table(cli("neighbors hosts.csv --bag host --drop kind --query 006 -k 3 --save m").out)
    assert found["rank"].tolist() == [1, 2, 3]
    assert (found["neighbor"].astype(int) % 4 == 2).all()
    assert "006" not in found["neighbor"].tolist()
    assert (
        cli("neighbors hosts.csv --using m --query 006 --json").json["neighbors"][0]["neighbor"]
        == "006"
    )
    assert "no bag '6'" in cli("neighbors hosts.csv --bag host --query 6", status=1).err
