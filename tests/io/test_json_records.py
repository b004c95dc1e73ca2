import copy
import gzip
import json
import pickle

import pytest

import bagwise as bw
from bagwise.errors import InputError

RECORDS = [
    {"id": "007", "meta": {"class": "a", "site": "x"}, "tags": ["é"], "parts": [{"w": 1, "v": 2}]},
    {"id": "7", "meta": {"class": "b", "site": "x"}, "tags": [], "parts": []},
    {"id": "8", "Meta.Class": "B ", "meta": {"site": "y"}, "tags": None},
]
FEATURES = [
    {"meta": {"site": "x"}, "tags": ["é"], "parts": [{"w": 1, "v": 2}]},
    {"meta": {"site": "x"}, "tags": [], "parts": []},
    {"meta": {"site": "y"}, "tags": None},
]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "data.json"
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return bw.read(path, **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        RECORDS,
        LINES,
        LINES.replace("\n", "\r\n\r\n"),
        LINES.replace("null", "NaN"),
        LINES.encode("utf-8-sig"),
        LINES.encode("utf-16"),
        LINES.encode("cp1252"),
        gzip.compress(LINES.encode(), mtime=0),
        "".join(json.dumps(record, indent=2) for record in RECORDS),
        {"version": 2, "data": RECORDS},
        {record["id"]: record for record in RECORDS},
    ],
    ids=range(11),
)
def test_every_form_gives_the_same_bags(read, content):
    data = read(content, label="meta.class", drop="id" if "007" in repr(content)[:8] else ())
    assert list(data.bags) == FEATURES
    assert list(data.bags.ids) == ["007", "7", "8"]
    assert data.y[0] != data.y[1] == data.y[2]


def test_python_records_are_left_as_they_were():
    records = copy.deepcopy(RECORDS)
    assert list(bw.read(records, label="meta.class").bags) == FEATURES
    assert records == RECORDS


def test_one_new_record_is_not_unwrapped(read):
    options = read({"data": RECORDS}, label="meta.class").options
    assert len(read({"data": RECORDS}, **options, for_model=True).bags) == 3
    one = {"parts": [{"w": 1}, {"w": 2}]}
    assert list(read(one, **options, for_model=True).bags) == [one]


def test_roles_and_drops_are_no_features(read):
    data = read(RECORDS, label="meta.class", group="meta.site", drop=["parts[].w", "tags"])
    assert data.bags[0] == {"meta": {}, "parts": [{"v": 2}]}
    assert list(data.groups) == ["x", "x", "y"]
    assert set(data.left_out) == {"id", "meta.class", "meta.site", "parts[].w", "tags"}


def test_records_grouped_into_bags(read):
    rows = [{"who": who, "y": who == "p", "x": at} for at, who in enumerate("pqp")]
    data = read(rows, bag="who", label="y")
    assert list(data.bags) == [[{"x": 0}, {"x": 2}], [{"x": 1}]]
    assert (list(data.bags.ids), list(data.y), list(data.rows)) == (["p", "q"], [1, 0], [0, 2, 1])


def test_a_list_of_labels_is_a_matrix(read):
    data = read([{"x": 1, "y": ["b", "a"]}, {"x": 2, "y": "b"}, {"x": 3, "y": []}], label="y")
    assert data.label_names == ("a", "b")
    assert data.y.tolist() == [[1, 1], [0, 1], [0, 0]]
    assert data.options["label"] == ["y"]


def test_labels_from_a_table(read, tmp_path):
    (tmp_path / "labels.csv").write_text("id,kind\n7,u\n8,v\n007,w\n")
    assert list(read(RECORDS, labels=tmp_path / "labels.csv").y) == ["w", "u", "v"]


def test_credentials_are_never_kept(read):
    record = {"u": "https://ann:s3cret@a.example/", "login": {"Password": "s3cret"}}
    assert b"s3cret" not in pickle.dumps(read([record, record]))
    harmless = {"has_password": 1, "auth": True, "pw": 0.2, "token": "word"}
    assert read([harmless | {"password": 1234}]).bags[0] == harmless


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (LINES, {"label": "meta.clas"}, "Did you mean 'meta.class'"),
        (LINES, {"label": "meta"}, "needs a plain value"),
        (LINES, {"id": "meta.site"}, "more than one record has the id 'x'"),
        (LINES, {"bag": "parts.w"}, "'2', '3' do not have exactly one"),
        (LINES[:-9], {}, "truncated"),
        (LINES.replace('"7"', "seven"), {}, "line 2, column 8, is not valid JSON"),
        ('[{"a": 1},]', {}, "remove the comma"),
        ("[]", {}, "no records"),
        ("[" * 100_000, {}, "nested more than 32 deep"),
        ("[" * 100 + "]" * 100, {}, "nested more than 32 deep"),
    ],
    ids=range(10),
)
def test_faults_are_named(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)
