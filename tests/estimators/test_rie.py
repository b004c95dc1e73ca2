import inspect
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from every_estimator import named
from numpy.testing import assert_allclose, assert_array_equal
from samples import planted_bags
from scipy import sparse
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV

import bagwise as bw
from bagwise.nn.pooling import POOLINGS
from bagwise.preprocessing.examples import Examples

BAGS, Y = planted_bags(80, shift=6)
NEW, TRUTH = planted_bags(60, seed=1, shift=6)


def rie(**params):
    return bw.RIEClassifier(**{"steps": 120, "members": 2, "random_state": 0} | params)


@pytest.mark.parametrize(
    "params",
    [
        *({"pooling": pooling} for pooling in POOLINGS),
        {"relation": "hard"},
        {"bag_weight": 0},
        {"instance_weight": 0, "regulariser_weight": 0},
        {"hidden": [32, 16]},
    ],
    ids=str,
)
def test_it_learns_the_bags_and_finds_the_instance(params):
    model = rie(**params).fit(BAGS, Y)
    assert model.score(NEW, TRUTH) >= 0.9
    found = [scores[:, 1].argmax() for scores in model.predict_instances(NEW[1::2])]
    assert found.count(0) >= 27


@pytest.mark.parametrize(
    ("labels", "positive"),
    [(["normal", "cancer"], None), (["inactive", "active"], None), (["b", "a"], None), ([1, 0], 0)],
)
def test_the_order_of_two_labels_does_not_decide_which_has_the_witnesses(labels, positive):
    model = rie(positive=positive).fit(BAGS, np.array(labels)[Y])
    assert_allclose(
        model.predict_proba(NEW)[:, ::-1], rie().fit(BAGS, Y).predict_proba(NEW), atol=1e-6
    )
    assert model.predict_instances(NEW[1:2])[0][:, 0].argmax() == 0


def test_several_classes_each_find_their_instance():
    (bags, y), (new, truth) = (planted_bags(120, classes=4, seed=s, shift=6) for s in (0, 1))
    model = rie(steps=200).fit(bags, y)
    assert model.score(new, truth) >= 0.9
    pairs = zip(model.predict_instances(new), truth, strict=True)
    assert np.mean([scores[:, label].argmax() == 0 for scores, label in pairs if label]) >= 0.9


def test_several_labels_and_numbers():
    def tops(bags):
        return np.array([bag[:, :2].max(axis=0) for bag in bags])

    labels = rie(steps=300).fit(BAGS, tops(BAGS) > 1)
    assert roc_auc_score(tops(NEW) > 1, labels.predict_proba(NEW)) > 0.9
    values = bw.RIERegressor(random_state=0).fit(BAGS, 100 + 50 * tops(BAGS)[:, 0])
    assert r2_score(100 + 50 * tops(NEW)[:, 0], values.predict(NEW)) > 0.85


def test_weights_move_the_probabilities():
    noise = np.random.default_rng(0).permutation(Y)

    def share(sample_weight=None, **params):
        model = rie(steps=30, **params).fit(BAGS, noise, sample_weight=sample_weight)
        return model.predict_proba(NEW)[:, 1].mean()

    assert share(class_weight={1: 9}) == pytest.approx(share(1 + 8 * noise))
    assert share(class_weight={1: 9}) > share() + 0.15
    assert share(1 + 8 * noise, class_weight="balanced") == pytest.approx(share(), abs=1e-5)


def test_a_bag_of_weight_zero_has_no_effect():
    weights = np.arange(len(Y)) >= 10
    expected = rie(steps=20).fit(BAGS[10:], Y[10:]).predict_proba(NEW)
    assert_array_equal(
        rie(steps=20).fit(BAGS, Y, sample_weight=weights).predict_proba(NEW), expected
    )


def test_loss_weights_are_chosen_inside_the_training_bags():
    model = rie(steps=60, regulariser_weight=[1e4, 0.1]).fit(BAGS, Y)
    assert model.search_["regulariser_weight"].tolist() == [1e4, 0.1]
    assert model.loss_weights_["regulariser_weight"] == 0.1
    plain = rie(steps=60, regulariser_weight=0.1).fit(BAGS, Y)
    assert_array_equal(model.predict_proba(NEW), plain.predict_proba(NEW))


def test_held_out_scores_respect_groups():
    """Twins with a random label can be predicted only by a member that has seen the other twin."""
    bags, y = planted_bags(40, width=40, shift=0)
    model = rie(members=4, hold_out=True, steps=100)
    leaky = model.fit(bags * 2, np.tile(y, 2)).held_out_
    honest = model.fit(bags * 2, np.tile(y, 2), groups=np.tile(np.arange(40), 2)).held_out_
    assert roc_auc_score(np.tile(y, 2), leaky) > 0.85
    assert roc_auc_score(np.tile(y, 2), honest) < 0.7


