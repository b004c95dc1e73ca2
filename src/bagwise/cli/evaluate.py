"""`bagwise evaluate`."""

from typing import Annotated, Any

from bagwise.cli import files, models, options
from bagwise.cli.options import DataOptions, ModelOptions, RunOptions, option
from bagwise.cli.terminal import say
from bagwise.errors import InputError


def evaluate(
    data: options.Data,
    *,
    model: Annotated[
        list[str] | None,
        option("NAME", f"{models.MODEL_HELP} Repeat it to compare models.  [default: auto]"),
    ] = None,
    task: options.Task = "auto",
    folds: Annotated[
        int | None, option("N", "By default 10; 5 for over 1,000 bags or slides; 4 by time.")
    ] = None,
    repeats: Annotated[int, option("N", "Deal the folds this many times.", min=1)] = 1,
    by: Annotated[
        str | None, option("MEASURE", "What to compare models by, such as roc_auc or log_loss.")
    ] = None,
    threshold: options.Threshold = None,
    json: options.Json = False,
    report: options.Report = None,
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

    import pandas as pd

    from bagwise.cli import scores
    from bagwise.evaluation.comparison import choose_metric, compare
    from bagwise.evaluation.cross_validation import Folds
    from bagwise.io.write import write_table
    from bagwise.preprocessing.examples import Examples

    kinds = models.kinds_of(training.kind, reading, dataset)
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
        kinds=kinds,
    )
    models.announce(plan.task, dataset, task)
    say(*plan.notes)
    metric = choose_metric(plan.task, by)
    candidates = models.make_predictors(names, estimator_type, training, kinds)
    known = dataset.instance_labels
    results: dict[str, Any] = {}
    found = {}
    with running.applied():
        for name, candidate in candidates.items():
            if len(names) > 1:
                say(f"Model {len(results) + 1} of {len(names)}: {name}.")
            results[name] = plan.score(candidate, return_models=bool(report or known))
            say(*results[name].notes[len(plan.notes) :])
            if known:
                found[name] = results[name].instance_auc(dataset.bags, known)
    comparison = compare(results, metric) if len(results) > 1 else None
    found = {name: area for name, area in found.items() if area >= 0}
    (scores.show_as_json if json else scores.show_results)(results, comparison, found)
    if predictions:
        tables = [result.predictions.assign(model=name) for name, result in results.items()]
        write_table(pd.concat(tables).drop(columns="position"), predictions)
        say(f"Wrote the out-of-fold predictions to {predictions}.")
    if report:
        from bagwise.report.pages import evaluation_page

        page = evaluation_page(results, dataset, title=files.title_of(data), comparison=comparison)
        files.write_page(page, report)
