"""HTTP connections as bags: by registrable domain, by client and by time window."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data import strings, urls
from bagwise.data.bags import Bags
from bagwise.data.credentials import is_secret, scrubbed
from bagwise.data.dataset import Dataset
from bagwise.data.nodes import Bag, Node, Numbers, Record, Text, offsets_of
from bagwise.data.tables import group_rows, nest
from bagwise.data.timestamps import seconds_in
from bagwise.errors import InputError, nearest
from bagwise.io.annotating import annotate
from bagwise.io.names import find, no_column
from bagwise.io.options import ReadOptions

#: The fields that describe a connection. Any other may hold a credential, an id or a label.
_FEATURES = (
    "method",
    "id.resp_p",
    "trans_depth",
    "version",
    "user_agent",
    "referrer",
    "request_body_len",
    "response_body_len",
    "status_code",
    "info_code",
)
_LISTS = ("orig_mime_types", "resp_mime_types", "tags")
_GAP = "log_gap"  # log(1 + seconds since the connection before it in its bag)
_SYNONYMS = {"server": "domain", "id.orig_h": "client"}
_REASONS = {
    "ts": "is the time",
    "host": "is part of url",
    "uri": "is part of url",
    "id.orig_h": "names the client",
    "id.resp_h": "names the server",
    "status_msg": "repeats status_code",
}
_PAPER_WINDOW = 300  # seconds


def read_traffic(log: pa.Table, options: ReadOptions, name: str, format: str) -> Dataset:
    """`log` has a row for each connection, with Zeek's names for its columns of text."""
    traffic = _Traffic(log, name)
    by = [_SYNONYMS.get(key.casefold(), key.casefold()) for key in options.bag] or ["domain"]
    by += ["domain"] if by == ["client"] else []
    keys = [traffic.key(key) for key in by]
    owners, names = keys[0].codes, keys[0].levels.to_numpy(zero_copy_only=False)
    found = {role: find(role, log.column_names) for role in options.roles}
    timed = options.time is not None and found[options.time] == "ts"
    notes = []
    if timed and not options.window and not options.for_model:
        options = replace(options, window=_needed_window(traffic.seconds, owners))
        if options.window:
            notes.append(
                f"Cut the bags into windows of {options.window}, so that --time can part them."
            )
    outer, ids = _windows(traffic.seconds, owners, names, options.window)
    order, levels = group_rows([outer, *(key.codes for key in keys[1:])])
    order = np.arange(len(log)) if order is None else order
    record, left_out = traffic.record(options, _gaps(traffic.seconds, order, levels[-1]))
    bags = Bags.of(nest(record.take(order), levels), ids)

    columns = {role: log[match] for role, match in found.items() if match}
    if options.group in ("domain", "client"):
        columns[options.group] = traffic.key(options.group).strings()
    if options.time and timed:
        columns[options.time] = traffic.seconds
    # The labels table knows domains or clients, not windows: each window takes its owner's row.
    owner = owners[np.unique(outer, return_index=True)[1]]
    joined = options.window is not None and options.labels is not None
    direct = {role: columns[role] for role in columns if not joined or role == options.time}
    dataset = annotate(
        Bags(np.empty((0, 0)), np.zeros(len(names) + 1, int), names) if joined else bags,
        columns,
        replace(options, bag=tuple(by[:1])),
        name=name,
        format=format,
        owners=owners if joined else outer,
        line=_connection,
    )
    if joined:
        _spread(dataset, bags, owner)
        if direct:
            clock = ReadOptions(time=options.time)
            dataset.times = annotate(bags, direct, clock, name=name, format="", owners=outer).times
    if options.window and dataset.groups is None:
        dataset.groups = names[owner]
    dataset.options["bag"] = by
    dataset.left_out, dataset.notes = left_out, notes + dataset.notes
    dataset.rows = order if len(by) == 1 else None
    return dataset


def _connection(row: int) -> str:
    return f"connection {row + 1:,}"


def _spread(dataset: Dataset, bags: Bags, owner: np.ndarray) -> None:
    dataset.bags, dataset.instance_labels = bags, None
    for part in ("y", "groups", "split", "times"):
        if (values := getattr(dataset, part)) is not None:
            setattr(dataset, part, values[owner])


