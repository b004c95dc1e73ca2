import pickle
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from trees import arrays_of, assert_same_tree, json_values

from bagwise.data.bags import Bags
from bagwise.data.convert import as_bags
from bagwise.data.nodes import Text, dense
from bagwise.data.records import bags_from_records
from bagwise.errors import InputError
from bagwise.preprocessing.hashing import trigrams
from bagwise.preprocessing.parsing.identifiers import holds_ids
from bagwise.preprocessing.schema import Schema

some_records = st.lists(
    st.fixed_dictionaries({}, optional={"a": json_values}), min_size=1, max_size=6
)


def fit(records, **options):
    return Schema.fit(bags_from_records(records), **options)


def kinds_of(schema):
    return {line["path"]: line["kind"] for line in schema.outline()}


def features(schema, records):
    values, names = schema.named_features(bags_from_records(records))
    return pd.DataFrame(dense(values), columns=names)


def people(count=60):
    rng = np.random.default_rng(0)
    return [
        {
            "id": 9000 + 7 * at,
            "n": at,
            "digest": rng.bytes(8).hex(),
            "year": 1950 + at,
            "age": int(rng.integers(20, 70)),
            "id.resp_p": int(rng.choice([80, 443, 8080])),
            "member": bool(at % 3),
            "colour": ["red", "green"][at % 2],
            "bio": f"likes to walk {at} miles a day",
            "site": f"https://example.org/{rng.bytes(4).hex()}",
            "joined": f"2024-0{at % 9 + 1}-{at % 18 + 10}T10:00:{at % 50:02}Z",
            "password": f"hunter{at % 2}",
            "pets": [{"kind": "cat"}] * (at % 3),
            "scores": {f"game{at}": 1.5, f"game{at + 1}": 2},
            **({"address": {"city": "Oslo"}} if at % 2 else {}),
        }
        for at in range(count)
    ]


def test_kinds_are_inferred():
    schema = fit(people())
    assert kinds_of(schema) == {
        "address": "record",
        "address.city": "category",
        "age": "number",
        "bio": "text",
        "colour": "category",
        "digest": "identifier",
        "id": "identifier",
        "id.resp_p": "number",
        "joined": "timestamp",
        "member": "boolean",
        "n": "identifier",
        "password": "credential",
        "pets": "list",
        "pets[].kind": "category",
        "scores": "map",
        "scores.(key)": "category",
        "scores.*": "number",
        "site": "url",
        "year": "number",
    }
    assert set(schema.left_out) == {"digest", "id", "n", "password"}
    assert b"hunter" not in pickle.dumps(schema)
    lines = [line.split() for line in schema.describe().splitlines()]
    assert ["address", "record", "50%", "filled"] in lines


def test_kinds_can_be_overridden():
    kinds = {"age": "category", "bio": "drop", "digest": "keep", "pets[].kind": "text"}
    found = kinds_of(fit(people(), kinds=kinds))
    assert [found[path] for path in kinds] == ["category", "dropped", "text", "text"]
    with pytest.raises(InputError, match="Did you mean 'colour'"):
        fit(people(), kinds={"color": "drop"})
    with pytest.raises(InputError, match="Did you mean 'category'"):
        fit(people(), kinds={"colour": "categorical"})


def test_digits_with_a_leading_zero_are_a_category():
    assert kinds_of(fit([{"zip": "02134"}, {"zip": "90210"}])) == {"zip": "category"}


def test_a_host_that_names_its_bag_can_be_left_out():
    bags = [[{"u": f"{sub}.site{n}.example/p"} for sub in "ab"] for n in range(9)]
    assert fit(bags).outline()[0]["note"] == ""
    for options in ({"anonymous": True}, {"kinds": {"u.host": "drop"}}):
        assert fit(bags, **options).outline()[0]["note"] == "without its host"
    assert fit([bag[:1] for bag in bags], anonymous=True).outline()[0]["note"] == ""


def test_a_vector_keeps_its_positions():
    schema = fit([{"v": [1, 5]}, {"v": [3, 1]}], kinds={"v": "vector"})
    assert features(schema, [{"v": [3, 5]}]).to_numpy().tolist() == [[1, 1]]
    with pytest.raises(InputError, match="a list of 2 numbers"):
        features(schema, [{"v": [3]}])


