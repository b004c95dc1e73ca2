"""ARFF in every spelling that Weka reads."""

import io
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from file_formats import lists
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import bagwise as bw

FLAT = """@relation r
@attribute bag {a,'b c'} % the {bags}
@attribute x numeric
@attribute z numeric
@attribute class {0 1}
@data% rows
"""
RELATIONAL = FLAT.replace("@attribute x", "@attribute rows relational\n@attribute x").replace(
    "@attribute class", "@end rows\n@attribute class"
)
SPELLINGS = [
    FLAT + "a\t1\t0\t0\na\t0\t3\t0\n'b c'\t3\t1\t1\n",
    FLAT + "a 1  0 0\na, 0 3 ,0,\n'b c' 3,,1 1\n",
    FLAT + "a,1,0,0 % it's first, really\na,0,3,0%second\n'b c',3,1,1,{2} % weighted\n",
    FLAT + "{1 1}\n{2\t3}, {0.5}\n{0 'b c', 1 3, 2 1, 3 1} % last\n",
    FLAT + "{1 1}\na,0,3,0\n{ 0 'b c',1 3,2 1,3 1 }\n",
    RELATIONAL + 'a,"1,0,\\n0,3,",0\n"b c","3,1,",1\n',
    RELATIONAL + "a\t'1\\t0\\n\\% none\\n0 3,{2}'\t0\n'b c' '3,1' 1 % note\n",
    RELATIONAL + "a,'{0 1}\\n{1 3}',0\n'b c','3,1',1\n",
    RELATIONAL + "{1 '{0 1}\\n{1 3}'}\n{0 'b c',1 '{0 3,1 1}',2 1}\n",
]


def read(content, **options):
    return bw.read(io.StringIO(content), **options)


@pytest.mark.parametrize("content", SPELLINGS)
def test_every_spelling_gives_the_same_bags(content):
    data = read(content)
    assert (data.bags.ids.tolist(), data.y.tolist()) == (["a", "b c"], [0, 1])
    assert lists(data) == [[[1, 0], [0, 3]], [[3, 1]]]


def test_cells_that_other_programs_leave_unquoted_or_empty():
    header = (
        "@attribute bag string\n@attribute x real\n@attribute class {up 5%, very high}\n@data\n"
    )
    data = read(header + "New York,,up 5%\nO'Hara,2,very high % note\n")
    assert (data.bags.ids.tolist(), data.y.tolist()) == (
        ["New York", "O'Hara"],
        ["up 5%", "very high"],
    )
    np.testing.assert_equal(lists(data), [[[np.nan]], [[2]]])


def test_a_sparse_row_leaves_out_the_first_category():
    header = RELATIONAL.replace("z numeric", "z {u,'v w'}")
    bags = read(header + "a,'{}\\n{0 2,1 \"v w\"}',0\n").bags
    assert bags[0] == [{"x": 0, "z": "u"}, {"x": 2, "z": "v w"}]


def test_a_sparse_row_leaves_out_the_bag_id_0():
    data = read(FLAT.replace("{a,'b c'}", "numeric") + "{1 1}\n{2 3}\n{0 1,1 3,3 1}\n")
    assert (data.bags.ids.tolist(), data.bags.sizes.tolist()) == (["0", "1"], [2, 1])


def test_a_relational_attribute_alone_gives_unlabelled_bags():
    data = read('@attribute b relational\n@attribute x real\n@end b\n@data\n"1.5\\n2.5"\n"0.5"\n')
    assert (lists(data), data.y) == ([[[1.5], [2.5]], [[0.5]]], None)


def test_instances_may_have_an_attribute_named_as_one_of_the_bag():
    data = read(RELATIONAL.replace("z numeric", "bag {u,v}") + "a,'1,v',0\n")
    assert data.bags[0] == [{"x": 1, "instance bag": "v"}]


@pytest.mark.parametrize(
    ("format", "written", "moment"),
    [
        ('"dd/MM/yyyy"', "01/02/2024", "2024-02-01"),
        ("MM/dd/yy % American", "01/02/24", "2024-01-02"),
        ("yyyyMMdd", "20240131", "2024-01-31"),
        ("yyyy-dd-MM", "2024-01-02", "2024-02-01"),
        ("\"d MMM yyyy 'at' h:mm a\"", "'3 Feb 2024 at 2:30 PM'", "2024-02-03 14:30:00"),
        ("'dd.MM.yyyy HH:mm Z'", "'01.02.2024 10:00 +0100'", "2024-02-01 09:00:00"),
        ("'EEE MMM dd kk:mm z yyyy'", "'Thu Feb 01 10:00 PST 2024'", "2024-02-01 18:00:00"),
        ("", "2024-01-31T10:00:00", "2024-01-31T10:00:00"),
    ],
)
def test_dates_follow_their_declared_format(format, written, moment):
    header = FLAT.replace("z numeric", f"z date {format}")
    data = read(f"{header}a,1,{written},0\na,2,?,0\n", dates="mdy")
    assert [row["z"] for row in data.bags[0]] == [moment, None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FLAT + "{1 1,4 2}\n", "line 7: the index '4' is not that of an attribute, from 0 to 3"),
        (FLAT + "{1 1,x 2}\n", "line 7: the index 'x' is not"),
        (FLAT + "{}\n{1 1,1 2}\n", "line 8: the index '1' comes twice"),
        (FLAT + "{1 1,2}\n", "line 7: a sparse row must be pairs"),
        (FLAT + "{1 1}\n{1 1,2", "truncated: its last row, on line 8"),
        (FLAT + "{1 1}\n{2 many}\n", "line 8: 'z' is declared numeric"),
        (FLAT + "a\t1\t2\na\t1\t2\t0\n", "line 7: the row has 3 of 4 values"),
        (FLAT.replace("z numeric", "z date d/M/y") + "a,1,1/13/2024,0\n", "line 7.*'d/M/y'"),
        ("@relation r\n@data\n1\n", "declares no @attribute"),
    ],
)
def test_a_fault_is_named_with_its_line(content, message):
    with pytest.raises(bw.InputError, match=message):
        read(content)


