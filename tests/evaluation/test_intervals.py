"""Figures, baselines, intervals and verdicts hold on few bags."""

import runpy
from itertools import combinations, permutations
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import ShuffleSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from bagwise import cross_validate
from bagwise.evaluation.comparison import beats_baseline, compare
from bagwise.report.pages.evaluation import verdict
from bagwise.tasks.chance import expect_average_precision, expect_calibration_error
from bagwise.tasks.metrics import calibration_error

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "coverage.py"))


def score(last, features, y, **options):
    model = make_pipeline(FunctionTransformer(np.concatenate), last)
    return cross_validate(model, list(features[:, None]), y, **options)


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 3))


@pytest.mark.parametrize(
    ("task", "design", "signal"),
    [
        ("binary", "default", 0),
        ("binary", "rare", 1),
        ("binary", "shrunk", 0),
        ("multiclass", "time", 1),
        ("multilabel", "groups", 1),
        ("regression", "rare", 1),
        ("regression", "split", 0),
    ],
)
def test_intervals_hold_the_truth_on_20_bags(task, design, signal):
    found = SIMULATION["simulate"](task, design, signal, 20, runs=60)
    assert found["coverage"].min() >= 0.9


def test_intervals_narrow_enough_to_show_a_signal():
    found = SIMULATION["simulate"]("binary", "default", 1, 400, runs=10)
    assert found["width"].max() < 0.22
    assert (found.loc[["accuracy", "roc_auc", "pr_auc", "log_loss"], "beats"] == 1).all()


def test_r2_and_rmse_are_those_of_all_predictions():
    features = noise(24)
    y = features[:, 0] + 0.5 * noise(24, 1)[:, 0]
    result = score(Ridge(), features, y)
    predicted, r2 = result.predictions["prediction"], result.summary.loc["r2"]
    assert result.scores["r2"].min() < -1
    assert r2["mean"] == pytest.approx(metrics.r2_score(y, predicted))
    assert -0.2 < r2["baseline"] < 0 < r2["low"] and r2["std"] < 1
    rmse = metrics.root_mean_squared_error(y, predicted)
    assert result.summary.loc["rmse", "mean"] == pytest.approx(rmse)


def test_small_folds_pool_f1_precision_and_pr_auc_but_not_accuracy():
    y = np.arange(25) % 2
    result = score(LogisticRegression(), noise(25) + 0.5 * y[:, None], y)
    expected = {
        "accuracy": result.scores["accuracy"].mean(),
        "roc_auc": result.scores["roc_auc"].mean(),
        "f1": metrics.f1_score(y, result.answers),
        "precision": metrics.precision_score(y, result.answers),
        "pr_auc": metrics.average_precision_score(y, result.outputs[:, 1]),
    }
    assert result.summary["mean"][list(expected)].to_dict() == pytest.approx(expected)


def test_the_folds_priors_do_not_rank_a_rare_class_below_chance():
    y = (np.arange(40) < 4).astype(int)
    result = score(DummyClassifier(), noise(40), y)
    assert metrics.roc_auc_score(y, result.outputs[:, 1]) < 0.2
    assert result.summary.loc["roc_auc", "mean"] == 0.5


def test_intervals_reach_chance_where_each_fold_tests_one_class():
    groups = np.arange(40) // 4
    result = score(LogisticRegression(C=0.01), noise(40), groups % 2, groups=groups)
    rows = result.summary.loc[["accuracy", "roc_auc"]]
    assert (rows["mean"] < 0.2).all() and (rows["high"] > 0.5).all()
    assert result.baseline["accuracy"] == 0.5


def test_luck_is_expected_as_it_happens():
    orders = permutations(range(5))
    areas = [metrics.average_precision_score([1, 1, 0, 0, 0], order) for order in orders]
    assert expect_average_precision(np.array([0.4]), 5) == pytest.approx(np.mean(areas))
    rng = np.random.default_rng(0)
    stated = rng.random(100)
    errors = [calibration_error(rng.random(100) < stated, stated) for _ in range(300)]
    assert expect_calibration_error(stated) == pytest.approx(np.mean(errors), rel=0.05)


@pytest.mark.parametrize(("shape", "classes"), [(300, 2), (300, 3), ((300, 3), 2)])
def test_noise_seldom_beats_a_baseline(shape, classes):
    wins = []
    for seed in range(10):
        y = np.random.default_rng(seed).integers(classes + 1, size=shape) % classes
        result = score(KNeighborsClassifier(1), noise(300, seed), y)
        wins.append([beats_baseline(result, name) for name in result.summary.index])
        assert result.summary.loc["calibration_error", "low"] > 0.2
    assert np.sum(wins, axis=0).max() <= 1


def test_the_median_of_skewed_noise_is_no_finding():
    y = np.exp(noise(8000)[:, 0])
    result = score(DummyRegressor(strategy="median"), noise(8000, 1), y)
    assert result.summary.loc["mae", "high"] < result.baseline["mae"]
    assert "not clearly better" in verdict(result) and "the median" in verdict(result)


def test_one_right_call_is_no_sure_precision():
    features, y = noise(60), np.arange(60) % 2
    features[[1, 3], 0] = 50
    result = score(LogisticRegression(), features, y, threshold=0.9)
    assert result.answers.sum() <= 2
    assert result.summary.loc["precision", "mean"] == 1
    assert result.summary.loc["precision", "low"] < 0.4


def test_models_are_compared_on_the_figures_shown():
    features = noise(24)
    y = features[:, 0] + 0.3 * noise(24, 1)[:, 0]
    results = {"mean": score(DummyRegressor(), features, y), "ridge": score(Ridge(), features, y)}
    assert compare(results, "r2").verdict == (
        "ridge has the best R², by more than chance would explain."
    )


def test_two_folds_with_one_gap_prove_nothing():
    y = np.arange(20) % 2
    features = np.where(np.isin(np.arange(20), [1, 11]), 9.0, 0)[:, None]
    models = {"guess": DummyClassifier(), "lucky": LogisticRegression()}
    results = {k: score(v, features, y, split=np.arange(20) // 10) for k, v in models.items()}
    assert results["lucky"].scores["accuracy"].tolist() == [0.6, 0.6]
    assert "cannot tell it from 'guess'" in compare(results).verdict
    assert "no precision for 'guess'" in compare(results, "precision").verdict


def test_random_test_sets_of_two_bags_are_pooled_together():
    features = noise(24)
    y = features[:, 0] + 0.5 * noise(24, 1)[:, 0]
    result = score(Ridge(), features, y, cv=ShuffleSplit(20, test_size=2, random_state=0))
    expected = metrics.r2_score(result.truth, result.answers)
    assert result.summary.loc["r2", "mean"] == pytest.approx(expected)


def test_a_rare_class_seldom_tells_two_useless_rankings_apart():
    y, model = (np.arange(40) < 4).astype(int), LogisticRegression()
    results = [score(model, noise(40, seed), y) for seed in range(7)]
    pairs = combinations(results, 2)
    chances = [compare({"a": a, "b": b}, "roc_auc").table["p_value"].min() for a, b in pairs]
    assert np.mean(np.array(chances) < 0.05) <= 0.05