@settings(max_examples=150)
@given(some_records, some_records, st.booleans())
def test_held_out_records_change_nothing(train, held_out, fine):
    train = [{**record, "z": 1} for record in train]
    alone = bags_from_records(train)
    together = bags_from_records([*held_out, *train])[len(held_out) :]
    options = {"fine": fine, "kinds": {"a": "keep"}}  # since words may be among its numbers
    with warnings.catch_warnings(action="ignore"):
        first, second = Schema.fit(alone, **options), Schema.fit(together, **options)
    assert first.outline() == second.outline()
    expected = first.transform(alone)
    assert_same_tree(expected, second.transform(together))
    try:
        new = first.transform(bags_from_records(held_out))
    except InputError as error:
        assert str(error).startswith("Record")
        return
    for ours, theirs in zip(arrays_of(expected.root), arrays_of(new.root), strict=True):
        assert ours.shape[1:] == theirs.shape[1:]
        assert ours.dtype == theirs.dtype == (np.float32 if ours.ndim == 2 else np.int64)
        assert np.isfinite(theirs).all()
    for at, record in enumerate(held_out):
        assert_same_tree(new[at : at + 1], first.transform(bags_from_records([record])))


def test_the_order_of_keys_does_not_matter():
    records = [{key: record[key] for key in record if key != "scores"} for record in people()]
    turned = [dict(reversed(record.items())) for record in records]
    assert_same_tree(
        fit(records).transform(bags_from_records(records)),
        fit(turned).transform(bags_from_records(turned)),
    )


def test_absent_null_and_empty_are_told_apart():
    records = [{}, {"a": None}, {"a": []}, {"a": [1]}]
    assert len(features(fit(records), records).drop_duplicates()) == 4


def test_values_of_mixed_types():
    schema = fit([{"n": 1, "c": "x", "l": ["p", "q"]}, {"n": "3", "c": 7, "l": "p"}] * 2)
    assert kinds_of(schema) == {"c": "category", "l": "list", "l[]": "category", "n": "number"}
    expected = features(schema, [{"n": 2, "c": "7", "l": ["q"]}])
    for record in (
        {"n": " 2 ", "c": 7.0, "l": "q", "new": 5},
        {"n": [2], "c": ["7"], "l": [["Q"]]},
        {"n": [1, "3", None], "c": 7, "l": "q"},
    ):
        pd.testing.assert_frame_equal(features(schema, [record]), expected)


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ({"n": "many"}, "'many' in 'a.n', where the model expects a number"),
        ({"c": {"k": 1}}, "a record in 'a.c', where the model expects a category"),
        ({"t": "soon"}, "'soon' in 'a.t', where the model expects a date"),
        (5, "5 in 'a', where the model expects a record"),
    ],
)
def test_a_value_that_cannot_fit_is_reported(item, message):
    schema = fit([{"a": [{"n": 1, "c": "x", "t": "2024-01-01"}]}])
    with pytest.raises(InputError, match=f"Record '1' has {message}"):
        schema.transform(bags_from_records([{}, {"a": [item]}]))


DOSES = [{"dose": dose} for dose in (0.5, 1.5, 2, 4, "NA", "unknown")]


def test_a_word_among_training_numbers_is_refused():
    with pytest.raises(InputError, match=r"Record '5': column 'dose' holds numbers.*'unknown'"):
        fit(DOSES)


@pytest.mark.parametrize(
    ("records", "kinds", "path"),
    [(DOSES, {"dose": "keep"}, "dose"), ([{"a": one} for one in DOSES], None, "a.dose")],
)
def test_a_word_among_kept_or_inner_numbers_is_reported_and_used(records, kinds, path):
    with pytest.warns(UserWarning, match=f"Record '5' has 'unknown' in '{path}'"):
        schema = fit(records, kinds=kinds)
    assert features(schema, records)[f"{path} = (rare value 1)"].tolist() == [0, 0, 0, 0, 0, 1]


def test_only_inner_numbers_have_codes_and_logarithms():
    inner = [{"port": [80, 443, 22][at % 3], "size": 1.5**at} for at in range(60)]
    records = [{**one, "a": one} for one in inner]
    found = features(fit(records), records)
    assert {name for name in found if " = " in name} == {f"a.port = {n}" for n in (22, 80, 443)}
    assert np.ptp(np.diff(found["a.size"][10:])) < 0.01 < np.ptp(np.diff(found["size"][10:]))


