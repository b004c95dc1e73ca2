"""Sample columns, and one table by way of every source."""

import json
from datetime import date, timedelta

import numpy as np
import openpyxl
import pandas as pd

import bagwise as bw
from bagwise.data.convert import as_bags

ROWS = range(60)
RANDOM = np.random.default_rng(0)
SHUFFLED = RANDOM.permutation(60).tolist()
DAYS = [date(2024, 1, 13) + timedelta(3 * at) for at in ROWS]
SECONDS = [1705104000 + 3 * 86400 * at for at in ROWS]
FRACTIONS = [round(1.25 + 0.37 * at, 2) for at in SHUFFLED]
SOURCES = ("csv", "xlsx", "parquet", "frame", "from_table", "frames", "json", "jsonl", "records")


def cycle(*values):
    return [values[at % len(values)] for at in ROWS]


def days(spelling):
    return [day.strftime(spelling) for day in DAYS]


def commas(values):
    return [f"{value:,.2f}".translate(str.maketrans(",.", ".,")) for value in values]


THOUSANDS = [1000 * value for value in FRACTIONS]


def read(source, columns, folder, **options):
    """The bags of a table, by way of one source, and the columns that were left out on the way."""
    count = len(next(iter(columns.values())))
    columns = {"bag": [f"b{at // 3}" for at in range(count)], **columns}
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    frame, given = pd.DataFrame(columns), folder / f"data.{source}"
    match source:
        case "from_table":
            return bw.Bags.from_table(frame, "bag"), {}
        case "frames":
            bags = frame.groupby("bag", sort=False)
            return as_bags([rows.drop(columns="bag") for _, rows in bags]), {}
        case "frame" | "records":
            given = frame if source == "frame" else records
        case "csv":
            pd.DataFrame(json.loads(as_json(records)), dtype=object).to_csv(given, index=False)
        case "xlsx":
            book = openpyxl.Workbook()
            for row in [list(columns), *(list(record.values()) for record in records)]:
                book.active.append(row)
            book.save(given)
        case "parquet":  # whose columns have one type
            mixed = [name for name in frame if "mixed" in pd.api.types.infer_dtype(frame[name])]
            frame.astype(dict.fromkeys(mixed, "string")).to_parquet(given)
        case "json":
            given.write_text(as_json(records))
        case "jsonl":
            given.write_text("\n".join(map(as_json, records)))
    data = bw.read(given, **{"bag": "bag"} | options)
    return data.bags, data.left_out


def as_json(value):
    return json.dumps(value, default=lambda x: x.total_seconds() if hasattr(x, "days") else str(x))
