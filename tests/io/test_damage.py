"""Random bags come back from every format, and a damaged file gives bags or a clear error."""

import gzip
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from file_formats import WRITERS, h5ad, lists, random_bags
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.io import savemat

import bagwise as bw

every_format = pytest.mark.parametrize("writer", WRITERS, ids=lambda writer: writer.__name__)
SCRAPS = [b'"', b"'", b",", b";", b"\n", b"\r", b"\0", b" ", b"\xff\xff\xff\x7f", b"9" * 30, b"x:"]


@every_format
@settings(max_examples=8)
@given(seed=st.integers(0, 2**32), count=st.integers(2, 12), width=st.integers(1, 6))
def test_bags_come_back_as_written(writer, seed, count, width):
    bags, y = random_bags(seed, count, width)
    with tempfile.TemporaryDirectory() as folder:
        data = bw.read(writer(Path(folder), bags, y), **WRITERS[writer])
    assert data.y.tolist() == y.tolist()
    assert data.y.dtype == np.int64
    for read, written in zip(lists(data), bags, strict=True):
        stored = np.float32(written) if writer.__name__ == "fcs_folder" else written
        np.testing.assert_allclose(read, stored, rtol=1e-14)


def damage(content, rng):
    at, end = sorted(rng.integers(len(content), size=2))
    scrap = SCRAPS[rng.integers(len(SCRAPS))]
    return [
        content[:at],
        content[at:],
        content[:at] + content[end:],
        content[:end] + content[at:],
        content[:at] + scrap + content[at:],
        content[:at] + scrap + content[at + len(scrap) :],
        content[:at] + rng.bytes(1) + content[at + 1 :],
    ][rng.integers(7)]


@every_format
def test_a_damaged_file_gives_bags_or_an_error_that_names_it(writer, tmp_path):
    path = writer(tmp_path, *random_bags(0))
    files = {file: file.read_bytes() for file in sorted(tmp_path.iterdir())}
    rng, refused = np.random.default_rng(0), 0
    for file, content in list(files.items()) * (60 // len(files)):
        file.write_bytes(damage(content, rng))
        try:
            data = bw.read(path, **WRITERS[writer])
        except bw.InputError as error:
            assert str(tmp_path) in str(error)
            refused += 1
        else:
            assert data.y is None or len(data.y) == len(data.bags) > 0
        file.write_bytes(content)
    assert refused >= 10


def test_a_table_that_unzips_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("bagwise.io.source.MOST_UNZIPPED_BYTES", 10_000)
    (path := tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"bag,x\n" + b"a,1\n" * 50_000))
    with pytest.raises(bw.InputError, match="unzips to more than the limit"):
        bw.read(path, bag="bag")


def test_a_matlab_file_that_crashes_scipy_is_refused(tmp_path):
    """Once SciPy raises an error here, the checks of types in matlab_file.py can go."""
    savemat(path := tmp_path / "a.mat", {"features": np.ones((3, 3))})
    doubles, unknown = struct.pack("=II", 9, 72), struct.pack("=II", 0, 72)
    path.write_bytes(path.read_bytes().replace(doubles, unknown))
    load = [sys.executable, "-c", "import scipy.io; scipy.io.loadmat('a.mat')"]
    assert subprocess.run(load, cwd=tmp_path, capture_output=True).returncode not in (0, 1)
    with pytest.raises(bw.InputError, match="not a valid MATLAB file"):
        bw.read(path)


def test_a_sparse_matlab_matrix_with_an_index_outside_it_is_refused(tmp_path):
    features = sparse.csc_array(([1.0, 2.0], ([77, 99], [0, 1])), shape=(100, 2))
    savemat(path := tmp_path / "a.mat", {"features": features, "bag_ids": np.ones(100)})
    rows, outside = struct.pack("=ii", 77, 99), struct.pack("=ii", 77, 2**30)
    path.write_bytes(path.read_bytes().replace(rows, outside))
    with pytest.raises(bw.InputError, match="not a valid MATLAB file"):
        bw.read(path)


def test_an_anndata_file_whose_types_would_crash_hdf5_is_refused(tmp_path):
    path = h5ad(tmp_path, *random_bags(0))
    content, text, unknown = path.read_bytes(), b"\x19\x01\x01\x00", b"\x19\x0e\x01\x00"
    assert text in content
    path.write_bytes(content.replace(text, unknown))
    with pytest.raises(bw.InputError, match="not a valid AnnData file"):
        bw.read(path, bag="bag")
