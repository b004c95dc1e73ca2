import copy
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bagwise as bw
from bagwise.data.convert import as_bags
from bagwise.data.records import bags_from_records
from bagwise.estimators.explain.nested import RECORD, Items
from bagwise.estimators.neural.rie import RIEClassifier
from bagwise.estimators.predictor import Classifier
from bagwise.tasks.binary import Binary

VALUES = st.recursive(
    st.integers(0, 9) | st.sampled_from(["x", "y", None]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner),
    max_leaves=12,
)
RECORDS = st.lists(st.dictionaries(st.sampled_from("abc"), VALUES), min_size=1, max_size=3)


def followed(value, path):
    for key, position in re.findall(r"(\w+)|\[(\d+)\]", "" if path == RECORD else path):
        value = value[key] if key else value[int(position)]
    return value


class Rule(Classifier):
    """A model that is a function of a bag's Python value."""

    def __init__(self, rule):
        self.rule, self.task_ = rule, Binary(np.arange(2))

    def _scores(self, bags):
        return np.array([[float(self.rule(bag))] for bag in bags])


def explained(model, bags):
    return model.explain(bags).query("`class` == 1").set_index("instance")["contribution"]


def molecule():
    atoms = [{"element": "C", "bonds": [{"order": 1}, {"order": 1}]} for _ in range(8)]
    return {"weight": 1, "atoms": copy.deepcopy(atoms)}


def triple(record):
    return any(bond["order"] == 3 for atom in record["atoms"] for bond in atom["bonds"])


@given(RECORDS)
def test_paths_lead_to_their_items(records):
    items = Items(bags_from_records(records))
    for item in items.named():
        assert (
            followed(records[items.bag[item]], items.path[item]) == items.node(item).to_python()[0]
        )


@given(RECORDS)
def test_a_record_with_all_its_items_is_unchanged(records):
    items = Items(bags_from_records(records))
    outer = items.named()[items.depth[items.named()] == 1]
    sizes = np.bincount(items.bag[outer], minlength=len(records))
    assert list(items.only(np.arange(len(records)), sizes, outer)) == records


def test_cutting_keeps_the_way_to_an_item_and_nothing_beside_it():
    record = {"n": 1, "t": [1, 2], "a": [{"e": "C", "b": [3]}, {"e": "N", "b": [4, [5], 6]}]}
    items = Items(as_bags([record]))
    parent, child = (np.flatnonzero(items.path == path) for path in ("a[1]", "a[1].b[1]"))
    one = np.ones(1, int)
    assert items.only(parent, one, child)[0] == {"n": 1, "t": [], "a": [{"e": "N", "b": [[5]]}]}
    blank = items.only(parent, one, child, blank=True)[0]
    assert blank == {"n": 1, "t": [], "a": [{"e": None, "b": [[5]]}]}


def test_inner_items_that_each_suffice_are_named_by_path():
    record = molecule()
    record["atoms"][3]["bonds"][1]["order"] = record["atoms"][6]["bonds"][0]["order"] = 3
    shares = explained(Rule(triple), [record])
    found = ["atoms[3].bonds[1]", "atoms[6].bonds[0]"]
    assert shares[found[0]] == pytest.approx(shares[found[1]])
    assert shares[found].min() > 0.4
    assert shares.drop(found).abs().max() < 0.1
    assert shares.sum() == pytest.approx(0.5)


def test_own_values_are_credited_to_the_item_that_holds_them():
    record = molecule()
    record["atoms"][2]["element"] = "N"
    nitrogen = Rule(lambda record: any(atom["element"] == "N" for atom in record["atoms"]))
    assert explained(nitrogen, [record]).idxmax() == "atoms[2]"
    assert explained(Rule(lambda record: record["weight"] == 1), [record]).idxmax() == RECORD


def test_an_odd_answer_to_an_empty_list_is_credited_to_nothing():
    model = Rule(lambda record: 0.2 if record["words"] else 1.0)
    shares = explained(model, [{"id": "r1", "words": ["a", "b", "c"]}])
    np.testing.assert_allclose(shares, [0, -0.1, -0.1, -0.1], atol=1e-9)


def test_lists_of_plain_records_keep_positions():
    model = Rule(lambda bag: any(row["v"] == 2 for row in bag))
    assert explained(model, [[{"v": 1}, {"v": 2}]]).idxmax() == 1


@bw.forcing()
def test_a_network_on_records():
    rng = np.random.default_rng(0)
    records, y = [molecule() for _ in range(60)], np.arange(60) % 2
    places = [f"atoms[{rng.integers(8)}].bonds[{rng.integers(2)}]" for _ in range(30)]
    for record, path in zip(records[1::2], places, strict=True):
        followed(record, path)["order"] = 3
    model = RIEClassifier(members=2, steps=100, hidden=16, random_state=0).fit(records, y)
    records.append({"atoms": []})
    frame = model.explain(records).query("`class` == 1")
    by_bag = frame.groupby("bag")["contribution"]
    np.testing.assert_allclose(by_bag.sum() + 0.5, model.predict_proba(records)[:, 1], atol=1e-5)
    assert frame.loc[by_bag.idxmax(), "instance"].tolist()[1::2] == places
    alone = explained(model, records[1:2])
    np.testing.assert_allclose(alone, frame.query("bag == 1")["contribution"], atol=1e-4)


def test_vectors_and_unused_lists_are_values():
    records = [{"junk": [n], "points": [{"at": [n % 2 * 5, 1]}, {"at": [0, 1]}]} for n in range(20)]
    kinds = {"points.at": "vector", "junk": "drop"}
    model = RIEClassifier(members=2, steps=100, hidden=16, kinds=kinds, random_state=0)
    shares = explained(model.fit(records, np.arange(20) % 2), records[1:2])
    assert list(shares.index) == [RECORD, "points[0]", "points[1]"]
    assert shares.idxmax() == "points[0]"


def test_a_network_on_a_nested_table():
    rng = np.random.default_rng(0)
    rows = pd.MultiIndex.from_product([range(40), range(3), range(4)], names=["who", "slide", "n"])
    frame = rows.to_frame(index=False).assign(x=rng.normal(size=len(rows)), stain="plain")
    frame.loc[(frame["who"] % 2 == 1) & (frame["slide"] == 1) & (frame["n"] == 2), "x"] += 9
    bags = bw.Bags.from_table(frame.drop(columns="n"), ["who", "slide"])
    model = RIEClassifier(members=2, steps=100, hidden=16, random_state=0)
    shares = explained(model.fit(bags, np.arange(40) % 2), bags[1:2])
    assert shares.idxmax() == "[1][2]"
    assert shares.sum() + 0.5 == pytest.approx(model.predict_proba(bags[1:2])[0, 1], abs=1e-5)
