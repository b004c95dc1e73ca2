"""A folder with a file of features for each slide, and the tables that describe the slides."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bagwise.data.bags import Bags
from bagwise.data.dataset import Dataset
from bagwise.data.nodes import Bag, offsets_of
from bagwise.errors import InputError, listed
from bagwise.io.annotate import annotate
from bagwise.io.formats.slide_bags import SlideBags, SlideCoords
from bagwise.io.formats.slide_folders import find_slides
from bagwise.io.options import ReadOptions
from bagwise.io.table.names import find, no_column, words
from bagwise.io.tabular import read_frame

MOST_NESTED_BYTES = 2**32

_FORMAT = "slide features"
_ENDING = re.compile(r"\.(h5|hdf5|pt|npy|svs|tiff?|ndpi|mrxs|scn|vms|vmu|bif|czi|dcm)$", re.I)
_PATIENT_WORDS = {"patient", "case", "subject", "participant", "donor"}
_ID_WORDS = {"id", "ids", "no", "nr", "number", "name", "code", "barcode", "submitter"}


def read_slides(root: Path, options: ReadOptions) -> Dataset:
    """A bag is a slide or, if `options.bag` names another column, all slides that share it."""
    slides = find_slides(root)
    names, files = np.array(list(slides), dtype=object), list(slides.values())
    filled = [file for file in files if file.rows]
    dtype = np.result_type(np.float16, *{file.dtype for file in filled})
    bags = SlideBags([[file] for file in files], names, filled[0].width if filled else 0, dtype)
    notes = []
    if empty := [name for name, file in slides.items() if not file.rows]:
        notes.append(f"{len(empty):,} slide(s) have no patches: {listed(empty)}.")
    table = options.slides or options.labels
    if table is None and options.bag:
        raise InputError(
            f"To join slides by {options.bag[0]!r}, give a table that has that column and the "
            "slides' names, with --slides."
        )
    if table is None and options.label and not options.for_model:
        raise InputError(f"The files in {root} hold no labels. Give a table of them with --labels.")
    if table is None:
        dataset = annotate(bags, {}, options, name=str(root), format=_FORMAT)
    else:
        dataset = _described(bags, table, options, str(root))
    dataset.notes[:0] = notes
    dataset.options = options.remembered()
    if isinstance(dataset.bags, SlideBags) and any(file.has_coords for file in files):
        dataset.coords = SlideCoords(dataset.bags.files)
    return dataset


def _described(slides: SlideBags, path: str, options: ReadOptions, root: str) -> Dataset:
    table = read_frame(path, text=True)
    key, rows, notes = _rows_of(slides.ids, table, path, options)
    named = [_column(table, path, name, "bag") for name in options.bag]
    joined = named[0] if named and named[0] != key else None
    patient = next((name for name in table if name != key and _names_patients(name)), None)
    group = find(options.group, table.columns) if options.group else patient
    by = joined or (patient or group if options.slides else None) or key
    if options.slides and options.labels and by == key:
        raise InputError(f"{path} has no column of patients. Name it with --group.")
    owners, ids = pd.factorize(_filled(rows[by], slides.ids))
    members = np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])
    bags = slides.joined(members, np.asarray(ids, dtype=object))
    # Groups are set below, where a slide that the table lacks can be a group of its own.
    asked = replace(options, bag=(), id=by, group=None if group else options.group)
    dataset = annotate(bags, {}, asked, name=root, format=_FORMAT)
    dataset.likely_labels = tuple(n for n in dataset.likely_labels if n not in (key, patient))
    if by != key:
        dataset.notes[:0] = notes
    groups = _filled(rows[group], slides.ids) if group else None
    if joined:
        dataset.parts = [[(slides.ids[at], int(slides.sizes[at])) for at in bag] for bag in members]
        if groups is not None and group != joined:
            dataset.groups = _group_of_each(groups, members, bags.ids, path)
        if len(named) > 1:
            dataset.bags, dataset.parts = _nested(slides, members, bags.ids), None
        return dataset
    if by != key:
        dataset.bags = slides
        for field in ("y", "groups", "split", "times"):
            if (values := getattr(dataset, field)) is not None:
                setattr(dataset, field, values[owners])
    if groups is not None:
        dataset.groups = _one_spelling(groups)
        dataset.notes.append(f"Slides that share {group!r} stay on one side of every split.")
    return dataset


def _rows_of(
    slides: np.ndarray, table: pd.DataFrame, path: str, options: ReadOptions
) -> tuple[str, pd.DataFrame, list[str]]:
    """The column that names slides; each slide's row of the table; and notes on the rest."""
    known = set(slides)

    def slide_in(cell: object) -> object:
        if not isinstance(cell, str) or cell in known:
            return cell
        return _ENDING.sub("", re.split(r"[/\\]", cell)[-1])

    candidates = [_column(table, path, options.id, "id")] if options.id else list(table.columns)
    candidates = [name for name in candidates if not name.startswith("Unnamed")] or candidates
    found = {name: table[name].astype(object).map(slide_in) for name in candidates}
    # Where patients are numbered like slides, the column's name tells them apart.
    key = max(found, key=lambda name: (len(known & set(found[name])), not _names_patients(name)))
    if not known & set(found[key]):
        raise InputError(
            f"No column of {path} holds the names of the slides, such as {listed(slides[:3])}. "
            "Names are compared as text, so leading zeros count. If the table has a row for each "
            "patient, also give a table of slides and their patients with --slides."
        )
    notes = []
    if missing := [name for name in found[key].dropna().unique() if name not in known]:
        notes.append(f"{len(missing):,} slide(s) in {path} have no file: {listed(missing)}.")
    rows = table.set_axis(pd.Index(found[key], dtype=object).rename(None))
    return key, rows[~rows.index.duplicated()].reindex(slides), notes


