"""Writes the current format's files: `PYTHONPATH=tests python tests/model_files/make.py`.

Run it once for each new format version. The files of a released version never change.
"""

from pathlib import Path

import numpy as np
from every_estimator import embedder, named, output
from samples import planted_bags, varied_records

import bagwise as bw
from bagwise.estimators.catalogue import MODELS
from bagwise.estimators.model_file import FORMAT_VERSION
from bagwise.estimators.pooled import PooledRegressor

TINY = {"hidden": 3, "members": 2}


def inputs():
    """Training data, by the first word of a file's name. Tests predict on it."""
    bags, y = planted_bags(16, width=3, sizes=(1, 4))
    records, labels = varied_records()
    plain = [{key: record[key] for key in ("kind", "parts", "when")} for record in records]
    return {
        "flat": (bags, np.array(["no", "yes"])[y]),
        "numbers": (bags, y + np.arange(16) / 16),
        "sparse": ([np.hstack([bag > 1, np.zeros((len(bag), 9))]) for bag in bags], y),
        "large": planted_bags(12, width=3, sizes=(300, 400), shift=12),
        "records": (records, labels),
        "plain": (plain, labels),
    }


def models():
    classic = [name for name, (module, _, _) in MODELS.items() if module.startswith("classic")]
    return {
        **{f"flat-{name}": named(name) for name in ("auto", *classic)},
        "flat-attention": named("attention", **TINY),
        "flat-clusterer": bw.BagClusterer(2, embedder=embedder("magnet", track=1, **TINY)),
        "flat-neighbors": bw.BagNeighbors(2, embedder=embedder("cpc", **TINY)),
        "numbers-auto": named("auto", regression=True),
        "sparse-auto": named("auto"),
        "large-auto": named("auto"),
        "records-rie": named("rie", hidden=1, members=1, kinds={"place": "vector"}),
        "plain-auto": named("auto"),
        "plain-pooled": PooledRegressor(random_state=0),
    }


if __name__ == "__main__":
    folder, outputs = Path(__file__).with_name(f"v{FORMAT_VERSION}"), {}
    folder.mkdir()
    for name, model in models().items():
        bags, y = inputs()[name.split("-")[0]]
        model.fit(bags, y).save(folder / f"{name}.bagwise")
        outputs[name] = output(model, bags)
    np.savez(folder / "outputs.npz", **outputs)
