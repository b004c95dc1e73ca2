"""Where the regulariser helps: the default network at three weights, on the same 5 folds."""

import numpy as np
from measure import print_table
from sklearn.metrics import roc_auc_score

import bagwise as bw
from bagwise.datasets.digits import digit_bags

WEIGHTS = 0.0, 0.1, 1.0
NEWS = [name for name in bw.datasets.names() if name.startswith("news")]
KINDS = {
    "Musk1, Musk2, Fox, Tiger, Elephant, UCSB": [
        "musk1",
        "musk2",
        "fox",
        "tiger",
        "elephant",
        "ucsb_breast",
    ],
    "every other Newsgroup": NEWS[1::2],
    "Brown Creeper, Winter Wren": ["brown_creeper", "winter_wren"],
    "digit bags": ["digits"],
}


def scores(name, weight):
    data = digit_bags() if name == "digits" else bw.datasets.load(name)
    model = bw.RIEClassifier(regulariser_weight=weight, random_state=0)
    result = bw.cross_validate(model, data.bags, data.y, cv=5, return_models=True)
    instance_auc = np.nan
    if data.instance_labels is not None:
        truth, found = [], []
        for fitted, (_, test) in zip(result.models, result.splits, strict=True):
            truth += [data.instance_labels[at] for at in test]
            found += fitted.predict_instances(data.bags[test])
        truth, found = np.concatenate(truth), np.concatenate(found)[:, 1]
        instance_auc = roc_auc_score(truth[~np.isnan(truth)], found[~np.isnan(truth)])
    return result.scores["accuracy"].mean(), instance_auc


def row(kind, names):
    means = np.array([np.mean([scores(name, w) for name in names], axis=0) for w in WEIGHTS])
    return kind, *(" / ".join(f"{v:.3f}" for v in column).replace("nan", "-") for column in means.T)


if __name__ == "__main__":
    header = "data", "accuracy at 0 / 0.1 / 1", "instance AUC at 0 / 0.1 / 1"
    print_table(header, (row(*kind) for kind in KINDS.items()))
