"""Tables as people save and type them."""

import gzip
import io
import json
import sys

import numpy as np
import pandas as pd
import pytest
from file_formats import lists
from scipy import sparse

import bagwise as bw

CLEAN = "bag,size,dose,label\n007,1200.5,3,yes\n7,0.25,4,no\n007,-2.5,,yes\nZoë,8,1000,no\n"
BAGS = [[[1200.5, 3], [-2.5, np.nan]], [[0.25, 4]], [[8, 1000]]]
HEADER, *ROWS = CLEAN.splitlines()
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def read(content, **options):
    content = content.encode() if isinstance(content, str) else content
    return bw.read(io.BytesIO(content), **{"bag": "bag", "label": "label"} | options)


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",,", ",NA,").replace(",", "   "),
    "decimal commas": EUROPEAN,
    "separator declared": "sep=;\n" + EUROPEAN,
    "thousands": CLEAN.replace("1200.5", '"1,200.5"').replace("1000", '"1,000"'),
    "thousands with points": EUROPEAN.replace("1200", "1.200").replace("1000", "1.000"),
    "thousands with spaces": EUROPEAN.replace("1200", "1\xa0200"),
    "money": CLEAN.replace("1200.5", '"$1,200.50"').replace("-2.5", "($2.50)"),
    "percent": CLEAN.replace("0.25", "25%"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "mixed line ends": f"{HEADER}\r\n{ROWS[0]}\r{ROWS[1]}\n{ROWS[2]}\r\n{ROWS[3]}",
    "empty rows": "\n\n" + CLEAN.replace("no\n", "no\n\n,,,\n  \n"),
    "title": "Doses by bag, 2024\n\n" + CLEAN,
    "padded title": "Study,,,\r\nSaved by,Ann,,\r\n,,,\r\n" + CLEAN,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on rows": CLEAN.replace("s\n", "s,\n").replace("o\n", "o,\n"),
    "trailing separator on some rows": CLEAN.replace("no\n", "no,\n"),
    "total": CLEAN + "Total,1206.25,1007,\n",
    "subtotals": CLEAN.replace("\nZoë", "\n007 Total,1198,3,\nZoë") + "Grand Total,1206,1007,\n",
    "note": CLEAN + "\nSource: the lab book\n",
    "padded note": CLEAN + "Source: the lab book,,,\n",
    "header repeated": "\n".join([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace("yes", ' "yes"'),
    "names in capitals": CLEAN.replace("bag", "BAG").replace("label", "Label "),
    "labels in capitals": CLEAN.replace(",,yes", ",,YES "),
    "row names from R": "\n".join([HEADER, *(f"{at + 1},{row}" for at, row in enumerate(ROWS))]),
    **{word: CLEAN.replace(",,", f",{word},") for word in ("NA", "n/a", "?", "-", "#N/A", "None")},
}


@pytest.mark.parametrize("form", SAVED)
def test_every_saved_form_gives_the_same_bags(form):
    data = read(SAVED[form])
    np.testing.assert_equal(lists(data), BAGS)
    assert data.bags.ids.tolist() == ["007", "7", "Zoë"]
    assert data.bags.columns == ("size", "dose")
    assert data.y.tolist() == ["yes", "no", "no"]
    assert data.rows.tolist() == [0, 2, 1, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "header but no rows"),
        (CLEAN[:-9], "truncated: line 5 ends after 2 of 4"),
        (gzip.compress(CLEAN.encode())[:-12], "truncated: its gzip"),
        (b"%PDF-1.4\n", "is a PDF"),
        (b"\x80\x04\x95", "pickle"),
        ("<!DOCTYPE html><html>", "web page"),
        (bytes(range(200)), "is not text"),
        (CLEAN.replace("0.25", "small"), "line 3: column 'size' holds numbers.*'small'"),
        ("Title\n\n" + CLEAN.replace("0.25", "<0.1"), "line 5: column 'size'"),
        (CLEAN.replace("0.25", "0,25"), "line 3: the row has 5 cell"),
        (CLEAN.replace("0.25,", ""), "line 3: the row has 3 cell"),
        (CLEAN.replace("0.25", '"0,25"'), "line 3.*one decimal mark"),
        (CLEAN.replace("4,no", '4,"no'), "line 3: a cell opens a quote"),
        (CLEAN.replace(",yes", ',"yes'), "line 2: a cell opens a quote"),
        (CLEAN.replace("dose", "size"), "more than one column called 'size'"),
        (CLEAN.replace("bag", "bags"), "no column 'bag' for `bag=`. Did you mean 'bags'"),
        ("bag;x;label\na;1.234;1\nb;17;0\n", "line 2: '1.234'.*decimal="),
        ('bag,x,label\na,"1,234",1\nb,17,0\n', "line 2: '1,234'.*decimal="),
        ("bag,x,label\na,01/02/2024,1\nb,03/02/2024,0\n", "line 2.*dates="),
        ("bag,x,label\na,1,1\n,2,\n,3,\nb,4,0\n,5,\n", "line 3.*fill it down"),
    ],
)
def test_a_fault_is_named_with_its_place(content, message):
    with pytest.raises(bw.InputError, match=message):
        read(content)


