import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from bagwise.tasks import metrics

seeds = st.integers(0, 2**16)


@given(seeds, st.sampled_from([1, 6]))
def test_binary_metrics_match_scikit_learn_with_and_without_ties(seed, digits):
    rng = np.random.default_rng(seed)
    truth = np.append(rng.random(30) < 0.3, [True, False])
    probability = rng.uniform(0.06, 0.94, 32).round(digits)
    predicted = np.append(probability[:-1] > 0.5, True)
    found = metrics.binary_metrics(truth, predicted, probability)
    del found["calibration_error"]
    assert found == pytest.approx(
        {
            "accuracy": reference.accuracy_score(truth, predicted),
            "balanced_accuracy": reference.balanced_accuracy_score(truth, predicted),
            "f1": reference.f1_score(truth, predicted),
            "sensitivity": reference.recall_score(truth, predicted),
            "specificity": reference.recall_score(~truth, ~predicted),
            "precision": reference.precision_score(truth, predicted),
            "roc_auc": reference.roc_auc_score(truth, probability),
            "pr_auc": reference.average_precision_score(truth, probability),
            "log_loss": reference.log_loss(truth, probability),
        }
    )


@given(seeds)
def test_multiclass_metrics_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth = np.append(rng.integers(4, size=30), range(4))
    probabilities = rng.dirichlet(np.ones(4), 34)
    predicted = probabilities.argmax(axis=1)
    found = metrics.multiclass_metrics(truth, predicted, probabilities)
    expected = {
        "balanced_accuracy": reference.balanced_accuracy_score(truth, predicted),
        "f1": reference.f1_score(truth, predicted, average="macro"),
        "roc_auc": reference.roc_auc_score(truth, probabilities, multi_class="ovr"),
        "pr_auc": reference.average_precision_score(np.eye(4)[truth], probabilities),
        "log_loss": reference.log_loss(truth, probabilities),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_multilabel_and_regression_metrics_match_scikit_learn():
    rng = np.random.default_rng(0)
    truth, probabilities = rng.random((50, 3)) < 0.4, rng.random((50, 3))
    predicted = probabilities > 0.5
    found = metrics.multilabel_metrics(truth, predicted, probabilities)
    expected = {
        "accuracy": 1 - reference.hamming_loss(truth, predicted),
        "exact_match": reference.accuracy_score(truth, predicted),
        "micro_f1": reference.f1_score(truth, predicted, average="micro"),
        "f1": reference.f1_score(truth, predicted, average="macro"),
        "roc_auc": reference.roc_auc_score(truth, probabilities),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    values, guesses = rng.normal(size=(2, 50))
    assert metrics.regression_metrics(values, guesses) == pytest.approx(
        {
            "mae": reference.mean_absolute_error(values, guesses),
            "rmse": reference.root_mean_squared_error(values, guesses),
            "r2": reference.r2_score(values, guesses),
        }
    )


def test_one_class_leaves_rankings_undefined_and_a_confident_mistake_finite():
    found = metrics.binary_metrics(np.zeros(2, bool), np.array([True, False]), np.array([1.0, 0]))
    assert np.isnan([found[name] for name in ("roc_auc", "pr_auc", "sensitivity", "f1")]).all()
    assert found["specificity"] == 0.5
    assert np.isfinite(found["log_loss"])


def test_calibration_error_weighs_each_bin_by_its_bags():
    truth, probability = np.array([1, 1, 1, 0, 0], bool), np.array([0.95, 0.95, 0.95, 0.95, 0.25])
    assert metrics.calibration_error(truth, probability) == pytest.approx((4 * 0.2 + 0.25) / 5)
