"""The table of Dědič, Pevný, Bajer and Holeňa (2020): 3-NN accuracy in each loss's embedding."""

from time import process_time
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid, StratifiedShuffleSplit

from bagwise import datasets
from bagwise.estimators.embedding.embedder import BagEmbedder
from bagwise.evaluation import clustering
from bagwise.evaluation.splits import Split, shuffled
from bagwise.preprocessing.examples import Examples
from bagwise.reproduce import tables
from bagwise.reproduce.cells import Cell, Outcome, Run, choose
from bagwise.tasks.registry import fit_task

_MAGNET_GRID = {"margin": [0.0, 0.1, 0.5], "refresh": [5, 10, 25, 70]}
#: Each method's parameters, and the paper's grid for it.
METHODS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "mean": ({"loss": "mean"}, {}),
    "classification": ({"loss": "classification"}, {}),
    "cpc": ({"loss": "cpc"}, {}),
    "cpc-random-bags": ({"loss": "cpc", "cpc_form": "random-bags"}, {}),
    "cpc-bounded": ({"loss": "cpc", "cpc_form": "bounded"}, {}),
    "triplet": ({"loss": "triplet"}, {"c": [0.01, 0.1, 1.0, 10.0, 100.0]}),
    "magnet": ({"loss": "magnet"}, {"n_centres": [2, 3, 8, 16], **_MAGNET_GRID}),
    "magnet-spectral": ({"loss": "magnet", "n_centres": "spectral"}, _MAGNET_GRID),
}
_PRINTED_AS = {"cpc": "CPC", "triplet": "triplet", "magnet": "magnet"}
_TEST_SHARE = 0.2
_TRACKED_STEPS = 10


def rerun(
    run: Run, defaults: bool, repeats: int, grid: int | None, folds: int, seed: int, device: str
) -> str:
    """Rerun the table, and return it as Markdown.

    The paper's network is tuned over the paper's grids, or `grid` points drawn from each. With
    `defaults`, each loss has bagwise's one fixed recipe instead.
    """
    known = list(datasets.published().query("paper == 'clustering'")["dataset"].unique())
    # Bounded CPC is bagwise's own "cpc".
    offered = [name for name in METHODS if not (defaults and name == "cpc-bounded")]
    cells = []
    for name in choose(run.sets, known, "set"):
        for method in choose(run.methods, offered, "method"):
            params, choices = METHODS[method]
            candidates = [{}] if defaults else _candidates(choices, grid, seed)
            settings = {
                "params": params | {"preset": None if defaults else "paper", "device": device},
                "candidates": candidates,
                "inner_folds": folds if len(candidates) > 1 else None,
            }
            cells.append(Cell(name, method, settings | {"repeats": repeats, "seed": seed}))
    results = run.complete(cells, _evaluate)
    points = "the paper's grids" if grid is None else f"at most {grid} random points of each grid"
    tuning = (
        "Each loss has bagwise's fixed default recipe, in which CPC is bounded."
        if defaults
        else f"The paper's network and schedule. Settings are chosen among {points}, by "
        f"{folds}-fold cross-validation inside each training part."
    )
    how = (
        f"3-NN accuracy on the test bags of {repeats} stratified 80/20 split(s), seed {seed}, the "
        f"same for every method; ± is the standard deviation over splits. {tuning} The paper's "
        "printed figure, from one split with settings picked for each set, is in brackets."
    )
    return _write_up(run, tables.join_printed(results, "clustering", _PRINTED_AS), how)


def _candidates(choices: dict[str, Any], most: int | None, seed: int) -> list[dict[str, Any]]:
    points = list(ParameterGrid(choices))
    drawn = np.random.default_rng(seed).permutation(len(points))[:most]
    return [points[at] for at in np.sort(drawn)]


