"""Downloads, from a server that each test starts on this machine."""

import hashlib
import re
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import file_formats
import pytest

from bagwise import InputError, datasets
from bagwise.datasets import files

BAGS, Y = file_formats.random_bags(0)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The file that the server gives for musk2."""
    (folder := tmp_path / "site/owner/repo/abc").mkdir(parents=True)
    path = file_formats.mat_cell(folder, BAGS, Y)
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    remote = files.Remote("musk2/musk2.mat", "owner/repo", "abc", path.name, digest)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(files, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(files, "manifest", lambda: {"musk2": [remote]})
        monkeypatch.setattr("platformdirs.user_cache_path", lambda _: tmp_path / "cache")
        monkeypatch.setenv("BAGWISE_DATA", str(tmp_path / "data"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield path
        server.shutdown()


def test_a_download_is_kept_in_the_cache(served, tmp_path):
    assert datasets.load("musk2").y.tolist() == Y.tolist()
    assert (tmp_path / "cache/musk2/musk2.mat").read_bytes() == served.read_bytes()
    served.unlink()
    assert len(datasets.load("musk2").bags) == len(BAGS)


def test_a_download_with_another_hash_is_discarded(served, tmp_path):
    served.write_bytes(served.read_bytes()[:-1])
    with pytest.raises(InputError, match="hash differs"):
        datasets.load("musk2")
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_failed_download_says_which_file_to_put_where(served, tmp_path):
    content, place = served.read_bytes(), tmp_path / "data/musk2/musk2.mat"
    served.unlink()
    with pytest.raises(InputError, match=rf"abc/a\.mat\s+as {re.escape(str(place))}"):
        datasets.load("musk2")
    place.parent.mkdir(parents=True)
    place.write_bytes(content)
    assert datasets.load("musk2").y.tolist() == Y.tolist()
    place.write_bytes(content + b"edited")
    with pytest.raises(InputError, match="not the published file"):
        datasets.load("musk2")
    assert place.read_bytes() == content + b"edited"


def test_messidor_is_read_once_the_user_has_saved_it(served, tmp_path):
    with pytest.raises(InputError, match=r"messidor/messidor\.mat"):
        datasets.load("messidor")
    (folder := tmp_path / "data/messidor").mkdir(parents=True)
    file_formats.mat_prtools(folder, BAGS, Y).rename(folder / "messidor.mat")
    assert datasets.load("messidor").y.tolist() == Y.tolist()
