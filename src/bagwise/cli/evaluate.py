"""`bagwise evaluate`."""

from typing import TYPE_CHECKING, Annotated, Any

from bagwise.cli import files, models
from bagwise.cli.options import (
    Data,
    DataOptions,
    Json,
    ModelOptions,
    Report,
    RunOptions,
    Task,
    Threshold,
    option,
)
from bagwise.cli.terminal import say, show, show_json
from bagwise.errors import InputError

if TYPE_CHECKING:
    from bagwise.evaluation.comparison import Comparison
    from bagwise.evaluation.cross_validation import CrossValidation


def evaluate(
    data: Data,
    *,
    model: Annotated[
        list[str] | None,
        option("NAME", f"{models.MODEL_HELP} Repeat it to compare models.  [default: auto]"),
    ] = None,
    task: Task = "auto",
    folds: Annotated[
        int | None, option("N", "By default 10; 5 for over 1,000 bags or slides; 4 by time.")
    ] = None,
    repeats: Annotated[int, option("N", "Deal the folds this many times.", min=1)] = 1,
    by: Annotated[
        str | None, option("MEASURE", "What to compare models by, such as roc_auc or log_loss.")
    ] = None,
    threshold: Threshold = None,
    json: Json = False,
    report: Report = None,
    predictions: Annotated[
        str | None, option("FILE", "Write each bag's out-of-fold prediction.")
    ] = None,
    reading: DataOptions,
    training: ModelOptions,
    running: RunOptions,
) -> None:
    """Score a model on bags that it was not trained on."""
    names = list(dict.fromkeys(model or ["auto"]))
    models.check_names(names)
    if predictions == "-":
        raise InputError("The scores go to standard output: give --predictions a file.")
    if reading.split and folds is not None:
        raise InputError("--split gives the folds: leave out --folds.")
    files.check_outputs(data, reading, tables=[predictions], report=report)
    dataset, estimator_type = models.parse_labels(files.read_data(data, reading), task, reading)

    from bagwise.data.examples import Examples
    from bagwise.evaluation.comparison import choose_metric, compare
    from bagwise.evaluation.cross_validation import Folds
    from bagwise.evaluation.instances import instance_auc

    plan = Folds(
        Examples.of(dataset.bags, dataset.y, dataset.groups),
        estimator_type=estimator_type,
        cv=folds,
        repeats=repeats,
        # A split that came with the data gives way to one that was asked for.
        split=dataset.split if reading.split or (folds is None and not reading.time) else None,
        times=dataset.times if reading.time else None,
        positive=reading.positive,
        threshold=threshold,
        label_names=dataset.label_names,
        random_state=training.seed,
        kinds=models.kinds_of(training.kind, reading, dataset),
    )
    models.announce(plan.task, dataset, task)
    say(*plan.notes)
    metric = choose_metric(plan.task, by)
    candidates = models.make_predictors(names, estimator_type, training, reading, dataset)
    known = dataset.instance_labels
    results: dict[str, CrossValidation] = {}
    found = {}
    with running.applied():
        for name, candidate in candidates.items():
            if len(names) > 1:
                say(f"Model {len(results) + 1} of {len(names)}: {name}.")
            results[name] = plan.score(candidate, return_models=bool(report or known))
            if known:
                found[name] = instance_auc(results[name], dataset.bags, known)
    comparison = compare(results, metric) if len(results) > 1 else None
    _present(results, comparison, {name: x for name, x in found.items() if x >= 0}, json)
    if predictions:
        _write_predictions(results, predictions)
    if report:
        from bagwise.report.pages import evaluation_page

        page = evaluation_page(results, dataset, title=files.title_of(data), comparison=comparison)
        files.write_page(page, report)


def _present(
    results: dict[str, "CrossValidation"],
    comparison: "Comparison | None",
    found: dict[str, float],
    json: bool,
) -> None:
    """Print the scores. `found` holds the models' instance AUC, where instances have labels."""
    from bagwise.cli import scores

    best = comparison.best if comparison else next(iter(results))
    if json:
        each: dict[str, Any] = {
            name: {"model": name, "instance_auc": found.get(name)} | scores.scores_json(result)
            for name, result in results.items()
        }
        more = comparison and {"models": each, "comparison": scores.comparison_json(comparison)}
        show_json(each[best] | (more or {}))
        say(*(f"Possible leak: {leak}" for leak in results[best].leaks))
        return
    show(f"Model: {best}" + (f", the best of {len(results)}." if comparison else "."))
    scores.show_scores(results[best])
    if best in found:
        show("", f"Instance ROC AUC: {found[best]:.3f}. Training saw only the bags' labels.")
    if comparison:
        show("")
        scores.show_comparison(comparison, results)
    for leak in results[best].leaks:
        show("", f"Possible leak: {leak}")


def _write_predictions(results: dict[str, "CrossValidation"], path: str) -> None:
    import pandas as pd

    from bagwise.io.write import write_table

    tables = [result.predictions.assign(model=name) for name, result in results.items()]
    write_table(pd.concat(tables).drop(columns="position"), path)
    say(f"Wrote the out-of-fold predictions to {path}.")
