"""The default models on public and generated data, beside a random forest on pooled features.

    python benchmarks/auto_quality.py [PART ...]

Needs the public data: set BAGWISE_DATA to its benchmarks folder. All parts take about six minutes.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from measure import print_table
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import bagwise as bw
from bagwise.data.nodes import dense
from bagwise.data.segments import segment_max, segment_sum
from bagwise.datasets.digits import digit_bags
from bagwise.tasks import metrics

SEED = 0  # the defaults were developed on other folds
TREES = 200
CLASSIC = ["musk1", "musk2", "fox", "tiger", "elephant", "ucsb_breast"]
UNSEEN = ["mutagenesis1", "mutagenesis2", "protein", "brown_creeper", "winter_wren"]


def public(path):
    return Path(os.environ["BAGWISE_DATA"]).resolve().parent / path


def pooled_features(bags):
    """Each column's mean, maximum and minimum, and the size of the bag."""
    values, sizes = dense(bags.values).astype(np.float32), bags.sizes[:, None]
    means = segment_sum(values, bags.offsets) / sizes
    return np.hstack([means, *(segment_max(v, bags.offsets) for v in (values, -values)), sizes])


def positive(forest, features):
    """[bags, labels]"""
    probabilities = forest.predict_proba(features)
    each = probabilities if isinstance(probabilities, list) else [probabilities]
    return np.column_stack([1 - label[:, 0] for label in each])


def instance_auc(data, tests, scores):
    """Over all test instances whose label is known; with several labels, the mean over them."""
    truth = np.concatenate([data.instance_labels[bag] for test in tests for bag in test])
    pairs = zip(truth.reshape(len(truth), -1).T.astype(float), np.vstack(scores).T, strict=True)
    return np.mean([metrics.roc_auc(t[t == t] > 0, score[t == t]) for t, score in pairs])


def both(data, **how):
    """For auto and for the forest, on the same folds: probabilities, answers and instance AUC."""
    model = bw.BagClassifier(random_state=SEED)
    result = bw.cross_validate(
        model, data.bags, data.y, split=data.split, random_state=SEED, return_models=True, **how
    )
    features, tests = pooled_features(data.bags), [test for _, test in result.splits]
    truth = np.concatenate([data.y[test] for test in tests]).astype(bool)
    truth = truth.reshape(len(truth), -1)
    outputs = slice(-truth.shape[1], None)
    ours, theirs = ({"probabilities": [], "answers": [], "instances": []} for _ in range(2))
    for fitted, (train, test) in zip(result.models, result.splits, strict=True):
        bags = data.bags[test]
        forest = RandomForestClassifier(TREES, random_state=SEED)
        forest.fit(features[train], data.y[train])
        ours["probabilities"].append(fitted.predict_proba(bags)[:, outputs])
        ours["answers"].append(fitted.predict(bags).reshape(len(test), -1))
        theirs["probabilities"].append(positive(forest, features[test]))
        theirs["answers"].append(theirs["probabilities"][-1] > 0.5)
        if data.instance_labels is not None:
            ours["instances"].append(np.vstack(fitted.predict_instances(bags))[:, outputs])
            theirs["instances"].append(positive(forest, pooled_features(bags.singletons())))
    return [
        {
            "truth": truth,
            "probabilities": np.vstack(side["probabilities"]),
            "answers": np.vstack(side["answers"]).astype(bool),
            "instance AUC": instance_auc(data, tests, side["instances"])
            if side["instances"]
            else np.nan,
        }
        for side in (ours, theirs)
    ]


def cells(ours, theirs):
    return ["" if np.isnan(a) else f"{a:.3f} / {b:.3f}" for a, b in zip(ours, theirs, strict=True)]


def binary_table(title, datasets, **how):
    """Each cell is auto / forest."""

    def measures(side):
        truth, probabilities = side["truth"].ravel(), side["probabilities"].ravel()
        return [
            (side["answers"] == side["truth"]).mean(),
            metrics.roc_auc(truth, probabilities),
            np.mean((probabilities - truth) ** 2),
            side["instance AUC"],
        ]

    results = {name: both(data, **how) for name, data in datasets}
    scores = np.array([[measures(side) for side in pair] for pair in results.values()])
    rows = [[name, *cells(*pair)] for name, pair in zip(results, scores, strict=True)]
    rows.append(["mean", *cells(*scores.mean(axis=0))])
    print_table([title, "accuracy", "ROC AUC", "Brier score", "instance AUC"], rows)
    errors = [
        metrics.calibration_error(
            *(
                np.vstack([side[key] for side in sides]).ravel()
                for key in ("truth", "probabilities")
            )
        )
        for sides in zip(*results.values(), strict=True)
    ]
    print("Calibration error over all these predictions: {:.3f} / {:.3f}\n".format(*errors))


