"""`bagwise embed`, `cluster` and `neighbors`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from bagwise.cli import files, models
from bagwise.cli.options import (
    Data,
    DataOptions,
    Json,
    ModelOptions,
    Output,
    Report,
    RunOptions,
    option,
)
from bagwise.cli.terminal import say, show, show_json
from bagwise.errors import InputError, listed

if TYPE_CHECKING:
    from bagwise.data.dataset import Dataset
    from bagwise.evaluation.embedding import ScoredEmbedding


@dataclass(frozen=True)
class EmbeddingOptions:
    loss: Annotated[
        str | None,
        option(
            "LOSS", "cpc, triplet, magnet, classification or mean. With labels triplet, else cpc."
        ),
    ] = None
    save: Annotated[str | None, option("MODEL", "Also write the fitted model.")] = None
    using: Annotated[str | None, option("MODEL", "Apply a saved model, and train none.")] = None


def embed(
    data: Data,
    *,
    output: Output = None,
    json: Json = False,
    embedding: EmbeddingOptions,
    reading: DataOptions,
    training: ModelOptions,
    running: RunOptions,
) -> None:
    """Write a vector for each bag, such that similar bags lie close."""
    job = _Job(data, output, json, embedding, reading, training)
    with running.applied():
        dataset, found = job.model("transform", lambda embedder: embedder)
        points = found.model.transform(dataset.bags)

    import pandas as pd

    table = pd.DataFrame(points).add_prefix("e")
    table.insert(0, "bag", dataset.bags.ids)
    job.finish(table, "embeddings", found, {"bags": len(table), "width": points.shape[1]})


def cluster(
    data: Data,
    *,
    clusters: Annotated[
        int | None, option("N", "How many; by default it is picked.", "--clusters", "-k", min=1)
    ] = None,
    method: Annotated[str, option("METHOD", "kmeans, spectral or hdbscan.")] = "kmeans",
    output: Output = None,
    json: Json = False,
    report: Report = None,
    embedding: EmbeddingOptions,
    reading: DataOptions,
    training: ModelOptions,
    running: RunOptions,
) -> None:
    """Put each bag in a cluster, and say what sets each cluster apart."""
    job = _Job(data, output, json, embedding, reading, training, report)

    import copy

    import pandas as pd

    from bagwise.estimators.embedding.clusterer import BagClusterer
    from bagwise.evaluation.clustering import SILHOUETTE_BAGS, silhouette

    unfitted = BagClusterer(clusters, method=method, random_state=training.seed)
    with running.applied():
        dataset, found = job.model("describe", lambda inner: unfitted.set_params(embedder=inner))
        model, bags = copy.copy(found.model), dataset.bags
        if embedding.using:
            model.labels_, model.clusters_ = model.predict(bags), model.describe(bags)
        sample = slice(None, None, -(-len(bags) // SILHOUETTE_BAGS))
        score = silhouette(model.transform(bags[sample]), model.labels_[sample])
    if report:
        from bagwise.report.pages import clustering_page

        page = clustering_page(model, dataset, title=files.title_of(data), curves=found.curves)
        files.write_page(page, report)
    profiles = model.clusters_.to_dict("records")
    lines = [f"{sum(p['cluster'] >= 0 for p in profiles)} clusters, silhouette {score:.2f}."]
    for profile in profiles:
        name = "Noise" if profile["cluster"] < 0 else f"Cluster {profile['cluster']}"
        apart = ", ".join(f"{feature} {gap:+.1f} sd" for feature, gap in profile["features"][:3])
        lines.append(f"{name}: {profile['size']:,} bags, such as {listed(profile['typical'][:3])}")
        lines += [f"    {apart}"] * bool(apart)
    table = pd.DataFrame({"bag": bags.ids, "cluster": model.labels_})
    facts = {"bags": len(table), "silhouette": score, "clusters": profiles}
    job.finish(table, "bags' clusters", found, facts, lines)


def neighbors(
    data: Data,
    *,
    query: Annotated[
        list[str] | None, option("ID", "A bag to find others like; by default, all. Repeatable.")
    ] = None,
    count: Annotated[int, option("N", "Neighbours for each bag.", "--neighbors", "-k", min=1)] = 5,
    output: Output = None,
    json: Json = False,
    embedding: EmbeddingOptions,
    reading: DataOptions,
    training: ModelOptions,
    running: RunOptions,
) -> None:
    """List the bags most like each bag. With --using, search among the saved model's bags."""
    job = _Job(data, output, json, embedding, reading, training)

    import numpy as np
    import pandas as pd

    from bagwise.estimators.embedding.neighbors import BagNeighbors

    unfitted = BagNeighbors(count, random_state=training.seed)
    with running.applied():
        dataset, found = job.model("kneighbors", lambda e: unfitted.set_params(embedder=e), query)
        model, ids = found.model, dataset.bags.ids
        asked = _positions(dataset, query)
        count = max(1, min(count, len(model.ids_) - (not embedding.using)))
        if embedding.using:
            distances, nearest = model.kneighbors(dataset.bags[asked], count)
        else:
            distances, nearest = model.neighbors_of(asked, count)
    table = pd.DataFrame(
        {
            "bag": ids[asked].repeat(count),
            "rank": np.tile(np.arange(1, count + 1), len(asked)),
            "neighbor": model.ids_[nearest.ravel()],
            "distance": distances.ravel().round(6),
        }
    )
    facts = {"bags": len(ids), "neighbors": table.to_dict("records") if json else None}
    job.finish(table, "neighbours", found, facts)


