import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bagwise as bw

CELLS = "cells.csv --bag sample --label diagnosis"
QUICK = "--model rie --param steps=60 --param members=1"


def table(path):
    return pd.read_csv(path, dtype={"bag": str, "slide": str})


def test_inspect_counts_what_a_model_would_get(cli, cells):
    cells.assign(ward=cells["diagnosis"].str[0]).to_csv("cells.csv")
    facts = cli(f"inspect {CELLS} --json").json
    assert (facts["bags"], facts["instances"], facts["features"]) == (40, len(cells), 4)
    assert (facts["classes"], facts["positive"]) == ({"normal": 20, "tumour": 20}, "tumour")
    assert "Unnamed: 0" in facts["left_out"]
    assert "Possible leak: The feature 'ward'" in cli(f"inspect {CELLS}").out
    facts = cli(f"inspect {CELLS} --kind ward=drop --json").json
    assert (facts["features"], facts["leaks"]) == (3, [])


def test_inspect_reads_standard_input_and_suggests_the_label(cli, cells, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("cells.csv").read_bytes())))
    assert re.search(r"likely --label +'diagnosis'", cli("inspect - --bag sample").out)


def test_only_columns_that_no_option_named_are_announced_as_left_out(cli, cells):
    cells.to_csv("cells.csv")
    line = f"fit cells.csv --bag SAMPLE --label Diagnosis --drop c {QUICK} --param steps=2 -o m"
    assert "Not features: 'Unnamed: 0'. " in cli(line).err


def test_evaluate_gives_the_librarys_scores(cli, cells):
    ran = cli(f"evaluate {CELLS} {QUICK} --folds 4 --seed 3 --json --predictions folds.csv")
    data = bw.read("cells.csv", bag="sample", label="diagnosis")
    model = bw.make_model("rie", steps=60, members=1)
    result = bw.cross_validate(model, data.bags, data.y, cv=4, random_state=3)
    assert ran.json["roc_auc"] == pytest.approx(result.scores["roc_auc"].mean())
    assert ran.json["accuracy"] > 0.7
    assert ran.json["baseline"]["accuracy"] == 0.5
    assert "'tumour' is positive" in ran.err
    assert table("folds.csv")["bag"].tolist() == data.bags.ids.tolist()


def test_evaluate_compares_models_and_writes_the_report(cli, cells):
    ran = cli(f"evaluate {CELLS} {QUICK} --model attention --folds 3 --by roc_auc --report r.html")
    assert "has the best ROC AUC" in ran.out
    assert "Friedman" in ran.out
    assert "attention" in Path("r.html").read_text()


@pytest.mark.parametrize(
    ("option", "how"),
    [("--group patient", "20 groups"), ("--split side", "tested on 10"), ("--time day", "By time")],
)
def test_columns_decide_the_folds(cli, cells, option, how):
    number = cells["sample"].astype(int)
    columns = {
        "patient": number // 2,
        "side": np.where(number < 30, "train", "test"),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(number, "D"),
    }
    name = option.split()[1]
    cells.assign(**{name: columns[name]}).to_csv("cells.csv", index=False)
    assert how in cli(f"evaluate {CELLS} {QUICK} --param steps=2 {option} --json").json["how"]


def test_unlabelled_bags_are_not_trained_on_but_are_predicted(cli, cells):
    cells.loc[cells["sample"] == "007", "diagnosis"] = None
    cells.to_csv("cells.csv", index=False)
    ran = cli(f"fit {CELLS} {QUICK} -o m")
    assert "Left out 1 of 40 bags, which have no label: '007'" in ran.err
    assert ran.out == ""
    assert len(table(io.StringIO(cli("predict m cells.csv").out))) == 40


def test_a_model_remembers_its_reading_and_instances_keep_their_order(cli, cells):
    cli(f"fit {CELLS} {QUICK} -o m --threshold 0.2")
    cells[["c", "sample", "b", "a"]].rename(columns=str.upper).to_csv(
        "new.tsv", sep="\t", index=False
    )
    cli("predict m new.tsv -o bags.csv --instances rows.csv --explain --report p.html")
    bags, rows = table("bags.csv"), table("rows.csv")
    assert bags["bag"].tolist() == cells["sample"].unique().tolist()
    assert ((bags["prediction"] == "tumour") == (bags["probability_tumour"] >= 0.2)).all()
    assert rows["bag"].tolist() == cells["sample"].tolist()
    assert rows["probability_tumour"].corr(cells["a"]) > 0.7
    totals = rows.groupby("bag", sort=False)["contribution_tumour"].sum()
    np.testing.assert_allclose(totals + 0.5, bags["probability_tumour"], atol=1e-4)
    assert Path("p.html").stat().st_size > 1000
    assert (
        "normal"
        not in table(io.StringIO(cli("predict m new.tsv --threshold 0").out))["prediction"].tolist()
    )