def multilabel_table(title, data):
    rows = []
    for name, side in zip(["auto", "forest"], both(data, cv=5), strict=True):
        scores = metrics.multilabel_metrics(side["truth"], side["answers"], side["probabilities"])
        error = metrics.calibration_error(side["truth"].ravel(), side["probabilities"].ravel())
        shown = [1 - scores["accuracy"], scores["micro_f1"], scores["f1"], scores["roc_auc"], error]
        rows.append(
            [name, *(f"{v:.3f}".replace("nan", "") for v in [*shown, side["instance AUC"]])]
        )
    header = [
        "Hamming loss",
        "micro F1",
        "macro F1",
        "ROC AUC",
        "calibration error",
        "instance AUC",
    ]
    print_table([title, *header], rows)


def loaded(names):
    return ((name, bw.datasets.load(name)) for name in names)


def family(prefix):
    return loaded(name for name in bw.datasets.names() if name.startswith(prefix))


def planted(count, size, witnesses, seed=7):
    """Gaussian bags of 32 columns. A positive one has a few rows moved by 4 along one direction."""
    rng = np.random.default_rng(seed)
    direction, y = rng.normal(size=32), np.arange(count) % 2
    marks = [(np.arange(rng.integers(size // 2, 2 * size)) < witnesses) * label for label in y]
    shift = 4 * direction / np.linalg.norm(direction)
    bags = [rng.normal(size=(len(mark), 32)) + np.outer(mark, shift) for mark in marks]
    packed = bw.Bags(np.vstack(bags), np.cumsum([0, *map(len, bags)]))
    return bw.Dataset(packed, y, instance_labels=marks)


def generated():
    datasets = [(f"bags that hold a {d}", digit_bags(d, random_state=1)) for d in (1, 5, 7)]
    datasets.append(("2 witnesses in about 50", planted(200, 40, 2)))
    datasets.append(("5 witnesses in about 1,000", planted(200, 800, 5)))
    binary_table("generated, 5-fold", datasets, cv=5)


def rentals():
    table = pd.read_csv(public("tables/rentals.csv"), index_col=0).dropna(subset="neighbourhood")
    y = table.groupby("neighbourhood", sort=False)["price"].median().to_numpy()
    table = table.drop(columns="price")
    bags = bw.Bags.from_table(table, bag="neighbourhood")
    result = bw.cross_validate(bw.BagRegressor(random_state=SEED), bags, y, cv=5, random_state=SEED)
    coded = pd.get_dummies(table, columns=["interest_level"], dtype=float)
    features = pooled_features(bw.Bags.from_table(coded, bag="neighbourhood"))
    forest = RandomForestRegressor(TREES, random_state=SEED)
    theirs = pd.DataFrame(
        metrics.regression_metrics(y[b], forest.fit(features[a], y[a]).predict(features[b]))
        for a, b in result.splits
    )
    sizes = [len(test) for _, test in result.splits]
    pooled = {"mae": theirs["mae"].mean(), "rmse": np.average(theirs["rmse"] ** 2, 0, sizes) ** 0.5}
    sides = {"auto": result.summary["mean"], "forest": pooled, "the mean": result.baseline}
    rows = [[name, f"{s['mae']:.0f}", f"{s['rmse']:.0f}"] for name, s in sides.items()]
    print_table([f"median rent in {len(y)} neighbourhoods, 5-fold", "MAE", "RMSE"], rows)


PARTS = {
    "classic": lambda: binary_table("3 x 10-fold", loaded(CLASSIC), cv=10, repeats=3),
    "newsgroups": lambda: binary_table("10-fold", family("news."), cv=10),
    "web": lambda: binary_table("given split", family("web")),
    "unseen": lambda: binary_table("5-fold", loaded(UNSEEN), cv=5),
    "generated": generated,
    "birds": lambda: multilabel_table("birds, 5-fold", bw.datasets.load("birds")),
    "reuters": lambda: multilabel_table(
        "Reuters, 5-fold", bw.read(public("formats/mat_miml/miml-text-data.mat"))
    ),
    "rentals": rentals,
}

if __name__ == "__main__":
    if not PARTS.keys() >= set(sys.argv[1:]):
        sys.exit(f"Name any of these parts, or none for all: {' '.join(PARTS)}")
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
