"""The closed-form parts of `auto`, against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax

import bagwise as bw
from bagwise.data import segments
from bagwise.data.nodes import dense, offsets_of
from bagwise.estimators import kernel_ridge
from bagwise.estimators.auto.kernel_terms import fourier_features
from bagwise.estimators.auto.kernel_terms import kernel as gaussian
from bagwise.estimators.auto.view_scaler import ViewScaler
from bagwise.estimators.stacking import Blend
from bagwise.estimators.targets import Targets
from bagwise.tasks.loss import LogisticLoss, SoftmaxLoss, SquaredLoss
from bagwise.tasks.metrics import calibration_error
from bagwise.tasks.thresholds import rare_class_lifts

LOSSES = {"binary": LogisticLoss(), "multiclass": SoftmaxLoss(), "regression": SquaredLoss()}


def plain(loss, values):
    return Targets(loss, values, np.ones(len(values)), None, np.zeros(len(values)))


@given(
    sizes=st.lists(st.sampled_from([0, 1, 2, 5, 300, 600]), min_size=1, max_size=6),
    width=st.sampled_from([1, 9, 40]),
    container=st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_pooling_in_chunks_equals_pooling_each_bag(sizes, width, container):
    values = np.random.default_rng(0).normal(size=(sum(sizes), width)).clip(min=0)
    bags = bw.Bags(container(values), offsets_of(sizes))
    (means,), (peaks,) = segments.pool_bags(bags, lambda b: ([b.values], [b.values]), 256)
    each = np.split(values, bags.offsets[1:-1])
    assert_allclose(dense(means), [bag.sum(axis=0) / max(len(bag), 1) for bag in each])
    assert_array_equal(dense(peaks), [bag.max(axis=0, initial=0) for bag in each])


@pytest.mark.parametrize("primal", [False, True])
@pytest.mark.parametrize("groups", [None, np.arange(30) // 4, np.arange(30) // 20])
def test_held_out_outputs_equal_refitting_without_the_group(primal, groups, monkeypatch):
    monkeypatch.setattr(kernel_ridge, "PENALTIES", np.array([0.3]))
    rng = np.random.default_rng(0)
    x, goals, weights = rng.normal(size=(30, 5)), rng.normal(size=(30, 2)), rng.uniform(1, 3, 30)
    weights /= weights.mean()
    kernel, targets = x @ x.T, Targets(SquaredLoss(), goals, weights, groups, np.zeros(30))
    if primal:  # these ten bags span the features, so the basis loses nothing
        kernel = kernel[:, :10]
        fitted = kernel_ridge.nystrom_ridge(kernel.copy(), np.arange(10), targets)
    else:
        fitted = kernel_ridge.kernel_ridge(kernel, targets)
    x = np.column_stack([x * fitted.kernel_scale**0.5, np.full(30, kernel_ridge.OFFSET**0.5)])

    def solution(rows):
        weighted = x[rows].T * weights[rows]
        return np.linalg.solve(weighted @ x[rows] + 0.3 * np.eye(6), weighted @ goals[rows])

    codes = np.arange(30) if groups is None else groups
    assert_allclose(
        kernel @ fitted.coefficients + fitted.intercept, x @ solution(codes >= 0), atol=1e-8
    )
    assert_allclose(
        fitted.held_out, [x[i] @ solution(codes != codes[i]) for i in range(30)], atol=1e-8
    )


def test_ranks_ignore_a_columns_units_and_outliers():
    values = np.random.default_rng(0).normal(size=(200, 2)).astype(np.float32)
    basis, scaled = ViewScaler.fit(values, ranked=True)
    assert_allclose(ViewScaler.fit(values * [1e6, 1e-6], ranked=True)[1], scaled, atol=1e-4)
    assert_array_equal(
        basis.transform(np.full((1, 2), 50.0)), basis.transform(np.full((1, 2), 1e9))
    )


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_blend_undoes_overconfidence_and_drops_noise(task):
    rng = np.random.default_rng(0)
    truth = 2 * rng.normal(size=(4000, 3 if task == "multiclass" else 1))
    targets = {
        "binary": lambda: 1.0 * (rng.random(truth.shape) < expit(truth)),
        "multiclass": lambda: rng.multinomial(1, softmax(truth, axis=1)),
        "regression": lambda: truth + rng.normal(size=truth.shape),
    }[task]()
    logits = np.stack([rng.normal(size=truth.shape), 4 * truth + 1])
    logits[0, :50] = np.nan
    blend, kept = Blend.fit_pruned(logits, plain(LOSSES[task], targets), least=0.2)
    assert kept.tolist() == [1]
    assert blend.weights * blend.scale == pytest.approx(0.25, abs=0.03)
    if task != "regression":
        assert calibration_error(targets.ravel(), blend.scores(logits[kept]).ravel()) < 0.02


def test_with_nothing_held_out_a_blend_is_the_mean():
    blend = Blend.fit(np.full((2, 5, 1), np.nan), plain(LogisticLoss(), np.ones((5, 1))))
    assert_allclose(blend.logits(np.array([[[1.0]], [[3.0]]])), [[2.0]])


def test_a_class_is_lifted_only_if_neglected_and_only_on_evidence():
    def lift(p, truth):
        return rare_class_lifts(np.c_[1 - p, p], np.eye(2)[truth.astype(int)], np.ones(len(p)))

    rng = np.random.default_rng(0)
    even, rare = expit(2 * rng.normal(size=5000)), expit(1.2 * rng.normal(size=5000) - 4)
    assert lift(even, rng.random(5000) < even).tolist() == [1, 1]
    truth = rng.random(5000) < rare
    assert (rare * lift(rare, truth)[1] > 1 - rare).sum() == truth.sum()
    flat = truth.mean() + rng.normal(size=5000) / 1000
    assert not (flat * lift(flat, truth)[1] > 1 - flat).any()


def test_a_subsample_keeps_the_rare_class_and_its_share():
    y = (np.arange(10_000) < 30).astype(int)
    targets = Targets(LogisticLoss(), y[:, None], np.ones(len(y)), None, y)
    chosen, sample = targets.subsample(500, np.random.default_rng(0))
    assert (len(chosen), y[chosen].sum()) == (500, 30)
    assert np.average(y[chosen], weights=sample.weights) == pytest.approx(y.mean())
    assert (targets.weights == 1).all()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("width", "error"), [(0.5, 0.004), (2, 0.015)])
def test_fourier_features_give_the_gaussian_kernel(container, width, error):
    rows = container(np.random.default_rng(0).normal(0, 0.1, (60, 50)).astype(np.float32))
    features = fourier_features(rows, width, 1024)
    assert np.abs(features @ features.T - gaussian(rows, rows, width)).mean() < error
