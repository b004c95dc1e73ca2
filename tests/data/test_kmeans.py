import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bagwise.data.kmeans import microaggregate
from bagwise.data.segments import group_means


@given(count=st.integers(1, 3000), seed=st.integers(0, 9))
def test_every_point_is_in_a_group_of_at_least_five(count, seed):
    rng = np.random.default_rng(seed)
    sizes = np.bincount(microaggregate(rng.normal(size=(count, 2)), 5, rng))
    assert sizes.sum() == count
    assert sizes.min() >= min(5, count)
    assert len(sizes) == max(1, count // 5)


def test_groups_are_of_neighbours_and_never_one_owners_alone():
    rng = np.random.default_rng(0)
    owners = np.arange(1000) // 5
    points = rng.normal(size=(200, 2))[owners] + rng.normal(size=(1000, 2)) / 100
    codes = microaggregate(points, 5, rng, owners)
    assert np.median(np.linalg.norm(points - group_means(codes, points)[codes], axis=1)) < 0.3
    assert np.mean([len(set(owners[codes == code])) == 5 for code in range(200)]) > 0.95
