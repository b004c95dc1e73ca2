"""Labels, groups, splits and times, from the table itself or from a second one."""

import io

import numpy as np
import pandas as pd
import pytest

import bagwise as bw


def read(content, **options):
    return bw.read(io.StringIO(content), **{"bag": "bag", "label": "label"} | options)


def labelled(*labels):
    return "bag,x,label\n" + "".join(f"b{at},0.5,{label}\n" for at, label in enumerate(labels))


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (["1", "0"], [1, 0]),
        (["+1", "-1", "1.0"], [1, -1, 1]),
        (["2.5", "3"], [2.5, 3.0]),
        (['"2,5"', "3"], [2.5, 3.0]),
        (["TRUE", "false"], [True, False]),
        (["Tumour", "tumour ", "tumour", "normal"], ["tumour", "tumour", "tumour", "normal"]),
        (["b\xe9nin", "be\u0301nin"], ["bénin", "bénin"]),
        (["008", "08"], ["008", "08"]),
        (["1", "", "0"], [1, None, 0]),
    ],
)
def test_labels_keep_their_natural_type(typed, expected):
    y = read(labelled(*typed)).y.tolist()
    assert [(label, type(label)) for label in y] == [(label, type(label)) for label in expected]


def test_a_word_among_numeric_labels_is_refused():
    with pytest.raises(bw.InputError, match=r"line 4.*'pending'"):
        read(labelled(1, 0, "pending"))


MIXED = "bag,x,label\na,1,0\nb,2,0\na,3,1\nb,5,\n"


def test_labels_that_differ_in_a_bag_name_the_bag():
    with pytest.raises(bw.InputError, match=r"line 4: bag 'a'.*line 2.*instance_labels=True"):
        read(MIXED)


def test_instance_labels_follow_the_any_positive_rule():
    data = read(MIXED, instance_labels=True)
    assert data.y.tolist() == [1, 0]
    np.testing.assert_equal(data.instance_labels, [[0, 1], [0, np.nan]])
    named = MIXED.replace(",0", ",cat").replace("3,1", "3,dog")
    with pytest.raises(bw.InputError, match="positive="):
        read(named, instance_labels=True)
    assert read(named, instance_labels=True, positive="Dog").y.tolist() == ["dog", "cat"]


def test_a_bag_can_take_the_mean_or_median_of_its_rows():
    content = "bag,x,label\na,1,1\na,1,2\nb,1,5\na,1,9\n"
    assert read(content, aggregate="mean").y.tolist() == [4, 5]
    assert read(content, aggregate="median").y.tolist() == [2, 5]


def test_several_label_columns_give_a_matrix():
    data = read("bag,x,cat,dog\na,1,1,no\nb,2,0,yes\n", label=["cat", "dog"])
    assert (data.y.tolist(), data.label_names) == ([[1, 0], [0, 1]], ("cat", "dog"))
    assert data.bags.columns == ("x",)


def test_groups_splits_and_times_are_per_bag_and_no_features():
    content = "bag,x,g,s,t,label\na,1,01,Train,5,1\na,2,01,train,3,1\nb,3,1,TESTING,9,0\n"
    data = read(content, group="g", split="s", time="t")
    assert (data.groups.tolist(), data.split.tolist()) == (["01", "1"], ["train", "test"])
    assert (data.times.tolist(), data.bags.columns) == ([[3, 5], [9, 9]], ("x",))
    with pytest.raises(bw.InputError, match="line 3: bag 'a' has the group '02'"):
        read(content.replace("2,01", "2,02"), group="g")


DATA = "bag,x\n007,1\n7,2\n8,3\n"


def test_a_second_table_is_joined_by_id(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text("Outcomes\n;Sample;Label;site\n7;7;no;A\n8;007;yes;B\n9;9;no;B\n")
    data = read(DATA, labels=path)
    assert data.y.tolist() == ["yes", "no", None]
    notes = " ".join(data.notes)
    assert f"1 id(s) in {path} match no bag: '9'" in notes
    assert f"1 bag(s) are not in {path}: '8'" in notes
    assert "labels" not in data.options


def test_the_only_other_column_of_a_second_table_is_the_label_and_no_feature(tmp_path):
    (path := tmp_path / "labels.csv").write_text("bag,sick\na,1\nb,0\n")
    data = read("bag,x,sick\na,1,1\nb,2,0\n", labels=path, label=None)
    assert (data.y.tolist(), data.bags.columns) == ([1, 0], ("x",))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("bag,label\n07,1\n08,0\n", "no id in column 'bag' matches.*leading zeros"),
        ("bag,label\n7,1\n7,0\n", "line 3: bag '7' has the label '0'"),
        ("bag,lable\n7,1\n", "Did you mean 'lable'"),
    ],
)
def test_faults_in_a_second_table(tmp_path, content, message):
    (path := tmp_path / "labels.csv").write_text(content)
    with pytest.raises(bw.InputError, match=message):
        read(DATA, labels=path)


def test_short_split_words_get_their_standard_spelling_and_are_no_feature():
    content = "bag,x,s,label\na,1,trn,1\nb,2,TST,0\nc,4,holdout,0\nd,3,val,1\n"
    assert read(content, split="s").split.tolist() == ["train", "test", "test", "val"]
    assert "--split" in read(content).left_out["s"]


def test_an_id_that_matches_nothing_is_not_blamed_on_its_group():
    labels = pd.DataFrame({"bag": ["Asch", "Elm"], "sick": [0, 1], "region": ["north", "south"]})
    rows = "bag,x,label\nAsh,1,0\nElm,2,1\n"
    notes = " ".join(read(rows, labels=labels, label="sick", group="region").notes)
    assert "match no bag: 'Asch'" in notes
    assert "are not in the DataFrame: 'Ash'" in notes
    with pytest.raises(bw.InputError, match=r"match no bag: 'Asch'.* not in the DataFrame: 'Ash'"):
        read(rows, labels=labels, group="region")


def test_ids_that_pandas_wrote_as_floats_join_an_open_file():
    labels = io.StringIO("bag,label\n102,1\n101,0\n")
    data = read("bag,x\n101.0,5\n,3\n102.0,9\n", labels=labels)
    assert (data.bags.ids.tolist(), data.y.tolist()) == (["101", "102"], [0, 1])


def test_ids_in_another_column_than_the_bags_are_pointed_out_and_can_be_named():
    labels = pd.DataFrame({"bag": [1, 2], "code": ["b", "a"], "label": [1, 0]})
    with pytest.raises(bw.InputError, match="no id in 'bag' matches a bag, but some in 'code' do"):
        read("bag,x\na,1\nb,2\n", labels=labels)
    assert read("bag,x\na,1\nb,2\n", labels=labels, id="code").y.tolist() == [0, 1]
