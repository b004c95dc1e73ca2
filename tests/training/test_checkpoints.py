import numpy as np
import pytest
import torch
from every_estimator import ESTIMATORS, output
from samples import planted_bags

import bagwise as bw
from bagwise import fingerprints
from bagwise.training import checkpoints

BAGS, Y = planted_bags()


def fit(folder, y=Y, **params):
    with bw.keeping(folder):
        return bw.RIEClassifier(steps=10, random_state=0, **params).fit(BAGS, y)


@pytest.mark.parametrize("place", [0.0, 0.01, 0.02, 0.05, 0.3, 0.6, 0.999])
def test_one_changed_bit_is_found(tmp_path, place):
    fit(tmp_path)
    (file,) = tmp_path.iterdir()
    content = bytearray(file.read_bytes())
    content[int(place * len(content))] ^= 1
    file.write_bytes(content)
    with pytest.raises(bw.InputError, match="is damaged"):
        fit(tmp_path)


def test_another_runs_file_is_refused_under_this_runs_name(tmp_path):
    fit(tmp_path / "a")
    fit(tmp_path / "b", 1 - Y)
    next((tmp_path / "b").iterdir()).replace(next((tmp_path / "a").iterdir()))
    with pytest.raises(bw.InputError, match="is damaged"):
        fit(tmp_path / "a")


class Activation(torch.nn.Module):
    def forward(self, x):
        return x.relu()


def test_other_code_has_its_own_checkpoints(tmp_path, monkeypatch):
    fit(tmp_path, encoder=Activation())
    fit(tmp_path, encoder=Activation())
    assert len(list(tmp_path.iterdir())) == 1
    monkeypatch.setattr(Activation, "forward", lambda self, x: x.tanh())
    fit(tmp_path, encoder=Activation())
    monkeypatch.setattr(checkpoints, "hash_code", lambda: "other")
    fit(tmp_path, encoder=Activation())
    assert len(list(tmp_path.iterdir())) == 3


def test_the_hash_follows_the_source_and_the_libraries(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprints, "_PACKAGE", tmp_path)
    hash_code, source = fingerprints.hash_code.__wrapped__, tmp_path / "a.py"
    source.write_text("x = 1")
    first = hash_code()
    (tmp_path / "a.pyc").write_text("compiled")
    assert hash_code() == first
    source.write_text("x = 2")
    second = hash_code()
    monkeypatch.setattr(fingerprints, "version", lambda _: "99")
    assert len({first, second, hash_code()}) == 3


def test_a_call_gets_its_seed_again_unless_it_finished_in_this_block(tmp_path):
    def draw(data):
        with checkpoints.seeding("model", data):
            return checkpoints.draw_seed()

    with bw.keeping(tmp_path):
        other, first, second = draw(0), draw(1), draw(1)
    with bw.keeping(tmp_path):
        with pytest.raises(KeyboardInterrupt), checkpoints.seeding("model", 1):
            raise KeyboardInterrupt
        assert [draw(1), draw(1)] == [first, second]
    with bw.keeping(tmp_path / "elsewhere"):
        elsewhere = draw(1)
    assert len({other, first, second, elsewhere, draw(1), draw(1)}) == 6


@pytest.mark.parametrize(
    "name", ["auto", "rie", "rie-search", "embed-cpc", "clusterer", "neighbors"]
)
def test_an_unseeded_fit_resumes(name, tmp_path, monkeypatch):
    model = ESTIMATORS[name]()
    model.set_params(**{key: None for key in model.get_params() if key.endswith("random_state")})
    with bw.keeping(tmp_path):
        expected = output(model.fit(BAGS, Y), BAGS)
    monkeypatch.setattr("bagwise.training.loop.Trainer._step", lambda *_: pytest.fail("trained"))
    with bw.keeping(tmp_path):
        np.testing.assert_array_equal(output(model.fit(BAGS, Y), BAGS), expected)
