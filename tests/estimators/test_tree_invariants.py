"""What holds on nested records for every estimator that takes them."""

import copy
import pickle

import numpy as np
import pytest
from every_estimator import ESTIMATORS, output
from numpy.testing import assert_allclose, assert_array_equal
from samples import varied_records

import bagwise as bw
from bagwise.preprocessing.examples import Examples

RECORDS, Y = varied_records()
NAMES = ["auto", "auto-regressor", "attention", "embed-magnet", "embed-mean", "clusterer"]


def reversed_throughout(value, key=None):
    if isinstance(value, dict):
        return {k: reversed_throughout(value[k], k) for k in reversed(value)}
    return [reversed_throughout(item) for item in value[::-1]] if key == "parts" else value


@pytest.mark.parametrize("name", NAMES)
def test_order_held_out_records_and_saving_change_nothing(name, tmp_path):
    other, y = copy.deepcopy(RECORDS), Y.copy()
    other[0] |= {"kind": "mauve", "new": [1, 2], "parts": [{"mass": 1e300}], "note": None}
    y[0] = 1 - y[0]
    model, again = (
        ESTIMATORS[name]().fit_splits(Examples.of(*data), [np.arange(4, 40)])[0]
        for data in ((RECORDS, Y), (other, y))
    )
    expected = output(model, RECORDS)
    assert_array_equal(output(again, RECORDS), expected)
    assert_allclose(output(model, [reversed_throughout(r) for r in RECORDS]), expected, atol=1e-4)
    assert_allclose(output(model, RECORDS[7:8]), expected[7:8], atol=1e-4)
    awkward = [{}, other[0], {"parts": []}]
    with pytest.raises(bw.InputError, match=r"'0'.*missing.*'2'.*empty lists"):
        output(model, awkward)
    with bw.forcing():
        assert np.isfinite(output(model, awkward)).all()
    model.save(tmp_path / "m")
    for copied in (bw.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(output(copied, RECORDS), expected)


@pytest.mark.parametrize("name", ["mi-svm", "mi-kernel", "mind", "em-dd"])
def test_classic_methods_say_that_they_need_flat_numbers(name):
    with pytest.raises(bw.InputError, match="flat"):
        ESTIMATORS[name]().fit(RECORDS, Y)
