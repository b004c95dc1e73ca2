import gzip
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from traffic_logs import as_cut, as_json, as_tabbed, planted_traffic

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
        as_cut([{"café note": 1} | connection for connection in connections]),
        tabbed.replace("\tid.", "\tid_"),
        tabbed.replace("\\x09\n", "|\n", 1).replace("\t", "|"),
        as_json(connections).replace('"id.', '"id_'),
        as_cut(connections),
        as_cut(connections).replace("\t", "|"),
        as_cut(connections[:9]) + as_cut(connections[9:]),
    ):
        assert shown(read(content)) == shown(expected)


def test_odd_hosts(read):
    odd = [
        {"host": "WWW.Bücher.example:8080"},
        {"host": "xn--bcher-kva.example."},
        {"host": None, "id.resp_h": "2001:db8::1"},
        {"host": "[2001:db8::1]:81"},
        {"host": "2001:DB8:0::1"},
        {"host": "[2001", "id.resp_h": "2001:db8::1"},
        {"host": "2001:db8::2"},
        {"host": "www.straße.example"},
        {"host": "198.51.100.7:81"},
        {"host": "proxy", "uri": "http://a.b.example/x"},
        {"host": None, "uri": "b.example:443"},
    ]
    bags = read(as_tabbed([CONNECTIONS[0] | change for change in odd])).bags
    assert dict(zip(bags.ids, bags.sizes, strict=True)) == {
        "xn--bcher-kva.example": 2,
        "[2001:db8::1]": 4,
        "[2001:db8::2]": 1,
        "xn--strae-oqa.example": 1,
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


@pytest.mark.parametrize("write", [as_tabbed, as_json, as_cut])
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
    with pytest.raises(InputError, match=r"as http\.log: it has no uri field"):
        read(log.replace("\turi\t", "\tquery\t"))


@given(
    st.sampled_from([as_tabbed, as_json, as_cut]),
    st.booleans(),
    st.integers(0, 900),
    st.binary(max_size=3),
    st.integers(0, 9),
)
def test_a_damaged_log_gives_bags_or_an_error(tmp_path_factory, write, http, at, junk, cut):
    log = write(CONNECTIONS[:3] if http else QUERIES[:6]).encode()
    path = tmp_path_factory.mktemp("log") / "http.log"
    path.write_bytes(log[:at] + junk + log[at + cut :])
    try:
        assert len(bw.read(path, bag=None if http else "id.orig_h").bags)
    except InputError as error:
        assert "http.log" in str(error)


@pytest.mark.parametrize(("name", "connections"), [("http.log", 150), ("http.jsonl", 516)])
def test_real_logs(shared_data, name, connections):
    assert bw.read(shared_data / "nested/zeek" / name).bags.sizes.sum() == connections


def test_spaces_at_the_end_of_a_line_are_not_part_of_its_last_field(tmp_path):
    rows = ["#fields\tts\thost\turi\tmethod ", "1\ta.com\t/\tGET  ", "2\ta.com\t/\t- "]
    (path := tmp_path / "http.log").write_text("\n".join(rows) + "\n")
    assert [each["method"] for each in bw.read(path).bags[0]] == ["GET", None]


QUERIES = [
    {
        "ts": 1.7e9 + at,
        "uid": f"C{at // 2}x",
        "id.orig_h": f"10.0.0.{at % 12}",
        "query": ['"odd', "a.example", "b.example"][at % 3],
        "rtt": at % 12 / 8 if at else None,
        "AA": at % 2 == 0,
        "answers": ["192.0.2.1", "c.example"][: at % 2 + 1],
        "label": "bad" if at % 12 > 5 else "good",
    }
    for at in range(48)
]
every_form = pytest.mark.parametrize("write", [as_tabbed, as_json, as_cut])


@every_form
@pytest.mark.parametrize("bag", ["id.orig_h", "id_orig_h", "client"])
def test_another_log_is_a_table(read, write, bag):
    log = write(QUERIES[:20]) + write(QUERIES[20:])
    for content in (log, log.replace("id.orig_h", "id_orig_h")):
        data = read(content, bag=bag, label="label", drop="ts")
        assert data.bags.ids.tolist() == [f"10.0.0.{at}" for at in range(12)]
        assert data.y.tolist() == ["good"] * 6 + ["bad"] * 6
        row = {"query": "a.example", "rtt": 0.125, "AA": 0, "answers": "192.0.2.1,c.example"}
        assert data.bags[1] == [row] * 4


def test_a_model_of_one_form_of_a_log_reads_the_others(read):
    data = read(as_tabbed(QUERIES), bag="client", label="label")
    model = bw.BagClassifier(random_state=0).fit(data.bags, data.y)
    for write in (as_tabbed, as_json, as_cut):
        new = read(write(QUERIES), **data.options, for_model=True)
        np.testing.assert_allclose(model.predict_proba(new.bags), model.predict_proba(data.bags))


@pytest.mark.parametrize("write", [as_tabbed, as_cut])
def test_another_log_asks_for_its_bag(read, write):
    with pytest.raises(InputError, match=r"it has no uri field.*groups its rows.*id\.orig_h"):
        read(write(QUERIES))


def test_json_that_no_table_holds_stays_records(read):
    assert len(read(as_json(QUERIES)).bags) == len(QUERIES)
    nested = as_json([query | {"geo": {"city": "Brno"}} for query in QUERIES])
    assert read(nested, bag="id.orig_h").bags[0][0]["geo"] == {"city": "Brno"}


@every_form
def test_another_log_keeps_no_credentials(read, write):
    secrets = dict.fromkeys(["user", "password", "community", "cookie", "arg"], "s3cret")
    secrets |= {"command": "PASS", "referrer": "ftp://ann:s3cret@b.example/"}
    log = write([query | secrets for query in QUERIES])
    data = read(log, bag="client")
    assert b"s3cret" not in pickle.dumps(data)
    assert b"s3cret" not in pickle.dumps(read(log, **data.options, for_model=True))
    assert data.left_out["community"] == "holds credentials"
    with pytest.raises(InputError, match="credentials"):
        read(log, bag="client", keep="user")


def test_labels_added_after_three_spaces_are_fields(read):
    log = as_tabbed(QUERIES)
    for last in ("label", "good", "bad"):
        log = log.replace(f"\t{last}\n", f"   {last}\n")
    assert read(log, bag="client", label="label").y.tolist() == ["good"] * 6 + ["bad"] * 6


def test_a_table_of_clients_still_holds_labels(read, tmp_path):
    (path := tmp_path / "clients.tsv").write_text("id.orig_h\tsick\n10.0.0.0\t1\n10.0.0.1\t0\n")
    assert read(as_cut(QUERIES[:2]), bag="client", labels=path, label="sick").y.tolist() == [1, 0]
