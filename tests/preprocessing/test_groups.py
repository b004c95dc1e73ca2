"""One person is never on both sides, whatever the input, and ordinary columns are no groups."""

import io
import uuid

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, KFold, cross_val_score

import bagwise as bw
from bagwise.evaluation.cross_validation import Folds
from bagwise.preprocessing.examples import Examples
from bagwise.preprocessing.schema import Schema

PEOPLE, EACH = 40, 4
RNG = np.random.default_rng(0)
PERSON = RNG.permutation(np.arange(PEOPLE * EACH) // EACH)
Y = RNG.integers(2, size=PEOPLE)[PERSON]
CODES = np.array([f"K{n}" for n in RNG.choice(9000, PEOPLE, replace=False) + 1000])[PERSON]
WORDS = np.array(["".join(RNG.choice(list("aeioulmnrst"), 7)) for _ in range(PEOPLE)])[PERSON]
UUIDS = np.array([str(uuid.UUID(bytes=RNG.bytes(16))) for _ in range(PEOPLE)])[PERSON]
BARCODES = [f"TCGA-A{p % 7}-{p:04X}-01Z-00-DX{at}" for at, p in enumerate(PERSON)]


def table(**columns):
    """Three rows for each of 160 samples, with these columns, which have a value a sample."""
    frame = pd.DataFrame({"sample": [f"S{at}" for at in range(len(Y))], "dx": Y} | columns)
    frame = frame.loc[frame.index.repeat(3)].reset_index(drop=True)
    return frame.assign(a=np.sin(frame.index), b=np.cos(frame.index * 7))


def csv(frame):
    return io.StringIO(frame.to_csv(index=False))


def records(frame):
    return [
        rows.iloc[0].drop(["a", "b"]).to_dict() | {"cells": rows[["a", "b"]].to_dict("records")}
        for _, rows in frame.groupby("sample", sort=False)
    ]


def read(frame, **options):
    return bw.read(frame, bag="sample", label="dx", **options)


def same(groups, expected=PERSON):
    return groups is not None and np.array_equal(*(pd.factorize(g)[0] for g in (groups, expected)))


WAYS = {
    "csv": lambda t, name: read(csv(t)).bags,
    "dropped": lambda t, name: read(t, drop=name).bags,
    "labels table": lambda t, name: (
        read(t[["sample", "a", "b"]], labels=csv(t[["sample", name, "dx"]].drop_duplicates())).bags
    ),
    "no labels": lambda t, name: bw.read(t.drop(columns="dx"), bag="sample").bags,
    "from_table": lambda t, name: bw.Bags.from_table(t.drop(columns="dx"), "sample"),
    "frames": lambda t, name: [r[[name, "a", "b"]] for _, r in t.groupby("sample", sort=False)],
    "records": lambda t, name: records(t.drop(columns="dx")),
    "read records": lambda t, name: bw.read(records(t), label="dx").bags,
    "dropped path": lambda t, name: bw.read(records(t), label="dx", drop=name).bags,
    "grouped records": lambda t, name: read(t.to_dict("records")).bags,
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("patient_id", CODES),
        ("cases.submitter_id", CODES),
        ("Subject", PERSON),
        ("donor", WORDS),
        ("customerId", PERSON + 500.0),
        ("file", [f"/scans/{code}.svs" for code in BARCODES]),
        ("origin", CODES),
        ("lesion_id", PERSON * 13),
        ("x7", UUIDS),
    ],
)
def test_people_are_found_in_every_input_and_are_no_feature(name, values, way):
    examples = Examples.of(WAYS[way](table(**{name: values}), name), Y)
    assert same(examples.groups)
    assert repr(name) in examples.grouped_by
    assert name not in Schema.fit(examples.bags).inputs


@pytest.mark.parametrize(
    "name",
    [
        "bcr_patient_barcode",
        "USUBJID",
        "Patient ID",
        "mrn",
        "id_case",
        "anon_patient",
        "case_id_x",
        "pid",
        "submitter_id",
    ],
)
def test_a_name_is_enough_where_labels_show_nothing(name):
    assert same(read(table(**{name: PERSON, "dx": np.arange(160) % 2})).groups)