class _Traffic:
    """The columns of a log, and what follows from them."""

    def __init__(self, log: pa.Table, name: str) -> None:
        self.log, self.name = log, name
        stamps = self._cells("ts").fill_null("")
        self.seconds = strings.numbers_in(stamps)
        if (written := np.isnan(self.seconds)).any():
            self.seconds[written] = seconds_in(stamps.filter(written))
        self.seconds[self.seconds > 1e11] /= 1000
        if (bad := ~(np.abs(self.seconds) < 1e11)).any():
            raise InputError(f"{name}, {_connection(int(bad.argmax()))}: ts is not a time.")
        host = self._cells("host")
        host = pc.if_else(pc.equal(host, ""), None, host)
        address = pc.replace_substring_regex(self._cells("id.resp_h"), "^(.*:.*)$", r"[\1]")
        host = pc.coalesce(host, address).fill_null("")
        uri = self._cells("uri").fill_null("")
        # A request to a proxy names the whole URL, and CONNECT names only a host and a port.
        whole = pc.match_substring_regex(uri, r"^[a-zA-Z][\w+.-]*://|^[^/]+:\d+$")
        slash = pc.if_else(pc.starts_with(uri, "/"), "", "/").cast(uri.type)
        url = pc.if_else(whole, uri, pc.binary_join_element_wise(host, uri, slash))
        self.url = scrubbed(Text.of(url))

    def key(self, name: str) -> Text:
        """What groups connections, coded in order of first appearance."""
        if name == "domain":
            hosts = strings.respelled(self.url, lambda levels: urls.parse(levels).host)
            cells = strings.respelled(hosts, urls.registrable_domains).strings()
        elif found := find("id.orig_h" if name == "client" else name, self.log.column_names):
            if _is_credential(found):
                raise InputError(f"{found!r} holds credentials, which cannot name bags.")
            cells = self._cells(found)
        else:
            raise no_column(self.name, name, "bag", ["domain", "client", *self.log.column_names])
        return scrubbed(Text.of(pc.if_else(pc.equal(cells, ""), None, cells).fill_null("(none)")))

    def record(self, options: ReadOptions, gaps: np.ndarray) -> tuple[Record, dict[str, str]]:
        """The features of each connection, and the reason for each column that is none."""
        known = [*dict.fromkeys(["url", _GAP, *_FEATURES, *_LISTS, *self.log.column_names])]
        chosen: dict[str, set[str]] = {"keep": set(), "drop": set()}
        for option, given in chosen.items():
            for name in getattr(options, option):
                if (found := find(name, known)) is None and not options.for_model:
                    raise InputError(
                        f"{self.name} has no field {name!r} for --{option}. {nearest(name, known)}"
                    )
                given.add(found or name)
        if secret := next(filter(_is_credential, chosen["keep"]), None):
            raise InputError(f"{secret!r} holds credentials, which are never features.")
        if chosen["drop"] & {"host", "uri"}:
            raise InputError("host and uri are used as one field. To leave it out, drop url.")
        reasons = {
            name: "holds credentials"
            if _is_credential(name)
            else _REASONS.get(name, "is not one of the fields that describe a connection")
            for name in known
            if name not in {"url", _GAP, *_FEATURES, *_LISTS, *chosen["keep"]}
        }
        reasons |= dict.fromkeys(chosen["drop"], "was dropped on request")
        reasons |= {find(n, known) or "": f"is the {role}" for n, role in options.roles.items()}
        names = [
            name for name in [*known, *sorted(chosen["keep"] - {*known})] if name not in reasons
        ]
        numbers = (
            Numbers(gaps[:, None], (_GAP,))
            if _GAP in names
            else Numbers(np.empty((len(gaps), 0)), ())
        )
        fields = {name: self._field(name) for name in names if name != _GAP}
        return Record(numbers, fields), {name: why for name, why in reasons.items() if name}

    def _field(self, name: str) -> Node:
        """Numbers stay text, so that the schema can tell codes from quantities."""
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


def _is_credential(name: str) -> bool:
    return is_secret(name) or name in ("username", "cookie_vars", "post_body") or "header" in name


def _gaps(seconds: np.ndarray, order: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """For each connection, how long after the one before it in its innermost bag it came."""
    bag = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    in_time = order[np.lexsort((seconds[order], bag))]
    gaps = np.empty(len(seconds))
    gaps[in_time] = np.diff(seconds[in_time], prepend=0).round(3).clip(0)
    gaps[in_time[offsets[:-1]]] = np.nan
    return np.log1p(gaps)


def _windows(
    seconds: np.ndarray, owners: np.ndarray, names: np.ndarray, window: str | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each connection's bag, and the bags' ids: an owner's name and when its window starts."""
    if window is None:
        return owners, names
    try:
        length = (
            float(window)
            if window.isdigit()
            else pd.Timedelta(
                window.replace("d", "D") if window.endswith("d") else window
            ).total_seconds()
        )
    except ValueError:
        length = 0
    if not length >= 1:
        raise InputError(f"--window needs a length of time, such as 5min or 1h; got {window!r}.")
    slots, starts = pd.factorize(seconds // length * length)
    codes, pairs = pd.factorize(owners.astype(np.int64) * len(starts) + slots)
    stamps = np.datetime_as_string(starts.astype("datetime64[s]")).astype(object)
    return codes, names[pairs // len(starts)] + " " + stamps[pairs % len(starts)] + "Z"


def _needed_window(seconds: np.ndarray, owners: np.ndarray) -> str | None:
    """A window, if so many bags last so long that few would end before a test period starts."""
    times = pd.Series(seconds).groupby(owners)
    lasting = (times.max() - times.min()) > np.ptp(seconds) / 6
    if lasting.mean() < 0.25:
        return None
    length = min(_PAPER_WINDOW, max(int(np.ptp(seconds) / 12), 1))
    return "5min" if length == _PAPER_WINDOW else f"{length}s"
