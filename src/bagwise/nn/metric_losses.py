"""Losses on bag embeddings, [members, bags, width], each giving [members].

`weights` is [members, bags]. A bag of weight 0 takes no part, as an anchor or otherwise.
"""

import torch
from torch import Tensor

_FAR = 1e9  # stands for infinity where a weight of zero must still give zero
_FLOOR = 1e-8


def squared_distances(a: Tensor, b: Tensor) -> Tensor:
    """Return [members, rows of a, rows of b]."""
    lengths = a.square().sum(dim=-1, keepdim=True) + b.square().sum(dim=-1)[:, None]
    return torch.baddbmm(lengths, a, b.mT, alpha=-2).clamp(min=0)


def unit_length(x: Tensor) -> Tensor:
    return x * (x.square().sum(dim=-1, keepdim=True) + _FLOOR).rsqrt()


def bounded_cpc(first: Tensor, second: Tensor, weights: Tensor, temperature: float) -> Tensor:
    """mean_i [ D_ii/τ + log Σ_j exp(−D_ij/τ) ], D between the two halves at unit length."""
    logits = squared_distances(unit_length(first), unit_length(second)) / -temperature
    logits = logits.masked_fill(weights[:, None] == 0, -_FAR)
    return _weighted_mean(-logits.log_softmax(dim=2).diagonal(dim1=1, dim2=2), weights)


def printed_cpc(
    first: Tensor, second: Tensor, negatives: Tensor, weights: Tensor, allowed: Tensor
) -> Tensor:
    """mean_i [ log D_ii − log Σ_j D(first_i, negative_j) ] over the `allowed` pairs (i, j)."""
    near = (first - second).square().sum(dim=-1)
    far = (squared_distances(first, negatives) * allowed).sum(dim=2)
    return _weighted_mean(
        (near + _FLOOR).log() - (far + _FLOOR).log(), weights * allowed.any(dim=2)
    )


def triplet(
    embeddings: Tensor, classes: Tensor, weights: Tensor, c: float, neighbours: int | None
) -> Tensor:
    """mean of D_ij over targets + c · mean of max(0, 1 + D_ij − D_il) over their impostors l.

    `classes` is [members, bags]. A bag's targets are the others of its class, or the `neighbours`
    nearest of them.
    """
    distances = squared_distances(embeddings, embeddings)
    present = (weights > 0)[:, None]
    same = classes[:, :, None] == classes[:, None]
    count = same.shape[1]
    targets = same & present & ~torch.eye(count, dtype=torch.bool, device=same.device)
    if neighbours is not None and neighbours < count:
        nearest = distances.masked_fill(~targets, torch.inf).topk(neighbours, largest=False).indices
        targets = targets & torch.zeros_like(targets).scatter_(2, nearest, True)
    impostors = ~same & present
    # With each row's impostors sorted by distance, those inside a margin are a prefix, so its sum
    # replaces the array of all triples.
    ranked = distances.masked_fill(~impostors, torch.inf).sort(dim=2).values
    inside = torch.searchsorted(ranked.detach(), distances.detach() + 1)
    prefixes = torch.nn.functional.pad(ranked.nan_to_num(posinf=0).cumsum(dim=2), (1, 0))
    hinges = inside * (distances + 1) - prefixes.gather(2, inside)
    pairs = targets * weights[:, :, None]
    triples = (pairs * impostors.sum(dim=2, keepdim=True)).sum(dim=(1, 2)).clamp(min=_FLOOR)
    pull = _weighted_mean(distances.flatten(1), pairs.flatten(1))
    return pull + c * (hinges * pairs).sum((1, 2)) / triples


def magnet(
    embeddings: Tensor,
    classes: Tensor,
    weights: Tensor,
    centres: Tensor,
    centre_classes: Tensor,
    margin: float,
) -> Tensor:
    """mean_i max(0, N_i/2σ² + α + log Σ_{μ of other classes} exp(−‖φ_i − μ‖²/2σ²))

    N_i is the squared distance to the nearest centre of bag i's class, and σ² = Σ N_i/(n − 1).
    `centres` is [members, centres, width]; `centre_classes` is −1 for a centre not in use.
    """
    distances = squared_distances(embeddings, centres)
    in_use = (centre_classes >= 0)[:, None]
    own = (classes[:, :, None] == centre_classes[:, None]) & in_use
    others = ~own & in_use
    present = (weights > 0) & own.any(dim=2)
    nearest = distances.masked_fill(~own, _FAR).amin(dim=2) * present
    variance = nearest.sum(dim=1) / (present.sum(dim=1) - 1).clamp(min=1)
    scale = 2 * variance.clamp(min=1e-6)[:, None]
    rivals = (distances / -scale[..., None]).masked_fill(~others, -_FAR).logsumexp(dim=2)
    hinges = (nearest / scale + margin + rivals).relu()
    return _weighted_mean(hinges * others.any(dim=2), weights * present)


def cross_entropy(logits: Tensor, classes: Tensor, weights: Tensor) -> Tensor:
    logs = logits.log_softmax(dim=-1).gather(2, classes.clamp(min=0)[..., None])
    return _weighted_mean(-logs[..., 0], weights)


def _weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum(dim=1) / weights.sum(dim=1).clamp(min=_FLOOR)
