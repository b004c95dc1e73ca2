from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from trees import json_values

from bagwise.data import records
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
    monkeypatch.setattr(records, "MOST_CHARACTERS", 5)
    with pytest.raises(InputError, match="at b, has a string of more than 5"):
        bags_from_records([{"a": "short", "b": "longer"}])
    cycle = []
    cycle += [cycle] * 10
    with pytest.raises(InputError, match="Record '1' holds more than 1,000 values"):
        bags_from_records([{}, {"a": cycle}])


def test_keys_that_are_data_take_linear_space():
    bags = bags_from_records([{"m": {f"k{at}": 1}} for at in range(5000)])
    assert len(bags.root.child.members[1].members[1]) == 5000