@pytest.mark.parametrize("spell", [str, str.lower, lambda code: code.replace("-", ".")])
def test_the_patient_is_read_from_barcodes_in_the_ids(spell):
    frame = table(sample=list(map(spell, BARCODES)))
    assert same(read(frame).groups)
    assert same(Examples.of(bw.Bags.from_table(frame.drop(columns="dx"), "sample"), Y).groups)


def test_the_start_of_the_ids_is_a_group_only_if_it_settles_the_label():
    ids = [f"{code}_{at}" for at, code in enumerate(CODES)]
    assert same(read(table(sample=ids)).groups)
    assert read(table(sample=ids, dx=np.arange(160) % 2)).groups is None


def test_a_nested_field_is_found():
    nested = [{"cases": [{"submitter_id": c}], "x": at % 7 / 3} for at, c in enumerate(CODES)]
    assert same(Examples.of(nested, Y).groups)
    data = bw.read(nested)
    assert same(data.groups)
    assert data.bags[0]["cases"] == [{}]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("product_id", CODES),
        ("sku", CODES),
        ("what", [f"ITEM-{p:03}" for p in PERSON]),
        ("host", [f"{word}.example.com" for word in WORDS]),
        ("peer", [f"10.0.0.{p}" for p in PERSON]),
        ("seen", pd.Timestamp("2024-01-01") + pd.to_timedelta(PERSON, "D")),
        ("patient_age", PERSON + 20),
        ("case", Y),
        ("donor", np.where(PERSON % 2, "living", "deceased")),
        ("subject", np.array(["maths", "art", "history"])[PERSON % 3]),
        ("colour", RNG.permutation(WORDS)),
        ("fare", RNG.permutation(CODES)),
        ("leaves", 100 * Y + PERSON),
        ("weight", PERSON * 1.37),
    ],
)
def test_ordinary_columns_stay_features(name, values):
    data = read(csv(table(**{name: values})))
    assert data.groups is None
    assert name in data.bags.columns


def test_people_within_a_bag_join_bags_only_if_they_are_patients():
    frame = table()
    frame["user_id"] = frame["patient_id"] = (frame.index + 3) // 2
    assert read(frame.drop(columns="patient_id")).groups is None
    groups = read(frame.drop(columns="user_id")).groups
    assert frame.assign(group=groups.repeat(3)).groupby("patient_id").group.nunique().max() == 1


@pytest.mark.parametrize("values", [WORDS, PERSON * 7919 % 1000])
def test_an_unclear_column_stops_all_but_prediction(values):
    frame = table(who=values)
    for options in ({}, {"drop": "who"}, {"keep": "who"}):
        with pytest.raises(bw.InputError, match=r"group='who'.*group='none'"):
            read(frame, **options)
    assert same(read(frame, group="who").groups)
    assert read(frame, group="none").groups is read(frame, for_model=True).groups is None
    bags = bw.Bags.from_table(frame.drop(columns="dx"), "sample")
    with pytest.raises(bw.InputError, match="groups='who'"):
        bw.BagClassifier().fit(bags, Y)
    assert same(Examples.of(bags, Y, "who").groups)
    assert same(Examples.of(bags, Y, values).groups)
    assert Examples.of(bags, Y, "none").groups is None


