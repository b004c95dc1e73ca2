"""Pages of every kind, made once, from data whose every name holds markup."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from samples import planted_bags
from tissue import spotted_slides

import bagwise as bw
from bagwise.datasets.digits import digit_bags
from bagwise.estimators.neural.rie import RIEClassifier, RIERegressor
from bagwise.report import pages

QUICK = {"members": 1, "steps": 60, "hidden": 16, "random_state": 0}
LABELS = ['"><b id="made">$a_$', "</style>&amp;{{ 7 }}", "_肿瘤\x01\\$ $" + "w" * 200]
ID = "<script>alert(1)</script>"


@cache
def dataset(task):
    bags, y = planted_bags(45, width=3, classes=2 if task == "binary" else 3, shift=2.5)
    table = pd.DataFrame(np.vstack(bags), columns=["<i>a", "<i>b", "<i>c"])
    table["<u>note"] = np.resize(["<img src=x.png>", "-->"], len(table))
    ids = [f"{ID}{bag}{'W' * 300 * (bag % 2)}" for bag in range(len(bags))]
    table["bag"] = np.repeat(ids, list(map(len, bags)))
    labels = {
        "multilabel": np.eye(3, dtype=int)[y] | np.eye(3, dtype=int)[0],
        "regression": 1e6 * y,
    }
    return bw.Dataset(
        bw.Bags.from_table(table, "bag"),
        labels.get(task, np.array(LABELS)[y]),
        label_names=tuple(LABELS) if task == "multilabel" else (ID,),
        notes=[ID],
        left_out={ID: ID},
    )


@cache
def result(task, pooling="auto"):
    data = digit_bags(bags=40) if task == "digits" else dataset(task)
    model = (RIERegressor if task == "regression" else RIEClassifier)(pooling=pooling, **QUICK)
    return bw.cross_validate(model, data.bags, data.y, cv=3, return_models=True)


@cache
def slides(classes):
    data = spotted_slides(LABELS[:classes], count=6)
    return RIEClassifier(**QUICK).fit(data.bags, data.y), data


@cache
def clusterer():
    embedder = bw.BagEmbedder(steps=20)
    return bw.BagClusterer(3, embedder=embedder, random_state=0).fit(dataset("multiclass").bags)


@cache
def page(kind, task=""):
    if kind == "evaluation":
        return pages.evaluation_page(result(task), dataset(task), title=ID)
    if kind == "prediction":
        return pages.prediction_page(result(task).models[0], dataset(task), title=ID)
    if kind == "comparison":
        both = {ID: result(task), LABELS[2]: result(task, "mean")}
        leaky = {name: replace(one, leaks=[ID]) for name, one in both.items()}
        return pages.evaluation_page(leaky, dataset(task))
    if kind == "slides":
        return pages.prediction_page(*slides(2 if task == "binary" else 3), title=ID)
    if kind == "clustering":
        return pages.clustering_page(clusterer(), dataset("multiclass"), title=ID)
    return pages.demo_page(result("digits"), digit_bags(bags=40))


@pytest.fixture(scope="session")
def made():
    makers = (dataset, result, slides, clusterer, page)
    return SimpleNamespace(labels=LABELS, id=ID, **{maker.__name__: maker for maker in makers})
