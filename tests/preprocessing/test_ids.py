"""Ids keep every digit, and whatever is indexed by them is matched by them."""

import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.io import savemat
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

import bagwise as bw
from bagwise.preprocessing.examples import Examples

LONG = [2**60 + 1, 2**60 + 2, 2**60 + 3]


def text(content):
    return io.StringIO(content)


@pytest.mark.parametrize(("rows", "labels"), [(".0", ""), ("", ".0"), (".0", ".0")])
def test_a_whole_id_is_the_same_with_a_decimal_point(rows, labels):
    orders = text(f"customer,amount\n101{rows},5.5\n101{rows},7.25\n,3.5\n102{rows},1.5\n")
    churn = text(f"customer,churn\n102{labels},1\n101{labels},0\n")
    data = bw.read(orders, bag="customer", labels=churn)
    assert (data.bags.ids.tolist(), data.y.tolist()) == (["101", "102"], [0, 1])


def test_an_id_with_an_exponent_is_whole_or_refused():
    ids = bw.read(text("bag,x\n99999,0.5\n1e+05,1.5\n"), bag="bag").bags.ids
    assert ids.tolist() == ["99999", "100000"]
    with pytest.raises(bw.InputError, match="lost their last digits"):
        bw.read(text("bag,x\n99999,0.5\n1.23457E+12,1.5\n"), bag="bag")


def test_other_ids_stay_as_typed():
    ids = ["1.1", "1.10", "1.0", "1", "01"]
    rows = "".join(f"{name},0.5\n" for name in ids)
    assert bw.read(text("bag,x\n" + rows), bag="bag").bags.ids.tolist() == ids


@pytest.mark.parametrize(
    "kind", ["csv", "parquet", "decimal", "json", "frame", "objects", "mat", "arff"]
)
def test_long_ids_keep_their_digits(kind, tmp_path):
    frame = pd.DataFrame({"bag": pd.array([*LONG, None], "Int64"), "x": [0.5, 1.5, 2.5, 3.5]})
    source, options = tmp_path / f"data.{kind}", {"bag": "bag"}
    if kind in ("csv", "parquet"):
        getattr(frame, f"to_{kind}")(source, index=False)
    elif kind == "decimal":
        source = tmp_path / "data.parquet"
        pq.write_table(pa.table({"bag": pa.array(LONG, pa.decimal128(38)), "x": [0.5] * 3}), source)
    elif kind == "json":
        source.write_text(json.dumps([{"bag": name, "x": 0.5} for name in LONG]))
    elif kind == "mat":
        savemat(source, {"features": np.eye(3) / 2, "bag_ids": np.array(LONG)})
        options = {}
    elif kind == "arff":
        head = "@relation r\n@attribute bag numeric\n@attribute x real\n@attribute y {0,1}\n@data\n"
        source.write_text(head + "".join(f"{name},0.5,1\n" for name in LONG))
    else:
        source = frame if kind == "frame" else frame.astype({"bag": object})
    labels = text("bag,y\n" + "".join(f"{name},{name % 2}\n" for name in LONG[::-1]))
    data = bw.read(source, labels=labels, label="y", **options)
    assert (data.bags.ids.tolist(), data.y.tolist()) == (list(map(str, LONG)), [1, 0, 1])


def test_long_ids_of_patients_keep_their_digits():
    rows = "".join(f"s{at},{LONG[at % 3]},{at / 7}\n" for at in range(6))
    groups = bw.read(text("bag,patient_id,x\n" + rows), bag="bag").groups
    assert groups.tolist() == list(map(str, LONG * 2))


def test_ids_that_were_already_rounded_are_refused():
    frame = pd.DataFrame({"bag": np.array(LONG, float), "x": [0.5, 1.5, 2.5]})
    small = frame.assign(bag=np.float32([2**24, 2**24 + 1, 5]))
    for source in (frame, small, text(frame.to_csv(index=False)), frame.to_dict("records")):
        with pytest.raises(bw.InputError, match="lost their last digits"):
            bw.read(source, bag="bag")
    with pytest.raises(bw.InputError, match="lost their last digits"):
        bw.Bags.from_table(frame, "bag")


def test_a_bag_that_the_labels_table_lacks_is_named_with_the_stray_id():
    rows = pd.DataFrame({"site": ["Ash", "Elm"], "depth": [1.5, 0.5], "own": [0, 1]})
    labels = pd.DataFrame({"site": ["Asch", "Elm"], "status": [0, 1], "region": ["n", "s"]})
    options = {"bag": "site", "labels": labels, "group": "region"}
    notes = " ".join(bw.read(rows, label="status", **options).notes)
    with pytest.raises(bw.InputError) as error:
        bw.read(rows, label="own", **options)
    for message in (notes, str(error.value)):
        assert "match no bag: 'Asch'" in message
        assert "are not in the DataFrame: 'Ash'" in message


@pytest.mark.parametrize("options", [{}, {"bag": "2", "label": "1"}])
@pytest.mark.parametrize("width", [2, 4])
def test_another_width_without_a_header_is_refused(width, options):
    def file(width):
        return text("".join(f"{n // 6},{n // 2}{f',{n / 7}' * width}\n" for n in range(12)))

    remembered = bw.read(file(3), **options).options
    assert bw.read(file(3), **remembered, for_model=True).bags.width == 3
    with pytest.raises(bw.InputError, match=f"no header and {width + 2} columns.* had 5"):
        bw.read(file(width), **remembered, for_model=True)


