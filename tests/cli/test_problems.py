"""What the commands do with bags that a saved model cannot judge."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet
from samples import varied_records

FIT = "fit cells.csv --bag sample --label diagnosis --model mi-kernel -o m"
QUICK = "--model rie --param steps=5"


def read(text):
    return pd.read_csv(io.StringIO(text), dtype=str)


@pytest.fixture
def flawed(cli, cells):
    """`new.csv`: sample 003 has no value, and 005 is unusual."""
    cells.loc[cells["sample"] == "003", list("abc")] = np.nan
    cells.loc[cells["sample"] == "005", "b"] += 500
    cells.to_csv("new.csv", index=False)
    return cells


def test_predict_leaves_an_unusable_bag_empty_and_scores_the_rest(cli, flawed):
    cli(FIT)
    before = read(cli("predict m cells.csv").out).set_index("bag")
    ran = cli("predict m new.csv --instances rows.csv --explain --report page.html")
    after = read(ran.out).set_index("bag")
    assert "problem" not in before
    assert after["problem"].dropna().sort_index().tolist() == [
        "no usable value, as all of the model's columns are missing",
        "values far from those of training in 'b'",
    ]
    assert after.loc["003", before.columns].isna().all()
    assert after.loc["005"].notna().all()
    assert after.drop(["003", "005"], axis=0)[before.columns].equals(before.drop(["003", "005"]))
    assert "'003'" in ran.err

    rows = read(Path("rows.csv").read_text())
    assert rows["bag"].tolist() == flawed["sample"].tolist()
    assert rows["probability_tumour"].isna().equals(rows["bag"] == "003")
    assert rows["problem"].notna().equals(rows["bag"].isin(["003", "005"]))
    page = Path("page.html").read_text()
    assert "<b>003</b> has no prediction" in page
    assert '<th scope="row">003' not in page
    assert '<th scope="row">005' in page

    forced = read(cli("predict m new.csv --force").out).set_index("bag")
    assert forced.loc["003"].notna().all()


def test_predict_stops_at_another_unit_unless_forced(cli, cells):
    cli(FIT)
    cells.assign(c=cells["c"] * 1000).to_csv("new.csv", index=False)
    error = cli("predict m new.csv -o out.csv", status=1).err
    assert "in 'c'." in error
    assert "--force" in error
    assert not Path("out.csv").exists()
    assert read(cli("predict m new.csv --force").out).notna().all(axis=None)


def test_a_call_with_no_usable_bag(cli, flawed):
    cli(FIT)
    flawed[flawed["sample"] == "003"].to_csv("one.csv", index=False)
    assert read(cli("predict m one.csv --report page.html").out)["prediction"].isna().all()
    assert "No bag has a usable value" in Path("page.html").read_text()
    flawed.assign(a=np.nan, b=np.nan, c=np.nan).to_csv("all.csv", index=False)
    assert "'a', 'b', 'c'" in cli("predict m all.csv", status=1).err


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_whole_numbers_stay_whole_beside_an_empty_cell(cli, suffix):
    records, y = varied_records()
    lines = [json.dumps(record | {"y": int(k)}) for record, k in zip(records, y, strict=True)]
    Path("known.jsonl").write_text("\n".join(lines))
    Path("new.jsonl").write_text("\n".join([lines[0], '{"foo": [1, 2]}', lines[1]]))
    cli(f"fit known.jsonl --label y {QUICK} -o m")
    cli(f"predict m new.jsonl -o out.{suffix} --instances items.csv")
    if suffix == "parquet":
        found = list(map(json.dumps, parquet.read_table("out.parquet")["prediction"].to_pylist()))
    elif suffix == "csv":
        found = read(Path("out.csv").read_text())["prediction"].fillna("null")
    else:
        lines = Path("out.jsonl").read_text().splitlines()
        found = [json.dumps(json.loads(line)["prediction"]) for line in lines]
    assert found[1] == "null"
    assert {found[0], found[2]} <= {"0", "1"}


@pytest.mark.parametrize(
    ("command", "column"), [("embed", "e0"), ("cluster", "cluster"), ("neighbors", "neighbor")]
)
def test_the_other_commands_that_apply_a_model(cli, flawed, command, column):
    cli(f"{command} cells.csv --bag sample --drop diagnosis --loss mean --save m")
    report = "--report page.html" * (command == "cluster")
    table = read(cli(f"{command} new.csv --using m {report}").out)
    assert table[column].isna().equals(table["bag"] == "003")
    assert table["problem"].notna().equals(table["bag"].isin(["003", "005"]))
    cli(f"{command} new.csv --using m --json")
    flawed.assign(a=np.nan).to_csv("lost.csv", index=False)
    assert "no value in 'a'" in cli(f"{command} lost.csv --using m", status=1).err
    assert read(cli(f"{command} lost.csv --using m --force").out)[column].notna().all()


def test_inspect_and_evaluate_name_blank_slides(cli):
    Path("slides").mkdir()
    rng = np.random.default_rng(0)
    for at, factor in enumerate([np.nan, 0, *[1] * 10]):
        np.save(f"slides/s{at}.npy", rng.normal(size=(30, 8)) * factor)
    pd.DataFrame({"slide_id": [f"s{at}" for at in range(12)], "y": [0, 1] * 6}).to_csv("y.csv")
    data = "slides --labels y.csv --label y"
    for text in (cli(f"inspect {data}").out, cli(f"evaluate {data} {QUICK} --folds 2").err):
        assert "only NaN: 's0'" in text
        assert "never written: 's1'" in text
