"""One method on one dataset is a cell. Finished cells are kept, so that a run can resume."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from bagwise import datasets, progress
from bagwise.atomic import FileKind, check_replaceable, replacing
from bagwise.errors import InputError, did_you_mean
from bagwise.fingerprints import hash_code
from bagwise.io.write import check_output, write_table
from bagwise.training.workers import run_all

#: Figures and curves of one cell, as JSON values.
Outcome = dict[str, Any]

_WRITE_UP = FileKind.marked("a benchmark's tables", r"^# [^\n]*, rerun\r?\n")
_PLOT = FileKind.marked("a benchmark's plot", r"<svg.*Matplotlib")


@dataclass(frozen=True)
class Cell:
    dataset: str
    method: str
    #: All else that decides the outcome, as JSON values.
    settings: dict[str, Any]

    def path(self, folder: Path) -> Path:
        """Name the cell's file after its settings and the code, so that no other run uses it."""
        key = json.dumps([hash_code(), self.settings], sort_keys=True).encode()
        return folder / f"{self.dataset}.{self.method}.{hashlib.sha256(key).hexdigest()[:12]}.json"


def choose(wanted: Sequence[str], known: Sequence[str], what: str) -> list[str]:
    """Return the known names that match any of `wanted`, which may hold `*`; by default, all."""
    patterns = [name.strip().lower() for name in wanted] or ["*"]
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in known):
            raise InputError(
                f"This benchmark has no {what} {pattern!r}. {did_you_mean(pattern, known)}"
            )
    return [name for name in known if any(fnmatchcase(name, pattern) for pattern in patterns)]


@dataclass
class Run:
    """One benchmark's run. It writes its files in `folder`, under names that start with `stem`."""

    folder: Path
    stem: str
    #: Patterns, as `choose` takes them.
    sets: Sequence[str]
    methods: Sequence[str]
    #: Sentences on what was skipped.
    notes: list[str] = field(default_factory=list)

    def complete(
        self, cells: list[Cell], evaluate: Callable[[Cell], Outcome], optional: Sequence[str] = ()
    ) -> pd.DataFrame:
        """Run the cells that are not yet saved, and return a row for each that has an outcome.

        An `optional` dataset is skipped if it cannot be loaded.
        """
        folder = self.folder.resolve() / "cells"
        self._check_outputs()
        folder.mkdir(exist_ok=True)
        waiting = [cell for cell in cells if _load_outcome(cell.path(folder)) is None]
        # Loading each set now fetches it once, and names a missing file before the long work.
        for name in dict.fromkeys(cell.dataset for cell in waiting):
            try:
                datasets.load(name)
            except InputError as error:
                if name not in optional:
                    raise
                self.notes.append(f"Skipped: {error}")
                waiting = [cell for cell in waiting if cell.dataset != name]
        jobs = [partial(_run, evaluate, cell, cell.path(folder)) for cell in waiting]
        with progress.task("Benchmark", len(jobs)) as advance:
            self.notes += filter(None, run_all(jobs, advance))
        rows = [
            {"dataset": cell.dataset, "method": cell.method} | outcome
            for cell in cells
            if (outcome := _load_outcome(cell.path(folder)))
        ]
        if not rows:
            raise InputError(" ".join(["There is no result to show.", *self.notes]))
        return pd.DataFrame(rows)

    def _check_outputs(self) -> None:
        """Make the folder, and refuse it if the run could replace a file that is not its own."""
        self.folder.mkdir(parents=True, exist_ok=True)
        check_output(self.folder / f"{self.stem}.csv")
        check_replaceable(self.folder / f"{self.stem}.md", _WRITE_UP)
        for plot in ("ranks", "loss-*", "*-by-*"):
            for path in self.folder.glob(f"{self.stem}-{plot}.svg"):
                check_replaceable(path, _PLOT)

    def save(self, results: pd.DataFrame, paragraphs: list[str]) -> str:
        """Write the results as CSV and the paragraphs as Markdown, and return the Markdown."""
        write_table(results, self.folder / f"{self.stem}.csv")
        markdown = "\n\n".join(paragraphs)
        with replacing(self.folder / f"{self.stem}.md", _WRITE_UP) as scratch:
            scratch.write_text(markdown + "\n", encoding="utf-8")
        return markdown


def _run(evaluate: Callable[[Cell], Outcome], cell: Cell, path: Path) -> str | None:
    try:
        outcome = evaluate(cell)
    except InputError as error:
        return f"Skipped {cell.method} on {cell.dataset}: {error}"
    with replacing(path) as scratch:
        scratch.write_text(json.dumps({"settings": cell.settings, "outcome": outcome}))
    return None


def _load_outcome(path: Path) -> Outcome | None:
    try:
        return json.loads(path.read_bytes())["outcome"]
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        return None