def test_options_settle_what_a_file_leaves_open():
    doubtful = "bag;x;label\na;1.234;1\nb;17;0\n"
    assert lists(read(doubtful, decimal=",")) == [[[1234]], [[17]]]
    assert lists(read(doubtful, decimal=".")) == [[[1.234]], [[17]]]
    worded = read(CLEAN.replace("0.25", "small"), text="size")
    assert worded.bags[1] == [{"dose": 4, "size": "small"}]
    assert read("bag,x,label\na,01/02/2024,1\n", dates="mdy").bags[0] == [{"x": "2024-01-02"}]


@pytest.mark.parametrize("day", ["31/01/2024", "1/31/24", "31.01.2024", "2024/1/31", "31 Jan 2024"])
def test_dates_are_the_same_in_any_spelling(day):
    content = f"bag,seen,x,label\na,{day},1,1\n"
    assert read(content).bags[0] == [{"x": 1, "seen": "2024-01-31"}]
    assert read(content, time="seen").times.tolist() == [[1706659200, 1706659200]]


def test_what_changes_late_in_a_long_file_is_still_read_right():
    start = "bag;x;n;label\n" + "a;1;2;1\n" * 20_000
    data = read((start + "é;1,5;1.234;0\n").encode("cp1252"))
    assert (data.bags.ids[1], lists(data)[1]) == ("é", [[1.5, 1234]])
    with pytest.raises(bw.InputError, match="line 20,002: column 'x'"):
        read(start + "b;oops;2;0\n")


def test_rows_without_an_id_and_bags_without_a_label_are_accounted_for():
    data = read(CLEAN + ",5,5,no\nnew,1,1,\nnew,2,2,NA\n")
    assert data.y.tolist() == ["yes", "no", "no", None]
    assert data.rows.tolist() == [0, 2, 1, 3, 5, 6]
    assert "1 row(s) with no id in column 'bag', the first on line 6" in data.notes[0]
    assert "1 bag(s) have no label: 'new'" in data.notes[1]


def test_words_that_only_look_missing_or_like_totals_are_kept():
    data = read("bag,x,label\nDE,1,None\nNA,2,Mild\nFR,4,Mild\nUS,8,Severe\n")
    assert (data.bags.ids[1], data.y[0]) == ("NA", "None")
    assert read("bag,x,label\na,1,+\nb,2,-\n").y.tolist() == ["+", "-"]
    assert read("bag,x,label\nShell,1,0\nBP,5,1\nTotal,2,1\n").bags.ids[-1] == "Total"


