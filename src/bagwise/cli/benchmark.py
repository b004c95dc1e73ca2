"""`bagwise benchmark rie` and `bagwise benchmark clustering`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from bagwise.atomic import replacing
from bagwise.cli.options import Device, RunOptions, Seed, flag, option
from bagwise.cli.terminal import say, show

if TYPE_CHECKING:
    from bagwise.reproduce.tables import BenchmarkResult


@dataclass(frozen=True)
class Scope:
    sets: Annotated[
        list[str] | None, option("NAMES", "Only these sets, such as musk1,fox or 'news.*'.")
    ] = None
    methods: Annotated[
        list[str] | None, option("NAMES", "Only these methods, written the same way.")
    ] = None
    output: Annotated[
        str,
        option(
            "FOLDER",
            "For the tables and plots. Results already there are reused, so a run resumes.",
            "--output",
            "-o",
        ),
    ] = "bagwise-benchmarks"

    def arguments(self) -> tuple[Path, list[str], list[str]]:
        sets, methods = (
            [name for item in given or () for name in item.replace(",", " ").split()]
            for given in (self.sets, self.methods)
        )
        return Path(self.output) / "cells", sets, methods


def rie(
    *,
    scope: Scope,
    folds: Annotated[int, option("N", "Folds of cross-validation.", min=2)] = 10,
    repeats: Annotated[int, option("N", "Deal the folds this many times.", min=1)] = 1,
    steps: Annotated[
        int | None, option("N", "Cut the paper's 10,000 training steps to this many.", min=1)
    ] = None,
    seed: Seed = 0,
    device: Device = "auto",
    running: RunOptions,
) -> None:
    """Rerun the RIE paper's tables, with auto and the regulariser's ablation."""
    from bagwise.reproduce.rie import rerun

    with running.applied():
        result, notes = rerun(
            *scope.arguments(), folds=folds, repeats=repeats, steps=steps, seed=seed, device=device
        )
    _write(result, notes, Path(scope.output), "rie")


def clustering(
    *,
    scope: Scope,
    defaults: Annotated[
        bool, flag("--defaults", "Use bagwise's fixed recipes, not the paper's network and grids.")
    ] = False,
    repeats: Annotated[int, option("N", "The number of 80/20 splits.", min=1)] = 5,
    grid: Annotated[
        int | None, option("N", "Search only this many random points of each grid.", min=1)
    ] = None,
    inner_folds: Annotated[
        int, option("N", "Folds of the search inside each training part.", min=2)
    ] = 3,
    seed: Seed = 0,
    device: Device = "auto",
    running: RunOptions,
) -> None:
    """Rerun the clustering paper's table of CPC, triplet and magnet embeddings."""
    from bagwise.reproduce.embeddings import rerun, stem_of

    with running.applied():
        result, notes = rerun(
            *scope.arguments(),
            defaults=defaults,
            repeats=repeats,
            grid=grid,
            inner_folds=inner_folds,
            seed=seed,
            device=device,
        )
    _write(result, notes, Path(scope.output), stem_of(defaults))


@contextmanager
def _picture(path: Path, height: float) -> Iterator[Any]:
    from bagwise.report.style import new_axes

    with new_axes(6, height) as ax, replacing(path) as scratch:
        yield ax
        ax.figure.figure.savefig(scratch, facecolor="white")


def _write(result: "BenchmarkResult", notes: list[str], folder: Path, stem: str) -> None:
    from bagwise.io.write import write_table
    from bagwise.report import plots

    say(*notes)
    write_table(result.results, folder / f"{stem}.csv")
    with replacing(folder / f"{stem}.md") as scratch:
        scratch.write_text(result.markdown, encoding="utf-8")
    for name, (ranks, difference) in result.rankings.items():
        with _picture(folder / name, height=1.4 + 0.35 * len(ranks)) as ax:
            plots.critical_difference(ranks, difference, ax)
    for name, (against, metric, curves) in result.curves.items():
        with _picture(folder / name, height=3.6) as ax:
            plots.training_curves(curves, metric, ax, against=against)
    show(result.markdown.rstrip())
    say(f"Wrote {stem}.md, {stem}.csv and the plots to {folder}.")