def _evaluate(cell: Cell) -> Outcome:
    settings, data, start = cell.settings, datasets.load(cell.dataset), process_time()
    examples = Examples.of(data.bags, data.y)
    if data.split is not None:
        examples = examples.take(np.flatnonzero(data.split == "train"))
    y, seed = examples.labels(), settings["seed"]
    splitter = StratifiedShuffleSplit(settings["repeats"], test_size=_TEST_SHARE, random_state=seed)
    splits = [(np.sort(train), np.sort(test)) for train, test in splitter.split(y, y)]
    base = BagEmbedder(**settings["params"], random_state=seed)
    candidates = [clone(base).set_params(**point) for point in settings["candidates"]]
    picks = _search(candidates, examples, splits, settings["inner_folds"], seed)
    accuracy, separation, steps, seeds = [], [], [], []
    for pick in np.unique(picks):
        own = [split for split, its in zip(splits, picks, strict=True) if its == pick]
        tracked = candidates[pick].set_params(track=_TRACKED_STEPS)
        models = tracked.fit_splits(examples, [train for train, _ in own])
        for model, (train, test) in zip(models, own, strict=True):
            known, new = examples.bags.take(train), examples.bags.take(test)
            sides = model.transform(known), y[train], model.transform(new), y[test]
            accuracy.append(clustering.knn_accuracy(*sides))
            separation.append(clustering.separation_ratio(*sides[2:]))
            seeds.append(clustering.seed_curve(*sides))
            if model.loss != "mean":
                steps.append(clustering.training_curve(model, known, y[train], new, y[test]))
    return {
        "accuracy": pd.Series(accuracy).mean(),
        "sd": pd.Series(accuracy).std(),
        "separation": pd.Series(separation).median(),
        "seconds": process_time() - start,
        "chosen": [settings["candidates"][pick] for pick in picks],
        "by_seeds": tables.average_curves(seeds, "seeds"),
        "by_step": tables.average_curves(steps, "step") if steps else None,
    }


def _search(
    candidates: list[BagEmbedder], examples: Examples, splits: list[Split], folds: int, seed: int
) -> np.ndarray:
    """Find for each split the candidate that does best inside its training part."""
    if len(candidates) == 1:
        return np.zeros(len(splits), int)
    y, rng = examples.labels(), np.random.default_rng(seed)
    task = fit_task(y, "classifier")
    inner = [
        (outer[train], outer[test])
        for outer, _ in splits
        for train, test in shuffled(examples.take(outer), folds, 1, rng, task).splits
    ]
    scores = []
    for candidate in candidates:
        models = candidate.fit_splits(examples, [train for train, _ in inner])
        for model, (train, test) in zip(models, inner, strict=True):
            points = model.transform(examples.bags)
            scores.append(clustering.knn_accuracy(points[train], y[train], points[test], y[test]))
    return np.reshape(scores, (len(candidates), len(splits), folds)).mean(axis=2).argmax(axis=0)


def _write_up(run: Run, results: pd.DataFrame, how: str) -> str:
    text = ["# Losses for clustering bags, rerun", how, *run.notes]
    text += ["## Against the printed accuracies", tables.gaps_table(results)]
    text += ["## 3-NN accuracy", tables.scores_table(results, "accuracy", spread=True)]
    if 0 < len(rest := results[~results["dataset"].str.startswith("web")]) < len(results):
        means = tables.grid(rest, "accuracy").mean(skipna=False)
        figures = ", ".join(f"{name} {mean:.3f}" for name, mean in means.items())
        text.append(f"Means of the {rest['dataset'].nunique()} sets other than Web: {figures}.")
    text += ["## Separation ratio", "Of the test bags, as the median over splits."]
    text.append(tables.scores_table(results, "separation"))
    text += tables.rank(results, picture=run.folder / f"{run.stem}-ranks.svg")
    losses = results[results["method"].isin(_PRINTED_AS)]
    if len(losses) and (ours := tables.rank(losses, "The paper's losses alone. ")):
        as_printed = losses.assign(accuracy=losses["printed_accuracy"])
        text += ours + tables.rank(as_printed, "The same, as printed. ")
    first = results["dataset"].iloc[0]
    text += [f"## Curves on {first}", "On the test bags, as the mean over splits."]
    # The mean model has no steps. Drawn last, it leaves the others their colours.
    drawn = results[results["dataset"] == first]
    drawn = drawn.sort_values("method", key=lambda name: name == "mean", kind="stable")
    for metric, x in ("knn_accuracy", "step"), ("separation", "step"), ("knn_accuracy", "seeds"):
        picture = f"{run.stem}-{metric}-by-{x}.svg".replace("_", "-")
        if tables.draw_curves(drawn, f"by_{x}", metric, x, run.folder / picture):
            text.append(f"![{metric} by {x}]({picture})")
    return run.save(results.drop(columns=["by_step", "by_seeds"]), text)