def wide(matrix, relational, full=False):
    """A file of bags of two rows, whose labels alternate."""
    rows = [
        ",".join(map(str, row.toarray().ravel()))
        if full
        else ",".join(
            f"{at + 1 - relational} {x}" for at, x in zip(row.indices, row.data, strict=True)
        )
        for row in sparse.csr_matrix(matrix)
    ]
    braced = "{}".format if full else "{{{}}}".format
    header = "".join(f"@attribute w{at} numeric\n" for at in range(matrix.shape[1]))
    if relational:
        header = f"@attribute rows relational\n{header}@end rows\n"
        pairs = enumerate(zip(rows[::2], rows[1::2], strict=True))
        rows = [f"b{n},'{braced(one)}\\n{braced(two)}',{n % 2}" for n, (one, two) in pairs]
    else:
        first, last = ("", "") if full else ("0 ", f"{matrix.shape[1] + 1} ")
        rows = [braced(f"{first}b{n // 2},{row},{last}{n // 2 % 2}") for n, row in enumerate(rows)]
    return f"@attribute bag string\n{header}@attribute class {{0,1}}\n@data\n" + "\n".join(rows)


@pytest.mark.parametrize("relational", [False, True])
def test_wide_sparse_rows_read_as_full_ones_do(relational):
    matrix = sparse.random_array((40, 120), density=0.05, rng=0)
    stated, full = wide(matrix, relational), wide(matrix, relational, full=True)
    data = read(stated, drop="w60")
    assert sparse.issparse(data.bags.values)
    np.testing.assert_equal(data.bags.values.toarray(), np.delete(matrix.toarray(), 60, axis=1))
    model = bw.BagClassifier(random_state=0).fit(data.bags, data.y)
    expected = model.predict_proba(data.bags)
    for content in (stated, full):
        new = read(content, **data.options, for_model=True)
        np.testing.assert_allclose(model.predict_proba(new.bags), expected)


@pytest.mark.parametrize("relational", [False, True])
def test_memory_follows_the_stated_values_and_not_the_zeros(relational):
    content = wide(sparse.random_array((4000, 5000), density=0.001, rng=0), relational)
    read(SPELLINGS[3])
    before = pa.total_allocated_bytes()
    tracemalloc.start()
    try:
        values = read(content).bags.values
        peak = tracemalloc.get_traced_memory()[1] + pa.total_allocated_bytes() - before
    finally:
        tracemalloc.stop()
    assert values.shape == (4000, 5000)
    assert peak < 4000 * 5000 * 8 / 5


def test_sparse_rows_may_not_stand_for_too_many_cells_of_text(monkeypatch):
    monkeypatch.setattr("bagwise.io.formats.arff_rows.MOST_FULL_CELLS", 10)
    with pytest.raises(bw.InputError, match=r"12 cells.*the limit is 10"):
        read(SPELLINGS[3])


DATED = FLAT.replace("z numeric", "z date 'dd/MM/yyyy HH:mm'") + "a,1,'01/02/2024 10:00',0\n{1 2}\n"
WIDE = wide(sparse.random_array((6, 60), density=0.1, rng=0), relational=True)


@settings(max_examples=300)
@given(
    st.sampled_from([*SPELLINGS, DATED, WIDE]),
    st.integers(1, 300),
    st.text("{}'\"%,\\n \t\n?9-dé", max_size=3) | st.just("9" * 30),
    st.integers(0, 9) | st.just(300),
)
def test_a_damaged_file_gives_bags_or_an_error_that_names_it(content, back, junk, cut):
    at = max(len(content) - back, 12)
    try:
        assert len(read(content[:at] + junk + content[at + cut :]).bags)
    except bw.InputError as error:
        assert "the input" in str(error)


@pytest.mark.parametrize(
    ("classes", "expected"), [(["'5%'", "high"], ["5%", "high"]), (["-1.0", "1.0"], [-1, 1])]
)
def test_declared_classes_are_numbers_only_if_all_are(classes, expected):
    header = FLAT.replace("{0 1}", "{" + ",".join(classes) + "}")
    rows = f"a,1.5,2,{classes[0]}\n'b c',0.5,3,{classes[1]}\n"
    assert bw.read(io.StringIO(header + rows)).y.tolist() == expected
