import gzip
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from traffic_logs import as_json, as_tabbed, planted_traffic

import bagwise as bw
from bagwise.errors import InputError

CONNECTIONS, FAMILIES = planted_traffic(12)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "http.log"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return bw.read(path, **options)

    return read


@pytest.fixture
def labels(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text("domain,family\n" + "".join(f"{d},{f}\n" for d, f in FAMILIES.items()))
    return path


def shown(dataset):
    return repr((list(dataset.bags.ids), list(dataset.bags)))


def test_every_form_gives_the_same_bags(read):
    connections = [*CONNECTIONS, CONNECTIONS[0] | {"uri": "/é\tb", "resp_mime_types": []}]
    tabbed = as_tabbed(connections)
    expected = read(tabbed)
    assert set(expected.bags.ids) == set(FAMILIES)
    assert expected.bags[0][0]["url"] == CONNECTIONS[0]["host"] + CONNECTIONS[0]["uri"]
    rotated = as_tabbed(connections[:9]) + as_tabbed([c | {"extra": 1} for c in connections[9:]])
    for content in (
        as_json(connections),
        gzip.compress(tabbed.encode()),
        tabbed.replace("\n", "\r\n"),
        tabbed.replace("\n", "\r"),
        tabbed.replace("\n", "\n\n"),
        tabbed.encode("utf-16"),
        tabbed.replace("\t-", "\tNONE"),
        rotated,
    ):
        assert shown(read(content)) == shown(expected)


def test_odd_hosts(read):
    odd = [
        {"host": "WWW.Bücher.example:8080"},
        {"host": "xn--bcher-kva.example."},
        {"host": None, "id.resp_h": "2001:db8::1"},
        {"host": "[2001:db8::1]:81"},
        {"host": "198.51.100.7:81"},
        {"host": "proxy", "uri": "http://a.b.example/x"},
        {"host": None, "uri": "b.example:443"},
    ]
    bags = read(as_tabbed([CONNECTIONS[0] | change for change in odd])).bags
    assert dict(zip(bags.ids, bags.sizes, strict=True)) == {
        "xn--bcher-kva.example": 2,
        "[2001:db8::1]": 2,
        "198.51.100.7": 1,
        "b.example": 2,
    }


def test_clients_are_bags_of_domains(read):
    bags = read(as_tabbed(CONNECTIONS), bag="client").bags
    mine = [c for c in CONNECTIONS if c["id.orig_h"] == bags.ids[0]]
    assert len(bags[0]) == len({c["host"].partition(".")[2] for c in mine})
    assert sum(map(len, bags[0])) == len(mine)


def test_windows_take_their_domains_labels(read, labels):
    data = read(as_tabbed(CONNECTIONS), labels=labels, window="1h", time="ts")
    domains = [name.split()[0] for name in data.bags.ids]
    assert data.bags.ids[0].endswith(" 2023-11-14T22:00:00Z")
    assert list(data.groups) == domains
    assert list(data.y) == [FAMILIES[domain] for domain in domains]
    assert (data.times[:, 0] // 3600 == data.times[:, 1] // 3600).all()
    again = read(as_json(CONNECTIONS), **data.options, for_model=True)
    assert shown(again) == shown(data)
    with pytest.raises(InputError, match="`window=` needs a length"):
        read(as_tabbed(CONNECTIONS), window="often")


def test_a_test_by_time_cuts_lasting_bags(read, labels):
    data = read(as_tabbed(CONNECTIONS), labels=labels, time="ts")
    assert data.options["window"] == "5min"
    assert np.ptp(data.times, axis=1).max() < 300


@pytest.mark.parametrize("write", [as_tabbed, as_json])
def test_credentials_are_never_kept(read, write):
    secrets = {
        "username": "s3cret-user",
        "password": "s3cret",
        "uri": "/in?token=s3cret",
        "host": "ann:s3cret@a.example",
        "referrer": "http://ann:s3cret@b.example/",
        "client_header_values": "s3cret",
    }
    log = write([connection | secrets for connection in CONNECTIONS])
    data = read(log)
    assert b"s3cret" not in pickle.dumps(data)
    assert data.left_out["password"] == "holds credentials"
    with pytest.raises(InputError, match="credentials"):
        read(log, keep="password")


def test_faults_are_named(read):
    log = as_tabbed(CONNECTIONS)
    with pytest.raises(InputError, match="truncated: line 8 has 2 fields"):
        read(log[: log.index("\t10.0.0")])
    with pytest.raises(InputError, match="no connections"):
        read(log[: log.index("\n17")])
    with pytest.raises(InputError, match=r"not http\.log"):
        read(log.replace("\turi\t", "\tquery\t"))


@given(
    st.sampled_from([as_tabbed, as_json]),
    st.integers(0, 900),
    st.binary(max_size=3),
    st.integers(0, 9),
)
def test_a_damaged_log_gives_bags_or_an_error(tmp_path_factory, write, at, junk, cut):
    log = write(CONNECTIONS[:3]).encode()
    path = tmp_path_factory.mktemp("log") / "http.log"
    path.write_bytes(log[:at] + junk + log[at + cut :])
    try:
        assert len(bw.read(path).bags)
    except InputError as error:
        assert "http.log" in str(error)


@pytest.mark.parametrize(("name", "connections"), [("http.log", 150), ("http.jsonl", 516)])
def test_real_logs(shared_data, name, connections):
    assert bw.read(shared_data / "nested/zeek" / name).bags.sizes.sum() == connections


def test_spaces_at_the_end_of_a_line_are_not_part_of_its_last_field(tmp_path):
    rows = ["#fields\tts\thost\turi\tmethod ", "1\ta.com\t/\tGET  ", "2\ta.com\t/\t- "]
    (path := tmp_path / "http.log").write_text("\n".join(rows) + "\n")
    assert [each["method"] for each in bw.read(path).bags[0]] == ["GET", None]
