"""Flow and mass cytometry: an FCS file, with a row for each event."""

import io
import struct
import warnings
from collections import Counter

import numpy as np

from bagwise.data.tables import split_columns
from bagwise.errors import InputError, require
from bagwise.io.source import Source, damaged, truncated
from bagwise.io.table.names import header_names
from bagwise.io.table.table import Table

# FlowIO trusts the file's keywords, and so fails in many ways.
_ERRORS = (ValueError, LookupError, TypeError, ArithmeticError, OSError, struct.error)


def read_fcs(source: Source) -> Table:
    """Read the first data set, with its gains and log amplification undone, and no compensation.

    A column is named for its marker ($PnS) if that is its own, and otherwise for its channel.
    """
    flowio, data = require("flowio", "fcs"), source.read()
    if not data.startswith(b"FCS"):
        raise damaged(source.name, "FCS", "it does not start with FCS and a version")
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            # Many cytometers put the end of the data one byte too far.
            flow = flowio.FlowData(io.BytesIO(data), ignore_offset_error=True, nextdata_offset=0)
            if flow.text["byteord"].strip() not in ("1,2,3,4", "1,2", "4,3,2,1", "2,1"):
                raise NotImplementedError(f"its byte order is {flow.text['byteord']}")
            if flow.events is None:
                raise NotImplementedError("its integers are not of 8, 16 or 32 bits")
            if not flow.event_count:
                flow.events = []
            if len(flow.events) != flow.event_count * len(flow.pnn_labels):
                raise ValueError(
                    f"it declares {flow.event_count:,} events of {len(flow.pnn_labels):,} "
                    f"channels, but holds {len(flow.events):,} values"
                )
            flow.events = np.asarray(flow.events)
            values = flow.as_array()
    except NotImplementedError as error:
        raise InputError(f"Cannot read {source.name}: {error}. Export it as FCS 3.1.") from error
    except (EOFError, flowio.exceptions.FlowIOException, *_ERRORS) as error:
        if isinstance(error, EOFError) or "greater than file size" in str(error):
            raise truncated(source.name, "it is shorter than its header says") from error
        cause = f"it lacks the keyword {error}" if isinstance(error, KeyError) else error
        raise damaged(source.name, "FCS", cause) from error
    markers = [marker.strip() for marker in flow.pns_labels]
    counts = Counter([*markers, *flow.pnn_labels])
    pairs = zip(markers, flow.pnn_labels, strict=True)
    names = header_names((m if m and counts[m] == 1 else name for m, name in pairs), source.name)
    columns = dict(zip(names, split_columns(values), strict=True))
    table = Table(source.name, "FCS", columns, lambda record: f"event {record + 1:,}")
    if flow.time_index is not None:
        table.ignored[names[flow.time_index]] = "is the time of acquisition"
    return table
