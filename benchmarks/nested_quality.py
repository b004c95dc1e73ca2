"""BagClassifier's defaults on Mutagenesis, recipes and URLs, each beside a plain baseline.

Needs the public data: set BAGWISE_DATA to its benchmarks folder, beside which `nested/` lies.
"""

import os
from pathlib import Path

import numpy as np
from measure import print_table, timed
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import bagwise as bw

REPEATS = 3


def trigram_pipeline():
    return make_pipeline(
        TfidfVectorizer(analyzer="char", ngram_range=(3, 3), sublinear_tf=True),
        LogisticRegression(C=10, max_iter=1000),
    )


def compare(name, data, baseline, features, **how):
    model = bw.BagClassifier(random_state=0)
    seconds, result = timed(lambda: bw.cross_validate(model, data.bags, data.y, **how))
    scores = {"accuracy": [], "roc_auc": []}
    for train, test in result.splits:
        baseline.fit(features[train], data.y[train])
        scores["accuracy"].append(baseline.score(features[test], data.y[test]))
        if len(baseline.classes_) == 2:
            positive = baseline.predict_proba(features[test])[:, 1]
            scores["roc_auc"].append(roc_auc_score(data.y[test], positive))
    return [
        [
            name,
            measure,
            f"{result.scores[measure].mean():.3f}",
            f"{np.mean(theirs):.3f}",
            f"{seconds:.0f}",
        ]
        for measure, theirs in scores.items()
        if theirs
    ]


def main():
    folder = Path(os.environ["BAGWISE_DATA"]).resolve().parent / "nested"
    data = bw.read(folder / "mutagenesis/data.json", label="mutagenic")
    top = np.array([[one[key] for key in ("ind1", "inda", "logp", "lumo")] for one in data.bags])
    trees = ExtraTreesClassifier(random_state=0)
    rows = compare("Mutagenesis", data, trees, top, cv=10, repeats=REPEATS)

    data = bw.read(folder / "recipes.jsonl", label="cuisine")
    texts = np.array([" ".join(one["ingredients"]) for one in data.bags], dtype=object)
    rows += compare("recipes", data, trigram_pipeline(), texts, cv=5, repeats=REPEATS)

    data = bw.read(folder / "urls.csv", label="label", split="split")
    urls = np.array([row["url"] for row in data.bags.root.child.to_python()], dtype=object)
    rows += compare("URLs", data, trigram_pipeline(), urls, split=data.split)
    print_table(["data", "measure", "bagwise", "baseline", "bagwise, seconds"], rows)


if __name__ == "__main__":
    main()