def test_text_passes_through_without_credentials():
    content = 'bag,url,note,ip,label\na,http://ann:s3cret@x.org/p,"two\nlines",192.168.100.200,1\n'
    expected = {"url": "http://x.org/p", "note": "two\nlines", "ip": "192.168.100.200"}
    assert read(content).bags[0] == [expected]


def test_several_bag_columns_nest():
    data = read("p,s,x,label\na,1,1,1\nb,1,2,0\na,2,3,1\na,1,4,1\n", bag=["p", "s"])
    assert data.bags.root.to_python() == [[[[1], [4]], [[3]]], [[[2]]]]
    assert data.rows.tolist() == [0, 3, 2, 1]


def test_a_table_may_have_a_row_for_each_bag():
    content = "key,url,label\nk1,a.org/x,1\nk2,b.org/y,0\n"
    data = read(content, bag=None, id="key")
    assert data.bags.single
    assert (data.bags.ids.tolist(), data.bags[1]) == (["k1", "k2"], {"url": "b.org/y"})
    with pytest.raises(bw.InputError, match=r"line 3: the id 'k1' comes a second time.*bag="):
        read(content.replace("k2", "k1"), bag=None, id="key")


@pytest.mark.parametrize("name", ["patient", "z"])
def test_a_forgotten_bag_column_is_suggested(name):
    rng = np.random.default_rng(0)
    owner = rng.permutation(np.repeat(np.arange(20), 3))
    frame = pd.DataFrame({"x": rng.normal(size=60), name: owner, "label": owner % 2})
    with pytest.raises(bw.InputError, match=f"bag='{name}'.*single=True"):
        bw.read(frame, label="label")
    assert len(bw.read(frame, label="label", single=True, group="none").bags) == 60
    assert bw.read(frame, bag=name).likely_labels == ("label",)


def test_new_data_is_read_as_the_training_data_was():
    trained = read("bag,Size,grade,label\na,1.5,low,1\nb,2.5,high,0\nb,2.5,3,0\n")
    options = json.loads(json.dumps(trained.options))
    new = bw.read(
        io.StringIO("GRADE,extra,size,Bag\n3,1,9,c\n3,x,8,c\n"), **options, for_model=True
    )
    assert new.bags[0] == [{"Size": 9, "grade": "3"}, {"Size": 8, "grade": "3"}]
    assert new.y is None


def test_a_header_of_wavelengths_is_not_taken_for_data():
    with pytest.raises(bw.InputError, match="bag='bag'"):
        bw.read(io.StringIO("label,bag,400,410,420\npos,a,3,2,1\npos,a,1,5,2\nneg,b,7,1,4\n"))


def test_a_lone_column_is_not_split():
    data = bw.read(io.StringIO("url\n" + "a.org/p;q=1\n" * 9), text="url", for_model=True)
    assert data.bags.root.child.to_python() == [{"url": "a.org/p;q=1"}] * 9


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAVED["gzip"])))
    np.testing.assert_equal(lists(bw.read("-", bag="bag", label="label")), BAGS)


def test_a_missing_file_suggests_the_nearest(tmp_path):
    (tmp_path / "doses.csv").write_text(CLEAN)
    with pytest.raises(bw.InputError, match=r"Did you mean 'doses\.csv'"):
        bw.read(tmp_path / "dose.csv")


def test_a_wide_table_of_zeros_becomes_sparse():
    values = np.eye(60)[::-1] * 0.5
    frame = pd.DataFrame(values).add_prefix("w").assign(bag=np.arange(60) % 2, label=1)
    read_back = read(frame.to_csv(index=False)).bags.values
    assert sparse.issparse(read_back)
    np.testing.assert_equal(read_back.toarray(), np.vstack([values[::2], values[1::2]]))


@pytest.mark.parametrize("title", ["", "Doses\n"])
def test_a_saved_index_beside_one_column_is_no_title(title):
    data = bw.read(io.StringIO(f"{title},x\n0,1.5\n1,2.5\n2,4.5\n"), single=True)
    assert data.bags.values.tolist() == [[1.5], [2.5], [4.5]]
