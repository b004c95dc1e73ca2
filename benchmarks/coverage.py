"""How often each measure's 95 % interval holds the truth, and how wide it is.

    python benchmarks/coverage.py [--runs 200] [--tasks binary ...] [--designs groups ...]

The truth is the expected score, on new bags, of a model trained as a fold's model is: the mean,
over the runs, of one fold's model's score on a large fresh sample. A bag is its mean instance, and
the model is closed-form. The folds, figures and intervals are `cross_validate`'s own.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri, softmax

from bagwise.errors import InputError
from bagwise.evaluation.cross_validation import Folds
from bagwise.preprocessing.examples import Examples

TASKS = "binary", "multiclass", "multilabel", "regression"
#: "rare" has a class or label of 10 %, or a log-normal target. "shrunk" has groups, and a model
#: that hardly leaves its prior. "sure" has a strong signal, and an overconfident model.
DESIGNS = "default", "groups", "repeats", "rare", "split", "time", "shrunk", "sure"
FEATURES, FRESH_BAGS = 4, 2000


def draw(task, design, signal, count, rng):
    """Return features, labels and groups. A group's bags share a label and half their noise."""
    size = 2 if design in ("groups", "shrunk") else 1
    groups, rare = np.arange(count) // size, design == "rare"
    units = groups[-1] + 1
    if task == "regression":
        effect = rng.normal(size=(units, 1))
        y = np.exp(effect[:, 0]) if rare else effect[:, 0]
    elif task == "multilabel":
        shared = 0.5 * rng.normal(size=(units, 1)) + 0.75**0.5 * rng.normal(size=(units, 3))
        y = (shared < ndtri([0.4, 0.2, 0.1] if rare else [0.5, 0.4, 0.3])).astype(int)
        effect = 1.5 * y
    else:
        classes = 2 if task == "binary" else 3
        shares = [*[0.9 / (classes - 1)] * (classes - 1), 0.1] if rare else None
        y = rng.choice(classes, units, p=shares)
        effect = 1.5 * np.eye(classes)[y][:, 1:]
    features = rng.normal(size=(units, FEATURES))[groups] + rng.normal(size=(count, FEATURES))
    features /= 2**0.5
    features[:, : effect.shape[1]] += signal * (2 if design == "sure" else 1) * effect[groups]
    return features, y[groups], groups if size > 1 else None


def fit(task, design, features, truth):
    """Return the prediction function of a ridge regression, on the log odds for classes."""
    targets = truth if truth.ndim == 2 or task.name == "regression" else np.eye(3)[truth]
    centre, prior = features.mean(axis=0), targets.mean(axis=0)
    centred = features - centre
    penalty = 20 * len(truth) if design == "shrunk" else 3
    weights = np.linalg.solve(centred.T @ centred + penalty * np.eye(FEATURES), centred.T @ targets)
    prior = prior if task.name == "regression" else prior.clip(0.01, 0.99)
    gain = 4 if design == "sure" else 1

    def predict(new):
        change = (new - centre) @ weights
        if task.name == "regression":
            outputs = prior + change
        elif task.name == "multilabel":
            outputs = expit(np.log(prior / (1 - prior)) + 5 * gain * change)
        else:
            outputs = softmax((np.log(prior) + 3 * gain * change)[:, : len(task.classes)], axis=1)
        return task.answers(outputs), outputs

    return predict


def plan_folds(name, design, y, groups, seed):
    count = len(y)
    options = {
        "repeats": {"repeats": 3},
        "split": {"split": np.where(np.arange(count) < 0.7 * count, "train", "test")},
        "time": {"times": np.arange(count)},
    }
    return Folds(
        Examples.of([np.zeros((1, 1))] * count, y, groups),
        estimator_type="regressor" if name == "regression" else "classifier",
        random_state=seed,
        **options.get(design, {}),
    )


def score(folds, design, features):
    """Return the result of `cross_validate`, less its search for leaks, and the folds' models."""
    splits, folds.leaks = folds.plan.splits, []
    models = [fit(folds.task, design, features[train], folds.truth[train]) for train, _ in splits]
    predicted = [model(features[test]) for model, (_, test) in zip(models, splits, strict=True)]
    return folds._result(*map(np.concatenate, zip(*predicted, strict=True)), None), models


def simulate(name, design, signal, count, runs, seed=0):
    """Return each measure's coverage, median width, bias, and rate of beating its baseline."""
    rng = np.random.default_rng([TASKS.index(name), DESIGNS.index(design), signal, count, seed])
    summaries, fresh = [], []
    while len(summaries) < runs:
        features, y, groups = draw(name, design, signal, count, rng)
        try:
            folds = plan_folds(name, design, y, groups, len(summaries))
        except InputError:  # too few bags of a class for these folds
            continue
        if (task := folds.task).name != name:
            continue
        result, models = score(folds, design, features)
        new, labels, _ = draw(name, design, signal, FRESH_BAGS, rng)
        fresh.append(task.evaluate(task.truth(labels), *models[len(fresh) % len(models)](new)))
        summaries.append(result.summary)
    truth, found = pd.DataFrame(fresh).mean(), pd.concat(summaries).dropna(subset="low")
    true = truth[found.index].to_numpy()
    lower = [task.metrics[measure].lower_is_better for measure in found.index]
    found = found.assign(
        coverage=(found["low"] <= true) & (true <= found["high"]),
        width=found["high"] - found["low"],
        bias=found["mean"] - true,
        beats=np.where(lower, found["high"] < found["baseline"], found["low"] > found["baseline"]),
    )
    how = {"coverage": "mean", "width": "median", "bias": "mean", "beats": "mean"}
    return found.groupby(level=0, sort=False).agg(how).assign(truth=truth)


def print_tables(table):
    def average(part, column, *across):
        return part.groupby(["task", "measure", *across])[column].mean().unstack()

    tables = {}
    for across in ("bags", "design"):
        least = average(table, "coverage", across, "signal").min(axis=1)
        tables[f"Coverage by {across}, the lower of noise's and the signal's"] = least.unstack()
    usual = table.query("design == 'default' and signal == 1")
    tables["Median width, with default folds on a signal"] = average(usual, "width", "bags")
    tables["Beats its baseline on noise"] = average(table.query("signal == 0"), "beats", "bags")
    for title, wide in tables.items():
        print(title, wide.to_string(float_format="{:.2f}".format), sep="\n", end="\n\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--tasks", nargs="+", default=TASKS, choices=TASKS)
    parser.add_argument("--designs", nargs="+", default=DESIGNS, choices=DESIGNS)
    parser.add_argument("--bags", nargs="+", type=int, default=[20, 40, 100, 400])
    parser.add_argument("--csv", help="where to write a row for each setting and measure")
    given = parser.parse_args()
    settings = product(given.tasks, given.designs, (0, 1), given.bags)
    table = pd.concat(
        {setting: simulate(*setting, given.runs, given.seed) for setting in settings},
        names=["task", "design", "signal", "bags", "measure"],
    )
    if given.csv:
        table.to_csv(given.csv, float_format="%.3f")
    print_tables(table)


if __name__ == "__main__":
    main()