@dataclass(frozen=True)
class _Job:
    """What the three commands share. Making one checks that its outputs can be written."""

    data: str
    output: str | None
    json: bool
    embedding: EmbeddingOptions
    reading: DataOptions
    training: ModelOptions
    report: str | None = None

    def __post_init__(self) -> None:
        chosen = self.embedding
        if chosen.using and (chosen.loss or chosen.save or self.training.param):
            raise InputError(
                "--using applies a model as it is: leave out --loss, --param and --save."
            )
        files.check_outputs(
            self.data,
            self.reading,
            tables=[self.output],
            report=self.report,
            others=[chosen.save],
            inputs=[chosen.using],
        )

    def model(
        self, method: str, around: Callable[[Any], Any], query: list[str] | None = None
    ) -> tuple["Dataset", "ScoredEmbedding"]:
        """Read the data, and load a model that has `method` or fit `around(an embedder)`."""
        from bagwise.estimators.base import load
        from bagwise.estimators.embedding.embedder import BagEmbedder
        from bagwise.estimators.predictor import Predictor
        from bagwise.evaluation.embedding import ScoredEmbedding, fit_and_score
        from bagwise.tasks.infer import are_classes

        if path := self.embedding.using:
            saved = load(path)
            if isinstance(saved, Predictor) or not hasattr(saved, method):
                raise InputError(
                    f"{path} holds a {type(saved).__name__}. Give a file that this command wrote "
                    "with --save."
                )
            getattr(saved, "embedder_", saved).set_params(device=self.training.device)
            return files.read_data(self.data, self.reading, saved), ScoredEmbedding(saved)
        dataset = files.read_data(self.data, self.reading)
        if dataset.y is not None and not are_classes(dataset.y):
            say("The labels are not one class for each bag, so they are not used.")
            dataset = replace(dataset, y=None)
        _positions(dataset, query)
        loss = self.embedding.loss or ("cpc" if dataset.y is None else "triplet")
        embedder = BagEmbedder(loss, track=10 if self.report and dataset.y is not None else 0)
        models.configure({"the embedder": embedder}, self.training, self.reading, dataset)
        say(f"Embedding with the {embedder.loss} loss.")
        if dataset.y is None and not self.reading.drop and dataset.likely_labels:
            say(f"If one of {listed(dataset.likely_labels)} is a label, give --label or --drop.")
        found = fit_and_score(around(embedder), dataset, self.training.seed)
        found.model.reading_ = dataset.options
        return dataset, found

    def finish(
        self,
        table: Any,
        what: str,
        found: "ScoredEmbedding",
        facts: dict[str, Any],
        lines: Any = (),
    ) -> None:
        """Write the outputs. Standard output gets the JSON, or the table, or else the summary."""
        from bagwise.evaluation.clustering import TITLES

        if self.embedding.save:
            found.model.save(self.embedding.save)
            say(f"Wrote the model to {self.embedding.save}.")
        to_file = self.output not in (None, "-")
        if to_file or not self.json:
            files.write_result(table, self.output, what)
        if self.json:
            return show_json(facts | found.scores | {"scored": found.how or None})
        scores = ", ".join(f"{TITLES[name]} {score:.3f}" for name, score in found.scores.items())
        return (show if to_file else say)(*lines, *[f"{found.how}: {scores}."] * bool(scores))


def _positions(dataset: "Dataset", query: list[str] | None) -> Any:
    import numpy as np

    if not query:
        return np.arange(len(dataset.bags))
    places = {str(name): at for at, name in enumerate(dataset.bags.ids)}
    if unknown := [name for name in query if name not in places]:
        raise InputError(f"There is no bag {listed(unknown)}. The bags are {listed(places)}.")
    return np.array([places[name] for name in query])
