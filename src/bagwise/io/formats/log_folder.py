"""A folder of rotated Zeek logs, read as the one log that they were cut from."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from bagwise.data.dataset import Dataset
from bagwise.data.nodes import offsets_of
from bagwise.errors import InputError, listed
from bagwise.io.formats import LOG_NAME, find_format, is_zeek_log
from bagwise.io.options import ReadOptions
from bagwise.io.readers import read_dataset
from bagwise.io.source import Source

_FIRST_TIME = re.compile(rb'(?m)(?:^|"ts"\s*:\s*"?)(\d{4}-\d\d-\d\dT[\d:.]+|\d+(?:\.\d+)?)')


def read_logs(source: Source, options: ReadOptions) -> Dataset:
    """Read the folder's HTTP logs, or else its only kind of log, oldest first."""
    kinds, others = _find_logs(source)
    if "http" not in kinds and len(kinds) > 1:
        raise InputError(
            f"{source.name} holds several kinds of Zeek log, {listed(kinds)}, and no http log. "
            "Give a folder of one kind."
        )
    logs = kinds.pop("http" if "http" in kinds else next(iter(kinds)))
    # A log may be there both plain and gzipped.
    contents = {log.utf8().rstrip(b"\n"): log.name for log in sorted(logs, key=_find_first_time)}
    styles = {content.lstrip()[:1] == b"{": name for content, name in contents.items()}
    if len(styles) > 1:
        raise InputError(
            f"{styles[True]} is JSON, but {styles[False]} is tab-separated. Give a folder of logs "
            "in one format."
        )
    names, joined = list(contents.values()), Source(source.name, data=b"\n".join([*contents, b""]))
    starts = offsets_of([content.count(b"\n") + 1 for content in contents])
    del contents

    def name_line(match: re.Match[str]) -> str:
        line = int(match[1].replace(",", ""))
        at = min(int(np.searchsorted(starts, line)), len(names)) - 1
        return f"line {line - starts[at]:,} of {names[at]}"

    try:
        dataset = read_dataset(*find_format(joined), options)
    except InputError as error:
        raise InputError(re.sub(r"line (\d+(,\d{3})*)", name_line, str(error))) from None
    if kinds or others:
        dataset.notes.append(
            f"Read {len(names):,} log(s), and skipped {listed([*kinds, *others])}."
        )
    return dataset


def _find_logs(source: Source) -> tuple[dict[str, list[Source]], list[str]]:
    """Return the logs of each kind, and the names of other files that are named like logs."""
    kinds, others = defaultdict(list), []
    for path in source.files:
        if LOG_NAME.fullmatch(path.name) and (log := Source(str(path), path)).head.strip():
            if is_zeek_log(log):
                kinds[_find_kind(log, path.name)].append(log)
            else:
                others.append(log)
    for log in others:
        if (kind := _name_kind(Path(log.name).name)) in kinds:
            raise InputError(
                f"{log.name} is named like the {kind} logs, but does not start as a Zeek log does. "
                "Copy it again, or move it out of the folder."
            )
    return kinds, [log.name for log in others]


def _find_kind(log: Source, name: str) -> str:
    """Return "http" or "conn", say: from the header, else from the fields, else from the name."""
    if declared := re.search(rb'(?m)(?:^#path\s|"_path"\s*:\s*")(\w+)', log.head):
        return declared[1].decode()
    if re.search(rb"(?m)\A\s*(#.*\n)*?.*\b(uri|request_body_len)\b", log.head):
        return "http"
    return _name_kind(name)


def _name_kind(name: str) -> str:
    return re.split(r"[.]|[-_]\d", name.lower())[0]


def _find_first_time(log: Source) -> bytes:
    """Return the time of a log's first row, in a form that sorts."""
    found = _FIRST_TIME.search(log.head)
    whole, _, fraction = (found[1] if found else b"").partition(b".")
    return whole.rjust(20) + fraction
