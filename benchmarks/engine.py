"""The stacked engine beside a plain PyTorch loop of the paper's recipe.

    python benchmarks/engine.py [STEPS]

Both run STEPS steps a fold (the paper's 10,000 by default), or a fifth of that on Musk2. On a GPU
the engine runs 5 x 10 folds, and the plain loop's time for one fold is multiplied by 50.
"""

import sys

import numpy as np
import plain_rie
import torch
from measure import in_fresh_process, print_table, timed, watched
from sklearn.model_selection import RepeatedStratifiedKFold

import bagwise as bw


def compare(name, steps, folds, device="cpu"):
    data = bw.datasets.load(name)
    bags, y = list(data.bags), data.y
    splitter = RepeatedStratifiedKFold(n_splits=10, n_repeats=-(-folds // 10), random_state=0)
    splits = list(splitter.split(y, y))[:folds]
    run = splits[:1] if device == "cuda" else splits
    model = bw.make_model("rie-paper", steps=steps, device=device, random_state=0)

    def plain():
        scores = []
        for train, test in run:
            predict = plain_rie.fit([bags[at] for at in train], y[train], steps, device)
            scores.append(np.mean((predict([bags[at] for at in test]) > 0.5) == y[test]))
        return np.mean(scores)

    plain_rie.fit(bags, y, 5, device)  # imports and warms up what the plain loop needs
    slow, plain_accuracy = timed(plain)
    slow *= len(splits) / len(run)
    fast, result = timed(lambda: bw.cross_validate(model, data.bags, y, cv=splits))
    accuracy = result.scores["accuracy"].mean()
    times = f"{slow:.1f}", f"{fast:.1f}", f"{slow / fast:.1f}x"
    return name, device, folds, f"{steps:,}", *times, f"{plain_accuracy:.3f}", f"{accuracy:.3f}"


def one_large_step():
    rng = np.random.default_rng(0)
    bags = bw.Bags(rng.standard_normal((100_001, 166), np.float32), [0, 100_000, 100_001])
    return watched(lambda: bw.make_model("rie-paper", steps=1, device="cpu").fit(bags, [1, 0]))[1]


if __name__ == "__main__":
    steps = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    runs = [("musk1", steps, 10), ("musk1", steps, 1), ("musk2", steps // 5, 10)]
    runs += [("musk1", steps, 50, "cuda")] * torch.cuda.is_available()
    header = "data", "device", "folds", "steps", "plain, s", "bagwise, s", "ratio"
    print_table((*header, "plain accuracy", "bagwise accuracy"), (compare(*run) for run in runs))
    peak = in_fresh_process(one_large_step)
    print(f"One step on a bag of 100,000 x 166, with the regulariser: {peak / 1e9:.2f} GB at peak.")
