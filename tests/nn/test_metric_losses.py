"""Each loss beside a direct transcription of its formula."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

from bagwise.nn import metric_losses as losses

N = 9
seeds = given(seed=st.integers(0, 999))


def draw(seed, count=1):
    """Embeddings, of which the last two are to be ignored; classes; and weights."""
    generator = torch.Generator().manual_seed(seed)
    points = torch.randn(count, N + 2, 3, generator=generator, dtype=torch.float64)
    classes = torch.randperm(N + 2, generator=generator) % 3
    return points.requires_grad_(), classes, (torch.arange(N + 2) < N).double()[None]


def d(a, b):
    return (a - b).square().sum()


def mean(terms):
    return torch.stack(list(terms)).mean()


def assert_same(actual, expected, points):
    torch.testing.assert_close(actual[0], expected, atol=1e-5, rtol=1e-5)
    gradients = [torch.autograd.grad(value.sum(), points) for value in (actual, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@seeds
def test_bounded_cpc(seed):
    points, _, weights = draw(seed, 2)
    a, b = normalize(points, dim=-1)
    expected = mean(
        d(a[i], b[i]) / 0.3 + sum((-d(a[i], b[j]) / 0.3).exp() for j in range(N)).log()
        for i in range(N)
    )
    assert_same(losses.bounded_cpc(points[:1], points[1:], weights, 0.3), expected, points)


@seeds
def test_printed_cpc_and_its_variant(seed):
    points, _, weights = draw(seed, 3)
    first, second, drawn = points.split(1)
    a, b, c = points
    expected = mean(
        d(a[i], b[i]).log() - sum(d(a[i], b[j]) for j in range(N) if j != i).log() for i in range(N)
    )
    allowed = ~torch.eye(N + 2, dtype=torch.bool) & (weights > 0)[:, None]
    assert_same(losses.printed_cpc(first, second, second, weights, allowed), expected, points)
    first, second, drawn = points.split(1)
    a, b, c = points
    expected = mean(
        d(a[i], b[i]).log() - sum(d(a[i], c[k]) for k in range(4)).log() for i in range(N)
    )
    allowed = (torch.arange(N + 2) < 4)[None, None]
    assert_same(losses.printed_cpc(first, second, drawn, weights, allowed), expected, points)


@pytest.mark.parametrize("neighbours", [None, 1, 2, 50])
@seeds
def test_triplet(neighbours, seed):
    points, y, weights = draw(seed)
    x, targets = points[0], []
    for i in range(N):
        same = sorted((j for j in range(N) if j != i and y[j] == y[i]), key=lambda j: d(x[i], x[j]))
        targets += [(i, j) for j in same[:neighbours]]
    expected = mean(d(x[i], x[j]) for i, j in targets) + 2.5 * mean(
        (1 + d(x[i], x[j]) - d(x[i], x[k])).relu()
        for i, j in targets
        for k in range(N)
        if y[k] != y[i]
    )
    assert_same(losses.triplet(points, y[None], weights, 2.5, neighbours), expected, points)


@seeds
def test_magnet(seed):
    points, y, weights = draw(seed)
    x, centres = points[0], draw(seed + 1)[0].detach()[:, :6]
    owners = torch.tensor([0, 0, 1, 1, 2, -1])
    nearest = [min(d(x[i], mu) for mu in centres[0, owners == y[i]]) for i in range(N)]
    twice = 2 * sum(nearest) / (N - 1)
    expected = mean(
        (
            nearest[i] / twice
            + 0.5
            + sum((-d(x[i], mu) / twice).exp() for mu in centres[0, :5][owners[:5] != y[i]]).log()
        ).relu()
        for i in range(N)
    )
    actual = losses.magnet(points, y[None], weights, centres, owners[None], 0.5)
    assert_same(actual, expected, points)


@pytest.mark.parametrize("case", ["collapsed", "duplicates", "one class", "one bag", "no bag"])
def test_degenerate_batches_give_finite_losses_and_gradients(case):
    points, y, weights = draw(0)
    x, y, weights = points.detach().float(), y[None], weights.float()
    x = {"collapsed": 0 * x, "duplicates": x[:, [0, 1] * 5 + [0]]}.get(case, x).requires_grad_()
    y = 0 * y if case == "one class" else y
    weights[:, {"one bag": 1, "no bag": 0}.get(case, N) :] = 0
    apart = ~torch.eye(N + 2, dtype=torch.bool) & (weights > 0)[:, None]
    for loss in (
        losses.bounded_cpc(x, x, weights, 0.1),
        losses.printed_cpc(x, x, x, weights, apart),
        losses.triplet(x, y, weights, 1.0, None),
        losses.triplet(x, y, weights, 1.0, 3),
        losses.magnet(x, y, weights, x.detach(), y, 0.5),
    ):
        assert loss.isfinite().all()
        assert torch.autograd.grad(loss.sum(), x)[0].isfinite().all()


def test_triplet_holds_nothing_cubic_in_the_batch():
    x, sizes = torch.randn(1, 300, 4, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: sizes.append(t.numel()) or t, lambda t: t
    ):
        losses.triplet(x, torch.arange(300)[None] % 2, torch.ones(1, 300), 1.0, None)
    assert max(sizes) <= 300 * 301
