"""The tables that `predict` writes."""

import numpy as np
import pandas as pd

from bagwise.data.dataset import Dataset
from bagwise.data.nodes import ranges
from bagwise.estimators import explanation
from bagwise.estimators.predictor import Predictor
from bagwise.evaluation.decisions import Decision


def bag_table(
    dataset: Dataset, decision: Decision, answers: np.ndarray, outputs: np.ndarray
) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "bag": dataset.bags.ids,
            **decision.label_columns("prediction", answers, dataset.label_names),
            **decision.columns("probability", _short(outputs), dataset.label_names),
        }
    )


def instance_table(
    model: Predictor, dataset: Dataset, decision: Decision, explain: bool
) -> pd.DataFrame:
    """A row for each instance, in the source's order; in nested bags, for each item of a list."""
    bags, names = dataset.bags, dataset.label_names

    def named(title: str, values: np.ndarray) -> dict[str, np.ndarray]:
        return decision.columns(title, _short(values), names) or {title: values.reshape(-1)}

    if explanation.is_nested(bags):
        long, width = model.explain(bags), max(len(decision.target.classes), 1)
        shares = long["contribution"].to_numpy().reshape(-1, width)
        places = long[["bag", "instance"]].iloc[::width].reset_index(drop=True)
        return places.join(pd.DataFrame(named("contribution", shares)))
    title = "prediction" if decision.target.task == "regression" else "probability"
    columns = _places(dataset) | named(title, np.concatenate(model.predict_instances(bags)))
    if explain:
        columns |= named("contribution", explanation.contributions(model, bags))
    table = pd.DataFrame(columns)
    return table.sort_values("row", kind="stable") if "row" in table else table


def _places(dataset: Dataset) -> dict[str, np.ndarray]:
    """Where each instance is: in its bag, in the source and on its slide."""
    sizes = dataset.bags.sizes
    places = {"bag": dataset.bags.ids.repeat(sizes), "instance": ranges(0 * sizes, sizes)}
    if dataset.rows is not None and len(dataset.rows) == sizes.sum():
        places["row"] = dataset.rows
    if dataset.parts is not None:
        slides, counts = zip(*(part for bag in dataset.parts for part in bag), strict=True)
        places["slide"] = np.array(slides, dtype=object).repeat(counts)
    if dataset.coords is not None:
        places["x"], places["y"] = np.concatenate(list(dataset.coords)).T
    return places


def _short(values: np.ndarray) -> np.ndarray:
    """Models compute in float32: further digits would be noise, and double a file's size."""
    return values.astype(np.float32)