def test_fit_never_sees_the_test_side_of_a_split(cli, cells):
    cells.assign(side=np.where(cells["sample"] < "030", "train", "test")).to_csv("cells.csv")
    assert "on 30 bags" in cli(f"fit {CELLS} {QUICK} --split side -o m").err


def test_numbers_and_lists_of_labels_choose_their_task(cli, cells):
    top = cells.groupby("sample")[["a", "b"]].transform("max")
    cells.assign(diagnosis=top["a"] + top["b"]).to_csv("cells.csv", index=False)
    assert "Task: regression" in cli(f"fit {CELLS} {QUICK} -o m").err
    cli("predict m cells.csv -o bags.csv --instances rows.csv")
    assert list(table("bags.csv")) == ["bag", "prediction"]
    assert "prediction" in table("rows.csv")
    lists = np.select([top["a"] > 2.5, top["b"] > 1], ["x;y", "y"], "x")
    cells.assign(diagnosis=lists).to_csv("cells.csv", index=False)
    assert "several labels a bag" in cli(f"fit {CELLS} {QUICK} -o m").err
    assert cli("predict m cells.csv").out.startswith("bag,prediction_x,prediction_y,probability_x")


def test_records_are_explained_by_path(cli):
    records = [
        {"id": f"r{n}", "y": n % 2, "parts": [{"v": 0.5}, {"v": n % 2 + n / 99}]} for n in range(20)
    ]
    Path("r.jsonl").write_text("\n".join(map(json.dumps, records)))
    cli(f"fit r.jsonl --label y --id id {QUICK} --param steps=5 -o m")
    cli("predict m r.jsonl --instances rows.csv")
    rows = table("rows.csv")
    assert {"parts[0]", "parts[1]"} <= set(rows.loc[rows["bag"] == "r3", "instance"])


def test_a_nested_table_gets_its_rows_back_in_order(cli, cells):
    cells.assign(slide=np.arange(len(cells)) % 2).to_csv("cells.csv", index=False)
    cli(f"fit {CELLS} --bag slide {QUICK} -o m")
    cli("predict m cells.csv --instances rows.csv")
    rows = table("rows.csv")
    assert rows["row"].tolist() == list(range(len(cells)))
    assert rows["bag"].tolist() == cells["sample"].tolist()
    assert rows["contribution_tumour"].corr(cells["a"]) > 0.5


def test_two_processes_give_the_same_scores(cli, cells):
    line = f"evaluate {CELLS} --model mind --folds 2 --json"
    assert cli(f"{line} --jobs 2").json["roc_auc"] == pytest.approx(cli(line).json["roc_auc"])


def test_coordinates_and_slides_follow_their_patches(cli):
    h5py = pytest.importorskip("h5py")
    Path("slides").mkdir()
    for at in range(8):
        with h5py.File(f"slides/0{at}.h5", "w") as file:
            file["features"] = np.random.default_rng(at).normal(size=(at, 4))
            file["coords"] = np.c_[np.arange(at), np.full(at, at)]
    rows = [(f"p{at // 2}", f"0{at}", at // 2 % 2) for at in range(8)]
    pd.DataFrame(rows, columns=["case_id", "slide_id", "label"]).to_csv("s.csv", index=False)
    cli(f"fit slides --labels s.csv --label label --bag case_id {QUICK} --param steps=2 -o m")
    cli("predict m slides --labels s.csv --instances rows.csv")
    patches = table("rows.csv")
    assert len(patches) == 28
    assert (patches["slide"].astype(int) == patches["y"]).all()


def test_the_demo_finds_the_digit(cli):
    ran = cli("demo --model rie")
    assert float(re.search(r"instance ROC AUC (\d\.\d+)", ran.out)[1]) > 0.9
    assert "<img" in Path("bagwise-demo.html").read_text()


def test_a_benchmarks_name_is_data(cli, shared_data):
    assert cli("inspect musk1 --json").json["classes"] == {"0": 45, "1": 47}
    assert "leave out --bag" in cli("inspect musk1 --bag x", status=1).err
    scores = cli(f"evaluate news.rec.sport.hockey {QUICK} --folds 2 --json").json
    assert scores["instance_auc"] > 0.8
