"""The connections of an HTTP log: their times, URLs, domains and features."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data import strings
from bagwise.data.credentials import is_secret, scrubbed
from bagwise.data.nodes import Bag, Node, Numbers, Record, Text, offsets_of
from bagwise.errors import InputError, did_you_mean
from bagwise.io.options import ReadOptions
from bagwise.io.table.names import no_column
from bagwise.preprocessing import urls
from bagwise.preprocessing.parsing.dates import parse_dates, unix_seconds
from bagwise.preprocessing.parsing.names import find, find_all
from bagwise.preprocessing.parsing.numbers import parse_plain

_REQUEST = ("method", "id.resp_p", "trans_depth", "version", "user_agent", "referrer")
_OUTCOME = ("request_body_len", "response_body_len", "status_code", "info_code")
_LISTS = ("orig_mime_types", "resp_mime_types", "tags")
_GAP = "log_gap"  # log(1 + seconds since the connection before it in its bag)
#: The fields that describe a connection. Any other may hold a credential, an id or a label.
_FEATURES = ("url", _GAP, *_REQUEST, *_OUTCOME, *_LISTS)
_CREDENTIALS = ("username", "user", "community", "cookie_vars", "post_body")
_REASONS = {
    "ts": "is the time",
    "host": "is part of url",
    "uri": "is part of url",
    "id.orig_h": "names the client",
    "id.resp_h": "names the server",
    "status_msg": "repeats status_code",
}


def connection_number(row: int) -> str:
    return f"connection {row + 1:,}"


class Connections:
    """The columns of a log, and what follows from them."""

    def __init__(self, log: pa.Table, name: str) -> None:
        self.log, self.name = log, name
        stamps = self._cells("ts").fill_null("")
        self.seconds = unix_seconds(parse_plain(stamps))
        if (written := np.isnan(self.seconds)).any():
            self.seconds[written] = parse_dates(stamps.filter(written))
        if (bad := ~(np.abs(self.seconds) < 1e11)).any():
            raise InputError(f"{name}, {connection_number(int(bad.argmax()))}: ts is not a time.")
        host = self._cells("host")
        # Zeek may cut a Host header at its first colon, which leaves "[2001" of an IPv6 address.
        host = pc.if_else(pc.match_substring_regex(host, r"^(\[[^\]]*)?$"), None, host)
        host = pc.coalesce(host, self._cells("id.resp_h")).fill_null("")
        host = pc.replace_substring_regex(host, r"^([\da-fA-F]*(?::[\da-fA-F.]*){2,7})$", r"[\1]")
        uri = self._cells("uri").fill_null("")
        # A request to a proxy names the whole URL, and CONNECT names only a host and a port.
        whole = pc.match_substring_regex(uri, r"^[a-zA-Z][\w+.-]*://|^[^/]+:\d+$")
        slash = pc.if_else(pc.starts_with(uri, "/"), "", "/").cast(uri.type)
        url = pc.if_else(whole, uri, pc.binary_join_element_wise(host, uri, slash))
        self.url = scrubbed(Text.of(url))

    def key(self, name: str) -> Text:
        """Return the values that group connections, coded in order of first appearance."""
        if name == "domain":
            hosts = strings.respelled(self.url, lambda levels: urls.parse(levels).host)
            cells = strings.respelled(hosts, urls.registrable_domains).strings()
        elif found := find("id.orig_h" if name == "client" else name, self.log.column_names):
            if is_credential(found):
                raise InputError(f"{found!r} holds credentials, which cannot name bags.")
            cells = self._cells(found)
        else:
            raise no_column(self.name, name, "bag", ["domain", "client", *self.log.column_names])
        return scrubbed(Text.of(pc.if_else(pc.equal(cells, ""), None, cells).fill_null("(none)")))

    def record(self, options: ReadOptions, gaps: np.ndarray) -> tuple[Record, dict[str, str]]:
        """Return the features of each connection, and why each other column is left out."""
        known = list(dict.fromkeys([*_FEATURES, *self.log.column_names]))
        keep = {self._find(name, known, "keep", options) for name in options.keep}
        drop = {self._find(name, known, "drop", options) for name in options.drop}
        if secret := next(filter(is_credential, keep), None):
            raise InputError(f"{secret!r} holds credentials, which are never features.")
        if drop & {"host", "uri"}:
            raise InputError("host and uri are used as one field. To leave it out, drop url.")
        roles = find_all(options.roles, known)
        reasons = {name: _reason(name) for name in known if name not in {*_FEATURES, *keep}}
        reasons |= dict.fromkeys(drop, "was dropped on request")
        reasons |= {found: f"is the {options.roles[n]}" for n, found in roles.items()}
        names = [name for name in [*known, *sorted(keep - {*known})] if name not in reasons]
        numbers = Numbers(gaps[:, None], (_GAP,))
        if _GAP not in names:
            numbers = Numbers(np.empty((len(gaps), 0)), ())
        return Record(numbers, {name: self._field(name) for name in names if name != _GAP}), reasons

    def _find(self, name: str, known: list[str], option: str, options: ReadOptions) -> str:
        if (found := find(name, known)) is None and not options.for_model:
            hint = did_you_mean(name, known)
            raise InputError(f"{self.name} has no field {name!r} for --{option}. {hint}")
        return found or name

    def _field(self, name: str) -> Node:
        """Return one feature. Numbers stay text, so the schema can tell codes from amounts."""
        if name == "url":
            return self.url
        if name in self.log.column_names and pa.types.is_large_list(self.log[name].type):
            lists = self.log[name].combine_chunks()
            sizes = pc.list_value_length(lists).fill_null(0).to_numpy()
            return Bag(offsets_of(sizes), scrubbed(Text.of(lists.flatten())))
        return scrubbed(Text.of(self._cells(name)))

    def _cells(self, name: str) -> pa.Array:
        if name not in self.log.column_names:
            return pa.nulls(len(self.log), pa.large_string())
        cells = self.log[name].combine_chunks()
        if pa.types.is_large_list(cells.type):
            return pc.binary_join(cells, pa.scalar(",", pa.large_string()))
        return cells


def _reason(name: str) -> str:
    if is_credential(name):
        return "holds credentials"
    return _REASONS.get(name, "is not one of the fields that describe a connection")


def is_credential(name: str) -> bool:
    """Return whether a field of any Zeek log holds credentials."""
    return is_secret(name) or name in _CREDENTIALS or "header" in name
