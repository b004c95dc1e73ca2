"""A few sentinels or missing values change little, and rare large values still count."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import bagwise as bw
from bagwise.data.nodes import Numbers
from bagwise.preprocessing.scaling import Scaler
from bagwise.tasks.metrics import roc_auc

SENTINELS = [-9999, 99999999, 1e20, 99999999]


def cohort(count, rows, seed):
    """In a positive bag, a fiftieth of the rows, and at least one, are high in two columns."""
    rng, y = np.random.default_rng(seed), np.arange(count) % 2
    values = rng.normal(size=(count, rows, 6)) + 3
    values[:, : max(1, rows // 50), :2] += (3 if rows < 50 else 1.6) * y[:, None, None]
    return values, y


def on_disk(values, folder):
    folder.mkdir()
    for at, bag in enumerate(values):
        np.save(folder / f"{at:03}.npy", bag.astype(np.float32))
    return bw.read(folder).bags


def as_tables(values, folder):
    return [pd.DataFrame(bag).assign(side=np.where(bag[:, 5] > 3, "l", "r")) for bag in values]


def as_records(values, folder):
    return [{"rows": [dict(zip("abcdef", row, strict=True)) for row in bag]} for bag in values]


def as_arrays(values, folder):
    return list(values)


@pytest.mark.parametrize(
    ("name", "form", "count", "rows"),
    [
        ("auto", as_arrays, 120, 6),
        ("auto", as_tables, 120, 6),
        ("auto", as_records, 120, 6),
        ("auto", on_disk, 60, 6),
        ("auto", on_disk, 40, 1000),
        ("rie", as_arrays, 120, 6),
        ("mi-kernel", as_arrays, 120, 6),
    ],
)
def test_sentinels_in_training_cost_little(name, form, count, rows, tmp_path):
    (values, y), (new, truth) = cohort(count, rows, 0), cohort(200, rows, 1)
    new = form(new, tmp_path / "new")

    def area(folder):
        model = bw.make_model(name).set_params(**{"random_state": 0} if name != "mi-kernel" else {})
        model.fit(form(values, tmp_path / folder), y)
        return roc_auc(truth == 1, model.predict_proba(new)[:, 1])

    clean = area("clean")
    values[range(4), -1, 0] = SENTINELS
    assert clean > 0.8
    assert area("spoilt") > clean - 0.02


def test_sentinels_in_sparse_data_cost_little():
    def counts(count, seed):
        rng, y = np.random.default_rng(seed), np.arange(count) % 2
        values = rng.poisson(0.04, size=(count, 6, 200)).astype(float)
        values[:, 0, :10] += rng.poisson(0.6, (count, 10)) * y[:, None]
        return values, y

    def area():
        model = bw.BagClassifier(random_state=0).fit(list(map(sparse.csr_array, values)), y)
        return roc_auc(truth == 1, model.predict_proba(list(new))[:, 1])

    (values, y), (new, truth) = counts(120, 0), counts(400, 1)
    clean = area()
    values[range(4), -1, 0] = SENTINELS
    assert area() > clean - 0.02 > 0.9


@pytest.mark.parametrize("form", [as_arrays, on_disk])
@pytest.mark.parametrize("size", [300, 1e6])
def test_rare_large_values_that_are_the_signal_still_count(form, size, tmp_path):
    def heavy_tailed(count, seed):
        rng, y = np.random.default_rng(seed), np.arange(count) % 2
        values = rng.lognormal(size=(count, 100, 12))
        values[:, 0, 0] += y * size * rng.uniform(1, 10, count)
        return form(values, tmp_path / str(seed)), y

    assert (
        bw.BagClassifier(random_state=0).fit(*heavy_tailed(40, 0)).score(*heavy_tailed(60, 1))
        > 0.95
    )


def test_a_sentinel_sets_no_scale_and_is_marked_but_a_heavy_tail_is_left_alone():
    values = np.random.default_rng(0).lognormal(size=(2000, 2))
    values[:3, 0] = SENTINELS[:3]
    scaler = Scaler.fit(Numbers(values, ("a", "b")))
    scaled = scaler.transform(Numbers(values)).values
    assert scaler.feature_names == ["a", "b", "a is extreme"]
    assert_allclose(scaler.factor[:2], [1 / values[3:, 0].std(), 1 / values[:, 1].std()], 1e-5)
    assert scaled[:4, [0, 2]].tolist()[:3] == [[0, -5], [0, 5], [0, 5]]
    assert not scaled[3:, 2].any()


@pytest.mark.parametrize("rows", [40, 400])
def test_one_missing_patch_hardly_moves_a_slide(rows, tmp_path):
    values, y = cohort(40, rows, 0)
    model = bw.BagClassifier(random_state=0).fit(on_disk(values, tmp_path / "train"), y)
    new = cohort(10, rows, 1)[0]
    without = model.predict_proba(on_disk(new[:, :-1], tmp_path / "without"))
    new[:, -1] = np.nan
    assert_allclose(model.predict_proba(on_disk(new, tmp_path / "with")), without, atol=0.05)
