"""Credentials in pairs and inside strings reach no bag, model, report or message."""

import json
import pickle
from urllib.parse import quote

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from typer.testing import CliRunner

import bagwise as bw
from bagwise.cli.app import app
from bagwise.data.convert import as_bags
from bagwise.data.credentials import scrub
from bagwise.preprocessing.schema import Schema

S = "Zq7HIDDEN"
PAIRS = [
    [{"name": "Cookie", "value": f"theme={S}"}, {"name": "Accept", "value": "kept"}],
    [{"Key": "X-Api-Key", "Value": S, "type": "kept"}],
    [{"key": "token", "value": S, "disabled": False}],
    [{"value": [S], "header": "Authorization"}],
    [{"ParameterKey": "DBPassword", "ParameterValue": S}],
    [{"name": "AWS_SECRET_ACCESS_KEY", "value": S}, {"name": "SECRET_KEY", "value": S}],
    [{"name": "connect.sid", "value": S}, {"k": "API key", "v": S}],
    [["Authorization", S], ["Accept", "kept"]],
    [("Set-Cookie", S)],
    [{"Name": "/prod/db/password", "Value": S}],
    ["Host", "kept", "Proxy-Authorization", S],
    {"password": {"old": S}},
]
STRINGS = [
    json.dumps({"user": "kept", "password": f'a"{S}'}),
    json.dumps({"a": {"credentials": {"id": S, "more": [S]}}, "b": "kept"}),
    json.dumps({"body": json.dumps({"access_token": S, "b": "kept"})}),
    json.dumps([{"name": "Cookie", "value": S}, {"name": "Accept", "value": "kept"}]),
    json.dumps([{"value": S, "name": "Cookie"}, {"value": "kept", "name": "Accept"}]),
    json.dumps([["Authorization", S], ["Accept", "kept"]]),
    str({"b": "kept", "client_secret": S}),
    f'kept, cut short: {{"password": "{S}',
    "kept=" + quote(json.dumps({"password": S})),
    f"a=kept&password={S}",
    f"user%5Bpassword%5D={S}&a=kept",
    f"session={S}; theme=kept; sid={S}",
    f"GET / HTTP/1.1\r\nCookie: a={S}; b={S}\r\nHost: kept\r\nx-api-key:{S}\r\n",
    f"Authorization: Digest response={S}\nkept",
    f"login with password: {S} was kept",
    f"curl -H 'X-Auth-Token: {S}' kept",
    f'--x\r\nContent-Disposition: form-data; name="password"\r\n\r\n{S}\r\n--x kept',
    f'<a><wsse:Password Type="t">{S}</wsse:Password><b>kept</b></a>',
]


@pytest.mark.parametrize("text", STRINGS)
def test_a_string_loses_its_credentials_and_nothing_else(text):
    (cleaned,) = scrub(pa.array([text])).to_pylist()
    assert "HIDDEN" not in cleaned
    assert "kept" in cleaned


@pytest.mark.parametrize("value", PAIRS)
def test_a_pair_loses_its_value(value):
    records = [{"h": value, "x": at} for at in (1.5, 2.5, 3.5)]
    assert b"hidden" not in pickle.dumps(Schema.fit(as_bags(records))).lower()
    read = str(bw.read(records).bags[0])
    assert "HIDDEN" not in read
    assert ("kept" in read) == ("kept" in str(value))


@pytest.mark.parametrize(
    "value",
    [
        ["cookie", "milk"],
        ["reset", "my", "password", "please"],
        {"name": "cookie", "value": 2.5},
        {"name": "passenger", "value": "Ann"},
        {"word": "token", "value": "noun"},
        {"label": "pass", "value": "good"},
        {"name": "Cookie", "text": "a story about a dog"},
        "Test pass: yes",
        '{"n_token": 5, "has_password": true, "author": "Ann", "monkey": "Bob"}',
        "the key: a door",
        "https://example.org/token:1?author=ann",
    ],
)
def test_ordinary_values_stay(value):
    assert as_bags([{"h": value}])[0] == {"h": value}


def test_a_long_table_loses_the_values_of_secret_names(tmp_path):
    rows = [("Authorization", S), ("size", "1.5"), ("age", "2.5"), ("width", "4"), ("depth", "7")]
    frame = pd.DataFrame(
        [(bag, *row) for bag in "abcd" for row in rows], columns=["bag", "header_name", "value"]
    )
    frame.to_csv(tmp_path / "a.csv", index=False)
    for bags in (
        bw.Bags.from_table(frame, "bag"),
        bw.read(frame, bag="bag").bags,
        bw.read(tmp_path / "a.csv", bag="bag").bags,
        bw.read(tmp_path / "a.csv", bag="bag", for_model=True).bags,
    ):
        values = [row["value"] for row in bags.root.child.to_python()[:2]]
        assert pd.isna(values[0])
        assert float(values[1]) == 1.5


@pytest.mark.parametrize("values", [[1200, 1500], ["1,200.5", "2.5"], [0.123456789, 1e-9]])
def test_the_price_of_a_cookie_is_no_credential(values):
    frame = pd.DataFrame({"bag": 1, "item_name": ["cookie", "key"], "value": values})
    for given in (frame, frame.astype(str)):
        assert not np.isnan(bw.read(given, bag="bag").bags.root.child.numbers.values).any()


def test_no_command_writes_a_credential(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fields = {f"f{at}": value for at, value in enumerate([*PAIRS, *STRINGS])}
    records = [{**fields, "x": at % 2 + at / 50, "y": at % 2} for at in range(20)]
    (tmp_path / "a.json").write_text(json.dumps(records))
    for line in ("inspect a.json", "fit a.json --label y -o m", "predict m a.json --report r.html"):
        result = CliRunner().invoke(app, line.split())
        assert result.exit_code == 0, result.output
        assert S.lower() not in result.output.lower()
    for name in ("m", "r.html"):
        assert S.lower().encode() not in (tmp_path / name).read_bytes().lower()
