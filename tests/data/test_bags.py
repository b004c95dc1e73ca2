import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import bagwise as bw
from bagwise.data.convert import as_bags
from bagwise.data.folds import assign_folds
from bagwise.data.nodes import Numbers
from bagwise.preprocessing.scaling import Scaler
from bagwise.tasks.multiclass import Multiclass

SIZES = st.lists(st.integers(0, 9), min_size=1, max_size=8).filter(any)


def numbered(sizes):
    return np.split(np.arange(2.0 * sum(sizes)).reshape(-1, 2), np.cumsum(sizes)[:-1])


@given(sizes=SIZES, data=st.data())
def test_indexing_is_that_of_a_list(sizes, data):
    items = numbered(sizes)
    bags = as_bags(items)
    index = data.draw(st.lists(st.integers(-len(sizes), len(sizes) - 1), min_size=1))
    np.testing.assert_equal(list(bags[index]), [items[at] for at in index])
    np.testing.assert_equal(list(bags[::-2]), items[::-2])
    assert bags[bags.sizes > 2].ids.tolist() == [at for at, size in enumerate(sizes) if size > 2]
    assert_array_equal(bags[-1], items[-1])


@given(sizes=SIZES, most=st.integers(1, 12))
def test_chunks_hold_every_instance_once(sizes, most):
    bags, found = as_bags(numbered(sizes)), [[] for _ in sizes]
    for chunk in bags.chunks(most):
        assert chunk.bags.sizes.sum() <= most
        for at, part in enumerate(chunk.bags, chunk.start):
            found[at].append(part)
    np.testing.assert_equal([np.vstack(parts) for parts in found], list(bags))


def test_a_tables_rows_may_come_in_any_order():
    frame = pd.DataFrame({"p": list("baba"), "s": [1, 1, 2, 1], "x": [1, 2, 3, 4]})
    bags = bw.Bags.from_table(frame, bag="p")
    assert (bags.ids.tolist(), bags.columns) == (["b", "a"], ("s", "x"))
    assert bags[0].tolist() == [[1, 1], [2, 3]]
    assert list(bw.Bags.from_table(frame, bag=["p", "s"])) == [[[[1]], [[3]]], [[[2], [4]]]]
    with pytest.raises(bw.InputError, match="Did you mean 'p'"):
        bw.Bags.from_table(frame, bag="P")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.zeros((3, 2)), "Got one table"),
        (pd.DataFrame({"a": [1]}), "from_table"),
        ("data.csv", "bagwise.read"),
        ([], "no bags"),
        ([np.zeros((1, 2)), np.zeros(2)], r"Bag 1: .*shape \(2,\)"),
        ([[[1, 2], [3]]], "Bag 0: .*real numbers"),
        ([pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [1]})], "only one has 'a', 'b'"),
    ],
)
def test_what_is_not_bags_is_explained(given, message):
    with pytest.raises(bw.InputError, match=message):
        as_bags(given)


@pytest.mark.parametrize("offsets", [[1, 3], [0, 2], [0, 2, 1, 3], [0.0, 3.0], []])
def test_offsets_are_checked(offsets):
    with pytest.raises(bw.InputError, match="offsets must"):
        bw.Bags(np.zeros((3, 1)), offsets)


def scaled(train, new=None, scale="auto"):
    scaler = Scaler.fit(Numbers(train), scale)
    return scaler, scaler.transform(Numbers(train if new is None else new)).values


def test_dense_data_is_z_scored_and_clipped_with_its_gaps_marked():
    train = np.array([[1, 7, 0], [3, 7, np.nan], [5, 7, 2]])
    scaler, values = scaled(train, np.array([[1e300, 9, np.nan], [3, np.nan, 2]]))
    assert_allclose(values, [[5, 0, 0, 1], [0, 0, 1, 0]])
    assert scaler.feature_names == ["x0", "x1", "x2", "x2 is missing"]


def test_the_values_and_not_the_container_decide_sparsity():
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.05, (300, 40)).astype(float)
    assert not scaled(sparse.csr_array(rng.normal(size=(9, 4))))[0].is_sparse
    scaler, values = scaled(counts)
    assert_allclose(values.toarray()[:, :-1], np.log1p(counts) * scaler.factor, rtol=1e-6)
    assert_allclose(
        values.toarray()[:, -1], np.linalg.norm(values.toarray()[:, :-1], axis=1), rtol=1e-5
    )
    counts[:, 0] = rng.normal(3e5, 1e4, 300)  # a price beside indicators
    assert not scaled(counts)[0].is_sparse


@given(seed=st.integers(0, 999), folds=st.integers(2, 5))
def test_folds_keep_groups_whole_and_spread_classes(seed, folds):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.arange(120) // 3)
    y = groups < 10
    for kept in (groups, None):
        fold = assign_folds(120, folds, rng, y, kept)
        assert np.ptp(np.bincount(fold[y], minlength=folds)) <= (1 if kept is None else 3)
    assert (
        pd.Series(assign_folds(120, folds, rng, y, groups)).groupby(groups).nunique() == 1
    ).all()


def test_an_instance_that_shows_no_class_is_sure_of_none():
    target = Multiclass.fit(np.array(list("abc")))
    scores = target.decode(np.array([[1e-3, 1e-9, 1e-9], [0.9, 0.9, 0]]))
    assert_allclose(scores, [[1 / 3, 1 / 3, 1 / 3], [0.5, 0.5, 0]], atol=1e-3)
    with pytest.raises(bw.InputError, match="BagRegressor"):
        Multiclass.fit(np.linspace(0, 1, 9))
