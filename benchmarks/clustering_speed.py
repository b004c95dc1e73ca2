"""Clustering 10,000 and 100,000 bags, beside k-medoids on all-pairs Hausdorff distances."""

import numpy as np
import torch
from measure import in_fresh_process, memory, print_table, timed, watched
from sklearn.metrics import normalized_mutual_info_score

import bagwise as bw

SIZE, WIDTH, FAMILIES = 20, 50, 8


def generated(count):
    """Each family mixes 24 kinds of instance in its own proportions."""
    rng = np.random.default_rng(0)
    kinds = rng.standard_normal((24, WIDTH), np.float32)
    mixes = rng.dirichlet(np.full(24, 0.5), FAMILIES).cumsum(axis=1)
    family = rng.integers(FAMILIES, size=count)
    values = rng.standard_normal((count, SIZE, WIDTH), np.float32)
    for at in range(FAMILIES):
        values[family == at] += kinds[mixes[at].searchsorted(rng.random((sum(family == at), SIZE)))]
    return bw.Bags(values.reshape(-1, WIDTH), np.arange(count + 1) * SIZE), family


def hausdorff(values):
    """Each pair once, in blocks that fit the cache, with one matrix product a block."""
    x = torch.from_numpy(values)
    lengths, ones = x.square().sum(dim=1, keepdim=True), torch.ones(len(x), 1)
    left, right = torch.cat([-2 * x, lengths, ones], 1), torch.cat([x, ones, lengths], 1)
    count, step = len(x) // SIZE, 50

    def blocks(rows):  # instance by instance, so that the reductions run over whole rows
        return rows.view(-1, step, SIZE, WIDTH + 2).transpose(1, 2).flatten(1, 2)

    left, right, distances = blocks(left), blocks(right), torch.zeros(count, count)
    for i in range(len(left)):
        for j in range(i, len(left)):
            squares = (left[i] @ right[j].T).view(SIZE, step, SIZE, step)
            both = torch.maximum(squares.amin(dim=2).amax(dim=0), squares.amin(dim=0).amax(dim=1))
            distances[i * step : (i + 1) * step, j * step : (j + 1) * step] = both
    return torch.maximum(distances, distances.T).clamp_(min=0).sqrt_().numpy()


def k_medoids(distances, tries=4):
    rng, found = np.random.default_rng(0), []
    for _ in range(tries):
        medoids, before = rng.choice(len(distances), FAMILIES, replace=False), None
        while not np.array_equal(medoids, before):
            labels, before = distances[medoids].argmin(axis=0), medoids
            members = np.eye(FAMILIES, dtype=np.float32)[labels]
            medoids = np.where(members, distances @ members, np.inf).argmin(axis=0)
        found.append((distances[medoids].min(axis=0).sum(), labels))
    return min(found, key=lambda pair: pair[0])[1]


def ours(count, clusters):
    bags, family = generated(count)
    model = bw.BagClusterer(clusters, random_state=0)
    model.fit(bags[:50])  # imports
    before = memory()
    seconds, peak, labels = watched(lambda: model.fit_predict(bags))
    nmi = normalized_mutual_info_score(family, labels)
    name = f"bagwise, {model.n_clusters_} clusters" + " picked" * (clusters is None)
    return name, count, seconds, nmi, f"{(peak - before) / 1e9:.2f}"


if __name__ == "__main__":
    bags, family = generated(10_000)
    slow, labels = timed(lambda: k_medoids(hausdorff(bags.values)))
    rows = [
        ("k-medoids, Hausdorff", 10_000, slow, normalized_mutual_info_score(family, labels), "")
    ]
    runs = (10_000, FAMILIES), (10_000, None), (100_000, FAMILIES)
    rows += [in_fresh_process(ours, *run) for run in runs]
    print_table(
        ("method", "bags", "seconds", "ratio", "NMI", "GB beyond the input"),
        (
            (name, f"{n:,}", f"{s:.1f}", f"{slow / s:.1f}x" * (n == 10_000), f"{nmi:.3f}", extra)
            for name, n, s, nmi, extra in rows
        ),
    )
