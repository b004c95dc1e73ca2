"""Which bags train and which are tested, in each fold."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from bagwise.data.folds import assign_folds
from bagwise.errors import InputError, advice, listed
from bagwise.evaluation.duplicates import find_copies
from bagwise.preprocessing.examples import Examples
from bagwise.preprocessing.groups import merge_groups
from bagwise.preprocessing.parsing.dates import choose_order, parse_dates
from bagwise.preprocessing.parsing.identifiers import SPLIT_WORDS
from bagwise.tasks.base import Task

Split = tuple[np.ndarray, np.ndarray]

_MOST_BAGS_FOR_TEN_FOLDS = 1000
_TIME_FOLDS = 4
_MOST_RELABELLED = 0.1  # the share of copies whose label differs


@dataclass
class Plan:
    """Folds, as positions of training and test bags."""

    splits: list[Split]
    #: A sentence on how they were made.
    how: str
    #: Sentences on bags that were left out.
    notes: list[str] = field(default_factory=list)

    def repeats(self, count: int) -> np.ndarray:
        """Return each fold's repeat. A new one starts where a bag is tested again."""
        last = np.full(count, -1)
        current, repeats = 0, []
        for _, test in self.splits:
            current += bool((last[test] == current).any())
            last[test] = current
            repeats.append(current)
        return np.array(repeats)


def shuffled(
    examples: Examples, folds: int | None, repeats: int, rng: np.random.Generator, task: Task
) -> Plan:
    """Draw stratified folds that keep groups whole."""
    count, (groups, source) = len(examples), _group_copies(examples)
    units, unit = (count, "bags") if groups is None else (len(np.unique(groups)), "groups")
    if folds is None:
        small = count <= _MOST_BAGS_FOR_TEN_FOLDS and examples.bags.in_memory
        folds = max(2, min(10 if small else 5, units))
    if not 2 <= folds <= units:
        raise InputError(
            f"Cannot make {folds} folds of {units:,} {unit}: cross-validation needs at least 2 "
            f"folds, and no more folds than {unit}." + _explain_groups(source)
        )
    strata = task.strata(examples.labels())
    splits = []
    for _ in range(repeats):
        splits += _by_fold(assign_folds(count, folds, rng, strata, groups))
    how = f"Stratified {folds}-fold cross-validation of {count:,} bags"
    how += f", repeated {repeats} times" if repeats > 1 else ""
    if groups is not None:
        how += f", with each of {units:,} groups on one side of every fold (by {source})"
    return Plan(splits, how + ".")


