"""What is left out of the features, and what is not."""

import io

import numpy as np
import pandas as pd
import pytest

import bagwise as bw

ROWS = np.arange(60)
SHUFFLED = np.random.default_rng(0).permutation(ROWS)


def read(name, values, **options):
    frame = pd.DataFrame({name: values, "bag": ROWS // 3, "x": np.sin(ROWS), "label": ROWS // 30})
    return bw.read(io.StringIO(frame.to_csv(index=False)), bag="bag", label="label", **options)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("Unnamed: 0", ROWS % 7, "has no name"),
        ("index", ROWS % 7, "named as an index"),
        ("n", ROWS + 1, "counts the file's rows"),
        ("n", ROWS + 5001, "counts the file's rows"),
        ("n", SHUFFLED, "counts the file's rows"),
        ("n", ROWS + ROWS // 5, "counts the file's rows"),
        ("n", ROWS // 3 + 1, "counts the file's bags"),
        ("cell_id", SHUFFLED * 977, "near-unique ids"),
        ("conformation", [f"{row // 3}_1+{row % 3}" for row in ROWS], "near-unique names"),
        ("compound", [f"MUSK-{row // 3}" for row in ROWS], "near-unique names"),
        ("password", np.where(ROWS % 3, "letmein", "hunter2"), "credentials"),
        ("part", np.where(ROWS < 45, "train", "test"), "--split"),
    ],
)
def test_a_leak_is_left_out_unless_kept(name, values, reason):
    data = read(name, values)
    assert data.bags.columns == ("x",)
    assert reason in data.left_out[name]
    assert name in read(name, values, keep=name).bags.columns


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("built", ROWS + 1960),
        ("dose", ROWS * 5),
        ("port", ROWS + 8000),
        ("position", ROWS % 3),
        ("count", SHUFFLED**2),
        ("index", 1.3 + ROWS / 1000),
        ("constant", 1),
        ("row", ROWS % 8),
        ("n_token", ROWS % 11),
        ("site", [f"https://example.org/page/{row}" for row in ROWS]),
        ("remark", [f"the sample number {row} looked fine" for row in ROWS]),
        ("seen", pd.date_range("2024-01-01", periods=60)),
    ],
)
def test_anything_else_is_a_feature_unless_dropped(name, values):
    assert name in read(name, values).bags.columns
    assert read(name, values, drop=name).bags.columns == ("x",)


def test_the_label_cannot_be_kept_as_a_feature():
    with pytest.raises(bw.InputError, match="both `label=` and `keep=`"):
        read("n", ROWS, keep="label")
