"""Finding the bags that belong together, such as one patient's, and must share a side of a split.

A column makes groups by its name, by a patient's barcode in its values, or by its content.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bagwise.data.credentials import is_secret
from bagwise.data.nodes import Text
from bagwise.data.strings import Cells, as_strings, cells_of, contains, is_text, matches, respelled
from bagwise.errors import listed
from bagwise.preprocessing import id_names
from bagwise.preprocessing.ids import parse_ids
from bagwise.preprocessing.parsing.dates import DATE

#: The source of groups that the bags' own ids show.
BAG_IDS = "the patient in the bag ids"

_FIRST_ROWS = 2000  # that clear most columns, whose rest is not read
_FIRST_CELLS = 50
_WIDE, _EDGE = 100, 10  # among more columns, only numbers this near an end may be unnamed ids
_FEW_BAGS = 10  # that share an id, on average
_FEWEST_IDS = 8
_PATIENT_IN_TEXT = (
    r"(?:^|[^A-Z0-9])(?P<patient>TCGA-[A-Z0-9]{2}-[A-Z0-9]{4}|GTEX-[A-Z0-9]{4,5}|C3[LN]-\d{5}"
    r"|(?:PATIENT|SUBJECT|SUB|DONOR|PARTICIPANT|CASE)-?\d+)(?:$|[^A-Z0-9])"
)
_CODE = r"\S*\d\d\S*|\w*\d[\w-]{3,}|\w{4,}\d\w*|[a-f]{6,}|\pL+[-_ ]?#?\d+|\S+@\S+"
# Dates, times, fractions, addresses, hosts, paths and prose.
_NO_ID = (
    rf"{DATE}|\d{{4}}-?([QW]\d\d?)|\d{{4}}-\d\d|[-+]?\d*[.,:]\d[\d.,:]*|.*://.*"
    r"|[^@]*\.(com|org|net|edu|gov|[a-z]{2})(/.*)?|.{65,}|(\S+\s+){4,}.*"
)


@dataclass(frozen=True)
class Candidate:
    """A column that may make groups."""

    name: str
    cells: Cells
    #: The bag of each cell.
    owners: np.ndarray
    #: Whether a model would read it, so that taking it for a group has a price.
    feature: bool = True


@dataclass
class Search:
    """What `find_groups` found."""

    #: For each source of groups, each bag's group.
    sources: dict[str, np.ndarray] = field(default_factory=dict)
    #: The columns that are groups, and so no features.
    columns: list[str] = field(default_factory=list)
    #: The columns that may or may not be groups, each with a sentence on why.
    unclear: dict[str, str] = field(default_factory=dict)


def find_groups(
    ids: np.ndarray,
    candidates: Sequence[Candidate],
    y: np.ndarray | None,
    known: Iterable[np.ndarray] = (),
) -> Search:
    """Search the bags' ids and the candidates for groups, beside those that are `known`."""
    search, known, count = Search(), list(known), len(ids)
    if ids.dtype.kind in "OU":
        barcodes = _find_patients(Candidate("", cells_of(ids), np.arange(count)), count)
        search.sources |= {} if barcodes is None else {BAG_IDS: barcodes}
    others = []
    for column in candidates:
        if (groups := _find_people(column, count)) is not None:
            _add(search, column.name, groups)
        elif (groups := _find_patients(column, count)) is not None:
            _add(search, column.name, groups, f"the patient in {column.name!r}")
        elif _may_hold_ids(column) and (text := _read_per_bag(column, count)) is not None:
            others.append((column, text))
    # The finest first: a coarser column may only repeat what that one says.
    for column, text in sorted(others, key=lambda pair: -len(pair[1].levels)):
        units = merge_groups([np.arange(count), *known, *search.sources.values()])
        verdict = _judge_content(column, text, y, units)
        if verdict == "group":
            _add(search, column.name, name_groups(text, np.arange(count), count))
        elif verdict == "unclear":
            search.unclear[column.name] = (
                f"Column {column.name!r} has {len(text.levels):,} values for {count:,} bags, and "
                "bags that share a value tend to share their label, as one patient's samples do."
            )
    return search


def select_columns(names: Sequence[str], numeric: Sequence[bool]) -> list[int]:
    """Return the positions of the columns to search: in a wide table, not all of its numbers."""
    return [
        at
        for at, name in enumerate(names)
        if not numeric[at]
        or len(names) <= _WIDE
        or min(at, len(names) - 1 - at) < _EDGE
        or (not name[-1:].isdigit() and names_ids(name))
    ]