def _column(table: pd.DataFrame, path: str, name: str, role: str) -> str:
    if (found := find(name, table.columns)) is None:
        raise no_column(path, name, role, table.columns)
    return found


def _names_patients(column: str) -> bool:
    """True of `PATIENT` and `case_id`, but not of `patient_age` or `case_control`."""
    said = set(words(re.sub(r"(?i)(?<=[a-z])id$", "_id", column)))
    return bool(said & _PATIENT_WORDS) and said <= _PATIENT_WORDS | _ID_WORDS


def _filled(cells: pd.Series, slides: np.ndarray) -> np.ndarray:
    return np.where(cells.isna(), slides, cells.to_numpy(object))


def _one_spelling(names: np.ndarray) -> np.ndarray:
    return (
        pd.Series(names)
        .groupby([name.casefold() for name in names])
        .transform("first")
        .to_numpy(object)
    )


def _group_of_each(
    groups: np.ndarray, members: list[np.ndarray], ids: np.ndarray, path: str
) -> np.ndarray:
    groups = _one_spelling(groups)
    if mixed := [ids[at] for at, bag in enumerate(members) if len(set(groups[bag])) > 1]:
        raise InputError(f"{path}: the slides of {listed(mixed)} are in more than one group.")
    return groups[[bag[0] for bag in members]]


def _nested(slides: SlideBags, members: list[np.ndarray], ids: np.ndarray) -> Bags:
    """Bags of slides, each a bag of patches. These are held in memory."""
    if (size := 4 * slides.width * int(slides.sizes.sum())) > MOST_NESTED_BYTES:
        raise InputError(
            f"Slides nested in patients are held in memory, up to {MOST_NESTED_BYTES >> 30} GiB, "
            f"and these take {size / 2**30:.0f} GiB. Give --bag once, with the patient's column: "
            "a patient's patches then form one bag, which stays on disk."
        )
    inner = slides.take(np.concatenate(members)).load().root
    return Bags.of(Bag(offsets_of([len(bag) for bag in members]), inner), ids)
