"""A folder with a file of features for each slide, and the tables that describe the slides."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bagwise.data.bags import Bags
from bagwise.data.dataset import Dataset
from bagwise.data.extras import RowValues
from bagwise.data.nodes import Bag, offsets_of
from bagwise.errors import InputError, listed
from bagwise.io.formats.slide_bags import SlideBags
from bagwise.io.formats.slide_folders import find_slides
from bagwise.io.options import ReadOptions
from bagwise.io.source import Source
from bagwise.io.table.annotate import annotate
from bagwise.io.table.join import find_id_column, id_columns, match_ids
from bagwise.io.table.names import no_column
from bagwise.io.table.table import Table
from bagwise.preprocessing.parsing.cells import text_of
from bagwise.preprocessing.parsing.names import find, words

MOST_NESTED_BYTES = 2**32

_FORMAT = "slide features"
_FOLDER_OR_ENDING = r"(?i)^.*[/\\]|\.(h5|hdf5|pt|npy|svs|tiff?|ndpi|mrxs|scn|vms|vmu|bif|czi|dcm)$"
_PATIENT_WORDS = {"patient", "case", "subject", "participant", "donor"}
_ID_WORDS = {"id", "ids", "no", "nr", "number", "name", "code", "barcode", "submitter"}


def read_slides(source: Source, options: ReadOptions) -> Dataset:
    """Read a bag for each slide or, if `options.bag` names another column, for each value of it."""
    assert source.path is not None
    slides, root = SlideBags.of(find_slides(source.path)), str(source.path)
    if table := options.slides or options.labels:
        dataset = _describe(slides, table.read(True), options, root)
    elif options.bag:
        raise InputError(
            f"To join slides by {options.bag[0]!r}, give a table that has that column and the "
            "slides' names, with --slides."
        )
    elif options.label and not options.for_model:
        raise InputError(f"The files in {root} hold no labels. Give a table of them with --labels.")
    else:
        dataset = annotate(slides, {}, options, name=root, format=_FORMAT)
    if len(empty := slides.ids[slides.sizes == 0]):
        dataset.notes.insert(0, f"{len(empty):,} slide(s) have no patches: {listed(empty)}.")
    dataset.options = options.remembered()
    return dataset


def _describe(slides: SlideBags, table: Table, options: ReadOptions, root: str) -> Dataset:
    """Label and group the slides, and join them into bags, as a table with a row for each says."""
    key, rows, notes = _find_rows(slides.ids, table, options)

    def cells_of(column: str) -> np.ndarray:
        """Return each slide's cell, or its own name if it has none."""
        cells = text_of(table.columns[column]).strings().take(rows).to_numpy(zero_copy_only=False)
        return np.where(pd.isna(cells), slides.ids, cells)

    named = [_column(table, name, "bag") for name in options.bag]
    joined = named[0] if named and named[0] != key else None
    patient = next((name for name in table.names if name != key and _names_patients(name)), None)
    group = find(options.group, table.names) if options.group else patient
    by = joined or (patient or group if options.slides else None) or key
    if options.slides and options.labels and by == key:
        raise InputError(f"{table.name} has no column of patients. Name it with --group.")
    owners, ids = pd.factorize(cells_of(by))
    members = np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])
    bags = slides.join(members, np.asarray(ids, dtype=object))
    # Groups are set below, where a slide that the table lacks can be a group of its own.
    asked = replace(options, bag=(), id=by, group=None if group else options.group)
    dataset = annotate(bags, {}, asked, name=root, format=_FORMAT)
    dataset.likely_labels = tuple(n for n in dataset.likely_labels if n not in (key, patient))
    if by != key:
        dataset.notes[:0] = notes
    spellings = pd.Series(cells_of(group or key), dtype=object)
    groups = spellings.groupby(spellings.str.casefold()).transform("first").to_numpy(object)
    if joined:
        dataset.parts = [[(slides.ids[at], int(slides.sizes[at])) for at in bag] for bag in members]
        if group and group != joined:
            if len(mixed := bags.ids[[len(set(groups[bag])) > 1 for bag in members]]):
                raise InputError(
                    f"{table.name}: the slides of {listed(mixed)} are in more than one group."
                )
            dataset.groups = groups[[bag[0] for bag in members]]
        if len(named) > 1:
            dataset.bags, dataset.parts = _nest(slides, members, bags.ids), None
        return dataset
    if by != key:
        dataset.spread(slides, owners)
    if group:
        dataset.groups = groups
        dataset.notes.append(f"Slides that share {group!r} stay on one side of every split.")
    return dataset


def _find_rows(
    slides: np.ndarray, table: Table, options: ReadOptions
) -> tuple[str, pa.Array, list[str]]:
    """Return the column that names slides, each slide's first row or null, and notes on others."""
    wanted = pa.array(slides, pa.large_string())
    names = [_column(table, options.id, "id")] if options.id else table.names
    columns = {
        name: pc.if_else(
            pc.is_in(cells, wanted), cells, pc.replace_substring_regex(cells, _FOLDER_OR_ENDING, "")
        )
        for name, cells in id_columns(table, names).items()
    }
    # Patients may be numbered like slides, so their column counts only where it matches better.
    counts = {name: pc.is_in(wanted, cells).true_count for name, cells in columns.items()}
    best = max((count for name, count in counts.items() if not _names_patients(name)), default=0)
    columns = {n: c for n, c in columns.items() if not _names_patients(n) or counts[n] > best}
    if (key := find_id_column(columns, wanted, table.name)) is None:
        raise InputError(
            f"No column of {table.name} holds the names of the slides, such as "
            f"{listed(slides[:3])}. Names are compared as text, so leading zeros count. If the "
            "table has a row for each patient, also give a table of slides and their patients "
            "with --slides."
        )
    cells, notes = columns[key], []
    if missing := cells.filter(match_ids(cells, wanted) < 0).drop_null().unique().to_pylist():
        notes.append(f"{len(missing):,} slide(s) in {table.name} have no file: {listed(missing)}.")
    return key, pc.index_in(wanted, cells), notes


def _column(table: Table, name: str, role: str) -> str:
    if (found := find(name, table.names)) is None:
        raise no_column(table.name, name, role, table.names)
    return found


def _names_patients(column: str) -> bool:
    """Tell whether a name is like `PATIENT` or `case_id`, and not like `patient_age`."""
    said = set(words(re.sub(r"(?i)(?<=[a-z])id$", "_id", column)))
    return bool(said & _PATIENT_WORDS) and said <= _PATIENT_WORDS | _ID_WORDS


def _nest(slides: SlideBags, members: list[np.ndarray], ids: np.ndarray) -> Bags:
    """Load bags of slides, each a bag of patches, into memory."""
    if (size := 4 * slides.width * int(slides.sizes.sum())) > MOST_NESTED_BYTES:
        raise InputError(
            f"Slides nested in patients are held in memory, up to {MOST_NESTED_BYTES >> 30} GiB, "
            f"and these take {size / 2**30:.0f} GiB. Give --bag once, with the patient's column: "
            "a patient's patches then form one bag, which stays on disk."
        )
    inner = slides.take(np.concatenate(members)).load()
    bags = Bags.of(Bag(offsets_of([len(bag) for bag in members]), inner.root), ids)
    if inner.extras is None or inner.extras.coords is None:
        return bags
    coords = np.concatenate(list(inner.extras.coords))
    return bags.with_extras(coords=RowValues.from_packed(bags.root, coords))
