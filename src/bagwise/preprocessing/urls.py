"""Taking URLs apart. Any string parses, and nothing here touches the network."""

import ipaddress
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import idna
import pyarrow as pa
import pyarrow.compute as pc
from publicsuffixlist import PublicSuffixList

from bagwise.data.nodes import Text
from bagwise.data.strings import respelled, share

_IPV4 = r"\d{1,3}(?:\.\d{1,3}){3}"
_FILE = r"jpe?g|png|gif|tiff?|svs|ndpi|bmp|dcm|wav|csv|tsv|txt|json|xml|pdf|mat|npy|pt|h5|exe|dll"

#: A string with a scheme, one that starts with a host name, or an absolute path.
_URL = (
    r"^(?:[a-zA-Z][a-zA-Z0-9+.-]*://|/[^\s/]*(?:/\S*)?$|//\S"
    rf"|(?:(?:[\pL\d_-]+\.)+(?:\pL{{2,}}|xn--[\w-]+)\.?(?::\d+)?(?:[/?#]|$))|{_IPV4}(?::\d+)?/"
    r"|\[[\da-fA-F]*(?::[\da-fA-F.]*){2,7}\](?::\d+)?/)"
)
#: What `_URL` takes for a host name, but is the name of a file.
_FILE_NAME = rf"(?i)^[^/:]+\.(?:{_FILE})$"
IP_ADDRESS = rf"^(?:{_IPV4}$|\[|.*:)"

_BARE_IPV6 = r"(?:[\da-fA-F]{1,4}:){7}[\da-fA-F]{1,4}|[\da-fA-F:]*::[\da-fA-F:.]*"
_AUTHORITY = rf"^(?:.*@)?(?P<host>\[[^\]]*\]|{_BARE_IPV6}|[^:]*|.*?)(?::(?P<port>\d*))?$"
_suffixes = cache(PublicSuffixList)  # from the copy that comes with the package


@dataclass(frozen=True)
class Urls:
    """The parts of some URLs, each an array of strings. An absent part is empty."""

    scheme: pa.Array
    #: In lower case and ASCII, with no user name or password.
    host: pa.Array
    port: pa.Array
    path: pa.Array
    #: With the fragment, if there is one, as a last parameter.
    query: pa.Array


def holds_urls(text: Text) -> bool:
    """Return whether most values are URLs, host names or absolute paths, and not file names."""
    return share(text, _URL) > 0.6 and share(text, _FILE_NAME) < 0.5


def parse(strings: pa.Array) -> Urls:
    """Split URLs into their parts.

    >>> urls = parse(pa.array(["HTTP://ann:pw@Bücher.example:81/a/b?x=1", "[::1]/c"]))
    >>> urls.host.to_pylist(), urls.port.to_pylist(), urls.path.to_pylist()
    (['xn--bcher-kva.example', '[::1]'], ['81', ''], ['a/b', 'c'])
    """
    rest, query = _cut(pc.replace_substring(strings, "#", "?#", max_replacements=1), "?")
    query = pc.replace_substring(query, "?#", "&#")
    schemed = pc.match_substring_regex(rest, r"^(?:[a-zA-Z][a-zA-Z0-9+.-]*:)?//")
    scheme = pa.repeat(pa.scalar("", strings.type), len(strings))
    if schemed.true_count:
        before, after = _cut(rest, "//")
        scheme = pc.if_else(schemed, pc.ascii_lower(pc.utf8_rtrim(before, ":")), scheme)
        rest = pc.if_else(schemed, after, rest)
    authority, path = _cut(rest, "/")
    return Urls(scheme, *split_authority(authority), path, query)


def split_authority(authority: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return the host, in its one spelling, and the port of each `user@host:port`."""
    host, port = authority, pa.repeat(pa.scalar("", authority.type), len(authority))
    if (marked := pc.match_substring_regex(authority, "[:@]")).true_count:
        parts = pc.extract_regex(authority.filter(marked), "(?s)" + _AUTHORITY)
        hosts = parts.field("host")
        if (colons := pc.match_substring(hosts, ":")).true_count:
            spelt = respelled(Text.of(hosts.filter(colons)), _spell_addresses).strings()
            hosts = pc.replace_with_mask(hosts, colons, spelt.cast(hosts.type))
        host = pc.replace_with_mask(host, marked, hosts)
        port = pc.replace_with_mask(port, marked, parts.field("port"))
    if (foreign := pc.invert(pc.string_is_ascii(host))).true_count:
        encoded = [_ascii(name) for name in host.filter(foreign).to_pylist()]
        host = pc.replace_with_mask(host, foreign, pa.array(encoded, host.type))
    return pc.ascii_rtrim(pc.ascii_lower(host), "."), port


def registrable_domains(hosts: pa.Array) -> pa.Array:
    """Return the registered name, by the Public Suffix List. An address stands for itself.

    >>> registrable_domains(pa.array(["a.b.example.co.uk", "10.0.0.1", "printer"])).to_pylist()
    ['example.co.uk', '10.0.0.1', 'printer']
    """
    addresses = pc.match_substring_regex(hosts, IP_ADDRESS).to_pylist()
    private = _suffixes().privatesuffix
    pairs = zip(hosts.to_pylist(), addresses, strict=True)
    return pa.array([host if ip else private(host) or host for host, ip in pairs], hosts.type)


def _cut(strings: pa.Array, mark: str) -> tuple[pa.Array, pa.Array]:
    """Return what comes before the first `mark`, and what comes after it."""
    pieces = pc.split_pattern(strings, mark, max_splits=1)
    offsets = pieces.offsets.to_numpy()
    last = offsets[1:] - 1
    after = pieces.values.take(pa.array(last, mask=last == offsets[:-1]))
    return pieces.values.take(offsets[:-1]), after.fill_null("")


def _spell_addresses(hosts: pa.Array) -> pa.Array:
    """Write each IPv6 address in its shortest form, in brackets."""
    spelt = hosts.to_pylist()
    for at, host in enumerate(spelt):
        with suppress(ValueError):
            spelt[at] = f"[{ipaddress.IPv6Address(host.strip('[]'))}]"
    return pa.array(spelt, hosts.type)


def _ascii(host: str) -> str:
    """Encode a name by IDNA 2008, which keeps ß. `idna.encode` would refuse _ and emoji."""
    if len(host) > 255:
        return host
    try:
        labels = idna.uts46_remap(host, std3_rules=False).split(".")
    except UnicodeError:
        return host.lower()
    return ".".join(
        one if one.isascii() else "xn--" + one.encode("punycode").decode() for one in labels
    )
