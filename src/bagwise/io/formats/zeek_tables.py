"""Zeek's logs other than `http.log`, such as `conn.log` and `dns.log`, as tables."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data.dataset import Dataset
from bagwise.data.strings import Cells, mask
from bagwise.errors import InputError, listed
from bagwise.io.formats.zeek_connections import is_credential
from bagwise.io.options import ReadOptions
from bagwise.io.table.table import Table
from bagwise.io.table.to_dataset import assemble
from bagwise.preprocessing.parsing.names import find_all

_NUMERIC = ("count", "int", "double", "interval", "time", "port")
_SYNONYMS = {"client": "id.orig_h", "server": "id.resp_h"}
#: The commands of FTP, IRC and POP3 whose arguments are credentials.
_LOGINS = ("USER", "PASS", "ACCT", "OPER", "APOP", "AUTH", "AUTHENTICATE")


def read_log(log: pa.Table, types: dict[str, str], options: ReadOptions, name: str) -> Dataset:
    """Group the rows of a log, whose cells are text, by `options.bag`. `types` are Zeek's."""
    names = log.column_names
    if not (options.bag or options.single or options.id or options.for_model):
        absent = [field for field in ("ts", "uri") if field not in names]
        why = f"it has no {' or '.join(absent)} field" if absent else "it is a log of SIP"
        example = "id.orig_h" if "id.orig_h" in names else "FIELD"
        raise InputError(
            f"{name} is a Zeek log, but cannot be read as http.log: {why}. Name the field that "
            f"groups its rows into bags, as in --bag {example}. It has {listed(names, most=20)}."
        )
    if options.window:
        raise InputError(f"--window divides only an http.log, and {name} is read as a table.")
    secrets = [each for each in names if is_credential(each)]
    asked = [*options.bag, *options.keep, *options.roles, options.id or ""]
    if named := find_all(asked, secrets):
        raise InputError(f"{listed(named)} holds credentials, which are never used.")
    table = Table(name, "Zeek log", {each: log[each].combine_chunks() for each in names})
    for each, cells in table.columns.items():
        table.columns[each], is_text = _convert(
            cells, "string" if each in options.text else types.get(each)
        )
        table.text += (each,) if is_text else ()
    table.columns |= dict.fromkeys(secrets, pa.nulls(len(log), pa.large_string()))
    table.ignored = dict.fromkeys(secrets, "holds credentials") | {"uid": "names the connection"}
    if "command" in names and pa.types.is_large_string(table.columns["command"].type):
        login = mask(pc.is_in(pc.ascii_upper(table.columns["command"]), pa.array(_LOGINS)))
        for each in {"arg", "value", "addl"}.intersection(names):
            # A cell that is merely marked null keeps its bytes.
            table.columns[each] = table.columns[each].take(
                pa.array(np.arange(len(log)), mask=login)
            )
    bag = tuple(each if each in names else _SYNONYMS.get(each, each) for each in options.bag)
    return assemble(table, replace(options, bag=bag))


def _convert(cells: Cells, kind: str | None) -> tuple[Cells, bool]:
    """Return a field as a table's column, and whether it is text whatever it looks like."""
    if pa.types.is_large_list(cells.type):
        return pc.binary_join(cells, pa.scalar(",", pa.large_string())), True
    flags = kind in ("bool", None) and pc.is_in(cells.drop_null(), pa.array(["T", "F"]))
    if flags and flags.true_count == len(flags):
        return pc.equal(cells, "T"), False
    if kind is None:  # Zeek writes commas only in text and between the items of a list.
        return cells, bool(pc.any(pc.match_substring(cells, ",")).as_py())
    return cells, kind not in (*_NUMERIC, "bool")