def test_groups_add_up():
    pair = PERSON // 2
    scanner = np.where(np.arange(160) % 2, pair, 100 + np.arange(160))
    frame = table(patient_id=CODES, scanner=scanner, batch=PERSON // 4, room=np.arange(160) % 3)
    for groups in (
        read(frame, group="scanner").groups,
        Examples.of(read(frame).bags, Y, scanner).groups,
    ):
        for column in (PERSON, scanner):
            assert pd.Series(groups).groupby(column).nunique().max() == 1
        assert len(set(groups)) >= 20
    assert same(read(frame, group=["batch", "scanner"]).groups, PERSON // 4)
    assert same(read(frame, group=["none", "scanner"]).groups, scanner)
    with pytest.raises(bw.InputError, match=r"1 groups.*'patient_id' and 'room'"):
        Folds(Examples.of(read(frame, group="room").bags, Y))


def test_none_overrules_in_read_and_after_it():
    frame = table(patient_id=CODES)
    assert Examples.of(read(frame, group="none").bags, Y).groups is None
    assert Examples.of(read(frame).bags, Y, "none").groups is None


def test_forgotten_groups_hold_in_every_kind_of_fold():
    data = read(table(patient_id=CODES))
    assert "'patient_id'" in data.notes[-1]
    examples = Examples.of(data.bags[:150], data.y[:150])
    for way in ({}, {"times": np.arange(150)}, {"split": np.arange(150) % 5}):
        plan = Folds(examples, **way).plan
        assert "'patient_id'" in " ".join([plan.how, *plan.notes])
        assert not any(np.intersect1d(PERSON[a], PERSON[b]).size for a, b in plan.splits)
    with pytest.raises(bw.InputError, match="'patient_id'"):
        Folds(examples, cv=list(KFold(3).split(data.y[:150])))


@pytest.mark.filterwarnings("error")
def test_scikit_learn_is_told_when_its_own_split_cuts_a_group():
    data, model = read(table(patient_id=CODES)), bw.make_model("mi-kernel")
    cross_val_score(model, data.bags, data.y, cv=GroupKFold(2), groups=data.groups)
    with pytest.warns(UserWarning, match="share 'patient_id' on both sides"):
        cross_val_score(model, data.bags, data.y, cv=KFold(2))


@pytest.mark.parametrize("way", WAYS)
def test_long_ids_stay_apart(way):
    bags = WAYS[way](table(patient_id=PERSON + 2**60), "patient_id")
    assert same(Examples.of(bags, Y).groups)


def test_a_bag_with_no_patient_is_its_own_group_and_case_does_not_count():
    codes = np.where(np.arange(160) % 2, CODES, np.char.lower(CODES)).astype(object)
    codes[:5] = None
    expected = np.where(np.arange(160) < 5, -1 - np.arange(160), PERSON)
    assert same(read(csv(table(patient_id=codes))).groups, expected)


@pytest.mark.parametrize("model", ["auto", "mi-kernel"])
@pytest.mark.parametrize("way", ["from_table", "frames"])
@pytest.mark.parametrize("values", [CODES, PERSON])
def test_a_model_ignores_the_group_column_in_new_bags(values, way, model):
    bags, others = (WAYS[way](table(patient_id=v), "patient_id") for v in (values, values[::-1]))
    fitted = bw.make_model(model).fit(bags, Y)
    assert np.array_equal(fitted.predict_proba(bags), fitted.predict_proba(others))


def test_slides_are_grouped_by_file_name_folder_and_any_column(tmp_path):
    for at, code in enumerate(BARCODES):
        for path in (f"tcga/{code}.npy", f"nested/{CODES[at]}/{at:03}.npy", f"flat/{at:03}.npy"):
            (tmp_path / path).parent.mkdir(exist_ok=True, parents=True)
            np.save(tmp_path / path, np.full((2, 3), at / 7))
    data = bw.read(tmp_path / "tcga")
    assert same(data.groups, PERSON[np.argsort(BARCODES)])
    labels = pd.DataFrame({"slide": [f"{at:03}.svs" for at in range(160)], "dx": Y})
    assert same(bw.read(tmp_path / "nested", labels=labels).groups)
    labels = labels.assign(origin=CODES, scanner=np.arange(160))
    assert same(bw.read(tmp_path / "flat", labels=labels, label="dx", group="scanner").groups)
    labels = labels.assign(case_id=CODES)
    assert bw.read(tmp_path / "flat", labels=labels, label="dx", group="none").groups is None
    slides = labels[["slide", "case_id"]]
    patients = labels[["case_id", "dx"]].assign(family_id=PERSON // 2).drop_duplicates()
    data = bw.read(tmp_path / "flat", slides=slides, labels=patients, label="dx")
    assert same(Examples.of(data.bags, data.y).groups, PERSON // 2)