def test_unnamed_arrays_have_the_order_of_the_training_columns():
    frame = pd.DataFrame({"bag": [1, 2], "z": ["1,5", "3,5"], "a": [10.0, 20.0]})
    for bags in (Bags.from_table(frame, "bag"), as_bags(frame[["z", "a"]].to_dict("records"))):
        schema = Schema.fit(bags)
        arrays = schema.transform(as_bags([[[1.5, 10]], [[3.5, 20]]]))
        np.testing.assert_equal(arrays.values, schema.transform(bags).values)


def test_dates_in_any_spelling():
    schema = fit([{"t": "31/01/2024 12:00"}, {"t": "01/03/2024 12:00"}])
    spellings = [
        "01/02/2024 12:00",
        "2024-02-01T13:00:00+01:00",
        "2024/02/01 12:00",
        "1 Feb 2024 12:00",
        "Thu, 01 Feb 2024 12:00:00 GMT",
        "01/Feb/2024:12:00:00 +0000",
    ]
    assert len(features(schema, [{"t": t} for t in spellings]).drop_duplicates()) == 1
    with pytest.raises(InputError, match="whether the day or the month"):
        fit([{"t": "01/02/2024"}])


def test_trigrams_are_the_same_everywhere():
    expected = sorted(int.from_bytes(gram) % 2053 for gram in (b"\xfeab", b"ab\xff"))
    assert trigrams(pa.array(["x", "ab"])[1:]).indices.tolist() == expected


def test_table_columns_are_matched_by_name():
    frame = pd.DataFrame({"bag": [1, 1, 2], "x": [1.0, 2, 4], "code": ["a", "7", "8"]})
    schema = Schema.fit(Bags.from_table(frame, "bag"))
    expected = schema.transform(Bags.from_table(frame[1:], "bag"))
    other = pd.DataFrame({"Code": [7, 8], "extra": "e", "X": ["2", "4"], "bag": [1, 2]})
    assert_same_tree(expected, schema.transform(Bags.from_table(other, "bag")))
    records = [[{"x": 2, "code": 7}], [{"x": 4, "code": "8"}]]
    assert_same_tree(expected, schema.transform(as_bags(records)))
    with pytest.raises(InputError, match="lacks columns that the model uses: 'x', 'code'"):
        schema.transform(Bags.from_table(frame[["bag"]].assign(y=1), "bag"))


def test_flat_numbers_keep_one_scaler():
    frame = pd.DataFrame({"bag": range(10), "x": np.arange(10) / 2, "y": [np.nan, 1] * 5})
    frame["id"] = [f"row{at}" for at in range(10)]
    schema = Schema.fit(Bags.from_table(frame, "bag"))
    assert schema.scaler.names == ("x", "y")
    assert [line["filled"] for line in schema.outline()] == [1, 0.5, 1]
    expected = schema.transform(Bags.from_table(frame, "bag"))
    as_text = frame.drop(columns="id").astype({"x": str})
    assert_same_tree(expected, schema.transform(Bags.from_table(as_text, "bag")))
    assert Schema.fit(Bags.from_table(frame, "bag"), kinds={"x": "category"}).scaler is None


def test_bags_with_no_instances_transform():
    schema = fit([people()[:30], people()[30:]])
    shapes = [array.shape[1:] for array in arrays_of(schema.transform(as_bags([people()])).root)]
    empty = schema.transform(as_bags([[], []]))
    assert [array.shape[1:] for array in arrays_of(empty.root)] == shapes


def test_nothing_left_is_an_error():
    records = [{"id": at} for at in range(9)]
    with pytest.raises(InputError, match=r"No field is left.*'id'"):
        fit(records).transform(bags_from_records(records))


@pytest.mark.parametrize(
    ("pattern", "opaque"),
    [
        ("{}_1+1", True),
        ("MUSK-{}", True),
        ("img_{}.png", True),
        ("Patient {}", True),
        ("host{}.example.org", False),
        ("example.org/{}", False),
        ("/path/{}", False),
        ("the {}th of many sentences", False),
        ("2024-01-01 10:00:{}", False),
        ("0.{}", False),
        ("c1cc(C{})ccc1", False),
    ],
)
def test_opaque_tokens(pattern, opaque):
    values = [pattern.format(at) for at in range(10, 50)]
    assert holds_ids(Text.of(values)) == opaque
    assert not holds_ids(Text.of(values * 3))


def test_mostly_zero_inner_numbers_have_a_name_for_each_feature():
    bags = bags_from_records([{"a": {"n": 3 * (at % 20 == 0)}} for at in range(100)])
    values, names = Schema.fit(bags).named_features(bags)
    assert (values.shape, names) == ((100, 2), ["a.n", "length of the row"])
