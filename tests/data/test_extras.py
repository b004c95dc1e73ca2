"""Bags keep their own features, and their rows' coordinates and times, however they are cut."""

import io
import pickle
from dataclasses import replace
from functools import partial

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from slide_samples import coords_of, slides, write_cohort

import bagwise as bw
from bagwise.data.extras import RowValues
from bagwise.data.nodes import Numbers
from bagwise.io.formats.slide_files import SlideFile


def marked(sizes, folder=None):
    """Bags in memory, or on disk in `folder`, in which a row is its bag's number and its own.

    A bag's feature is its number, a row's coordinates are its values, and its time is their sum.
    """
    ends = np.cumsum(sizes)
    values = np.c_[np.arange(len(sizes)).repeat(sizes), np.arange(ends[-1])].astype(float)
    parts = np.split(values, ends[:-1])
    if folder is None:
        bags = bw.Bags(values, [0, *ends])
        bags = bags.with_extras(coords=RowValues.from_packed(bags.root, values))
        times = RowValues.from_packed(bags.root, values.sum(1, keepdims=True))
    else:
        for at, part in enumerate(parts):
            with h5py.File(folder / f"{at}.h5", "w") as file:
                file["features"] = file["coords"] = part
        bags = bw.read(folder).bags
        times = RowValues.from_readers([partial(np.sum, part, 1, keepdims=True) for part in parts])
    return bags.with_extras(features=Numbers(np.c_[: len(sizes)]), times=times)


def assert_aligned(bags):
    extras = bags.extras
    assert len(extras.coords) == len(extras.times) == len(bags)
    assert extras.features.values[:, 0].tolist() == list(map(int, bags.ids))
    for rows, coords, times in zip(bags, extras.coords, extras.times, strict=True):
        assert_array_equal(coords, rows)
        assert_array_equal(times, rows.sum(1, keepdims=True))


def changed(bags, rng):
    """The bags after a random operation."""
    index = rng.integers(len(bags), size=rng.integers(1, 6))
    start, stop = sorted(rng.choice(len(bags) + 1, 2, replace=False))
    run = sorted(rng.integers(bags.sizes[start] + 1, size=2))
    chunks = list(bags.chunks(int(rng.integers(1, 9))))
    rows = [np.flatnonzero(rng.random(size) < 0.7) for size in bags.sizes[index]]
    operations = [
        lambda: bags.take(index),
        lambda: bags[start:stop][::-1],
        lambda: bags.load(start, stop),
        lambda: bags.piece(start, *run),
        lambda: bags.subsets(index, rows),
        lambda: bags.sample(3, rng),
        lambda: chunks[rng.integers(len(chunks))].bags,
        lambda: bags.load().singletons() if bags.sizes.any() else bags,
        lambda: bags.load().with_instances(Numbers(bags.load().values.copy())),
        lambda: pickle.loads(pickle.dumps(bags)),
    ]
    return operations[rng.integers(len(operations))]()


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_every_operation_keeps_them_aligned(seed, on_disk, tmp_path):
    rng = np.random.default_rng(seed)
    whole = marked(rng.permutation([0, 1, *rng.integers(2, 12, 5)]), tmp_path if on_disk else None)
    assert (whole.in_memory, whole.is_flat) == (not on_disk, True)
    for _ in range(15):
        bags = whole
        for _ in range(4):
            assert_aligned(bags := changed(bags, rng))


def test_joined_slides_keep_their_rows_and_list_their_features(tmp_path):
    joined = marked([3, 0, 4, 2], tmp_path).join([np.array([2, 0]), np.array([1, 3])], ["p", "q"])
    assert joined.extras.features.to_python() == [[[2], [0]], [[1], [3]]]
    for bags in (joined, joined[::-1], joined.piece(0, 2, 6)):
        for rows, coords, times in zip(bags, bags.extras.coords, bags.extras.times, strict=True):
            assert_array_equal(np.c_[coords, times], np.c_[rows, rows.sum(1)])


def test_coordinates_are_read_only_when_asked_for(tmp_path, monkeypatch):
    reads, read = [], SlideFile.coords
    monkeypatch.setattr(SlideFile, "coords", lambda file: reads.append(file) or read(file))
    folder, options = write_cohort(tmp_path, "trident", *slides())
    data = bw.read(folder, **options)
    model = bw.RIEClassifier(steps=5, max_instances=8, random_state=0).fit(data.bags, data.y)
    model.predict_instances(data.bags)
    singles = data.bags[2:4].load().singletons()
    assert not reads
    assert_array_equal(np.vstack(list(singles.extras.coords)), np.vstack(list(data.coords[2:4])))
    assert len(reads) == 4


def test_nested_slides_keep_their_patches_coordinates(tmp_path):
    features, table = slides()
    folder, options = write_cohort(tmp_path, "clam", features, table)
    data = bw.read(folder, bag=["case_id", "slide_id"], **options)
    second = data.bags.piece(1, 1, 2).extras.coords[0]
    assert_array_equal(second, coords_of(features["003.v1"]))
    assert data.coords is None


def test_a_dataset_keeps_its_coordinates_in_its_bags():
    bags, coords = bw.Bags(np.eye(3), [0, 2, 3]), [[[0, 0], [0, 1]], [[5, 5]]]
    data = replace(bw.Dataset(bags, coords=coords), y=np.array([0, 1]))
    assert bw.Dataset(data.bags[::-1]).coords[0].tolist() == [[5, 5]]
    assert bw.Dataset(bags).coords is None
    with pytest.raises(bw.InputError, match="coords for 1 bags"):
        bw.Dataset(bags, coords=coords[:1])


def test_rows_get_their_times_from_a_column_but_not_from_the_labels_table():
    rows = pd.DataFrame({"bag": list("abab"), "x": [0.5, 1.5, 2.5, 3.5], "t": [7, 2, None, 4]})
    times = bw.read(rows, bag="bag", time="t").bags.extras.times
    np.testing.assert_equal([list(of_bag[:, 0]) for of_bag in times], [[7, np.nan], [2, 4]])
    labels = pd.DataFrame({"bag": list("abab"), "y": [0, 1, 0, 1], "seen": [1, 2, 3, 4]})
    assert bw.read(rows, bag="bag", labels=labels, time="seen").bags.extras.times is None


@pytest.mark.parametrize("options", [{}, {"bag": "client"}, {"window": "1h", "time": "ts"}])
def test_connections_keep_their_times(options):
    hosts = ["a.com", "b.com", "a.com", "c.com", "b.com", "a.com"]
    lines = [f"{at}000\t10.0.0.{at % 2}\t{host}\t/\t{at}000" for at, host in enumerate(hosts, 1)]
    log = "\n".join(["#fields\tts\tid.orig_h\thost\turi\trequest_body_len", *lines])
    bags = bw.read(io.StringIO(log), **options).bags[::-1]
    lengths = bags.root.leaf.fields["request_body_len"].to_python()
    assert np.vstack(list(bags.extras.times))[:, 0].tolist() == list(map(float, lengths))


def test_the_rows_of_nested_bags_get_their_times():
    rows = pd.DataFrame({"a": list("ppqp"), "b": list("uvuu"), "x": [0.5, 1.5, 2.5, 3.5]})
    bags = bw.read(rows.assign(t=2 * rows["x"]), bag=["a", "b"], time="t").bags
    assert_array_equal(np.vstack(list(bags.extras.times)), 2 * bags.root.leaf.values)
