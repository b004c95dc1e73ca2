"""The field's own formats."""

import struct

import file_formats
import numpy as np
import pytest
from file_formats import lists, random_bags
from scipy import sparse
from scipy.io import savemat

import bagwise as bw


@pytest.mark.parametrize(
    "file",
    [
        "c45/musk1.data",
        "csv_label_bag/musk1.csv",
        "mat_andrews/musk1norm_matlab.mat",
        "mat_cell/musk1.mat",
        "mat_prtools/musk1.mat",
        "miproblems",
        "svmlight_bag/musk1norm.svm",
        "weka_relational_arff/musk1.arff",
    ],
)
def test_musk1_in_each_form(shared_data, file):
    data = bw.read(shared_data / "formats" / file)
    assert (len(data.bags), (data.y == data.y.max()).sum()) == (92, 47)
    assert data.bags.values.shape == (476, 166)


def test_public_files_with_several_labels(shared_data):
    birds = bw.read(shared_data / "formats/miml_arff/miml_birds.arff")
    assert (birds.y.shape, birds.bags.width, birds.label_names[0]) == ((257, 19), 38, "BRCR")
    news = bw.read(shared_data / "formats/mat_miml/miml-text-data.mat")
    assert (news.y.shape, set(news.y.flat)) == ((2000, 7), {0, 1})


def test_a_matlab_object_is_refused(shared_data):
    with pytest.raises(bw.InputError, match="only MATLAB can decode"):
        bw.read(shared_data / "formats/mat_opaque_object/Musk1.mat")


ARFF = """% a comment
@RELATION pets
@ATTRIBUTE id {a,'b c',d}
@ATTRIBUTE bag relational
  @ATTRIBUTE 'body mass' REAL
  @ATTRIBUTE coat {1,2,3}
@END bag
@ATTRIBUTE cat {0,1}
@ATTRIBUTE dog {0,1}
@DATA
a,'1.5,1\\n?,2',1,0,{2}
'b c',?,0,0
d,"3,3",1,1
"""


def test_relational_arff_with_missing_values_categories_and_an_empty_bag(tmp_path):
    (path := tmp_path / "a.arff").write_text(ARFF)
    data = bw.read(path)
    assert (data.bags.ids.tolist(), data.bags.sizes.tolist()) == (["a", "b c", "d"], [2, 0, 1])
    assert data.bags[2] == [{"body mass": 3, "coat": "3"}]
    assert (data.y.tolist(), data.label_names) == ([[1, 0], [0, 0], [1, 1]], ("cat", "dog"))
    (tmp_path / "a.xml").write_text('<labels><label name="dog"/></labels>')
    assert bw.read(path).y.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ARFF[:100], "truncated: it ends before its @data"),
        (ARFF[: ARFF.index("a,'1.5")], "header but no rows"),
        (ARFF[:-7], "truncated: its last row, on line 13"),
        (ARFF.replace("3,3", "x,3"), "line 13: 'body mass' is declared numeric"),
        (ARFF.replace("d,", "a,"), "line 13: the bag id 'a' is also on line 11"),
        (ARFF.replace("?,0,0", "?,0,7"), "line 12: '7' is not among the declared"),
        (ARFF.replace("3,3", "{2 3}"), "line 13: the index '2' is not"),
        ("0:a:1 1:2\n1:a:1 99999999999:1\n", "line 2.*over the limit"),
        ("0:a:1 1:2\n1:a:1 2:1 2:3\n", "line 2.*repeats an index"),
        ("0:a:1 1:2\n1:a:1 2:\n", "line 2: '2:' is not index:value"),
        ("1 1:2 3:4\n", "no bag ids"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, content, message):
    (tmp_path / "file").write_text(content)
    with pytest.raises(bw.InputError, match=message):
        bw.read(tmp_path / "file")


