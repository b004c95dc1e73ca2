from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from trees import json_values

from bagwise.data import records
from bagwise.data.bags import Bags
from bagwise.data.items import items, keep_items
from bagwise.data.records import bags_from_records
from bagwise.errors import InputError


@given(st.lists(st.dictionaries(st.text(max_size=3), json_values, max_size=4), min_size=1))
def test_records_come_back_as_given(given_records):
    bags = bags_from_records(given_records)
    assert bags.single
    assert list(bags) == given_records
    assert list(bags[::-1]) == given_records[::-1]


def test_lists_are_bags_of_instances():
    bags = bags_from_records([["a", "b"], [], [{"x": 1}], None, {"x": 2}])
    assert not bags.single
    assert list(bags) == [["a", "b"], [], [{"x": 1}], [], [{"x": 2}]]


def test_python_values_become_json():
    record = {
        1: np.float32(0.5),
        "array": np.array([1, 2]),
        "when": datetime(2024, 1, 2, 3),
        "gaps": (np.nan, pd.NA, pd.NaT),
        "large": 2**70 + 1,
        "cut": "\ud83d",
    }
    assert bags_from_records([record])[0] == {
        "1": 0.5,
        "array": [1, 2],
        "when": "2024-01-02 03:00:00",
        "gaps": [None] * 3,
        "large": 2**70 + 1,
        "cut": "?",
    }


@pytest.mark.parametrize("value", [np.inf, 10**400, object(), b"bytes"])
def test_a_value_that_json_lacks_is_named(value):
    with pytest.raises(InputError, match=r"Record '1', at a\[1\]\.b, "):
        bags_from_records([{}, {"a": [{}, {"b": value}]}])


def test_limits(monkeypatch):
    deep = 1
    for _ in range(records.MOST_DEPTH):
        deep = {"a": deep}
    assert bags_from_records([deep])[0] == deep
    with pytest.raises(InputError, match="nested more than 32 deep"):
        bags_from_records([{"a": deep}])
    monkeypatch.setattr(records, "MOST_VALUES", 1000)
    cycle = []
    cycle += [cycle] * 10
    with pytest.raises(InputError, match="Record '1' holds more than 1,000 values"):
        bags_from_records([{}, {"a": cycle}])


def test_keys_that_are_data_take_linear_space():
    bags = bags_from_records([{"m": {f"k{at}": 1}} for at in range(5000)])
    assert len(bags.root.child.members[1].members[1]) == 5000


def test_items_are_named_and_removed():
    molecule = {"name": "x", "atoms": [{"bonds": [1, 2]}, {"bonds": [3], "m": {"n": ["q"]}}]}
    bags = bags_from_records([molecule, {"atoms": []}, molecule])
    found = items(bags)
    first = found[found.bag == 0]
    assert first.path.tolist() == [
        "atoms[0]",
        "atoms[1]",
        "atoms[0].bonds[0]",
        "atoms[0].bonds[1]",
        "atoms[1].bonds[0]",
        "atoms[1].m.n[0]",
    ]
    assert found.parent.tolist() == [-1, -1, 0, 0, 1, 1, -1, -1, 6, 6, 7, 7]
    assert first.depth.tolist() == [0, 0, 1, 1, 1, 1]
    gone = (found.bag == 0) & (found.path == "atoms[1]")
    gone |= (found.bag == 2) & (found.path == "atoms[0].bonds[0]")
    left = keep_items(bags, ~gone.to_numpy())
    assert left[0] == {"name": "x", "atoms": [{"bonds": [1, 2]}]}
    assert left[2]["atoms"] == [{"bonds": [2]}, molecule["atoms"][1]]


def test_items_of_a_nested_table():
    frame = pd.DataFrame({"patient": list("aaab"), "slide": list("xxyz"), "v": [1.0, 2, 3, 4]})
    bags = Bags.from_table(frame, ["patient", "slide"])
    found = items(bags)
    assert found.path.tolist() == ["[0]", "[1]", "[0][0]", "[0][1]", "[1][0]", "[0]", "[0][0]"]
    assert list(keep_items(bags, (found.path != "[0][0]").to_numpy())) == [[[[2]], [[3]]], [[]]]
