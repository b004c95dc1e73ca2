"""10-fold `auto` beside torchmil's ABMIL on the five classic sets, and its growth with more bags.

Needs the public data: set BAGWISE_DATA to its benchmarks folder.
"""

import numpy as np
import torch
from measure import print_table, timed
from torchmil.models import ABMIL

import bagwise as bw

SETS = ["musk1", "musk2", "fox", "tiger", "elephant"]
EPOCHS, BATCH = 20, 4


def padded(bags):
    sizes = torch.tensor([len(bag) for bag in bags])
    values = torch.nn.utils.rnn.pad_sequence(bags, batch_first=True)
    return values, torch.arange(values.shape[1]) < sizes[:, None]


def peer_accuracy(data, train, test):
    """One hidden layer of 128 on z-scores, and Adam at 0.001."""
    rows = data.bags[train].values
    rows = rows.toarray() if hasattr(rows, "toarray") else rows
    mean, spread = rows.mean(axis=0), np.where(rows.std(axis=0) > 0, rows.std(axis=0), 1)
    bags = [
        torch.tensor(np.asarray((bag - mean) / spread), dtype=torch.float32) for bag in data.bags
    ]
    y, width = torch.tensor(data.y), len(mean)
    torch.manual_seed(0)
    model = ABMIL(
        (width,), feat_ext=torch.nn.Sequential(torch.nn.Linear(width, 128), torch.nn.ReLU())
    )
    optimiser, rng = torch.optim.Adam(model.parameters(), 0.001), np.random.default_rng(0)
    for _ in range(EPOCHS):
        for batch in np.array_split(rng.permutation(train), -(-len(train) // BATCH)):
            optimiser.zero_grad()
            _, losses = model.compute_loss(y[batch], *padded([bags[at] for at in batch]))
            sum(losses.values()).backward()
            optimiser.step()
    with torch.no_grad():
        return np.mean([(model(bags[at][None]).item() > 0) == data.y[at] for at in test])


def side_by_side():
    rows = []
    for data in map(bw.datasets.load, SETS):
        model = bw.BagClassifier(random_state=0)
        ours, result = timed(lambda d=data, m=model: bw.cross_validate(m, d.bags, d.y, cv=10))
        theirs, scores = timed(lambda d=data, r=result: [peer_accuracy(d, *s) for s in r.splits])
        rows.append([ours, theirs, result.scores["accuracy"].mean(), np.mean(scores)])
    rows.append([*np.sum(rows, axis=0)[:2], *np.mean(rows, axis=0)[2:]])
    print_table(
        ["10-fold", "auto, s", "ABMIL, s", "ratio", "auto's accuracy", "ABMIL's accuracy"],
        [
            [name, f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.1f}x", f"{a:.3f}", f"{b:.3f}"]
            for name, (ours, theirs, a, b) in zip([*SETS, "all five"], rows, strict=True)
        ],
    )


def planted(count, seed):
    """Bags of 10 rows and 32 columns. In a positive one, a row is moved by 3 along one column."""
    values = np.random.default_rng(seed).standard_normal((count * 10, 32), np.float32)
    values[::20, 0] += 3
    return bw.Bags(values, np.arange(count + 1) * 10), 1 - np.arange(count) % 2


def growth():
    rows, (new, truth) = [], planted(10_000, 1)
    for count in (10_000, 100_000):
        model, data = bw.BagClassifier(random_state=0), planted(count, 0)
        fitting, _ = timed(lambda m=model, d=data: m.fit(*d))
        predicting, accuracy = timed(lambda m=model: m.score(new, truth))
        rows.append(
            [f"{count:,}", f"{fitting:.1f}", f"{len(new) / predicting:,.0f}", f"{accuracy:.3f}"]
        )
    print_table(["training bags", "fit, s", "bags predicted a second", "accuracy"], rows)


if __name__ == "__main__":
    bw.BagClassifier(random_state=0).fit(*planted(16, 0))  # imports are not timed
    side_by_side()
    growth()