def encoder():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layers = torch.nn.Linear(6, 16), torch.nn.BatchNorm1d(16), torch.nn.ReLU()
        return torch.nn.Sequential(*layers, torch.nn.Dropout(0.1))


def test_an_encoder_of_ones_own_is_trained_on_a_copy_and_saved(tmp_path):
    module, state = encoder(), torch.get_rng_state()
    model = rie(encoder=module, learning_rate=0.02).fit(BAGS, Y)
    assert model.score(NEW, TRUTH) >= 0.9
    assert torch.equal(module[0].weight, encoder()[0].weight)
    assert torch.equal(torch.get_rng_state(), state)
    model.save(tmp_path / "m")
    loaded = bw.load(tmp_path / "m", encoder=encoder())
    assert_array_equal(loaded.predict_proba(NEW), model.predict_proba(NEW))
    with pytest.raises(bw.InputError, match="your own encoder, a Sequential"):
        bw.load(tmp_path / "m")
    with pytest.raises(bw.InputError, match="not the one it was trained with"):
        bw.load(tmp_path / "m", encoder=torch.nn.Linear(6, 3)).predict(NEW)
    with pytest.raises(bw.InputError, match=r"\[instances, 6\]"):
        rie(encoder=torch.nn.Linear(5, 3)).fit(BAGS, Y)


def test_batch_norm_in_ones_own_encoder_never_sees_a_held_out_bag():
    trains = [np.arange(8, 80), np.arange(72)]
    before, after = (
        rie(encoder=encoder(), steps=20).fit_splits(Examples.of(bags, Y), trains)[0]
        for bags in (BAGS, [BAGS[0] * 1e9, *BAGS[1:]])
    )
    assert_array_equal(after.predict_proba(NEW), before.predict_proba(NEW))


def test_ones_own_encoder_gets_mostly_zero_data_as_dense_rows():
    bags, new = ([sparse.csr_array(b * (b > 2)) for b in part] for part in (BAGS, NEW))
    model = rie(encoder=torch.nn.Identity(), scale="none", learning_rate=0.05).fit(bags, Y)
    assert model.score(new, TRUTH) >= 0.9


def test_a_grid_search_over_its_parameters():
    search = GridSearchCV(rie(members=1), {"learning_rate": [1e-9, 0.01]}, cv=2).fit(BAGS, Y)
    assert search.best_params_ == {"learning_rate": 0.01}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"pooling": "median"}, "pooling of RIEClassifier must be .*'mean\\+max'.*got 'median'"),
        ({"steps": 0}, "steps .* whole number from 1"),
        ({"dropout": 1}, "below 1"),
        ({"instance_weight": 0, "bag_weight": 0}, "both be 0"),
        ({"class_weight": {"cat": 2}}, "some of '0', '1'"),
        ({"device": "tpu"}, "'cpu', 'cuda'"),
        ({"device": "cuda:99"}, "no device 'cuda:99'"),
        ({"learning_rate": 1e30, "hidden": [8, 8]}, "diverged"),
    ],
)
def test_a_bad_setting_is_named(params, message):
    with pytest.raises(bw.InputError, match=message):
        rie(**params).fit(BAGS, Y)


def test_misspelt_names_get_the_nearest():
    with pytest.raises(bw.InputError, match="Did you mean 'attention'"):
        bw.make_model("atention")
    with pytest.raises(bw.InputError, match="Did you mean 'steps'"):
        named("rie", step=3)


def test_the_default_learns_a_column_with_a_large_offset():
    shifted = [[1e12 + bag for bag in part] for part in (BAGS, NEW)]
    expected = rie().fit(BAGS, Y).predict_proba(NEW)
    assert_allclose(rie().fit(shifted[0], Y).predict_proba(shifted[1]), expected, atol=0.05)


def test_weights_that_do_not_fit_are_not_called_damaged():
    model = rie(steps=1).fit(BAGS, Y)
    model.network_ = replace(model.network_, config=replace(model.network_.config, hidden=(3,)))
    with pytest.raises(bw.InputError, match=r"do not fit its network\. Open it with") as error:
        model.predict(NEW)
    assert "damaged" not in str(error.value)


@pytest.mark.parametrize(
    "name",
    [
        *("RIEClassifier", "RIERegressor", "BagEmbedder", "BagClusterer", "BagNeighbors"),
        *("using", "keeping"),
    ],
)
def test_help_gives_each_parameter_its_type_and_true_default(name):
    documented = re.findall(
        r"(?m)^(\w+) : .+?(?:, default (.+))?\n    \S", inspect.getdoc(getattr(bw, name))
    )
    assert dict(documented) == {
        key: "" if p.default is p.empty else repr(p.default).replace("'", '"')
        for key, p in inspect.signature(getattr(bw, name)).parameters.items()
    }