def names_ids(name: str) -> bool:
    """Return whether a column is named for ids or for people."""
    return id_names.is_id_name(name) or bool(id_names.find_person_word(name)[0])


def merge_groups(sources: Iterable[np.ndarray]) -> np.ndarray:
    """Number the groups that result when bags are joined that share a group in any source."""
    codes = [pd.factorize(source)[0] for source in sources]
    merged = codes[0]
    for more in codes[1:]:
        merged = _link(merged, more, merged.max() + 1)[merged]
    return merged


def name_groups(text: Text, owners: np.ndarray, count: int) -> np.ndarray:
    """Return each bag's group, under one of its values. Letter case does not count.

    Bags that share any value are one group, and a bag that has none is a group of its own.
    """
    filled = text.codes >= 0
    values, bags = text.codes[filled], owners[filled]
    linked = _link(bags, Text.of(pc.utf8_lower(text.levels)).codes[values], count)
    first = np.full(linked.max() + 1, -1)
    first[linked[bags[::-1]]] = values[::-1]
    names = np.array([*text.levels.to_pylist(), None], dtype=object)[first[linked]]
    alone = np.flatnonzero(first[linked] < 0)
    names[alone] = [f"(bag {at})" for at in alone]
    return names


def _link(bags: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Number the connected components of `count` bags, given pairs of a bag and a value."""
    size = count + int(values.max(initial=0)) + 1
    edges = sparse.coo_array((np.ones(len(bags), bool), (bags, count + values)), (size, size))
    return pd.factorize(connected_components(edges, directed=False)[1][:count])[0]


def _add(search: Search, column: str, groups: np.ndarray, source: str = "") -> None:
    source = source or listed([column])
    if source in search.sources:  # the data and the labels table both have the column
        groups = merge_groups([search.sources[source], groups]).astype(str).astype(object)
    search.sources[source] = groups
    search.columns.append(column)


def _ties_bags(groups: np.ndarray) -> bool:
    return len(pd.unique(groups)) < len(groups)


def _find_patients(column: Candidate, count: int) -> np.ndarray | None:
    """Return the groups of the patients whom barcodes or file names spell out, if any."""

    def extract(cells: Cells) -> pa.Array:
        spelt = pc.replace_substring_regex(pc.utf8_upper(cells), r"[._ ]", "-")
        return pc.struct_field(pc.extract_regex(spelt, _PATIENT_IN_TEXT), 0)

    if not is_text(column.cells):
        return None
    sample = column.cells.take(np.arange(0, len(column.cells), len(column.cells) // 200 + 1))
    if 10 * pc.count(extract(sample)).as_py() <= pc.count(sample).as_py():
        return None
    text = respelled(Text.of(column.cells), extract)
    if _to_bags(text.codes, column.owners, count) is None:
        return None
    groups = name_groups(text, column.owners, count)
    return groups if _ties_bags(groups) and len(text.levels) > 1 else None


def _find_people(column: Candidate, count: int) -> np.ndarray | None:
    """Return the groups of a column that is named for people, unless its values belie that."""
    word, called_id = id_names.find_person_word(column.name)
    if not word or pa.types.is_boolean(column.cells.type) or pa.types.is_nested(column.cells.type):
        return None
    text = parse_ids(column.cells)
    values, studied = len(text.levels), word in id_names.PATIENTS | id_names.SUBJECTS
    # The reviewers of a product do not join products, but a patient joins the pools that hold them.
    if _to_bags(text.codes, column.owners, count) is None and not (called_id and studied):
        return None
    if not called_id:
        if matches(text.levels, _NO_ID).sum() > values / 2 or matches(text.levels, "-?[01]").all():
            return None
        coded = contains(text.levels, r"\d").all()
        if word in id_names.PATIENTS or (coded and studied):
            fewest = 2 if coded else 3
        else:
            fewest = _FEWEST_IDS if coded else max(_FEWEST_IDS, count // _FEW_BAGS)
        if values < fewest:
            return None
    groups = name_groups(text, column.owners, count)
    return groups if _ties_bags(groups) and (studied or values > 1) else None


def _may_hold_ids(column: Candidate) -> bool:
    """Screen a column by its name and first rows."""
    kind = column.cells.type
    if not (is_text(column.cells) or pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        return False
    cells = column.cells[:_FIRST_ROWS]
    if pa.types.is_floating(kind) and (np.asarray(cells[:_FIRST_CELLS]) % 1 > 0).any():
        return False
    codes = pd.factorize(cells.to_numpy(zero_copy_only=False))[0]
    if _to_bags(codes, column.owners[:_FIRST_ROWS], column.owners.max(initial=0) + 1) is None:
        return False
    if id_names.is_category_name(column.name) or is_secret(column.name):
        return False
    first = as_strings(cells.drop_null()[:_FIRST_CELLS])
    return 2 * matches(first, _NO_ID).sum() <= len(first)


def _read_per_bag(column: Candidate, count: int) -> Text | None:
    """Return each bag's value, if bags have one each and some share theirs."""
    text = parse_ids(column.cells)
    codes = _to_bags(text.codes, column.owners, count)
    if codes is None or not _FEWEST_IDS <= len(text.levels) < (codes >= 0).sum():
        return None
    return Text(codes, text.levels)


def _to_bags(codes: np.ndarray, owners: np.ndarray, count: int) -> np.ndarray | None:
    """Return each bag's code or -1, or `None` if more than a few bags have several."""
    codes, owners = codes[codes >= 0], owners[codes >= 0]
    per_bag = np.full(count, -1)
    per_bag[owners] = codes
    mixed = np.count_nonzero(np.bincount(owners[per_bag[owners] != codes]))
    return per_bag if 20 * mixed <= (np.bincount(owners) > 1).sum() else None


def _judge_content(column: Candidate, text: Text, y: np.ndarray | None, units: np.ndarray) -> str:
    """Return "group", "unclear" or "" for a column with a value for each bag.

    `units` are the groups so far. A leak needs bags that share a value to share their label too.
    """
    filled = text.codes[text.codes >= 0]
    sizes = np.bincount(filled)
    whole = matches(text.levels, r"-?\d+").all()
    named = id_names.is_id_name(column.name)
    id_like = named or (not whole and matches(text.levels, _CODE).mean() >= 0.9)
    few = sizes.mean() <= _FEW_BAGS and sizes.max() <= max(2 * _FEW_BAGS, len(filled) / 20)
    in_runs = np.count_nonzero(np.diff(filled)) < len(sizes)
    if id_like and few and (not column.feature or in_runs or sizes.mean() <= 2):
        joined = merge_groups([units, name_groups(text, np.arange(len(units)), len(units))])
        if np.bincount(joined).max() <= max(len(units) / 4, np.bincount(units).max()):
            return "group"
    if y is None:
        return ""
    labels, classes = _code_labels(y)
    rows = pd.DataFrame({"value": text.codes, "unit": units, "label": labels})
    rows = rows[(text.codes >= 0) & ~np.isnan(labels)].drop_duplicates(["value", "unit"])
    if whole:
        rows["value"] = np.asarray(text.levels.cast(pa.float64()))[rows["value"]]
    rows = rows.sort_values("value", kind="stable")
    labels, same = rows["label"].to_numpy(), np.diff(rows["value"]) == 0
    agreement, z = _measure_agreement(labels, same, classes)
    if z < (3 if id_like else 4) or len(sizes) <= 2 * classes:
        return ""
    if id_like and few:
        return "group" if agreement >= 0.8 else "unclear" if agreement >= 0.3 else ""
    if whole and not named and not in_runs and _measure_agreement(labels, ~same, classes)[0] > 0.4:
        return ""  # a measurement: near values have like labels too
    return "unclear" if agreement >= 0.9 and (id_like or few) else ""


def _code_labels(y: np.ndarray) -> tuple[np.ndarray, int]:
    """Return codes and the number of classes, or ranks and 0. A missing label is NaN."""
    frame = pd.DataFrame(y).infer_objects()
    codes = frame.groupby(list(frame), sort=False).ngroup()
    if frame.shape[1] == 1 and frame[0].dtype.kind in "iuf" and codes.max() >= 20:
        return frame[0].rank().to_numpy(np.float64), 0
    return codes.to_numpy(np.float64), int(np.nan_to_num(codes.max())) + 1


def _measure_agreement(labels: np.ndarray, pairs: np.ndarray, classes: int) -> tuple[float, float]:
    """Return how alike the marked neighbours' labels are, from 0 (chance) to 1, and its z-score."""

    def differ(labels: np.ndarray) -> np.ndarray:
        return np.diff(labels) != 0 if classes else np.diff(labels) ** 2

    if not pairs.any():
        return 0.0, 0.0
    chance = differ(np.random.default_rng(0).choice(labels, 4000))
    if not chance.std():
        return 0.0, 0.0
    gain = chance.mean() - differ(labels)[pairs].mean()
    return gain / chance.mean(), gain / chance.std() * np.sqrt(pairs.sum())