def by_time(
    examples: Examples, times: np.ndarray, folds: int | None, rng: np.random.Generator
) -> Plan:
    """Cut time into periods, and test each but the first on a model of the bags that ended before.

    `times` is [bags, 2]: when each starts and ends.
    """
    times = _parse_times(times)
    if (missing := pd.isna(times).any(axis=1)).any():
        raise InputError(f"Bags {listed(examples.bags.ids[missing])} have no time.")
    starts, ends = times.min(axis=1), times.max(axis=1)
    periods = (_TIME_FOLDS if folds is None else folds) + 1
    if periods < 2:
        raise InputError(f"A test by time needs at least 1 fold; got {folds}.")
    ordered = np.sort(starts)
    cuts = ordered[np.arange(1, periods) * len(ordered) // periods]
    # A cut at the very first time would have no past: it moves to the next time.
    later = ordered[ordered > ordered[0]]
    cuts = np.unique(np.maximum(cuts, later[0])) if len(later) else later
    period = np.searchsorted(cuts, starts, side="right")
    groups, source = _group_copies(examples)
    y, splits, reaching, related, skipped = examples.labels(), [], 0, 0, 0
    for number, cut in enumerate(cuts, start=1):
        past, present = np.flatnonzero(ends < cut), np.flatnonzero(period == number)
        train, test = _separate_groups(past, present, groups, rng)
        if not len(test) or not len(train) or (y[train] == y[train[0]]).all():
            skipped += 1
            continue
        splits.append((train, test))
        reaching += int((period < number).sum()) - len(past)
        related += len(past) + len(present) - len(train) - len(test)
    if not splits:
        raise InputError(
            "Cannot test by time: no period has earlier bags with different labels that end "
            "before it starts. Where bags span most of the time, divide them into shorter ones."
            + _explain_groups(source)
        )
    remarks = (
        (skipped, "Periods not tested, for want of earlier bags with different labels"),
        (reaching, "Times a bag was kept out of training for reaching into the test period"),
        (related, "Times a bag was left out of a fold to keep its group on one side"),
    )
    tested = "1 later period is" if len(splits) == 1 else f"each of {len(splits)} periods is"
    how = f"By time: {tested} tested on a model of the bags that ended before it began"
    how += "." if groups is None else f", with no group on both sides (by {source})."
    return Plan(splits, how, [f"{remark}: {count:,}." for count, remark in remarks if count])


def given(examples: Examples, split: np.ndarray) -> Plan:
    """Follow `split`: "train" or "test" for each bag, or the name of the fold that tests it."""
    names = pd.Series(split, dtype="string").str.strip().str.casefold().replace("", None)
    roles = names.map(SPLIT_WORDS).fillna("").to_numpy()
    known = names.notna().to_numpy()
    notes = []
    if not known.all():
        notes.append(f"Left out, with no split: bags {listed(examples.bags.ids[~known])}.")
    if (roles != "").any():
        if (odd := known & (roles == "")).any():
            raise InputError(
                f"The split holds {listed(names[odd].unique())} beside train or test. Use train, "
                "validation and test only, or the name of a fold for every bag."
            )
        tested = roles == ("test" if "test" in roles else "validation")
        if "test" in roles and "validation" in roles:
            notes.append("The validation bags are trained on: models validate inside training.")
        pairs = [(np.flatnonzero(known & ~tested), np.flatnonzero(tested))]
    else:
        pairs = _by_fold(pd.factorize(names, sort=True)[0])
    if not pairs or not all(len(train) and len(test) for train, test in pairs):
        raise InputError(
            f"The split must hold both train and test, or two or more folds; for the labelled "
            f"bags it holds {listed(names.dropna().unique()) or 'nothing'}."
        )
    groups, source = _group_copies(examples)
    splits = [_separate_groups(train, test, groups) for train, test in pairs]
    if not all(len(train) for train, _ in splits):
        raise InputError(
            "The split tests every group that it trains on, which leaves no training bags."
            + _explain_groups(source)
        )
    if related := sum(len(a[0]) - len(b[0]) for a, b in zip(pairs, splits, strict=True)):
        notes.append(
            f"The split puts some groups on both sides (by {source}). "
            f"Bags kept out of training because their group is tested: {related:,}."
        )
    if len(splits) > 1:
        return Plan(splits, f"The {len(splits)} given folds of {known.sum():,} bags.", notes)
    train, test = splits[0]
    how = f"The given split: trained on {len(train):,} bags, tested on {len(test):,}."
    return Plan(splits, how, notes)


def supplied(examples: Examples, cv: Any, kept: np.ndarray, count: int) -> Plan:
    """Check a splitter's folds, or index pairs into `count` bags, of which `kept` remain."""
    if hasattr(cv, "split") and not isinstance(cv, str):
        try:
            splits = list(cv.split(np.zeros((len(examples), 1)), examples.y, examples.groups))
        except ValueError as error:
            raise InputError(f"{type(cv).__name__} cannot split these bags: {error}") from error
        how = f"{len(splits)} folds made by {type(cv).__name__}."
    else:
        new = np.full(count, -1)
        new[kept] = np.arange(len(kept))
        try:
            pairs = [(new[np.asarray(train)], new[np.asarray(test)]) for train, test in cv]
        except (TypeError, ValueError, IndexError) as error:
            raise InputError(
                "cv must be a number of folds, a scikit-learn splitter, or (train, test) pairs of "
                f"positions among the {count:,} bags: {error}."
            ) from error
        splits = [(train[train >= 0], test[test >= 0]) for train, test in pairs]
        how = f"{len(splits)} given {'fold' if len(splits) == 1 else 'folds'}."
    if not splits:
        raise InputError("cv gave no folds.")
    units = np.arange(len(examples)) if examples.groups is None else examples.groups
    for number, (train, test) in enumerate(splits):
        if len(shared := test[np.isin(units[test], units[train])]):
            kin = "them" if examples.groups is None else "their groups"
            raise InputError(
                f"Fold {number} tests bags {listed(examples.bags.ids[shared])} and also trains on "
                f"{kin}. Pass a number as cv, or folds that keep the two sides apart."
                + _explain_groups(examples.grouped_by)
            )
    return Plan(splits, how)


def _group_copies(examples: Examples) -> tuple[np.ndarray | None, str]:
    """Return the groups, joined where bags are copies, and a phrase for where they came from."""
    groups, source, own = examples.groups, examples.grouped_by, np.arange(len(examples))
    if examples.bags.groups and examples.bags.groups.independent:
        return groups, source
    first, units = find_copies(examples.bags), own if groups is None else groups
    apart, y = units[first] != units, examples.labels().reshape(len(examples), -1)
    # Equal bags whose labels often differ are different things, as isomers are.
    if not apart.any() or (y[first] != y)[apart].any(axis=1).mean() > _MOST_RELABELLED:
        return groups, source
    return merge_groups([units, first]), f"{source} and " * bool(source) + "identical content"


def _explain_groups(source: str) -> str:
    if not source:
        return ""
    return (
        f" Bags are joined into groups by {source}. Only if such bags are independent, give "
        + advice("--group none.", "groups='none'.")
    )


def _parse_times(times: np.ndarray) -> np.ndarray:
    """Return times as numbers or datetimes."""
    if times.dtype.kind in "iufmM":
        return times
    flat = pd.Series(times.ravel()).infer_objects()
    if flat.dtype.kind not in "mM":
        with suppress(ValueError, TypeError):  # numbers, or text that spells them: "20240131"
            return pd.to_numeric(flat).to_numpy().reshape(times.shape)
    with suppress(ValueError, TypeError):  # all of ISO 8601, with its compact "20240131T0930"
        moments = pd.to_datetime(flat, format="ISO8601", utc=True)
        return moments.dt.tz_localize(None).to_numpy().reshape(times.shape)
    cells = pa.array(flat.astype("string").fillna("").tolist(), pa.large_string())
    expected = "times must be numbers, datetimes, or text such as 2024-01-31 09:30"
    try:
        seconds = parse_dates(cells, choose_order(cells, str, None))
    except InputError:
        raise InputError(
            f"{expected}; these do not show which of day and month is first."
        ) from None
    if (odd := np.isnan(seconds) & flat.notna()).any():
        raise InputError(f"{expected}; got {listed(flat[odd].unique())}.")
    return seconds.reshape(times.shape)


def _by_fold(fold: np.ndarray) -> list[Split]:
    """Make a split for each fold number. Bags in fold -1 take no part."""
    return [
        (np.flatnonzero((fold != number) & (fold >= 0)), np.flatnonzero(fold == number))
        for number in np.unique(fold[fold >= 0])
    ]


def _separate_groups(
    train: np.ndarray,
    test: np.ndarray,
    groups: np.ndarray | None,
    rng: np.random.Generator | None = None,
) -> Split:
    """Take the tested groups out of training.

    With `rng`, where that would cost most of the training bags, a third of the shared groups are
    tested and the rest train.
    """
    if groups is None:
        return train, test
    shared = np.intersect1d(groups[train], groups[test])
    if rng is not None and len(shared) and np.isin(groups[train], shared).mean() > 0.5:
        test = test[~np.isin(groups[test], rng.permutation(shared)[-(-len(shared) // 3) :])]
    return train[~np.isin(groups[train], groups[test])], test
