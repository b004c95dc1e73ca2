"""A task is one class and one entry in `TASKS`: nothing else knows which tasks there are."""

import ast
import json
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from sklearn.metrics import mean_poisson_deviance

import bagwise as bw
from bagwise.cli.app import main
from bagwise.data.convert import as_bags
from bagwise.estimators.auto.estimator import AutoPredictor
from bagwise.evaluation.comparison import compare
from bagwise.report import pages
from bagwise.saved import CLASSES
from bagwise.tasks.base import Task
from bagwise.tasks.loss import Loss
from bagwise.tasks.metrics import Metric
from bagwise.tasks.registry import TASKS


class PoissonLoss(Loss):
    def __call__(self, logits, targets, weights):
        return (np.exp(logits) - targets * logits).sum(axis=1) @ weights

    def of_tensors(self, logits, targets, weights):
        return ((logits.exp() - targets * logits) * weights[..., None]).sum(dim=(-2, -1))

    def logits(self, scores):
        return np.log(np.maximum(scores.astype(np.float64), 1e-3))

    def scores(self, logits, *, one_vs_rest=False):
        return np.exp(logits)

    def tensor_scores(self, logits, *, one_vs_rest=False):
        return logits.exp()

    def least_squares_targets(self, targets):
        return np.log(targets.astype(np.float64) + 0.1)


@dataclass(frozen=True, eq=False)
class Counts(Task):
    """The one score is the expected count, over the training mean."""

    name, estimator_type, error_name = "counts", "counter", "Poisson loss"
    loss = PoissonLoss()
    metrics: ClassVar = {"deviance": Metric("Poisson deviance", True, (0, np.inf))}
    headline = ("deviance",)
    neutral_score = 1.0

    mean: float

    @classmethod
    def fit(cls, y):
        return cls(float(y.mean()))

    def encode(self, y):
        return (y / self.mean)[:, None].astype(np.float32)

    def decode(self, scores):
        return scores[:, 0].astype(np.float64) * self.mean

    def decode_changes(self, changes):
        return changes * self.mean

    def strata(self, y):
        return y > self.mean

    def evaluate(self, truth, answers, outputs):
        return {"deviance": mean_poisson_deviance(truth, outputs)}


class RegressorCounts(Counts):
    """The same for the estimators that the command line has."""

    estimator_type = "regressor"


class BagCounter(AutoPredictor):
    __init__ = bw.BagRegressor.__init__
    predict = AutoPredictor.outputs

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.estimator_type = "counter"
        return tags


RNG = np.random.default_rng(0)
LEVELS = RNG.uniform(-1.5, 1.5, 60)
BAGS = [RNG.normal([level, 0], 0.3, (4, 2)) for level in LEVELS]
Y = RNG.poisson(5 * np.exp(LEVELS))


@pytest.fixture
def add_task():
    before = list(TASKS)
    yield lambda task: TASKS.insert(0, task)
    TASKS[:] = before


def texts(page, selector):
    return [
        " ".join(part.text.split()) for part in BeautifulSoup(page, "html.parser").select(selector)
    ]


def test_a_new_task_is_fitted_scored_explained_and_reported(add_task):
    add_task(Counts)
    result = bw.cross_validate(BagCounter(), BAGS, Y, cv=3, return_models=True)
    assert (result.task, result.summary.index.tolist()) == ("counts", ["deviance"])
    mean, low, high, baseline = result.summary.loc["deviance", ["mean", "low", "high", "baseline"]]
    assert 0 <= low < mean < high < baseline
    naive = [
        mean_poisson_deviance(Y[test], np.full(len(test), Y[train].mean()))
        for train, test in result.splits
    ]
    assert baseline == pytest.approx(np.mean(naive))
    assert result.predictions["label"].tolist() == Y.tolist()
    assert "best Poisson deviance" in compare({"a": result, "b": result}).verdict

    model = result.models[0]
    explained = model.explain(BAGS)
    totals = explained.groupby("bag")["contribution"].sum() + explained.attrs["baseline"]
    np.testing.assert_allclose(totals, model.predict(BAGS), rtol=1e-3)

    data = bw.Dataset(as_bags(BAGS), Y)
    page = pages.evaluation_page(result, data)
    assert f"Poisson deviance is {mean:.3f}, against {baseline:.3f}" in texts(page, "h1")[0]
    assert texts(page, "#scores tbody th") == ["Poisson deviance ↓"]
    assert texts(page, "#mistakes h3")[0] == f"Bag {np.abs(Y - result.outputs).argmax()}"
    assert len(texts(page, "#mistakes .lines")) == 6
    assert "predictions for 60 bags run from" in pages.prediction_page(model, data)


def test_the_command_line_offers_a_new_task(add_task, tmp_path, monkeypatch, capsys):
    def run(line):
        with pytest.raises(SystemExit):
            main(shlex.split(line))
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(np.vstack(BAGS), columns=["a", "b"])
    table.assign(bag=np.arange(60).repeat(4), n=Y.repeat(4)).to_csv("n.csv", index=False)
    data = "n.csv --bag bag --label n --task counts"
    assert "There is no task 'counts'" in run(f"inspect {data}").err

    add_task(Counts)
    assert "auto has no counter" in run(f"evaluate {data}").err

    TASKS[0] = RegressorCounts
    for cls in (RegressorCounts, PoissonLoss):  # what `@saved` does
        monkeypatch.setitem(CLASSES, cls.__name__, cls)
    assert json.loads(run(f"inspect {data} --json").out)["task"] == "counts"
    ran = run(f"evaluate {data} --folds 2 --json --report r.html")
    scores = json.loads(ran.out)
    assert "Task: counts." in ran.err
    assert scores["deviance"] < scores["baseline"]["deviance"] / 2
    assert "Poisson deviance" in Path("r.html").read_text("utf-8")
    run(f"fit {data} -o m")
    run("predict m n.csv -o bags.csv --instances rows.csv --explain")
    assert np.corrcoef(pd.read_csv("bags.csv")["prediction"], Y)[0, 1] > 0.8
    assert {"prediction", "contribution"} <= set(pd.read_csv("rows.csv"))


def test_no_code_outside_tasks_asks_which_task_it_has():
    source = Path(bw.__file__).parent
    names = {task.name for task in TASKS}
    classes = {base.__name__ for task in TASKS for base in task.__mro__[:-2]} - {"Task"}
    found = []
    for path in source.rglob("*.py"):
        if {"tasks", "migrations"} & set(path.relative_to(source).parts):
            continue
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        narrowing = [node.test for node in nodes if isinstance(node, ast.Assert)]  # for mypy
        for node in nodes:
            named = isinstance(node, ast.Constant) and node.value in names
            tested = isinstance(node, ast.Call) and ast.unparse(node.func) == "isinstance"
            tested = tested and classes & set(re.findall(r"\w+", ast.unparse(node.args[1])))
            if named or (tested and node not in narrowing):
                found.append(f"{path}:{node.lineno}")
    quoted = re.compile(f"[\"']({'|'.join(names)})[\"']")
    found += [path for path in source.rglob("*.html") if quoted.search(path.read_text("utf-8"))]
    assert found == []
