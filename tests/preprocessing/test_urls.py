import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bagwise.data.credentials import scrub
from bagwise.data.records import bags_from_records
from bagwise.preprocessing import urls
from bagwise.preprocessing.schema import Schema


@pytest.mark.parametrize(
    ("url", "parts"),
    [
        ("HTTPS://A.Org.:8443/x/Y?q=1#top", ("https", "a.org", "8443", "x/Y", "q=1&#top")),
        ("a.org", ("", "a.org", "", "", "")),
        ("a.org?u=http://b.org/", ("", "a.org", "", "", "u=http://b.org/")),
        ("a.org/go/http://b.org", ("", "a.org", "", "go/http://b.org", "")),
        ("//10.0.0.1:81/", ("", "10.0.0.1", "81", "", "")),
        ("http://[2001:DB8::1]:80/a", ("http", "[2001:db8::1]", "80", "a", "")),
        ("http://ПРИМЕР.рф/", ("http", "xn--e1afmkfd.xn--p1ai", "", "", "")),
        ("2001:DB8:0::1/a", ("", "[2001:db8::1]", "", "a", "")),
        ("2001:db8:0:0:0:0:0:1", ("", "[2001:db8::1]", "", "", "")),
        ("2001:db8:0:0:0:0:0:1:81", ("", "[2001:db8::1]", "81", "", "")),
        ("http://Straße。de/", ("http", "xn--strae-oqa.de", "", "", "")),
        ("a_b.βόλος.com", ("", "a_b.xn--nxasmm1c.com", "", "", "")),
        ("☃.net", ("", "xn--n3h.net", "", "", "")),
        ("/only/path", ("", "", "", "only/path", "")),
        ("http://[bad:x/", ("http", "[bad:x", "", "", "")),
        ("", ("", "", "", "", "")),
    ],
)
def test_parts(url, parts):
    found = urls.parse(pa.array(["http://other.org/", url], pa.large_string()))
    assert tuple(part[1].as_py() for part in vars(found).values()) == parts


@given(st.lists(st.text(":/?#@[]. &%\né0a\x00", max_size=12), min_size=1), st.booleans())
def test_any_string_is_a_url(strings, fine):
    bags = bags_from_records([{"u": string} for string in strings])
    schema = Schema.fit(bags, kinds={"u": "url"}, fine=fine)
    assert len(schema.transform(bags).root.child) == len(strings)


def test_registrable_domains():
    hosts = {
        "a.b.example.com": "example.com",
        "www.example.co.uk": "example.co.uk",
        "ann.github.io": "ann.github.io",
        "www.xn--e1afmkfd.xn--p1ai": "xn--e1afmkfd.xn--p1ai",
        "co.uk": "co.uk",
        "192.0.2.7": "192.0.2.7",
        "[::1]": "[::1]",
        "a..b": "a..b",
    }
    assert urls.registrable_domains(pa.array(list(hosts))).to_pylist() == list(hosts.values())


@pytest.mark.parametrize(
    ("given_url", "clean"),
    [
        ("https://ann:s3cret@a.org/x", "https://a.org/x"),
        ("ftp://ann@a.org", "ftp://a.org"),
        ("https://ann:s3@cret@a.org/x", "https://a.org/x"),
        ("https://ann:s3/c#ret@a.org/x", "https://a.org/x"),
        ("ann:s3cret@a.org/x", "a.org/x"),
        ("see http://ann:s3cret@a.org now", "see http://a.org now"),
        ("/go?to=http%3A%2F%2Fann%3As3cret%40a.org", "/go?to=http%3A%2F%2Fa.org"),
        ("/in?user=ann&Password=s3cret&page=2", "/in?user=&Password=&page=2"),
        ("/in#access_token=s3cret", "/in#access_token="),
        ("/in;jsessionid=s3cret", "/in;jsessionid="),
        ("/a?X-Amz-Signature=s3cret&api_key=s3cret", "/a?X-Amz-Signature=&api_key="),
        ("Bearer s3cret.s3cret.s3cret", "Bearer "),
        ("ann@a.org", None),
        ("https://a.org:8080/@ann?monkey=1&passenger=2", None),
        ("Basic skills", None),
    ],
)
def test_credentials_are_removed(given_url, clean):
    assert scrub(pa.array([given_url, None])).to_pylist() == [clean or given_url, None]