def test_a_slide_has_one_id_and_linked_folders_are_read_once(tmp_path):
    for path in ("root/a/001.npy", "far/002.npy", "beside/003.npy"):
        (tmp_path / path).parent.mkdir(parents=True)
        np.save(tmp_path / path, np.ones((2, 3)))
    links = {"root/b": "far", "root/c": "far", "far/loop": "root", "root/up": "."}
    for link, target in (links | {"root/001.npy": "root/a/001.npy"}).items():
        (tmp_path / link).symlink_to(tmp_path / target)
    labels = pd.DataFrame({"slide": ["scans/002.svs", "001.svs"], "y": [1, 0]})
    data = bw.read(tmp_path / "root", labels=labels, bag="slide")
    again = bw.read(tmp_path / "root", **data.options, for_model=True)
    assert data.bags.ids.tolist() == again.bags.ids.tolist() == ["001", "002"]
    assert data.y.tolist() == [0, 1]
    (tmp_path / "root/gone").symlink_to(tmp_path / "unmounted")
    with pytest.raises(bw.InputError, match="gone links to"):
        bw.read(tmp_path / "root")


ORDER = np.random.default_rng(0).permutation(30)
IDS = {"text": np.array([f"b{n:02}" for n in ORDER]), "from 1": ORDER + 1, "large": ORDER + 500}
Y = ORDER % 2


def bags_of(ids):
    frame = pd.DataFrame({"bag": ids, "x": 3 * Y + np.sin(ORDER)})
    return bw.read(frame, bag="bag").bags


@pytest.mark.parametrize("name", [None, "bag"])
@pytest.mark.parametrize("ids", IDS.values(), ids=IDS)
def test_pandas_arguments_are_matched_by_id(ids, name):
    frame = pd.DataFrame({"y": Y, "group": ORDER // 2, "w": ORDER + 1.0}, pd.Index(ids, name=name))
    bags, frame = bags_of(ids), frame.sort_index()
    examples = Examples.of(bags, frame.y, frame.group, frame.w)
    assert examples.y.tolist() == Y.tolist()
    assert examples.weights.tolist() == (ORDER + 1).tolist()
    assert examples.groups.tolist() == pd.factorize(ORDER // 2)[0].tolist()
    assert Examples.of(bags[:9], frame[["y", "group"]]).y[:, 0].tolist() == Y[:9].tolist()
    with pytest.raises(bw.InputError, match="lacks"):
        Examples.of(bags, frame.y[1:])
    with pytest.raises(bw.InputError, match="more than once"):
        Examples.of(bags, pd.concat([frame.y, frame.y[:1]]))


@pytest.mark.parametrize("ids", IDS.values(), ids=IDS)
def test_scores_splits_and_times_are_matched_by_id(ids):
    bags, model, at = bags_of(ids), bw.make_model("mi-kernel"), np.arange(30)
    columns = {"y": Y, "split": np.where(at < 20, "train", "test"), "times": at}
    frame = pd.DataFrame(columns, pd.Index(ids, name="bag")).sort_index()
    assert model.fit(bags, Y).score(bags, frame.y) == 1
    for name in ("split", "times"):
        by_id, by_position = (
            bw.cross_validate(model, bags, Y, **{name: given}).splits[-1][1].tolist()
            for given in (frame[name], columns[name])
        )
        assert by_id == by_position


def test_a_bracketed_code_is_no_class_in_python_either():
    y = ["[Not Available]", *np.array(["LUAD", "LUSC"])[Y[1:]]]
    assert Examples.of(bags_of(ORDER), y).labelled.tolist() == [False] + [True] * 29


@pytest.mark.parametrize("ids", IDS.values(), ids=IDS)
def test_scikit_learn_splits_by_position_and_never_pairs_wrongly(ids):
    bags, model, cv = bags_of(ids), bw.make_model("mi-kernel"), KFold(3)
    for y in (pd.Series(Y), pd.Series(Y, ids), pd.Series(Y, np.arange(30) * 7)):
        assert cross_val_score(model, bags, y, cv=cv, error_score="raise").min() == 1
    assert GridSearchCV(model, {}, cv=cv).fit(bags, pd.Series(Y)).best_score_ == 1
    with pytest.raises(ValueError, match="not in the bags' order"):
        cross_val_score(model, bags, pd.Series(Y, ids).sort_index(), cv=cv)


def test_row_numbers_that_are_also_the_ids_are_refused():
    bags = bags_of(ORDER)
    for part in (slice(None), slice(10, 20)):
        with pytest.raises(bw.InputError, match="could be row numbers"):
            Examples.of(bags[part], pd.Series(Y)[part])
    by_id = pd.Series(Y).groupby(pd.Series(ORDER, name="bag")).first()
    assert Examples.of(bags, by_id).y.tolist() == Y.tolist()


def test_bags_without_ids_go_by_position_and_a_series_of_bags_by_its_index():
    arrays, y = [np.full((1, 2), n / 3) for n in range(30)], pd.Series(Y, ORDER)
    for bags in (arrays, bw.Bags(np.vstack(arrays), np.arange(31)), [{"x": 0.5}] * 30):
        assert Examples.of(bags, y).y.tolist() == Y.tolist()
    y = pd.Series(Y, IDS["text"]).sort_index()
    assert Examples.of(pd.Series(arrays, IDS["text"]), y).y.tolist() == Y.tolist()
