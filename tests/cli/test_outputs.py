"""An output replaces an earlier output of its own kind, and nothing else."""

import gzip
import os
from pathlib import Path

import pandas as pd
import pytest
from every_estimator import named
from samples import planted_bags

import bagwise as bw
from bagwise.io.write import write_table

CELLS = "cells.csv --bag sample --label diagnosis"
QUICK = "--loss mean"
WRITERS = {
    f"fit {CELLS} --model mi-vlad -o": "out",
    f"cluster {CELLS} {QUICK} --save": "out",
    "predict model cells.csv -o": "out.csv",
    "predict model cells.csv --instances": "out.tsv",
    "predict model cells.csv --explain --instances": "out.parquet",
    "predict model cells.csv --report": "out.html",
    f"evaluate {CELLS} --model mi-vlad --predictions": "out.csv.gz",
    f"embed {CELLS} {QUICK} -o": "out.jsonl",
    f"cluster {CELLS} {QUICK} -o": "out.csv",
    f"neighbors {CELLS} {QUICK} -o": "out.ndjson.gz",
}


@pytest.fixture
def model(cli, cells):
    cli(f"fit {CELLS} --model mi-vlad -o model")
    return Path("model")


def forbid_work(monkeypatch):
    monkeypatch.setattr("bagwise.cli.files.read_data", lambda *_, **__: pytest.fail("started"))


@pytest.mark.parametrize(("command", "name"), WRITERS.items())
def test_an_output_replaces_only_a_writable_file_of_its_kind(
    cli, model, monkeypatch, command, name
):
    path = Path(name)
    path.touch()
    cli(f"{command} {name}")
    cli(f"{command} {name}")
    own = path.read_bytes()
    forbid_work(monkeypatch)
    others = [
        b"bag,prediction_date,y\n1,2,3\n",
        b'{"bag": 1, "x": 2}\n',
        b"[1]\n",
        gzip.compress(b"bag,instance,x\n1,2,3\n"),
        pd.DataFrame({"bag": [1], "e0": [2], "y": [3]}).to_parquet(),
        b"<!doctype html><title>Mine</title>",
        bytes(range(256)),
        b"bag,prediction\n1,2\n" if name == "out" else model.read_bytes(),
    ]
    for content in others:
        path.write_bytes(content)
        assert "delete that file first" in cli(f"{command} {name}", status=1).err
        assert path.read_bytes() == content
    path.write_bytes(own)
    path.chmod(0o444)
    assert "read-only" in cli(f"{command} {name}", status=1).err


def test_a_link_is_judged_by_the_file_that_it_leads_to(cli, model):
    Path("mine.csv").write_text("bag,x\n1,2\n")
    Path("soft.csv").symlink_to("mine.csv")
    Path("hard.csv").hardlink_to("mine.csv")
    Path("loop.csv").symlink_to("loop.csv")
    os.mkfifo("pipe.csv")
    for name, message in {
        "soft.csv": "leads to",
        "hard.csv": "is not a .csv table of bagwise's results",
        "loop.csv": "not an ordinary file",
        "pipe.csv": "not an ordinary file",
    }.items():
        assert message in cli(f"predict model cells.csv -o {name}", status=1).err
    assert Path("mine.csv").read_text() == "bag,x\n1,2\n"
    Path("latest.csv").symlink_to("first.csv")
    for _ in range(2):
        cli("predict model cells.csv -o latest.csv")
    assert Path("latest.csv").is_symlink()
    assert len(pd.read_csv("first.csv")) == 40


def test_results_in_another_format_are_kept(tmp_path):
    results = pd.DataFrame({"bag": [1], "prediction": [2]})
    write_table(results, tmp_path / "a.tsv")
    (tmp_path / "a.tsv").rename(tmp_path / "a.csv")
    with pytest.raises(bw.InputError, match=r"not a \.csv table"):
        write_table(results, tmp_path / "a.csv")


def test_save_replaces_only_a_writable_model(tmp_path):
    fitted, path = named("mi-vlad").fit(*planted_bags()), tmp_path / "m"
    path.write_text("notes")
    with pytest.raises(bw.InputError, match="not a bagwise model"):
        fitted.save(path)
    path.write_bytes((Path(__file__).parents[1] / "model_files/v1/flat-mind.bagwise").read_bytes())
    fitted.save(path)
    assert type(bw.load(path)) is type(fitted)
    path.chmod(0o400)
    with pytest.raises(bw.InputError, match="read-only"):
        fitted.save(path)


@pytest.mark.parametrize("name", ["rie.csv", "rie.md", "rie-ranks.svg", "rie-loss-fox.svg"])
def test_a_benchmark_refuses_a_folder_with_a_users_file(cli, monkeypatch, name):
    monkeypatch.setattr("bagwise.datasets.load", lambda _: pytest.fail("started"))
    Path(name).write_text("# Mine\n")
    assert name in cli("benchmark rie --sets fox -o .", status=1).err
    assert Path(name).read_text() == "# Mine\n"


def test_the_demo_keeps_a_users_page(cli):
    Path("bagwise-demo.html").write_text("<p>Mine")
    assert "not a bagwise report" in cli("demo", status=1).err


def test_commands_say_when_a_model_holds_training_data(cli, cells):
    assert "every training instance" in cli(f"fit {CELLS} --model mind -o m").err
    assert "embedding of every training bag" in cli(f"neighbors {CELLS} {QUICK} --save m").err
    assert "holds" not in cli(f"cluster {CELLS} {QUICK} --save m").err


@pytest.mark.parametrize(
    "columns",
    [
        "bag,prediction",
        "bag,prediction_a,prediction_b,probability_a,probability_b",
        "bag,instance,slide,x,y,prediction,contribution",
        "bag,instance,row,contribution_a",
    ],
)
def test_results_of_every_task_and_layout_are_known(tmp_path, columns):
    results = pd.DataFrame(1, [0], columns.split(","))
    write_table(results, tmp_path / "a.csv")
    write_table(results + 1, tmp_path / "a.csv")
    assert pd.read_csv(tmp_path / "a.csv")["bag"].tolist() == [2]


def test_a_models_name_does_not_decide_what_it_may_replace(cli, model, monkeypatch):
    cli("predict model cells.csv -o results.csv")
    model.rename("model.csv")
    cli(f"fit {CELLS} --model mi-vlad -o model.csv")
    forbid_work(monkeypatch)
    assert "not a bagwise model" in cli(f"fit {CELLS} -o results.csv", status=1).err
