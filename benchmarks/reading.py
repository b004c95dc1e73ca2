"""A large CSV file to bags, beside pyarrow parsing the same file. Takes the size in MB, or 1000."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from measure import in_fresh_process, print_table, watched
from pyarrow import csv

import bagwise as bw

COLUMNS, BAG_SIZE, BLOCK_ROWS, REPEATS = 100, 20, 10_000, 2


def write(path, megabytes, shuffled):
    """Rows of a bag id, a label and numbers with six decimals, about 1 kB each."""
    rng = np.random.default_rng(0)
    blocks = max(1, round(megabytes * 1e6 / (BLOCK_ROWS * COLUMNS * 9.5)))
    bags = np.arange(blocks * BLOCK_ROWS) // BAG_SIZE
    bags = rng.permutation(bags) if shuffled else bags
    numbers = {f"x{at}": rng.normal(size=BLOCK_ROWS).round(6) for at in range(COLUMNS)}
    block = pa.BufferOutputStream()
    csv.write_csv(pa.table(numbers), block, csv.WriteOptions(include_header=False))
    rows = block.getvalue().to_pybytes().splitlines(keepends=True)
    with path.open("wb") as file:
        file.write(",".join(["bag", "label", *numbers]).encode() + b"\n")
        for part in np.split(bags, blocks):
            pairs = zip(part.tolist(), rows, strict=True)
            file.writelines(b"b%d,%d,%s" % (bag, bag % 2, row) for bag, row in pairs)


def parse(path):
    return watched(lambda: csv.read_csv(path).num_rows)


def read(path):
    reader = bw.read  # imported before the clock starts, as pyarrow is
    return watched(lambda: reader(path, bag="bag", label="label").bags.values.nbytes)


def main(megabytes):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "bags.csv"
        for size, shuffled in [(megabytes / 10, False), (megabytes, False), (megabytes, True)]:
            write(path, size, shuffled)
            runs = [[in_fresh_process(job, path) for job in (parse, read)] for _ in range(REPEATS)]
            (parsing, _, _), (seconds, peak, array) = map(min, zip(*runs, strict=True))
            rows.append(
                [
                    f"{path.stat().st_size / 1e6:,.0f} MB, {'shuffled' if shuffled else 'by bag'}",
                    f"{parsing:.2f} s",
                    f"{seconds:.2f} s",
                    f"{seconds / parsing:.2f}x",
                    f"{array / 1e6:,.0f} MB",
                    f"{peak / 1e6:,.0f} MB",
                    f"{peak / array:.2f}x",
                ]
            )
    header = ["CSV file", "pyarrow", "bagwise", "time ratio", "array", "peak", "memory ratio"]
    print_table(header, rows)


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 1000)
