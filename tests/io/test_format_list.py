"""A format is a reader and one entry in the list."""

import io

import file_formats
import pandas as pd
import pyarrow as pa
import pytest
from file_formats import random_bags
from slide_samples import slides, write_cohort

import bagwise as bw
from bagwise.io import formats
from bagwise.io.detect import TableFormat, text
from bagwise.io.source import HEAD_BYTES, Source
from bagwise.io.table.table import Table
from bagwise.io.write import check_output

ROWS = pd.DataFrame({"pot": ["a", "b", "a"], "x": [0.5, 1.5, 2.5]})


def read_toy(source):
    """After the line TOY, each line is a column: its name, and then its cells."""
    lines = [line.split() for _, line in source.lines()][1:]
    return Table(source.name, "toy", {name: pa.array(cells) for name, *cells in lines})


@pytest.fixture
def toy(monkeypatch):
    entry = TableFormat("toy", f"{__name__}:read_toy", text("TOY\n"), sidecars=(".key",))
    monkeypatch.setattr(formats, "FORMATS", [entry, *formats.FORMATS])


def test_one_entry_makes_a_format_of_data_and_of_labels(toy, tmp_path):
    (path := tmp_path / "pots").write_text("TOY\npot a b a\nx 0.5 1.5 2.5\nhot 1 0 1\n", "utf-16")
    data = bw.read(path, bag="pot", label="hot")
    assert (data.format, data.y.tolist()) == ("toy", [1, 0])
    assert data.bags[0].tolist() == [[0.5], [2.5]]
    path.write_text("TOY\npot b a\nhot yes no\n")
    assert bw.read(ROWS, bag="pot", labels=path).y.tolist() == ["no", "yes"]


def test_an_entry_guards_its_sidecar_files(toy, tmp_path):
    for name in ("pots.toy", "pots.key"):
        (tmp_path / name).write_text("TOY\npot a b\n")
    (tmp_path / "pots.csv").write_text("bag,prediction\na,1\n")
    check_output(tmp_path / "pots.csv", [tmp_path / "pots.toy"])
    with pytest.raises(bw.InputError, match="would replace the input"):
        check_output(tmp_path / "pots.key", [tmp_path / "pots.toy"])


def test_no_file_of_miproblems_is_overwritten(tmp_path):
    path = file_formats.miproblems(tmp_path, *random_bags(0))
    with pytest.raises(bw.InputError, match="would replace the input"):
        check_output(tmp_path / "labels.csv", [path])


def test_every_reader_in_the_list_can_be_imported():
    assert all(callable(format.import_reader()) for format in formats.FORMATS)


@pytest.mark.parametrize(
    "labels",
    [
        lambda: pd.DataFrame({"pot": ["b", "a"], "hot": [0, 1]}),
        lambda: io.StringIO("name,hot\nb,0\na,1\n"),
        lambda: io.StringIO("@attribute pot string\n@attribute hot {0,1}\n@data\nb,0\na,1\n"),
    ],
    ids=["DataFrame", "stream", "ARFF"],
)
def test_any_one_table_can_hold_the_labels(labels):
    assert bw.read(ROWS, bag="pot", labels=labels()).y.tolist() == [1, 0]


def test_what_is_not_one_table_cannot_hold_the_labels(tmp_path):
    with pytest.raises(bw.InputError, match="not a table, but a folder"):
        bw.read(ROWS, bag="pot", labels=tmp_path)
    with pytest.raises(bw.InputError, match="not a table, but svmlight"):
        bw.read(ROWS, bag="pot", labels=file_formats.svmlight(tmp_path, *random_bags(0)))
    with pytest.raises(bw.InputError, match=r"Expected a path.* got int"):
        bw.read(3)


def test_the_column_of_slides_is_told_from_patients_with_the_same_numbers(tmp_path):
    features, table = slides(6)
    features = {str(at + 1): x for at, x in enumerate(features.values())}
    table = table.assign(case_id=[6, 5, 4, 3, 2, 1], slide_id=list(features))
    table["file"] = "scans/" + table["slide_id"] + ".svs"
    folder, options = write_cohort(tmp_path, "npy", features, table)
    data = bw.read(folder, labels=table, label="label")
    assert (data.y.tolist(), data.groups.tolist()) == (table["label"].tolist(), list("654321"))
    table["file"] = table["file"][::-1].to_numpy()
    with pytest.raises(bw.InputError, match="could be in any of the columns"):
        bw.read(folder, labels=table, label="label")
    assert bw.read(folder, **options, id="slide_id").y.tolist() == table["label"].tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_source_gives_one_text_however_it_was_saved(encoding, end):
    source = Source("a", data=f"Zoë{end}{end} 5 € {end}".encode(encoding))
    assert source.text() == source.utf8().decode() == "Zoë\n\n 5 € \n"
    assert list(source.lines()) == [(1, "Zoë"), (3, "5 €")]
    long = Source("a", data=(f"éé€{end}" * HEAD_BYTES).encode(encoding))
    assert set(long.text(HEAD_BYTES).split("\n")[:-1]) == {"éé€"}


def test_a_file_is_recognised_although_its_first_row_is_very_long():
    pairs = " ".join(f"{index}:1" for index in range(1, HEAD_BYTES))
    assert bw.read(io.StringIO(f"# a comment\n0:a:1 {pairs}\n1:b:0 1:1\n")).format == "svmlight"
