"""What PyTorch and scikit-learn users do without thinking works here too."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from every_estimator import ESTIMATORS, embedder, output
from numpy.testing import assert_allclose, assert_array_equal
from samples import planted_bags, varied_records
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import bagwise as bw

BAGS, Y = planted_bags(24)
networks = pytest.mark.parametrize("name", ["auto", "rie", "embed-cpc"])


@networks
def test_a_device_may_be_an_object(name, tmp_path):
    model = ESTIMATORS[name]().set_params(device=torch.device("cpu")).fit(BAGS, Y)
    model.save(tmp_path / "m")
    expected = output(ESTIMATORS[name]().set_params(device="cpu").fit(BAGS, Y), BAGS)
    assert_array_equal(output(model, BAGS), expected)
    assert_array_equal(output(bw.load(tmp_path / "m"), BAGS), expected)


@networks
@pytest.mark.parametrize("mode", [torch.inference_mode, torch.no_grad])
def test_a_fit_needs_no_gradients_from_its_caller(name, mode):
    with mode():
        model = ESTIMATORS[name]().fit(BAGS, Y)
    assert_array_equal(output(model, BAGS), output(ESTIMATORS[name]().fit(BAGS, Y), BAGS))


def test_an_encoder_made_under_inference_mode_trains():
    with torch.inference_mode():
        model = bw.RIEClassifier(encoder=torch.nn.Linear(6, 16), members=1, random_state=0)
        assert model.fit(BAGS, Y).score(BAGS, Y) > 0.9


@pytest.mark.parametrize(
    "make",
    [
        lambda t: t.requires_grad_(),
        lambda t: t.requires_grad_().bfloat16(),
        torch.Tensor.to_sparse,
    ],
    ids=["gradients", "bfloat16", "sparse"],
)
def test_tensors_are_their_values(make):
    bags = [np.round(4 * bag[:2]) for bag in BAGS]
    expected = bw.make_model("mi-kernel").fit(bags, Y).predict_proba(bags)
    tensors = [make(torch.tensor(bag)) for bag in bags]
    y, weights = torch.tensor(1.0 * Y, requires_grad=True), torch.ones(24, requires_grad=True)
    packed = bw.Bags(make(torch.tensor(np.vstack(bags))), 2 * torch.arange(25))
    for given in (tensors, packed, make(torch.tensor(np.stack(bags)))):
        model = bw.make_model("mi-kernel").fit(given, y, sample_weight=weights)
        assert_allclose(model.predict_proba(given), expected, atol=1e-6)


@pytest.mark.parametrize("loss", ["cpc", "mean"])
@pytest.mark.parametrize("bags", [BAGS, varied_records(24)[0]], ids=["arrays", "records"])
def test_the_embedder_names_its_columns(loss, bags):
    points = (model := embedder(loss).fit(bags)).transform(bags)
    names = [f"e{at}" for at in range(points.shape[1])]
    assert model.get_feature_names_out().tolist() == names
    pipeline = make_pipeline(embedder(loss), LogisticRegression()).set_output(transform="pandas")
    frame = pipeline.fit(bags, Y)[:-1].transform(bags)
    pd.testing.assert_frame_equal(frame, pd.DataFrame(points, columns=names))


def test_pandas_output_leaves_the_clusterer_as_it_is():
    expected = ESTIMATORS["clusterer"]().fit(BAGS).predict(BAGS)
    with sklearn.config_context(transform_output="pandas"):
        assert_array_equal(ESTIMATORS["clusterer"]().fit(BAGS).predict(BAGS), expected)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a,x\np,1\n", {"bag": "b"}, "no column 'b' for `bag=`."),
        ("a,x\np,1\n", {"bag": "a --single"}, "no column 'a --single' for `bag=`."),
        ("a,d\np,01/02/2024\n", {"bag": "a"}, "dates='dmy' or dates='mdy'"),
        ('a,x\np,"1,234"\n', {"bag": "a"}, "decimal='.' or decimal=','"),
        ("a,x,y\np,1,0\np,2,1\n", {"bag": "a", "label": "y"}, "give instance_labels=True:"),
        ("a,x\n" + "p,0.5\n" * 9 + "p,low\n", {"bag": "a"}, "with drop='x'."),
    ],
)
def test_errors_name_keywords(content, options, expected):
    with pytest.raises(bw.InputError) as caught:
        bw.read(io.StringIO(content), **options)
    assert expected in str(caught.value)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
