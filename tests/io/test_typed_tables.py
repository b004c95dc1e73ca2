"""Parquet files, DataFrames and workbooks."""

from datetime import timedelta

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import torch
from file_formats import lists
from pyarrow import parquet

import bagwise as bw


def test_parquet_types(tmp_path):
    frame = pd.DataFrame(
        {
            "bag": [12345678901.0, 2.0],
            "flag": [True, False],
            "vector": [[1.0, 2.0], [3.0, 4.0]],
            "kind": pd.Categorical(["a", None]),
            "seen": pd.to_datetime(["2024-01-31", "2024-02-01"]).date,
        }
    )
    frame.to_parquet(tmp_path / "a.parquet")
    for source in (frame, tmp_path / "a.parquet"):
        bags = bw.read(source, bag="bag").bags
        assert bags.ids.tolist() == ["12345678901", "2"]
        assert bags[1] == [
            {"flag": 0, "vector[0]": 3, "vector[1]": 4, "kind": None, "seen": "2024-02-01"}
        ]


def test_single_precision_is_kept():
    frame = pd.DataFrame({"bag": ["a", "b"], "x": np.float32([0.1, 0.2])})
    assert bw.read(frame, bag="bag").bags.values.dtype == np.float32


def test_a_nested_column_must_be_dropped():
    frame = pd.DataFrame({"bag": ["a", "b"], "x": [0.5, 1], "tags": [["p"], ["q", "r"]]})
    with pytest.raises(bw.InputError, match="drop='tags'"):
        bw.read(frame, bag="bag")
    assert lists(bw.read(frame, bag="bag", drop="tags")) == [[[0.5]], [[1]]]


@pytest.fixture
def book():
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Cells")
    for row in [["Study"], [], ["bag", "x", "label"], ["007", 1.234, 1], [None, 2, 1], [7, 3, 0]]:
        sheet.append(row)
    sheet.merge_cells("A4:A5")
    return book


def read(book, folder, **options):
    book.save(folder / "a.xlsx")
    return bw.read(folder / "a.xlsx", bag="bag", label="label", **options)


def test_a_workbook_with_a_cover_sheet_a_title_and_merged_cells(book, tmp_path):
    data = read(book, tmp_path)
    assert (data.bags.ids.tolist(), lists(data)) == (["007", "7"], [[[1.234], [2]], [[3]]])


def test_a_fault_names_the_sheet_and_the_row(book, tmp_path):
    book["Cells"]["B6"] = "lost"
    with pytest.raises(bw.InputError, match="sheet 'Cells', row 6: column 'x'"):
        read(book, tmp_path)


def test_two_sheets_of_data_need_a_choice(book, tmp_path):
    book.copy_worksheet(book["Cells"])["B6"] = 9
    with pytest.raises(bw.InputError, match="sheet="):
        read(book, tmp_path)
    assert lists(read(book, tmp_path, sheet="cells copy"))[1] == [[9]]


def test_a_cell_in_the_far_corner_is_refused(book, tmp_path):
    book["Cells"]["XFD1048576"] = 1
    with pytest.raises(bw.InputError, match=r"too large to open.*17179869184 cells.*stray cell"):
        read(book, tmp_path)


def test_a_merged_block_fills_its_rows_and_a_duration_is_seconds(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["bag", "site", "wait", "label"])
    for bag, hours in [("a", 1), (None, 2), ("b", 30)]:
        book.active.append([bag, bag, timedelta(hours=hours), 1])
    book.active.merge_cells("A2:B3")
    assert lists(read(book, tmp_path, drop="site")) == [[[3600], [7200]], [[108000]]]


def test_bytes_are_ids_and_a_tensor_is_a_vector(tmp_path):
    tensor = pa.FixedShapeTensorArray.from_numpy_ndarray(np.array([[1.0, 2], [3, 4]]))
    parquet.write_table(
        pa.table({"bag": [b"p1", b"\x00\xff"], "e": tensor}), tmp_path / "a.parquet"
    )
    data = bw.read(tmp_path / "a.parquet", bag="bag")
    assert (data.bags.ids.tolist(), lists(data)) == (["p1", "00ff"], [[[1, 2]], [[3, 4]]])


def test_a_table_far_from_the_corner_costs_only_its_own_cells(tmp_path):
    book = openpyxl.Workbook()
    for row, cells in enumerate([["bag", "x", "label"], ["a", 1.5, 1], [None, 2, 1]], 1_000_000):
        for column, cell in enumerate(cells, 16_000):
            book.active.cell(row, column, cell)
    book.active.merge_cells(None, 1_000_001, 16_000, 1_000_002, 16_000)
    assert lists(read(book, tmp_path)) == [[[1.5], [2]]]
    book.active.cell(1_000_002, 16_001, "lost")
    with pytest.raises(bw.InputError, match="row 1,000,002: column 'x'"):
        read(book, tmp_path)


def test_periods_and_intervals_are_text():
    months = pd.period_range("2024-01", periods=2, freq="M")
    frame = pd.DataFrame({"bag": [1, 2], "month": months, "band": pd.cut([1, 7], [0, 5, 10])})
    for bags in (bw.read(frame, bag="bag").bags, bw.Bags.from_table(frame, "bag")):
        assert bags[1] == [{"month": "2024-02", "band": "(5, 10]"}]


def arrow(array):
    return pd.arrays.ArrowExtensionArray(array)


@pytest.mark.parametrize(
    ("column", "rows"),
    [
        ([[1.0, 2], None], [[1, 2], [np.nan, np.nan]]),
        ([[True, False], [False, True]], [[1, 0], [0, 1]]),
        ([[[1, 2], [3, 4]], [[5, 6], [7, 8]]], [[1, 2, 3, 4], [5, 6, 7, 8]]),
        (pd.to_timedelta([1.5, None], unit="min"), [[90], [np.nan]]),
        ([pd.DateOffset(days=1, seconds=5), pd.DateOffset(months=12)], [[86405], [31557600]]),
    ],
)
def test_vectors_and_spans_of_time_are_numbers(column, rows):
    frame = pd.DataFrame({"bag": ["a", "b"], "v": column})
    for bags in (bw.read(frame, bag="bag").bags, bw.Bags.from_table(frame, "bag")):
        np.testing.assert_equal(bags.values, rows)


@pytest.mark.parametrize("tensor", [np.array, lambda x: torch.tensor(x, requires_grad=True)])
def test_tensors_in_cells_are_vectors(tensor):
    cells = np.fromiter(tensor(np.arange(8.0).reshape(2, 2, 2)), object)
    frame = pd.DataFrame({"bag": ["a", "b"], "v": cells})
    for bags in (bw.read(frame, bag="bag").bags, bw.Bags.from_table(frame, "bag")):
        assert bags.values.tolist() == [[0, 1, 2, 3], [4, 5, 6, 7]]


def test_ids_in_arrow_types_that_pandas_cannot_group():
    ids = arrow(pa.array(["Zoë".encode(), b"\xff"], pa.binary_view()))
    frame = pd.DataFrame({"bag": ids, "x": [0.5, 1.5]})
    for bags in (bw.read(frame, bag="bag").bags, bw.Bags.from_table(frame, "bag")):
        assert bags.ids.tolist() == ["Zoë", "ff"]
