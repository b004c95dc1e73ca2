"""`bagwise benchmark rie` and `bagwise benchmark clustering`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from bagwise.cli.options import Device, RunOptions, Seed, flag, option
from bagwise.cli.terminal import say, show

_FOLDER_HELP = "For the tables and plots. Results already there are reused, so a run resumes."


@dataclass(frozen=True)
class Scope:
    sets: Annotated[
        list[str] | None, option("NAMES", "Only these sets, such as musk1,fox or 'news.*'.")
    ] = None
    methods: Annotated[
        list[str] | None, option("NAMES", "Only these methods, written the same way.")
    ] = None
    output: Annotated[str, option("FOLDER", _FOLDER_HELP, "--output", "-o")] = "bagwise-benchmarks"

    def run(self, stem: str, rerun: Callable[..., str], *settings: Any) -> None:
        from bagwise.reproduce.cells import Run

        sets, methods = (
            [name for item in given or () for name in item.replace(",", " ").split()]
            for given in (self.sets, self.methods)
        )
        run = Run(Path(self.output), stem, sets, methods)
        markdown = rerun(run, *settings)
        say(*run.notes)
        show(markdown)
        say(f"Wrote {stem}.md, {stem}.csv and the plots to {run.folder}.")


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
        scope.run("rie", rerun, folds, repeats, steps, seed, device)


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
    from bagwise.reproduce.embeddings import rerun

    stem = "clustering-defaults" if defaults else "clustering"
    with running.applied():
        scope.run(stem, rerun, defaults, repeats, grid, inner_folds, seed, device)
