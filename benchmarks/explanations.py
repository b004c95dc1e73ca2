"""Whether explanations are faithful, how near exact Shapley values they are, and their cost."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import in_fresh_process, print_table, timed, watched

import bagwise as bw
from bagwise.datasets.digits import digit_bags
from bagwise.estimators.explain.contributions import contributions
from bagwise.tasks.metrics import roc_auc

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from faithfulness import exact_shapley, removal_effects
from samples import planted_bags

MODELS = ("auto", "rie")


def out_of_fold(name, data):
    """Each of five folds' model, with the positions of the bags that it did not see."""
    result = bw.cross_validate(bw.make_model(name), data.bags, data.y, cv=5, return_models=True)
    return zip(result.models, (test for _, test in result.splits), strict=True)


def faithfulness(title, sets, name, removed):
    effects, areas = [], []
    for data in sets:
        for model, test in out_of_fold(name, data):
            effects.append(removal_effects(model, data.bags[test], removed))
            for bag in test[data.y[test] == 1]:
                shares = contributions(model, data.bags[[bag]])[:, 1]
                areas.append(roc_auc(data.instance_labels[bag] == 1, shares))
    top, random = np.vstack(effects).mean(axis=0)
    return title, name, removed, f"{top:.3f}", f"{random:.3f}", f"{np.nanmean(areas):.3f}"


def nearness(name):
    data = digit_bags()
    model, test = next(out_of_fold(name, data))
    bags = data.bags[test[data.bags.sizes[test] <= 10]]
    exact = np.concatenate([exact_shapley(model.predict_proba, bag, 0.5)[:, 1] for bag in bags])
    ours = contributions(model, bags)[:, 1]
    gap = np.abs(ours - exact).mean()
    return name, len(bags), f"{np.corrcoef(ours, exact)[0, 1]:.3f}", f"{gap:.3f}"


def costs(name, width=64, instances=100_000):
    model = bw.make_model(name, random_state=0).fit(*planted_bags(100, width, sizes=(5, 30)))
    values = np.random.default_rng(0).normal(size=(instances, width)).astype(np.float32)
    for size in (10, 100, 1000, 10_000, 100_000):
        rows = max(size, 10_000)
        bags = bw.Bags(values[:rows], np.arange(0, rows + 1, size))
        explaining = timed(lambda bags=bags: model.explain(bags))[0]
        predicting = timed(lambda bags=bags: model.predict_proba(bags), 2)[0]
        yield name, f"{size:,}", f"{explaining / rows * 1e6:.0f}", f"{explaining / predicting:.1f}"


def slide(patches, width=1024):
    model = bw.make_model("rie", steps=20, members=1).fit(*planted_bags(40, width))
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        with (Path(folder) / "slide.npy").open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (patches, width)}
            np.lib.format.write_array_header_1_0(file, header)
            for _ in range(patches // 10_000):
                rng.standard_normal((10_000, width), np.float32).tofile(file)
        bags = bw.read(folder).bags
        predicting, floor, _ = watched(lambda: model.predict_proba(bags))
        explaining, peak, _ = watched(lambda: model.explain(bags))
    megabytes = (f"{size / 1e6:.0f}" for size in (floor, peak))
    return f"{patches:,}", f"{explaining / predicting:.1f}", *megabytes


if __name__ == "__main__":
    news = [bw.datasets.load(name) for name in bw.datasets.names() if name.startswith("news.")]
    cases = [("digit bags", [digit_bags()], 2), ("5 of the Newsgroups", news[::4], 3)]
    print_table(
        ["data", "model", "removed", "fall without the top", "without random ones", "instance AUC"],
        (faithfulness(title, sets, name, k) for title, sets, k in cases for name in MODELS),
    )
    print_table(["model", "bags", "correlation with exact", "mean gap"], map(nearness, MODELS))
    print_table(
        ["model", "instances a bag", "µs an instance", "times a prediction"],
        (row for name in MODELS for row in costs(name)),
    )
    print_table(
        ["patches on disk", "times a prediction", "peak MB predicting", "peak MB explaining"],
        (in_fresh_process(slide, patches) for patches in (50_000, 500_000)),
    )