def test_svmlight_stays_sparse_and_new_data_gets_the_same_columns(tmp_path):
    (path := tmp_path / "a.svm").write_text("0:a:-1 0:1\n1:b:-1 9:2 # note\n2:a:+1\n")
    data = bw.read(path)
    assert sparse.issparse(data.bags.values)
    assert (data.y.tolist(), data.bags.values.shape) == ([1, -1], (3, 10))
    np.testing.assert_equal(data.instance_labels, [[0, 1], [0]])
    path.write_text("0:c:0 2:5 12:1\n")
    assert lists(bw.read(path, **data.options, for_model=True)) == [[[0, 0, 5, *[0] * 7]]]


def test_the_last_column_of_a_cell_is_the_instance_label(tmp_path):
    bags, y = random_bags(0)
    path = file_formats.mat_cell(tmp_path, bags, y)
    data = bw.read(path)
    assert (data.bags.width, data.left_out) == (3, {"last": "is the instance label"})
    assert [truth.sum() for truth in data.instance_labels] == y.tolist()
    assert bw.read(path, keep="last").bags.width == 4
    assert lists(bw.read(path, drop="x0"))[0] == bags[0][:, 1:].tolist()


def test_a_row_counter_in_a_matrix_is_left_out_of_new_data_too(tmp_path):
    path = tmp_path / "a.mat"
    savemat(path, {"features": np.c_[1:9, np.ones(8)], "bag_ids": [1, 2] * 4})
    data = bw.read(path)
    assert data.left_out == {"0": "counts the file's rows"}
    savemat(path, {"features": [[5, 7]], "bag_ids": [3]})
    assert lists(bw.read(path, **data.options, for_model=True)) == [[[7]]]


def test_a_matlab_header_that_declares_an_absurd_size_is_refused(tmp_path):
    path = file_formats.mat_cell(tmp_path, *random_bags(0))
    shape, absurd = struct.pack("<ii", 5, 2), struct.pack("<ii", 2**31 - 1, 2**20)
    path.write_bytes(path.read_bytes().replace(shape, absurd, 1))
    with pytest.raises(bw.InputError, match="far more than it holds"):
        bw.read(path)


def test_a_headerless_file_with_text_labels_and_a_trailing_separator(tmp_path):
    (path := tmp_path / "a.csv").write_text("pos,a,0.5,\npos,a,1.5,\nneg,b,2.5,\n")
    data = bw.read(path)
    assert (lists(data), data.y.tolist()) == ([[[0.5], [1.5]], [[2.5]]], ["pos", "neg"])


def test_a_headerless_file_may_start_with_an_oddly_spelt_number(tmp_path):
    (path := tmp_path / "a.csv").write_text("1,1,(0.5)\n1,1,1.5\n0,2,2.5\n")
    assert lists(bw.read(path)) == [[[-0.5], [1.5]], [[2.5]]]


def test_a_headerless_file_in_another_order_takes_column_numbers(tmp_path):
    (path := tmp_path / "a.csv").write_text("1,0,0.5\n1,0,1.5\n2,1,2.5\n3,0,3.5\n")
    with pytest.raises(bw.InputError, match=r"no header.*bag='1'"):
        bw.read(path)
    assert bw.read(path, bag=1, label=2).y.tolist() == [0, 1, 0]


def test_miproblems_as_a_spreadsheet_saves_it(tmp_path):
    (tmp_path / "data.csv").write_text('"0.5"\t"1.5"\t"2.5"\n')
    (tmp_path / "labels.csv").write_text("1,\n1,\n0,\n")
    (tmp_path / "bagids.csv").write_text('"a"\n"a"\n"b"\n')
    data = bw.read(tmp_path)
    assert (data.bags.ids.tolist(), data.y.tolist()) == (["a", "b"], [1, 0])
    assert lists(data) == [[[0.5], [1.5]], [[2.5]]]
    (tmp_path / "bagids.csv").write_text("a\nNaN\nb\n")
    with pytest.raises(bw.InputError, match=r"line 2 .* bag id is missing"):
        bw.read(tmp_path)
